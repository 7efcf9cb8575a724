"""A gang that has been first in its queue for too long gathers room.

It picks the seats that it would get if Pumice's pods were gone, preferring those that are nearest to free. That room
and its quota are then withheld from the jobs behind it, which go on using all the rest. Nothing is evicted, and
nothing is stored: the holds exist only during those jobs' turns.
"""

from collections import Counter
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from pumice.model.arrays import Nodes
from pumice.model.job import Job
from pumice.model.node import FloatArray, IntArray
from pumice.model.reasons import Reason
from pumice.model.resources import PODS, FrozenMap, Resources, add, total_of
from pumice.model.task import LEAVING, Task
from pumice.model.timers import Timers

if TYPE_CHECKING:
    from pumice.session.session import Session

DEFAULT_WAIT = 600.0


def is_about_room(reason: Reason) -> bool:
    return reason.queue is not None or reason.code in ("NoRoom", "NoDomain")


@dataclass(eq=False)
class _Hold:
    job: Job
    seats: Counter[tuple[int, FrozenMap[int]]]
    quota: Resources
    basis: object
    """What the plan was made from; it is made again when that changes."""
    on_nodes: bool = True
    """False while it is quota that the job waits for: idle nodes would bring it no nearer."""
    applied: bool = False


class Reservations:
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
            elif hold.basis != self._basis(hold.job) and (lane := lineup.lane_of(hold.job)):
                lineup.wake_lane(lane)  # Another scheduler's pod may have taken its seats for good.

    def forget(self, job: Job) -> None:
        self._ripening.cancel(job)

    def consider(self, job: Job, reason: Reason) -> bool:
        """A job that is not ready was refused. Returns whether it could never start."""
        own = next((hold for hold in self._holds if hold.job.queue is job.queue), None)
        hopeless = reason.permanent or (is_about_room(reason) and self._is_hopeless(job))
        if not hopeless and is_about_room(reason):
            hopeless = self._is_ripe(job) and not self._gather(job, own)
            for hold in self._holds:
                if hold.job is job and not hold.applied:
                    hold.on_nodes = reason.queue is None
            return hopeless
        if own and own.job is job:
            self._drop(own)
        return hopeless

    def _is_ripe(self, job: Job) -> bool:
        session = self._session
        patience = session._hooks.first("job_patience", job)
        since = min(max(job.created, job.waiting_since), session.now)
        ripe_at = since + (self._wait if patience is None else patience)
        if session.now < ripe_at:
            self._ripening.set(job, ripe_at)
        return session.now >= ripe_at

    def _gather(self, job: Job, own: _Hold | None) -> bool:
        """Make or keep the job's hold, unless its queue has one that comes first. False if there are no seats."""
        basis = self._basis(job)
        if own and (own.basis == basis if own.job is job else own.job.priority >= job.priority):
            return True
        hold = self._plan(job, basis, thorough=True)
        place = self._holds.index(own) if own else len(self._holds)
        if own and (hold or own.job is job):
            self._drop(own)
        if hold:
            self._holds.insert(place, hold)
        else:
            job.verdict.outlook = basis, True
        return hold is not None

    def _basis(self, job: Job) -> object:
        table = self._cluster.nodes
        return job.admitted, len(job.pending), table.spec_clock, table.foreign_clock, self._cluster.queue_edits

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

    def _is_hopeless(self, job: Job) -> bool:
        basis, outlook = self._basis(job), job.verdict.outlook
        if outlook is None or outlook[0] != basis:
            outlook = job.verdict.outlook = basis, self._is_too_large(job, basis)
        return outlook[1]

    def _is_too_large(self, job: Job, basis: object) -> bool:
        table, placer = self._cluster.nodes, self._session._placer
        if not job.admitted or not len(table):
            return any(amount > table.total.get(name, 0) for name, amount in job.min_resources.items())
        if not any(placer.adds_up(tasks, None, _Emptied(table)) for tasks in self._needs(job)):
            return True
        # Sums settle it for one pod, and a trial is worth its cost only for a job that holds quota meanwhile.
        return len(job.pending) > 1 and bool(job.min_resources) and self._plan(job, basis, thorough=False) is None

    def _needs(self, job: Job) -> list[list[Task]]:
        pending, placer = list(job.pending), self._session._placer
        if len(pending) == 1 or self._session._hooks.ready(job):
            return [placer.in_order(pending)[:1]] if pending else []
        return list(placer.minimums(job, placer.in_order(pending)))

    def _plan(self, job: Job, basis: object, thorough: bool) -> _Hold | None:
        """Seats on nodes without Pumice's pods. None if there are none for certain, or after a `thorough` look."""
        unseated = _Hold(job, Counter(), job.min_resources, basis)
        if not job.admitted:
            return unseated
        session, table = self._session, self._cluster.nodes
        room_now = {name: array.copy() for name, array in table.free.arrays.items()}
        with table.emptied():
            hold = self._seats(job, basis, room_now)
        if hold or not session._ranking.relational:
            return hold
        if not thorough:
            return unseated
        # A filter objects to pods that are running now, so they have to go on paper too, which is slow.
        with session.statement() as statement:
            for task in list(session.tasks.values()):
                if task.job and task.job is not job and task.state.stays:
                    statement._move(task, LEAVING, task.node)
            return self._seats(job, basis, room_now)

    def _seats(self, job: Job, basis: object, room_now: dict[str, IntArray]) -> _Hold | None:
        placer, free = self._session._placer, self._cluster.nodes.free
        occupied = {name: free[name] - room for name, room in room_now.items()}

        def nearness(task: Task, scores: FloatArray) -> FloatArray:
            wanted = (*task.request.items(), (PODS, 1))
            return reduce(np.minimum, [(free[name] - occupied.get(name, 0)) / amount for name, amount in wanted])

        placer.bias, placer.explains = nearness, False
        try:
            with self._session.statement() as statement:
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
            for (row, request), pods in hold.seats.items() if hold.on_nodes else ():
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
