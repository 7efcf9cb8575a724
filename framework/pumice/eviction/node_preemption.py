"""Makes room on nodes for a claimant's tasks, one seat at a time, each on the node where it costs least.

A plan costs the highest rank among its victims, then the pods lost for each seat won, then the running time lost.
Every node gets a quick estimate in plain integers; only the best is then cleared for real, with every hook asked.
"""

import heapq
from bisect import bisect_left
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from pumice.eviction.candidates import Candidates, Rank, coverage, rows_of
from pumice.eviction.pools import Unspent
from pumice.eviction.solver import spare
from pumice.hooks.answers import Domain, Victim
from pumice.model.job import Job
from pumice.model.node import BoolArray
from pumice.model.reasons import Reason
from pumice.model.resources import PODS, Resources
from pumice.model.task import Task
from pumice.placement.ranking import NOWHERE
from pumice.session.session import Session
from pumice.session.statement import Statement

_SEATS_FOR_COMPARING = 2000  # How much work may go into trying further domains once one has worked.
_DOMAINS_TRIED = 64


class Cost(NamedTuple):
    rank: Rank
    pods: float
    distance: float
    seconds: float


FREE = Cost((), 0.0, 0.0, 0.0)


class _Estimate(NamedTuple):
    cost: Cost
    needed: list[Task]
    others: list[Task]


class Clearing:
    def __init__(self, session: Session, statement: Statement, candidates: Candidates) -> None:
        self.was_hindered = False
        """Something other than resources was in the way, so another choice of victims might have worked."""
        self._session = session
        self._statement = statement
        self._candidates = candidates
        self._placer = session._placer
        self._ranking = session._ranking
        self._table = session._cluster.nodes
        self._job = candidates.bid.job
        self._refused: set[Task] = set()
        self._heaps: dict[Hashable, list[tuple[Cost, int, bool]]] = {}
        self._surpluses: dict[Hashable, int] = {}
        self._seated_before = {task for task in self._job.tasks.values() if task.state.stays}
        self._hoped: dict[Hashable, Cost] = {}
        self._effort = 0
        self._open = self._table.usable

    def seat(self, tasks: Sequence[Task], within: BoolArray | None = None, depth: int = 0) -> bool:
        """Seat the tasks, evicting as needed. After a failure the caller rolls back."""
        room = Unspent(self._candidates.pool, self._job, self._seated_before)
        levels = self._placer.domains(self._job, tasks, depth, lambda: self._placer.slots(tasks, within, room))
        if levels is None:
            return self._seat_groups(tasks, within, depth)
        if isinstance(levels, Reason):
            return False
        if depth and self._placer.seat(self._statement, self._job, tasks, within, depth) is None:
            return True
        self.was_hindered = True
        # Tighter levels are only preferences, and no preference is worth an eviction.
        return self._seat_in_cheapest(tasks, next(reversed(list(levels)), ()), within, depth)

    def forget(self) -> None:
        """Victims were given back, so what was learnt about nodes no longer holds."""
        self._refused.clear()
        self._heaps.clear()

    def cost(self, victims: Sequence[Victim], seats: int = 1) -> Cost:
        if not victims:
            return FREE
        candidates, now = self._candidates, self._session.now
        return Cost(
            max(candidates.rank_of(victim) for victim in victims),
            sum(len(victim.tasks) for victim in victims) / seats,
            max(candidates.distance(victim.job.queue) for victim in victims),
            sum(now - task.started_at for victim in victims for task in victim.tasks) / seats,
        )

    def _seat_in_cheapest(
        self, tasks: Sequence[Task], level: Sequence[Domain], within: BoolArray | None, depth: int
    ) -> bool:
        statement, victims = self._statement, self._candidates.bid.victims
        masks = [domain.nodes if within is None else domain.nodes & within for domain in level]
        keys = [(domain.name, depth, len(tasks)) for domain in level]
        unknown = [
            index for index, key in enumerate(keys) if key not in self._hoped or self._effort <= _SEATS_FOR_COMPARING
        ]
        if len(masks) > 1 and unknown:
            fresh = self._hopes(tasks, [masks[index] for index in unknown])
            self._hoped.update(zip([keys[index] for index in unknown], fresh, strict=True))
        hopes = [self._hoped.get(key, FREE) for key in keys]
        mark, before = statement.mark(), len(victims)
        best: tuple[Cost, int] | None = None
        order = sorted(range(len(masks)), key=hopes.__getitem__)[:_DOMAINS_TRIED]
        for index, following in zip(order, [*order[1:], None], strict=False):
            self.forget()
            worked = self._seat_groups(tasks, masks[index], depth)
            self._effort += len(tasks) if best or worked else 0
            if worked and (cost := self.cost(victims[before:]), index) < (best or (cost, len(masks))):
                best = cost, index
            done = best and (following is None or best[0] <= hopes[following] or self._effort > _SEATS_FOR_COMPARING)
            if done and best and best[1] == index:
                return True
            statement.rollback(mark)
            if done:
                break
        self.forget()
        return best is not None and self._seat_groups(tasks, masks[best[1]], depth)

    def _hopes(self, tasks: Sequence[Task], masks: list[BoolArray]) -> list[Cost]:
        """For each domain, its cost if every further seat on a node were as cheap as the first."""
        task = max(tasks, key=lambda task: self._placer.size(task.request))
        have = self._placer.slots([task], None)
        extra = (self._placer.slots([task], None, self._candidates.pool) - have).clip(0)
        hopes = []
        for mask in masks:
            missing, hope = len(tasks) - int(have[mask].sum()), FREE
            rows = rows_of(mask & (extra > 0)) if missing > 0 else []
            self._effort += len(rows) // 8
            estimates = [(self._estimate(row, task, missing, int(have[row])), row) for row in rows]
            for cost, row in sorted((estimate.cost, row) for estimate, row in estimates if estimate):
                seats = min(missing, int(extra[row]))
                pods, seconds = hope.pods + cost.pods * seats, hope.seconds + cost.seconds * seats
                hope, missing = Cost(cost.rank, pods, max(hope.distance, cost.distance), seconds), missing - seats
                if not missing:
                    break
            hopes.append(hope)
        return hopes

    def _seat_groups(self, tasks: Sequence[Task], within: BoolArray | None, depth: int) -> bool:
        groups = self._placer.groups(self._job, tasks, depth)
        if groups is not None:
            return not isinstance(groups, Reason) and all(self.seat(group, within, depth + 1) for group in groups)
        kinds = sorted(self._placer.by_shape(tasks).values(), key=lambda alike: -self._placer.size(alike[0].request))
        self.was_hindered |= len(kinds) > 1
        return all(
            self._placer.seat_one(self._statement, task, within) or self._clear_for(task, within, len(alike) - index)
            for alike in kinds
            for index, task in enumerate(alike)
        )

    def _clear_for(self, task: Task, within: BoolArray | None, wanted: int) -> bool:
        """Clear the cheapest node for a task of which `wanted` are still to be seated, and seat it."""
        key = self._ranking.shape.key(task), None if within is None else within.tobytes()
        if key not in self._heaps:
            self._heaps = {key: self._survey(task, within, wanted)}
        heap, statement = self._heaps[key], self._statement
        while heap:
            hoped, row, final = heapq.heappop(heap)
            estimate = self._estimate(row, task, wanted)
            if estimate is None:
                continue
            if heap and estimate.cost > max(hoped, heap[0][0]):
                heapq.heappush(heap, (estimate.cost, row, False))
                continue
            mark = statement.mark()
            victims = self._clear(row, task, estimate)
            if victims is None:
                statement.rollback(mark)
                continue
            cost = self.cost(victims, self._seats(row, task.request, wanted))
            if heap and not final and cost > max(estimate.cost, heap[0][0]):
                statement.rollback(mark)
                heapq.heappush(heap, (cost, row, True))
                continue
            for touched in dict.fromkeys(self._candidates.row_of(lost) for v in victims for lost in v.tasks):
                if self._open[touched]:
                    heapq.heappush(heap, (FREE, touched, False))
            return self._placer.seat_one(statement, task, within)
        return False

    def _survey(self, task: Task, within: BoolArray | None, wanted: int) -> list[tuple[Cost, int, bool]]:
        self._open = self._placer.slots([task], within, self._candidates.pool) > 0
        estimates = ((self._estimate(row, task, wanted), row) for row in rows_of(self._open))
        return sorted((estimate.cost, row, False) for estimate, row in estimates if estimate)

    def _clear(self, row: int, task: Task, estimate: _Estimate) -> list[Victim] | None:
        candidates = self._candidates

        def fits() -> bool:
            short = self._shortfall(row, task.request)
            return not short and not candidates.gave_back_too_much() and self._ranking.scores(task)[row] > NOWHERE

        def helpful() -> Iterator[Task]:
            yield from estimate.needed
            self.was_hindered = True
            # First what frees the missing resources; any of the rest may be what a filter objects to.
            yield from (o for o in estimate.others if coverage(o.request, self._shortfall(row, task.request)))
            if not self._shortfall(row, task.request):
                yield from estimate.others

        taken: list[Victim] = []
        refused: set[Task] = set()
        for victim in candidates.units(helpful(), refused):
            if not taken:  # A refusal that depends on this node's other victims says nothing for later.
                self._refused |= refused
            candidates.take(victim)
            taken.append(victim)
            if fits():
                as_planned = [lost for victim in taken for lost in victim.tasks] == estimate.needed
                return (
                    taken if as_planned else [*spare(taken[:-1], candidates.take, candidates.give_back, fits), victim]
                )
        return None

    def _shortfall(self, row: int, request: Resources, pods: int = 1) -> dict[str, int]:
        cells = self._table.free.cells
        short = {name: amount * pods - cells[name][row] for name, amount in (*request.items(), (PODS, 1))}
        return {name: amount for name, amount in short.items() if amount > 0}

    def _seats(self, row: int, request: Resources, wanted: int, freed: Sequence[Task] = ()) -> int:
        cells = self._table.free.cells
        seats = min(wanted, cells[PODS][row] + len(freed))
        for name, amount in request.items():
            seats = min(seats, (cells[name][row] + sum([task.request.get(name, 0) for task in freed])) // amount)
        return max(seats, 1)

    def _estimate(self, row: int, task: Task, wanted: int, beside: int = 0) -> _Estimate | None:
        """The cheapest victims for one more seat on a node that has `beside` free ones, going by resources alone."""
        short = self._shortfall(row, task.request, beside + 1)
        ranked = self._ranked(row, short)
        if not short:  # A filter is in the way, and at best the cheapest victim is the one.
            self.was_hindered = True  # Or it objects to a pod on another node.
            return _Estimate(Cost(ranked[0][0], 0.0, 0.0, 0.0), [], [entry[-1] for entry in ranked]) if ranked else None
        chosen, left = [], dict(short)
        for entry in ranked:
            request = entry[-1].request
            if any(amount > 0 and (name in request or name == PODS) for name, amount in left.items()):
                chosen.append(entry)
                for name in left:
                    left[name] -= request.get(name, name == PODS)
                if max(left.values()) <= 0:
                    break
        else:
            return None
        for entry in chosen[-2::-1]:
            request = entry[-1].request
            if all(amount + request.get(name, name == PODS) <= 0 for name, amount in left.items()):
                chosen.remove(entry)
                left = {name: amount + request.get(name, name == PODS) for name, amount in left.items()}
        needed = [entry[-1] for entry in chosen]
        seats = max(1, self._seats(row, task.request, wanted + beside, needed) - beside)
        emptied = {entry[-1].job for entry in chosen if entry[-2]}
        lost = [other for other in needed if other.job not in emptied] if emptied else needed
        pods = len(lost) + sum(job.seated for job in emptied)
        now = self._session.now
        seconds = sum([now - other.started_at for other in lost])
        seconds += sum((now - entry[-1].started_at) * entry[-1].job.seated for entry in _one_per_job(chosen))
        cost = Cost(chosen[-1][0], pods / seats, max(entry[3] for entry in chosen), seconds / seats)
        return _Estimate(cost, needed, [entry[-1] for entry in ranked])

    def _ranked(self, row: int, short: Resources) -> list[tuple[Any, ...]]:
        """The node's candidates, cheapest first. Those beyond their job's surplus rank as the whole job."""
        candidates, refused = self._candidates, self._refused
        by_job: dict[Job, list[tuple[float, int, float, int, str, Task]]] = {}
        cover: dict[Resources, float] = {}
        for task in candidates.pool.by_row.get(row, ()):
            if task.state.stays and task not in refused and task.job and task.job is not self._job:
                if task.request not in cover:
                    cover[task.request] = -coverage(task.request, short)
                entry = cover[task.request], task.priority, -task.started_at, -task.rank, task.uid, task
                by_job.setdefault(task.job, []).append(entry)
        ranked = []
        for job, entries in by_job.items():
            entries.sort()
            tasks, distance = [entry[-1] for entry in entries], candidates.distance(job.queue)
            surplus = self._surplus(job, tasks)
            for index, (covers, _, youth, place, uid, task) in enumerate(entries):
                whole = index >= surplus
                rank = candidates.rank(job, task, whole)
                ranked.append((rank, covers, job.seated if whole else 1, distance, youth, place, uid, whole, task))
        ranked.sort()
        return ranked

    def _surplus(self, job: Job, tasks: list[Task]) -> int:
        """How many of these the job can spare. For an estimate, pods of one role are alike."""
        key = job, job.seated, len(tasks), tasks[0].role
        if key not in self._surpluses:
            counts = range(1, len(tasks) + 1)
            can_spare = self._candidates.can_spare
            self._surpluses[key] = bisect_left(counts, True, key=lambda n: can_spare(job, tasks[:n]) is not True)
        return self._surpluses[key]


def _one_per_job(chosen: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    return list({entry[-1].job: entry for entry in chosen if entry[-2]}.values())
