"""Promises 2, 4 and 5, checked on one decision of `preempt` or `reclaim`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pumice.testing.checker import drf
from pumice.testing.checker.coverage import Check, scheduler_limit
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.holders import Holders
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.moment import Moment, smallest_reprieves, why_units_are_unknown
from pumice.testing.checker.pods import Placements, Pod, requested, without
from pumice.testing.checker.policy import Rules


class Unit(NamedTuple):
    """Pods of one job that were chosen together: a surplus pod, or the rest of a gang."""

    job: Job
    pods: list[Pod]


@dataclass
class Decision:
    """One claimant's victims, and the places that it wins by them."""

    action: str
    claimant: Job
    units: list[Unit]
    """In the order in which they were taken."""
    won: Placements
    claimed: list[Pod]
    """Other pods that only have a claim. They do not put their queue above its share."""
    beside_claims: bool
    """Whether other pods have a claim, or had one until some moment of this cycle."""

    @property
    def victims(self) -> list[Pod]:
        return [pod for unit in self.units for pod in unit.pods]

    def __str__(self) -> str:
        return f"{self.action} of {[unit.pods for unit in self.units]} for {self.won}"


def check_decision(moment: Moment, decision: Decision) -> None:
    """`moment` is the world before the decision."""
    claimant = decision.claimant
    after = without(moment.world.placements, decision.victims) | decision.won
    if claimant.never_preempts or any(pod.never_preempts for pod in decision.won):
        raise BrokenPromise(2, "a job with preemptionPolicy Never evicts", str(decision))
    for unit in decision.units:
        _check_grant(moment, decision, unit.job)
    gang = claimant.among(after)
    if moment.policy.gangs and not (claimant.is_whole(gang) and claimant.completes_subgroups(decision.won, gang)):
        raise BrokenPromise(2, "the claimant's gang is not whole", str(decision))
    if decision.action == "reclaim" and moment.coverage.count(Check.SHARES, moment.why_shares_are_unknown):
        if moment.reclaims_by_drf:
            _check_drf_shares(moment, decision)
        else:
            _check_shares(moment, decision, after)
    _check_none_could_be_spared(moment, decision, after)


def _check_grant(moment: Moment, decision: Decision, victim: Job) -> None:
    claimant, action = decision.claimant, decision.action
    if (victim.queue == claimant.queue) != (action == "preempt"):
        raise BrokenPromise(4, "preempt leaves its queue, or reclaim stays in it", str(decision))
    if moment.coverage.count(Check.GRANT, moment.policy.unknown(Rules.GRANTS)):
        granting = moment.policy.granting(action)
        by_priority = granting == ["priority"] and victim.priority < claimant.priority
        by_drf = action == "preempt" and "drf" in granting and victim.priority <= claimant.priority
        if not (by_priority or by_drf or (action == "reclaim" and granting)):
            raise BrokenPromise(2, "no plugin grants the victim", str(decision))


def _check_shares(moment: Moment, decision: Decision, after: Placements) -> None:
    shares, queue, request = moment.shares, decision.claimant.queue, requested(decision.won)
    placements = without(moment.world.placements, set(decision.claimed) - set(decision.victims))
    if not shares.names_any(queue, request) or not shares.is_within(queue, request, after, surely=False):
        raise BrokenPromise(4, "the claimant does not end within its share", f"{shares.share(queue)}: {decision}")
    for job, pods in decision.units:
        if objection := shares.reclaim_objection(queue, job.queue, pods, placements, surely=False):
            numbers = {name: (shares.usage(name, placements), shares.share(name)) for name in shares.lineage(job.queue)}
            raise BrokenPromise(objection.promise, objection.rule, f"{pods} in {decision}; usage and share: {numbers}")
        if not shares.side_is_within(queue, job.queue, request, after, surely=False):
            raise BrokenPromise(5, "the claimant's ancestor does not end within its share", str(decision))
        placements = without(placements, pods)


def _check_drf_shares(moment: Moment, decision: Decision) -> None:
    """Taking each victim must be fair for at least one of the claimant's pods."""
    world, queue = moment.world, decision.claimant.queue
    placements = world.placements
    for job, pods in decision.units:
        placements = without(placements, pods)
        if not any(drf.is_fair(world, queue, job.queue, placements | {pod: ""}) for pod in decision.won):
            raise BrokenPromise(5, "the victim's branch ends with less than the claimant's", f"{pods} in {decision}")


def _check_none_could_be_spared(moment: Moment, decision: Decision, after: Placements) -> None:
    claimant, action = decision.claimant, decision.action
    cause = moment.why_unsearchable(claimant) or (
        moment.why_shares_are_unknown if action == "reclaim" else moment.policy.unknown(Rules.GRANTS)
    )
    holders = Holders(moment)
    cause = cause or (holders.why_held_back if action == "preempt" else holders.why_held_back_within_share)(claimant)
    for job in moment.world.gangs_of(decision.victims):
        if skipped := cause or why_units_are_unknown(job):
            moment.coverage.count(Check.SPARED, skipped)
            continue
        lost = [pod for pod in decision.victims if pod.job == job.key]
        for spared in smallest_reprieves(job, lost, after, by_gangs=moment.policy.has("gang")):
            checked = moment.coverage.count(Check.SPARED, _why_reprieve_is_unsure(moment, decision, spared))
            if checked and _works_without(moment, decision, spared):
                raise BrokenPromise(2, "a victim could have been spared", f"{list(spared)} in {decision}")


def _why_reprieve_is_unsure(moment: Moment, decision: Decision, spared: Sequence[Pod]) -> str | None:
    """If part of a unit is spared, its other pods become victims one by one, and need grants of their own."""
    vetoes, action, placements = moment.vetoes, decision.action, moment.world.placements
    split = [unit for unit in decision.units if 0 < len(set(unit.pods).difference(spared)) < len(unit.pods)]
    if action == "reclaim" and decision.beside_claims and (split or moment.reclaims_by_drf):
        return "the records do not tell which other claims had started"
    for job, pods in split:
        for pod in set(pods).difference(spared):
            if vetoes.certain(job, [pod], action, placements):
                return scheduler_limit("a pod that a veto protects singly can still go with its whole gang")
            if doubt := vetoes.possible(job, [pod], action, placements):
                return doubt
    return None


def _works_without(moment: Moment, decision: Decision, spared: Sequence[Pod]) -> bool:
    """Whether the claimant would fit, and the other victims keep their grants, if these pods stayed."""
    world, claimant, won = moment.world, decision.claimant, list(decision.won)
    victims = [pod for pod in decision.victims if pod not in spared]
    after = moment.fits(claimant, won, without(world.placements, victims))
    if after is None or decision.action == "preempt":
        return after is not None
    if moment.reclaims_by_drf:
        return all(drf.is_fair(world, claimant.queue, world.jobs[pod.job].queue, after) for pod in victims)
    # Fewer victims may leave the claimant's own ancestor above its share, or a surplus pod with no grant of its own.
    shares, before = moment.shares, world.placements
    for job, pods in decision.units:
        still = [pod for pod in pods if pod not in spared]
        for unit in [still] if still == pods else [[pod] for pod in still]:
            if shares.reclaim_objection(claimant.queue, job.queue, unit, before, surely=True):
                return False
            if not shares.side_is_within(claimant.queue, job.queue, requested(won), after, surely=True):
                return False
            before = without(before, unit)
    return True
