"""What `enqueue` has promised to the PodGroups that it admitted. Volcano calls these amounts "inqueue"."""

from enum import IntEnum
from typing import NamedTuple

from pumice.model.job import Job
from pumice.model.queue import Queue
from pumice.model.reasons import PLACEMENT
from pumice.model.resources import EMPTY, Resources, add
from pumice.model.task import FAILED, GATED, SUCCEEDED


class Stage(IntEnum):
    """How far a job with a promise has come."""

    WAITING = 0
    """Its pods were refused, or are overdue."""
    STARTING = 1
    """Its pods are being made, or have yet to get their turn."""
    RUNNING = 2


def promised_to(job: Job) -> Resources:
    """The part of its `minResources` that an admitted or running job has not used yet, and may still use.

    A running job keeps it while `minMember` pods hold nodes. Spark relies on that: its driver starts alone, and only
    then creates the executors.
    """
    if not (job.admitted and job.min_resources) or job.problem or _is_stuck(job):
        return EMPTY
    running = _is_running(job)
    # As in Volcano, where it would be Pending or Completed, a job that has stopped running has used up its admission.
    if not running and (job.was_whole or job.waiting_since or job.is_whole()):
        return EMPTY
    unmet = dict(job.min_resources)
    add(unmet, job.allocated, -1)
    # A running job may replace a pod that has failed.
    needing_nothing = (GATED, SUCCEEDED) if running else (GATED, SUCCEEDED, FAILED)
    for task in job.tasks.values() if max(unmet.values()) > 0 else ():
        if task.state in needing_nothing:
            add(unmet, task.request, -1)
    return {resource: amount for resource, amount in unmet.items() if amount > 0}


def _is_running(job: Job) -> bool:
    return job.is_whole() and job.seated >= max(job.min_member, 1)


def _stage_of(job: Job) -> Stage:
    if _is_running(job):
        return Stage.RUNNING
    reason = job.verdict.reason
    return Stage.WAITING if reason and job.pending and reason.code != "GangIncomplete" else Stage.STARTING


def _is_stuck(job: Job) -> bool:
    """Whether quota would not help the job's waiting pods: they never fit, or other pods keep them out for good."""
    verdict, reason = job.verdict, job.verdict.reason
    return verdict.hopeless or verdict.waits_in_vain or bool(reason and (reason.permanent or reason.until == PLACEMENT))


class _Contribution(NamedTuple):
    """What one job adds to the totals of its queue and of that queue's ancestors."""

    queue: Queue
    path: tuple[Queue, ...]
    promised: Resources
    stage: Stage
    elastic: Resources


class Promises:
    """For each Volcano Queue, the resources promised to admitted jobs, and those that jobs hold beyond their minimum.

    Only `enqueue` needs these totals, so they do not follow each move of a task. Jobs that change are marked as
    dirty, and counted again when a total is read.
    """

    def __init__(self, total: Resources) -> None:
        """`total` is the nodes' allocatable resources, which their table keeps current."""
        self._total = total
        self._counted_with = dict(total)
        self.dirty: dict[Job, None] = {}
        self.counts_from = Stage.WAITING
        """The earliest stage that `promised` counts. Only a trial sets a later one."""
        self._contributions: dict[Job, _Contribution] = {}
        self._promised: list[dict[Queue, dict[str, int]]] = [{} for _ in Stage]
        """For each stage, the totals over the jobs that have come at least so far."""
        self._starting: dict[Job, None] = {}
        self._elastic: dict[Queue, dict[str, int]] = {}
        self._jobs: dict[Queue, dict[Job, None]] = {}

    def promised(self, queue: Queue, counts_from: Stage | None = None) -> Resources:
        """The `minResources` that admitted and running jobs in and below the queue have not used yet."""
        self.update()
        return self._promised[self.counts_from if counts_from is None else counts_from].get(queue, EMPTY)

    def elastic(self, queue: Queue) -> Resources:
        """What the jobs in and below the queue hold beyond their `minResources`."""
        self.update()
        return self._elastic.get(queue, EMPTY)

    def jobs_in(self, queue: Queue) -> list[Job]:
        """The jobs directly in the queue to which something is promised."""
        self.update()
        return list(self._jobs.get(queue, ()))

    def starting(self) -> list[Job]:
        """The jobs to which something is promised, and whose stage is STARTING."""
        self.update()
        return list(self._starting)

    def note_overdue(self, job: Job) -> None:
        """Count one of the `starting` jobs as waiting, until it next changes."""
        self.forget_job(job)
        self._count_job(job, Stage.WAITING)

    def has_shrunk(self, job: Job) -> bool:
        """Whether less is promised to the job than the totals showed when they were last read."""
        counted = self._contributions.get(job)
        if not (counted and counted.promised):
            return False
        promised = promised_to(job)
        return any(promised.get(resource, 0) < amount for resource, amount in counted.promised.items())

    def update(self) -> None:
        """Count the dirty jobs again."""
        if self._counted_with != self._total:
            self._counted_with = dict(self._total)
            self.mark_all_dirty()
        for job in list(self.dirty):
            self.forget_job(job)
            if (job.min_resources or job.seated) and not job.workload and job.queue.has(job):
                self._count_job(job, _stage_of(job) if job.min_resources else Stage.WAITING)

    def mark_all_dirty(self) -> None:
        """The tree of queues, or the size of the cluster, has changed."""
        self.dirty.update(dict.fromkeys(self._contributions))

    def forget_job(self, job: Job) -> None:
        self.dirty.pop(job, None)
        if contribution := self._contributions.pop(job, None):
            self._jobs.get(contribution.queue, {}).pop(job, None)
            self._starting.pop(job, None)
            self._add(contribution, -1)

    def forget_queue(self, queue: Queue) -> None:
        self.update()
        for totals in (*self._promised, self._elastic):
            totals.pop(queue, None)
        self._jobs.pop(queue, None)

    def _count_job(self, job: Job, stage: Stage) -> None:
        elastic = {name: max(0, held - job.min_resources.get(name, 0)) for name, held in job.allocated.items()}
        promised = EMPTY if self._exceeds_the_cluster(job) else promised_to(job)
        contribution = _Contribution(job.queue, job.queue.path, promised, stage, elastic)
        self._contributions[job] = contribution
        self._add(contribution, 1)
        if contribution.promised:
            self._jobs.setdefault(job.queue, {})[job] = None
            if stage is Stage.STARTING:
                self._starting[job] = None

    def _exceeds_the_cluster(self, job: Job) -> bool:
        """`enqueue` admits no such job, but `minResources` can be edited. A promise of them would keep everyone out."""
        return any(0 < self._total.get(name, 0) < amount for name, amount in job.min_resources.items())

    def _add(self, contribution: _Contribution, sign: int) -> None:
        for queue in contribution.path:
            for totals in self._promised[: contribution.stage + 1] if contribution.promised else ():
                add(totals.setdefault(queue, {}), contribution.promised, sign)
            add(self._elastic.setdefault(queue, {}), contribution.elastic, sign)
