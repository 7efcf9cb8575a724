"""The half of `capacity` that serves Kueue's ClusterQueues and Cohorts."""

import math
from collections.abc import Iterable, Iterator, Sequence

from pumice.api import Resources, hookimpl
from pumice.api.kueue import Attempt, Book, Candidate, Demand, Proposal, QuotaQueue, Rules, Run
from pumice_plugins.capacity import pooling
from pumice_plugins.capacity.candidates import surplus
from pumice_plugins.capacity.classical_preemption import ClassicalPreemption
from pumice_plugins.capacity.fair_preemption import fair_runs
from pumice_plugins.capacity.flavors import FlavorAssigner
from pumice_plugins.capacity.proposal_order import classical_order, tournament
from pumice_plugins.capacity.reach import within_reach


class CohortPolicy:
    """Kueue's rules for flavors, borrowing, preemption and fair sharing, as the hooks that admit Workloads.

    A conf that does not name `capacity` gets this half alone, after its own plugins.
    """

    treats_alike = True

    @hookimpl
    def assign_flavors(self, attempt: Attempt, rules: Rules) -> Proposal:
        return FlavorAssigner(attempt, rules).propose()

    @hookimpl
    def order_proposals(self, proposals: Sequence[Proposal], rules: Rules) -> Iterator[Proposal]:
        return tournament(proposals, rules) if rules.strategies else classical_order(proposals, rules)

    @hookimpl
    def quota_fits(self, queue: QuotaQueue, usage: Resources, book: Book) -> bool:
        return pooling.fits(queue, usage, book)

    @hookimpl
    def quota_to_hold(self, proposal: Proposal) -> Resources:
        """The part of a blocked proposal's usage that its queue has room for, so that others do not borrow it.

        A queue that can always take its quota back holds nothing.
        """
        queue = proposal.queue
        if queue.policy.within_cohort == "Any":
            return {}
        held = {}
        for key, amount in proposal.usage.items():
            limit = queue.borrowing_limit.get(key) if proposal.height else 0
            room = amount if limit is None else queue.deserved[key] + limit - queue.planned.get(key, 0)
            held[key] = max(0, min(amount, room))
        return held

    @hookimpl
    def victim_runs(self, demand: Demand, rules: Rules) -> Iterable[Run]:
        return fair_runs(demand, rules) if rules.strategies else ClassicalPreemption(demand, rules).runs()

    @hookimpl
    def quota_within_reach(self, demand: Demand, rules: Rules) -> Resources:
        return within_reach(demand, rules)

    @hookimpl
    def fair_share(self, queue: QuotaQueue) -> float:
        weightless, share = pooling.share(queue) or pooling.NO_SHARE
        return math.inf if weightless else share

    @hookimpl
    def uncovered_usage(self, queue: QuotaQueue) -> Resources:
        return pooling.uncovered(queue)

    @hookimpl
    def surplus_workloads(self, queue: QuotaQueue, pairs: Sequence[str]) -> Iterable[Candidate]:
        return surplus(queue, pairs)
