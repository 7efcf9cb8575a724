"""Arithmetic on Kueue's quota tree. Nothing here changes it."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from pumice.api import Resources
from pumice.api.kueue import Book, QuotaQueue, unpair


def available(node: QuotaQueue, key: str, book: Book = "planned") -> int:
    """What the node could take of one pair without evicting; negative if the tree is overdrawn."""
    used = (node.planned if book == "planned" else node.present).get(key, 0)
    quota = node.subtree.get(key, 0)
    if node.parent is None:
        return quota - used
    room = available(node.parent, key, book) + max(0, node.kept.get(key, 0) - used)
    limit = node.borrowing_limit.get(key)
    return room if limit is None else min(room, quota + limit - used)


def potential(node: QuotaQueue, key: str) -> int:
    """What the node could take of one pair if nothing ran."""
    quota = node.subtree.get(key, 0)
    if node.parent is None:
        return quota
    most = node.kept.get(key, 0) + potential(node.parent, key)
    limit = node.borrowing_limit.get(key)
    return most if limit is None else min(most, quota + limit)


def fits(queue: QuotaQueue, usage: Resources, book: Book = "planned") -> bool:
    return all(amount <= max(0, available(queue, key, book)) for key, amount in usage.items())


def within_quota(node: QuotaQueue, usage: Resources) -> bool:
    """Whether the node could take this without borrowing."""
    return all(node.planned.get(key, 0) + amount <= node.subtree.get(key, 0) for key, amount in usage.items())


def is_over(node: QuotaQueue, keys: Iterable[str]) -> bool:
    """Whether it borrows any of these pairs."""
    return any(node.planned.get(key, 0) > node.subtree.get(key, 0) for key in keys)


def lender(queue: QuotaQueue, key: str, amount: int) -> QuotaQueue:
    """The lowest node whose quota would hold this amount too, else the root."""
    for node in queue.path:
        used = node.planned.get(key, 0)
        if used + amount <= node.subtree.get(key, 0):
            return node
        amount -= max(0, node.kept.get(key, 0) - used)
    return queue.root


def passed_up(node: QuotaQueue, change: Resources) -> Resources:
    """How a change of a node's usage would change its parent's."""
    if not node.kept:
        return change
    passed = {}
    for key, amount in change.items():
        used, kept = node.planned.get(key, 0), node.kept.get(key, 0)
        passed[key] = max(used + amount, kept) - max(used, kept)
    return passed


def along_path(queue: QuotaQueue, change: Resources) -> dict[QuotaQueue, Resources]:
    """How a change of a queue's usage would change that of each node on its path."""
    changes = {}
    for node in queue.path:
        changes[node] = change
        change = passed_up(node, change)
    return changes


def uncovered(node: QuotaQueue) -> dict[str, int]:
    """What a node uses beyond its quota and all that it is allowed to borrow."""
    excess = {}
    for key, used in node.planned.items():
        lists_it = node.kind == "Cohort" or key in node.deserved
        limit = node.borrowing_limit.get(key) if node.parent and lists_it else 0
        if limit is not None and (beyond := used - node.subtree.get(key, 0) - limit) > 0:
            excess[key] = beyond
    return excess


class Share(NamedTuple):
    """Shares compare as tuples: a borrower of weight 0 ranks above all others."""

    weightless: bool
    value: float

    @property
    def weighted(self) -> float:
        return math.inf if self.weightless else self.value


def borrowed(node: QuotaQueue, change: Resources | None = None) -> dict[str, int]:
    """By pair, after this change of its usage."""
    if node.parent is None:
        return {}
    planned, change = node.planned, change or {}
    return {
        key: beyond
        for key, quota in node.subtree.items()
        if (beyond := planned.get(key, 0) + change.get(key, 0) - quota) > 0
    }


def share(node: QuotaQueue, loans: Resources) -> Share:
    """The largest part of any resource that it borrows, in thousandths of what it could, by its weight."""
    if not loans or node.parent is None:
        return Share(False, 0.0)
    by_resource: dict[str, int] = {}
    for key, amount in loans.items():
        resource = unpair(key)[1]
        by_resource[resource] = by_resource.get(resource, 0) + amount
    could = _lendable(node.parent)
    ratio = max((amount * 1000 / could[name] for name, amount in by_resource.items() if could.get(name)), default=0.0)
    return Share(False, ratio / node.weight) if node.weight else Share(ratio > 0, ratio)


def _lendable(cohort: QuotaQueue) -> dict[str, int]:
    if cohort.lendable is None:
        cohort.lendable = {}
        for key in cohort.root.subtree:
            resource = unpair(key)[1]
            cohort.lendable[resource] = cohort.lendable.get(resource, 0) + potential(cohort, key)
    return cohort.lendable
