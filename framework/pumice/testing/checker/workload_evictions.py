"""Promises 2 and 7, checked on one decision to evict Workloads."""

from collections.abc import Mapping
from dataclasses import dataclass

from pumice.testing.checker.cohorts import Charge, Charges, Pair, QuotaTrees, less
from pumice.testing.checker.coverage import Check, Coverage, scheduler_limit
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.fair_sharing import strategy_allows


@dataclass
class Preemption:
    """One Workload's victims, and the quota that it claims by them."""

    claimant: str
    claim: Charge
    victims: list[str]
    before: Charges
    """What was held or claimed until then, and was not about to be freed."""

    @property
    def after(self) -> Charges:
        return less(self.before, self.victims) | {self.claimant: self.claim}

    def __str__(self) -> str:
        return f"{self.victims} for {self.claimant}, which takes {self.claim.usage}"


def check_preemption(
    preemption: Preemption, trees: QuotaTrees, fair_strategies: tuple[str, ...], coverage: Coverage
) -> None:
    claim, before = preemption.claim, preemption.before
    if claim.lacking(preemption.after):
        raise BrokenPromise(2, "the Workload does not fit after its preemptions", str(preemption))
    for key in preemption.victims:
        victim = before[key]
        if not claim.policy_grants(victim, surely=False):
            raise BrokenPromise(2, "the ClusterQueue's policy does not grant the victim", f"{key} of {preemption}")
        if victim.queue is not claim.queue:
            if not victim.queue.borrows(claim.usage, before):
                raise BrokenPromise(2, "the victim's ClusterQueue does not borrow", f"{key} of {preemption}")
            if fair_strategies:
                _check_strategies(preemption, key, fair_strategies, coverage)
        for_nodes = "the victim may be needed for its nodes" if trees.needs_nodes(claim.queue) else None
        if coverage.count(Check.WORKLOAD_SPARED, for_nodes) and _could_be_spared(preemption, key):
            raise BrokenPromise(2, "a Workload could have been spared", f"{key} of {preemption}")


def _could_be_spared(preemption: Preemption, key: str) -> bool:
    claim, before = preemption.claim, preemption.before
    with_it = preemption.after | {key: before[key]}
    # To evict in other queues, the claimant may have to end within its own quota.
    evicts_abroad = any(before[other].queue is not claim.queue for other in preemption.victims if other != key)
    return not claim.lacking(with_it) and not (evicts_abroad and claim.queue.borrows(claim.usage, with_it))


def _check_strategies(preemption: Preemption, key: str, strategies: tuple[str, ...], coverage: Coverage) -> None:
    """Check a victim in another ClusterQueue. The order of the victims is taken to be the most favourable one."""
    claim, before = preemption.claim, preemption.before
    with_claim = before | {preemption.claimant: claim}
    contested, victim = claim.lacking(with_claim), before[key]
    for cohort in victim.queue.branch(claim.queue)[1:]:
        if not cohort.borrows(claim.usage, before):
            raise BrokenPromise(2, "the victim's Cohort does not borrow", f"{key} of {preemption}")
    if any(not node.borrows(contested or claim.usage, with_claim) for node in claim.queue.branch(victim.queue)):
        return  # A queue or a Cohort takes its own quota back whatever the shares are.

    def allowed(with_claimant: Charges) -> bool:
        return any(strategy_allows(strategy, claim.queue, with_claimant, key, before) for strategy in strategies)

    if allowed(preemption.after):
        coverage.count(Check.FAIR_STRATEGY)
    elif allowed(less(with_claim, [other for other, its in before.items() if claim.policy_grants(its, surely=False)])):
        cause = "as in Kueue, a share is judged without victims on the claimant's side that are spared afterwards"
        coverage.count(Check.FAIR_STRATEGY, scheduler_limit(cause))
    else:
        raise BrokenPromise(2, "no strategy of fair sharing allows the victim", f"{key} of {preemption}")


def check_convergence(
    trees: QuotaTrees, before: Charges, victims: list[str], overdue: Mapping[tuple[str, Pair], bool]
) -> None:
    """Check Workloads that go to restore quota. `overdue` tells, by node and pair, if the grace period is over."""
    left = less(before, victims)
    for key in victims:
        charge = before[key]
        reasons = [
            (node.name, pair)
            for node, pair in trees.excesses(before)
            if node in charge.queue.path() and pair in charge.usage and charge.queue.borrows([pair], before)
        ]
        if not reasons:
            raise BrokenPromise(7, "the victim's queue is not above its quota in an uncovered resource", key)
        if not any(overdue[reason] for reason in reasons):
            raise BrokenPromise(7, "an eviction comes before the grace period is over", key)
        if trees.excesses(left | {key: charge}) == trees.excesses(left):
            raise BrokenPromise(7, "more is evicted than restores the quota", f"{key} of {victims}")
        for other, its in left.items():
            if (its.queue, its.usage) == (charge.queue, charge.usage) and its.priority < charge.priority:
                raise BrokenPromise(7, "work of lower priority would have done", f"{other} for {key}")
