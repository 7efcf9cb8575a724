"""For `pumice explain`: the job's own reservation, and the one that keeps it out."""

from msgspec import Struct

from pumice.engine import ReservedRoom
from pumice.inspect.inspection import Inspection
from pumice.model.job import Job
from pumice.model.queue import unpair

_MOST_AWAITED = 20


class WithheldQuota(Struct):
    """One resource of the quota that is reserved in the owner's queue."""

    flavor: str
    resource: str
    amount: int


class AwaitedJob(Struct):
    """A job of which some pods have to end before the owner can start."""

    job: str
    ends_in_seconds: int
    is_declared: bool
    """False if the time is a guess."""


class Reserved(Struct):
    """A reservation. docs/explain.md describes each field."""

    owner: str
    queue: str
    is_broken: bool
    seconds_ago: int | None
    nodes: dict[str, dict[str, int]]
    quota: list[WithheldQuota]
    waits_for: list[AwaitedJob]
    starts_in_seconds: int | None
    is_declared: bool
    backfill_seconds: int | None
    lapses_in_seconds: int | None


def own_reservation(inspection: Inspection, jobs: list[Job]) -> Reserved | None:
    view, now = inspection.view, inspection.simulation.now
    return next((_reserved(inspection, room) for room in view.reservations(now) if room.owner in jobs), None)


def reservation_in_the_way(inspection: Inspection, job: Job) -> Reserved | None:
    room = inspection.view.reservation_in_the_way(job, inspection.simulation.now)
    return _reserved(inspection, room) if room else None


def lapsed_for_seconds(inspection: Inspection, jobs: list[Job]) -> int | None:
    """How much longer the job's reservation stays away at most; None if it has not lapsed."""
    times = (inspection.view.lapsed_until(job, inspection.simulation.now) for job in jobs)
    return _seconds_until(inspection, next(filter(None, times), None))


def _reserved(inspection: Inspection, room: ReservedRoom) -> Reserved:
    view, job_index = inspection.view, inspection.simulation.job_index
    awaited: dict[str, AwaitedJob] = {}
    for each in sorted(room.awaited, key=lambda each: -each.end):
        key = job_index.of_model_job(view, each.job)
        known = awaited.setdefault(key, AwaitedJob(key, round(each.end - inspection.now), True))
        known.is_declared &= each.is_declared
    return Reserved(
        job_index.of_model_job(view, room.owner.key),
        room.owner.queue.name,
        room.owner.is_broken,
        inspection.seconds_since(room.since),
        {name: dict(amounts) for name, amounts in room.nodes.items()},
        [WithheldQuota(*unpair(key), amount) for key, amount in room.quota.items()],
        list(awaited.values())[:_MOST_AWAITED],
        _seconds_until(inspection, room.expected_start),
        room.is_declared,
        _seconds_until(inspection, room.backfill_until),
        _seconds_until(inspection, room.lapses_at),
    )


def _seconds_until(inspection: Inspection, time: float | None) -> int | None:
    return None if time is None else round(max(time - inspection.now, 0))
