"""Budgets of resource-hours."""

from contextlib import suppress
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
    State,
    Victim,
    hookimpl,
    parse_resources,
    quantity,
)
from pumice_plugins.accounts import Account, accounts_of, setting, user_account
from pumice_plugins.meter import Amounts, Meter

ANNOTATION = "pumice.dev/budget"
_A_MONDAY = datetime(1970, 1, 5, tzinfo=UTC).timestamp()
_FOR_BORROWING = (
    *("queue_order", "job_order", "queue_order_reason", "job_order_reason"),
    *("may_reclaim", "share_limits", "victim_order"),
)


class Budget(Meter):
    """Hold back new work once a Queue's `pumice.dev/budget` of resource-hours, or its `…-per-user`, is spent."""

    treats_alike = True

    class Args(Arguments):
        period: Duration = Duration(7 * 24 * 3600)
        """Budgets are renewed this often. Days begin at midnight UTC, and weeks on Monday."""
        when_spent: Literal["wait", "borrow"] = msgspec.field(name="whenSpent", default="wait")
        """New jobs wait for the next period; or they go last, reclaim nothing, and can be reclaimed."""
        user_label: str = msgspec.field(name="userLabel", default="")
        """The label that names a job's user. Without it, each namespace is one user."""

        def __post_init__(self) -> None:
            if self.period < 60:
                raise ValueError("period must be at least 1m")

    def __init__(self, args: Args) -> None:
        super().__init__(self._budgeted, keep_for=args.period)
        self._args = args
        self._spent_at = State("spent", dict[str, dict[str, float]], version=1)
        """By queue and resource, from when new jobs only borrow."""
        for hook in _FOR_BORROWING if args.when_spent == "wait" else ():
            setattr(self, hook, None)  # A hook that is None is not called.

    def accrue(self, total: Amounts, held: Resources, since: float, now: float) -> dict[str, float]:
        start = self._start_of_period(now)
        spent = dict(total) if since >= start else {}
        for name, amount in held.items():
            spent[name] = spent.get(name, 0) + amount * (now - max(since, start)) / 3600
        return spent

    @hookimpl
    def job_valid(self, session: Session, job: Job) -> Reason | None:
        """A job that has begun may always go on, also after a move."""
        reason = None if job.members or job.key in session.moving else self._refusal(session, self._budgeted(job), job)
        return reason if reason and (self._args.when_spent == "wait" or reason.code == "Invalid") else None

    @hookimpl
    def may_reclaim(self, session: Session, bid: Bid) -> Reason | None:
        job = bid.job
        return None if job.is_broken else self._refusal(session, self._budgeted(job), job)

    @hookimpl
    def queue_order(self, session: Session, queue: Queue) -> bool:
        return bool(self.queue_order_reason(session, queue))

    @hookimpl
    def job_order(self, session: Session, job: Job) -> bool:
        return bool(self.job_order_reason(session, job))

    @hookimpl
    def queue_order_reason(self, session: Session, queue: Queue) -> Reason | None:
        return self._refusal(session, list(map(Account, queue.path)))

    @hookimpl
    def job_order_reason(self, session: Session, job: Job) -> Reason | None:
        return self._refusal(session, [user_account(job, self._args.user_label)])

    @hookimpl
    def job_traits(self, job: Job) -> tuple[Account]:
        return (user_account(job, self._args.user_label),)

    @hookimpl
    def share_limits(self, session: Session) -> dict[Queue, dict[str, int]]:
        """The share of a spent queue, and of those below it, is no more than what its earlier jobs still hold."""
        self.open_meter(session)
        self._note_spent(session)
        limits: dict[Queue, dict[str, int]] = {}
        for name, resources in self._spent_at.value.items():
            spent = session.queues[name]
            if spent.requested != spent.allocated:
                session.wake_at(self._start_of_period(session.now) + self._args.period)
            for queue in spent.walk():
                limits.setdefault(queue, {}).update(dict.fromkeys(resources, 0))
        for job in self.charged_jobs if limits else ():
            for name in limits.get(job.queue, ()):
                if not self._has_borrowed(job, name):
                    for queue in (queue for queue in job.queue.path if name in limits.get(queue, ())):
                        limits[queue][name] += job.allocated.get(name, 0)
        return limits

    @hookimpl
    def victim_order(self, victim: Victim) -> bool:
        return not any(self._has_borrowed(victim.job, name) for name in victim.request)

    def _has_borrowed(self, job: Job, resource: str) -> bool:
        """Whether the job started after a budget of its queue for this resource was spent."""
        times = (self._spent_at.value.get(queue.name, {}).get(resource) for queue in job.queue.path)
        return not job.workload and any(time and time <= (job.started_at or time) for time in times)

    def _note_spent(self, session: Session) -> None:
        start, known = self._start_of_period(session.now), self._spent_at.value
        spent: dict[str, dict[str, float]] = {}
        for queue in (queue for queue in session.queues.values() if ANNOTATION in queue.annotations):
            with suppress(InputError):  # `job_valid` tells of it.
                for name, _, _ in self._spent(session, Account(queue)):
                    time = known.get(queue.name, {}).get(name, 0)
                    spent.setdefault(queue.name, {})[name] = time if time >= start else int(session.now)
        if spent != known:
            self._spent_at.value = spent
            self._spent_at.save()

    def _spent(self, session: Session, account: Account) -> list[tuple[str, float, int]]:
        """The resources whose budgets the account has spent, each with what it has used and that budget."""
        budget = _parse(*given) if (given := setting(account, ANNOTATION)) else {}
        used = self.total(account, session.now) if budget else {}
        return [(name, used.get(name, 0), limit) for name, limit in budget.items() if used.get(name, 0) >= limit]

    def _budgeted(self, job: Job) -> list[Account]:
        return [account for account in accounts_of(job, self._args.user_label) if setting(account, ANNOTATION)]

    def _start_of_period(self, now: float) -> float:
        return _A_MONDAY + (now - _A_MONDAY) // self._args.period * self._args.period

    def _refusal(self, session: Session, accounts: list[Account], job: Job | None = None) -> Reason | None:
        """Which of these accounts has spent its budget; with a `job`, of a resource that its waiting pods request."""
        for account in accounts:
            try:
                spent = self._spent(session, account)
            except InputError as error:
                return Reason(str(error), "Invalid")
            for name, used, limit in spent:
                if not job or any(name in task.request for task in job.pending):
                    renewal = self._start_of_period(session.now) + self._args.period
                    return Reason(
                        f"{account} has spent its budget of {quantity(name, limit)} {name}-hours, "
                        f"which is renewed at {datetime.fromtimestamp(renewal, UTC):%Y-%m-%d %H:%M} UTC",
                        "BudgetSpent",
                        numbers={"used": int(used), "limit": limit},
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
