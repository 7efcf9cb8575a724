"""What must not be left undone when the cluster is at rest, found by brute force."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from pumice.testing.checker.amounts import Amounts, amounts, dig
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.jobs import Job, Pod, Seats
from pumice.testing.checker.moment import Moment, asked, without

_MOST_SETS = 3000


def check_no_gang_is_partial(moment: Moment, *, restarted: bool) -> None:
    for job in moment.world.gangs() if moment.policy.gangs else ():
        # Nothing tells a new scheduler whether a Workload's gang had been whole, and then it is left alone.
        seated = job.among(moment.world.seats)
        if seated and not job.is_whole(seated) and not (restarted and job.is_workload):
            raise BrokenPromise(1, "a gang is left with part of its minimum", f"{seated}")
        if seated and job.is_workload and not job.admitted:
            raise BrokenPromise(1, "a Workload that lost its quota keeps pods", f"{seated}")


def check_reasons(moment: Moment) -> None:
    for job in moment.world.jobs.values():
        conditions = [each for pod in moment.world.waiting(job) for each in dig(pod.obj, "status", "conditions")]
        conditions += dig(job.group, "status", "conditions")
        said = any(each.get("message") for each in conditions if each["type"] in ("PodScheduled", "Unschedulable"))
        if job.group and (moment.world.waiting(job) or not job.admitted) and not said:
            raise BrokenPromise(9, "a job waits without a reason", job.key)


def check_nothing_is_owed(moment: Moment, wins: Mapping[str, int], losers: set[str]) -> int:
    """Returns how many waiting jobs it looked at. `wins` and `losers` tell of the evictions so far."""
    world = moment.world
    for key, job in world.jobs.items():
        # proportion's shares would depend on which of the jobs without pods were admitted.
        if not (job.admitted or job.pods or moment.policy.has("proportion")):
            unborn = world.unborn(job)
            world.jobs[key] = replace(job, pods=unborn if all(pod.understood for pod in unborn) else [])
    waiting = [job for job in world.gangs() if world.waiting(job) and moment.can_start(job)]
    pledged = [job for job in waiting if job.admitted and _needs(job) and not job.is_whole(job.among(world.seats))]
    gatherers = moment.gatherers()
    for job in waiting:
        # A job that has won its room back more than once may have tenure against those that have lost pods too.
        exposed = [other for other in world.jobs.values() if job.key not in losers or wins.get(other.key, 0) < 2]
        held_back = any(other is not job for other in gatherers)
        for lot in moment.lots(job):
            # `enqueue` judges by `minResources`, and counts what it has promised to the jobs that it has admitted.
            if not job.admitted and (pledged or held_back or _needs(job) not in ({}, asked(lot))):
                continue
            if not held_back and _has_turn(moment, lot) and (seats := moment.fits(job, lot, world.seats)):
                where = {pod: seats[pod] for pod in lot}
                raise BrokenPromise(8, "a gang that fits is left waiting", f"{where}")
            if job.is_workload or job.patient or any(pod.patient for pod in lot):
                continue
            if victims := _owed(moment, job, lot, exposed):
                raise BrokenPromise(4, "an owed share is left unclaimed", f"{list(lot)} could reclaim {victims}")
            if not held_back and (victims := _outranked(moment, job, lot)):
                raise BrokenPromise(3, "a gang waits behind lower priorities", f"{list(lot)} could preempt {victims}")
    return len(waiting)


def _has_turn(moment: Moment, lot: Sequence[Pod]) -> bool:
    return moment.policy.runs("allocate" if asked(lot) else "backfill")


def _needs(job: Job) -> Amounts:
    written = amounts(dig(job.group, "spec", "minResources"))
    return {
        name: n for name, n in written.items() if n and not name.startswith(("requests.", "limits.", "count/", "pods"))
    }


def _owed(moment: Moment, job: Job, lot: Sequence[Pod], exposed: list[Job]) -> list[Pod] | None:
    shares, request = moment.shares, asked(lot)
    others = [other for other in exposed if other.queue != job.queue and moment.can_start(other)]

    def is_fair(victim: Job, unit: Sequence[Pod], seats: Seats) -> bool:
        return moment.is_fair(job, victim, without(seats, unit) | dict.fromkeys(lot, ""))

    if moment.policy.runs("reclaim") and moment.shares_by_drf:
        return _search(moment, job, lot, "reclaim", others, is_fair, lambda *_: True)
    if not (moment.policy.runs("reclaim") and moment.has_fixed_shares and shares.names_any(job.queue, request)):
        return None
    if not shares.is_within(job.queue, request, moment.world.seats | dict.fromkeys(lot, ""), surely=True):
        return None

    def grants(victim: Job, unit: Sequence[Pod], seats: Seats) -> bool:
        return shares.shield(job.queue, victim.queue, unit, seats, surely=True) is None

    def stays_in_the_family(victims: list[Pod], seats: Seats) -> bool:
        queues = {moment.world.jobs[pod.job].queue for pod in victims}
        return all(shares.side_is_within(job.queue, queue, request, seats, surely=True) for queue in queues)

    return _search(moment, job, lot, "reclaim", others, grants, stays_in_the_family)


def _outranked(moment: Moment, job: Job, lot: Sequence[Pod]) -> list[Pod] | None:
    policy = moment.policy
    has_minimum = job.is_whole(job.among(moment.world.seats))
    if has_minimum or not policy.runs("preempt") or policy.granting("preempt") != ["priority"]:
        return None
    lower = [
        other for other in moment.world.jobs.values() if other.queue == job.queue and other.priority < job.priority
    ]
    return _search(moment, job, lot, "preempt", lower, lambda *_: True, lambda *_: True)


def _search(
    moment: Moment,
    job: Job,
    lot: Sequence[Pod],
    action: str,
    others: list[Job],
    grants: Callable[[Job, Sequence[Pod], Seats], bool],
    approves: Callable[[list[Pod], Seats], bool],
) -> list[Pod] | None:
    """Victims that may be taken in some order, and that make room for the lot."""
    start = moment.world.seats

    def takeable(seats: Seats) -> Iterator[Sequence[Pod]]:
        for other in others:
            units = moment.units(other, seats, action)
            yield from (u for u in units if not moment.veto(other, u, action) and grants(other, u, seats))

    first = {pod.job for unit in takeable(start) for pod in unit}
    if not first or not moment.fits(job, lot, {pod: node for pod, node in start.items() if pod.job not in first}):
        return None
    seen: set[frozenset[Pod]] = set()
    stack: list[list[Pod]] = [list(unit) for unit in takeable(start)]
    while stack and len(seen) < _MOST_SETS:
        victims = stack.pop()
        if frozenset(victims) not in seen:
            seen.add(frozenset(victims))
            seats = without(start, victims)
            if (seated := moment.fits(job, lot, seats)) and approves(victims, seated):
                return victims
            stack += ([*victims, *unit] for unit in takeable(seats))
    return None
