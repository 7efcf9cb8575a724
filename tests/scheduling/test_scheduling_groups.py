"""Kubernetes' own gangs."""

import pytest
from pytest import param

from pumice.inspect import snapshot
from pumice.inspect.scheduler import Scheduler
from pumice.manifests import kinds
from pumice.testing import objects

QUEUE = "scheduling.volcano.sh/queue-name"
PREEMPT = "enqueue, allocate, gangpreempt"


def group(min_count=3, version="v1beta1", metadata=None, **spec):
    policy = {"gang": {"minCount": min_count}} if min_count else {"basic": {}}
    spec["schedulingPolicy"] = policy
    return objects.manifest(f"scheduling.k8s.io/{version}", "PodGroup", "train", metadata, spec=spec)


def pods(count=3, metadata=None, **spec):
    spec = {"schedulerName": "pumice", "schedulingGroup": {"podGroupName": "train"}} | spec
    return [objects.pod(f"train-{index}", {"cpu": 1}, metadata, **spec) for index in range(count)]


def condition(cluster):
    [only] = cluster.simulation.api.get(kinds.SCHEDULING_GROUP, "default/train")["status"]["conditions"]
    return only


@pytest.mark.parametrize("version", kinds.SCHEDULING_GROUP.versions)
@pytest.mark.parametrize(
    ("min_count", "cpus", "running"),
    [
        param(3, 2, 0, id="none of a gang that does not fit"),
        param(3, 3, 3, id="all of one that does"),
        param(2, 2, 2, id="its minimum"),
        param(4, 8, 0, id="none while pods are missing"),
        param(None, 1, 1, id="basic pods start one by one"),
    ],
)
def test_what_starts(cluster, version, min_count, cpus, running):
    run = cluster.node("n1", cpu=cpus).apply(group(min_count, version), *pods()).settle()
    assert run.pods["train"] == running
    assert not cluster.simulation.api.all(kinds.POD_GROUP)


def test_pods_wait_for_their_group_and_follow_its_edits(cluster):
    run = cluster.node("n1", cpu=2).apply(*pods()).settle()
    assert run.reasons["train"] == "its schedulingGroup train does not exist"
    assert cluster.apply(group(3)).settle().pods["train"] == 0
    assert (condition(cluster)["status"], condition(cluster)["reason"]) == ("False", "Unschedulable")
    assert "only 2 of the 3 pods" in condition(cluster)["message"]
    assert cluster.apply(group(2)).settle().pods["train"] == 2
    assert (condition(cluster)["type"], condition(cluster)["status"]) == ("PodGroupInitiallyScheduled", "True")
    cluster.delete("train-0", "Pod").delete("train-1", "Pod").settle()
    assert condition(cluster)["status"] == "True"


def test_a_gang_may_span_owners(cluster):
    def job(name, count):
        template = {"spec": pods()[0]["spec"] | {"restartPolicy": "Never"}}
        return objects.manifest("batch/v1", "Job", name, spec={"parallelism": count, "template": template})

    assert not cluster.node("n1", cpu=2).apply(group(), job("leader", 1), job("workers", 2)).settle().running
    assert cluster.node("n2", cpu=1).settle().pods == {"leader": 1, "workers": 2}


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ([group(schedulingConstraints={"topology": [{"key": "rack"}]}), *pods()], "`schedulingConstraints`"),
        ([group(parentCompositePodGroupName="all"), *pods()], "`parentCompositePodGroupName`"),
        (pods(schedulingGroup=None, workloadRef={"name": "train", "podGroup": "workers"}), "`workloadRef`"),
    ],
)
def test_what_is_not_served_waits_and_says_so(cluster, given, why):
    run = cluster.node("n1").apply(*given).settle()
    assert not run.running
    assert why in run.reasons["train"]


def test_the_group_names_the_queue_and_the_priority(cluster):
    cluster.node("n1", cpu=3).queue("a").running("low", pods=3, queue="a").apply(objects.priority_class(5))
    cluster.apply(group(metadata={"annotations": {QUEUE: "a"}}, priorityClassName="priority-5"), *pods())
    run = cluster.settle(actions=PREEMPT)
    assert (run.running, run.lost) == ({"train"}, {"low": 3})


def test_a_group_that_never_preempts(cluster):
    cluster.node("n1", cpu=3).running("low", pods=3).apply(objects.priority_class(5))
    cluster.apply(group(priorityClassName="priority-5", preemptionPolicy="Never"), *pods())
    assert cluster.settle(actions=PREEMPT).running == {"low"}


@pytest.mark.parametrize(
    ("given", "lost"),
    [
        (group(2), 1),
        (group(2, disruptionMode={"single": {}}), 1),
        (group(2, disruptionMode={"all": {}}), 3),
        (group(2, "v1alpha2", disruptionMode="PodGroup"), 3),
        (group(3), 3),
    ],
)
def test_what_a_group_loses(cluster, given, lost):
    cluster.node("n1", cpu=3).apply(given, *pods()).settle(actions=PREEMPT)
    assert cluster.submit("urgent", priority=5).settle().lost == {"train": lost}


def test_volcanos_pod_group_of_the_same_name_is_another_gang(cluster):
    cluster.node("n1", cpu=2).apply(group(), *pods(), objects.pod_group("train", minMember=1))
    named = {"annotations": {objects.GROUP_NAME: "train"}}
    cluster.apply(objects.pod("solo", {"cpu": 1}, named, schedulerName="pumice")).settle()
    assert (cluster.job("train").seated, cluster.job("train.scheduling.k8s.io").seated) == (1, 0)


def test_the_pod_group_that_volcanos_controller_adds_neither_splits_the_gang_nor_holds_room(cluster):
    cluster.node("n1", cpu=2).apply(group(), *pods()).settle()
    for index in range(3):
        name = f"podgroup-{cluster.get(f'train-{index}', 'Pod')['metadata']['uid']}"
        cluster.apply(objects.pod_group(name, minMember=1, minResources={"cpu": "1"}))
        cluster.apply(pods(metadata={"annotations": {objects.GROUP_NAME: name}})[index])
    assert cluster.submit("other", cpu=2, group={"minResources": {"cpu": "2"}}).settle().running == {"other"}


def test_a_snapshot_keeps_the_gang(cluster):
    _, *kept = snapshot.take([group(), *pods()], Scheduler(), 0)
    assert "only 2 of the 3 pods" in cluster.node("n1", cpu=2).apply(*kept).settle().reasons["train"]
