"""The examples in examples/faults, on a real API server."""

from collections import Counter

import pytest

from e2e.kube import eventually
from tests.promises import faults


def by_job(pod_names):
    return Counter(name.partition("-")[0] for name in pod_names)


def is_explained(kube, job):
    """Whether the scheduler has had its say about the job: all of its pods run, or it has said why not."""
    pods = [pod for pod in kube.list("pods") if pod["metadata"]["name"].startswith(f"{job}-")]
    groups = [group for group in kube.list("podgroups") if group["metadata"]["name"].startswith(f"{job}-")]
    conditions = [each for obj in (*pods, *groups) for each in obj.get("status", {}).get("conditions", ())]
    refused = any(each["type"] in ("Unschedulable", "PodScheduled") and each.get("message") for each in conditions)
    return refused or (pods and all(pod["spec"].get("nodeName") for pod in pods))


def has_settled(kube, running):
    assert by_job(kube.bound()) == running
    return True


@pytest.mark.parametrize("example", faults.RUNNING)
def test_the_fault_is_gone(kube, pumice, example):
    pumice("--controllers=volcano", conf=faults.conf(example))
    first_pods = None
    for manifests, running in faults.steps(example):
        kube.apply(manifests)
        for job in kube.names("jobs.batch.volcano.sh"):
            eventually(lambda job=job: is_explained(kube, job), timeout=120, every=0.2)
        eventually(lambda running=running: has_settled(kube, running), timeout=120, every=0.2)
        first_pods = first_pods or {pod["metadata"]["uid"]: pod["metadata"]["name"] for pod in kube.list("pods")}
    left = {pod["metadata"]["uid"] for pod in kube.list("pods") if "deletionTimestamp" not in pod["metadata"]}
    assert by_job(name for uid, name in first_pods.items() if uid not in left) == faults.EVICTED[example]
