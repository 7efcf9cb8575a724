"""Kueue's queues on a real API server, which checks every status against the CRDs."""

from collections import Counter

import pytest

from e2e.kube import eventually
from tests.kueue import test_examples as examples
from tests.kueue.objects import PREEMPTS, flavor, queue, workload


def respelt(kube, text):
    """In the version that the cluster serves."""
    if kube.resource("clusterqueues").api_version.endswith("v1beta1"):
        return text.replace("/v1beta2", "/v1beta1").replace("cohortName", "cohort")
    return text


def evictions(obj):
    return sum(each["count"] for each in obj["status"].get("schedulingStats", {}).get("evictions", ()))


@pytest.mark.parametrize("example", examples.OUTCOMES)
def test_the_fault_is_gone(kube, pumice, example):
    pumice("--controllers=kueue", conf=examples.conf(example))
    for manifests, running in examples.steps(example):
        kube.apply(
            respelt(kube, manifests).replace("restartPolicy:", "terminationGracePeriodSeconds: 1\n      restartPolicy:")
        )
        eventually(lambda running=running: Counter(name.partition("-")[0] for name in kube.bound()) == running)
    evicted = {each["metadata"]["name"].split("-")[1]: evictions(each) for each in kube.list("workloads")}
    assert Counter(evicted) == Counter(sweep=1)
    assert bool(kube.events("QuotaNotCovered")) == (example == "quota-not-returned")


def test_kubectl_shows_the_usual_columns(kube, plane, pumice):
    version = {"apiVersion": kube.resource("clusterqueues").api_version}
    kube.apply(*(each | version for each in (flavor(), *queue("a", 2, preemption=PREEMPTS), workload("a1", 2))))
    pumice("--controllers=kueue")
    eventually(lambda: kube.get("workloads", "a1")["status"]["admission"])
    kube.apply(workload("a2", 2, priority=1) | version)

    def rows(resource):
        return [line.split() for line in plane.run("kubectl", "get", resource, "--no-headers").stdout.splitlines()]

    eventually(lambda: kube.get("workloads", "a2")["status"]["admission"])
    eventually(lambda: rows("localqueues") == [["a", "a", "1", "1"]])
    assert [row[:-1] for row in rows("workloads")] == [["a1", "a", "False"], ["a2", "a", "a", "True"]]
    assert kube.get("clusterqueues", "a")["metadata"]["finalizers"] == ["kueue.x-k8s.io/resource-in-use"]
    assert not kube.events("UpdateRefused")
