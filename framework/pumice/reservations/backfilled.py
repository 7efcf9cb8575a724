"""The work that runs in reserved room because it was expected to end in time, and which of it has overrun.

Work that overruns its `pumice.dev/estimate` gives way to the gang, so that a false estimate gains nothing. Work that
would have started whatever it had declared is never listed here. The list is not stored: after a restart, nobody is
evicted for an overrun that began before it.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from pumice.model.cluster import Cluster
from pumice.model.expected_ends import estimated_end, estimated_workload_end
from pumice.model.job import Job
from pumice.model.task import Task
from pumice.model.workload import Reservation as Quota

_ALLOWANCE = 60.0
"""Seconds by which an estimate may be overrun. They cover the time that a pod takes to start and to be seen to end."""


class _Admission(NamedTuple):
    """How a Workload got past a reservation."""

    quota: Quota
    rows: Collection[int] | None
    """It counts only if it has a pod on one of these nodes; None if it has taken reserved quota."""


class Backfilled:
    """For each waiting gang, the pods and Workloads that were let into its room."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._pods: dict[Job, dict[Task, None]] = {}
        self._workloads: dict[Job, dict[Job, _Admission]] = {}

    def note_pods(self, gang: Job, tasks: Iterable[Task]) -> None:
        self._pods.setdefault(gang, {}).update(dict.fromkeys(tasks))

    def note_workload(self, gang: Job, job: Job, quota: Quota, rows: Collection[int] | None) -> None:
        self._workloads.setdefault(gang, {})[job] = _Admission(quota, rows)

    def forget(self, gang: Job) -> None:
        """The gang waits no longer."""
        self._pods.pop(gang, None)
        self._workloads.pop(gang, None)

    def overrunning_pods(self, gang: Job, now: float) -> list[Task]:
        return [task for task, time in self._pod_limits(gang) if time <= now]

    def overrunning_workloads(self, gang: Job, now: float) -> list[Job]:
        return [job for job, time in self._workload_limits(gang) if time <= now]

    def next_overrun(self, gang: Job, now: float) -> float:
        if gang not in self._pods and gang not in self._workloads:
            return math.inf
        limits = (*self._pod_limits(gang), *self._workload_limits(gang))
        return min((time for _, time in limits if time > now), default=math.inf)

    def _pod_limits(self, gang: Job) -> Iterator[tuple[Task, float]]:
        """The pods that have an estimate, each with the time from which it has overrun."""
        own = self._pods.get(gang, {})
        for task in list(own):
            if not (task.state.stays and self._cluster.tasks.get(task.uid) is task):
                del own[task]
            elif task.state.present and (end := estimated_end(task)) is not None:
                yield task, end + _ALLOWANCE
            elif task.state.present:
                del own[task]

    def _workload_limits(self, gang: Job) -> Iterator[tuple[Job, float]]:
        own = self._workloads.get(gang, {})
        for job, (quota, rows) in list(own.items()):
            held = job.workload.reservation if job.workload and job.workload.live else None
            if held is None or held.serial != quota.serial:
                del own[job]
            elif (end := estimated_workload_end(job)) is not None and (
                rows is None or any(task.node and task.node.row in rows for task in job.tasks.values())
            ):
                yield job, end + _ALLOWANCE
