"""Which restarts of a Volcano Job count towards `maxRetry`."""

import pytest
from pytest import param

from pumice.manifests import kinds
from pumice.manifests.writes import Outcome
from pumice.model.values import format_time
from tests.volcano.vcjobs import command, end, phase, replaced, retries, set_status, task, uids, vcjob

ACTIONS = ["RestartJob", "RestartTask", "RestartPod"]


def start(cluster, events, action, *, grace=30, timeout="", **spec):
    """Four pods that fill the only node. The last ones are evicted first."""
    workers = task(replicas=4, pod={"terminationGracePeriodSeconds": grace})
    policies = [{"events": events, "action": action, "timeout": timeout}]
    cluster.node("n1", cpu=4).apply(vcjob(workers, policies=policies, **spec)).settle()
    return uids(cluster)


def begin_to_evict(cluster, cpu):
    """Preempt pods, and stop the clock while they are terminating."""
    cluster.submit("urgent", cpu=cpu, priority=100)
    cluster.simulation.settle(until=cluster.now)


def test_resuming_is_free(cluster):
    start(cluster, ["*"], "RestartJob", maxRetry=1)
    for _ in range(2):
        cluster.apply(command("AbortJob")).settle()
        assert cluster.apply(command("ResumeJob")).settle().pods == {"job": 4}
    assert retries(cluster) == 0


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize("grace", [0, 30])
@pytest.mark.parametrize("minimum", [4, 2], ids=["whole", "surplus"])
def test_preemption_is_free_and_a_later_deletion_is_not(cluster, action, grace, minimum):
    start(cluster, ["*"], action, grace=grace, minAvailable=minimum)
    run = cluster.submit("urgent", cpu=1, priority=100).settle()
    assert any(event.message.startswith(action) for event in run.events)
    assert ("urgent" in run.running, retries(cluster)) == (True, 0)
    cluster.delete("job-worker-3", "Pod").settle()
    assert retries(cluster) == 1
    assert cluster.delete("urgent").settle().pods["job"] == 4


@pytest.mark.parametrize("action", ACTIONS)
def test_preemption_is_free_whenever_pumice_crashes(cluster, action):
    before = start(cluster, ["PodEvicted"], action, maxRetry=1)
    simulation = cluster.submit("urgent", cpu=4, priority=100).simulation
    for _ in range(30):  # only the first write of each new engine gets through
        cluster.restart()
        for write in simulation.engine.step(simulation.now).writes[:1]:
            simulation.api.write(write)
    cluster.restart().settle()
    assert cluster.delete("urgent").settle().pods["job"] == 4
    assert (replaced(cluster, before), retries(cluster)) == (before.keys(), 0)


def test_preemption_is_free_if_the_victims_go_while_pumice_is_down(cluster):
    start(cluster, ["PodEvicted"], "RestartJob")
    simulation = cluster.submit("urgent", cpu=4, priority=100).simulation
    for write in simulation.engine.step(simulation.now).writes:
        simulation.api.write(write)
    for pod in uids(cluster).keys() & {f"worker-{number}" for number in range(4)}:
        cluster.delete(f"job-{pod}", "Pod")
    run = cluster.restart().settle()
    assert (any(event.message.startswith("RestartJob") for event in run.events), retries(cluster)) == (True, 0)


def test_preemption_is_free_if_the_victims_go_before_the_status_is_written(cluster):
    start(cluster, ["PodEvicted"], "RestartJob", grace=0)
    cluster.simulation.refuse = lambda write: Outcome(500) if write.kind is kinds.VOLCANO_JOB else None
    assert cluster.submit("urgent", cpu=4, priority=100).settle().running == {"urgent"}
    cluster.simulation.refuse = None
    cluster.delete("urgent").settle(wait="5m")
    assert (phase(cluster), retries(cluster)) == ("Running", 0)


@pytest.mark.parametrize("event", ["PodEvicted", "PodPending"])
def test_a_timeout_that_runs_out_for_a_victim_is_free(cluster, event):
    start(cluster, [event], "RestartJob", timeout="10m")
    cluster.submit("urgent", cpu=4, priority=100).settle()
    run = cluster.restart().settle(wait="11m")
    assert (any(event.message.startswith("RestartJob") for event in run.events), retries(cluster)) == (True, 0)


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize(("pod", "wait", "cost"), [
    param("worker-3", None, 0, id="the victim"),
    param("worker-0", None, 0, id="a peer at once"),
    param("worker-0", "30s", 0, id="a peer soon after"),
    param("worker-0", "5m", 1, id="a peer long after"),
])  # fmt: skip
def test_a_failure_after_an_eviction(cluster, action, pod, wait, cost):
    before = start(cluster, ["PodFailed"], action, minAvailable=2)
    begin_to_evict(cluster, cpu=1)
    if wait:
        cluster.settle()
        cluster.restart().settle(wait=wait)
    end(cluster, pod, code=1)
    cluster.settle()
    assert (pod in replaced(cluster, before), retries(cluster)) == (True, cost)


def test_a_replacement_that_fails_costs_a_retry(cluster):
    start(cluster, ["PodFailed"], "RestartPod", minAvailable=2)
    cluster.submit("urgent", cpu=1, priority=100).settle()
    cluster.delete("urgent").settle()
    end(cluster, "worker-3", code=1)
    cluster.settle()
    assert retries(cluster) == 1


def test_a_failure_before_the_eviction_costs_a_retry(cluster):
    start(cluster, ["PodFailed"], "RestartJob", timeout="1m", minAvailable=1)
    end(cluster, "worker-0", code=1)
    cluster.settle(wait="10s")
    cluster.submit("urgent", cpu=2, priority=100).settle(wait="1m")
    assert retries(cluster) == 1


def test_a_deletion_during_a_free_restart_costs_a_retry(cluster):
    start(cluster, ["PodEvicted"], "RestartPod", minAvailable=2)
    begin_to_evict(cluster, cpu=1)
    cluster.delete("job-worker-0", "Pod").settle()
    assert retries(cluster) == 1


def test_another_schedulers_preemption_costs_a_retry(cluster):
    start(cluster, ["PodEvicted"], "RestartJob")
    mark = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    conditions = cluster.get("job-worker-0", "Pod")["status"]["conditions"]
    set_status(cluster, "worker-0", conditions=[*conditions, mark | {"lastTransitionTime": format_time(cluster.now)}])
    cluster.simulation.api.delete(kinds.POD, cluster.get("job-worker-0", "Pod"), grace=30)
    cluster.settle()
    assert retries(cluster) == 1
