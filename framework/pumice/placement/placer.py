"""Places a job: chooses which of its tasks to try, checks their quota, and keeps them inside topology domains."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, product
from typing import Any

import numpy as np

from pumice.hooks.answers import Domain
from pumice.hooks.guard import wrong_answer
from pumice.model.arrays import FreeRoom
from pumice.model.job import Job
from pumice.model.node import BoolArray, IntArray, Node
from pumice.model.reasons import Reason
from pumice.model.task import Task, requested_by
from pumice.model.transaction import Transaction
from pumice.placement.gang_search import GangSearch, Topology
from pumice.placement.packer import Packer, Stuck

_DEEPEST_GROUPS = 8
_MIXES = 64


class Placer(Packer):
    """Places gangs. A method that returns a Reason has placed nothing; one that returns None has placed all.

    A *step* is the fewest tasks that may start beyond a job's minimum: one pod, or the minimum of one subgroup.
    """

    search_steps = 0
    """How many steps all searches have taken so far."""
    reclaims = False
    """The conf has `reclaim`."""

    def in_order(self, tasks: Sequence[Task]) -> list[Task]:
        if len(tasks) == 1:
            return list(tasks)
        keys = self._hooks.ask.task_order
        return sorted(tasks, key=lambda task: (keys(task), task.rank, task.created, task.name))

    def place_next(
        self, transaction: Transaction, job: Job, steps: Callable[[], list[list[Task]]] | None = None
    ) -> Reason | None:
        """Place what the job needs to be ready; if it is ready, the first of its `steps` that fits."""
        if not self._hooks.ready(job):
            return self._make_ready(transaction, job)
        reason = self._place_any(transaction, job, steps() if steps else job.steps(self.in_order(list(job.pending))))
        if reason and reason.code == "NoRoom" and job.seated and self._fit_no_node(list(job.pending)):
            return replace(reason, permanent=True)
        return reason

    def place(
        self, transaction: Transaction, job: Job, tasks: Sequence[Task], within: BoolArray | None = None
    ) -> Reason | None:
        """Place exactly these tasks, if their quota and the nodes allow it."""
        return self.refusal(job, tasks) or self.find_nodes(transaction, job, tasks, within)

    def place_on(self, transaction: Transaction, job: Job, task: Task, node: Node) -> Reason | None:
        return self.place(transaction, job, [task], np.arange(len(self._table)) == node.row)

    def refusal(self, job: Job, tasks: Sequence[Task]) -> Reason | None:
        """What stands against these tasks wherever they go: a `filter_task`, or quota."""
        reason = self.task_refusal(tasks)
        if job.workload:
            reason = reason or job.workload.overrun(job, tasks)
        return reason or self._hooks.over_limit(job, requested_by(tasks))

    def task_refusal(self, tasks: Sequence[Task]) -> Reason | None:
        """The first Reason that `may_shield` or `filter_task` has against these tasks. No eviction would lift it."""
        if self.reclaims and (reason := self._shield_refusal(tasks)):
            return reason
        shape = self._ranking.shape
        if not self._hooks.of["filter_task"]:
            return None
        for alike in [tasks] if len(tasks) == 1 else self.by_shape(tasks).values():
            version = shape.version
            if reason := self._ranking.task_refusal(alike[0]):
                self._stuck = Stuck(shape.key(alike[0]), 0)
                return reason
            if shape.version != version:  # The hook read something new, in which these tasks may differ.
                return self.task_refusal(tasks)
        return None

    def find_nodes(
        self,
        transaction: Transaction,
        job: Job,
        tasks: Sequence[Task],
        within: BoolArray | None = None,
        depth: int = 0,
        *,
        searches: bool = True,
    ) -> Reason | None:
        """Put the tasks on nodes, inside the domains that plugins ask for. Quota is not looked at.

        The first domain in which greedy passes work is used. If a level has none, it `searches` before it goes wider.
        """
        levels = self.domains(job, tasks, depth, lambda: self.slots(tasks, within))
        if isinstance(levels, Reason):
            return levels
        reason = None
        for level in [[within]] if levels is None else (_inside(level, within) for level in levels):
            promising = []
            for nodes in level:
                failure = self._place_groups(transaction, job, tasks, nodes, depth)
                if failure is None:
                    return None
                reason = reason or failure
                if searches and len(tasks) > 1 and self._order_matters(job, tasks, depth):
                    promising.append(self._table.usable if nodes is None else nodes)
            if promising and self._search(transaction, job, tasks, promising, depth):
                return None
        return reason or Reason(f"no topology domain has room for {len(tasks)} pods", "NoDomain")

    def equivalence_key(self, step: Sequence[Task]) -> Hashable:
        """Steps with equal keys succeed and fail alike."""
        task, subgroup = step[0], step[0].subgroup
        if subgroup and task.job and not task.job.members_by.get(subgroup):
            # Only its running pods tie a subgroup to a place. Until then, the name of its policy is all that counts.
            subgroup = subgroup[:1]
        return len(step), task.role, subgroup, task.may_preempt, task.preemptable, self.shape_of(task)

    def minimums(self, job: Job, ordered: Sequence[Task]) -> Iterator[list[Task]]:
        """Ways for an unready job to reach its minimum: with its first tasks, its smallest, or a few other mixes."""
        needs_all = job.members + len(ordered) == job.min_member
        first = list(ordered) if needs_all and not job.subgroups else job.completion(ordered)
        if not (first and job.is_whole(adding=first)):
            return
        yield first
        if needs_all:
            return
        by_key: dict[Hashable, list[list[Task]]] = {}
        for step in job.steps(ordered) if job.subgroups or len(first) < len(ordered) else ():
            key = self.equivalence_key(step) if job.subgroups else (self.shape_of(step[0]), step[0].preemptable)
            by_key.setdefault(key, []).append(step)
        kinds = list(by_key.values())
        if len(kinds) < 2:
            return
        hardness = self._hardness(ordered, None, ever=True)
        easiest = sorted(ordered, key=lambda task: (not hardness[task].nodes, hardness[task].size))
        counts = islice(product(*(range(min(len(alike), len(first)) + 1) for alike in kinds)), _MIXES)
        mixes = (
            [task for alike, count in zip(kinds, mix, strict=True) for step in alike[:count] for task in step]
            for mix in counts
            if job.subgroups or sum(mix) == len(first)
        )
        tried = [set(first)]
        for preferred in chain([easiest], mixes):
            tasks = job.completion(dict.fromkeys((*preferred, *easiest)))
            if set(tasks) not in tried:
                tried.append(set(tasks))
                yield tasks

    def domains(
        self, job: Job, tasks: Sequence[Task], depth: int, slots: Callable[[], IntArray]
    ) -> Iterator[Sequence[Domain]] | Reason | None:
        """The first answer to `task_domains`, checked as it is read."""
        for impl in self._hooks.of["task_domains"]:
            levels = impl.call(job, tasks, depth, slots)
            if levels is not None:
                return levels if isinstance(levels, Reason) else impl.iterate(levels, self._checked_level)
        return None

    def groups(self, job: Job, tasks: Sequence[Task], depth: int) -> Sequence[Sequence[Task]] | Reason | None:
        """The first answer to `task_groups`, checked; None if the tasks are not split."""
        for impl in self._hooks.of["task_groups"] if depth < _DEEPEST_GROUPS else ():
            groups = impl.call(job, tasks)
            if groups is None or isinstance(groups, Reason):
                if groups:
                    return groups
            elif all(isinstance(group, list | tuple) and group for group in groups) and Counter(
                id(task) for group in groups for task in group
            ) == Counter(map(id, tasks)):
                return groups if len(groups) > 1 else None
            else:
                return impl.fail(wrong_answer(groups, "a partition of the tasks"))  # type: ignore[no-any-return]
        return None

    def _shield_refusal(self, tasks: Sequence[Task]) -> Reason | None:
        job = tasks[0].job if tasks else None
        if job is None or job.workload or not job.queue.reclaimable:
            return None
        shielded = [task for task in tasks if not task.preemptable] if job.preemptable else tasks
        return self._hooks.ask.may_shield(job, requested_by(shielded)) if shielded else None

    def _checked_level(self, level: object) -> Sequence[Domain]:
        def is_domain(domain: object) -> bool:
            nodes = getattr(domain, "nodes", None)
            return isinstance(nodes, np.ndarray) and nodes.dtype == np.bool_ and nodes.shape == (len(self._table),)

        domains: list[Any] = list(level) if isinstance(level, Iterable) else [None]
        if not all(map(is_domain, domains)):
            raise wrong_answer(level, "for each level a list of Domains, whose arrays cover all nodes")
        return domains

    def _fit_no_node(self, tasks: Sequence[Task]) -> bool:
        """Whether none of the tasks would fit a node that had only other schedulers' pods."""

        def free(resource: str) -> IntArray:
            return self._table.allocatable[resource] - self._table.foreign[resource]

        return not any(self.slots(alike[:1], None, free).any() for alike in self.by_shape(tasks).values())

    def _make_ready(self, transaction: Transaction, job: Job) -> Reason | None:
        """Place the minimum, best-effort pods included, and more while a plugin says that it is not enough."""
        ordered, mark = self.in_order(list(job.pending)), transaction.mark()
        reason = None if job.is_whole() else self._place_minimum(transaction, job, ordered)
        if reason is None and job.pending and not self._hooks.ready(job):
            steps = job.steps(task for task in ordered if task in job.pending)
            while reason is None and not self._hooks.ready(job):
                reason = self._place_any(transaction, job, steps)
        if reason:
            transaction.rollback(mark)
        return reason

    def _place_any(self, transaction: Transaction, job: Job, steps: list[list[Task]]) -> Reason | None:
        """Place the first step that fits. It, and those before it, are removed from `steps`."""
        first = None
        failed: set[Hashable] = set()
        while steps:
            step = steps.pop(0)
            if failed and self.equivalence_key(step) in failed:
                continue
            reason = self.place(transaction, job, step)
            if reason is None:
                return None
            failed.add(self.equivalence_key(step))
            first = first or reason
        return first or self._hooks.why_not_ready(job)

    def _place_minimum(self, transaction: Transaction, job: Job, ordered: list[Task]) -> Reason | None:
        first = None
        for tasks in self.minimums(job, ordered):
            usable = ordered
            while tasks and job.is_whole(adding=tasks):
                self._stuck = None
                reason = self.place(transaction, job, tasks)
                if reason is None:
                    return None
                first = first or reason
                if self._stuck is None or len(tasks) == len(ordered):
                    break
                # Others may stand in for the tasks of the shape that ran out of nodes.
                shape, placed = self._stuck
                too_many = set(self.by_shape(usable).get(shape, ())[placed:])
                usable = [task for task in usable if task not in too_many]
                tasks = job.completion(usable) if too_many else []
        return first or self._hooks.why_not_ready(job)

    def _order_matters(self, job: Job, tasks: Sequence[Task], depth: int) -> bool:
        """Whether other choices might work where a greedy pass has just failed."""
        return self._ranking.relational or len(self.by_shape(tasks)) > 1 or self.groups(job, tasks, depth) is not None

    def _search(
        self, transaction: Transaction, job: Job, tasks: Sequence[Task], domains: list[BoolArray], depth: int
    ) -> bool:
        def widest_domains(group: Sequence[Task], within: BoolArray, depth: int, free: FreeRoom) -> list[BoolArray]:
            levels = self.domains(job, group, depth, lambda: self.slots(group, within, free))
            if levels is None:
                return [within]
            return [] if isinstance(levels, Reason) else list(_inside(next(reversed(list(levels)), ()), within))

        def place_greedily(group: Sequence[Task], within: BoolArray, depth: int) -> bool:
            return self.find_nodes(transaction, job, group, within, depth, searches=False) is None

        topology, stuck = Topology(partial(self.groups, job), widest_domains, place_greedily), self._stuck
        search = GangSearch(self._table, self._ranking, self, transaction, topology)
        with self.without_diagnosis():
            found = search.run(tasks, domains, depth)
        self.search_steps += search.steps_taken
        self._stuck = stuck
        return found

    def _place_groups(
        self, transaction: Transaction, job: Job, tasks: Sequence[Task], within: BoolArray | None, depth: int
    ) -> Reason | None:
        groups = self.groups(job, tasks, depth)
        if groups is None:
            return self._pack(transaction, tasks, within)
        if isinstance(groups, Reason):
            return groups
        mark = transaction.mark()
        for group in groups:
            if reason := self.find_nodes(transaction, job, group, within, depth + 1, searches=False):
                transaction.rollback(mark)
                return reason
        return None


def _inside(level: Sequence[Domain], within: BoolArray | None) -> Iterator[BoolArray]:
    return (domain.nodes if within is None else domain.nodes & within for domain in level)
