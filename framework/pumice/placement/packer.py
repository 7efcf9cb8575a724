"""Finds nodes for given tasks: for all of them, or for none.

One greedy pass in the tasks' own order is nearly always enough. When it fails and the arithmetic says that the gang
might fit all the same, the hardest tasks go first, and then other nodes are tried. What is left is for `gang_search`.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import NamedTuple

import numpy as np

from pumice.hooks.dispatch import Hooks
from pumice.model.arrays import FreeRoom, Nodes, slots_in
from pumice.model.node import BoolArray, FloatArray, IntArray, Node, NodeTable
from pumice.model.reasons import Reason
from pumice.model.resources import Resources, total_of
from pumice.model.task import BINDING, CLAIMED, Task
from pumice.model.transaction import Transaction
from pumice.placement.diagnosis import no_room
from pumice.placement.ranking import NOWHERE, Ranking

Preference = Callable[[Task], FloatArray]
"""A score for each node that replaces the plugins' scores."""

_COUNT_FIRST = 32  # A larger gang is counted before it is tried.
_FRESH_STARTS = 8
_LAST_RESORT = 2.0**30  # Outweighs the plugins' scores.
_NO_ROOM = Reason("the nodes have no room", "NoRoom")


class Stuck(NamedTuple):
    """Where a failed attempt stopped."""

    shape: Hashable
    """That of the task which found no node."""
    placed: int
    """How many tasks of that shape had found one."""


class Hardness(NamedTuple):
    """How hard a task is to place."""

    nodes: int
    """How many nodes could take it."""
    size: float

    @property
    def order(self) -> tuple[bool, int, float]:
        """The hardest first. A task that fits nowhere yet may be waiting for a gang mate that it has affinity for."""
        return not self.nodes, self.nodes, -self.size


class Packer:
    """Puts tasks on nodes by room, filters and scores. It knows nothing of quota, minimums or topology domains."""

    def __init__(self, table: NodeTable, hooks: Hooks, ranking: Ranking) -> None:
        self._table = table
        self._hooks = hooks
        self._ranking = ranking
        self._preference: Preference | None = None
        self._avoided: list[int] = []
        self._diagnoses = True
        self._expects_refusal = False
        """The last try found no node at all. The next will probably need a diagnosis too, which saves scoring it."""
        self._stuck: Stuck | None = None

    @contextmanager
    def without_diagnosis(self) -> Iterator[None]:
        """Save the work of saying why tasks do not fit, for a caller that only needs to know whether they do."""
        outer, self._diagnoses = self._diagnoses, False
        try:
            yield
        finally:
            self._diagnoses = outer

    @contextmanager
    def preferring(self, preference: Preference) -> Iterator[None]:
        """Choose among the feasible nodes by this score, and not by the plugins'."""
        outer, self._preference = self._preference, preference
        try:
            yield
        finally:
            self._preference = outer

    @contextmanager
    def avoiding(self, rows: list[int]) -> Iterator[None]:
        """Use these nodes only for tasks that fit no other."""
        outer, self._avoided = self._avoided, rows
        try:
            yield
        finally:
            self._avoided = outer

    def size(self, request: Resources) -> float:
        """A request's dominant share of the cluster."""
        total = self._table.total
        return max((amount / (total.get(resource) or 1) for resource, amount in request.items()), default=0.0)

    def place_again(self, transaction: Transaction, placements: dict[Task, Node], *, only_now: bool = False) -> bool:
        """Put tasks back on given nodes, as far as those still pass. Returns whether all are placed.

        With `only_now`, a task is left out if it would have to wait for terminating pods.
        """
        waiting = list(placements)
        while waiting:  # Affinity and spread can depend on the order.
            left = []
            for task in waiting:
                row = placements[task].row
                fits = self._ranking.scores(task)[row] > NOWHERE
                now = fits and (not self._table.leaving_count or self._ranking.open_now(task)[row])
                if now or (fits and not only_now):
                    transaction.move(task, BINDING if now else CLAIMED, placements[task])
                else:
                    left.append(task)
            if len(left) == len(waiting):
                return False
            waiting = left
        return True

    def place_one(self, transaction: Transaction, task: Task, within: BoolArray | None, upcoming: int = 1) -> bool:
        """Put a task on its best node, if possible one where it need not wait for terminating pods."""
        scores = self._ranking.scores(task, within, upcoming)
        if self._preference:
            scores = np.where(scores > NOWHERE, self._preference(task), NOWHERE)
        elif self._avoided:
            scores = scores.copy()
            scores[self._avoided] -= _LAST_RESORT
        row = int(scores.argmax())
        if scores[row] == NOWHERE:
            return False
        state = BINDING
        if self._table.leaving_count:
            at_once = np.where(self._ranking.open_now(task), scores, NOWHERE)
            if at_once[best := int(at_once.argmax())] > NOWHERE:
                row, scores = best, at_once
            else:
                state = CLAIMED
        if self._hooks.of["best_node"]:
            node = self._hooks.ask.best_node(self._ranking.shape.probe(task), Nodes(self._table), scores.copy())
            row = node.row if node and scores[node.row] > NOWHERE else row
        transaction.move(task, state, self._table.rows[row])
        self._ranking.placed(row)
        return True

    def fits_on(self, task: Task, row: int) -> bool:
        """Whether the node has room for the task, and passes every filter."""
        return bool(self._ranking.scores(task)[row] > NOWHERE)

    def slots(self, tasks: Sequence[Task], within: BoolArray | None, free: FreeRoom | None = None) -> IntArray:
        """The most of these tasks that each node could take."""
        least: Resources
        if len(tasks) == 1:
            allowed, least = self._ranking.allowed(tasks[0], ever=True), tasks[0].request
        else:
            samples = [alike[0] for alike in self.by_shape(tasks).values()]
            least = {name: min(task.request.get(name, 0) for task in samples) for name in samples[0].request}
            allowed = np.logical_or.reduce([self._ranking.allowed(task, ever=True) for task in samples])
        slots = slots_in(free or Nodes(self._table).free, {name: amount for name, amount in least.items() if amount})
        return np.where(allowed if within is None else allowed & within, slots, 0)

    def shape_of(self, task: Task) -> Hashable:
        """Tasks of one shape get the same answers from every filter and score."""
        return self._ranking.shape.key(task)

    def by_shape(self, tasks: Sequence[Task]) -> dict[Hashable, list[Task]]:
        groups: dict[Hashable, list[Task]] = {}
        for shape, alike in groupby(tasks, self._ranking.shape.key):  # Comparing shapes is cheaper than hashing them.
            groups.setdefault(shape, []).extend(alike)
        return groups

    def could_fit(self, tasks: Sequence[Task], within: BoolArray | None, free: FreeRoom | None = None) -> bool:
        """A quick test by sums, which fails only if the tasks cannot all fit."""
        free = free or Nodes(self._table).free
        anywhere = np.zeros(len(self._table), np.bool_)
        shapes = self.by_shape(tasks)
        for alike in shapes.values():
            slots = self.slots(alike[:1], within, free)
            if slots.sum() < len(alike):
                return False
            anywhere |= slots > 0
        wanted = total_of(task.request for task in tasks) if len(shapes) > 1 else {}
        return all(free(name)[anywhere].clip(0).sum(dtype=float) >= amount for name, amount in wanted.items())

    def hardness(self, task: Task, within: BoolArray | None, *, ever: bool = False) -> Hardness:
        """Judged by the nodes that could take the task now; with `ever`, by those that its lasting filters allow."""
        open_to = self._ranking.allowed(task, ever=True) if ever else self._ranking.scores(task, within) > NOWHERE
        return Hardness(int(open_to.sum()), self.size(task.request))

    def tightness(self, task: Task) -> FloatArray:
        """How full each node would be with the task, summed over what that requests."""
        nodes = Nodes(self._table)
        return sum((nodes.fill(name, amount) for name, amount in task.request.items()), np.zeros(len(nodes)))

    def _pack(self, transaction: Transaction, tasks: Sequence[Task], within: BoolArray | None) -> Reason | None:
        if not len(self._table):
            return no_room(self._table, self._ranking, tasks, 0, within)[0]
        mark, self._ranking.relational = transaction.mark(), False
        if len(tasks) > _COUNT_FIRST and len(shapes := self.by_shape(tasks)) == 1:
            slots = self.slots(tasks[:1], within)
            if slots.sum() < len(tasks):
                self._stuck = Stuck(next(iter(shapes)), int(slots.sum()))
                return no_room(self._table, self._ranking, tasks, int(slots.sum()), within, slots)[0]
        if self._expects_refusal and self._diagnoses:
            reason, nodes_left = no_room(self._table, self._ranking, tasks, 0, within)
            if not nodes_left and (len(tasks) == 1 or len(self.by_shape(tasks)) == 1):
                self._stuck = Stuck(self.shape_of(tasks[0]), 0)
                return reason
        placed = self._greedily(transaction, tasks, within)
        self._expects_refusal = not placed
        if placed == len(tasks):
            return None
        reason = no_room(self._table, self._ranking, tasks, placed, within)[0] if self._diagnoses else _NO_ROOM
        shape = self.shape_of(tasks[placed])
        self._stuck = Stuck(shape, len(self.by_shape(tasks[:placed]).get(shape, ())))
        transaction.rollback(mark)
        return None if len(tasks) > 1 and self._try_harder(transaction, tasks, within, placed) else reason

    def _greedily(self, transaction: Transaction, tasks: Sequence[Task], within: BoolArray | None) -> int:
        """Place the tasks in their order until one finds no node. Returns how many were placed."""
        for index, task in enumerate(tasks):
            if not self.place_one(transaction, task, within, len(tasks) - index):
                return index
        return len(tasks)

    def _try_harder(
        self, transaction: Transaction, tasks: Sequence[Task], within: BoolArray | None, placed_greedily: int
    ) -> bool:
        relational, unequal = self._ranking.relational, len(self.by_shape(tasks)) > 1
        if not (unequal or (relational and placed_greedily)) or not self.could_fit(tasks, within):
            return False
        mark, hardness = transaction.mark(), self._hardness(tasks, within, ever=False)
        hardest = sorted(tasks, key=lambda task: hardness[task].order)
        untried = np.ones(len(self._table), np.bool_) if within is None else within.copy()
        for _ in range(_FRESH_STARTS if relational else 1):
            placed = self._greedily(transaction, hardest, untried)
            if placed == len(tasks):
                return True
            untried[[task.node.row for task in hardest[:placed] if task.node]] = False
            transaction.rollback(mark)
        return False

    def _hardness(self, tasks: Sequence[Task], within: BoolArray | None, ever: bool) -> dict[Task, Hardness]:
        hardness = {}
        for alike in self.by_shape(tasks).values():
            hardness.update(dict.fromkeys(alike, self.hardness(alike[0], within, ever=ever)))
        return hardness
