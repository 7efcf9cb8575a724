"""The Workloads that may be evicted from ClusterQueues, in the order in which they go.

Candidates are produced lazily from each queue's ordered holders, so a search pays only for those that it looks at.
"""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence

from pumice.api.kueue import Candidate, Demand, Holder, QuotaQueue, Rules
from pumice_plugins.capacity.pooling import is_over

OWN, RECLAIMED, WHILE_BORROWING = "InClusterQueue", "InCohortReclamation", "InCohortReclaimWhileBorrowing"
"""Kueue's reasons for the condition Preempted."""


def candidate(holder: Holder, reason: str) -> Candidate:
    _, job, workload = holder
    assert workload.reservation
    return Candidate(job, workload, workload.reservation.queue, workload.reservation.usage, reason)


def eligible(queue: QuotaQueue, demand: Demand, rules: Rules) -> Iterator[Holder]:
    """The queue's Workloads that are of use to the claimant and that its policy lets it preempt, in order."""
    policy = demand.queue.policy.within_queue if queue is demand.queue else demand.queue.policy.within_cohort
    if policy == "Never" or queue.inactive:
        return iter(())
    holders = _allowed(queue, demand, policy)
    if (only := demand.only) is not None:
        return iter(sorted(each._replace(rank=(only[each.job], 0.0, 0)) for each in holders if each.job in only))
    if queue.policy.by_usage:
        return iter(sorted(holders, key=lambda holder: -rules.local_queue(holder.workload.local_queue).usage))
    return holders


def _allowed(queue: QuotaQueue, demand: Demand, policy: str) -> Iterator[Holder]:
    priority = demand.job.priority
    for holder in queue.holders:
        _, job, workload = holder
        if policy != "Any" and job.priority >= priority:
            if job.priority > priority or policy == "LowerPriority":
                return
            if workload.queued_at <= demand.workload.queued_at:
                continue
        held = workload.reservation
        if held and (not held.usage.keys().isdisjoint(demand.contested) or job in demand.in_the_way):
            yield holder


def borrowers(top: QuotaQueue, keys: Sequence[str], skip: QuotaQueue | None = None) -> Iterator[QuotaQueue]:
    """The ClusterQueues below `top` that are over their quota in `keys`, as is every Cohort between them and `top`."""
    stack = list(top.children)
    while stack:
        node = stack.pop()
        if node is not skip and is_over(node, keys):
            stack.extend(node.children)
            if node.kind == "ClusterQueue":
                yield node


def surplus(node: QuotaQueue, keys: Sequence[str]) -> Iterator[Candidate]:
    """The Workloads below `node` that may go when its usage of `keys` is not covered, the lowest priority first.

    Each one's queue is above its own quota in a pair that the Workload holds.
    """
    queues = [node] if node.kind == "ClusterQueue" else list(borrowers(node, keys))
    queues = [queue for queue in queues if queue.policy.converges and not queue.problem]
    branches = {queue: queue.path[: queue.path.index(node) + 1] for queue in queues}
    for found in merged({queue: queue.holders for queue in queues}, branches, keys, "QuotaNotCovered"):
        held = [key for key in keys if found.usage.get(key)]
        if any(all(is_over(each, [key]) for each in branches[found.queue]) for key in held):
            yield found


def merged(
    holders: Mapping[QuotaQueue, Iterable[Holder]],
    branches: dict[QuotaQueue, tuple[QuotaQueue, ...]],
    keys: Sequence[str],
    reason: str,
) -> Iterator[Candidate]:
    """The holders of several queues as candidates, in one order.

    `branches` gives each queue with some of its ancestors. A queue drops out once any of those is within its quota.
    """
    streams = [(queue, iter(each)) for queue, each in holders.items()]
    heap = [(first, queue, rest) for queue, rest in streams if (first := next(rest, None))]
    heapq.heapify(heap)
    while heap:
        holder, queue, rest = heapq.heappop(heap)
        if all(is_over(node, keys) for node in branches[queue]):
            yield candidate(holder, reason)
            if following := next(rest, None):
                heapq.heappush(heap, (following, queue, rest))
