"""Finds by brute force the sets of victims that a claimant is surely entitled to, and that let it start."""

from collections.abc import Callable, Collection, Iterator, Sequence

from pumice.testing.checker.amounts import dig
from pumice.testing.checker.coverage import scheduler_limit
from pumice.testing.checker.intentions import Intentions
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.moment import Moment, why_cuts_are_unknown
from pumice.testing.checker.pods import Placements, Pod, requested, without
from pumice.testing.checker.rights import ANY_SHORT, Rights, Unit

_MOST_SETS = 1024
"""All sets of ten pods."""


class Plans:
    """The plans of some of the actions `preempt` and `reclaim`, for one claimant."""

    def __init__(self, moment: Moment, intentions: Intentions, rights: Rights, actions: Collection[str]) -> None:
        self.gap: str | None = None
        """Why the search has left something out."""
        self._moment = moment
        self._intentions = intentions
        self._rights = rights
        job, world = rights.job, moment.world
        self._owners = {each["uid"] for pod in world.placements for each in dig(pod.obj, "metadata", "ownerReferences")}
        claimants = {intentions.claimants.get(uid) for uid in intentions.claims}
        others = [other for other in (world.gangs() if job.is_workload else world.jobs.values()) if other is not job]
        self._jobs = [
            other
            for other in others
            if (job.is_workload or rights.action_against(other) in actions)
            and other.key not in claimants
            and other.among(world.placements)
            and (moment.can_start(other) or other.queue == job.queue != "")
        ]
        granted = world.gangs_of(pod for unit in self._next_units(world.placements) for pod in unit.pods)
        self.exposed = [pod for other in granted for pod in other.among(world.placements)]
        """The placed pods of the jobs from which something may be taken at first."""

    def search(self, is_wanted: Callable[[Sequence[Unit]], bool] = lambda units: True) -> Iterator[list[Unit]]:
        """Each plan, as its victims in order. A set that is not wanted is neither tried nor added to."""
        moment, rights, start = self._moment, self._rights, self._moment.world.placements
        if not (self.exposed and moment.fits(rights.job, rights.pods, without(start, self.exposed))):
            return
        stack = [[unit] for unit in self._next_units(start)]
        seen: set[frozenset[Pod]] = set()
        while stack:
            units = stack.pop()
            gone = frozenset(pod for unit in units for pod in unit.pods)
            if gone in seen or not is_wanted(units):
                continue
            if len(seen) == _MOST_SETS:
                self.gap = f"more than {_MOST_SETS} sets of victims"
                return
            seen.add(gone)
            if rights.surely_works(units):
                yield units
            else:
                stack += ([*units, unit] for unit in self._next_units(without(start, gone)))

    def _next_units(self, placements: Placements) -> Iterator[Unit]:
        moment, rights = self._moment, self._rights
        for other in self._jobs:
            action, placed = rights.action_against(other), other.among(placements)
            for pods in [placed] if other.is_workload else moment.units(other, placements, self._cutter(action)):
                unit = Unit(other, pods)
                if not (pods and self._is_granted(unit, placements)):
                    continue
                if moment.vetoes.certain(other, pods, action, placements):
                    continue
                unknown = why_cuts_are_unknown(other) or self._owns_pods(pods)
                if gap := unknown or self._tenure(other) or moment.vetoes.possible(other, pods, action, placements):
                    self.gap = gap
                else:
                    yield unit

    def _cutter(self, action: str) -> str | None:
        """The action whose `allowWholeBundle` holds. None does against a Workload's pods."""
        return None if self._rights.job.is_workload else action

    def _is_granted(self, unit: Unit, placements: Placements) -> bool:
        rights, other = self._rights, unit.job
        if rights.job.is_workload:
            return rights.may_evict_for_nodes(unit, placements)
        if rights.action_against(other) == "reclaim":
            return rights.unit_objection(unit, placements, ANY_SHORT, surely=True) is None
        left = other.among(without(placements, unit.pods))
        held = requested(left)
        is_surplus = other.is_whole(left) and all(held.get(r, 0) >= n for r, n in other.min_resources.items())
        return rights.may_preempt(other, is_surplus=is_surplus, surely=True)

    def _owns_pods(self, pods: Sequence[Pod]) -> str | None:
        return None if self._owners.isdisjoint(pod.uid for pod in pods) else "other pods fall with a victim"

    def _tenure(self, other: Job) -> str | None:
        """The loop guard's protection holds only against jobs that have lost pods themselves."""
        if self._rights.job.key in self._intentions.last_loss and other.key in self._intentions.may_have_tenure:
            return scheduler_limit("the loop guard may protect a victim")
        return None
