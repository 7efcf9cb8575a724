"""Higher priority goes first, and may preempt lower."""

from pumice.api import Bid, Job, Queue, Reason, Task, Victim, hookimpl


class Priority:
    """Order jobs and tasks by priority. Within a queue, a job may preempt lower ones and never higher ones."""

    treats_alike = True
    stable_job_order = True
    grants_by_queue = True
    always_on = ("protect_victim",)

    @hookimpl
    def job_order(self, job: Job) -> int:
        return -job.priority

    @hookimpl
    def task_order(self, task: Task) -> int:
        return -task.priority

    @hookimpl
    def job_starving(self, job: Job) -> bool:
        return bool(job.pending)

    @hookimpl
    def may_grant(self, bid: Bid, queue: Queue, priority: int) -> bool | None:
        return priority < bid.job.priority if bid.action == "preempt" else None

    @hookimpl
    def grant_victim(self, bid: Bid, victim: Victim) -> bool | None:
        return victim.job.priority < bid.job.priority if bid.action == "preempt" else None

    @hookimpl
    def protect_victim(self, bid: Bid, victim: Victim) -> Reason | None:
        job = victim.job
        if job.priority > bid.job.priority and job.queue is bid.job.queue and not job.workload:
            numbers = {"priority": job.priority, "claimant": bid.job.priority}
            return Reason("it has a higher priority", "HigherPriority", numbers=numbers)
        return None
