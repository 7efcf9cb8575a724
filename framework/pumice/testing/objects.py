"""Kubernetes objects from a few keywords."""

from collections.abc import Mapping
from typing import Any

from pumice.manifests.kinds import Object

Amounts = Mapping[str, int | float | str]
"""Quantities by resource name; "gpu" is short for "nvidia.com/gpu"."""

GROUP_NAME = "scheduling.k8s.io/group-name"
_SCHEDULING = "scheduling.volcano.sh/v1beta1"


def quantities(amounts: Amounts) -> dict[str, str]:
    return {"nvidia.com/gpu" if name == "gpu" else name: str(amount) for name, amount in amounts.items()}


def manifest(api_version: str, kind: str, name: str, metadata: Object | None = None, **fields: Any) -> Object:
    """An object without its empty fields. A name may be "namespace/name"."""
    namespace, _, name = name.rpartition("/")
    metadata = _filled({"name": name, "namespace": namespace, **(metadata or {})})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **_filled(fields)}


def node(name: str, allocatable: Amounts, metadata: Object | None = None, **spec: Any) -> Object:
    return manifest("v1", "Node", name, metadata, spec=_filled(spec), status={"allocatable": quantities(allocatable)})


def queue(name: str, metadata: Object | None = None, **spec: Any) -> Object:
    for field in ("deserved", "capability", "guarantee"):
        spec[field] = quantities(spec.get(field) or {})
    if spec["guarantee"]:
        spec["guarantee"] = {"resource": spec["guarantee"]}
    return manifest(_SCHEDULING, "Queue", name, metadata, spec=_filled(spec))


def priority_class(value: int) -> Object:
    name = f"priority-{value}" if value >= 0 else f"priority-minus-{-value}"
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value)


def pod_group(name: str, metadata: Object | None = None, **spec: Any) -> Object:
    return manifest(_SCHEDULING, "PodGroup", name, metadata, spec=_filled(spec))


def pod(
    name: str, request: Amounts, metadata: Object | None = None, container: Object | None = None, **spec: Any
) -> Object:
    amounts = {name: amount for name, amount in quantities(request).items() if amount != "0"}
    extended = {name: amount for name, amount in amounts.items() if "/" in name}
    resources = _filled({"requests": amounts, "limits": extended})
    main = {"name": "main", "image": "pause", "resources": resources, **(container or {})}
    return manifest("v1", "Pod", name, metadata, spec=_filled({"containers": [main], **spec}))


def deletion(obj: Object) -> Object:
    """What `Simulation.apply` and `pumice simulate` take as an order to delete the object."""
    address = {field: obj["metadata"][field] for field in ("name", "namespace") if field in obj["metadata"]}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": address, "$patch": "delete"}


def _filled(fields: Object) -> Object:
    return {name: value for name, value in fields.items() if value not in (None, "", {}, [])}
