"""What the webhooks add to an object, as the simulator plays it."""

import pytest
from pytest import param

from pumice.manifests.kinds import POD
from tests.integrations.objects import (
    V2,
    K,
    flavor,
    job,
    leader_worker_set,
    obj,
    pod,
    pods,
    ray_job,
    replicated,
    said,
    template,
    workloads,
)
from tests.volcano.vcjobs import task, vcjob

THEIRS = "default-scheduler"
DEFAULT_QUEUE = obj(V2, "LocalQueue", "default", clusterQueue="team")


def their_leader_worker_set():
    manifest = leader_worker_set("x", groups=3, size=2)
    for role in ("leaderTemplate", "workerTemplate"):
        manifest["spec"]["leaderWorkerTemplate"][role] = template(scheduler=THEIRS)
    return manifest


@pytest.mark.parametrize(("manifests", "running"), [
    param([pod(name, 3, scheduler=THEIRS) for name in "ab"], 1, id="pods"),
    param([pod(name, 3, "g", scheduler=THEIRS) for name in "ab"], 0, id="a pod group"),
    param([replicated("Deployment", "x", 6, scheduler=THEIRS)], 4, id="a Deployment"),
    param([replicated("StatefulSet", "x", 6, scheduler=THEIRS)], 0, id="a StatefulSet"),
    param([their_leader_worker_set()], 4, id="a LeaderWorkerSet"),
    param([job("x", 6, suspend=False, pod={"scheduler": THEIRS})], 0, id="a Job that is not suspended"),
    param([DEFAULT_QUEUE, obj("v1", "Pod", "x", **template(9, THEIRS)["spec"])], 0, id="under a default queue"),
    param([obj("v1", "Pod", "x", **template(9, THEIRS)["spec"])], 1, id="without a queue"),
    param([pod("x", 9, scheduler=THEIRS, annotations={f"{K}workload": "gone"})], 0, id="a copy of an admitted pod"),
])  # fmt: skip
def test_no_pod_of_another_scheduler_starts_beyond_the_quota(team, manifests, running):
    bound = set()
    watch = team.simulation.api.watchers.append
    watch(
        lambda kind, old, new: kind is POD and new and new["spec"].get("nodeName") and bound.add(new["metadata"]["uid"])
    )
    run = team.apply(*manifests).settle()
    assert (len(bound), said(run, "NotHeldForQuota")) == (running, [])


def test_a_pod_gets_its_flavor_in_its_spec_and_keeps_its_own_gates(team):
    spot = {"key": "spot", "operator": "Exists"}
    team.apply(flavor(nodeLabels={"pool": "spot"}, tolerations=[spot]))
    team.apply(pod("x", schedulingGates=[{"name": "example.com/mine"}])).settle()
    [stored] = pods(team)
    spec, meta = stored["spec"], stored["metadata"]
    assert (spec["nodeSelector"], spec["schedulingGates"]) == ({"pool": "spot"}, [{"name": "example.com/mine"}])
    assert spot in spec["tolerations"]
    assert (meta["labels"][f"{K}managed"], meta["finalizers"]) == ("true", [f"{K}managed"])


def test_a_pod_that_lost_its_labels_still_loses_its_finalizer(team):
    team.apply(pod("x", 9)).settle()
    team.simulation.api.patch(POD, pods(team)[0], {"metadata": {"labels": None}})
    team.delete("x", "Pod").settle()
    assert (pods(team), workloads(team)) == ([], [])


def test_the_pods_of_a_job_are_not_gated_although_they_name_a_queue(team):
    manifest = job("x", 2, pod={"scheduler": THEIRS})
    manifest["spec"]["template"]["metadata"] = {"labels": {f"{K}queue-name": "team"}}
    assert team.apply(manifest).settle().pods == {"x": 2}
    assert len(workloads(team)) == 1 and not any(each["metadata"].get("finalizers") for each in pods(team))


def test_an_edit_replaces_no_pod_of_a_deployment_that_is_older_than_the_webhooks(team):
    manifest, api = replicated("Deployment", "web", 2), team.simulation.api
    team.settle()
    webhooks, api.webhooks = api.webhooks, None
    team.apply(manifest).settle()
    before, api.webhooks = pods(team), webhooks
    team.apply(replicated("Deployment", "web", 3)).settle()
    assert pods(team)[:2] == before and len(workloads(team)) == 3


def test_a_deployment_that_leaves_its_queue_takes_its_pods_along(team):
    manifest = replicated("Deployment", "web", 6, scheduler=THEIRS)
    team.apply(manifest).settle()
    assert team.apply(manifest | {"metadata": {"name": "web"}}).settle().pods["web"] == 6


def test_a_ray_job_is_created_with_all_that_suspending_it_takes(team):
    team.settle()
    spec = team.apply(ray_job("x", suspend=False)).get("x", "RayJob")["spec"]
    assert (spec["suspend"], spec["shutdownAfterJobFinishes"]) == (True, True)


def test_volcanos_defaults_are_written(cluster):
    waits = task("b", 3, dependsOn={"name": ["default0"]})
    cluster.node("n1").settle()
    cluster.apply(vcjob(task("", 2, pod={"hostNetwork": True}), waits, plugins={"tensorflow": []}))
    spec = cluster.get("job", "Job")["spec"]
    assert [(each["name"], each["minAvailable"], each["maxRetry"]) for each in spec["tasks"]] == [
        ("default0", 2, 3),
        ("b", 3, 3),
    ]
    assert spec["tasks"][0]["template"]["spec"]["dnsPolicy"] == "ClusterFirstWithHostNet"
    assert (spec["minAvailable"], spec["queue"], spec["schedulerName"], spec["maxRetry"]) == (
        2,
        "default",
        "volcano",
        3,
    )
    assert spec["plugins"] == {"tensorflow": [], "svc": []}
    assert cluster.settle().pods["job"] == 5


@pytest.mark.parametrize(("chosen", "after"), [({}, 2), ({"minAvailable": 4}, 4)])
def test_only_a_default_minimum_falls_with_the_replicas(cluster, chosen, after):
    cluster.node("n1").apply(vcjob(task(replicas=4), **chosen)).settle()
    assert cluster.apply(vcjob(task(replicas=2), **chosen)).settle().pods["job"] == after
    assert cluster.get("job", "Job")["spec"]["minAvailable"] == after


def test_a_queues_hierarchy_starts_at_the_root(cluster):
    given = {"volcano.sh/hierarchy": "eng/dev", "volcano.sh/hierarchy-weights": "2/8"}
    stored = cluster.queue("dev", annotations=given).get("dev", "Queue")
    assert list(stored["metadata"]["annotations"].values()) == ["root/eng/dev", "1/2/8"]
