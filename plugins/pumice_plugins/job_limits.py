"""Limits on the number of running jobs."""

from collections import Counter
from typing import Annotated

import msgspec

from pumice.api import Arguments, Job, Reason, Session, Task, hookimpl
from pumice_plugins.accounts import Account, accounts_of, setting, user_account

ANNOTATION = "pumice.dev/max-running-jobs"


class JobLimits:
    """Start no more jobs than a Queue's `pumice.dev/max-running-jobs`, or its `…-per-user`, allows."""

    treats_alike = True

    class Args(Arguments):
        per_user: Annotated[int, msgspec.Meta(ge=0)] | None = msgspec.field(name="perUser", default=None)
        """For each user in a queue that gives no limit for its users."""
        user_label: str = msgspec.field(name="userLabel", default="")
        """The label that names a job's user. Without it, each namespace is one user."""

    def __init__(self, args: Args) -> None:
        self._args = args
        self._running: dict[Job, list[Account]] = {}
        self._counts = Counter[Account]()
        self._queue_edits = -1

    @hookimpl
    def session_open(self, session: Session) -> None:
        if self._queue_edits != session.queue_edits:
            self._queue_edits, self._running, self._counts = session.queue_edits, {}, Counter()
            for job in session.jobs.values():
                self._count(job)

    @hookimpl
    def task_counted(self, task: Task) -> None:
        if task.job:
            self._count(task.job)

    @hookimpl
    def job_valid(self, session: Session, job: Job) -> Reason | None:
        """A job that has begun may always go on. One that is being moved counts as running."""
        if job.members or job.key in (moving := session.moving):
            return None
        moved = (other for key in moving if (other := session.jobs.get(key)) and not other.seated)
        away = [account for other in moved for account in accounts_of(other, self._args.user_label)]
        for account in accounts_of(job, self._args.user_label):
            limit = self._args.per_user if account.user else None
            if given := setting(account, ANNOTATION):
                text, place = given
                if not (text.strip().isdecimal() and len(text) < 12):
                    return Reason(f"{place}: {text!r:.40} is not a whole number", "Invalid")
                limit = int(text)
            if limit is not None and (used := self._counts[account] + away.count(account)) >= limit:
                message = f"{account} may run {limit} {'job' if limit == 1 else 'jobs'} at a time, and runs {used}"
                return Reason(message, "TooManyJobs", numbers={"requested": 1, "used": used, "limit": limit})
        return None

    @hookimpl
    def job_traits(self, job: Job) -> tuple[Account]:
        return (user_account(job, self._args.user_label),)

    def _count(self, job: Job) -> None:
        if job.seated and job not in self._running:
            self._running[job] = accounts_of(job, self._args.user_label)
            self._counts.update(self._running[job])
        elif not job.seated:
            for account in self._running.pop(job, ()):
                self._counts[account] -= 1
                if not self._counts[account]:
                    del self._counts[account]
