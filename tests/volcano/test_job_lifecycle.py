import pytest
from pytest import param

from pumice.manifests import kinds
from pumice.manifests.writes import Outcome
from tests.volcano.vcjobs import command, end, group_spec, names, phase, replaced, set_status, status, task, uids, vcjob

EVERY_POD = {"master-0", "worker-0", "worker-1", "worker-2", "worker-3"}


@pytest.fixture(autouse=True)
def one_node(cluster):
    cluster.node("n1", cpu=8)


def start(cluster, *tasks, **spec):
    halves = {"totalPartitions": 2, "partitionSize": 2}
    cluster.apply(vcjob(*tasks or (task("master", 1), task("worker", 4, partitionPolicy=halves)), **spec)).settle()
    return uids(cluster)


def test_a_job_gets_a_pod_group_and_pods_as_volcano_names_them(cluster):
    assert start(cluster).keys() == EVERY_POD
    [group] = cluster.simulation.api.all(kinds.POD_GROUP).values()
    pod = cluster.get("job-worker-3", "Pod")["metadata"]
    assert pod["annotations"]["scheduling.k8s.io/group-name"] == f"job-{pod['ownerReferences'][0]['uid']}"
    assert (group["spec"]["minMember"], group["spec"]["minTaskMember"]) == (5, {"master": 1, "worker": 4})
    assert group["spec"]["minResources"]["cpu"] == "5"
    assert {key.removeprefix("volcano.sh/"): value for key, value in pod["labels"].items()} == {
        "job-name": "job",
        "job-namespace": "default",
        "queue-name": "default",
        "task-spec": "worker",
        "task-index": "3",
        "partition-id": "1",
    }
    assert (phase(cluster), status(cluster)["running"]) == ("Running", 5)


def test_no_pod_is_made_until_the_group_is_admitted(cluster):
    cluster.queue("small", capability={"cpu": 1})
    assert start(cluster, queue="small") == {}
    cluster.queue("small", capability={"cpu": 8})
    assert cluster.settle().pods == {"job": 5}


@pytest.mark.parametrize(("action", "restarted", "ends_in"), [
    param("RestartJob", EVERY_POD, "Running"),
    param("RestartTask", EVERY_POD - {"master-0"}, "Running"),
    param("RestartPartition", {"worker-2", "worker-3"}, "Running"),
    param("RestartPod", {"worker-2"}, "Running"),
    param("AbortJob", set(), "Aborted"),
    param("TerminateJob", set(), "Terminated"),
    param("CompleteJob", set(), "Completed"),
])  # fmt: skip
@pytest.mark.parametrize("crashes", [False, True], ids=["steady", "crashing"])
def test_each_action_is_taken_once(cluster, action, restarted, ends_in, crashes):
    before = start(cluster, policies=[{"events": ["PodFailed", "PodEvicted"], "action": action}])
    end(cluster, "worker-2", code=1)
    simulation = cluster.simulation
    for _ in range(12 if crashes else 0):  # only the first write of each new engine gets through
        cluster.restart()
        for write in simulation.engine.step(simulation.now).writes[:1]:
            simulation.api.write(write)
    cluster.restart().settle()
    assert (replaced(cluster, before), phase(cluster)) == (restarted, ends_in)
    assert status(cluster).get("retryCount", 0) == bool(restarted)
    if not restarted:
        assert (set(uids(cluster)), names(cluster, kinds.POD_GROUP)) == ({"worker-2"}, [])


@pytest.mark.parametrize(("code", "ends_in"), [(3, "Aborted"), (4, "Terminated"), (5, "Completed")])
def test_the_first_matching_policy_wins_and_a_tasks_come_first(cluster, code, ends_in):
    own = [{"exitCode": 3, "action": "AbortJob"}]
    shared = [{"exitCode": 4, "action": "TerminateJob"}, {"event": "PodFailed", "action": "CompleteJob"}]
    start(cluster, task(policies=own), policies=shared)
    end(cluster, "worker-0", code=code)
    cluster.settle()
    assert phase(cluster) == ends_in


def test_it_fails_at_max_retry_and_keeps_the_pod_that_failed(cluster):
    start(cluster, maxRetry=2, policies=[{"event": "*", "action": "RestartJob"}])
    for expected in ("Running", "Failed"):
        end(cluster, "worker-0", code=7)
        cluster.settle()
        assert phase(cluster) == expected
    assert set(uids(cluster)) == {"worker-0"}
    assert "exit code 7" in status(cluster)["state"]["message"]


@pytest.mark.parametrize(("policies", "restarted"), [
    param([], {"worker-1"}, id="a lost pod is replaced"),
    param([{"event": "PodEvicted", "action": "RestartJob"}], EVERY_POD, id="or sets off its policy"),
])  # fmt: skip
def test_a_pod_that_vanished_while_pumice_was_down(cluster, policies, restarted):
    before = start(cluster, policies=policies)
    cluster.simulation.api.remove(kinds.POD, cluster.get("job-worker-1", "Pod"))
    cluster.restart().settle()
    assert replaced(cluster, before) == restarted


@pytest.mark.parametrize("action", ["RestartPod", "RestartJob"])
def test_a_deleted_pod_that_fails_on_its_way_out_costs_one_retry(cluster, action):
    start(cluster, task(), minAvailable=1, policies=[{"events": ["PodEvicted", "PodFailed"], "action": action}])
    simulation = cluster.simulation
    simulation.api.delete(kinds.POD, cluster.get("job-worker-1", "Pod"), grace=30)
    simulation.settle(until=simulation.now)
    end(cluster, "worker-1", code=143)
    assert (cluster.settle().pods, status(cluster)["retryCount"]) == ({"job": 2}, 1)


def test_a_job_that_is_made_again_waits_for_its_namesakes_pods(cluster):
    before = start(cluster, task(), plugins={"svc": []})
    cluster.delete(vcjob()).apply(vcjob(plugins={"svc": []})).settle()
    assert (replaced(cluster, before), status(cluster)["state"]["phase"]) == ({"worker-0", "worker-1"}, "Running")
    assert "message" not in status(cluster)["state"]


@pytest.mark.parametrize("event", ["PodFailed", "PodEvicted", "PodPending"])
def test_a_timeout_survives_a_restart(cluster, event):
    start(cluster, policies=[{"event": event, "action": "AbortJob", "timeout": "10m"}])
    cluster.node("n1", cpu=8, unschedulable=True)
    if event == "PodFailed":
        end(cluster, "worker-1", code=1)
    else:
        cluster.delete("job-worker-1", "Pod")
    cluster.settle()
    cluster.settle(wait="8m")
    cluster.restart().settle()
    assert phase(cluster) in ("Running", "Pending")
    cluster.settle(wait="3m")
    assert phase(cluster) == "Aborted"


def test_a_timeout_is_called_off_when_the_pod_runs_again(cluster):
    before = start(cluster, policies=[{"event": "PodEvicted", "action": "RestartJob", "timeout": "10m"}])
    cluster.delete("job-worker-1", "Pod").settle(wait="1h")
    assert replaced(cluster, before) == {"worker-1"}


def test_a_completed_task_can_complete_the_job_which_then_expires(cluster):
    master = task("master", 1, policies=[{"event": "TaskCompleted", "action": "CompleteJob"}])
    start(cluster, master, task(), plugins={"svc": []}, ttlSecondsAfterFinished=600)
    end(cluster, "master-0")
    cluster.settle(wait="5m")
    assert (phase(cluster), set(uids(cluster)), names(cluster, kinds.SERVICE)) == ("Completed", {"master-0"}, [])
    cluster.settle(wait="6m")
    assert names(cluster, kinds.VOLCANO_JOB) == []


@pytest.mark.parametrize(("restarts", "ends_in"), [(2, "Running"), (3, "Terminated")])
def test_a_task_fails_when_its_containers_keep_restarting(cluster, restarts, ends_in):
    start(cluster, policies=[{"event": "TaskFailed", "action": "TerminateJob"}])
    set_status(cluster, "worker-0", containerStatuses=[{"name": "main", "restartCount": restarts}])
    cluster.settle()
    assert phase(cluster) == ends_in


def test_a_gang_that_cannot_be_made_whole_again_is_unknown(cluster):
    start(cluster, policies=[{"event": "Unknown", "action": "AbortJob"}])
    cluster.node("n1", cpu=8, unschedulable=True).delete("job-worker-1", "Pod").settle()
    assert phase(cluster) == "Aborted"


@pytest.mark.parametrize(("spec", "codes", "ends_in"), [
    param({}, [0, 0, 0], "Completed", id="all succeed"),
    param({}, [0, 0], "Running", id="one still runs"),
    param({}, [0, 0, 1], "Failed", id="one of the minimum fails"),
    param({"minAvailable": 2}, [0, 0, 1], "Completed", id="a surplus pod fails"),
    param({"minSuccess": 1}, [0], "Completed", id="minSuccess ends it early"),
    param({"minAvailable": 1, "minSuccess": 3}, [0, 0, 1], "Failed", id="minSuccess is missed"),
])  # fmt: skip
def test_how_it_ends_without_policies(cluster, spec, codes, ends_in):
    start(cluster, task(replicas=3), **spec)
    for index, code in enumerate(codes):
        end(cluster, f"worker-{index}", code=code)
    cluster.settle()
    assert phase(cluster) == ends_in


def test_suspend_and_resume(cluster):
    start(cluster, plugins={"svc": []})
    cluster.apply(command("AbortJob")).settle()
    assert (phase(cluster), uids(cluster), names(cluster, kinds.CONFIG_MAP)) == ("Aborted", {}, [])
    assert cluster.apply(command("ResumeJob")).settle().pods == {"job": 5}
    assert (names(cluster, kinds.COMMAND), names(cluster, kinds.CONFIG_MAP)) == ([], ["job-svc"])


def test_a_command_that_cannot_be_deleted_is_obeyed_only_once(cluster):
    start(cluster, maxRetry=9)
    cluster.simulation.refuse = lambda write: Outcome(500) if write.kind is kinds.COMMAND else None
    cluster.apply(command("RestartJob")).settle(wait="1m")
    assert (phase(cluster), status(cluster)["retryCount"]) == ("Running", 1)


def test_scaling_sets_off_no_policy_and_updates_the_hosts(cluster):
    spec = {"plugins": {"svc": []}, "policies": [{"event": "*", "action": "AbortJob"}]}
    before = start(cluster, task(replicas=3), **spec)
    run = cluster.apply(vcjob(task(replicas=10), **spec)).settle()
    assert (run.pods["job"], run.pending["job"]) == (8, 2)
    cluster.apply(vcjob(task(replicas=2), **spec)).settle()
    assert (phase(cluster), set(uids(cluster)), replaced(cluster, before)) == (
        "Running",
        {"worker-0", "worker-1"},
        set(),
    )
    assert cluster.get("job-svc", "ConfigMap")["data"]["VC_WORKER_NUM"] == "2"


@pytest.mark.parametrize(("iteration", "starts"), [("any", True), ("all", False)])
def test_a_task_waits_for_those_it_depends_on(cluster, iteration, starts):
    last = task("last", 1, dependsOn={"name": ["fits", "stuck"], "iteration": iteration})
    pods = start(cluster, task("fits", 1), task("stuck", 1, cpu=99), last, minAvailable=1)
    assert ("last-0" in pods) == starts


def test_a_gang_that_waits_for_its_own_dependents_says_so(cluster):
    start(cluster, task(), task("master", 1, dependsOn={"name": ["worker"]}), minAvailable=3)
    assert status(cluster)["state"]["message"].endswith("set it to at most 2")
    assert group_spec(cluster)["minMember"] == 3


@pytest.mark.parametrize(("spec", "by_task", "cpu"), [
    param({}, {"worker": 2}, "2", id="the default leaves it out"),
    param({"minAvailable": 1}, {"last": 2, "worker": 2}, "2", id="a minimum that was set is kept"),
])  # fmt: skip
def test_the_minimum_of_a_job_with_a_dependent_task(cluster, spec, by_task, cpu):
    parts = {"totalPartitions": 1, "partitionSize": 2, "minPartitions": 1}
    start(cluster, task("last", cpu=2, dependsOn={"name": ["worker"]}, partitionPolicy=parts), task(), **spec)
    group = group_spec(cluster)
    assert (group["minMember"], status(cluster)["running"]) == (spec.get("minAvailable", 2), 4)
    assert (group["minTaskMember"], group["minResources"]["cpu"]) == (by_task, cpu)


@pytest.mark.parametrize(("code", "ends_in"), [(0, "Completed"), (1, "Failed")])
def test_a_dependent_task_still_has_to_succeed(cluster, code, ends_in):
    start(cluster, task(), task("last", 1, dependsOn={"name": ["worker"]}))
    end(cluster, "worker-0", "worker-1")
    end(cluster, "last-0", code=code)
    cluster.settle()
    assert phase(cluster) == ends_in


def test_a_job_whose_stored_default_counts_its_dependents_starts(cluster):
    last = task("last", 1, dependsOn={"name": ["worker"]})
    start(cluster, task(), last, minAvailable=3)
    assert cluster.apply(vcjob(task(), last)).restart().settle().pods == {"job": 3}


def test_volumes_are_claimed_once_and_outlive_a_restart(cluster):
    claim = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    start(cluster, volumes=[{"mountPath": "/out", "volumeClaim": claim}])
    cluster.apply(command("RestartJob")).restart().settle()
    [name] = names(cluster, kinds.VOLUME_CLAIM)
    spec = cluster.get("job-worker-0", "Pod")["spec"]
    assert [volume["persistentVolumeClaim"]["claimName"] for volume in spec["volumes"]] == [name]
    assert [mount["mountPath"] for mount in spec["containers"][0]["volumeMounts"]] == ["/out"]


def test_a_pod_that_the_api_server_refuses_is_reported_and_retried_slowly(cluster):
    tries = []

    def refuse(write):
        if write.kind is kinds.POD and write.verb == "create":
            tries.append(write)
            return Outcome(403, message="exceeded quota")
        return None

    cluster.simulation.refuse = refuse
    cluster.apply(vcjob(task(replicas=8))).settle(wait="5m")
    assert status(cluster)["state"]["message"] == "cannot create Pod job-worker-0: exceeded quota"
    assert len(tries) < 40
    cluster.simulation.refuse = None
    assert cluster.settle(wait="2m").pods == {"job": 8}
    assert "message" not in status(cluster)["state"]
