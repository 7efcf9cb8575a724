"""Reads Node objects."""

from msgspec import Struct

from pumice.manifests.kinds import Object
from pumice.manifests.meta import annotations_of, labels_of, spec_of, status_of, typed
from pumice.model.node import NodeSpec
from pumice.model.resources import EMPTY, FrozenMap
from pumice.model.selectors import Taint
from pumice.model.values import parse_resources
from pumice.options import Options


class _Image(Struct, rename="camel"):
    names: list[str] | None = None
    size_bytes: int = 0


def is_ours(obj: Object, options: Options) -> bool:
    """Whether the node is among those that `--node-selector` gives to Pumice."""
    labels = labels_of(obj)
    return not options.node_selector or any(labels.get(key) == value for key, value in options.node_selector)


def read_node(obj: Object) -> NodeSpec:
    spec, status = spec_of(obj), status_of(obj)
    allocatable = parse_resources(status.get("allocatable") or status.get("capacity"), "status.allocatable")
    images = typed(status["images"], list[_Image], "status.images") if status.get("images") else ()
    return NodeSpec(
        allocatable,
        FrozenMap(labels_of(obj)),
        FrozenMap(annotations_of(obj)),
        typed(spec["taints"], tuple[Taint, ...], "spec.taints") if spec.get("taints") else (),
        bool(spec.get("unschedulable")),
        {alias: image.size_bytes for image in images for alias in image.names or ()} or EMPTY,
        typed(status.get("declaredFeatures") or (), tuple[str, ...], "status.declaredFeatures"),
    )
