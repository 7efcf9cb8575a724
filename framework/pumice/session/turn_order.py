"""Whose turn it is: the best job of the best queue, by `queue_lineage`, `queue_order` and `job_order`.

Broken gangs go before all others. Of queues that plugins rank alike, the one with the oldest reservation goes first.
"""

import heapq
import itertools
import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

from msgspec import Struct

from pumice.hooks.dispatch import Hooks
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.queue import Queue
from pumice.model.resources import EMPTY, Resources
from pumice.model.transaction import Transaction


class Seniority(NamedTuple):
    """What a reservation whose turn is still to come does for its queue's place in the order."""

    since: float
    """It breaks ties."""
    head_start: float
    """The part of the queue's usage that `queue_order` does not see; see `GangReservation.head_start`."""


_NO_RESERVATION = Seniority(math.inf, 0.0)


class _Entry(Struct, order=True):
    """A job in its queue's heap, or a branch in its parent's."""

    keys: list[Any]
    reserved_since: float
    created: float
    name: str
    after_its_turn: bool
    serial: int
    item: Any
    job: Job | None = None


class _Branch:
    """A group of queues, or at the bottom one queue's jobs."""

    __slots__ = ("below", "depth", "head_start", "heap", "is_group", "parent", "queue", "serial")

    def __init__(self, parent: "_Branch | None", queue: Queue | None = None) -> None:
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.is_group = queue is None
        self.queue = queue
        """The queue whose turn it is here."""
        self.head_start = 0.0
        """For one queue's jobs, the head start that its keys were last made with."""
        self.heap: list[_Entry] = []
        self.below: dict[Hashable, _Branch] = {}
        self.serial = -1
        """That of its one valid entry in its parent's heap."""


class TurnOrder:
    """A priority queue of jobs, kept as a tournament: a turn changes only the keys on one path through the queues."""

    def __init__(
        self,
        hooks: Hooks,
        cluster: Cluster,
        seniority: Mapping[Queue, Seniority],
        reserved: Mapping[Queue, Resources] = EMPTY,  # type: ignore[assignment]
        job_order: Callable[[Job], list[Any]] | None = None,
        is_within_share: Callable[[Job], bool] | None = None,
    ) -> None:
        """Both mappings are read anew for each turn.

        `seniority` has the queues with a reservation whose turn is still to come. `reserved` is what the others
        ask for. It counts as allocated here, or a queue's later jobs would keep its gang from ever being first.
        A job that `is_within_share` has the largest head start, so that none lets a borrower pass it.
        """
        self._is_within_share = is_within_share
        self._ask = hooks.ask
        self._job_order = job_order or hooks.ask.job_order
        self._order_shifts = hooks.job_order_shifts
        self._cluster = cluster
        self._seniority = seniority
        self._reserved = reserved
        self._broken: list[_Entry] = []
        self._top = _Branch(None)
        self._leaves: dict[Queue, _Branch] = {}
        self._stale: dict[_Branch, None] = {}
        self._serials = itertools.count()
        self._last: _Branch | None = None
        """The leaf that had the last turn."""
        self._last_stays = False
        """It had the turn before too, so that it is first by its present keys."""

    def push(self, job: Job, item: object, *, after_its_turn: bool = False) -> None:
        """Add a job, with what `pop` is to return for it. With `after_its_turn`, the job's other items go first."""
        serial = next(self._serials)
        if job.is_broken:
            heapq.heappush(self._broken, _Entry([-job.priority], 0, job.created, job.key, after_its_turn, serial, item))
            return
        leaf = self._leaves.get(job.queue) or self._leaf(job.queue)
        keys = self._job_order(job)
        heapq.heappush(leaf.heap, _Entry(keys, 0, job.created, job.key, after_its_turn, serial, item, job))
        self._stale[leaf] = None

    def pop(self, *, unchanged: bool = False) -> Any:
        """The item of the job whose turn it is; None when no job is left.

        `unchanged` says that nothing has happened since the last call that could move a queue, as after a refusal.
        """
        last = self._last
        if self._broken:
            self._last, self._last_stays = None, False
            self._stale.update(dict.fromkeys(self._leaves.values()))
            return heapq.heappop(self._broken).item
        stays = unchanged and self._last_stays and len(self._stale) == 1
        if stays and last and last.heap and self._head_start(last) == last.head_start:
            return self._pop_shifted(last.heap) if self._order_shifts else heapq.heappop(last.heap).item
        self._rekey()
        queue = self._best(self._top)
        if queue is None:
            return None
        leaf = self._last = self._leaves[queue]
        self._last_stays = leaf is last
        self._stale[leaf] = None
        return self._pop_shifted(leaf.heap) if self._order_shifts else heapq.heappop(leaf.heap).item

    def _pop_shifted(self, heap: list[_Entry]) -> Any:
        """The first job's item, after those have dropped back whose keys have grown since they were pushed."""
        checked: set[int] = set()
        while (first := heap[0]).job and first.serial not in checked:
            checked.add(first.serial)
            first.keys = self._job_order(first.job)
            heapq.heapreplace(heap, first)
        return heapq.heappop(heap).item

    def _head_start(self, leaf: _Branch) -> float:
        """That of the queue's reservation; or if its next job is within its share, the largest that any queue has."""
        if not (self._seniority and leaf.queue):
            return 0.0
        own = self._seniority.get(leaf.queue, _NO_RESERVATION).head_start
        largest, job = max([each.head_start for each in self._seniority.values()]), leaf.heap[0].job
        return largest if largest > own and job and self._is_within_share and self._is_within_share(job) else own

    def _leaf(self, queue: Queue) -> _Branch:
        branch = self._top
        for group in self._ask.queue_lineage(queue) or ():
            branch = branch.below.get(group) or branch.below.setdefault(group, _Branch(branch))
        leaf = self._leaves[queue] = _Branch(branch, queue)
        return leaf

    def _rekey(self) -> None:
        """Ask again for the keys of changed branches: deepest first, as a group is judged by its best queue."""
        stale = self._stale
        while stale:
            if len(stale) == 1:
                branch, _ = stale.popitem()
                self._enter(branch)
                continue
            depth = max(branch.depth for branch in stale)
            for branch in [branch for branch in stale if branch.depth == depth]:
                del stale[branch]
                self._enter(branch)

    def _enter(self, branch: _Branch) -> None:
        parent = branch.parent
        if parent is None:
            return
        if branch.is_group:
            branch.queue = self._best(branch)
        elif branch.heap:
            branch.head_start = self._head_start(branch)
        branch.serial = next(self._serials)
        if (queue := branch.queue) and branch.heap:
            keys, since = self._keys(queue, parent.depth), self._seniority.get(queue, _NO_RESERVATION).since
            heapq.heappush(parent.heap, _Entry(keys, since, queue.created, queue.name, False, branch.serial, branch))
        if parent.parent:
            self._stale[parent] = None

    def _keys(self, queue: Queue, depth: int) -> list[Any]:
        part = self._leaves[queue].head_start
        if not (self._reserved or part):
            return self._ask.queue_order(queue, depth)  # type: ignore[no-any-return]
        head_start = {name: -int(amount * part) for name, amount in queue.allocated.items()} if part else None
        with Transaction(self._cluster) as transaction:
            for each in queue.path:
                if amounts := self._reserved.get(each):
                    transaction.count_as_allocated(each, amounts)
                if head_start:
                    transaction.count_as_allocated(each, head_start)
            return self._ask.queue_order(queue, depth)  # type: ignore[no-any-return]

    @staticmethod
    def _best(group: _Branch) -> Queue | None:
        heap = group.heap
        while heap and heap[0].item.serial != heap[0].serial:
            heapq.heappop(heap)
        return heap[0].item.queue if heap else None
