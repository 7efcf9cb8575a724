"""A driver that shares GPUs, for a simulation in which some job of a trace asks for a part of one.

`nvidia.com/gpu` is counted in whole numbers. So the driver offers each node's GPUs as `pumice.dev/gpu-milli` in its
place, and every request and quota of the input is restated in that. Whole GPUs and parts then draw on the same room.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pumice.errors import InputError
from pumice.manifests.fields import dig
from pumice.manifests.kinds import BATCH_JOB, POD
from pumice.model.resources import GPU, GPU_MILLI
from pumice.model.values import parse_quantity
from pumice.simulator.manifest import Manifest

_RENAMED = {prefix + GPU: prefix + GPU_MILLI for prefix in ("", "requests.")}
_AMOUNTS = frozenset(
    ("allocatable", "allocated", "capability", "capacity", "deserved", "hard", "limits", "minResources", "overhead")
) | {"requests", "resource", "resourceUsage", "used"}
"""The fields that map resources to quantities."""
_QUOTAS = ("nominalQuota", "borrowingLimit", "lendingLimit")


def asks_for_shares(trace: Iterable[Manifest]) -> bool:
    """Whether any job of a trace asks for a part of a GPU."""
    objects = [each.obj for each in trace]
    pods = [obj for obj in objects if obj["kind"] == POD.name]
    pods += [dig(obj, "spec", "template") for obj in objects if obj["kind"] == BATCH_JOB.name]
    return GPU_MILLI in {name for pod in pods for name in pod["spec"]["containers"][0]["resources"]["requests"]}


def in_thousandths(manifests: Iterable[Manifest]) -> list[Manifest]:
    """The objects with their GPUs as `pumice.dev/gpu-milli`."""
    restated: dict[tuple[int, str], Any] = {}  # What objects share, such as a pod spec, they go on sharing.

    def restate(value: Any, field: str) -> Any:
        if not isinstance(value, dict | list):
            return GPU_MILLI if field == "coveredResources" and value == GPU else value
        if (key := (id(value), field)) not in restated:
            if isinstance(value, list):
                restated[key] = [restate(item, field) for item in value]
            else:
                restated[key] = _own_amounts({name: restate(item, name) for name, item in value.items()}, field)
        return restated[key]

    return [replace(each, obj=restate(each.obj, "")) for each in manifests]


def _own_amounts(mapping: dict[str, Any], field: str) -> dict[str, Any]:
    if field in _AMOUNTS:
        return {_RENAMED.get(name, name): _milli(each) if name in _RENAMED else each for name, each in mapping.items()}
    if field == "resources" and mapping.get("name") == GPU:  # of a flavor in a ClusterQueue or a Cohort
        return mapping | {"name": GPU_MILLI} | {name: _milli(mapping[name]) for name in _QUOTAS if name in mapping}
    return mapping


def _milli(quantity: Any) -> Any:
    with suppress(InputError):  # Whoever reads the object names the fault.
        return str(round(parse_quantity(quantity) * 1000))
    return quantity
