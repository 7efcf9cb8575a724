"""The admission webhooks, called by the real API server as the chart's own configurations tell it to.

The tests share one release. $E2E_BURST sets the number of pods in the burst.
"""

import base64
import itertools
import json
import os
import signal
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3
import yaml

from e2e import objects
from e2e.controlplane import ControlPlane, load_crds
from e2e.kube import Refused, eventually
from e2e.release import CHART, NAMESPACE, WEBHOOKS, Release, children
from e2e.test_kueue_jobs import RAY_JOB_CRD
from pumice.loading import load_conf
from pumice.manifests.pod_status import is_live
from pumice.manifests.store import Store
from pumice.simulator import DEFAULT
from pumice.webhooks.rules import Webhooks
from tests.integrations.objects import V2, K, flavor, job, obj, pod, queues, ray_job, replicated, template
from tests.integrations.test_topology_assignments import HOST, INDEX, train

CONFIGURATION = f"{WEBHOOKS}.{NAMESPACE}"
THEIRS = "default-scheduler"
GATE = [{"name": f"{K}admission"}]
PLUGIN = """
from pumice.api.job_kinds import JobKind, Kind, PodSet, hookimpl

class Render(JobKind):
    kind = Kind("example.org", "Render", "renders")
    suspend = ("spec", "paused")

    def pod_sets(self, job):
        return [PodSet("frames", ("spec", "template"))]

RENDER = Render()

@hookimpl
def job_kinds():
    return [RENDER]
"""
RENDER_CRD = RAY_JOB_CRD.replace("ray.io", "example.org").replace("rayjobs", "renders").replace("RayJob", "Render")


@pytest.fixture(scope="module")
def shared_plane(binaries):
    with ControlPlane() as plane:
        plane.install_crds([*load_crds(), *map(yaml.safe_load, (RAY_JOB_CRD, RENDER_CRD))])
        plane.start_controllers()
        plane.start_default_scheduler()
        plane.start_kubelet()
        plane.kube.create_all(objects.node(f"n{number}", 64, labels={"pool": "spot"}) for number in range(5))
        yield plane


@pytest.fixture(scope="module")
def release(shared_plane, tmp_path_factory):
    folder = tmp_path_factory.mktemp("webhooks")
    (folder / "render.py").write_text(PLUGIN)
    rules = [{"apiGroups": ["example.org"], "resources": ["renders", "renders/finalizers"], "verbs": ["*"]}]
    flags = [f"--plugins-dir={folder}"]
    with Release(shared_plane, folder) as release:
        release.install(f"--set-json=plugins.rules={json.dumps(rules)}", f"--set-json=extraArgs={json.dumps(flags)}")
        yield release


@pytest.fixture
def plane(shared_plane, release):
    """With a replica that answers. Nothing is swept, so each test has names of its own."""
    if not release.endpoints:
        release.start_replica()
        eventually(lambda: is_called(shared_plane.kube))
    return shared_plane


def dry_run(kube, manifest):
    return kube.call("POST", f"{kube._path_of(manifest)}?dryRun=All", manifest)


def is_called(kube):
    """Whether the API server has taken in what Pumice wrote to the configurations."""
    invalid = ray_job("probe", shutdownAfterJobFinishes=False)
    return "shutdownAfterJobFinishes" in refusal(kube, invalid) and not refusal(kube, pod("probe"))


def refusal(kube, manifest):
    try:
        dry_run(kube, manifest)
    except Refused as error:
        return str(error)
    return ""


def in_namespace(name, manifest):
    return manifest | {"metadata": manifest["metadata"] | {"namespace": name}}


def in_queue(name, manifest):
    manifest["metadata"]["labels"][f"{K}queue-name"] = name
    return manifest


def plain_pod(name):
    return obj("v1", "Pod", name, **template(scheduler=THEIRS)["spec"])


def test_pods_of_another_scheduler_wait_and_get_their_flavor_before_the_gate_comes_off(kube):
    spot = {"key": "spot", "operator": "Exists"}
    kube.apply(flavor("spot", nodeLabels={"pool": "spot"}, tolerations=[spot]), *queues("web", 3, "spot"))
    kube.apply(in_queue("web", replicated("StatefulSet", "db", 2, scheduler=THEIRS)))
    eventually(lambda: len(kube.bound("db")) == 2)
    kube.apply(in_queue("web", replicated("Deployment", "web", 3, scheduler=THEIRS)))
    eventually(lambda: kube.get("clusterqueues", "web")["status"]["pendingWorkloads"] == 2 and kube.bound("web"))
    specs = [each["spec"] for each in kube.list("pods", labels="app=web")]
    [running] = (spec for spec in specs if spec.get("schedulingGates") != GATE)
    assert running["nodeSelector"] == {"pool": "spot"} and spot in running["tolerations"]
    kube.delete("statefulsets", "db")
    eventually(lambda: len(kube.bound("web")) == 3)


def test_kube_scheduler_binds_each_rank_to_its_place_also_after_a_node_has_failed(kube):
    def node(name):
        return objects.node(name, 1, labels={"pool": "racks", "rack": name[0]})

    def by_rank():
        pods = (each for each in kube.list("pods", labels="job-name=ranked") if is_live(each))
        return {each["metadata"]["labels"][INDEX]: each["spec"].get("nodeName") for each in pods}

    topology = obj(V2, "Topology", "racks", levels=[{"nodeLabel": "rack"}, {"nodeLabel": HOST}])
    kube.apply(*map(node, ("a1", "b1", "b2")), topology)
    kube.apply(flavor("racks", nodeLabels={"pool": "racks"}, topologyName="racks"), *queues("racks", 9, "racks"))
    kube.apply(in_queue("racks", train(2, 1, "ranked", required_topology="rack")))
    eventually(lambda: by_rank() == {"0": "b1", "1": "b2"})
    kube.apply(node("b3"))
    kube.patch("nodes", "b1", {"spec": {"unschedulable": True}})
    kube.delete("pods", next(name for name, on in kube.bound("ranked").items() if on == "b1"))
    eventually(lambda: by_rank() == {"0": "b3", "1": "b2"}, timeout=60)
    assert not kube.events("UpdateRefused") and not kube.events("EvictedDueToNodeFailures")


def test_an_elastic_job_grows_onto_further_places(kube):
    def places():
        return sorted(each["spec"].get("nodeSelector", {}).get(HOST, "") for each in kube.list("pods", labels=label))

    label, topology = "job-name=grows", obj(V2, "Topology", "flat", levels=[{"nodeLabel": HOST}])
    kube.apply(*(objects.node(name, 1, labels={"pool": "flat"}) for name in ("f1", "f2")), topology)
    kube.apply(flavor("flat", nodeLabels={"pool": "flat"}, topologyName="flat"), *queues("flat", 9, "flat"))
    kube.apply(job("grows", queue="flat", annotations={f"{K}elastic-job": "true"}, pod={"scheduler": THEIRS}))
    [first] = eventually(lambda: kube.bound("grows"))
    kube.patch("jobs", "grows", {"spec": {"parallelism": 2}})
    eventually(lambda: len(kube.bound("grows")) == 2)
    assert first in kube.bound("grows") and places() == ["f1", "f2"]


def test_jobs_of_every_kind_are_suspended_and_a_dry_run_leaves_nothing(kube):
    render = obj("example.org/v1", "Render", "dry", {f"{K}queue-name": "team"}, template=template())
    assert dry_run(kube, job("dry", suspend=False))["spec"]["suspend"]
    assert dry_run(kube, ray_job("dry", suspend=False))["spec"]["suspend"]
    assert dry_run(kube, render)["spec"]["paused"]
    assert not dry_run(kube, job("dry", queue=None, suspend=False))["spec"]["suspend"]
    assert not [name for name in kube.names("workloads") | kube.names("jobs") if "dry" in name]


def test_a_default_queue_takes_unlabelled_work_but_not_a_jobs_pods(kube):
    default = in_namespace("lab", obj(V2, "LocalQueue", "default", clusterQueue="lab"))
    kube.apply(obj("v1", "Namespace", "lab"), flavor(), queues("lab", 2)[0], default)
    eventually(lambda: dry_run(kube, in_namespace("lab", plain_pod("shell")))["spec"]["schedulingGates"] == GATE)
    kube.create(in_namespace("lab", job("train", 2, queue=None, suspend=False, pod={"scheduler": THEIRS})))
    eventually(lambda: len(kube.bound("train")) == 2)
    assert [name[:9] for name in kube.names("workloads", "lab")] == ["job-train"]


def test_kubectl_prints_every_error_with_its_field(plane):
    def errors(manifest):
        done = plane.run("kubectl", "apply", "-f", "-", input=json.dumps(manifest), check=False)
        assert done.returncode == 1
        return [line.split(": ")[0].removeprefix("* ") for line in done.stderr.splitlines()[1:]]

    assert errors(objects.vcjob("bad", {"Worker": 1}, minAvailable=2, queue="nowhere")) == [
        "spec.tasks[0].name",
        "spec.minAvailable",
        "spec.queue",
    ]
    queue = queues("bad", preemption={"borrowWithinCohort": {"policy": "LowerPriority"}})[0]
    queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["lendingLimit"] = 1
    assert errors(queue) == ["spec.resourceGroups[0].flavors[0].resources[0].lendingLimit", "spec.preemption"]


def test_a_volcano_job_gets_its_defaults_and_can_only_be_resized(kube):
    resource = "jobs.batch.volcano.sh"
    kube.apply(objects.queue("eng"), objects.queue("vision", parent="eng"))
    kube.apply(objects.vcjob("mpi", {"master": 1, "worker": 2}, queue="vision", plugins={"mpi": []}))
    spec = kube.get(resource, "mpi")["spec"]
    assert (spec["minAvailable"], spec["schedulerName"], set(spec["plugins"])) == (3, "volcano", {"mpi", "ssh", "svc"})
    eventually(lambda: len(kube.bound("mpi")) == 3)
    kube.apply(objects.vcjob("mpi", {"master": 1, "worker": 1}, queue="vision", plugins={"mpi": []}))
    eventually(lambda: len(kube.bound("mpi")) == 2)
    with pytest.raises(Refused, match=r"spec\.queue: it cannot change"):
        kube.patch(resource, "mpi", {"spec": {"queue": "default"}})
    with pytest.raises(Refused, match="delete the queues below it first: vision"):
        kube.delete("queues", "eng")


def test_a_burst_of_pods_under_kube_scheduler_never_exceeds_its_quota(kube):
    count = int(os.environ.get("E2E_BURST", "100"))
    quota, running, peak, ended = min(count // 5, 200), set(), [0], set()

    def follow():
        for _, each in kube.watch("pods", "spec.nodeName!="):
            if (name := each["metadata"]["name"]).startswith("burst"):
                (ended if each["status"]["phase"] == "Succeeded" else running).add(name)
                peak[0] = max(peak[0], len(running - ended))
                if len(ended) == count:
                    return

    kube.apply(flavor(), *queues("burst", quota))
    threading.Thread(target=follow, daemon=True).start()
    kube.create_all(in_queue("burst", pod(f"burst-{number}", scheduler=THEIRS)) for number in range(count))
    while len(ended) < count:
        eventually(lambda: len(running - ended) >= min(quota, count - len(ended)), timeout=120)
        eventually(
            lambda: not kube.call("GET", "/api/v1/pods?fieldSelector=spec.nodeName!=,status.phase=Pending")["items"]
        )
        for name in (wave := running - ended):
            kube.finish_pod(name)
        eventually(lambda wave=wave: wave <= ended)
    assert peak == [quota]
    eventually(
        lambda: not any(each["metadata"].get("finalizers") for each in kube.list("pods", labels=f"{K}queue-name=burst"))
    )


def test_no_request_is_lost_while_the_certificate_rotates_and_replicas_end(kube, release):
    def stored():
        return base64.b64decode(kube.get("secrets", WEBHOOKS, NAMESPACE)["data"]["tls.crt"]).decode()

    def served(replica):
        return ssl.get_server_certificate(("127.0.0.1", release.replicas[replica]))

    def submit():
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            answers.append(dry_run(kube, pod(f"steady-{number}", scheduler=THEIRS))["spec"].get("schedulingGates"))
            done.wait(0.01)

    def goes_on():
        enough = len(answers) + 10
        eventually(lambda: len(answers) > enough or submitting.done())

    [leader] = (replica for replica in release.replicas if replica.poll() is None)
    standby, last, old = release.start_replica(), release.start_replica(), stored()
    answers, done = [], threading.Event()
    with ThreadPoolExecutor(1) as threads:
        submitting = threads.submit(submit)
        try:
            kube.patch("secrets", WEBHOOKS, {"data": {"tls.key": None}}, NAMESPACE)
            eventually(lambda: old != stored() == served(leader) == served(standby) == served(last), every=0.3)
            goes_on()
            release.kill(leader)
            goes_on()
            standby.terminate()
            goes_on()
            release.endpoints.remove(release.replicas[standby])
            assert standby.wait(30) == 0
            goes_on()
        finally:
            done.set()
    submitting.result()
    assert answers and all(answer == GATE for answer in answers)
    kube.apply(flavor(), *queues("after"), in_queue("after", pod("after", scheduler=THEIRS)))
    eventually(lambda: kube.bound("after"), timeout=60)


def test_replicas_agree_on_a_secret_that_was_deleted(kube, release):
    second = release.start_replica()
    ports = [port for replica, port in release.replicas.items() if replica.poll() is None]
    assert len(ports) > 1
    kube.delete("secrets", WEBHOOKS, NAMESPACE)

    def agree():
        made = [each for each in kube.list("secrets", NAMESPACE) if each["metadata"]["name"] == WEBHOOKS]
        stored = {base64.b64decode(each.get("data", {}).get("tls.crt", "")).decode() for each in made}
        return stored == {ssl.get_server_certificate(("127.0.0.1", port)) for port in ports}

    try:
        eventually(agree, every=0.3)
    finally:
        release.kill(second)
    eventually(lambda: is_called(kube))


def test_a_body_that_is_too_large_or_no_review_is_refused(kube, release):
    trusted = base64.b64decode(kube.get("secrets", WEBHOOKS, NAMESPACE)["data"]["tls.crt"]).decode()
    tls = {"ssl_context": ssl.create_default_context(cadata=trusted), "server_hostname": f"{WEBHOOKS}.{NAMESPACE}.svc"}
    server = urllib3.HTTPSConnectionPool("127.0.0.1", release.endpoints[0], retries=False, **tls)
    no_metadata = json.dumps({"request": {"uid": "1", "kind": {"kind": "Pod"}, "object": {"spec": {}}}})
    bodies = (b" " * 8 * 2**20, b"[", b"{}", no_metadata)
    assert [server.request("POST", "/mutate", body=body).status for body in bodies] == [413, 400, 400, 400]


def test_the_configurations_send_what_is_served_and_survive_an_upgrade(plane, kube):
    def sent(resource):
        rules = (rule for hook in kube.get(resource, CONFIGURATION)["webhooks"] for rule in hook["rules"])
        return {f"{name}.{rule['apiGroups'][0]}".rstrip(".") for rule in rules for name in rule["resources"]}

    plane.run("helm", "upgrade", "pumice", CHART, "-n", NAMESPACE, "--reuse-values")
    rules, plugins = Webhooks(Store(), load_conf(None), DEFAULT).rules, {"renders.example.org"}
    assert sent("mutatingwebhookconfigurations") == {str(kind) for kind in rules if rules[kind].mutate_new} | plugins
    assert sent("validatingwebhookconfigurations") == {*map(str, rules), "workloads/status.kueue.x-k8s.io"} | plugins
    assert is_called(kube)


def test_with_pumice_stopped_only_labelled_work_that_could_start_is_refused(kube, release):
    kube.apply(in_queue("none", replicated("Deployment", "kept", 0)))
    [replica] = (replica for replica in release.replicas if replica.poll() is None)
    release.endpoints.clear()
    os.kill(*children(replica), signal.SIGKILL)
    assert replica.wait(30) == 1 and "the webhooks' process has ended" in replica.log()

    labelled = pod("late", scheduler=THEIRS)
    for allowed in (
        plain_pod("late"),
        job("late", queue=None, suspend=False),
        job("late", suspend=True),
        in_namespace("kube-system", labelled),
        in_namespace(NAMESPACE, labelled),
        queues("late")[0],
        objects.vcjob("late", {"worker": 1}),
    ):
        assert refusal(kube, allowed) == ""
    for refused in (
        labelled,
        job("late", suspend=False),
        ray_job("late", suspend=False),
        replicated("Deployment", "late", 1),
    ):
        assert "queued.pumice.dev" in refusal(kube, refused)
    kube.patch("deployments", "kept", {"metadata": {"annotations": {"note": "edited"}}})
    kube.create(plain_pod("unlabelled"))
    eventually(lambda: kube.bound("unlabelled"))
