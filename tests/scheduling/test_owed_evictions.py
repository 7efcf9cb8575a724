"""Evictions happen whenever they are owed: shares in the short resources, both actions at once, and for every pod."""

import pytest
from pytest import param

from pumice.api import hookimpl
from pumice.model.records import Evicted
from pumice.testing import objects
from tests.promises import kueue_side

SHIELDED = {"annotations": {"volcano.sh/preemptable": "false"}}


def elastic(pods, **options):
    return {"pods": pods, "min_member": 1, **options}


@pytest.mark.parametrize(("cpus", "lost"), [param(64, 4, id="CPUs are idle"), param(16, 0, id="CPUs are short too")])
def test_a_queue_at_its_cpu_share_reclaims_gpus_only_if_it_needs_no_cpus_freed(cluster, cpus, lost):
    cluster.node("n1", cpu=cpus, gpu=8).queue("lab", deserved={"gpu": 4}).queue("prod", deserved={"cpu": 8, "gpu": 4})
    cluster.running("web", queue="prod", cpu=8).running("lab", **elastic(8, queue="lab", cpu=1, gpu=1))
    assert cluster.submit("train", queue="prod", pods=4, cpu=1, gpu=1).settle().lost.get("lab", 0) == lost


def test_it_keeps_to_the_nodes_on_which_it_needs_no_cpus_freed_although_others_would_lose_less(cluster):
    cluster.queue("lab", deserved={"gpu": 0}).queue("prod", deserved={"cpu": 0, "gpu": 8})
    cluster.node("tight", cpu=5, gpu=4).running("young", **elastic(4, on="tight", queue="lab", cpu=1, gpu=1))
    cluster.node("roomy", cpu=9, gpu=4).running("old", **elastic(4, on="roomy", queue="lab", cpu=1, gpu=1, age="9h"))
    assert cluster.submit("train", queue="prod", pods=3, cpu=1, gpu=1).settle().lost == {"young": 1, "old": 2}


def test_it_reclaims_as_soon_as_cpus_stop_being_short(cluster):
    cluster.node("n1", cpu=4, gpu=1).queue("lab", deserved={"gpu": 0}).queue("prod", deserved={"cpu": 0, "gpu": 1})
    cluster.running("lab", queue="lab", cpu=1, gpu=1).running("busy", cpu=3)
    assert not cluster.submit("train", queue="prod", cpu=1, gpu=1).settle().evicted
    assert cluster.delete("busy").settle().evicted == {"lab"}


def test_a_queue_over_its_cpu_share_keeps_its_gpus_until_cpus_become_short(cluster):
    cluster.node("n1", cpu=8, gpu=1).queue("etl", deserved={"cpu": 1, "gpu": 1})
    cluster.queue("prod", deserved={"cpu": 4, "gpu": 1}).running("etl", queue="etl", cpu=4, gpu=1)
    assert not cluster.submit("serve", queue="prod", cpu=2, gpu=1).settle().evicted
    assert cluster.submit("filler", cpu=4, priority=5).settle().evicted == {"etl"}


def test_a_guarantee_of_a_plentiful_resource_is_no_floor(cluster):
    cluster.node("n1", gpu=2).queue("lab", deserved={"cpu": 8, "gpu": 1}, guarantee={"cpu": 8})
    cluster.queue("prod", deserved={"gpu": 1}).running("lab", **elastic(2, queue="lab", cpu=1, gpu=1))
    assert cluster.submit("serve", queue="prod", cpu=1, gpu=1).settle().lost == {"lab": 1}


def test_plugins_are_told_what_is_short(cluster):
    seen = set()

    class Listener:
        @hookimpl
        def protect_victim(self, bid, victim):
            seen.add(bid.short)

    cluster.node("n1", gpu=1).queue("a", deserved={"gpu": 0}).queue("b", deserved={"gpu": 1})
    cluster.running("loan", queue="a", cpu=1, gpu=1).submit("owed", queue="b", cpu=1, gpu=1)
    assert cluster.settle(["gang", "capacity", Listener]).evicted == {"loan"}
    assert frozenset({"nvidia.com/gpu"}) in seen and not any("cpu" in short for short in seen)


@pytest.mark.parametrize(("lender", "lost"), [param("lab", 4, id="from outside"), param("sibling", 0, id="not inside")])
def test_a_queue_without_a_share_reclaims_on_its_parents(cluster, lender, lost):
    cluster.node("n1", gpu=8).queue("org", deserved={"gpu": 4}).queue("team", parent="org")
    cluster.queue("lab", deserved={"gpu": 2}).queue("sibling", parent="org", deserved={"gpu": 1})
    cluster.running("loan", **elastic(8, queue=lender, gpu=1)).submit("team", **elastic(6, queue="team", gpu=1))
    assert cluster.settle().lost.get("loan", 0) == lost


def both_needed(cluster, gpus=8):
    cluster.node("n1", gpu=8).queue("prod", deserved={"gpu": gpus}).queue("lab", deserved={"gpu": 0})
    cluster.running("own", queue="prod", gpu=4).running("loan", queue="lab", gpu=4)
    return cluster


@pytest.mark.parametrize("actions", ["reclaim, gangpreempt", "gangpreempt, reclaim"])
@pytest.mark.parametrize("group", [{}, {"minResources": {"nvidia.com/gpu": 8}}], ids=["admitted", "judged by enqueue"])
def test_one_plan_reclaims_and_preempts(cluster, actions, group):
    both_needed(cluster).submit("urgent", queue="prod", gpu=8, priority=9, group=group)
    run = cluster.settle(["priority", "gang", "overcommit", "capacity"], actions=f"enqueue, allocate, {actions}")
    causes = {record.job: record.action for record in run.records if isinstance(record, Evicted)}
    assert (causes, run.running) == ({"default/own": "preempt", "default/loan": "reclaim"}, {"urgent"})


def test_it_still_ends_within_its_share(cluster):
    assert not both_needed(cluster, gpus=7).submit("urgent", queue="prod", gpu=8, priority=9).settle().evicted


def test_a_job_preempts_for_every_pod(cluster):
    cluster.node("n1", cpu=4).running("batch", **elastic(4, cpu=1)).submit("web", **elastic(3, cpu=1, priority=9))
    assert cluster.settle().pods == {"batch": 1, "web": 3}


@pytest.mark.parametrize(
    ("plugins", "second", "lost"),
    [
        param([["gang"], ["priority"]], {"pods": 2}, {"elastic": 2}, id="for a minimum"),
        param([["gang"], ["priority"]], elastic(3), {"elastic": 1}, id="and no further"),
        param([["gang"], ["priority"]], {"pods": 4}, {}, id="never the other's minimum"),
        param([["gang"], ["priority"]], {"pods": 4, "priority": 9}, {"elastic": 4}, id="later tiers still grant"),
        param([["gang"], ["priority"]], {"pods": 2, "priority": -9}, {}, id="not from a higher priority"),
        param([["gang", "priority"]], {"pods": 2}, {}, id="beside priority, that decides"),
    ],
)
def test_gang_grants_a_jobs_surplus(cluster, plugins, second, lost):
    cluster.node("n1", cpu=4).running("elastic", **elastic(4, cpu=1)).submit("second", cpu=1, **second)
    assert cluster.settle(plugins).lost == lost


@pytest.mark.parametrize(
    ("lab", "actions", "pods"),
    [
        param({}, "reclaim", 2, id="up to the share"),
        param({}, "preempt", 4, id="where nothing reclaims"),
        param({"reclaimable": False}, "reclaim", 4, id="in a queue that is never reclaimed from"),
    ],
)
def test_shielded_pods_do_not_borrow(cluster, lab, actions, pods):
    cluster.node("n1", gpu=8).queue("lab", deserved={"gpu": 2}, **lab)
    cluster.submit("shielded", **elastic(4, queue="lab", gpu=1, **SHIELDED)).submit("plain", queue="lab", gpu=4)
    run = cluster.settle(["gang", "capacity"], actions=f"enqueue, allocate, {actions}")
    assert (run.pods, "do not borrow" in run.reasons.get("shielded", "")) == ({"shielded": pods, "plain": 1}, pods < 4)


def test_a_shielded_pod_starts_when_another_has_ended(cluster):
    cluster.node("n1", gpu=8).queue("lab", deserved={"gpu": 2}).running("first", queue="lab", gpu=2, **SHIELDED)
    assert cluster.submit("second", queue="lab", gpu=2, **SHIELDED).settle().waiting == {"second"}
    assert cluster.delete("first").settle().running == {"second"}


def kueue_job(name, cpus, pod_priority, count=1):
    rank = objects.priority_class(pod_priority)
    spec = {"schedulerName": "pumice", "restartPolicy": "Never", "priorityClassName": rank["metadata"]["name"]}
    template = {"spec": objects.pod(name, {"cpu": cpus}, **spec)["spec"]}
    return rank, kueue_side.job(name, count=count, template=template)


def with_quota_beyond_the_node(cluster):
    return cluster.node("n1", cpu=4).apply(*kueue_side.one_queue(cpus=16))


@pytest.mark.parametrize(
    ("low", "queue", "lost"),
    [
        param(elastic(4), {}, 2, id="single pods"),
        param({"pods": 4}, {}, 4, id="a gang whole"),
        param(elastic(4, priority=9), {}, 0, id="not of equal priority"),
        param(elastic(4, **SHIELDED), {}, 0, id="under the vetoes"),
        param(elastic(4), {"guarantee": {"cpu": 3}}, 0, id="not below a guarantee"),
    ],
)
def test_an_admitted_workloads_pods_preempt_for_nodes(cluster, low, queue, lost):
    spec = {"priorityClassName": objects.priority_class(low.get("priority", 0))["metadata"]["name"]}
    with_quota_beyond_the_node(cluster).apply(objects.priority_class(0), objects.priority_class(9)).queue("q", **queue)
    cluster.running("low", queue="q", cpu=1, spec=spec, **low).apply(*kueue_job("train", 2, 9))
    run = cluster.settle()
    assert (run.lost.get("low", 0), "train" in run.running) == (lost, bool(lost))


def test_they_preempt_another_workload_which_loses_its_admission(cluster):
    with_quota_beyond_the_node(cluster).apply(*kueue_job("batch", 2, 1, count=2)).settle()
    run = cluster.apply(*kueue_job("urgent", 2, 9)).settle()
    assert (run.running, run.evicted) == ({"urgent"}, {"batch"})


def test_they_preempt_a_lower_pod_that_took_the_room_later(cluster):
    with_quota_beyond_the_node(cluster).apply(objects.priority_class(9))
    high = {"priorityClassName": objects.priority_class(9)["metadata"]["name"]}
    cluster.running("one", cpu=2, spec=high).running("two", cpu=2, spec=high).apply(*kueue_job("train", 4, 9)).settle()
    assert cluster.delete("one").submit("low", cpu=2).settle().running == {"two", "low"}
    assert cluster.delete("two").settle().running == {"train"}


@pytest.mark.parametrize(
    "limit",
    [param({"guarantee": {"cpu": 1}}, id="a guarantee"), param({"capability": {"cpu": 8}}, id="a parent's capability")],
)
def test_a_reservation_under_a_shared_limit_stops_no_preemption_elsewhere(cluster, limit):
    on_a, on_b = ({"nodeSelector": {"pool": pool}} for pool in "ab")
    parent = {"parent": "other"} if "capability" in limit else {}
    cluster.node("a", cpu=4, labels={"pool": "a"}).node("b", cpu=5, labels={"pool": "b"})
    cluster.queue("other", **limit).queue("x", **parent).queue("y", **parent)
    cluster.running("old", on="a", cpu=4, queue="x", spec=on_a).submit("gang", cpu=4, queue="x", age="1h", spec=on_a)
    cluster.running("low", on="b", cpu=4, queue="y", spec=on_b).settle()
    assert cluster.submit("high", cpu=4, queue="y", priority=9, spec=on_b).settle().running == {"old", "high"}


def test_a_job_that_outranks_a_nominated_pod_reclaims_although_a_lower_job_had_its_turn_first(cluster):
    cluster.node("n1", gpu=8).queue("a", deserved={"gpu": 8}).queue("b", deserved={"gpu": 8})
    cluster.queue("c", deserved={"gpu": 0}).running("borrower", queue="c", gpu=4).settle()
    rank = objects.priority_class(50)
    spec = {"schedulerName": "nobody", "priorityClassName": rank["metadata"]["name"], "nodeSelector": {"x": "y"}}
    nominee = objects.pod("foreign", {"gpu": 4}, **spec) | {"status": {"phase": "Pending", "nominatedNodeName": "n1"}}
    cluster.apply(rank, nominee).submit("first", queue="a", gpu=8, age="1m")
    assert cluster.submit("urgent", queue="b", gpu=8, priority=100).settle(wait="5m").evicted == {"borrower"}
