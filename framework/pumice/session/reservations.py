"""Room and quota set aside for gangs that have waited too long, so that smaller jobs cannot pass them for ever.

A reservation has a place in the order of turns: that of its gang. When the gang's turn has come, the reservation is
*active*, and the jobs whose turns follow have to respect it, unless they will end in time or have a right to the room.
Nothing is evicted, and nothing is stored. A reservation is in the model only during the turns of the jobs that respect
it: on nodes as copies of the gang's pods (`task.reserved`), so that every filter sees it, and in queues as `held`.
"""

import math
from collections.abc import Iterable, Sequence

from pumice.hooks.dispatch import Hooks
from pumice.model.cluster import EVERYTHING, FREED, Cluster
from pumice.model.job import Job
from pumice.model.queue import Queue
from pumice.model.reasons import FOREIGN_POD
from pumice.model.task import Task
from pumice.reservations.lost_places import LostPlaces
from pumice.reservations.planner import Planner
from pumice.reservations.reservation import Plan, Reservation
from pumice.session.clock import Alarm, Clock
from pumice.session.holders import Holders
from pumice.session.pending_jobs import PendingJobs
from pumice.session.turn_order import TurnOrder

DEFAULT_WAIT = 600.0


def reserved_quota_of(job: Job) -> str:
    """The topic of a gang's reservation holding less quota than it did."""
    return f"reserved for {job.key}"


class Reservations:
    """Keeps a current plan for each gang that has a reservation. `InTurn` puts the plans into the model."""

    def __init__(
        self, cluster: Cluster, hooks: Hooks, planner: Planner, pending: PendingJobs, holders: Holders, clock: Clock
    ) -> None:
        self.of: dict[Job, Reservation] = {}
        """In the order in which they were planned, each around those before it."""
        self.of_workloads: dict[Job, Reservation] = {}
        """Those of Workloads that wait for admission, which makes and plans them."""
        self.version = 0
        """Moves whenever a reservation comes, goes or changes."""
        self._cluster = cluster
        self._hooks = hooks
        self._planner = planner
        self._pending = pending
        self._holders = holders
        self._clock = clock
        self._lost_places = LostPlaces(cluster)
        self._broken: dict[Job, float] = {}
        """The broken gangs, each with the time at which it was first seen so."""
        self._is_stale = False

    @property
    def is_current(self) -> bool:
        return not self._is_stale and self._holders.is_current

    def all(self) -> list[Reservation]:
        return [*self.of.values(), *self.of_workloads.values()]

    def review(self, changed: Iterable[Job]) -> None:
        """At the start of a cycle, take in what has happened since the last."""
        now, lapses = self._clock.now, self._planner.lapses
        for job in changed:
            if job.lost_pods or job in self._broken or job.is_broken:
                self._review_broken(job, now)
            if job in self.of:
                self.of[job].is_stale = self._is_stale = True
            if not self._cluster.is_attached(job) or (job.admitted and not job.pending):
                lapses.forget(job)
        self._holders.begin_cycle(now)
        for job in lapses.take_returned():
            self._holders.look_again(job)
            self._mark_stale()
        if (self.of or self._broken) and (
            not self._cluster.topics.isdisjoint((FREED, EVERYTHING, FOREIGN_POD)) or now >= self._next_change()
        ):
            self._mark_stale()
        self.update(())

    def note_start(self, job: Job, tasks: list[Task]) -> None:
        """A job has got room, at once or by a claim. That matters to the reservations on its nodes and in its queue."""
        rows = {task.node.row for task in tasks if task.node} if self.of else ()
        for each in self.of.values():
            if each.job.queue is job.queue or not each.plan.withheld.keys().isdisjoint(rows):
                each.is_stale = self._is_stale = True
        if job in self._broken and not job.is_broken:
            self._review_broken(job, self._clock.now)

    def update(self, active: Sequence[Reservation]) -> None:
        """Choose the holders and plan again, as far as anything has changed. No reservation may be in the model.

        `active` are the reservations whose turn has already come in the running action.
        """
        if self.is_current:
            return
        now, before = self._clock.now, {job: each.plan for job, each in self.of.items()}
        while not self.is_current:
            self._is_stale = False
            self._holders.update(now)
            wanted = {**self._broken, **dict(self._holders.by_line.values())}
            self.of = self._in_order([self.of.get(job) or Reservation(job, wanted[job]) for job in wanted], active)
            if self.of:
                self._planner.timeline.update(now)
                self._plan_all(now)
        self.note_released(before, self.of)

    def end_cycle(self) -> None:
        """Bring the plans up to date for those who ask, and set the alarm for the next change that time brings."""
        self.update(())
        others_wait = len(self._pending) > 1 or self._cluster.ledger.jobs
        time = self._next_change() if self.of and others_wait else math.inf
        self._clock.reset(Alarm.RESERVATIONS, time if time < math.inf else None)

    def note_released(self, before: dict[Job, Plan], after: dict[Job, Reservation]) -> None:
        """Wake the jobs that can use what these plans withheld and the present ones do not."""
        cluster, now = self._cluster, self._clock.now
        self.version += 1
        self._pending.backfill_until = max((each.plan.start for each in self.all()), default=0.0)
        by_row = {row: each.plan for each in after.values() for row in each.plan.withheld}
        for job, old in before.items():
            new = after[job].plan if job in after else Plan()
            if new is old:
                continue
            for row in old.withheld:
                if old.withholds_more(row, by_row.get(row), cluster.nodes, now):
                    cluster.note_freed(cluster.nodes.rows[row])
            if old.holds_more(new, now):
                cluster.wake(reserved_quota_of(job))

    def _mark_stale(self) -> None:
        self._is_stale = True
        for each in self.of.values():
            each.is_stale = True

    def _next_change(self) -> float:
        """When a reservation lapses, a lost pod's place is given up, or a broken gang may reserve again."""
        lapses, now = self._planner.lapses, self._clock.now
        times = [*map(lapses.lapses_at, self.of), *map(self._lost_places.held_until, self._broken)]
        times += [time for job in self._broken if (time := lapses.paused_until(job)) > now]
        return min(times, default=math.inf)

    def _review_broken(self, job: Job, now: float) -> None:
        self._lost_places.review(job)
        if job.is_broken and not job.problem and self._cluster.is_attached(job):
            self._broken.setdefault(job, now)
            self._is_stale = True
        elif self._broken.pop(job, None) is not None:
            self._is_stale = True

    def _in_order(self, wanted: list[Reservation], active: Sequence[Reservation]) -> dict[Job, Reservation]:
        waiting = {each.job: each for each in wanted}
        ordered = {each.job: waiting.pop(each.job) for each in active if waiting.get(each.job) is each}
        if len(waiting) > 1:
            order = TurnOrder(self._hooks, self._cluster, reserved_since=reserved_since(waiting.values()))
            for job in waiting:
                order.push(job, job)
            waiting = {job: waiting[job] for job in iter(order.pop, None)}
        return ordered | waiting

    def _plan_all(self, now: float) -> None:
        planned: list[Reservation] = []
        moved: set[int] = set()
        """The rows that the reservations so far have newly taken."""
        for each in self.of.values():
            if each.is_stale or not moved.isdisjoint(each.plan.withheld):
                before = each.plan.withheld
                self._plan(each, [*planned, *(w for w in self.of_workloads.values() if w.since <= each.since)], now)
                moved.update(each.plan.withheld.keys() - before.keys())
            planned.append(each)

    def _plan(self, reservation: Reservation, ahead: list[Reservation], now: float) -> None:
        job, planner, lapses = reservation.job, self._planner, self._planner.lapses
        plan = self._lost_places.plan(job, now) if job in self._broken else None
        if plan is None and lapses.paused_until(job) <= now and (job.pending or not job.admitted):
            plan = planner.plan(reservation, ahead)
            lapses.note_plan(job, plan or Plan(), now)
            if plan and lapses.lapses_at(job) <= now:
                lapses.lapse(job, plan, now)
                self._holders.look_again(job)
                plan = None
            elif plan is None and not (ahead and planner.plan(reservation, ())):
                self._holders.give_up(job)
            elif plan and not plan.awaited and reservation.plan.awaited:
                self._pending.wake_job(job)  # Whatever it was refused for last, its room is there now.
        reservation.set_plan(plan or Plan(), planner.cache_key(job))


def reserved_since(reservations: Iterable[Reservation]) -> dict[Queue, float]:
    """For each queue, since when the oldest of these reservations in it has stood."""
    since: dict[Queue, float] = {}
    for each in reservations:
        since[each.job.queue] = min(each.since, since.get(each.job.queue, math.inf))
    return since
