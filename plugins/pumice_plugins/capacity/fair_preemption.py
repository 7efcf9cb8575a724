"""Whom a Workload may preempt under fair sharing: the queue with the highest share gives way first."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from pumice.api.kueue import Candidate, Demand, Holder, QuotaQueue, Rules, Run
from pumice_plugins.capacity.candidates import OWN, RECLAIMED, candidate, eligible
from pumice_plugins.capacity.pooling import (
    NO_SHARE,
    Share,
    along_path,
    cluster_queues,
    fits,
    is_over,
    share,
    within_quota,
)

_FAIR_SHARING = "InCohortFairSharing"


class _TargetQueues:
    """The candidates that are left in each queue, and the choice of the queue to take from next.

    The choice descends from the root, at each Cohort into the child with the highest share.
    """

    def __init__(self, demand: Demand, holders: Mapping[QuotaQueue, Iterable[Holder]]) -> None:
        self.demand = demand
        self._rest = {queue: iter(each) for queue, each in holders.items()}
        self.first = {queue: holder for queue, rest in self._rest.items() if (holder := next(rest, None))}
        """The next candidate of each queue that has any left."""
        self._rankings: dict[QuotaQueue, list[QuotaQueue]] = {}
        """Each Cohort's children, the highest share first. Valid until a candidate is offered."""

    def pop(self, queue: QuotaQueue) -> Holder:
        holder = self.first.pop(queue)
        if following := next(self._rest[queue], None):
            self.first[queue] = following
        return holder

    def offer(self, found: Candidate) -> Candidate:
        """Return the candidate, and forget the rankings, because taking it changes the shares."""
        self._rankings.clear()
        return found

    def queues(self) -> Iterator[QuotaQueue]:
        while self.first and (queue := self._highest_share(self.demand.queue.root)):
            yield queue

    def _highest_share(self, node: QuotaQueue) -> QuotaQueue | None:
        if node.kind == "ClusterQueue":
            return node if node in self.first else None
        if node not in self._rankings:
            self._rankings[node] = self._rank(node.children)
        for child in self._rankings[node]:
            if child in self.first:
                return child
            if child.children and (found := self._highest_share(child)):
                return found
        return None

    def _rank(self, children: Sequence[QuotaQueue]) -> list[QuotaQueue]:
        incoming = along_path(self.demand.queue, self.demand.usage)
        ranked = []
        for index, child in enumerate(children):
            if not (child.children or child in self.first):
                continue
            if standing := (share(child, incoming[child]) or NO_SHARE) if child in incoming else share(child):
                weightless, value = standing
                # Of equal shares a Cohort goes first, then other queues before the claimant's, then by candidate.
                tie = (1 + (child is self.demand.queue), self.first[child].rank) if child in self.first else (0, ())
                ranked.append((not weightless, -value, tie, index, child))
        ranked.sort()
        return [child for _, _, _, _, child in ranked]


def fair_runs(demand: Demand, rules: Rules) -> list[Run]:
    """The one search for victims that fair sharing makes; none if there is no candidate."""
    own = demand.queue
    others = cluster_queues(own.root) if own.policy.within_cohort != "Never" else (own,)
    queues = [queue for queue in others if queue is own or (queue.holders and is_over(queue, demand.contested))]
    targets = _TargetQueues(demand, {queue: eligible(queue, demand, rules) for queue in queues})
    return [Run(_candidates(demand, rules, targets), lambda: fits(own, demand.usage))] if targets.first else []


def _candidates(demand: Demand, rules: Rules, targets: _TargetQueues) -> Iterator[Candidate]:
    """The candidates that the first strategy allows; then, of those passed over, the ones that later strategies do."""
    own = demand.queue
    within_nominal = rules.reclaim_within_nominal and within_quota(
        own, {key: demand.usage[key] for key in demand.contested}
    )
    passed_over: dict[QuotaQueue, list[Holder]] = {}
    for queue in targets.queues():
        if queue is own or within_nominal:
            yield targets.offer(candidate(targets.pop(queue), OWN if queue is own else RECLAIMED))
            continue
        claimant_share, side = _sides(demand, queue)
        if claimant_share > (share(side) or NO_SHARE):
            # No strategy would give up any of its Workloads, at least until more of the claimant's side has gone.
            passed_over.setdefault(queue, []).append(targets.first.pop(queue))
        while queue in targets.first:
            found = candidate(holder := targets.pop(queue), _FAIR_SHARING)
            if _is_fair(rules.strategies[0], claimant_share, side, found):
                yield targets.offer(found)
                break
            passed_over.setdefault(queue, []).append(holder)
    for strategy in rules.strategies[1:] if passed_over else ():
        targets = _TargetQueues(demand, {queue: holders[:1] for queue, holders in passed_over.items()})
        for queue in targets.queues():
            found = candidate(targets.pop(queue), _FAIR_SHARING)
            if _is_fair(strategy, *_sides(demand, queue), found):
                yield targets.offer(found)


def _sides(demand: Demand, queue: QuotaQueue) -> tuple[Share, QuotaQueue]:
    """What a strategy compares, just below the lowest common ancestor of the claimant's queue and `queue`.

    Returns the share of the claimant's side with its request added, and the node on the side of `queue`.
    """
    if queue.parent is demand.queue.parent:
        return share(demand.queue, demand.usage) or NO_SHARE, queue
    ours = demand.queue.path[len(demand.queue.path_below(queue)) - 1]
    theirs = queue.path[len(queue.path_below(demand.queue)) - 1]
    return share(ours, along_path(demand.queue, demand.usage)[ours]) or NO_SHARE, theirs


def _is_fair(strategy: str, claimant_share: Share, side: QuotaQueue, victim: Candidate) -> bool:
    """Whether one of Kueue's `preemptionStrategies` allows taking the victim from `side`."""
    if strategy == "LessThanInitialShare":
        return claimant_share < (share(side) or NO_SHARE)
    change = along_path(victim.queue, {key: -amount for key, amount in victim.usage.items()})[side]
    return claimant_share <= (share(side, change) or NO_SHARE)
