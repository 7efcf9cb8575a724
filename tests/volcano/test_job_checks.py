import pytest

from pumice.manifests import kinds
from tests.volcano.vcjobs import command, names, phase, replaced, status, task, uids, vcjob


def after(name):
    return {"name": [name]}


def policy(**fields):
    return {"policies": [{"action": "RestartJob", **fields}]}


@pytest.mark.parametrize(("job", "message"), [
    (vcjob(minAvailable=3), "spec.minAvailable: 3 is more than the 2 replicas"),
    (vcjob(task(minAvailable=3)), "spec.tasks[0].minAvailable: 3 is more"),
    (vcjob(task(), task()), "the name 'worker' appears 2 times"),
    (vcjob(task(replicas=2_000_000_000)), "over the limit of 10000"),
    (vcjob(task("w" * 60)), "has over 63 characters"),
    (vcjob(task("a", dependsOn=after("b")), task("b", dependsOn=after("a"))), "dependsOn forms a cycle: a -> b -> a"),
    (vcjob(task(), task("b", dependsOn=after("workr"))), "no task 'workr'; did you mean 'worker'?"),
    (vcjob(task(partitionPolicy={"totalPartitions": 2, "partitionSize": 2})), "totalPartitions × partitionSize, 4"),
    (vcjob(task(pod={"containers": []})), "a pod needs a container"),
    (vcjob(networkTopology={"highestTierAllowed": 1, "highestTierName": "rack"}), "not both"),
    (vcjob(**policy(event="PodFailed", exitCode=1)), "either an event or an exitCode"),
    (vcjob(**policy(exitCode=0)), "0 is no failure"),
    (vcjob(**policy(event="PodFailed", action="Restartjob")), "did you mean 'RestartJob'?"),
    (vcjob(**policy(events=["*", "PodFailed"])), "'*' covers every event"),
    (vcjob(**policy(event="PodFailed", timeout="soon")), "spec.policies[0].timeout: 'soon' is not a duration"),
    (vcjob(volumes=[{"mountPath": "/data"}]), "give either volumeClaimName"),
    (vcjob(volumes=[{"mountPath": "/data", "volumeClaimName": "data"}]), "'data' does not exist"),
    (vcjob(plugins={"hcclrank": []}), "Pumice has no job plugin 'hcclrank'"),
    (vcjob(plugins={"mpi": []}), "there is no task 'master'"),
    (vcjob(plugins={"pytorch": ["--port=high"]}), "spec.plugins.pytorch: --port: expected `int`"),
    (vcjob(task(replicas=9000), plugins={"tensorflow": []}), "TF_CONFIG would be over the limit"),
    (vcjob(queue="nowhere"), "queue 'nowhere' does not exist"),
    (vcjob(queue="root"), "has queues below it"),
])  # fmt: skip
def test_a_refused_job_says_why_and_others_go_on(cluster, job, message):
    run = cluster.node("n1").apply(job, vcjob(name="other")).settle()
    assert message in status(cluster)["state"]["message"]
    assert message in run.reasons["job"]
    assert (run.running, len(names(cluster, kinds.POD_GROUP))) == ({"other"}, 1)


def test_a_refused_job_starts_once_it_is_mended(cluster):
    cluster.node("n1").apply(vcjob(minAvailable=3, queue="late")).settle()
    assert not cluster.apply(vcjob(queue="late")).settle().running
    assert cluster.queue("late").settle().running == {"job"}
    assert "message" not in status(cluster)["state"]


def test_a_bad_edit_costs_a_running_job_no_pod_and_it_can_still_be_stopped(cluster):
    cluster.node("n1").apply(vcjob()).settle()
    before = uids(cluster)
    cluster.apply(vcjob(task(replicas=1), minAvailable=3)).settle()
    assert (uids(cluster), status(cluster)["state"]["reason"]) == (before, "Refused")
    cluster.apply(command("AbortJob")).settle()
    assert (uids(cluster), phase(cluster)) == ({}, "Aborted")


def test_what_has_no_effect_is_named(cluster):
    run = cluster.node("n1").apply(vcjob(task(topologyPolicy="restricted"), plugins={"ssh": ["--no-root"]})).settle()
    ignored = " ".join(event.message for event in run.events if event.reason == "Ignored")
    assert run.running == {"job"}
    assert "'no-root' has no effect" in ignored
    assert "topologyPolicy has no effect" in ignored


@pytest.mark.parametrize("group_name", ["job-1234", "job"], ids=["today's name", "the name before Volcano 1.5"])
def test_it_takes_over_a_job_that_volcanos_controller_started(cluster, group_name):
    job = vcjob(plugins={"ssh": []}, policies=[{"event": "*", "action": "RestartJob"}], minAvailable=2, maxRetry=5)
    job["metadata"]["uid"] = "1234"
    job["status"] = {
        "state": {"phase": "Running"},
        "version": 2,
        "retryCount": 1,
        "running": 2,
        "taskStatusCount": {"worker": {"phase": {"Running": 2}}},
        "controlledResources": {"plugin-ssh": "ssh"},
    }
    owner = {"apiVersion": job["apiVersion"], "kind": "Job", "name": "job", "uid": "1234", "controller": True}

    def owned(version, kind, name, annotations=None, **fields):
        metadata = {"name": name, "ownerReferences": [owner], "annotations": annotations or {}}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}

    notes = {
        "scheduling.k8s.io/group-name": group_name,
        "volcano.sh/job-version": "2",
        "volcano.sh/task-spec": "worker",
    }
    spec = task(pod={"nodeName": "n1", "schedulerName": "volcano"})["template"]["spec"]
    cluster.node("n1").apply(
        job,
        owned(
            "scheduling.volcano.sh/v1beta1", "PodGroup", group_name, spec={"minMember": 2}, status={"phase": "Running"}
        ),
        owned("v1", "Secret", "job-ssh", data={"id_rsa": "a2V5"}),
        *(owned("v1", "Pod", f"job-worker-{index}", notes, spec=spec, status={"phase": "Running"}) for index in (0, 1)),
    )
    before = uids(cluster)
    cluster.settle(wait="1h")
    assert (uids(cluster), names(cluster, kinds.POD_GROUP)) == (before, [group_name])
    assert cluster.get("job-ssh", "Secret")["data"]["id_rsa"] == "a2V5"

    cluster.delete("job-worker-0", "Pod").settle()
    assert replaced(cluster, before) == {"worker-0", "worker-1"}
    assert cluster.get("job-worker-1", "Pod")["metadata"]["annotations"]["volcano.sh/job-version"] == "3"
