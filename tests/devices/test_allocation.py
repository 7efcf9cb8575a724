"""Which devices a claim gets, and why it gets none."""

import subprocess
import sys

import pytest
from pytest import param

from pumice.api import kinds
from pumice.manifests.writes import Outcome
from pumice.simulator.controllers.resource_claims import DeviceDrivers
from pumice.testing.objects import manifest
from tests.devices.objects import API, DRIVER, ask, claim, claims_in, device_class, gpu, held, pool, template, using

SAME_NUMA, OTHER_NUMA = ([{rule: f"{DRIVER}/numa"}] for rule in ("matchAttribute", "distinctAttribute"))
TAINTED = gpu(taints=[{"key": "broken", "effect": "NoSchedule"}])
DETAILED = {
    "attributes": {"firmware": {"version": "1.10.0-rc.2"}, "example.org/ecc": {"bool": True}},
    "capacity": {"memory": {"value": "40Gi"}},
}
MEMORY, FIRMWARE = f'device.capacity["{DRIVER}"].memory', f'device.attributes["{DRIVER}"].firmware'
TEN = "[0,1,2,3,4,5,6,7,8,9]"


def one_pod(cluster, devices, *asks, **fields):
    cluster.node("n1").apply(device_class(), pool("n1", *devices), template("t", *asks, **fields))
    return cluster.submit("job", spec=using("t")).settle()


@pytest.mark.parametrize(("devices", "asks", "constraints", "got"), [
    param(["l4", "a100"], [ask("a100")], [], [1], id="a selector"),
    param(["l4"] * 3, [ask(count=2)], [], [0, 1], id="a count"),
    param(["l4"], [ask(count=2)], [], None, id="too few"),
    param(["l4", "a100", "l4"], [ask("l4", allocationMode="All")], [], [0, 2], id="all that match"),
    param(["l4"], [ask("a100", allocationMode="All")], [], None, id="all of none"),
    param(["l4", TAINTED], [ask(allocationMode="All")], [], None, id="all, with one tainted"),
    param(["a100", "l4"], [ask(), ask("a100")], [], [1, 0], id="backtracking"),
    param(["l4", "a100"], [[ask("a100"), ask("l4")]], [], [1], id="the first alternative"),
    param(["l4", "a100"], [[ask("a100"), ask("l4")], ask("a100")], [], [0, 1], id="the one that lets the rest fit"),
    param([gpu(numa=0), gpu(numa=1), gpu(numa=1)], [ask(count=2)], SAME_NUMA, [1, 2], id="matchAttribute"),
    param([gpu(), {}], [ask(count=2)], SAME_NUMA, None, id="matchAttribute needs the attribute"),
    param([{"attributes": {"numa": {"ints": [n]}}} for n in (0, 1)], [ask(count=2)], SAME_NUMA, None, id="lists"),
    param([gpu(numa=0), gpu(numa=0), gpu(numa=1)], [ask(), ask()], OTHER_NUMA, [0, 2], id="distinctAttribute"),
    param([TAINTED, "l4"], [ask()], [], [1], id="a taint"),
    param([TAINTED], [ask(tolerations=[{"key": "broken", "operator": "Exists"}])], [], [0], id="a toleration"),
    param(["l4", DETAILED], [ask(capacity={"requests": {"memory": "30Gi"}})], [], [1], id="a least capacity"),
    param(["a100"] * 16 + ["l4"] * 16, [ask(count=16), ask("a100", count=16)], [], [*range(16, 32), *range(16)],
          id="equal devices are tried once"),
])  # fmt: skip
def test_the_devices_of_one_claim(cluster, devices, asks, constraints, got):
    run = one_pod(cluster, devices, *asks, constraints=constraints)
    assert held(claims_in(cluster)).get("job-0") == (got and [f"n1/d{index}" for index in got])
    assert run.running == ({"job"} if got else set())


@pytest.mark.parametrize(("expression", "passes"), [
    (f'{MEMORY} == quantity("40960Mi")', True),
    (f'{MEMORY}.isGreaterThan(quantity("40G"))', True),
    (f'{MEMORY}.sub(quantity("1Gi")).compareTo(quantity("39Gi")) == 0', True),
    (f"{MEMORY}.add(1).asInteger() == 42949672961", True),
    (f'{FIRMWARE}.isGreaterThan(semver("1.9.0"))', True),
    (f'{FIRMWARE}.isLessThan(semver("1.10.0-rc.10"))', True),
    (f'{FIRMWARE}.isGreaterThan(semver("1.10.0"))', False),
    (f"{FIRMWARE}.minor() == 10", True),
    ('cel.bind(org, device.attributes["example.org"], org.ecc)', True),
    ('has(device.attributes["unknown.org"].ecc)', False),
    ('device.attributes["unknown.org"].?ecc.orValue(true)', True),
])  # fmt: skip
def test_cel(cluster, expression, passes):
    run = one_pod(cluster, [DETAILED], ask(where=expression))
    assert passes == ("job" in run.running)
    assert passes or "1 no devices that meet its resource claims" in run.reasons["job"]


@pytest.mark.parametrize(("objects", "why"), [
    param([], "no ResourceClaim has been made yet from the template t", id="no template"),
    param([template("t", ask(deviceClassName="tpu"))], "DeviceClass tpu, which does not exist", id="no class"),
    param([template("t", ask(where="1 +"))], "selector that does not compile", id="bad syntax"),
    param([template("t", ask(where="device.driver"))], "neither true nor false", id="no verdict"),
    param([template("t", ask(where=f'device.attributes["{DRIVER}"].size == 1'))], "selector fails", id="no attribute"),
    param([template("t", ask(where=f"{TEN}.all(x, " * 6 + "x < 10" + ")" * 6))], "too costly", id="too costly"),
    param([template("t", ask(colour="red"))], "does not serve the field `colour`", id="an unknown field"),
    param([template("t", ask("h100")), pool("n1-more", "h100", slices=2, allNodes=True)], "has 1 of its 2 slices",
          id="an incomplete pool"),
    param([template("t", ask("cpu")), pool("cpus", gpu("cpu", nodeAllocatableResources={"cpu": {}}), allNodes=True)],
          "nodeAllocatableResources, which Pumice does not serve", id="a device that takes from its node"),
])  # fmt: skip
def test_bad_input_holds_up_only_its_own_pod(cluster, objects, why):
    cluster.node("n1").apply(device_class(), pool("n1", "l4"), template("good", ask("l4")), *objects)
    run = cluster.submit("bad", spec=using("t"), age=9).submit("good", spec=using("good")).settle()
    assert run.running == {"good"}
    assert why in run.reasons["bad"]


@pytest.mark.parametrize(("selector", "effect", "tolerations", "got"), [
    param({"driver": DRIVER, "pool": "n1", "device": "d0"}, "NoSchedule", [], ["n1/d1"], id="one device"),
    param({}, "NoExecute", [], None, id="an empty selector covers all"),
    param(None, "NoSchedule", [], ["n1/d0"], id="no selector covers none"),
    param({"pool": "n2"}, "NoSchedule", [], ["n1/d0"], id="another pool"),
    param({}, "None", [], ["n1/d0"], id="no effect"),
    param({}, "NoSchedule", [{"key": "repair", "operator": "Exists"}], ["n1/d0"], id="tolerated"),
])  # fmt: skip
def test_a_rule_taints_devices_until_it_goes(cluster, selector, effect, tolerations, got):
    spec = {"taint": {"key": "repair", "effect": effect}} | ({} if selector is None else {"deviceSelector": selector})
    one_pod(
        cluster.apply(manifest(API, "DeviceTaintRule", "rule", spec=spec)), ["l4"] * 2, ask(tolerations=tolerations)
    )
    assert held(claims_in(cluster)).get("job-0") == got
    assert cluster.delete("rule", "DeviceTaintRule").settle().running == {"job"}


@pytest.mark.parametrize("best", ["n1", "n2"])
def test_a_node_that_serves_an_earlier_alternative_is_preferred(cluster, best):
    for name in ("n1", "n2"):
        cluster.node(name).apply(pool(name, "l4", "l4", *(["a100"] * 2 if name == best else [])))
    cluster.apply(device_class(), template("t", [ask("a100"), ask("l4")]))
    cluster.submit("job", pods=3, spec=using("t")).settle()
    devices = held(claims_in(cluster))
    assert devices["job-0"] + devices["job-1"] == [f"{best}/d2", f"{best}/d3"]
    assert devices["job-2"][0].endswith("d0")


def test_claims_wait_if_the_feature_is_off(cluster):
    cluster.node("n1").apply(device_class(), pool("n1", "l4"), template("t")).submit("job", spec=using("t"))
    plugin = "{name: predicates, arguments: {predicate.DynamicResourceAllocationEnable: false}}"
    run = cluster.settle(conf=f"actions: allocate\ntiers: [{{plugins: [{plugin}]}}]")
    assert "DynamicResourceAllocationEnable is false" in run.reasons["job"]


@pytest.mark.parametrize("last", range(4))
def test_a_pod_starts_whichever_object_comes_last(cluster, last):
    objects = [device_class(), pool("n1", "l4"), template("t"), claim("c", ask(adminAccess=True))]
    missing = objects.pop(last)
    assert not cluster.node("n1").apply(*objects).submit("job", spec=using("t", shared=["c"])).settle().running
    assert cluster.apply(missing).settle().running == {"job"}


def test_only_the_latest_generation_of_a_pool_counts(cluster):
    cluster.node("n1").apply(device_class(), pool("n1", "l4", "l4"), template("t"))
    cluster.apply(pool("n1", gpu(name="new"), generation=2, suffix="-2"))
    cluster.submit("job", pods=2, min_member=1, spec=using("t")).settle()
    assert held(claims_in(cluster)) == {"job-0": ["n1/new"]}


def test_a_device_that_has_gone_takes_no_room_from_its_successor(cluster):
    one_pod(cluster, ["l4"])
    cluster.apply(pool("n1", gpu(name="new"), generation=2)).submit("next", spec=using("t")).settle()
    assert held(claims_in(cluster)) == {"job-0": ["n1/d0"], "next-0": ["n1/new"]}


def test_a_network_device_serves_one_pod_among_the_nodes_that_reach_it(cluster):
    in_zone = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}]}
    cluster.node("far").apply(device_class(), pool("net", "l4", nodeSelector=in_zone), template("t"))
    assert not cluster.submit("job", pods=2, min_member=1, spec=using("t")).settle().running
    run = cluster.node("n1", labels={"zone": "a"}).node("n2", labels={"zone": "a"}).settle()
    assert (run.nodes["job"], claims_in(cluster)[0]["status"]["allocation"]["nodeSelector"]) == ({"n1": 1}, in_zone)


def test_an_allocation_has_the_configs_and_the_node(cluster):
    opaque = {"opaque": {"driver": DRIVER, "parameters": {"mode": "fast"}}}
    config = [{"requests": ["r0/o0"], **opaque}, {"requests": ["r0"], **opaque}]
    cluster.node("n1").apply(device_class(config=[opaque]), pool("n1", "l4"))
    cluster.apply(template("t", [ask("a100"), ask()], config=config)).submit("job", spec=using("t")).settle()
    (made,) = claims_in(cluster)
    assert made["metadata"]["finalizers"] == ["resource.kubernetes.io/delete-protection"]
    assert made["status"]["allocation"] == {
        "devices": {
            "results": [{"request": "r0/o1", "driver": DRIVER, "pool": "n1", "device": "d0"}],
            "config": [{"source": "FromClass", "requests": ["r0/o1"], **opaque}, {"source": "FromClaim", **config[1]}],
        },
        "nodeSelector": {
            "nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}]
        },
    }


def test_admin_access_neither_needs_nor_takes_a_device(cluster):
    cluster.apply(template("admin", ask(adminAccess=True))).submit("before", spec=using("admin"), age=9)
    one_pod(cluster, ["l4"])
    assert cluster.submit("after", spec=using("admin")).settle().running == {"before", "job", "after"}


def test_an_allocation_without_pods_keeps_its_device(cluster):
    results = [{"request": "r0", "driver": DRIVER, "pool": "n1", "device": "d0"}]
    cluster.apply(claim("kept") | {"status": {"allocation": {"devices": {"results": results}}}})
    assert "1 no free devices for its resource claims" in one_pod(cluster, ["l4"]).reasons["job"]
    assert cluster.delete("kept", "ResourceClaim").settle().running == {"job"}


@pytest.mark.parametrize(("first", "running"), [("whole", {"whole"}), ("half", {"half", "other-half"})])
def test_partitions_of_one_gpu_do_not_overlap(cluster, first, running):
    def partition(model, memory):
        return gpu(model, consumesCounters=[{"counterSet": "gpu", "counters": {"memory": {"value": memory}}}])

    counters = [{"name": "gpu", "counters": {"memory": {"value": "80Gi"}}}]
    devices = partition("whole", "80Gi"), partition("half", "40Gi"), partition("half", "40Gi")
    cluster.node("n1").apply(device_class(), pool("n1", *devices, slices=2))
    cluster.apply(pool("n1", slices=2, suffix="-counters", sharedCounters=counters))
    for name, model in (("whole", "whole"), ("half", "half"), ("other-half", "half")):
        cluster.apply(template(name, ask(model))).submit(name, spec=using(name), age=9 * (name == first))
    assert cluster.settle().running == running


@pytest.mark.parametrize(("policy", "asked", "consumed", "pods"), [
    param(None, "3", "3", 3, id="what is asked"),
    param(None, None, "10", 1, id="all of it by default"),
    param({"default": "2"}, None, "2", 5, id="the policy's default"),
    param({"default": "2", "validValues": ["2", "5"]}, "3", "5", 2, id="the next valid value"),
    param({"default": "2", "validRange": {"min": "2", "step": "2"}}, "2500m", "4", 2, id="the next step"),
    param({"default": "2", "validRange": {"min": "2", "max": "4"}}, "5", None, 0, id="above the range"),
])  # fmt: skip
def test_claims_share_a_device_by_its_capacity(cluster, policy, asked, consumed, pods):
    nic = gpu(allowMultipleAllocations=True, capacity={"speed": {"value": "10", "requestPolicy": policy}})
    cluster.node("n1").apply(device_class(), pool("n1", nic))
    cluster.apply(template("t", ask(capacity={"requests": {"speed": asked}}) if asked else ask()))
    assert cluster.submit("job", pods=6, min_member=1, spec=using("t")).settle().pods["job"] == pods
    assert cluster.restart().settle().pods["job"] == pods
    results = [each["status"]["allocation"]["devices"]["results"][0] for each in claims_in(cluster) if "status" in each]
    assert [each["consumedCapacity"] for each in results] == [{"speed": consumed}] * pods
    assert len({each["shareID"] for each in results}) == pods


ATTACHED = gpu(bindingConditions=["Attached"], bindingFailureConditions=["Broken"])


def test_the_simulator_meets_binding_conditions(cluster):
    assert one_pod(cluster, [ATTACHED]).running == {"job"}


def test_a_bind_waits_for_the_devices_binding_conditions(cluster, monkeypatch):
    def report(name):
        device = {"driver": DRIVER, "pool": "n1", "device": "d0", "conditions": [{"type": name, "status": "True"}]}
        cluster.simulation.api.set_status(kinds.RESOURCE_CLAIM, claims_in(cluster)[0], {"devices": [device]})
        return cluster.settle(wait=10)

    monkeypatch.setattr(DeviceDrivers, "reconcile", lambda *_: None)
    assert "to report Attached" in one_pod(cluster, [ATTACHED]).reasons["job"]
    assert not report("Broken").running
    assert "devices" not in claims_in(cluster)[0]["status"], "it is allocated afresh"
    assert report("Attached").running == {"job"}


def test_other_schedulers_pods_get_devices_in_the_simulator(cluster):
    cluster.node("n1").apply(device_class(), pool("n1", "l4", "l4"), template("t"))
    cluster.submit("theirs", spec=using("t") | {"schedulerName": "default-scheduler"}).settle()
    cluster.submit("ours", pods=2, min_member=1, spec=using("t")).settle()
    assert held(claims_in(cluster)) == {"theirs-0": ["n1/d0"], "ours-0": ["n1/d1"]}


def test_cel_is_not_imported_without_devices():
    program = """
import sys
from pumice.testing import Cluster
assert Cluster().node("n1").submit("job").settle().running and "cel_expr_python" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("capacity", [{}, {"speed": {"value": "1", "requestPolicy": {"default": "0"}}}])
def test_shareable_partitions_do_not_overlap(cluster, capacity):
    counters = {"memory": {"value": "80Gi"}}
    fields = {"allowMultipleAllocations": True, "consumesCounters": [{"counterSet": "gpu", "counters": counters}]}
    devices = [gpu(model, capacity=capacity, **fields) for model in "ab"]
    cluster.node("n1").apply(device_class(), pool("n1", *devices, slices=2), template("a", ask("a")))
    cluster.apply(pool("n1", slices=2, suffix="-counters", sharedCounters=[{"name": "gpu", "counters": counters}]))
    cluster.apply(template("b", ask("b"))).submit("a", pods=2, spec=using("a"), age=9).submit("b", spec=using("b"))
    assert cluster.settle().running == cluster.restart().settle().running == {"a"}


def test_a_released_claim_keeps_no_report_of_its_devices(cluster):
    cluster.simulation.refuse = lambda write: Outcome(403) if write.verb == "bind" else None
    sent = []
    cluster.simulation.on_step.append(lambda step: sent.extend(step.writes))
    cluster.node("n1").apply(device_class(), pool("n1", ATTACHED), template("t")).submit("job", spec=using("t"))
    cluster.settle(wait="5m")
    statuses = [write.body.get("status", {}) for write in sent if write.kind is kinds.RESOURCE_CLAIM]
    releases = [status for status in statuses if status.get("allocation", ...) is None]
    assert releases
    assert all(status.get("devices", ...) is None for status in releases)
