"""The ProvisioningRequest admission check. The tests play the autoscaler."""

import pytest
from pytest import param

from pumice.manifests.kueue.provisioning import POD_TEMPLATE, PROVISIONING_REQUEST
from pumice.model.values import format_time
from tests.kueue.objects import (
    conditions,
    flavor,
    holding,
    job,
    message,
    pod_set,
    provisioned_queue,
    set_status,
    status,
    workload,
)

CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"


def stored(cluster, kind=PROVISIONING_REQUEST):
    api = cluster.simulation.api
    return {each["metadata"]["name"]: each for each in api.all(api.serve(kind)).values()}


def true(condition_type, now=0):
    since = format_time(now)
    return {"type": condition_type, "status": "True", "reason": "Said", "message": "so", "lastTransitionTime": since}


def answer(cluster, *types, **more):
    [request], api = stored(cluster).values(), cluster.simulation.api
    api.set_status(api.serve(PROVISIONING_REQUEST), request, {"conditions": [*map(true, types)], **more})
    return cluster.settle()


def state(cluster):
    return status(cluster, "a1")["admissionChecks"][0]


def asked(cluster):
    [request] = stored(cluster).values()
    return {each["podTemplateRef"]["name"].rpartition("-")[2]: each["count"] for each in request["spec"]["podSets"]}


def test_a_job_starts_on_the_nodes_that_were_provisioned_for_it(cluster):
    updates = {"nodeSelector": [{"key": "batch", "valueFromProvisioningClassDetail": "Batch"}]}
    config = provisioned_queue("a", parameters={"zone": "x", "hours": "1"}, podSetUpdates=updates)
    manifest = job("a1", count=2)
    manifest["metadata"]["annotations"] = {"provreq.kueue.x-k8s.io/hours": "2"}
    cluster.apply(flavor(nodeLabels={"pool": "gpu"}), *config, manifest).settle()
    [(name, request)], [template] = stored(cluster).items(), stored(cluster, POD_TEMPLATE).values()
    assert request["spec"] == {
        "provisioningClassName": "atomic.example.com",
        "parameters": {"zone": "x", "hours": "2"},
        "podSets": [{"podTemplateRef": {"name": f"ppt-{name}-main"}, "count": 2}],
    }
    assert template["template"]["spec"]["nodeSelector"] == {"pool": "gpu"}
    answer(cluster, "Accepted")
    assert cluster.get("a1", "Job")["spec"]["suspend"]

    cluster.node("n1", labels={"pool": "gpu", "batch": "7"})
    assert answer(cluster, "Provisioned", provisioningClassDetails={"Batch": "7"}).running
    started = cluster.get("a1", "Job")["spec"]["template"]
    assert started["metadata"]["annotations"][CONSUMES] == name
    assert started["spec"]["nodeSelector"] == {"pool": "gpu", "batch": "7"}
    cluster.restart().settle()
    assert stored(cluster)[name]["metadata"]["uid"] == request["metadata"]["uid"]


@pytest.mark.parametrize("end", ["Failed", "BookingExpired"])
def test_a_request_is_tried_again_after_growing_pauses_until_the_limit(kueue, end):
    retries = {"backoffLimitCount": 2, "backoffBaseSeconds": 100, "backoffMaxSeconds": 150}
    kueue.apply(*provisioned_queue("a", retryStrategy=retries), workload("a1")).settle()
    for number, pause in ((1, 100), (2, 150)):
        assert list(stored(kueue)) == [f"a1-grow-{number}"]
        answer(kueue, end)
        kueue.settle(wait=pause - 5)
        assert (holding(kueue), stored(kueue), stored(kueue, POD_TEMPLATE)) == (set(), {}, {})
        kueue.settle(wait=6)
    answer(kueue, end)
    assert (kueue.get("a1", "Workload")["spec"]["active"], stored(kueue)) == (False, {})


@pytest.mark.parametrize(("end", "holds"), [("BookingExpired", {"a1"}), ("CapacityRevoked", set())])
def test_an_admitted_workload_outlasts_its_booking_but_not_its_nodes(kueue, end, holds):
    kueue.apply(*provisioned_queue("a"), workload("a1")).settle()
    answer(kueue, "Provisioned")
    answer(kueue, "Provisioned", end)
    assert holding(kueue) == holds


@pytest.mark.parametrize(
    ("config", "counts"),
    [
        param({}, {"one": 1, "two": 2, "named": 4, "idle": 8}, id="every pod set"),
        param({"managedResources": ["cpu"]}, {"one": 1, "two": 2, "named": 4}, id="only managed resources"),
        param({"podSetMergePolicy": "IdenticalPodTemplates"}, {"one": 3, "named": 4, "idle": 8}, id="same template"),
        param({"podSetMergePolicy": "IdenticalWorkloadSchedulingRequirements"}, {"one": 7, "idle": 8}, id="same needs"),
    ],
)
def test_which_pod_sets_are_asked_for(kueue, config, counts):
    idle = {"name": "idle", "count": 8, "template": {"spec": {"containers": [{"name": "main", "image": "pause"}]}}}
    pod_sets = [pod_set(1, 1, "one"), pod_set(1, 2, "two"), pod_set(1, 4, "named", subdomain="x"), idle]
    kueue.apply(*provisioned_queue("a", **config), workload("a1", spec={"podSets": pod_sets})).settle()
    assert asked(kueue) == counts
    answer(kueue, "Provisioned")
    assert {"one", "two", "named"} <= {each["name"] for each in state(kueue)["podSetUpdates"]}


def test_a_workload_without_managed_resources_needs_no_request(kueue):
    kueue.apply(*provisioned_queue("a", managedResources=["nvidia.com/gpu"]), workload("a1")).settle()
    assert (conditions(kueue, "a1")["Admitted"][0], stored(kueue)) == ("True", {})


def test_an_edit_of_the_config_replaces_only_a_pending_request(kueue):
    def classes():
        return [each["spec"]["provisioningClassName"] for each in stored(kueue).values()]

    kueue.apply(*provisioned_queue("a"), workload("a1")).settle()
    kueue.apply(provisioned_queue("a", provisioningClassName="second")[0]).settle()
    assert classes() == ["second"]
    answer(kueue, "Provisioned")
    kueue.apply(provisioned_queue("a", provisioningClassName="third")[0]).settle()
    assert (classes(), state(kueue)["state"]) == (["second"], "Ready")


def test_a_finished_workload_lets_go_of_its_request(kueue):
    kueue.apply(*provisioned_queue("a"), workload("a1")).settle()
    answer(kueue, "Provisioned")
    set_status(kueue, "a1", conditions=[*status(kueue, "a1")["conditions"], true("Finished")]).settle()
    assert (stored(kueue), stored(kueue, POD_TEMPLATE)) == ({}, {})


def test_a_check_is_active_only_with_its_config(kueue):
    config, *rest = provisioned_queue("a")
    kueue.apply(*rest, workload("a1")).settle()
    assert message(kueue, "grow", "Active", "AdmissionCheck") == "ProvisioningRequestConfig grow does not exist"
    assert holding(kueue) == set()
    kueue.apply(config).settle()
    assert holding(kueue) == {"a1"}
