"""Room and quota set aside for gangs that have waited too long, so that smaller jobs cannot pass them for ever.

A reservation has a place in the order of turns: that of its gang. When the gang's turn has come, the reservation is
*active*, and the jobs whose turns follow have to respect it, unless they will end in time or have a right to the room.
Nothing is evicted, and nothing is stored. A reservation is in the model only during the turns of the jobs that respect
it: on nodes as copies of the gang's pods (`task.reserved`), so that every filter sees it, and in queues as `held`.
"""

import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import partial

from pumice.hooks.dispatch import Hooks
from pumice.model.changes import EVERYTHING, FREED
from pumice.model.cluster import Cluster
from pumice.model.expected_ends import expected_duration, expected_end
from pumice.model.job import Job
from pumice.model.node import Node
from pumice.model.queue import Queue
from pumice.model.reasons import FOREIGN_POD
from pumice.model.task import Task
from pumice.reservations.lost_places import LostPlaces
from pumice.reservations.planner import Planner
from pumice.reservations.reservation import GangReservation, Plan, rows_outlasted
from pumice.session.bidders import LESS_RESERVED
from pumice.session.clock import Alarm, Clock
from pumice.session.holders import Holders
from pumice.session.pending_jobs import PendingJobs
from pumice.session.turn_order import Seniority, TurnOrder

DEFAULT_WAIT = 600.0


def reserved_quota_of(job: Job) -> str:
    """The topic of a gang's reservation holding less quota than it did."""
    return f"reserved for {job.key}"


class Reservations:
    """Keeps a current plan for each gang that has a reservation. `InTurn` puts the plans into the model."""

    def __init__(
        self, cluster: Cluster, hooks: Hooks, planner: Planner, pending: PendingJobs, holders: Holders, clock: Clock
    ) -> None:
        self.of: dict[Job, GangReservation] = {}
        """In the order in which they were planned, each around those before it."""
        self.of_workloads: Mapping[Job, GangReservation] = {}
        """Those of Workloads that wait for admission, which makes and plans them."""
        self.version = 0
        """Moves whenever a reservation comes, goes or changes."""
        self.changes_at = math.inf
        """When time alone next changes a reservation, as of the end of the last cycle."""
        self.backfilled = planner.backfilled
        self._alarm_at = math.inf
        """The same, leaving out the changes that matter only if other jobs wait."""
        self._timed_version = -1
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
        self._is_freed = False
        """Pods have gone since the plans were last looked at."""

    @property
    def is_current(self) -> bool:
        return not self._is_stale and self._holders.is_current

    @property
    def known_gangs(self) -> Container[Job]:
        """Those that have had a reservation and have not started since."""
        return self._planner.lapses.gangs

    def all(self) -> list[GangReservation]:
        return [*self.of.values(), *self.of_workloads.values()]

    def end_of(self, duration: Callable[[], float]) -> float:
        """When a job that starts now would end; infinity if no reservation has a time to compare that with."""
        now = self._clock.now
        return now + duration() if any(each.plan.start > now for each in self.all()) else math.inf

    def rows_outlasted_by(self, job: Job) -> list[int]:
        """`rows_outlasted`, for all reservations and a job that starts now."""
        return rows_outlasted(self.all(), job, self.end_of(partial(expected_duration, job, self._clock.now)))

    def review(self, changed: Iterable[Job]) -> None:
        """At the start of a cycle, take in what has happened since the last."""
        now, lapses = self._clock.now, self._planner.lapses
        for job in changed:
            if job.lost_pods or job in self._broken or job.is_broken or job in self._lost_places.moving:
                self._review_broken(job, now)
            if job in self.of:
                self.of[job].is_stale = self._is_stale = True
            is_gone = not self._cluster.is_attached(job)
            if is_gone or (job.admitted and not job.pending):
                lapses.forget(job)
                if is_gone or job.workload or job.seated:  # A PodGroup that was just admitted has yet to get its pods.
                    self.backfilled.forget(job)
        for job in lapses.take_returned():
            self._holders.look_again(job)
            self._mark_stale()
        self._holders.begin_cycle(now)
        topics = self._cluster.topics
        if self.of and (EVERYTHING in topics or now >= self.changes_at):
            self._mark_stale()
        elif self.of and (FREED in topics or FOREIGN_POD in topics):
            self._is_stale = self._is_freed = True
        self.update(())

    def note_start(self, job: Job, tasks: list[Task]) -> None:
        """A job has got room, at once or by a claim. That matters to the reservations on its nodes and in its queue."""
        self.backfilled.note_start(job, tasks)
        rows = {task.node.row for task in tasks if task.node} if self.of or self.of_workloads else ()
        for each in self.of.values():
            shares_quota = each.job.volcano_queue is job.volcano_queue and not each.plan.rests_on_room_alone
            # A plan that holds only quota has no nodes of its own, and a service may have taken the last that would do.
            may_be_void = each.plan.lacks_quota and any(
                expected_end(task, self._clock.now) == math.inf for task in tasks
            )
            if shares_quota or may_be_void or not each.plan.withheld.keys().isdisjoint(rows):
                each.is_stale = self._is_stale = True
        for each in self.of_workloads.values():
            each.is_stale |= not each.plan.withheld.keys().isdisjoint(rows)
        if rows:
            self._timed_version = -1  # The pods may have an estimate to overrun.
        if job in self._broken and not job.is_broken:
            self._review_broken(job, self._clock.now)

    def update(self, active: Sequence[GangReservation]) -> None:
        """Choose the holders and plan again, as far as anything has changed. No reservation may be in the model.

        `active` are the reservations whose turn has already come in the running action.
        """
        if self.is_current:
            return
        now, before = self._clock.now, {job: each.plan for job, each in self.of.items()}
        while not self.is_current:
            self._is_stale = False
            self._holders.update(now)
            wanted = {**self._lost_places.moving, **self._broken, **dict(self._holders.by_line.values())}
            self._is_freed |= not wanted.keys() >= self.of.keys()  # Those behind one that has ended may move up.
            self.of = self._in_order(
                [self.of.get(job) or GangReservation(job, wanted[job], now) for job in wanted], active
            )
            if self.of:
                self._planner.timeline.update(now)
                self._plan_all(now)
        self._note_released(before, self.of)

    def set_for_workloads(self, reservations: Mapping[Job, GangReservation], before: dict[Job, Plan]) -> None:
        """Take in what admission has planned, in place of the plans `before`."""
        self.of_workloads = reservations
        self._note_released(before, reservations)

    def hold_until_placed(self, job: Job, placements: dict[Task, Node], since: float) -> None:
        """Hold the nodes that a gang has let go for, or that a Workload had reserved before it was admitted."""
        self._lost_places.note_move(job, placements, since, self._clock.now)
        self._is_stale = True

    def pause(self, job: Job, until: float) -> None:
        """Let a job have no reservation until then."""
        if self._planner.lapses.paused_until(job) <= self._clock.now:
            self._planner.lapses.pause(job, until)
            self._holders.look_again(job)

    def set_aside(self, reservation: GangReservation, error: Exception) -> None:
        """Empty a reservation that has caused an exception, and let its gang have none for a while."""
        job, before = reservation.job, reservation.plan
        self.pause(job, self._cluster.failures.report("reservations", job.key, error, job))
        reservation.set_plan(Plan(), None)
        self._note_released({job: before}, {})

    def end_cycle(self) -> None:
        """Bring the plans up to date for those who ask, and set the alarm for the next change that time brings."""
        self.update(())
        now = self._clock.now
        if self._timed_version != self.version or self.changes_at <= now:
            self._timed_version, everyone = self.version, self.all()
            self._alarm_at = min((self.backfilled.next_overrun(each.job, now) for each in everyone), default=math.inf)
            self.changes_at = min(self._alarm_at, self._next_release(everyone))
        time = self.changes_at if len(self._pending) > 1 or self._cluster.ledger.jobs else self._alarm_at
        time = min(time, self._holders.next_look)
        self._clock.reset(Alarm.RESERVATIONS, time if time < math.inf else None)

    def _note_released(self, before: dict[Job, Plan], after: Mapping[Job, GangReservation]) -> None:
        """Wake the jobs that can use what these plans withheld and the present ones do not."""
        cluster, now = self._cluster, self._clock.now
        self.version += 1
        self._pending.backfill_until = max((each.plan.start for each in self.all()), default=0.0)
        for job, old in before.items():
            if job not in after:
                self._planner.lapses.stop_counting(job, now)
            new = after[job].plan if job in after else Plan()
            if new is old:
                continue
            for row in old.withheld:
                if old.withholds_more(row, new, cluster.nodes, now):
                    cluster.note_freed(cluster.nodes.rows[row])
            if old.holds_more(new, now):
                cluster.wake(reserved_quota_of(job))
                cluster.wake(LESS_RESERVED)

    def _mark_stale(self) -> None:
        self._is_stale = True
        for each in self.of.values():
            each.is_stale = True

    def _next_release(self, everyone: list[GangReservation]) -> float:
        """When a reservation lapses, a lost pod's place is given up, or a broken gang may reserve again."""
        lapses, now = self._planner.lapses, self._clock.now
        times = [*(lapses.lapses_at(each.job) for each in everyone), *map(self._lost_places.held_until, self.of)]
        times += [time for job in self._broken if (time := lapses.paused_until(job)) > now]
        return min(times, default=math.inf)

    def _review_broken(self, job: Job, now: float) -> None:
        self._is_stale |= job in self._lost_places.moving
        self._lost_places.review(job)
        if job.is_broken and not job.problem and self._cluster.is_attached(job):
            self._broken.setdefault(job, now)
            self._is_stale = True
        elif self._broken.pop(job, None) is not None:
            self._is_stale = True

    def _in_order(self, wanted: list[GangReservation], active: Sequence[GangReservation]) -> dict[Job, GangReservation]:
        waiting = {each.job: each for each in wanted}
        ordered = {each.job: waiting.pop(each.job) for each in active if waiting.get(each.job) is each}
        if len(waiting) > 1:
            order = TurnOrder(self._hooks, self._cluster, seniority(waiting.values(), self._clock.now))
            for job in waiting:
                order.push(job, job)
            waiting = {job: waiting[job] for job in iter(order.pop, None)}
        return ordered | waiting

    def _plan_all(self, now: float) -> None:
        planned: list[GangReservation] = []
        moved: set[int] = set()
        """The rows that the reservations so far have newly taken."""
        for each in self.of.values():
            ahead = [*planned, *(w for w in self.of_workloads.values() if w.since <= each.since)]
            is_outdated = self._is_freed and not self._still_stands(each, ahead, now)
            if each.is_stale or is_outdated or not moved.isdisjoint(each.plan.withheld):
                before = each.plan.withheld
                try:
                    self._plan(each, ahead, now)
                except Exception as error:
                    self.set_aside(each, error)
                moved.update(each.plan.withheld.keys() - before.keys())
            planned.append(each)
        self._is_freed = False

    def _still_stands(self, reservation: GangReservation, ahead: list[GangReservation], now: float) -> bool:
        has_overruns = self.backfilled.overrunning_pods(reservation.job, now)
        return not (reservation.is_stale or has_overruns) and self._planner.still_stands_in(reservation, ahead)

    def _plan(self, reservation: GangReservation, ahead: list[GangReservation], now: float) -> None:
        """Hold the gang's lost places, or else plan for it. Its plan is empty if it lapses or waiting cannot help."""
        job, planner, lapses = reservation.job, self._planner, self._planner.lapses
        was_moving, plan = job in self._lost_places.moving, self._lost_places.plan(job, now)
        if plan is not None:
            lapses.stop_counting(job, now)  # Held places have a time limit of their own.
        elif was_moving:
            self._is_stale = True  # From now on it has a reservation only as any other gang does.
        elif lapses.paused_until(job) <= now and (job.pending or not job.admitted):
            plan = planner.plan(reservation, ahead)
            lapses.note_plan(job, plan or Plan(), now)
            if plan and lapses.lapses_at(job) <= now:
                lapses.lapse(job, plan, now)
                self._holders.look_again(job)
                plan = None
            elif plan is None and not (ahead and planner.plan(reservation, ())):
                self._holders.give_up(job)
            elif plan and (
                (reservation.plan.awaited and not plan.awaited) or self.backfilled.overrunning_pods(job, now)
            ):
                self._pending.wake_job(job)  # Whatever it was refused for last, its room may be there now.
        reservation.set_plan(plan or Plan(), planner.cache_key(job))
        self.backfilled.recall(reservation, now)


def seniority(reservations: Iterable[GangReservation], now: float) -> dict[Queue, Seniority]:
    """For each queue, that of the oldest of these reservations in it."""
    oldest_last = sorted(reservations, key=lambda each: -each.since)
    return {each.job.queue: Seniority(each.since, each.head_start(now)) for each in oldest_last}
