"""Volcano's HyperNodes as a tree. A broken HyperNode or link is left out, and the rest still serves."""

import bisect
import graphlib
from collections.abc import Iterator, Mapping

import numpy as np

from pumice.api import InputError, NetworkLimit, Node, Nodes, Object
from pumice_plugins.network_topology.members import Members
from pumice_plugins.network_topology.objects import HyperNode, read_hypernode
from pumice_plugins.network_topology.tree import Level, Tree, everywhere

_DISPUTED = -1
"""In place of a HyperNode's number, for a node that two unrelated HyperNodes select."""


class HyperNodes:
    """All of the cluster's HyperNodes, linked. Make a new one when a HyperNode changes; `tree` follows nodes itself."""

    def __init__(self, objects: Mapping[str, Object]) -> None:
        self.exist = bool(objects)
        self.faults: dict[str, str] = {}
        """What is wrong, by the name of the HyperNode."""
        self._specs: dict[str, HyperNode] = {}
        for name in sorted(objects):
            try:
                self._specs[name] = read_hypernode(objects[name])
            except InputError as error:
                self.faults[name] = f"HyperNode {name}: {error}"
        self.tier_names = {spec.tier_name: spec.tier for spec in self._specs.values() if spec.tier_name}
        # Broken HyperNodes count too, or their tier would pass for the whole cluster's.
        written = ((obj.get("spec") or {}).get("tier") for obj in objects.values())
        self.tiers = sorted({tier if isinstance(tier, int) else 1 for tier in written})
        self._parent = self._link(objects)
        self._names = ["", *self._specs]
        self._numbers = {name: number for number, name in enumerate(self._names)}
        self._members = Members(self._specs, "Node")

    def tree(self, nodes: Nodes) -> Tree:
        return nodes.derived((self, "tree"), self._build)

    def widest(self, limit: NetworkLimit) -> int:
        """The widest level that a limit allows; -1 if none. The whole cluster is one tier above all HyperNodes."""
        tier = limit.highest_tier
        if limit.hard and self.exist and tier is None and limit.highest_tier_name:
            tier = self.tier_names.get(limit.highest_tier_name)
            if tier is None:
                known = ", ".join(sorted(self.tier_names)) or "none"
                raise InputError(f"no HyperNode has the tierName {limit.highest_tier_name!r} (there are: {known})")
        if not limit.hard or tier is None or tier > max(self.tiers, default=-1):
            return len(self.tiers)
        return bisect.bisect_right(self.tiers, tier) - 1

    def _link(self, objects: Mapping[str, Object]) -> dict[str, str]:
        """Each HyperNode's parent, by name. Cycles and links that make no tree are left out and noted in `faults`."""
        members = Members(self._specs, "HyperNode")
        parents = {name: members.parents(name, objects[name]["metadata"].get("labels") or {}) for name in self._specs}
        while cycle := _cycle(parents):
            for name in cycle[1:]:
                self.faults[name] = f"HyperNodes form a cycle: {' -> '.join(cycle)}"
                del parents[name], self._specs[name]
        links = {}
        for name, selecting in parents.items():
            above = [parent for parent in selecting if parent in self._specs]
            if len(above) > 1:
                self.faults[name] = f"HyperNode {name} has two parents, {above[0]} and {above[1]}"
            elif above and self._specs[above[0]].tier < self._specs[name].tier:
                self.faults[name] = f"HyperNode {name} has a higher tier than its parent {above[0]}"
            elif above:
                links[name] = above[0]
        return links

    def _lineage(self, name: str | None) -> Iterator[str]:
        while name:
            yield name
            name = self._parent.get(name)

    def _direct_parents(self, node: Node) -> list[str]:
        """The HyperNodes that select the node, without those that also have it through a child."""
        parents = self._members.parents(node.name, node.labels)
        if len(parents) < 2:
            return parents
        above = {ancestor for parent in parents for ancestor in self._lineage(self._parent.get(parent))}
        return [parent for parent in parents if parent not in above]

    def _leaf(self, node: Node) -> int:
        parents = self._direct_parents(node)
        return _DISPUTED if len(parents) > 1 else self._numbers[parents[0]] if parents else 0

    def _build(self, nodes: Nodes) -> Tree:
        leaves = nodes.column((self, "leaves"), self._leaf, np.int64)
        titles = {tier: name for name, tier in self.tier_names.items()}
        parent_of = np.array([self._numbers[self._parent.get(name, "")] for name in self._names])
        tier_of = np.array([np.inf, *(spec.tier for spec in self._specs.values())])
        levels, reached = [], np.arange(len(self._names))
        for tier in self.tiers:
            # A branch that skips this tier is represented by its highest HyperNode below it.
            while (climbs := tier_of[parent_of[reached]] <= tier).any():
                reached = np.where(climbs, parent_of[reached], reached)
            highest = np.where(tier_of[reached] <= tier, reached, 0)
            title = f"HyperNode up to tier {tier}" + (f" ({titles[tier]})" if tier in titles else "")
            levels.append(Level(title, self._names, highest[np.maximum(leaves, 0)]))
        disputed = (
            f"node {node.name} has two parents, {' and '.join(self._direct_parents(node)[:2])}"
            for node, leaf in zip(nodes, leaves.tolist(), strict=True)
            if leaf == _DISPUTED
        )
        return Tree((*levels, everywhere(nodes.usable)), (*dict.fromkeys(self.faults.values()), *disputed))


def _cycle(parents: Mapping[str, list[str]]) -> list[str]:
    try:
        graphlib.TopologicalSorter(parents).prepare()
    except graphlib.CycleError as error:
        return list(error.args[1])
    return []
