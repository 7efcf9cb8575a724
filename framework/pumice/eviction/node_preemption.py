"""Makes room on nodes for a claimant's tasks, one pod at a time, each on the node where it costs least."""

import heapq
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pumice.eviction.candidates import Candidates
from pumice.eviction.estimates import Estimate, Estimator
from pumice.eviction.solver import reprieve, take_until
from pumice.eviction.victims import FREE, Cost, Rank, coverage
from pumice.hooks.answers import Domain
from pumice.model.node import BoolArray, IntArray, NodeTable
from pumice.model.reasons import Reason
from pumice.model.resources import PODS
from pumice.model.task import Task
from pumice.model.victim import Victim
from pumice.placement.placer import Placer

_EFFORT_FOR_COMPARING = 2000  # How many trial placements may go into further domains once one has worked.
_DOMAINS_TRIED = 64


class _NodeOption(NamedTuple):
    """A node that might be freed, in a heap with the cheapest first."""

    cost: Cost
    row: int
    is_exact: bool
    """The cost comes from a trial with every plugin, not from an estimate."""


class _DomainOption(NamedTuple):
    """A domain in which the tasks were placed on trial."""

    cost: Cost
    number: int


class NodePreemption:
    """Frees one node for one pod, and so on for the next.

    It estimates each node's cheapest victims from requests alone, then checks the best node with every plugin. On
    failure the caller rolls back.
    """

    def __init__(self, table: NodeTable, placer: Placer, candidates: Candidates, floor: Rank = ()) -> None:
        """Ranks up to `floor` count as equal."""
        self.ranks: set[Rank] = set()
        """The highest rank on each node that it has freed."""
        self._heeds_limits = True
        self._placer = placer
        self._candidates = candidates
        self._transaction = candidates.transaction
        self._estimator = Estimator(table, candidates, floor)
        self._job = candidates.bid.job
        self._placed_before = {task for task in self._job.tasks.values() if task.state.stays}
        self._had_choices = False
        self._options_key: Hashable = None
        self._options: list[_NodeOption] = []
        self._domain_estimates: dict[Hashable, Cost] = {}
        self._effort = 0

    @property
    def was_hindered(self) -> bool:
        """Something other than resources was in the way, so another choice of victims might have worked."""
        return self._had_choices or self._estimator.met_a_filter or bool(self._estimator.refused)

    def place(self, tasks: Sequence[Task], within: BoolArray | None = None, depth: int = 0) -> bool:
        """Place the tasks, inside their topology domains, evicting as needed."""
        placer = self._placer
        levels = placer.domains(self._job, tasks, depth, lambda: placer.slots(tasks, within, self._most_room))
        if levels is None:
            return self._place_groups(tasks, within, depth)
        if isinstance(levels, Reason):
            return False
        if depth and placer.find_nodes(self._transaction, self._job, tasks, within, depth) is None:
            return True
        self._had_choices = True
        # Tighter levels are only preferences, and no preference is worth an eviction.
        return self._place_in_cheapest(tasks, next(reversed(list(levels)), ()), within, depth)

    def forget(self) -> None:
        """Call this after victims were given back, when what was learnt about nodes no longer holds."""
        self._estimator.forget()
        self._options_key = None

    def _most_room(self, resource: str) -> IntArray:
        """What nodes would have free without any of the candidates, but with the claimant's tasks so far."""
        free = self._candidates.most_room(resource).copy()
        cells = free.data
        for task in self._job.tasks.values() if self._job.seated > len(self._placed_before) else ():
            if task.node and task.state.stays and task not in self._placed_before:
                cells[task.node.row] -= task.request.get(resource, resource == PODS)
        return free

    def _place_in_cheapest(
        self, tasks: Sequence[Task], level: Sequence[Domain], within: BoolArray | None, depth: int
    ) -> bool:
        """Try the domains in the order of their estimates, until none that is left could beat the best so far."""
        transaction = self._transaction
        masks = [domain.nodes if within is None else domain.nodes & within for domain in level]
        estimates = self._estimates_of(tasks, masks, [(domain.name, depth, len(tasks)) for domain in level])
        mark, earlier = transaction.mark(), len(transaction.victims)
        best: _DomainOption | None = None
        order = sorted(range(len(masks)), key=estimates.__getitem__)[:_DOMAINS_TRIED]
        for number, following in zip(order, [*order[1:], None], strict=False):
            self.forget()
            worked = self._place_groups(tasks, masks[number], depth)
            self._effort += len(tasks) if best or worked else 0
            if worked:
                option = _DomainOption(
                    self._estimator.floored(self._candidates.cost(transaction.victims[earlier:])), number
                )
                best = min(best or option, option)
            is_last = following is None or self._effort > _EFFORT_FOR_COMPARING
            done = best is not None and (is_last or best.cost <= estimates[following or 0])
            if done and best and best.number == number:
                return True
            transaction.rollback(mark)
            if done:
                break
        self.forget()
        return best is not None and self._place_groups(tasks, masks[best.number], depth)

    def _estimates_of(self, tasks: Sequence[Task], masks: list[BoolArray], keys: list[Hashable]) -> list[Cost]:
        """An estimate for each domain. Once the effort is spent, earlier ones are used again."""
        known, can_afford = self._domain_estimates, self._effort <= _EFFORT_FOR_COMPARING
        wanted = {key: mask for key, mask in zip(keys, masks, strict=True) if can_afford or key not in known}
        if len(masks) > 1 and wanted:
            task = max(tasks, key=lambda task: self._placer.size(task.request))
            have = self._placer.slots([task], None)
            extra = (self._placer.slots([task], None, self._candidates.most_room) - have).clip(0)
            for key, mask in wanted.items():
                self._estimator.keep_to(mask & (extra > 0))
                known[key] = self._estimate_domain(task, len(tasks) - int(have[mask].sum()), mask, have, extra)
            self._options_key = None
        return [known.get(key, FREE) for key in keys]

    def _estimate_domain(self, task: Task, missing: int, mask: BoolArray, have: IntArray, extra: IntArray) -> Cost:
        """The cost of room for `missing` more such tasks, if each further one on a node were as cheap as the first.

        Each node has room for `have` of them now, and for `extra` more without any of the candidates.
        """
        total = FREE
        rows = np.flatnonzero(mask & (extra > 0)).tolist() if missing > 0 else []
        self._effort += len(rows) // 8
        estimates = [(self._estimator.estimate(row, task, missing, int(have[row])), row) for row in rows]
        for cost, row in sorted((estimate.cost, row) for estimate, row in estimates if estimate):
            placed = min(missing, int(extra[row]))
            # Only the loss adds up; for the tie-breakers, the estimate has to be at its lowest.
            total, missing = Cost(cost.rank, total.loss + cost.loss * placed, 0, 0, 0), missing - placed
            if not missing:
                break
        return total

    def _place_groups(self, tasks: Sequence[Task], within: BoolArray | None, depth: int) -> bool:
        placer = self._placer
        groups = placer.groups(self._job, tasks, depth)
        if groups is not None:
            self._had_choices = True  # An earlier group may take the only room that a later one could get.
            return not isinstance(groups, Reason) and all(self.place(group, within, depth + 1) for group in groups)
        largest_first = sorted(placer.by_shape(tasks).values(), key=lambda alike: -placer.size(alike[0].request))
        self._had_choices |= len(largest_first) > 1
        return all(
            placer.place_one(self._transaction, task, within, wanted) or self._free_a_node(task, within, wanted)
            for alike in largest_first
            for task, wanted in zip(alike, range(len(alike), 0, -1), strict=True)
        )

    def _free_a_node(self, task: Task, within: BoolArray | None, wanted: int) -> bool:
        """Free the cheapest node for a task, and place it. `wanted` such tasks are still to be placed."""
        estimator = self._estimator
        while not self._free_cheapest(self._options_for(task, within, wanted), task, wanted):
            if self._options_key is not None:  # Otherwise a limit has just narrowed the choice.
                if estimator.only_below is None:
                    return False
                self._heeds_limits, estimator.only_below, self._options_key = False, None, None
        return self._placer.place_one(self._transaction, task, within, wanted)

    def _free_cheapest(self, options: list[_NodeOption], task: Task, wanted: int) -> bool:
        estimator, transaction = self._estimator, self._transaction
        while options:
            expected, row, is_exact = heapq.heappop(options)
            estimate = estimator.estimate(row, task, wanted)
            if estimate is None:
                continue
            if options and estimate.cost > max(expected, options[0].cost):
                heapq.heappush(options, _NodeOption(estimate.cost, row, False))
                continue
            mark, refused = transaction.mark(), len(estimator.refused)
            victims = self._free_node(row, task, estimate)
            if len(estimator.refused) > refused:  # The node's other pods may now be cheaper in another mix.
                transaction.rollback(mark)
                heapq.heappush(options, _NodeOption(expected, row, False))
                continue
            if victims is None:
                continue
            touched = dict.fromkeys([row, *(node.row for each in victims for node in transaction.nodes_of(each))])
            placed = estimator.slots_after(victims, touched, task.request, wanted)
            cost = estimator.cost_of_taken(victims, placed)
            if options and not is_exact and cost > max(estimate.cost, options[0].cost):
                transaction.rollback(mark)
                heapq.heappush(options, _NodeOption(cost, row, True))
                continue
            if self._heeds_limits and self._narrow_to_limit(victims, task, placed):
                transaction.rollback(mark)
                return False
            estimator.note_taken(victims)
            self.ranks.add(cost.rank)
            # Every node that lost a pod may be cheaper now.
            for each in touched:
                if estimator.usable[each]:
                    heapq.heappush(options, _NodeOption(FREE, each, False))
            return True
        return False

    def _narrow_to_limit(self, victims: list[Victim], task: Task, pods: int) -> bool:
        """If a limit stands against so many more pods and these victims do nothing about it, keep to its queue.

        Victims below that queue free a node and the quota at once, where others would need further victims.
        """
        own, below = self._job.queue, self._estimator.only_below
        if self._job.workload or all(victim.job.queue is own for victim in victims):
            return False
        limit = self._candidates.limit_for({name: amount * pods for name, amount in task.request.items()})
        queue = next((queue for queue in own.path if queue.name == limit.queue), None) if limit else None
        if queue is None or (below and queue in below.path) or all(queue in each.job.queue.path for each in victims):
            return False
        self._estimator.only_below, self._options_key = queue, None
        return True

    def _options_for(self, task: Task, within: BoolArray | None, wanted: int) -> list[_NodeOption]:
        """The heap of nodes for this task. It serves one pod after another, of one shape and in one domain."""
        key = self._placer.shape_of(task), None if within is None else within.tobytes()
        if key != self._options_key:
            could_be_freed = self._placer.slots([task], within, self._candidates.most_room) > 0
            self._estimator.keep_to(could_be_freed)
            rows = np.flatnonzero(could_be_freed).tolist()
            estimates = ((self._estimator.estimate(row, task, wanted), row) for row in rows)
            self._options = sorted(_NodeOption(estimate.cost, row, False) for estimate, row in estimates if estimate)
            self._options_key = key
        return self._options

    def _free_node(self, row: int, task: Task, estimate: Estimate) -> list[Victim] | None:
        """Take victims until the task passes every filter on this node; None, with none taken, if it never does."""
        candidates, estimator, transaction = self._candidates, self._estimator, self._transaction

        def fits() -> bool:
            return not estimator.shortfall(row, task.request) and self._placer.fits_on(task, row)

        def helpful() -> Iterator[Task]:
            yield from estimate.needed
            self._had_choices, others = True, estimate.others
            # First what frees the missing resources; any of the rest may be what a filter objects to.
            yield from (each for each in others if coverage(each.request, estimator.shortfall(row, task.request)))
            if not estimator.shortfall(row, task.request):
                yield from others

        def offers() -> Iterator[Victim]:
            refused: set[Task] = set()
            victims = candidates.offer(helpful(), refused)
            first = next(victims, None)
            estimator.refused |= refused  # Later refusals depend on this node's victims, so they are not kept.
            if first:
                yield first
                yield from victims

        taken = take_until(offers(), fits, transaction)
        gone = {lost for victim in taken or () for lost in victim.tasks}.intersection(candidates.pool.by_row[row])
        if taken is None or gone == set(estimate.needed):
            return taken  # The estimate has left out every task that it could.
        *earlier, last = taken
        return [*reprieve(earlier, fits, transaction, candidates.invariant), last]
