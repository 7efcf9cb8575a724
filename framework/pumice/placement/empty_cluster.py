"""Could a gang ever fit? The answer on nodes without Pumice's other pods."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from pumice.hooks.dispatch import Hooks
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.node import BoolArray, FloatArray, IntArray, Node
from pumice.model.reasons import Reason
from pumice.model.resources import PODS, Resources
from pumice.model.rules import PodTerm
from pumice.model.task import FAILED, PENDING, Task
from pumice.model.transaction import Transaction
from pumice.placement.diagnosis import lacks_only_room
from pumice.placement.packer import Preference
from pumice.placement.placer import Placer

FEW_TASKS = 2000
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
        self._large_row = 0

    def could_fit(self, job: Job, refusal: Reason | None = None) -> bool:
        """A quick test by sums, which fails only if the gang can never fit. `refusal` is from its latest turn."""
        if refusal and len(job.pending) == 1 and lacks_only_room(refusal):
            return self._has_room_for(next(iter(job.pending)).request)
        return any(self._placer.could_fit(tasks, None, self.free) for tasks in self.minimums(job))

    def surely_never_fits(self, job: Job) -> bool:
        """A trial that gives the gang the benefit of the doubt if only emptying a large cluster could tell."""
        minimums = self.minimums(job)
        nodes = self._likeliest_nodes(job, minimums[0]) if minimums else []
        if nodes and self._try(job, minimums[:1], nodes):
            return False
        if len(self._cluster.tasks) > FEW_TASKS:
            return not nodes and len(minimums) <= 1
        return self._try(job, minimums, self._table.existing()) is None

    def place_without(
        self,
        job: Job,
        minimums: list[list[Task]],
        ended: list[Task],
        preference: Preference,
        within: BoolArray | None = None,
    ) -> dict[Task, Node] | None:
        """A node for each task of the first of the minimums that would fit once these pods have ended."""
        placer, needed = self._placer, _needed_neighbours(job, ended)
        with Transaction(self._cluster) as transaction:
            for task in ended:
                if task not in needed:
                    # These states leave its queue's demand as it is.
                    transaction.move(task, PENDING if task.state.wanted else FAILED, None)
            with placer.preferring(preference), placer.without_diagnosis():
                for tasks in minimums:
                    if placer.find_nodes(transaction, job, tasks, within) is None:
                        return {task: task.node for task in tasks if task.node}
        return None

    def free(self, resource: str) -> IntArray:
        """What each node would have free without any of Pumice's pods."""
        return self._table.allocatable[resource] - self._table.foreign[resource]

    def minimums(self, job: Job) -> list[list[Task]]:
        """The sets of pending tasks with which the job could go on, the preferred one first."""
        pending = self._placer.in_order(list(job.pending))
        if len(pending) == 1 or self._hooks.ready(job):
            return [pending[:1]] if pending else []
        return list(self._placer.minimums(job, pending))

    def _has_room_for(self, request: Resources) -> bool:
        """Whether any node is large enough. The one found last is looked at first, as it nearly always is."""
        table, row = self._table, self._large_row
        wanted = (*request.items(), (PODS, 1))
        if row < len(table) and table.rows[row].exists:
            offered, taken = table.rows[row].allocatable, table.foreign.cells
            if all(offered.get(name, 0) - (taken[name][row] if name in taken else 0) >= n for name, n in wanted):
                return True
        large = reduce(np.logical_and, [self.free(name) >= amount for name, amount in wanted], table.usable)
        self._large_row = int(large.argmax())
        return bool(large[self._large_row])

    def _likeliest_nodes(self, job: Job, tasks: list[Task]) -> list[Node]:
        """For each shape of task, enough of the nodes that are nearest to free. None at all if the tasks cannot fit."""
        placer, rows = self._placer, set()
        if (within := self._first_domain(job, tasks)) is None:
            return []
        for alike in placer.by_shape(tasks).values():
            suitable = np.flatnonzero(placer.slots(alike[:1], within, self.free))
            nearness = self._nearness(alike[0])[suitable]
            rows.update(suitable[np.argsort(-nearness, kind="stable")[: len(tasks)]].tolist())
        return [self._table.rows[row] for row in sorted(rows)]

    def _first_domain(self, job: Job, tasks: list[Task]) -> BoolArray | None:
        """The best topology domain that could hold the tasks once it is empty; all nodes if they need no domain."""
        levels = self._placer.domains(job, tasks, 0, lambda: self._placer.slots(tasks, None, self.free))
        if levels is None:
            return self._table.usable
        domains = () if isinstance(levels, Reason) else (domain.nodes for level in levels for domain in level)
        return next((nodes for nodes in domains if self._placer.could_fit(tasks, nodes, self.free)), None)

    def _nearness(self, task: Task) -> FloatArray:
        """How much of this task each node has room for."""
        free, wanted = self._table.free, (*task.request.items(), (PODS, 1))
        return reduce(np.minimum, [free[name] / amount for name, amount in wanted])

    def _try(self, job: Job, minimums: list[list[Task]], nodes: Iterable[Node]) -> dict[Task, Node] | None:
        """Empty these nodes, and place the first of the minimums that then fits."""
        others = [task for node in nodes for task in node.tasks_on_node if _would_end(task, job)]
        return self.place_without(job, minimums, others, self._nearness)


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
