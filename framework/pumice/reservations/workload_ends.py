"""When Workloads are expected to give their quota back."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from pumice.model.cluster import Cluster
from pumice.model.expected_ends import workload_end
from pumice.model.job import Job
from pumice.model.quota import QuotaQueue
from pumice.model.workload import Reservation as Quota
from pumice.reservations.timeline import GUESSES_LAST, guess_end


class WorkloadEnding(NamedTuple):
    """The expected end of a Workload that holds quota. Endings sort by time."""

    time: float
    is_declared: bool
    """False if `time` is a guess, because the Workload declares no end or has overrun it."""
    serial: int
    job: Job
    quota: Quota
    seated: int
    """How many of its pods had nodes when this was worked out."""


class WorkloadEnds:
    """Works out the ends of Workloads, and remembers each for a few minutes."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._known: dict[Job, WorkloadEnding] = {}
        self.now = self._known_since = -math.inf
        self._edits = 0

    def update(self, now: float) -> None:
        self.now = now
        edits = self._cluster.declarations.edits
        if now >= self._known_since + GUESSES_LAST or edits != self._edits:
            self._known, self._known_since, self._edits = {}, now, edits

    def of(self, job: Job) -> WorkloadEnding | None:
        """None for a service, and for a Workload that has neither quota nor a claim, or is giving its quota up."""
        workload, now = job.workload, self.now
        if workload and workload.live and workload.claim and not job.declaration.limits.is_service:
            # It has yet to start, so whatever it declares, its end is a guess.
            time = guess_end(self._cluster, job, now, None, now)
            return WorkloadEnding(time, False, workload.claim.serial, job, workload.claim, job.seated)
        if not (workload and workload.live and (quota := workload.reservation)) or workload.eviction:
            return None
        known = self._known.get(job)
        if not (known and known.quota is quota and known.seated == job.seated and known.time > now):
            end = workload_end(job)
            is_declared = end is not None and end > now
            time = end if end and is_declared else guess_end(self._cluster, job, quota.since, end, now)
            known = self._known[job] = WorkloadEnding(time, is_declared, quota.serial, job, quota, job.seated)
        return known if known.time < math.inf else None

    def in_queues(self, queues: Iterable[QuotaQueue]) -> list[WorkloadEnding]:
        """The Workloads of these queues that will end, the soonest first."""
        jobs = (job for queue in queues for job in (*[holder.job for holder in queue.holders], *queue.claimants))
        return sorted(filter(None, map(self.of, jobs)))
