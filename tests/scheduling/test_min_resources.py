"""A running PodGroup keeps the unused part of its `minResources`, and only for as long as it can use it."""

import pytest
from pytest import param

from pumice.testing import objects
from tests.volcano.vcjobs import task, vcjob

CONFS = [
    param(None, id="default conf"),
    param(["gang", "predicates", "capacity"], id="capacity"),
    param(["gang", "predicates", "proportion"], id="proportion"),
]


def executor(name, cpu, phase=None, **spec):
    metadata = {"annotations": {objects.GROUP_NAME: "app"}}
    spec = {"schedulerName": "pumice", "terminationGracePeriodSeconds": 0, **spec}
    return objects.pod(f"default/{name}", {"cpu": cpu}, metadata, None, **spec) | (
        {"status": {"phase": phase}} if phase else {}
    )


@pytest.fixture(params=CONFS)
def spark(cluster, request):
    """A driver of 1 CPU runs with `minResources` of 6 in a queue of 8, and `next`, which needs 4, is kept out."""
    cluster.node("n1", cpu=4).node("n2", cpu=4).node("n3", cpu=4).queue("q", capability={"cpu": 8})
    cluster.submit("app", queue="q", pods=0, min_member=1, group={"minResources": {"cpu": 6}})
    cluster.apply(executor("driver", 1)).settle(request.param)
    cluster.submit("next", queue="q", cpu=4, group={"minResources": {"cpu": 4}})
    assert cluster.settle().admitted == {"app"}
    return cluster


def test_the_executors_find_room(spark):
    run = spark.apply(executor("one", 2), executor("two", 3)).settle()
    assert (run.pods["app"], run.admitted) == (3, {"app"})


def test_a_restart_keeps_it(spark):
    assert spark.restart().settle().admitted == {"app"}


def test_a_failed_executor_can_be_replaced(spark):
    assert spark.apply(executor("one", 3, "Failed", nodeName="n2")).settle().admitted == {"app"}


@pytest.mark.parametrize(
    "change",
    [
        param({"status": {"phase": "Succeeded"}}, id="succeeds"),
        param({"status": {"phase": "Failed"}}, id="fails"),
        param({"$patch": "delete"}, id="is deleted"),
    ],
)
def test_nothing_is_kept_once_the_driver(spark, change):
    assert spark.apply(spark.get("driver", "Pod") | change).settle().running == {"next"}


@pytest.mark.parametrize(
    "pod",
    [
        param(executor("one", 5), id="is larger than every node"),
        param(executor("one", 3, nodeSelector={"zone": "none"}), id="selects no node"),
        param(executor("one", 3, schedulingGates=[{"name": "later"}]), id="is gated"),
        param(executor("one", 3, "Succeeded", nodeName="n2"), id="has succeeded"),
    ],
)
def test_nothing_is_kept_for_an_executor_that(spark, pod):
    assert spark.apply(pod).settle().running == {"app", "next"}


def test_nothing_is_kept_for_a_job_that_was_evicted_whole(cluster):
    cluster.node("n1", cpu=8).queue("q", capability={"cpu": 8})
    cluster.running("app", queue="q", cpu=4, group={"minResources": {"cpu": 8}})
    cluster.submit("urgent", queue="q", cpu=6, priority=10, group={"minResources": {"cpu": 6}})
    assert cluster.settle().evicted == {"app"}
    cluster.submit("small", queue="q", cpu=2, group={"minResources": {"cpu": 2}})
    assert cluster.settle().running == {"urgent", "small"}


def needing(cpu):
    return {"minResources": {"cpu": cpu}}


def volcano_job(name, cpu, estimate=None):
    """It has no pods until it is admitted."""
    job = vcjob(task(replicas=1, cpu=cpu, pod={"schedulerName": "pumice"}), name=name, queue="q")
    job["metadata"]["annotations"] = {"pumice.dev/estimate": estimate} if estimate else {}
    return job


@pytest.fixture(params=[*CONFS, param(["gang", "predicates", "overcommit"], id="overcommit")])
def promised(cluster, request):
    """`wide` is admitted, which leaves less than 3 CPUs of quota. It waits an hour for the node, where 6 are idle."""
    cluster.node("n1", cpu=8).queue("q", capability={"cpu": 8})
    cluster.running("other", cpu=2, annotations={"pumice.dev/estimate": "1h"})
    cluster.submit("wide", queue="q", cpu=7, group=needing(7))
    assert cluster.settle(request.param, actions="enqueue, allocate").admitted == {"other", "wide"}
    return cluster


@pytest.mark.parametrize("has_pods", [True, False])
def test_a_job_that_only_waits_keeps_no_idle_room_and_only_those_that_fit_are_admitted(promised, has_pods):
    for name in "abcde":
        if has_pods:
            promised.submit(name, queue="q", cpu=3, group=needing(3))
        else:
            promised.apply(volcano_job(name, 3))
    run = promised.settle()
    assert (run.running, run.admitted) == ({"other", "a", "b"}, {"other", "wide", "a", "b"})


def test_with_a_reservation_it_lets_in_only_a_job_that_ends_in_time(promised):
    promised.settle(wait="11m")
    promised.apply(volcano_job("long", 3, "2h")).settle(wait=1)
    run = promised.apply(volcano_job("short", 3, "5m")).settle()
    assert (run.running, run.admitted) == ({"other", "short"}, {"other", "wide", "short"})
    assert "room is reserved for default/wide" in run.reasons["long"]


def test_freed_room_goes_to_the_admitted_job_and_admits_no_other(promised):
    promised.apply(volcano_job("next", 7)).settle()
    run = promised.delete("other").settle()
    assert run.running == run.admitted == {"wide"}


def test_a_job_is_admitted_past_it_when_another_queue_frees_room(promised):
    promised.running("more", cpu=5).apply(volcano_job("small", 3))
    assert "small" not in promised.settle().admitted
    assert promised.delete("more").settle().running == {"other", "small"}


def test_a_job_whose_pods_never_come_keeps_its_quota_for_a_minute(cluster):
    cluster.node("n1", cpu=16).queue("q", capability={"cpu": 8})
    cluster.submit("empty", queue="q", pods=0, min_member=1, group=needing(8)).settle()
    assert cluster.apply(volcano_job("small", 1)).settle(wait=59).running == set()
    assert cluster.settle(wait=2).running == {"small"}


@pytest.mark.parametrize("conf", CONFS)
def test_of_seven_drivers_that_come_at_once_three_are_admitted(cluster, conf):
    cluster.node("n1", cpu=32).queue("q", capability={"cpu": 9})
    for name in "abcdefg":
        cluster.submit(name, queue="q", group=needing(3))
    run = cluster.settle(conf, wait="1h")
    assert run.running == run.admitted == set("abc")


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("conf", CONFS)
def test_a_driver_that_was_passed_does_not_start_in_what_running_drivers_need(cluster, conf, restart):
    cluster.node("n1", cpu=4, labels={"pool": "busy"}).node("n2", cpu=32).queue("q", capability={"cpu": 9})
    cluster.running("other", cpu=4, on="n1")
    for name in "abc":
        cluster.submit(name, queue="q", group=needing(3), spec={"nodeSelector": {"pool": "busy"}}).settle(conf)
    for name in "wxyz":
        cluster.submit(name, queue="q", group=needing(3)).settle()
    if restart:
        cluster.restart()
    assert cluster.delete("other").settle().running == set("wxy")
    assert cluster.delete("w").settle().running == set("axy")


def test_later_drivers_do_not_starve_one_that_has_a_reservation(cluster):
    cluster.node("n1", cpu=4, labels={"pool": "busy"}).node("n2", cpu=32).queue("q", capability={"cpu": 9})
    cluster.running("other", cpu=4, on="n1")
    cluster.submit("big", queue="q", group=needing(9), spec={"nodeSelector": {"pool": "busy"}}).settle()
    cluster.submit("early", queue="q", group=needing(3)).settle(wait="11m")
    assert cluster.submit("late", queue="q", group=needing(3)).settle().running == {"other", "early"}
    assert cluster.delete("other").delete("early").settle().running == {"big"}
