"""Nodes into the node table."""

from typing import Any

from msgspec import Struct

from pumice.manifests.kinds import Object
from pumice.manifests.meta import annotations_of, labels_of, spec_of, status_of, typed
from pumice.model.cluster import Cluster
from pumice.model.resources import EMPTY, FrozenMap
from pumice.model.selectors import Taint
from pumice.model.values import parse_resources
from pumice.options import Options


class _Image(Struct, rename="camel"):
    names: list[str] | None = None
    size_bytes: int = 0


def is_ours(obj: Object, options: Options) -> bool:
    labels = labels_of(obj)
    return not options.node_selector or any(labels.get(key) == value for key, value in options.node_selector)


def read_node(cluster: Cluster, name: str, obj: Object | None) -> None:
    """Take a node's new state, or its removal. A heartbeat changes nothing and wakes nobody."""
    table = cluster.nodes
    if obj is None and name not in table.by_name:
        return
    fields: dict[str, Any] = {"labels": EMPTY, "annotations": EMPTY, "taints": (), "images": EMPTY}
    allocatable: dict[str, int] = {}
    if obj:
        spec, status = spec_of(obj), status_of(obj)
        allocatable = parse_resources(status.get("allocatable") or status.get("capacity"), "status.allocatable")
        images = typed(status["images"], list[_Image], "status.images") if status.get("images") else ()
        fields = {
            "labels": FrozenMap(labels_of(obj)),
            "annotations": FrozenMap(annotations_of(obj)),
            "taints": typed(spec["taints"], tuple[Taint, ...], "spec.taints") if spec.get("taints") else (),
            "unschedulable": bool(spec.get("unschedulable")),
            "images": {alias: image.size_bytes for image in images for alias in image.names or ()} or EMPTY,
        }
    node = table.node(name)
    changed = {field for field, value in fields.items() if getattr(node, field) != value}
    resized = node.exists != (obj is not None) or node.allocatable != allocatable
    if changed or resized:
        vars(node).update(fields)
        table.update(node, allocatable, exists=obj is not None)
    if resized or changed - {"images"}:
        cluster.input_changes.add(None)
        cluster.wake()
