"""Turns a hook implementation into a plain callable that cannot take the scheduler down.

pluggy finds and checks the hooks; calling through it would cost ten times as much. The callable takes the
specification's arguments after `session`, is timed, and answers a fault with the hook's safe answer.
"""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from pumice.errors import PluginError
from pumice.hooks.answers import Permit, RuledOut
from pumice.model.node import Node
from pumice.model.reasons import Reason

PLUGIN_FAILED = "PluginFailed"

_T = TypeVar("_T")
_REFUSE = object()
_TRUTH = (bool, np.bool_)
_NUMBER = (float, int, Real)
_KEY = (float, int, str, tuple, Real)

# What each hook may return, and what stands in for a fault. Whatever could let a pod start or die fails closed.
_CONTRACTS: dict[str, tuple[tuple[type, ...], object]] = {
    "queue_lineage": ((tuple, list), None),
    "queue_order": (_KEY, None),
    "job_order": (_KEY, None),
    "task_order": (_KEY, None),
    "victim_order": (_KEY, None),
    "victim_queue_order": (_NUMBER, None),
    "job_enqueueable": ((Reason, Permit), _REFUSE),
    "job_pipelined": ((Reason, Permit), _REFUSE),
    "job_patience": (_NUMBER, None),
    "queue_share": ((Mapping,), None),
    "job_valid": ((Reason,), _REFUSE),
    "job_ready": (_TRUTH, False),
    "queue_overused": ((Reason,), _REFUSE),
    "allocatable": ((Reason,), _REFUSE),
    "filter_task": ((Reason,), _REFUSE),
    "filter_node": ((Reason, str, *_TRUTH), _REFUSE),
    "filter_nodes": ((np.ndarray, RuledOut, list), _REFUSE),
    "score_node": (_NUMBER, None),
    "score_nodes": ((np.ndarray,), None),
    "best_node": ((Node,), None),
    "task_groups": ((list, tuple), _REFUSE),
    "task_domains": ((Reason, Iterable), _REFUSE),
    "before_bind": ((Reason,), _REFUSE),
    "job_starving": (_TRUTH, False),
    "may_reclaim": ((Reason,), _REFUSE),
    "may_grant": (_TRUTH, False),
    "grant_victim": (_TRUTH, False),
    "protect_victim": ((Reason,), _REFUSE),
    "can_spare": (_TRUTH, _REFUSE),
}


@dataclass(eq=False)
class Impl:
    """One plugin's implementation of one hook."""

    plugin: str
    hook: str
    tier: int
    wants_session: bool
    function: Callable[..., Any]
    """With the specification's arguments after `session`, but unguarded."""
    call: Callable[..., Any]
    fail: Callable[[BaseException], Any]
    """Reports a fault and returns the safe answer."""
    seconds: list[float]

    def iterate(self, answer: Iterable[Any], check: Callable[[Any], _T]) -> Iterator[_T]:
        """A lazy answer runs the plugin's code after the call has returned; a fault there ends it."""
        try:
            yield from map(check, answer)
        except (Exception, SystemExit) as error:
            self.fail(error)


@cache
def offered_by(spec: Callable[..., Any]) -> list[str]:
    """A hook's arguments, besides `session`."""
    return [name for name in inspect.signature(spec).parameters if name not in ("self", "session")]


def guarded(
    plugin: str,
    tier: int,
    spec: Callable[..., Any],
    function: Callable[..., Any],
    wanted: Sequence[str],
    session: object,
    stopwatch: Callable[[], float],
    seconds: list[float],
    report: Callable[[str, str, BaseException], str],
) -> Impl:
    hook = spec.__name__
    types, safe = _CONTRACTS.get(hook, ((object,), None))
    offered = offered_by(spec)
    direct = _with_arguments(function, list(wanted), offered, session)
    if hook == "queue_lineage":
        direct = partial(_hashable, direct)

    def fail(error: BaseException) -> Any:
        message = report(plugin, hook, error)
        return Reason(message, PLUGIN_FAILED, plugin) if safe is _REFUSE else safe

    def call(*args: Any) -> Any:
        started = stopwatch()
        try:
            answer = direct(*args)
            if answer is not None:
                if not isinstance(answer, types):
                    raise nonsense(answer)
                if type(answer) is Reason:
                    answer = named(answer, plugin)
        except (Exception, SystemExit) as error:
            answer = fail(error)
        seconds[0] += stopwatch() - started
        return answer

    return Impl(plugin, hook, tier, "session" in wanted, direct, call, fail, seconds)


def _hashable(function: Callable[..., Any], *args: Any) -> Any:
    answer = function(*args)
    hash(tuple(answer or ()))
    return answer


def named(reason: Reason, plugin: str) -> Reason:
    wait = reason.retry_after
    if not isinstance(reason.message, str) or not (wait is None or math.isfinite(wait)):
        raise nonsense(reason)
    return reason if reason.plugin else reason.by(plugin)


def nonsense(answer: object, expected: str = "an answer that this hook can give") -> PluginError:
    shown = f"an array of {answer.dtype} {answer.shape}" if isinstance(answer, np.ndarray) else f"{answer!r:.80}"
    return PluginError(f"returned {shown}, which is not {expected}")


def _with_arguments(
    function: Callable[..., Any], wanted: list[str], offered: list[str], session: object
) -> Callable[..., Any]:
    if wanted == offered:
        return function
    if wanted == ["session", *offered]:
        return partial(function, session)
    places = [len(offered) if name == "session" else offered.index(name) for name in wanted]
    if len(places) == 1 and places[0] < len(offered):
        only = places[0]
        return lambda *args: function(args[only])

    def call(*args: Any) -> Any:
        given = (*args, session)
        return function(*[given[place] for place in places])

    return call
