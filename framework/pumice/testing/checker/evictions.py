"""Promises 1 to 5, checked on one decision to evict."""

from collections.abc import Sequence
from dataclasses import dataclass

from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.jobs import Job, Pod, Seats
from pumice.testing.checker.moment import Moment, asked, without


@dataclass
class Decision:
    action: str
    claimant: Job
    units: list[tuple[Job, list[Pod]]]
    """The victims, in the order in which they were taken."""
    won: Seats
    claimed: list[Pod]
    """Those that only have a claim, and do not count towards what their queue owes."""
    beside_claims: bool
    """There are some, or were until some moment of this cycle."""

    @property
    def victims(self) -> list[Pod]:
        return [pod for _, unit in self.units for pod in unit]

    def __str__(self) -> str:
        return f"{self.action} of {[unit for _, unit in self.units]} for {self.won}"


def check_decision(moment: Moment, decision: Decision) -> None:
    """`moment` is the world before it."""
    before, claimant = moment.world.seats, decision.claimant
    after = without(before, decision.victims) | decision.won
    if claimant.patient or any(pod.patient for pod in decision.won):
        raise BrokenPromise(2, "a job with preemptionPolicy Never evicts", str(decision))
    for job, unit in decision.units:
        _check_rights(moment, decision, job, unit)
        left = job.among(after)
        if moment.policy.votes("gang", decision.action) and left and not job.is_whole(left):
            raise BrokenPromise(1, "a gang loses part of its minimum", f"{left} remain after {decision}")
    gang = claimant.among(after)
    if moment.policy.gangs and not (claimant.is_whole(gang) and claimant.completes_subgroups(decision.won, gang)):
        raise BrokenPromise(2, "the claimant's gang is not whole", str(decision))
    if decision.action == "reclaim" and moment.has_fixed_shares:
        _check_shares(moment, decision, after)
    if decision.action == "reclaim" and moment.shares_by_drf:
        _check_fairness(moment, decision)
    if moment.is_searchable and (decision.action == "reclaim" or not moment.gatherers()):
        by_gangs = moment.policy.votes("gang", decision.action)
        for spared in moment.least_reprieves(decision.victims, after, by_gangs=by_gangs):
            if _works_without(moment, decision, spared):
                raise BrokenPromise(2, "a victim could have been spared", f"{list(spared)} in {decision}")


def _check_rights(moment: Moment, decision: Decision, job: Job, unit: Sequence[Pod]) -> None:
    policy, claimant, action = moment.policy, decision.claimant, decision.action
    if veto := moment.veto(job, unit, action):
        raise BrokenPromise(2, "a veto is ignored", f"{veto}: {decision}")
    if (job.queue == claimant.queue) != (action == "preempt"):
        raise BrokenPromise(4, "preempt leaves its queue, or reclaim stays in it", str(decision))
    if action == "preempt" and policy.has("priority") and job.priority > claimant.priority:
        raise BrokenPromise(3, "a job preempts one of higher priority", str(decision))
    granting = policy.granting(action)
    by_priority = granting == ["priority"] and job.priority < claimant.priority
    by_drf = action == "preempt" and "drf" in granting and job.priority <= claimant.priority
    if policy.understood and not (by_priority or by_drf or (action == "reclaim" and granting)):
        raise BrokenPromise(2, "no plugin grants the victim", str(decision))


def _check_shares(moment: Moment, decision: Decision, after: Seats) -> None:
    shares, seats, queue = moment.shares, moment.world.seats, decision.claimant.queue
    request, seats = asked(decision.won), without(seats, set(decision.claimed) - set(decision.victims))
    if not shares.names_any(queue, request) or not shares.is_within(queue, request, after, surely=False):
        raise BrokenPromise(4, "the claimant does not end within its share", f"{shares.share(queue)}: {decision}")
    for job, unit in decision.units:
        if shield := shares.shield(queue, job.queue, unit, seats, surely=False):
            books = {name: (shares.usage(name, seats), shares.share(name)) for name in shares.lineage(job.queue)}
            raise BrokenPromise(*shield, f"{unit} in {decision}; usage and share: {books}")
        if not shares.side_is_within(queue, job.queue, request, after, surely=False):
            raise BrokenPromise(5, "the claimant's ancestor does not end within its share", str(decision))
        seats = without(seats, unit)


def _check_fairness(moment: Moment, decision: Decision) -> None:
    """Each victim is taken for at least one of the claimant's pods."""
    seats = moment.world.seats
    for job, unit in decision.units:
        seats = without(seats, unit)
        if not any(moment.is_fair(decision.claimant, job, seats | {pod: ""}) for pod in decision.won):
            raise BrokenPromise(5, "the victim's branch ends with less than the claimant's", f"{unit} in {decision}")


def _works_without(moment: Moment, decision: Decision, spared: Sequence[Pod]) -> bool:
    claimant, won = decision.claimant, list(decision.won)
    victims = [pod for pod in decision.victims if pod not in spared]
    seats = moment.fits(claimant, won, without(moment.world.seats, victims))
    if seats is None or decision.action == "preempt":
        return seats is not None
    splits_a_unit = any(0 < len(set(unit) - set(spared)) < len(unit) for _, unit in decision.units)
    if (splits_a_unit or moment.shares_by_drf) and decision.beside_claims:
        return False  # The grants are then asked for again, and they depend on which claims had started.
    if moment.shares_by_drf:
        return all(moment.is_fair(claimant, moment.world.jobs[pod.job], seats) for pod in victims)
    # Fewer victims may leave the claimant's own family above its share, or a surplus pod with no grant of its own.
    shares, before = moment.shares, moment.world.seats
    for job, unit in decision.units:
        still = [pod for pod in unit if pod not in spared]
        for lot in [still] if still == unit else [[pod] for pod in still]:
            if not moment.has_fixed_shares or shares.shield(claimant.queue, job.queue, lot, before, surely=True):
                return False
            if not shares.side_is_within(claimant.queue, job.queue, asked(won), seats, surely=True):
                return False
            before = without(before, lot)
    return True
