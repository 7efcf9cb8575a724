"""Convergence for the Volcano Queues that opt in: a lowered `capability` is restored after the grace period."""

from collections.abc import Iterator
from itertools import combinations, islice
from typing import TYPE_CHECKING

from pumice.admission.preemption import nobody
from pumice.eviction.solver import spare
from pumice.hooks.answers import Bid, Victim
from pumice.manifests.kinds import QUEUE
from pumice.manifests.kueue.names import CONVERGE
from pumice.model.cluster import EVERYTHING, FREED
from pumice.model.job import Job
from pumice.model.queue import Queue
from pumice.model.resources import EMPTY, Resources, describe
from pumice.model.task import BINDING, LEAVING, RUNNING, Task, TaskState
from pumice.model.values import format_duration
from pumice.session.statement import Statement

if TYPE_CHECKING:
    from pumice.session.session import Session

_ALARM = "capability", 0.0
_MINIMUMS_TRIED = 500
_ON_NEWS = -1.0
"""In place of a time: only a change could let it evict more."""


def _excess(queue: Queue) -> dict[str, int]:
    return {name: over for name, most in queue.capability.items() if (over := queue.allocated.get(name, 0) - most) > 0}


def _says(queue: Queue, word: str) -> bool:
    return queue.annotations.get(CONVERGE, "").strip().lower() == word


class CapabilityConvergence:
    def __init__(self, grace: float) -> None:
        self._grace = grace
        self._edits = -1
        self._opted_in: list[Queue] = []
        self._over: dict[Queue, tuple[float, Resources]] = {}
        """When each is next looked at for evictions, and its excess."""

    def run(self, session: "Session") -> None:
        cluster, now = session._cluster, session.now
        if self._edits != cluster.queue_edits:
            self._edits = cluster.queue_edits
            self._opted_in = [queue for queue in cluster.queues.values() if _says(queue, "true") and not queue.problem]
            self._opted_in.sort(key=lambda queue: -len(queue.path))
        if not (self._opted_in or self._over):
            return
        before, self._over, times = self._over, {}, []
        for queue in self._opted_in:
            if not (excess := _excess(queue)):
                continue
            due, was = before.get(queue, (now, EMPTY))
            if any(amount > was.get(name, 0) for name, amount in excess.items()):
                due = now + self._grace
                self._warn(session, queue, excess)
            if due <= now and (due != _ON_NEWS or cluster.cycle_topics & {EVERYTHING, FREED}):
                # What is protected for now is tried again when its veto says so, or when anything else changes.
                wait = _Restoration(session, queue).run()
                due = _ON_NEWS if wait is None else now + wait
            self._over[queue] = due, _excess(queue)
            times += [due] if due > now else []
        session._alarms.cancel(_ALARM)
        if times:
            session._alarms.set(_ALARM, min(times))

    def _warn(self, session: "Session", queue: Queue, excess: Resources) -> None:
        if obj := session.objects(QUEUE).get(queue.name):
            then = f"Unless that ends within {format_duration(self._grace)}, work will be evicted"
            session.warn(
                obj, "QuotaNotCovered", f"Queue {queue.name} uses {describe(excess)} above its capability. {then}"
            )


class _Restoration:
    def __init__(self, session: "Session", queue: Queue) -> None:
        self._session = session
        self._queue = queue
        self._bid = Bid("preempt", nobody(queue), EMPTY)
        self._bid.job.priority = 2**63
        self._states: dict[Task, TaskState] = {}
        self._wait: float | None = None

    def run(self) -> float | None:
        """Returns after how long a veto that was in the way ends."""
        queue, bid, excess = self._queue, self._bid, _excess(self._queue)
        with self._session.statement() as statement:

            def take(victim: Victim) -> None:
                self._move(statement, victim, LEAVING)

            def give_back(victim: Victim) -> None:
                self._move(statement, victim, None)

            for victim in self._units():
                take(victim)
            least, emptied = _excess(queue), [victim.job for victim in bid.victims if victim.whole]

            def restored() -> bool:
                gone = {victim.job for victim in bid.victims if victim.whole}
                return _excess(queue) == least and not any(job.seated for job in emptied if job in gone)

            by_job: dict[Job, list[Victim]] = {}
            for victim in bid.victims:
                by_job.setdefault(victim.job, []).append(victim)
            needed: list[Victim] = []
            # The highest priority gets back all that it can while the lower ones are still gone.
            for job, units in reversed(by_job.items()):
                units = spare(units, take, give_back, restored)
                if any(unit.whole for unit in units) and (singles := self._around_a_minimum(job, least)):
                    for unit in units:
                        give_back(unit)
                    for unit in singles:
                        take(unit)
                    units = spare(singles, take, give_back, restored)
                needed[:0] = units
            statement.rollback()
            for victim in needed:
                statement.evict(victim)
            statement.commit_evictions(
                "converge", f"queue {queue.name} uses {describe(excess)} above its capability", "capacity"
            )
        return self._wait if least else None

    def _around_a_minimum(self, job: Job, least: Resources) -> list[Victim]:
        """Of a job that is taken whole, all but some minimum that could stay; nothing if there is none."""
        lost = [task for victim in self._bid.victims if victim.job is job for task in victim.tasks]
        queue = self._queue
        room = {
            name: most + least.get(name, 0) - queue.allocated.get(name, 0) for name, most in queue.capability.items()
        }
        lost.sort(key=lambda task: [task.request.get(name, 0) for name in sorted(room, key=room.__getitem__)])
        for kept in islice(combinations(lost, max(job.min_member - job.members, 1)), _MINIMUMS_TRIED):
            fits = all(sum(task.request.get(name, 0) for task in kept) <= left for name, left in room.items())
            if fits and job.is_whole(adding=kept):
                return [Victim(job, (task,)) for task in lost if task not in kept]
        return []

    def _move(self, statement: Statement, victim: Victim, state: TaskState | None) -> None:
        (self._bid.victims.append if state else self._bid.victims.remove)(victim)
        for task in victim.tasks:
            statement._move(task, state or self._states[task], task.node)

    def _units(self) -> Iterator[Victim]:
        """The lowest priority first, then the youngest; of each job its surplus pods, then the rest as one."""
        queues = [queue for queue in self._queue.walk() if not (queue.problem or _says(queue, "false"))]
        jobs = [job for queue in queues for job in queue.all_jobs() if job.seated and not (job.problem or job.claim)]
        for job in sorted(jobs, key=lambda job: (job.priority, -(job.started_at or 0), job.key)):
            running = [task for task in job.tasks.values() if task.state in (BINDING, RUNNING)]
            self._states |= {task: task.state for task in running}
            running.sort(key=lambda task: (task.priority, -task.started_at, -task.rank))
            needed = False
            for task in running:
                if not _excess(self._queue):
                    return
                if not self._helps(task):
                    continue
                if not job.is_whole(without=(task,)) and job.is_whole():
                    needed = True
                elif self._allowed(victim := Victim(job, (task,))):
                    yield victim
            rest = tuple(task for task in running if task.state.stays)
            if needed and any(map(self._helps, rest)) and self._allowed(victim := Victim(job, rest, whole=True)):
                yield victim

    def _helps(self, task: Task) -> bool:
        return not task.request.keys().isdisjoint(_excess(self._queue))

    def _allowed(self, victim: Victim) -> bool:
        if not (victim.job.preemptable and all(task.preemptable for task in victim.tasks)):
            return False
        veto = self._session._hooks.veto(self._bid, victim)
        if veto and veto.retry_after is not None:
            self._wait = min(veto.retry_after, self._wait or veto.retry_after)
        return veto is None
