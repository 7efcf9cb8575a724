"""Amounts of resources, in exact integers: CPU in thousandths of a core, all else in whole units."""

from collections.abc import Iterable, Mapping
from typing import Any, NoReturn, TypeVar

Resources = Mapping[str, int]
"""Amounts by resource name: CPU in thousandths of a core, all else in whole units."""
CPU: str = "cpu"
"""The resource "cpu", counted in thousandths of a core."""
MEMORY: str = "memory"
"""The resource "memory", counted in bytes."""
PODS: str = "pods"
"""The resource "pods": how many pods a node takes."""
GPU: str = "nvidia.com/gpu"
"""The resource "nvidia.com/gpu"."""
GPU_MILLI: str = "pumice.dev/gpu-milli"
"""The resource "pumice.dev/gpu-milli": thousandths of GPUs that pods can share."""
IN_THOUSANDTHS = (CPU, "requests.cpu", "limits.cpu")

_V = TypeVar("_V")
_BINARY_UNITS = (("Pi", 2**50), ("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10))


class FrozenMap(dict[str, _V]):
    """A dict that cannot change and can therefore be part of a cache key."""

    __slots__ = ("__weakref__", "_hash")
    _hash: int

    def __hash__(self) -> int:  # type: ignore[override]
        try:
            return self._hash
        except AttributeError:
            self._hash = hash(frozenset(self.items()))
            return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenMap, (dict(self),)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("this mapping is read-only; copy it with dict()")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


EMPTY: FrozenMap[Any] = FrozenMap()


def add(total: dict[str, int], amounts: Resources, times: int = 1) -> None:
    """Add `amounts`, `times` over, to `total` in place."""
    for name, amount in amounts.items():
        if name in total:  # Quicker than `get`, and this runs several times for each pod.
            total[name] += amount * times
        else:
            total[name] = amount * times


def total_of(parts: Iterable[Resources]) -> dict[str, int]:
    """The sum of these amounts, by resource."""
    total: dict[str, int] = {}
    for part in parts:
        add(total, part)
    return total


def with_shares_as_gpus(amounts: Mapping[str, float]) -> dict[str, float]:
    """The amounts for a report, which counts thousandths of GPUs as GPUs."""
    counted = dict(amounts)
    if GPU_MILLI in counted:
        counted[GPU] = counted.get(GPU, 0) + counted.pop(GPU_MILLI) / 1000
    return counted


def quantity(resource: str, amount: int) -> str:
    """An amount in Kubernetes' canonical spelling: "1500m", "4Gi", "8"."""
    if resource in IN_THOUSANDTHS:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and (resource.endswith((MEMORY, "storage")) or "hugepages-" in resource):
        for suffix, size in _BINARY_UNITS:
            if amount % size == 0:
                return f"{amount // size}{suffix}"
    return str(amount)


def quantities(amounts: Resources) -> dict[str, str]:
    return {name: quantity(name, amount) for name, amount in sorted(amounts.items())}


def describe(amounts: Resources) -> str:
    """Amounts for a message: "2 cpu, 4Gi memory"."""
    return ", ".join(f"{text} {name}" for name, text in quantities(amounts).items()) or "nothing"
