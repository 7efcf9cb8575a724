"""One claimant's eviction plan: the victims that let all of it start, and cost least.

1. A greedy pass frees one node after another. Where filters look across nodes, or a budget was spent on the wrong
   victims, the solver goes over all candidates, and then the exact search does.
2. The job's further pods are added, and every victim that is not needed is given back.
3. For those pods, a second greedy pass and the exact search look for a cheaper plan.
4. If a victim is slow to stop, all this is done again without such victims.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import inf
from typing import NamedTuple

from pumice.eviction.bounds import ClaimantBounds, excess_of, is_under
from pumice.eviction.candidates import Candidates
from pumice.eviction.claimant import Claimant
from pumice.eviction.least_loss import MOST_PODS, least_loss
from pumice.eviction.node_preemption import NodePreemption
from pumice.eviction.solver import reprieve, solve
from pumice.eviction.victims import FREE, Cost, Rank
from pumice.hooks.answers import Bid
from pumice.hooks.dispatch import Hooks
from pumice.model.devices import Device
from pumice.model.node import Node, NodeTable
from pumice.model.reasons import Reason
from pumice.model.resources import PODS, total_of
from pumice.model.task import CLAIMED, Task
from pumice.model.transaction import Transaction
from pumice.model.victim import Victim
from pumice.placement.placer import Placer

_MUCH_SOONER_BY, _MUCH_SOONER_TIMES = 300, 4
"""One victim stops much sooner than another if its grace period is so many seconds and so many times shorter."""


class Outcome(NamedTuple):
    """A finished plan, as a value."""

    candidates: Candidates
    victims: list[Victim]
    """In an order in which they may be taken."""
    placements: dict[Task, Node]
    cost: Cost
    least_possible: float = 0.0
    """A loss that no plan of this rank can beat. It is the plan's own if the search was exact."""
    passes_over_slow: bool = False
    """A cheaper plan was passed over, because its victims take much longer to stop."""
    devices: Mapping[Task, tuple[Device, ...]] = {}
    """Those that the claimant's pods had in the trial. Assigning them again, in another order, might fail."""

    @property
    def longest_grace(self) -> int:
        return max((task.grace_period for victim in self.victims for task in victim.tasks), default=0)

    def beats(self, other: "Outcome | None") -> bool:
        """Whether it starts more pods, or as many at less cost."""
        return other is None or (-len(self.placements), self.cost) < (-len(other.placements), other.cost)

    def apply(self, transaction: Transaction) -> None:
        """Put the plan into a transaction that is empty, or leave it there."""
        if transaction.victims:
            return
        for victim in self.victims:
            transaction.take(victim)
        for task, node in self.placements.items():
            transaction.move(task, CLAIMED, node, self.devices.get(task))


class Plan:
    """Finds victims among some candidates, and nodes for the claimant."""

    def __init__(
        self,
        table: NodeTable,
        hooks: Hooks,
        placer: Placer,
        candidates: Candidates,
        tasks: Sequence[Task],
        is_valid: Callable[[dict[Task, Node]], bool],
    ) -> None:
        """`is_valid` has the last word on each finished plan. It gets the placements, with the victims taken."""
        self._table = table
        self._hooks = hooks
        self._placer = placer
        self._candidates = candidates
        self._transaction = candidates.transaction
        self._is_valid = is_valid
        self._claimant = Claimant(table, hooks, placer, candidates, tasks)
        self._best: Outcome | None = None
        self._nodes = NodePreemption(table, placer, candidates)
        """The `NodePreemption` of the latest greedy pass."""
        self._quota_victims: dict[Hashable, Iterator[Victim]] = {}
        """For each limit that was in the way, the victims that could still help."""

    def make(self, surplus: list[list[Task]]) -> Outcome | None:
        """Plan for the tasks, and as many steps of `surplus` as the job may evict for.

        The transaction starts empty. It ends empty too, or with the plan that is returned in it.
        """
        claimant, transaction, minimum = self._claimant, self._transaction, len(self._claimant.tasks)
        if not self._find_first_plan():
            transaction.rollback()
            return None
        if not transaction.victims:
            outcome = Outcome(self._candidates, [], claimant.placements(), FREE, devices=claimant.devices())
            transaction.rollback()
            return outcome
        if not self._candidates.rests_on_minimum:
            self._add_surplus(surplus)
        self._finish()
        self._improve(has_grown=len(claimant.tasks) > minimum)
        while self._best and self._find_quicker(self._best):
            pass
        if self._best:
            return self._best
        transaction.rollback()
        self._candidates.bid.want(total_of(task.request for task in claimant.tasks[minimum:]), -1)
        had_surplus, claimant.tasks = len(claimant.tasks) > minimum, claimant.tasks[:minimum]
        return self.make([]) if had_surplus else None

    @contextmanager
    def _afresh(self) -> Iterator[None]:
        """The transaction is empty before and after the block."""
        self._transaction.rollback()
        yield
        self._transaction.rollback()

    # Finding a plan

    def _find_first_plan(self) -> bool:
        transaction, candidates, tasks = self._transaction, self._candidates, self._claimant.tasks
        mark = transaction.mark()
        if self._place_greedily():
            return True
        hindered = self._nodes.was_hindered or bool(transaction.victims)
        self._undo(mark)
        if not hindered:
            return False
        self._claimant.begin_stage()
        wanted = {**total_of(task.request for task in tasks), PODS: len(tasks)}
        offers = candidates.offer(candidates.cheapest_first(candidates.pool.tasks, wanted))
        if solve(offers, self._claimant.fits, transaction, candidates.invariant):
            return self._claimant.place()
        self._search_exactly(candidates.pool.tasks)
        found, self._best = self._best, None
        if found:
            found.apply(transaction)
            self._nodes.forget()
        return found is not None

    def _place_greedily(self, floor: Rank = ()) -> bool:
        candidates, placer, tasks = self._candidates, self._placer, self._claimant.tasks
        self._nodes = NodePreemption(self._table, placer, candidates, floor)
        self._quota_victims.clear()
        placed = placer.find_nodes(self._transaction, candidates.bid.job, tasks) is None or self._nodes.place(tasks)
        return placed and self._free_quota() and self._hooks.ready(candidates.bid.job)

    def _undo(self, mark: int) -> None:
        self._transaction.rollback(mark)
        self._nodes.forget()
        self._quota_victims.clear()

    def _free_quota(self) -> bool:
        """Evict until no queue's limit stands against the claimant, once the nodes have room."""
        while limit := self._candidates.limit():
            victim = None if limit.permanent else next(self._victims_under(limit), None)
            if victim is None:
                self._candidates.vetoes.append(Reason(limit.message, limit.code, limit.plugin))
                return False
            self._transaction.take(victim)
        return True

    def _victims_under(self, limit: Reason) -> Iterator[Victim]:
        """The victims that hold what this limit is short of, the cheapest first."""
        candidates, key = self._candidates, (limit.queue, limit.resources)
        if key not in self._quota_victims:
            excess = excess_of(limit)
            holders = (
                task
                for task in candidates.pool.tasks
                if not excess.keys().isdisjoint(task.request)
                or (task.devices and any(device.charge in excess for device in task.devices))
            )
            helpful = [task for task in holders if is_under(limit, task)]
            self._quota_victims[key] = candidates.offer(candidates.cheapest_first(helpful, excess))
        return self._quota_victims[key]

    def _add_surplus(self, surplus: list[list[Task]]) -> None:
        """Plan for all of a job's pods at once, so that a large victim for a later pod can spare an earlier victim."""
        bid, ask, failed = self._candidates.bid, self._hooks.ask, set()
        for step in surplus:
            key = self._placer.equivalence_key(step)
            if "preempt" in self._candidates.actions and not ask.job_starving(bid.job):
                return
            if key in failed or not all(task.may_preempt for task in step):
                continue
            request, mark = total_of(task.request for task in step), self._transaction.mark()
            owed = bid.action == "preempt" or not ask.may_reclaim(Bid("reclaim", bid.job, request, short=bid.short))
            bid.want(request)
            if owed and not self._placer.task_refusal(step) and self._nodes.place(step) and self._free_quota():
                self._claimant.tasks += step
                continue
            bid.want(request, -1)
            self._undo(mark)
            failed.add(key)

    def _finish(self) -> None:
        """Give back every victim without which the claimant still fits, on any nodes. Keep the plan if it is best."""
        transaction, claimant = self._transaction, self._claimant
        claimant.begin_stage()
        if unsure := claimant.not_plainly_needed(transaction.victims_in_order()):
            mark = transaction.mark()
            claimant.unplace()
            needed = reprieve(unsure, claimant.fits, transaction, self._candidates.invariant)
            if not (len(needed) < len(unsure) and claimant.place()):
                transaction.rollback(mark)
        self._keep_if_best()

    def _keep_if_best(self) -> bool:
        victims, placements = self._transaction.victims_in_order(), self._claimant.placements()
        cost = self._candidates.cost(victims)
        outcome = Outcome(self._candidates, victims, placements, cost, devices=self._claimant.devices())
        if is_best := bool(victims) and outcome.beats(self._best) and self._is_valid(placements):
            self._best = outcome
        return is_best

    # Finding a cheaper one

    def _improve(self, *, has_grown: bool = False) -> None:
        """`has_grown` says that surplus pods were added one by one, each as if it were the last."""
        pool = self._candidates.pool
        # With several ranks, the first pass took the lower ones first, whatever they lost.
        if self._best and (has_grown or len(self._nodes.ranks) > 1):
            with self._afresh():
                if self._place_greedily(self._best.cost.rank):
                    self._finish()
        is_exact = self._search_exactly(pool.tasks)
        if self._best and not is_exact:
            # It may still be possible to try every set near the plan.
            rows, jobs = {node.row for node in self._best.placements.values()}, {v.job for v in self._best.victims}
            if len(rows) + len(jobs) < MOST_PODS / 8:
                self._search_exactly([t for t in pool.tasks if t.job in jobs or (t.node and t.node.row in rows)])
        if best := self._best:
            least = best.cost.loss if is_exact else self._bounds().lower_bound(best.cost.rank)
            self._best = best._replace(least_possible=min(least, best.cost.loss))

    def _search_exactly(self, tasks: list[Task]) -> bool:
        """Returns whether every set of the tasks was tried or ruled out."""

        def is_new_best() -> bool:
            return self._claimant.place_if_allowed() and self._keep_if_best()  # The search rolls back.

        if len(tasks) > MOST_PODS:
            return False
        self._transaction.rollback()
        self._claimant.begin_stage()
        to_beat = self._best.cost if self._best else None
        result = least_loss(self._candidates, tasks, is_new_best, to_beat, self._bounds().conditions())
        if result.victims and self._best:
            with self._afresh():  # The search may have been cut short at a set with a needless victim.
                self._best.apply(self._transaction)
                self._finish()
        return result.is_exact and self._claimant.tried_everything

    def _bounds(self) -> ClaimantBounds:
        return ClaimantBounds(self._placer, self._candidates, self._claimant.tasks)

    def _find_quicker(self, slow: Outcome) -> bool:
        """Look for a plan of the same rank whose victims all stop much sooner. Returns whether there is one."""
        candidates, grace = self._candidates, slow.longest_grace
        longest = min(grace - _MUCH_SOONER_BY, grace / _MUCH_SOONER_TIMES)
        if longest < 0 or all(task.grace_period > longest for task in candidates.pool.tasks):
            return False
        candidates.longest_grace, self._best = longest, None
        with self._afresh():
            if self._find_first_plan():
                self._finish()
        if self._best:
            self._improve()
        candidates.longest_grace = inf
        quick = self._best if self._best and self._best.cost.rank <= slow.cost.rank else None
        self._best = quick._replace(passes_over_slow=True) if quick else slow
        return quick is not None
