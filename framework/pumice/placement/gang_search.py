"""The search for a gang that greedy passes could not place: a domain for each group of pods, a node for each pod.

Say groups of 3, 3 and 4 pods each need one rack, and the racks have room for 6 and 4. The tightest rack for a group of
3 is the second, and then the group of 4 has none. The search goes back on such choices until its budget is spent.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pumice.model.arrays import FreeRoom
from pumice.model.node import BoolArray, FloatArray, IntArray, NodeTable
from pumice.model.reasons import Reason
from pumice.model.resources import PODS, total_of
from pumice.model.task import PENDING, Task
from pumice.model.transaction import Transaction
from pumice.placement.backtracking import Budget, Choices, backtrack
from pumice.placement.node_search import Confined, NodeSearch
from pumice.placement.packer import Packer
from pumice.placement.ranking import Ranking

# The bound, which docs/guarantees.md states. A step is one try of a pod on a node, or of a group in a domain.
_STEPS = 1000
_STEPS_PER_POD = 4


class Topology(NamedTuple):
    """What plugins say about one job's tasks. Each `int` is the depth of those tasks among the job's groups."""

    groups: Callable[[Sequence[Task], int], Sequence[Sequence[Task]] | Reason | None]
    domains: Callable[[Sequence[Task], BoolArray, int, FreeRoom], list[BoolArray]]
    """Every domain inside the given nodes that the tasks may use, if the nodes have this much free."""
    place_greedily: Callable[[Sequence[Task], BoolArray, int], bool]


@dataclass(eq=False)
class _Domains:
    """The domains that some groups can choose from, one in each row."""

    nodes: BoolArray
    room: FloatArray
    """What is left of each resource, however the groups inside are arranged."""

    def charge(self, nodes: BoolArray, request: FloatArray) -> None:
        self.room[self.nodes[:, nodes].all(axis=1)] -= request


class _Group(NamedTuple):
    """Tasks that need one domain, such as a subgroup, a pod set or a slice."""

    tasks: Sequence[Task]
    depth: int
    request: FloatArray
    domains: _Domains
    is_split: bool
    """It has groups of its own."""
    kind: Hashable
    """Groups of one kind could swap their domains."""


class GangSearch:
    """Tries every domain for every group: the hardest group first, each in the tightest domain first.

    A group's pods are placed greedily. If they do not fit, `NodeSearch` arranges them anew, together with the groups
    that share their nodes. A gang that has no groups is just that one step.
    """

    def __init__(
        self, table: NodeTable, ranking: Ranking, packer: Packer, transaction: Transaction, topology: Topology
    ) -> None:
        self._table, self._ranking, self._packer = table, ranking, packer
        self._transaction, self._topology = transaction, topology
        self._budget = Budget(0)
        self._free: dict[str, IntArray] = {}
        """What each node had free before any of the gang was placed."""
        self._useful_room: FloatArray = np.zeros(0)
        """The same with a column for each resource, and nothing on the nodes that suit none of the tasks."""
        self._domains: dict[bytes, _Domains] = {}
        self._placed: list[tuple[_Group, BoolArray]] = []

    @property
    def steps_taken(self) -> int:
        return self._budget.taken

    def run(self, tasks: Sequence[Task], domains: Sequence[BoolArray], depth: int) -> bool:
        """Place all the tasks inside one of these domains, or place none."""
        self._budget.limit = _STEPS + _STEPS_PER_POD * len(tasks)
        mark = self._transaction.mark()
        for nodes in domains:
            if not self._budget.is_spent and self._packer.could_fit(tasks, nodes):
                if self._search(tasks, nodes, depth):
                    return True
                self._transaction.rollback(mark)
        return False

    def _search(self, tasks: Sequence[Task], nodes: BoolArray, depth: int) -> bool:
        if self._topology.groups(tasks, depth) is None:
            return self._arrange([Confined(tasks, nodes)])
        resources = {PODS: 0, **total_of(task.request for task in tasks)}
        self._free = {name: self._table.free[name].copy() for name in resources}
        useful = self._packer.slots(tasks, nodes) > 0
        self._useful_room = np.array([free.clip(0) * useful for free in self._free.values()], float).T
        self._domains, self._placed = {}, []
        groups = self._split(tasks, nodes, depth)
        first = self._choices(groups, {}, lambda: self._plugins_agree(tasks, nodes, depth))
        return bool(groups) and backtrack(first, self._budget)

    def _split(self, tasks: Sequence[Task], within: BoolArray, depth: int) -> list[_Group]:
        """The groups of these tasks, the hardest first; none if one of them has no domain."""
        packer, topology, groups = self._packer, self._topology, []
        parts = topology.groups(tasks, depth)
        for part in () if isinstance(parts, Reason) else parts or ():
            self._budget.taken += 1
            if not (masks := topology.domains(part, within, depth + 1, self._free.__getitem__)):
                return []
            domains, total = self._shared(masks), total_of(task.request for task in part)
            is_split = topology.groups(part, depth + 1) is not None
            shapes = frozenset(Counter(map(packer.shape_of, part)).items())
            request = np.array([len(part) if name == PODS else total.get(name, 0) for name in self._free], float)
            group = _Group(part, depth + 1, request, domains, is_split, object() if is_split else (shapes, domains))
            # A group that fits nowhere yet may be waiting for gang mates that it has affinity for.
            waits = not all(packer.hardness(alike[0], within).nodes for alike in packer.by_shape(part).values())
            goes_anywhere = np.array_equal(masks[0], within)
            groups.append(((waits, goes_anywhere, len(masks) > 1, -packer.size(total)), group))
        return [group for _, group in sorted(groups, key=lambda entry: entry[0])]

    def _shared(self, masks: list[BoolArray]) -> _Domains:
        """One record for all groups that have the same domains, in whatever order."""
        key = b"".join(sorted(np.packbits(mask).tobytes() for mask in masks))
        if key not in self._domains:
            room = np.array([self._useful_room[mask].sum(axis=0) for mask in masks])
            self._domains[key] = _Domains(np.array(masks), room)
            for group, nodes in self._placed:
                self._domains[key].charge(nodes, group.request)
        return self._domains[key]

    def _choices(self, groups: list[_Group], failed: dict[Hashable, BoolArray], accept: Callable[[], bool]) -> Choices:
        """The domains for the first of these groups. `failed` has the domains that are ruled out for each kind."""
        if not groups:
            if accept():
                yield None
            return
        if not self._has_room_in_sum(groups, failed):
            return
        group, *rest = groups
        asked = group.request > 0
        spare = (group.domains.room[:, asked] / group.request[asked]).min(axis=1)
        ruled_out = failed.get(group.kind, np.zeros(len(spare), np.bool_)).copy()
        failed = {**failed, group.kind: ruled_out}
        for number in np.argsort(spare, kind="stable").tolist():
            if spare[number] < 1 or ruled_out[number] or self._budget.is_spent:
                continue
            nodes, mark = group.domains.nodes[number], self._transaction.mark()
            self._budget.taken += 1
            if group.is_split:
                if inner := self._split(group.tasks, nodes, group.depth):
                    yield self._choices(inner + rest, failed, accept)
            else:
                self._placed.append((group, nodes))
                self._charge(nodes, group.request)
                if self._has_room_in_sum(rest, failed) and self._place(group, nodes):
                    yield self._choices(rest, failed, accept)
                self._charge(nodes, -group.request)
                self._placed.pop()
            self._transaction.rollback(mark)
            ruled_out[number] = True

    def _charge(self, nodes: BoolArray, request: FloatArray) -> None:
        for domains in self._domains.values():
            domains.charge(nodes, request)

    def _has_room_in_sum(self, groups: list[_Group], failed: dict[Hashable, BoolArray]) -> bool:
        """A quick test, which fails only if these groups cannot all get a domain."""
        counts = Counter(group.kind for group in groups)
        wanted: dict[_Domains, FloatArray] = {}
        useful: dict[_Domains, BoolArray] = {}
        for kind, group in {group.kind: group for group in groups}.items():
            domains, asked = group.domains, group.request > 0
            slots = (domains.room[:, asked] // group.request[asked]).min(axis=1).clip(0)
            if kind in failed:
                slots[failed[kind]] = 0
            if slots.sum() < counts[kind]:
                return False
            wanted[domains] = wanted.get(domains, 0) + group.request * counts[kind]
            useful[domains] = useful.get(domains, False) | (slots > 0)
        return all((wanted[each] <= each.room[useful[each]].sum(axis=0)).all() for each in wanted)

    def _place(self, group: _Group, nodes: BoolArray) -> bool:
        """Put the group's pods on these nodes. Earlier groups may move within their own domains to make room."""
        self._budget.taken += len(group.tasks)
        if self._topology.place_greedily(group.tasks, nodes, group.depth):
            return True
        parts, others = [Confined(group.tasks, nodes)], self._placed[:-1]
        while touching := [(other, mask) for other, mask in others if (mask & nodes).any()]:
            others = [(other, mask) for other, mask in others if not (mask & nodes).any()]
            for other, mask in touching:
                parts.append(Confined(other.tasks, mask))
                nodes = nodes | mask
        for part in parts[1:]:
            for task in part.tasks:
                self._transaction.move(task, PENDING, None)
        return self._arrange(parts)

    def _arrange(self, parts: list[Confined]) -> bool:
        by_nodes: dict[bytes, Confined] = {}
        for tasks, nodes in parts:
            earlier = by_nodes.get(nodes.tobytes())
            by_nodes[nodes.tobytes()] = Confined([*earlier.tasks, *tasks] if earlier else tasks, nodes)
        search = NodeSearch(self._table, self._ranking, self._packer, self._transaction, list(by_nodes.values()))
        return search.run(self._budget)

    def _plugins_agree(self, tasks: Sequence[Task], within: BoolArray, depth: int) -> bool:
        """Whether each group is in a domain that it gets when the groups are placed in the plugin's own order.

        The search asked for all domains beforehand, but a plugin's answer may depend on where earlier groups went.
        """
        transaction, topology = self._transaction, self._topology
        found = {task: (task.state, task.node) for task in tasks}

        def replay(tasks: Sequence[Task], within: BoolArray, depth: int) -> bool:
            parts = topology.groups(tasks, depth)
            if isinstance(parts, Reason):
                return False
            for task in () if parts else tasks:
                transaction.move(task, *found[task])
            for part in parts or ():
                rows = [node.row for task in part if (node := found[task][1])]
                masks = topology.domains(part, within, depth + 1, self._free.__getitem__)
                nodes = next((mask for mask in masks if mask[rows].all()), None)
                if nodes is None or not replay(part, nodes, depth + 1):
                    return False
            return True

        mark = transaction.mark()
        self._budget.taken += 1
        for task in tasks:
            transaction.move(task, PENDING, None)
        agree = replay(tasks, within, depth)
        transaction.rollback(mark)
        return agree
