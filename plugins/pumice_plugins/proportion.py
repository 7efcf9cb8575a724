"""The `proportion` plugin: queues' shares by weight."""

from collections.abc import Mapping

import numpy as np

from pumice.api import PODS, SHARES, Job, Queue, Reason, Resources, Session, hookimpl, total_of
from pumice_plugins.limits import dominant_share, guarded_limits, over_limit
from pumice_plugins.shares import SharePolicy


class Proportion(SharePolicy):
    """Divide the cluster among the queues that have jobs, by weight, giving none more than it asks for."""

    def __init__(self) -> None:
        super().__init__()
        self._cluster_total: Resources = {}
        self._demands: dict[Queue, Resources] = {}
        self._shares: dict[Queue, Resources] = {}
        self._unadmitted: Job | None = None
        self._shares_if_admitted: dict[Queue, Resources] = {}
        """What `_shares` would be if the job `_unadmitted` were admitted."""
        self._cache_key: object = None

    def share(self, queue: Queue, claimant: Job | None = None) -> Resources:
        """The queue's share. A claimant that is not admitted has no pods, so its `minResources` count as its demand."""
        if claimant is None or claimant.admitted or claimant.tasks:
            return self._shares.get(queue, {})
        if self._unadmitted is not claimant:
            demand = total_of((self._demands.get(claimant.queue, {}), claimant.min_resources))
            self._unadmitted = claimant
            self._shares_if_admitted = self._divide({**self._demands, claimant.queue: demand})
        return self._shares_if_admitted.get(queue, {})

    @hookimpl
    def session_open(self, session: Session) -> None:
        self._unadmitted = None
        cache_key = session.queue_edits, dict(session.total)
        if cache_key != self._cache_key:
            self._cache_key, self._cluster_total = cache_key
            self.limits = guarded_limits(
                self._cluster_total, [queue for queue in session.queues.values() if queue.exists]
            )
        elif not session.demand_changed and all(bool(queue.jobs) == (queue in self._demands) for queue in self.limits):
            return
        self._demands = {queue: dict(queue.own("requested")) for queue in self.limits if queue.jobs}
        shares, self._shares = self._shares, self._divide(self._demands)
        if shares != self._shares:
            session.wake(SHARES)

    def _divide(self, demands: Mapping[Queue, Resources]) -> dict[Queue, Resources]:
        """Share out each resource by weight. What a queue cannot use is offered to the others, round after round."""
        queues = list(demands)
        weights = np.array([queue.weight for queue in queues], float)
        shares: dict[Queue, dict[str, int]] = {queue: {} for queue in queues}
        for resource in sorted(self._cluster_total.keys() - {PODS}):
            ceilings = np.array([min(demands[q].get(resource, 0), self.limits[q][resource]) for q in queues], float)
            floors = np.array([queue.guarantee.get(resource, 0) for queue in queues], float)
            amounts, unsatisfied = np.zeros(len(queues)), np.ones(len(queues), bool)
            total = self._cluster_total[resource]
            while unsatisfied.any() and (left := total - amounts.sum()) > 1e-12 * total:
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
        return -queue.priority, dominant_share(self.total(queue, "allocated"), self.share(queue))

    @hookimpl
    def queue_overused(self, queue: Queue) -> Reason | None:
        share, used = self.share(queue), self.total(queue, "allocated")
        if any(used.get(name, 0) < amount for name, amount in share.items()):
            return None
        # A share that covers the queue's demand, or the whole cluster, is not what keeps its jobs waiting.
        short = [
            name
            for name, n in sorted(share.items())
            if n < min(self._demands[queue].get(name, 0), self._cluster_total[name])
        ]
        if not short:
            return None
        return over_limit("ShareUsed", "its share", None, queue, short[0], used.get(short[0], 0), 0, share[short[0]])

    @hookimpl
    def allocatable(self, job: Job, request: Resources) -> Reason | None:
        queue = job.queue
        share, allocated, held = self.share(queue, job), self.total(queue, "allocated"), self.total(queue, "held")
        for resource, wanted in request.items():
            used, limit = allocated.get(resource, 0) + held.get(resource, 0), share.get(resource, 0)
            if used + wanted > limit and (limit < self._cluster_total.get(resource, 0) or resource in queue.capability):
                return over_limit("ShareUsed", "its share", job, queue, resource, used, wanted, limit)
        return None
