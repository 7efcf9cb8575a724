"""Feeds and lasting states, with real threads, a real ConfigMap and the chart's RBAC."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from e2e.kube import eventually
from e2e.objects import gang, node, pod, queue
from e2e.release import NAMESPACE, Release
from pumice.manifests.stored_states import VERSION_KEY, states_config_map

SHORT_LEASE = (
    "--leader-elect-lease-duration=6s",
    "--leader-elect-renew-deadline=5s",
    "--leader-elect-retry-period=500ms",
)
REMEMBERING = """
actions: "enqueue, allocate"
tiers: [{plugins: [{name: gang}, {name: fair-share}, {name: budget, arguments: {period: 876000h}}, {name: usage}]}]
metrics: {type: prometheus_adaptor}
"""
FEEDS = """
import threading
from pumice.api import Feed, hookimpl

class Feeds:
    def __init__(self):
        self.hangs = Feed("hangs", int, lambda fetcher: threading.Event().wait(), every=0.1, stale_after=1)
        self.major = Feed("major", str, lambda fetcher: fetcher.get_from_api("/version")["major"])

    @hookimpl
    def filter_node(self):
        return self.major.value == "1"
"""


def test_history_and_budgets_go_on_after_the_leader_is_killed(plane, kube, tmp_path):
    def stored(key):
        return json.loads(kube.get("configmaps", "pumice-state", NAMESPACE)["data"][key])["value"]

    (conf := tmp_path / "scheduler.conf").write_text(REMEMBERING)
    heavy, capped = queue("heavy"), queue("capped")
    capped["metadata"]["annotations"] = {"pumice.dev/budget": "cpu=1m"}  # 3.6 CPU-seconds
    kube.apply(node("n1", cpu=108), heavy, queue("light"), capped)
    with Release(plane, tmp_path) as release:
        release.install("--set=controllers.volcano=false,controllers.kueue=false", f"--set-file=conf={conf}")
        leader = release.start_replica(*SHORT_LEASE)
        kube.apply(*gang("old-heavy", 1, "heavy", cpu=8), *gang("old-capped", 1, "capped", cpu=100))
        eventually(lambda: len(kube.bound()) == 2)
        standby = release.start_replica(*SHORT_LEASE)
        eventually(lambda: "standing by" in standby.log())
        kube.finish_pod("old-heavy-0")
        kube.finish_pod("old-capped-0")
        spent = eventually(lambda: stored("budget.usage")["queue capped"][1]["cpu"] > 1 and stored("budget.usage"))
        eventually(lambda: stored("fair-share.usage")["queue heavy"][1]["cpu"] > 0)
        leader.kill()
        leader.wait()

        # Only one of the two large jobs fits. Without the history, it would be that of the older queue.
        kube.apply(*gang("heavy", 1, "heavy", cpu=100), *gang("light", 1, "light", cpu=100), *gang("more", 1, "capped"))
        eventually(lambda: kube.bound("light"))
        eventually(lambda: "has spent its budget of 1m cpu-hours" in json.dumps(kube.get("pods", "more-0")["status"]))
        assert not kube.bound("heavy") | kube.bound("more")
        assert "has spent its budget" in " ".join(plane.run("pumice", "explain", "more", check=False).stdout.split())
        eventually(lambda: "queue light" in stored("fair-share.usage"))
        assert "queue heavy" in stored("fair-share.usage")
        assert stored("budget.usage") == spent
        assert "/nodes/*/node_cpu_usage_avg: " in standby.log()  # Nobody serves it here, but it is not forbidden.


def test_a_later_format_is_left_alone_and_a_stop_stores_the_last_seconds(kube, pumice):
    def config_map():
        return kube.get("configmaps", "pumice-state")

    later = states_config_map("default", "pumice-state", {"other.state": "kept"})
    later["metadata"]["annotations"][VERSION_KEY] = "2"
    kube.apply(later, queue("default"), node("n1"), pod("first"))
    scheduler = pumice(conf='actions: "allocate"\ntiers: [{plugins: [{name: fair-share}]}]')
    eventually(lambda: kube.bound("first") and scheduler.log().count("upgrade Pumice") > 1)
    assert config_map()["data"] == {"other.state": "kept"}

    kube.patch("configmaps", "pumice-state", {"metadata": {"annotations": {VERSION_KEY: "1"}}})
    eventually(lambda: config_map()["data"].keys() == {"other.state", "fair-share.usage"})
    kube.apply(queue("last"), *gang("last", 1, "last"))
    eventually(lambda: kube.bound("last"))
    scheduler.terminate()
    assert scheduler.wait(20) == 0
    assert "queue last" in config_map()["data"]["fair-share.usage"]


class Prometheus(BaseHTTPRequestHandler):
    def do_GET(self):
        samples = [{"metric": {"instance": "n1"}, "value": [0, str(self.server.load)]}]
        self.server.answers += self.server.status == 200
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(json.dumps({"data": {"result": samples}}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def prometheus():
    with ThreadingHTTPServer(("127.0.0.1", 0), Prometheus) as server:
        server.status, server.load, server.answers = 503, 95, 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_feed_starts_a_cycle_and_a_dead_or_hung_one_stops_none(kube, pumice, prometheus, tmp_path):
    (tmp_path / "feeds.py").write_text(FEEDS)
    address = f"http://user:secret@127.0.0.1:{prometheus.server_port}"
    metrics = {"type": "prometheus", "address": address, "interval": "1s"}
    conf = {"actions": "allocate", "tiers": [{"plugins": [{"name": "usage"}, {"name": "feeds"}]}], "metrics": metrics}
    kube.apply(node("n1"), pod("first"))
    scheduler = pumice(f"--plugins-dir={tmp_path}", conf=json.dumps(conf))
    eventually(lambda: kube.bound("first") and "status 503" in scheduler.log())

    prometheus.status = 200
    eventually(lambda: prometheus.answers > 2)  # A whole reading has been taken, and the next has begun.
    kube.apply(pod("second"))
    eventually(lambda: "CPU load above 80%" in json.dumps(kube.get("pods", "second")["status"]))
    prometheus.load = 10
    eventually(lambda: kube.bound("second"))

    eventually(lambda: "hangs: no value after" in scheduler.log())
    assert "secret" not in scheduler.log()
    scheduler.terminate()
    assert scheduler.wait(20) == 0
