"""Claims: room that a job holds until the pods in its way have gone.

Claimed tasks count on their nodes and in their queues like running ones, so nothing of Pumice's can take the room.
Each session starts the claims that it can and drops those that can no longer be served.
"""

from typing import TYPE_CHECKING

import numpy as np

from pumice.model.arrays import Nodes
from pumice.model.cluster import EVERYTHING, FREED
from pumice.model.job import Claim, Job
from pumice.model.node import IntArray, Node, NodeTable
from pumice.model.reasons import DEPARTURE, INTRUSION, Reason
from pumice.model.records import ClaimDropped
from pumice.model.resources import PODS
from pumice.model.task import BINDING, CLAIMED, LEAVING, PENDING, RUNNING, Task

if TYPE_CHECKING:
    from pumice.session.session import Session

DEFAULT_TIMEOUT = 600.0


class Claims:
    def __init__(self, session: "Session", timeout: float) -> None:
        self._session = session
        self._cluster = session._cluster
        self._timeout = timeout
        self.holders: dict[Job, None] = {}

    def extend(self, job: Job, action: str, victims: list[Task]) -> Claim:
        now = self._session.now
        claim = job.claim = job.claim or Claim(action, now + self._timeout)
        leaving = [task for task in victims if task.state is LEAVING and task.job]
        if leaving:
            claim.action = action
            claim.victims.update({task.uid: task.job.key for task in leaving if task.job})
            claim.expires = max(claim.expires, now + self._timeout + max(task.grace_period for task in leaving))
        claim.recorded, claim.basis = False, None
        self.holders[job] = None
        return claim

    def hindrance(self, job: Job, tasks: list[Task]) -> Reason | None:
        """What keeps tasks from binding although their nodes have room."""
        hooks = self._session._hooks
        if self._cluster.evictions:
            # An eviction can be refused, so the quota that it frees is not spent until it is confirmed.
            family = job.queue.path[:-1] or job.queue.path
            for eviction in self._cluster.evictions.values():
                victim = eviction.task.job
                if eviction.claimant is job or (victim and family[-1] in victim.queue.path):
                    return Reason("waiting for evictions to be confirmed", "WaitingForVictims")
        if hooks.of["before_bind"]:
            answers = [hooks.first("before_bind", task, task.node) for task in tasks]
            return min(filter(None, answers), key=lambda answer: not answer.permanent, default=None)
        return None

    def review(self, topics: set[str], touched: set[Job]) -> None:
        news = not topics.isdisjoint((EVERYTHING, FREED, INTRUSION, DEPARTURE))
        for job in list(self.holders):
            claim = job.claim
            if claim is None:
                del self.holders[job]
            elif self._session.now >= claim.expires:
                self.drop(job, "its claim expired")
            elif job.problem or not self._cluster.is_attached(job) or not job.admitted:
                self.drop(job, None)
            elif (news or job in touched) and (self._needs_a_look(job, claim) or not self.try_to_start(job)):
                self._verify(job)

    def _needs_a_look(self, job: Job, claim: Claim) -> bool:
        """Trying a large gang's seats is slow, so first ask the sums whether they were lost, or could be bettered."""
        table, seats = self._cluster.nodes, _seats(job)
        basis = len(seats), job.members, job.min_member, table.spec_clock, self._cluster.queue_edits
        changed, claim.basis = claim.basis not in (None, basis), basis
        if changed or not seats:
            return True
        rows = [node.row for node in seats.values()]
        if any((table.free[name][rows] < 0).any() for name in {PODS}.union(*(task.request for task in seats))):
            return True
        arrived = all(table.has_arrived(task.request, node) for task, node in seats.items())
        return not arrived and self._session._placer.adds_up(list(seats), None, _OpenNow(table, seats))

    def try_to_start(self, job: Job) -> bool:
        """Bind the claimed tasks whose room is free by now, if they are enough for the gang.

        Returns False if all of the room is there and it still could not start.
        """
        session, table = self._session, self._cluster.nodes
        seats = _seats(job)
        reason = self.hindrance(job, list(seats))
        clear = [] if reason else [task for task, node in seats.items() if table.has_arrived(task.request, node)]
        could_suffice = job.is_whole(without=list(seats.keys() - clear)) or not job.is_whole()
        if clear and could_suffice:
            with session.statement() as statement:
                for task in seats:
                    statement._move(task, PENDING, None)
                session._placer.seat_again(statement, {task: seats[task] for task in clear}, only_now=True)
                for task in job.stragglers(task for task in clear if task.state is BINDING):
                    statement._move(task, PENDING, None)
                started = [task for task in clear if task.state is BINDING]
                if started and session._hooks.ready(job):
                    for task in seats:
                        if task.state is PENDING:
                            statement._move(task, CLAIMED, seats[task])
                    statement._keep()
                    self._started(job, started, all_of_them=len(started) == len(seats))
        if job.claim:
            waiting = Reason("its room is held while terminating pods leave", "WaitingForVictims")
            session._refuse_claimant(job, reason or waiting)
        return not job.claim or (len(clear) < len(seats) and not (reason and reason.permanent))

    def drop(self, job: Job, why: str | None) -> None:
        """Give the room up. With `why` it is a setback, and the job pauses before it plans again."""
        cluster, claim = self._cluster, job.claim
        for task in _seats(job):
            cluster.move(task, PENDING, None)
        doomed = [eviction for eviction in cluster.evictions.values() if eviction.claim is claim]
        for eviction in doomed:
            # A gang that has begun to lose its pods must lose the rest; all other victims are let off.
            victim = eviction.task.job
            begun = victim and any(t.state is LEAVING and t.uid not in cluster.evictions for t in victim.tasks.values())
            eviction.claim = None
            if not (begun or eviction.sent):
                del cluster.evictions[eviction.task.uid]
                cluster.move(eviction.task, RUNNING, eviction.task.node)
                if victim:
                    cluster.touch(victim)
        job.claim = None
        del self.holders[job]
        self._session._records.append(ClaimDropped(job.key, why or "it no longer wants the room"))
        if why:
            job.set_back(why, self._session.now)
        cluster.touch(job)
        cluster.wake()

    def _verify(self, job: Job) -> None:
        """Keep the claim if its seats still hold, move it if others do, and start it if it can start."""
        session = self._session
        seats = _seats(job)
        if not seats:
            self.drop(job, None)
            return
        with session.statement() as statement:
            for task in seats:
                statement._move(task, PENDING, None)
            mark = statement.mark()
            allowed = job.queue.open and session._placer.barred(list(seats)) is None
            holds = allowed and session._placer.seat_again(statement, seats)
            if allowed and (not holds or any(task.state is CLAIMED for task in seats)):
                statement.rollback(mark)
                moved = session._placer.seat(statement, job, list(seats), None) is None
                # Other seats are better only if they are free already; evictions were made for these.
                if moved and (not holds or all(task.state is BINDING for task in seats)):
                    holds = True
                    for task in seats:
                        statement._move(task, CLAIMED, task.node)
                    statement._keep()
                    if job.claim and seats != _seats(job):
                        job.claim.recorded = False
                        session._decisions.claimed(job, list(seats), job.claim.action)
                        self._cluster.touch(job)
                        self._cluster.wake()
        if not holds:
            self.drop(job, "the room that it had claimed was lost")
        elif not session._hooks.ready(job):
            self.drop(job, None)
        else:
            self.try_to_start(job)

    def _started(self, job: Job, tasks: list[Task], all_of_them: bool) -> None:
        if all_of_them:
            job.claim = None
            del self.holders[job]
        self._session._decisions.start(job, tasks)


class _OpenNow(Nodes):
    """The room that a claimant could bind to at this moment, if it gave up its seats."""

    def __init__(self, table: NodeTable, seats: dict[Task, Node]) -> None:
        super().__init__(table)
        self._seats = seats

    def free(self, resource: str) -> IntArray:
        free = self._table.free[resource].copy()
        for task, node in self._seats.items():
            free[node.row] += 1 if resource == PODS else task.request.get(resource, 0)
        return np.minimum(free, self._table.idle(resource))


def _seats(job: Job) -> dict[Task, Node]:
    return {task: task.node for task in job.tasks.values() if task.state is CLAIMED and task.node}
