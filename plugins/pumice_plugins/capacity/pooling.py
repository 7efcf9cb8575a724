"""Arithmetic on Kueue's quota tree. Nothing here changes the tree.

A *node* is a ClusterQueue or a Cohort. A *key* is a pair of a flavor and a resource.
"""

# A generator would triple the cost of these tests, the hottest of a search.
# ruff: noqa: SIM110

from collections.abc import Iterable

from pumice.api import Resources
from pumice.api.kueue import Book, QuotaQueue, unpair

Share = tuple[bool, float]
"""A node's fair share as a sort key: whether the node borrows with weight 0, which ranks highest; then the number."""
NO_SHARE: Share = False, 0.0
_NO_CHANGE: Resources = {}


def cluster_queues(root: QuotaQueue) -> list[QuotaQueue]:
    """The ClusterQueues of a tree."""
    queues: list[QuotaQueue] | None = root.memo.get("cluster queues")
    if queues is None:
        queues = root.memo["cluster queues"] = [node for node in root.walk() if node.kind == "ClusterQueue"]
    return queues


def available(node: QuotaQueue, key: str, book: Book = "planned") -> int:
    """What the node could take of one pair without evicting; negative if the tree is overdrawn."""
    used = (node.planned if book == "planned" else node.present).get(key, 0)
    quota = node.subtree.get(key, 0)
    if node.parent is None:
        return quota - used
    room = available(node.parent, key, book)
    if node.kept:
        room += max(0, node.kept.get(key, 0) - used)
    limit = node.borrowing_limit.get(key)
    return room if limit is None or room < quota + limit - used else quota + limit - used


def potential(node: QuotaQueue, key: str) -> int:
    """What the node could take of one pair if nothing ran."""
    quota = node.subtree.get(key, 0)
    if node.parent is None:
        return quota
    most = node.kept.get(key, 0) + potential(node.parent, key)
    limit = node.borrowing_limit.get(key)
    return most if limit is None else min(most, quota + limit)


def fits(queue: QuotaQueue, usage: Resources, book: Book = "planned") -> bool:
    for key, amount in usage.items():
        if amount > 0 and amount > available(queue, key, book):
            return False
    return True


def within_quota(node: QuotaQueue, usage: Resources) -> bool:
    """Whether the node could add this usage without borrowing."""
    for key, amount in usage.items():
        if node.planned.get(key, 0) + amount > node.subtree.get(key, 0):
            return False
    return True


def has_unused(queue: QuotaQueue, keys: Iterable[str]) -> bool:
    """Whether the queue is below its nominal quota in each of these pairs."""
    for key in keys:
        if queue.planned.get(key, 0) >= queue.deserved[key]:
            return False
    return True


def is_over(node: QuotaQueue, keys: Iterable[str]) -> bool:
    """Whether the node borrows any of these pairs."""
    for key in keys:
        if node.planned.get(key, 0) > node.subtree.get(key, 0):
            return True
    return False


def lender(queue: QuotaQueue, key: str, amount: int) -> QuotaQueue:
    """The lowest node on the queue's path whose quota would hold this amount too; the root if there is none."""
    for node in queue.path:
        used = node.planned.get(key, 0)
        if used + amount <= node.subtree.get(key, 0):
            return node
        if node.kept:
            amount -= max(0, node.kept.get(key, 0) - used)
    return node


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


def share(node: QuotaQueue, change: Resources = _NO_CHANGE) -> Share | None:
    """The node's fair share after this change of its usage; None if it would borrow nothing.

    For each resource, what the node borrows is taken in thousandths of what its parent could have. The share is the
    largest of these, divided by the node's weight.
    """
    if node.parent is None:
        return None
    planned, largest = node.planned, None
    for quotas, whole in node.memo.get("shares") or _share_terms(node, node.parent):
        loan = 0
        for key, quota in quotas:
            if (beyond := planned.get(key, 0) + change.get(key, 0) - quota) > 0:
                loan += beyond
        if loan:
            part = loan * 1000 / whole if whole else 0.0
            if largest is None or part > largest:
                largest = part
    if largest is None:
        return None
    return (False, largest / node.weight) if node.weight else (largest > 0, largest)


def lendable(node: QuotaQueue, key: str) -> int:
    """What a loan of this pair is a share of: all that the node's parent could have of the resource, in any flavor."""
    terms = node.memo.get("shares") or (_share_terms(node, node.parent) if node.parent else ())
    return next((whole for quotas, whole in terms for each, _ in quotas if each == key), 0)


def _share_terms(node: QuotaQueue, parent: QuotaQueue) -> list[tuple[list[tuple[str, int]], int]]:
    """For each resource: the node's quota in each flavor, and what its parent could have of all flavors together."""
    quotas: dict[str, list[tuple[str, int]]] = {}
    wholes: dict[str, int] = {}
    for key in node.root.subtree:
        resource = unpair(key)[1]
        wholes[resource] = wholes.get(resource, 0) + potential(parent, key)
        if key in node.subtree:
            quotas.setdefault(resource, []).append((key, node.subtree[key]))
    terms = node.memo["shares"] = [(quotas[resource], wholes[resource]) for resource in quotas]
    return terms
