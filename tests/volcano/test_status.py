"""What is written on PodGroups, pods and Queues, and the controllers for queues and plain pods."""

import pytest

from pumice.manifests import kinds
from pumice.manifests.meta import condition_of
from tests.volcano.vcjobs import command, end, names, vcjob

OWNER = """
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: web, annotations: {scheduling.volcano.sh/group-min-member: "%d"}}
spec:
  replicas: %d
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      schedulerName: %s
      containers: [{name: main, image: web, resources: {requests: {cpu: 1}}}]
"""


def record_writes(cluster):
    writes = []
    cluster.simulation.on_step.append(lambda step: writes.extend((*step.writes, *step.reports)))
    return writes


def states(cluster, *queues):
    return [cluster.get(queue, "Queue")["status"]["state"] for queue in queues]


def test_a_gang_says_why_it_waits_and_then_that_it_runs(cluster):
    run = cluster.node("n1", cpu=1).submit("job", pods=2).settle()
    group, pod = cluster.get("job", "PodGroup"), condition_of(cluster.get("job-0", "Pod"), "PodScheduled")
    assert group["status"]["phase"] == "Inqueue"
    assert condition_of(group, "Unschedulable")["message"] == f"2/2 tasks in gang unschedulable: {run.reasons['job']}"
    assert (pod["status"], pod["reason"], pod["message"]) == ("False", "Unschedulable", run.reasons["job"])
    assert sorted(event.reason for event in run.events) == ["FailedScheduling", "FailedScheduling", "Unschedulable"]

    cluster.node("n2").settle()
    status = cluster.get("job", "PodGroup")["status"]
    assert (status["phase"], status["running"], status["conditions"][-1]["type"]) == ("Running", 2, "Scheduled")
    end(cluster, 0)
    end(cluster, 1, code=1)
    cluster.settle()
    status = cluster.get("job", "PodGroup")["status"]
    assert (status["phase"], status["running"], status["succeeded"], status["failed"]) == ("Completed", 0, 1, 1)


def test_nothing_is_written_again_after_a_restart(cluster):
    cluster.node("n1", cpu=6).submit("runs", pods=2)
    cluster.apply(vcjob(plugins={"svc": []}), OWNER % (2, 2, "pumice")).settle()
    cluster.submit("waits", pods=9).settle()
    writes = record_writes(cluster)
    cluster.restart().settle(wait="30s")
    assert writes == []


def test_a_claimant_is_nominated_until_it_is_bound(cluster):
    cluster.node("n1", cpu=1).running("low", spec={"terminationGracePeriodSeconds": 30}).settle()
    writes = record_writes(cluster)
    assert cluster.submit("urgent", priority=10).settle().running == {"urgent"}
    statuses = [write.body["status"] for write in writes if write.name == "urgent-0" and "status" in write.body]
    assert "n1" in [status.get("nominatedNodeName") for status in statuses]
    assert not cluster.get("urgent-0", "Pod")["status"].get("nominatedNodeName")


def test_a_late_report_cannot_mark_a_bound_pod_as_unschedulable(cluster):
    writes = record_writes(cluster)
    cluster.node("n1", cpu=1).submit("job", cpu=2).settle()
    report = next(write for write in writes if write.kind is kinds.POD)
    cluster.node("n2").settle()
    assert cluster.simulation.api.write(report).status == 409


def test_allocated_is_summed_up_the_tree_and_follows_a_move(cluster):
    cluster.node("n1", gpu=4).queue("lab").queue("team", parent="lab").submit(
        "job", pods=2, gpu=1, queue="team"
    ).settle()

    def allocated():
        return [cluster.get(name, "Queue")["status"]["allocated"] for name in ("team", "lab", "root")]

    nothing = {"cpu": "0", "memory": "0"}
    held = nothing | {"nvidia.com/gpu": "2", "pods": "2"}
    assert allocated() == [held, held, held]
    cluster.queue("team", parent="root").settle()
    assert allocated() == [held, nothing, held]
    cluster.delete("job").settle()
    assert allocated() == [nothing, nothing, nothing]


def test_the_group_of_another_schedulers_pods_is_left_alone(cluster):
    cluster.node("n1").running("theirs", spec={"schedulerName": "other"}).settle()
    assert cluster.get("theirs", "PodGroup")["status"] == {"phase": "Running"}


def test_root_and_default_come_back(cluster):
    cluster.settle()
    cluster.delete("default", "Queue").delete("root", "Queue").settle()
    assert states(cluster, "root", "default") == ["Open", "Open"]


def test_closing_and_opening_cascade_but_spare_what_was_closed_by_hand(cluster):
    cluster.node("n1").queue("lab").queue("busy", parent="lab").queue("shut", parent="lab").submit("job", queue="busy")
    cluster.apply(command("CloseQueue", "shut", "Queue")).settle()
    run = cluster.apply(command("CloseQueue", "lab", "Queue")).settle()
    assert (states(cluster, "lab", "busy", "shut"), run.running) == (["Closed", "Closing", "Closed"], {"job"})
    assert not cluster.delete("job").apply(vcjob(name="late", queue="busy")).settle().running
    assert states(cluster, "busy") == ["Closed"]
    run = cluster.apply(command("OpenQueue", "lab", "Queue")).settle()
    assert (states(cluster, "lab", "busy", "shut"), run.running) == (["Open", "Open", "Closed"], {"late"})


@pytest.mark.parametrize(("action", "queue", "refusal"), [
    ("CloseQueue", "root", "the root queue cannot be closed"),
    ("OpenQueue", "team", "its parent 'lab' is closed; open the parent first"),
    ("Close", "default", "unknown action 'Close'; use OpenQueue or CloseQueue"),
])  # fmt: skip
def test_a_command_that_cannot_be_obeyed_says_why(cluster, action, queue, refusal):
    cluster.queue("lab").queue("team", parent="lab").apply(command("CloseQueue", "lab", "Queue")).settle()
    before = states(cluster, queue)
    run = cluster.apply(command(action, queue, "Queue")).settle()
    assert ([event.message for event in run.events], states(cluster, queue)) == ([refusal], before)
    assert names(cluster, kinds.COMMAND) == []


def test_an_owners_pods_share_a_group_that_follows_the_owner(cluster):
    assert not cluster.node("n1", cpu=2).apply(OWNER % (3, 3, "pumice")).settle().running
    assert cluster.apply(OWNER % (2, 3, "pumice")).settle().pods == {"web": 2}
    [group] = cluster.simulation.api.all(kinds.POD_GROUP).values()
    pods = cluster.simulation.api.all(kinds.POD).values()
    assert group["spec"]["minMember"] == 2
    assert {pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"] for pod in pods} == {
        group["metadata"]["name"]
    }
    cluster.apply(OWNER % (2, 0, "pumice")).settle()
    assert names(cluster, kinds.POD_GROUP) == []


def test_another_schedulers_pods_get_no_group(cluster):
    assert cluster.node("n1").apply(OWNER % (1, 1, "default-scheduler")).settle().running == {"web"}
    assert names(cluster, kinds.POD_GROUP) == []


def test_new_wording_for_many_pods_is_spread_over_time(cluster):
    def messages():
        pods = cluster.simulation.api.all(kinds.POD).values()
        return {condition_of(pod, "PodScheduled")["message"] for pod in pods}

    cluster.node("n1", cpu=1).submit("job", pods=1100, cpu=2).settle()
    old = messages()
    cluster.node("n2", cpu=1).settle()
    assert old < messages()
    assert {cluster.settle(wait="1m").reasons["job"]} == messages() != old
