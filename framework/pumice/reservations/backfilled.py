"""The work that runs in reserved room because it was expected to end in time, and which of it has overrun.

Work that overruns its `pumice.dev/estimate` gives way to the gang, so that a false estimate gains nothing. Work that
would have started whatever it had declared is never listed here. The list is not stored: after a restart or a new
conf, `recall` makes it again from start times, estimates and places in line.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import TypeVar

from pumice.hooks.dispatch import Hooks
from pumice.model.cluster import Cluster
from pumice.model.expected_ends import OVERRUN_ALLOWANCE, estimated_end, estimated_workload_end
from pumice.model.job import Job
from pumice.model.resources import EMPTY
from pumice.model.task import Task
from pumice.model.workload import Reservation as Quota
from pumice.reservations.reservation import GangReservation, still_runs

_Work = TypeVar("_Work", Task, Job)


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

    def __init__(self, cluster: Cluster, hooks: Hooks) -> None:
        self._cluster = cluster
        self._hooks = hooks
        self._took_over_at = -math.inf
        self._inherited: set[Job] = set()
        """The gangs that had a reservation at that time. Others may have been let into their room before it."""
        self._entries: dict[Job, dict[Task | Job, _Entry]] = {}
        self._admitted: dict[Job, set[Job]] = {}
        """The PodGroups that `enqueue` let into each gang's quota. Their pods are listed when they start."""

    def note_takeover(self, now: float) -> None:
        """The first cycle under this conf begins."""
        self._took_over_at = now

    def recall(self, reservation: GangReservation, now: float) -> None:
        """List what a new plan waits for, if only an estimate can have let that pass the gang before the takeover."""
        gang = reservation.job
        if reservation.since < now == self._took_over_at:
            self._inherited.add(gang)
        for each in reservation.plan.awaited if gang in self._inherited else ():
            job = each.job if isinstance(each, Task) else each
            if not (job and still_runs(self._cluster, each)):
                continue
            quota = job.workload.reservation if job.workload else None
            start = quota.since if quota else each.started_at if isinstance(each, Task) else math.inf
            if reservation.since <= start < self._took_over_at and self._had_to_respect(job, gang):
                if quota and gang.workload and not gang.admitted:
                    self.note_workload(gang, job, quota, None)
                else:
                    self.note_pods(gang, [each] if isinstance(each, Task) else ())

    def _had_to_respect(self, job: Job, gang: Job) -> bool:
        """Whether the job comes after the gang by priorities and age, and is not within another queue's share."""
        if _place_in_line(job) <= _place_in_line(gang):
            return False
        queue, quota = job.queue, job.workload.reservation if job.workload else None
        share = queue.deserved if quota else self._hooks.ask.queue_share(queue) or EMPTY
        named = [key for key in (quota.usage if quota else job.allocated) if key in share]
        return queue is gang.queue or not named or any(queue.allocated.get(key, 0) > share[key] for key in named)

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
        self._inherited.discard(gang)

    def overrunning_pods(self, gang: Job, now: float) -> list[Task]:
        """No pod may be on trial as a victim."""
        return self._overrunning(gang, now, Task)

    def overrunning_workloads(self, gang: Job, now: float) -> list[Job]:
        return self._overrunning(gang, now, Job)

    def next_overrun(self, gang: Job, now: float) -> float:
        self._overrunning(gang, now, Task)
        self._overrunning(gang, now, Job)
        times = [each.overruns_at for each in self._entries.get(gang, {}).values()]
        return min([time for time in times if time > now], default=math.inf)

    def _overrunning(self, gang: Job, now: float, kind: type[_Work]) -> list[_Work]:
        """Also works out `overruns_at` for the entries that are due, and drops those that no longer count."""
        own, late = self._entries.get(gang, {}), list[_Work]()
        due = [(each, entry) for each, entry in own.items() if entry.overruns_at <= now and isinstance(each, kind)]
        for each, entry in due:
            if not still_runs(self._cluster, each) or _was_admitted_again(each, entry):
                del own[each]
            elif each.state.present if isinstance(each, Task) else _has_started(each):
                end = estimated_end(each) if isinstance(each, Task) else _estimate_if_in_the_way(each, entry)
                if end is None:
                    del own[each]
                    continue
                entry.overruns_at = end + OVERRUN_ALLOWANCE
                late += [each] if entry.overruns_at <= now else []
        return late


def _place_in_line(job: Job) -> tuple[int, int, float]:
    return -job.queue.priority, -job.priority, job.created


def _was_admitted_again(each: Task | Job, entry: _Entry) -> bool:
    held = each.workload.reservation if isinstance(each, Job) and each.workload else None
    return bool(held and entry.quota and held.serial != entry.quota.serial)


def _has_started(job: Job) -> bool:
    """Whether a Workload's pods have their nodes, as far as Pumice places them."""
    return job.admitted and (bool(job.seated) or not _has_pods_for_us(job))


def _has_pods_for_us(job: Job) -> bool:
    return job.workload is not None and any(each.ours for each in job.workload.pod_sets)


def _estimate_if_in_the_way(job: Job, entry: _Entry) -> float | None:
    rows = entry.rows
    is_in_the_way = rows is None or any(task.node and task.node.row in rows for task in job.tasks.values())
    return estimated_workload_end(job) if is_in_the_way else None
