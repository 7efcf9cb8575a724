"""Parts of GPUs by `pumice.dev/gpu-milli`: what fits, and where it strands the least."""

from random import Random
from types import SimpleNamespace

import pytest
from pytest import param

from pumice.api import GPU_MILLI, kinds
from pumice.testing.checker import BrokenPromise
from pumice_plugins.matching.gpu_shares import GpuShare, share_of
from pumice_plugins.predicates import shared_gpus
from tests.devices.objects import claims_in, device_class, held, pool, template, using

INDEX, COUNT = "pumice.dev/gpu-index", "pumice.dev/gpu-count"


def milli(amount):
    return {GPU_MILLI: amount}


def indexes(cluster, pod):
    return cluster.get(pod, "Pod")["metadata"]["annotations"].get(INDEX)


def holding(cluster, name, amount, index, on="n1", **options):
    return cluster.running(name, on=on, resources=milli(amount), annotations={INDEX: index}, **options)


@pytest.mark.parametrize(("amount", "count", "gpus"), [
    param(300, None, "1", id="the fullest GPU"),
    param(301, None, "0", id="the fullest that holds it"),
    param(1000, None, "2", id="a whole one"),
    param(1100, None, None, id="two parts of 550"),
    param(1000, "2", "0,2", id="half of each of two"),
    param(1200, "3", None, id="400 of each of three"),
    param(400, "4", None, id="more GPUs than the node has"),
])  # fmt: skip
def test_each_part_lies_within_one_gpu(cluster, amount, count, gpus):
    holding(holding(cluster.node("n1", resources=milli(3000)), "a", 500, "0"), "b", 700, "1")
    run = cluster.submit("new", resources=milli(amount), annotations={COUNT: count} if count else {}).settle()
    assert (indexes(cluster, "new-0"), "new" in run.running) == (gpus, bool(gpus))


@pytest.mark.parametrize("record", [None, "x", "7", "0,1"])
def test_a_pod_without_a_usable_record_of_its_gpu_still_takes_one(cluster, record):
    cluster.node("n1", resources=milli(2000))
    for name in "ab":
        cluster.running(name, resources=milli(600), annotations={INDEX: record} if record else {})
    assert "no GPU with room for its share" in cluster.submit("new", resources=milli(500)).settle().reasons["new"]


@pytest.mark.parametrize("count", ["two", "0", "-1", "1"])
def test_a_count_that_cannot_hold_the_request_is_named(cluster, count):
    cluster.node("n1", resources=milli(4000)).submit("job", resources=milli(1500), annotations={COUNT: count})
    assert COUNT in cluster.settle().reasons["job"]


def test_a_gang_gets_all_of_its_parts_or_none_and_a_restart_keeps_them(cluster):
    assert not cluster.node("n1", resources=milli(2000)).submit("three", pods=3, resources=milli(600)).settle().running
    assert cluster.delete("three").submit("two", pods=2, resources=milli(600)).settle().running == {"two"}
    run = cluster.restart().submit("large", resources=milli(500)).submit("small", resources=milli(400)).settle()
    assert run.running == {"two", "small"}


def test_the_victim_is_the_one_that_frees_a_gpu(cluster):
    slow = {"terminationGracePeriodSeconds": 30}
    holding(cluster.node("n1", resources=milli(2000)), "stays", 500, "0", priority=9)
    holding(holding(cluster, "beside", 100, "0", spec=slow), "alone", 500, "1", age="1h", spec=slow)
    run = cluster.submit("urgent", resources=milli(800), priority=5).settle()
    assert (run.evicted, indexes(cluster, "urgent-0")) == ({"alone"}, "1")


@pytest.mark.parametrize("each", [700, 1000])
@pytest.mark.parametrize("declared", [{}, {"pumice.dev/estimate": "1h"}])
def test_a_reservation_keeps_parts_for_a_gang(cluster, each, declared):
    cluster.node("n1", resources=milli(2000)).submit("first", resources=milli(400), annotations=declared).settle()
    cluster.submit("gang", pods=2, resources=milli(each)).settle(wait="11m")
    assert cluster.submit("small", resources=milli(400)).settle().running == {"first"}
    assert cluster.delete("first").settle().running == {"gang"}


def test_a_pod_can_have_a_resource_claim_too(cluster):
    cluster.node("n1", resources=milli(2000)).apply(device_class(), template("any"), pool("n1", "l4", "l4", "l4"))
    cluster.submit("two", pods=2, resources=milli(600), spec=using("any")).settle()
    assert ({indexes(cluster, "two-0"), indexes(cluster, "two-1")}, len(held(claims_in(cluster)))) == ({"0", "1"}, 2)
    assert cluster.restart().submit("third", resources=milli(600), spec=using("any")).settle().running == {"two"}


def test_a_queue_is_charged_for_parts(cluster):
    cluster.node("n1", resources=milli(4000)).queue("lab", capability=milli(1000))
    assert cluster.submit("job", pods=5, min_member=1, queue="lab", resources=milli(250)).settle().pods["job"] == 4


def test_a_part_goes_where_it_leaves_the_least_of_a_gpu(cluster):
    cluster.node("n1", resources=milli(2000)).node("n2", resources=milli(2000))
    holding(holding(holding(cluster, "a", 1000, "0"), "b", 200, "1"), "c", 600, "0", on="n2")
    assert cluster.submit("new", resources=milli(400)).settle().nodes["new"] == {"n2": 1}


@pytest.mark.parametrize(("usual_cpu", "node"), [(1, "lean"), (8, "rich")])
def test_a_pod_leaves_the_cpu_that_the_usual_pod_needs_for_the_other_gpus(cluster, usual_cpu, node):
    cluster.node("lean", cpu=16, resources=milli(2000)).node("rich", cpu=64, resources=milli(4000))
    cluster.node("full", cpu=200, resources=milli(20_000)).settle()  # It learns from pods that come later too.
    cluster.running("usual", on="full", pods=20, cpu=usual_cpu, resources=milli(1000))
    assert cluster.submit("hungry", cpu=14, resources=milli(1000)).settle().nodes["hungry"] == {node: 1}


@pytest.mark.parametrize(("named", "other"), [("t4", "v100"), ("v100", "t4")])
def test_a_pod_that_takes_any_model_leaves_the_one_that_others_name(cluster, named, other):
    for model in ("t4", "v100"):
        cluster.node(model, resources=milli(4000), labels={"model": model})
    cluster.submit("choosy", cpu=1, resources=milli(1000), spec={"nodeSelector": {"model": named}}).settle()
    assert cluster.submit("any", cpu=1, resources=milli(1000)).settle().nodes["any"] == {other: 1}


def test_the_checker_catches_an_overfull_gpu(cluster, monkeypatch):
    monkeypatch.setattr(shared_gpus, "room_on", lambda node: [1000, 1000])
    with pytest.raises(BrokenPromise, match="overcommitted"):
        cluster.node("n1", resources=milli(2000)).submit("job", pods=2, resources=milli(600)).settle()


@pytest.mark.parametrize("seed", range(6))
def test_the_promises_hold_while_gangs_come_go_and_evict(cluster, seed):
    random, jobs, evicted = Random(seed), [], set()
    cluster.node("n1", resources=milli(2000)).node("n2", resources=milli(3000))
    for number in range(12):
        jobs.append(name := f"job{number}")
        size, amount = random.randint(1, 3), random.choice([250, 400, 600, 1000, 2000])
        spec = {"terminationGracePeriodSeconds": random.choice([0, 20])}
        cluster.submit(name, pods=size, resources=milli(amount), priority=random.randrange(number + 1), spec=spec)
        if random.random() < 0.2:
            cluster.delete(jobs.pop(random.randrange(len(jobs))))
        evicted |= (cluster.restart() if random.random() < 0.2 else cluster).settle().evicted
    assert evicted


def test_a_reserved_pod_with_a_claim_keeps_its_whole_share(cluster):
    cluster.node("n1", resources=milli(500)).apply(device_class(), template("any"), pool("n1", "l4"))
    cluster.submit("job", resources=milli(700), spec=using("any")).settle()
    [task] = cluster.job("job").tasks.values()
    reserved = SimpleNamespace(device_needs=task.device_needs, request=milli(300), annotations={})
    assert share_of(reserved) == GpuShare(1, 700)


@pytest.mark.parametrize(("amount", "starts"), [(400, True), (500, False)])
def test_a_part_waits_for_a_terminating_pod_only_if_both_do_not_fit(cluster, amount, starts):
    holding(cluster.node("n1", cpu=3, resources=milli(2000)), "full", 600, "1", cpu=1, priority=9)
    holding(cluster, "slow", 600, "0", cpu=1, spec={"terminationGracePeriodSeconds": 300}).settle()
    cluster.simulation.api.delete(kinds.POD, cluster.get("slow-0", "Pod"))
    cluster.submit("job", pods=1 + starts, cpu="100m", resources=milli(amount))
    cluster.simulation.settle(until=cluster.now + 20)
    assert cluster.get("slow-0", "Pod")["metadata"]["deletionTimestamp"]
    assert bool(cluster.get("job-0", "Pod")["spec"].get("nodeName")) == starts
