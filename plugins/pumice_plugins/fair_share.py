"""Fair share over time."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import msgspec

from pumice.api import Arguments, Duration, Job, Queue, Reason, Resources, Session, faded, hookimpl
from pumice_plugins.accounts import Account, accounts_of, user_account
from pumice_plugins.meter import Amounts, Meter

_SURCHARGE_SECONDS = 300
"""What is held counts at once as this much use, so that equals take turns within one cycle."""


class FairShare(Meter):
    """Serve first the queue, and within it the user, that has lately used least of its share."""

    treats_alike = True
    shifting_job_order = True

    class Args(Arguments):
        half_life: Duration = msgspec.field(name="halfLife", default=Duration(7 * 24 * 3600))
        """After this time, usage counts half."""
        user_label: str = msgspec.field(name="userLabel", default="")
        """The label that names a job's user. Without it, each namespace is one user."""
        hierarchy: bool = msgspec.field(name="enableHierarchy", default=False)
        """Compare sibling queues from the root down, each with all that is below it."""

        def __post_init__(self) -> None:
            if not self.half_life:
                raise ValueError("halfLife must be above 0")

    def __init__(self, args: Args) -> None:
        super().__init__(partial(accounts_of, user_label=args.user_label), keep_for=10 * args.half_life)
        self._args = args
        self._sibling_weights: dict[Queue | None, float] = {}

    def accrue(self, total: Amounts, held: Resources, since: float, now: float) -> dict[str, float]:
        return faded(total, held, now - since, self._args.half_life)

    @hookimpl
    def session_open(self) -> None:
        self._sibling_weights.clear()

    @hookimpl
    def queue_lineage(self, queue: Queue) -> Sequence[Queue] | None:
        return queue.path[-2:0:-1] if self._args.hierarchy else None

    @hookimpl
    def queue_order(self, session: Session, queue: Queue, depth: int) -> tuple[int, float]:
        branch = queue.path[max(len(queue.path) - 2 - depth, 0)] if self._args.hierarchy else queue
        return -queue.priority, self._used_by_queue(session, branch)

    @hookimpl
    def job_order(self, session: Session, job: Job) -> float:
        return self._used_by_user(session, user_account(job, self._args.user_label))

    @hookimpl
    def job_traits(self, job: Job) -> tuple[Account]:
        return (user_account(job, self._args.user_label),)

    @hookimpl
    def queue_order_reason(self, session: Session, queue: Queue) -> Reason | None:
        rivals = [each for each in session.queues.values() if each.priority == queue.priority and any(_waiting(each))]
        levels = [(queue, rivals)]
        if self._args.hierarchy:
            branches = dict.fromkeys(branch for rival in rivals for branch in rival.path)
            levels = [(own, [each for each in branches if each.parent is own.parent]) for own in queue.path[-2::-1]]
        for own, others in levels if queue.kind == "Queue" else ():
            used = {Account(each): self._used_by_queue(session, each) for each in (own, *others)}
            if reason := _used_more(Account(own), used, "its share"):
                return reason
        return None

    @hookimpl
    def job_order_reason(self, session: Session, job: Job) -> Reason | None:
        if job.workload:
            return None
        rivals = (each for each in _waiting(job.queue) if each.priority == job.priority)
        own, *others = dict.fromkeys(user_account(each, self._args.user_label) for each in (job, *rivals))
        return _used_more(own, {each: self._used_by_user(session, each) for each in (own, *others)}, "the cluster")

    def _used_by_queue(self, session: Session, queue: Queue) -> float:
        share = queue.deserved if any(queue.deserved.values()) else self._share_by_weight(session, queue)
        return self._used(session, Account(queue), queue.allocated, share)

    def _used_by_user(self, session: Session, account: Account) -> float:
        return self._used(session, account, self.held(session, account), session.total)

    def _share_by_weight(self, session: Session, queue: Queue) -> Amounts:
        if (parent := queue.parent) not in self._sibling_weights:
            self._sibling_weights[parent] = sum(each.weight for each in (parent.children if parent else [queue]))
        part = queue.weight / (self._sibling_weights[parent] or 1)
        return {name: amount * part for name, amount in session.total.items()}

    def _used(self, session: Session, account: Account, held: Resources, share: Amounts) -> float:
        """The largest fraction of `share` that the account has lately used in any resource."""
        usage = faded(self.total(account, session.now), held, _SURCHARGE_SECONDS, self._args.half_life)
        return max((amount / share[name] for name, amount in usage.items() if share.get(name)), default=0.0)


def _waiting(queue: Queue) -> Iterator[Job]:
    return (job for job in queue.all_jobs() if job.pending or not job.admitted)


def _used_more(own: Account, used: Mapping[Account, float], whole: str) -> Reason | None:
    """Names the waiting rival that has used least, if that is less than `own` has."""
    least = min(used, key=used.__getitem__)
    if used[least] >= used[own]:
        return None
    return Reason(
        f"{own} has lately used {100 * used[own]:.3g}% of {whole}, "
        f"and {least}, which waits too, only {100 * used[least]:.3g}%",
        "UsedMore",
        numbers={"used_per_million": round(1e6 * used[own]), "least_per_million": round(1e6 * used[least])},
    )
