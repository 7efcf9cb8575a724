"""Workloads as victims. The policy plugin names the candidates and the goal, and the one solver chooses among them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from pumice.admission.context import AdmissionContext
from pumice.eviction.loop_guards import TENURE
from pumice.eviction.solver import Goal, reprieve, solve
from pumice.eviction.victims import Victims
from pumice.hooks.answers import Bid
from pumice.hooks.workload_answers import Candidate, Demand, Run
from pumice.model.job import Job
from pumice.model.queue import by_resource
from pumice.model.quota import QuotaQueue
from pumice.model.reasons import Reason
from pumice.model.transaction import Transaction
from pumice.model.victim import Victim, whole_workload


class WorkloadVictims:
    """Turns a policy's candidates into victims that no veto protects, and chosen victims back into candidates."""

    def __init__(self, context: AdmissionContext, victims: Victims) -> None:
        self._context = context
        self._victims = victims
        self._candidates: dict[Job, Candidate] = {}

    def offer(self, candidates: Iterable[Candidate]) -> Iterator[Victim]:
        return self._victims.allowed(self._as_victims(candidates))

    @property
    def spans_queues(self) -> bool:
        """Whether the candidates so far came from more than one queue."""
        return len({found.queue for found in self._candidates.values()}) > 1

    def candidate_of(self, victim: Victim) -> Candidate:
        return self._candidates[victim.job]

    def retry_when_vetoes_end(self, queue: QuotaQueue) -> None:
        for veto in self._victims.vetoes:
            if veto.code != TENURE:  # That one ends with a change of the tree, which admission sees anyway.
                self._context.retry_when_lifted(queue, veto)

    def _as_victims(self, candidates: Iterable[Candidate]) -> Iterator[Victim]:
        for found in candidates:
            if quota := found.workload.reservation:
                self._candidates[found.job] = found
                yield whole_workload(found.job, quota)


class Preemption(NamedTuple):
    """The outcome of a search for one Workload's victims."""

    victims: Sequence[Candidate]
    """Empty if no victims would do."""
    measured: int
    """The caller's measure, taken with the victims gone."""
    veto: Reason | None = None
    """The first veto that was in the way of a search that failed."""


def find_preemption(
    context: AdmissionContext,
    demand: Demand,
    measure: Callable[[], int] = lambda: 0,
    fits_nodes: Callable[[Collection[Job]], bool] | None = None,
    runs: Iterable[Run] | None = None,
) -> Preemption:
    """Whom a Workload would have to preempt, by its queue's policy or in these `runs`. Nothing changes.

    `fits_nodes` is a further goal, given the victims.
    """
    runs = context.hooks.ask.victim_runs(demand, context.rules) if runs is None else runs
    if not runs:
        return Preemption((), measure())
    with Transaction(context.cluster) as transaction:

        def with_nodes(fits_quota: Goal) -> bool:
            return fits_quota() and (not fits_nodes or fits_nodes([victim.job for victim in transaction.victims]))

        bid = Bid("preempt", demand.job, by_resource(demand.usage), transaction)
        victims = Victims(context.evictor, transaction, bid, by_flags=True, by_queue=True)
        workloads, chosen = WorkloadVictims(context, victims), None
        for candidates, fits in runs:
            goal = partial(with_nodes, fits) if fits_nodes else fits
            if chosen := solve(workloads.offer(candidates), goal, transaction):
                if len(chosen) > 1 and workloads.spans_queues and list(bid.victim_queues) == [demand.queue]:
                    # With every other queue spared the claimant may borrow, and so may need fewer of its own.
                    chosen = reprieve(chosen, goal, transaction)
                break
        workloads.retry_when_vetoes_end(demand.queue)
        if chosen:
            return Preemption([workloads.candidate_of(victim) for victim in chosen], measure())
        return Preemption((), measure(), next(iter(victims.vetoes), None))
