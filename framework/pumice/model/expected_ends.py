"""When a pod is expected to end, from what it and its job declare."""

import math
from contextlib import suppress

from pumice.errors import InputError
from pumice.model.job import Job
from pumice.model.task import Task
from pumice.model.values import parse_duration

ESTIMATE = "pumice.dev/estimate"

_SERVICE_KINDS = ("ReplicaSet", "StatefulSet", "DaemonSet")


def expected_end(task: Task, now: float) -> float | None:
    """The declared end of a pod: infinity for a service's, and None if it declares none. It may be in the past.

    A pod that has no node yet is taken to start now.
    """
    owners = task.pod.get("metadata", {}).get("ownerReferences") or ()
    if any(owner.get("kind") in _SERVICE_KINDS for owner in owners):
        return math.inf
    limits = [limit for limit in (task.pod.get("spec", {}).get("activeDeadlineSeconds"), _estimate(task)) if limit]
    return (task.started_at if task.state.present else now) + min(limits) if limits else None


def expected_duration(job: Job, now: float) -> float:
    """The longest that a job's waiting pods would run if they started now; infinity if that is not declared."""
    return max(((expected_end(task, now) or math.inf) - now for task in job.pending), default=math.inf)


def estimated_end(task: Task) -> float | None:
    """When a running pod's `pumice.dev/estimate` runs out. Unlike a deadline, nothing ends the pod at that time."""
    seconds = _estimate(task)
    return task.started_at + seconds if seconds else None


def _estimate(task: Task) -> float | None:
    with suppress(InputError):
        if text := task.annotations.get(ESTIMATE) or (task.job and task.job.annotations.get(ESTIMATE)):
            return max(parse_duration(text), 0.0)
    return None
