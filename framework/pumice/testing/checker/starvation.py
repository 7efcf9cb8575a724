"""Promise 8 over time: the jobs behind a gang that has a reservation neither starve it nor delay it.

The first gang of a queue that has waited for `gatherAfter`, and that waiting can help, has a reservation. The checker
does not know on which room. It knows that only the pods that were running then can be in it, and those that are
declared to end in time. When all of these have ended, the gang must start before any job behind it does. And where all
ends are declared, no job behind it may move the time at which it could start.
"""

import math
from dataclasses import dataclass

from pumice.manifests import kinds
from pumice.testing.checker.amounts import created
from pumice.testing.checker.coverage import Check, Coverage
from pumice.testing.checker.ends import ROUNDING, UNREADABLE, declared_by_pod
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.holders import Holders, all_ends_are_declared, has_quota, lasting, soonest_start
from pumice.testing.checker.intentions import Intentions
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.lapses import FIRST_LAPSE
from pumice.testing.checker.moment import Moment
from pumice.testing.checker.pods import Placements, requested, without
from pumice.testing.checker.policy import Rules


@dataclass
class _Wait:
    """One gang's wait, for as long as nothing changes that its reservation is planned from."""

    inputs: object
    in_the_way: set[str] | None = None
    """The UIDs of the pods that may be in its reserved room. None unless it surely has a reservation."""
    lacks_quota: bool = False
    """It waits for its queue's limit, and reserves nodes only after that."""
    why_unsure: str | None = None
    """Why it may have none, although it is first and has waited long enough."""


class StarvationChecker:
    """Follows each waiting gang from cycle to cycle."""

    def __init__(self, coverage: Coverage) -> None:
        self._coverage = coverage
        self._waits: dict[str, _Wait] = {}

    def after_cycle(self, moment: Moment, intentions: Intentions, holders: Holders, before: Placements) -> None:
        """`holders` and `before` are as the cycle began."""
        world = moment.world
        cluster = _cluster_inputs(moment)
        waiting = {key: job for key, job in world.jobs.items() if _waits_whole(moment, job)}
        for key in self._waits.keys() - waiting.keys():
            started = key in world.jobs and world.jobs[key].among(world.placements)
            self._end(key, None if started else "the gang or the cluster changed")
        for key, job in waiting.items():
            inputs = cluster, job.queue, job.priority, job.minimum, [pod.uid for pod in world.waiting(job)]
            if key in self._waits and self._waits[key].inputs != inputs:
                self._end(key, "the gang or the cluster changed")
            wait = self._waits.setdefault(key, _Wait(inputs))
            # Only a cycle that places pods has surely given the gang a turn.
            if without(world.placements, before):
                _Cycle(moment, intentions, holders, before, job).follow(wait)

    def give_up(self, cause: str) -> None:
        """Stop following the gangs that still wait."""
        for key in list(self._waits):
            self._end(key, cause)

    def _end(self, key: str, cause: str | None) -> None:
        wait = self._waits.pop(key)
        if wait.why_unsure or wait.in_the_way is not None:
            self._coverage.count(Check.NO_STARVATION, wait.why_unsure or cause)


def _cluster_inputs(moment: Moment) -> object:
    world = moment.world
    queues = [(obj.get("spec"), obj["metadata"].get("annotations")) for obj in world.listed(kinds.QUEUE).values()]
    foreign = {pod.uid for pod in world.placements if not pod.ours}
    return moment.policy, [vars(node) for node in world.nodes.values()], queues, foreign


def _waits_whole(moment: Moment, job: Job) -> bool:
    """Whether the job is an admitted gang that needs room and has none."""
    world = moment.world
    needs_room = requested(world.waiting(job)) and not job.is_whole([])
    return bool(job.group and job.admitted and needs_room and not job.among(world.placements) and moment.can_start(job))


@dataclass
class _Cycle:
    """A cycle that has placed pods, as it bears on one gang that still waits."""

    moment: Moment
    intentions: Intentions
    holders: Holders
    before: Placements
    gang: Job

    def follow(self, wait: _Wait) -> None:
        moment, world, gang = self.moment, self.moment.world, self.gang
        is_first = self._is_first()
        wait.why_unsure = self._why_unsure() if is_first else None
        if not is_first or wait.why_unsure or not self._waiting_helps(world.placements):
            wait.in_the_way = None
            return
        gained = without(world.placements, self.before)
        passing = world.gangs_of(gained)
        is_passed_by_right = not all(map(self._is_bound, passing))
        lacked_quota, wait.lacks_quota = wait.lacks_quota, self._lacks_quota(self.before)
        if not is_passed_by_right and self._waiting_helps(self.before):
            self._check_delay(gained, lacks_quota=wait.lacks_quota)
        present = without(world.placements | world.leaving, lasting(moment, gang, world.placements))
        if wait.in_the_way is None or is_passed_by_right or (lacked_quota and not wait.lacks_quota):
            # Its room may be anywhere now.
            wait.in_the_way, wait.lacks_quota = {pod.uid for pod in present}, self._lacks_quota(world.placements)
            return
        wait.lacks_quota = lacked_quota
        if wait.in_the_way.isdisjoint(pod.uid for pod in present):
            details = f"{list(gained)} pass {gang.key}, although every pod that was in its way has ended"
            raise BrokenPromise(8, "a gang that is first in line is passed for ever", details)
        for pod in gained:
            if (declared := declared_by_pod(world.listed, pod)) is None or declared.duration < math.inf:
                wait.in_the_way.add(pod.uid)

    def _is_first(self) -> bool:
        """Whether it has waited long enough, and no gang before it in its queue may have the reservation."""
        moment, holders, gang = self.moment, self.holders, self.gang
        due = max(created(gang.group), self.intentions.last_loss.get(gang.key, 0)) + moment.policy.gather_after
        if moment.now < due + ROUNDING or gang not in holders.gangs or not moment.policy.runs("allocate"):
            return False
        peers = (other for other in holders.gangs if other.queue == gang.queue and other is not gang)
        return all(holders.place_in_line(gang) < holders.place_in_line(other) for other in peers)

    def _why_unsure(self) -> str | None:
        moment, holders, gang = self.moment, self.holders, self.gang
        if cause := moment.policy.unknown(Rules.ORDER | Rules.RESERVATIONS) or moment.why_unsearchable(gang):
            return cause
        if any(map(moment.has_own_deadline, moment.world.jobs.values())):
            return "sla orders the jobs"
        if any(
            holders.is_broken(other) or not self._is_surely_after(other) for other in holders.gangs if other is not gang
        ):
            return "a gang of another queue, or a broken one, may have an earlier reservation"
        if gang.key in self.intentions.backing_off:
            return "the gang has lost a claim"
        if moment.now >= created(gang.group) + FIRST_LAPSE:
            return "the reservation may have lapsed"
        return holders.why_nodes_may_be_reserved_for_workloads() or holders.why_quota_may_be_kept_from(gang)

    def _waiting_helps(self, placements: Placements) -> bool:
        moment, gang = self.moment, self.gang
        staying = lasting(moment, gang, placements)
        return any(moment.fits(gang, pods, staying) for pods in moment.startable_sets(gang))

    def _lacks_quota(self, placements: Placements) -> bool:
        """Whether a limit that is tighter than the nodes keeps the gang out."""
        moment, gang, total = self.moment, self.gang, self.moment.world.total
        ceilings = (moment.shares.ceiling(name) for name in moment.shares.lineage(gang.queue))
        is_limited = any(amount < total.get(name, 0) for each in ceilings for name, amount in each.items())
        return is_limited and not all(has_quota(moment, gang, pods, placements) for pods in moment.startable_sets(gang))

    def _is_bound(self, job: Job) -> bool:
        """Whether a job that has got room surely had to respect the gang's reservation."""
        if job.is_workload or job.among(self.before) or job.key in self.intentions.wins:
            return False
        if job.min_resources and len(job.among(self.moment.world.placements)) > max(job.minimum, 1):
            return False  # Its later pods were those of a running job.
        if job.queue == self.gang.queue:
            return self.holders.is_surely_before(self.gang, job)
        shares, own = self.moment.shares, dict.fromkeys(job.among(self.moment.world.placements)[:1], "")
        return self._is_surely_after(job) and not shares.is_within(
            job.queue, requested(own), self.before | own, surely=False
        )

    def _is_surely_after(self, job: Job) -> bool:
        """Whether the job's queue is the gang's, or has its turn later: it uses its share, and the gang's uses none."""
        moment, shares, own = self.moment, self.moment.shares, self.gang.queue
        if job.queue == own or job.queue not in moment.world.queues:
            return job.queue == own
        ours, theirs = moment.world.queues[own], moment.world.queues[job.queue]
        by_capacity = moment.policy.has("capacity", "enableQueueOrder") and not moment.policy.is_hierarchical("drf")
        if not by_capacity or moment.policy.unknown(Rules.QUEUES):
            return False
        is_unused = not (shares.usage(own, moment.world.placements | self.before | moment.world.leaving))
        stay = {pod: node for pod, node in self.before.items() if pod in moment.world.placements}
        are_peers = (ours.parent, ours.priority) == (theirs.parent, theirs.priority) and bool(ours.deserved)
        return are_peers and is_unused and shares.names_any(job.queue, shares.usage(job.queue, stay))

    def _check_delay(self, gained: Placements, *, lacks_quota: bool) -> None:
        moment, gang, after = self.moment, self.gang, self.moment.world.placements
        if moment.world.leaving or not all_ends_are_declared(moment, gang, self.before):
            return
        is_unreadable = any(declared_by_pod(moment.world.listed, pod) is None for pod in gained)
        if not moment.coverage.count(Check.NO_DELAY, UNREADABLE if is_unreadable else None):
            return
        # A gang that waits only for its queue's limit keeps no nodes idle.
        room, choices = moment.room, moment.startable_sets(gang)
        by_quota_alone = lacks_quota and any(
            room.arrangement(pods, room.limits(gang, pods), self.before) for pods in choices
        )
        was = soonest_start(moment, gang, self.before, by_quota_alone=by_quota_alone)
        now = soonest_start(moment, gang, after, by_quota_alone=by_quota_alone, unknown=math.inf)
        if now > was + ROUNDING:
            details = f"{gang.key} could start in {was - moment.now:g}s, and with {gained} in {now - moment.now:g}s"
            raise BrokenPromise(8, "backfill delays a reservation", details)
