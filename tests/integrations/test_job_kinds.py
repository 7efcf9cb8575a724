import re
from dataclasses import replace

import pytest
from pytest import param

from pumice.api.job_kinds import InputError, JobKind, Kind, PodSet, hookimpl
from pumice.controllers.integrations.installed_kinds import job_kinds
from pumice.loading import load_conf
from tests.integrations.objects import (
    K,
    app_wrapper,
    conditions,
    job,
    obj,
    pod,
    queued,
    ray_cluster_spec,
    ray_job,
    ray_service,
    runtime,
    said,
    spark,
    template,
    train_job,
    workloads,
)


def kubeflow(kind, version, field, **roles):
    specs = {role: {"replicas": count, "template": template()} for role, count in roles.items()}
    return obj(f"kubeflow.org/{version}", kind, "x", queued(), **{field: specs})


def job_set(**spec):
    def part(name, replicas, pods):
        return {"name": name, "replicas": replicas, "template": {"spec": {"parallelism": pods, "template": template()}}}

    parts = [part("driver", 1, 1), part("workers", 1, 2)]
    return obj("jobset.x-k8s.io/v1alpha2", "JobSet", "x", queued(), replicatedJobs=parts, **spec)


def stored(cluster, manifest):
    api = cluster.simulation.api
    return api.get(api.kind_of(manifest), f"default/{manifest['metadata']['name']}")


@pytest.mark.parametrize(
    ("manifest", "pod_sets"),
    [
        param(ray_job("x"), {"head": 1, "small": 2}, id="RayJob"),
        param(obj("ray.io/v1", "RayCluster", "x", queued(), **ray_cluster_spec()), {"head": 1, "small": 2}, id="Ray"),
        param(job_set(), {"driver": 1, "workers": 2}, id="JobSet"),
        param(kubeflow("PyTorchJob", "v1", "pytorchReplicaSpecs", Worker=2, Master=1), {"master": 1, "worker": 2}),
        param(kubeflow("TFJob", "v1", "tfReplicaSpecs", Worker=2, PS=1), {"ps": 1, "worker": 2}),
        param(kubeflow("MPIJob", "v2beta1", "mpiReplicaSpecs", Launcher=1, Worker=2), {"launcher": 1, "worker": 2}),
        param(kubeflow("JAXJob", "v1", "jaxReplicaSpecs", Worker=3), {"worker": 3}),
        param(kubeflow("XGBoostJob", "v1", "xgbReplicaSpecs", Worker=2, Master=1), {"master": 1, "worker": 2}),
        param(kubeflow("PaddleJob", "v1", "paddleReplicaSpecs", Worker=2, Master=1), {"master": 1, "worker": 2}),
        param(ray_service("x"), {"head": 1, "small": 2}, id="RayService"),
        param(train_job("x", numNodes=3), {"node": 3}, id="TrainJob"),
        param(spark("x"), {"driver": 1, "executor": 2}, id="SparkApplication"),
        param(app_wrapper("x", job("a", 2, queue=None), pod("b")), {"x-0": 2, "x-1": 1}, id="AppWrapper"),
    ],
)
def test_a_kind_is_admitted_preempted_and_finished(team, manifest, pod_sets):
    assert team.apply(runtime(), manifest).settle().pods["x"] == 3
    assert [(each["name"], each["count"]) for each in workloads(team)[0]["spec"]["podSets"]] == list(pod_sets.items())

    assert team.apply(job("urgent", 2, rank="high")).settle().running == {"urgent"}
    assert not re.search(f"{K}(podset|workload|cluster-queue)", str(stored(team, manifest)["spec"]))
    assert team.delete("urgent", "Job").settle().pods["x"] == 3

    api = team.simulation.api
    api.set_status(
        api.kind_of(manifest), stored(team, manifest), {"conditions": [{"type": "Failed", "status": "True"}]}
    )
    team.settle()
    assert conditions(workloads(team)[0])["Finished"] == ("True", "Failed")


@pytest.mark.parametrize(
    ("manifest", "later"),
    [
        (ray_job("x", submissionMode="K8sJobMode"), "submitter"),
        (job_set(startupPolicy={"startupPolicyOrder": "InOrder"}), "workers"),
    ],
)
def test_the_gang_does_not_wait_for_pods_that_come_later(team, manifest, later):
    assert team.apply(manifest).settle().running == {"x"}
    assert workloads(team)[0]["metadata"]["annotations"] == {"pumice.dev/starts-later": later}


def test_quota_is_held_until_the_operator_has_stopped_the_job(team):
    api, manifest = team.simulation.api, ray_job("x")
    team.apply(manifest).settle()
    api.set_status(api.kind_of(manifest), stored(team, manifest), {"jobDeploymentStatus": "Running"})
    assert "urgent" not in team.apply(job("urgent", 2, rank="high")).settle().admitted
    api.set_status(api.kind_of(manifest), stored(team, manifest), {"jobDeploymentStatus": "Suspended"})
    assert team.settle().running == {"urgent"}


def test_only_the_topmost_owner_gets_a_workload(team):
    team.apply(parent := ray_job("x")).settle()
    child = obj("ray.io/v1", "RayCluster", "x-cluster", queued(), **stored(team, parent)["spec"]["rayClusterSpec"])
    owner = {"apiVersion": "ray.io/v1", "kind": "RayJob", "name": "x", "controller": True}
    child["metadata"]["ownerReferences"] = [owner | {"uid": stored(team, parent)["metadata"]["uid"]}]
    team.apply(child).settle()
    assert len(workloads(team)) == 1 and not stored(team, child)["spec"].get("suspend")


def test_an_autoscaling_ray_cluster_has_to_be_elastic(team):
    run = team.apply(
        ray_job("x", suspend=False, rayClusterSpec=ray_cluster_spec(enableInTreeAutoscaling=True))
    ).settle()
    assert not run.running and f"add the annotation {K}elastic-job" in said(run, "Invalid")[0]


class Render(JobKind):
    kind = Kind("example.org", "Render", "renders")

    def pod_sets(self, job):
        return [PodSet("frames", ("spec", "template"), job["spec"]["frames"])]


class Studio:
    @hookimpl
    def job_kinds(self):
        return [Render()]


def test_users_can_add_a_kind(team):
    conf = replace(load_conf(None), job_kinds={"studio": Studio()})
    team.apply(obj("example.org/v1", "Render", "film", queued(), frames=5, template=template())).settle(conf=conf)
    assert workloads(team)[0]["metadata"]["name"].startswith("render-film-")
    assert stored(team, obj("example.org/v1", "Render", "film"))["spec"]["suspend"]
    with pytest.raises(InputError, match=r"define renders\.example\.org"):
        job_kinds(replace(conf, job_kinds={"one": Studio(), "two": Studio()}))


def test_a_users_kind_replaces_the_built_in_one():
    class Theirs(Render):
        kind = Kind("kubeflow.org", "JAXJob", "jaxjobs")

    class Module:
        @hookimpl
        def job_kinds(self):
            return [Theirs()]

    conf = load_conf(None)
    found = job_kinds(replace(conf, job_kinds={**conf.job_kinds, "theirs": Module()}))
    assert [type(each) for each in found if each.kind.name == "JAXJob"] == [Theirs]
