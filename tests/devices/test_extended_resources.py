"""Plain requests for a resource that a DeviceClass serves."""

import pytest
from pytest import param

from pumice.api import kinds
from pumice.manifests.writes import Outcome
from tests.devices.objects import GPUS, claims_in, device_class, held, pool, template, using

GPU = "example.com/gpu"


@pytest.fixture
def two(cluster):
    cluster.node("n1").apply(device_class(extendedResourceName=GPU), pool("n1", "l4", "l4"), template("any")).settle()
    return cluster


def status(cluster, pod):
    return cluster.get(pod, "Pod")["status"].get("extendedResourceClaimStatus")


@pytest.mark.parametrize("resource", [GPU, "deviceclass.resource.kubernetes.io/gpu"])
def test_a_claim_is_made_for_the_pod_and_goes_with_it(two, resource):
    assert two.submit("job", resources={resource: 2}).settle().running == {"job"}
    [claim] = claims_in(two)
    assert held([claim]) == {"job-0": ["n1/d0", "n1/d1"]}
    assert claim["metadata"]["annotations"] == {"resource.kubernetes.io/extended-resource-claim": "true"}
    mapping = {"containerName": "main", "resourceName": resource, "requestName": "container-0-request-0"}
    assert status(two, "job-0") == {"resourceClaimName": claim["metadata"]["name"], "requestMappings": [mapping]}
    assert two.restart().submit("next", spec=using("any")).settle().running == {"job"}
    assert two.delete("job").settle().running == {"next"}
    assert len(claims_in(two)) == 1


def test_a_class_that_comes_later_serves_the_waiting_pods(cluster):
    assert not cluster.node("n1").submit("job", resources={GPU: 1}).settle().running
    assert cluster.apply(device_class(extendedResourceName=GPU), pool("n1", "l4")).settle().running == {"job"}


def test_a_device_plugin_serves_its_own_node(two):
    two.node("n2", resources={GPU: 1}).apply(pool("n2", "l4", "l4"))
    assert two.submit("job", pods=4, min_member=1, resources={GPU: 1}).settle().nodes["job"] == {"n1": 2, "n2": 1}
    assert sorted(held(claims_in(two)).values()) == [["n1/d0"], ["n1/d1"]]
    assert two.delete("job").delete("gpu", "DeviceClass").submit("next", resources={GPU: 1}).settle().nodes["next"] == {
        "n2": 1
    }


@pytest.mark.parametrize(("sidecar", "init", "main", "devices"), [
    param(0, 1, 2, 2, id="an init container uses the others' devices"),
    param(0, 3, 1, 3, id="and adds what it lacks"),
    param(1, 2, 2, 3, id="a sidecar keeps its own"),
])  # fmt: skip
def test_containers_take_no_more_than_the_pod_requests(two, sidecar, init, main, devices):
    def container(name, count, **fields):
        return {"name": name, "image": "x", "resources": {"limits": {GPU: count}}, **fields}

    inits = [container("sidecar", sidecar, restartPolicy="Always"), container("init", init)]
    two.apply(pool("n1", *["l4"] * 4, generation=2))
    two.submit("job", spec={"initContainers": inits, "containers": [container("main", main)]}).settle()
    results = claims_in(two)[0]["status"]["allocation"]["devices"]["results"]
    mappings = status(two, "job-0")["requestMappings"]
    got = [each["containerName"] for each in mappings for one in results if one["request"] == each["requestName"]]
    assert (len(results), got.count("sidecar"), got.count("main")) == (devices, sidecar, main)
    assert got.count("init") >= init


@pytest.mark.parametrize("plain_wins", [True, False])
def test_plain_requests_and_claims_preempt_each_other(two, plain_wins):
    plain, by_claim = {"resources": {GPU: 1}}, {"spec": using("any")}
    two.submit("low", pods=2, min_member=1, **(by_claim if plain_wins else plain)).settle()
    run = two.submit("urgent", priority=9, **(plain if plain_wins else by_claim)).settle()
    assert (run.lost, run.running) == ({"low": 1}, {"low", "urgent"})


def test_a_limit_on_the_class_holds_for_plain_requests(two):
    two.queue("a", capability={GPUS: 1}).submit("job", pods=2, min_member=1, queue="a", resources={GPU: 1})
    assert two.settle().pods["job"] == two.restart().settle().pods["job"] == 1


def test_a_reservation_keeps_devices_from_claims_too(two):
    two.submit("first", resources={GPU: 1}, annotations={"pumice.dev/estimate": "1h"}).settle()
    two.submit("gang", pods=2, resources={GPU: 1}).settle(wait="11m")
    assert two.submit("small", spec=using("any")).settle().running == {"first"}
    assert two.delete("first").settle().running == {"gang"}


def test_a_pod_that_ends_up_with_a_device_plugin_gives_its_claim_back(two):
    two.simulation.refuse = lambda write: Outcome(0) if write.verb == "bind" else None
    two.submit("job", resources={GPU: 1}).simulation.settle(until=two.now + 1)
    assert held(claims_in(two)) == {"job-0": ["n1/d0"]}
    two.simulation.refuse = lambda write: None
    two.restart().node("n1", resources={GPU: 1})
    assert two.settle(wait=20).running == {"job"}
    assert (held(claims_in(two)), status(two, "job-0")) == ({}, None)


def test_no_device_is_taken_while_the_pods_status_cannot_be_written(two):
    def refuse(write):
        return Outcome(422) if write.kind is kinds.POD and "extendedResourceClaimStatus" in str(write.body) else None

    two.simulation.refuse = refuse
    two.submit("job", resources={GPU: 1}).simulation.settle(until=two.now + 20)
    assert "feature gate DRAExtendedResource" in two.job("job").claim.reason.message
    assert held(claims_in(two)) == {}
    two.simulation.refuse = lambda write: None
    assert two.settle(wait=10).running == {"job"}
