"""When each node's pods are expected to end, and how much room that frees."""

import heapq
import math
from collections.abc import Iterable, Iterator
from itertools import accumulate, islice, takewhile
from typing import NamedTuple

import numpy as np

from pumice.model.cluster import Cluster
from pumice.model.expected_ends import expected_end
from pumice.model.job import Job
from pumice.model.node import BoolArray, FloatArray, IntArray
from pumice.model.queue import Queue
from pumice.model.resources import PODS
from pumice.model.task import Task
from pumice.model.timers import Timers

GUESSES_LAST = 300.0
"""Seconds after which guessed ends are guessed again, as they depend on the pods' ages."""
_WEIGHT_OF_IDLE_ROOM = 4.0
_EXPIRED_PER_INSTANT = 64
"""Rows. A large cluster's guesses are made again a part at a time, so that no one change takes long."""


class Ending(NamedTuple):
    """The expected end of a running pod. Endings sort by time."""

    time: float
    is_declared: bool
    """False if `time` is a guess, because the pod declares no end or has overrun it."""
    uid: str
    task: Task


def guess_end(cluster: Cluster, job: Job, started_at: float, declared: float | None, now: float) -> float:
    """The end of a pod or Workload that has declared none, or has overrun the one that it `declared`."""
    if declared is None:
        return now + cluster.run_times.time_left(job, max(now - started_at, 0.0))
    return now + max(now - declared, GUESSES_LAST)


class Timeline:
    """For each node, the pods of Pumice's that will end, the soonest first.

    Services and other schedulers' pods are left out, so their room never shows as coming free. The arrays have a row
    for each node, and in column `n` what is true once its first `n` pods have ended. Only rows whose pods have changed
    are worked out again.
    """

    def __init__(self, cluster: Cluster) -> None:
        self.times: FloatArray = np.zeros((0, 1))
        """When that many pods will have ended: 0 for none, and infinity for more than there are."""
        self.is_guessed: BoolArray = np.zeros((0, 1), np.bool_)
        """Whether that time rests on a guess."""
        self.clock = 0
        """Moves whenever a row is worked out again."""
        self.services_clock = 0
        """Moves when a pod that was never going to end has gone."""
        self._cluster = cluster
        self._endings: list[list[Ending]] = []
        self._tasks: list[set[Task]] = []
        self._changed_at: dict[int, int] = {}
        """The `clock` of each row's last change, other than a new guess; the latest last."""
        self._read_at: dict[int, int] = {}
        """The `clock` at which each row was last worked out."""
        self._updated_at = -math.inf
        self._freed: dict[str, IntArray] = {}
        self._by_queue: dict[Queue, dict[Task, Ending]] = {}
        self._queue_of: dict[Task, Queue] = {}
        self._sorted_by_queue: dict[Queue, list[Ending]] = {}
        self._table_clock = -1
        self._edits = cluster.declarations.edits
        self._expiries: Timers[int] = Timers()
        """When a row's guesses are to be made again, or one of its declared ends has passed."""
        self._expired: dict[int, None] = {}

    def update(self, now: float) -> None:
        """Call this with no pods on trial, before reading anything."""
        table = self._cluster.nodes
        if more := len(table) - len(self._endings):
            self._endings += [[] for _ in range(more)]
            self._tasks += [set() for _ in range(more)]
            self._resize(self.times.shape[1])
        was_edited, self._edits = self._edits != self._cluster.declarations.edits, self._cluster.declarations.edits
        self._expired.update(dict.fromkeys(self._expiries.pop_due(now)))
        most = _EXPIRED_PER_INSTANT if now != self._updated_at else 0
        outdated = set(range(len(table)) if was_edited else islice(self._expired, most))
        changed = table.changed_since(self._table_clock).tolist() if self._table_clock != table.clock else []
        for row in sorted(outdated.union(changed)):
            tasks = {task for task in table.rows[row].tasks_on_node if task.state.stays and not task.reserved}
            if was_edited or tasks != self._tasks[row]:
                self._read(row, tasks, now)
                self._changed_at.pop(row, None)
                self._changed_at[row] = self.clock
            elif row in outdated:
                self._read(row, tasks, now)
        self._table_clock, self._updated_at = table.clock, now

    def changed_since(self, clock: int) -> Iterator[int]:
        """The rows whose pods, or what those declare, have changed after that reading of `clock`."""
        return takewhile(lambda row: self._changed_at[row] > clock, reversed(self._changed_at))

    def was_read_since(self, clock: int, rows: Iterable[int]) -> bool:
        """Whether any of these rows was worked out again after that reading of `clock`, if only for a new guess."""
        return any(self._read_at.get(row, 0) > clock for row in rows)

    def on(self, row: int) -> list[Ending]:
        return self._endings[row]

    def tasks_on(self, row: int) -> set[Task]:
        """All pods that stay on the node, services included."""
        return self._tasks[row]

    def below(self, queue: Queue) -> Iterator[Ending]:
        """The pods in and below a queue that will end, the soonest first."""
        return heapq.merge(*map(self.in_queue, queue.walk()))

    def in_queue(self, queue: Queue) -> list[Ending]:
        """The pods directly in a queue that will end, the soonest first. The root has those that count in no queue."""
        if queue not in self._sorted_by_queue and queue in self._by_queue:
            self._sorted_by_queue[queue] = sorted(self._by_queue[queue].values())
        return self._sorted_by_queue.get(queue, [])

    def freed(self, resource: str) -> IntArray:
        """How much of a resource that many pods give back."""
        if resource not in self._freed:
            self._freed[resource] = np.zeros(self.times.shape, np.int64)
            for row, endings in enumerate(self._endings):
                if endings:
                    self._sum_up(row, resource)
        return self._freed[resource]

    def _read(self, row: int, tasks: set[Task], now: float) -> None:
        self._read_at[row] = self.clock = self.clock + 1
        services = self._tasks[row].difference(each.task for each in self._endings[row])
        for each in self._endings[row]:
            if (queue := self._queue_of.get(each.task)) and self._by_queue[queue].get(each.task) is each:
                del self._by_queue[queue][each.task], self._queue_of[each.task]
                self._sorted_by_queue.pop(queue, None)
                if not self._by_queue[queue]:
                    del self._by_queue[queue]
        endings = sorted(filter(None, (self._ending(task, now) for task in tasks)))
        self._endings[row], self._tasks[row] = endings, tasks
        self._expired.pop(row, None)
        self._expiries.cancel(row)
        if endings:
            self._expiries.set(row, min([each.time if each.is_declared else now + GUESSES_LAST for each in endings]))
        if services and not services <= tasks.difference(each.task for each in endings):
            self.services_clock += 1
        for each in endings:
            if job := each.task.job:
                queue = job.volcano_queue or self._cluster.root
                self._by_queue.setdefault(queue, {})[each.task], self._queue_of[each.task] = each, queue
                self._sorted_by_queue.pop(queue, None)
        if len(endings) >= self.times.shape[1]:
            self._resize(len(endings) + 4)
        self.times[row, 1:] = [*_times_until_all_end(endings, now), *[math.inf] * self._padding(row)]
        declared = next((index for index, each in enumerate(endings) if not each.is_declared), len(endings))
        self.is_guessed[row, : declared + 1], self.is_guessed[row, declared + 1 :] = False, True
        for resource in self._freed:
            self._sum_up(row, resource)

    def _ending(self, task: Task, now: float) -> Ending | None:
        if task.job is None or (end := expected_end(task, now)) == math.inf:
            return None
        if end is not None and end > now:
            return Ending(end, True, task.uid, task)
        started_at = task.started_at if task.state.present else now
        return Ending(guess_end(self._cluster, task.job, started_at, end, now), False, task.uid, task)

    def _sum_up(self, row: int, resource: str) -> None:
        sums = [0, *accumulate([each.task.request.get(resource, resource == PODS) for each in self._endings[row]])]
        self._freed[resource][row] = sums + sums[-1:] * self._padding(row)

    def _padding(self, row: int) -> int:
        return int(self.times.shape[1]) - 1 - len(self._endings[row])

    def _resize(self, width: int) -> None:
        rows, columns = self.times.shape
        more = (0, len(self._endings) - rows), (0, width - columns)
        self.times, self.is_guessed = np.pad(self.times, more, constant_values=math.inf), np.pad(self.is_guessed, more)
        self.times[:, 0] = 0.0
        self._freed.clear()


def _times_until_all_end(endings: list[Ending], now: float) -> Iterator[float]:
    """For the first pod, the first two, and so on: when the last of them is expected to have ended.

    Guesses are often wrong, so several guessed pods take longer than the longest guess. This adds what they would if
    the time that each has left were exponentially distributed. That counts several times over, since the room of those
    that end first stands idle meanwhile.
    """
    latest, count, total, harmonic = now, 0, 0.0, 0.0
    for each in endings:
        if each.is_declared:
            latest = max(latest, each.time)
        else:
            count, total = count + 1, total + each.time - now
            harmonic += 1 / count
            latest = max(latest, each.time + total / count * (harmonic - 1) * _WEIGHT_OF_IDLE_ROOM)
        yield latest
