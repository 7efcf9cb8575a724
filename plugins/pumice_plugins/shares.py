"""The rules that `capacity` and `proportion` have in common: admission up to a limit, and reclaim up to a share."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter
from typing import Literal

from pumice.api import (
    PERMIT,
    SHARES,
    Bid,
    Job,
    Permit,
    Queue,
    Reason,
    Resources,
    Session,
    Victim,
    hookimpl,
    quantity,
)
from pumice_plugins.guarantees import Guarantees, Total
from pumice_plugins.limits import RESHARED, above_share_shielded, over_limit
from pumice_plugins.matching.devices import unrequested

_DEVICE_NEEDS = attrgetter("device_needs")


class SharePolicy:
    """Base class of a plugin that gives each Volcano queue a share. A subclass implements `share` and sets the limits.

    A share is judged only in the resources that are short for the claimant; see `_judged`.
    """

    treats_alike = True
    grants_by_queue = True
    always_on = ("protect_victim",)
    hierarchy = False

    def __init__(self) -> None:
        self.limits: dict[Queue, dict[str, int]] = {}
        """The most that each queue may hold."""
        self._tight_limits: dict[Queue, list[tuple[Queue, dict[str, int]]]] = {}
        """For each queue, the limits on its path that are tighter than the nodes themselves."""
        self._guarantees: list[Guarantees] = []
        """Without and with reserved quota. A parent may hold less of that than its child, so neither is enough."""
        self._requested_names: dict[Queue, list[tuple[str, ...]]] = {}
        """For each queue, the distinct sets of resources that its pods request. They are sorted, since the order in
        which they are judged decides who is woken later."""
        self._seen_within_share: set[Queue] = set()
        """Queues that gave no victim because they were within their share. Claimants are woken if one outgrows it."""
        self._seen_at_guarantee: set[Queue] = set()
        """Queues whose guarantee protected a victim. Claimants are woken if one grows."""

    def share(self, queue: Queue, claimant: Job | None = None) -> Resources:
        """What the queue is entitled to. `claimant` is the job being judged, whose own demand may change the shares."""
        raise NotImplementedError

    def set_limits(
        self, limits: dict[Queue, dict[str, int]], floors: Mapping[Queue, Resources], cluster_total: Resources
    ) -> None:
        """`floors` has what is guaranteed to each queue."""
        self.limits = limits
        usages: list[list[Total]] = [["allocated"], ["allocated", "held"]] if any(floors.values()) else []
        self._guarantees = [Guarantees(floors, self.chain, self.total, counted) for counted in usages]
        tight = {
            queue: {name: n for name, n in most.items() if n < cluster_total.get(name, 0) or name in queue.capability}
            for queue, most in limits.items()
        }
        self._tight_limits = {
            queue: [(link, tight[link]) for link in self.chain(queue) if tight[link]] for queue in limits
        }

    def chain(self, queue: Queue, other: Queue | None = None) -> Sequence[Queue]:
        """The queue and the ancestors whose limits bind its work; with `other`, only those not above `other`."""
        if not self.hierarchy:
            return (queue,)
        return queue.path if other is None else queue.path_below(other)

    def total(self, queue: Queue, name: Literal["allocated", "claimed", "shielded", "held"]) -> Resources:
        """One of the queue's totals. The queues below it count only if the hierarchy is enabled."""
        return getattr(queue, name) if self.hierarchy or not queue.children else queue.own(name)

    def _running(self, queue: Queue, resource: str) -> int:
        """What the queue's pods hold without its claims, lest a running job be evicted for one that has not started."""
        return self.total(queue, "allocated").get(resource, 0) - self.total(queue, "claimed").get(resource, 0)

    @hookimpl(specname="session_open")
    def forget_changed_queues(self, session: Session) -> None:
        for queue in session.demand_changed:
            self._requested_names.pop(queue, None)

    @hookimpl
    def queue_share(self, queue: Queue) -> Resources | None:
        return self.share(queue) if queue.kind == "Queue" else None

    @hookimpl
    def job_enqueueable(self, session: Session, job: Job) -> Permit | Reason:
        for queue in self.chain(job.queue):
            limits = self.limits.get(queue, {})
            for resource, wanted in job.min_resources.items():
                limit = limits.get(resource, None if self.hierarchy else 0)
                if limit is None:
                    continue
                used = self.total(queue, "allocated").get(resource, 0) - session.elastic(queue).get(resource, 0)
                used = max(used, 0) + session.promised(queue).get(resource, 0)
                used += self.total(queue, "held").get(resource, 0)
                if used + wanted > limit:
                    whole = limit == session.total.get(resource, 0) and resource not in queue.capability
                    name = "the cluster's total" if whole else "its limit"
                    return over_limit("QueueFull", name, job, queue, resource, used, wanted, limit)
        return PERMIT

    @hookimpl
    def allocatable(self, session: Session, job: Job, request: Resources) -> Reason | None:
        own = job.volcano_queue
        for queue, limits in self._tight_limits.get(own, ()) if own else ():
            allocated, held = self.total(queue, "allocated"), self.total(queue, "held")
            for resource, wanted in request.items():
                if resource in limits:
                    used = allocated.get(resource, 0) + held.get(resource, 0)
                    if used + wanted > limits[resource]:
                        return over_limit(
                            "QueueFull", "its limit", job, queue, resource, used, wanted, limits[resource]
                        )
        for guarantees in self._guarantees:
            if reason := guarantees.refusal(session, job, request, self.limits):
                return reason
        return None

    @hookimpl
    def workload_allocatable(self, session: Session, job: Job, request: Resources) -> Reason | None:
        return self.allocatable(session, job, request)

    @hookimpl
    def tasks_placed(self, session: Session, job: Job) -> None:
        """Wake claimants if a queue rose above its share or its guarantee, since they may now reclaim from it."""
        path = (job.volcano_queue or job.queue).path
        if not self._seen_at_guarantee.isdisjoint(path):
            self._seen_at_guarantee.difference_update(path)
            session.wake(SHARES)
        for queue in self._seen_within_share.intersection(path):
            used = self.total(queue, "allocated")
            if any(used.get(name, 0) > amount for name, amount in self.share(queue).items()):
                self._seen_within_share.remove(queue)
                session.wake(SHARES)

    @hookimpl
    def may_shield(self, job: Job, request: Resources) -> Reason | None:
        queue = self._share_holder(job)
        share, used = self.share(queue), self.total(queue, "shielded")
        for resource, wanted in request.items():
            if resource in share and used.get(resource, 0) + wanted > share[resource]:
                return above_share_shielded(queue, resource, used.get(resource, 0), wanted, share[resource])
        return None

    @hookimpl
    def may_reclaim(self, bid: Bid) -> Reason | None:
        job, request = bid.job, bid.request
        holder = self._share_holder(job)
        named = self.share(holder, job).keys()
        devices = map(unrequested, filter(_DEVICE_NEEDS, () if bid.is_exact else job.tasks.values()))
        if named.isdisjoint(request) and named.isdisjoint(itertools.chain.from_iterable(devices)):
            message = f"queue {job.queue.name} has no share of anything that it requests"
            return Reason(message, "NoShare", until=RESHARED)
        branches = {holder: None}
        if self.hierarchy:
            for borrower in bid.victim_queues:
                branches[(self.chain(holder, borrower) or (holder,))[-1]] = None
        for queue in branches:
            share, used, held = self.share(queue, job), self.total(queue, "allocated"), self.total(queue, "held")
            for resource in _judged(share, bid.short, request):
                has, wanted = (
                    used.get(resource, 0) + (held.get(resource, 0) if queue is holder else 0),
                    request[resource],
                )
                if has + wanted > share[resource]:
                    return over_limit("AboveShare", "its share", job, queue, resource, has, wanted, share[resource])
        return None

    @hookimpl
    def may_grant(self, bid: Bid, queue: Queue, priority: int) -> bool | None:
        if bid.action != "reclaim":
            return None
        if self.hierarchy and (queue.misplaced or self._share_holder(bid.job) in queue.path[1:]):
            return False
        if queue not in self._requested_names:
            requests = {task.request for job in queue.all_jobs() for task in job.tasks.values()}
            self._requested_names[queue] = sorted({tuple(sorted(request)) for request in requests})
        requested, chain = self._requested_names[queue], self.chain(queue, bid.job.queue)
        return all(any(self._is_above_share(link, names, bid) for names in requested) for link in chain)

    @hookimpl
    def grant_victim(self, bid: Bid, victim: Victim) -> bool | None:
        if bid.action != "reclaim":
            return None
        borrower = victim.job.queue
        if self.hierarchy and self._share_holder(bid.job) in borrower.path[1:]:
            return False
        chain = self.chain(borrower, bid.job.queue) or (borrower,)
        return all(self._is_above_share(link, victim.request, bid) for link in chain)

    @hookimpl
    def protect_victim(self, bid: Bid, victim: Victim) -> Reason | None:
        is_for_quota = victim.job.workload and not bid.job.admitted  # Kueue's own rules alone decide that.
        if bid.action != "reclaim" or is_for_quota or not victim.job.volcano_queue:
            return None
        for queue in self.chain(victim.job.volcano_queue, bid.job.volcano_queue or bid.job.queue):
            for resource, floor in queue.guarantee.items():
                lost = victim.request.get(resource, 0) if resource in bid.short or not bid.short else 0
                if lost and self._running(queue, resource) - lost < floor:
                    self._seen_at_guarantee.add(queue)
                    message = (
                        f"queue {queue.name} would fall below its guarantee of {quantity(resource, floor)} {resource}"
                    )
                    return Reason(message, "Guarantee", numbers={"guarantee": floor}, resources=(resource,))
        return None

    def _share_holder(self, job: Job) -> Queue:
        """The job's queue; or if that one's share names nothing, its nearest ancestor below the root that has one."""
        queue = job.queue
        if self.hierarchy and not self.share(queue):
            return next((ancestor for ancestor in queue.path[1:-1] if self.share(ancestor)), queue)
        return queue

    def _is_above_share(self, queue: Queue, held: Collection[str], bid: Bid) -> bool:
        """Whether the queue is above its share for a victim that holds these resources, or names none of them."""
        share = self.share(queue, bid.job)
        short: Collection[str] = bid.short
        if not short and (task := next(filter(_DEVICE_NEEDS, bid.job.tasks.values()), None)):
            short = unrequested(task)  # It may lack these, though no node's sums show it.
        judged = _judged(share, short, held)
        for resource in judged:
            if self._running(queue, resource) > share[resource]:
                return True
        if judged:
            self._seen_within_share.add(queue)
        return not judged


def _judged(share: Resources, short: Collection[str], requested: Collection[str]) -> list[str]:
    """Of what a pod requests and a share names: the short resources, or all of them if none is short."""
    named = [resource for resource in requested if resource in share]
    return [resource for resource in named if resource in short] or named
