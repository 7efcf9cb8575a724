"""The claimant's side of a plan: putting its pods on nodes on trial, within a bound on the effort."""

from collections.abc import Sequence
from functools import cache

from pumice.eviction.candidates import Candidates
from pumice.hooks.dispatch import Hooks
from pumice.model.devices import Device
from pumice.model.node import IntArray, Node, NodeTable
from pumice.model.resources import PODS
from pumice.model.task import PENDING, Task
from pumice.model.victim import Victim
from pumice.placement.placer import Placer

_TRIAL_PLACEMENTS = 8000  # Bounds the effort of each stage.
_SEARCH_STEPS = 4000  # Once a stage has spent so many, its trials are greedy.


class Claimant:
    """The pods that a plan is for."""

    def __init__(
        self, table: NodeTable, hooks: Hooks, placer: Placer, candidates: Candidates, tasks: Sequence[Task]
    ) -> None:
        self.tasks = list(tasks)
        self._table = table
        self._hooks = hooks
        self._placer = placer
        self._candidates = candidates
        self._transaction = candidates.transaction
        self._job = candidates.bid.job
        self._last_placements: dict[Task, Node] = {}
        self.begin_stage()

    def begin_stage(self) -> None:
        """Allow a fresh amount of effort. If the claimant is placed, later trials begin with those nodes."""
        self._last_placements = self.placements() or self._last_placements
        self._effort = 0
        self._last_search_step = self._placer.search_steps + _SEARCH_STEPS

    @property
    def tried_everything(self) -> bool:
        """False once the stage has spent its effort, so that `fits` may have said no where there is a way."""
        return self._effort <= _TRIAL_PLACEMENTS and self._placer.search_steps < self._last_search_step

    def placements(self) -> dict[Task, Node]:
        return {task: task.node for task in self.tasks if task.node}

    def devices(self) -> dict[Task, tuple[Device, ...]]:
        return {task: task.devices for task in self.tasks if task.devices}

    def fits(self) -> bool:
        """The solver's goal: the whole claimant could start now. It stays unplaced."""
        mark = self._transaction.mark()
        fits = self.place_if_allowed()
        self._transaction.rollback(mark)
        return fits

    def place_if_allowed(self) -> bool:
        """`place`, if its queue's limits allow it. On failure the caller rolls back."""
        if self._candidates.limit() or self._effort > _TRIAL_PLACEMENTS:
            return False
        self._effort += 1
        if not self._placer.could_fit(self.tasks, None):
            return False
        self._effort += len(self.tasks)
        return self.place()

    def place(self) -> bool:
        """Place the claimant with no further evictions, if possible where it was last."""
        transaction, last = self._transaction, self._last_placements
        mark = transaction.mark()
        if not (len(last) == len(self.tasks) and self._placer.place_again(transaction, last)):
            transaction.rollback(mark)
            searches = self._placer.search_steps < self._last_search_step
            if self._placer.find_nodes(transaction, self._job, self.tasks, searches=searches):
                return False
        self._last_placements = self.placements()
        return self._hooks.ready(self._job)

    def unplace(self) -> None:
        for task in self.tasks:
            self._transaction.move(task, PENDING, None)

    def not_plainly_needed(self, victims: list[Victim]) -> list[Victim]:
        """Leave out each victim with which the nodes would have room for too few pods. That saves most trials."""
        needed, unfreed, free = set(), self._transaction.unfreed, cache(self._free_if_unplaced)
        for alike in self._placer.by_shape(self.tasks).values():
            array = self._placer.slots(alike[:1], None, free)
            slots, margin = array.tolist(), int(array.sum()) - len(alike)
            request = [(name, n) for name, n in (*alike[0].request.items(), (PODS, 1)) if name not in unfreed]
            cells = {name: free(name).data for name, _ in request}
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

    def _free_if_unplaced(self, resource: str) -> IntArray:
        free = self._table.free[resource].copy()
        cells = free.data
        for task, node in self.placements().items():
            cells[node.row] += task.request.get(resource, resource == PODS)
        return free
