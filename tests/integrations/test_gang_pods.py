"""Plain pods in a LocalQueue that name one of Kubernetes' own PodGroups."""

import pytest
from pytest import param

from pumice.manifests.kinds import POD
from tests.integrations.objects import flavor, queued, queues, said, workloads
from tests.scheduling.test_scheduling_groups import group, pods


def running(cluster):
    every = cluster.simulation.api.all(POD).values()
    return sum(pod["status"].get("phase") == "Running" for pod in every)


def members(count):
    return pods(count, {"labels": queued()})


@pytest.mark.parametrize(
    ("min_count", "count", "quota", "cpus", "started"),
    [
        param(3, 3, 2, 8, 0, id="none if the quota is short"),
        param(3, 3, 8, 2, 0, id="none if the nodes are"),
        param(3, 5, 8, 2, 0, id="nor any beyond the minimum"),
        param(3, 2, 8, 8, 0, id="none while pods are missing"),
        param(3, 3, 3, 3, 3, id="all that fit"),
        param(2, 5, 4, 8, 4, id="further pods as far as the quota goes"),
        param(None, 3, 2, 8, 2, id="basic pods one by one"),
    ],
)
def test_what_starts(cluster, min_count, count, quota, cpus, started):
    cluster.node("n1", cpu=cpus).apply(flavor(), *queues(cpu=quota), group(min_count), *members(count)).settle()
    assert running(cluster) == started


def test_they_wait_for_their_group_and_follow_its_edits(team):
    run = team.apply(*members(5)).settle()
    assert not workloads(team) and "its schedulingGroup train does not exist" in said(run, "Invalid")[0]
    team.apply(group(5)).settle()
    assert running(team) == 0
    team.apply(group(3)).settle()
    assert running(team) == 4


def test_the_quota_comes_back_and_the_group_can_run_again(team):
    first = pods(3, {"labels": queued(), "annotations": {"pumice.dev/run-time": "1m"}}, restartPolicy="Never")
    team.apply(group(3), *first).settle()
    team.settle(wait="2m")
    assert team.get("team", "ClusterQueue")["status"]["admittedWorkloads"] == 0
    team.apply(*members(6)[3:]).settle()
    assert running(team) == 3
    [workload] = workloads(team)
    assert not workload["status"].get("reclaimablePods")


def test_deleting_the_minimum_frees_its_quota_while_a_further_pod_runs(team):
    team.apply(group(2), *members(3)).settle()
    team.delete("train-0", "Pod").delete("train-1", "Pod").settle()
    assert [each["metadata"]["name"][:11] for each in workloads(team)] == ["pod-train-2"]
