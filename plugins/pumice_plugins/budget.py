"""Budgets of resource-hours."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal

import msgspec

from pumice.api import (
    Arguments,
    Bid,
    Duration,
    InputError,
    Job,
    Queue,
    Reason,
    Resources,
    Session,
    hookimpl,
    parse_resources,
    quantity,
)
from pumice_plugins.accounts import Account, accounts_of, setting, user_account
from pumice_plugins.meter import Amounts, Meter

ANNOTATION = "pumice.dev/budget"
_A_MONDAY = datetime(1970, 1, 5, tzinfo=UTC).timestamp()


class Budget(Meter):
    """Hold back new work once a Queue's `pumice.dev/budget` of resource-hours, or its `…-per-user`, is spent."""

    class Args(Arguments):
        period: Duration = Duration(7 * 24 * 3600)
        """Budgets are renewed this often. Days begin at midnight UTC, and weeks on Monday."""
        when_spent: Literal["wait", "borrow"] = msgspec.field(name="whenSpent", default="wait")
        """New jobs wait for the next period; or they go last, and reclaim nothing."""
        user_label: str = msgspec.field(name="userLabel", default="")
        """The label that names a job's user. Without it, each namespace is one user."""

        def __post_init__(self) -> None:
            if self.period < 60:
                raise ValueError("period must be at least 1m")

    def __init__(self, args: Args) -> None:
        super().__init__(self._budgeted, keep_for=args.period)
        self.treats_alike = not args.user_label
        self._args = args
        if args.when_spent == "wait":  # A hook that is None is not called.
            self.queue_order = self.job_order = self.may_reclaim = None  # type: ignore[assignment,method-assign]

    def accrue(self, total: Amounts, held: Resources, since: float, now: float) -> dict[str, float]:
        start = self._start_of_period(now)
        spent = dict(total) if since >= start else {}
        for name, amount in held.items():
            spent[name] = spent.get(name, 0) + amount * (now - max(since, start)) / 3600
        return spent

    @hookimpl
    def job_valid(self, session: Session, job: Job) -> Reason | None:
        """A job that has begun may always go on."""
        reason = None if job.members else self._refusal(session, self._budgeted(job), job)
        return reason if reason and (self._args.when_spent == "wait" or reason.code == "Invalid") else None

    @hookimpl
    def may_reclaim(self, session: Session, bid: Bid) -> Reason | None:
        job = bid.job
        return None if job.is_broken else self._refusal(session, self._budgeted(job), job)

    @hookimpl
    def queue_order(self, session: Session, queue: Queue) -> bool:
        return bool(self._refusal(session, list(map(Account, queue.path))))

    @hookimpl
    def job_order(self, session: Session, job: Job) -> bool:
        return bool(self._refusal(session, [user_account(job, self._args.user_label)]))

    def _budgeted(self, job: Job) -> list[Account]:
        return [account for account in accounts_of(job, self._args.user_label) if setting(account, ANNOTATION)]

    def _start_of_period(self, now: float) -> float:
        return _A_MONDAY + (now - _A_MONDAY) // self._args.period * self._args.period

    def _refusal(self, session: Session, accounts: list[Account], job: Job | None = None) -> Reason | None:
        """Which of these accounts has spent its budget; with a `job`, of a resource that its waiting pods request."""
        for account in accounts:
            try:
                budget = _parse(*given) if (given := setting(account, ANNOTATION)) else {}
            except InputError as error:
                return Reason(str(error), "Invalid")
            spent = self.total(account, session.now) if budget else {}
            for name, limit in budget.items():
                if spent.get(name, 0) >= limit and (not job or any(name in task.request for task in job.pending)):
                    renewal = self._start_of_period(session.now) + self._args.period
                    return Reason(
                        f"{account} has spent its budget of {quantity(name, limit)} {name}-hours, "
                        f"which is renewed at {datetime.fromtimestamp(renewal, UTC):%Y-%m-%d %H:%M} UTC",
                        "BudgetSpent",
                        numbers={"used": int(spent.get(name, 0)), "limit": limit},
                        resources=(name,),
                        retry_after=renewal - session.now,
                    )
        return None


@lru_cache(maxsize=1024)
def _parse(text: str, place: str) -> Resources:
    pairs = [[word.strip() for word in part.split("=")] for part in text.split(",") if part.strip()]
    if any(len(pair) != 2 or not pair[0] for pair in pairs):
        raise InputError(f"{place}: {text!r:.60} is no budget; write it like nvidia.com/gpu=1000,cpu=20000")
    return parse_resources({pair[0]: pair[1] for pair in pairs}, place)
