"""A conf's plugins, and the few rules by which their answers combine across tiers."""

import inspect
import logging
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

import pluggy

from pumice.errors import InputError, PluginError, did_you_mean
from pumice.hooks import specs as hookspecs
from pumice.hooks.answers import PERMIT, Bid, Victim
from pumice.hooks.conf import Entry
from pumice.hooks.guard import Impl, guarded, nonsense, offered_by
from pumice.hooks.workload_specs import Workloads
from pumice.model.job import Job
from pumice.model.reasons import Reason
from pumice.model.records import PluginFailed, Record

_log = logging.getLogger(__name__)
_SPECS: dict[str, Callable[..., Any]] = {
    name: spec
    for group in (*hookspecs.SPECS, Workloads)
    for name, spec in vars(group).items()
    if hasattr(spec, "pumice_spec")
}
_JOB_HOOKS = frozenset(_SPECS) - {
    *vars(hookspecs.Lifecycle),
    *("filter_task", "filter_node", "filter_nodes", "score_node", "score_nodes", "best_node", "before_bind"),
    *("queue_lineage", "queue_order", "queue_overused", "queue_share", "victim_order", "victim_queue_order"),
}


@lru_cache(maxsize=256)
def _declared(cls: type) -> list[tuple[str, str, tuple[str, ...]]]:
    manager, found = pluggy.PluginManager("pumice"), []
    for method in dir(cls):
        if inspect.isroutine(inspect.getattr_static(cls, method, None)):
            options = manager.parse_hookimpl_opts(cls, method)
            if options is not None:
                arguments = tuple(name for name in inspect.signature(getattr(cls, method)).parameters if name != "self")
                found.append((options.get("specname") or method, method, arguments))
    return found


def implementations(plugin: object) -> list[tuple[str, str, tuple[str, ...]]]:
    """The hook, method and arguments of each implementation in a class or instance. One set to None is hidden."""
    declared = _declared(plugin if isinstance(plugin, type) else type(plugin))
    return [entry for entry in declared if getattr(plugin, entry[1]) is not None]


@lru_cache(maxsize=256)
def check_plugin(cls: type, name: str) -> None:
    """Refuse a plugin whose hooks could never be called as it expects."""
    found = implementations(cls)
    for hook, method, arguments in found:
        place = f"plugin {name!r}: {cls.__name__}.{method}"
        if hook not in _SPECS:
            raise InputError(f"{place}: unknown hook {hook!r}{did_you_mean(hook, _SPECS)}")
        offered = ["session", *offered_by(_SPECS[hook])]
        for argument in arguments:
            if argument not in offered:
                raise InputError(f"{place}: unknown argument {argument!r}; the hook offers {', '.join(offered)}")
        if inspect.iscoroutinefunction(getattr(cls, method)):
            raise InputError(f"{place}: hooks are called synchronously; remove `async`")
    marked = {method for _, method, _ in found}
    for hook in _SPECS:
        if hook not in marked and inspect.isroutine(getattr(cls, hook, None)):
            raise InputError(f"plugin {name!r}: {cls.__name__}.{hook} is named after a hook; put @hookimpl above it")


class Hooks:
    def __init__(
        self, entries: Sequence[Entry], session: object, stopwatch: Callable[[], float], records: list[Record]
    ) -> None:
        self.plugins: dict[str, Any] = {}
        self.of: dict[str, list[Impl]] = {hook: [] for hook in _SPECS}
        self.about_victims: dict[str, dict[str, list[Impl]]] = {
            action: {hook: [] for hook in hookspecs.VICTIM_HOOKS} for action in hookspecs.VICTIM_FLAGS
        }
        self._judges: list[object] = []
        self.faults = 0
        self.last_fault = Reason("")
        self.job_in_turn: Job | None = None
        self.to_warn: list[tuple[Job | None, str]] = []
        self.stopwatch = stopwatch
        self._records = records
        self._seconds: dict[str, list[float]] = {}
        self._reported: set[tuple[str, str]] = set()
        self._logged: set[tuple[str, str, type]] = set()
        self._sample_keys: dict[Impl, Any] = {}
        for entry in entries:
            self._register(entry, session)

    def _register(self, entry: Entry, session: object) -> None:
        self.plugins[entry.name] = plugin = create(entry, "plugin")
        if hasattr(plugin, "instance_name"):
            plugin.instance_name = entry.name
        seconds = self._seconds[entry.name] = [0.0]
        off = {hook for flag in entry.disabled for hook in hookspecs.FLAGS.get(flag, ())}
        for hook, method, arguments in implementations(plugin):
            if hook in off:
                continue
            function = getattr(plugin, method)
            impl = guarded(
                entry.name, entry.tier, _SPECS[hook], function, arguments, session, self.stopwatch, seconds, self.report
            )
            self.of[hook].append(impl)
            if hook in _JOB_HOOKS and not any(plugin is judge for judge in self._judges):
                self._judges.append(plugin)
            for action, flag in hookspecs.VICTIM_FLAGS.items():
                on = flag not in entry.disabled or hook in getattr(plugin, "always_on", ())
                if on and hook in hookspecs.VICTIM_HOOKS:
                    self.about_victims[action][hook].append(impl)

    def treat_alike(self) -> bool:
        """Whether every plugin that judges jobs promises to give look-alike jobs the same answers."""
        return all(getattr(plugin, "treats_alike", False) for plugin in self._judges)

    def report(self, plugin: str, hook: str, error: BaseException) -> str:
        expected = isinstance(error, PluginError | InputError)
        what = (str(error) if expected else f"{type(error).__name__}: {error}")[:300]
        self.faults += 1
        self.last_fault = Reason(f"plugin {plugin} failed in {hook}: {what}", "PluginFailed", plugin)
        if (plugin, hook) not in self._reported:
            self._reported.add((plugin, hook))
            self._records.append(PluginFailed(plugin, hook, what))
            self.to_warn.append((self.job_in_turn, self.last_fault.message))
        if not expected and (plugin, hook, type(error)) not in self._logged:
            self._logged.add((plugin, hook, type(error)))
            _log.error("plugin %s raised in %s", plugin, hook, exc_info=error)
        return self.last_fault.message

    def end_cycle(self) -> dict[str, float]:
        """Start afresh, and return the seconds that each plugin took."""
        self._reported.clear()
        self._sample_keys.clear()
        taken = {name: seconds[0] for name, seconds in self._seconds.items()}
        for seconds in self._seconds.values():
            seconds[0] = 0.0
        return taken

    def tell(self, hook: str, *args: object) -> None:
        for impl in self.of[hook]:
            impl.call(*args)

    def first(self, hook: str, *args: object) -> Any:
        """The first answer from any tier. For hooks that can only refuse, that is the first refusal."""
        for impl in self.of[hook]:
            if (answer := impl.call(*args)) is not None:
                return answer
        return None

    def vote(self, hook: str, job: Job) -> Reason | None:
        """Tier by tier: any refusal is final, and so is a tier that permits without one."""
        permitted_in = None
        for impl in self.of[hook]:
            if permitted_in is not None and impl.tier != permitted_in:
                break
            answer: Reason | None = impl.call(job)
            if answer is PERMIT:  # type: ignore[comparison-overlap]
                permitted_in = impl.tier
            elif answer is not None:
                return answer
        return None

    def ready(self, job: Job) -> bool:
        return self.agreed(self.of["job_ready"], job) is not False

    def unready(self, job: Job) -> Reason:
        faults = self.faults
        plugin = next((impl.plugin for impl in self.of["job_ready"] if self.agreed([impl], job) is False), "gang")
        if self.faults != faults:
            return self.last_fault
        numbers = {"pods": job.members + len(job.pending), "minimum": job.min_member}
        return Reason("the pods that could start are not enough for the gang", "GangIncomplete", plugin, numbers)

    def agreed(self, impls: Sequence[Impl], *args: object) -> bool | None:
        """Whether all who answer say yes; None if nobody does."""
        agreed = None
        for impl in impls:
            if (answer := impl.call(*args)) is not None:
                if not answer:
                    return False
                agreed = True
        return agreed

    def starving(self, job: Job) -> bool:
        answers = (self.agreed(tier, job) for tier in tiers(self.of["job_starving"]))
        return next((answer for answer in answers if answer is not None), False)

    def veto(self, bid: Bid, victim: Victim) -> Reason | None:
        for impl in self.about_victims[bid.action]["protect_victim"]:
            if (veto := impl.call(bid, victim)) is not None:
                return veto  # type: ignore[no-any-return]
        return None

    def keys(self, hook: str, *args: object) -> list[Any]:
        """Each plugin's sort key. A missing one, or one that will not compare, sorts last."""
        keys: list[Any] = []
        samples = self._sample_keys
        for impl in self.of[hook]:
            key = impl.call(*args)
            if key is not None:
                try:
                    sample = samples.setdefault(impl, key) if key == key else None
                    if key <= sample or key > sample:
                        keys.append((0, key))
                        continue
                except (TypeError, ValueError):
                    pass
                impl.fail(nonsense(key, "comparable with its other keys"))
            keys.append((1,))
        return keys


def tiers(impls: Sequence[Impl]) -> list[list[Impl]]:
    return [list(tier) for _, tier in groupby(impls, key=lambda impl: impl.tier)]


def create(entry: Entry, what: str) -> Any:
    try:
        return entry.create()
    except InputError as error:
        raise InputError(f"{what} {entry.name!r}: {error}") from None
    except Exception as error:
        raise InputError(f"{what} {entry.name!r} could not be made: {type(error).__name__}: {error}") from error
