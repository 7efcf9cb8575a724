import pytest

from pumice.controllers.integrations.templates import restored
from pumice.manifests.kinds import POD
from tests.integrations.objects import (
    V2,
    K,
    conditions,
    flavor,
    job,
    leader_worker_set,
    obj,
    pod,
    pods,
    queues,
    replicated,
    said,
    template,
    workloads,
)


def test_pods_wait_for_quota_and_keep_to_their_flavor(team):
    team.simulation.turn_off_webhooks()
    team.node("spot", labels={"pool": "spot"}, taints=[{"key": "spot", "effect": "NoExecute"}])
    team.apply(flavor(nodeLabels={"pool": "spot"}, tolerations=[{"key": "spot", "operator": "Exists"}]))
    run = team.apply(pod("first", 3), pod("second", 3)).settle()
    assert run.nodes == {"first": {"spot": 1}, "second": {}}
    assert "nodeSelector" not in team.get("first", "Pod")["spec"], "the API server would refuse that"
    team.simulation.api.set_status(POD, team.get("first", "Pod"), {"phase": "Succeeded"})
    assert team.settle().running == {"second"}


def test_a_preempted_pod_is_deleted(team):
    team.apply(pod("low", 4)).settle()
    run = team.apply(job("urgent", 2, rank="high")).settle()
    assert (run.running, run.evicted) == ({"urgent"}, {"low"})
    assert [each["metadata"]["ownerReferences"][0]["name"] for each in workloads(team)] == ["urgent"]


def test_a_group_waits_until_it_is_complete_and_fits(team):
    assert not team.apply(pod("leader", 1, "g", 3), pod("w0", 2, "g", 3)).settle().running and not workloads(team)
    assert not team.apply(pod("w1", 2, "g", 3)).settle().running
    (workload,) = workloads(team)
    assert workload["metadata"]["name"] == "g"
    assert sorted(each["count"] for each in workload["spec"]["podSets"]) == [1, 2]
    assert team.apply(*queues(cpu=5)).settle().running == {"leader", "w0", "w1"}


def test_a_group_replaces_failed_pods_drops_surplus_and_finishes(team):
    api = team.simulation.api
    team.apply(pod("a", 2, "g"), pod("b", 2, "g")).settle()
    api.set_status(POD, team.get("b", "Pod"), {"phase": "Failed"})
    run = team.apply(job("next", 2), pod("c", 2, "g"), pod("d", 2, "g")).settle()
    assert run.running == {"a", "c"} and said(run, "ExcessPodDeleted")
    for name in "ac":
        api.set_status(POD, team.get(name, "Pod"), {"phase": "Succeeded"})
    assert team.settle().running == {"next"}
    assert conditions(workloads(team)[0])["Finished"] == ("True", "Succeeded")


def test_a_group_that_disagrees_on_its_size_gets_an_event(team):
    run = team.apply(pod("a", 1, "g", 2), pod("b", 1, "g", 3)).settle()
    assert not run.running and "not '2' and '3'" in said(run, "Invalid")[0]


def test_each_pod_of_a_deployment_waits_on_its_own(team):
    assert team.apply(replicated("Deployment", "web", 6)).settle().pods["web"] == 4
    run = team.apply(job("urgent", 3, rank="high")).settle()
    assert (run.pods, run.lost) == ({"web": 1, "urgent": 3}, {"web": 3})
    team.delete("web", "Deployment").settle()
    assert len(workloads(team)) == 1


def test_a_stateful_set_waits_as_one(team):
    assert not team.apply(replicated("StatefulSet", "db", 5)).settle().running
    assert team.apply(replicated("StatefulSet", "db", 3)).settle().pods["db"] == 3
    assert team.apply(replicated("StatefulSet", "db", 4)).settle().pods["db"] == 4
    assert team.apply(job("urgent", 1, rank="high")).settle().running == {"urgent"}
    assert team.delete("urgent", "Job").settle().pods["db"] == 4
    team.apply(replicated("StatefulSet", "db", 0)).settle()
    assert not workloads(team)


def test_a_pod_of_another_scheduler_is_told_why_it_is_not_held(team):
    team.simulation.turn_off_webhooks()
    run = team.apply(pod("free", 9, scheduler="default-scheduler")).settle()
    (message,) = said(run, "NotHeldForQuota")
    assert run.running == {"free"} and "schedulerName: pumice" in message and not workloads(team)


def test_a_pod_that_kueue_gated_is_taken_over(team):
    team.node("spot", labels={"pool": "spot"}).apply(flavor(nodeLabels={"pool": "spot"}))
    gated = pod("old", scheduler="default-scheduler", schedulingGates=[{"name": f"{K}admission"}])
    gated["metadata"] |= {
        "finalizers": [f"{K}managed"],
        "labels": gated["metadata"]["labels"] | {f"{K}managed": "true"},
    }
    assert team.apply(gated).settle().nodes["old"] == {"spot": 1}
    team.delete("old", "Pod").settle()
    assert not pods(team) and not workloads(team)


def test_a_default_queue_takes_our_pods_unless_they_are_meant_for_volcano(team):
    plain, volcanos = (obj("v1", "Pod", name, **template(9)["spec"]) for name in ("plain", "volcanos"))
    volcanos["metadata"]["annotations"]["scheduling.volcano.sh/queue-name"] = "default"
    run = team.apply(obj(V2, "LocalQueue", "default", clusterQueue="team"), plain, volcanos).settle()
    assert run.running == {"volcanos"} and len(workloads(team)) == 1
    assert "scheduling.k8s.io/group-name" not in team.get("plain", "Pod")["metadata"].get("annotations", {})


@pytest.mark.parametrize("scheduler", ["pumice", "default-scheduler"])
@pytest.mark.parametrize("cpu", [2, 4])
def test_a_stateful_set_that_is_made_anew_while_its_old_pods_stop_is_charged_once(team, scheduler, cpu):
    made = replicated("StatefulSet", "db", 1, cpu, scheduler)
    team.apply(made).settle()
    assert team.delete("db", "StatefulSet").apply(made).settle().pods["db"] == 1
    assert len(workloads(team)) == 1


def test_a_workload_that_a_stateful_sets_pods_no_longer_name_is_deleted(team):
    team.apply(replicated("StatefulSet", "db", 1)).settle()
    [held] = workloads(team)
    left = {"name": "left", "ownerReferences": held["metadata"]["ownerReferences"]}
    team.apply({"apiVersion": held["apiVersion"], "kind": "Workload", "metadata": left, "spec": held["spec"]}).settle()
    assert [each["metadata"]["name"] for each in workloads(team)] == [held["metadata"]["name"]]


@pytest.mark.parametrize(("before", "after", "runs"), [
    pytest.param(2, 1, True, id="one that shrinks runs on"),
    pytest.param(2, 3, False, id="one that grows is stopped"),
])  # fmt: skip
def test_a_pod_that_is_resized_in_place(team, before, after, runs):
    team.apply(pod("p", before, scheduler="default-scheduler")).settle()
    team.simulation.api.patch(
        POD, team.get("p", "Pod"), {"spec": {"containers": pod("p", after)["spec"]["containers"]}}
    )
    assert bool(team.settle().running) == runs


def test_a_pod_that_grows_while_it_waits_is_charged_its_new_size(team):
    team.apply(pod("first", 4), pod("p", 1)).settle()
    team.simulation.api.patch(POD, team.get("p", "Pod"), {"spec": {"containers": pod("p", 5)["spec"]["containers"]}})
    assert not team.delete("first", "Pod").settle().running


def test_a_new_pod_of_a_finished_group_is_told_what_it_waits_for(team):
    team.apply(pod("old", group="g", total=1)).settle()
    team.simulation.api.set_status(POD, team.get("old", "Pod"), {"phase": "Succeeded"})
    team.settle()
    assert len(said(team.apply(pod("new", group="g", total=1)).settle(), "GroupFinished")) == 1
    team.delete("old", "Pod").settle()
    assert team.get("new", "Pod")["spec"]["nodeName"] == "n1"


SHARING = {
    "group": [pod(name, 1, "g") for name in "ab"],
    "StatefulSet": [replicated("StatefulSet", "x", 2)],
    "LeaderWorkerSet": [leader_worker_set("x", 1, leader=False)],
}


def resize(cluster, target, cpu):
    cluster.simulation.api.patch(POD, target, {"spec": {"containers": template(cpu)["spec"]["containers"]}})


def placed_cpus(cluster):
    placed = (each["spec"] for each in pods(cluster) if each["spec"].get("nodeName"))
    return sum(float(each["containers"][0]["resources"]["requests"]["cpu"]) for each in placed)


@pytest.mark.parametrize("kind", SHARING)
@pytest.mark.parametrize(("cpu", "is_covered"), [(5, False), (0.5, True)])
def test_a_running_pod_that_outgrows_a_shared_workload_is_warned_of_and_runs_on(team, kind, cpu, is_covered):
    team.apply(*SHARING[kind]).settle()
    other, resized = pods(team)
    resize(team, resized, cpu)
    assert len(said(team.settle(), "LargerThanCharged")) == (not is_covered)
    assert [each["metadata"]["uid"] for each in pods(team)] == [other["metadata"]["uid"], resized["metadata"]["uid"]]


@pytest.mark.parametrize("kind", SHARING)
def test_a_pod_that_grows_while_its_group_waits_escapes_no_quota(team, kind):
    team.apply(pod("first", 4)).settle()
    team.apply(*SHARING[kind]).settle()
    resize(team, pods(team)[-1], 5)
    team.delete("first", "Pod").settle()
    assert placed_cpus(team) <= 4


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
@pytest.mark.parametrize("source", ["nothing", "pod", "job"])
@pytest.mark.parametrize(("scheduler", "webhooks"), [("default-scheduler", True), ("pumice", False)])
def test_a_template_copied_from_an_admitted_pod_waits_for_its_own_quota(team, kind, source, scheduler, webhooks):
    if not webhooks:
        team.simulation.turn_off_webhooks()
    team.apply((job if source == "job" else pod)("first")).settle()
    name = "gone" if source == "nothing" else workloads(team)[0]["metadata"]["name"]
    copy = replicated(kind, "copy", 1, 4, scheduler)
    meta = copy["spec"]["template"]["metadata"]
    meta["annotations"] = {f"{K}workload": name}
    meta["labels"] |= {f"{K}queue-name": "team", f"{K}podset": "main"}
    team.apply(copy).settle()
    assert (placed_cpus(team), len(workloads(team))) == (1, 2)
    team.delete("first", "Job" if source == "job" else "Pod").settle()
    assert placed_cpus(team) == 4


def test_a_copied_pod_that_cannot_be_held_gets_an_event(team):
    team.simulation.turn_off_webhooks()
    copy = pod("copy", scheduler="default-scheduler", annotations={f"{K}workload": "gone"})
    assert "not its own" in said(team.apply(copy).settle(), "NotHeldForQuota")[0]


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_the_queue_of_a_released_pod_cannot_change(team, kind):
    team.apply(replicated(kind, "x", 1)).settle()
    [old] = pods(team)
    new = old | {"metadata": old["metadata"] | {"labels": old["metadata"]["labels"] | {f"{K}queue-name": "other"}}}
    [problem] = team.simulation.api.webhooks.problems("", "Pod", new, old)
    assert "queue-name" in problem


def test_a_template_loses_the_gates_of_an_admission_even_without_its_workload():
    gates = [{"name": name} for name in ("example.com/mine", f"{K}topology", f"{K}elastic-job")]
    assert restored(template(schedulingGates=gates), None)["spec"]["schedulingGates"] == gates[:1]
