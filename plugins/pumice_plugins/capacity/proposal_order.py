"""The order in which the proposals of one Cohort tree are served."""

from __future__ import annotations  # Or those of inner functions would be evaluated at every call.

from collections.abc import Iterator, Sequence

from msgspec import Struct

from pumice.api.kueue import Proposal, QuotaQueue, Rules
from pumice_plugins.capacity.pooling import NO_SHARE, Share, along_path, share, within_quota

Seniority = tuple[int, float, int]
"""A sort key: by priority, then by time in the queue. No two Workloads have the same."""


class _Entry(Struct, order=True, gc=False):
    """The proposal that one node enters in its parent's round of the tournament. The least entry wins."""

    borrows: bool
    """Set only if the rules put proposals that do not borrow first."""
    share: Share
    """The node's share with the proposal admitted."""
    seniority: Seniority
    proposal: Proposal


def classical_order(proposals: Sequence[Proposal], rules: Rules) -> Iterator[Proposal]:
    """The order without fair sharing: proposals that borrow from less far up the tree go first."""
    return iter(sorted(proposals, key=lambda proposal: (proposal.height, _seniority(proposal, rules))))


def _seniority(proposal: Proposal, rules: Rules) -> Seniority:
    workload = proposal.workload
    return -proposal.job.priority if rules.priority_among_heads else 0, workload.queued_at, workload.serial


def tournament(proposals: Sequence[Proposal], rules: Rules) -> Iterator[Proposal]:
    """The order under fair sharing: each Cohort promotes the proposal that leaves its child with the lowest share."""
    left = {proposal.queue: proposal for proposal in proposals}
    entries: dict[QuotaQueue, _Entry | None] = {}

    def entry(node: QuotaQueue) -> _Entry | None:
        if node not in entries:
            proposal = winner(node) if node.children else left.get(node)
            entries[node] = _enter(node, proposal, rules) if proposal else None
        return entries[node]

    def winner(node: QuotaQueue) -> Proposal | None:
        entrants = [found for child in node.children if (found := entries.get(child) or entry(child))]
        return min(entrants).proposal if entrants else None

    while len(left) > 1 and (best := winner(proposals[0].queue.root)):
        del left[best.queue]
        yield best
        # Serving the proposal changed the usage on its own path, and on its victims'.
        for queue in (best.queue, *(victim.queue for victim in best.victims)):
            for node in queue.path:
                entries.pop(node, None)
    yield from left.values()


def _enter(node: QuotaQueue, proposal: Proposal, rules: Rules) -> _Entry:
    usage = proposal.usage
    change = usage if node is proposal.queue else along_path(proposal.queue, usage)[node]
    borrows = rules.non_borrowers_first and not within_quota(node, {key: change[key] for key in usage if usage[key]})
    return _Entry(borrows, share(node, change) or NO_SHARE, _seniority(proposal, rules), proposal)
