"""Turns a hook implementation into a plain callable that cannot take the scheduler down.

pluggy finds the hooks; calling through it would cost ten times as much. The callable takes the hook's arguments after
`session`, is timed, checks the answer's type, and answers a failure with the hook's safe answer.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np

from pumice.errors import PluginError
from pumice.hooks.conf import Entry
from pumice.hooks.faults import Faults
from pumice.model.plugin_cache import Caller
from pumice.model.reasons import Reason

_T = TypeVar("_T")


@dataclass(frozen=True)
class AnswerType:
    """What a hook may return, besides None."""

    types: tuple[type, ...]
    description: str
    """For the reference, and for the error about a wrong answer."""
    hashable: bool = False
    """The answer is a sequence whose items must be hashable."""


class SafeAnswer(Enum):
    """What a hook counts as when it raises, or returns something that it may not."""

    NO_OPINION = "no opinion"
    NO = "False"
    REFUSAL = "a refusal"


class PluginCalls:
    """What all calls into one plugin share: its conf entry, and the time that they have taken."""

    __slots__ = ("caller", "entry", "faults", "seconds", "stopwatch")

    def __init__(self, entry: Entry, faults: Faults, caller: Caller, stopwatch: Callable[[], float]) -> None:
        self.entry = entry
        self.faults = faults
        self.caller = caller
        self.stopwatch = stopwatch
        self.seconds = 0.0

    def __enter__(self) -> None:
        """Count what follows as the plugin's own work. This is for loops that call `Impl.function` directly."""
        self.seconds -= self.stopwatch()
        self.caller.enter(self.entry.name)

    def __exit__(self, *_: object) -> None:
        self.caller.leave()
        self.seconds += self.stopwatch()


class Impl:
    """One plugin's implementation of one hook. It can be called once `connect` has given it the session."""

    function: Callable[..., Any]
    """Takes the hook's arguments after `session`, but is unguarded."""
    call: Callable[..., Any]
    """The same, guarded."""

    def __init__(
        self, calls: PluginCalls, hook: str, method: Callable[..., Any], wanted: Sequence[str], safe: SafeAnswer
    ) -> None:
        self.calls = calls
        self.plugin = calls.entry.name
        self.tier = calls.entry.tier
        self.hook = hook
        self.wants_session = "session" in wanted
        self.sample_key: Any = None
        """For a hook that gives sort keys: its first in this cycle, with which all the others must compare."""
        self.topics: dict[str, None] = {}
        """For `filter_node`: the `until` of each Reason that it has given, as only their messages are cached."""
        self._method = method
        self._wanted = list(wanted)
        self._safe = safe

    def connect(
        self, session: object, offered: Sequence[str], answer_type: AnswerType, gate: Callable[[Any], Any] | None
    ) -> None:
        """`gate` wraps the function of a plugin that is not to hear of every pod."""
        function = _with_arguments(self._method, self._wanted, list(offered), session)
        self.function = function = gate(function) if gate else function
        if answer_type.hashable:
            function = partial(_hashable, function)
        calls, plugin, types = self.calls, self.plugin, answer_type.types
        stopwatch, caller, plain_types = calls.stopwatch, calls.caller, frozenset(types) - {Reason}

        def call(*args: Any) -> Any:
            # `with calls` written out, as this runs a dozen times for each pod.
            started, outer = stopwatch(), caller.name
            caller.name = plugin
            try:
                answer = function(*args)
                if answer is not None and type(answer) not in plain_types:
                    if not isinstance(answer, types):
                        raise wrong_answer(answer, answer_type.description)
                    if type(answer) is Reason:
                        answer = _signed(answer, plugin)
            except (Exception, SystemExit) as error:
                answer = self.fail(error)
            caller.name = outer
            calls.seconds += stopwatch() - started
            return answer

        self.call = call

    def fail(self, error: BaseException) -> Any:
        """Report a failure, and return the hook's safe answer."""
        refusal = self.calls.faults.report(self.plugin, self.hook, error)
        return {SafeAnswer.REFUSAL: refusal, SafeAnswer.NO: False}.get(self._safe)

    def iterate(self, answer: Iterable[Any], check: Callable[[Any], _T]) -> Iterator[_T]:
        """Read a lazy answer, which runs the plugin's code after the call has returned. A failure ends it."""
        items = map(check, answer)
        while True:
            try:
                with self.calls:
                    item = next(items)
            except StopIteration:
                return
            except (Exception, SystemExit) as error:
                self.fail(error)
                return
            yield item


def wrong_answer(answer: object, right: str) -> PluginError:
    """The error for an answer that a hook may not give. `right` says what it may."""
    shown = f"an array of {answer.dtype} {answer.shape}" if isinstance(answer, np.ndarray) else f"{answer!r:.80}"
    return PluginError(f"returned {shown}, but must return {right}")


def _hashable(function: Callable[..., Any], *args: Any) -> Any:
    answer = function(*args)
    if isinstance(answer, tuple | list):
        try:
            hash(tuple(answer))
        except TypeError:
            raise wrong_answer(answer, "hashable values, such as names") from None
    return answer


def _signed(reason: Reason, plugin: str) -> Reason:
    wait = reason.retry_after
    if not isinstance(reason.message, str) or not (wait is None or math.isfinite(wait)):
        raise wrong_answer(reason, "a Reason whose message is text and whose retry_after is a finite number")
    return reason if reason.plugin else reason.by(plugin)


def _with_arguments(
    function: Callable[..., Any], wanted: list[str], offered: list[str], session: object
) -> Callable[..., Any]:
    """`function`, which takes the `wanted` arguments, as one that takes the `offered` ones."""
    if wanted == offered:
        return function
    if wanted == ["session", *offered]:
        return partial(function, session)
    places = [len(offered) if name == "session" else offered.index(name) for name in wanted]
    if len(places) == 1 and places[0] < len(offered):
        only = places[0]
        return lambda *args: function(args[only])

    if len(places) < 2:
        return (lambda *args: function(session)) if places else (lambda *args: function())
    pick = itemgetter(*places)
    if len(offered) in places:
        return lambda *args: function(*pick((*args, session)))
    return lambda *args: function(*pick(args))
