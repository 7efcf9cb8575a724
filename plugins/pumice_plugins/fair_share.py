"""Fair share over time."""

from collections.abc import Sequence
from functools import partial

import msgspec

from pumice.api import Arguments, Duration, Job, Queue, Resources, Session, faded, hookimpl
from pumice_plugins.accounts import Account, accounts_of, user_account
from pumice_plugins.meter import Amounts, Meter

_SURCHARGE_SECONDS = 300
"""What is held counts at once as this much use, so that equals take turns within one cycle."""


class FairShare(Meter):
    """Serve first the queue, and within it the user, that has lately used least of its share."""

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
        self.treats_alike = not args.user_label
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
        share = branch.deserved if any(branch.deserved.values()) else self._share_by_weight(session, branch)
        return -queue.priority, self._used(session, Account(branch), branch.allocated, share)

    @hookimpl
    def job_order(self, session: Session, job: Job) -> float:
        account = user_account(job, self._args.user_label)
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
