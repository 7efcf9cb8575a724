"""What a session has made final, until it ends and hands it to the engine."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from pumice.hooks.answers import Victim
from pumice.model.cluster import Eviction
from pumice.model.job import Claim, Job
from pumice.model.reasons import PLACEMENT, grew
from pumice.model.records import Claimed, Evicted, Placed, Withdrawn
from pumice.model.task import BINDING, CLAIMED, LEAVING, Task

if TYPE_CHECKING:
    from pumice.session.session import Session


def by_job(tasks: Iterable[Task]) -> dict[Job, list[Task]]:
    groups: dict[Job, list[Task]] = {}
    for task in tasks:
        if task.job:
            groups.setdefault(task.job, []).append(task)
    return groups


def _node_names(tasks: Iterable[Task]) -> dict[str, str]:
    return {task.key: task.node.name for task in tasks if task.node}


class Decisions:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._cluster = session._cluster
        self.fresh: dict[Task, str] = {}
        """Tasks to bind when the cycle ends, with their nodes. Until then another can take their place at no cost."""
        self.evicted = False
        self.commits = 0

    def commit(
        self, job: Job, placed: list[Task], evicted: list[Victim], action: str, message: str, plugin: str
    ) -> None:
        if not placed:
            return
        cluster, claims = self._cluster, self._session._claims
        at_once = not (evicted or job.claim) and all(task.state is BINDING for task in placed)
        if at_once and not claims.hindrance(job, placed):
            self.start(job, placed)
            return
        for task in placed:
            cluster.move(task, CLAIMED, task.node)
        claim = claims.extend(job, action, [task for victim in evicted for task in victim.tasks])
        self.evict(evicted, action, message, plugin, job, claim)
        self.claimed(job, placed, action)
        self._announce(job)
        claims.try_to_start(job)

    def claimed(self, job: Job, tasks: list[Task], action: str) -> None:
        self._session._records.append(Claimed(job.key, job.queue.name, action, _node_names(tasks)))

    def start(self, job: Job, tasks: list[Task]) -> None:
        now = self._session.now
        self._session._history.gained(job)
        for task in tasks:
            task.started_at = now
            self.fresh[task] = task.node.name if task.node else ""
        self._announce(job)

    def evict(
        self,
        victims: list[Victim],
        action: str,
        message: str,
        plugin: str,
        claimant: Job | None = None,
        claim: Claim | None = None,
    ) -> None:
        session, cluster = self._session, self._cluster
        for victim in victims:
            job, lost = victim.job, victim.tasks
            self.evicted = True
            self.commits += 1
            cluster.touch(job)
            winner = claimant.key if claimant else None
            if withdrawn := {task.key: self.fresh.pop(task) for task in lost if task in self.fresh}:
                session._records.append(Withdrawn(job.key, withdrawn, winner))
            for name in (*withdrawn.values(), *(task.node.name for task in lost if task.node)):
                cluster.note_freed(cluster.nodes.by_name[name])
            if not job.seated:
                job.waiting_since, job.was_whole = session.now, False
            leaving = [task for task in lost if task.state is LEAVING]
            session._history.lost(job, evicted=bool(leaving))
            for task in leaving:
                cluster.evictions[task.uid] = Eviction(task, action, message, claimant, claim)
            if leaving:
                pods = tuple(task.key for task in leaving)
                session._records.append(Evicted(job.key, job.queue.name, pods, action, winner, plugin, message))
                session._hooks.tell("tasks_evicted", job, leaving)

    def finish(self) -> list[Task]:
        """The tasks to bind."""
        session = self._session
        for job, tasks in by_job(self.fresh).items():
            session._records.append(Placed(job.key, job.queue.name, job.age(session.now), _node_names(tasks)))
            session._hooks.tell("tasks_placed", job, tasks)
        tasks, self.fresh, self.evicted = list(self.fresh), {}, False
        return tasks

    def _announce(self, job: Job) -> None:
        self.commits += 1
        self._cluster.touch(job)
        self._cluster.topics.update((PLACEMENT, grew(job.queue.name, job.priority)))
        if job.min_resources:
            self._cluster.note_admission(job)
