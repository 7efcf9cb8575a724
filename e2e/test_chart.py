"""The chart on the real API server. No kubelet runs its pod, so the tests do, with its arguments and its token."""

import base64
import itertools
import json
import subprocess
from datetime import UTC, datetime, timedelta
from importlib.metadata import entry_points, version

import pytest
import yaml

from e2e.binaries import program
from e2e.container import project
from e2e.controlplane import ROOT, ControlPlane, free_port
from e2e.kube import eventually
from e2e.objects import gang, node, pod_spec, priority_class, vcjob
from e2e.release import CHART, NAMESPACE, WEBHOOKS, Release
from e2e.scraping import scrape
from e2e.test_kueue_jobs import RAY_JOB_CRD
from pumice.cluster.certificates import KeyPair
from pumice.engine import Engine
from pumice.loading import load_conf
from pumice.manifests.kinds import EVENT, VOLCANO_JOB
from pumice.options import Options


@pytest.fixture(scope="module")
def shared_plane(binaries):
    """One without CRDs, so that the chart brings them."""
    with ControlPlane() as plane:
        plane.start_kubelet()
        strict = {"pod-security.kubernetes.io/enforce": "restricted"}
        for name in (NAMESPACE, "volcano-system", "kueue-system"):
            plane.kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": strict}})
        yield plane


@pytest.fixture
def install(plane, kube, tmp_path):
    """Installs the chart, and starts what its Deployment would."""

    def start(*helm_flags, flags=()):
        release.install(*helm_flags)
        template = kube.get("deployments", "pumice", NAMESPACE)["spec"]["template"]
        pod = {"metadata": {"name": "admitted"}, "spec": template["spec"]}
        kube.call("POST", f"/api/v1/namespaces/{NAMESPACE}/pods?dryRun=All", pod)
        return release.start_replica(*flags)

    with Release(plane, tmp_path) as release:
        yield start


def helm_template(*flags):
    command = [program("helm"), "template", "pumice", CHART, *flags]
    return subprocess.run(command, capture_output=True, text=True)


def render(*flags):
    """The chart's objects by kind, the last of each, and by kind and name."""
    done = helm_template(*flags)
    assert done.returncode == 0, done.stderr
    objects = filter(None, yaml.load_all(done.stdout, yaml.CSafeLoader))
    return {key: obj for obj in objects for key in (obj["kind"], (obj["kind"], obj["metadata"]["name"]))}


def admit_a_job(kube):
    kueue = "kueue.x-k8s.io/v1beta2"
    quota = [{"name": "cpu", "nominalQuota": 1}, {"name": "memory", "nominalQuota": "1Gi"}]
    group = {"coveredResources": ["cpu", "memory"], "flavors": [{"name": "any", "resources": quota}]}
    for kind, name, spec in [
        ("ResourceFlavor", "any", {}),
        ("ClusterQueue", "team", {"namespaceSelector": {}, "resourceGroups": [group]}),
        ("LocalQueue", "team", {"clusterQueue": "team"}),
    ]:
        kube.create({"apiVersion": kueue, "kind": kind, "metadata": {"name": name}, "spec": spec})
    metadata = {"name": "queued", "labels": {"kueue.x-k8s.io/queue-name": "team"}}
    spec = {"suspend": True, "template": {"spec": pod_spec(restartPolicy="Never")}}
    kube.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
    eventually(lambda: not kube.get("jobs", "queued")["spec"]["suspend"])
    eventually(lambda: kube.get("clusterqueues", "team")["status"]["admittedWorkloads"] == 1)


def preempt_a_gang(kube, **spec):
    kube.apply(node("n2", gpu=2), priority_class("high", 100), *gang("low", 2, gpu=1, **spec))
    eventually(lambda: len(kube.bound("low")) == 2)
    kube.apply(*gang("high", 2, priority_class="high", gpu=1, **spec))
    eventually(lambda: len(kube.bound("high")) == 2 and kube.events("Evict"))


def test_standalone_and_its_uninstall(plane, kube, install):
    scheduler = install()
    eventually(lambda: kube.names("queues") == {"default", "root"})
    template = {"spec": pod_spec(restartPolicy="Never", schedulerName="volcano")}
    task = {"name": "worker", "replicas": 2, "template": template}
    spec = {"schedulerName": "volcano", "plugins": {"ssh": [], "svc": []}, "tasks": [task]}
    kube.apply(
        node("n1"), {"apiVersion": VOLCANO_JOB.api_version(), "kind": "Job", "metadata": {"name": "mpi"}, "spec": spec}
    )
    eventually(lambda: kube.get(str(VOLCANO_JOB), "mpi")["status"]["state"]["phase"] == "Running")
    preempt_a_gang(kube)
    admit_a_job(kube)
    kube.patch("configmaps", "pumice", {"data": {"scheduler.conf": "actions: allocate"}}, NAMESPACE)
    eventually(lambda: kube.events("ConfReloaded", "pumice"))
    scheduler.terminate()
    assert scheduler.wait(20) == 0

    crds = kube.names("customresourcedefinitions")
    plane.run("helm", "uninstall", "pumice", "-n", NAMESPACE)
    assert kube.names("deployments") == kube.names("configmaps", NAMESPACE) == set()
    assert kube.names("customresourcedefinitions") == crds
    assert (kube.names(str(VOLCANO_JOB)), kube.names("clusterqueues"), len(kube.bound("mpi"))) == ({"mpi"}, {"team"}, 2)


def test_the_commands_answer_from_the_conf_that_the_scheduler_uses(plane, kube, install):
    def write(text):
        kube.patch("configmaps", "pumice", {"data": {"scheduler.conf": text}}, NAMESPACE)

    def stored():
        return kube.get("configmaps", "pumice-last-good", NAMESPACE)["data"]

    def ask(command):
        done = plane.run("pumice", command, "-o", "json", check=False)
        return done.returncode, json.loads(done.stdout), done.stderr

    scheduler = install()
    kube.apply(node("n1", cpu=1), *gang("wide", 2))
    good = eventually(stored)["scheduler.conf"]
    write(good.replace("name: gang", "name: gnag"))
    eventually(lambda: stored()["rejected-because"])
    plane.run(
        "helm",
        "upgrade",
        "pumice",
        CHART,
        "-n",
        NAMESPACE,
        "--reuse-values",
        "--set",
        "conf=actions: alocate",
        "--force-conflicts",
    )
    eventually(lambda: "did you mean 'allocate'" in stored()["rejected-because"])
    assert stored()["scheduler.conf"] == good
    scheduler.end()

    status, answer, _ = ask("check")
    [finding] = (each for each in answer["findings"] if each["code"] == "InvalidConf")
    assert (status, finding["severity"]) == (1, "error") and "did you mean 'allocate'" in finding["message"]
    status, answer, warnings = ask("jobs")
    assert (status, answer["conf"]) == (0, f"configmap/{NAMESPACE}/pumice-last-good")
    assert "Insufficient cpu" in answer["jobs"]["default/wide"]["reason"] and "rejects its latest conf" in warnings

    write("actions: enqueue")
    _, answer, warnings = ask("jobs")
    assert answer["conf"].endswith("-last-good") and "has not yet accepted" in warnings
    write(good)
    assert ask("jobs")[1]["conf"] == f"configmap/{NAMESPACE}/pumice"


def test_a_conf_that_was_never_good_is_not_answered_from(plane, install):
    assert install("--set", "conf=actions: alocate").wait(60) == 2
    done = plane.run("pumice", "check", check=False)
    assert done.returncode == 2 and "the scheduler rejects its conf and has no good one" in done.stderr


def test_metrics_are_for_the_named_readers_only(plane, install):
    def token_of(name):
        plane.run("kubectl", "create", "serviceaccount", name)
        return plane.run("kubectl", "create", "token", name).stdout.strip()

    tokens, port = [token_of("prometheus"), token_of("tenant"), None], free_port()
    install("--set", "metrics.readers={default/prometheus}", flags=[f"--listen-address=127.0.0.1:{port}"])
    assert eventually(lambda: [scrape(port, token).status for token in tokens]) == [200, 403, 401]


@pytest.mark.parametrize(
    ("values", "flags", "tls"),
    [
        ("metrics.port=8443", ["--metrics-secure"], {"insecureSkipVerify": True}),
        ("metrics.insecure=true", [], None),
        (
            "metrics.certificateSecret=tls",
            ["--metrics-secure", "--metrics-cert-dir=/metrics-tls"],
            {"serverName": f"pumice.{NAMESPACE}.svc", "ca": {"secret": {"name": "tls", "key": "ca.crt"}}},
        ),
    ],
)
def test_prometheus_is_told_how_metrics_are_served(kube, values, flags, tls):
    objects = render("-n", NAMESPACE, "--set", f"metrics.serviceMonitor.enabled=true,{values}")
    path = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments?dryRun=All"
    [container] = kube.call("POST", path, objects["Deployment"])["spec"]["template"]["spec"]["containers"]
    [endpoint] = objects["ServiceMonitor"]["spec"]["endpoints"]
    assert [arg for arg in container["args"] if arg.startswith("--metrics")] == flags
    assert (endpoint.get("tlsConfig"), "bearerTokenFile" in endpoint) == (tls, bool(tls))
    scheme = objects["Service", "pumice"]["metadata"]["annotations"]["prometheus.io/scheme"]
    assert scheme == endpoint.get("scheme", "http") == ("https" if tls else "http")


def test_a_namespaces_users_submit_and_read_their_jobs(plane, kube):
    def may(user, verb, resource, namespace="default"):
        plural, _, group = resource.partition(".")
        group, _, subresource = group.partition("/")
        what = {"verb": verb, "group": group, "resource": plural, "subresource": subresource, "namespace": namespace}
        review = {"spec": {"user": user, "resourceAttributes": what}}
        return kube.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]

    everyone, editors = ["view", "edit", "admin"], ["edit", "admin"]
    expected = {
        ("list", "jobs.batch.volcano.sh"): everyone,
        ("watch", "podgroups.scheduling.volcano.sh"): everyone,
        ("get", "workloads.kueue.x-k8s.io"): everyone,
        ("list", "localqueues.kueue.x-k8s.io"): everyone,
        ("list", "rayjobs.ray.io"): everyone,
        ("create", "jobs.batch.volcano.sh"): editors,
        ("delete", "podgroups.scheduling.volcano.sh"): editors,
        ("patch", "jobs.batch.volcano.sh/status"): [],
        ("create", "commands.bus.volcano.sh"): [],
        ("patch", "workloads.kueue.x-k8s.io"): [],
        ("create", "localqueues.kueue.x-k8s.io"): [],
        ("list", "workloads.kueue.x-k8s.io", "kueue-system"): [],
        ("list", "clusterqueues.kueue.x-k8s.io", ""): [],
    }

    def as_expected():
        assert {right: [role for role in everyone if may(role, *right)] for right in expected} == expected
        return True

    aggregation = plane.start_controllers("clusterrole-aggregation")
    plane.run("helm", "install", "pumice", CHART, "-n", NAMESPACE, "--set", "webhooks.enabled=false")
    try:
        for role in everyone:
            plane.run("kubectl", "create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")
        eventually(as_expected, timeout=60, every=0.5)
        job = json.dumps(vcjob("mine", {"worker": 1}))
        plane.run("kubectl", "apply", "--as=edit", "-f", "-", input=job)
        assert (
            "mine" in plane.run("kubectl", "get", "--as=view", "jobs.batch.volcano.sh,workloads.kueue.x-k8s.io").stdout
        )
    finally:
        aggregation.end()
        plane.run("helm", "uninstall", "pumice", "-n", NAMESPACE)


def test_users_may_view_every_kind_of_job_that_gets_a_workload(binaries):
    rules = render("-n", NAMESPACE)["ClusterRole", f"{NAMESPACE}:pumice:view"]["rules"]
    viewed = {kind for rule in rules for kind in itertools.product(rule["apiGroups"], rule["resources"])}
    patched = {(group, resource) for group, resource, verb in needed(["kueue"]) - needed([]) if verb == "patch"}
    jobs = {kind for kind in patched if kind[0] not in ("", "apps", "batch", "kueue.x-k8s.io")}
    assert ("ray.io", "rayjobs") in jobs and jobs <= viewed


def test_crds_that_are_someone_elses_are_left_alone(plane, kube):
    plane.run("kubectl", "apply", "--server-side", "--force-conflicts", "-f", ROOT / "deploy/crds")
    name, theirs = "queues.scheduling.volcano.sh", {"meta.helm.sh/release-name": "volcano"}
    before = kube.patch("customresourcedefinitions", name, {"metadata": {"annotations": theirs}})
    plane.run("helm", "install", "pumice", CHART, "-n", NAMESPACE)
    plane.run("helm", "uninstall", "pumice", "-n", NAMESPACE)
    assert kube.get("customresourcedefinitions", name)["metadata"]["annotations"] == before["metadata"]["annotations"]


def test_without_a_cluster_to_look_at_no_crd_is_rendered(binaries):
    assert "CustomResourceDefinition" not in render()


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ([], ["pumice", "volcano"]),
        (["-f", CHART / "setups/replace-both.yaml"], ["pumice", "volcano"]),
        (["--set", "controllers.volcano=false"], ["pumice"]),
        (["--set", "schedulerNames={batch}"], ["batch"]),
    ],
)
def test_volcanos_name_is_served_where_no_volcano_runs(binaries, flags, names):
    args = render(*flags)["Deployment"]["spec"]["template"]["spec"]["containers"][0]["args"]
    assert [arg.partition("=")[2] for arg in args if arg.startswith("--scheduler-name=")] == names


def test_in_place_of_vc_scheduler_with_a_mounted_plugin(plane, kube, install, tmp_path):
    plane.run("kubectl", "apply", "--server-side", "--force-conflicts", "-f", ROOT / "deploy/crds")
    conf = ROOT / "conf/default.conf"
    name, text = "volcano-scheduler-configmap", f"--from-file=volcano-scheduler.conf={conf}"
    plane.run("kubectl", "create", "configmap", name, "-n", "volcano-system", text)
    values = ["-f", CHART / "setups/replace-vc-scheduler.yaml", "--set", r"plugins.files.mine\.py=MINE = True"]
    install(*values, flags=[f"--plugins-dir={tmp_path}"])
    preempt_a_gang(kube, schedulerName="volcano")
    assert kube.get("leases", "volcano", "volcano-system")["spec"]["holderIdentity"]
    stored = eventually(lambda: kube.get("configmaps", f"{name}-last-good", "volcano-system"))
    assert stored["data"] == {"scheduler.conf": conf.read_text()}

    spec = kube.get("deployments", "pumice", NAMESPACE)["spec"]["template"]["spec"]
    [_, volume], [_, mount] = spec["volumes"], spec["containers"][0]["volumeMounts"]
    assert kube.get("configmaps", volume["configMap"]["name"], NAMESPACE)["data"] == {"mine.py": "MINE = True"}
    assert f"--plugins-dir={mount['mountPath']}" in spec["containers"][0]["args"]


def test_in_place_of_kueue(plane, kube, install):
    plane.run("kubectl", "apply", "--server-side", "--force-conflicts", "-f", ROOT / "deploy/crds")
    values, kueue = ("-f", CHART / "setups/replace-kueue.yaml"), ("-n", "kueue-system", "kueue-controller-manager")
    plane.run("kubectl", "create", "deployment", *kueue, "--image=kueue")
    too_early = plane.run("helm", "install", "pumice", CHART, "-n", NAMESPACE, *values, check=False)
    assert "kueue-controller-manager is running" in too_early.stderr
    plane.run("kubectl", "scale", "deployment", *kueue, "--replicas=0")
    install(*values)
    admit_a_job(kube)


def test_the_webhooks_take_their_certificate_from_cert_manager(plane, kube, install, tmp_path):
    """The test plays cert-manager, by what the chart asks of that."""
    crds = (RAY_JOB_CRD.replace("RayJob", kind).replace("rayjob", kind.lower()) for kind in ("Certificate", "Issuer"))
    plane.install_crds([yaml.safe_load(crd.replace("ray.io", "cert-manager.io")) for crd in crds])
    values = ("--set", "webhooks.certManager.enabled=true")
    objects = render("-n", NAMESPACE, *values)
    asked = objects["Certificate", WEBHOOKS]["spec"]
    pair = KeyPair.self_signed(*asked["dnsNames"], datetime.now(UTC), timedelta(days=1))
    project(tmp_path / "tls", {"tls.crt": pair.certificate.decode(), "tls.key": pair.key.decode()})
    install(*values, flags=[f"--webhook-cert-dir={tmp_path}/tls"])
    assert (
        objects["Deployment"]["spec"]["template"]["spec"]["volumes"][-1]["secret"]["secretName"] == asked["secretName"]
    )
    assert ("Issuer", asked["issuerRef"]["name"]) in objects and WEBHOOKS not in kube.names("secrets")

    [found] = kube.list("mutatingwebhookconfigurations")
    assert found["metadata"]["annotations"]["cert-manager.io/inject-ca-from"] == f"{NAMESPACE}/{WEBHOOKS}"
    assert all(hook["rules"] and "caBundle" not in hook["clientConfig"] for hook in found["webhooks"])
    for hook in found["webhooks"]:
        hook["clientConfig"]["caBundle"] = base64.b64encode(pair.certificate).decode()
    kube.patch("mutatingwebhookconfigurations", found["metadata"]["name"], {"webhooks": found["webhooks"]})
    path = "/apis/batch.volcano.sh/v1alpha1/namespaces/default/jobs?dryRun=All"
    eventually(lambda: kube.call("POST", path, vcjob("dry", {"worker": 2}))["spec"]["minAvailable"] == 2)


def needed(controllers):
    """Each (group, resource, verb) that the engine, its controllers or any built-in plugin uses."""
    engine = Engine(load_conf(None), Options(controllers=frozenset(controllers)))
    plugins = [point.load() for point in entry_points(group="pumice.plugins") if point.dist.name == "pumice"]
    watched = [*engine.kinds, *(kind for plugin in plugins for kind in getattr(plugin, "watches", ()))]
    needs = [(kind, verb) for kind in watched for verb in ("list", "watch")]
    needs += [need for user in (*engine.controllers, *plugins) for need in getattr(user, "needs", ())]
    needs += [(EVENT, "create"), (EVENT, "patch")]
    rights = set()
    for kind, need in needs:
        verb, _, subresource = need.partition(" ")
        rights.add((kind.group, f"{kind.plural}/{subresource}".rstrip("/"), verb))
    return rights


@pytest.mark.parametrize("controllers", [[], ["volcano"], ["kueue"]], ids=str)
def test_the_cluster_role_grants_what_is_needed_and_no_more(binaries, controllers):
    values = ",".join(f"controllers.{name}={str(name in controllers).lower()}" for name in ("volcano", "kueue"))
    role = render("--set", values, "-n", NAMESPACE)["ClusterRole", f"{NAMESPACE}:pumice"]
    rules = (itertools.product(rule["apiGroups"], rule["resources"], rule["verbs"]) for rule in role["rules"])
    granted = set(itertools.chain(*rules))
    # Clusters that enforce it ask for this of whoever makes an object that blocks its owner's deletion.
    owners = {right for right in granted if right[1].endswith("/finalizers") and right[2] == "update"}
    node_lock = {("", "nodes", "patch")}  # An admin who turns the lock on adds this right.
    assert granted - owners == needed(controllers) - node_lock


def test_a_sidecar_with_certificates_makes_a_valid_pod(kube, tmp_path):
    mount = {"name": "tls", "mountPath": "/tls"}
    values = {
        "plugins": {"sidecars": [{"name": "plugin", "image": "plugin", "volumeMounts": [mount]}]},
        "extraVolumes": [{"name": "tls", "secret": {"secretName": "plugin"}}],
        "extraVolumeMounts": [mount],
        "extraEnv": [{"name": "REGION", "value": "north"}],
        "podSecurityContext": {"runAsUser": None},
        "podLabels": {"team": "platform"},
        "metrics": {"serviceMonitor": {"enabled": True}},
    }
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(values))
    objects = render("-f", tmp_path / "values.yaml")
    deployment = kube.call("POST", "/apis/apps/v1/namespaces/default/deployments?dryRun=All", objects["Deployment"])
    template = deployment["spec"]["template"]
    main, sidecar = template["spec"]["containers"]
    assert (main["volumeMounts"][-1], main["env"], sidecar["name"]) == (mount, values["extraEnv"], "plugin")
    assert "runAsUser" not in template["spec"]["securityContext"]
    assert template["metadata"]["labels"]["team"] == "platform"
    monitor, service = objects["ServiceMonitor"]["spec"], objects["Service", "pumice"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]


def test_a_conf_from_windows_stays_editable(binaries, tmp_path):
    text = "  actions: allocate\n  tiers: []\n"
    (tmp_path / "conf").write_text(text, "utf-8-sig", newline="\r\n")
    assert render("--set-file", f"conf={tmp_path}/conf")["ConfigMap"]["data"] == {"scheduler.conf": text}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("controllers.vulcano=false", "'vulcano' not allowed"),
        ("conf=x,existingConfigMap=a/b", "conf or existingConfigMap, not both"),
        ("existingConfigMap=b", "NAMESPACE/NAME"),
        ("metrics.readers={prometheus}", "does not match pattern"),
        ("metrics.insecure=true,metrics.certificateSecret=tls", "not both"),
    ],
)
def test_values_that_cannot_work_are_refused(binaries, values, message):
    done = helm_template("--set", values)
    assert (done.returncode, message in done.stderr) == (1, True), done.stderr


def test_the_image_is_built_from_files_that_docker_is_given():
    lines = (ROOT / "deploy/Dockerfile").read_text().splitlines()
    copied = {name for line in lines if line.startswith("COPY") and "--from" not in line for name in line.split()[1:-1]}
    rules = (ROOT / "deploy/Dockerfile.dockerignore").read_text().splitlines()
    assert copied == {rule[1:] for rule in rules if rule.startswith("!")}
    assert [name for name in copied if not (ROOT / name).exists()] == []


def test_the_plain_manifests_are_fresh_and_valid(plane, tmp_path):
    subprocess.run(
        [ROOT / "deploy/render.sh", tmp_path], env={"HELM": program("helm"), "PATH": "/usr/bin:/bin"}, check=True
    )
    kept = {file.name: file.read_text() for file in (ROOT / "deploy/manifests").iterdir()}
    assert kept == {file.name: file.read_text() for file in tmp_path.iterdir()}, "run deploy/render.sh"
    assert f'image: "pumice:{version("pumice")}"' in kept["standalone.yaml"]
    plane.run("kubectl", "apply", "--dry-run=server", "-f", ROOT / "deploy/manifests")
