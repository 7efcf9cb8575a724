"""One claimant's eviction plan: take victims on trial, place the whole claimant, and reprieve those not needed.

Freeing one node after another finds nearly every plan. Where filters look across nodes, or a budget was spent on the
wrong victims, the solver goes over all candidates, and then searches exhaustively if they are few.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial

from pumice.eviction.candidates import Candidates
from pumice.eviction.node_preemption import NodePreemption
from pumice.eviction.solver import reprieve, solve, take_any
from pumice.hooks.answers import Bid
from pumice.hooks.dispatch import Hooks
from pumice.model.node import Node, NodeTable
from pumice.model.reasons import Reason
from pumice.model.resources import PODS, total_of
from pumice.model.task import PENDING, Task
from pumice.model.victim import Victim
from pumice.placement.placer import Placer

_TRIAL_PLACEMENTS = 8000  # Bounds the effort of each stage.
_SEARCH_STEPS = 4000  # Once a stage has spent so many, its trials are greedy.


class Plan:
    """Finds victims for `preempt` or `reclaim`, and nodes for the claimant. The result is in the transaction."""

    def __init__(
        self, table: NodeTable, hooks: Hooks, placer: Placer, candidates: Candidates, tasks: Sequence[Task], now: float
    ) -> None:
        self._tasks = list(tasks)
        self._table = table
        self._hooks = hooks
        self._placer = placer
        self._candidates = candidates
        self._transaction = candidates.transaction
        self._bid = candidates.bid
        self._nodes = NodePreemption(table, placer, candidates, now)
        self._last_placements: dict[Task, Node] = {}
        self._begin_stage()
        self._quota_victims: dict[Hashable, Iterator[Victim]] = {}
        """For each limit that was in the way, the victims that could still help."""

    def make(self, surplus: list[list[Task]]) -> bool:
        """Place the tasks, and as many steps of `surplus` as the job may evict for. On failure nothing has changed."""
        transaction, candidates, job = self._transaction, self._candidates, self._bid.job
        limit = candidates.limit()
        if (limit and limit.permanent) or not self._placer.could_fit(self._tasks, None, candidates.pool.free):
            return False
        mark = transaction.mark()
        placed = self._placer.find_nodes(transaction, job, self._tasks) is None or self._nodes.place(self._tasks)
        if not (placed and self._free_quota() and self._hooks.ready(job)):
            hindered = self._nodes.was_hindered or bool(transaction.victims)
            self._undo(mark)
            if not (hindered and self._search_everywhere() and self._place()):
                transaction.rollback(mark)
                return False
        if transaction.victims:
            self._add_surplus(surplus)
            self._begin_stage()
            self._reprieve()
            self._keep_minimums()
        return True

    def _begin_stage(self) -> None:
        self._effort = 0
        self._last_search_step = self._placer.search_steps + _SEARCH_STEPS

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
            asked = total_of(task.request for task in self._tasks)
            wanted = {name: asked.get(name, 1) for name in limit.resources}
            helpful = [
                task
                for task in candidates.pool.tasks
                if task.job
                and not wanted.keys().isdisjoint(task.request)
                and any(queue.name == limit.queue for queue in task.job.queue.path)
            ]
            self._quota_victims[key] = candidates.offer(candidates.cheapest_first(helpful, wanted))
        return self._quota_victims[key]

    def _search_everywhere(self) -> bool:
        candidates, transaction = self._candidates, self._transaction
        wanted = {**total_of(task.request for task in self._tasks), PODS: len(self._tasks)}
        tasks = candidates.cheapest_first(candidates.pool.tasks, wanted)
        if solve(candidates.offer(tasks), self._fits, transaction, candidates.invariant):
            return True
        self._begin_stage()
        return take_any(tasks, candidates.offer, self._fits, transaction)

    def _add_surplus(self, surplus: list[list[Task]]) -> None:
        """Plan for all of a job's pods at once, so that a large victim for a later pod can spare an earlier victim."""
        bid, ask, failed = self._bid, self._hooks.ask, set()
        for step in surplus:
            key = self._placer.equivalence_key(step)
            if bid.action == "preempt" and not ask.job_starving(bid.job):
                return
            if key in failed or not all(task.may_preempt for task in step):
                continue
            request, mark = total_of(task.request for task in step), self._transaction.mark()
            owed = bid.action == "preempt" or not ask.may_reclaim(Bid("reclaim", bid.job, request))
            bid.want(request)
            if owed and not self._placer.task_refusal(step) and self._nodes.place(step) and self._free_quota():
                self._tasks += step
                continue
            bid.want(request, -1)
            self._undo(mark)
            failed.add(key)

    def _reprieve(self) -> None:
        """Give back every victim without which the whole claimant still fits, on the same nodes or on others."""
        transaction = self._transaction
        mark = transaction.mark()
        self._unplace()
        unsure = self._not_plainly_needed(transaction.victims_in_order())
        needed = reprieve(unsure, self._fits, transaction, self._candidates.invariant)
        if not (len(needed) < len(unsure) and self._place()):
            transaction.rollback(mark)

    def _keep_minimums(self) -> None:
        """A gang that was taken whole may have other pods that it can spare and that would do."""
        transaction, candidates = self._transaction, self._candidates
        for job in [victim.job for victim in transaction.victims_in_order() if victim.whole]:
            own = [victim for victim in transaction.victims_in_order() if victim.job is job]
            tasks = [task for victim in own for task in victim.tasks]
            if len(tasks) <= max(job.min_member, 1) or self._effort > _TRIAL_PLACEMENTS:
                continue
            mark = transaction.mark()
            self._unplace()
            self._effort += len(self._tasks)
            for victim in reversed(own):
                transaction.give_back(victim)
            if take_any(tasks, partial(candidates.offer, surplus_only=True), self._fits, transaction):
                reprieve(transaction.victims_in_order(), self._fits, transaction, candidates.invariant)
            if not (self._fits() and self._place()):
                transaction.rollback(mark)

    def _not_plainly_needed(self, victims: list[Victim]) -> list[Victim]:
        """Leave out each victim with which the nodes would have room for too few pods. That saves most trials."""
        cells, needed = self._table.free.cells, set()
        for alike in self._placer.by_shape(self._tasks).values():
            array = self._placer.slots(alike[:1], None)
            slots, margin = array.tolist(), int(array.sum()) - len(alike)
            request = (*alike[0].request.items(), (PODS, 1))
            for victim in victims:
                by_row: dict[int, list[Task]] = {}
                for task, node in zip(victim.tasks, self._transaction.nodes_of(victim), strict=True):
                    by_row.setdefault(node.row, []).append(task)
                lost = 0
                for row, back in by_row.items():
                    left = slots[row]
                    for name, amount in request:
                        held = len(back) if name == PODS else sum([task.request.get(name, 0) for task in back])
                        left = min(left, (cells[name][row] - held) // amount)
                    lost += slots[row] - max(left, 0)
                if lost > margin:
                    needed.add(victim)
        return [victim for victim in victims if victim not in needed]

    def _fits(self) -> bool:
        """The solver's goal: the whole claimant could start now. It stays unplaced."""
        if self._candidates.limit() or self._effort > _TRIAL_PLACEMENTS:
            return False
        self._effort += 1
        if not self._placer.could_fit(self._tasks, None):
            return False
        self._effort += len(self._tasks)
        mark = self._transaction.mark()
        fits = self._place()
        self._transaction.rollback(mark)
        return fits

    def _place(self) -> bool:
        """Place the claimant with no further evictions, if possible where it was last."""
        transaction, job = self._transaction, self._bid.job
        mark = transaction.mark()
        if not (self._last_placements and self._placer.place_again(transaction, self._last_placements)):
            transaction.rollback(mark)
            searches = self._placer.search_steps < self._last_search_step
            if self._placer.find_nodes(transaction, job, self._tasks, searches=searches):
                return False
        self._last_placements = {task: task.node for task in self._tasks if task.node}
        return self._hooks.ready(job)

    def _unplace(self) -> None:
        self._last_placements = {task: task.node for task in self._tasks if task.node}
        for task in self._tasks:
            self._transaction.move(task, PENDING, None)
