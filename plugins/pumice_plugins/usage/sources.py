"""Reads each node's load from Prometheus or from the custom metrics API."""

import math
from functools import partial
from urllib.parse import urlencode

import msgspec

from pumice.api import Feed, Fetcher, Kind, Metrics, PluginError, parse_resources, parse_time

SHOWS_AFTER = 900.0
"""Seconds until the metrics, which are averages, show all of a change."""
STALE_AFTER = 300.0
NODE_METRICS = Kind("custom.metrics.k8s.io", "MetricValueList", "nodes", ("v1beta1",), namespaced=False)
CUSTOM_METRICS = ("node_cpu_usage_avg", "node_memory_usage_avg")
_QUERIES = (
    '100 * (1 - avg_over_time(avg by (instance) (rate(node_cpu_seconds_total{mode="idle"}[5m]))[10m:30s]))',
    "100 * (1 - avg_over_time((node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes)[10m:30s]))",
)


class Load(msgspec.Struct, forbid_unknown_fields=True):
    """What a node really uses, in percent."""

    cpu: float = 0
    memory: float = 0


def load_feed(metrics: Metrics) -> Feed[dict[str, Load]]:
    """A plugin's feed `load`: each node's load by its name, from the source that `metrics` names."""
    fetch, every = partial(read_loads, metrics), metrics.interval
    return Feed("load", dict[str, Load], fetch, every=every, stale_after=max(STALE_AFTER, 2 * every))


def read_loads(metrics: Metrics, fetcher: Fetcher) -> dict[str, Load]:
    """By node name. A node for which either figure is missing is left out."""
    if metrics.type == "prometheus":
        cpu, memory = (_from_prometheus(metrics, fetcher, query) for query in _QUERIES)
    elif metrics.type == "prometheus_adaptor":
        cpu, memory = (_from_custom_metrics(fetcher, name) for name in CUSTOM_METRICS)
    else:
        return {}
    known = [node for node in cpu if math.isfinite(cpu[node] + memory.get(node, math.nan))]
    if not known:
        raise PluginError(f"{metrics.type} has the CPU and memory load of no node")
    return {node: Load(round(cpu[node], 1), round(memory[node], 1)) for node in known}


def _from_prometheus(metrics: Metrics, fetcher: Fetcher, query: str) -> dict[str, float]:
    url = f"{metrics.address.rstrip('/')}/api/v1/query?{urlencode({'query': query})}"
    samples = fetcher.get(url, verify=metrics.verify)["data"]["result"]
    return {sample["metric"].get("instance", ""): float(sample["value"][1]) for sample in samples}


def _from_custom_metrics(fetcher: Fetcher, name: str) -> dict[str, float]:
    """Its values are fractions, written as quantities. Read as CPUs, they come in thousandths."""
    items = fetcher.get_from_api(f"/apis/{NODE_METRICS.api_version()}/nodes/*/{name}")["items"]
    fresh = (item for item in items if parse_time(item["timestamp"]) + STALE_AFTER > fetcher.now)
    return {
        item["describedObject"]["name"]: parse_resources({"cpu": item["value"]}).get("cpu", 0) / 10 for item in fresh
    }
