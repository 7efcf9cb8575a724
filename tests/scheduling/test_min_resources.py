"""A running PodGroup keeps the unused part of its `minResources`, and only for as long as it can use it."""

import pytest
from pytest import param

from pumice.testing import objects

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
