import hashlib

import pytest
from pytest import param

from pumice.manifests.batch_job import BatchJob
from pumice.manifests.kinds import BATCH_JOB, POD
from tests.integrations.objects import V2, K, conditions, flavor, job, obj, pods, queues, said, workloads

SPOT = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}


def conf(**arguments):
    return {"actions": [("enqueue", arguments), "allocate"]}


def batch_job(cluster, name):
    return cluster.simulation.api.get(BATCH_JOB, f"default/{name}")


def succeed(cluster, count):
    running = [pod for pod in pods(cluster) if pod["status"]["phase"] == "Running"]
    for pod in running[:count]:
        cluster.simulation.api.set_status(POD, pod, {"phase": "Succeeded"})


def test_the_workload_is_as_kueue_makes_it(team):
    run = team.apply(job("train", 2, rank="high", labels={f"{K}max-exec-time-seconds": "600"})).settle()
    uid = batch_job(team, "train")["metadata"]["uid"]
    (workload,) = workloads(team)
    meta, spec = workload["metadata"], workload["spec"]
    assert meta["name"] == "job-train-" + hashlib.sha1(f"Job\nbatch\ntrain\n{uid}".encode()).hexdigest()[:5]
    assert (meta["labels"], meta["finalizers"]) == ({f"{K}job-uid": uid}, [f"{K}resource-in-use"])
    assert (spec["queueName"], spec["priority"], spec["maximumExecutionTimeSeconds"]) == ("team", 100, 600)
    assert spec["priorityClassRef"] == {"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "high"}
    assert [(each["name"], each["count"]) for each in spec["podSets"]] == [("main", 2)]
    assert run.pods["train"] == 2


def test_a_flavor_is_injected_and_taken_out_again(team):
    team.node("spot", labels={"pool": "spot"}, taints=[{"key": "spot", "effect": "NoSchedule"}])
    team.apply(flavor(nodeLabels={"pool": "spot"}, tolerations=[SPOT]), job("low", 4))
    original = batch_job(team, "low")["spec"]["template"]
    assert team.settle().nodes["low"] == {"spot": 4}
    started = batch_job(team, "low")["spec"]["template"]
    assert (started["spec"]["nodeSelector"], started["spec"]["tolerations"]) == ({"pool": "spot"}, [SPOT])
    assert started["metadata"]["labels"][f"{K}cluster-queue-name"] == "team"

    run = team.apply(job("urgent", 4, rank="high")).settle()
    assert (run.running, run.evicted) == ({"urgent"}, {"low"})
    low = batch_job(team, "low")
    assert low["spec"]["suspend"] and "startTime" not in low["status"]
    assert low["spec"]["template"]["spec"] == original["spec"]
    assert K not in str(low["spec"]["template"]) + str(low["metadata"].get("annotations"))
    assert team.delete("urgent", "Job").settle().running == {"low"}


def test_a_job_made_unsuspended_places_no_pod_until_it_has_quota(team):
    bound = []
    team.simulation.on_step.append(lambda step: bound.extend(write for write in step.writes if write.verb == "bind"))
    run = team.apply(job("large", 5, suspend=False)).settle()
    assert batch_job(team, "large")["spec"]["suspend"] and not bound and not run.admitted
    assert team.apply(*queues(cpu=5)).settle().pods["large"] == 5


def test_quota_comes_back_as_pods_succeed(team):
    assert team.apply(job("first", 4, completions=4), job("second", 2)).settle().running == {"first"}
    succeed(team, 2)
    assert team.settle().pods == {"first": 2, "second": 2}
    first = workloads(team)[0]
    assert first["status"]["reclaimablePods"] == [{"name": "main", "count": 2}]
    succeed(team, 2)
    team.settle()
    first = workloads(team)[0]
    assert conditions(first)["Finished"] == ("True", "Succeeded") and not first["metadata"].get("finalizers")


def test_partial_admission_shrinks_the_job_and_an_eviction_restores_it(team):
    run = team.apply(job("elastic", 10, completions=10, annotations={f"{K}job-min-parallelism": "2"})).settle()
    assert run.pods["elastic"] == batch_job(team, "elastic")["spec"]["parallelism"] == 4
    assert team.apply(job("urgent", 4, rank="high")).settle().running == {"urgent"}
    assert batch_job(team, "elastic")["spec"]["parallelism"] == 10


@pytest.mark.parametrize(
    ("size", "running", "same_workload"),
    [
        param(2, {"train": 2, "next": 2}, True, id="a smaller job gives quota back"),
        param(4, {"train": 0, "next": 2}, False, id="a larger job waits again"),
    ],
)
def test_resizing_a_running_job(team, size, running, same_workload):
    team.apply(job("train", 3), job("next", 2)).settle()
    before = workloads(team)[0]["metadata"]["uid"]
    team.simulation.api.patch(BATCH_JOB, batch_job(team, "train"), {"spec": {"parallelism": size}})
    assert team.settle().pods == running
    assert (before in [each["metadata"]["uid"] for each in workloads(team)]) == same_workload


def test_a_waiting_job_can_be_edited(team):
    assert not team.apply(job("train", 9, queue="typo")).settle().running
    assert team.apply(job("train", 3, rank="high")).settle().pods["train"] == 3
    assert workloads(team)[0]["spec"]["priority"] == 100


def test_deleting_the_workload_stops_the_job_and_queues_it_anew(team):
    team.apply(job("train", 4), job("next", 4)).settle()
    run = team.delete(workloads(team)[0]).settle()
    assert run.running == {"next"} and len(workloads(team)) == 2


def test_a_restart_changes_nothing(team):
    team.apply(job("train", 3), job("next", 2)).settle()
    version = team.simulation.api.resource_version
    assert team.restart().settle().running == {"train"}
    assert team.simulation.api.resource_version == version


def test_a_prebuilt_workload_is_adopted(team):
    assert not team.apply(job("train", labels={f"{K}prebuilt-workload-name": "mine"})).settle().running
    pod_sets = [{"name": "main", "count": 1, "template": job("train")["spec"]["template"]}]
    assert team.apply(obj(V2, "Workload", "mine", queueName="team", podSets=pod_sets)).settle().running == {"train"}
    assert [each["metadata"]["ownerReferences"][0]["name"] for each in workloads(team)] == ["train"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": "hihg"}, "WorkloadPriorityClass 'hihg' does not exist; did you mean 'high'?"),
        ({"labels": {f"{K}max-exec-time-seconds": "1h"}}, "'1h' is not a number of seconds"),
        ({"annotations": {f"{K}job-min-parallelism": "7"}}, "'7' is not a number from 1 to 1"),
    ],
)
def test_a_bad_job_stays_suspended_with_an_event(team, options, message):
    run = team.apply(job("bad", suspend=False, **options), job("good")).settle()
    assert run.running == {"good"} and message in said(run, "Invalid")[0]


def test_a_job_starts_when_its_priority_class_arrives(team):
    team.apply(job("train", rank="late")).settle()
    late = {"apiVersion": V2, "kind": "WorkloadPriorityClass", "metadata": {"name": "late"}, "value": 1}
    assert team.apply(late).settle().running == {"train"}


def test_a_default_queue_takes_only_jobs_that_are_younger(team):
    team.apply(job("old", 8, queue=None, suspend=False)).settle()
    team.apply(obj(V2, "LocalQueue", "default", clusterQueue="team"), job("new", 8, queue=None, suspend=False))
    assert team.settle().running == {"old"}
    assert batch_job(team, "new")["metadata"]["labels"][f"{K}queue-name"] == "default"


@pytest.mark.parametrize(
    ("arguments", "queue", "runs"),
    [
        ({}, None, True),
        ({"manageJobsWithoutQueueName": True}, None, False),
        ({"managedJobsNamespaceSelector": {"matchLabels": {"batch": "yes"}}}, "team", True),
        ({"integrations": {"frameworks": ["pod"]}}, "team", True),
        ({"integrations": {"frameworks": ["batch/job"]}}, "team", False),
    ],
)
def test_which_jobs_wait(team, arguments, queue, runs):
    team.settle(**conf(**arguments))
    run = team.apply(job("large", 9, queue=queue, suspend=False)).settle(**conf(**arguments))
    assert bool(run.running) == runs


def test_a_job_whose_pods_never_start_gives_its_quota_back(team):
    team.apply(job("stuck", 4, pod={"nodeSelector": {"pool": "none"}}), job("fine", 4))
    team.settle(**conf(waitForPodsReady={"timeout": "5m"}))
    assert conditions(workloads(team)[0])["PodsReady"] == ("False", "WaitForStart")
    assert team.settle(wait="6m").running == {"fine"}
    assert conditions(workloads(team)[1])["PodsReady"] == ("True", "Started")


@pytest.mark.parametrize(
    ("spec", "status", "spare"),
    [
        ({"parallelism": 4, "completions": 10}, {"succeeded": 6}, None),
        ({"parallelism": 4, "completions": 10}, {"succeeded": 7}, 1),
        ({"parallelism": 10, "completions": 4}, {"succeeded": 1}, 1),
        ({"parallelism": 4}, {"succeeded": 1}, 1),
        ({"parallelism": 6, "completions": 6}, {"succeeded": 1, "failedIndexes": "1,3-4"}, 4),
        ({"parallelism": 1, "completions": 1}, {"succeeded": 1}, None),
    ],
)
def test_reclaimable_pods(spec, status, spare):
    assert BatchJob().reclaimable({"spec": spec, "status": status}).get("main") == spare


def test_a_framework_that_is_not_known_is_named(team, caplog):
    team.apply(job("train", 9, suspend=False)).settle(**conf(integrations={"frameworks": ["batch/jobs", "pod"]}))
    assert "'batch/jobs'" in caplog.text and "'pod'" not in caplog.text


def test_a_job_that_has_shrunk_is_a_smaller_gang(team):
    team.apply(job("j", 3)).settle()
    api, made = team.simulation.api, team.get("j", "Job")
    api.patch(api.kind_of(made), made, {"spec": {"parallelism": 2}})
    team.settle(wait="1m")
    assert team.delete(pods(team)[0]).settle(wait="1m").pods["j"] == 2
