"""Quick guesses at what it would cost to free one node, from requests alone and in plain integers.

A search estimates every node, and asks the plugins only about the best.
"""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Sequence
from operator import add, attrgetter, sub
from typing import NamedTuple

from msgspec import Struct, structs

from pumice.eviction.candidates import Candidates
from pumice.eviction.victims import Cost, Rank
from pumice.model.job import Job
from pumice.model.node import BoolArray, NodeTable
from pumice.model.queue import Queue
from pumice.model.resources import PODS, Resources, total_of
from pumice.model.task import Task
from pumice.model.victim import Victim, running_tasks


class _Price(Struct, gc=False, eq=False):
    """What one victim costs."""

    rank: Rank
    loss: int
    gangs: int
    distance: float
    tasks: Sequence[Task]
    """Its pods, on whichever node."""


class _Candidate(Struct, gc=False):
    """A victim, as one node sees it. `_CHEAPEST` sorts by the fields up to `uid`."""

    rate: float
    """Its loss for each unit of what the node is short of."""
    gangs: int
    distance: float
    minus_rank: int
    """Minus the number that its name ends in."""
    uid: str
    price: _Price
    here: list[Task]
    """Its pods on this node."""
    frees: list[int]
    """Of each resource that the node is short of."""


class Estimate(NamedTuple):
    """A guess at how to make room for one more pod on one node."""

    cost: Cost
    needed: list[Task]
    """The cheapest tasks that free enough. Empty if the node has room, and so a filter must be in the way."""
    candidates: list[_Candidate]

    @property
    def others(self) -> list[Task]:
        """All of the node's candidates, the cheapest first."""
        return [task for each in sorted(self.candidates, key=_RANK) for task in each.here]


class _Cover(NamedTuple):
    """Victims that make room for a pod on one node."""

    cost: Cost
    slots: int
    """For how many pods they make room, on any node."""
    needed: list[Task]


_RANK = attrgetter("price.rank")
_CHEAPEST = attrgetter("rate", "gangs", "distance", "minus_rank", "uid")


class Estimator:
    """Makes the estimates for one pass over the nodes."""

    def __init__(self, table: NodeTable, candidates: Candidates, floor: Rank) -> None:
        """Ranks up to `floor` count as equal, so that the loss decides between them."""
        self.refused: set[Task] = set()
        """The tasks that have turned out to be protected."""
        self.only_below: Queue | None = None
        """If set, only this queue and those below it give victims."""
        self.met_a_filter = False
        """Some node had room, so something else must have kept the pod off it."""
        self.usable: Sequence[bool] = ()
        """By row, whether the pod could use the node at all; see `keep_to`."""
        self._table = table
        self._candidates = candidates
        self._floor = floor
        self._surpluses: dict[Hashable, int] = {}
        self._whole_prices: dict[Job, _Price] = {}
        self._rigid_prices: dict[Job, _Price] = {}
        """Those of `_whole_prices` whose jobs have turned out to have no surplus at all."""
        self._restart_prices: dict[Hashable, _Price] = {}
        """By `Losses.restart_of`."""
        self._freed_slots: dict[Hashable, int] = {}
        """What `_slots_freed_by` has found, since a gang is the cheapest victim on many of its nodes."""
        self._known: dict[int, tuple[Hashable, list[_Cover], list[_Candidate]]] = {}
        """By row: what was found there, after the state of the node and of the search for which it holds."""
        self._lost: set[Task] = set()
        """The pods that the victims so far are priced with. They cost nothing more."""

    def keep_to(self, usable: BoolArray) -> None:
        """Call this before the estimates for another kind of pod, or for other nodes."""
        self.usable = usable.tolist()
        self._known.clear()
        self._freed_slots.clear()

    def note_taken(self, victims: Iterable[Victim]) -> None:
        self._restart_prices.clear()
        for victim in victims:
            self._lost.update(self._candidates.priced_with(victim))
            self._whole_prices.pop(victim.job, None)
            self._rigid_prices.pop(victim.job, None)

    def forget(self) -> None:
        """Call this after victims were given back."""
        self.refused.clear()
        self._lost.clear()
        self._whole_prices.clear()
        self._rigid_prices.clear()
        self._known.clear()
        self.note_taken(self._candidates.transaction.victims)

    def shortfall(self, row: int, request: Resources, pods: int = 1) -> dict[str, int]:
        """What the node lacks for so many pods of this request."""
        cells = self._table.free.cells
        short = {name: amount * pods - cells[name][row] for name, amount in (*request.items(), (PODS, 1))}
        return {name: amount for name, amount in short.items() if amount > 0}

    def cost_of_taken(self, victims: Sequence[Victim], pods_placed: int) -> Cost:
        """What victims that were taken on trial cost for each pod that they make room for."""
        return self.floored(self._candidates.cost(victims, self._lost)).per(pods_placed)

    def floored(self, cost: Cost) -> Cost:
        return cost._replace(rank=self._floor) if cost.rank and cost.rank < self._floor else cost

    def slots_after(self, victims: Sequence[Victim], rows: Iterable[int], request: Resources, most: int) -> int:
        """`_slots` on these rows, with the victims taken, and on those of the pods that will fall with them."""
        freed: dict[int, list[Task]] = {row: [] for row in rows}
        losses = self._candidates.losses
        for task in {task: None for each in victims for task in losses.falling_with(each.job, each.tasks, each.whole)}:
            if task.state.stays and task.node:
                freed.setdefault(task.node.row, []).append(task)
        return self._slots(freed, request, most)

    def _slots(self, freed: dict[int, list[Task]], request: Resources, most: int) -> int:
        """How many pods of this request some nodes would have room for without some of their tasks: 1 to `most`."""
        cells, usable, total = self._table.free.cells, self.usable, 0
        for row, tasks in freed.items():
            slots = cells[PODS][row] + len(tasks) if usable[row] else 0
            for name, amount in request.items():
                if slots <= 0:
                    break
                room = cells[name][row]
                for task in tasks:
                    room += task.request.get(name, 0)
                if room < slots * amount:
                    slots = room // amount
            if slots > 0:
                total += slots
        return min(total, most) or 1

    def estimate(self, row: int, task: Task, wanted: int, beside: int = 0) -> Estimate | None:
        """The cheapest victims for one more pod on a node that has room for `beside` such pods; None if none would do.

        It stands for `Victims.cost`, and has to follow it. The cost is shared among the pods that the victims make
        room for, on any node, of which `wanted` are still to be placed.
        """
        state = self._table.changed_at(row), len(self.refused), beside
        known = self._known.get(row)
        if known is None or known[0] != state:
            known = self._known[row] = state, *self._covers_of(row, task.request, wanted, beside)
        _, covers, ranked = known
        best: Estimate | None = None
        for cost, slots, needed in covers:
            cost = cost.per(min(slots, wanted))
            if best is None or cost < best.cost:
                best = Estimate(cost, needed, ranked)
        return best

    def _covers_of(
        self, row: int, request: Resources, wanted: int, beside: int
    ) -> tuple[list[_Cover], list[_Candidate]]:
        short = self.shortfall(row, request, beside + 1)
        useful = {name: amount + (wanted - 1) * request.get(name, 1) for name, amount in short.items()}
        ranked, amounts = self._ranked(row, useful, request), list(short.values())
        self.met_a_filter |= not short
        if not (short and ranked):  # At best the cheapest victim is the one that a filter objects to.
            return [_Cover(Cost(min(map(_RANK, ranked)), 0, 0, 0, 0), 1, [])] if ranked else [], ranked
        covers = []
        for chosen in _covers(_of_lowest_rank(ranked, amounts), amounts):
            rank, loss, gangs, distance, pods = chosen[0].price.rank, 0, 0, chosen[0].distance, 0
            for each in chosen:
                price = each.price
                rank, distance = max(rank, price.rank), max(distance, price.distance)
                loss, gangs, pods = loss + price.loss, gangs + price.gangs, pods + len(price.tasks)
            slots = max(1, self._slots_freed_by(chosen, request, wanted + beside) - beside) if wanted > 1 else 1
            needed = [task for each in chosen for task in each.here]
            # It is rounded as in `Victims.cost`, or a trial could seem dearer than its estimate on every node.
            covers.append(_Cover(Cost(rank, float(loss), gangs, distance, pods), slots, needed))
        return covers, ranked

    def _slots_freed_by(self, chosen: list[_Candidate], request: Resources, most: int) -> int:
        key = self._table.clock, most, *[each.price for each in chosen]
        if key not in self._freed_slots:
            freed: dict[int, list[Task]] = {}
            for each in chosen:
                for gone in each.price.tasks:
                    freed.setdefault(gone.node.row, []).append(gone)  # type: ignore[union-attr]
            self._freed_slots[key] = self._slots(freed, request, most)
        return self._freed_slots[key]

    def _ranked(self, row: int, useful: Resources, request: Resources) -> list[_Candidate]:
        """The node's candidates, those first that lose least for what they free. No more than `useful` counts."""
        ranked = []
        by_request: dict[int, tuple[list[int], float]] = {}  # Equal requests are one object, and ids hash quickly.
        for price, here in self._victims_on(row):
            first = here[0]
            if len(here) > 1:
                frees, worth = _worth(total_of([task.request for task in here]), len(here), useful, request)
            elif known := by_request.get(id(first.request)):
                frees, worth = known
            else:
                frees, worth = by_request[id(first.request)] = _worth(first.request, 1, useful, request)
            rate = price.loss / worth
            ranked.append(_Candidate(rate, price.gangs, price.distance, -first.rank, first.uid, price, here, frees))
        ranked.sort(key=_CHEAPEST)
        return ranked

    def _victims_on(self, row: int) -> list[tuple[_Price, list[Task]]]:
        """Of each job's pods on a node: each that the job can spare, and the rest as the whole job."""
        victims = []
        for job, tasks in self._by_job(row).items():
            if price := self._rigid_prices.get(job):
                victims.append((price, tasks))
                continue
            surplus = self._surplus(job, tasks)
            victims += self._surplus_victims(job, tasks[:surplus]) if surplus else ()
            if surplus < len(tasks):
                if job not in self._whole_prices:
                    self._whole_prices[job] = self._price(job, running_tasks(job), True)
                victims.append((self._whole_prices[job], tasks[surplus:]))
                if not surplus and job.members <= job.min_member:
                    self._rigid_prices[job] = self._whole_prices[job]
        return victims

    def _surplus_victims(self, job: Job, tasks: list[Task]) -> list[tuple[_Price, list[Task]]]:
        """Each of these pods by itself; but as one, those that the job's controller would stop together."""
        together: dict[Hashable, list[Task]] = {}
        for task in tasks:
            together.setdefault(self._candidates.losses.restart_of(job, task, surely=False) or task, []).append(task)
        return [(structs.replace(self._price_of_pod(job, pods[0]), tasks=pods), pods) for pods in together.values()]

    def _price_of_pod(self, job: Job, task: Task) -> _Price:
        if (restart := self._candidates.losses.restart_of(job, task, surely=False)) is None:
            return self._price(job, (task,), False)
        if restart not in self._restart_prices:  # Summing it for each pod would take quadratic time.
            self._restart_prices[restart] = self._price(job, (task,), False)
        return self._restart_prices[restart]

    def _by_job(self, row: int) -> dict[Job, list[Task]]:
        """The node's tasks that may go as far as is known; those of one job with the cheapest first."""
        candidates, refused, only_below = self._candidates, self.refused, self.only_below
        claimant, longest_grace = candidates.bid.job, candidates.longest_grace
        by_job: dict[Job, list[Task]] = {}
        for task in candidates.pool.by_row.get(row, ()):
            job = task.job
            if not (job and task.state.stays and task.preemptable) or task in refused or job is claimant:
                continue
            if task.grace_period <= longest_grace and (only_below is None or only_below in job.queue.path):
                by_job.setdefault(job, []).append(task)
        return by_job

    def _price(self, job: Job, tasks: Sequence[Task], whole: bool) -> _Price:
        candidates, lost = self._candidates, self._lost
        priced: Iterable[Task] = candidates.losses.priced_with(job, tasks, whole)
        loss = candidates.losses.of([task for task in priced if task not in lost] if lost else priced)
        rank = max(candidates.rank(job, tasks, whole), self._floor)
        return _Price(rank, loss, len(tasks) > 1, candidates.distance(job.queue), tasks)

    def _surplus(self, job: Job, tasks: list[Task]) -> int:
        """How many of these the job can spare. Those are put first. For an estimate, pods of one role are alike."""
        key = job, job.seated, len(tasks), tasks[0].role
        if len(tasks) > 1 and self._surpluses.get(key) != 0:
            can_spare, losses = self._candidates.can_spare, self._candidates.losses
            spares = {task.role: task for task in tasks}
            stays = {role for role, task in spares.items() if can_spare(job, (task,)) is not True}
            if len(stays) < len(spares):
                prices = {task: self._price_of_pod(job, task).loss for task in tasks}
                tasks.sort(key=lambda t: (t.role in stays, prices[t] / losses.size(t.request), -t.rank, t.uid))
        if key not in self._surpluses:
            counts, can_spare = range(1, len(tasks) + 1), self._candidates.can_spare
            self._surpluses[key] = bisect_left(counts, True, key=lambda n: can_spare(job, tasks[:n]) is not True)
        return self._surpluses[key]


_NEXT_TO_NOTHING = 1e-9


def _worth(held: Resources, pods: int, useful: Resources, request: Resources) -> tuple[list[int], float]:
    """What pods that hold this free of each short resource, and how many of the claimant's requests that is in all."""
    frees = [pods if name == PODS else held.get(name, 0) for name in useful]
    parts = [min(freed, most) / request.get(name, 1) for freed, (name, most) in zip(frees, useful.items(), strict=True)]
    return frees, sum(parts) or _NEXT_TO_NOTHING


def _of_lowest_rank(ranked: list[_Candidate], short: list[int]) -> list[_Candidate]:
    """The candidates up to the lowest rank at which they free what is short."""
    ranks = list(map(_RANK, ranked))
    if ranks.count(ranks[0]) == len(ranks):
        return ranked
    for each in sorted(ranked, key=_RANK):
        short = list(map(sub, short, each.frees))
        if max(short) <= 0:
            return [other for other in ranked if other.price.rank <= each.price.rank]
    return []


def _covers(ranked: list[_Candidate], short: list[int]) -> Iterable[list[_Candidate]]:
    """Sets of candidates that free what is short, each of less loss than the one before.

    Candidates are taken in their order. One that would complete the set gives an answer, but is then left out, since a
    few smaller ones may complete it for less.
    """
    chosen: list[_Candidate] = []
    loss, least = 0, None
    for each in ranked:
        if least is not None and loss + each.price.loss >= least:
            continue
        left = list(map(sub, short, each.frees))
        if max(left) <= 0:
            cover = _without_needless([*chosen, each], left) if chosen else [each]
            least = sum([member.price.loss for member in cover])
            yield cover
        elif max(map(min, short, each.frees)) > 0:  # It frees something that is still short.
            chosen.append(each)
            short, loss = left, loss + each.price.loss


def _without_needless(chosen: list[_Candidate], left: list[int]) -> list[_Candidate]:
    """Leave out the candidates that later ones have made needless. `left` is what is still short, so 0 or less."""
    for each in chosen[-2::-1]:
        without = list(map(add, left, each.frees))
        if max(without) <= 0:
            chosen.remove(each)
            left = without
    return chosen
