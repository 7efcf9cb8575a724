"""Bounds the time for which a reservation keeps room idle behind pods whose ends are unknown or overrun.

A reservation that has come no nearer for two hours lapses, and other jobs may have its room. It returns as soon as one
of the pods that outlasted it ends, and then holds for twice as long, so that a gang starts however long jobs run. If
none ends, it returns after a pause and goes around those pods; where there is no way around, it stays away.
"""

import math
from collections.abc import Container
from dataclasses import dataclass, field
from functools import partial

from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.task import Task
from pumice.reservations.reservation import Plan, still_runs

FIRST_HOLD = 7200.0
"""Seconds for which a gang's first reservation may keep room idle without coming nearer."""


@dataclass
class _Wait:
    """One gang's history of reservations."""

    hold: float = FIRST_HOLD
    since: float = math.inf
    """From when room counts as idle in vain."""
    fewest: float = math.inf
    """The fewest pods that it has had to wait for. It comes nearer when that falls."""
    stopped_at: float | None = None
    """Since when the gang has had no plan, so that no room was idle for it."""
    paused_until: float = 0.0
    outlasting: set[Task | Job] = field(default_factory=set)
    """What it was waiting for when it lapsed."""


class Lapses:
    """Says when each gang's reservation lapses, and when it returns."""

    def __init__(self, cluster: Cluster) -> None:
        self.returns = 0
        """Moves when a gang may wait again for what had outlasted it."""
        self._cluster = cluster
        self._waits: dict[Job, _Wait] = {}
        self._lapsed: dict[Job, _Wait] = {}

    @property
    def gangs(self) -> Container[Job]:
        """Those that it has yet to `forget`."""
        return self._waits

    def note_plan(self, job: Job, plan: Plan, now: float) -> None:
        """Start, restart or go on counting the time until the gang's reservation lapses."""
        wait = self._waits.get(job) or self._waits.setdefault(job, _Wait())
        if wait.stopped_at is not None:
            wait.since += max(now - max(wait.stopped_at, wait.since), 0.0)
            wait.stopped_at = None
        if not plan.keeps_idle:
            wait.since = math.inf
            return
        if len(plan.awaited) < wait.fewest or wait.since == math.inf:
            wait.since, wait.fewest = now, min(wait.fewest, len(plan.awaited))
        wait.since = max(wait.since, plan.start)

    def stop_counting(self, job: Job, now: float) -> None:
        """The time until the gang's next plan does not count, as when another gang has its queue's reservation."""
        if (wait := self._waits.get(job)) and wait.stopped_at is None:
            wait.stopped_at = now

    def lapses_at(self, job: Job) -> float:
        wait = self._waits.get(job)
        return wait.since + wait.hold if wait and wait.stopped_at is None else math.inf

    def lapse(self, job: Job, plan: Plan, now: float) -> None:
        wait = self._lapsed[job] = self._waits[job]
        wait.outlasting.update(plan.awaited)
        wait.since, wait.fewest, wait.paused_until = math.inf, math.inf, now + wait.hold

    def pause(self, job: Job, until: float) -> None:
        """Give the gang no reservation until then."""
        wait = self._lapsed[job] = self._waits.setdefault(job, _Wait())
        wait.since, wait.paused_until = math.inf, until

    def paused_until(self, job: Job) -> float:
        return self._lapsed[job].paused_until if job in self._lapsed else 0.0

    def outlasting(self, job: Job) -> set[Task | Job]:
        """What the gang's reservation is not to wait for.

        A gang that has only begun learns from those that have lapsed. Otherwise one after another would keep the same
        room idle for its two hours.
        """
        if job in self._lapsed:
            return self._lapsed[job].outlasting
        wait = self._waits.get(job)
        has_begun = wait is not None and (wait.since < math.inf or wait.hold > FIRST_HOLD)
        return set() if has_begun else {each for other in self._lapsed.values() for each in other.outlasting}

    def take_returned(self) -> list[Job]:
        """The gangs that may reserve again because something that had outlasted them has ended."""
        if not self._lapsed:
            return []
        runs = partial(still_runs, self._cluster)
        returned = [job for job, wait in self._lapsed.items() if not all(map(runs, wait.outlasting))]
        for job in returned:
            self._waits[job] = _Wait(2 * self._lapsed.pop(job).hold)
        self.returns += len(returned)
        return returned

    def forget(self, job: Job) -> None:
        """The gang waits no longer."""
        if self._waits.pop(job, None) and self._lapsed.pop(job, None):
            self.returns += 1
