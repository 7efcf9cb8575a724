"""Could a gang ever fit, and where? The answer on nodes without Pumice's own pods."""

from functools import reduce

import numpy as np

from pumice.hooks.dispatch import Hooks
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.node import FloatArray, IntArray, Node
from pumice.model.resources import PODS
from pumice.model.task import LEAVING, Task
from pumice.model.transaction import Transaction
from pumice.placement.placer import Placer
from pumice.placement.ranking import Ranking


class EmptyCluster:
    """Tries a gang on the cluster as it would be if every other job of Pumice's had ended. It changes nothing."""

    def __init__(self, cluster: Cluster, hooks: Hooks, placer: Placer, ranking: Ranking) -> None:
        self._cluster = cluster
        self._table = cluster.nodes
        self._hooks = hooks
        self._placer = placer
        self._ranking = ranking

    def could_fit(self, job: Job) -> bool:
        """A quick test by sums, which fails only if the gang can never fit."""
        return any(self._placer.could_fit(tasks, None, self._free) for tasks in self._minimums(job))

    def place(self, job: Job, thorough: bool = True) -> dict[Task, Node] | None:
        """A node for each task of the gang's minimum, preferring the nodes that are nearest to free; None if none."""
        room_now = {name: array.copy() for name, array in self._table.free.arrays.items()}
        with self._table.emptied():
            placements = self._place(job, room_now)
        if placements or not self._ranking.relational:
            return placements
        if not thorough:
            return {}
        with Transaction(self._cluster) as transaction:
            for task in list(self._cluster.tasks.values()):
                if task.job and task.job is not job and task.state.stays:
                    transaction.move(task, LEAVING, task.node)
            return self._place(job, room_now)

    def _free(self, resource: str) -> IntArray:
        return self._table.allocatable[resource] - self._table.foreign[resource]

    def _minimums(self, job: Job) -> list[list[Task]]:
        pending = self._placer.in_order(list(job.pending))
        if len(pending) == 1 or self._hooks.ready(job):
            return [pending[:1]] if pending else []
        return list(self._placer.minimums(job, pending))

    def _place(self, job: Job, room_now: dict[str, IntArray]) -> dict[Task, Node] | None:
        placer, free = self._placer, self._table.free
        occupied = {name: free[name] - room for name, room in room_now.items()}

        def nearness(task: Task) -> FloatArray:
            wanted = (*task.request.items(), (PODS, 1))
            return reduce(np.minimum, [(free[name] - occupied.get(name, 0)) / amount for name, amount in wanted])

        with placer.preferring(nearness), placer.without_diagnosis(), Transaction(self._cluster) as transaction:
            for tasks in self._minimums(job):
                if placer.find_nodes(transaction, job, tasks) is None:
                    return {task: task.node for task in tasks if task.node}
        return None
