"""The core of every eviction search: take victims on trial until a goal holds, then reprieve all that were not needed.

The solver knows nothing of queues, nodes or priorities. Each kind of eviction brings its own candidates, the cheapest
first, and its own goal. Victims that are chosen stay taken in the transaction, for the caller to commit or undo.
`least_loss.py` then looks for a cheaper set that meets the same goal.
"""

from collections.abc import Callable, Iterable, Sequence

from pumice.model.transaction import Transaction
from pumice.model.victim import Victim

Goal = Callable[[], bool]
"""Whether enough has been evicted, judged by the model as it stands."""
Invariant = Callable[[], Goal]
"""Called when a reprieve begins. It returns what has to stay true, besides the goal, as victims are given back."""


def solve(
    candidates: Iterable[Victim], goal: Goal, transaction: Transaction, invariant: Invariant | None = None
) -> list[Victim] | None:
    """The victims that have to go for the goal to hold; or None, with nothing taken, if all of them are not enough."""
    taken = take_until(candidates, goal, transaction)
    if taken is None:
        return None
    *earlier, last = taken  # The goal did not hold without the last one.
    return [*reprieve(earlier, goal, transaction, invariant), last]


def take_until(candidates: Iterable[Victim], goal: Goal, transaction: Transaction) -> list[Victim] | None:
    """The first half of `solve`. `candidates` is read lazily, so that each is chosen with the earlier ones gone."""
    mark, taken = transaction.mark(), []
    for victim in candidates:
        transaction.take(victim)
        taken.append(victim)
        if goal():
            return taken
    transaction.rollback(mark)
    return None


def reprieve(
    taken: Sequence[Victim], goal: Goal, transaction: Transaction, invariant: Invariant | None = None
) -> list[Victim]:
    """The second half of `solve`: give back, from last to first, each victim without which the goal still holds.

    Returns the rest. After a few successes in a row it tries ever larger runs at once, which gives the same result in
    fewer trials.
    """
    is_sound = invariant() if invariant and taken else lambda: True
    needed: list[Victim] = []
    end, streak = len(taken), 0
    while end:
        start = max(0, end - (1 << max(0, streak - 3)))
        run, mark = taken[start:end], transaction.mark()
        for victim in reversed(run):
            transaction.give_back(victim)
        if is_sound() and goal():
            end, streak = start, streak + 1
            continue
        transaction.rollback(mark)
        if len(run) == 1:
            needed.append(run[0])
            end = start
        streak = 0
    return needed[::-1]


def best_possible(candidates: Iterable[Victim], measure: Callable[[], object], transaction: Transaction) -> Goal:
    """A goal that vetoes cannot put out of reach: that `measure` is as it would be with every candidate gone."""
    mark = transaction.mark()
    for victim in candidates:
        transaction.take(victim)
    best = measure()
    transaction.rollback(mark)
    return lambda: measure() == best
