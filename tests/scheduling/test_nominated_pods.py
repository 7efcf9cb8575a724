"""Room that another scheduler has nominated for its pod."""

import pytest
from pytest import param

from pumice.testing import objects
from pumice.testing.checker.errors import BrokenPromise

PORT = {"ports": [{"containerPort": 80, "hostPort": 80}]}


def nominee(cpu=4, on="n1", container=None, **spec):
    """Its priority is 10."""
    pod = objects.pod("urgent", {"cpu": cpu}, None, container, priorityClassName="priority-10", **spec)
    return objects.priority_class(10), pod | {"status": {"nominatedNodeName": on}}


def blocker(cpu=2, **spec):
    """A pod of the other scheduler that keeps the nominee waiting."""
    return objects.pod("old", {"cpu": cpu}, nodeName="n1", **spec)


@pytest.mark.parametrize(
    ("job", "starts"),
    [
        param({"priority": 9}, False, id="a lower priority waits"),
        param({"priority": 10}, False, id="an equal priority waits"),
        param({"priority": 11}, True, id="a higher priority passes"),
        param({"priority": 11, "spec": {"priorityClassName": None}}, False, id="the pod's priority counts"),
        param({"annotations": {"volcano.sh/task-priority": "99"}}, False, id="an annotation does not"),
    ],
)
def test_who_may_take_nominated_room(cluster, job, starts):
    run = cluster.node("n1", cpu=4).apply(blocker(), *nominee()).submit("job", cpu=2, **job).settle()
    assert ("job" in run.running) == starts
    assert starts or "another scheduler has nominated n1 for its pod default/urgent" in run.reasons["job"]


def test_a_nomination_takes_only_its_own_room(cluster):
    cluster.node("n1", cpu=8).node("n2", cpu=2).apply(blocker(6, terminationGracePeriodSeconds=300)).settle()
    cluster.delete(blocker()).apply(*nominee()).submit("job", pods=2, cpu=2)
    result = cluster.simulation.settle(until=cluster.now)
    assert result.jobs["default/job"].nodes == {"n1": 1, "n2": 1}
    assert cluster.settle().nodes["urgent"] == {"n1": 1}


def test_filters_see_a_nominated_pod(cluster):
    cluster.node("n1", cpu=4).apply(blocker(), *nominee(container=PORT))
    assert "host port 80" in cluster.submit("job", cpu=0, container=PORT).settle().reasons["job"]


@pytest.mark.parametrize("how", ["deleted", "cleared", "moved"])
def test_the_room_is_free_when_the_nomination_ends(cluster, how):
    assert cluster.node("n1", cpu=4).apply(blocker(), *nominee()).submit("job", cpu=2).settle().pods["job"] == 0
    if how == "deleted":
        cluster.delete("urgent", "Pod")
    else:
        cluster.apply(*nominee(on="elsewhere" if how == "moved" else ""))
    assert cluster.settle().pods["job"] == 1


@pytest.mark.parametrize(("priority", "kept"), [(9, False), (11, True)])
def test_a_claim_gives_way_unless_it_outranks(cluster, priority, kept):
    cluster.node("n1", cpu=4).apply(blocker(4, terminationGracePeriodSeconds=300)).settle()
    cluster.delete(blocker()).submit("job", cpu=4, priority=priority).simulation.settle(until=cluster.now + 1)
    assert cluster.job("job").claim
    cluster.apply(*nominee()).simulation.settle(until=cluster.now + 1)
    assert bool(cluster.job("job").claim) == kept
    cluster.restart().simulation.settle(until=cluster.now + 1)
    assert bool(cluster.job("job").claim) == kept


def test_nobody_races_the_other_scheduler_for_room_that_has_come_free(cluster):
    slow = nominee(nodeSelector={"no-node-has": "this"})
    cluster.node("n1", cpu=4).apply(blocker(4), *slow).submit("job", cpu=4, priority=11).settle()
    cluster.apply(blocker(4) | {"status": {"phase": "Succeeded"}})
    assert cluster.settle(wait=14).pods["job"] == 0
    assert cluster.settle(wait=2).pods["job"] == 1


def test_a_job_that_outranks_wakes_when_the_rest_of_its_room_is_freed(cluster):
    cluster.node("n1", cpu=4).running("other", cpu=1, priority=99).apply(blocker(1), *nominee())
    assert cluster.submit("job", cpu=3, priority=11).settle().pods["job"] == 0
    assert cluster.delete("other").settle().pods["job"] == 1


def test_nobody_is_evicted_for_room_that_is_nominated(cluster):
    cluster.node("n1", cpu=4).running("low", cpu=4, priority=1).apply(*nominee()).submit("job", cpu=4, priority=5)
    assert cluster.settle(actions="enqueue, allocate, preempt").evicted == set()


def test_the_simulated_scheduler_honours_nominations(cluster):
    cluster.node("n1", cpu=4).apply(blocker(), *nominee(), objects.pod("small", {"cpu": 2}))
    assert cluster.settle().running == {"old"}
    assert cluster.delete(blocker()).settle().running == {"urgent"}


def test_the_checker_notices_nominated_room_given_away(cluster, monkeypatch):
    monkeypatch.setattr("pumice.session.nominations._lowest_priority", lambda job: 99)
    with pytest.raises(BrokenPromise, match="a nominated pod's room is given away"):
        cluster.node("n1", cpu=4).apply(blocker(), *nominee()).submit("job", cpu=2).settle()


def test_the_checker_notices_a_job_that_could_pass(cluster, monkeypatch):
    monkeypatch.setattr("pumice.session.nominations._lowest_priority", lambda job: 0)
    with pytest.raises(BrokenPromise, match="a gang that fits is left waiting"):
        cluster.node("n1", cpu=4).apply(blocker(), *nominee()).submit("job", cpu=2, priority=11).settle()
