"""Adds up what each account's pods hold over time, in a lasting state.

An account's total is brought up to date, and saved, only when what it holds changes. What is stored and the pods that
still run thus tell the whole story, and a new scheduler misses only the pods that ended after the last write.
"""

from collections.abc import Callable, Collection, Mapping

import msgspec

from pumice.api import Job, Resources, Session, State, Task, hookimpl, total_of
from pumice_plugins.accounts import Account

Amounts = Mapping[str, float]
_SWEEP_SECONDS = 600
_MOST_ACCOUNTS = 1200
"""So many fit into a state, with long names and four resources each."""


class Reading(msgspec.Struct, array_like=True):
    """An account's total, and the time up to which it is worked out."""

    at: float = 0.0
    total: dict[str, float] = {}


class Meter:
    """Base class of a plugin that needs past usage. A subclass says who is charged, and how usage adds up."""

    def __init__(self, accounts_of: Callable[[Job], list[Account]], keep_for: float) -> None:
        """An account that has held nothing for `keep_for` seconds is forgotten."""
        self._state = State("usage", dict[str, Reading], version=1)
        self._accounts_of, self._keep_for = accounts_of, keep_for
        self._readings: dict[str, Reading] | None = None
        """The state's value, once this scheduler leads."""
        self._held: dict[str, Resources] = {}
        self._charged: dict[Job, tuple[list[Account], Resources]] = {}
        self._changed: dict[Job, None] = {}
        self._queue_edits, self._sweep_at = -1, 0.0

    def accrue(self, total: Amounts, held: Resources, since: float, now: float) -> dict[str, float]:
        """A total as of `since`, brought up to `now` while `held` was in use. It must be linear in both amounts."""
        raise NotImplementedError

    @property
    def charged_jobs(self) -> Collection[Job]:
        """The jobs that hold anything."""
        return self._charged

    def total(self, account: Account, now: float) -> dict[str, float]:
        return self._total(str(account), now)

    def held(self, session: Session, account: Account) -> Resources:
        self.update_meter(session)
        return self._held.get(str(account), {})

    @hookimpl
    def task_counted(self, task: Task) -> None:
        if task.job and self._readings is not None:
            self._changed[task.job] = None

    @hookimpl(specname="session_open")
    def open_meter(self, session: Session) -> None:
        if self._readings is not self._state.value or self._queue_edits != session.queue_edits:
            self._count_afresh(session)
        self.update_meter(session)
        if session.now >= self._sweep_at:
            self._sweep_at = session.now + _SWEEP_SECONDS
            self._sweep(session.now)

    @hookimpl(specname="session_close")
    def update_meter(self, session: Session) -> None:
        for job in self._changed:
            self._charge(job, session.now)
        self._changed.clear()

    def _sweep(self, now: float) -> None:
        """Forget the idle accounts that are too old to matter, and the oldest of too many."""
        readings = self._state.value
        for at, key in sorted((reading.at, key) for key, reading in readings.items() if key not in self._held):
            if at + self._keep_for < now or len(readings) > _MOST_ACCOUNTS:
                del readings[key]
                self._state.save()

    def _total(self, key: str, now: float) -> dict[str, float]:
        reading = self._state.value.get(key) or Reading(now)
        return self.accrue(reading.total, self._held.get(key, {}), min(reading.at, now), now)

    def _record(self, key: str, total: Amounts, now: float) -> None:
        self._state.value[key] = Reading(now, {name: float(f"{amount:.9g}") for name, amount in total.items()})
        self._state.save()

    def _charge(self, job: Job, now: float) -> None:
        """From now on, the job's accounts pay for what it holds now."""
        holds = {name: amount for name, amount in job.allocated.items() if amount}
        old, new = self._charged.pop(job, ([], {})), (self._accounts_of(job) if holds else [], holds)
        if holds:
            self._charged[job] = new
        for (accounts, amounts), sign in ((old, -1), (new, 1)) if old != new else ():
            for key in map(str, accounts):
                self._record(key, self._total(key, now), now)
                held = total_of((self._held.pop(key, {}), {name: sign * n for name, n in amounts.items()}))
                if any(held.values()):
                    self._held[key] = held

    def _count_afresh(self, session: Session) -> None:
        """Charge the running pods for the time that the readings lack."""
        now = session.now
        if self._readings is self._state.value:
            for key in self._held:
                self._record(key, self._total(key, now), now)
        self._readings, self._queue_edits = self._state.value, session.queue_edits
        self._held, self._charged = {}, {}
        totals: dict[str, dict[str, float]] = {}
        running = [job for job in session.jobs.values() if job.seated]
        for job in running:
            for key in map(str, self._accounts_of(job)):
                total, at = totals.setdefault(key, self._total(key, now)), self._readings.get(key, Reading()).at
                for task in (task for task in job.tasks.values() if task.state.stays):
                    since = min(max(at, task.started_at or now), now)
                    for name, amount in self.accrue({}, task.request, since, now).items():
                        total[name] = total.get(name, 0) + amount
        for key, total in totals.items():
            self._record(key, total, now)
        for job in running:
            self._charge(job, now)
