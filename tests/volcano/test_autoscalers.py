"""Autoscalers add nodes for the pods that are `Unschedulable` and not nominated, so only those that lack nodes are."""

import pytest
from pytest import param

from pumice.manifests.kinds import POD
from pumice.manifests.meta import condition_of


def told(cluster, name, pods):
    """The reasons and nominations of a job's pods."""
    found = [cluster.get(f"{name}-{index}", "Pod") for index in range(pods)]
    return {(condition_of(pod, "PodScheduled")["reason"], pod["status"].get("nominatedNodeName")) for pod in found}


@pytest.mark.parametrize("group", [{}, {"minResources": {"cpu": 4}}], ids=["placed at once", "enqueued first"])
@pytest.mark.parametrize(
    ("nodes", "queue", "reason"),
    [
        param(3, {}, "Unschedulable", id="one pod of the gang lacks a node"),
        param(3, {"capability": {"cpu": 4}}, "Unschedulable", id="its queue would allow it"),
        param(8, {"capability": {"cpu": 3}}, "QueueFull", id="it lacks quota"),
        param(2, {"capability": {"cpu": 3}}, "QueueFull", id="it lacks both"),
    ],
)
def test_only_a_gang_that_nodes_would_help_is_unschedulable(cluster, group, nodes, queue, reason):
    cluster.node("n1", cpu=nodes).queue("q", **queue).submit("job", pods=4, cpu=1, queue="q", group=group).settle()
    assert told(cluster, "job", 4) == {(reason, None)}


def test_a_gang_asks_for_nodes_once_its_pods_exist(cluster):
    cluster.node("n1", cpu=1).submit("job", pods=2, cpu=1, group={"minMember": 3}).settle()
    assert told(cluster, "job", 2) == {("GangIncomplete", None)}
    group = cluster.get("job", "PodGroup")
    cluster.apply(group | {"spec": group["spec"] | {"minMember": 2}}).settle()
    assert told(cluster, "job", 2) == {("Unschedulable", None)}


@pytest.mark.parametrize(("pods", "reason"), [(2, "WaitingForReservation"), (3, "Unschedulable")])
def test_behind_a_reservation_only_a_job_that_the_idle_room_would_not_fit_asks_for_nodes(cluster, pods, reason):
    cluster.node("n1", cpu=4).running("old", cpu=2).submit("big", pods=4, cpu=1).settle(wait="11m")
    run = cluster.submit("late", pods=pods, cpu=1).settle()
    assert "big" in run.reasons["late"]
    assert told(cluster, "big", 4) == {("Unschedulable", None)}
    assert told(cluster, "late", pods) == {(reason, None)}


def test_a_wrong_reason_is_corrected_though_the_message_is_right(cluster):
    cluster.node("n1").queue("q", capability={"cpu": 1}).submit("job", cpu=2, queue="q").settle()
    pod = cluster.get("job-0", "Pod")
    wrong = condition_of(pod, "PodScheduled") | {"reason": "Unschedulable"}
    cluster.simulation.api.set_status(POD, pod, {"conditions": [wrong]})
    cluster.restart().settle()
    assert told(cluster, "job", 1) == {("QueueFull", None)}
