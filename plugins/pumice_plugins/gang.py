"""A job's minimum starts together and goes together."""

from collections import Counter
from collections.abc import Sequence

from pumice.api import Bid, Job, Queue, Reason, Task, Victim, hookimpl


class Gang:
    """Start no pod of a job until its minimum fits, and evict only its surplus or all of it."""

    treats_alike = True
    stable_job_order = True
    adds_grants = True
    grants_by_queue = True
    always_on = ("can_spare",)

    @hookimpl
    def job_valid(self, job: Job) -> Reason | None:
        if job.is_whole() or job.is_whole(adding=list(job.pending)):
            return None
        part, have, need = "pods", job.members + len(job.pending), job.min_member
        if have >= need:
            pending = Counter(task.role for task in job.pending)
            roles = (
                (role, job.members_by.get(role, 0) + pending[role], least) for role, least in job.min_roles.items()
            )
            short = next(((f"{role} pods", count, least) for role, count, least in roles if count < least), None)
            if short is None:
                return Reason("too few of its subgroups have all their pods", "GangIncomplete")
            part, have, need = short
        gates = f"; {job.gated} more have scheduling gates" if job.gated else ""
        message = f"only {have} of the {need} {part} that its gang needs exist{gates}"
        return Reason(message, "GangIncomplete", numbers={"pods": have, "minimum": need})

    @hookimpl
    def job_ready(self, job: Job) -> bool:
        return job.is_whole()

    @hookimpl
    def job_order(self, job: Job) -> int:
        """A gang that is partly on nodes is finished first, and one that is whole waits for its surplus."""
        return 2 if job.is_whole() else 0 if job.seated else 1

    @hookimpl
    def job_starving(self, job: Job) -> bool:
        return bool(job.pending)

    @hookimpl
    def may_grant(self, bid: Bid, queue: Queue, priority: int) -> bool | None:
        return (bid.action == "preempt" and bid.for_minimum and priority <= bid.job.priority) or None

    @hookimpl
    def grant_victim(self, bid: Bid, victim: Victim) -> bool | None:
        """A job's surplus gives way to another's minimum, as long as the job keeps its `minResources`."""
        job = victim.job
        left = {name: job.allocated.get(name, 0) - lost for name, lost in victim.request.items()}
        kept = (left[name] >= least for name, least in job.min_resources.items() if name in left)
        return self.may_grant(bid, job.queue, job.priority) if not victim.whole and all(kept) else None

    @hookimpl
    def can_spare(self, bid: Bid, job: Job, tasks: Sequence[Task]) -> bool:
        return job.is_whole(without=tasks)
