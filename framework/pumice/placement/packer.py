"""Finds nodes for given tasks: for all of them, or for none.

One greedy pass in the tasks' own order is nearly always enough. When it fails and the arithmetic says that the gang
might fit all the same, the hardest tasks go first, then other nodes are tried, and last a bounded exhaustive search.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from pumice.model.arrays import Nodes
from pumice.model.node import BoolArray, FloatArray, IntArray, Node
from pumice.model.reasons import Reason
from pumice.model.resources import Resources, total_of
from pumice.model.task import BINDING, CLAIMED, Task
from pumice.placement.diagnosis import no_room
from pumice.placement.ranking import NOWHERE

if TYPE_CHECKING:
    from pumice.session.session import Session
    from pumice.session.statement import Statement

Bias = Callable[[Task, FloatArray], FloatArray]
"""Replaces the scores of the feasible nodes."""

_COUNT_FIRST = 32  # A larger gang is counted before it is tried.
_FRESH_STARTS = 8
_SEARCH_STEPS = 400
_DEEPEST_SEARCH = 256
_NO_ROOM = Reason("the nodes have no room", "NoRoom")


class Packer:
    def __init__(self, session: "Session") -> None:
        self._table = session._cluster.nodes
        self._hooks = session._hooks
        self._ranking = session._ranking
        self.bias: Bias | None = None
        self.explains = True
        """Off while only success matters."""
        self._stuck: tuple[Hashable, int] | None = None

    def size(self, request: Resources) -> float:
        total = self._table.total
        return max((amount / (total.get(resource) or 1) for resource, amount in request.items()), default=0.0)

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
