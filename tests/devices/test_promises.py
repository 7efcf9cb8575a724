"""Devices are room: gangs, victims, claims, reservations, restarts and quota all count them."""

import json

import pytest
from pytest import param

from pumice.api import kinds
from pumice.manifests.writes import Outcome
from pumice.testing.checker import BrokenPromise
from pumice.testing.objects import manifest
from pumice_plugins.predicates.dra.allocator import Room
from pumice_plugins.predicates.dra.writer import ClaimWriter
from tests.devices.objects import (
    DRIVER,
    GPUS,
    ask,
    claim,
    claims_in,
    device_class,
    gpu,
    held,
    pool,
    selectors,
    template,
    using,
)

SLOW = {"terminationGracePeriodSeconds": 30}


@pytest.fixture
def gpus(cluster):
    """Gives the cluster a node for each list of models, and the templates `any`, `two`, `a100` and `l4`."""

    def build(*nodes):
        cluster.apply(device_class(), template("any"), template("two", ask(count=2)))
        cluster.apply(template("a100", ask("a100")), template("l4", ask("l4")))
        for number, models in enumerate(nodes, 1):
            cluster.node(f"n{number}").apply(pool(f"n{number}", *models))
        return cluster

    return build


def pod_of(job, name, **spec):
    meta = {"annotations": {"scheduling.k8s.io/group-name": job}}
    spec |= {"schedulerName": "pumice", "containers": [{"name": "main", "image": "pause"}]}
    return manifest("v1", "Pod", f"default/{name}", meta, spec=spec)


def test_a_gang_gets_all_of_its_devices_or_none(gpus):
    cluster = gpus(["l4"] * 3, ["l4"] * 3)
    assert not cluster.submit("gang", pods=3, spec=using("two")).settle().running
    assert held(claims_in(cluster)) == {}
    assert cluster.node("n3").apply(pool("n3", "l4", "l4")).settle().nodes["gang"] == {"n1": 1, "n2": 1, "n3": 1}


@pytest.mark.parametrize("model", ["a100", "l4"])
@pytest.mark.parametrize("must_evict", [False, True])
def test_a_gang_leaves_a_model_to_the_pod_that_names_it(gpus, model, must_evict):
    cluster = gpus(["a100", "l4"])
    if must_evict:
        cluster.submit("low", spec=using("two") | SLOW).settle()
    cluster.submit("gang", min_member=2, spec=using("any"), priority=9).apply(pod_of("gang", "gang-1", **using(model)))
    assert cluster.settle().pods["gang"] == 2


def test_a_gang_that_shares_a_claim_goes_where_all_of_it_fits(gpus):
    cluster = gpus(["l4"], ["l4"]).node("n1", resources={"pods": 2}).node("n2", cpu=3).apply(claim("team"))
    assert cluster.submit("gang", pods=3, spec=using(shared=["team"])).settle().nodes["gang"] == {"n2": 3}


@pytest.mark.parametrize(("wanted", "lost"), [("a100", {"big": 1}), ("l4", {"small": 1}), ("h100", {})])
def test_victims_are_chosen_for_the_devices_that_they_free(gpus, wanted, lost):
    cluster = gpus(["a100", "a100", "l4", "l4"]).apply(template("h100", ask("h100")))
    cluster.submit("big", pods=2, min_member=1, priority=5, spec=using("a100") | SLOW)
    cluster.submit("small", pods=2, min_member=1, priority=1, spec=using("l4") | SLOW).settle()
    run = cluster.submit("urgent", priority=9, spec=using(wanted)).settle()
    assert (run.lost, "urgent" in run.running) == (lost, bool(lost))


def test_a_network_device_is_taken_from_a_pod_on_another_node(gpus):
    cluster = gpus([], []).apply(pool("net", "l4", allNodes=True)).node("n2", labels={"big": "yes"})
    assert cluster.submit("low", spec=using("any")).settle().nodes["low"] == {"n1": 1}
    run = cluster.submit("urgent", priority=9, spec=using("any") | {"nodeSelector": {"big": "yes"}}).settle()
    assert (run.evicted, run.nodes["urgent"]) == ({"low"}, {"n2": 1})


@pytest.mark.parametrize(("priority", "evicted"), [(5, {"guest", "boss"}), (10, set())])
def test_a_shared_claim_is_freed_only_with_all_of_its_pods(gpus, priority, evicted):
    cluster = gpus(["l4"]).apply(claim("team"))
    cluster.submit("guest", priority=1, spec=using(shared=["team"]) | SLOW)
    cluster.submit("boss", priority=priority, spec=using(shared=["team"])).settle()
    run = cluster.submit("urgent", priority=9, spec=using("any")).settle()
    assert (run.evicted, "urgent" in run.running) == (evicted, bool(evicted))


def claim_while_a_victim_stops(cluster):
    cluster.submit("kept", priority=9, spec=using("any")).settle()
    cluster.submit("low", spec=using("any") | SLOW).settle()
    cluster.submit("urgent", priority=5, spec=using("any")).simulation.settle(until=cluster.now + 2)
    return json.loads(cluster.get("urgent", "PodGroup")["metadata"]["annotations"]["pumice.dev/claim"])


def test_a_claim_has_its_devices_and_outlives_a_restart(gpus):
    cluster = gpus(["l4", "l4"])
    stored = claim_while_a_victim_stops(cluster)
    assert (stored["version"], stored["devices"]["urgent-0"][0]["name"]) == (2, "gpu.example.com/n1/d1")
    assert "urgent-0" not in held(claims_in(cluster))
    run = cluster.restart().submit("sneak", priority=5, age=99, spec=using("any")).settle()
    assert (run.running, held(claims_in(cluster))["urgent-0"]) == ({"kept", "urgent"}, ["n1/d1"])


@pytest.mark.parametrize(("edit", "is_restored"), [
    param({"version": 1, "devices": {}}, True, id="version 1"),
    param({"version": 3}, False, id="a later version"),
    param({"devices": {"urgent-0": [{"name": "gpu.example.com/n1/d0", "request": "r0", "plugin": "predicates"}]}}, True,
          id="another pod's device"),
])  # fmt: skip
def test_a_stored_claim_is_checked(gpus, edit, is_restored):
    cluster = gpus(["l4", "l4"])
    text = json.dumps(claim_while_a_victim_stops(cluster) | edit | {"action": "stored"})
    changes = {"metadata": {"annotations": {"pumice.dev/claim": text}}}
    cluster.simulation.api.patch(kinds.POD_GROUP, cluster.get("urgent", "PodGroup"), changes)
    cluster.restart().simulation.settle(until=cluster.now + 2)
    assert (cluster.job("urgent").claim.action == "stored") == is_restored
    cluster.settle()
    assert held(claims_in(cluster)) == {"kept-0": ["n1/d0"], "urgent-0": ["n1/d1"]}


def test_a_claimant_takes_another_device_if_its_own_goes(gpus):
    cluster = gpus(["l4", "l4"])
    claim_while_a_victim_stops(cluster)
    cluster.apply(pool("n1", "l4", {"name": "new"}, generation=2)).settle()
    assert held(claims_in(cluster))["urgent-0"] == ["n1/new"]


def test_a_new_conf_keeps_what_is_taken(gpus):
    cluster = gpus(["l4", "l4"])
    claim_while_a_victim_stops(cluster)
    run = cluster.submit("late", spec=using("any")).settle(["priority", "gang", "predicates"])
    assert run.running == {"kept", "urgent"}


def test_the_devices_of_a_pod_that_cannot_be_bound_are_released(gpus):
    cluster = gpus(["l4"]).submit("refused", spec=using("any"), age=9).submit("next", spec=using("any"))
    cluster.simulation.refuse = lambda write: (
        Outcome(403) if (write.verb, write.name) == ("bind", "refused-0") else None
    )
    assert cluster.settle(wait="5m").running == {"next"}
    assert held(claims_in(cluster)) == {"next-0": ["n1/d0"]}


def test_a_failed_write_is_sent_again(gpus):
    cluster, failures = gpus(["l4"]), [Outcome(500), None, Outcome(0)]
    cluster.simulation.refuse = lambda write: (
        failures.pop() if write.kind is kinds.RESOURCE_CLAIM and failures else None
    )
    assert cluster.submit("job", spec=using("any")).settle(wait=20).running == {"job"}
    assert not failures


@pytest.mark.parametrize("names", [("any", "any"), ("a100", "a100")])
def test_a_reservation_keeps_idle_devices_for_a_gang(gpus, names):
    cluster = gpus(["a100", "a100"] if names[0] == "any" else ["a100", "a100", "l4", "l4"])
    cluster.submit("first", spec=using("a100"), annotations={"pumice.dev/estimate": "1h"}).settle()
    cluster.submit("gang", pods=2, spec=using(names[0])).settle(wait="11m")
    assert cluster.submit("small", spec=using(names[1])).settle().running == {"first"}
    assert cluster.delete("first").settle().running == {"gang"}


@pytest.mark.parametrize(("asked", "limit", "pods"), [
    param(ask(), 3, 3, id="a count"),
    param(ask(), 0, 0, id="0 means none"),
    param(ask(allocationMode="All"), 3, 1, id="All is charged what it gets"),
    param([ask(count=2), ask()], 2, 1, id="so is firstAvailable"),
    param(ask(adminAccess=True), 0, 4, id="admin access is free"),
])  # fmt: skip
def test_a_queues_capability_limits_devices(gpus, asked, limit, pods):
    cluster = gpus(["l4"] * 2, ["l4"] * 2, ["l4"] * 2).queue("a", capability={GPUS: limit}).apply(template("t", asked))
    run = cluster.submit("job", pods=4, min_member=1, queue="a", spec=using("t")).settle()
    assert run.pods["job"] == cluster.restart().settle().pods["job"] == pods
    assert pods == 4 or f"of its limit of {limit}" in run.reasons["job"]


def test_a_shared_claim_is_charged_once_and_until_its_last_pod_goes(gpus):
    cluster = gpus(["l4"] * 4).queue("a", capability={GPUS: 3}).apply(claim("team", ask(count=2)))
    for name in ("one", "two"):
        cluster.submit(name, pods=2, queue="a", spec=using(shared=["team"])).settle()
    assert cluster.submit("train", pods=4, min_member=1, queue="a", spec=using("any")).settle().pods["train"] == 1
    assert cluster.delete("one").settle().pods["train"] == 1
    assert cluster.delete("two").settle().pods["train"] == 3


@pytest.mark.parametrize(("deserved", "lost"), [(2, 2), (4, 0)])
@pytest.mark.parametrize("is_named", [False, True])
def test_a_queue_reclaims_its_share_of_a_class(gpus, deserved, lost, is_named):
    cluster = gpus(["l4"] * 2, ["l4"] * 2).queue("a", deserved={GPUS: deserved}).queue("b", deserved={GPUS: 2})
    for name in ("w", "x", "y", "z"):
        cluster.apply(claim(name)).submit(name, queue="a", spec=using(shared=[name]) if is_named else using("any"))
    cluster.settle()
    run = cluster.submit("train", pods=2, queue="b", spec=using("any")).settle()
    assert (len(run.evicted), run.pods["train"]) == (lost, lost)
    assert not cluster.submit("extra", queue="b", spec=using("any")).settle().evicted


@pytest.mark.parametrize(("asked", "deserved", "lost"), [
    param(ask(count=2), 2, 2, id="within its share"),
    param(ask(count=2), 1, 0, id="beyond it"),
    param(ask(allocationMode="All"), 2, 2, id="All within its share"),
    param(ask(allocationMode="All"), 1, 0, id="All beyond it"),
    param([ask("a100"), ask(count=2)], 2, 2, id="a larger alternative within its share"),
    param([ask("a100"), ask(count=2)], 1, 0, id="a larger alternative beyond it"),
])  # fmt: skip
@pytest.mark.parametrize("is_named", [False, True])
def test_a_job_reclaims_what_it_would_be_allocated(gpus, asked, deserved, lost, is_named):
    cluster = gpus(["l4"] * 2, ["l4"] * 2).queue("a", deserved={GPUS: 2}).queue("b", deserved={GPUS: deserved})
    cluster.submit("borrower", pods=4, min_member=1, queue="a", spec=using("any")).settle()
    cluster.apply(claim("c", asked), template("t", asked))
    run = cluster.submit("job", queue="b", spec=using(shared=["c"]) if is_named else using("t")).settle()
    assert (run.lost.get("borrower", 0), "job" in run.running) == (lost, bool(lost))


def test_a_start_on_free_devices_writes_no_claim_and_no_nomination(gpus):
    cluster, writes = gpus(["l4"] * 2), []
    cluster.simulation.refuse = writes.append
    assert cluster.submit("job", pods=2, spec=using("any")).settle().running == {"job"}
    assert not any("pumice.dev/claim" in str(each.body) or "nominatedNodeName" in str(each.body) for each in writes)


def test_a_claim_is_stored_once_its_writes_are_slow(gpus):
    cluster = gpus(["l4"])
    cluster.settle()
    cluster.simulation.refuse = lambda write: Outcome(500) if write.kind is kinds.RESOURCE_CLAIM else None
    cluster.submit("job", spec=using("any")).simulation.settle(until=cluster.now + 30)
    assert "pumice.dev/claim" in cluster.get("job", "PodGroup")["metadata"]["annotations"]
    assert cluster.get("job-0", "Pod")["status"]["nominatedNodeName"] == "n1"
    cluster.simulation.refuse = lambda write: None
    assert cluster.settle(wait=10).running == {"job"}


def test_a_guarantee_keeps_devices_idle(gpus):
    cluster = gpus(["l4"] * 4).queue("a", guarantee={GPUS: 3}, deserved={GPUS: 3}).queue("b")
    assert cluster.submit("job", pods=4, min_member=1, queue="b", spec=using("any")).settle().pods["job"] == 1


KUEUE = """
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: any}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: team}, spec: {clusterQueue: team}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: team}, spec: {namespaceSelector: {},
 resourceGroups: [{coveredResources: [example.com/gpu], flavors: [{name: any, resources: [{name: example.com/gpu,
 nominalQuota: 5}]}]}]}}
"""
MAPPED = """
actions: enqueue, allocate
configurations:
- name: enqueue
  arguments: {resources: {deviceClassMappings: [{name: example.com/gpu, deviceClassNames: [gpu]}]}}
tiers: [{plugins: [{name: gang}, {name: predicates}]}]
"""


def queued_job(name, scheduler="pumice", **spec):
    spec |= {"schedulerName": scheduler, "restartPolicy": "Never", "containers": [{"name": "main", "image": "pause"}]}
    job = {"suspend": True, "parallelism": 2, "completions": 2, "template": {"spec": spec}}
    return manifest("batch/v1", "Job", f"default/{name}", {"labels": {"kueue.x-k8s.io/queue-name": "team"}}, spec=job)


@pytest.mark.parametrize("scheduler", ["pumice", "default-scheduler"])
def test_a_cluster_queue_is_charged_for_claims(gpus, scheduler):
    cluster = gpus(["l4"] * 8).apply(KUEUE, queued_job("first", scheduler, **using("two")))
    assert cluster.settle(conf=MAPPED).pods == {"first": 2}
    assert cluster.apply(queued_job("second", scheduler, **using("any"))).settle().admitted == {"first"}
    assert cluster.delete("first", "Job").settle().running == {"second"}


CHECKED = KUEUE.replace(
    "ClusterQueue, metadata: {", 'ClusterQueue, metadata: {annotations: {pumice.dev/fit-nodes: "true"}, '
)
TOPOLOGY = (
    KUEUE.replace("{name: any}}", "{name: any}, spec: {topologyName: hosts, nodeLabels: {gpus: some}}}")
    + """---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: Topology, metadata: {name: hosts},
 spec: {levels: [{nodeLabel: kubernetes.io/hostname}]}}
"""
)


@pytest.mark.parametrize("queue", [CHECKED, TOPOLOGY], ids=["fit-nodes", "a topology"])
@pytest.mark.parametrize("scheduler", ["pumice", "default-scheduler"])
def test_admission_checks_the_nodes_for_claims(gpus, queue, scheduler):
    cluster = gpus(["l4"] * 4, ["a100"] * 3).node("n1", labels={"gpus": "some"}).node("n2", labels={"gpus": "some"})
    cluster.apply(queue, *(queued_job(name, scheduler, **using("a100")) for name in ("first", "second")))
    run = cluster.settle(conf=MAPPED)
    assert (run.admitted, run.nodes["first"]) == ({"first"}, {"n2": 2})
    assert "would not fit on the nodes" in run.reasons["second"]
    assert cluster.apply(pool("n2", *["a100"] * 4, generation=2)).settle().running == {"first", "second"}


@pytest.mark.parametrize(("objects", "spec", "why"), [
    ([], using("t"), "ResourceClaimTemplate t does not exist"),
    ([claim("c")], using(shared=["c"]), "cannot be charged for a shared claim"),
    ([template("t", ask(allocationMode="All"))], using("t"), "cannot be charged for allocationMode: All"),
    ([template("t", [ask()])], using("t"), "cannot be charged for firstAvailable"),
    ([template("t", ask(deviceClassName="tpu"))], using("t"), "tpu is not in resources.deviceClassMappings"),
])  # fmt: skip
def test_a_workload_whose_claims_cannot_be_charged_waits(gpus, objects, spec, why):
    cluster = gpus(["l4"] * 8).apply(KUEUE, *objects, queued_job("job", **spec))
    assert why in cluster.settle(conf=MAPPED).reasons["job"]
    assert objects or cluster.apply(template("t")).settle().running == {"job"}


def test_the_checker_notices_a_device_that_is_given_out_twice(gpus, monkeypatch):
    monkeypatch.setattr(Room, "fits", lambda *_: True)
    with pytest.raises(BrokenPromise, match="given out twice"):
        gpus(["a100", "l4"]).submit("job", pods=2, spec=using("a100")).settle()


def test_the_checker_notices_a_bind_without_a_reservation(gpus, monkeypatch):
    monkeypatch.setattr(ClaimWriter, "prepare", lambda *_: None)
    with pytest.raises(BrokenPromise, match="bound without its claim"):
        gpus(["l4"]).submit("job", spec=using("any")).settle()


def unrequested_devices(cluster, kind):
    """The spec of pods whose requests cannot tell what devices they take."""
    cluster.apply(claim("team"), device_class("tpu", selectors=selectors("false")))
    cluster.apply(template("either", [ask(deviceClassName="tpu"), ask()]))
    return using(shared=["team"]) if kind == "shared" else using("either")


@pytest.mark.parametrize(("theirs", "own", "reclaims"), [(2, 2, True), (4, 2, False), (2, 0, False)])
@pytest.mark.parametrize("cpus", [{}, {"cpu": 2}], ids=["only devices", "CPUs too"])
@pytest.mark.parametrize("kind", ["shared", "either"])
def test_devices_that_are_not_requested_are_reclaimed_by_their_share(gpus, kind, cpus, theirs, own, reclaims):
    cluster = gpus(["l4"] * 2, ["l4"] * 2).queue("a", deserved={GPUS: theirs, **cpus})
    cluster.queue("b", deserved={GPUS: own, **cpus})
    cluster.submit("borrower", pods=4, min_member=1, queue="a", spec=using("any")).settle()
    run = cluster.submit("job", pods=2, queue="b", spec=unrequested_devices(cluster, kind)).settle()
    lost = reclaims * (1 if kind == "shared" else 2)
    assert (run.lost.get("borrower", 0), "job" in run.running) == (lost, reclaims)


def test_a_shared_claim_passes_over_a_queue_that_borrows_only_cpus(gpus):
    cluster = gpus(*[["l4"] * 2] * 40).queue("b", deserved={GPUS: 1, "cpu": 9})
    for name, deserved in ("borrower", 39), ("owner", 40):
        cluster.queue(name, deserved={GPUS: deserved, "cpu": 1})
        cluster.submit(name, pods=40, min_member=1, queue=name, spec=using("any")).settle(wait=60)
    run = cluster.submit("job", pods=2, queue="b", spec=unrequested_devices(cluster, "shared")).settle()
    assert (run.lost, run.pods["job"]) == ({"borrower": 1}, 2)


def test_the_pods_of_a_shared_claim_are_preempted_for_its_quota(gpus):
    cluster = gpus(["l4"] * 2).queue("a", capability={GPUS: 1}).apply(claim("team"))
    cluster.submit("low", pods=2, queue="a", spec=using(shared=["team"])).settle()
    assert cluster.submit("urgent", queue="a", priority=9, spec=using("any")).settle().running == {"urgent"}


def test_shared_claims_are_packed_onto_few_nodes(gpus):
    cluster = gpus(["l4"] * 4, ["l4"] * 4)
    for name in "wxyz":
        run = cluster.apply(claim(name)).submit(name, pods=2, spec=using(shared=[name])).settle()
    assert len({node for nodes in run.nodes.values() for node in nodes}) == 1


@pytest.mark.parametrize("kind", ["capacity", "partitions"])
def test_a_part_goes_to_the_fullest_device(gpus, kind):
    cluster, sizes = gpus([]), {"whole": {"value": "2"}, "half": {"value": "1"}}
    if kind == "capacity":
        cluster.apply(pool("n1", *[gpu(allowMultipleAllocations=True, capacity={"m": sizes["whole"]})] * 2))
        cluster.apply(*(template(name, ask(capacity={"requests": {"m": n["value"]}})) for name, n in sizes.items()))
    else:
        parts = [
            gpu(name, consumesCounters=[{"counterSet": card, "counters": {"m": sizes[name]}}])
            for card in "ab"
            for name in ("whole", "half", "half")
        ]
        counters = [{"name": card, "counters": {"m": sizes["whole"]}} for card in "ab"]
        cluster.apply(pool("n1", *parts, slices=2), pool("n1", slices=2, suffix="-c", sharedCounters=counters))
        cluster.apply(*(template(name, ask(name)) for name in sizes))
    cluster.submit("gone", spec=using("whole")).settle()
    cluster.submit("first", spec=using("half")).settle()
    cluster.delete("gone").settle()
    cluster.submit("second", spec=using("half")).settle()
    assert cluster.submit("big", spec=using("whole")).settle().running == {"first", "second", "big"}


def test_a_selector_that_is_too_costly_on_a_later_device_is_named(gpus):
    many = list(range(31))
    costly = f'device.attributes["{DRIVER}"].model == "l4" || {many}.all(a, {many}.all(b, {many}.all(c, true)))'
    cluster = gpus(["l4"], ["a100"]).apply(template("t", ask(where=costly)))
    run = cluster.submit("job", spec=using("t")).submit("other", spec=using("l4")).settle()
    assert (run.running, "too costly" in run.reasons["job"]) == ({"other"}, True)


@pytest.mark.parametrize("leaves", [True, False])
def test_an_allocation_that_is_always_refused_gives_its_devices_back(gpus, leaves):
    cluster = gpus(["l4"]).apply(claim("team"))
    cluster.settle()
    cluster.submit("refused", spec=using(shared=["team"]))
    cluster.simulation.refuse = lambda write: (
        Outcome(403) if write.name == "team" and "status" in (write.body or {}) else None
    )
    cluster.simulation.settle(until=cluster.now + 20)
    if leaves:
        cluster.delete("refused")
    cluster.submit("next", priority=0 if leaves else 5, spec=using("any")).simulation.settle(until=cluster.now + 900)
    assert held(claims_in(cluster)) == {"next-0": ["n1/d0"]}


def test_a_pod_without_devices_does_not_reclaim_on_the_device_share_of_its_job(gpus):
    cluster = gpus().node("n1", cpu=2).apply(pool("n1", "l4", "l4"), claim("team", ask("a100")))
    cluster.queue("a", deserved={GPUS: 0}).queue("b", deserved={GPUS: 2})
    cluster.submit("borrower", pods=2, min_member=1, cpu=1, queue="a", spec=using("any")).settle()
    cluster.submit("job", cpu=1, priority=1, queue="b")
    cluster.apply(*(pod_of("job", name, priority=-1, **using(shared=["team"])) for name in ("job-y", "job-z")))
    assert not cluster.settle().lost
