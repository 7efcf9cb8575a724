"""A gang that has been first in its queue for too long gathers room.

It picks the seats that it would get if Pumice's pods were gone, preferring those that are nearest to free. That room
and its quota are then withheld from the jobs behind it, which go on using all the rest. Nothing is evicted, and
nothing is stored: the holds exist only during those jobs' turns.
"""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pumice.model.arrays import Nodes
from pumice.model.job import Job
from pumice.model.node import FloatArray, IntArray
from pumice.model.reasons import Reason
from pumice.model.resources import PODS, FrozenMap, Resources, add, total_of
from pumice.model.task import Task
from pumice.model.timers import Timers

if TYPE_CHECKING:
    from pumice.session.session import Session

DEFAULT_WAIT = 600.0


@dataclass(eq=False)
class _Hold:
    job: Job
    seats: Counter[tuple[int, FrozenMap[int]]]
    quota: Resources
    basis: object
    """What the plan was made from; it is made again when that changes."""
    applied: bool = False


class Gathering:
    def __init__(self, session: "Session", wait: float) -> None:
        self._session = session
        self._cluster = session._cluster
        self._wait = wait
        self._holds: list[_Hold] = []
        """Senior first, at most one for each queue."""
        self._ripening: Timers[Job] = Timers()

    def __bool__(self) -> bool:
        return bool(self._holds)

    def gatherers(self) -> list[Job]:
        return [hold.job for hold in self._holds]

    def review(self) -> None:
        """Holding room matters only when another job wants it, so this needs no cycle of its own."""
        lineup = self._session._lineup
        for job in self._ripening.pop_due(self._session.now):
            if lane := lineup.lane_of(job):
                lineup.wake_lane(lane)
        for hold in list(self._holds):
            if not self._waits(hold.job):
                self._drop(hold)

    def forget(self, job: Job) -> None:
        self._ripening.cancel(job)

    def consider(self, job: Job, reason: Reason) -> bool:
        """A job that is not ready was refused. Returns whether it could never start."""
        session = self._session
        own = next((hold for hold in self._holds if hold.job.queue is job.queue), None)
        about_room = reason.queue is not None or reason.code in ("NoRoom", "NoDomain")
        hopeless = reason.permanent or (about_room and self._too_large(job))
        patience = session._hooks.first("job_patience", job)
        ripe_at = max(job.created, job.waiting_since) + (self._wait if patience is None else patience)
        if about_room and not hopeless:
            if session.now < ripe_at:
                self._ripening.set(job, ripe_at)
                if not (job.admitted and job.min_resources):
                    return False
            elif own and own.job is not job and own.job.priority >= job.priority:
                return False
            basis = job.admitted, len(job.pending), self._cluster.nodes.spec_clock, self._cluster.queue_edits
            if own and own.job is job and own.basis == basis and self._still_possible(own):
                return False
            hold = self._plan(job, basis)
            if hold and session.now >= ripe_at:
                place = self._holds.index(own) if own else len(self._holds)
                if own:
                    self._drop(own)
                self._holds.insert(place, hold)
                return False
            hopeless = hold is None
        if own and own.job is job and (hopeless or not about_room):
            self._drop(own)
        return hopeless

    def withhold_from(self, job: Job | None) -> None:
        """Apply the holds that this job must respect, and lift the others; with None, all."""
        senior = job is not None
        for hold in list(self._holds):
            if not self._waits(hold.job):
                self._drop(hold)
                continue
            senior = senior and hold.job is not job
            outranks = job is not None and job.queue is hold.job.queue and job.priority > hold.job.priority
            self._apply(hold, senior and not outranks)

    def in_the_way(self) -> list[Job]:
        return [hold.job for hold in self._holds if hold.applied]

    def _waits(self, job: Job) -> bool:
        waiting = self._cluster.is_attached(job) and not job.problem
        return waiting and (not job.admitted or (bool(job.pending) and not (job.seated and job.is_whole())))

    def _too_large(self, job: Job) -> bool:
        table, placer = self._cluster.nodes, self._session._placer
        if not job.admitted or not len(table):
            return any(amount > table.total.get(name, 0) for name, amount in job.min_resources.items())
        empty = _Emptied(table)
        return not any(placer.adds_up(tasks, None, empty) for tasks in self._needs(job))

    def _needs(self, job: Job) -> list[list[Task]]:
        pending, placer = list(job.pending), self._session._placer
        if len(pending) == 1 or self._session._hooks.ready(job):
            return [placer.in_order(pending)[:1]] if pending else []
        return list(placer.minimums(job, placer.in_order(pending)))

    def _still_possible(self, hold: _Hold) -> bool:
        """Another scheduler may have settled on a seat."""
        table = self._cluster.nodes
        return all(
            table.allocatable[name][row] - table.foreign[name][row] >= amount * pods
            for (row, request), pods in hold.seats.items()
            for name, amount in request.items()
        )

    def _plan(self, job: Job, basis: object) -> _Hold | None:
        if not job.admitted:
            return _Hold(job, Counter(), job.min_resources, basis)
        session, table = self._session, self._cluster.nodes
        placer = session._placer
        with table.emptied() as occupied, session.statement() as statement:

            def nearness(task: Task, scores: FloatArray) -> FloatArray:
                wanted = (*task.request.items(), (PODS, 1))
                return np.minimum.reduce([(table.free[name] - occupied.get(name, 0)) / n for name, n in wanted])  # type: ignore[no-any-return]

            placer.bias, placer.explains = nearness, False
            try:
                for tasks in self._needs(job):
                    if placer.seat(statement, job, tasks, None) is None:
                        seats = Counter((task.node.row, task.request) for task in tasks if task.node)
                        return _Hold(job, seats, total_of(task.request for task in tasks), basis)
            finally:
                placer.bias, placer.explains = None, True
        return None

    def _apply(self, hold: _Hold, applied: bool) -> None:
        if hold.applied != applied:
            hold.applied, sign = applied, 1 if applied else -1
            for (row, request), pods in hold.seats.items():
                self._cluster.nodes.hold(row, request, sign * pods)
            for queue in hold.job.queue.path:
                add(queue.held, hold.quota, sign)

    def _drop(self, hold: _Hold) -> None:
        self._apply(hold, False)
        self._holds.remove(hold)
        self._cluster.wake()


class _Emptied(Nodes):
    """The nodes as they would be without Pumice's own pods."""

    def free(self, resource: str) -> IntArray:
        return self._table.allocatable[resource] - self._table.foreign[resource]
