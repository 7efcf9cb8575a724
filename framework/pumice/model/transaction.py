"""The undo log. Every change that the scheduler makes on trial is an entry in a `Transaction`."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Self

from msgspec import Struct

from pumice.model.cluster import Cluster
from pumice.model.devices import Device
from pumice.model.job import Job
from pumice.model.move_holds import MoveHold
from pumice.model.node import Node
from pumice.model.promises import Stage
from pumice.model.queue import Queue
from pumice.model.quota import Book, QuotaQueue
from pumice.model.resources import Resources, add
from pumice.model.task import LEAVING, PENDING, Placement, Task, TaskState
from pumice.model.victim import Victim


class _Move(Struct):
    """The log entry for a task that changed its state, its node or its devices."""

    task: Task
    before: Placement


class Transaction:
    """Changes to the model that can be undone.

    Each change enters every total at once, so plugins see a trial as they would see the real thing, and a trial costs
    only what it touches. Leaving the `with` block undoes whatever was not kept.
    """

    __slots__ = ("_cluster", "_log", "_origins", "unfreed", "victim_queues", "victims")

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._log: list[_Move | Callable[[], object]] = []
        self.victims: list[Victim] = []
        """Those that are taken at present, the latest last."""
        self.victim_queues: dict[Queue, int] = {}
        """How many of `victims` each queue has."""
        self.unfreed: frozenset[str] = frozenset()
        """See `not_freeing`."""
        self._origins: dict[Victim, list[Placement]] = {}
        """Where the tasks were of each victim that was ever taken, in the order of first taking."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.rollback()

    def mark(self) -> int:
        """A point to which `rollback` can return."""
        return len(self._log)

    def rollback(self, mark: int = 0) -> None:
        log, restore = self._log, self._cluster.restore
        while len(log) > mark:
            entry = log.pop()
            if isinstance(entry, _Move):
                restore(entry.task, entry.before)
            else:
                entry()

    def keep(self) -> None:
        """Make every change so far lasting, and start afresh."""
        self._log.clear()
        if self._origins:
            self.victims, self.victim_queues, self._origins = [], {}, {}

    def on_rollback(self, undo: Callable[[], object]) -> None:
        self._log.append(undo)

    def move(self, task: Task, state: TaskState, node: Node | None, devices: tuple[Device, ...] | None = None) -> None:
        """Give a task another state, on this node or on none; see `Cluster.move`."""
        self._log.append(_Move(task, task.placement()))
        self._cluster.move(task, state, node, devices)

    def moved(self) -> dict[Task, Placement]:
        """Each task that was moved, with where it was at first."""
        before: dict[Task, Placement] = {}
        for entry in self._log:
            if isinstance(entry, _Move):
                before.setdefault(entry.task, entry.before)
        return before

    def add_stand_in(self, task: Task) -> None:
        """Add a task that stands for a pod which does not exist, or not in this place."""
        self._cluster.add_task(task)
        self._log.append(partial(self._cluster.remove_task, task))

    def remove_stand_in(self, task: Task) -> None:
        """Take out such a task that was there before the transaction."""
        self._cluster.remove_task(task)
        self._log.append(partial(self._cluster.add_task, task))

    def add_move_hold(self, place: MoveHold) -> None:
        """Hold room and quota for a moved pod. If the transaction is kept, so is the place."""
        self._cluster.add_move_hold(place)
        self._log.append(partial(self._cluster.remove_move_hold, place))

    def use_quota(self, queue: QuotaQueue, usage: Resources, book: Book = "planned") -> None:
        """Count usage against a ClusterQueue and its Cohorts."""
        queue.charge(usage, 1, book)
        self._log.append(partial(queue.charge, usage, -1, book))

    def free_quota(self, queue: QuotaQueue, usage: Resources) -> None:
        """Take planned usage off a ClusterQueue and its Cohorts."""
        queue.charge(usage, -1)
        self._log.append(partial(queue.charge, usage, 1))

    def hold_quota(self, queue: Queue, amounts: Resources) -> None:
        """Set quota aside for a waiting job, in one Volcano Queue."""
        add(queue.held, amounts)
        self._log.append(partial(add, queue.held, amounts, -1))

    def hold_quota_when_freed(self, tasks: Collection[Task], queues: Collection[Queue]) -> None:
        """For as long as one of these tasks is off its node, set its quota aside in those of its queues."""
        gone: dict[Task, list[Queue]] = {}

        def follow(task: Task, node: Node, sign: int) -> None:
            if task in tasks and task.state.stays and (sign < 0 or task in gone):
                own = task.job.volcano_queue if task.job else None
                gone[task] = [queue for queue in (own or self._cluster.root).path if queue in queues]
                for queue in gone[task] if sign < 0 else gone.pop(task):
                    add(queue.held, task.request, -sign)

        def undo() -> None:
            self._cluster.on_count.remove(follow)
            for task, holders in gone.items():
                for queue in holders:
                    add(queue.held, task.request, -1)

        if tasks:
            self._cluster.on_count.append(follow)
            self._log.append(undo)

    def count_as_allocated(self, queue: Queue, amounts: Resources) -> None:
        """Let one queue look as if it held these resources too."""
        add(queue.allocated, amounts)
        self._log.append(partial(add, queue.allocated, amounts, -1))

    def withdraw_promise(self, job: Job) -> None:
        """Leave a job out of what `enqueue` has promised to admitted jobs."""
        promises = self._cluster.promises
        promises.forget_job(job)
        self._log.append(partial(promises.dirty.setdefault, job))

    @contextmanager
    def not_freeing(self, resources: frozenset[str]) -> Iterator[None]:
        """Within the block, victims do not free these resources on their nodes. None may be taken at its start or end.

        It is for a search that has to make do with what is free of them.
        """
        self.unfreed = resources
        try:
            yield
        finally:
            self.unfreed = frozenset()

    def count_promises_from(self, stage: Stage) -> None:
        """Count only what `enqueue` has promised to the jobs that have reached this stage."""
        promises = self._cluster.promises
        self._log.append(partial(setattr, promises, "counts_from", promises.counts_from))
        promises.counts_from = stage

    def take(self, victim: Victim) -> None:
        """Evict a victim on trial. A pod whose bind has not been sent just becomes pending again."""
        self._origins[victim] = [task.placement() for task in victim.tasks]
        fresh = self._cluster.fresh
        for task in victim.tasks:
            if task in fresh:
                self.move(task, PENDING, None)
            else:
                self.move(task, LEAVING, task.node)
        if self.unfreed:
            self._withhold(victim, 1)
        if victim.quota:
            self.free_quota(victim.quota.queue, victim.quota.usage)
        self._list(victim)
        self._log.append(partial(self._unlist, victim))

    def give_back(self, victim: Victim) -> None:
        """Put one victim back, although others may have been taken after it."""
        for task, origin in zip(victim.tasks, self._origins[victim], strict=True):
            self._log.append(_Move(task, task.placement()))
            self._cluster.restore(task, origin)
        if self.unfreed:
            self._withhold(victim, -1)
        if victim.quota:
            self.use_quota(victim.quota.queue, victim.quota.usage)
        self._unlist(victim)
        self._log.append(partial(self._list, victim))

    def victims_in_order(self) -> list[Victim]:
        """`victims` in the order in which they were first taken, which giving back and taking again does not change."""
        taken = set(self.victims)
        return [victim for victim in self._origins if victim in taken]

    def nodes_of(self, victim: Victim) -> list[Node]:
        """The node that each task of a victim was taken from."""
        return [origin.node for origin in self._origins[victim] if origin.node]

    def _withhold(self, victim: Victim, sign: int) -> None:
        table = self._cluster.nodes
        for task, node in zip(victim.tasks, self.nodes_of(victim), strict=True):
            amounts = {name: amount for name, amount in task.request.items() if name in self.unfreed}
            table.withhold(node.row, amounts, sign)
            self._log.append(partial(table.withhold, node.row, amounts, -sign))

    def _list(self, victim: Victim) -> None:
        self.victims.append(victim)
        queue = victim.job.queue
        self.victim_queues[queue] = self.victim_queues.get(queue, 0) + 1

    def _unlist(self, victim: Victim) -> None:
        if self.victims[-1] is victim:
            self.victims.pop()
        else:
            self.victims.remove(victim)
        queue = victim.job.queue
        self.victim_queues[queue] -= 1
        if not self.victim_queues[queue]:
            del self.victim_queues[queue]
