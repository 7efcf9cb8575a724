"""The engine's second driver: the in-memory API in place of a cluster, and a clock that jumps."""

import math
import time
from collections.abc import Callable, Iterable

from pumice.controllers.integrations import scope
from pumice.controllers.integrations.installed_kinds import job_kinds
from pumice.engine import Engine, EngineView, Step, StoryEntry
from pumice.hooks.conf import Conf
from pumice.manifests.job_kinds import JobKind
from pumice.manifests.kinds import CONFIG_MAP, NAMESPACE, POD, QUEUE, WORKLOAD, Kind, Object
from pumice.manifests.kueue.scope import Scope
from pumice.manifests.meta import key_of
from pumice.manifests.writes import Event, Outcome, Write
from pumice.model.job import Job
from pumice.model.records import Evicted, HandlingFailed, LoopStopped, PluginFailed, Record, SessionRan
from pumice.options import Options
from pumice.simulator.api import EPOCH, MemoryApi
from pumice.simulator.controllers import start_controllers
from pumice.simulator.controllers.base import SimulatedController
from pumice.simulator.controllers.kubelet import RunTimes
from pumice.simulator.controllers.operators import Operator
from pumice.simulator.evictions import EvictionCounter, append_eviction
from pumice.simulator.ignored_labels import ignored_labels
from pumice.simulator.job_index import JobIndex
from pumice.simulator.kubectl import Kubectl
from pumice.simulator.manifest import Manifest
from pumice.simulator.plugin_data import supply_feed, take_config_map, unknown_feeds
from pumice.simulator.results import JobResult, StepResult, describe
from pumice.simulator.status import holds_node
from pumice.simulator.timing import MAX_SECONDS
from pumice.simulator.validation import check_job
from pumice.simulator.watchdog import Watchdog
from pumice.webhooks.rules import Webhooks

DEFAULT = Options(scheduler_names=frozenset({"pumice", "volcano"}), controllers=frozenset({"volcano", "kueue"}))

_ROUTINE_WARNINGS = ("FailedScheduling", "Unschedulable", "PodGroupPending", "Evict", "InternalError")
"""Warning events that only say what the result says."""
_MOST_IDLE_WAKES = 20
"""After this many wake-ups in a row that change nothing, the clock skips ahead in growing strides."""
_HORIZON = 30 * 86400
"""Wake-ups that have changed nothing for this long never will."""


class Simulation:
    """A whole cluster in memory: the API, the real engine and the simulated controllers.

    Call `apply` with objects, then `settle` to let everything happen that follows from them.
    """

    def __init__(self, conf: Conf, options: Options = DEFAULT, *, now: float = EPOCH) -> None:
        self.conf = conf
        self.options = options
        self.api = MemoryApi(now)
        self.job_index = JobIndex(self.api)
        self.eviction_counter = EvictionCounter(self.api, self.job_index)
        self.records: list[Record] = []
        self.on_step: list[Callable[[Step], None]] = []
        """Called with each step of the engine, before its writes are carried out."""
        self.on_rest: list[Callable[[], None]] = []
        """Called whenever all is done for the present instant."""
        self.refuse: Callable[[Write], Outcome | None] | None = None
        """A write for which this gives an outcome is not carried out."""
        self._plays_webhooks = True
        self._kubectl = Kubectl(self.api, self.job_index.applied)
        self._watched: dict[tuple[str, str], list[Kind]] = {}
        """The kinds that the engine watches, by group and name. Several plugins may each declare one."""
        self._job_kinds: dict[Kind, JobKind] = {}
        self._reported_problems: dict[str, str] = {}
        self._warned_of_label: set[str] = set()
        self._stepped = False
        self._last_step = Step()
        self._until = math.inf
        self._plays_trace = False
        self.api.watchers.append(self._tell_engine)
        self.engine = Engine(conf, options, time.perf_counter)
        self._run_times = RunTimes(self.api)
        self._controllers = start_controllers(self.api, options, self._run_times)
        self._watch()
        self._watchdog = Watchdog(self.api, self.job_index, self.eviction_counter)
        self._result = StepResult(True, {})
        self._create_default_objects()

    @property
    def now(self) -> float:
        return self.api.now

    @property
    def view(self) -> EngineView:
        return self.engine.view

    @property
    def arrivals_left(self) -> int:
        return self._kubectl.arrivals_left

    def apply(self, objects: Iterable[Object | Manifest]) -> None:
        """Apply objects as `kubectl apply` would, a second after the last step. Saved objects load as they are."""
        if self._stepped:
            self.api.now, self._stepped = math.ceil(self.now) + 1.0, False
        manifests = [each if isinstance(each, Manifest) else Manifest(each) for each in objects]
        for manifest in manifests:
            job_kind = self._job_kinds.get(self.api.kind_of(manifest.obj))
            if job_kind and manifest.document and "$patch" not in manifest.obj:
                check_job(job_kind, manifest)
        self._kubectl.submit(manifests)
        self._controllers.retry()

    def add_controller(self, controller: SimulatedController) -> None:
        """Run one more controller from now on."""
        self._controllers.add(controller)

    def replace_run_times(self, end_of: Callable[[Object, float], float | None]) -> None:
        """From now on each pod and bare Workload succeeds when this says, given its start; never for None."""
        self._run_times.replacement = end_of
        self._controllers.resync(POD)
        self._controllers.resync(WORKLOAD)

    def turn_off_webhooks(self) -> None:
        """From now on, be a cluster in which Pumice serves none."""
        self._plays_webhooks, self.api.webhooks = False, None

    def restart(self) -> None:
        """Put a new engine on the same API, as after a crash."""
        self.engine.close()
        stored = self.engine.states.texts
        self.engine = Engine(self.conf, self.options, time.perf_counter)
        self.engine.states.restore(stored)
        self._watched = {}
        self._watch()

    def close(self) -> None:
        """Let plugins release what they hold."""
        self.engine.close()

    def reconfigure(self, conf: Conf) -> None:
        self.engine.reconfigure(conf)
        self.conf = conf
        self._watch()

    def model_jobs(self, key: str) -> list[Job]:
        """The engine's jobs that make up a key of `StepResult.jobs`."""
        return self.job_index.parts(key).model_jobs(self.view)

    def story(self, key: str) -> list[StoryEntry]:
        """The recent history of a key of `StepResult.jobs`, the oldest first. It names others by such keys too."""
        view, entries = self.view, []
        for job in self.model_jobs(key):
            for entry in view.story(job):
                named = entry.reason.jobs if entry.reason else (entry.claimant, job.key)
                claimant = entry.claimant and self.job_index.of_model_job(view, entry.claimant)
                message = self.job_index.with_top_keys(view, entry.message, named)
                entries.append(entry._replace(claimant=claimant, message=message))
        return sorted(entries, key=lambda entry: entry.time)

    def settle(self, until: float | None = None, *, only: str | None = None) -> StepResult:
        """Run until nothing more would change, or else until the clock shows `until`.

        With `only`, the result has just that job and those that lost pods, which is quicker in a large cluster.
        """
        self._result = result = StepResult(True, {})
        self.eviction_counter.lost.clear()
        self._watchdog.reset()
        self._stepped = True
        self._until = math.inf if until is None else until
        self._plays_trace = bool(self.arrivals_left) and self._kubectl.next_arrival <= self._until
        self.engine.set_horizon(max(self.now, self._kubectl.last_arrival) if until is None else until)
        result.settled = self._run()
        if self.engine.states.by_key and not self.engine.states.collect() and result.settled:
            result.settled = self._come_to_rest()  # The next step reports the failure.
        if until is not None and result.settled:
            self.api.now = max(self.now, until)
        result.jobs = self._jobs(self.job_index.kinds if only is None else (only, *self.eviction_counter.lost))
        if only is None:
            self._warn_of_ignored_labels()
            result.warnings += unknown_feeds(self.engine, list(self.api.all(CONFIG_MAP).values()))
        result.warnings = list(dict.fromkeys(result.warnings))
        return result

    @property
    def scope(self) -> Scope:
        """What decides which objects wait for Kueue's quota."""
        return scope(self.engine.store, self.conf, self.options)

    def _warn_of_ignored_labels(self) -> None:
        for obj, message in ignored_labels(self.api, self.scope):
            if obj["metadata"]["uid"] not in self._warned_of_label:
                self._warned_of_label.add(obj["metadata"]["uid"])
                self._result.warnings.append(f"{obj['kind']} {key_of(obj)}: {message}")

    def describe(self) -> dict[str, JobResult]:
        """The jobs as they are, without deciding anything."""
        self.engine.sync(self.now)
        return self._jobs(self.job_index.kinds)

    def _jobs(self, keys: Iterable[str]) -> dict[str, JobResult]:
        problems = dict(self._reported_problems)
        for (_, uid), problem in self._controllers.problems.items():
            if obj := self.api.by_uid(uid):
                problems[self.job_index.top(obj).key] = problem
        results = {key: JobResult(self.job_index.kinds[key], evicted=self.eviction_counter.lost[key]) for key in keys}
        for key, result in results.items():
            parts = self.job_index.parts(key)
            describe(parts, result, parts.model_jobs(self.view), problems.get(key, ""))
        return results

    def _create_default_objects(self) -> None:
        """Create what every cluster has."""
        self.api.create(NAMESPACE, {"apiVersion": "v1", "kind": NAMESPACE.name, "metadata": {"name": "default"}})
        for name, spec in (("root", {"reclaimable": False}), (self.options.default_queue, {"parent": "root"})):
            queue = {"apiVersion": QUEUE.api_version(), "kind": QUEUE.name, "metadata": {"name": name}}
            self.api.create(QUEUE, queue | {"spec": {"reclaimable": True} | spec, "status": {"state": "Open"}})

    def _watch(self) -> None:
        """Simulate an operator for each job kind of the conf, and give the engine each kind that it newly watches."""
        if self._plays_webhooks:
            self.api.webhooks = Webhooks(self.engine.store, self.conf, self.options)
        for job_kind in job_kinds(self.conf):
            if (served := self.api.define(job_kind.kind)) not in self.job_index.job_kinds:
                self.job_index.job_kinds.add(served)
                self._job_kinds[served] = job_kind
                for obj in self.api.all(served).values():
                    self.job_index.applied(served, obj)
                self._controllers.add(Operator(self.api, job_kind))
        for kind in self.engine.kinds:
            self.api.define(kind)
            watchers = self._watched.setdefault((kind.group, kind.name), [])
            if kind not in watchers:
                watchers.append(kind)
                objects = self.api.all(kind).values()
                self.engine.store.listed(kind, kind.api_version(), objects, self.api.resource_version)
        for config_map in self.api.all(CONFIG_MAP).values():
            supply_feed(self.engine, config_map, self.now)

    def _tell_engine(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind is CONFIG_MAP:
            take_config_map(self.engine, old, new, self.now)
        for watched in self._watched.get((kind.group, kind.name), ()):
            if new:
                self.engine.store.changed(watched, new)
            elif old:
                self.engine.store.deleted(watched, old)

    def _run(self) -> bool:
        """Move the clock from one event to the next. Returns False if the cluster would never come to rest."""
        api, until, idle_wakes, quiet_since = self.api, self._until, 0, self.now
        while True:
            if self._kubectl.apply_arrivals():
                self._watchdog.reset()
                self._controllers.retry()
            version = api.resource_version
            if not self._come_to_rest():
                return False
            for listener in self.on_rest:
                listener()
            idle_wakes, quiet_since = (idle_wakes + 1, quiet_since) if api.resource_version == version else (0, api.now)
            wake_at = self._next_wake(idle_wakes if until == math.inf else 0, api.now - quiet_since)
            upcoming = min(wake_at, self._kubectl.next_arrival, self._controllers.next_time)
            if upcoming > min(until, api.now + MAX_SECONDS):  # What is more than a century away never comes.
                return True
            api.now = max(api.now, upcoming)

    def _next_wake(self, idle_wakes: int, quiet: float) -> float:
        """When to step the engine again, after `idle_wakes` steps in `quiet` seconds have changed nothing.

        A timer that recurs for ever would never let the step end, yet a later timer may be behind it. So the clock
        skips ahead in growing strides, up to `_HORIZON`.
        """
        step = self._last_step
        if step.wake_at is None:
            return math.inf
        # Asking a plugin that is down may take real time.
        most_idle_wakes, stride = (1, 15.0) if step.retry_at is not None else (_MOST_IDLE_WAKES, 1 / 8)
        if idle_wakes <= most_idle_wakes:
            return step.wake_at
        return math.inf if quiet > _HORIZON else max(step.wake_at, self.now + quiet * stride)

    def _come_to_rest(self) -> bool:
        """Do all that there is to do at this instant."""
        while True:
            self._controllers.run_due()
            step = self.engine.step(self.now, observed=self._is_observed())
            for listener in self.on_step:
                listener(step)
            self._add_to_result(step)
            for write in (*step.writes, *step.reports):
                self.engine.finished(write, self._carry_out(write), self.now)
            self._last_step = step
            if self._watchdog.detects_loop(step):
                return False
            if not (step.writes or step.reports or (step.wake_at is not None and step.wake_at <= self.now)):
                return True

    def _is_observed(self) -> bool:
        """Whether anyone may look at the objects as they are now. In the middle of a trace nobody does."""
        upcoming = min(self._kubectl.next_arrival, self._controllers.next_time)
        return not self._plays_trace or upcoming == math.inf or upcoming > self._until

    def _carry_out(self, write: Write) -> Outcome:
        if self.refuse and (outcome := self.refuse(write)):
            return outcome
        if write.verb == "delete" and write.kind is POD:
            pod = self.api.get(POD, f"{write.namespace}/{write.name}")
            if pod and holds_node(pod):
                self.eviction_counter.pod_deleted(pod, chosen=self.view.is_victim(pod["metadata"]["uid"]))
        outcome = self.api.write(write)
        if outcome.status == 403:
            self._reported_problems[self.job_index.top(write.body).key] = outcome.message
        return outcome

    def _add_to_result(self, step: Step) -> None:
        result = self._result
        self.records += step.records
        for record in step.records:
            if isinstance(record, SessionRan):
                result.deciding_seconds += record.seconds
            elif isinstance(record, Evicted) and not record.follows_its_pods:
                append_eviction(result.evictions, self.eviction_counter.eviction(self.view, record))
            elif isinstance(record, PluginFailed):
                result.warnings.append(f"the plugin {record.plugin} failed in {record.hook}: {record.message}")
            elif isinstance(record, HandlingFailed):
                result.warnings.append(
                    f"Pumice failed on {record.key or 'no one object'} in {record.stage}: {record.message}"
                )
            elif isinstance(record, LoopStopped):
                result.warnings.append(f"{record.job} was evicted {record.evictions} times, and is now left alone")
        for event in step.events:
            self._add_warning(event)

    def _add_warning(self, event: Event) -> None:
        if not event.warning or event.reason in _ROUTINE_WARNINGS or "metadata" not in event.about:
            return
        if event.about.get("kind") == WORKLOAD.name and event.reason not in ("Invalid", "Misconfigured"):
            return
        self._result.warnings.append(f"{event.about.get('kind')} {key_of(event.about)}: {event.message}")
        if event.reason != "Ignored" and "kind" in event.about:
            self._reported_problems[self.job_index.top(event.about).key] = event.message
