"""Kinds whose operators build the pod templates, and take the admission in a place of its own."""

import pytest
from pytest import param

from pumice.inspect.scheduler import Scheduler
from pumice.inspect.snapshot import take
from pumice.manifests.pods import pod_request
from pumice.model.resources import describe
from tests.integrations.objects import (
    K,
    app_wrapper,
    flavor,
    job,
    leader_worker_set,
    obj,
    pods,
    priority,
    queued,
    queues,
    ray_job,
    ray_service,
    replicated,
    replicated_job,
    runtime,
    said,
    spark,
    train_job,
    workloads,
)
from tests.integrations.test_job_kinds import job_set, stored
from tests.integrations.test_operators import SPOT, admitted, marked, owned, saved

OWN = {"key": "own", "operator": "Exists"}


def charged(cluster):
    pod_sets = workloads(cluster)[0]["spec"]["podSets"]
    return {each["name"]: (each["count"], describe(pod_request(each["template"]["spec"]))) for each in pod_sets}


def counts(cluster):
    return {name: count for name, (count, _) in charged(cluster).items()}


def wrapped_job():
    return app_wrapper("x", job("a", queue=None, pod={"tolerations": [OWN], "nodeSelector": {"zone": "a"}}))


def patched_train_job():
    given = {"spec": {"template": {"spec": {"tolerations": [OWN], "nodeSelector": {"zone": "a"}}}}}
    job_set = {"spec": {"replicatedJobs": [{"name": "node", "template": given}]}}
    manifest = train_job("x")
    manifest["spec"]["runtimePatches"] = [{"manager": "me", "trainingRuntimeSpec": {"template": job_set}}]
    return manifest


@pytest.mark.parametrize(
    "manifest",
    [
        param(wrapped_job(), id="AppWrapper"),
        param(patched_train_job(), id="TrainJob"),
        param(spark("x", {"tolerations": [OWN]}, {"instances": 0}, nodeSelector={"zone": "a"}), id="Spark"),
    ],
)
def test_pods_get_their_flavor_beside_their_own_rules_at_every_start(cluster, manifest):
    cluster.node("n1", labels={"pool": "spot", "zone": "a"}, taints=[SPOT])
    cluster.apply(flavor(nodeLabels={"pool": "spot"}, tolerations=[SPOT]), *queues(), priority("high", 100))
    cluster.apply(runtime(), manifest)
    for _ in range(2):
        assert cluster.settle().running == {"x"}
        spec = pods(cluster)[0]["spec"]
        assert (spec["nodeSelector"], spec["tolerations"]) == ({"zone": "a", "pool": "spot"}, [OWN, SPOT])
        assert cluster.apply(job("urgent", 4, rank="high")).settle().running == {"urgent"}
        assert "spot" not in str(stored(cluster, manifest)["spec"])
        cluster.delete("urgent", "Job")


INITIALIZER = replicated_job("dataset-initializer", "dataset-initializer") | {"replicas": 3}
LAUNCHER, NODES = replicated_job("launcher", "trainer"), replicated_job("node")


@pytest.mark.parametrize(
    ("given", "trainer", "expected"),
    [
        param(runtime(numNodes=2), {}, {"node": 2}, id="the runtime's nodes"),
        param(runtime(numNodes=2), {"numNodes": 3}, {"node": 3}, id="the job's nodes"),
        param(
            runtime(INITIALIZER, replicated_job("node", "trainer")),
            {"numNodes": 2},
            {"dataset-initializer": 1, "node": 2},
            id="an initializer runs once",
        ),
        param(runtime(LAUNCHER, NODES, mpi={}), {"numNodes": 3}, {"launcher": 1, "node": 3}, id="MPI"),
        param(
            runtime(LAUNCHER, NODES, mpi={"runLauncherAsNode": True}),
            {"numNodes": 3},
            {"launcher": 1, "node": 2},
            id="a launcher that is a node",
        ),
    ],
)
def test_a_train_job_has_the_pods_that_trainer_makes(team, given, trainer, expected):
    assert team.apply(given, train_job("x", **trainer)).settle().pods["x"] == sum(expected.values())
    assert counts(team) == expected


def test_a_train_jobs_resources_are_merged_into_its_runtimes(team):
    team.apply(runtime(), train_job("x", resourcesPerNode={"limits": {"memory": "1Gi"}})).settle()
    assert charged(team) == {"node": (1, "1 cpu, 1Gi memory")}


def test_a_train_job_waits_for_its_runtime_and_follows_it(team):
    manifest = train_job("x")
    manifest["spec"]["runtimeRef"]["kind"] = "TrainingRuntime"
    run = team.apply(runtime(), manifest).settle()
    assert not run.running and "TrainingRuntime 'default/torch' does not exist" in said(run, "Invalid")[0]
    assert not team.apply(runtime(kind="TrainingRuntime", numNodes=5)).settle().running
    assert team.apply(runtime(kind="TrainingRuntime", numNodes=4)).settle().pods["x"] == 4


def test_a_train_jobs_patches_do_not_change_while_its_pods_are_active(team):
    api, manifest = team.simulation.api, train_job("x")
    team.apply(runtime(), manifest).settle()
    kind, before = api.kind_of(manifest), stored(team, manifest)["spec"]["runtimePatches"]
    api.set_status(kind, stored(team, manifest), {"jobsStatus": [{"name": "node", "active": 1}]})
    assert "urgent" not in team.apply(job("urgent", 4, rank="high")).settle().admitted
    assert (stored(team, manifest)["spec"]["suspend"], stored(team, manifest)["spec"]["runtimePatches"]) == (
        True,
        before,
    )
    api.set_status(kind, stored(team, manifest), {"jobsStatus": [{"name": "node", "active": 0}]})
    assert team.settle().running == {"urgent"}
    assert f"{K}podset" not in str(stored(team, manifest)["spec"])


@pytest.mark.parametrize(
    ("executor", "spec", "expected"),
    [
        param({"cores": 2}, {}, (1, "2 cpu, 1408Mi memory"), id="defaults"),
        param({"cores": 2, "coreRequest": "500m", "memory": "10g"}, {}, (1, "500m cpu, 11Gi memory"), id="JVM"),
        param({"memory": "10g"}, {"type": "Python"}, (1, "1 cpu, 14Gi memory"), id="Python"),
        param({"memory": "1g", "memoryOverhead": "1024"}, {}, (1, "1 cpu, 2Gi memory"), id="own overhead"),
        param(
            {"labels": {}},
            {"sparkConf": {f"spark.executor.{key}": text for key, text in (("instances", "3"), ("memory", "640m"))}},
            (3, "1 cpu, 1Gi memory"),
            id="sparkConf",
        ),
        param(
            {"memory": "640m", "gpu": {"name": "nvidia.com/gpu", "quantity": 2}},
            {},
            (1, "1 cpu, 1Gi memory, 2 nvidia.com/gpu"),
            id="GPUs",
        ),
    ],
)
def test_an_executor_is_charged_what_spark_requests_for_it(team, executor, spec, expected):
    team.apply(spark("x", executor=executor, **spec)).settle()
    assert charged(team)["executor"] == expected


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"mode": "client"}, "spec.mode"),
        ({"dynamicAllocation": {"enabled": True}}, "spec.dynamicAllocation"),
        (
            {"dynamicAllocation": {"maxExecutors": 9}, "sparkConf": {"spark.dynamicAllocation.enabled": "true"}},
            "spec.dynamicAllocation",
        ),
        ({"sparkConf": {"spark.dynamicAllocation.enabled": "true"}}, "spec.dynamicAllocation"),
        ({"executor": {"memory": "1Gi"}}, "spec.executor.memory: '1Gi' is not a size"),
    ],
)
def test_a_spark_application_that_cannot_be_charged_stays_suspended(team, spec, message):
    run = team.apply(spark("x", **spec)).settle()
    assert not run.running and message in said(run, "Invalid")[0]


def test_a_spark_application_that_kueue_charged_less_keeps_running(team):
    parent = saved(spark("x", {"cores": 2}, {"instances": 0}))
    workload = admitted(team, parent, driver=1, executor=0)
    run = team.apply(parent, workload, marked("x-driver", parent, workload, "driver")).settle()
    assert run.running == {"x"} and not said(run, "Stopped")


def test_executors_belong_to_the_application_though_their_driver_owns_them(team):
    parent = saved(spark("x"))
    workload = admitted(team, parent, driver=1, executor=2)
    workload["metadata"]["annotations"] = {"pumice.dev/starts-later": "executor"}
    driver = saved(marked("x-driver", parent, workload, "driver"))
    labels = {"sparkoperator.k8s.io/app-name": "x", "spark-role": "executor"}
    executor = owned(obj("v1", "Pod", "x-exec", labels, **driver["spec"]), driver)
    assert team.apply(parent, workload, driver, executor).settle().pods["x"] == 2
    assert team.get("x-exec", "Pod")["metadata"]["labels"][f"{K}podset"] == "executor"


def test_an_app_wrapper_has_the_pod_sets_that_its_operator_finds_or_is_told_of(team):
    service = obj("v1", "Service", "web")
    manifest = app_wrapper("x", service, job_set(), ray_job("r", 1, submissionMode="K8sJobMode"))
    manifest["spec"]["components"] += [
        {"template": replicated("StatefulSet", "db", 3)},
        {
            "template": leader_worker_set("serve"),
            "podSets": [{"path": "template.spec.leaderWorkerTemplate.workerTemplate", "replicas": 4}],
        },
    ]
    assert team.apply(*queues(cpu=12), manifest).settle().admitted == {"x"}
    assert list(counts(team).values()) == [1, 2, 1, 1, 3, 4]
    assert workloads(team)[0]["metadata"]["annotations"] == {"pumice.dev/starts-later": "x-4,x-5"}
    assert [len(each.get("podSetInfos", ())) for each in stored(team, manifest)["spec"]["components"]] == [
        0,
        2,
        2,
        1,
        1,
    ]


def test_the_cluster_of_a_ray_service_stops_and_resumes_with_it(team):
    team.apply(manifest := ray_service("x")).settle()
    parent = stored(team, manifest)
    child = owned(obj("ray.io/v1", "RayCluster", "x-1", queued(), **parent["spec"]["rayClusterConfig"]), parent)
    outdated = obj("ray.io/v1", "RayCluster", "x-0", queued(), suspend=True, **manifest["spec"]["rayClusterConfig"])
    team.apply(child, owned(outdated, parent)).settle()
    assert team.apply(job("urgent", 4, rank="high")).settle().running == {"urgent"}
    assert stored(team, child)["spec"]["suspend"]
    team.delete("urgent", "Job").settle()
    assert [stored(team, each)["spec"]["suspend"] for each in (child, outdated)] == [False, True]


@pytest.mark.parametrize(
    "manifest",
    [
        param(train_job("x", resourcesPerNode={"requests": {"cpu": "2"}}, command=["secret"]), id="TrainJob"),
        param(spark("x", {"memory": "2g"}, sparkConf={"spark.executor.cores": "2", "spark.key": "secret"}), id="Spark"),
        param(wrapped_job(), id="AppWrapper"),
    ],
)
def test_a_snapshot_keeps_what_a_job_is_charged_for(team, manifest):
    team.apply(runtime(), manifest).settle()
    before, api = charged(team), team.simulation.api
    _, redacted = take([stored(team, manifest)], Scheduler(), api.now)
    team.delete(manifest).settle()
    fresh = {**redacted, "metadata": manifest["metadata"]}
    team.apply(fresh).settle()
    assert charged(team) == before and "secret" not in str(redacted)
