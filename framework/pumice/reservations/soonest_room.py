"""Finds the nodes on which a gang could start soonest.

Sums over the timeline choose the nodes. A trial, with the pods in the way taken off, then puts that choice to every
filter. Only if a filter objects is the earliest time searched for by trials.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np

from pumice.model.arrays import slots_in
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.node import BoolArray, FloatArray, IntArray, Node
from pumice.model.reasons import Reason
from pumice.model.resources import EMPTY, PODS, Resources, add
from pumice.model.task import Task
from pumice.placement.empty_cluster import FEW_TASKS, EmptyCluster
from pumice.placement.placer import Placer
from pumice.placement.ranking import Ranking
from pumice.reservations.timeline import Ending, Timeline

ByRow = Mapping[int, Resources]
"""Amounts for some nodes, by row. They include `PODS`."""
_Choice = dict[tuple[int, Task], int]
"""How many tasks of each shape go to each node, by the node's row and the first task of the shape."""


class _Suitable(NamedTuple):
    """Where a gang could go if there were room."""

    shapes: list[tuple[list[Task], BoolArray]]
    """Its tasks by shape, the largest first, each with the nodes that no eviction-proof filter rules out."""
    domains: list[BoolArray] | None
    """The topology domains, one of which has to hold it; None if it needs none."""


class _Openings(NamedTuple):
    """The moments at which nodes gain room for pods of one shape, the soonest first."""

    rows: IntArray
    pods: IntArray
    times: FloatArray


@dataclass(eq=False)
class Room:
    """The nodes that a gang is to get, and the pods that have to end first."""

    placements: dict[Task, Node]
    needs: ByRow
    awaited: dict[int, list[Ending]]
    """By row. A filter that counts over the cluster can make a gang wait for pods on other nodes than its own."""
    times: dict[int, float]
    """By row, when the awaited pods are expected to have ended."""
    is_hindered: bool
    """Free resources are not enough, as some filter objects to pods that are there."""
    choice: _Choice
    """What the sums said."""
    suitable: _Suitable
    taken: ByRow
    """What the reservations ahead needed."""
    clock: int
    """That of the timeline when it was last known to be the soonest."""
    seen: set[Task] = field(default_factory=set)
    """The pods that were on its nodes in the last trial."""

    @property
    def time(self) -> float:
        return max(self.times.values(), default=0.0)

    @property
    def endings(self) -> list[Ending]:
        return [each for endings in self.awaited.values() for each in endings]


class Search(NamedTuple):
    """What to find room for."""

    job: Job
    minimums: list[list[Task]]
    """The sets of tasks with which the job could start, the preferred one first."""
    taken: ByRow
    """The room of the reservations that are ahead of this one."""
    beside_others: Callable[[], AbstractContextManager[object]]
    """Puts those reservations' pods on their nodes, for a trial."""
    outlasting: Collection[Task]
    """Pods that are not to be waited for."""
    previous: Room | None
    """The last answer for the same tasks on the same cluster."""
    preferred: Room | None
    """The nodes to stay on, unless others are sure to be free sooner."""


class SoonestRoom:
    """Answers searches. The timeline must be up to date, and no reservation in the model. It changes nothing."""

    def __init__(
        self, cluster: Cluster, timeline: Timeline, placer: Placer, ranking: Ranking, empty: EmptyCluster
    ) -> None:
        self._cluster = cluster
        self._table = cluster.nodes
        self._timeline = timeline
        self._placer = placer
        self._ranking = ranking
        self._empty = empty

    def find(self, search: Search) -> Room | None:
        """None if the gang would not fit however long it waited."""
        if not search.minimums:
            return None
        previous, tasks = search.previous, search.minimums[0]
        if previous and not search.outlasting and self.is_still_soonest(previous, search.taken):
            return previous
        suitable = previous.suitable if previous else self._suitable(search.job, tasks)
        choice = self._choose(search, suitable)
        if choice is None and len(search.minimums) == 1:
            return None
        if previous and (choice or {}) == previous.choice:
            hindrances = previous.endings if previous.is_hindered else None
            room = self._room(search, previous.placements, previous.choice, suitable, hindrances)
            if self._still_holds(search, previous, room):
                return room
        if choice and (placements := self._confirm(search, suitable, choice)):
            return self._room(search, placements, choice, suitable, None)
        return self._find_by_trials(search, suitable, choice or {})

    def is_still_soonest(self, room: Room, taken: ByRow) -> bool:
        """A quick test that pods, and the room that is `taken` ahead, have changed only where that cannot matter."""
        shapes, timeline = room.suitable.shapes, self._timeline
        is_simple = len(shapes) == 1 and room.suitable.domains is None and not room.is_hindered
        if timeline.clock != room.clock and (not is_simple or timeline.was_read_since(room.clock, room.needs)):
            return False
        (alike, allowed), time = shapes[0], room.time
        both = () if taken == room.taken else taken.keys() | room.taken.keys()
        moved = (row for row in both if taken.get(row) != room.taken.get(row))
        for row in chain(timeline.changed_since(room.clock), moved):
            if not is_simple or row in room.needs:
                return False
            if allowed[row] and self._opens_sooner(row, alike[0], taken.get(row, EMPTY), time):
                return False
        room.clock, room.taken = timeline.clock, taken
        return True

    def is_open(self, room: Room) -> bool:
        """Whether the room's nodes still pass the filters that no pod's end can satisfy."""
        for alike in self._placer.by_shape(list(room.placements)).values():
            rows = [room.placements[task].row for task in alike]
            if not self._ranking.allowed(alike[0], ever=True)[rows].all():
                return False
        return True

    def _opens_sooner(self, row: int, task: Task, taken: Resources, time: float) -> bool:
        """Whether the node has room for the task, or is declared to have it before this time."""
        cells = self._table.free.cells
        short = {name: amount + taken.get(name, 0) - cells[name][row] for name, amount in _with_pod(task).items()}
        for each in self._timeline.on(row):
            if not each.is_declared or each.time >= time:
                break
            add(short, _with_pod(each.task), -1)
        return all(amount <= 0 for amount in short.values())

    # By sums

    def _suitable(self, job: Job, tasks: list[Task]) -> _Suitable:
        placer = self._placer
        largest_first = sorted(placer.by_shape(tasks).values(), key=lambda alike: -placer.size(alike[0].request))
        shapes = [(alike, self._ranking.allowed(alike[0], ever=True)) for alike in largest_first]
        levels = placer.domains(job, tasks, 0, lambda: placer.slots(tasks, None, self._empty.free))
        if levels is None:
            return _Suitable(shapes, None)
        widest = () if isinstance(levels, Reason) else next(reversed(list(levels)), ())
        return _Suitable(shapes, [domain.nodes for domain in widest])

    def _choose(self, search: Search, suitable: _Suitable) -> _Choice | None:
        """Give each shape the openings that come soonest, inside the domain that is soonest for the largest."""
        taken = {row: dict(amounts) for row, amounts in search.taken.items()}
        for task in (*search.outlasting, *(search.job.tasks.values() if search.job.seated else ())):
            if task.node and any(each.task is task for each in self._timeline.on(task.node.row)):
                add(taken.setdefault(task.node.row, {}), _with_pod(task))
        choice: _Choice = {}
        within: BoolArray | None = None
        for alike, allowed in suitable.shapes:
            seeks_domain = suitable.domains is not None and within is None
            nodes = allowed if within is None else allowed & within
            openings = self._openings(alike, nodes, taken, search.preferred, on_all=seeks_domain)
            if suitable.domains is not None and seeks_domain:
                within = min(suitable.domains, key=lambda nodes: _time_for(len(alike), openings, nodes), default=None)
                if within is None:
                    return None
                inside = within[openings.rows]
                openings = _Openings(openings.rows[inside], openings.pods[inside], openings.times[inside])
            missing, shape = len(alike), alike[0]
            for row, pods in zip(openings.rows[:missing].tolist(), openings.pods[:missing].tolist(), strict=True):
                if placed := min(pods, missing):
                    choice[row, shape] = choice.get((row, shape), 0) + placed
                    add(taken.setdefault(row, {}), _with_pod(alike[0]), placed)
                    missing -= placed
            if missing:
                return None
        return choice

    def _openings(
        self, alike: list[Task], allowed: BoolArray, taken: ByRow, previous: Room | None, *, on_all: bool
    ) -> _Openings:
        """When allowed nodes gain room for more of these tasks, beside what is `taken`.

        Unless it is to look `on_all` nodes, it looks only at as many as there are tasks: those that open first.
        """
        timeline, free = self._timeline, {name: self._table.free[name].copy() for name in _with_pod(alike[0])}
        for row, amounts in taken.items():
            for name, array in free.items():
                array[row] -= amounts.get(name, 0)
        fits = allowed[:, None]
        for name, amount in _with_pod(alike[0]).items():
            fits = fits & (timeline.freed(name) >= (amount - free[name])[:, None])
        nodes = fits[:, -1].nonzero()[0]
        times = self._preferring(previous) if previous else timeline.times
        if not on_all:
            first = times[nodes, fits.argmax(axis=1)[nodes]]
            nodes = np.sort(nodes[first.argsort(kind="stable")[: len(alike)]])
        slots = slots_in(lambda name: free[name][nodes, None] + timeline.freed(name)[nodes], alike[0].request)
        gains = np.minimum(slots, len(alike))
        gains[:, 1:] -= gains[:, :-1].copy()
        indexes, columns = gains.nonzero()
        rows = nodes[indexes]
        order = times[rows, columns].argsort(kind="stable")
        return _Openings(rows[order], gains[indexes, columns][order], times[rows, columns][order])

    def _preferring(self, previous: Room) -> FloatArray:
        """The timeline's times, changed so that a gang stays on the nodes that it is already waiting for.

        A guess moves as the pod ages. If the gang followed its guesses from node to node, none might ever empty. So it
        leaves a node only for room that is free, or that is declared to be free sooner.
        """
        timeline = self._timeline
        times = timeline.times + timeline.is_guessed * previous.time
        for row in previous.needs:
            awaited = {each.task for each in previous.awaited.get(row, ())}
            last = max((index + 1 for index, each in enumerate(timeline.on(row)) if each.task in awaited), default=0)
            own = timeline.times[row, : last + 1]
            if timeline.tasks_on(row) <= previous.seen:
                own = np.minimum(own, previous.times.get(row, 0.0))
            times[row, : last + 1] = own - 1e-3
        return times

    def _in_the_way(self, search: Search, row: int, need: Resources) -> tuple[list[Ending], float]:
        """The soonest pods whose ends leave the node with this much free, and when they will have ended."""
        cells, taken = self._table.free.cells, search.taken.get(row, EMPTY)
        short = {name: amount + taken.get(name, 0) - cells[name][row] for name, amount in need.items()}
        awaited, time = [], 0.0
        for index, each in enumerate(self._timeline.on(row)):
            if not (lacking := [name for name, amount in short.items() if amount > 0]):
                break
            freed = _with_pod(each.task)
            if self._may_wait_for(search, each) and not freed.keys().isdisjoint(lacking):
                awaited.append(each)
                time = self._timeline.times[row, index + 1]
                short = {name: amount - freed.get(name, 0) for name, amount in short.items()}
        return awaited, float(time)

    @staticmethod
    def _may_wait_for(search: Search, ending: Ending) -> bool:
        return ending.task.job is not search.job and ending.task not in search.outlasting

    def _room(
        self,
        search: Search,
        placements: dict[Task, Node],
        choice: _Choice,
        suitable: _Suitable,
        hindrances: list[Ending] | None,
    ) -> Room:
        """`hindrances` are the pods that have to end for a filter's sake."""
        is_hindered, clock = hindrances is not None, self._timeline.clock
        room = Room(placements, _needs(placements), {}, {}, is_hindered, choice, suitable, search.taken, clock)
        for row, need in room.needs.items():
            room.awaited[row], room.times[row] = self._in_the_way(search, row, need)
            room.seen |= self._timeline.tasks_on(row)
        for each in hindrances or ():
            if each.task.node:
                row = each.task.node.row
                awaited = room.awaited.setdefault(row, [])
                awaited += [] if any(other.task is each.task for other in awaited) else [each]
                room.times[row] = max(room.times.get(row, 0.0), each.time)
        return room

    def _still_holds(self, search: Search, room: Room, updated: Room) -> bool:
        """Whether another trial would tell nothing new: the gang gets no new neighbour that a filter may object to."""
        timeline = self._timeline
        if room.is_hindered:
            ended = any(each.task not in timeline.tasks_on(row) for row, own in room.awaited.items() for each in own)
            if ended or not room.needs.keys().isdisjoint(search.taken):
                return False
        changed = {row for row in room.needs if not timeline.tasks_on(row) <= room.seen}
        no_longer_awaited = {each.task for each in room.endings}.difference(each.task for each in updated.endings)
        changed.update(task.node.row for task in no_longer_awaited if task.node and task.state.stays)
        newly_beside = ((task, node) for task, node in room.placements.items() if node.row in changed)
        return not changed or (not room.is_hindered and all(self._passes_now(search, *each) for each in newly_beside))

    # By trials

    def _confirm(self, search: Search, suitable: _Suitable, choice: _Choice) -> dict[Task, Node] | None:
        """A node for each task, if the filters agree with the sums."""
        tasks, rows = search.minimums[0], self._table.rows
        by_shape = {alike[0]: iter(alike) for alike, _ in suitable.shapes}
        placements = {next(by_shape[shape]): rows[row] for (row, shape), pods in choice.items() for _ in range(pods)}
        if len(tasks) == 1 and suitable.domains is None and self._passes_now(search, tasks[0], placements[tasks[0]]):
            return placements
        needs = _needs(placements)
        ended = [each for row, need in needs.items() for each in self._in_the_way(search, row, need)[0]]
        return self._try(search, [tasks], ended, needs, _rows_by_task(suitable, choice))

    def _passes_now(self, search: Search, task: Task, node: Node) -> bool:
        if node.row in search.taken or self._ranking.task_refusal(task, live_only=True):
            return False
        return bool(self._ranking.allowed(task)[node.row])

    def _find_by_trials(self, search: Search, suitable: _Suitable, choice: _Choice) -> Room | None:
        """Bisect for the fewest ends that let the gang in. A large cluster is emptied only once, as that is slow."""
        everywhere = range(len(self._table))
        is_small = len(self._cluster.tasks) <= FEW_TASKS
        rows: Collection[int] = everywhere if is_small else {row for row, _ in choice}
        endings = self._endings_on(search, rows)
        placements = self._try(search, search.minimums, endings, rows) if rows else None
        if placements is None and not is_small:
            placements = self._try(search, search.minimums, self._endings_on(search, everywhere), everywhere)
            rows = _needs(placements or {})
            endings = self._endings_on(search, rows)
        if placements is None:
            return None
        found = {len(endings): placements}

        def fits_after(count: int) -> bool:
            if tried := self._try(search, search.minimums, endings[:count], rows):
                found[count] = tried
            return bool(tried)

        count = bisect_left(range(len(endings)), True, key=fits_after)
        nodes = set(found[count].values())
        hindrances = [each for each in endings[:count] if each.task.node in nodes or each is endings[count - 1]]
        return self._room(search, found[count], choice, suitable, hindrances)

    def _endings_on(self, search: Search, rows: Iterable[int]) -> list[Ending]:
        return sorted(each for row in rows for each in self._timeline.on(row) if self._may_wait_for(search, each))

    def _try(
        self,
        search: Search,
        minimums: list[list[Task]],
        ended: Sequence[Ending],
        rows: Iterable[int],
        chosen: dict[Task, tuple[int, ...]] | None = None,
    ) -> dict[Task, Node] | None:
        """Place the gang on these nodes without the pods that have `ended`: as `chosen`, else where fewest have."""
        within = np.zeros(len(self._table), np.bool_)
        within[list(rows)] = True
        fewest = np.zeros(len(self._table))
        for row, count in Counter(each.task.node.row for each in ended if each.task.node).items():
            fewest[row] = -count
        chosen = chosen or {}
        by_rows = {own: fewest.copy() for own in set(chosen.values())}
        for own, scores in by_rows.items():
            scores[list(own)] = 1.0

        def preference(task: Task) -> FloatArray:
            return by_rows[chosen[task]] if task in chosen else fewest

        with search.beside_others():
            return self._empty.place_without(search.job, minimums, [each.task for each in ended], preference, within)


def _with_pod(task: Task) -> Resources:
    return {**task.request, PODS: 1}


def _rows_by_task(suitable: _Suitable, choice: _Choice) -> dict[Task, tuple[int, ...]]:
    """For each task, the rows that were chosen for its shape."""
    rows: dict[Task, tuple[int, ...]] = {}
    for alike, _ in suitable.shapes:
        rows |= dict.fromkeys(alike, tuple(row for row, first in choice if first is alike[0]))
    return rows


def _needs(placements: dict[Task, Node]) -> ByRow:
    needs: dict[int, dict[str, int]] = {}
    for task, node in placements.items():
        add(needs.setdefault(node.row, {}), _with_pod(task))
    return needs


def _time_for(pods: int, openings: _Openings, nodes: BoolArray) -> float:
    """When these nodes will have room for so many pods."""
    index = int((openings.pods * nodes[openings.rows]).cumsum().searchsorted(pods))
    return float(openings.times[index]) if index < len(openings.times) else math.inf
