"""Chooses the gang in each line that has a reservation: the first that lacks room and has waited for `gatherAfter`."""

import math
from typing import NamedTuple

from pumice.hooks.dispatch import Hooks
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.timers import Timers
from pumice.reservations.planner import Planner
from pumice.session.lines import EquivalenceClass, Line
from pumice.session.passing import is_owed_pods
from pumice.session.pending_jobs import PendingJobs

_GIVEN_UP_PER_CYCLE = 32
"""So many jobs of a line can turn out in one cycle to have nothing to wait for. The next cycle goes on from there."""


class Holder(NamedTuple):
    """A gang that is to have a reservation."""

    job: Job
    since: float
    """When it had waited long enough."""


class Holders:
    """Keeps `by_line` current, looking only at the lines in which something has changed."""

    def __init__(self, cluster: Cluster, hooks: Hooks, pending: PendingJobs, planner: Planner, wait: float) -> None:
        self.by_line: dict[Line, Holder] = {}
        self._cluster = cluster
        self._hooks = hooks
        self._pending = pending
        self._planner = planner
        self._wait = wait
        self._dirty: dict[Line, None] = {}
        self._due: Timers[Line] = Timers()
        """When a job in the line will have waited long enough. As a rule no cycle is needed for that, since a
        reservation matters only when another job wants room; see `next_look`."""
        self._given_up: dict[Line, int] = {}
        """The lines with jobs that have nothing to wait for, and how many turned out so in this cycle."""
        self._cluster_key: object = None

    @property
    def is_current(self) -> bool:
        return not (self._dirty or self._pending.vacated)

    @property
    def next_look(self) -> float:
        """When a job may turn out to wait in vain, if that could let another be admitted."""
        due = self._due.next_time()
        return due if due is not None and self._pending.any_waits_for_admission() else math.inf

    def note_refusal(self, job: Job, alike: EquivalenceClass, now: float, *, lacks_room: bool, is_behind: bool) -> None:
        """`lacks_room` says that the job could start if others ended, and `is_behind` that the holder came first."""
        holder = self.by_line.get(alike.line)
        if not lacks_room or job.is_broken or (job.seated and not is_owed_pods(job)):
            alike.patience = None
            if holder and self._pending.class_of(holder.job) is alike:
                self._dirty[alike.line] = None
            return
        alike.patience = self._patience(job)
        if (due := _due(job, alike.patience, now)) > now:
            self._due.set(alike.line, due)
        elif not (holder and (is_behind or holder.job is job)):
            self._dirty[alike.line] = None

    def has_waited_enough(self, job: Job, now: float) -> bool:
        return _due(job, self._patience(job), now) <= now

    def _patience(self, job: Job) -> float:
        patience: float | None = self._hooks.ask.job_patience(job)
        return self._wait if patience is None else patience

    def give_up(self, job: Job) -> None:
        """Pass over a job that waiting cannot help, until the nodes, the queues or the services change.

        Its `minResources` are no longer kept from the jobs that wait for admission.
        """
        if alike := self._pending.class_of(job):
            self._note_cluster()
            alike.given_up_for = self._cluster_key
            self._given_up[alike.line] = self._given_up.get(alike.line, 0) + 1
            self._dirty[alike.line] = None
            if job.admitted and job.min_resources and not alike.verdict.waits_in_vain:
                alike.verdict.set_waits_in_vain()
                for member in alike.members:
                    self._cluster.announce(member.job)
                self._cluster.note_admission(job)

    def look_again(self, job: Job) -> None:
        if alike := self._pending.class_of(job):
            self._dirty[alike.line] = None

    def begin_cycle(self, now: float) -> None:
        if self._due:
            self._dirty.update(dict.fromkeys(self._due.pop_due(now)))
        if self._given_up:
            self._planner.timeline.update(now)
            self._note_cluster()
            self._dirty.update({line: None for line, count in self._given_up.items() if count >= _GIVEN_UP_PER_CYCLE})
            self._given_up = {line: 0 for line in self._given_up if line}

    def update(self, now: float) -> None:
        lines = self._dirty | self._pending.take_vacated()
        self._dirty.clear()
        for line in lines:
            holder = self._first_in(line, now)
            line.holder = holder.job if holder else None
            if holder:
                self.by_line[line] = holder
            else:
                self.by_line.pop(line, None)

    def _note_cluster(self) -> None:
        key = self._planner.outlook_key(), self._cluster.queue_edits
        if key != self._cluster_key:
            self._cluster_key = key
            self._dirty.update(dict.fromkeys(self._given_up))
            self._given_up.clear()

    def _first_in(self, line: Line, now: float) -> Holder | None:
        if self._given_up.get(line, 0) >= _GIVEN_UP_PER_CYCLE:
            return None
        present = self.by_line.get(line)
        # A job that has changed is in a new class, and keeps its reservation until it has had a turn there.
        untried = self._pending.class_of(present.job) if present and not present.job.verdict.reason else None
        for alike in self._pending.in_order(line):
            if alike.given_up_for is not None and alike.given_up_for == self._cluster_key:
                continue
            if present and alike is untried and alike.patience is None and self._may_hold(present.job, now):
                return present
            for member in alike.members if alike.patience is not None else ():
                job = member.job
                due = max(_due(job, alike.patience or 0.0, now), self._planner.lapses.paused_until(job))
                if due <= now and self._may_hold(job, now):
                    return present if present and present.job is job else Holder(job, due)
                if due > now:
                    self._due.set(line, due)
                    if not (job.waiting_since or self._planner.lapses.paused_until(job)):
                        break  # The other members are younger.
        return None

    def _may_hold(self, job: Job, now: float) -> bool:
        waits = self._cluster.is_attached(job) and not (job.problem or job.is_broken)
        if not waits or self._planner.lapses.paused_until(job) > now:
            return False
        return not job.admitted or (is_owed_pods(job) if job.seated else bool(job.pending))


def _due(job: Job, patience: float, now: float) -> float:
    return min(max(job.created, job.waiting_since), now) + patience
