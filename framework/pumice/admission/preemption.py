"""Workloads as victims. The policy plugin names the candidates and the goal, and the one solver chooses among them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from pumice.admission.context import AdmissionContext
from pumice.admission.node_fit import NodeFitCheck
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

# The bound on the sets of victims that are put to the policy, which docs/kueue.md states.
_SETS_TIMES_CANDIDATES = 1024
_FEWEST_SETS = 4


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
    """The reservation, or the first veto, that was in the way of a search that failed."""


def find_preemption(
    context: AdmissionContext,
    demand: Demand,
    measure: Callable[[], int] = lambda: 0,
    nodes: NodeFitCheck | None = None,
    runs: Iterable[Run] | None = None,
) -> Preemption:
    """Whom a Workload would have to preempt, by its queue's policy or in these `runs`. Nothing changes.

    With `nodes`, its pods have to fit too.
    """
    if runs is None and (reserved := context.passing.objection_to_preempting(demand)):
        return Preemption((), measure(), reserved)
    for_nodes = nodes if runs is None else None
    if runs is None and nodes is None:
        runs = context.hooks.ask.victim_runs(demand, context.rules)
    if not (runs or for_nodes):
        return Preemption((), measure())
    with Transaction(context.cluster) as transaction:
        search = _Search(context, demand, nodes, transaction)
        chosen = search.for_nodes(for_nodes) if for_nodes else search.in_runs(runs or ())
        search.workloads.retry_when_vetoes_end(demand.queue)
        if chosen:
            return Preemption([search.workloads.candidate_of(victim) for victim in chosen], measure())
        return Preemption((), measure(), next(iter(search.victims.vetoes), None))


class _Search:
    """One search for a Workload's victims. Those that a method returns stay taken; one that fails takes nobody."""

    def __init__(
        self, context: AdmissionContext, demand: Demand, nodes: NodeFitCheck | None, transaction: Transaction
    ) -> None:
        self._context = context
        self._demand = demand
        self._nodes = nodes
        self._transaction = transaction
        bid = Bid("preempt", demand.job, by_resource(demand.usage), transaction)
        self.victims = Victims(context.evictor, transaction, bid, by_flags=True, by_queue=True)
        self.workloads = WorkloadVictims(context, self.victims)

    def in_runs(self, runs: Iterable[Run]) -> list[Victim] | None:
        """Kueue's search: take each run's candidates in order until the Workload fits."""
        workloads, transaction = self.workloads, self._transaction
        for candidates, fits in runs:
            goal = partial(self._fits_with_nodes, fits) if self._nodes else fits
            if chosen := solve(workloads.offer(candidates), goal, transaction):
                if len(chosen) > 1 and workloads.spans_queues and not self._takes_from_others():
                    # With every other queue spared the claimant may borrow, and so may need fewer of its own.
                    chosen = reprieve(chosen, goal, transaction)
                return chosen
        return None

    def for_nodes(self, nodes: NodeFitCheck) -> list[Victim] | None:
        """Victims that free both quota and nodes, whatever they hold.

        Other queues give way if they borrow a pair that quota lacks; failing that, also one that only the nodes lack.
        """
        demand = replace(self._demand, in_the_way=nodes.obstacles)
        if chosen := self._in_order(demand) or self._by_domain(demand, nodes):
            return chosen
        if demand.queue.policy.within_cohort == "Never" or len(demand.contested) == len(demand.usage):
            return None
        if not (self._runs(replace(demand, contested=tuple(demand.usage))) or self._runs(demand)):
            return None  # The policy gives it no victims, whatever the nodes lack.
        wider = replace(demand, contested=tuple(dict.fromkeys((*demand.contested, *nodes.obstacles.short_pairs()))))
        if wider.contested == demand.contested or self._fits_nodes():
            return None
        return self._in_order(wider) or self._by_domain(wider, nodes)

    def _in_order(self, demand: Demand) -> list[Victim] | None:
        chosen = self.in_runs(self._runs(demand))
        if chosen and self._context.rules.strategies and self._takes_from_others():
            # Shares may have allowed these only because others had gone that are spared now.
            self._transaction.rollback()
            return self._among(demand, chosen)
        return chosen

    def _by_domain(self, demand: Demand, nodes: NodeFitCheck) -> list[Victim] | None:
        """For when Kueue's order spends all that a borrower has to give on the wrong nodes.

        It finds a set of victims among all candidates, and then tries to do without the highest priority in that set.
        """
        offered = {found.job: found for run in self._runs(demand) for found in run.candidates}
        if all(found.queue is demand.queue for found in offered.values()):
            return None  # A Workload's own queue gives without limit, so the order has made no difference.
        pool, best = list(self.workloads.offer(offered.values())), None
        while chosen := self._allowed_set(demand, nodes, pool):
            self._transaction.rollback()
            best, highest = chosen, max(map(self._tier, chosen))
            pool = [victim for victim in pool if self._tier(victim) < highest]
        return self._among(demand, best) if best else None

    def _allowed_set(self, demand: Demand, nodes: NodeFitCheck, pool: Sequence[Victim]) -> list[Victim] | None:
        """Victims of the pool that would free the nodes, and that the policy allows together, with any for quota.

        If the policy refuses a set, every set that it allows spares one of that set. So the search branches on those.
        """
        for_quota = [victim for victim in pool if self._contested_part(demand, victim)]
        if not (pool and self._could_suffice(nodes, pool)):
            return None
        if self._fits_nodes():
            return self._among(demand, for_quota)
        in_the_way = nodes.obstacles.nearest_first(pool)
        stack, seen = [frozenset[Victim]()], set[frozenset[Victim]]()
        while stack and len(seen) < max(_FEWEST_SETS, _SETS_TIMES_CANDIDATES // len(pool)):
            if (spared := stack.pop()) in seen:
                continue
            seen.add(spared)
            left = [victim for victim in in_the_way if victim not in spared]
            if not (needed := self._needed_for_nodes(nodes, left)):
                continue
            # A queue gives victims for as long as it borrows, so it gives most if the small ones go first.
            needed.sort(key=partial(self._contested_part, demand))
            if chosen := self._among(demand, [*needed, *for_quota]):
                return chosen
            stack += [spared | {victim} for victim in needed]
        return None

    def _needed_for_nodes(self, nodes: NodeFitCheck, victims: list[Victim]) -> list[Victim]:
        """Those of these victims that have to go for the pods to fit; none if all of them are not enough.

        Sums of free room are much quicker than a placement. If the set that they ask for works, no smaller one does.
        """
        transaction = self._transaction
        needed = solve(
            victims, lambda: nodes.could_fit_without([each.job for each in transaction.victims]), transaction
        )
        if needed and not self._fits_nodes():
            transaction.rollback()
            is_possible = nodes.fits_without([victim.job for victim in victims])
            needed = solve(victims, self._fits_nodes, transaction) if is_possible else None
        transaction.rollback()
        return needed or []

    def _could_suffice(self, nodes: NodeFitCheck, pool: Sequence[Victim]) -> bool:
        with Transaction(self._context.cluster) as trial:
            for found in map(self.workloads.candidate_of, pool):
                trial.free_quota(found.queue, found.usage)
            fits = self._context.fits(self._demand.queue, self._demand.usage)
        return fits and nodes.fits_without([victim.job for victim in pool])

    def _among(self, demand: Demand, victims: Iterable[Victim]) -> list[Victim] | None:
        """What the policy makes of these candidates alone, in this order."""
        only = {job: place for place, job in enumerate(dict.fromkeys(victim.job for victim in victims))}
        return self.in_runs(self._runs(replace(demand, only=only)))

    def _runs(self, demand: Demand) -> Iterable[Run]:
        return self._context.hooks.ask.victim_runs(demand, self._context.rules) or ()

    def _fits_nodes(self) -> bool:
        return not self._nodes or self._nodes.fits_without([victim.job for victim in self._transaction.victims])

    def _fits_with_nodes(self, fits_quota: Goal) -> bool:
        return fits_quota() and self._fits_nodes()

    def _takes_from_others(self) -> bool:
        return any(queue is not self._demand.queue for queue in self._transaction.victim_queues)

    def _tier(self, victim: Victim) -> tuple[bool, int]:
        """Kueue's order of victims, without its tie-breaks."""
        return victim.job.queue is self._demand.queue, victim.job.priority

    def _contested_part(self, demand: Demand, victim: Victim) -> float:
        """The largest part of any contested amount that the victim holds."""
        held = self.workloads.candidate_of(victim).usage
        return max((held.get(key, 0) / (demand.usage[key] or 1) for key in demand.contested), default=0.0)
