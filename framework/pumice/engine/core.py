"""Events and the time go in; writes and the next wake-up come out. No I/O, no clock, one thread at a time.

A driver lists and watches `engine.kinds` into `engine.store`, and calls `step` once every kind has been listed
(or found absent), then whenever the store changed, a write finished or `wake_at` has come. It carries out each
write and reports it to `finished`, exactly once.
"""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from pumice.controllers import integrations, kueue, provisioning, status, volcano
from pumice.controllers.base import Context, Controller
from pumice.controllers.binds import Binds
from pumice.controllers.claim_records import ClaimRecords
from pumice.controllers.evictions import Evictions
from pumice.controllers.runner import Runner
from pumice.engine.cycle import Cycles, object_of
from pumice.engine.parts import Parts
from pumice.engine.plugin_data import Feeds, States
from pumice.engine.story import Stories
from pumice.engine.view import EngineView
from pumice.eviction.loop_guards import PodLoopGuard
from pumice.hooks.conf import Conf
from pumice.manifests.intake.all import Intake
from pumice.manifests.kinds import POD_GROUP, Kind
from pumice.manifests.store import Changes, Store
from pumice.manifests.writes import Event, Outcome, Write
from pumice.model.cluster import Cluster
from pumice.model.failures import INTERNAL_ERROR
from pumice.model.job import Job
from pumice.model.records import LoopStopped, PluginFailed, Record
from pumice.model.timers import earliest
from pumice.options import Options
from pumice.session.outbox import Outbox


@dataclass
class Step:
    """What one step of the engine asks its driver to do."""

    writes: list[Write] = field(default_factory=list)
    """Binds, evictions and controllers' work, to be sent first. They are independent of each other."""
    reports: list[Write] = field(default_factory=list)
    """Status writes, to be sent when no other write waits."""
    events: list[Event] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    wake_at: float | None = None
    """When to step again if nothing else happens; `now` if there is more to do at once."""
    reports_left: bool = False
    """More status is out of date than `max_reports` allowed; step again when there is room for it."""
    retry_at: float | None = None
    """The part of `wake_at` that only asks a failed plugin again. A simulation need not wait for it."""


class Engine:
    """The scheduler and its controllers, as a state machine that both `pumice run` and the simulator drive."""

    def __init__(self, conf: Conf, options: Options, stopwatch: Callable[[], float] = lambda: 0.0) -> None:
        """`stopwatch` only measures how long cycles and plugins take; no decision depends on it."""
        self.cluster = Cluster()
        self.store = Store(self.cluster.failures)
        self.options = options
        self.kinds: tuple[Kind, ...] = ()
        """What to watch. It may change when the conf reloads."""
        self._stopwatch = stopwatch
        self._outbox = Outbox()
        self.states = States(self._outbox.records)
        self._stories = Stories(self.cluster)
        self._loop_guard = PodLoopGuard(self._outbox.records)
        self._intake = Intake(self.store, self.cluster, options)
        self._context = Context(self.store, self.cluster, options, conf)
        self._binds, self._claims = Binds(self._context), ClaimRecords(self._context)
        own: list[Controller[Any]] = [self._binds, self._claims, Evictions(self._context)]
        self._own_runners = [Runner(controller) for controller in own]
        self._own_listeners = _by_kind(self._own_runners)
        self._senders: dict[Write, tuple[Runner[Any], Hashable]] = {}
        self._plugin_writes: dict[Write, str] = {}
        """Those that are under way, each with the plugin or action that made it."""
        self._events: list[Event] = []
        self._replay = False
        self._leads = False
        self._observed = True
        self._cycles = self._make_cycles(conf, has_resumed=False)
        self._adopt(conf)

    @property
    def conf(self) -> Conf:
        return self._context.conf

    @property
    def view(self) -> EngineView:
        return EngineView(self.cluster, self._cycles.parts, self._stories)

    @property
    def controllers(self) -> list[Controller[Any]]:
        return [runner.controller for runner in self._runners]

    def reconfigure(self, conf: Conf) -> None:
        """Use another conf from the next step on. If its plugins cannot be made, nothing changes."""
        integrations.scope(self.store, conf, self.options)
        cycles = self._make_cycles(conf, has_resumed=self._cycles.has_resumed)
        self._cycles.close()
        self._cycles, self._replay = cycles, True
        self._adopt(conf)

    def set_horizon(self, time: float) -> None:
        """Let no CronJob start more than its first Job after this time, so that a simulation can come to rest."""
        self._context.horizon = time

    def try_again(self) -> None:
        """Give every waiting job a turn in the next step, so that the numbers in its reason are the present ones."""
        self.cluster.wake()
        self.cluster.ledger.retry(self.cluster.ledger.queues.values())

    def close(self) -> None:
        self._cycles.close()

    def sync(self, now: float) -> None:
        """Bring the model up to date and decide nothing, as a standby does."""
        self.cluster.failures.set_time(now)
        changes = self.store.take_changes()
        self._intake.apply(changes, now)
        self._tell(self._own_listeners, changes)
        if self._replay:
            self._replay = False
            for kind in self.kinds:
                changes[kind] = {**changes.get(kind, {}), **dict.fromkeys(self.store.all(kind))}
        self._cycles.tell(changes, now)
        self._tell(self._listeners, changes)
        if not self._leads:
            self.cluster.forget_gone_jobs()
            self.cluster.failures.take()
            self._intake.events.clear()

    def step(self, now: float, max_reports: float = math.inf, *, observed: bool = True) -> Step:
        """Bring the model up to date, run a cycle if anything could start, and reconcile.

        Unless the cluster is `observed`, status that only informs people is left for the next step at which it is.
        """
        self._leads = True
        self.sync(now)
        outbox, step = self._outbox, Step()
        if self.feeds.next_expiry is not None:
            self.feeds.drop_stale(now)
        if self._cycles.is_due(now):
            self._binds.decided += self._cycles.run(now)
        for source in (self._events, self._intake.events, outbox.events):
            step.events += source
            source.clear()
        if observed and not self._observed:
            for runner in self._runners:
                runner.catch_up()
        self._observed = observed
        controllers_at = self._reconcile(step, now, max_reports)
        if outbox.writes:  # They go first, but `bind_annotations` has only just made its own.
            step.writes[:0] = [write for write in outbox.writes if write not in self._plugin_writes]
            self._plugin_writes.update(outbox.writes)
            outbox.writes.clear()
        step.records = list(outbox.records)
        outbox.records.clear()
        for failed, about in self.cluster.failures.take():
            step.records.append(failed)
            if obj := object_of(about, self.store) if isinstance(about, Job) else about:
                message = f"Pumice failed on it in {failed.stage}: {failed.message}"
                step.events.append(Event(obj, INTERNAL_ERROR, message, warning=True))
        self._stories.update(step.records, now)
        for record in step.records:
            if isinstance(record, LoopStopped) and (group := self.store.get(POD_GROUP, record.job)):
                message = f"evicted {record.evictions} times with no change of input; it is now left alone"
                step.events.append(Event(group, "EvictionLoop", message, warning=True))
        timers_at = earliest(self._cycles.next_time(), self._intake.next_time(), controllers_at, self.feeds.next_expiry)
        step.wake_at = now if self._cycles.has_work() else timers_at
        retry_at = self._cycles.retry_at
        if retry_at is not None and (step.wake_at is None or retry_at < step.wake_at):
            step.wake_at = step.retry_at = retry_at
        return step

    def last_step(self, now: float) -> Step:
        """Decide nothing more, but send the binds that were waiting for another try, so that their gangs end whole."""
        self.sync(now)
        return Step(writes=self._binds.retries())

    def finished(self, write: Write, outcome: Outcome, now: float) -> None:
        """Hear how a write ended."""
        if outcome.ok and outcome.obj and write.verb in ("create", "patch"):
            self.store.written(write.kind, outcome.obj)
        if sender := self._senders.pop(write, None):
            runner, key = sender
            self._events += runner.finished(key, write, outcome, now)
        elif outcome.ok:
            self._events += write.events
        if (plugin := self._plugin_writes.pop(write, None)) is not None and not outcome.ok:
            answer = f"{outcome.status} {outcome.message[:300]}".strip() if outcome.status else "no answer"
            what = f"{write.verb} {write.kind.name} {'/'.join(filter(None, (write.namespace, write.name)))}"
            self._outbox.records.append(PluginFailed(plugin, "write", f"could not {what}: {answer}"))

    def _make_cycles(self, conf: Conf, *, has_resumed: bool) -> Cycles:
        lasting = self.cluster, self.store, self._outbox, self._loop_guard, self._stopwatch
        return Cycles(Parts(conf, *lasting, tuple(self._intake.kinds)), *lasting, has_resumed=has_resumed)

    def _adopt(self, conf: Conf) -> None:
        context, wanted = self._context, self.options.controllers
        context.conf = conf
        self.cluster.keep_feeds(self._claims.feed, self._stories.feed, *self._cycles.parts.pending.feeds)
        self._cycles.open()
        parts = self._cycles.parts
        self._binds.annotations = parts.devices.annotations if parts.hooks.of["bind_annotations"] else None
        self._binds.annotated_resources = parts.devices.annotated_resources()
        self.feeds = Feeds(parts.feeds, parts.session.refresh)
        self.states.adopt(parts.states, parts.session.refresh)
        if self._intake.kueue:
            self._intake.kueue.configure(
                conf.action_args("enqueue"), integrations.scope(self.store, conf, self.options)
            )
        controllers = [
            *(volcano.controllers(context) if "volcano" in wanted else ()),
            *(kueue.controllers(context) if "kueue" in wanted else ()),
            *(provisioning.controllers(context) if "kueue" in wanted else ()),
            *(integrations.controllers(context) if "kueue" in wanted else ()),
            *status.controllers(context),
        ]
        self._runners: list[Runner[Any]] = [*self._own_runners, *map(Runner, controllers)]
        self._listeners = _by_kind(self._runners[len(self._own_runners) :])
        for job in (*self.cluster.jobs.values(), *self.cluster.ledger.jobs.values()):
            self.cluster.announce(job)
        watched = (kind for controller in controllers for kind in controller.kinds)
        self.kinds = tuple(dict.fromkeys((*self._intake.kinds, *self._cycles.parts.hooks.watchers, *watched)))

    def _tell(self, listeners: dict[Kind, list[Runner[Any]]], changes: Changes) -> None:
        for kind, changed in changes.items():
            objects = self.store.all(kind)
            for runner in listeners.get(kind, ()):
                runner.hear(kind, changed, objects)

    def _reconcile(self, step: Step, now: float, max_reports: float) -> float | None:
        """Returns the time of the controllers' next timer."""
        wake_at = None
        for runner in self._runners:
            if runner.follows_model:
                runner.notice()
            if not runner.is_idle:
                reports = runner.controller.reports
                if reports and not self._observed:
                    runner.defer()
                outbox = step.reports if reports else step.writes
                for key, write in runner.run(now, step.events, max_reports - len(outbox) if reports else math.inf):
                    self._senders[write] = runner, key
                    outbox.append(write)
                step.reports_left |= reports and runner.has_work
                if not runner.is_idle:
                    wake_at = earliest(wake_at, runner.timers.next_time())
        return wake_at


def _by_kind(runners: Iterable[Runner[Any]]) -> dict[Kind, list[Runner[Any]]]:
    listeners: dict[Kind, list[Runner[Any]]] = {}
    for runner in runners:
        for kind in dict.fromkeys(runner.controller.kinds):
            listeners.setdefault(kind, []).append(runner)
    return listeners
