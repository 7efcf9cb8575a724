"""Objects for benchmarks, as plain manifests that the simulator or an API server takes."""

from collections.abc import Callable, Iterator
from typing import Any

Object = dict[str, Any]

CONF = """\
actions: "enqueue, allocate, backfill"
tiers:
- plugins: [{name: priority}, {name: gang}, {name: conformance}]
- plugins: [{name: overcommit}, {name: drf}, {name: predicates}, {name: proportion}, {name: nodeorder}, {name: binpack}]
"""
"""Volcano's usual conf."""
HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
NODE_CPUS = 64
_VOLCANO = "scheduling.volcano.sh/v1beta1"


def node(name: str, labels: dict[str, str] | None = None, allocatable: dict[str, str] | None = None) -> Object:
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name, **(labels or {})}},
        "status": {"allocatable": {"cpu": str(NODE_CPUS), "memory": "512Gi", "pods": "110", **(allocatable or {})}},
    }


def nodes(count: int, zones: int = 5) -> list[Object]:
    return [node(f"node-{number}", {ZONE: f"zone-{number % zones}"}) for number in range(count)]


def queue(name: str, **spec: Any) -> Object:
    return {"apiVersion": _VOLCANO, "kind": "Queue", "metadata": {"name": name}, "spec": {"weight": 1, **spec}}


def queues(count: int = 10) -> list[Object]:
    return [queue(f"queue-{number}") for number in range(count)]


def queue_tree(level_sizes: tuple[int, ...] = (4, 16, 60, 200, 720)) -> tuple[list[Object], list[str]]:
    """Queues in as many levels as there are sizes, and the names of the leaves."""
    objects, above = [], ["root"]
    for level, size in enumerate(level_sizes):
        names = [f"level-{level}-{number}" for number in range(size)]
        objects += [queue(name, parent=above[number % len(above)]) for number, name in enumerate(names)]
        above = names
    return objects, above


def pod_group(name: str, size: int, queue: str, **spec: Any) -> Object:
    spec = {"minMember": size, "queue": queue, **spec}
    return {"apiVersion": _VOLCANO, "kind": "PodGroup", "metadata": {"name": name}, "spec": spec}


def pod(name: str, group: str, requests: dict[str, str], **spec: Any) -> Object:
    """It is labelled `gang: GROUP`. Other keywords are fields of its spec."""
    container = {"name": "main", "image": "pause", "resources": {"requests": requests}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"gang": group}, "annotations": {"scheduling.k8s.io/group-name": group}},
        "spec": {"schedulerName": "volcano", "containers": [container], **spec},
    }


def gang(name: str, size: int, queue: str, requests: dict[str, str], **spec: Any) -> list[Object]:
    """A PodGroup and its pods. Other keywords are fields of each pod's spec."""
    return [pod_group(name, size, queue), *(pod(f"{name}-{index}", name, requests, **spec) for index in range(size))]


def mixed_request(job: int) -> dict[str, str]:
    """One of a hundred requests."""
    return {"cpu": str(1 + job % 4), "memory": f"{1024 + 64 * (job % 50)}Mi"}


def own_request(job: int) -> dict[str, str]:
    """No two jobs get the same."""
    return {"cpu": f"{500 + job % 3000}m", "memory": f"{2**20 + 37 * job}Ki"}


def kept_apart(group: str) -> Object:
    """The pod spec fields that give each pod of a gang its own node, evenly over the zones."""
    selector = {"matchLabels": {"gang": group}}
    apart = [{"topologyKey": HOSTNAME, "labelSelector": selector}]
    return {
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}},
        "topologySpreadConstraints": [
            {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}
        ],
    }


def gangs(
    pods: int,
    size: int = 10,
    *,
    queue_names: list[str] | None = None,
    request_of: Callable[[int], dict[str, str]] = mixed_request,
    spec_of: Callable[[str], Object] = lambda group: {},
    prefix: str = "job",
) -> Iterator[Object]:
    """That many waiting pods in gangs, dealt over the queues, by default those of `queues()`."""
    names = queue_names or [each["metadata"]["name"] for each in queues()]
    for job in range(pods // size):
        name = f"{prefix}-{job}"
        yield from gang(name, size, names[job % len(names)], request_of(job), **spec_of(name))


def already_running(objects: Iterator[Object], node_count: int) -> Iterator[Object]:
    """The same gangs, with their pods dealt over the nodes of `nodes()`."""
    dealt = 0
    for obj in objects:
        if obj["kind"] == "Pod":
            obj["spec"]["nodeName"] = f"node-{dealt % node_count}"
            dealt += 1
        yield obj | {"status": {"phase": "Running"}}


def race(node_count: int, pods: int, size: int = 10) -> list[Object]:
    """Empty nodes, ten queues, and gangs that all fit."""
    return [*nodes(node_count), *queues(), *gangs(pods, size)]
