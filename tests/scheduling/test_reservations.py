import pytest
from pytest import param

from pumice.testing import objects


@pytest.fixture
def starving(cluster):
    """Two nodes, each half taken, and a gang that needs both."""
    cluster.node("n1", gpu=2).node("n2", gpu=2).running("a", on="n1", gpu=1).running("b", on="n2", gpu=1)
    return cluster.submit("big", pods=2, gpu=2)


@pytest.mark.parametrize(("wait", "passes"), [("9m", True), ("11m", False)])
def test_small_jobs_pass_only_for_so_long(starving, wait, passes):
    starving.settle(wait=wait)
    assert ("small" in starving.submit("small", gpu=1).settle().running) == passes


def test_the_gang_starts_once_its_room_has_come_together(starving):
    starving.settle(wait="11m")
    assert not starving.submit("small", gpu=1).delete("a").settle().running & {"small", "big"}
    assert "default/big" in str(starving.job("small").reason)
    assert starving.delete("b").settle().running == {"big"}


@pytest.mark.parametrize(
    "job",
    [
        param({"cpu": 1}, id="what the gang does not need"),
        param({"gpu": 1, "priority": 9}, id="a higher priority"),
        param({"gpu": 1, "queue": "owed"}, id="a queue that is owed its share"),
    ],
)
def test_some_jobs_still_pass(starving, job):
    starving.queue("owed", deserved={"gpu": 1}).settle(wait="11m")
    run = starving.submit("small", **job).settle()
    assert ("small" in run.running, run.evicted) == (True, set())


def test_a_gang_that_could_never_fit_holds_nothing(cluster):
    cluster.node("n1", gpu=2).node("n2", gpu=2).submit("big", pods=3, gpu=2).settle(wait="11m")
    assert cluster.submit("small", gpu=1).settle().running == {"small"}


@pytest.mark.parametrize("group", [{}, {"minResources": {"nvidia.com/gpu": 4}}], ids=["admitted", "not admitted"])
def test_quota_is_gathered_too(cluster, group):
    cluster.node("n1", gpu=16).queue("q", capability={"gpu": 4})
    least = {"minResources": {"nvidia.com/gpu": 1}}
    cluster.running("a", queue="q", gpu=1, group=least).submit("big", queue="q", pods=4, gpu=1, group=group)
    cluster.settle(wait="11m")
    assert cluster.submit("small", queue="q", gpu=1, group=least).settle().running == {"a"}
    assert cluster.delete("a").settle().running == {"big"}


@pytest.mark.parametrize(("wait", "admitted"), [("9m", False), ("11m", True)])
def test_a_gang_behind_a_service_keeps_its_min_resources_only_for_so_long(cluster, wait, admitted):
    pod = objects.pod("any", {"gpu": 1}, schedulerName="pumice")
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod["spec"]}
    spec = {"replicas": 1, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    cluster.node("n1", gpu=8).apply(objects.manifest("apps/v1", "Deployment", "web", spec=spec)).settle()
    cluster.queue("q", capability={"gpu": 8}).running("other", gpu=7)  # With idle room, `small` would pass at once.
    cluster.submit("big", queue="q", gpu=8, priority=9, group={"minResources": {"nvidia.com/gpu": 8}}).settle()
    cluster.submit("small", queue="q", gpu=1, group={"minResources": {"nvidia.com/gpu": 1}})
    assert ("small" in cluster.settle(plugins=["gang", "predicates", "capacity"], wait=wait).admitted) == admitted
