"""The `proportion` plugin: queues' shares by weight."""

from collections.abc import Mapping

import numpy as np

from pumice.api import PODS, SHARES, Job, Queue, Reason, Resources, Session, hookimpl, quantity, total_of
from pumice_plugins.limits import dominant_share, guarded_limits
from pumice_plugins.proportion.demand import Demand
from pumice_plugins.proportion.loans import LoanOrder
from pumice_plugins.shares import SharePolicy


class Proportion(SharePolicy):
    """Divide the cluster among the queues that have jobs, by weight, and lend them what would stay idle."""

    def __init__(self) -> None:
        super().__init__()
        self._cluster_total: Resources = {}
        self._guaranteed: list[Queue] = []
        self._demand = Demand()
        self._demands: dict[Queue, Resources] = {}
        self._shares: dict[Queue, Resources] = {}
        self._short_shares: dict[tuple[Queue, str], int] = {}
        """The shares that are less than their queue's demand. No other share can hold back a pod."""
        self._may_exceed: set[Queue] = set()
        """The queues whose pods ask for more than their share. No other queue's job can be a borrower."""
        self._unadmitted: Job | None = None
        self._shares_if_admitted: dict[Queue, Resources] = {}
        """What `_shares` would be if the job `_unadmitted` were admitted."""
        self._judged_without_pods = False
        self._loans = LoanOrder(self._unused_share)
        self._job_in_turn: Job | None = None
        self._cache_key: object = None

    def share(self, queue: Queue, claimant: Job | None = None) -> Resources:
        """The queue's share. A claimant that is not admitted has no pods, so its `minResources` count as its demand."""
        if claimant is None or claimant.admitted or claimant.tasks:
            return self._shares.get(queue, {})
        if self._unadmitted is not claimant:
            demand = total_of((self._demands.get(claimant.queue, {}), claimant.min_resources))
            self._unadmitted, self._judged_without_pods = claimant, True
            self._shares_if_admitted = self._divide({**self._demands, claimant.queue: demand})
        return self._shares_if_admitted.get(queue, {})

    @hookimpl
    def session_open(self, session: Session) -> None:
        self._unadmitted = None
        demand_changed = self._demand.update(session)
        cache_key = session.queue_edits, dict(session.total)
        if cache_key != self._cache_key:
            self._cache_key, self._cluster_total = cache_key
            queues = [queue for queue in session.queues.values() if queue.exists]
            self._guaranteed = [queue for queue in queues if queue.guarantee]
            self.set_limits(guarded_limits(self._cluster_total, queues), self._cluster_total)
        elif not demand_changed and all(bool(queue.jobs) == (queue in self._demands) for queue in self.limits):
            return
        self._demands = {queue: self._demand.of(queue) for queue in self.limits if queue.jobs}
        shares = self._divide(self._demands)
        short = {
            (queue, name): amount
            for queue, share in shares.items()
            for name, amount in share.items()
            if amount < self._demands[queue].get(name, 0)
        }
        if short != self._short_shares or (self._judged_without_pods and shares != self._shares):
            self._judged_without_pods = False
            session.wake(SHARES)
        self._shares, self._short_shares = shares, short
        self._may_exceed = {queue for queue, _ in short} | self._demand.queues_with_hopeless_pods()

    @hookimpl
    def session_close(self, session: Session) -> None:
        self._job_in_turn = None
        self._loans.end_cycle(session)

    @hookimpl(specname="tasks_placed")
    def recount_demand(self, session: Session, job: Job) -> None:
        self._demand.recount(job, session.nodes)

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

    def _unused_share(self, queue: Queue) -> Resources:
        allocated, held = self.total(queue, "allocated"), self.total(queue, "held")
        return {name: n - allocated.get(name, 0) - held.get(name, 0) for name, n in self.share(queue).items()}

    @hookimpl
    def queue_order(self, queue: Queue, depth: int) -> tuple[bool, float, float]:
        used = dominant_share(self.total(queue, "allocated"), self.share(queue))
        return self._loans.goes_last(queue), -queue.priority, used

    @hookimpl(specname="job_enqueueable")
    def admit_borrowers_last(self, session: Session, job: Job) -> Reason | None:
        return self._postpone(session, job)

    @hookimpl(specname="job_valid")
    def note_turn(self, job: Job) -> None:
        """`queue_overused` follows, and is not told whose turn it is."""
        self._job_in_turn = job

    @hookimpl
    def queue_overused(self, session: Session, queue: Queue) -> Reason | None:
        """Only `allocate` asks this. Room that a job frees by evicting is not idle, so no queue goes before it."""
        job = self._job_in_turn
        return self._postpone(session, job) if job and job.queue is queue else None

    def _postpone(self, session: Session, job: Job) -> Reason | None:
        queue = job.queue
        is_covered = queue in self._shares and queue not in self._may_exceed and not any(queue.held.values())
        return None if is_covered else self._loans.postpone(session, job)

    @hookimpl(specname="allocatable")
    def lend_no_guarantee(self, session: Session, job: Job, request: Resources) -> Reason | None:
        """Each queue's limit leaves out the others' guarantees, but two borrowers together could still take them."""
        if not self._guaranteed:
            return None
        root, unused = session.root, self._unused_share(job.queue)
        for name, wanted in request.items():
            if wanted <= unused.get(name, 0):
                continue
            kept = sum(self._unused_guarantee(queue, name) for queue in self._guaranteed if queue is not job.queue)
            used, limit = root.allocated.get(name, 0) + root.held.get(name, 0) + kept, self._cluster_total.get(name, 0)
            if kept and used + wanted > limit:
                needs, taken, total = (quantity(name, amount) for amount in (wanted, used, limit))
                return Reason(
                    f"it needs {needs} {name} and would exceed the share of queue {job.queue.name}; "
                    f"{taken} of the cluster's {total} are in use or guaranteed to other queues",
                    "QueueFull",
                    numbers={"requested": wanted, "used": used, "limit": limit},
                    queue=root.name,
                    resources=(name,),
                    until=SHARES,
                )
        return None

    def _unused_guarantee(self, queue: Queue, resource: str) -> int:
        used = self.total(queue, "allocated").get(resource, 0) + self.total(queue, "held").get(resource, 0)
        return max(queue.guarantee.get(resource, 0) - used, 0)
