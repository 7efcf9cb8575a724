"""The running tasks that a bid could draw on, and the room that they stand for."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from copy import copy
from operator import attrgetter

import numpy as np

from pumice.eviction.evictor import Evictor
from pumice.eviction.grants import JobGroup
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.node import IntArray, NodeTable
from pumice.model.pod_index import pod_priority
from pumice.model.resources import PODS, Resources, add
from pumice.model.task import Task
from pumice.model.victim import may_be_victim
from pumice.session.starts import Starts


class Pool:
    """Some running tasks, and the room on their nodes as it was before any victim was taken."""

    def __init__(self, table: NodeTable, tasks: Iterable[Task]) -> None:
        self._table = table
        self.tasks = list(tasks)
        rows = [task.node.row for task in self.tasks]  # type: ignore[union-attr]
        self.rows: IntArray = np.array(rows, np.int64)
        """The row of each task's node."""
        self.by_row: dict[int, list[Task]] = {}
        self._total: dict[str, int] = {}
        self._held: dict[str, IntArray] = {}
        self._free_at_first: dict[str, IntArray] = {}
        for task, row in zip(self.tasks, rows, strict=True):
            self.by_row.setdefault(row, []).append(task)

    @property
    def total(self) -> Resources:
        """What all the tasks hold."""
        if not self._total:
            for request, count in Counter([task.request for task in self.tasks]).items():
                add(self._total, request, count)
        return self._total

    def as_of_now(self) -> "Pool":
        """The same tasks beside the room that is free now, which differs from one job's turn to the next."""
        pool = copy(self)
        pool.read_free_room()
        return pool

    def read_free_room(self) -> None:
        self._free_at_first = {name: array.copy() for name, array in self._table.free.arrays.items()}

    def free_at_first(self, resource: str) -> IntArray:
        return self._free_at_first.get(resource, self._table.free[resource])

    def free(self, resource: str) -> IntArray:
        """What each node would have free without any of these tasks."""
        if not self.tasks:
            return self._table.free[resource]
        if resource not in self._held:
            held = self._held[resource] = np.zeros(len(self._table), np.int64)
            amounts = 1 if resource == PODS else [task.request.get(resource, 0) for task in self.tasks]
            np.add.at(held, self.rows, amounts)
        return self.free_at_first(resource) + self._held[resource]


class Pools:
    """A cache of pools, since many waiting jobs look at the same victims. Clear it when an action ends."""

    def __init__(self, cluster: Cluster, starts: Starts, evictor: Evictor) -> None:
        self._cluster = cluster
        self._starts = starts
        self._evictor = evictor
        self._pools: dict[Hashable, Pool] = {}
        self._cache_key: object = None
        self._clears = 0
        self.empty = Pool(cluster.nodes, ())

    def of(self, groups: tuple[JobGroup, ...]) -> Pool:
        """The tasks of these jobs."""
        seated = self._cluster.seated_jobs
        return self._pool(groups, lambda: [task for group in groups for task in _running(seated.get(group, ()))])

    def below(self, priority: int) -> Pool:
        """The tasks of both APIs whose pods have a lower priority than this."""

        def tasks() -> Iterable[Task]:
            cluster = self._cluster
            jobs = [job for jobs in cluster.seated_jobs.values() for job in jobs if not job.queue.problem]
            jobs += [job for job in cluster.ledger.jobs.values() if job.seated and job.admitted]
            return (task for task in _running(jobs) if pod_priority(task) < priority)

        return self._pool(priority, tasks)

    @property
    def version(self) -> Hashable:
        """It changes whenever a pool may have."""
        return self._starts.count, self._evictor.count, self._clears

    def clear(self) -> None:
        self._clears += 1

    def _pool(self, name: Hashable, tasks: Callable[[], Iterable[Task]]) -> Pool:
        if (key := self.version) != self._cache_key:
            self._cache_key, self._pools = key, {}
        if name not in self._pools:
            self._pools[name] = Pool(self._cluster.nodes, tasks())
        pool = self._pools[name]
        return pool.as_of_now() if pool.tasks else pool


def _running(jobs: Iterable[Job]) -> list[Task]:
    return [
        task
        for job in sorted(jobs, key=attrgetter("created", "key"))
        if may_be_victim(job)
        for task in job.tasks.values()
        if task.state.stays and task.state.present and task.node and task.node.exists
    ]
