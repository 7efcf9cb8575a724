"""Decisions on trial: they change the model at once, and are undone unless they are committed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol, Self

import numpy as np

from pumice.errors import PluginError
from pumice.hooks.dispatch import Hooks
from pumice.model import pod_evictions
from pumice.model.cluster import Cluster
from pumice.model.job import Claim, Job
from pumice.model.node import BoolArray, Node
from pumice.model.reasons import Reason
from pumice.model.resources import EMPTY, Resources
from pumice.model.task import BINDING, CLAIMED, PENDING, RUNNING, Task
from pumice.model.transaction import Transaction
from pumice.model.victim import Victim
from pumice.placement.placer import Placer
from pumice.session.pod_claims import PodClaims
from pumice.session.starts import Starts
from pumice.session.turns import Turns


def expect(value: object, kind: type, usage: str) -> None:
    """Refuse a plugin's argument of the wrong type. `usage` says what the call takes."""
    if not isinstance(value, kind):
        raise PluginError(f"{usage}, not {value!r:.80}")


class Cause(NamedTuple):
    """Why victims go, for their events and for the records."""

    action: str
    message: str
    plugin: str = ""
    jobs: tuple[str, ...] = ()
    """The keys of the jobs that the message names, besides a claimant."""
    choice: str = ""
    """Why these victims were chosen, and not others."""
    by_job: Mapping[Job, "Cause"] = {}
    """The cause for each job's victims, where it is not this one."""


class Winner(NamedTuple):
    """The job for which victims go."""

    job: Job
    tasks: list[Task]
    claim: Claim


class LostBid(NamedTuple):
    """A search that found no victims."""

    reason: Reason | None
    """None if there is nothing to add to why the job waits."""
    topics: list[str]
    """What could change the outcome, besides freed room."""
    others: Sequence[Reason] = ()
    """Why its other ways failed. The job is also tried again when one of these may be lifted."""

    @property
    def had_candidates(self) -> bool:
        return bool(self.reason and self.reason.numbers.get("candidates"))

    @classmethod
    def of_all(cls, losses: Sequence["LostBid"]) -> "LostBid":
        """Several searches for one job as one, with the first reason."""
        reasons = [reason for each in losses for reason in (each.reason, *each.others) if reason]
        reason = next((each.reason for each in losses if each.reason), None)
        others = [other for other in reasons if other is not reason]
        return cls(reason, [topic for each in losses for topic in each.topics], others)


class EvictionRules(Protocol):
    """What statements need of `eviction.evictor.Evictor`, which lies in a higher layer."""

    def search(
        self, goal: Callable[[], bool], tasks: Iterable[Task], transaction: Transaction, claimant: Job | None
    ) -> LostBid | None: ...

    def objection(
        self, transaction: Transaction, claimant: Job | None, placed: list[Task], search: object
    ) -> Reason | None: ...

    def evict(self, victims: list[Victim], cause: Cause, winner: Winner | None = None) -> None: ...


class MoveRules(Protocol):
    """What statements need of `eviction.moves.Mover`, which lies in a higher layer."""

    def move(self, transaction: Transaction, task: Task, to: BoolArray) -> dict[Task, Node] | Reason: ...

    def move_for(
        self, transaction: Transaction, job: Job, tasks: Iterable[Task], budget: Resources
    ) -> LostBid | None: ...

    def lost_work(self, victims: Iterable[Victim]) -> Resources: ...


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
    """Opens statements and commits them. Every placement and eviction of pods that an action decides passes here."""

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
        self._starts = starts
        self._claims = claims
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
        transaction = statement.transaction
        moved = transaction.moved()
        placed = [task for task, before in moved.items() if not before.state.present and task.state.stays]
        if any(task.job is not job for task in placed):
            misuse = f"a statement for {job.key} placed tasks of another job" if job else None
            raise PluginError(misuse or "a statement that placed tasks needs `commit`")
        if len(self._open) > 1:
            self._check_independent(statement)
        reason = self._objection(statement, job, placed) if job else None
        if transaction.victims and not reason:
            reason = self._evictor.objection(transaction, job, placed, search)
            if reason and job:
                self._turns.note_no_eviction(job, reason, ())
        if reason:
            transaction.rollback()
            return reason
        victims = transaction.victims_in_order() if transaction.victims else []
        if victims and not cause.message:
            message = f"evicted by the action {self._cluster.caller.name}{f' for {job.key}' if job else ''}"
            cause = cause._replace(message=message)
        records = self._hooks.faults.records
        recorded = len(records)
        try:
            if job and placed:
                self._start_or_claim(transaction, job, placed, victims, cause)
            else:
                transaction.keep()
                self._evictor.evict(victims, cause)
        except Exception:
            transaction.keep()
            pod_evictions.call_off(self._cluster, job, moved)
            del records[recorded:]
            raise
        return None

    def _check_independent(self, statement: Statement) -> None:
        """A statement must not be judged by another's changes, which may still be undone."""
        jobs = {task.job for task in statement.transaction.moved()}
        for other in self._open:
            if other is not statement and any(task.job in jobs for task in other.transaction.moved()):
                raise PluginError("another open statement has changed the same job; commit it or roll it back first")

    def _objection(self, statement: Statement, job: Job, placed: list[Task]) -> Reason | None:
        hooks = self._hooks
        if not placed:
            return Reason("nothing was placed", "NothingPlaced") if statement.transaction.victims else None
        if job.workload and not job.admitted:
            return Reason("its Workload is not admitted", "NotAdmitted")
        if not hooks.ready(job):
            return hooks.why_not_ready(job)
        if self._cluster.devices.own_requests and (reason := self._device_objection(job, placed)):
            return reason
        if hooks.faults.count_in_totals != statement.faults_before:
            if not job.setbacks:  # The fault may be about this very job, so the equivalent ones get their own try.
                job.try_alone()
                self._cluster.touch(job)
            return hooks.faults.last
        if hooks.of["job_pipelined"] and any(task.state is CLAIMED for task in placed):
            return hooks.ask.job_pipelined(job)  # type: ignore[no-any-return]
        return None

    def _device_objection(self, job: Job, placed: list[Task]) -> Reason | None:
        """A task has not got its devices, or their charges, which show only now, take its queue past a limit."""
        devices, queue = self._cluster.devices, job.volcano_queue
        charges = devices.charged_only_for(placed, queue) if queue else {}
        if (reason := devices.refusal(placed)) or not (queue and charges):
            return reason
        with Transaction(self._cluster) as transaction:
            for each in queue.path:
                transaction.count_as_allocated(each, {name: -amount for name, amount in charges.items()})
            return self._hooks.over_limit(job, charges)

    def _start_or_claim(
        self, transaction: Transaction, job: Job, placed: list[Task], victims: list[Victim], cause: Cause
    ) -> None:
        room_is_free = not (victims or job.claim) and all(task.state is BINDING for task in placed)
        if room_is_free and not self._claims.hindrance(job, placed):
            transaction.keep()
            self._starts.start(job, placed)
            return
        for task in placed:
            transaction.move(task, CLAIMED, task.node)
        transaction.keep()
        claim = self._claims.extend(job, cause.action, victims)
        self._evictor.evict(victims, cause, Winner(job, placed, claim))
        self._claims.record(job, placed, cause.action)
        self._starts.announce(job, placed)
        self._claims.try_to_start(job)
