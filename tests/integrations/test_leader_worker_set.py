"""A LeaderWorkerSet has a Workload for each group."""

import pytest
from pytest import param

from tests.integrations.objects import K, job, leader_worker_set, obj, pods, template, workloads
from tests.integrations.test_operators import owned, saved

PREFIX = "leaderworkerset.sigs.k8s.io/"


def groups(cluster):
    """The pod sets of each group's Workload."""
    return {
        each["metadata"]["annotations"][f"{K}component-workload-index"]: {
            pod_set["name"]: pod_set["count"] for pod_set in each["spec"]["podSets"]
        }
        for each in workloads(cluster)
    }


@pytest.mark.parametrize(("leader", "pod_sets"), [(True, {"leader": 1, "worker": 2}), (False, {"main": 3})])
def test_groups_are_admitted_one_by_one(team, leader, pod_sets):
    assert team.apply(leader_worker_set("x", 2, 3, leader)).settle().pods["x"] == 3
    assert groups(team) == {"0": pod_sets, "1": pod_sets}


def test_the_groups_of_another_scheduler_wait_behind_their_gates(team):
    manifest = leader_worker_set("x", 2, 3, leader=False)
    manifest["spec"]["leaderWorkerTemplate"]["workerTemplate"] = template(scheduler="default-scheduler")
    assert team.apply(manifest).settle().pods["x"] == 3
    assert sum("schedulingGates" in pod["spec"] for pod in pods(team)) == 3


def test_preemption_takes_one_group_which_then_comes_back(team):
    team.apply(leader_worker_set("x")).settle()
    assert team.apply(job("urgent", 1, rank="high")).settle().pods == {"x": 2, "urgent": 1}
    assert team.delete("urgent", "Job").settle().pods["x"] == 4


def test_scaling_leaves_the_other_groups_alone(team):
    team.apply(leader_worker_set("x", 1)).settle()
    first = {pod["metadata"]["uid"] for pod in pods(team)}
    assert team.apply(leader_worker_set("x", 2)).settle().pods["x"] == 4
    team.apply(leader_worker_set("x", 1)).settle()
    assert {pod["metadata"]["uid"] for pod in pods(team)} == first and list(groups(team)) == ["0"]


def test_a_larger_template_reaches_a_group_only_with_its_new_pods(team):
    team.apply(manifest := leader_worker_set("x")).settle()
    assert team.apply(leader_worker_set("x", cpu=2)).settle().pods["x"] == 4
    team.delete(pods(team)[-1]["metadata"]["name"], "Pod")
    assert team.settle().pods["x"] == 2
    team.delete(manifest).settle()
    assert not workloads(team) and not pods(team)


@pytest.mark.parametrize(
    ("leader", "spec", "alone"),
    [
        param(True, {}, 0, id="a leader waits for its workers"),
        param(True, {"startupPolicy": "LeaderReady"}, 1, id="unless they wait for it"),
        param(False, {"startupPolicy": "LeaderReady"}, 1, id="also if it has their template"),
    ],
)
def test_pods_as_the_real_operator_makes_them(team, leader, spec, alone):
    def member(name, index, owner):
        labels = {f"{PREFIX}name": "x", f"{PREFIX}group-index": "0", f"{PREFIX}worker-index": index}
        return owned(saved(obj("v1", "Pod", name, labels, **template()["spec"])), owner)

    parent = saved(leader_worker_set("x", 1, 2, leader, **spec))
    head = member("x-0", "0", parent)
    assert team.apply(parent, head).settle().pods["x"] == alone
    assert team.apply(member("x-0-1", "1", head)).settle().pods["x"] == 2
    assert [pod["metadata"]["labels"][f"{K}podset"] for pod in pods(team)] == (
        ["leader", "worker"] if leader else ["main", "main"]
    )
