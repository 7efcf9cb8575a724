"""The work that runs in reserved room because it was expected to end in time, and which of it has overrun.

Work that overruns its `pumice.dev/estimate` gives way to the gang, so that a false estimate gains nothing. Work that
would have started whatever it had declared is never listed here. The list is not stored: after a restart, nobody is
evicted for an overrun that began before it.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from pumice.model.cluster import Cluster
from pumice.model.expected_ends import estimated_end, estimated_workload_end
from pumice.model.job import Job
from pumice.model.task import Task
from pumice.model.workload import Reservation as Quota

_ALLOWANCE = 60.0
"""Seconds by which an estimate may be overrun. They cover the time that a pod takes to start and to be seen to end."""


@dataclass(slots=True)
class _Entry:
    """How one pod or Workload got past a reservation."""

    quota: Quota | None = None
    """What a Workload was admitted with. It no longer counts once it has lost that."""
    rows: Collection[int] | None = None
    """A Workload that took no reserved quota counts only if it has a pod on one of these nodes."""
    overruns_at: float = 0.0
    """It is worked out again when that time comes, as an estimate can be raised."""


class Backfilled:
    """For each waiting gang, the pods and Workloads that were let into its room."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._entries: dict[Job, dict[Task | Job, _Entry]] = {}
        self._admitted: dict[Job, set[Job]] = {}
        """The PodGroups that `enqueue` let into each gang's quota. Their pods are listed when they start."""

    def note_pod_group(self, gang: Job, job: Job) -> None:
        self._admitted[gang] = {job, *filter(self._cluster.is_attached, self._admitted.get(gang, ()))}

    def note_start(self, job: Job, tasks: list[Task]) -> None:
        for gang, admitted in self._admitted.items():
            if job in admitted:
                self.note_pods(gang, tasks)

    def note_pods(self, gang: Job, tasks: Iterable[Task]) -> None:
        self._entries.setdefault(gang, {}).update({task: _Entry() for task in tasks})

    def note_workload(self, gang: Job, job: Job, quota: Quota, rows: Collection[int] | None) -> None:
        self._entries.setdefault(gang, {})[job] = _Entry(quota, rows)

    def forget(self, gang: Job) -> None:
        """The gang waits no longer."""
        self._entries.pop(gang, None)
        self._admitted.pop(gang, None)

    def overrunning_pods(self, gang: Job, now: float) -> list[Task]:
        return [each for each in self._overrunning(gang, now) if isinstance(each, Task)]

    def overrunning_workloads(self, gang: Job, now: float) -> list[Job]:
        return [each for each in self._overrunning(gang, now) if isinstance(each, Job)]

    def next_overrun(self, gang: Job, now: float) -> float:
        self._overrunning(gang, now)
        times = [each.overruns_at for each in self._entries.get(gang, {}).values()]
        return min([time for time in times if time > now], default=math.inf)

    def _overrunning(self, gang: Job, now: float) -> list[Task | Job]:
        """Also works out `overruns_at` for the entries that are due, and drops those that no longer count."""
        own, late = self._entries.get(gang, {}), []
        for each, entry in [(each, entry) for each, entry in own.items() if entry.overruns_at <= now]:
            if not self._still_runs(each, entry):
                del own[each]
            elif each.state.present if isinstance(each, Task) else _has_started(each):
                end = estimated_end(each) if isinstance(each, Task) else _estimate_if_in_the_way(each, entry)
                if end is None:
                    del own[each]
                    continue
                entry.overruns_at = end + _ALLOWANCE
                late += [each] if entry.overruns_at <= now else []
        return late

    def _still_runs(self, each: Task | Job, entry: _Entry) -> bool:
        if isinstance(each, Task):
            return each.state.stays and self._cluster.tasks.get(each.uid) is each
        held = each.workload.reservation if each.workload and each.workload.live else None
        return held is not None and entry.quota is not None and held.serial == entry.quota.serial


def _has_started(job: Job) -> bool:
    """Whether a Workload's pods have their nodes, as far as Pumice places them."""
    return job.admitted and (bool(job.seated) or not _has_pods_for_us(job))


def _has_pods_for_us(job: Job) -> bool:
    return job.workload is not None and any(each.ours for each in job.workload.pod_sets)


def _estimate_if_in_the_way(job: Job, entry: _Entry) -> float | None:
    rows = entry.rows
    is_in_the_way = rows is None or any(task.node and task.node.row in rows for task in job.tasks.values())
    return estimated_workload_end(job) if is_in_the_way else None
