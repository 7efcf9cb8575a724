"""The rules by which several plugins' answers to one hook become one answer. Each is written once, here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from pumice.hooks.answers import PERMIT
from pumice.hooks.guard import Impl, wrong_answer
from pumice.model.reasons import Reason


@dataclass(frozen=True)
class Rule:
    """One way to combine answers."""

    description: str
    """For the reference."""
    combine: Callable[..., Any] | None
    """Takes the implementations in the order of the conf, then the hook's arguments. None for the hooks about nodes,
    whose answers `Ranking` caches and combines as arrays, and for those whose one caller puts them together."""


def tiers(impls: Sequence[Impl]) -> list[list[Impl]]:
    return [list(tier) for _, tier in groupby(impls, key=lambda impl: impl.tier)]


def _tell(impls: Sequence[Impl], *args: object) -> None:
    for impl in impls:
        impl.call(*args)


def _first(impls: Sequence[Impl], *args: object) -> Any:
    for impl in impls:
        if (answer := impl.call(*args)) is not None:
            return answer
    return None


def _vote(impls: Sequence[Impl], *args: object) -> Any:
    permitted_in = None
    for impl in impls:
        if permitted_in is not None and impl.tier != permitted_in:
            break
        answer = impl.call(*args)
        if answer is PERMIT:
            permitted_in = impl.tier
        elif answer is not None:
            return answer
    return None


def all_agree(impls: Sequence[Impl], *args: object) -> bool | Reason | None:
    """True if all who answer say yes, None if nobody answers. Otherwise False, or the Reason of one that failed."""
    agreed = None
    for impl in impls:
        if (answer := impl.call(*args)) is not None:
            if type(answer) is Reason:
                return answer
            if not answer:
                return False
            agreed = True
    return agreed


def _first_tier_agrees(impls: Sequence[Impl], *args: object) -> bool | Reason | None:
    agreed_in = None
    for impl in impls:
        if agreed_in is not None and impl.tier != agreed_in:
            break
        if (answer := impl.call(*args)) is not None:
            if type(answer) is Reason:
                return answer
            if not answer:
                return False
            agreed_in = impl.tier
    return None if agreed_in is None else True


def _sum(impls: Sequence[Impl], *args: object) -> float:
    return sum(impl.call(*args) or 0 for impl in impls)


def _sort_keys(impls: Sequence[Impl], *args: object) -> list[Any]:
    """Each plugin's key. A missing one sorts last, and so does one that will not compare with the plugin's others."""
    keys: list[Any] = []
    for impl in impls:
        key = impl.call(*args)
        if key is not None:
            try:
                if impl.sample_key is None and key == key:
                    impl.sample_key = key
                if key <= impl.sample_key or key > impl.sample_key:
                    keys.append((0, key))
                    continue
            except (TypeError, ValueError):
                pass
            impl.fail(wrong_answer(key, "a key that compares with its other keys"))
        keys.append((1,))
    return keys


TELL = Rule("Every plugin is told.", _tell)
FIRST = Rule("The first answer wins.", _first)
FIRST_REFUSAL = Rule("The first Reason, from any tier, refuses.", _first)
VOTE = Rule("Tier by tier: any Reason refuses; otherwise a PERMIT settles it, and later tiers are not asked.", _vote)
ALL_AGREE = Rule("Any False, from any tier, means no.", all_agree)
FIRST_TIER_AGREES = Rule("All answers of the first tier that has one must be True.", _first_tier_agrees)
GRANT = Rule(
    "Within a tier, all who answer must say True. The first tier that grants any victim decides for all of them. "
    "Those of a plugin with `adds_grants` are added, unless another plugin of its own tier says False.",
    all_agree,
)
SUM = Rule("All answers are summed.", _sum)
SORT_KEYS = Rule("The first plugin whose keys differ decides.", _sort_keys)
EVERY_FILTER = Rule("A node must pass every filter of every tier.", None)
EVERY_ANSWER = Rule("All answers are put together.", None)
SUM_OF_SCORES = Rule("All scores are summed; of equal nodes, the first row wins.", None)
LEAST_OF_EACH = Rule("Of several answers for one name, the least holds.", None)
