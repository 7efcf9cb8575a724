"""Kueue's fair sharing: a node's share, and the strategies that say when one Workload may preempt another."""

from fractions import Fraction
from typing import NamedTuple

from pumice.testing.checker.cohorts import Charges, QuotaNode, less


class Share(NamedTuple):
    """How much a ClusterQueue or Cohort borrows. Shares compare as tuples do."""

    weightless: bool
    """It borrows with weight 0, which counts as more than any other share."""
    value: Fraction


def share(node: QuotaNode, charges: Charges) -> Share:
    """The largest part that the node borrows of any resource that its Cohort could lend, divided by its weight."""
    largest = Fraction(0)
    pairs = {pair for member in node.root.subtree() for pair in member.quotas}
    for resource in {pair.resource for pair in pairs}:
        flavors = [pair for pair in pairs if pair.resource == resource]
        borrowed = sum(max(0, node.usage(pair, charges) - node.quota(pair)) for pair in flavors)
        if borrowed and node.parent and (lendable := int(sum(node.parent.left(pair, {}) for pair in flavors))):
            largest = max(largest, Fraction(borrowed, lendable))
    return Share(False, largest / node.weight) if node.weight else Share(largest > 0, largest)


def strategy_allows(strategy: str, claimant: QuotaNode, with_claimant: Charges, victim: str, charges: Charges) -> bool:
    """Compare the two children of the lowest Cohort that holds both the claimant's queue and the victim.

    The claimant's side is judged by `with_claimant`, and the victim's by `charges`, which include the victim.
    """
    queue = charges[victim].queue
    ours, their_side = share(claimant.branch(queue)[-1], with_claimant), queue.branch(claimant)[-1]
    if strategy == "LessThanInitialShare":
        return ours < share(their_side, charges)
    return ours <= share(their_side, less(charges, [victim]))
