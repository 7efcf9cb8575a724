"""Fair sharing: the lowest share is served first, and the highest gives way first."""

from __future__ import annotations  # Or those of inner functions would be evaluated at every call.

from collections.abc import Iterable, Iterator, Mapping, Sequence

from pumice.api.kueue import Candidate, Demand, Holder, Proposal, QuotaQueue, Rules, Run
from pumice_plugins.capacity.candidates import OWN, RECLAIMED, candidate, eligible
from pumice_plugins.capacity.pooling import NO_SHARE, Share, along_path, fits, is_over, share, within_quota

_FAIRLY = "InCohortFairSharing"

Seniority = tuple[int, float, int]
"""No two Workloads have the same."""
_Entry = tuple[bool, Share, Seniority, Proposal]


def seniority(proposal: Proposal, rules: Rules) -> Seniority:
    workload = proposal.workload
    return -proposal.job.priority if rules.priority_among_heads else 0, workload.queued_at, workload.serial


def tournament(proposals: Sequence[Proposal], rules: Rules) -> Iterator[Proposal]:
    """Each Cohort promotes the proposal of the child that would have the lowest share with it."""
    left = {proposal.queue: proposal for proposal in proposals}
    entries: dict[QuotaQueue, _Entry | None] = {}

    def entry(node: QuotaQueue) -> _Entry | None:
        if node not in entries:
            proposal = winner(node) if node.children else left.get(node)
            entries[node] = (*_standing(node, proposal, rules), proposal) if proposal else None
        return entries[node]

    def winner(node: QuotaQueue) -> Proposal | None:
        entrants = [found for child in node.children if (found := entries.get(child) or entry(child))]
        return min(entrants)[-1] if entrants else None

    while len(left) > 1 and (best := winner(proposals[0].queue.root)):
        del left[best.queue]
        yield best
        # Serving it changed the usage on its own path, and on its victims'.
        for queue in (best.queue, *(victim.queue for victim in best.victims)):
            for node in queue.path:
                entries.pop(node, None)
    yield from left.values()


def _standing(node: QuotaQueue, proposal: Proposal, rules: Rules) -> tuple[bool, Share, Seniority]:
    usage = proposal.usage
    change = usage if node is proposal.queue else along_path(proposal.queue, usage)[node]
    borrows = rules.non_borrowers_first and not within_quota(node, {key: change[key] for key in usage if usage[key]})
    return borrows, share(node, change) or NO_SHARE, seniority(proposal, rules)


class _Targets:
    """Candidates by queue, and the descent that picks the queue to take from next."""

    def __init__(self, demand: Demand, holders: Mapping[QuotaQueue, Iterable[Holder]]) -> None:
        self.demand = demand
        self._rest = {queue: iter(each) for queue, each in holders.items()}
        self.first = {queue: holder for queue, rest in self._rest.items() if (holder := next(rest, None))}
        self._rankings: dict[QuotaQueue, list[QuotaQueue]] = {}
        """Of each Cohort's children. They hold until a candidate is offered."""

    def pop(self, queue: QuotaQueue) -> Holder:
        holder = self.first.pop(queue)
        if following := next(self._rest[queue], None):
            self.first[queue] = following
        return holder

    def offer(self, found: Candidate) -> Candidate:
        """Taking it changes the shares."""
        self._rankings.clear()
        return found

    def queues(self) -> Iterator[QuotaQueue]:
        while self.first and (queue := self._richest(self.demand.queue.root)):
            yield queue

    def _richest(self, node: QuotaQueue) -> QuotaQueue | None:
        if node.kind == "ClusterQueue":
            return node if node in self.first else None
        if node not in self._rankings:
            self._rankings[node] = self._rank(node.children)
        for child in self._rankings[node]:
            if child in self.first:
                return child
            if child.children and (found := self._richest(child)):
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
                tie = (1 + (child is self.demand.queue), self.first[child][0]) if child in self.first else (0, ())
                ranked.append((not weightless, -value, tie, index, child))
        ranked.sort()
        return [entry[-1] for entry in ranked]


def fair_runs(demand: Demand, rules: Rules) -> list[Run]:
    own = demand.queue
    others = _cluster_queues(own.root) if own.policy.within_cohort != "Never" else (own,)
    queues = [queue for queue in others if queue is own or (queue.holders and is_over(queue, demand.contested))]
    targets = _Targets(demand, {queue: eligible(queue, demand, rules) for queue in queues})
    return [Run(_candidates(demand, rules, targets), lambda: fits(own, demand.usage))] if targets.first else []


def _cluster_queues(root: QuotaQueue) -> list[QuotaQueue]:
    queues: list[QuotaQueue] | None = root.memo.get("cluster queues")
    if queues is None:
        queues = root.memo["cluster queues"] = [node for node in root.walk() if node.kind == "ClusterQueue"]
    return queues


def _candidates(demand: Demand, rules: Rules, targets: _Targets) -> Iterator[Candidate]:
    own = demand.queue
    owed = rules.reclaim_within_nominal and within_quota(own, {key: demand.usage[key] for key in demand.contested})
    passed_over: dict[QuotaQueue, list[Holder]] = {}
    for queue in targets.queues():
        if queue is own or owed:
            yield targets.offer(candidate(targets.pop(queue), OWN if queue is own else RECLAIMED))
            continue
        ours, side = _sides(demand, queue)
        if ours > (share(side) or NO_SHARE):
            # No strategy would give up any of its Workloads, at least until more of the claimant's side has gone.
            passed_over.setdefault(queue, []).append(targets.first.pop(queue))
        while queue in targets.first:
            found = candidate(holder := targets.pop(queue), _FAIRLY)
            if _is_fair(rules.strategies[0], ours, side, found):
                yield targets.offer(found)
                break
            passed_over.setdefault(queue, []).append(holder)
    for strategy in rules.strategies[1:] if passed_over else ():
        targets = _Targets(demand, {queue: holders[:1] for queue, holders in passed_over.items()})
        for queue in targets.queues():
            found = candidate(targets.pop(queue), _FAIRLY)
            if _is_fair(strategy, *_sides(demand, queue), found):
                yield targets.offer(found)


def _sides(demand: Demand, queue: QuotaQueue) -> tuple[Share, QuotaQueue]:
    """Below the lowest common ancestor: the claimant's share with its request, and the victim's node."""
    if queue.parent is demand.queue.parent:
        return share(demand.queue, demand.usage) or NO_SHARE, queue
    ours = demand.queue.path[len(demand.queue.path_below(queue)) - 1]
    theirs = queue.path[len(queue.path_below(demand.queue)) - 1]
    return share(ours, along_path(demand.queue, demand.usage)[ours]) or NO_SHARE, theirs


def _is_fair(strategy: str, ours: Share, side: QuotaQueue, victim: Candidate) -> bool:
    if strategy == "LessThanInitialShare":
        return ours < (share(side) or NO_SHARE)
    change = along_path(victim.queue, {key: -amount for key, amount in victim.usage.items()})[side]
    return ours <= (share(side, change) or NO_SHARE)
