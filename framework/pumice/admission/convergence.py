"""When quota no longer covers a tree's usage: warn at once, and after the grace period evict what restores it."""

from collections.abc import Iterator

from pumice.admission.context import POLICY, AdmissionContext
from pumice.admission.preemption import WorkloadVictims
from pumice.eviction.causes import in_kueues_order
from pumice.eviction.solver import best_possible, solve
from pumice.eviction.victims import Victims
from pumice.hooks.answers import Bid
from pumice.model.excess import track_excess
from pumice.model.job import Job, no_claimant
from pumice.model.quota import QuotaQueue, describe_pairs
from pumice.model.resources import EMPTY, Resources
from pumice.model.transaction import Transaction
from pumice.model.victim import Victim
from pumice.session.eviction_terms import Cause

_Due = dict[QuotaQueue, list[str]]
"""By queue, the pairs whose grace period is over."""


class QuotaConvergence:
    """One look at one tree, whose `queues` are given parents first."""

    def __init__(self, context: AdmissionContext, queues: list[QuotaQueue]) -> None:
        self._context = context
        self._ledger = context.ledger
        self._queues = queues

    def run(self) -> None:
        with Transaction(self._context.cluster) as transaction:
            # Nobody is evicted for a claim, which is dropped if it no longer fits, or for a victim that is slow to go.
            for queue in self._queues:
                for workload in (*queue.claimants.values(), *queue.overdue.values()):
                    if quota := workload.claim or workload.reservation:
                        transaction.free_quota(quota.queue, quota.usage)
            self._measure()
            if due := self._due():
                self._restore(due)
                self._measure()
                for queue, keys in due.items():
                    for key in queue.excess.keys() & keys:
                        queue.note_convergence(key)

    def _uncovered(self, queue: QuotaQueue) -> Resources:
        return self._context.hooks.ask.uncovered_usage(queue) or EMPTY

    def _measure(self) -> None:
        adopted: dict[QuotaQueue, set[str]] = {}
        for queue in self._ledger.adopted:
            for ancestor in queue.path:
                adopted.setdefault(ancestor, set()).update(queue.tally.reserved)
        for queue in self._queues:
            excess = track_excess(queue.excess, self._uncovered(queue), self._context.clock.now, adopted.get(queue, ()))
            self._ledger.set_excess(queue, excess)

    def _due(self) -> _Due:
        """What has been uncovered for the grace period, the deepest queue first. The rest gets a timer."""
        context = self._context
        # Nobody can tell what is covered while a quota or a link in the tree is unreadable.
        unreadable = any(queue.unreadable for queue in self._queues)
        due: _Due = {}
        for queue in reversed(self._queues):
            self._ledger.finish_adoption(queue)
            for key, excess in queue.excess.items():
                if unreadable:
                    queue.suspend_convergence(key)
                elif excess.amount <= excess.inherited:
                    continue
                elif context.clock.now < (deadline := excess.since + context.args.convergence_grace_period):
                    context.retries.set(queue, deadline)
                else:
                    due.setdefault(queue, []).append(key)
        return due

    def _restore(self, due: _Due) -> None:
        """Evict the least that covers as much as vetoes allow."""
        context, root = self._context, self._queues[0]
        causes: dict[Job, QuotaQueue] = {}
        with Transaction(context.cluster) as transaction:
            bid = Bid("reclaim", no_claimant(root), EMPTY, transaction)
            workloads = WorkloadVictims(context, Victims(context.evictor, transaction, bid))

            def candidates() -> Iterator[Victim]:
                for queue, keys in due.items():
                    for victim in self._surplus(queue, keys, workloads, transaction):
                        causes[victim.job] = queue
                        yield victim

            covered = best_possible(candidates(), lambda: [self._beyond(*each) for each in due.items()], transaction)
            chosen = None if covered() else solve(candidates(), covered, transaction)
            workloads.retry_when_vetoes_end(root)
        for victim in chosen or ():
            queue = causes[victim.job]
            amounts = describe_pairs({key: queue.excess[key].amount for key in due[queue]})
            message = f"Evicted because {queue.kind} {queue.name} uses {amounts} that no quota covers"
            cause = Cause("converge", message, POLICY, choice=in_kueues_order(victim.job))
            context.evictor.evict_workload(victim.job, workloads.candidate_of(victim).reason, cause)

    def _beyond(self, queue: QuotaQueue, keys: list[str]) -> dict[str, int]:
        """How much of these pairs is uncovered at the queue, without what Pumice inherited."""
        uncovered = self._uncovered(queue)
        return {key: amount for key in keys if (amount := uncovered.get(key, 0) - queue.excess[key].inherited) > 0}

    def _surplus(
        self, queue: QuotaQueue, keys: list[str], workloads: WorkloadVictims, transaction: Transaction
    ) -> Iterator[Victim]:
        """The policy's candidates for one queue. It is asked again whenever one of the pairs becomes covered."""
        context = self._context
        while left := list(self._beyond(queue, keys)):
            taken = {victim.job for victim in transaction.victims}
            candidates = context.hooks.ask.surplus_workloads(queue, left) or ()
            for victim in workloads.offer(each for each in candidates if each.job not in taken):
                yield victim
                if list(self._beyond(queue, keys)) != left:
                    break
            else:
                return
