"""Whom a job counts for: its queue and those above it, and its user within its queue."""

from typing import NamedTuple

from pumice.api import Job, Queue


class Account(NamedTuple):
    """A queue with all that is below it, or one user in a queue."""

    queue: Queue
    user: str = ""
    """Such as "user alice" or "namespace research"; empty for the whole queue."""

    def __str__(self) -> str:
        return f"{self.user} in queue {self.queue.name}" if self.user else f"queue {self.queue.name}"


def user_account(job: Job, user_label: str) -> Account:
    """The user is the value of the label on the job's PodGroup or else on its pods. Without it, the namespace is."""
    name = None
    if user_label:
        on_pods = (task.labels.get(user_label) for task in job.tasks.values())
        name = job.labels.get(user_label) or next(filter(None, on_pods), None)
    return Account(job.queue, f"user {name}" if name else f"namespace {job.namespace}")


def accounts_of(job: Job, user_label: str) -> list[Account]:
    """A Kueue Workload has none."""
    return [] if job.workload else [user_account(job, user_label), *map(Account, job.queue.path)]


def setting(account: Account, annotation: str) -> tuple[str, str] | None:
    """The text of a Queue's annotation for this account, and its place for errors.

    A queue has its own `annotation`. A user has `annotation`-per-user of the nearest queue that gives one.
    """
    key, queues = (f"{annotation}-per-user", account.queue.path) if account.user else (annotation, [account.queue])
    return next(
        ((queue.annotations[key], f"queue {queue.name}: {key}") for queue in queues if key in queue.annotations), None
    )
