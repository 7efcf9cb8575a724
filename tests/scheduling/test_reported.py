"""Faults that Volcano's users have reported, and their near relatives."""

import pytest
from pytest import param

from pumice.api import hookimpl
from pumice.manifests import kinds
from pumice.manifests.writes import Outcome

ALLOCATE = "enqueue, allocate, backfill"
CAPACITY = ["priority", "gang", "predicates", "capacity"]
NOWHERE = {"spec": {"nodeSelector": {"disk": "tape"}}}


def needs(cpu):
    """The options of a gang of one-CPU pods in the queue `team`, with its `minResources`."""
    return {"pods": cpu, "queue": "team", "group": {"minResources": {"cpu": cpu}}}


def pod_rule(kind, app):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": app}}}
    affinity = {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return {"labels": {"app": "stuck"}, "spec": {"affinity": affinity}}


@pytest.fixture
def capped(cluster):
    """A queue that may use 4 of the node's 8 CPUs."""
    cluster.node("n1", cpu=8, labels={"kubernetes.io/hostname": "n1"})
    return cluster.queue("team", capability={"cpu": 4}).queue("other")


@pytest.mark.parametrize("phase", ["Failed", "Succeeded"])
def test_a_job_that_ended_holds_no_quota(capped, phase):
    assert capped.submit("old", **needs(3)).submit("young", **needs(2)).settle().running == {"old"}
    for index in range(3):
        pod = capped.get(f"old-{index}", "Pod")
        capped.simulation.api.set_status(kinds.POD, pod, pod["status"] | {"phase": phase})
    assert capped.settle().running == {"young"}


def test_a_completed_group_without_pods_holds_no_quota(capped):
    capped.apply("""
        apiVersion: scheduling.volcano.sh/v1beta1
        kind: PodGroup
        metadata: {name: done}
        spec: {queue: team, minMember: 1, minResources: {cpu: 3}}
        status: {phase: Completed}
    """)
    assert capped.submit("next", **needs(2)).settle().running == {"next"}


def test_an_evicted_gang_holds_no_quota(capped):
    capped.submit("low", priority=1, **needs(4)).settle()
    assert capped.submit("high", priority=9, **needs(2)).settle().evicted == {"low"}
    assert capped.submit("small", priority=1, **needs(2)).settle().running == {"high", "small"}


@pytest.mark.parametrize(
    "obstacle",
    [
        param(NOWHERE, id="node selector"),
        param(pod_rule("podAntiAffinity", "stuck"), id="anti-affinity"),
        param(pod_rule("podAffinity", "absent"), id="affinity"),
        param({"container": {"ports": [{"containerPort": 80, "hostPort": 80}]}}, id="host port"),
    ],
)
def test_a_gang_that_cannot_fit_holds_no_quota(capped, obstacle):
    run = capped.submit("stuck", age="1m", **needs(3), **obstacle).submit("next", **needs(2)).settle()
    assert run.running == {"next"}


def test_nor_does_a_second_gang_just_like_it(capped):
    capped.submit("a", **needs(3), **NOWHERE).settle()
    assert capped.submit("b", **needs(3), **NOWHERE).submit("next", **needs(2)).settle().running == {"next"}


def test_deleting_an_admitted_group_admits_the_next(capped):
    capped.running("hog", pods=8, queue="other").submit("a", **needs(3)).submit("b", **needs(3))
    assert capped.settle(CAPACITY, actions=ALLOCATE).admitted == {"hog", "a"}
    group = capped.get("a", "PodGroup")
    assert capped.delete(group).settle().admitted == {"hog", "b"}


def test_a_job_without_min_resources_is_wholly_elastic(capped):
    capped.running("elastic", pods=4, min_member=1, queue="team").submit("next", **needs(2))
    assert "next" in capped.settle(CAPACITY, actions=ALLOCATE).admitted


def test_a_gang_that_waits_for_quota_gathers_no_nodes(capped):
    capped.running("service", pods=4, queue="team").submit("big", pods=4, queue="team", age="1h").settle()
    assert capped.submit("outsider", pods=4, queue="other").settle().running == {"service", "outsider"}


@pytest.mark.parametrize("ages", [("1m", "1h"), ("1h", "1m")])
def test_the_queue_of_lowest_priority_repays_first(cluster, ages):
    cluster.node("n1", cpu=8).queue("owner", deserved={"cpu": 4})
    for name, priority, age in zip(("low", "high"), (1, 9), ages, strict=True):
        cluster.queue(name, deserved={"cpu": 2}, priority=priority)
        cluster.running(name, queue=name, pods=4, min_member=1, age=age)
    assert cluster.submit("claimant", pods=2, queue="owner").settle().lost == {"low": 2}


@pytest.mark.parametrize("actions", ["enqueue, reclaim, preempt, allocate", "enqueue, allocate, reclaim, preempt"])
def test_a_job_whose_free_room_went_to_another_queue_preempts(cluster, actions):
    cluster.node("n1", cpu=4).queue("first", priority=9).submit("low", pods=3, min_member=1, priority=1)
    cluster.settle(CAPACITY, actions=actions)
    run = cluster.submit("urgent", priority=5).submit("rival", queue="first").settle()
    assert (run.running, run.lost) == ({"low", "urgent", "rival"}, {"low": 1})


def test_jobs_held_at_enqueue_sleep_through_other_queues_work(capped):
    asked = []

    class Witness:
        treats_alike = True

        @hookimpl
        def job_enqueueable(self, job):
            asked.append(job.name)

    capped.submit("service", age="1h", **needs(4)).submit("old", queue="other")
    capped.submit("held", **needs(2)).settle([Witness, *CAPACITY], actions=f"{ALLOCATE}, reclaim, preempt")
    asked.clear()
    capped.submit("new", **needs(1) | {"queue": "other"}).settle()
    assert asked == ["new"]
    assert "held" in capped.delete("service").settle().running


def test_a_half_bound_gang_is_rolled_back_although_it_ran_before_its_eviction(cluster):
    cluster.node("n1", cpu=2).submit("gang", pods=2, priority=1).settle()
    cluster.submit("urgent", pods=2, priority=9).settle()
    simulation = cluster.simulation
    simulation.refuse = lambda write: Outcome(403) if (write.verb, write.name) == ("bind", "gang-1") else None
    cluster.delete("urgent")
    gang = simulation.settle(until=simulation.now + 200).jobs["default/gang"]
    assert (gang.running, gang.evicted) == (0, 1)
