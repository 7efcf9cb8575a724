"""The `proportion` plugin: queues' shares by weight."""

from collections.abc import Mapping

from pumice.api import PODS, SHARES, Job, Queue, Reason, Resources, Session, hookimpl, total_of
from pumice_plugins.limits import RESHARED, dominant_share, guarded_limits
from pumice_plugins.proportion.demand import Demand
from pumice_plugins.proportion.division import divide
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
        """Of each queue that has jobs. It is counted again when `Demand.update` names the queue."""
        self._shares: dict[Queue, Resources] = {}
        """They are divided again when a demand, a queue or the cluster's total has changed."""
        self._short_shares: dict[tuple[Queue, str], int] = {}
        """The shares that are less than their queue's demand. No other share can hold back a pod."""
        self._short_queues: set[Queue] = set()
        self._unadmitted: Job | None = None
        self._shares_if_admitted: dict[Queue, Resources] = {}
        """What `_shares` would be if the job `_unadmitted` were admitted."""
        self._judged_without_pods = False
        self._loans = LoanOrder(self._unused_share)
        self._job_in_turn: Job | None = None
        self._queue_edits = -1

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
        changed = self._demand.update(session)
        if was_edited := (session.queue_edits, session.total) != (self._queue_edits, self._cluster_total):
            self._queue_edits, self._cluster_total = session.queue_edits, dict(session.total)
            floors = {queue: queue.guarantee for queue in session.queues.values() if queue.exists}
            self._guaranteed = [queue for queue, floor in floors.items() if floor]
            self.set_limits(guarded_limits(self._cluster_total, floors), floors, self._cluster_total)
        known = self._demands
        self._demands = {
            queue: self._demand.of(queue) if was_edited or queue in changed or queue not in known else known[queue]
            for queue in self.limits
            if queue.jobs
        }
        if was_edited or self._demands != known:
            self._set_shares(session, self._divide(self._demands))

    def _set_shares(self, session: Session, shares: dict[Queue, Resources]) -> None:
        short = {
            (queue, name): amount
            for queue, share in shares.items()
            for name, amount in share.items()
            if amount < self._demands[queue].get(name, 0)
        }
        if short != self._short_shares or (self._judged_without_pods and shares != self._shares):
            self._judged_without_pods = False
            session.wake(SHARES)
            session.wake(RESHARED)
        self._shares, self._short_shares = shares, short
        self._short_queues = {queue for queue, _ in short}

    @hookimpl
    def session_close(self, session: Session) -> None:
        self._job_in_turn = None
        self._loans.end_cycle(session)

    @hookimpl(specname="tasks_placed")
    def recount_demand(self, session: Session, job: Job) -> None:
        self._demand.recount(job, session.nodes)

    def _divide(self, demands: Mapping[Queue, Resources]) -> dict[Queue, Resources]:
        weights = [queue.weight for queue in demands]
        shares: dict[Queue, dict[str, int]] = {queue: {} for queue in demands}
        for name in sorted(self._cluster_total.keys() - {PODS}):
            ceilings = [
                min(demand.get(name, 0), limit := self.limits[queue][name], queue.share_limit.get(name, limit))
                for queue, demand in demands.items()
            ]
            floors = [queue.guarantee.get(name, 0) for queue in demands]
            idle = sum(queue.guarantee.get(name, 0) for queue in self._guaranteed if queue not in demands)
            amounts = divide(max(self._cluster_total[name] - idle, 0), weights, ceilings, floors)
            for share, amount in zip(shares.values(), amounts, strict=True):
                share[name] = amount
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
        """No job can be a borrower in a queue whose share covers all that its pods ask for."""
        queue = job.queue
        may_exceed = queue in self._short_queues or self._demand.has_hopeless_pods(queue)
        is_covered = queue in self._shares and not may_exceed and not any(queue.held.values())
        return None if is_covered else self._loans.postpone(session, job)
