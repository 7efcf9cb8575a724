"""What can be said of a claimant's plans from requests alone: what they must free, and the least that they can lose."""

from collections.abc import Collection, Sequence
from functools import partial
from math import ceil

import numpy as np

from pumice.eviction.candidates import Candidates
from pumice.eviction.least_loss import Conditions, Lack
from pumice.eviction.victims import Rank
from pumice.model.node import FloatArray, IntArray
from pumice.model.queue import ROOT
from pumice.model.reasons import Reason
from pumice.model.resources import PODS
from pumice.model.task import Task
from pumice.placement.placer import Placer

_OUT_OF_REACH = 1e300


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
    """How many of the claimant's pods of one shape the nodes had no room for, before any victim was taken."""

    def __init__(self, placer: Placer, candidates: Candidates, alike: Sequence[Task]) -> None:
        self.request = {**alike[0].request, PODS: 1}
        self._free = {name: candidates.pool.free_at_first(name) for name in self.request}
        self._have = placer.slots(alike[:1], None, candidates.pool.free_at_first)
        self._most = placer.slots(alike[:1], None, candidates.most_room)
        self.count = len(alike) - int(self._have.sum())
        more = (self._most - self._have).clip(0, max(self.count, 0))
        self.rows = set(np.flatnonzero(more).tolist())
        """The nodes on which victims could make room for more."""
        self._slot_rows = np.repeat(np.arange(len(more)), more)
        """The row of each further pod that the nodes could take."""
        self._slot_numbers = np.arange(more.sum()) - np.repeat(np.cumsum(more) - more, more)
        """How many of those come before it on its node."""

    def is_ever_short(self, resource: str) -> bool:
        return bool(self._deficits(resource).any())

    def lack(self, resource: str) -> Lack:
        # Sums of floats are a little off, which must not rule out a set that frees just enough.
        least = self._cheapest(self._deficits(resource))
        return Lack(ceil(least * (1 - 1e-12)), partial(self.freed_by, resource))

    def least_loss(self, resource: str, rows: IntArray, amounts: FloatArray, losses: FloatArray) -> float:
        """What room for the missing pods would cost if any fraction of these pods could be evicted alone."""
        order = np.lexsort((losses / amounts, rows))
        freed, lost = (np.concatenate(([0], np.cumsum(each[order]))) for each in (amounts, losses))
        first, end = (np.searchsorted(rows[order], self._slot_rows, side) for side in ("left", "right"))
        reach = freed[first] + self._deficits(resource)
        costs = np.where(reach <= freed[end] * (1 + 1e-12), np.interp(reach, freed, lost) - lost[first], _OUT_OF_REACH)
        return self._cheapest(costs)

    def _deficits(self, resource: str) -> FloatArray:
        """For each further pod: how much victims have to free on its node for it and those before it."""
        rows = self._slot_rows
        pods = self._have[rows] + self._slot_numbers + 1
        deficits: FloatArray = (pods * self.request[resource] - self._free[resource][rows]).clip(0).astype(float)
        return deficits

    def _cheapest(self, totals: FloatArray) -> float:
        """The least sum for the missing pods. `totals` has, for each further pod, its cost with those before it."""
        steps = np.where(self._slot_numbers, totals - np.roll(totals, 1), totals)
        return float(np.sort(steps[totals < _OUT_OF_REACH])[: self.count].sum())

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


class ClaimantBounds:
    """What one claimant lacks on the nodes and under its queues' limits."""

    def __init__(self, placer: Placer, candidates: Candidates, tasks: Sequence[Task]) -> None:
        shapes = (_MissingSlots(placer, candidates, alike) for alike in placer.by_shape(tasks).values())
        self._candidates = candidates
        self._missing = [each for each in shapes if each.count > 0]
        self._short = [(each, name) for each in self._missing for name in each.request if each.is_ever_short(name)]

    def conditions(self) -> Conditions:
        """For the exact search. Call it while no victim is taken."""
        lacks = [each.lack(name) for each, name in self._short]
        if (limit := self._candidates.limit()) and limit.queue:
            lacks += [Lack(amount, partial(_counted, limit, name)) for name, amount in excess_of(limit).items()]
        return Conditions(
            [lack for lack in lacks if lack.amount > 0],
            lambda task: any(lack.freed_by(task) for lack in lacks),
            lambda tasks: all(each.suffices(tasks) for each in self._missing),
        )

    def lower_bound(self, rank: Rank) -> float:
        """A loss that no plan up to this rank can beat."""
        candidates, bounds = self._candidates, [0.0]
        tasks, rows, allowed = candidates.pool.tasks, candidates.pool.rows, np.array(candidates.up_to(rank))
        losses = np.array(candidates.losses.of_each(tasks), float)
        for missing, name in self._short:
            amounts = np.array([task.request.get(name, name == PODS) for task in tasks], float)
            holds = allowed & (amounts > 0)
            bounds.append(missing.least_loss(name, rows[holds], amounts[holds], losses[holds]))
        return max(bounds)


def _counted(limit: Reason, resource: str, task: Task) -> int:
    return task.request.get(resource, 0) if is_under(limit, task) else 0
