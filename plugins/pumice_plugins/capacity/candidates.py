"""Whom a Workload may preempt without fair sharing, and who goes when quota is no longer covered.

Candidates are produced lazily from each queue's ordered holders, so a search costs what it looks at.
"""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence

from pumice.api.kueue import Candidate, Demand, Holder, QuotaQueue, Rules, Run
from pumice_plugins.capacity.pooling import available, fits, is_over, passed_up, within_quota

OWN, RECLAIMED, WHILE_BORROWING = "InClusterQueue", "InCohortReclamation", "InCohortReclaimWhileBorrowing"


def candidate(holder: Holder, reason: str) -> Candidate:
    _, job, workload = holder
    assert workload.reservation
    return Candidate(job, workload, workload.reservation.queue, workload.reservation.usage, reason)


def eligible(queue: QuotaQueue, demand: Demand, rules: Rules) -> Iterator[Holder]:
    """Those of a queue's Workloads that the claimant's policy allows and that hold a contested pair, in order."""
    policy = demand.queue.policy.within_queue if queue is demand.queue else demand.queue.policy.within_cohort
    if policy == "Never" or queue.inactive:
        return iter(())
    holders = _allowed(queue, demand, policy)
    if queue.policy.by_usage:
        return iter(sorted(holders, key=lambda holder: -rules.local_queue(holder[2].local_queue).usage))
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
        if workload.reservation and not workload.reservation.usage.keys().isdisjoint(demand.contested):
            yield holder


def borrowers(top: QuotaQueue, keys: Sequence[str], skip: QuotaQueue | None = None) -> Iterator[QuotaQueue]:
    """The ClusterQueues below `top` that are over their quota, as is every Cohort on the way to them."""
    stack = list(top.children)
    while stack:
        node = stack.pop()
        if node is not skip and is_over(node, keys):
            stack.extend(node.children)
            if node.kind == "ClusterQueue":
                yield node


class Classical:
    def __init__(self, demand: Demand, rules: Rules) -> None:
        self.demand = demand
        self.rules = rules
        self.owed: list[QuotaQueue] = []
        """Queues that borrow from a part of the tree whose quota would hold the claimant."""
        self.rivals: list[QuotaQueue] = []
        """Queues that borrow from a part in which the claimant would borrow too."""
        advantage, request = False, demand.usage
        for below in demand.queue.path if demand.queue.policy.within_cohort != "Never" else ():
            advantage = advantage or within_quota(below, request)
            request = passed_up(below, request)
            for queue in borrowers(below.parent, demand.contested, below) if below.parent else ():
                if next(eligible(queue, demand, rules), None):
                    (self.owed if advantage else self.rivals).append(queue)

    def runs(self) -> list[Run]:
        queue, usage, runs = self.demand.queue, self.demand.usage, []
        if not (self.owed or self.rivals) and next(eligible(queue, self.demand, self.rules), None) is None:
            return []
        borrows_freely = queue.policy.preempts_to_borrow
        has_unused = all(queue.planned.get(key, 0) < queue.deserved[key] for key in self.demand.contested)
        order: tuple[bool, ...] = (True, False)
        if not (self.owed or self.rivals) or not (borrows_freely or has_unused):
            order = (True,)
        elif not borrows_freely and not self.owed:
            order = (False, True)
        for borrowing in order:
            if borrowing:
                alone = not (self.owed or (self.rivals and borrows_freely))
                if not alone or self._own_hold(
                    {key: usage[key] - available(queue, key) for key in self.demand.contested}
                ):
                    runs.append(Run(self._candidates(borrowing), lambda: fits(queue, usage)))
            elif self._own_hold({key: queue.planned.get(key, 0) + n - queue.deserved[key] for key, n in usage.items()}):
                runs.append(Run(self._candidates(borrowing), lambda: within_quota(queue, usage) and fits(queue, usage)))
        return runs

    def _own_hold(self, amounts: dict[str, int]) -> bool:
        """Whether the candidates in the claimant's queue hold this much. It spares a run that is bound to fail."""
        missing = {key: amount for key, amount in amounts.items() if amount > 0}
        for holder in eligible(self.demand.queue, self.demand, self.rules) if missing else ():
            held = candidate(holder, OWN).usage
            if not (missing := {key: n - held.get(key, 0) for key, n in missing.items() if n > held.get(key, 0)}):
                break
        return not missing

    def _candidates(self, borrowing: bool) -> Iterator[Candidate]:
        demand, policy = self.demand, self.demand.queue.policy
        if self.owed:
            yield from self._foreign(self.owed)
        threshold = demand.job.priority - 1
        if policy.max_victim_priority is not None:
            threshold = min(threshold, policy.max_victim_priority)
        for found in self._foreign(self.rivals) if policy.preempts_to_borrow or not borrowing else ():
            if policy.preempts_to_borrow and found.job.priority <= threshold:
                yield found._replace(reason=WHILE_BORROWING)
            elif not borrowing:
                yield found
        for holder in eligible(demand.queue, demand, self.rules):
            yield candidate(holder, OWN)

    def _foreign(self, queues: Sequence[QuotaQueue]) -> Iterator[Candidate]:
        demand = self.demand
        branches = {queue: queue.path[: len(queue.path_below(demand.queue))] for queue in queues}
        holders = {queue: eligible(queue, demand, self.rules) for queue in queues}
        return _merged(holders, branches, demand.contested, RECLAIMED)


def surplus(node: QuotaQueue, keys: Sequence[str]) -> Iterator[Candidate]:
    """The lowest priority first, and only from queues above their own quota in a pair that the victim holds."""
    queues = [node] if node.kind == "ClusterQueue" else list(borrowers(node, keys))
    queues = [queue for queue in queues if queue.policy.converges and not queue.problem]
    branches = {queue: queue.path[: queue.path.index(node) + 1] for queue in queues}
    for found in _merged({queue: queue.holders for queue in queues}, branches, keys, "QuotaNotCovered"):
        held = [key for key in keys if found.usage.get(key)]
        if any(all(is_over(each, [key]) for each in branches[found.queue]) for key in held):
            yield found


def _merged(
    holders: Mapping[QuotaQueue, Iterable[Holder]],
    branches: dict[QuotaQueue, tuple[QuotaQueue, ...]],
    keys: Sequence[str],
    reason: str,
) -> Iterator[Candidate]:
    """Several queues' holders in one order. A queue drops out once any node of its branch is within its quota."""
    streams = [(queue, iter(each)) for queue, each in holders.items()]
    heap = [(first, queue, rest) for queue, rest in streams if (first := next(rest, None))]
    heapq.heapify(heap)
    while heap:
        holder, queue, rest = heapq.heappop(heap)
        if all(is_over(node, keys) for node in branches[queue]):
            yield candidate(holder, reason)
            if following := next(rest, None):
                heapq.heappush(heap, (following, queue, rest))
