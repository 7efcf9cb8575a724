"""A reservation as a plain value, for those who read the engine through its view."""

from collections.abc import Mapping
from typing import NamedTuple

from pumice.admission.reservation_plans import WorkloadPlan
from pumice.model.cluster import Cluster
from pumice.model.expected_ends import expected_end, workload_end
from pumice.model.job import Job
from pumice.model.resources import EMPTY, Resources
from pumice.model.task import Task
from pumice.reservations.reservation import GangReservation, Plan
from pumice.reservations.timeline import guess_end


class Awaited(NamedTuple):
    """A pod, or a Workload, that has to end before a gang can start."""

    job: str
    """The key of the Workload, or of the pod's job."""
    pod: str | None
    """The pod's key; None for a Workload."""
    end: float
    is_declared: bool
    """False if `end` is a guess, because it declares no end or has overrun it."""


class ReservedRoom(NamedTuple):
    """What is set aside for one waiting gang."""

    owner: Job
    since: float
    nodes: Mapping[str, Resources]
    """The nodes that the gang is to get, each with what is withheld there from other jobs."""
    quota: Resources
    """What is withheld in the owner's queue; for a Workload, by "flavor:resource"."""
    awaited: tuple[Awaited, ...]
    backfill_until: float | None
    """A job that is expected to end by then may use the room; None if no job may."""
    lapses_at: float | None
    """When it lapses unless the gang comes nearer to starting; None if it keeps nothing idle."""

    @property
    def expected_start(self) -> float | None:
        """None if the gang waits for nothing that runs, but for its replacement pods or for jobs yet to start."""
        return max((each.end for each in self.awaited), default=None)

    @property
    def is_declared(self) -> bool:
        """Whether `expected_start` rests on declared ends alone."""
        return bool(self.awaited) and all(each.is_declared for each in self.awaited)


def reserved_room(cluster: Cluster, reservation: GangReservation, lapses_at: float, now: float) -> ReservedRoom | None:
    """None for a reservation that holds nothing, because it has lapsed or those ahead of it leave it no room."""
    plan, rows = reservation.plan, cluster.nodes.rows
    if not (plan.keeps_idle or plan.awaited):
        return None
    return ReservedRoom(
        reservation.job,
        reservation.since,
        {rows[row].name: dict(amounts) for row, amounts in sorted(plan.withheld.items())},
        _quota(reservation.job, plan),
        tuple(filter(None, (_awaited(cluster, each, now) for each in plan.awaited))),
        plan.start if plan.start > now else None,
        lapses_at if lapses_at < float("inf") else None,
    )


def _quota(owner: Job, plan: Plan) -> Resources:
    if isinstance(plan, WorkloadPlan):
        return {key: amount for key, amount in plan.option.proposal.usage.items() if amount}
    return dict(plan.held.get(owner.queue, EMPTY)) if plan.is_limited or plan.holds_share or plan.lacks_quota else EMPTY


def _awaited(cluster: Cluster, each: Task | Job, now: float) -> Awaited | None:
    if isinstance(each, Task):
        job, pod, end = each.job, each.key, expected_end(each, now)
        started_at = each.started_at if each.state.present else now
    else:
        job, pod, end = each, None, workload_end(each)
        started_at = each.workload.reservation.since if each.workload and each.workload.reservation else now
    if job is None:
        return None
    if end is not None and end > now:
        return Awaited(job.key, pod, end, True)
    return Awaited(job.key, pod, guess_end(cluster, job, started_at, end, now), False)
