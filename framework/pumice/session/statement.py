"""Decisions on trial: they change the model at once, and are undone unless committed."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Self

from pumice.errors import PluginError
from pumice.hooks.answers import Victim
from pumice.model.job import Job
from pumice.model.node import Node
from pumice.model.reasons import Reason
from pumice.model.task import BINDING, CLAIMED, LEAVING, PENDING, RUNNING, Task, TaskState

if TYPE_CHECKING:
    from pumice.session.session import Session


class Statement:
    """Use it in a `with` block. Whatever an action does with it, no node is overcommitted and no gang is split."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self._cluster = session._cluster
        self._log: list[tuple[Task, TaskState, Node | None] | Callable[[], object]] = []
        self._units: dict[Victim, None] = {}
        self._faults = session._counting_faults
        session._open_statements.append(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.rollback()
        if self in self._session._open_statements:
            self._session._open_statements.remove(self)

    def place_job(self, job: Job, tasks: Sequence[Task] | None = None) -> Reason | None:
        """Put all of `tasks` on their best nodes, or none. By default: the gang's minimum, or else one more pod."""
        placer = self._session._placer
        return placer.place_next(self, job, list(job.pending)) if tasks is None else placer.place(self, job, tasks)

    def place(self, task: Task, node: Node) -> Reason | None:
        """Put a pending task on this node, if its queue, the node's room and every filter allow it."""
        if task.job is None or task.state is not PENDING:
            raise PluginError(f"{task.key} is not pending")
        return self._session._placer.place_on(self, task.job, task, node)

    def evict(self, victim: Victim) -> None:
        """Take running pods out of the totals. No plugin is asked: grants and vetoes are the caller's to check."""
        for task in victim.tasks:
            if task.state not in (BINDING, RUNNING):
                raise PluginError(f"{task.key} is not running")
            if task in self._session._decisions.fresh:
                self._move(task, PENDING, None)  # Its bind has not been sent, so nothing is lost.
            else:
                self._move(task, LEAVING, task.node)
        self._units[victim] = None
        self.on_rollback(lambda: self._units.pop(victim, None))

    def on_rollback(self, undo: Callable[[], object]) -> None:
        self._log.append(undo)

    def mark(self) -> int:
        """A point to which `rollback` can return."""
        return len(self._log)

    def rollback(self, mark: int = 0) -> None:
        log, move = self._log, self._cluster.move
        while len(log) > mark:
            entry = log.pop()
            if isinstance(entry, tuple):
                move(*entry)
            else:
                entry()

    def commit(self, job: Job, action: str = "allocate", message: str = "", plugin: str = "") -> Reason | None:
        """Make it final: bind the job's placed tasks, or have it claim the room if that is not free yet.

        Pods that were evicted go for this job, with `message` as the reason. A refusal undoes everything.
        """
        placed, evicted = self._outcome()
        if any(task.job is not job for task in placed):
            raise PluginError(f"a statement for {job.key} placed tasks of another job")
        reason = self._objection(job, placed, evicted)
        if reason:
            self.rollback()
        else:
            self._keep()
            self._session._decisions.commit(job, placed, evicted, action, message, plugin)
        return reason

    def commit_evictions(self, action: str, message: str, plugin: str = "") -> None:
        """Make evictions final that serve no claimant."""
        placed, evicted = self._outcome()
        if placed:
            raise PluginError("a statement that placed tasks needs `commit`")
        self._keep()
        self._session._decisions.evict(evicted, action, message, plugin)

    def _keep(self) -> None:
        self._log.clear()
        self._units = {}

    def _move(self, task: Task, state: TaskState, node: Node | None) -> None:
        self._log.append((task, task.state, task.node))
        self._cluster.move(task, state, node)

    def _outcome(self) -> tuple[list[Task], list[Victim]]:
        before: dict[Task, TaskState] = {}
        for entry in self._log:
            if isinstance(entry, tuple):
                before.setdefault(entry[0], entry[1])
        placed = [task for task, state in before.items() if not state.present and task.state.stays]
        return placed, list(self._units)

    def _objection(self, job: Job, placed: list[Task], evicted: list[Victim]) -> Reason | None:
        session = self._session
        hooks = session._hooks
        if not placed:
            return Reason("nothing was placed", "NothingPlaced") if evicted else None
        if not hooks.ready(job):
            return hooks.unready(job)
        if session._counting_faults != self._faults:
            if not job.setbacks:  # The fault may be about this very job, so its look-alikes get their own try.
                job.setbacks = 1
                self._cluster.touch(job)
            return hooks.last_fault
        if hooks.of["job_pipelined"] and any(task.state is CLAIMED for task in placed):
            return hooks.vote("job_pipelined", job)
        return None
