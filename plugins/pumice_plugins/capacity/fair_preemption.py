"""Whom a Workload may preempt under fair sharing: the queue with the highest share gives way first."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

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

    The choice descends from the root, at each Cohort into the child with the highest share. It passes by a Cohort that
    is within its own quota of the contested pairs, whatever else that borrows: the Cohort would only take them back.
    """

    def __init__(self, demand: Demand, holders: Mapping[QuotaQueue, Iterable[Holder]]) -> None:
        self.demand = demand
        self._rest = {queue: iter(each) for queue, each in holders.items()}
        self.first = {queue: holder for queue, rest in self._rest.items() if (holder := next(rest, None))}
        """The next candidate of each queue that has any left."""
        self._rankings: dict[QuotaQueue, list[list[QuotaQueue]]] = {}
        """Each Cohort's children in groups of equal share, the highest first. Valid until a candidate is offered."""

    def pop(self, queue: QuotaQueue) -> Holder:
        holder = self.first.pop(queue)
        if following := next(self._rest[queue], None):
            self.first[queue] = following
        return holder

    def pop_all(self, queue: QuotaQueue) -> Iterator[Holder]:
        return chain([self.first.pop(queue)], self._rest[queue])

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
        for equals in self._rankings[node]:
            if choices := [(child, found) for child in equals if (found := self._highest_share(child))]:
                return (min(choices, key=self._among_equals) if len(choices) > 1 else choices[0])[1]
        return None

    def _among_equals(self, choice: tuple[QuotaQueue, QuotaQueue]) -> tuple[object, ...]:
        """Of equal shares the claimant's queue goes last. The lowest priority goes first, then a Cohort."""
        child, queue = choice
        holder = self.first[queue]
        return child is self.demand.queue, holder.job.priority, child is queue, holder.rank

    def _rank(self, children: Sequence[QuotaQueue]) -> list[list[QuotaQueue]]:
        incoming = along_path(self.demand.queue, self.demand.usage)
        by_share: dict[Share, list[QuotaQueue]] = {}
        for child in children:
            if not (child.children or child in self.first):
                continue
            if child in incoming:
                by_share.setdefault(share(child, incoming[child]) or NO_SHARE, []).append(child)
            elif (not child.children or is_over(child, self.demand.contested)) and (standing := share(child)):
                by_share.setdefault(standing, []).append(child)
        return [by_share[standing] for standing in sorted(by_share, reverse=True)]


def fair_runs(demand: Demand, rules: Rules) -> list[Run]:
    """The one search for victims that fair sharing makes; none if there is no candidate."""
    own = demand.queue
    others = cluster_queues(own.root) if own.policy.within_cohort != "Never" else (own,)
    queues = [queue for queue in others if queue is own or (queue.holders and is_over(queue, demand.contested))]
    targets = _TargetQueues(demand, {queue: eligible(queue, demand, rules) for queue in queues})
    return [Run(_candidates(demand, rules, targets), lambda: fits(own, demand.usage))] if targets.first else []


def _candidates(demand: Demand, rules: Rules, targets: _TargetQueues) -> Iterator[Candidate]:
    """The candidates that the first strategy allows; then, of those passed over, the ones that the second does."""
    own = demand.queue
    owner = _owner_of_contested(demand) if rules.reclaim_within_nominal else None
    passed_over: dict[QuotaQueue, list[Holder]] = {}
    unseen: dict[QuotaQueue, Iterator[Holder]] = {}
    for queue in targets.queues():
        if queue is own or (owner and owner not in queue.path):
            yield targets.offer(candidate(targets.pop(queue), OWN if queue is own else RECLAIMED))
            continue
        claimant_share, side = _sides(demand, queue)
        if claimant_share > (share(side) or NO_SHARE):
            # No strategy would give up any of its Workloads, at least until more of the claimant's side has gone.
            passed_over.setdefault(queue, [])
            unseen[queue] = targets.pop_all(queue)
        while queue in targets.first:
            found = candidate(holder := targets.pop(queue), _FAIR_SHARING)
            if _is_fair(rules.strategies[0], claimant_share, side, found):
                yield targets.offer(found)
                break
            passed_over.setdefault(queue, []).append(holder)
    if passed_over and len(rules.strategies) > 1:
        left = {queue: chain(holders, unseen.get(queue, ())) for queue, holders in passed_over.items()}
        yield from _one_of_each_queue(demand, rules.strategies[1], _TargetQueues(demand, left))


def _one_of_each_queue(demand: Demand, strategy: str, targets: _TargetQueues) -> Iterator[Candidate]:
    """The candidates of the second strategy. A queue offers its next one only if the last was not taken."""
    for queue in targets.queues():
        found, before = candidate(targets.pop(queue), _FAIR_SHARING), dict(queue.planned)
        if is_fair := _is_fair(strategy, *_sides(demand, queue), found):
            yield targets.offer(found)
        if not is_fair or queue.planned != before:
            targets.first.pop(queue, None)


def _owner_of_contested(demand: Demand) -> QuotaQueue | None:
    """The claimant's queue, or else the lowest Cohort above it, whose own quota holds the contested part of the demand.

    It takes that quota back from outside itself, whatever the shares are.
    """
    changes = along_path(demand.queue, {key: demand.usage[key] for key in demand.contested})
    return next((node for node, change in changes.items() if within_quota(node, change)), None)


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
