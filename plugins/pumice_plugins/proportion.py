"""Shares by weight."""

from collections.abc import Mapping

import numpy as np

from pumice.api import PODS, SHARES, Job, Queue, Reason, Resources, Session, hookimpl, total_of
from pumice_plugins.shares import ShareKeeper, dominant_share, guarded_limits, over_limit


class Proportion(ShareKeeper):
    """Divide the cluster among the queues that have jobs, by weight, giving none more than it asks for."""

    def __init__(self) -> None:
        super().__init__()
        self._total: Resources = {}
        self._demands: dict[Queue, Resources] = {}
        self._shares: dict[Queue, Resources] = {}
        self._if_admitted: tuple[Job | None, dict[Queue, Resources]] = (None, {})
        self._basis: object = None

    def share(self, queue: Queue, claimant: Job | None = None) -> Resources:
        """A claimant that is not admitted has no pods to count as demand, so its minimum stands in for them."""
        if claimant is None or claimant.admitted or claimant.tasks:
            return self._shares.get(queue, {})
        if self._if_admitted[0] is not claimant:
            demand = total_of((self._demands.get(claimant.queue, {}), claimant.min_resources))
            self._if_admitted = claimant, self._divide({**self._demands, claimant.queue: demand})
        return self._if_admitted[1].get(queue, {})

    @hookimpl
    def session_open(self, session: Session) -> None:
        self._if_admitted = None, {}
        basis = session.queue_edits, dict(session.total)
        if basis != self._basis:
            self._basis, self._total = basis
            self.limits = guarded_limits(self._total, [queue for queue in session.queues.values() if queue.exists])
        elif not session.demand_changed and all(bool(queue.jobs) == (queue in self._demands) for queue in self.limits):
            return
        self._demands = {queue: dict(queue.own("requested")) for queue in self.limits if queue.jobs}
        shares, self._shares = self._shares, self._divide(self._demands)
        if shares != self._shares:
            session.wake(SHARES)

    def _divide(self, demands: Mapping[Queue, Resources]) -> dict[Queue, Resources]:
        queues = list(demands)
        weights = np.array([queue.weight for queue in queues], float)
        shares: dict[Queue, dict[str, int]] = {queue: {} for queue in queues}
        for resource in sorted(self._total.keys() - {PODS}):
            ceilings = np.array([min(demands[q].get(resource, 0), self.limits[q][resource]) for q in queues], float)
            floors = np.array([queue.guarantee.get(resource, 0) for queue in queues], float)
            amounts, unsatisfied = np.zeros(len(queues)), np.ones(len(queues), bool)
            while unsatisfied.any() and (left := self._total[resource] - amounts.sum()) > 1e-12 * self._total[resource]:
                offers = amounts + left * weights * unsatisfied / weights[unsatisfied].sum()
                amounts = np.maximum(np.minimum(offers, ceilings), floors)
                if (unsatisfied == (amounts < ceilings)).all():
                    break
                unsatisfied = amounts < ceilings
            for queue, amount in zip(queues, np.floor(amounts + 1e-6).tolist(), strict=True):
                shares[queue][resource] = int(amount)
        return dict(shares)

    @hookimpl
    def queue_order(self, queue: Queue, depth: int) -> tuple[float, float]:
        return -queue.priority, dominant_share(self.used(queue), self.share(queue))

    @hookimpl
    def queue_overused(self, queue: Queue) -> Reason | None:
        share, used = self.share(queue), self.used(queue)
        if any(used.get(name, 0) < amount for name, amount in share.items()):
            return None
        # Where only the nodes are short, they have the better explanation.
        short = [
            name for name, n in sorted(share.items()) if n < min(self._demands[queue].get(name, 0), self._total[name])
        ]
        if not short:
            return None
        return over_limit("ShareUsed", "its share", None, queue, short[0], used.get(short[0], 0), 0, share[short[0]])

    @hookimpl
    def allocatable(self, job: Job, request: Resources) -> Reason | None:
        queue = job.queue
        share, allocated, held = self.share(queue, job), self.used(queue), self.held(queue)
        for resource, wanted in request.items():
            used, limit = allocated.get(resource, 0) + held.get(resource, 0), share.get(resource, 0)
            if used + wanted > limit and (limit < self._total.get(resource, 0) or resource in queue.capability):
                return over_limit("ShareUsed", "its share", job, queue, resource, used, wanted, limit)
        return None
