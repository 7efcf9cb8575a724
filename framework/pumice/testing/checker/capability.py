"""Promise 7 for the Volcano Queues that opt in to having their `capability` restored."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from pumice.manifests.writes import Event
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.jobs import Job, Pod, Seats
from pumice.testing.checker.moment import Moment, asked, without

Excess = dict[tuple[str, str], int]
"""By queue and resource."""


class CapabilityChecker:
    def __init__(self, seen: Counter[str]) -> None:
        self._seen = seen
        self._over_since: dict[str, float] = {}
        self._warned: set[str] = set()

    def follow(self, moment: Moment, events: Iterable[Event]) -> None:
        """Call it before each cycle's decisions are replayed."""
        over = {queue for queue, _ in _excess(moment, moment.world.seats)}
        self._over_since = {queue: self._over_since.get(queue, moment.now) for queue in over}
        self._warned |= {event.about["metadata"]["name"] for event in events if event.reason == "QuotaNotCovered"}
        self._warned &= over

    def check(self, moment: Moment, victims: list[Pod]) -> None:
        """`moment` is the world before they go."""
        world, grace = moment.world, moment.policy.argument("enqueue", "convergenceGracePeriod")
        after = without(world.seats, victims)
        before, left = _excess(moment, world.seats), _excess(moment, after)
        self._seen["restored capabilities"] += 1
        for job in world.gangs_of(victims):
            lost = [pod for pod in victims if pod.job == job.key]
            queues = _relieved(moment, before, job, lost)
            if not queues:
                raise BrokenPromise(7, "the victim holds nothing that is above a capability", f"{lost}")
            if all(self._over_since.get(queue, moment.now) + grace > moment.now for queue in queues):
                raise BrokenPromise(7, "an eviction comes before the grace period is over", f"{lost}")
            if veto := moment.veto(job, lost, "preempt"):
                raise BrokenPromise(2, "a veto is ignored", f"{veto}: {lost}")
            if job.is_whole(job.among(world.seats)) and job.among(after) and not job.is_whole(job.among(after)):
                raise BrokenPromise(1, "a gang loses part of its minimum", f"{lost}")
        for spared in moment.least_reprieves(victims, after, by_gangs=True) if moment.is_searchable else ():
            with_them = after | {pod: world.seats[pod] for pod in spared if pod in world.seats}
            if _excess(moment, with_them) == left:
                raise BrokenPromise(7, "more is evicted than restores the quota", f"{list(spared)} of {victims}")
            victim = world.jobs[spared[0].job]
            for job, unit in _evictable(moment, with_them):
                as_good = _excess(moment, without(with_them, unit)) == left
                if job.priority < victim.priority and as_good:
                    raise BrokenPromise(7, "work of lower priority would have done", f"{unit} for {list(spared)}")

    def at_rest(self, moment: Moment, *, for_good: bool) -> None:
        if not (moment.is_searchable and moment.policy.runs("enqueue")):
            return
        excess = _excess(moment, moment.world.seats)
        if silent := {queue for queue, _ in excess} - self._warned:
            raise BrokenPromise(7, "uncovered usage brings no warning", f"{sorted(silent)}")
        for job, unit in _evictable(moment, moment.world.seats) if excess and for_good else ():
            if _relieved(moment, excess, job, unit):
                raise BrokenPromise(7, "usage stays uncovered", f"{excess}, although {unit} could go")


def _excess(moment: Moment, seats: Seats) -> Excess:
    world = moment.world
    excess: Excess = {}
    for queue in world.queues.values():
        if queue.converges == "true":
            jobs = (job for job in world.jobs.values() if queue.name in world.ancestry(job.queue))
            usage = asked(pod for job in jobs for pod in job.among(seats))
            excess |= {(queue.name, r): usage.get(r, 0) - most for r, most in queue.capability.items()}
    return {place: amount for place, amount in excess.items() if amount > 0}


def _relieved(moment: Moment, excess: Excess, job: Job, pods: Sequence[Pod]) -> set[str]:
    """The queues whose excess these pods of a job are part of, and may be evicted for."""
    ancestry, held = moment.world.ancestry(job.queue), asked(pods)
    if not ancestry or moment.world.queues[job.queue].converges == "false":
        return set()
    return {queue for queue, resource in excess if queue in ancestry and resource in held}


def _evictable(moment: Moment, seats: Seats) -> Iterator[tuple[Job, list[Pod]]]:
    """Each pod that a job can spare, and each job as a whole, if nothing protects them."""
    excess = _excess(moment, seats)
    for job in moment.world.jobs.values():
        seated = job.among(seats)
        spare = [[pod] for pod in seated if job.is_whole(other for other in seated if other is not pod)]
        for unit in (*spare, seated):
            if _relieved(moment, excess, job, unit) and not moment.veto(job, unit, "preempt"):
                yield job, unit
