"""Could a gang ever fit, and where? The answer on nodes without Pumice's other pods."""

from collections.abc import Iterable, Mapping
from functools import reduce

import numpy as np

from pumice.hooks.dispatch import Hooks
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.node import BoolArray, FloatArray, IntArray, Node
from pumice.model.reasons import Reason
from pumice.model.resources import PODS
from pumice.model.rules import PodTerm
from pumice.model.task import FAILED, PENDING, Task
from pumice.model.transaction import Transaction
from pumice.placement.placer import Placer

_FEW_TASKS = 2000
"""Up to so many, taking every task off its node is quick."""


class EmptyCluster:
    """Tries a gang on the cluster as it would be if every other job of Pumice's had ended. It changes nothing.

    The other pods are really taken off their nodes, in a transaction, so that every filter sees them gone. That is slow
    in a large cluster, so the few nodes that the gang is likeliest to get are emptied first.
    """

    def __init__(self, cluster: Cluster, hooks: Hooks, placer: Placer) -> None:
        self._cluster = cluster
        self._table = cluster.nodes
        self._hooks = hooks
        self._placer = placer

    def could_fit(self, job: Job) -> bool:
        """A quick test by sums, which fails only if the gang can never fit."""
        return any(self._placer.could_fit(tasks, None, self._free) for tasks in self._minimums(job))

    def surely_never_fits(self, job: Job) -> bool:
        """A trial that gives the gang the benefit of the doubt if only emptying a large cluster could tell."""
        minimums = self._minimums(job)
        nodes = self._likeliest_nodes(job, minimums[0]) if minimums else []
        if nodes and self._try(job, minimums[:1], nodes):
            return False
        if len(self._cluster.tasks) > _FEW_TASKS:
            return not nodes and len(minimums) <= 1
        return self._try(job, minimums, self._table.existing()) is None

    def place(self, job: Job) -> dict[Task, Node] | None:
        """A node for each task of the gang's minimum, preferring the nodes that are nearest to free; None if none."""
        minimums = self._minimums(job)
        nodes = self._likeliest_nodes(job, minimums[0]) if minimums else []
        if not nodes and len(minimums) <= 1:
            return None
        return self._try(job, minimums[:1], nodes) or self._try(job, minimums, self._table.existing())

    def _free(self, resource: str) -> IntArray:
        return self._table.allocatable[resource] - self._table.foreign[resource]

    def _minimums(self, job: Job) -> list[list[Task]]:
        pending = self._placer.in_order(list(job.pending))
        if len(pending) == 1 or self._hooks.ready(job):
            return [pending[:1]] if pending else []
        return list(self._placer.minimums(job, pending))

    def _likeliest_nodes(self, job: Job, tasks: list[Task]) -> list[Node]:
        """For each shape of task, enough of the nodes that are nearest to free. None at all if the tasks cannot fit."""
        placer, rows = self._placer, set()
        if (within := self._first_domain(job, tasks)) is None:
            return []
        for alike in placer.by_shape(tasks).values():
            suitable = np.flatnonzero(placer.slots(alike[:1], within, self._free))
            nearness = self._nearness(alike[0], {})[suitable]
            rows.update(suitable[np.argsort(-nearness, kind="stable")[: len(tasks)]].tolist())
        return [self._table.rows[row] for row in sorted(rows)]

    def _first_domain(self, job: Job, tasks: list[Task]) -> BoolArray | None:
        """The best topology domain that could hold the tasks once it is empty; all nodes if they need no domain."""
        levels = self._placer.domains(job, tasks, 0, lambda: self._placer.slots(tasks, None, self._free))
        if levels is None:
            return self._table.usable
        domains = () if isinstance(levels, Reason) else (domain.nodes for level in levels for domain in level)
        return next((nodes for nodes in domains if self._placer.could_fit(tasks, nodes, self._free)), None)

    def _nearness(self, task: Task, emptied: Mapping[str, IntArray]) -> FloatArray:
        """How much of this task each node has room for, without the room that was only `emptied` on trial."""
        free, wanted = self._table.free, (*task.request.items(), (PODS, 1))
        return reduce(np.minimum, [(free[name] - emptied.get(name, 0)) / amount for name, amount in wanted])

    def _try(self, job: Job, minimums: list[list[Task]], nodes: Iterable[Node]) -> dict[Task, Node] | None:
        """Empty these nodes, and place the first of the minimums that then fits."""
        placer, free = self._placer, self._table.free
        before = {name: array.copy() for name, array in free.arrays.items()}
        with Transaction(self._cluster) as transaction:
            others = [task for node in nodes for task in node.tasks_on_node if _would_end(task, job)]
            needed = _needed_neighbours(job, others)
            for task in others:
                if task not in needed:
                    # These states leave its queue's demand as it is.
                    transaction.move(task, PENDING if task.state.wanted else FAILED, None)
            emptied = {name: free[name] - room for name, room in before.items()}
            with placer.preferring(lambda task: self._nearness(task, emptied)), placer.without_diagnosis():
                for tasks in minimums:
                    if placer.find_nodes(transaction, job, tasks) is None:
                        return {task: task.node for task in tasks if task.node}
        return None


def _would_end(task: Task, job: Job) -> bool:
    """Whether the task is one that the job could outwait."""
    return not task.state.stays or (task.job is not None and task.job is not job)


def _needed_neighbours(job: Job, others: list[Task]) -> set[Task]:
    """The pods that stay for the gang's pod affinity: one in each domain, for each term that it cannot meet itself."""
    terms = {term for task in job.pending if task.pod_rules for term in task.pod_rules.affinity}
    kept: dict[tuple[PodTerm, str | None], Task] = {}
    for term in terms:
        if not any(_may_select(term, task) for task in job.tasks.values()):
            for task in others:
                if task.node and task.state.stays and not task.reserved and _may_select(term, task):
                    kept.setdefault((term, task.node.labels.get(term.topology_key)), task)
    return set(kept.values())


def _may_select(term: PodTerm, task: Task) -> bool:
    in_scope = task.namespace in term.namespaces or term.namespace_selector is not None
    return in_scope and term.selector is not None and term.selector.matches(task.labels)
