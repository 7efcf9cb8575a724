"""Whose turn it is: the best job of the best queue, by `queue_lineage`, `queue_order` and `job_order`."""

import heapq
import itertools
from collections.abc import Hashable
from typing import Any

from msgspec import Struct

from pumice.hooks.dispatch import Hooks
from pumice.model.job import Job
from pumice.model.queue import Queue


class _Entry(Struct, order=True):
    """A job in its queue's heap, or a branch in its parent's."""

    keys: list[Any]
    created: float
    name: str
    serial: int
    item: Any


class _Branch:
    """A group of queues, or at the bottom one queue's jobs."""

    __slots__ = ("below", "depth", "heap", "is_group", "parent", "queue", "serial")

    def __init__(self, parent: "_Branch | None", queue: Queue | None = None) -> None:
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.is_group = queue is None
        self.queue = queue
        """The queue whose turn it is here."""
        self.heap: list[_Entry] = []
        self.below: dict[Hashable, _Branch] = {}
        self.serial = -1
        """That of its one valid entry in its parent's heap."""


class TurnOrder:
    """A priority queue of jobs, kept as a tournament: a turn changes only the keys on one path through the queues."""

    def __init__(self, hooks: Hooks) -> None:
        self._ask = hooks.ask
        self._top = _Branch(None)
        self._leaves: dict[Queue, _Branch] = {}
        self._stale: dict[_Branch, None] = {}
        self._serials = itertools.count()

    def push(self, job: Job, item: object) -> None:
        """Add a job, with what `pop` is to return for it."""
        leaf = self._leaves.get(job.queue) or self._leaf(job.queue)
        heapq.heappush(leaf.heap, _Entry(self._ask.job_order(job), job.created, job.key, next(self._serials), item))
        self._stale[leaf] = None

    def pop(self) -> Any:
        """The item of the job whose turn it is; None when no job is left."""
        self._rekey()
        queue = self._best(self._top)
        if queue is None:
            return None
        leaf = self._leaves[queue]
        self._stale[leaf] = None
        return heapq.heappop(leaf.heap).item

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
        branch.serial = next(self._serials)
        if (queue := branch.queue) and branch.heap:
            keys = self._ask.queue_order(queue, parent.depth)
            heapq.heappush(parent.heap, _Entry(keys, queue.created, queue.name, branch.serial, branch))
        if parent.parent:
            self._stale[parent] = None

    @staticmethod
    def _best(group: _Branch) -> Queue | None:
        heap = group.heap
        while heap and heap[0].item.serial != heap[0].serial:
            heapq.heappop(heap)
        return heap[0].item.queue if heap else None
