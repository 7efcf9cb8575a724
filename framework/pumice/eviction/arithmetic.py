"""What can be said of a claimant's plans from requests alone: what they must free, and the least that they can lose."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from pumice.eviction.candidates import Candidates
from pumice.eviction.least_loss import Arithmetic, Lack
from pumice.eviction.victims import Rank
from pumice.model.job import by_job
from pumice.model.node import NodeTable
from pumice.model.queue import ROOT
from pumice.model.reasons import Reason
from pumice.model.resources import PODS
from pumice.model.task import Task
from pumice.placement.placer import Placer


def excess_of(limit: Reason) -> dict[str, int]:
    """By how much the claimant would exceed a queue's limit; by 1 if the Reason does not say."""
    numbers = limit.numbers
    is_told = len(limit.resources) == 1 and numbers.keys() >= {"used", "requested", "limit"}
    return dict.fromkeys(limit.resources, numbers["used"] + numbers["requested"] - numbers["limit"] if is_told else 1)


def is_under(limit: Reason, task: Task) -> bool:
    """Whether the task counts against the limit's queue. The root stands for the cluster, and so for Workloads too."""
    queue = task.job.volcano_queue if task.job else None
    return limit.queue == ROOT or (queue is not None and any(each.name == limit.queue for each in queue.path))


class _MissingSlots:
    """How many of the claimant's pods of one shape the nodes have no room for. Make it before any victim is taken."""

    def __init__(self, table: NodeTable, placer: Placer, candidates: Candidates, alike: Sequence[Task]) -> None:
        self.request = {**alike[0].request, PODS: 1}
        self._free = {name: table.free[name].copy() for name in self.request}
        self._have = placer.slots(alike[:1], None)
        self._most = placer.slots(alike[:1], None, candidates.most_room)
        self.count = len(alike) - int(self._have.sum())
        self.rows = set(np.flatnonzero(self._most > self._have).tolist())
        """The nodes on which victims could make room for more."""

    def deficits(self, resource: str, row: int) -> list[int]:
        """How much victims have to free on a node in all, for each further pod there."""
        have, free, amount = int(self._have[row]), int(self._free[resource][row]), self.request[resource]
        more = min(int(self._most[row]) - have, self.count)
        return [max(0, pods * amount - free) for pods in range(have + 1, have + more + 1)]

    def lack(self, resource: str) -> Lack:
        steps = [step for row in self.rows for step in _steps(self.deficits(resource, row))]
        return Lack(int(sum(sorted(steps)[: self.count])), partial(self.freed_by, resource))

    def freed_by(self, resource: str, task: Task) -> int:
        on_a_useful_node = task.node is not None and task.node.row in self.rows
        return task.request.get(resource, resource == PODS) if on_a_useful_node else 0

    def suffices(self, tasks: Collection[Task]) -> bool:
        by_row: dict[int, list[Task]] = {}
        for task in tasks:
            if task.node and task.node.row in self.rows:
                by_row.setdefault(task.node.row, []).append(task)
        gained = 0
        for row, gone in by_row.items():
            slots = self._most[row]
            for name, amount in self.request.items():
                freed = sum([task.request.get(name, name == PODS) for task in gone])
                slots = min(slots, (self._free[name][row] + freed) // amount)
            gained += max(0, slots - self._have[row])
        return gained >= self.count

    def is_ever_short(self, resource: str) -> bool:
        return bool((self._free[resource] // self.request[resource] < self._most)[list(self.rows)].any())


class ClaimantSums:
    """What one claimant lacks on the nodes and under its queues' limits. Make it before any victim is taken."""

    def __init__(self, table: NodeTable, placer: Placer, candidates: Candidates, tasks: Sequence[Task]) -> None:
        shapes = (_MissingSlots(table, placer, candidates, alike) for alike in placer.by_shape(tasks).values())
        self._candidates = candidates
        self._missing = [each for each in shapes if each.count > 0]
        self._limit = candidates.limit()

    def arithmetic(self) -> Arithmetic:
        """For the exact search."""
        lacks = [each.lack(name) for each in self._missing for name in each.request if each.is_ever_short(name)]
        if (limit := self._limit) and limit.queue:
            lacks += [Lack(amount, partial(_counted, limit, name)) for name, amount in excess_of(limit).items()]
        return Arithmetic(
            [lack for lack in lacks if lack.amount > 0],
            lambda task: any(lack.freed_by(task) for lack in lacks),
            lambda tasks: all(each.suffices(tasks) for each in self._missing),
        )

    def lower_bound(self, rank: Rank) -> float:
        """A loss that no plan up to this rank can beat: the least if any fraction of any pod could be evicted alone."""
        short = ((each, name) for each in self._missing for name in each.request if each.is_ever_short(name))
        return max((self._least_for(each, name, rank) for each, name in short), default=0.0)

    def _least_for(self, missing: _MissingSlots, resource: str, rank: Rank) -> float:
        candidates, steps = self._candidates, list[float]()
        too_high, loss_of = candidates.jobs_above(rank, by_job(candidates.pool.tasks)), candidates.losses.of
        for row in missing.rows:
            rates = [
                (loss_of((task,)) / amount, amount)
                for task in candidates.pool.by_row[row]
                if (amount := task.request.get(resource, resource == PODS)) and task.job not in too_high
            ]
            rates.sort(reverse=True)
            freed, loss, rate, losses = 0, 0.0, 0.0, []
            for deficit in missing.deficits(resource, row):
                while freed < deficit and rates:
                    rate, amount = rates.pop()
                    freed, loss = freed + amount, loss + rate * amount
                if freed >= deficit:
                    losses.append(loss - rate * (freed - deficit))
            steps += _steps(losses)
        return sum(sorted(steps)[: missing.count])


def _steps(totals: Sequence[float]) -> list[float]:
    return [total - before for before, total in zip([0, *totals], totals, strict=False)]


def _counted(limit: Reason, resource: str, task: Task) -> int:
    return task.request.get(resource, 0) if is_under(limit, task) else 0
