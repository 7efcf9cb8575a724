"""Runs the scripts of `pumice migrate`, there and back, on releases with the shape of Volcano's and Kueue's."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from e2e import peers
from e2e.binaries import program
from e2e.container import Container
from e2e.controlplane import ControlPlane, free_port
from e2e.kube import eventually
from e2e.objects import node, pod_spec, vcjob
from e2e.release import CHART, webhooks_address
from tests.kueue.objects import cluster_queue, flavor, obj

V1BETA1 = {"apiVersion": "kueue.x-k8s.io/v1beta1"}


@pytest.fixture
def plane(binaries):
    """One for each test, since they change CRDs."""
    with ControlPlane() as plane:
        plane.start_controllers()
        plane.start_default_scheduler()
        plane.start_kubelet()
        plane.kube.apply(node("n1", cpu=64))
        yield plane


@pytest.fixture
def conversion(plane, tmp_path):
    """Installs Volcano and Kueue 0.15 with a ClusterQueue, and is Kueue's conversion webhook."""
    with peers.ConversionWebhook(plane) as webhook:
        peers.install(plane, tmp_path, "volcano", peers.volcano())
        peers.install(plane, tmp_path, "kueue", peers.kueue(webhook, "v1beta1"))
        queue = cluster_queue("team", 1) | V1BETA1
        queue["spec"]["cohort"] = "all"
        eventually(lambda: plane.kube.apply(flavor() | V1BETA1, queue) is None)
        yield webhook


def chart_on_a_free_port(plane):
    """A copy of the chart, since the scripts take no values and the API server will call the webhooks' port."""
    if not (chart := plane.folder / "chart").exists():
        values = shutil.copytree(CHART, chart) / "values.yaml"
        values.write_text(values.read_text().replace("port: 9443", f"port: {free_port()}"))
    return chart


def migrate(plane, folder, *flags):
    options = ("--image=pumice:test", f"--chart={chart_on_a_free_port(plane)}", f"--save={folder}", "-o", "json")
    return json.loads(plane.run("pumice", "migrate", *options, *flags).stdout)


def run_script(plane, script):
    path = f"{Path(program('kubectl')).parent}:{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, "KUBECONFIG": str(plane.kubeconfig), "KUBECACHEDIR": str(plane.folder / "cache")}
    done = subprocess.run(["sh", script], env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr


def arguments(kube):
    return kube.get("deployments", "pumice", "pumice-system")["spec"]["template"]["spec"]["containers"][0]["args"]


def start_pumice(plane, account):
    """As its pod would run."""
    container = Container(plane, account, "pumice-system")
    container.mount_token(plane.run("kubectl", "create", "token", "pumice", "-n", "pumice-system").stdout)
    loopback = [f"--{flag}-address=127.0.0.1:{free_port()}" for flag in ("healthz", "listen")]
    loopback.append("--webhook-address={}:{}".format(*webhooks_address(plane.kube)))
    return container.start(*arguments(plane.kube), *loopback, confined=False)


def installation(kube):
    """All that the switch changes."""
    kinds = ("customresourcedefinitions", "deployments", "validatingwebhookconfigurations", "apiservices")
    objects = (each for kind in kinds for each in kube.list(kind))
    return {(each["metadata"]["name"]): each.get("spec") or each["webhooks"] for each in objects}


def releases(plane):
    return set(plane.run("helm", "list", "-A", "-q").stdout.split())


def job(name, namespace):
    metadata = {"name": name, "namespace": namespace, "labels": {"kueue.x-k8s.io/queue-name": "team"}}
    pod = pod_spec(restartPolicy="Never", schedulerName="default-scheduler")
    pod["containers"][0]["resources"] = {"requests": {"cpu": "1"}}
    spec = {"suspend": True, "template": {"spec": pod}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def test_both_at_once_and_back(plane, kube, conversion, tmp_path):
    before = installation(kube)
    early = ("install", "pumice", CHART, "-n", "pumice-system", "-f", CHART / "setups/replace-both.yaml")
    assert "pumice migrate" in plane.run("helm", *early, check=False).stderr
    plan = migrate(plane, tmp_path / "plan")
    assert installation(kube) == before
    warnings = [each["message"] for each in plan["findings"] if each["severity"] == "warning"]
    assert ["render" in warnings[0], "v1beta2" in warnings[1]] == [True] * len(warnings)

    run_script(plane, tmp_path / "plan/switch.sh")
    conversion.up = False
    scheduler = start_pumice(plane, tmp_path / "account")
    local = obj("LocalQueue", "team", clusterQueue="team") | V1BETA1
    local["metadata"]["namespace"] = "team"
    train = vcjob("train", {"worker": 2}, schedulerName="volcano")
    train["spec"]["tasks"][0]["template"]["spec"]["schedulerName"] = "volcano"
    kube.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team"}}, local, job("first", "team"), train
    )
    eventually(lambda: kube.bound("first") and len(kube.bound("train")) == 2)
    kube.apply(job("second", "team"))
    eventually(lambda: "job-second" in plane.run("kubectl", "get", "workloads", "-A").stdout)
    assert kube.get("jobs", "second", "team")["spec"]["suspend"]
    kube.delete("jobs", "first", "team")
    eventually(lambda: kube.bound("second"))
    kube.delete("namespaces", "team")
    eventually(lambda: "team" not in kube.names("namespaces"), timeout=60)
    assert migrate(plane, tmp_path / "again")["switch"] == []

    scheduler.terminate()
    assert scheduler.wait(20) == 0 and "forbidden: User" not in scheduler.log()
    run_script(plane, tmp_path / "plan/back.sh")
    conversion.up = True
    eventually(lambda: installation(kube) == before)
    queue = plane.run("kubectl", "get", "clusterqueue", "team", "-o", "jsonpath={.spec.cohortName}").stdout
    assert (queue, releases(plane), len(kube.bound("train"))) == ("all", {"volcano", "kueue"}, 2)

    kube.patch("deployments", "kueue-controller-manager", {"spec": {"replicas": 0}}, "kueue-system")
    by_hand = (*early[:-1], CHART / "setups/replace-kueue.yaml")
    assert "need its conversion webhook" in plane.run("helm", *by_hand, check=False).stderr


def test_one_after_the_other_and_for_good(plane, kube, conversion, tmp_path):
    peers.install(plane, tmp_path, "kueue", peers.kueue(conversion, "v1beta2"))  # The ClusterQueue stays in v1beta1.
    migrate(plane, tmp_path / "first", "--replace=vc-scheduler")
    run_script(plane, tmp_path / "first/switch.sh")
    only_scheduling = arguments(kube)
    assert not [each for each in only_scheduling if each.startswith("--controllers")]

    migrate(plane, tmp_path / "second", "--replace=volcano")
    run_script(plane, tmp_path / "second/switch.sh")
    assert "--controllers=volcano" in arguments(kube)
    run_script(plane, tmp_path / "second/back.sh")
    assert arguments(kube) == only_scheduling
    assert kube.get("deployments", "volcano-controllers", "volcano-system")["spec"]["replicas"] == 1

    migrate(plane, tmp_path / "third")
    run_script(plane, tmp_path / "third/switch.sh")
    conversion.up = False
    conf = yaml.safe_load(kube.get("configmaps", "pumice", "pumice-system")["data"]["scheduler.conf"])
    assert conf["tiers"] == yaml.safe_load(peers.VOLCANO_CONF)["tiers"]
    assert conf["configurations"][0]["arguments"]["fairSharing"] == {"preemptionStrategies": ["LessThanInitialShare"]}

    crds = kube.names("customresourcedefinitions")
    run_script(plane, tmp_path / "third/retire.sh")
    assert (releases(plane), kube.names("deployments")) == ({"pumice"}, {"pumice"})
    assert kube.names("customresourcedefinitions") == crds
    assert kube.names("validatingwebhookconfigurations") == {"pumice-webhooks.pumice-system"}
    assert {name for name in kube.names("clusterroles") if name.startswith("kueue")} == {"kueue-job-editor-role"}
    assert kube.get("clusterqueues", "team")["spec"]["cohortName"] == "all"
