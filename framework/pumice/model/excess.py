"""Usage that quota does not cover, and since when. Both kinds of queue count their grace period from this."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from pumice.model.resources import Resources


@dataclass(frozen=True, slots=True)
class Excess:
    """How far one queue's usage of one resource is beyond what its quota covers."""

    amount: int
    since: float
    """When it appeared or last grew. The grace period starts then."""
    inherited: int = 0
    """The part that was there when Pumice took over from Kueue. It is only warned of."""
    stuck: bool = False
    """Its grace period is over, and nothing that would reduce it may be evicted."""


def track_excess(
    before: Mapping[str, Excess], amounts: Resources, now: float, inherited: Collection[str] = ()
) -> dict[str, Excess]:
    """The excess of each resource, given the last measurement and today's `amounts`.

    `inherited` names the resources whose whole excess has just been found, and was made by someone else.
    """
    tracked = {}
    for key, amount in amounts.items():
        old = before.get(key) or Excess(0, now)
        since = now if amount > old.amount else min(old.since, now)
        tracked[key] = Excess(amount, since, amount if key in inherited else min(old.inherited, amount))
    return tracked
