"""Dominant resource fairness, among jobs and, with `enableHierarchy`, among queues."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from pumice.api import SHARES, Arguments, Bid, Job, Queue, Resources, Session, Victim, hookimpl, total_of

_PATH, _WEIGHTS = "volcano.sh/hierarchy", "volcano.sh/hierarchy-weights"
_TOLERANCE = 1e-6


@dataclass(eq=False)
class _Group:
    """A node of the tree that queues' annotations describe."""

    weight: float
    children: dict[str, "_Group"] = field(default_factory=dict)
    queue: Queue | None = None
    below: list[Queue] = field(default_factory=list)


class Drf:
    """Serve first the job that holds least of its scarcest resource, and let it preempt towards equal shares."""

    treats_alike = True

    class Args(Arguments):
        hierarchy: bool = msgspec.field(name="enableHierarchy", default=False)
        """Also share among queues, by their `volcano.sh/hierarchy` and `volcano.sh/hierarchy-weights`."""

    def __init__(self, args: Args) -> None:
        self._hierarchy = args.hierarchy
        self._total: Resources = {}
        self._paths: dict[Queue, list[_Group]] = {}
        self._queue_edits = -1
        if not args.hierarchy:
            self.queue_lineage = self.queue_order = self.tasks_placed = None  # type: ignore[assignment,method-assign]

    @hookimpl
    def session_open(self, session: Session) -> None:
        self._total = session.total
        if self._hierarchy and session.demand_changed:
            session.wake(SHARES)
        if self._hierarchy and self._queue_edits != session.queue_edits:
            self._queue_edits = session.queue_edits
            root = _Group(1)
            self._paths = {queue: _enter(root, queue) for queue in session.queues.values() if queue.exists}

    @hookimpl
    def job_order(self, job: Job) -> float:
        return self._share(job.allocated) if job.seated else 0.0

    @hookimpl
    def queue_lineage(self, queue: Queue) -> Sequence[_Group]:
        return self._paths.get(queue, [])[:-1]

    @hookimpl
    def queue_order(self, session: Session, queue: Queue, depth: int) -> tuple[bool, float]:
        path = self._paths.get(queue)
        if not path:
            return False, 0.0
        group = path[min(depth, len(path) - 1)]
        used = session.root.allocated
        exhausted = {name for name, amount in self._total.items() if used.get(name, 0) >= amount}
        saturated, usage = self._standing(group, exhausted)
        return saturated, self._share(usage, exhausted) / group.weight

    @hookimpl
    def tasks_placed(self, session: Session) -> None:
        session.wake(SHARES)

    @hookimpl
    def may_grant(self, bid: Bid, queue: Queue, priority: int) -> bool | None:
        if bid.action == "preempt":
            return priority <= bid.job.priority
        return self._is_fairer(bid, queue, {}) if self._hierarchy else None

    @hookimpl
    def grant_victim(self, bid: Bid, victim: Victim) -> bool | None:
        if bid.action == "reclaim":
            return self._is_fairer(bid, victim.job.queue, victim.request) if self._hierarchy else None
        gained = self._share(total_of((bid.job.allocated, bid.request)))
        left = self._share(_less(victim.job.allocated, victim.request))
        return victim.job.priority <= bid.job.priority and gained <= left + _TOLERANCE

    def _is_fairer(self, bid: Bid, lender: Queue, lost: Resources) -> bool:
        """Whether, where the two branches part, the claimant's ends with no more than the victim's."""
        for ours, theirs in zip(self._paths.get(bid.job.queue, ()), self._paths.get(lender, ()), strict=False):
            if ours is not theirs:
                gained = total_of((*(queue.own("allocated") for queue in ours.below), bid.request))
                running = total_of(_less(queue.own("allocated"), queue.own("claimed")) for queue in theirs.below)
                left = _less(running, lost)
                return self._share(gained) / ours.weight <= self._share(left) / theirs.weight + _TOLERANCE
        return False

    def _share(self, amounts: Resources, ignoring: Sequence[str] | set[str] = ()) -> float:
        total = self._total
        shares = [amount / total[name] for name, amount in amounts.items() if total.get(name) and name not in ignoring]
        return max(shares, default=0.0)

    def _standing(self, group: _Group, exhausted: set[str]) -> tuple[bool, Resources]:
        """Whether the group can take no more, and its usage with its hungry children scaled to the hungriest.

        Without the scaling, a child that is far ahead in one resource would starve its siblings of another.
        """
        if queue := group.queue:
            used = queue.own("allocated")
            wanted = {name for name, amount in queue.own("requested").items() if amount > used.get(name, 0)}
            return not wanted or not wanted.isdisjoint(exhausted), used
        standings = [(*self._standing(child, exhausted), child.weight) for child in group.children.values()]
        shares = [self._share(usage, exhausted) / weight for _, usage, weight in standings]
        least = min((share for share, (full, _, _) in zip(shares, standings, strict=True) if not full), default=0.0)
        scaled = (
            usage if full or not share else {name: int(amount * least / share) for name, amount in usage.items()}
            for share, (full, usage, _) in zip(shares, standings, strict=True)
        )
        return all(full for full, _, _ in standings), total_of(scaled)


def _less(amounts: Resources, lost: Resources) -> Resources:
    return {name: amount - lost.get(name, 0) for name, amount in amounts.items()}


def _enter(root: _Group, queue: Queue) -> list[_Group]:
    """Hang a queue into the tree. One without annotations is a child of the root, with weight 1."""
    names = queue.annotations.get(_PATH, "").split("/")[1:32]
    weights = queue.annotations.get(_WEIGHTS, "").split("/")[1:]
    path, group = [], root
    for name, weight in zip(names, [*weights, *[""] * len(names)], strict=False):
        group = group.children.setdefault(name, _Group(_weight(weight)))
        path.append(group)
    path.append(group.children.setdefault(f"/{queue.name}", _Group(1, queue=queue)))
    for ancestor in path:
        ancestor.below.append(queue)
    return path


def _weight(text: str) -> float:
    try:
        return min(max(1.0, float(text)), 1e18)
    except ValueError:
        return 1.0
