import base64
import dataclasses
import json

from cryptography.hazmat.primitives import serialization

from pumice.api import Arguments, hookimpl, kinds
from pumice.api.job_plugins import JobObject
from pumice.loading import load_conf
from pumice_plugins.jobs.ray import Ray
from tests.volcano.vcjobs import command, names, status, task, vcjob


def start(cluster, plugins, *tasks):
    cluster.node("n1").apply(vcjob(*tasks or (task("master", 1), task("worker", 2)), plugins=plugins)).settle()


def spec(cluster, pod):
    return cluster.get(f"job-{pod}", "Pod")["spec"]


def env(cluster, pod):
    """As the kubelet would resolve it."""
    return {
        variable["name"]: cluster.get(source["name"], "ConfigMap")["data"][source["key"]]
        if (source := variable.get("valueFrom", {}).get("configMapKeyRef"))
        else variable["value"]
        for variable in spec(cluster, pod)["containers"][0].get("env", ())
    }


def secret(cluster):
    return {name: base64.b64decode(text) for name, text in cluster.get("job-ssh", "Secret")["data"].items()}


def test_env(cluster):
    start(cluster, {"env": []})
    assert env(cluster, "worker-1") == {"VC_TASK_INDEX": "1", "VK_TASK_INDEX": "1"}


def test_svc(cluster):
    start(cluster, {"svc": []}, task("my-ps", 2))
    assert env(cluster, "my-ps-1") == {"VC_MY_PS_HOSTS": "job-my-ps-0.job,job-my-ps-1.job", "VC_MY_PS_NUM": "2"}
    assert cluster.get("job-svc", "ConfigMap")["data"]["my_ps.host"] == "job-my-ps-0.job\njob-my-ps-1.job"
    pod, service = cluster.get("job-my-ps-1", "Pod"), cluster.get("job", "Service")["spec"]
    assert (pod["spec"]["hostname"], pod["spec"]["subdomain"], service["clusterIP"]) == ("job-my-ps-1", "job", "None")
    assert service["selector"].items() <= pod["metadata"]["labels"].items()
    assert names(cluster, kinds.NETWORK_POLICY) == ["job"]


def test_flags_are_read_as_go_reads_them(cluster):
    flags = ["--publish-not-ready-addresses", "-disable-network-policy=True", "--inject-hosts-env=0"]
    start(cluster, {"svc": flags, "pytorch": ["--port", "29500"]})
    assert cluster.get("job", "Service")["spec"]["publishNotReadyAddresses"]
    assert names(cluster, kinds.NETWORK_POLICY) == []
    assert env(cluster, "worker-1") == {
        "MASTER_ADDR": "job-master-0.job",
        "MASTER_PORT": "29500",
        "WORLD_SIZE": "3",
        "RANK": "2",
    }


def test_pytorch_workers_can_wait_for_their_master(cluster):
    start(cluster, {"pytorch": ["--wait-master-enabled=true", "--wait-master-timeout=60"]})
    [waiter] = spec(cluster, "worker-0")["initContainers"]
    assert waiter["command"][-3:] == ["job-master-0.job", "23456", "60"]
    assert "initContainers" not in spec(cluster, "master-0")
    assert env(cluster, "master-0")["RANK"] == "0"


def test_mpi_brings_ssh_whose_key_outlives_restarts(cluster):
    start(cluster, {"mpi": []})
    assert env(cluster, "master-0")["MPI_HOST"] == "job-worker-0.job,job-worker-1.job"
    assert "MPI_HOST" not in env(cluster, "worker-0")
    files = secret(cluster)
    public = serialization.load_pem_private_key(files["id_rsa"], None).public_key()
    assert public == serialization.load_ssh_public_key(files["authorized_keys"])
    assert b"Host job-worker-1\n  HostName job-worker-1.job\n  Port 22\n" in files["config"]
    cluster.apply(command("RestartJob")).restart().settle()
    assert secret(cluster) == files


def test_ssh_takes_the_users_own_key(cluster):
    start(cluster, {"ssh": ["--ssh-private-key=a=", "--ssh-public-key=b", "--ssh-key-file-path=/home/me/.ssh"]})
    assert (secret(cluster)["id_rsa"], secret(cluster)["authorized_keys"]) == (b"a=", b"b")
    assert spec(cluster, "worker-0")["containers"][0]["volumeMounts"][0]["mountPath"] == "/home/me/.ssh"


def test_tensorflow(cluster):
    start(cluster, {"tensorflow": ["--chief=master", "--port=5000"]})
    assert json.loads(env(cluster, "master-0")["TF_CONFIG"]) == {
        "cluster": {"chief": ["job-master-0.job:5000"], "worker": ["job-worker-0.job:5000", "job-worker-1.job:5000"]},
        "task": {"type": "chief", "index": 0},
    }


def test_a_service_that_is_someone_elses_is_left_alone(cluster):
    theirs = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "job"}, "spec": {"ports": [{"port": 80}]}}
    start(cluster.apply(theirs), {"svc": []})
    assert status(cluster)["running"] == 3
    cluster.apply(command("TerminateJob")).settle()
    assert "selector" not in cluster.get("job", "Service")["spec"]


class Seed:
    creates = (kinds.CONFIG_MAP,)

    class Args(Arguments):
        base: int = 0

    def __init__(self, args):
        self.base = args.base

    @hookimpl
    def job_objects(self, job):
        return [JobObject(kinds.CONFIG_MAP, f"{job.name}-seed", {"data": {"base": str(self.base)}})]

    @hookimpl
    def prepare_pod(self, pod):
        pod.add_env({"SEED": str(self.base + pod.index)})


class Broken:
    @hookimpl
    def prepare_pod(self):
        raise KeyError("oops")


def test_a_plugin_of_ones_own_and_a_broken_one(cluster):
    conf = dataclasses.replace(load_conf(None), job_plugins={"seed": Seed, "broken": Broken})
    cluster.node("n1").apply(vcjob(plugins={"seed": ["--base=40"]}), vcjob(name="other", plugins={"broken": []}))
    assert cluster.settle(conf=conf).running == {"job"}
    assert (env(cluster, "worker-1"), names(cluster, kinds.CONFIG_MAP)) == ({"SEED": "41"}, ["job-seed"])
    assert "KeyError('oops')" in status(cluster, "other")["state"]["message"]


def test_ray(cluster):
    conf = load_conf(None)
    conf = dataclasses.replace(conf, job_plugins={**conf.job_plugins, "ray": Ray})
    flags = ["--headContainer=main", "--workerContainer=main", "--port=7000"]
    headless = vcjob(name="headless", plugins={"ray": []})
    cluster.node("n1").apply(vcjob(task("head", 1), task("worker", 1), plugins={"ray": flags}), headless)
    cluster.settle(conf=conf)
    head, worker = (spec(cluster, pod)["containers"][0] for pod in ("head-0", "worker-0"))
    assert head["command"][2].startswith("ray start --block --head --dashboard-host=0.0.0.0 --port=7000 ")
    assert worker["command"] == ["sh", "-c", "ray start --block --address=job-head-0.job:7000"]
    service = cluster.get("job-head-svc", "Service")["spec"]
    assert [each["containerPort"] for each in head["ports"]] == [7000, 8265, 10001]
    assert [each["targetPort"] for each in service["ports"]] == [7000, 8265, 10001]
    assert service["selector"].items() <= cluster.get("job-head-0", "Pod")["metadata"]["labels"].items()
    assert "name the head with --head" in status(cluster, "headless")["state"]["message"]
