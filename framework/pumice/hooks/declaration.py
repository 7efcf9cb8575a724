"""How a hook is declared: one decorator that says everything about it but its signature and its docstring."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeVar

import numpy as np
import pluggy

from pumice.hooks.answers import Permit
from pumice.hooks.combining import Rule
from pumice.hooks.guard import AnswerType, SafeAnswer
from pumice.model.reasons import Reason

hookspec = pluggy.HookspecMarker("pumice")
hookimpl = pluggy.HookimplMarker("pumice")
"""Marks a method as a hook. With `specname=...`, a plugin can implement one hook in several methods."""

VICTIM_FLAGS = {"preempt": "enablePreemptable", "reclaim": "enableReclaimable"}
"""By action, the flag that turns a plugin's hooks about victims off for that action alone."""

IGNORED = AnswerType((object,), "anything")
TRUTH = AnswerType((bool, np.bool_), "True, False or None")
NUMBER = AnswerType((float, int, Real), "a number or None")
KEY = AnswerType((float, int, str, tuple, Real), "a number, a string, a tuple of those, or None")
REFUSAL = AnswerType((Reason,), 'a Reason, such as Reason("why not"), or None')
BALLOT = AnswerType((Reason, Permit), "PERMIT, a Reason or None")
AMOUNTS = AnswerType((Mapping,), "a mapping of resources to amounts, or None")

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class HookSpec:
    """All that the framework knows of one hook. Dispatch, gRPC and the reference read this."""

    name: str
    function: Callable[..., Any]
    """The declaration, for its signature and its docstring."""
    arguments: tuple[str, ...]
    """What the hook offers besides `session`."""
    rule: Rule
    answer: AnswerType
    safe: SafeAnswer
    flag: str | None
    """The `enable…` flag of a plugin's entry that turns the hook off."""
    per_action: bool
    """The hook is about victims, and `VICTIM_FLAGS` turn it off for one action at a time."""
    tells_jobs_apart: bool
    """The hook can treat equivalent jobs differently, so they share turns only if its plugin has `treats_alike`."""


def hook(
    rule: Rule,
    answer: AnswerType = IGNORED,
    *,
    safe: SafeAnswer = SafeAnswer.NO_OPINION,
    flag: str | None = None,
    per_action: bool = False,
    tells_jobs_apart: bool = False,
) -> Callable[[_Function], _Function]:
    """Declare a hook. Whatever could let a pod start or die needs a `safe` answer that refuses."""

    def declare(function: _Function) -> _Function:
        arguments = tuple(name for name in inspect.signature(function).parameters if name not in ("self", "session"))
        spec = HookSpec(function.__name__, function, arguments, rule, answer, safe, flag, per_action, tells_jobs_apart)
        vars(function)["spec"] = spec
        return function

    return declare


def specs_in(groups: Iterable[type]) -> dict[str, HookSpec]:
    """The hooks that these classes declare, by name."""
    return {name: member.spec for group in groups for name, member in vars(group).items() if hasattr(member, "spec")}
