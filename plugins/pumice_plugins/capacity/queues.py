"""The half of `capacity` that serves Volcano's Queues."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from msgspec import field

from pumice.api import Arguments, Bid, Job, Queue, Reason, Resources, Session, hookimpl
from pumice_plugins.guarantees import floors_in_tree
from pumice_plugins.limits import dominant_share, guarded_limits
from pumice_plugins.shares import SharePolicy


class QueuePolicy(SharePolicy):
    """Takes each Volcano queue's share and limits from its `deserved`, `guarantee` and `capability`."""

    class Args(Arguments):
        ignored: ClassVar[tuple[str, ...]] = ("ancestorReclaimLevel", "capacity.D*Enable")
        hierarchy: bool = field(name="enableHierarchy", default=False)
        """Arrange queues in a tree by `spec.parent`."""

    def __init__(self, args: Args) -> None:
        super().__init__()
        self.hierarchy = args.hierarchy
        self._shares: dict[Queue, Resources] = {}
        self._cache_key: object = None

    def share(self, queue: Queue, claimant: Job | None = None) -> Resources:
        return self._shares.get(queue, {})

    @hookimpl
    def session_open(self, session: Session) -> None:
        cache_key = session.queue_edits, dict(session.total)
        if cache_key == self._cache_key:
            return
        self._cache_key, total = cache_key, session.total
        queues = [queue for queue in session.queues.values() if queue.exists]
        floors = floors_in_tree(session.root) if self.hierarchy else {queue: queue.guarantee for queue in queues}
        limits = self._tree_limits(session.root, floors, total) if self.hierarchy else guarded_limits(total, floors)
        self.set_limits(limits, floors, total)
        self._shares = {queue: self._share(queue) for queue in queues}

    @staticmethod
    def _tree_limits(root: Queue, floors: Mapping[Queue, Resources], total: Resources) -> dict[Queue, dict[str, int]]:
        """The limits of every queue in the hierarchy.

        As in Volcano, the root is unlimited unless it has a capability. But a guarantee is a part of what the nodes
        have, so in a resource that is guaranteed, the root's children divide no more than that.
        """
        limits, top = {root: dict(root.capability)}, dict(root.capability)
        for name in {name for child in root.children for name, amount in floors[child].items() if amount}:
            top[name] = min(total.get(name, 0), top.get(name, total.get(name, 0)))
        for parent in root.walk():
            children = {child: floors[child] for child in parent.children}
            limits |= guarded_limits(top if parent is root else limits[parent], children)
        return limits

    def _share(self, queue: Queue) -> Resources:
        limits = {} if self.hierarchy else self.limits[queue]
        share = {name: min(amount, limits.get(name, amount)) for name, amount in queue.deserved.items()}
        if queue.share_limit:
            share = {name: min(amount, queue.share_limit.get(name, amount)) for name, amount in share.items()}
        return share | {name: max(floor, share.get(name, 0)) for name, floor in queue.guarantee.items()}

    @hookimpl
    def job_valid(self, job: Job) -> Reason | None:
        queue = job.queue
        if self.hierarchy and not job.workload:
            if queue.misplaced:
                return Reason(f"queue {queue.name} is invalid: {queue.misplaced}", "QueueInvalid")
            if queue.children or not queue.parent:
                return Reason(f"queue {queue.name} has child queues, and only leaves run jobs", "QueueNotLeaf")
        return None

    @hookimpl(specname="job_enqueueable")
    def admit_only_to_leaves(self, job: Job) -> Reason | None:
        return self.job_valid(job)

    @hookimpl
    def queue_lineage(self, queue: Queue) -> Sequence[Queue] | None:
        return queue.path[-2:0:-1] if self.hierarchy and queue.kind == "Queue" else None

    @hookimpl
    def queue_order(self, queue: Queue, depth: int) -> tuple[float, ...]:
        """A queue's own priority first; then the branch that has used least of its share."""
        branch = queue.path[max(len(queue.path) - 2 - depth, 0)] if self.hierarchy else queue
        share = self._shares.get(branch)
        return -queue.priority, dominant_share(self.total(branch, "allocated"), share) if share else 1.0, not share

    @hookimpl
    def victim_queue_order(self, bid: Bid, queue: Queue) -> float:
        """Reclaim first from the queues that are nearest to the claimant's in the tree."""
        return len(self.chain(bid.job.queue, queue))
