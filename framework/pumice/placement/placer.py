"""Seats a job: chooses which of its tasks to try, checks their quota, and keeps them inside topology domains."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import chain, islice, product
from typing import TYPE_CHECKING

import numpy as np

from pumice.hooks.answers import Domain
from pumice.hooks.guard import nonsense
from pumice.model.job import Job
from pumice.model.node import BoolArray, IntArray, Node
from pumice.model.reasons import Reason
from pumice.model.resources import total_of
from pumice.model.task import Task
from pumice.placement.packer import Packer

if TYPE_CHECKING:
    from pumice.session.statement import Statement

_DEEPEST_GROUPS = 8
_MIXES = 64


class Placer(Packer):
    def in_order(self, tasks: Sequence[Task]) -> list[Task]:
        if len(tasks) == 1:
            return list(tasks)
        keys = self._hooks.keys
        return sorted(tasks, key=lambda task: (keys("task_order", task), task.rank, task.created, task.name))

    def place_next(self, statement: "Statement", job: Job, pending: Sequence[Task]) -> Reason | None:
        """Place what the job needs to be ready; if it is, one more step."""
        if self._hooks.ready(job):
            return self.place_any(statement, job, job.steps(self.in_order(pending)))
        return self.make_ready(statement, job, pending)

    def make_ready(self, statement: "Statement", job: Job, pending: Sequence[Task]) -> Reason | None:
        """Place the minimum, and more while a plugin says that it is not enough."""
        ordered, mark = self.in_order(pending), statement.mark()
        reason = None if job.is_whole() else self._place_minimum(statement, job, ordered)
        if reason is None and job.pending and not self._hooks.ready(job):
            steps = job.steps(task for task in ordered if task in job.pending)
            while reason is None and not self._hooks.ready(job):
                reason = self.place_any(statement, job, steps)
        if reason:
            statement.rollback(mark)
        return reason

    def place_any(self, statement: "Statement", job: Job, steps: list[list[Task]]) -> Reason | None:
        """Place the first step that can be. It, and those before it, are removed from `steps`."""
        first = None
        failed: set[Hashable] = set()
        while steps:
            step = steps.pop(0)
            if failed and self.look_of(step) in failed:
                continue
            reason = self.place(statement, job, step)
            if reason is None:
                return None
            failed.add(self.look_of(step))
            first = first or reason
        return first or self._hooks.unready(job)

    def look_of(self, step: Sequence[Task]) -> Hashable:
        """Steps that look alike succeed and fail alike."""
        task, part = step[0], step[0].subgroup
        if part and task.job and not task.job.members_by.get(part):
            part = part[
                :1
            ]  # Only its running pods tie a subgroup to a place; until then its policy is all that counts.
        return len(step), task.role, part, task.may_preempt, self._ranking.shape.key(task)

    def minimums(self, job: Job, ordered: Sequence[Task]) -> Iterator[list[Task]]:
        """Ways for an unready job to reach its minimum: with its first tasks, its smallest, or a few other mixes."""
        if job.members + len(ordered) == job.min_member and not job.subgroups:
            first = list(ordered)
        else:
            first = job.completion(ordered)
        if not (first and job.is_whole(adding=first)):
            return
        yield first
        by_look: dict[Hashable, list[list[Task]]] = {}
        for step in job.steps(ordered) if job.subgroups or len(first) < len(ordered) else ():
            by_look.setdefault(self.look_of(step) if job.subgroups else self._ranking.shape.key(step[0]), []).append(
                step
            )
        kinds = list(by_look.values())
        if len(kinds) < 2:
            return
        hardness = self._hardness(ordered, None, ever=True)
        easiest = sorted(ordered, key=lambda task: (not hardness[task][0], hardness[task][1]))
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

    def check(self, job: Job, tasks: Sequence[Task]) -> Reason | None:
        """What stands against these tasks wherever they go."""
        reason = self.barred(tasks)
        if job.workload:
            return reason or job.workload.overrun(job, tasks)
        return reason or self._hooks.first("allocatable", job, total_of([task.request for task in tasks]))

    def barred(self, tasks: Sequence[Task]) -> Reason | None:
        shape = self._ranking.shape
        for alike in self.by_shape(tasks).values() if self._hooks.of["filter_task"] else ():
            version = shape.version
            reason: Reason | None = self._hooks.first("filter_task", shape.probe(alike[0]))
            if reason:
                self._stuck = shape.key(alike[0]), 0
                return reason
            if shape.version != version:
                return self.barred(tasks)
        return None

    def place(
        self, statement: "Statement", job: Job, tasks: Sequence[Task], within: BoolArray | None = None
    ) -> Reason | None:
        return self.check(job, tasks) or self.seat(statement, job, tasks, within)

    def place_on(self, statement: "Statement", job: Job, task: Task, node: Node) -> Reason | None:
        return self.place(statement, job, [task], np.arange(len(self._table)) == node.row)

    def seat(
        self, statement: "Statement", job: Job, tasks: Sequence[Task], within: BoolArray | None, depth: int = 0
    ) -> Reason | None:
        """Find nodes, inside the domains that plugins ask for. Quota is not looked at."""
        levels = self.domains(job, tasks, depth, lambda: self.slots(tasks, within))
        if levels is None:
            return self._seat_groups(statement, job, tasks, within, depth)
        if isinstance(levels, Reason):
            return levels
        reason = None
        for level in levels:
            for domain in level:
                inside = domain.nodes if within is None else domain.nodes & within
                failure = self._seat_groups(statement, job, tasks, inside, depth)
                if failure is None:
                    return None
                reason = reason or failure
        return reason or Reason(f"no topology domain has room for {len(tasks)} pods", "NoDomain")

    def domains(
        self, job: Job, tasks: Sequence[Task], depth: int, slots: Callable[[], IntArray]
    ) -> Iterator[Sequence[Domain]] | Reason | None:
        for impl in self._hooks.of["task_domains"]:
            levels = impl.call(job, tasks, depth, slots)
            if levels is not None:
                return levels if isinstance(levels, Reason) else impl.iterate(levels, self._checked_level)
        return None

    def groups(self, job: Job, tasks: Sequence[Task], depth: int) -> Sequence[Sequence[Task]] | Reason | None:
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
                return impl.fail(nonsense(groups, "a partition of the tasks"))  # type: ignore[no-any-return]
        return None

    def _checked_level(self, level: object) -> Sequence[Domain]:
        domains = list(level)  # type: ignore[call-overload]
        if not all(domain.nodes.dtype == np.bool_ and domain.nodes.shape == (len(self._table),) for domain in domains):
            raise nonsense(level, "a list of domains over all nodes")
        return domains  # type: ignore[no-any-return]

    def _place_minimum(self, statement: "Statement", job: Job, ordered: list[Task]) -> Reason | None:
        first = None
        for tasks in self.minimums(job, ordered):
            pool = ordered
            while tasks and job.is_whole(adding=tasks):
                self._stuck = None
                reason = self.place(statement, job, tasks)
                if reason is None:
                    return None
                first = first or reason
                if self._stuck is None or len(tasks) == len(ordered):
                    break
                # Others may stand in for the tasks of the shape that ran out of nodes.
                shape, seated = self._stuck
                surplus = set(self.by_shape(pool).get(shape, ())[seated:])
                pool = [task for task in pool if task not in surplus]
                tasks = job.completion(pool) if surplus else []
        return first or self._hooks.unready(job)

    def _seat_groups(
        self, statement: "Statement", job: Job, tasks: Sequence[Task], within: BoolArray | None, depth: int
    ) -> Reason | None:
        groups = self.groups(job, tasks, depth)
        if groups is None:
            return self._seat_plainly(statement, tasks, within)
        if isinstance(groups, Reason):
            return groups
        mark = statement.mark()
        for group in groups:
            if reason := self.seat(statement, job, group, within, depth + 1):
                statement.rollback(mark)
                return reason
        return None
