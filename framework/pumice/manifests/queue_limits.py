"""Finds the amounts of a Volcano Queue that contradict each other, or those of its children."""

from collections.abc import Iterator
from typing import NamedTuple

from pumice.model.queue import Queue
from pumice.model.resources import Resources, describe, total_of


class Excess(NamedTuple):
    """Amounts that exceed their limits, and those limits, in words."""

    amounts: str
    limits: str


class Contradiction(NamedTuple):
    """Amounts in a Queue's spec that cannot all be kept. `field` names those that are too large."""

    code: str
    field: str
    message: str


def excess(amounts: Resources, limits: Resources) -> Excess | None:
    if not (over := [name for name, amount in amounts.items() if amount > limits.get(name, amount)]):
        return None
    return Excess(describe({name: amounts[name] for name in over}), describe({name: limits[name] for name in over}))


def contradictions(queue: Queue) -> Iterator[Contradiction]:
    for small, large in (("guarantee", "deserved"), ("guarantee", "capability"), ("deserved", "capability")):
        if over := excess(getattr(queue, small), getattr(queue, large)):
            message = f"its `{small}` of {over.amounts} is more than its `{large}` of {over.limits}"
            yield Contradiction("BeyondOwnLimit", small, message)
    for field in ("guarantee", "deserved"):
        if over := excess(total_of(getattr(child, field) for child in queue.children), getattr(queue, field)):
            message = f"its children's `{field}` adds up to {over.amounts}, but its own is {over.limits}"
            yield Contradiction("BeyondParent", field, message)
    for child in queue.children:
        if over := excess(child.capability, queue.capability):
            message = f"its child {child.name} has a `capability` of {over.amounts}, but its own is {over.limits}"
            yield Contradiction("BeyondParent", "capability", message)
