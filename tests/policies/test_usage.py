from types import SimpleNamespace

import pytest
from pytest import param

from pumice.api import InputError, Metrics, PluginError, parse_time
from pumice.loading import parse_conf
from pumice_plugins.usage.sources import Load, read_loads

HEAD = "actions: allocate\ntiers: [{plugins: [{name: usage}]}]\n"


def loads(**percent):
    return {node: {"cpu": cpu, "memory": memory} for node, (cpu, memory) in percent.items()}


@pytest.mark.parametrize(
    ("value", "entry", "node"),
    [
        param(loads(a=(50, 50), b=(10, 10)), {}, "b", id="the least load wins"),
        param(loads(a=(81, 0), b=(70, 70)), {}, "b", id="CPU above the threshold"),
        param(loads(a=(0, 81), b=(70, 70)), {}, "b", id="memory above the threshold"),
        param(loads(a=(80, 0), b=(70, 70)), {}, "a", id="at the threshold"),
        param(loads(a=(0, 50), b=(40, 40)), {"arguments": {"thresholds": {"mem": 45}}}, "b", id="another threshold"),
        param(loads(a=(10, 70), b=(30, 10)), {"arguments": {"cpu.weight": 9}}, "a", id="weights"),
        param(loads(a=(99, 99), b=(90, 90)), {"enablePredicate": False}, "b", id="only scores"),
        param(loads(b=(70, 70)), {}, "b", id="a node without metrics scores nothing"),
        param(loads(a=(90, 90)), {}, "b", id="but takes pods"),
        param(loads(a=(90, 0), b=(0, 90)), {}, None, id="all are loaded"),
    ],
)
def test_where_a_pod_goes(cluster, value, entry, node):
    run = cluster.node("a").node("b").feed("usage.load", value).submit("job").settle([{"name": "usage", **entry}])
    assert run.nodes["job"] == ({node: 1} if node else {})


@pytest.mark.parametrize(("value", "wait"), [(loads(a=(20, 20)), 0), (None, "5m")], ids=["the load falls", "stale"])
def test_a_loaded_node_evicts_nobody_and_opens_again(cluster, value, wait):
    cluster.node("a", cpu=2).running("low").feed("usage.load", loads(a=(95, 0))).submit("job", priority=9)
    run = cluster.settle(["priority", "gang", "usage"])
    reason = cluster.job("job").reason
    assert (run.evicted, reason.code, reason.plugin) == (set(), "NoRoom", "usage")
    assert "1 CPU load above 80%" in reason.message
    assert cluster.feed("usage.load", value).settle(wait=wait).running == {"low", "job"}


@pytest.mark.parametrize(
    ("estimator", "job", "nodes"),
    [
        param({}, {"cpu": 1}, {"a": 4, "b": 2}, id="requests count"),
        param({"request_ratio": 0}, {"cpu": 1}, {"a": 6}, id="unless they are turned off"),
        param({"be_cpu": 2}, {"cpu": 0}, {"a": 3, "b": 3}, id="best effort"),
        param(
            {"request_ratio": 0, "burst_ratio": 1},
            {"container": {"resources": {"requests": {"cpu": 1}, "limits": {"cpu": 3}}}},
            {"a": 3, "b": 3},
            id="limits",
        ),
    ],
)
def test_a_burst_does_not_all_go_to_the_idlest_node(cluster, estimator, job, nodes):
    cluster.node("a", cpu=8).node("b", cpu=8).feed("usage.load", loads(a=(0, 0), b=(20, 0))).submit(
        "job", pods=6, **job
    )
    assert cluster.settle(["gang", ("usage", {"estimator": estimator})]).nodes["job"] == nodes


@pytest.mark.parametrize(("wait", "node"), [(5, "b"), (40, "a")])
def test_a_pod_is_estimated_for_one_interval(cluster, wait, node):
    cluster.node("a", cpu=8).node("b", cpu=8).feed("usage.load", loads(a=(0, 0), b=(20, 0)))
    cluster.submit("first", cpu=4).settle(["usage"], wait=wait)
    assert cluster.submit("next").settle().nodes["next"] == {node: 1}


@pytest.mark.parametrize("tls", ['tls.insecureSkipVerify: "true"', 'tls: {insecureSkipVerify: "true"}'])
def test_the_confs_metrics_reach_the_plugin(tls):
    conf = parse_conf(HEAD + f"metrics: {{type: prometheus, address: 'https://p.invalid', interval: 1m, {tls}}}")
    metrics = conf.plugins[0].args.metrics
    assert (metrics.address, metrics.interval, metrics.verify, conf.warnings) == ("https://p.invalid", 60, False, ())


@pytest.mark.parametrize(
    ("metrics", "words"),
    [
        ("{type: prometheus}", "needs an address"),
        ("{type: elasticsearch}", "must be one of prometheus, prometheus_adaptor"),
        ("{type: prometheus_adaptor, interval: 0s}", "at least 1s"),
    ],
)
def test_bad_metrics_are_refused(metrics, words):
    with pytest.raises(InputError, match=f"conf:3: .*{words}"):
        parse_conf(f"{HEAD}metrics: {metrics}")


def test_a_conf_without_metrics_gets_a_warning():
    [warning] = parse_conf(HEAD).warnings
    assert "the conf has no `metrics`" in warning


def test_what_is_read_of_prometheus():
    def get(url, verify):
        values = {"a": "12.34", "b": "NaN", "c": "5"} if "node_cpu" in url else {"a": "56", "b": "1"}
        samples = [{"metric": {"instance": node}, "value": [0, text]} for node, text in values.items()]
        return {"data": {"result": samples}}

    metrics = Metrics(type="prometheus", address="http://p.invalid/")
    assert read_loads(metrics, SimpleNamespace(get=get)) == {"a": Load(12.3, 56)}
    with pytest.raises(PluginError, match="of no node"):
        read_loads(metrics, SimpleNamespace(get=lambda url, verify: {"data": {"result": []}}))


def test_what_is_read_of_the_custom_metrics_api():
    def get_from_api(path):
        value = {"node_cpu_usage_avg": "853m", "node_memory_usage_avg": "1"}[path.rpartition("/*/")[2]]
        times = {"fresh": "2026-01-01T00:09:00Z", "stale": "2026-01-01T00:04:00Z"}
        return {"items": [{"describedObject": {"name": n}, "timestamp": at, "value": value} for n, at in times.items()]}

    fetcher = SimpleNamespace(get_from_api=get_from_api, now=parse_time("2026-01-01T00:10:00Z"))
    assert read_loads(Metrics(type="prometheus_adaptor"), fetcher) == {"fresh": Load(85.3, 100)}


@pytest.mark.parametrize(
    ("cause", "after", "small_starts"),
    [
        param("job", "1m", False, id="the pod that loads it will end"),
        param("ended", "10m", False, id="it has ended, and the metrics lag"),
        param("ended", "16m", True, id="the load has outlasted it"),
        param("none", "1m", True, id="no job is the cause"),
    ],
)
def test_whether_a_gang_reserves_room_beside_a_loaded_node(cluster, cause, after, small_starts):
    cluster.node("a", gpu=8).node("b", gpu=8).feed("usage.load", loads(a=(95, 0), b=(0, 0)))
    if cause != "none":
        cluster.running("hog", on="a")
    cluster.submit("gang", pods=2, gpu=8).settle(["priority", "gang", "usage"], wait="11m")
    if cause == "ended":
        cluster.delete("hog")
    cluster.settle(wait=after)
    run = cluster.submit("small", gpu=1).settle()
    assert ("small" in run.running, run.evicted) == (small_starts, set())
    assert ("gang" in cluster.feed("usage.load", loads(a=(5, 0), b=(0, 0))).settle().running) != small_starts


def test_a_gang_stays_on_its_nodes_when_a_feed_changes(cluster):
    cluster.node("a", gpu=8).node("b", gpu=8).feed("usage.load", loads(a=(1, 1), b=(1, 1)))
    cluster.running("on-a", gpu=4, on="a", age="1h").running("on-b", gpu=8, on="b", age="2h")
    cluster.submit("gang", gpu=8, age="11m").submit("small", gpu=1).settle(["gang", "usage"])
    assert cluster.delete("on-b").running("young", gpu=8, on="b").settle().waiting == {"gang", "small"}
    assert cluster.feed("usage.load", loads(a=(2, 2), b=(2, 2))).settle().waiting == {"gang", "small"}
