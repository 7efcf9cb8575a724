"""The measure that dominant resource fairness equalises."""

from collections.abc import Container

from pumice.api import Resources

TOLERANCE = 1e-6
"""Fractions that differ by less count as equal."""


def dominant_fraction(amounts: Resources, total: Resources, ignoring: Container[str] = ()) -> float:
    """The largest fraction of the cluster's `total` that `amounts` takes in any resource."""
    fractions = [amount / total[name] for name, amount in amounts.items() if total.get(name) and name not in ignoring]
    return max(fractions, default=0.0)


def less(amounts: Resources, lost: Resources) -> Resources:
    return {name: amount - lost.get(name, 0) for name, amount in amounts.items()}
