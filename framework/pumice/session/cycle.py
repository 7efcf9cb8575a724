"""Runs a conf's actions over a session, whenever that could change anything."""

from collections.abc import Callable
from typing import Any

from pumice.hooks.conf import Conf
from pumice.hooks.dispatch import create
from pumice.hooks.guard import PLUGIN_FAILED
from pumice.manifests.kinds import POD_GROUP, QUEUE, Kind
from pumice.manifests.store import Changes, Store
from pumice.model.cluster import Cluster
from pumice.model.queue import ROOT
from pumice.model.reasons import DEPARTURE
from pumice.model.records import SessionRan
from pumice.model.task import Task
from pumice.model.timers import backoff, earliest
from pumice.session.history import History
from pumice.session.session import Session


class Cycles:
    def __init__(
        self, conf: Conf, cluster: Cluster, store: Store, history: History, stopwatch: Callable[[], float]
    ) -> None:
        self.session = session = Session(conf, cluster, store, history, stopwatch)
        self.actions: list[tuple[str, Any]] = [(entry.name, create(entry, "action")) for entry in conf.actions]
        session._actions = [action for _, action in self.actions]
        plugins = session._hooks.plugins.values()
        self.watches: tuple[Kind, ...] = tuple(
            dict.fromkeys(kind for plugin in plugins for kind in getattr(plugin, "watches", ()))
        )
        self.retry_at: float | None = None
        """When to ask again after a plugin failed."""
        self.once: list[Callable[[Session], None]] = []
        """What to run at the start of the next cycle."""
        self._cluster = cluster
        self._stopwatch = stopwatch
        self._bad_cycles = 0
        self._queue_edits = cluster.queue_edits

    def open(self) -> None:
        listens = self.session._hooks.of["task_counted"]
        self._cluster.on_count[:] = [self.session._count] if listens else []
        self._cluster.demand_changed.update(dict.fromkeys(self._cluster.queues.values()))
        self._cluster.wake()

    def inherit(self, earlier: "Cycles") -> None:
        self.once = earlier.once

    def close(self) -> None:
        self._cluster.drop_feed(self.session._lineup.changed)
        for name, plugin in self.session._hooks.plugins.items():
            try:
                getattr(plugin, "close", lambda: None)()
            except Exception as error:
                self.session._hooks.report(name, "close", error)

    def tell(self, changes: Changes, now: float) -> None:
        session = self.session
        session.now = now
        for kind in self.watches:
            for key, old in changes.get(kind, {}).items():
                new = session._store.get(kind, key)
                if old or new:
                    session._hooks.tell("object_changed", kind, old, new)

    def next_time(self) -> float | None:
        session = self.session
        timers = session._alarms, session._lineup.timers, session._partial.timers
        expiries = [job.claim.expires for job in session._claims.holders if job.claim]
        return earliest(*(each.next_time() for each in timers), *expiries)

    def has_news(self) -> bool:
        lineup, cluster = self.session._lineup, self._cluster
        return bool(lineup.changed or lineup.awake or cluster.topics or self.once)

    def is_due(self, now: float) -> bool:
        return self.has_news() or any(time is not None and time <= now for time in (self.next_time(), self.retry_at))

    def run(self, now: float) -> list[Task]:
        """One cycle. Returns the tasks to bind."""
        session, started = self.session, self._stopwatch()
        faults, seconds = session._hooks.faults, dict.fromkeys((name for name, _ in self.actions), 0.0)
        session.now = now
        self._prepare(now)
        lineup = session._lineup
        complete = True
        session._decisions.evicted = False
        for index, (name, action) in enumerate(self.actions):
            session._action, began = name, self._stopwatch()
            self._guard(name, action.run)
            seconds[name] += self._stopwatch() - began
            lineup.refile()
            if index == 0:
                lineup.late.clear()
            if session._decisions.evicted:
                # What is left of the freed room belongs to whoever is first in line, asleep or not.
                complete = False
                break
        session._announce_reasons(complete)
        if complete:
            lineup.awake = dict.fromkeys(lane for lane in lineup.late if lane.jobs)
        lineup.late.clear()
        binds = session._decisions.finish()
        session._hooks.tell("session_close")
        self._warn_of_faults()
        self._bad_cycles = self._bad_cycles + 1 if session._hooks.faults != faults else 0
        if self._bad_cycles:
            self.retry_at = earliest(self.retry_at, now + backoff(self._bad_cycles, 1.0, 30.0))
        session._records.append(SessionRan(self._stopwatch() - started, seconds, session._hooks.end_cycle()))
        return binds

    def _prepare(self, now: float) -> None:
        session, cluster = self.session, self._cluster
        alarms = {name for name, _ in session._alarms.pop_due(now)}
        if self.retry_at is not None and self.retry_at <= now:
            self.retry_at = None
            alarms.add("refresh")
        if "refresh" in alarms or self._queue_edits != cluster.queue_edits:
            self._queue_edits = cluster.queue_edits
            session.refresh()
        if DEPARTURE in alarms:
            cluster.wake(DEPARTURE)
        if session._history.input_changed(cluster.input_changes):
            cluster.wake()
        cluster.input_changes.clear()
        session._hooks.tell("session_open")
        cluster.demand_changed.clear()

        while self.once:
            self._guard("resume", self.once.pop())
        self._guard("rollback", lambda _: session._partial.review(list(session._lineup.changed)))
        touched = set(session._lineup.changed)
        for job in session._lineup.changed:
            if job.claim:
                session._claims.holders[job] = None
            elif not job.pending:
                session._gathering.forget(job)
        session._action = "allocate"
        topics = cluster.topics
        self._guard("claims", lambda _: session._claims.review(set(topics), touched))
        session._gathering.review()
        cluster.cycle_topics, cluster.topics = topics, set()
        session._lineup.wake(topics, now)

    def _warn_of_faults(self) -> None:
        session = self.session
        for job, message in session._hooks.to_warn:
            about = session._store.get(QUEUE, ROOT)
            if job:
                about = session._store.get(POD_GROUP, job.key) or next((task.pod for task in job.tasks.values()), about)
            if about:
                session.warn(about, PLUGIN_FAILED, message)
        session._hooks.to_warn.clear()

    def _guard(self, name: str, run: Callable[[Session], None]) -> None:
        session = self.session
        try:
            run(session)
        except (Exception, SystemExit) as error:
            session._hooks.report(name, "run", error)
        finally:
            while session._open_statements:
                session._open_statements.pop().rollback()
            session._gathering.withhold_from(None)
