"""The search for nodes, when each pod's domain is given. `gang_search` chooses those domains."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pumice.model.arrays import Nodes, slots_in
from pumice.model.node import BoolArray, NodeTable
from pumice.model.resources import PODS, total_of
from pumice.model.task import Task
from pumice.model.transaction import Transaction
from pumice.placement.backtracking import Budget, Choices, backtrack
from pumice.placement.packer import Packer
from pumice.placement.ranking import NOWHERE, Ranking


class Confined(NamedTuple):
    """Tasks, and the nodes that they must stay within."""

    tasks: Sequence[Task]
    nodes: BoolArray


class NodeSearch:
    """Tries every way to put some pods on nodes: the hardest pod first, each on the tightest node first.

    It leaves out only what cannot work. A node that failed for one pod is ruled out for the equal pods that follow,
    and so are the nodes that are just like it. A branch ends when the room that is left falls short in sum.
    """

    def __init__(
        self, table: NodeTable, ranking: Ranking, packer: Packer, transaction: Transaction, parts: Sequence[Confined]
    ) -> None:
        self._table, self._ranking, self._packer, self._transaction = table, ranking, packer, transaction
        kinds = [Confined(alike, nodes) for tasks, nodes in parts for alike in packer.by_shape(tasks).values()]
        kinds.sort(key=lambda kind: packer.hardness(kind.tasks[0], kind.nodes).order)
        self._kinds = [Confined(tasks, nodes & ranking.allowed(tasks[0], ever=True)) for tasks, nodes in kinds]
        """Sets of equal tasks, in the order of the search."""
        self._resources = list({PODS: 0, **total_of(kind.tasks[0].request for kind in kinds)})
        self._requests = np.array([[k.tasks[0].request.get(r, r == PODS) for r in self._resources] for k in kinds])
        self._counts = np.array([len(kind.tasks) for kind in kinds])
        self._allowed = np.array([kind.nodes for kind in self._kinds])
        self._only_room_counts = True
        """No filter has yet refused a node that had room, so nodes with equal room are interchangeable."""

    def run(self, budget: Budget) -> bool:
        """Place all the tasks. On failure the caller rolls back."""
        return backtrack(self._choices(0, 0, self._kinds[0].nodes, budget), budget)

    def _choices(self, kind: int, placed: int, untried: BoolArray, budget: Budget) -> Choices:
        """The nodes for the next task of this kind, of which so many are placed."""
        tasks, transaction = self._kinds[kind].tasks, self._transaction
        task = tasks[placed]
        slots = slots_in(Nodes(self._table).free, task.request)
        if slots[untried].sum() < len(tasks) - placed or not self._has_room_in_sum(kind, placed):
            return
        feasible = self._ranking.scores(task, untried) > NOWHERE
        self._only_room_counts &= np.array_equal(feasible, untried & (slots > 0))
        tightness = self._packer.tightness(task)
        while feasible.any():
            row = int(np.where(feasible, tightness, NOWHERE).argmax())
            mark = transaction.mark()
            budget.taken += 1
            if self._packer.place_again(transaction, {task: self._table.rows[row]}):
                if placed + 1 < len(tasks):
                    yield self._choices(kind, placed + 1, untried, budget)
                elif kind + 1 < len(self._kinds):
                    yield self._choices(kind + 1, 0, self._kinds[kind + 1].nodes, budget)
                else:
                    yield None
            transaction.rollback(mark)
            failed = self._like(row, kind)
            feasible &= ~failed
            if not self._ranking.relational:  # Under affinity and spread, the node may do for a later pod.
                untried = untried & ~failed

    def _has_room_in_sum(self, kind: int, placed: int) -> bool:
        """Whether the tasks that are left fit the nodes in sum, leaving out gaps that are too small for any."""
        requests, free = self._requests[kind:], Nodes(self._table).free
        wanted = self._counts[kind:].astype(float) @ requests - requests[0] * float(placed)
        useful = self._allowed[kind:].any(axis=0)
        for name, least in zip(self._resources, requests.min(axis=0), strict=True):
            useful &= free(name).clip(0) >= least
        room = [free(name)[useful].clip(0).sum(dtype=float) for name in self._resources]
        return bool((wanted <= room).all())

    def _like(self, row: int, kind: int) -> BoolArray:
        """The nodes that are as good as this one for all tasks that are left."""
        like: BoolArray = np.arange(len(self._table)) == row
        if self._only_room_counts:
            free = Nodes(self._table).free
            like = (self._allowed[kind:] == self._allowed[kind:, [row]]).all(axis=0)
            for name in self._resources:
                like &= free(name) == free(name)[row]
        return like
