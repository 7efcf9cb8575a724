"""What `capacity` and `proportion` have in common: limits, and the rules by which a share comes back.

They differ only in how a queue's share is worked out. A resource that a share does not name neither limits a
claimant nor makes a victim.
"""

from collections.abc import Collection, Sequence

from pumice.api import (
    ADMISSION,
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
    total_of,
)


def over_limit(
    code: str, limit_name: str, job: Job | None, queue: Queue, resource: str, used: int, wanted: int, limit: int
) -> Reason:
    has, most = quantity(resource, used), quantity(resource, limit)
    asks = f"it needs {quantity(resource, wanted)} {resource}, and " if wanted else ""
    taken = "in use or admitted" if used > queue.allocated.get(resource, 0) else "in use"
    return Reason(
        f"{asks}queue {queue.name} has {has}{'' if wanted else ' ' + resource} {taken} of {limit_name} of {most}",
        code,
        numbers={"requested": wanted, "used": used, "limit": limit},
        queue=queue.name,
        resources=(resource,),
        permanent=job is not None and job.allocated.get(resource, 0) + wanted > limit,
        until=ADMISSION if job and not job.admitted else SHARES,
    )


def dominant_share(used: Resources, share: Resources) -> float:
    return max(
        [used.get(name, 0) / amount if amount else min(used.get(name, 0), 1) for name, amount in share.items()],
        default=0.0,
    )


def guarded_limits(total: Resources, queues: Collection[Queue]) -> dict[Queue, dict[str, int]]:
    """What each of these siblings may hold of `total`: its capability, and not what the others are guaranteed."""
    guaranteed = total_of(queue.guarantee for queue in queues)
    limits = {}
    for queue in queues:
        limit = {
            name: max(amount - guaranteed.get(name, 0), 0) + queue.guarantee.get(name, 0)
            for name, amount in total.items()
        }
        limits[queue] = limit | {
            name: min(amount, limit.get(name, amount)) for name, amount in queue.capability.items()
        }
    return limits


class ShareKeeper:
    treats_alike = True
    always_on = ("protect_victim",)
    hierarchy = False

    def __init__(self) -> None:
        self.limits: dict[Queue, dict[str, int]] = {}
        self._kinds: dict[Queue, set[frozenset[str]]] = {}
        self._found_within: set[Queue] = set()
        self._found_at_floor: set[Queue] = set()

    def share(self, queue: Queue, claimant: Job | None = None) -> Resources:
        raise NotImplementedError

    def chain(self, queue: Queue, other: Queue | None = None) -> Sequence[Queue]:
        """The queues whose limits bind work in `queue`; with `other`, those that the two do not share."""
        if not self.hierarchy:
            return (queue,)
        return queue.path if other is None else queue.path_below(other)

    def used(self, queue: Queue) -> Resources:
        return queue.allocated if self.hierarchy or not queue.children else queue.own("allocated")

    def running(self, queue: Queue, resource: str) -> int:
        """Claims are left out, or a job that has run for days would go for one that has not even started."""
        claimed = queue.claimed if self.hierarchy or not queue.children else queue.own("claimed")
        return self.used(queue).get(resource, 0) - claimed.get(resource, 0)

    def held(self, queue: Queue) -> Resources:
        return queue.held if self.hierarchy or not queue.children else queue.own("held")

    @hookimpl(specname="session_open")
    def forget_changed_queues(self, session: Session) -> None:
        for queue in session.demand_changed:
            self._kinds.pop(queue, None)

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
                used = self.used(queue).get(resource, 0) - session.elastic(queue).get(resource, 0)
                used = max(used, 0) + session.promised(queue).get(resource, 0) + self.held(queue).get(resource, 0)
                if used + wanted > limit:
                    whole = limit == session.total.get(resource, 0) and resource not in queue.capability
                    name = "the cluster's total" if whole else "its limit"
                    return over_limit("QueueFull", name, job, queue, resource, used, wanted, limit)
        return PERMIT

    @hookimpl
    def tasks_placed(self, session: Session, job: Job) -> None:
        """A queue that rises above its share, or further above its guarantee, gives others something to reclaim."""
        if not self._found_at_floor.isdisjoint(job.queue.path):
            self._found_at_floor.difference_update(job.queue.path)
            session.wake(SHARES)
        for queue in self._found_within.intersection(job.queue.path):
            used = self.used(queue)
            if any(used.get(name, 0) > amount for name, amount in self.share(queue).items()):
                self._found_within.remove(queue)
                session.wake(SHARES)

    @hookimpl
    def may_reclaim(self, bid: Bid) -> Reason | None:
        job, request = bid.job, bid.request
        if self.share(job.queue, job).keys().isdisjoint(request):
            return Reason(f"queue {job.queue.name} has no share of anything that it requests", "NoShare", until=SHARES)
        branches = {job.queue: None}
        if self.hierarchy:
            for lender in bid.victim_queues:
                branches[(self.chain(job.queue, lender) or (job.queue,))[-1]] = None
        for queue in branches:
            share, used = self.share(queue, job), self.used(queue)
            for resource, wanted in request.items():
                if resource in share and used.get(resource, 0) + wanted > share[resource]:
                    has = used.get(resource, 0)
                    return over_limit("AboveShare", "its share", job, queue, resource, has, wanted, share[resource])
        return None

    @hookimpl
    def may_grant(self, bid: Bid, queue: Queue, priority: int) -> bool | None:
        if bid.action != "reclaim":
            return None
        if self.hierarchy and queue.misplaced:
            return False
        if queue not in self._kinds:
            requests = {task.request for job in queue.all_jobs() for task in job.tasks.values()}
            self._kinds[queue] = {frozenset(request) for request in requests}
        kinds = self._kinds[queue]
        return all(any(self._owes(link, kind, bid.job) for kind in kinds) for link in self.chain(queue, bid.job.queue))

    @hookimpl
    def grant_victim(self, bid: Bid, victim: Victim) -> bool | None:
        if bid.action != "reclaim":
            return None
        lender = victim.job.queue
        return all(self._owes(link, victim.request, bid.job) for link in self.chain(lender, bid.job.queue) or (lender,))

    @hookimpl
    def protect_victim(self, bid: Bid, victim: Victim) -> Reason | None:
        if bid.action != "reclaim" or victim.job.workload:
            return None
        for queue in self.chain(victim.job.queue, bid.job.queue):
            for resource, floor in queue.guarantee.items():
                lost = victim.request.get(resource, 0)
                if lost and self.running(queue, resource) - lost < floor:
                    self._found_at_floor.add(queue)
                    message = (
                        f"queue {queue.name} would fall below its guarantee of {quantity(resource, floor)} {resource}"
                    )
                    return Reason(message, "Guarantee", numbers={"guarantee": floor}, resources=(resource,))
        return None

    def _owes(self, queue: Queue, resources: Collection[str], claimant: Job) -> bool:
        """Whether the queue is above its share in one of these resources, or its share names none of them."""
        share, named = self.share(queue, claimant), False
        for resource in resources:
            if resource in share:
                if self.running(queue, resource) > share[resource]:
                    return True
                named = True
        if named:
            self._found_within.add(queue)
        return not named
