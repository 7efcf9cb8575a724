"""Decisions on trial: they change the model at once, and are undone unless they are committed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Self

import numpy as np

from pumice.errors import PluginError
from pumice.hooks.dispatch import Hooks
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.node import BoolArray, Node
from pumice.model.reasons import Reason
from pumice.model.resources import EMPTY, Resources
from pumice.model.task import BINDING, PENDING, RUNNING, Task
from pumice.model.transaction import Transaction
from pumice.model.victim import Victim
from pumice.placement.placer import Placer
from pumice.session.commits import Commits
from pumice.session.eviction_terms import Cause, EvictionRules, MoveRules
from pumice.session.pod_claims import PodClaims
from pumice.session.starts import Starts
from pumice.session.turns import Turns


def expect(value: object, kind: type, usage: str) -> None:
    """Refuse a plugin's argument of the wrong type. `usage` says what the call takes."""
    if not isinstance(value, kind):
        raise PluginError(f"{usage}, not {value!r:.80}")


class Statement:
    """One decision of an action: placements and evictions that happen together or not at all.

    Use it in a `with` block, which undoes whatever was not committed. Whatever an action does with it, no node is
    overcommitted, no gang is split and no veto is passed.
    """

    __slots__ = ("_statements", "faults_before", "transaction")

    def __init__(self, statements: "Statements", transaction: Transaction, faults_before: int) -> None:
        """For the framework: actions call `session.statement()`."""
        self._statements = statements
        self.transaction: Transaction = transaction
        """For the framework: its undo log."""
        self.faults_before: int = faults_before
        """For the framework: how often `task_counted` had failed when the statement began."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._statements.close(self)

    def place_job(self, job: Job, tasks: Sequence[Task] | None = None) -> Reason | None:
        """Put all of `tasks` on their best nodes, or none. By default: the gang's minimum, or else one more pod."""
        expect(job, Job, "statement.place_job takes a Job, such as task.job")
        self._statements.use(self)
        if tasks is None:
            return self._statements.placer.place_next(self.transaction, job)
        tasks = _tasks_of(job, tasks, "statement.place_job")
        if stray := next((task for task in tasks if task.state is not PENDING), None):
            raise PluginError(f"{stray.key} is not pending")
        return self._statements.placer.place(self.transaction, job, tasks) if tasks else None

    def place(self, task: Task, node: Node) -> Reason | None:
        """Put a pending task on this node, if its queue, the node's room and every filter allow it."""
        expect(task, Task, "statement.place takes a Task, such as one of job.pending")
        expect(node, Node, "statement.place takes a Node, such as session.nodes.get(name)")
        if task.job is None or task.state is not PENDING:
            raise PluginError(f"{task.key} is not pending")
        self._statements.use(self)
        return self._statements.placer.place_on(self.transaction, task.job, task, node)

    def would_fit(self, job: Job) -> bool:
        """Whether `place_job(job)` would succeed now. It places nothing, so it can be the goal of `evict_until`."""
        mark = self.mark()
        try:
            return self.place_job(job) is None
        finally:
            self.rollback(mark)

    def evict(self, victim: Victim) -> None:
        """Take running pods out of the totals. Gangs and vetoes are checked when the statement is committed."""
        expect(victim, Victim, "statement.evict takes a Victim, such as Victim(task.job, [task])")
        expect(victim.job, Job, "a Victim takes a Job; other schedulers' pods have none, and are never evicted")
        for task in _tasks_of(victim.job, victim.tasks, "a Victim"):
            if task.state not in (BINDING, RUNNING):
                raise PluginError(f"{task.key} is not running")
        self._statements.use(self)
        if victim.tasks:
            self.transaction.take(victim)

    def evict_until(
        self, goal: Callable[[], bool], tasks: Iterable[Task], claimant: Job | None = None
    ) -> Reason | None:
        """Make `goal()` true by evicting those of `tasks` that lose the least work; or evict none, and say why.

        It uses the solver of the built-in actions, and their [order of victims](guarantees.md#the-order-of-victims).
        Pods that a plugin protects are passed over, and a pod that its gang cannot spare takes the gang with it.
        `claimant` is the job that is to get the room, if there is one.
        """
        if not callable(goal):
            raise PluginError(f"statement.evict_until takes a function, such as lambda: ..., not {goal!r:.80}")
        if claimant is not None:
            expect(claimant, Job, "statement.evict_until takes a Job as the claimant")
        tasks = _tasks(tasks, "statement.evict_until")
        return self._statements.search(self, goal, tasks, claimant)

    def move_for(self, job: Job, tasks: Iterable[Task], budget: Resources = EMPTY) -> Reason | None:
        """Place a waiting job by [moving](policies.md#moving-work) the `tasks` that lose least; or say why not.

        It places what `place_job(job)` would, and must be the statement's first change. `budget` is the most
        `lost_work` in each resource that it names. `tasks` is read only if enough room is idle, so pass a generator.
        """
        expect(job, Job, "statement.move_for takes a Job")
        expect(tasks, Iterable, "statement.move_for takes a list of Tasks")
        expect(budget, Mapping, "statement.move_for takes amounts times seconds as its budget, such as {GPU: 3600}")
        if self.mark():
            raise PluginError("statement.move_for must be the statement's first change")
        checked = (task for each in tasks for task in _tasks([each], "statement.move_for"))
        return self._statements.move_for(self, job, checked, budget)

    def move(self, task: Task, to: BoolArray) -> Mapping[Task, Node] | Reason:
        """[Move](policies.md#moving-work) a running pod to another of the nodes `to`, an array over all rows.

        A pod that its gang cannot spare takes the gang with it. Returns the new node of each pod, or why none moves.
        """
        expect(task, Task, "statement.move takes a Task")
        if task.job is None or task.state not in (BINDING, RUNNING):
            raise PluginError(f"{task.key} is not a running pod of Pumice's")
        return self._statements.move(self, task, to)

    @property
    def lost_work(self) -> Resources:
        """What its victims lose: for each resource, the amount times the seconds of work and of a restart."""
        return self._statements.mover.lost_work(self.transaction.victims)

    def on_rollback(self, undo: Callable[[], object]) -> None:
        """Have a function called if the statement is rolled back past this point."""
        if not callable(undo):
            raise PluginError(f"statement.on_rollback takes a function, not {undo!r:.80}")
        self.transaction.on_rollback(partial(self._statements.call_undo, undo))

    def mark(self) -> int:
        """A point to which `rollback` can return."""
        return self.transaction.mark()

    def rollback(self, mark: int = 0) -> None:
        """Undo everything since the `mark`; by default, everything."""
        expect(mark, int, "statement.rollback takes what statement.mark() returned")
        self.transaction.rollback(max(mark, 0))

    def commit(self, job: Job, action: str = "allocate", message: str = "", plugin: str = "") -> Reason | None:
        """Make it final: bind the job's placed tasks, or have it claim the room if that is not free yet.

        Pods that were evicted go for this job, with `message` as the reason. If the job is not ready, or the evictions
        would split a gang or pass a veto, everything is undone and the Reason is returned.
        """
        expect(job, Job, "statement.commit takes a Job")
        return self._statements.commit(self, job, _cause(action, message, plugin))

    def commit_evictions(self, action: str, message: str, plugin: str = "") -> Reason | None:
        """Make evictions final that serve no claimant. A Workload whose pods go loses its admission too.

        If they would split a gang or pass a veto, everything is undone and the Reason is returned.
        """
        return self._statements.commit(self, None, _cause(action, message, plugin))


def _cause(action: str, message: str, plugin: str) -> Cause:
    if not (isinstance(action, str) and isinstance(message, str) and isinstance(plugin, str)):
        raise PluginError(
            f"a commit takes text as its action, message and plugin, not {(action, message, plugin)!r:.120}"
        )
    return Cause(action, message, plugin)


def _tasks(tasks: Iterable[Task], taker: str) -> list[Task]:
    expect(tasks, Iterable, f"{taker} takes a list of Tasks")
    tasks = list(tasks)
    for task in tasks:
        expect(task, Task, f"{taker} takes Tasks, such as job.tasks.values()")
    return tasks


def _tasks_of(job: Job, tasks: Iterable[Task], taker: str) -> list[Task]:
    tasks = _tasks(tasks, taker)
    if len(set(tasks)) < len(tasks) or any(task.job is not job for task in tasks):
        raise PluginError(f"{taker} takes tasks of its one job, {job.key}, and each only once")
    return tasks


class Statements:
    """Opens statements, and keeps those that are open at one time from building on each other."""

    def __init__(
        self,
        cluster: Cluster,
        hooks: Hooks,
        placer: Placer,
        starts: Starts,
        claims: PodClaims,
        turns: Turns,
        evictor: EvictionRules,
        mover: MoveRules,
    ) -> None:
        self.placer = placer
        self.mover = mover
        self._evictor = evictor
        self._turns = turns
        self._cluster = cluster
        self._hooks = hooks
        self._commits = Commits(cluster, hooks, starts, claims, turns, evictor)
        self._open: list[Statement] = []

    def open(self) -> Statement:
        statement = Statement(self, Transaction(self._cluster), self._hooks.faults.count_in_totals)
        self._open.append(statement)
        return statement

    def close(self, statement: Statement) -> None:
        statement.transaction.rollback()
        if statement in self._open:
            self._open.remove(statement)

    def use(self, statement: Statement) -> None:
        """Call this before a statement makes a change. It must not build on evictions that another may still undo."""
        if statement not in self._open:
            self._open.append(statement)  # It is used after its `with` block, so `close_all` has to undo it.
        if len(self._open) > 1 and any(other.transaction.victims for other in self._open if other is not statement):
            raise PluginError("another open statement has evicted pods; commit it or roll it back first")

    def search(
        self, statement: Statement, goal: Callable[[], bool], tasks: list[Task], claimant: Job | None
    ) -> Reason | None:
        self.use(statement)
        lost = self._evictor.search(goal, tasks, statement.transaction, claimant)
        if lost and claimant:
            self._turns.note_no_eviction(claimant, lost.reason, lost.topics)
        return lost.reason if lost else None

    def move_for(self, statement: Statement, job: Job, tasks: Iterable[Task], budget: Resources) -> Reason | None:
        self.use(statement)
        lost = self.mover.move_for(statement.transaction, job, tasks, budget)
        if lost:
            self._turns.note_no_eviction(job, lost.reason, lost.topics)
        return lost.reason if lost else None

    def move(self, statement: Statement, task: Task, to: BoolArray) -> dict[Task, Node] | Reason:
        if not (isinstance(to, np.ndarray) and to.dtype == np.bool_ and to.shape == (len(self._cluster.nodes),)):
            raise PluginError(f"statement.move takes a boolean for each of session.nodes, not {to!r:.80}")
        self.use(statement)
        return self.mover.move(statement.transaction, task, to)

    def call_undo(self, undo: Callable[[], object]) -> None:
        """Call an action's own undo function. If it fails, the rest must be undone all the same."""
        try:
            undo()
        except Exception as error:
            self._hooks.faults.report(self._cluster.caller.name, "on_rollback", error)

    def close_all(self) -> None:
        """Undo what an action has left open."""
        while self._open:
            self.close(self._open[-1])

    def commit(self, statement: Statement, job: Job | None, cause: Cause, search: object = None) -> Reason | None:
        """Check a statement and make it final. `search` is that of `preempt` or `reclaim`, if it chose the victims."""
        if len(self._open) > 1:
            self._check_independent(statement)
        return self._commits.commit(statement.transaction, statement.faults_before, job, cause, search)

    def _check_independent(self, statement: Statement) -> None:
        """A statement must not be judged by another's changes, which may still be undone."""
        jobs = {task.job for task in statement.transaction.moved()}
        for other in self._open:
            if other is not statement and any(task.job in jobs for task in other.transaction.moved()):
                raise PluginError("another open statement has changed the same job; commit it or roll it back first")
