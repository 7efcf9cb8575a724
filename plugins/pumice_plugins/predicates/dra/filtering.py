"""Rules out the nodes on which a pod cannot have its resource claims."""

from collections.abc import Iterator, Sequence

import numpy as np

from pumice.api import (
    BoolArray,
    Device,
    Nodes,
    RuledOut,
    Task,
)
from pumice_plugins.predicates.dra.fitting import Fitting, out_of_reach
from pumice_plugins.predicates.dra.holdings import Holdings
from pumice_plugins.predicates.dra.inventory import Inventory
from pumice_plugins.predicates.dra.needs import Need, Needs
from pumice_plugins.predicates.dra.objects import MOST_CONSUMERS


class ClaimFilter:
    """Checks that a node reaches the claims that have devices, and has devices for the others."""

    def __init__(self, inventory: Inventory, holdings: Holdings, fitting: Fitting) -> None:
        self._inventory = inventory
        self._holdings = holdings
        self._fitting = fitting

    def ruled_out(self, task: Task, nodes: Nodes) -> Iterator[RuledOut]:
        if not (needs := Needs.of(task)):
            return
        yield from self._ruled_out(needs.claims, nodes)
        for resources, need in needs.extended:
            here = np.ones(len(nodes), np.bool_)
            for resource, _ in needs.backed:
                here &= _offering(resource, nodes) == (resource in resources)
            for each in self._ruled_out((*needs.claims, need), nodes) if here.any() else ():
                yield RuledOut(each.where & here, each.why, each.lasting, each.local)

    def _ruled_out(self, claims: Sequence[Need], nodes: Nodes) -> Iterator[RuledOut]:
        holdings, unmet, beside = self._holdings, [], list[Device]()
        for need in claims:
            if not (holding := holdings.of.get(need.key)):
                unmet.append(need)
                continue
            yield from self._out_of_reach(need.key, nodes)
            if len(holdings.staying.get(need.key, ())) >= MOST_CONSUMERS:
                yield RuledOut(nodes.usable, f"ResourceClaim {need.key} is in use by {MOST_CONSUMERS} pods")
            if not holding.is_firm:
                beside += holding.devices
        if beside and not self._fitting.has_room(holdings.planned, beside):
            yield RuledOut(nodes.usable, "the devices of its resource claims are promised to another pod")
        if unmet:
            specs, local = tuple(need.spec for need in unmet), all(need.is_own for need in unmet)
            yield from self._fitting.ruled_out(specs, tuple(beside), nodes, local=local)

    def _out_of_reach(self, key: str, nodes: Nodes) -> Iterator[RuledOut]:
        """The nodes that cannot reach the devices which a claim has, or which another of its pods is about to get."""
        if allocated := self._holdings.allocated.get(key):
            if allocated.reach is not None:
                yield RuledOut(
                    out_of_reach(allocated.reach, nodes), "out of reach of its allocated claim", lasting=True
                )
            return
        node = next(iter(self._holdings.staying[key])).node
        offers = filter(None, (self._inventory.by_name.get(device.name) for device in self._holdings.of[key].devices))
        for reach in dict.fromkeys(node.name if node and each.spec.binds_to_node else each.reach for each in offers):
            if reach is not None:
                yield RuledOut(out_of_reach(reach, nodes), f"ResourceClaim {key} is being allocated elsewhere")


def _offering(resource: str, nodes: Nodes) -> BoolArray:
    """The nodes on which an extended resource comes from its DeviceClass, and not from a device plugin."""
    return nodes.column(("offered", resource), lambda node: resource in node.offered, np.bool_)
