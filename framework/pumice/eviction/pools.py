"""The running tasks that a bid could draw on, and the room that they stand for."""

from collections import Counter
from collections.abc import Iterable
from operator import attrgetter

from pumice.model.arrays import Nodes
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.node import IntArray
from pumice.model.queue import Queue
from pumice.model.resources import PODS, add
from pumice.model.task import Task
from pumice.session.session import Session

Class = tuple[Queue, int]
"""The jobs of one priority in one queue."""


class Pool(Nodes):
    """The running tasks of some classes, and the nodes as they would be without them."""

    def __init__(self, cluster: Cluster, classes: Iterable[Class]) -> None:
        super().__init__(table := cluster.nodes)
        self.tasks = [
            task
            for group in classes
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
        if resource not in self._freed:
            free = self._freed[resource] = self._free_at_first.get(resource, self._table.free[resource]).copy()
            for row, tasks in self.by_row.items():
                free[row] += len(tasks) if resource == PODS else sum([task.request.get(resource, 0) for task in tasks])
        return self._freed[resource]


class Pools:
    """Many waiting jobs look at the same victims. Valid until something is committed."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._pools: dict[tuple[Class, ...], Pool] = {}
        self._basis: object = None

    def of(self, classes: tuple[Class, ...]) -> Pool:
        session = self._session
        basis = session._decisions.commits, session._gathering.in_the_way()
        if basis != self._basis:
            self._basis, self._pools = basis, {}
        if classes not in self._pools:
            self._pools[classes] = Pool(session._cluster, classes)
        return self._pools[classes]


class Unspent(Nodes):
    """The nodes without any of the candidates, but with the tasks that the claimant has seated so far."""

    def __init__(self, pool: Pool, job: Job, seated_before: set[Task]) -> None:
        super().__init__(pool._table)
        self._pool = pool
        self._job = job
        self._seated_before = seated_before

    def free(self, resource: str) -> IntArray:
        free = self._pool.free(resource).copy()
        cells = free.data
        for task in self._job.tasks.values() if self._job.seated > len(self._seated_before) else ():
            if task.node and task.state.stays and task not in self._seated_before:
                cells[task.node.row] -= task.request.get(resource, resource == PODS)
        return free
