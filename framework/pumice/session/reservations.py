"""Room and quota set aside for gangs that have waited too long, so that smaller jobs cannot pass them for ever.

A gang that has been first in its queue for `gatherAfter` picks the nodes that it would get if Pumice's pods were gone,
preferring those that are nearest to free. That room and its quota are then withheld from the jobs behind it, which go
on using all the rest. Nothing is evicted, and nothing is stored: a reservation is in the model only during the turns of
the jobs that have to respect it. There it is a copy of each of the gang's pods (`task.reserved`), so that every filter
sees it: host ports, anti-affinity, and whatever a plugin counts.
"""

from dataclasses import dataclass

from pumice.hooks.dispatch import Hooks
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.node import Node
from pumice.model.reasons import Reason
from pumice.model.resources import Resources, total_of
from pumice.model.task import Task
from pumice.model.timers import Timers
from pumice.model.transaction import Transaction
from pumice.placement.empty_cluster import EmptyCluster
from pumice.placement.ranking import Ranking
from pumice.session.clock import Clock
from pumice.session.pending_jobs import PendingJobs

DEFAULT_WAIT = 600.0


@dataclass(eq=False)
class Reservation:
    """What is set aside for one gang."""

    job: Job
    placements: dict[Task, Node]
    quota: Resources
    cache_key: object
    """What the plan was made from; it is made again when that changes."""
    on_nodes: bool = True
    """False while it is quota that the job waits for: idle nodes would bring it no nearer."""
    applied: Transaction | None = None
    """While the reservation counts in the model, what takes it out again."""


class Reservations:
    """Decides which gangs get a reservation, and puts those into the model that the job in turn has to respect."""

    def __init__(
        self,
        cluster: Cluster,
        hooks: Hooks,
        ranking: Ranking,
        empty: EmptyCluster,
        pending: PendingJobs,
        clock: Clock,
        wait: float,
    ) -> None:
        self._cluster = cluster
        self._hooks = hooks
        self._ranking = ranking
        self._empty = empty
        self._pending = pending
        self._clock = clock
        self._wait = wait
        self._all: list[Reservation] = []
        """The earliest first, at most one for each queue."""
        self._due: Timers[Job] = Timers()
        """When each refused gang will have waited long enough."""

    def __bool__(self) -> bool:
        return bool(self._all)

    def is_about_room(self, reason: Reason) -> bool:
        """Whether other jobs ending could lift the refusal."""
        return reason.queue is not None or reason.code in ("NoRoom", "NoDomain") or self._ranking.may_count_pods(reason)

    def review(self, changed: list[Job]) -> None:
        """At the start of a cycle. A reservation matters only when another job wants room, so it needs no timer."""
        pending = self._pending
        for job in changed:
            if not (job.claim or job.pending):
                self._due.cancel(job)
        for job in self._due.pop_due(self._clock.now):
            if alike := pending.class_of(job):
                pending.wake_class(alike)
        for each in list(self._all):
            if not self._waits(each.job):
                self._drop(each)
            elif each.cache_key != self._cache_key(each.job) and (alike := pending.class_of(each.job)):
                pending.wake_class(alike)  # Another scheduler's pod may have taken its room for good.

    def consider(self, job: Job, reason: Reason) -> bool:
        """Make, keep or drop the reservation of a gang that was just refused. Returns whether it could never start."""
        in_queue = next((each for each in self._all if each.job.queue is job.queue), None)
        hopeless = reason.permanent or (self.is_about_room(reason) and self._is_hopeless(job, reason))
        if not hopeless and self.is_about_room(reason):
            hopeless = self._has_waited_enough(job) and not self._reserve(job, reason, in_queue)
            for each in self._all:
                if each.job is job and not each.applied:
                    each.on_nodes = reason.queue is None
            return hopeless
        if in_queue and in_queue.job is job:
            self._drop(in_queue)
        return hopeless

    def apply_against(self, job: Job | None) -> None:
        """Put the reservations into the model that this job has to respect, and take the others out; with None, all."""
        is_earlier = job is not None
        for each in list(self._all):
            if not self._waits(each.job):
                self._drop(each)
                continue
            is_earlier = is_earlier and each.job is not job
            outranked = job is not None and job.queue is each.job.queue and job.priority > each.job.priority
            if is_earlier and not outranked:
                self._apply(each)
            else:
                self._lift(each)

    def in_the_way(self) -> list[Job]:
        """The gangs whose reservations are in the model at present."""
        return [each.job for each in self._all if each.applied]

    def _has_waited_enough(self, job: Job) -> bool:
        now, patience = self._clock.now, self._hooks.ask.job_patience(job)
        since = min(max(job.created, job.waiting_since), now)
        due: float = since + (self._wait if patience is None else patience)
        if now < due:
            self._due.set(job, due)
        return now >= due

    def _reserve(self, job: Job, reason: Reason, in_queue: Reservation | None) -> bool:
        """Make or keep the job's reservation, unless its queue has one that comes first. False if it fits nowhere."""
        key = self._cache_key(job)
        if in_queue and (in_queue.cache_key == key if in_queue.job is job else in_queue.job.priority >= job.priority):
            return True
        made = self._plan(job, key)
        position = self._all.index(in_queue) if in_queue else len(self._all)
        if in_queue and (made or in_queue.job is job):
            self._drop(in_queue)
        if made:
            self._all.insert(position, made)
        elif alike := self._pending.class_of(job):
            alike.never_fits = self._hopeless_key(job, reason), True
        return made is not None

    def _plan(self, job: Job, key: object) -> Reservation | None:
        if not job.admitted:
            return Reservation(job, {}, job.min_resources, key)
        if (placements := self._empty.place(job)) is None:
            return None
        return Reservation(job, placements, total_of(task.request for task in placements), key)

    def _cache_key(self, job: Job) -> object:
        table = self._cluster.nodes
        return job.admitted, len(job.pending), table.spec_clock, table.foreign_clock, self._ranking.generation

    def _hopeless_key(self, job: Job, reason: Reason) -> object:
        """What a `filter_task` refuses may be allowed later for no reason that shows here, so it is kept apart."""
        return self._cache_key(job), self._ranking.may_count_pods(reason)

    def _waits(self, job: Job) -> bool:
        waiting = self._cluster.is_attached(job) and not job.problem
        return waiting and (not job.admitted or (bool(job.pending) and not (job.seated and job.is_whole())))

    def _is_hopeless(self, job: Job, reason: Reason) -> bool:
        """Whether the job would not fit even if Pumice ran nothing else."""
        key, alike = self._hopeless_key(job, reason), self._pending.class_of(job)
        known_for, hopeless = alike.never_fits if alike else (None, False)
        if known_for != key:
            hopeless = self._is_too_large(job)
            if alike:
                alike.never_fits = key, hopeless
        return hopeless

    def _is_too_large(self, job: Job) -> bool:
        table = self._cluster.nodes
        if not job.admitted or not len(table):
            return any(amount > table.total.get(name, 0) for name, amount in job.min_resources.items())
        if not self._empty.could_fit(job):
            return True
        # Sums settle it for one pod, and a trial is worth its cost only for a job that holds quota meanwhile.
        return len(job.pending) > 1 and bool(job.min_resources) and self._empty.surely_never_fits(job)

    def _apply(self, reservation: Reservation) -> None:
        if reservation.applied is None:
            transaction = reservation.applied = Transaction(self._cluster)
            for task, node in reservation.placements.items() if reservation.on_nodes else ():
                if node.exists:
                    transaction.add_stand_in(task.reserved_copy(node))
            transaction.hold_quota(reservation.job.queue, reservation.quota)

    def _lift(self, reservation: Reservation) -> None:
        if reservation.applied:
            reservation.applied.rollback()
            reservation.applied = None

    def _drop(self, reservation: Reservation) -> None:
        self._lift(reservation)
        self._all.remove(reservation)
        self._cluster.wake()
