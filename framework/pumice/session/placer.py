"""Seats a gang: all of some tasks, or none.

One greedy pass in the tasks' own order is nearly always enough. When it fails and the arithmetic says that the gang
might fit all the same, the hardest tasks go first, then other nodes are tried, and last a bounded exhaustive search.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from pumice.model.arrays import Nodes
from pumice.model.job import Job
from pumice.model.node import BoolArray, FloatArray, IntArray, Node
from pumice.model.reasons import Reason
from pumice.model.resources import Resources, total_of
from pumice.model.task import BINDING, CLAIMED, Task
from pumice.session.answers import Domain
from pumice.session.diagnosis import no_room
from pumice.session.guard import nonsense
from pumice.session.ranking import NOWHERE

if TYPE_CHECKING:
    from pumice.session.session import Session
    from pumice.session.statement import Statement

Bias = Callable[[Task, FloatArray], FloatArray]
"""Replaces the scores of the feasible nodes."""

_COUNT_FIRST = 32  # A larger gang is counted before it is tried.
_FRESH_STARTS = 8
_SEARCH_STEPS = 400
_DEEPEST_SEARCH = 256
_DEEPEST_GROUPS = 8


class Placer:
    def __init__(self, session: "Session") -> None:
        self._table = session._cluster.nodes
        self._hooks = session._hooks
        self._ranking = session._ranking
        self.bias: Bias | None = None
        self.explains = True
        """Off while only success matters."""
        self._stuck: tuple[Hashable, int] | None = None

    def in_order(self, tasks: Sequence[Task]) -> list[Task]:
        if len(tasks) == 1:
            return list(tasks)
        keys = self._hooks.keys
        return sorted(tasks, key=lambda task: (keys("task_order", task), task.rank, task.created, task.name))

    def size(self, request: Resources) -> float:
        total = self._table.total
        return max((amount / (total.get(resource) or 1) for resource, amount in request.items()), default=0.0)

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
            if failed and (len(step), self._ranking.shape.key(step[0])) in failed:
                continue
            reason = self.place(statement, job, step)
            if reason is None:
                return None
            failed.add((len(step), self._ranking.shape.key(step[0])))
            first = first or reason
        return first or self._hooks.unready(job)

    def minimums(self, job: Job, ordered: Sequence[Task]) -> Iterator[list[Task]]:
        """Ways for an unready job to reach its minimum: with its first tasks, or with its smallest."""
        first = job.completion(ordered)
        if first and job.is_whole(adding=first):
            yield first
            if len(first) < len(ordered) and len(self.by_shape(ordered)) > 1:
                hardness = self._hardness(ordered, None, ever=True)
                easiest = job.completion(sorted(ordered, key=lambda task: (not hardness[task][0], hardness[task][1])))
                if set(easiest) != set(first):
                    yield easiest

    def check(self, job: Job, tasks: Sequence[Task]) -> Reason | None:
        """What stands against these tasks wherever they go."""
        reason = self.barred(tasks)
        if not (reason or job.workload):
            reason = self._hooks.first("allocatable", job, total_of([task.request for task in tasks]))
        return reason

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

    def seat_again(self, statement: "Statement", seats: dict[Task, Node], *, only_now: bool = False) -> bool:
        """Put tasks back on given nodes, as far as those still pass. Returns whether all are seated."""
        waiting = list(seats)
        while waiting:  # Affinity and spread can depend on the order.
            left = []
            for task in waiting:
                row = seats[task].row
                fits = self._ranking.scores(task)[row] > NOWHERE
                now = fits and (not self._table.leaving_count or self._ranking.open_now(task)[row])
                if now or (fits and not only_now):
                    statement._move(task, BINDING if now else CLAIMED, seats[task])
                else:
                    left.append(task)
            if len(left) == len(waiting):
                return False
            waiting = left
        return True

    def seat_one(self, statement: "Statement", task: Task, within: BoolArray | None, upcoming: int = 1) -> bool:
        scores = self._ranking.scores(task, within, upcoming)
        if self.bias:
            scores = np.where(scores > NOWHERE, self.bias(task, scores), NOWHERE)
        row = int(scores.argmax())
        if scores[row] == NOWHERE:
            return False
        state = BINDING
        if self._table.leaving_count:
            at_once = np.where(self._ranking.open_now(task), scores, NOWHERE)
            if at_once[best := int(at_once.argmax())] > NOWHERE:
                row, scores = best, at_once
            else:
                state = CLAIMED
        if self._hooks.of["best_node"]:
            node = self._hooks.first("best_node", self._ranking.shape.probe(task), Nodes(self._table), scores.copy())
            row = node.row if node and scores[node.row] > NOWHERE else row
        statement._move(task, state, self._table.rows[row])
        self._ranking.placed(row)
        return True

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

    def slots(self, tasks: Sequence[Task], within: BoolArray | None, free: Nodes | None = None) -> IntArray:
        """The most of these tasks that each node could take."""
        kinds = [alike[0] for alike in self.by_shape(tasks).values()]
        least = {name: min(task.request.get(name, 0) for task in kinds) for name in kinds[0].request}
        allowed = np.logical_or.reduce([self._ranking.allowed(task, ever=True) for task in kinds])
        slots = (free or Nodes(self._table)).slots({name: amount for name, amount in least.items() if amount})
        return np.where(allowed if within is None else allowed & within, slots, 0)

    def by_shape(self, tasks: Sequence[Task]) -> dict[Hashable, list[Task]]:
        groups: dict[Hashable, list[Task]] = {}
        key = self._ranking.shape.key
        for task in tasks:
            groups.setdefault(key(task), []).append(task)
        return groups

    def adds_up(self, tasks: Sequence[Task], within: BoolArray | None, room: Nodes | None = None) -> bool:
        """A quick test that fails only if the tasks cannot all fit."""
        room = room or Nodes(self._table)
        anywhere = np.zeros(len(self._table), np.bool_)
        shapes = self.by_shape(tasks)
        for alike in shapes.values():
            slots = self.slots(alike[:1], within, room)
            if slots.sum() < len(alike):
                return False
            anywhere |= slots > 0
        wanted = total_of(task.request for task in tasks) if len(shapes) > 1 else {}
        return all(room.free(name)[anywhere].clip(0).sum(dtype=float) >= amount for name, amount in wanted.items())

    def _checked_level(self, level: object) -> Sequence[Domain]:
        domains = list(level)  # type: ignore[call-overload]
        if not all(domain.nodes.dtype == np.bool_ and domain.nodes.shape == (len(self._table),) for domain in domains):
            raise nonsense(level, "a list of domains over all nodes")
        return domains  # type: ignore[no-any-return]

    def _place_minimum(self, statement: "Statement", job: Job, ordered: list[Task]) -> Reason | None:
        if job.members + len(ordered) == job.min_member and job.is_whole(adding=ordered):
            return self.place(statement, job, ordered)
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

    def _seat_plainly(self, statement: "Statement", tasks: Sequence[Task], within: BoolArray | None) -> Reason | None:
        if not len(self._table):
            return no_room(self._table, self._ranking, tasks, 0, within)
        mark, self._ranking.relational = statement.mark(), False
        if len(tasks) > _COUNT_FIRST and len(shapes := self.by_shape(tasks)) == 1:
            slots = self.slots(tasks[:1], within)
            if slots.sum() < len(tasks):
                self._stuck = next(iter(shapes)), int(slots.sum())
                return no_room(self._table, self._ranking, tasks, int(slots.sum()), within, slots)
        seated = self._greedily(statement, tasks, within)
        if seated == len(tasks):
            return None
        reason = no_room(self._table, self._ranking, tasks, seated, within) if self.explains else _NO_ROOM
        shape = self._ranking.shape.key(tasks[seated])
        self._stuck = shape, len(self.by_shape(tasks[:seated]).get(shape, ()))
        used = [task.node.row for task in tasks[:seated] if task.node]
        statement.rollback(mark)
        return None if len(tasks) > 1 and self._try_harder(statement, tasks, within, used) else reason

    def _greedily(self, statement: "Statement", tasks: Sequence[Task], within: BoolArray | None) -> int:
        for index, task in enumerate(tasks):
            if not self.seat_one(statement, task, within, len(tasks) - index):
                return index
        return len(tasks)

    def _try_harder(
        self, statement: "Statement", tasks: Sequence[Task], within: BoolArray | None, used: list[int]
    ) -> bool:
        relational, unequal = self._ranking.relational, len(self.by_shape(tasks)) > 1
        if not (unequal or (relational and used)) or not self.adds_up(tasks, within):
            return False
        mark, hardness = statement.mark(), self._hardness(tasks, within, ever=False)
        # A task that fits nowhere yet may be waiting for a gang mate that it has affinity for.
        hardest = sorted(tasks, key=lambda task: (not hardness[task][0], hardness[task][0], -hardness[task][1]))
        untried = np.ones(len(self._table), np.bool_) if within is None else within.copy()
        for _ in range(_FRESH_STARTS if relational else 1):
            seated = self._greedily(statement, hardest, untried)
            if seated == len(tasks):
                return True
            untried[[task.node.row for task in hardest[:seated] if task.node]] = False
            statement.rollback(mark)
        if len(tasks) > _DEEPEST_SEARCH:
            outer, self.bias = self.bias, self._tightness
            packed = self._greedily(statement, hardest, within) == len(tasks)
            self.bias = outer
        else:
            packed = self._search(statement, hardest, within, [_SEARCH_STEPS + len(tasks)], 0)
        if not packed:
            statement.rollback(mark)
        return packed

    def _search(
        self, statement: "Statement", tasks: Sequence[Task], within: BoolArray | None, steps: list[int], floor: int
    ) -> bool:
        """Depth first, the tightest node first. Equal tasks take nodes in rising order, as swapping them is no news."""
        if not tasks:
            return True
        task, shape = tasks[0], self._ranking.shape.key
        scores = self._ranking.scores(task, within)
        rows = (scores > NOWHERE).nonzero()[0]
        more_alike = len(tasks) > 1 and shape(tasks[1]) == shape(task) and not self._ranking.relational
        rows = rows[rows >= floor]
        if not (more_alike or floor):
            rows = rows[np.argsort(-self._tightness(task, scores)[rows], kind="stable")]
        for row in rows[: steps[0]].tolist():
            if steps[0] <= 0:
                break
            steps[0] -= 1
            mark = statement.mark()
            seated = self.seat_again(statement, {task: self._table.rows[row]})
            if seated and self._search(statement, tasks[1:], within, steps, row if more_alike else 0):
                return True
            statement.rollback(mark)
        return False

    def _tightness(self, task: Task, scores: FloatArray) -> FloatArray:
        nodes = Nodes(self._table)
        return sum((nodes.fill(name, amount) for name, amount in task.request.items()), np.zeros(len(scores)))

    def _hardness(self, tasks: Sequence[Task], within: BoolArray | None, ever: bool) -> dict[Task, tuple[int, float]]:
        """For each task, how many nodes could take it, and its size."""
        hardness = {}
        for alike in self.by_shape(tasks).values():
            task = alike[0]
            open_to = self._ranking.allowed(task, ever=True) if ever else self._ranking.scores(task, within) > NOWHERE
            hardness.update(dict.fromkeys(alike, (int(open_to.sum()), self.size(task.request))))
        return hardness


_NO_ROOM = Reason("the nodes have no room", "NoRoom")
