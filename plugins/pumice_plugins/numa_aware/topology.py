"""A node's Numatopology, and how its kubelet hands out whole CPUs."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
from msgspec import Struct

from pumice.api import InputError, Object, parse_quantity

ByNuma = Counter[int]
"""A number of CPUs for each NUMA node."""


class _Cpu(Struct):
    numa: int = 0
    socket: int = 0
    core: int = 0


class _Resource(Struct):
    allocatable: str = ""


class _Container(Struct):
    allocations: dict[str, str] = {}


class _Pod(Struct, rename="camel"):
    uid: str = ""
    namespace: str = ""
    name: str = ""
    container_allocations: list[_Container] = []


class _Spec(Struct, rename="camel"):
    policies: dict[str, str] = {}
    res_reserved: dict[str, str] = {}
    numares: dict[str, _Resource] = {}
    cpu_detail: dict[int, _Cpu] = {}
    pod_allocations: list[_Pod] = []


class Topology(NamedTuple):
    """What the resource exporter has last reported of one node."""

    policy: str
    """The topology manager's; empty unless CPUs are aligned, which takes the `static` CPU manager too."""
    sizes: ByNuma
    usable: ByNuma
    """`sizes` without the CPUs that are reserved for the system."""
    pool: ByNuma
    """The CPUs that are free, or held by a pod in `pods`."""
    pods: Mapping[str, ByNuma]
    """By "namespace/name", or by UID where the report has no name. Older exporters list none."""

    def align(self, cpus: int, free: ByNuma) -> ByNuma | None:
        """What one container would get; None if the kubelet would reject its pod."""
        width = _narrowest(self.sizes, cpus) if self.policy == "restricted" else len(self.sizes)
        needed = _narrowest(free, cpus)
        if not needed or needed > (1 if self.policy == "single-numa-node" else width):
            return None
        # Of the sets of that size, the kubelet takes the lowest. There it takes whole NUMA nodes, then the fullest.
        left, chosen = dict(free), list[int]()
        for numa in sorted(free, reverse=True):
            del left[numa]
            best = sorted(left.values(), reverse=True)[: needed - len(chosen)]
            if sum(best) + sum(free[each] for each in chosen) < cpus:
                chosen.append(numa)
        taken = ByNuma()
        for numa in sorted(chosen, key=lambda numa: (free[numa] < self.sizes[numa], free[numa], numa)):
            taken[numa] = min(free[numa], cpus - taken.total())
        return taken


def read_topology(obj: Object) -> Topology:
    """Raises InputError."""
    try:
        spec = msgspec.convert(obj.get("spec") or {}, _Spec, str_keys=True)
    except msgspec.ValidationError as error:
        raise InputError(str(error).replace("`$", "`spec")) from None
    cpus = spec.cpu_detail
    in_order = sorted(cpus, key=lambda cpu: (cpus[cpu].socket, cpus[cpu].core, cpu))
    usable = set(in_order[max(math.ceil(parse_quantity(spec.res_reserved.get("cpu") or 0)), 0) :])
    pool = _cpu_set(spec.numares.get("cpu", _Resource()).allocatable, usable, "spec.numares.cpu.allocatable")
    pods = {}
    for index, pod in enumerate(spec.pod_allocations):
        text = ",".join(each.allocations.get("cpu", "") for each in pod.container_allocations)
        held = _cpu_set(text, usable, f"spec.podAllocations[{index}]")
        pods[f"{pod.namespace}/{pod.name}" if pod.name else pod.uid] = ByNuma(cpus[cpu].numa for cpu in held)
        pool |= held
    policy = spec.policies.get("TopologyManagerPolicy", "")
    is_aligned = spec.policies.get("CPUManagerPolicy") == "static" and policy != "none"
    sizes, usable_sizes, pool_sizes = (ByNuma(cpus[cpu].numa for cpu in each) for each in (cpus, usable, pool))
    return Topology(policy if is_aligned else "", sizes, usable_sizes, pool_sizes, pods)


def _narrowest(counts: ByNuma, cpus: int) -> int:
    """The fewest NUMA nodes that have so many CPUs; 0 if all of them have not."""
    for width, (_, count) in enumerate(counts.most_common(), 1):
        if (cpus := cpus - count) <= 0:
            return width
    return 0


def _cpu_set(text: str, among: set[int], place: str) -> set[int]:
    found: set[int] = set()
    for part in filter(None, map(str.strip, text.split(","))):
        ends = part.split("-")
        if len(ends) > 2 or not all(end.isdecimal() and len(end) < 10 for end in ends):
            raise InputError(f"{place}: {part[:40]!r} is not a list of CPUs such as 0-3,8")
        first, last = int(ends[0]), int(ends[-1])
        found.update(cpu for cpu in among if first <= cpu <= last)
    return found
