"""An upper bound on the quota that a Workload could get, by borrowing and preempting all that it may.

It spares a search for victims to each Workload that asks for more. The bound may be too high, but never too low.
"""

import math
from collections.abc import Iterable

from pumice.api import Resources, total_of
from pumice.api.kueue import Demand, Holder, QuotaQueue, Rules, unpair
from pumice_plugins.capacity.candidates import eligible
from pumice_plugins.capacity.pooling import available, cluster_queues, is_over, lendable, potential, share


def within_reach(refused: Demand, rules: Rules) -> Resources:
    """For each resource, the most of one flavor that this Workload, or one behind it in its queue, could get."""
    queue, policy = refused.queue, refused.queue.policy
    demand = Demand(refused.job, refused.workload, queue, {}, tuple(queue.deserved))
    own = _usage(eligible(queue, demand, rules))
    neighbours = cluster_queues(queue.root) if policy.within_cohort != "Never" else ()
    borrowers = [other for other in neighbours if other is not queue and is_over(other, demand.contested)]
    if policy.within_cohort == "Any":
        others: Resources = total_of([other.planned for other in borrowers])
    else:
        others = _usage(holder for other in borrowers for holder in eligible(other, demand, rules))
    lower: Resources = {}
    if policy.preempts_to_borrow and not rules.strategies:
        priority = demand.job.priority
        lower = _usage(holder for other in borrowers for holder in other.holders if holder.job.priority < priority)
    reach: dict[str, int] = {}
    for key in demand.contested:
        unused = available(queue, key)
        taken_back = min(unused + others[key], _entitlement(queue, key, rules)) if others.get(key) else unused
        most = min(max(unused + lower.get(key, 0), taken_back) + own.get(key, 0), potential(queue, key))
        resource = unpair(key)[1]
        reach[resource] = max(reach.get(resource, 0), int(most))
    return reach


def _usage(holders: Iterable[Holder]) -> Resources:
    return total_of([held.usage for holder in holders if (held := holder.workload.reservation)])


def _entitlement(queue: QuotaQueue, key: str, rules: Rules) -> float:
    """The most of a pair that the queue can ask for, and still preempt in other queues.

    The request has to be within the quota of the queue or of a Cohort above it. Under fair sharing that queue or
    Cohort may also borrow, until its share is the highest among its siblings.
    """
    most, kept = -math.inf, 0
    for node in queue.path[:-1]:
        used = node.planned.get(key, 0)
        loan = _fair_loan(node, key) if rules.strategies else 0
        most = max(most, kept + node.subtree.get(key, 0) - used + loan)
        kept += max(0, node.kept.get(key, 0) - used)
    return most


def _fair_loan(node: QuotaQueue, key: str) -> float:
    assert node.parent
    shares = [found for sibling in node.parent.children if sibling is not node and (found := share(sibling))]
    weightless, highest = max(shares, default=(False, 0.0))
    if weightless:
        return math.inf
    return math.ceil(highest * node.weight * lendable(node, key) / 1000 * (1 + 1e-9))  # never rounded down
