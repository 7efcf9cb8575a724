"""What one claimant may take from whom: promises 3, 4 and 5, with shares judged in the short resources."""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from pumice.testing.checker import drf
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.moment import Moment
from pumice.testing.checker.pods import Placements, Pod, requested, without
from pumice.testing.checker.shares import Objection

Short = frozenset[str]

ANY_SHORT: Short = frozenset({"pods"})
"""No share names it, so whoever may be reclaimed for some set of short resources may be for this one."""


class Unit(NamedTuple):
    """Pods of one job that are chosen together: a surplus pod, or the rest of a gang."""

    job: Job
    pods: Sequence[Pod]


def subsets(least: Short, most: Collection[str]) -> Iterator[Short]:
    optional = sorted(set(most) - least)
    return (least.union(some) for size in range(len(optional) + 1) for some in combinations(optional, size))


class Rights:
    """The rules for some waiting pods of one job. The moment's world has neither these pods nor any victim moved."""

    def __init__(self, moment: Moment, job: Job, pods: Sequence[Pod]) -> None:
        self.job = job
        self.pods = pods
        self.request = requested(pods)
        self._moment = moment
        self._added: Placements = dict.fromkeys(pods, "")
        placed = job.among(moment.world.placements)
        self.lacks_minimum = not (job.count_members(placed) and job.is_whole(placed))

    def action_against(self, victim: Job) -> str:
        """The action whose vetoes hold."""
        return "preempt" if victim.queue == self.job.queue else "reclaim"

    def short(self, places: Placements) -> Short:
        """What the pods lack in these places, on the nodes or under a limit, unless victims go."""
        world, shares = self._moment.world, self._moment.shares
        crowd = world.placements | self._moment.room.nominees_in_the_way(self.pods)
        short = {
            name
            for name, amount in self.request.items()
            if not shares.surely_allows(self.job.queue, {name: amount}, world.placements | self._added)
        }
        for node in set(places.values()):
            ours = [pod for pod, where in places.items() if where == node]
            everyone = ours + [pod for pod, where in crowd.items() if where == node]
            held, there = {**requested(everyone), "pods": len(everyone)}, world.nodes[node].allocatable
            short |= {name for name in (*requested(ours), "pods") if held[name] > there.get(name, 0)}
        return frozenset(short)

    def may_preempt(self, victim: Job, *, is_surplus: bool, surely: bool) -> bool:
        """Whether a plugin grants pods of a job in the claimant's queue. Of `drf`, only the priorities are known."""
        policy, granting = self._moment.policy, self._moment.policy.granting("preempt")
        if victim.priority > self.job.priority:
            return False
        by_gang = is_surplus and self.lacks_minimum and policy.gang_grants_surplus
        by_priority = "priority" in granting and victim.priority < self.job.priority
        return by_gang or (by_priority and granting == ["priority"]) or ("drf" in granting and not surely)

    def may_evict_for_nodes(self, unit: Unit, placements: Placements) -> bool:
        """For a Workload: whether the pods are of lower priority, and leave their Queue its guarantees."""
        shares, lowest = self._moment.shares, min(pod.priority for pod in self.pods)
        queues = shares.lineage(unit.job.counts_in) if self._moment.policy.limits_queues else ()
        keeps = not any(shares.breaks_guarantee(name, unit.pods, placements) for name in queues if name != "root")
        return keeps and all(pod.priority < lowest for pod in unit.pods)

    def unit_objection(self, unit: Unit, placements: Placements, short: Short, *, surely: bool) -> Objection | None:
        """Why a unit of another queue may not be reclaimed next. `placements` includes it."""
        moment, queue = self._moment, self.job.queue
        if not moment.reclaims_by_drf:
            return moment.shares.reclaim_objection(queue, unit.job.queue, unit.pods, placements, short, surely=surely)
        # Without `surely`, it is enough that taking the victim is fair for one of the claimant's pods.
        left, gains = without(placements, unit.pods), [self._added] if surely else [{pod: ""} for pod in self.pods]
        if any(drf.is_fair(moment.world, queue, unit.job.queue, left | gain) for gain in gains):
            return None
        return Objection(5, "the victim's branch ends with less than the claimant's")

    def reclaim_objection(
        self, units: Sequence[Unit], before: Placements, short: Short, *, surely: bool
    ) -> Objection | None:
        """Why these victims may not go in this order, as far as shares are concerned."""
        moment, queue, placements = self._moment, self.job.queue, before
        for unit in units:
            is_loan = unit.job.queue != queue
            if is_loan and (objection := self.unit_objection(unit, placements, short, surely=surely)):
                return objection
            placements = without(placements, unit.pods)
        lenders = {unit.job.queue for unit in units} - {queue}
        if moment.reclaims_by_drf or not lenders:
            return None
        shares, gone = moment.shares, [pod for unit in units for pod in unit.pods]
        holder, after = shares.holder(queue), without(moment.world.placements, gone) | self._added
        is_within = shares.is_within(holder, self.request, after, short, surely=surely)
        if not (is_within and shares.names_any(holder, self.request)):
            return Objection(4, "the claimant does not end within its share")
        for top in (name for lender in lenders for name in shares.sides(queue, lender).claimant[-1:]):
            if not shares.is_within(top, self.request, after, short, surely=surely):
                return Objection(5, "the claimant's ancestor does not end within its share")
        return None

    def surely_works(self, units: Sequence[Unit]) -> bool:
        """Whether the pods fit without these victims, and the shares allow it wherever the scheduler puts the pods."""
        moment, before = self._moment, self._moment.world.placements
        left = without(before, (pod for unit in units for pod in unit.pods))
        if not moment.fits(self.job, self.pods, left):
            return False
        if self.job.is_workload or all(unit.job.queue == self.job.queue for unit in units):
            return True
        room = moment.room
        shorts = {self.short(places) for places in room.arrangements(self.pods, room.limits(self.job, self.pods), left)}
        allowed = {short: not self.reclaim_objection(units, before, short, surely=True) for short in shorts}
        # The scheduler keeps the pods to a set of short resources, but within that they may lack fewer.
        return any(
            all(allowed[other] for other in shorts if other - ANY_SHORT <= short)
            and not self.reclaim_objection(units, before, short - ANY_SHORT, surely=True)
            for short in shorts
        )
