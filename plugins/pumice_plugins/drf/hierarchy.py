"""Hierarchical DRF: the tree that queues' `volcano.sh/hierarchy` annotations describe, and the shares within it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pumice.api import Queue, Resources, total_of
from pumice_plugins.drf.dominant import TOLERANCE, dominant_fraction, less

_PATH, _WEIGHTS = "volcano.sh/hierarchy", "volcano.sh/hierarchy-weights"


@dataclass(eq=False)
class Group:
    """A node of the tree: one segment of the annotated paths, or a leaf that stands for one queue."""

    weight: float
    children: dict[str, "Group"] = field(default_factory=dict)
    queue: Queue | None = None
    """Set in a leaf."""
    below: list[Queue] = field(default_factory=list)
    """The queues of all leaves in this subtree."""


class Standing(NamedTuple):
    """How much of the cluster a group counts as having."""

    saturated: bool
    """The group can take no more: each of its queues wants nothing, or wants a resource that has run out."""
    usage: Resources
    share: float
    """The dominant fraction of `usage`, divided by the group's weight."""


def paths_of(queues: Iterable[Queue]) -> dict[Queue, list[Group]]:
    """Build the tree. Returns each queue's groups, from the root's child down to the queue's own leaf."""
    root = Group(1)
    return {queue: _add(root, queue) for queue in queues}


def standing(group: Group, total: Resources, exhausted: set[str]) -> Standing:
    """The group's standing, judged in the resources that are not `exhausted`.

    Children that can still grow are scaled down to the lowest share among them. Without that, a child that is far
    ahead in one resource would starve its siblings of another.
    """
    usage: Resources
    if queue := group.queue:
        usage = queue.own("allocated")
        wanted = {name for name, amount in queue.own("requested").items() if amount > usage.get(name, 0)}
        saturated = not wanted or not wanted.isdisjoint(exhausted)
    else:
        children = [standing(child, total, exhausted) for child in group.children.values()]
        lowest = min((child.share for child in children if not child.saturated), default=0.0)
        saturated = all(child.saturated for child in children)
        usage = total_of(
            child.usage
            if child.saturated or not child.share
            else {name: int(amount * lowest / child.share) for name, amount in child.usage.items()}
            for child in children
        )
    return Standing(saturated, usage, dominant_fraction(usage, total, exhausted) / group.weight)


def is_fairer(
    claimant_path: Sequence[Group], gained: Resources, victim_path: Sequence[Group], lost: Resources, total: Resources
) -> bool:
    """Whether, where the two paths part, the claimant's group would end with no higher a share than the victim's."""
    for ours, theirs in zip(claimant_path, victim_path, strict=False):
        if ours is not theirs:
            grown = total_of((*(queue.own("allocated") for queue in ours.below), gained))
            running = total_of(less(queue.own("allocated"), queue.own("claimed")) for queue in theirs.below)
            left = dominant_fraction(less(running, lost), total) / theirs.weight
            return dominant_fraction(grown, total) / ours.weight <= left + TOLERANCE
    return False


def _add(root: Group, queue: Queue) -> list[Group]:
    """Add a queue to the tree and return its path. A queue without annotations is a child of the root, of weight 1."""
    names = queue.annotations.get(_PATH, "").split("/")[1:32]
    weights = queue.annotations.get(_WEIGHTS, "").split("/")[1:]
    path, group = [], root
    for name, weight in zip(names, [*weights, *[""] * len(names)], strict=False):
        group = group.children.setdefault(name, Group(_weight(weight)))
        path.append(group)
    path.append(group.children.setdefault(f"/{queue.name}", Group(1, queue=queue)))
    for ancestor in path:
        ancestor.below.append(queue)
    return path


def _weight(text: str) -> float:
    try:
        return min(max(1.0, float(text)), 1e18)
    except ValueError:
        return 1.0
