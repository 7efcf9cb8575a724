"""The engine, the API and the simulated controllers together."""

import pytest

from pumice.loading import load_conf, parse_conf
from pumice.manifests.kinds import DISRUPTION_BUDGET, POD, VOLUME, VOLUME_CLAIM
from pumice.manifests.writes import Outcome
from pumice.model.values import format_time
from pumice.simulator import Simulation
from pumice.simulator.history import History
from pumice.simulator.patches import merge
from pumice.simulator.summary import summarise
from tests.simulator.builders import (
    deleted,
    deployment,
    job,
    kueue,
    node,
    pod,
    queued,
    template,
    thing,
    timed,
    workload,
)

HIGH = thing("PriorityClass", "high", value=100)
PREEMPTING = {"withinClusterQueue": "LowerPriority"}


@pytest.fixture(scope="module")
def conf():
    return load_conf(None)


@pytest.fixture
def simulation(conf):
    return Simulation(conf)


def step(simulation, *objects, seconds=None):
    simulation.apply(objects)
    result = simulation.settle(None if seconds is None else simulation.now + seconds)
    assert result.settled
    return {key.removeprefix("default/"): each for key, each in result.jobs.items()}


def waiting_for_pods(**arguments):
    tiers = "[{plugins: [{name: gang}, {name: predicates}, {name: capacity}]}]"
    configurations = [{"name": "enqueue", "arguments": {"waitForPodsReady": {"timeout": "1m", **arguments}}}]
    return parse_conf(f"{{actions: 'enqueue, allocate', tiers: {tiers}, configurations: {configurations}}}", "conf")


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_replicas_follow_the_manifest(simulation, kind):
    assert step(simulation, node(), deployment(kind=kind))["web"].nodes == {"n1": 2}
    web = step(simulation, deployment(replicas=3, cpu=2, kind=kind))["web"]
    assert (web.running, web.pending, web.evicted, web.kind) == (2, 1, 0, kind)
    assert "cpu" in web.reason
    assert step(simulation, deleted(deployment(kind=kind)))["web"].state == "Gone"
    assert not simulation.api.all(POD)


def test_a_victim_takes_its_grace_period_and_is_replaced(simulation):
    step(simulation, node(), HIGH, deployment(replicas=4, terminationGracePeriodSeconds=45))
    jobs = step(simulation, job(cpu=2, priorityClassName="high"), seconds=44)
    assert (jobs["web"].evicted, jobs["web"].pending, jobs["train"].running) == (2, 2, 0)
    jobs = step(simulation, seconds=1)
    assert (jobs["web"].evicted, jobs["web"].running, jobs["train"].running) == (0, 2, 1)


def test_an_evicted_bare_pod_is_gone_but_still_reported(simulation):
    step(simulation, node(), HIGH, pod(cpu=4))
    victim = step(simulation, pod("urgent", cpu=4, priorityClassName="high"))["p"]
    assert (victim.state, victim.evicted, victim.running) == ("Gone", 1, 0)


def test_the_order_of_the_input_is_the_order_in_line(simulation):
    jobs = step(simulation, node(), deployment("z", 1, cpu=4), job("a", cpu=4))
    assert (jobs["z"].running, jobs["a"].running) == (1, 0)


def test_pods_of_a_deleted_node_start_elsewhere(simulation):
    step(simulation, node(), deployment())
    assert step(simulation, deleted(node()), node("n2"))["web"].nodes == {"n2": 2}


def test_a_job_waits_with_the_reason_until_its_priority_class_comes(simulation):
    assert "no PriorityClass 'high'" in step(simulation, node(), job(priorityClassName="high"))["train"].reason
    assert step(simulation, HIGH)["train"].running == 1


def test_another_schedulers_pods_heed_taints_and_take_room(simulation):
    tainted = node("n0", spec={"taints": [{"key": "k", "effect": "NoSchedule"}]})
    jobs = step(simulation, tainted, node(), deployment(cpu=3, schedulerName="other"), pod(cpu=2))
    assert (jobs["web"].nodes, jobs["web"].queue, jobs["p"].running) == ({"n1": 1}, "", 0)


@pytest.mark.parametrize("mode", ["Indexed", "NonIndexed"])
def test_a_job_runs_its_completions_in_waves(simulation, mode):
    start = simulation.now
    waves = merge(job(pods=2), {"spec": {"completions": 5, "completionMode": mode}})
    done = step(simulation, node(), timed(waves, arrival="1m", run_time="1h"))["train"]
    assert (done.state, done.succeeded, simulation.now - start) == ("Finished", 5, 60 + 3 * 3600)


def test_a_pod_group_whose_pods_have_an_owner_is_not_said_to_wait(simulation):
    member = {"spec": {"template": {"metadata": {"annotations": {"scheduling.k8s.io/group-name": "gang"}}}}}
    jobs = step(simulation, node(), thing("PodGroup", "gang", {"minMember": 2}), merge(deployment(), member))
    assert (jobs["gang"].state, jobs["gang"].admitted, jobs["web"].running) == ("Idle", True, 2)


def test_a_disruption_budget_has_its_status(simulation):
    budget = thing("PodDisruptionBudget", "b", {"maxUnavailable": "30%", "selector": {"matchLabels": {"app": "x"}}})
    step(simulation, node(), deployment(replicas=5), budget)
    status = simulation.api.get(DISRUPTION_BUDGET, "default/b")["status"]
    assert (status["currentHealthy"], status["desiredHealthy"], status["disruptionsAllowed"]) == (4, 3, 1)


def test_a_volume_is_provisioned_in_the_zone_of_the_chosen_node(simulation):
    storage = thing("StorageClass", "disk", provisioner="csi.example.com", volumeBindingMode="WaitForFirstConsumer")
    claim = {"metadata": {"name": "data"}, "spec": {"storageClassName": "disk"}}
    members = merge(deployment(replicas=1, kind="StatefulSet"), {"spec": {"volumeClaimTemplates": [claim]}})
    step(simulation, storage, members)
    assert simulation.api.get(VOLUME_CLAIM, "default/data-web-0")["status"]["phase"] == "Pending"
    assert step(simulation, node(metadata={"labels": {"topology.kubernetes.io/zone": "west"}}))["web"].running == 1
    [volume] = simulation.api.all(VOLUME).values()
    assert "west" in str(volume["spec"]["nodeAffinity"])


def test_a_workload_counts_all_its_pods_when_it_loses_quota(simulation):
    step(simulation, *kueue(preemption=PREEMPTING), workload("low", 3))
    jobs = step(simulation, workload("high", 2, priority=5))
    assert (jobs["low"].admitted, jobs["low"].evicted, jobs["low"].pending) == (False, 3, 3)
    assert (jobs["high"].flavors, jobs["high"].queue) == ({"main": {"cpu": "plain"}}, "team")


def test_a_job_kind_gets_its_pods_and_finishes(simulation):
    parts = [{"name": "work", "replicas": 2, "template": {"spec": {"template": template()}}}]
    job_set = timed(queued(thing("JobSet", "set", {"suspend": True, "replicatedJobs": parts})), run_time="1h")
    assert step(simulation, node(), *kueue(), job_set, seconds=60)["set"].running == 2
    assert step(simulation)["set"].state == "Finished"


def test_without_nodes_admitted_work_counts_as_ready():
    jobs = step(Simulation(waiting_for_pods()), *kueue(), queued(job(pods=2)), workload("bare", 2))
    assert [(each.admitted, each.evicted) for each in jobs.values()] == [(True, 0)] * 2


def test_a_step_that_keeps_evicting_does_not_settle():
    simulation = Simulation(waiting_for_pods())
    simulation.apply([node(cpu=1), *kueue(), queued(job(pods=2))])
    assert not simulation.settle().settled


def test_a_retry_that_recurs_for_ever_neither_hangs_nor_hides_later_events(simulation):
    simulation.refuse = lambda write: Outcome(500) if write.kind.name == "Queue" else None
    assert step(simulation, node(), timed(pod(), arrival="2000h"))["p"].running == 1


def test_a_saved_cluster_loads_as_it_was_and_goes_on(simulation, conf):
    objects = [node(), node("n2"), HIGH, *kueue(), deployment(replicas=3), queued(job(pods=2))]
    before = step(simulation, *objects, deployment("set", kind="StatefulSet"), pod("large", cpu=4))
    loaded = Simulation(conf)
    assert step(loaded, *reversed(list(simulation.api.objects()))) == before
    assert loaded.api.all(POD).keys() == simulation.api.all(POD).keys()
    assert step(loaded, deleted(job()))["train"].running == 0


def test_a_saved_deployment_finds_its_pods_without_its_replica_set(simulation, conf):
    step(simulation, node(), deployment())
    saved = [obj for obj in simulation.api.objects() if obj["kind"] in ("Node", "Deployment", "Pod")]
    loaded = Simulation(conf)
    step(loaded, *(merge(obj, {"status": {"replicas": 2}}) if obj["kind"] == "Deployment" else obj for obj in saved))
    assert loaded.api.all(POD).keys() == simulation.api.all(POD).keys()


def test_the_summary_and_the_eviction_count_from_a_checkpoint(simulation):
    history = History(simulation)
    low = timed(job("low", cpu=4, terminationGracePeriodSeconds=0), run_time="2h")
    saved = {"pumice.dev/checkpointed-at": format_time(simulation.now + 2700)}
    low["spec"]["template"].setdefault("metadata", {})["annotations"] = saved
    step(
        simulation, node(), HIGH, low, timed(job("high", cpu=2, priorityClassName="high"), arrival="1h", run_time="1h")
    )
    assert summarise(history).lost_hours["cpu"] == pytest.approx(1, abs=0.01)
    assert history.evictions[0].lost.hours["cpu"] == pytest.approx(1, abs=0.01)


def test_the_summary_of_a_run_worked_out_by_hand(simulation):
    # `low` runs 0-1h, is evicted for `high` (1h-2h, on half of the node), and starts again: 2h-4h.
    history = History(simulation)
    low = timed(job("low", cpu=4, terminationGracePeriodSeconds=0), run_time="2h")
    high = timed(job("high", cpu=2, priorityClassName="high"), arrival="1h", run_time="1h")
    step(simulation, node(), HIGH, low, high, timed(job("late", cpu=4), arrival="3h", run_time="1h"))
    summary = summarise(history)
    assert [(each.victim, each.claimant) for each in history.evictions] == [("default/low", "default/high")]
    assert (summary.seconds, summary.utilisation) == (5 * 3600, {"cpu": pytest.approx(18 / 20)})
    assert (summary.evicted_pods, summary.lost_hours) == (1, {"cpu": 4, "pods": 1})
    assert (summary.waits.median, summary.waits.p95) == (0, pytest.approx(0.9 * 3600))
