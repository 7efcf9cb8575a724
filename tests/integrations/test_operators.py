"""Jobs as their real operators make them, where that differs from the simulator's stand-in."""

import pytest
from pytest import param

from pumice.manifests.kinds import WORKLOAD
from pumice.manifests.kueue.scope import workload_name
from tests.integrations.objects import K, flavor, job, obj, queued, queues, ray_job, said, template, workloads
from tests.integrations.test_job_kinds import job_set, kubeflow, stored

EXCLUSIVE = {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}
SPOT = {"key": "spot", "effect": "NoSchedule"}


def owned(manifest, owner):
    meta = owner["metadata"]
    reference = {field: owner[field] for field in ("apiVersion", "kind")} | {"name": meta["name"], "uid": meta["uid"]}
    manifest["metadata"]["ownerReferences"] = [reference | {"controller": True}]
    return manifest


def saved(manifest):
    """As if from a cluster. The simulator makes no pods for a job that comes with its own."""
    manifest["metadata"] |= {"uid": f"uid-{manifest['metadata']['name']}", "namespace": "default"}
    return manifest


def admitted(cluster, parent, **counts):
    """The job's Workload as Kueue leaves it, without any annotation of Pumice's."""
    name = workload_name(cluster.simulation.api.kind_of(parent), parent)
    pod_sets = [{"name": role, "count": count, "template": template()} for role, count in counts.items()]
    given = [
        {"name": role, "count": count, "flavors": {"cpu": "plain"}, "resourceUsage": {"cpu": count}}
        for role, count in counts.items()
    ]
    conditions = [{"type": each, "status": "True", "reason": each} for each in ("QuotaReserved", "Admitted")]
    status = {"admission": {"clusterQueue": "team", "podSetAssignments": given}, "conditions": conditions}
    workload = obj(WORKLOAD.api_version(), "Workload", name, queueName="team", podSets=pod_sets)
    return owned(workload | {"status": status}, parent)


def marked(name, parent, workload, role, labels=None, annotations=None):
    labels = {f"{K}podset": role} | (labels or {})
    annotations = {f"{K}workload": workload["metadata"]["name"]} | (annotations or {})
    return owned(obj("v1", "Pod", name, labels, annotations, **template()["spec"]), parent)


@pytest.mark.parametrize("job_is_seen_late", [False, True])
def test_a_launcher_made_before_the_admission_joins_its_gang_on_its_flavor(cluster, job_is_seen_late):
    cluster.node("a-plain").node("spot", labels={"pool": "spot"}, taints=[SPOT])
    cluster.apply(flavor(nodeLabels={"pool": "spot"}, tolerations=[SPOT]), *queues())
    mpi = saved(kubeflow("MPIJob", "v2beta1", "mpiReplicaSpecs", Launcher=1, Worker=1))
    workload = admitted(cluster, mpi, launcher=1, worker=1)
    worker = marked("x-worker", mpi, workload, "worker")
    worker["spec"] |= {"nodeSelector": {"pool": "spot"}, "tolerations": [SPOT]}
    role = {"training.kubeflow.org/job-role": "launcher"}
    middle = owned(saved(job("x-launcher", queue=None, suspend=False)), mpi)
    launcher = owned(obj("v1", "Pod", "x-launcher-0", role, **template()["spec"]), middle)
    if job_is_seen_late:
        cluster.node("a-plain", unschedulable=True).apply(mpi, workload, worker, launcher).settle()
    run = cluster.apply(*([middle] if job_is_seen_late else [mpi, workload, worker, middle, launcher])).settle()
    assert run.nodes["x"] == {"spot": 2}
    assert cluster.get("x-launcher-0", "Pod")["metadata"]["labels"][f"{K}podset"] == "launcher"


def exclusive_job_set(cluster, jobs, pods, place="JobSet"):
    """An admitted JobSet, its Workload, and the leader of each of its Jobs."""
    part = {"name": "workers", "replicas": jobs, "template": {"spec": {"parallelism": pods, "template": template()}}}
    parent = saved(obj("jobset.x-k8s.io/v1alpha2", "JobSet", "x", queued(), replicatedJobs=[part]))
    (parent if place == "JobSet" else part["template"]).setdefault("metadata", {})["annotations"] = EXCLUSIVE
    workload = admitted(cluster, parent, workers=jobs * pods)
    notes = {"batch.kubernetes.io/job-completion-index": "0", "jobset.sigs.k8s.io/replicatedjob-replicas": str(jobs)}
    leaders = []
    for index in range(jobs):
        key = {"jobset.sigs.k8s.io/job-key": str(index)}
        leaders.append(leader := marked(f"x-{index}-0", parent, workload, "workers", key, EXCLUSIVE | notes))
        others = [{"key": "jobset.sigs.k8s.io/job-key", "operator": "NotIn", "values": [str(index)]}]
        others.append({"key": "jobset.sigs.k8s.io/job-key", "operator": "Exists"})
        apart = [{"labelSelector": {"matchExpressions": others}, "topologyKey": "rack"}]
        leader["spec"]["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}
    return parent, workload, *leaders


@pytest.mark.parametrize(
    ("racks", "jobs", "place", "nodes"),
    [
        param({"a": 2}, 1, "JobSet", {"a": 1}, id="the leader does not wait for its follower"),
        param({"a": 2}, 1, "Job", {"a": 1}, id="also with the annotation on the replicated Job"),
        param({"a": 1, "b": 8, "c": 2}, 1, "JobSet", {"c": 1}, id="it takes the tightest rack that holds both"),
        param({"a": 1, "b": 1}, 1, "JobSet", {}, id="it waits while no rack holds both"),
        param({"a": 2, "b": 1, "c": 2}, 2, "JobSet", {"a": 1, "c": 1}, id="each Job gets a rack"),
        param({"a": 8, "b": 1}, 2, "JobSet", {}, id="leaders start all or none"),
    ],
)
def test_the_leaders_of_an_exclusive_topology_start_first(cluster, racks, jobs, place, nodes):
    for name, cpu in racks.items():
        cluster.node(name, cpu=cpu, labels={"rack": name})
    cluster.apply(flavor(), *queues(), *exclusive_job_set(cluster, jobs, 2, place))
    assert cluster.settle().nodes["x"] == nodes


def test_followers_join_their_leader(cluster):
    cluster.node("a", cpu=2, labels={"rack": "a"}).apply(flavor(), *queues())
    parent, workload, leader = exclusive_job_set(cluster, 1, 2)
    cluster.apply(parent, workload, leader).settle()
    follower = marked("x-0-1", parent, workload, "workers", leader["metadata"]["labels"], EXCLUSIVE)
    assert cluster.apply(follower).settle().nodes["x"] == {"a": 2}


@pytest.mark.parametrize("other_comes", ["with the leader", "later", "after a restart"])
def test_the_followers_room_is_held_until_they_come(cluster, other_comes):
    cluster.node("a1", cpu=2, labels={"rack": "a"}).node("a2", cpu=2, labels={"rack": "a"})
    parent, workload, leader = exclusive_job_set(cluster, 1, 3)
    cluster.apply(flavor(), *queues(cpu=8), parent, workload, leader)
    if other_comes != "with the leader":
        cluster.settle()
    if other_comes == "after a restart":
        cluster.restart()
    for name in ("y", "z"):
        other = saved(obj("jobset.x-k8s.io/v1alpha2", "JobSet", name, queued(), **job_set()["spec"]))
        other["spec"]["replicatedJobs"] = other["spec"]["replicatedJobs"][:1]
        cluster.apply(other, given := admitted(cluster, other, driver=1), marked(name, other, given, "driver"))
    run = cluster.settle()
    assert run.running == {"x", "y"} and "room is held for the pods that default/jobset-x" in run.reasons["z"]
    for count in (2, 3):
        follower = marked(f"x-0-{count}", parent, workload, "workers", leader["metadata"]["labels"], EXCLUSIVE)
        assert cluster.apply(follower).settle().pods["x"] == count


def test_the_followers_room_is_given_up_if_they_do_not_come(cluster):
    cluster.node("a", cpu=2, labels={"rack": "a"}).apply(
        flavor(), *queues(), *exclusive_job_set(cluster, 1, 2)
    ).settle()
    assert cluster.submit("other").settle(wait="110s").running == {"x"}
    assert cluster.settle(wait="20s").running == {"x", "other"}


def test_the_followers_room_is_given_up_with_their_leader(cluster):
    parent, workload, leader = exclusive_job_set(cluster, 1, 2)
    cluster.node("a", cpu=2, labels={"rack": "a"}).apply(flavor(), *queues(), parent, workload, leader).settle()
    cluster.submit("other", cpu=2).settle()
    assert cluster.delete(parent).settle().running == {"other"}


def test_only_the_leaders_domain_is_held(cluster):
    cluster.node("a", cpu=2, labels={"rack": "a"}).node("b", cpu=1, labels={"rack": "b"})
    cluster.apply(flavor(), *queues(), *exclusive_job_set(cluster, 1, 2)).settle()
    run = cluster.submit("one", priority=9).submit("two").settle()
    assert (run.nodes["one"], run.running) == ({"b": 1}, {"x", "one"})


@pytest.mark.parametrize(
    ("annotations", "spec", "running"),
    [
        param({}, {}, 0, id="an ordinary JobSet waits for all its pods"),
        param({}, {"startupPolicy": {"startupPolicyOrder": "InOrder"}}, 1, id="but not for Jobs that come later"),
        param(EXCLUSIVE | {"alpha.jobset.sigs.k8s.io/node-selector": ""}, {}, 0, id="node selectors have no leaders"),
    ],
)
def test_the_gang_of_a_workload_that_kueue_admitted(team, annotations, spec, running):
    parent = saved(job_set(**spec))
    parent["metadata"]["annotations"] = annotations
    workload = admitted(team, parent, driver=1, workers=2)
    pods = [marked("x-driver", parent, workload, "driver"), marked("x-0", parent, workload, "workers")]
    assert team.apply(parent, workload, *pods[: 1 if spec else 2]).settle().pods["x"] == running


@pytest.mark.parametrize(
    ("group", "workers"),
    [
        ({"minReplicas": 2}, 2),
        ({"replicas": 0, "minReplicas": 2, "maxReplicas": 3}, 2),
        ({"replicas": 5, "maxReplicas": 3}, 3),
        ({"minReplicas": 1, "numOfHosts": 2}, 2),
        ({"replicas": 2, "suspend": True}, 0),
        ({}, 0),
    ],
    ids=str,
)
def test_a_ray_worker_group_is_as_large_as_kuberay_makes_it(team, group, workers):
    manifest = ray_job("x")
    manifest["spec"]["rayClusterSpec"]["workerGroupSpecs"] = [{"groupName": "small", "template": template(), **group}]
    assert team.apply(manifest).settle().pods["x"] == 1 + workers
    assert [each["count"] for each in workloads(team)[0]["spec"]["podSets"]] == [1, workers]


def test_a_ray_job_is_never_suspended_in_a_way_that_kuberay_would_fail(team):
    team.simulation.turn_off_webhooks()
    written = []
    team.settle()
    team.simulation.api.watchers.append(lambda kind, old, new: kind.name == "RayJob" and written.append(new["spec"]))
    run = team.apply(ray_job("x", suspend=False)).settle()
    assert run.running == {"x"} and "spec.shutdownAfterJobFinishes is set to true" in said(run, "Stopped")[0]
    team.apply(job("urgent", 4, rank="high")).settle()
    assert [spec.get("shutdownAfterJobFinishes") for spec in written if spec["suspend"]] == [True, True]


@pytest.mark.parametrize(
    ("field", "value", "stays"),
    [
        (
            "deletionStrategy",
            {"deletionRules": [{"policy": "DeleteSelf", "condition": {"jobStatus": "FAILED"}}]},
            False,
        ),
        ("deletionStrategy", {"onSuccess": {"policy": "DeleteSelf"}, "onFailure": {"policy": "DeleteNone"}}, False),
        ("deletionStrategy", {"onSuccess": {"policy": "DeleteSelf"}, "onFailure": {"policy": "DeleteCluster"}}, True),
        ("deletionPolicy", "DeleteNone", False),
        ("deletionPolicy", "DeleteSelf", True),
    ],
)
def test_no_deletion_setting_keeps_a_ray_job_from_waiting_for_quota(team, field, value, stays):
    team.simulation.turn_off_webhooks()
    team.apply(job("first", 4)).settle()
    run = team.apply(manifest := ray_job("x", suspend=False, **{field: value})).settle()
    spec = stored(team, manifest)["spec"]
    assert (run.running, spec["suspend"], spec["shutdownAfterJobFinishes"]) == ({"first"}, True, True)
    assert spec.get(field) == (value if stays else None)
    assert (f"spec.{field} is set to null" in said(run, "Stopped")[0]) != stays
    assert team.delete("first", "Job").settle().running == {"x"}
