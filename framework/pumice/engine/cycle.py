"""Runs a conf's actions, whenever that could change anything."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import TypeVarTuple

from pumice.engine.parts import Parts
from pumice.eviction.loop_guards import PodLoopGuard
from pumice.hooks.conf import BuiltIn
from pumice.hooks.faults import PLUGIN_FAILED
from pumice.manifests.kinds import POD_GROUP, QUEUE, WORKLOAD, Object
from pumice.manifests.store import Changes, Store
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.queue import ROOT
from pumice.model.reasons import DEPARTURE, watched_by
from pumice.model.records import LET_GO, SessionRan
from pumice.model.task import Task
from pumice.model.timers import backoff, earliest
from pumice.session.clock import Alarm, PluginTimer
from pumice.session.lines import EquivalenceClass
from pumice.session.outbox import Outbox
from pumice.session.share_limits import ask_for_share_limits

_Args = TypeVarTuple("_Args")
_REVIEW = "review"


class Cycles:
    """The scheduling cycles under one conf. A cycle starts on an event or a timer, never on a period."""

    def __init__(
        self,
        parts: Parts,
        cluster: Cluster,
        store: Store,
        outbox: Outbox,
        loop_guard: PodLoopGuard,
        stopwatch: Callable[[], float],
        *,
        has_resumed: bool,
    ) -> None:
        self.parts = parts
        self.has_resumed = has_resumed
        """What an earlier process left behind has been taken up. The first cycle of a process does that."""
        self.retry_at: float | None = None
        """When to ask again after a plugin failed."""
        self._cluster = cluster
        self._store = store
        self._outbox = outbox
        self._loop_guard = loop_guard
        self._stopwatch = stopwatch
        self._action_names = [name for name, _ in parts.actions]
        self._bad_cycles = 0
        self._is_first = True
        self._queue_edits = cluster.queue_edits

    def open(self) -> None:
        """Put this conf's plugins in charge."""
        self._cluster.change_plugins([impl.call for impl in self.parts.hooks.of["task_counted"]])
        self.parts.devices.open()

    def close(self) -> None:
        for feed in self.parts.pending.feeds:
            self._cluster.drop_feed(feed)
        self.parts.hooks.close()

    def tell(self, changes: Changes, now: float) -> None:
        """Tell the plugins of changes to objects that they watch, and have the jobs that they refused tried again."""
        hooks = self.parts.hooks
        self.parts.clock.now = now
        for kind, plugins in hooks.watchers.items():
            if not (changed := changes.get(kind)):
                continue
            for key, old in changed.items():
                new = self._store.get(kind, key)
                if old or new:
                    hooks.ask.object_changed(kind, old, new)
            for plugin in plugins:
                self.parts.ranking.clear_filters_of(plugin)
                self._cluster.wake(watched_by(plugin))
        if self._cluster.devices.stale:
            faults = self.parts.faults.count
            self.parts.devices.read_stale()
            if self.parts.faults.count != faults:
                self.retry_at = earliest(self.retry_at, now + 1.0)

    def next_time(self) -> float | None:
        parts = self.parts
        return earliest(
            parts.clock.alarms.next_time(),
            parts.pending.timers.next_time(),
            parts.partial_gangs.timers.next_time(),
            parts.claims.next_expiry(),
        )

    def has_work(self) -> bool:
        pending = self.parts.pending
        return bool(pending.changed or pending.awake or self._cluster.topics or not self.has_resumed)

    def is_due(self, now: float) -> bool:
        return self.has_work() or ((time := earliest(self.next_time(), self.retry_at)) is not None and time <= now)

    def run(self, now: float) -> list[Task]:
        """One cycle. Returns the tasks to bind."""
        parts, started = self.parts, self._stopwatch()
        faults_before = parts.faults.count
        parts.clock.now = now
        self._prepare(now)
        seconds = dict.fromkeys(self._action_names, 0.0)
        complete = self._run_actions(seconds)
        self._guarded(_REVIEW, parts.reservations.end_cycle)
        parts.turns.announce_reasons(complete=complete)
        parts.pending.end_cycle(complete=complete)
        if complete and not parts.pending.awake:
            self._guarded(LET_GO, parts.broken_gangs.run)
        binds = parts.starts.finish_cycle()
        parts.hooks.ask.session_close()
        self._warn_of_faults()
        self._bad_cycles = self._bad_cycles + 1 if parts.faults.count != faults_before else 0
        if self._bad_cycles:
            self.retry_at = earliest(self.retry_at, now + backoff(self._bad_cycles, 1.0, 30.0))
        self._outbox.records.append(SessionRan(self._stopwatch() - started, seconds, parts.hooks.end_cycle()))
        return binds

    def _prepare(self, now: float) -> None:
        """Ring the alarms, see to claims and half-bound gangs, and wake the jobs that are worth a turn."""
        parts, cluster = self.parts, self._cluster
        alarms, timed_out = parts.clock.alarms.pop_due(now), parts.pending.timers.pop_due(now)
        self._loop_guard.begin_cycle(now, on_timer=_is_on_a_plugins_timer(alarms, timed_out))
        if self.retry_at is not None and self.retry_at <= now:
            self.retry_at = None
            alarms.append(Alarm.REFRESH)
            parts.devices.retry_failed()
        if Alarm.REFRESH in alarms:
            parts.session.refresh()
        if parts.hooks.of["share_limits"] or cluster.share_limits:
            cluster.set_share_limits(ask_for_share_limits(parts.hooks))
        if self._queue_edits != cluster.queue_edits:
            self._queue_edits = cluster.queue_edits
            parts.ranking.clear()
            cluster.wake()
        if Alarm.CLAIMS in alarms:
            cluster.wake(DEPARTURE)
        if parts.hooks.of["pool_sizes"] or cluster.nodes.pools:
            parts.pool_sizes.update()
        if self._loop_guard.note_input(cluster.take_input_changes()):
            cluster.wake()
        parts.hooks.open_session()
        cluster.forget_demand_changes()

        parts.ranking.note_topics(cluster.topics)
        if not self.has_resumed:
            self.has_resumed = True
            self._guarded("resume", partial(parts.resume.run, now))
        self._review()
        parts.nominations.wake_outranking_jobs()
        parts.pending.wake(cluster.begin_cycle(), timed_out)
        if self._is_first:
            self._is_first = False
            self._guarded(_REVIEW, partial(parts.standing.restore, now))

    def _review(self) -> None:
        """Look at what earlier cycles have left unfinished."""
        parts = self.parts
        self._cluster.caller.enter(_REVIEW)
        parts.turns.unfinished = None
        self._review_part(parts.topologies.review)
        self._review_part(parts.partial_gangs.review, self._to_review())
        changed = self._to_review()
        self._review_part(parts.broken_gangs.review, changed)
        self._review_part(parts.claims.review, set(self._cluster.topics), changed)
        if self._cluster.move_holds or parts.returns.stored.value:
            self._review_part(parts.returns.review)
        self._review_part(parts.reservations.review, changed)
        self._review_part(parts.followers.review, changed)
        self._end_trials()
        self._cluster.caller.leave()
        parts.hopeless.run()

    def _review_part(self, review: Callable[[*_Args], None], *args: *_Args) -> None:
        """The next part runs even if this one fails."""
        try:
            review(*args)
        except (Exception, SystemExit) as error:
            self._report(_REVIEW, error, is_own=True)
            self._end_trials()

    def _to_review(self) -> list[Job]:
        """The jobs that have changed. A Workload that never had pods or a reservation concerns admission alone."""
        known = self.parts.reservations.known_gangs
        return [job for job in self.parts.pending.changed if job.has_had_tasks or not job.workload or job in known]

    def _run_actions(self, seconds: dict[str, float]) -> bool:
        """Run the actions in order, adding up their time. Returns False if the cycle has to end early."""
        parts = self.parts
        evictions, complete = parts.evictor.count, True
        for index, (name, action) in enumerate(parts.actions):
            is_own = isinstance(action, BuiltIn)
            if index and isinstance(action, BuiltIn) and action.only_gives_turns and self._nobody_waits():
                continue
            began = self._stopwatch()
            turn_failed = self._guarded(name, partial(action.run, parts.session), is_own=is_own)
            seconds[name] += self._stopwatch() - began
            parts.pending.reclassify()
            if index == 0:
                parts.pending.late.clear()
            if parts.evictor.count != evictions:
                return False  # What is left of the freed room belongs to whoever is first in line, asleep or not.
            if turn_failed:
                # The jobs behind get their turns in the next cycle, which begins at once. A later action must not
                # take their room meanwhile, but it does not wait for a plugin's action, which may fail for every job.
                complete = False
                if is_own:
                    break
        return complete

    def _nobody_waits(self) -> bool:
        """Valid once an action has run, after which the jobs that changed have been classified."""
        return not (self.parts.pending.classes() or self.parts.reservations.of)

    def _guarded(self, name: str, run: Callable[[], None], *, is_own: bool = True) -> bool:
        """Run an action, or a part of the cycle, so that a failure leaves nothing on trial.

        Returns whether it failed in a job's turn. That job then sits this action out for a while.
        """
        self._cluster.caller.enter(name)
        self.parts.turns.unfinished = None
        try:
            run()
            return False
        except (Exception, SystemExit) as error:
            return self._report(name, error, is_own=is_own)
        finally:
            self._end_trials()
            self._cluster.caller.leave()

    def _report(self, name: str, error: BaseException, *, is_own: bool) -> bool:
        """Returns whether the failure came in a job's turn."""
        parts, failures = self.parts, self._cluster.failures
        job = parts.turns.unfinished
        if is_own:
            retry_at = failures.report(name, job.key if job else "", error, job)
            if not job:
                self.retry_at = earliest(self.retry_at, retry_at)
        else:
            parts.faults.job_in_turn = job
            reason = parts.faults.report(name, "run", error)
            parts.faults.job_in_turn = None
            if job:
                failures.pause(name, job.key, reason.message)
        if job:
            job.try_alone()
            self._cluster.touch(job)
        return job is not None

    def _end_trials(self) -> None:
        parts = self.parts
        parts.statements.close_all()
        parts.in_turn.end()
        parts.pools.clear()
        parts.nominations.end()
        parts.followers.end()

    def _warn_of_faults(self) -> None:
        faults = self.parts.faults
        for job, message in faults.to_warn:
            if about := (object_of(job, self._store) if job else None) or self._store.get(QUEUE, ROOT):
                self.parts.session.warn(about, PLUGIN_FAILED, message)
        faults.to_warn.clear()


def object_of(job: Job, store: Store) -> Object | None:
    """What gets a job's events: its PodGroup or Workload, or else one of its pods."""
    own = store.get(WORKLOAD if job.workload else POD_GROUP, job.key)
    return own or next((task.pod for task in job.tasks.values()), None)


def _is_on_a_plugins_timer(alarms: list[Hashable], timed_out: list[EquivalenceClass]) -> bool:
    """Whether a `session.wake_at` has come, or the `retry_after` with which a plugin refused a job."""
    if not (alarms or timed_out):
        return False
    reasons = (alike.verdict.reason for alike in timed_out)
    return any(isinstance(alarm, PluginTimer) or alarm is Alarm.REFRESH for alarm in alarms) or any(
        reason and reason.plugin and reason.retry_after is not None for reason in reasons
    )
