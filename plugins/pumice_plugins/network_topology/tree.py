"""The one topology model: levels of nested domains, each level a column of domain numbers over the node rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pumice.api import BoolArray, IntArray, Node, Nodes

_HOSTNAME = "kubernetes.io/hostname"


@dataclass(frozen=True, eq=False)
class Level:
    """One level of the network, such as the racks: a division of the nodes into domains."""

    title: str
    """What a message calls one of the level's domains, as in "no HyperNode up to tier 1 has room"."""
    names: Sequence[str]
    """Each domain's name, by its number. Number 0 stands for the nodes that are in no domain."""
    numbers: IntArray
    """The number of each node row's domain."""

    def sums(self, values: IntArray) -> IntArray:
        """The total of `values`, which has one element for each node row, in each domain."""
        totals = np.bincount(self.numbers, values, len(self.names)).astype(np.int64)
        totals[0] = 0
        return totals

    def around(self, rows: IntArray) -> BoolArray:
        """The nodes that share a domain with any of these rows."""
        chosen = np.zeros(len(self.names), np.bool_)
        chosen[self.numbers[rows]] = True
        chosen[0] = False
        return chosen[self.numbers]

    @cached_property
    def sample(self) -> IntArray:
        """One row of each domain."""
        rows = np.zeros(len(self.names), np.int64)
        rows[self.numbers] = np.arange(len(self.numbers))
        return rows


@dataclass(frozen=True, eq=False)
class Tree:
    """The levels of the network, from Volcano's HyperNodes or from the node labels of a Kueue Topology."""

    levels: tuple[Level, ...]
    """The tightest first. Each domain lies within one of the next level, and the last level has a single domain."""
    faults: tuple[str, ...] = ()
    """What was left out, and why."""

    @property
    def top(self) -> int:
        return len(self.levels) - 1


def everywhere(members: BoolArray) -> Level:
    """The top level, whose single domain holds all of `members`."""
    return Level("part of the cluster", ("", "the whole cluster"), members.astype(np.int64))


def label_tree(nodes: Nodes, labels: tuple[str, ...]) -> Tree:
    """Kueue's Topology, whose `labels` go from the widest level to the tightest."""
    return nodes.derived(("topology", labels), lambda every: _build_from_labels(every, labels))


def _build_from_labels(nodes: Nodes, labels: tuple[str, ...]) -> Tree:
    paths = [_path(node, labels) if node.exists else () for node in nodes]
    complete = [bool(path) and all(path) for path in paths]
    levels = []
    for depth in range(len(labels), 0, -1):
        numbers: dict[tuple[str, ...], int] = {(): 0}
        prefixes = (path[:depth] if known else () for path, known in zip(paths, complete, strict=True))
        column = np.array([numbers.setdefault(prefix, len(numbers)) for prefix in prefixes], np.int64)
        levels.append(Level(labels[depth - 1], ["/".join(prefix) for prefix in numbers], column))
    lacking = {label: sum(not path[at] for path in paths if path) for at, label in enumerate(labels)}
    faults = (
        f"{count} node{'s lack' if count > 1 else ' lacks'} the label {label}"
        for label, count in lacking.items()
        if count
    )
    return Tree((*levels, everywhere(np.array(complete, np.bool_))), tuple(faults))


def _path(node: Node, labels: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(node.labels.get(label, node.name if label == _HOSTNAME else "") for label in labels)
