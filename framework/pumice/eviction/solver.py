"""The one eviction search: remove units on paper until the claimant fits, then give back all that were not needed."""

from collections.abc import Callable, Iterable
from typing import TypeVar

Unit = TypeVar("Unit")


def take_until(
    units: Iterable[Unit],
    take: Callable[[Unit], None],
    give_back: Callable[[Unit], None],
    fits: Callable[[], bool],
) -> list[Unit] | None:
    """The units that must go, still taken; or None, with all given back. `units` is read lazily, after each take."""
    taken: list[Unit] = []
    for unit in units:
        take(unit)
        taken.append(unit)
        if fits():
            return [*spare(taken[:-1], take, give_back, fits), unit]
    for unit in reversed(taken):
        give_back(unit)
    return None


def spare(
    taken: list[Unit],
    take: Callable[[Unit], None],
    give_back: Callable[[Unit], None],
    fits: Callable[[], bool],
) -> list[Unit]:
    """Give back, from last to first, each unit without which the claimant still fits. Returns the rest.

    After a few successes in a row it tries ever larger runs at once, which gives the same result in fewer trials.
    """
    needed: list[Unit] = []
    end, streak = len(taken), 0
    while end:
        start = max(0, end - (1 << max(0, streak - 3)))
        run = taken[start:end]
        for unit in reversed(run):
            give_back(unit)
        if fits():
            end, streak = start, streak + 1
            continue
        for unit in run:
            take(unit)
        if len(run) == 1:
            needed.append(run[0])
            end = start
        streak = 0
    return needed[::-1]
