"""A conf's plugins, and the one way to ask them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from pumice.hooks.catalog import SPECS
from pumice.hooks.combining import FIRST, FIRST_REFUSAL, SORT_KEYS, TELL, all_agree, tiers
from pumice.hooks.conf import BuiltIn, Entry
from pumice.hooks.declaration import VICTIM_FLAGS, HookSpec
from pumice.hooks.faults import Faults
from pumice.hooks.guard import Impl, PluginCalls
from pumice.hooks.managed_pods import PodGate
from pumice.hooks.validation import implementations
from pumice.manifests.kinds import Kind
from pumice.model.job import Job
from pumice.model.plugin_cache import Caller
from pumice.model.reasons import Reason, watched_by
from pumice.model.resources import Resources

PLACEMENT_FILTERS = ("filter_task", "filter_node", "filter_nodes", "task_domains")
"""The hooks that can keep a pod off a node."""


class GrantTier(NamedTuple):
    """The plugins of one tier that grant victims."""

    grants: list[Impl]
    shortcuts: list[Impl]
    """Their implementations of `may_grant`."""
    adder: str = ""
    """A plugin with `adds_grants`, whose own yes is needed."""


class HookSet:
    """Implementations of each hook, in the order of the conf."""

    def __init__(self) -> None:
        self.of: dict[str, list[Impl]] = {name: [] for name in SPECS}
        self.ask = SimpleNamespace()
        """A function for each hook, such as `ask.job_valid(job)`, that combines the answers by the hook's rule."""
        self.grant_tiers: list[GrantTier] = []
        self.added_grants: list[GrantTier] = []
        """For each plugin with `adds_grants`: itself, and then the other plugins of its tier, who may still say no."""

    def combine(self) -> None:
        """Fill `ask` and `grant_tiers`, once every implementation can be called."""
        for grants in tiers(self.of["grant_victim"]):
            adders = [impl for impl in grants if getattr(impl.calls.entry.cls, "adds_grants", False)]
            others = [impl for impl in grants if impl not in adders]
            self.grant_tiers += [self._grant_tier(others)] if others else []
            self.added_grants += [self._grant_tier([impl, *others], impl.plugin) for impl in adders]
        vars(self.ask).update({name: _combined(spec, self.of[name]) for name, spec in SPECS.items()})

    def _grant_tier(self, grants: list[Impl], adder: str = "") -> GrantTier:
        shortcuts = [each for impl in grants for each in self.of["may_grant"] if each.plugin == impl.plugin]
        return GrantTier(grants, list(dict.fromkeys(shortcuts)), adder)


class Hooks(HookSet):
    """All that a conf's plugins implement. Making this makes the plugins; `connect` then gives them their session."""

    def __init__(
        self,
        entries: Sequence[Entry],
        faults: Faults,
        caller: Caller,
        stopwatch: Callable[[], float],
        collaborators: Mapping[type, object],
    ) -> None:
        super().__init__()
        self.faults = faults
        self.plugins: dict[str, Any] = {}
        self.for_action = {action: HookSet() for action in VICTIM_FLAGS}
        """For `preempt` and for `reclaim`, the hooks that the action's flag leaves on."""
        self.watchers: dict[Kind, list[str]] = {}
        """For each kind in any plugin's `watches`, the names of those plugins."""
        self.job_order_shifts = False
        """Some plugin has `shifting_job_order`."""
        self._watching: set[str] = set()
        self._topics: dict[tuple[str, ...], list[str]] = {}
        self._calls: list[PluginCalls] = []
        self._gates: dict[str, PodGate] = {}
        self._tell_jobs_apart: dict[str, object] = {}
        for entry in entries:
            self._register(PluginCalls(entry, faults, caller, stopwatch), entry.create("plugin", collaborators))

    def _register(self, calls: PluginCalls, plugin: Any) -> None:
        entry = calls.entry
        self.plugins[entry.name] = plugin
        self._calls.append(calls)
        if hasattr(plugin, "instance_name"):
            plugin.instance_name = entry.name
        for kind in getattr(plugin, "watches", ()):
            self.watchers.setdefault(kind, []).append(entry.name)
            self._watching.add(entry.name)
        for found in implementations(plugin):
            spec = SPECS[found.hook]
            if spec.flag in entry.disabled:
                continue
            impl = Impl(calls, spec.name, getattr(plugin, found.method), found.arguments, spec.safe)
            self.of[spec.name].append(impl)
            if spec.name == "job_order" and getattr(plugin, "shifting_job_order", False):
                self.job_order_shifts = True
            if spec.tells_jobs_apart:
                self._tell_jobs_apart[entry.name] = plugin
            always_on = not spec.per_action or spec.name in getattr(plugin, "always_on", ())
            for action, flag in VICTIM_FLAGS.items():
                if always_on or flag not in entry.disabled:
                    self.for_action[action].of[spec.name].append(impl)

    def connect(self, session: object, note_read: Callable[[str], None]) -> None:
        """`note_read` adds to the tasks' shape."""
        for name, plugin in self.plugins.items():
            if hasattr(plugin, "managed_pods"):
                self._gates[name] = PodGate(name, plugin, note_read)
        for name, impls in self.of.items():
            for impl in impls:
                gate, spec = self._gates.get(impl.plugin), SPECS[name]
                impl.connect(session, spec.arguments, spec.answer, partial(gate.around, spec) if gate else None)
        for hook_set in (self, *self.for_action.values()):
            hook_set.combine()

    def close(self) -> None:
        for name, plugin in self.plugins.items():
            try:
                getattr(plugin, "close", lambda: None)()
            except Exception as error:
                self.faults.report(name, "close", error)

    def open_session(self) -> None:
        self.ask.session_open()
        for gate in self._gates.values():
            gate.begin_cycle()

    def end_cycle(self) -> dict[str, float]:
        """Start afresh, and return the seconds that each plugin took."""
        self.faults.end_cycle()
        for gate in self._gates.values():
            gate.end_cycle()
        for name in _SORTING:
            for impl in self.of[name]:
                impl.sample_key = None
        taken = {calls.entry.name: calls.seconds for calls in self._calls}
        for calls in self._calls:
            calls.seconds = 0.0
        return taken

    def note_action(self, entry: Entry) -> None:
        """An action that is not built in may tell jobs apart by anything, just as a plugin may."""
        if not issubclass(entry.cls, BuiltIn):
            self._tell_jobs_apart[f"action {entry.name}"] = entry.cls

    def treat_alike(self) -> bool:
        """Whether every plugin and action that could tell equivalent jobs apart promises not to."""
        return all(getattr(plugin, "treats_alike", False) for plugin in self._tell_jobs_apart.values())

    def job_order_is_stable(self) -> bool:
        """Whether every plugin with a `job_order` promises that its answer for a job changes only with that job."""
        return all(getattr(self.plugins[impl.plugin], "stable_job_order", False) for impl in self.of["job_order"])

    def grant_by_queue(self) -> bool:
        """Whether every plugin with a `may_grant` promises to judge a waiting job only by its queue and priority."""
        impls = self.real(self.of["may_grant"])
        return all(getattr(self.plugins[impl.plugin], "grants_by_queue", False) for impl in impls)

    def real(self, impls: Iterable[Impl]) -> list[Impl]:
        """The implementations that can answer; `grpc` has every hook, whether or not its server does.

        Use this where merely having an implementation changes a decision.
        """
        plugins = ((impl, self.plugins[impl.plugin]) for impl in impls)
        return [impl for impl, plugin in plugins if not isinstance(plugin, BuiltIn) or plugin.implements(impl.hook)]

    def watch_topics(self, reason: Reason) -> list[str]:
        """The topics that could lift a refusal without being named in it: watched objects, and node filters' own."""
        # A refusal for want of nodes names only one of the plugins that ruled some out.
        by_filters = reason.code == "NoDomain" or (reason.code == "NoRoom" and reason.plugin)
        others = self.watching(PLACEMENT_FILTERS) if by_filters else []
        if by_filters and self.of["filter_node"]:
            others = [*others, *(topic for impl in self.of["filter_node"] for topic in impl.topics)]
        return [watched_by(reason.plugin), *others] if reason.plugin in self._watching else others

    def watching(self, hooks: tuple[str, ...]) -> list[str]:
        """The topics of the watched objects of every plugin that implements one of these hooks. Read-only."""
        if hooks not in self._topics:
            plugins = {impl.plugin: None for hook in hooks for impl in self.of[hook] if impl.plugin in self._watching}
            self._topics[hooks] = list(map(watched_by, plugins))
        return self._topics[hooks]

    def ready(self, job: Job) -> bool:
        """Whether the job may start with the tasks that it has on nodes."""
        return self.ask.job_ready(job) is not False

    def over_limit(self, job: Job, request: Resources) -> Reason | None:
        """Why the job may not hold `request` on top of what it has, whichever API it belongs to."""
        ask = self.ask.workload_allocatable if job.workload else self.ask.allocatable
        reason: Reason | None = ask(job, request)
        return reason

    def why_not_ready(self, job: Job) -> Reason:
        faults = self.faults.count
        plugin = next((impl.plugin for impl in self.of["job_ready"] if all_agree([impl], job) is False), "gang")
        if self.faults.count != faults:
            return self.faults.last
        numbers = {"pods": job.members + len(job.pending), "minimum": job.min_member}
        return Reason("the pods that could start are not enough for the gang", "GangIncomplete", plugin, numbers)


_SORTING = [name for name, spec in SPECS.items() if spec.rule is SORT_KEYS]


def _combined(spec: HookSpec, impls: list[Impl]) -> Callable[..., Any] | None:
    if len(impls) == 1 and spec.rule in (TELL, FIRST, FIRST_REFUSAL):
        return impls[0].call  # There is nothing to combine.
    return partial(spec.rule.combine, impls) if spec.rule.combine else None
