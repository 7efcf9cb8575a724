"""Dominant resource fairness, among jobs and, with `enableHierarchy`, among queues."""

from collections.abc import Sequence

import msgspec

from pumice.api import SHARES, Arguments, Bid, Job, Queue, Resources, Session, Victim, hookimpl, total_of
from pumice_plugins.drf.dominant import TOLERANCE, dominant_fraction, less
from pumice_plugins.drf.hierarchy import Group, is_fairer, paths_of, standing


class Drf:
    """Serve first the job that holds least of its scarcest resource, and let it preempt towards equal shares."""

    treats_alike = True
    stable_job_order = True

    class Args(Arguments):
        hierarchy: bool = msgspec.field(name="enableHierarchy", default=False)
        """Also share among queues, by their `volcano.sh/hierarchy` and `volcano.sh/hierarchy-weights`."""

    def __init__(self, args: Args) -> None:
        self.grants_by_queue = not args.hierarchy
        self._hierarchy = args.hierarchy
        self._total: Resources = {}
        self._paths: dict[Queue, list[Group]] = {}
        self._queue_edits = -1
        if not args.hierarchy:
            # A hook that is None is not called, so the other plugins order the queues.
            self.queue_lineage = self.queue_order = self.tasks_placed = None  # type: ignore[assignment,method-assign]

    @hookimpl
    def session_open(self, session: Session) -> None:
        self._total = session.total
        if self._hierarchy and session.demand_changed:
            session.wake(SHARES)
        if self._hierarchy and self._queue_edits != session.queue_edits:
            self._queue_edits = session.queue_edits
            self._paths = paths_of(queue for queue in session.queues.values() if queue.exists)

    @hookimpl
    def job_order(self, job: Job) -> float:
        return dominant_fraction(job.allocated, self._total) if job.seated else 0.0

    @hookimpl
    def queue_lineage(self, queue: Queue) -> Sequence[Group]:
        return self._paths.get(queue, [])[:-1]

    @hookimpl
    def queue_order(self, session: Session, queue: Queue, depth: int) -> tuple[bool, float]:
        path = self._paths.get(queue)
        if not path:
            return False, 0.0
        group = path[min(depth, len(path) - 1)]
        used = session.root.allocated
        exhausted = {name for name, amount in self._total.items() if used.get(name, 0) >= amount}
        saturated, _, share = standing(group, self._total, exhausted)
        return saturated, share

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
        gained = dominant_fraction(total_of((bid.job.allocated, bid.request)), self._total)
        left = dominant_fraction(less(victim.job.allocated, victim.request), self._total)
        return victim.job.priority <= bid.job.priority and gained <= left + TOLERANCE

    def _is_fairer(self, bid: Bid, victim_queue: Queue, lost: Resources) -> bool:
        ours, theirs = self._paths.get(bid.job.queue, ()), self._paths.get(victim_queue, ())
        return is_fairer(ours, bid.request, theirs, lost, self._total)
