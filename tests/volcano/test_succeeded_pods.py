"""A Volcano Job's pods that have succeeded, and are then deleted."""

import json

import pytest
from pytest import param

from pumice.manifests import kinds
from tests.volcano.vcjobs import command, end, group_spec, phase, replaced, retries, status, task, uids, vcjob

HISTORY = "pumice.dev/history"


def start(cluster, *tasks, **spec):
    cluster.node("n1", cpu=8).apply(vcjob(*tasks or (task("prepare", 1), task()), **spec)).settle()


def succeed_and_delete(cluster, *pods):
    end(cluster, *pods)
    cluster.settle()
    for pod in pods:
        cluster.delete(f"job-{pod}", "Pod")


def edit_status(cluster, **fields):
    api = cluster.simulation.api
    api.set_status(kinds.VOLCANO_JOB, api.get(kinds.VOLCANO_JOB, "default/job"), status(cluster) | fields)


@pytest.mark.parametrize("when", ["later", "at once", "while Pumice is down", "after an upgrade"])
def test_it_does_not_run_again_and_still_counts(cluster, when):
    start(cluster, policies=[{"event": "PodEvicted", "action": "RestartJob"}])
    before = uids(cluster)
    end(cluster, "prepare-0")
    if when != "at once":
        cluster.settle()
    if when == "after an upgrade":
        edit_status(cluster, controlledResources={})
        cluster.restart().settle()
    cluster.delete("job-prepare-0", "Pod")
    if when == "while Pumice is down":
        cluster.restart()
    cluster.settle()
    cluster.restart().settle()
    assert (set(uids(cluster)), replaced(cluster, before)) == ({"worker-0", "worker-1"}, set())
    assert (phase(cluster), status(cluster)["succeeded"]) == ("Running", 1)
    end(cluster, "worker-0", "worker-1")
    cluster.settle()
    assert (phase(cluster), status(cluster)["succeeded"]) == ("Completed", 3)


def test_a_pod_that_exits_with_0_because_it_is_deleted_runs_again(cluster):
    start(cluster)
    before, simulation = uids(cluster), cluster.simulation
    simulation.api.delete(kinds.POD, cluster.get("job-prepare-0", "Pod"), grace=30)
    end(cluster, "prepare-0")
    cluster.settle()
    assert (replaced(cluster, before), status(cluster)["running"]) == ({"prepare-0"}, 3)


@pytest.mark.parametrize(("tasks", "spec", "gone", "minimum"), [
    param([task("a", 1), task("b")], {}, ["a-0"], (2, {"a": 0, "b": 2}, "2"), id="of the minimum"),
    param([task("a", 3, minAvailable=1), task("b")], {}, ["a-0", "a-2"], (2, {"a": 0, "b": 2}, "2"), id="of surplus"),
    param([task("a", 4)], {"minAvailable": 3}, ["a-1"], (2, {"a": 3}, "2"), id="under the Job's smaller minimum"),
    param([task("a", 3)], {"minAvailable": 1}, ["a-0", "a-1"], (None, {"a": 1}, None), id="more than the minimum"),
])  # fmt: skip
def test_the_gang_forms_again_without_it(cluster, tasks, spec, gone, minimum):
    start(cluster, *tasks, **spec)
    succeed_and_delete(cluster, *gone)
    left = cluster.settle().pods["job"]
    assert cluster.apply(command("AbortJob")).settle().running == set()
    assert cluster.restart().apply(command("ResumeJob")).settle().pods["job"] == left == len(uids(cluster))
    group = group_spec(cluster)
    assert (group.get("minMember"), group["minTaskMember"], group.get("minResources", {}).get("cpu")) == minimum


@pytest.mark.parametrize("gone", [["worker-0"], ["worker-0", "worker-1"], ["worker-0", "worker-3"]], ids="+".join)
def test_partitions_form_again_without_it(cluster, gone):
    start(cluster, task(replicas=6, partitionPolicy={"totalPartitions": 3, "partitionSize": 2, "minPartitions": 3}))
    succeed_and_delete(cluster, *gone)
    cluster.apply(command("AbortJob")).settle()
    assert cluster.apply(command("ResumeJob")).settle().pods["job"] == 6 - len(gone)


def test_the_gang_does_not_look_broken_while_its_surplus_waits(cluster):
    tasks = task("prepare", 1), task(), task("extra", 1, cpu=99, minAvailable=0)
    start(cluster, *tasks, policies=[{"event": "Unknown", "action": "AbortJob"}])
    succeed_and_delete(cluster, "prepare-0")
    cluster.settle()
    assert phase(cluster) == "Running"


@pytest.mark.parametrize(("action", "again"), [
    ("RestartJob", {"prepare-0", "worker-0", "worker-1"}),
    ("RestartTask", {"worker-0", "worker-1"}),
    ("RestartPod", {"worker-1"}),
])  # fmt: skip
def test_a_restart_that_takes_it_runs_it_again(cluster, action, again):
    start(cluster, policies=[{"event": "PodFailed", "action": action}])
    succeed_and_delete(cluster, "prepare-0", "worker-0")
    end(cluster, "worker-1", code=1)
    assert cluster.settle().pods["job"] == len(again)
    assert (set(uids(cluster)), retries(cluster), group_spec(cluster)["minMember"]) == (again, 1, len(again))


def test_it_lets_dependents_start(cluster):
    start(cluster, task(), task("last", 1, dependsOn={"name": ["worker"]}))
    succeed_and_delete(cluster, "worker-0", "worker-1")
    cluster.delete("job-last-0", "Pod").settle()
    assert (set(uids(cluster)), status(cluster)["running"]) == ({"last-0"}, 1)


@pytest.mark.parametrize("timeout", ["", "10m"])
def test_it_completes_its_task(cluster, timeout):
    policy = {"event": "TaskCompleted", "action": "CompleteJob", "timeout": timeout}
    start(cluster, task("prepare", policies=[policy]), task())
    succeed_and_delete(cluster, "prepare-0")
    end(cluster, "prepare-1")
    cluster.delete("job-prepare-1", "Pod").settle(wait="11m")
    assert phase(cluster) == "Completed"


def test_scaling_down_forgets_it(cluster):
    start(cluster, task(replicas=3))
    succeed_and_delete(cluster, "worker-2")
    cluster.apply(vcjob(task(replicas=2))).settle()
    assert cluster.apply(vcjob(task(replicas=3))).settle().pods["job"] == 3


def test_the_history_has_ranges_of_pods(cluster):
    start(cluster, task(replicas=6))
    end(cluster, "worker-0", "worker-1", "worker-2", "worker-4")
    cluster.settle()
    stored = json.loads(status(cluster)["controlledResources"][HISTORY])
    assert stored == {"version": 1, "succeeded": {"worker": "0-2,4"}}


@pytest.mark.parametrize(("note", "warns"), [
    param('{"version": 2, "succeeded": {"prepare": "0"}}', True, id="a later format"),
    param('{"version": 1, "succeeded": {"prepare": "0-99999999999"}}', True, id="a huge range"),
    param('{"version": 1, "succeeded": {"prepare": "0-9999,0-9999"}}', True, id="too many pods"),
    param("{", True, id="no JSON"),
    param('{"version": 1, "jobVersion": 7, "succeeded": {"prepare": "0"}}', False, id="of another run"),
])  # fmt: skip
def test_a_history_that_does_not_apply_is_dropped(cluster, note, warns):
    start(cluster)
    succeed_and_delete(cluster, "prepare-0")
    cluster.settle()
    edit_status(cluster, controlledResources={HISTORY: note})
    run = cluster.restart().settle()
    assert (run.pods["job"], any(HISTORY in event.message for event in run.events)) == (3, warns)
