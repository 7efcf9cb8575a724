"""Which devices there are, which nodes reach them, and which selectors they pass. Nothing here knows who holds them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from pumice.api import Object
from pumice_plugins.predicates.dra.objects import (
    Ask,
    DeviceClass,
    DeviceSelector,
    DeviceSpec,
    Reach,
    Slice,
    TaintRule,
    qualified,
    read,
    thousandths,
)

if TYPE_CHECKING:
    from pumice_plugins.predicates.dra.cel import Selector

ANY_NODE = ""
"""Stands in for a node's name where several nodes are concerned."""
ADMIN_ACCESS = (-1,)
"""The `Device.amounts` of admin access, which neither needs nor takes anything of the device."""
NO_CAPACITY = (0,)
"""The `Device.amounts` of a share of a device without capacities. The device is in use, and draws on its counters."""

_VERDICTS_KEPT = 64


def reaches(reach: Reach, name: str, labels: Mapping[str, str]) -> bool:
    return reach is None or (reach == name if isinstance(reach, str) else any(t.matches(name, labels) for t in reach))


def compiled(selector: DeviceSelector) -> "Selector":
    from pumice_plugins.predicates.dra import cel

    return cel.selector(selector.cel.expression)


class DevicePool:
    """The slices of one driver's pool that have the latest generation."""

    def __init__(self, key: str, slices: Mapping[str, Slice]) -> None:
        latest = max(each.pool.generation for each in slices.values())
        current = [slices[name] for name in sorted(slices) if slices[name].pool.generation == latest]
        self.counters = {
            (group.name, name): thousandths(counter.value)
            for each in current
            for group in each.shared_counters
            for name, counter in group.counters.items()
        }
        """What its partitionable devices draw on, by counter set and counter."""
        self.devices = [Offer(self, each, device) for each in current for device in each.devices]
        self.places = {each.reach if isinstance(each.reach, str) else ANY_NODE for each in self.devices}
        """The names of the nodes whose room changes when one of its devices is taken."""
        self.problem = ""
        """Why none of its devices can be handed out."""
        if len(current) != current[0].pool.resource_slice_count:
            self.problem = f"pool {key} has {len(current)} of its {current[0].pool.resource_slice_count} slices"
        elif len({each.name for each in self.devices}) < len(self.devices):
            self.problem = f"pool {key} lists a device twice"
        elif any(each.counters.keys() - self.counters.keys() for each in self.devices):
            self.problem = f"pool {key} lacks a counter that a device consumes"
        elif any(each.spec.node_allocatable_resources for each in self.devices):
            self.problem = f"pool {key} has nodeAllocatableResources, which Pumice does not serve"


class Offer:
    """One device of a ResourceSlice."""

    __slots__ = ("_verdicts", "capacity", "counters", "driver", "name", "pool", "pool_name", "reach", "spec")

    def __init__(self, pool: DevicePool, source: Slice, spec: DeviceSpec) -> None:
        self.pool, self.driver, self.pool_name, self.spec = pool, source.driver, source.pool.name, spec
        self.name = f"{source.pool_key}/{spec.name}"
        """Its `Device.name`."""
        self.reach = spec.reach if source.per_device_node_selection else source.reach
        self.capacity = tuple(thousandths(spec.capacity[name].value) for name in sorted(spec.capacity))
        """In the order of the names, as in `Device.amounts`."""
        self.counters = {
            (group.counter_set, name): thousandths(counter.value)
            for group in spec.consumes_counters
            for name, counter in group.counters.items()
        }
        self._verdicts: dict[DeviceSelector, bool | str] = {}

    def attribute(self, name: str) -> object:
        """The attribute of this name, which includes its domain; None if the device lacks it."""
        attributes = self.spec.attributes
        found = attributes.get(name) or attributes.get(name.removeprefix(f"{self.driver}/"))
        return found if found and found.value is not None else None

    def passes(self, selectors: Iterable[DeviceSelector]) -> bool | str:
        """Whether it passes all of the selectors, or else how one has failed."""
        for selector in selectors:
            if (verdict := self._verdicts.get(selector)) is None:
                if len(self._verdicts) >= _VERDICTS_KEPT:
                    del self._verdicts[next(reversed(self._verdicts))]
                verdict = self._verdicts[selector] = compiled(selector).verdict(self.driver, self.spec)
            if verdict is not True:
                return verdict
        return True

    def is_tolerated_by(self, ask: Ask, rules: Iterable[TaintRule]) -> bool:
        added = (rule.taint for rule in rules if rule.covers(self.driver, self.pool_name, self.spec.name))
        taints = (taint for taint in (*self.spec.taints, *added) if taint.effect in ("NoSchedule", "NoExecute"))
        return all(any(each.tolerates(taint) for each in ask.tolerations) for taint in taints)

    def amounts_for(self, ask: Ask) -> tuple[int, ...] | None:
        """The `Device.amounts` that the request would take; None if it asks for a capacity that is not there."""
        capacity = {qualified(name, self.driver): self.spec.capacity[name] for name in sorted(self.spec.capacity)}
        asked = {qualified(name, self.driver): n for name, n in ask.capacity.requests.items()} if ask.capacity else {}
        if any(name not in capacity or thousandths(n) > thousandths(capacity[name].value) for name, n in asked.items()):
            return None
        if ask.admin_access:
            return ADMIN_ACCESS
        if not self.spec.allow_multiple_allocations:
            return ()
        amounts = [each.consumed_by(asked.get(name)) for name, each in capacity.items()]
        return None if None in amounts else tuple(amount or 0 for amount in amounts) or NO_CAPACITY


class Inventory:
    """The DeviceClasses, ResourceSlices and DeviceTaintRules of a cluster."""

    def __init__(self) -> None:
        self.classes: dict[str, DeviceClass] = {}
        self.taint_rules: dict[str, TaintRule] = {}
        self.by_name: dict[str, Offer] = {}
        self._pools: dict[str, DevicePool] = {}
        self._slices: dict[str, dict[str, Slice]] = {}
        """By pool, and then by name."""
        self._pool_of: dict[str, str] = {}
        self._at: dict[str, dict[str, DevicePool]] = {}
        """The pools by each of their `places`."""

    @property
    def places(self) -> Iterable[str]:
        """The names of the nodes that have devices of their own, and `ANY_NODE` if some devices serve several."""
        return self._at.keys()

    def set_class(self, name: str, obj: Object | None) -> None:
        """Add, replace or remove a class. One that cannot be read raises InputError, and counts as missing."""
        self.classes.pop(name, None)
        if obj:
            self.classes[name] = read(obj.get("spec") or {}, DeviceClass, "spec")

    def set_taint_rule(self, name: str, obj: Object | None) -> None:
        """Add, replace or remove a rule. One that cannot be read raises InputError, and taints nothing."""
        self.taint_rules.pop(name, None)
        if obj:
            self.taint_rules[name] = read(obj.get("spec") or {}, TaintRule, "spec")

    def remove_slice(self, name: str) -> tuple[str, set[str]]:
        """Forget a ResourceSlice. Returns the key of its pool, and the places whose devices have changed."""
        if (key := self._pool_of.pop(name, None)) is None:
            return "", set()
        del self._slices[key][name]
        return key, self._rebuild(key)

    def add_slice(self, name: str, obj: Object) -> tuple[str, set[str]]:
        """Take in a ResourceSlice. Returns the same as `remove_slice`, or raises InputError if it cannot be read."""
        spec = read(obj.get("spec") or {}, Slice, "spec")
        key = self._pool_of[name] = spec.pool_key
        self._slices.setdefault(key, {})[name] = spec
        return key, self._rebuild(key)

    def on(self, name: str, labels: Mapping[str, str]) -> Iterator[Offer]:
        """The devices that a node reaches, its own first."""
        own, others = self._at.get(name, {}), self._at.get(ANY_NODE, {})
        for key in (*sorted(own), *sorted(others.keys() - own.keys())):
            yield from (each for each in self._pools[key].devices if reaches(each.reach, name, labels))

    def problem(self, ask: Ask) -> str:
        """What keeps a request from being served on any node."""
        if (device_class := self.classes.get(ask.device_class_name)) is None:
            return f"asks for the DeviceClass {ask.device_class_name}, which does not exist or cannot be read"
        problems = (compiled(selector).problem for selector in (*device_class.selectors, *ask.selectors))
        return next((f"has a selector that {problem}" for problem in problems if problem), "")

    def may_be_in(self, device: str, class_name: str) -> bool:
        """Whether the device exists, and no selector of the class rejects it."""
        offer, device_class = self.by_name.get(device), self.classes.get(class_name)
        return bool(offer and device_class and offer.passes(device_class.selectors) is not False)

    def _rebuild(self, key: str) -> set[str]:
        places: set[str] = set()
        if old := self._pools.pop(key, None):
            places |= old.places
            for place in old.places:
                del self._at[place][key]
                if not self._at[place]:
                    del self._at[place]
            for each in old.devices:
                self.by_name.pop(each.name, None)
        if not self._slices[key]:
            del self._slices[key]
            return places
        pool = self._pools[key] = DevicePool(key, self._slices[key])
        self.by_name |= {each.name: each for each in pool.devices}
        for place in pool.places:
            self._at.setdefault(place, {})[key] = pool
        return places | pool.places
