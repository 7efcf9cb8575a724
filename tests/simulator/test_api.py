"""The in-memory API server does what the real one does."""

import copy

import pytest
from pytest import param

from pumice.errors import InputError
from pumice.manifests import writes
from pumice.manifests.kinds import DEPLOYMENT, NAMESPACE, NODE, POD, POD_GROUP, QUEUE
from pumice.manifests.meta import controller_reference
from pumice.model.values import parse_time
from pumice.simulator.api import MemoryApi
from pumice.simulator.kubectl import Kubectl
from pumice.simulator.manifest import Manifest
from pumice.simulator.patches import merge
from tests.simulator.builders import deleted, deployment, node, pod, thing


@pytest.fixture
def api():
    return MemoryApi()


@pytest.fixture
def apply(api):
    kubectl = Kubectl(api, lambda kind, obj: None)
    return lambda *objects: kubectl.submit(map(Manifest, objects))


def test_a_write_for_a_namesake_or_an_older_version_is_refused(api):
    first = api.create(POD, pod())
    assert api.write(writes.patch(POD, first, {"metadata": {"labels": {"a": "1"}}}, unchanged=True)).ok
    assert api.write(writes.patch(POD, first, {"metadata": {"labels": {"a": "2"}}}, unchanged=True)).status == 409
    assert api.write(writes.delete(POD, first)).ok
    assert api.write(writes.delete(POD, first)).status == 404
    assert api.write(writes.create(POD, pod())).ok
    again = (writes.create(POD, pod()), writes.bind(first, "n1"), writes.delete(POD, first))
    assert [api.write(write).status for write in again] == [409] * 3


def test_status_is_apart_only_where_it_is_a_subresource(api):
    closed = {"state": "Closed"}
    queue = api.write(writes.create(QUEUE, thing("Queue", "q", status=closed))).obj
    assert "status" not in queue
    queue = api.write(writes.patch(QUEUE, queue, {"status": closed, "spec": {"weight": 5}})).obj
    assert (queue["status"], queue["spec"]["weight"], queue["metadata"]["generation"]) == (closed, 1, 1)
    assert api.write(writes.patch(QUEUE, queue, {"spec": {"weight": 5}})).obj["metadata"]["generation"] == 2
    assert api.write(writes.create(POD_GROUP, thing("PodGroup", "g", status=closed))).obj["status"] == closed


def test_a_patch_that_changes_nothing_is_no_write(api):
    queue = api.create(QUEUE, thing("Queue", "q"))
    assert api.write(writes.patch(QUEUE, queue, {"spec": {"weight": 1}})).obj is queue


def test_conditions_merge_by_type_and_stored_objects_never_change(api):
    held = api.create(POD, merge(pod(), {"status": {"conditions": [{"type": "Other", "status": "True"}]}}))
    before = copy.deepcopy(held)
    waits = {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}}
    assert len(api.write(writes.patch(POD, held, waits, strategic=True)).obj["status"]["conditions"]) == 2
    assert api.write(writes.bind(held, "n1")).ok
    conditions = api.get(POD, "default/p")["status"]["conditions"]
    assert [(each["status"], each.get("reason")) for each in conditions] == [("True", None)] * 2
    assert api.write(writes.bind(held, "n2")).status == 409
    assert held == before


def test_a_finalizer_holds_an_object_and_what_it_owns(api):
    owner = api.create(DEPLOYMENT, merge(deployment(), {"metadata": {"finalizers": ["x"]}}))
    other = api.create(DEPLOYMENT, deployment("other"))
    for name, owners in (("own", [owner]), ("shared", [owner, other])):
        api.create(POD, merge(pod(name), {"metadata": {"ownerReferences": list(map(controller_reference, owners))}}))
    api.write(writes.delete(DEPLOYMENT, owner))
    assert len(api.all(POD)) == 2
    api.write(writes.patch(DEPLOYMENT, owner, {"metadata": {"finalizers": None}}))
    assert (list(api.all(DEPLOYMENT)), list(api.all(POD))) == (["default/other"], ["default/shared"])


def test_a_namespace_comes_with_its_first_object_and_takes_its_objects_with_it(api, apply):
    apply(merge(pod(), {"metadata": {"namespace": "lab"}}), pod())
    assert api.get(NAMESPACE, "lab")["metadata"]["labels"] == {"kubernetes.io/metadata.name": "lab"}
    apply(deleted(thing("Namespace", "lab")))
    assert list(api.all(POD)) == ["default/p"]


def test_each_generated_name_is_a_new_and_younger_object(api, apply):
    apply(*[merge(pod(), {"metadata": {"name": None, "generateName": "p-"}})] * 3)
    ages = [parse_time(each["metadata"]["creationTimestamp"]) for each in api.all(POD).values()]
    assert len(ages) == 3
    assert ages == sorted(set(ages))


def test_apply_removes_what_it_set_and_keeps_what_others_set(api, apply):
    apply(thing("Queue", "q", {"weight": 3, "deserved": {"cpu": 1, "memory": "1Gi"}}))
    api.patch(QUEUE, api.get(QUEUE, "q"), {"spec": {"parent": "root"}})
    apply(thing("Queue", "q", {"deserved": {"cpu": 2}}))
    spec = api.get(QUEUE, "q")["spec"]
    assert (spec["weight"], spec["deserved"], spec["parent"]) == (1, {"cpu": 2}, "root")


HIGH = thing("PriorityClass", "high", value=9, preemptionPolicy="Never")
RANGE = thing("LimitRange", "r", {"limits": [{"type": "Container", "default": {"cpu": 4, "memory": "1Gi"}}]})
LIMITED = [{"resources": {"limits": {"cpu": 2}}}]


@pytest.mark.parametrize(
    ("others", "spec", "expected"),
    [
        param([], {}, {"priority": 0, "terminationGracePeriodSeconds": 30}, id="plain"),
        param([HIGH], {"priorityClassName": "high"}, {"priority": 9, "preemptionPolicy": "Never"}, id="class"),
        param([HIGH | {"globalDefault": True}], {}, {"priority": 9, "priorityClassName": "high"}, id="default class"),
        param([], {"priorityClassName": "system-node-critical"}, {"priority": 2000001000}, id="system class"),
        param(
            [thing("RuntimeClass", "vm", overhead={"podFixed": {"cpu": 1}}, scheduling={"nodeSelector": {"vm": "y"}})],
            {"runtimeClassName": "vm"},
            {"overhead": {"cpu": 1}, "nodeSelector": {"vm": "y"}},
            id="runtime class",
        ),
        param(
            [RANGE],
            {"containers": LIMITED},
            {"containers": [{"resources": dict.fromkeys(["limits", "requests"], {"cpu": 2, "memory": "1Gi"})}]},  # noqa: RUF024
            id="its own limit goes before the LimitRange's",
        ),
    ],
)
def test_admission_of_a_pod(api, apply, others, spec, expected):
    apply(*others, pod(**spec))
    assert expected.items() <= api.get(POD, "default/p")["spec"].items()


def test_a_priority_class_may_come_later_in_the_step_but_must_come(api, apply):
    apply(pod(priorityClassName="high"), HIGH)
    with pytest.raises(InputError, match=r"Pod q: .*no PriorityClass 'hihg'; did you mean 'high'"):
        apply(pod("q", priorityClassName="hihg"))


def test_a_node_is_ready_with_room_for_pods_unless_it_says_otherwise(api, apply):
    apply(node(status={"conditions": [{"type": "Ready", "status": "False"}]}))
    assert api.get(NODE, "n1")["spec"]["taints"] == [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]
    apply(node())
    held = api.get(NODE, "n1")
    assert (held["spec"], held["status"]["allocatable"]) == ({}, {"cpu": 4, "pods": "110"})
