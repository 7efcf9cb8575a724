"""Running in a pod: its credentials, reloads, probes, metrics and logs."""

import json
import sys

import pytest
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from e2e.container import Container, confinement_refused, project
from e2e.controlplane import free_port
from e2e.kube import eventually
from e2e.objects import gang, node, pod, priority_class, queue

HOLDING = 'actions: "enqueue"\n'
PLACING = 'actions: "enqueue, allocate"\ntiers: [{plugins: [{name: gang}, {name: predicates}, {name: pdb}]}]\n'
MISSPELT = PLACING.replace("gang", "gnag")
WATCHFUL = """
from pumice.api import Kind, hookimpl

class Watchful:
    watches = (Kind("", "LimitRange", "limitranges", ("v1",), True),)

    @hookimpl
    def job_order(self):
        return 0
"""


class Endpoints:
    def __init__(self):
        self._address = f"127.0.0.1:{free_port()}"
        addresses = f"--healthz-address={self._address}", f"--listen-address={self._address}"
        self.flags = ("--enable-healthz=true", "--enable-metrics=true", *addresses)

    def get(self, path):
        try:
            return urllib3.request("GET", f"http://{self._address}{path}", retries=False)
        except urllib3.exceptions.HTTPError as error:
            raise LookupError(path) from error

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").data.decode())
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return [sample.value for sample in samples if labels.items() <= sample.labels.items()][0]  # noqa: RUF015


@pytest.fixture
def endpoints():
    return Endpoints()


@pytest.fixture(params=["mounted file", "ConfigMap"])
def conf(request, kube, tmp_path):
    """The flag that names a conf, and a function that replaces its text."""

    def in_config_map(text):
        metadata = {"name": "conf"}
        kube.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"scheduler.conf": text}})

    if request.param == "ConfigMap":
        return "--scheduler-configmap=default/conf", in_config_map
    return f"--scheduler-conf={tmp_path}/scheduler.conf", lambda text: project(tmp_path, {"scheduler.conf": text})


@pytest.mark.parametrize("confined", [True, False], ids=["confined", "imitated"])
def test_in_a_pod_whose_token_is_replaced(plane, kube, endpoints, tmp_path, confined):
    if confined and confinement_refused():
        pytest.skip(f"no user namespaces: {confinement_refused()}")
    container = Container(plane, tmp_path, namespace="kube-public")
    container.mount_token("expired")
    lease = f"lease-{confined}".lower()
    flags = "--leader-elect", f"--leader-elect-resource-name={lease}", "--resource-sync-timeout=0"
    scheduler = container.start("run", *flags, *endpoints.flags, confined=confined)
    try:
        eventually(lambda: endpoints.metric("pumice_api_requests_total", code="401"))
        container.mount_token(plane.token)
        kube.apply(node("n1"), pod("train"))
        eventually(lambda: kube.bound("train"))
        assert kube.get("leases", lease, "kube-public")["spec"]["holderIdentity"]
        scheduler.terminate()
        assert scheduler.wait(30) == 0
    finally:
        scheduler.end()
        print(scheduler.log())


def test_the_conf_reloads_and_a_bad_one_changes_nothing(kube, pumice, endpoints, conf):
    flag, write = conf
    write(HOLDING)
    kube.apply(node("n1"), *gang("first", 2))
    pumice(flag, *endpoints.flags)
    eventually(lambda: kube.get("podgroups", "first")["status"]["phase"] == "Inqueue")
    assert kube.bound() == {}
    write(PLACING)
    eventually(lambda: len(kube.bound()) == 2)

    write(MISSPELT)
    [event] = eventually(lambda: kube.events("InvalidConf"))
    assert "did you mean 'gang'" in event["message"]
    assert endpoints.metric("pumice_conf_valid") == 0
    kube.apply(pod("second"))
    eventually(lambda: kube.bound("second"))
    write(PLACING)
    eventually(lambda: endpoints.metric("pumice_conf_valid") == 1)


def test_a_restart_on_a_bad_conf_starts_from_the_last_good_one(plane, kube, endpoints, conf, tmp_path):
    def start():
        started.append(container.start("run", flag, *endpoints.flags, confined=False))
        return started[-1]

    def stored():
        [config_map] = (each for each in kube.list("configmaps") if each["metadata"]["name"].endswith("-last-good"))
        assert config_map["metadata"]["annotations"] == {"pumice.dev/last-good-version": "1"}
        return config_map

    (flag, write), started = conf, []
    container = Container(plane, tmp_path / "account")
    container.mount_token(plane.token)
    try:
        write(MISSPELT)
        assert start().wait(60) == 2 and "did you mean 'gang'" in started[0].log()
        write(PLACING)
        start()
        eventually(lambda: stored()["data"] == {"scheduler.conf": PLACING})
        started[-1].end()

        write(MISSPELT)
        kube.apply(node("n1"), pod("train"))
        start()
        eventually(lambda: kube.bound("train"))
        [event] = eventually(lambda: kube.events("InvalidConf"))
        assert "did you mean 'gang'" in event["message"] and endpoints.metric("pumice_conf_valid") == 0
        assert "did you mean 'gang'" in eventually(lambda: stored()["data"]["rejected-because"])
        write(HOLDING)
        eventually(lambda: stored()["data"] == {"scheduler.conf": HOLDING})
        assert endpoints.metric("pumice_conf_valid") == 1
        started[-1].end()

        write(MISSPELT)
        later = {"metadata": {"annotations": {"pumice.dev/last-good-version": "2"}}}
        kube.patch("configmaps", stored()["metadata"]["name"], later)
        assert start().wait(60) == 2 and "in version 2; upgrade Pumice" in started[-1].log()
    finally:
        for process in started:
            process.end()
            print(process.log())


def test_a_conf_without_allocate_gets_a_warning_again_and_again(plane, kube, tmp_path):
    (file := tmp_path / "scheduler.conf").write_text(HOLDING)
    hurried = "from pumice.cluster import conf_keeper as k; k._REPEAT_SECONDS = 0; from pumice.cli import main; main()"
    flags = f"--kubeconfig={plane.kubeconfig}", f"--scheduler-conf={file}"
    scheduler = plane.spawn("pumice", [sys.executable, "-c", hurried, "run", *flags])
    try:
        eventually(lambda: kube.events("NoAllocate")[0]["count"] > 1)
    finally:
        scheduler.end()
    [event] = kube.events("NoAllocate")
    assert event["type"] == "Warning" and kube.names("configmaps", "default") == set()


@pytest.mark.parametrize("refused", ["/limitranges", "/limitranges?watch"])
def test_a_conf_that_needs_a_forbidden_kind_stops_nothing_and_waits_for_the_permission(
    kube, pumice, proxy, endpoints, tmp_path, refused
):
    def write(text):
        kube.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "conf"}, "data": {"a.conf": text}})

    def start():
        flags = "--scheduler-configmap=default/conf", f"--plugins-dir={tmp_path}", *endpoints.flags
        return pumice(*flags, kubeconfig=proxy.kubeconfig)

    def stored():
        return kube.get("configmaps", "conf-last-good")["data"]

    (tmp_path / "watchful.py").write_text(WATCHFUL)
    proxy.rule = lambda request: 403 if refused in request.path else None
    write(PLACING)
    first = start()
    eventually(stored)
    write(watchful := PLACING.replace("pdb", "watchful"))
    assert "no permission to read limitranges" in eventually(lambda: stored()["rejected-because"])
    kube.apply(node("n1"), pod("early"))
    eventually(lambda: kube.bound("early") and endpoints.get("/readyz").status == 200)

    first.end()
    start()
    kube.apply(pod("late"))
    eventually(lambda: kube.bound("late"))
    assert (endpoints.metric("pumice_conf_valid"), stored()["scheduler.conf"]) == (0, PLACING)
    proxy.rule = lambda request: None
    eventually(lambda: stored() == {"scheduler.conf": watchful} and endpoints.metric("pumice_conf_valid") == 1)


def test_ready_only_once_synced(pumice, proxy, endpoints):
    proxy.rule = lambda request: 500 if "/pods?" in request.path else None
    pumice(*endpoints.flags, kubeconfig=proxy.kubeconfig)
    eventually(lambda: b"cannot read pods" in endpoints.get("/readyz").data)
    assert (endpoints.get("/healthz").status, endpoints.get("/readyz").status) == (200, 503)
    proxy.rule = lambda request: None
    eventually(lambda: endpoints.get("/readyz").status == 200)


def test_not_ready_without_a_way_to_the_lease(kube, pumice, endpoints):
    pumice("--leader-elect", "--leader-elect-resource-namespace=elections", *endpoints.flags)
    eventually(lambda: b'namespaces "elections" not found' in endpoints.get("/readyz").data)
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "elections"}})
    eventually(lambda: endpoints.get("/readyz").status == 200)


def test_an_eviction_shows_in_metrics_and_in_one_log_line(kube, pumice, endpoints):
    kube.apply(node("n1", gpu=2), queue("team", deserved={"nvidia.com/gpu": "2"}), priority_class("high", 9))
    kube.apply(*gang("low", 2, "team", gpu=1), *gang("huge", 3, "team", gpu=1))
    scheduler = pumice("--log-format=json", *endpoints.flags)
    eventually(lambda: len(kube.bound("low")) == 2)
    kube.apply(*gang("high", 2, "team", "high", gpu=1))
    eventually(lambda: len(kube.bound("high")) == 2)

    assert endpoints.metric("volcano_queue_allocated_milli_cpu", queue_name="team") == 2000
    assert endpoints.metric("volcano_queue_deserved_scalar_resources", queue_name="team") == 2000
    assert endpoints.metric("volcano_unschedule_task_count", job_id="huge") == 3
    assert endpoints.metric("volcano_total_preemption_attempts") == 1
    assert endpoints.metric("volcano_action_scheduling_latency_milliseconds_count", action="allocate") > 0
    assert endpoints.metric("pumice_api_requests_total", method="DELETE", code="200") == 2
    [line] = [line for line in map(json.loads, scheduler.log().splitlines()) if line["msg"] == "evicted"]
    assert (line["job"], line["claimant"], len(line["pods"])) == ("default/low", "default/high", 2)
    lost = endpoints.metric("pumice_lost_resource_seconds_total", action="preempt", resource="nvidia.com/gpu")
    assert lost == line["lost_seconds"]["nvidia.com/gpu"] and "2 GPUs" in line["lost"]
    eventually(lambda: kube.events("Evict"))
    assert kube.events("Evict")[0]["message"] == f"{line['why']}; it loses {line['lost']}; {line['choice']}"


def test_kueues_metrics(kube, pumice, endpoints):
    version = kube.resource("workloads").api_version
    quota = {
        "coveredResources": ["cpu"],
        "flavors": [{"name": "any", "resources": [{"name": "cpu", "nominalQuota": 2}]}],
    }
    container = {"name": "main", "image": "pause", "resources": {"requests": {"cpu": "1500m"}}}
    pod_set = {"name": "main", "count": 1, "template": {"spec": {"containers": [container]}}}
    for kind, name, spec in [
        ("ResourceFlavor", "any", {}),
        ("ClusterQueue", "team", {"namespaceSelector": {}, "resourceGroups": [quota]}),
        ("LocalQueue", "team", {"clusterQueue": "team"}),
        *(("Workload", name, {"queueName": "team", "podSets": [pod_set]}) for name in ("first", "second")),
    ]:
        kube.create({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
    pumice("--controllers=kueue", *endpoints.flags)
    eventually(lambda: endpoints.metric("kueue_cluster_queue_resource_usage", flavor="any", resource="cpu") == 1.5)
    eventually(lambda: endpoints.metric("kueue_admitted_workloads_total", cluster_queue="team") == 1)
    assert endpoints.metric("kueue_pending_workloads", cluster_queue="team", status="inadmissible") == 1
