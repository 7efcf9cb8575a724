import pytest

from pumice.inspect import snapshot
from pumice.inspect.deployments import ConfAddress, find_running
from pumice.inspect.scheduler import Scheduler
from pumice.model.values import format_time
from tests.integrations.objects import flavor, job, obj, queues, ray_job, replicated, template

SECRET = "hunter2"
CONF = f"""
actions: allocate
tiers: [{{plugins: [{{name: gang}}, {{name: extender, arguments: {{extender.urlPrefix: "http://u:{SECRET}@x.invalid"}}}}]}}]
metrics: {{elasticsearch.password: {SECRET}}}
"""


def leaky(pod):
    probe = {"exec": {"command": [SECRET]}}
    pod["spec"]["containers"][0] |= {"command": [SECRET], "args": [SECRET], "livenessProbe": probe}
    pod["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": SECRET}]
    pod["spec"]["volumes"] = [{"name": "keys", "secret": {"secretName": SECRET}}]
    pod.setdefault("metadata", {})["annotations"] = {"example.org/token": SECRET, "example.org/size": "large"}


@pytest.fixture
def busy(cluster):
    train, web, ray = job("train", 2), replicated("Deployment", "web", 3), ray_job("ray", entrypoint=SECRET)
    volcano = obj(
        "batch.volcano.sh/v1alpha1", "Job", "mpi", schedulerName="pumice", plugins={"ssh": [], "env": [SECRET]}
    )
    volcano["spec"]["tasks"] = [{"name": "worker", "replicas": 2, "template": template()}]
    ray["spec"]["rayClusterSpec"]["headGroupSpec"]["rayStartParams"] = {"redis-password": SECRET}
    train["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] = SECRET
    for holder in (
        train["spec"],
        web["spec"],
        volcano["spec"]["tasks"][0],
        ray["spec"]["rayClusterSpec"]["headGroupSpec"],
    ):
        leaky(holder["template"])
    cluster.node("n1").apply(flavor(), *queues(), train, web, ray, volcano).settle()
    return cluster


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_a_snapshot_has_no_secrets_and_behaves_like_the_cluster(shell, busy, form):
    dump = shell.save(
        busy, {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"k": SECRET}}
    )
    text = shell.run("snapshot", "-f", dump, "-o", form, "--keep-annotation", "example.org/size").stdout
    assert SECRET not in text and "PRIVATE KEY" not in text and "example.org/size" in text
    taken = shell.file(text, name=f"taken.{form}")
    before = shell.json("jobs", "-f", dump)["jobs"]
    assert shell.json("jobs", "-f", taken)["jobs"] == before and len(before) == 4
    (step,) = shell.json("simulate", taken)["steps"]
    assert {key: (each["running"], each["evicted"]) for key, each in step["jobs"].items()} == {
        key: (each["running"], 0) for key, each in before.items()
    }


def test_a_snapshot_carries_the_conf_without_its_passwords(shell):
    objects = snapshot.take([], Scheduler(conf=CONF, conf_source="configmap/ns/scheduler"), 0)
    assert SECRET not in str(objects)
    answer = shell.json("check", "-f", shell.file(*objects))
    assert answer["conf"] == "configmap/ns/scheduler, as in the snapshot"
    assert any("predicates" in each["message"] for each in answer["findings"])


def test_a_conf_that_was_only_found_calls_nobody(shell):
    (header,) = snapshot.take([], Scheduler(conf="actions: allocate"), 0)
    header["data"]["scheduler.conf"] = CONF
    assert "extender is left out" in shell.text("jobs", "-f", shell.file(header))


def test_a_later_version_is_refused(shell):
    (header,) = snapshot.take([], Scheduler(), 0)
    header["metadata"]["annotations"][snapshot.VERSION_KEY] = "2"
    assert "version 2; upgrade Pumice" in shell.text("jobs", "-f", shell.file(header), status=2)


def deployment(image, *args, replicas=1):
    container = {"image": image, "args": args, "volumeMounts": [{"name": "conf", "mountPath": "/etc/scheduler/"}]}
    pod = {"containers": [container], "volumes": [{"name": "conf", "configMap": {"name": "mounted"}}]}
    return {"metadata": {"namespace": "ns"}, "spec": {"replicas": replicas, "template": {"spec": pod}}}


VOLCANO = deployment("volcanosh/vc-scheduler:v1.12", "--scheduler-conf=/etc/scheduler/v.conf", "--scheduler-name=old")
PUMICE = ("pumice:1", "run", "--scheduler-configmap", "sys/pumice", "--scheduler-name", "new")


@pytest.mark.parametrize(
    ("deployments", "name", "address"),
    [
        ([deployment("nginx", "run"), VOLCANO], "old", ConfAddress("ns", "mounted", "v.conf")),
        ([VOLCANO, deployment(*PUMICE)], "new", ConfAddress("sys", "pumice", last_good="pumice-last-good")),
        (
            [deployment("pumice:1", "run", "--scheduler-conf=/etc/scheduler/v.conf", "--scheduler-name=new")],
            "new",
            ConfAddress("ns", "mounted", "v.conf", "new-last-good"),
        ),
        ([VOLCANO, deployment(*PUMICE, replicas=0)], "old", ConfAddress("ns", "mounted", "v.conf")),
    ],
)
def test_finding_the_running_scheduler(deployments, name, address):
    assert find_running(deployments) == (Scheduler(names=(name,)), address)


def test_cleaning_a_dump_leaves_out_what_no_scheduler_reads(shell):
    ray = ray_job("ray", metadata={"token": SECRET})
    ray["metadata"]["annotations"] = {"notvolcano.sh/token": SECRET, "scheduling.volcano.sh/queue-name": "kept"}
    probe = obj("v1", "Event", "probe") | {"reason": "Unhealthy", "message": SECRET}
    del probe["spec"]
    text = shell.run("snapshot", "-f", shell.file(ray, probe, obj("example.org/v1", "Vault", "v", type=SECRET))).stdout
    assert SECRET not in text and "queue-name: kept" in text


def test_an_empty_snapshot_is_not_taken_for_an_idle_cluster(shell):
    assert "holds no objects" in shell.text("jobs", "-f", shell.file(""))


@pytest.mark.parametrize(("names", "unserved"), [("pumice", True), ("pumice volcano", False)])
def test_a_pod_whose_scheduler_does_not_run_is_not_blamed_on_the_nodes(shell, cluster, names, unserved):
    cluster.node("n1", cpu=1).settle()
    waiting = {"apiVersion": "v1", "kind": "Pod", "spec": template()["spec"] | {"schedulerName": "volcano"}}
    waiting["metadata"] = {"name": "train", "uid": "train", "creationTimestamp": format_time(cluster.now)}
    header = snapshot.take([], Scheduler(names=tuple(names.split())), cluster.now + 60)
    saved = shell.save(cluster, *header, waiting)
    cause = shell.json("explain", "train", "-f", saved)["cause"]
    assert (cause and cause["code"]) == ("NoScheduler" if unserved else None)
    for command in ("jobs", "check"):
        assert ("--scheduler-name=volcano" in shell.text(command, "-f", saved)) == unserved


def test_a_new_bare_pod_lands_in_the_snapshots_default_queue(shell):
    queue = obj("scheduling.volcano.sh/v1beta1", "Queue", "shared")
    taken = shell.file(*snapshot.take([queue], Scheduler(default_queue="shared"), 0))
    plain = obj("v1", "Pod", "plain", **template()["spec"])
    named = obj("v1", "Pod", "named", None, {"scheduling.volcano.sh/queue-name": "default"}, **template()["spec"])
    jobs = shell.json("simulate", taken, shell.file(plain, named))["steps"][-1]["jobs"]
    assert {key: each["queue"] for key, each in jobs.items()} == {"default/plain": "shared", "default/named": "default"}
