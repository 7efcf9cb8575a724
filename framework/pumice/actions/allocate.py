"""`allocate` and `backfill`: start what fits."""

from typing import ClassVar

from msgspec import field

from pumice.hooks.conf import Arguments, Duration
from pumice.model.job import Job
from pumice.model.reasons import Reason
from pumice.model.task import Task
from pumice.session import partial, pod_claims, reservations
from pumice.session.session import Session


class Allocate:
    """Give turns to the best job of the best queue: first its whole minimum, then one more pod at a time."""

    class Args(Arguments):
        ignored: ClassVar[tuple[str, ...]] = ("predicateErrorCacheEnable",)
        gather_after: Duration = field(name="gatherAfter", default=Duration(reservations.DEFAULT_WAIT))
        """How long a gang that is first in its queue waits before it gathers room."""
        claim_timeout: Duration = field(name="claimTimeout", default=Duration(pod_claims.DEFAULT_TIMEOUT))
        """How long freed room is held for its claimant, beyond the victims' grace period."""
        rollback_after: Duration = field(name="rollbackAfter", default=Duration(partial.DEFAULT_PATIENCE))
        """How long a gang of which only some binds went through may try to finish, before those pods are deleted."""

    def __init__(self, args: Arguments) -> None:
        pass

    def takes(self, task: Task) -> bool:
        return bool(task.request)

    def run(self, session: Session) -> None:
        # Ordering a large job's pods anew for each of its turns would take quadratic time.
        surplus: dict[Job, list[list[Task]]] = {}
        for job in session.waiting(self._wants):
            reason = unfit(session, job) or self._limit(session, job) or self._turn(session, job, surplus)
            if reason:
                session._refuse_room(job, reason)

    def _wants(self, job: Job) -> bool:
        return job.admitted and any(map(self.takes, job.pending))

    def _limit(self, session: Session, job: Job) -> Reason | None:
        return None if job.workload else session._hooks.first("queue_overused", job.queue)

    def _turn(self, session: Session, job: Job, surplus: dict[Job, list[list[Task]]]) -> Reason | None:
        placer = session._placer
        with session.statement() as statement:
            if session._hooks.ready(job):
                if not surplus.get(job):
                    surplus[job] = job.steps(placer.in_order([task for task in job.pending if self.takes(task)]))
                reason = placer.place_any(statement, job, surplus[job])
            else:
                # The minimum starts together, so it includes best-effort pods.
                reason = placer.make_ready(statement, job, list(job.pending))
            return reason or statement.commit(job)


class Backfill(Allocate):
    """Place the pods that request nothing."""

    class Args(Arguments):
        ignored: ClassVar[tuple[str, ...]] = ("predicateErrorCacheEnable",)

    def takes(self, task: Task) -> bool:
        return not task.request

    def _wants(self, job: Job) -> bool:
        # A gang whose minimum needs pods with requests has had its turn in `allocate`.
        if not super()._wants(job):
            return False
        free = [task for task in job.pending if not task.request]
        return len(free) == len(job.pending) or job.is_whole(adding=free)

    def _limit(self, session: Session, job: Job) -> Reason | None:
        return None


def unfit(session: Session, job: Job) -> Reason | None:
    """Why an admitted job gets no turn to place or to evict."""
    return closed(job) or session._hooks.first("job_valid", job)


def closed(job: Job) -> Reason | None:
    if job.workload:
        return None
    queue = job.queue
    if not queue.exists:
        return Reason(f"queue {queue.name} does not exist", "QueueNotFound")
    if queue.problem:
        return Reason(f"queue {queue.name} is invalid: {queue.problem}", "QueueInvalid")
    if not queue.open:
        return Reason(f"queue {queue.name} is closed", "QueueClosed")
    return None
