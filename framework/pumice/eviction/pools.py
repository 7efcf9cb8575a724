"""The running tasks that a bid could draw on, and the room that they stand for."""

from collections import Counter
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from pumice.eviction.evictor import Evictor
from pumice.model.cluster import Cluster
from pumice.model.node import IntArray
from pumice.model.queue import Queue
from pumice.model.resources import PODS, add
from pumice.model.task import Task
from pumice.session.in_turn import InTurn
from pumice.session.starts import Starts


class JobGroup(NamedTuple):
    """The jobs of one priority in one queue, which is what `may_grant` is asked about."""

    queue: Queue
    priority: int


class Pool:
    """The running tasks of some groups of jobs."""

    def __init__(self, cluster: Cluster, groups: Iterable[JobGroup]) -> None:
        self._table = table = cluster.nodes
        self.tasks = [
            task
            for group in groups
            for job in sorted(cluster.seated_jobs.get(group, ()), key=attrgetter("created", "key"))
            if not (job.claim or job.problem)
            for task in job.tasks.values()
            if task.state.stays and task.node and task.node.exists
        ]
        self.by_row: dict[int, list[Task]] = {}
        self.total: dict[str, int] = {}
        self._freed: dict[str, IntArray] = {}
        self._free_at_first = {name: array.copy() for name, array in table.free.arrays.items()}
        for task in self.tasks:
            self.by_row.setdefault(task.node.row, []).append(task)  # type: ignore[union-attr]
        for request, count in Counter([task.request for task in self.tasks]).items():
            add(self.total, request, count)

    def free(self, resource: str) -> IntArray:
        """What each node would have free without any of these tasks."""
        if not self.tasks:
            return self._table.free[resource]
        if resource not in self._freed:
            free = self._freed[resource] = self._free_at_first.get(resource, self._table.free[resource]).copy()
            for row, tasks in self.by_row.items():
                free[row] += len(tasks) if resource == PODS else sum([task.request.get(resource, 0) for task in tasks])
        return self._freed[resource]


class Pools:
    """A cache of pools, since many waiting jobs look at the same victims. Clear it when an action ends."""

    def __init__(self, cluster: Cluster, starts: Starts, evictor: Evictor, in_turn: InTurn) -> None:
        self._cluster = cluster
        self._starts = starts
        self._evictor = evictor
        self._in_turn = in_turn
        self._pools: dict[tuple[JobGroup, ...], Pool] = {}
        self._cache_key: object = None
        self.empty = Pool(cluster, ())

    def of(self, groups: tuple[JobGroup, ...]) -> Pool:
        key = self._starts.count, self._evictor.count, [each.plan for each in self._in_turn.applied]
        if key != self._cache_key:
            self._cache_key, self._pools = key, {}
        if groups not in self._pools:
            self._pools[groups] = Pool(self._cluster, groups)
        return self._pools[groups]

    def clear(self) -> None:
        self._cache_key, self._pools = None, {}
