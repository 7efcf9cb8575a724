"""Elastic jobs grow by workload slices, and stop nothing."""

import random

import pytest

from pumice.manifests.kinds import CLUSTER_QUEUE, POD, WORKLOAD
from tests.integrations.objects import (
    K,
    conditions,
    flavor,
    job,
    obj,
    pods,
    queued,
    queues,
    ray_cluster_spec,
    ray_job,
    said,
    template,
    workloads,
)
from tests.integrations.test_job_kinds import job_set, stored
from tests.integrations.test_operators import owned

ELASTIC = {f"{K}elastic-job": "true"}


def elastic(size, scheduler="pumice", **options):
    manifest = job("x", size, annotations=ELASTIC, pod={"scheduler": scheduler}, completions=100, **options)
    del manifest["spec"]["suspend"]
    return manifest


def placed(cluster):
    return {pod["metadata"]["uid"] for pod in pods(cluster) if pod["spec"].get("nodeName")}


def slices(cluster):
    """The size of each unfinished Workload of the job, and whether it holds quota."""
    own = (each for each in workloads(cluster) if each["metadata"]["ownerReferences"][0]["name"] == "x")
    return [
        (sum(pod_set["count"] for pod_set in each["spec"]["podSets"]), "admission" in each.get("status", {}))
        for each in own
        if "Finished" not in conditions(each)
    ]


def used(cluster):
    usage = cluster.simulation.api.get(CLUSTER_QUEUE, "team")["status"]["flavorsUsage"]
    return next(each["total"] for each in usage[0]["resources"] if each["name"] == "cpu")


@pytest.mark.parametrize("scheduler", ["pumice", "default-scheduler"])
def test_a_job_grows_to_its_whole_quota_and_keeps_its_pods(team, scheduler):
    team.apply(elastic(2, scheduler)).settle()
    for size in (3, 4):
        before = placed(team)
        run = team.apply(elastic(size, scheduler)).settle()
        assert run.pods["x"] == size and before < placed(team) and not said(run, "Stopped")
        assert (slices(team), used(team)) == ([(size, True)], str(size))
    assert conditions(workloads(team)[0])["Finished"] == ("True", "WorkloadSliceReplaced")
    assert workloads(team)[-1]["status"]["admission"]["podSetAssignments"][0]["resourceUsage"] == {"cpu": "4"}


@pytest.mark.parametrize("scheduler", ["pumice", "default-scheduler"])
def test_further_pods_wait_for_quota_while_the_others_run(team, scheduler):
    team.apply(elastic(2, scheduler), job("other", 1)).settle()
    run = team.apply(elastic(4, scheduler)).settle()
    assert (run.pods["x"], slices(team), used(team)) == (2, [(2, True), (4, False)], "3")
    assert "insufficient unused quota for cpu in flavor plain, 1 more needed" in run.reasons["x"]
    assert team.restart().settle().pods["x"] == 2
    assert team.delete("other", "Job").settle().pods["x"] == 4


def test_a_waiting_slice_follows_the_job_and_goes_when_it_is_not_needed(team):
    team.apply(elastic(2)).settle()
    for size, expected in ((6, [(2, True), (6, False)]), (5, [(2, True), (5, False)]), (2, [(2, True)])):
        assert team.apply(elastic(size)).settle().pods["x"] == 2 and slices(team) == expected


def test_a_job_that_has_shrunk_needs_quota_to_grow_again(team):
    team.apply(elastic(4, "default-scheduler")).settle()
    assert team.apply(elastic(1, "default-scheduler"), job("other", 2)).settle().pods == {"x": 1, "other": 2}
    assert team.apply(elastic(3, "default-scheduler")).settle().pods == {"x": 1, "other": 2}
    assert team.apply(elastic(2, "default-scheduler")).settle().pods == {"x": 2, "other": 2}


def test_growing_preempts_only_for_the_further_pods(team):
    team.apply(elastic(2, rank="high"), job("a"), job("b")).settle()
    run = team.apply(elastic(3, rank="high")).settle()
    assert run.pods["x"] == 3 and len(run.running) == 2


def test_a_job_grows_only_in_the_flavor_that_it_has(cluster):
    queue, local = queues(cpu=2)
    flavors = queue["spec"]["resourceGroups"][0]["flavors"]
    flavors.append(
        {"name": "large", "resources": queues(cpu=9)[0]["spec"]["resourceGroups"][0]["flavors"][0]["resources"]}
    )
    cluster.node("n1").apply(flavor(), flavor("large"), queue, local, elastic(2)).settle()
    run = cluster.apply(elastic(3)).settle()
    assert run.pods["x"] == 2 and "runs on another flavor than large" in run.reasons["x"]


def test_pods_that_find_no_node_do_not_stop_those_that_run(cluster):
    cluster.node("n1", cpu=2).apply(flavor(), *queues(), elastic(2)).settle()
    before = placed(cluster)
    cluster.apply(elastic(4)).settle()
    cluster.submit("other").settle(wait="1h")
    assert placed(cluster) == before


@pytest.mark.parametrize("size", [3, 5], ids=["it has grown", "it waits to grow"])
def test_an_evicted_job_waits_again_with_one_workload_of_its_whole_size(team, size):
    team.apply(elastic(2)).settle()
    team.apply(elastic(size)).settle()
    assert team.apply(job("urgent", 4, rank="high")).settle().running == {"urgent"}
    assert slices(team) == [(size, False)] and K not in str(stored(team, elastic(size))["spec"])
    assert team.delete("urgent", "Job").apply(elastic(3)).settle().pods["x"] == 3
    assert team.apply(elastic(4)).settle().pods["x"] == 4


def test_a_job_whose_slice_is_deleted_starts_afresh(team):
    team.apply(elastic(2)).settle()
    team.apply(elastic(3)).settle()
    team.simulation.api.delete(WORKLOAD, workloads(team)[-1])
    assert team.settle().pods["x"] == 3 and len(workloads(team)) == 1


def test_growing_does_not_reset_the_maximum_execution_time(team):
    limit = {f"{K}max-exec-time-seconds": "600"}
    team.apply(elastic(2, labels=limit)).settle(wait="400s")
    assert team.apply(elastic(3, labels=limit)).settle(wait="100s").pods["x"] == 3
    assert not team.settle(wait="150s").running


@pytest.mark.parametrize("scheduler", ["pumice", "default-scheduler"])
def test_a_ray_cluster_grows_when_it_is_applied_again(team, scheduler):
    def manifest(workers):
        spec = ray_cluster_spec(workers)
        spec["workerGroupSpecs"][0]["template"] = template(scheduler=scheduler)
        return obj("ray.io/v1", "RayCluster", "x", queued(), ELASTIC, **spec)

    team.apply(manifest(1)).settle()
    before = placed(team)
    assert team.apply(manifest(3)).settle().pods["x"] == 4 and before < placed(team)
    assert team.apply(manifest(5)).settle().pods["x"] == 4


def test_a_ray_job_follows_the_autoscaler_of_its_cluster(team):
    api = team.simulation.api
    manifest = ray_job("x", rayClusterSpec=ray_cluster_spec(1, enableInTreeAutoscaling=True))
    manifest["metadata"]["annotations"] = ELASTIC
    team.apply(manifest).settle()
    assert used(team) == "2500m", "the head has the autoscaler's container"
    parent = api.set_status(api.kind_of(manifest), stored(team, manifest), {"rayClusterName": "x-1"})
    spec = parent["spec"]["rayClusterSpec"]
    grown = spec | {"workerGroupSpecs": [spec["workerGroupSpecs"][0] | {"replicas": 2}]}
    child = obj("ray.io/v1", "RayCluster", "x-1", queued(), ELASTIC, **grown)
    run = team.apply(owned(child, parent)).settle()
    assert (slices(team), used(team), run.pods["x"]) == ([(3, True)], "3500m", 3)


def test_a_kind_that_cannot_be_resized_is_told_so(team):
    manifest = job_set()
    manifest["metadata"]["annotations"] = ELASTIC
    run = team.apply(manifest).settle()
    assert run.running == {"x"} and "has no effect here" in said(run, "NotServed")[0]


@pytest.mark.parametrize("seed", range(4))
def test_random_resizes_never_exceed_the_quota(team, seed):
    def within_quota():
        running = [
            pod for pod in pods(team) if pod["spec"].get("nodeName") and "deletionTimestamp" not in pod["metadata"]
        ]
        assert len(running) <= 4

    chance = random.Random(seed)
    team.settle()
    team.simulation.on_rest.append(within_quota)
    kinds = {name: (chance.choice(["pumice", "default-scheduler"]), chance.choice([None, "high"])) for name in "abc"}
    for _ in range(12):
        for name in chance.sample(sorted(kinds), chance.randint(1, 2)):
            manifest = elastic(chance.randint(1, 4), kinds[name][0], rank=kinds[name][1])
            team.apply(manifest | {"metadata": manifest["metadata"] | {"name": name}})
        run = (team.restart() if chance.random() < 0.2 else team).settle()
        assert str(sum(run.pods.values())) == used(team)


def test_a_succeeded_pod_still_counts_for_its_gang_once_its_slice_is_deleted(team):
    def ray_cluster(workers):
        return obj("ray.io/v1", "RayCluster", "x", queued(), ELASTIC, **ray_cluster_spec(workers))

    team.apply(ray_cluster(2)).settle()
    team.apply(ray_cluster(3)).settle()
    team.simulation.api.set_status(POD, pods(team)[-1], {"phase": "Succeeded"})
    team.settle()
    team.delete(workloads(team)[-1]).settle()
    assert slices(team) == [(4, True)] and len(placed(team)) == 4
