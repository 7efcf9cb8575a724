"""Which jobs may use room that is reserved for a gang ahead of them."""

from collections.abc import Collection
from itertools import islice

from pumice.hooks.dispatch import Hooks
from pumice.manifests.meta import owner_uids
from pumice.model.job import Job
from pumice.model.promises import promised_to
from pumice.model.queue import Queue
from pumice.model.reasons import Reason
from pumice.model.resources import EMPTY, Resources, quantity, total_of
from pumice.model.task import Task
from pumice.reservations.reservation import GangReservation
from pumice.session.needs import SHARE_USED, QuotaNeed


def is_owed_pods(job: Job) -> bool:
    """Whether a running job waits for pods that it has a right to: its minimum, replacements or its `minResources`."""
    if not (job.seated and job.pending):
        return False
    if job.members < job.most_members or not job.is_whole():
        return True
    unused = promised_to(job)
    return bool(unused) and any(
        all(amount <= unused.get(name, 0) for name, amount in request.items() if name in job.min_resources)
        for request in {task.request for task in job.pending}
    )


def is_needed_by(job: Job, awaited: Collection[Task | Job]) -> bool:
    """Whether one of these running pods may be unable to end before the job's waiting pods have run.

    That is a pod that owns them, or one of their own job with another role or size: a driver and its executors. It is
    also the job itself, if it is a Workload whose quota is awaited.
    """
    first = next(iter(job.pending), None)
    owners = owner_uids(first.pod) if first else ()
    if job.workload and job in awaited:
        return True
    if not (first and (owners or job.seated)):
        return False
    return any(
        each.uid in owners or (each.job is job and (each.role, each.request) != (first.role, first.request))
        for each in awaited
        if isinstance(each, Task)
    )


def passes_only_by_share(job: Job) -> bool:
    """Whether the job can have no other right to reserved room than that its queue comes within its share."""
    owners = (owner for task in islice(job.pending, 1) for owner in task.pod["metadata"].get("ownerReferences") or ())
    return job.admitted and not (job.seated or job.workload or any(owner.get("kind") == "Pod" for owner in owners))


def share_used(queue: Queue, resource: str, wanted: int, used: int, share: int) -> Reason:
    """The refusal of a job that would use up the share that a gang ahead of it needs."""
    numbers = {"requested": wanted, "used": used, "limit": share}
    needs, has, most = (quantity(resource, amount) for amount in numbers.values())
    message = f"it needs {needs} {resource}, and queue {queue.name} has {has} in use or reserved of its share of {most}"
    return Reason(message, SHARE_USED, numbers=numbers, queue=queue.name, resources=(resource,))


class Shares:
    """Judges a job's next pods against its queue's share, or a Workload against its nominal quota."""

    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks

    def is_within(self, job: Job, held: Resources) -> bool:
        """`held` is the part of the share that is reserved for a gang ahead of the job."""
        if job.workload:
            usage, queue = job.workload.reservation.usage if job.workload.reservation else EMPTY, job.queue
            return bool(usage) and all(queue.allocated.get(key, 0) <= queue.deserved.get(key, 0) for key in usage)
        excess = self._excess(job, held)
        return bool(excess) and max(excess.values()) <= 0

    def needs(self, job: Job, held: Resources) -> list[QuotaNeed]:
        """By how much the queue's usage has to fall for the job to be within the share."""
        used, excess = job.queue.allocated, EMPTY if job.workload else self._excess(job, held)
        return [QuotaNeed(job.queue, name, used.get(name, 0) - over) for name, over in excess.items() if over > 0]

    def refusal(self, job: Job, reservation: GangReservation) -> Reason | None:
        """Why the job may not use its queue's share, of which a gang ahead of it is to get a part."""
        queue, held = job.queue, reservation.plan.held.get(job.queue, EMPTY)
        for name, over in self._excess(job, held).items():
            if over > 0 and name in reservation.plan.request:
                wanted, used = next_request(job)[name], queue.allocated.get(name, 0) + held.get(name, 0)
                return share_used(queue, name, wanted, used, used + wanted - over)
        return None

    def is_cut_into(self, reservation: GangReservation, started: Resources) -> bool:
        """Whether pods that have just `started` in the gang's queue leave less of its share than the gang is to get."""
        queue, plan = reservation.job.queue, reservation.plan
        share, held = self._hooks.ask.queue_share(queue) or EMPTY, plan.held.get(queue, EMPTY)
        contested = (name for name in started if name in share and name in plan.request)
        return any(queue.allocated.get(name, 0) + held.get(name, 0) > share[name] for name in contested)

    def _excess(self, job: Job, held: Resources) -> dict[str, int]:
        """For each requested resource that the share names, how far above the share the queue would end."""
        share, used = self._hooks.ask.queue_share(job.queue), job.queue.allocated
        return {
            name: used.get(name, 0) + held.get(name, 0) + amount - share[name]
            for name, amount in (next_request(job) if share else EMPTY).items()
            if name in share
        }


def next_request(job: Job) -> Resources:
    """What the job asks for in its next turn: its minimum, or one more pod."""
    if not job.admitted:
        return job.min_resources
    if len(job.pending) == 1 or job.is_whole():
        return next((task.request for task in job.pending), EMPTY)
    return total_of([task.request for task in job.completion(job.pending)])
