"""Promises 2, 4 and 5, checked on one decision of `preempt` or `reclaim`."""

from collections.abc import Sequence
from dataclasses import dataclass

from pumice.testing.checker.coverage import Check, scheduler_limit
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.holders import Holders
from pumice.testing.checker.intentions import Intentions
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.losses import LossCheck
from pumice.testing.checker.moment import Moment, smallest_reprieves, why_cuts_are_unknown, why_units_are_unknown
from pumice.testing.checker.plans import Plans
from pumice.testing.checker.pods import Placements, Pod, without
from pumice.testing.checker.policy import Rules
from pumice.testing.checker.rights import ANY_SHORT, Rights, Unit, subsets


@dataclass
class Decision:
    """One claimant's victims, and the places that it wins by them."""

    claimant: Job
    units: list[Unit]
    """In the order in which they were taken."""
    won: Placements
    claimed: list[Pod]
    """Other pods that only have a claim. They do not put their queue above its share."""
    beside_claims: bool
    """Whether other pods have a claim, or had one until some moment of this cycle."""
    fresh: set[Pod]
    """The pods that got their node in this cycle."""

    @property
    def victims(self) -> list[Pod]:
        return [pod for unit in self.units for pod in unit.pods]

    @property
    def actions(self) -> set[str]:
        own = self.claimant.queue
        return {"preempt" if unit.job.queue == own or self.claimant.is_workload else "reclaim" for unit in self.units}

    def __str__(self) -> str:
        return f"{' and '.join(sorted(self.actions))} of {[unit.pods for unit in self.units]} for {self.won}"


def check_decision(moment: Moment, intentions: Intentions, decision: Decision) -> None:
    """`moment` is the world before the decision."""
    claimant, rights = decision.claimant, Rights(moment, decision.claimant, list(decision.won))
    after = without(moment.world.placements, decision.victims) | decision.won
    if claimant.never_preempts or any(pod.never_preempts for pod in decision.won):
        raise BrokenPromise(2, "a job with preemptionPolicy Never evicts", str(decision))
    _check_grants(moment, rights, decision)
    gang = claimant.among(after)
    if moment.policy.gangs and not (claimant.is_whole(gang) and claimant.completes_subgroups(decision.won, gang)):
        raise BrokenPromise(2, "the claimant's gang is not whole", str(decision))
    holders = Holders(moment)
    if "reclaim" in decision.actions and moment.coverage.count(Check.SHARES, moment.why_shares_are_unknown):
        _check_shares(moment, rights, decision, may_lack_more=bool(holders.why_held_back(claimant)))
    cause = _why_alternatives_are_unknown(moment, holders, decision)
    _check_none_could_be_spared(moment, rights, decision, after, cause)
    if "drf" in moment.policy.granting("preempt") and "preempt" in decision.actions:
        cause = cause or "drf also votes on whom a job preempts"
    if decision.beside_claims:
        cause = cause or "the records do not tell which other claims had started"
    if cause := cause or moment.policy.unknown(Rules.VICTIM_ORDER):
        moment.coverage.count(Check.LEAST_LOSS, cause)
    else:
        plans = Plans(moment, intentions, rights, decision.actions)
        LossCheck(moment, rights, decision.fresh).check(decision.units, plans)


def _check_grants(moment: Moment, rights: Rights, decision: Decision) -> None:
    policy, placements = moment.policy, moment.world.placements
    for unit in decision.units:
        left = without(placements, unit.pods)
        if decision.claimant.is_workload:
            is_granted = rights.may_evict_for_nodes(unit, placements)
        elif rights.action_against(unit.job) == "reclaim":
            is_granted = policy.runs("reclaim") and bool(policy.granting("reclaim"))
        else:
            is_surplus = unit.job.is_whole(unit.job.among(left))
            is_granted = policy.runs("preempt") and rights.may_preempt(unit.job, is_surplus=is_surplus, surely=False)
        if moment.coverage.count(Check.GRANT, policy.unknown(Rules.GRANTS)) and not is_granted:
            raise BrokenPromise(2, "no plugin grants the victim", f"{unit.pods} in {decision}")
        placements = left


def _check_shares(moment: Moment, rights: Rights, decision: Decision, *, may_lack_more: bool) -> None:
    """Reserved room, other claims and the rounding of shares by weight can make resources short, or not."""
    short = rights.short(decision.won)
    is_unsure = decision.beside_claims or moment.world.nominated or moment.policy.has("proportion")
    least = frozenset() if is_unsure else short
    before = moment.world.placements
    if not moment.reclaims_by_drf:
        before = without(before, set(decision.claimed) - set(decision.victims))
    others = subsets(least, {*rights.request, *ANY_SHORT}) if is_unsure or may_lack_more else ()
    objection = rights.reclaim_objection(decision.units, before, short, surely=False)
    if objection and all(rights.reclaim_objection(decision.units, before, each, surely=False) for each in others):
        shares, queues = moment.shares, {job.queue for job in (decision.claimant, *(u.job for u in decision.units))}
        numbers = {name: (shares.usage(name, before), shares.share(name)) for q in queues for name in shares.lineage(q)}
        details = f"{decision}; short: {sorted(short)}; usage and share: {numbers}"
        raise BrokenPromise(objection.promise, objection.rule, details)


def _why_alternatives_are_unknown(moment: Moment, holders: Holders, decision: Decision) -> str | None:
    claimant, only_preempts = decision.claimant, decision.actions == {"preempt"}
    return (
        moment.why_unsearchable(claimant)
        or (moment.policy.unknown(Rules.GRANTS) if only_preempts else moment.why_shares_are_unknown)
        or why_held_back(moment, holders, claimant, list(decision.won), decision.actions)
        # Without a share, only the order of the queues takes a job past their reservations.
        or (holders.why_held_back(claimant) if moment.reclaims_by_drf else None)
    )


def why_held_back(moment: Moment, holders: Holders, job: Job, pods: Sequence[Pod], actions: set[str]) -> str | None:
    """Reservations let a job pass only if it stays within its share in every resource, short or not."""
    shares, with_them = moment.shares, moment.world.placements | dict.fromkeys(pods, "")
    request = Rights(moment, job, pods).request
    if actions == {"reclaim"} and (
        moment.reclaims_by_drf or shares.is_within(job.queue, request, with_them, surely=True)
    ):
        return holders.why_held_back_within_share(job)
    return holders.why_held_back(job)


def _check_none_could_be_spared(
    moment: Moment, rights: Rights, decision: Decision, after: Placements, cause: str | None
) -> None:
    for job in moment.world.gangs_of(decision.victims):
        has_claim = "a victim has a claim of its own" if set(job.pods).intersection(decision.claimed) else None
        if skipped := cause or has_claim or why_units_are_unknown(job) or why_cuts_are_unknown(job):
            moment.coverage.count(Check.SPARED, skipped)
            continue
        lost = [pod for pod in decision.victims if pod in job.pods]
        by_gangs = moment.policy.has("gang")
        for spared in [tuple(lost)] if job.is_workload else smallest_reprieves(job, lost, after, by_gangs=by_gangs):
            checked = moment.coverage.count(Check.SPARED, _why_reprieve_is_unsure(moment, rights, decision, spared))
            if checked and rights.surely_works(_units_without(decision, spared)):
                raise BrokenPromise(2, "a victim could have been spared", f"{list(spared)} in {decision}")


def _units_without(decision: Decision, spared: Sequence[Pod]) -> list[Unit]:
    """If some of a job's pods are spared, its others become victims one by one, and need grants of their own."""
    units = []
    for job, pods in decision.units:
        still = [pod for pod in pods if pod not in spared]
        units += [Unit(job, pods)] if set(job.pods).isdisjoint(spared) else [Unit(job, [pod]) for pod in still]
    return units


def _why_reprieve_is_unsure(moment: Moment, rights: Rights, decision: Decision, spared: Sequence[Pod]) -> str | None:
    vetoes, placements = moment.vetoes, moment.world.placements
    split = [unit for unit in decision.units if len(unit.pods) > 1 and spared[0] in unit.job.pods]
    if "reclaim" in decision.actions and decision.beside_claims:
        return "the records do not tell which other claims had started"
    for job, pods in split:
        for pod in set(pods).difference(spared):
            if vetoes.certain(job, [pod], rights.action_against(job), placements):
                return scheduler_limit("a pod that a veto protects singly can still go with its whole gang")
            if doubt := vetoes.possible(job, [pod], rights.action_against(job), placements):
                return doubt
    return None
