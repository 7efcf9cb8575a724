"""Volcano Jobs, queue commands and topology on a real API server."""

from pathlib import Path

import yaml

from e2e.kube import eventually
from e2e.objects import gang, node, pod, priority_class, queue, vcjob
from tests.volcano.test_cron_jobs import cron_job

JOBS = "jobs.batch.volcano.sh"
EXAMPLES = Path(__file__).parents[1] / "examples/training"


def command(kube, action, target):
    meta = target["metadata"]
    reference = {"apiVersion": target["apiVersion"], "kind": target["kind"], "name": meta["name"], "uid": meta["uid"]}
    body = {"kind": "Command", "metadata": {"generateName": "vcctl-"}, "action": action, "target": reference}
    kube.create({"apiVersion": "bus.volcano.sh/v1alpha1", **body})


def job_status(kube, name):
    return kube.get(JOBS, name)["status"]


def uids(kube):
    return {pod["metadata"]["uid"] for pod in kube.list("pods")}


def test_a_pytorch_job_gets_its_environment_and_restarts_as_a_whole(kube, pumice):
    pumice("--controllers=volcano")
    policies = [{"event": "PodFailed", "action": "RestartJob"}, {"event": "TaskCompleted", "action": "CompleteJob"}]
    plugins = {"pytorch": ["--wait-master-enabled"], "ssh": [], "env": []}
    kube.apply(node("n1"), vcjob("torch", {"master": 1, "worker": 2}, plugins=plugins, policies=policies))
    eventually(lambda: job_status(kube, "torch")["running"] == 3)

    worker, service = kube.get("pods", "torch-worker-1"), kube.get("services", "torch")
    env = {variable["name"]: variable.get("value") for variable in worker["spec"]["containers"][0]["env"]}
    expected = {"MASTER_ADDR": "torch-master-0.torch", "MASTER_PORT": "23456", "WORLD_SIZE": "3", "RANK": "2"}
    assert expected.items() <= env.items()
    assert (service["spec"]["clusterIP"], worker["spec"]["subdomain"]) == ("None", "torch")
    assert service["spec"]["selector"].items() <= worker["metadata"]["labels"].items()
    assert kube.get("configmaps", "torch-svc")["data"]["worker.host"] == "torch-worker-0.torch\ntorch-worker-1.torch"

    first, key = uids(kube), kube.get("secrets", "torch-ssh")["data"]["id_rsa"]
    kube.finish_pod("torch-worker-0", "Failed")
    eventually(lambda: not uids(kube) & first and job_status(kube, "torch")["running"] == 3)
    assert (job_status(kube, "torch")["retryCount"], kube.get("secrets", "torch-ssh")["data"]["id_rsa"]) == (1, key)

    kube.finish_pod("torch-master-0")
    eventually(lambda: job_status(kube, "torch")["state"]["phase"] == "Completed")
    eventually(lambda: kube.names("pods") == {"torch-master-0"} and not kube.names("podgroups"))


def test_an_urgent_gang_clears_one_rack(kube, pumice):
    pumice()
    hypernodes = [
        obj for obj in yaml.safe_load_all((EXAMPLES / "racks.yaml").read_text()) if obj["kind"] == "HyperNode"
    ]
    nodes = [node(name, gpu=8, labels={"example.com/rack": name[0]}) for name in ("a1", "a2", "b1", "b2")]
    kube.apply(*nodes, *hypernodes, priority_class("urgent", 1000))
    # The cheapest node is in rack a, and the cheapest rack is b.
    for name, pods in {"a1": 1, "a2": 4, "b1": 2, "b2": 2}.items():
        place = {"nodeSelector": {"kubernetes.io/hostname": name}, "terminationGracePeriodSeconds": 1}
        kube.apply(*(pod(f"low-{name}-{number}", gpu=8 // pods, **place) for number in range(pods)))
    eventually(lambda: len(kube.bound()) == 9)

    group, *pods = gang("urgent", 2, gpu=8, priority_class="urgent")
    group["spec"]["networkTopology"] = {"highestTierName": "rack"}
    kube.apply(group, *pods)
    eventually(lambda: sorted(kube.bound("urgent").values()) == ["b1", "b2"])
    assert sorted(kube.bound("low").values()) == ["a1", "a2", "a2", "a2", "a2"]


def test_a_closed_queue_takes_no_job_until_it_is_opened(kube, pumice):
    pumice("--controllers=volcano")
    kube.apply(node("n1"), queue("team"), vcjob("early", {"worker": 1}, queue="team"))
    eventually(lambda: kube.get("queues", "team")["status"]["allocated"]["cpu"] == "1")

    command(kube, "CloseQueue", kube.get("queues", "team"))
    eventually(lambda: kube.get("queues", "team")["status"]["state"] == "Closing")
    kube.apply(vcjob("late", {"worker": 1}, queue="team"))
    eventually(lambda: job_status(kube, "late")["state"]["message"] == "queue 'team' is closed")
    command(kube, "AbortJob", kube.get(JOBS, "early"))
    eventually(lambda: kube.get("queues", "team")["status"]["state"] == "Closed")

    command(kube, "OpenQueue", kube.get("queues", "team"))
    eventually(lambda: kube.bound() == {"late-worker-0": "n1"} and not kube.names("commands"))


def test_a_gang_on_an_unreachable_node_lets_go_and_starts_again_once_its_pod_is_gone(kube, plane, pumice):
    patience = "configurations: [{name: allocate, arguments: {healWithin: 2s}}]"
    pumice("--controllers=volcano", conf=f"actions: allocate\n{patience}\ntiers: [{{plugins: [{{name: gang}}]}}]")
    kube.apply(node("n1", cpu=1), node("n2", cpu=1), vcjob("train", {"worker": 2}))
    eventually(lambda: job_status(kube, "train")["running"] == 2)
    lost = kube.get("pods", next(name for name, where in kube.bound().items() if where == "n1"))["metadata"]
    kube.apply(pod("small"))

    taint = {"key": "node.kubernetes.io/unreachable", "effect": "NoExecute", "timeAdded": "2020-01-01T00:00:00Z"}
    kube.patch("pods", lost["name"], {"status": {"startTime": taint["timeAdded"]}}, subresource="status")
    unknown = {"conditions": [{"type": "Ready", "status": "Unknown"}]}
    kube.patch("nodes", "n1", {"status": unknown}, subresource="status")
    kube.patch("nodes", "n1", {"spec": {"taints": [taint]}})
    eventually(lambda: kube.bound() == {lost["name"]: "n1", "small": "n2"})
    assert kube.get("pods", lost["name"])["metadata"]["uid"] == lost["uid"]
    eventually(lambda: job_status(kube, "train")["state"]["reason"] == "PodStuck")
    assert "Node n1 is unreachable" in plane.run("pumice", "explain", "train", "--no-suggestions").stdout

    kube.delete("nodes", "n1")
    kube.delete("pods", lost["name"], gracePeriodSeconds=0)
    kube.apply(node("n3", cpu=2))
    eventually(lambda: list(kube.bound("train").values()) == ["n3", "n3"])
    assert not job_status(kube, "train").get("retryCount")


def test_a_cron_job_makes_its_job(kube, pumice):
    kube.apply(node("n1"))
    pumice("--controllers=volcano")
    kube.apply(cron_job("@every 2s", concurrencyPolicy="Forbid"))
    [active] = eventually(lambda: kube.get("cronjobs.batch.volcano.sh", "cron")["status"]["active"])
    eventually(lambda: kube.bound(active["name"]))
