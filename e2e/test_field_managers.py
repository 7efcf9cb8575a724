"""Kueue can take a Workload's status back: its applies remove what Pumice wrote."""

from copy import deepcopy

import pytest

from e2e.kube import eventually
from e2e.objects import node
from tests.integrations.objects import conditions, flavor, job, priority, queues
from tests.kueue.objects import admitted_by_kueue, workload

WAITS_FOR_PODS = """
actions: "enqueue, allocate"
configurations: [{name: enqueue, arguments: {waitForPodsReady: {timeout: 10m}}}]
tiers: [{plugins: [{name: gang}, {name: predicates}, {name: capacity}]}]
"""
NO_QUOTA = {
    "type": "QuotaReserved",
    "status": "False",
    "reason": "Pending",
    "message": "",
    "lastTransitionTime": "2026-01-01T00:00:00Z",
}


@pytest.fixture
def apply(kube):
    """Applies manifests, Kueue's in the version that the cluster serves."""
    version = {"apiVersion": kube.resource("workloads").api_version}
    return lambda *objects: kube.apply(*(each | version if "kueue" in each["apiVersion"] else each for each in objects))


def write_status(kube, name, manager, status, how="apply-patch+yaml"):
    resource, force = kube.resource("workloads"), "&force=true" * how.startswith("apply")
    body = {"apiVersion": resource.api_version, "kind": "Workload", "metadata": {"name": name}, "status": status}
    path = f"{resource.path('default', name)}/status?fieldManager={manager}{force}"
    return kube.call("PATCH", path, body, f"application/{how}")["status"]


def managers(obj):
    entries = obj["metadata"]["managedFields"]
    return {(each["manager"], each["operation"]) for each in entries if each.get("subresource") == "status"}


def of_job(kube, name):
    [found] = [each for each in kube.list("workloads") if each["metadata"]["name"].startswith(f"job-{name}-")] or [{}]
    return found


def test_kueue_can_clear_an_admission_from_the_moment_that_it_is_written(kube, apply, pumice):
    apply(flavor(), *queues("a"), workload("a1"))
    created = kube.get("workloads", "a1")["metadata"]["resourceVersion"]
    scheduler = pumice("--controllers=kueue")
    eventually(lambda: kube.get("workloads", "a1")["status"]["admission"])
    first = next(obj for _, obj in kube.watch("workloads", since=created) if "admission" in obj.get("status", ()))
    assert managers(first) == {("kueue-admission", "Apply")}
    scheduler.end()
    assert write_status(kube, "a1", "kueue-admission", {"conditions": [NO_QUOTA]}) == {"conditions": [NO_QUOTA]}


def test_kueue_can_clear_the_status_of_a_job_that_was_preempted_and_ran_again(kube, apply, pumice):
    apply(node("n1"), flavor(), *queues(), priority("high", 100), job("low", 3, completions=3))
    scheduler = pumice("--controllers=kueue", conf=WAITS_FOR_PODS)
    eventually(lambda: len(kube.bound("low")) == 3)
    apply(job("urgent", 4, rank="high"))
    eventually(lambda: len(kube.bound("urgent")) == 4)
    kube.delete("jobs", "urgent")
    eventually(lambda: conditions(of_job(kube, "low"))["Evicted"][0] == "False" and len(kube.bound("low")) == 3)
    eventually(lambda: conditions(of_job(kube, "low"))["PodsReady"][0] == "True")
    kube.finish_pod(min(kube.bound("low")))
    eventually(lambda: of_job(kube, "low")["status"]["reclaimablePods"])
    kueues = ("kueue-admission", "kueue-reclaimable-pods", "kueue-job-controller-PodsReady")
    eventually(lambda: managers(of_job(kube, "low")) == {(name, "Apply") for name in kueues})
    scheduler.end()

    name = of_job(kube, "low")["metadata"]["name"]
    status = write_status(kube, name, "kueue-admission", {"conditions": [NO_QUOTA]})
    assert status.keys() == {"conditions", "reclaimablePods"}
    assert {each["type"] for each in status["conditions"]} == {"QuotaReserved", "PodsReady"}
    assert "reclaimablePods" not in write_status(kube, name, "kueue-reclaimable-pods", {})


def test_what_the_first_release_wrote_is_handed_over(kube, apply, pumice):
    admitted = admitted_by_kueue("a1", 1)
    apply(flavor(), *queues("a"), workload("a1"))
    write_status(kube, "a1", "pumice", admitted["status"], "merge-patch+json")
    assert "admission" in write_status(kube, "a1", "kueue-admission", {}), "Kueue cannot clear it yet"
    scheduler = pumice("--controllers=kueue")
    eventually(lambda: managers(kube.get("workloads", "a1")) == {("kueue-admission", "Apply")})
    scheduler.end()
    assert kube.get("workloads", "a1")["status"] == admitted["status"]
    assert write_status(kube, "a1", "kueue-admission", {"conditions": [NO_QUOTA]}) == {"conditions": [NO_QUOTA]}


@pytest.mark.parametrize(("manager", "how"), [("kueue-admission", "apply-patch+yaml"), ("kueue", "merge-patch+json")])
def test_pumice_can_clear_an_admission_however_kueue_wrote_it(kube, apply, pumice, manager, how):
    apply(flavor(), *queues("a"), workload("a1", 4), workload("a2", 4, priority=1))
    write_status(kube, "a1", manager, admitted_by_kueue("a1", 4)["status"], how)
    foreign = NO_QUOTA | {"type": "example.com/Audited"}
    write_status(kube, "a1", "auditor", {"conditions": [foreign]})
    pumice("--controllers=kueue")
    eventually(lambda: kube.get("workloads", "a2")["status"]["admission"])
    eventually(lambda: ("pumice", "Update") not in managers(kube.get("workloads", "a1")))
    status = kube.get("workloads", "a1")["status"]
    assert "admission" not in status and foreign in status["conditions"]
    assert foreign not in write_status(kube, "a1", "auditor", {})["conditions"]


def test_a_crd_that_lacks_a_field_still_gets_the_rest(kube, apply, pumice):
    """Kueue's older CRDs have no `schedulingStats`, and an apply fails on an unknown field."""
    crd = kube.get("customresourcedefinitions", "workloads.kueue.x-k8s.io")
    versions = deepcopy(crd["spec"]["versions"])
    for version in versions:
        status = version["schema"]["openAPIV3Schema"]["properties"]["status"]
        status.pop("x-kubernetes-preserve-unknown-fields", None)
        status["properties"].pop("schedulingStats", None)
    kube.patch("customresourcedefinitions", crd["metadata"]["name"], {"spec": {"versions": versions}})
    try:
        pumice("--controllers=kueue")
        apply(node("n1"), flavor(), priority("high", 100), *queues(), job("low", 4))
        eventually(lambda: len(kube.bound("low")) == 4)
        apply(job("urgent", 4, rank="high"))
        eventually(lambda: len(kube.bound("urgent")) == 4)
        eventually(lambda: managers(of_job(kube, "low")) == {("kueue-admission", "Apply")})
        assert "schedulingStats" not in of_job(kube, "low")["status"]
    finally:
        kube.patch(
            "customresourcedefinitions", crd["metadata"]["name"], {"spec": {"versions": crd["spec"]["versions"]}}
        )
