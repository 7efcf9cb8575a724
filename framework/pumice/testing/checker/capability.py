"""Promise 7 for the Volcano Queues that opt in to having their `capability` restored."""

from collections.abc import Iterable, Iterator, Sequence

from pumice.manifests.writes import Event
from pumice.testing.checker.coverage import Check
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.moment import Moment, smallest_reprieves, why_cuts_are_unknown, why_units_are_unknown
from pumice.testing.checker.pods import Placements, Pod, requested, without
from pumice.testing.checker.policy import Rules
from pumice.testing.checker.rights import Unit

Excess = dict[tuple[str, str], int]
"""How far usage is above a capability, by queue and resource."""


class CapabilityChecker:
    """Follows which queues are above their capability, and checks the warnings and evictions that this brings."""

    def __init__(self) -> None:
        self._over_since: dict[str, float] = {}
        self._warned: set[str] = set()

    def follow(self, moment: Moment, events: Iterable[Event]) -> None:
        """Call it before each cycle's decisions are replayed."""
        over = {queue for queue, _ in _excess(moment, moment.world.placements)}
        self._over_since = {queue: self._over_since.get(queue, moment.now) for queue in over}
        self._warned |= {event.about["metadata"]["name"] for event in events if event.reason == "QuotaNotCovered"}
        self._warned &= over

    def check(self, moment: Moment, victims: list[Pod]) -> None:
        """Check all the pods that one cycle evicts to restore capabilities. `moment` is the world before they go."""
        world, grace = moment.world, moment.policy.argument("enqueue", "convergenceGracePeriod")
        excess = _excess(moment, world.placements)
        units = [Unit(job, [pod for pod in victims if pod in job.pods]) for job in world.gangs_of(victims)]
        for job, lost in units:
            queues = _relieved(moment, excess, job, lost)
            if not queues:
                raise BrokenPromise(7, "the victim holds nothing that is above a capability", f"{lost}")
            if all(self._over_since.get(queue, moment.now) + grace > moment.now for queue in queues):
                raise BrokenPromise(7, "an eviction comes before the grace period is over", f"{lost}")
        for unit in units:
            cause = (
                moment.policy.unknown(Rules.GRANTS) or why_units_are_unknown(unit.job) or why_cuts_are_unknown(unit.job)
            )
            if moment.coverage.count(Check.CAPABILITY, cause):
                _check_is_needed(moment, unit, victims)

    def at_rest(self, moment: Moment, *, for_good: bool) -> None:
        placements = moment.world.placements
        excess = _excess(moment, placements)
        if not (excess and moment.policy.runs("enqueue")):
            return
        if silent := {queue for queue, _ in excess} - self._warned:
            raise BrokenPromise(7, "uncovered usage brings no warning", f"{sorted(silent)}")
        for unit in _evictable(moment, placements) if for_good else ():
            if moment.coverage.count(Check.CAPABILITY, _why_it_may_stay(moment, unit, placements)):
                raise BrokenPromise(7, "usage stays uncovered", f"{excess}, although {unit.pods} could go")


def _check_is_needed(moment: Moment, victim: Unit, victims: list[Pod]) -> None:
    """Check that no part of the victim could stay, either for nothing or at the cost of lower priorities."""
    before = moment.world.placements
    after = without(before, victims)
    left = _excess(moment, after)
    for spared in smallest_reprieves(victim.job, victim.pods, after, by_gangs=moment.policy.has("gang")):
        with_them = after | {pod: before[pod] for pod in spared if pod in before}
        if _excess(moment, with_them) == left:
            raise BrokenPromise(7, "more is evicted than restores the quota", f"{list(spared)} of {victims}")
        for other in _evictable(moment, with_them):
            as_good = (
                other.job.priority < victim.job.priority and _excess(moment, without(with_them, other.pods)) == left
            )
            if as_good and moment.coverage.count(Check.CAPABILITY, _why_it_may_stay(moment, other, with_them)):
                raise BrokenPromise(7, "work of lower priority would have done", f"{other.pods} for {list(spared)}")


def _excess(moment: Moment, placements: Placements) -> Excess:
    world = moment.world
    excess: Excess = {}
    for queue in world.queues.values():
        if queue.converges == "true":
            jobs = (job for job in world.jobs.values() if queue.name in world.ancestry(job.queue))
            usage = requested(pod for job in jobs for pod in job.among(placements))
            excess |= {(queue.name, r): usage.get(r, 0) - most for r, most in queue.capability.items()}
    return {where: amount for where, amount in excess.items() if amount > 0}


def _relieved(moment: Moment, excess: Excess, job: Job, pods: Sequence[Pod]) -> set[str]:
    """The queues whose excess these pods of a job are part of, and may be evicted for."""
    ancestry, held = moment.world.ancestry(job.queue), requested(pods)
    if not ancestry or moment.world.queues[job.queue].converges == "false":
        return set()
    return {queue for queue, resource in excess if queue in ancestry and resource in held}


def _evictable(moment: Moment, placements: Placements) -> Iterator[Unit]:
    """Each pod that a job can spare, and each job as a whole, if that lowers an excess and no veto is certain."""
    excess = _excess(moment, placements)
    for job in moment.world.jobs.values():
        placed = job.among(placements)
        spare = [[pod] for pod in placed if job.is_whole(other for other in placed if other is not pod)]
        for pods in (*spare, placed):
            if _relieved(moment, excess, job, pods) and not moment.vetoes.certain(job, pods, "converge", placements):
                yield Unit(job, pods)


def _why_it_may_stay(moment: Moment, unit: Unit, placements: Placements) -> str | None:
    return (
        moment.policy.unknown(Rules.GRANTS)
        or why_units_are_unknown(unit.job)
        or why_cuts_are_unknown(unit.job)
        or moment.vetoes.possible(unit.job, unit.pods, "converge", placements)
    )
