"""When pods and Workloads are expected to end, from what they and their owners declare. The earliest end counts.

A duration counts from each pod's own start, even if it was declared for the whole job. So a pod that starts late, as a
replacement or in a later round of a batch Job, does not overrun before it has run. Such a Job frees a pod's room on the
node when that pod ends, but as a Workload it keeps its quota through all rounds.
"""

from math import inf

from pumice.model.declarations import Declaration, TimeLimits
from pumice.model.job import Job
from pumice.model.task import Task

OVERRUN_ALLOWANCE = 60.0
"""Seconds by which an estimate may be overrun. They cover the time that a pod takes to start and to be seen to end."""


def expected_end(task: Task, now: float) -> float | None:
    """The declared end of a pod: infinity for a service's, and None if it declares none. It may be in the past.

    A pod that has no node yet is taken to start now.
    """
    start, end = (task.state.present and task.started_at) or now, inf
    for limits in _limits_of(task):
        if limits.is_service:
            return inf
        end = min(end, start + limits.duration, limits.deadline)
    return end if end < inf else None


def expected_duration(job: Job, now: float) -> float:
    """The longest that a job's waiting pods would run if they started now; infinity if that is not declared.

    For a job that has no pods before it is admitted, it is how long the job would hold its quota.
    """
    if job.workload and not (job.workload.reservation and job.pending):
        return max(_quota_end(job, now), now) - now
    if not (job.admitted or job.tasks):
        limits = [each.limits for each in job.declaration.with_owners()]
        return min(min(each.duration, each.pod_duration) for each in limits) * _rounds(job)
    latest = now if job.pending else inf
    for task in job.pending:
        end = expected_end(task, now)
        if end is None or end == inf:
            return inf
        latest = max(latest, end)
    return latest - now


def estimated_end(task: Task) -> float | None:
    """When a running pod's `pumice.dev/estimate` runs out. Unlike a deadline, nothing ends the pod at that time."""
    seconds = inf
    for limits in _limits_of(task):
        if limits.is_service:
            return None
        seconds = min(seconds, limits.estimate)
    return task.started_at + seconds if task.started_at and seconds < inf else None


def estimated_workload_end(job: Job) -> float | None:
    """The same for a Workload that holds quota: when the estimates of all of its pods have run out."""
    ends = [estimated_end(task) for task in job.tasks.values() if task.state.present]
    if ends or not (job.workload and (held := job.workload.reservation)) or job.pending:
        return None if None in ends else max(filter(None, ends), default=None)
    own = job.declaration.limits
    seconds = min(each.limits.estimate for each in job.declaration.with_owners())
    return max(held.since, own.admitted_at) + seconds if seconds < inf and not own.is_service else None


def workload_end(job: Job) -> float | None:
    """When a Workload is expected to give its quota back: infinity for a service, and None if it declares no end.

    It is also None for a job that holds no quota. For a Workload that is being evicted, it is when that began.
    """
    workload, own = job.workload, job.declaration.limits
    if not (workload and (held := workload.reservation)):
        return None
    if workload.eviction and workload.leaving:
        return workload.eviction.since
    if own.is_service:
        return inf
    start = max(held.since, own.admitted_at)
    all_have_started = job.seated and job.members >= sum(allotment.count for allotment in held.allotments)
    if all_have_started and _rounds(job) == 1:
        ends = (expected_end(task, start) for task in job.tasks.values() if task.state.stays)
        end = max(inf if end is None else end for end in ends)
    else:
        end = _quota_end(job, start)
    return end if end < inf else None


def _quota_end(job: Job, start: float) -> float:
    """When a Workload whose first pods start at this time ends; infinity if never, or if that is not declared."""
    own = job.declaration.limits
    if own.is_service:
        return inf
    end = start + own.pod_duration * _rounds(job)
    for declaration in job.declaration.with_owners():
        end = min(end, start + declaration.limits.duration, declaration.limits.deadline)
    return end


def _rounds(job: Job) -> int:
    owner = job.declaration.owner
    return owner.limits.rounds if owner else 1


def _limits_of(task: Task) -> list[TimeLimits]:
    """The limits of a pod, of its job, and of their owners."""
    found = []
    declaration: Declaration | None
    for declaration in (*task.declarations, task.job.declaration) if task.job else task.declarations:
        while declaration:
            found.append(declaration.limits)
            declaration = declaration.owner
    return found
