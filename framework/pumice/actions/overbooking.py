"""Lets a job be admitted to quota that is promised to jobs which only wait, so that they keep no room idle.

More can then be promised than a queue has. So before a job's first pod starts, its `minResources` are compared once
more with what is left beside the jobs that run by then. Otherwise Spark drivers could fill their queue.
"""

from dataclasses import replace
from functools import partial

from pumice.eviction.look_ahead import LookAhead
from pumice.hooks.dispatch import Hooks
from pumice.model.arrays import slots_in
from pumice.model.cluster import Cluster
from pumice.model.expected_ends import expected_duration
from pumice.model.job import Job
from pumice.model.node import IntArray
from pumice.model.promises import Stage, promised_to
from pumice.model.queue import ROOT
from pumice.model.reasons import ADMISSION, Reason, admission_in
from pumice.model.resources import Resources, total_of
from pumice.model.transaction import Transaction
from pumice.placement.placer import Placer
from pumice.session.clock import Clock
from pumice.session.in_turn import InTurn
from pumice.session.lines import EquivalenceClass
from pumice.session.pending_jobs import PendingJobs
from pumice.session.turns import Turns

_PODS_ARRIVE_WITHIN = 60.0
"""Seconds for which a job that lacks pods is taken to be about to start, once it is in another's way."""
_NEXT_CYCLE = "admitted jobs have had their turns"
"""The topic of the jobs that have seen idle room, which an admitted job may yet take."""


class Overbooking:
    """The second look that `enqueue` takes at a job that it refuses, and the last that `allocate` takes at any."""

    def __init__(
        self,
        cluster: Cluster,
        hooks: Hooks,
        placer: Placer,
        pending: PendingJobs,
        turns: Turns,
        in_turn: InTurn,
        look_ahead: LookAhead,
        clock: Clock,
    ) -> None:
        self._cluster = cluster
        self._promises = cluster.promises
        self._hooks = hooks
        self._placer = placer
        self._pending = pending
        self._turns = turns
        self._in_turn = in_turn
        self._look_ahead = look_ahead
        self._clock = clock
        self._is_in_use = False
        """False in a conf without `enqueue`, where `minResources` limit nothing."""
        self._saw_room: set[EquivalenceClass | None] = set()
        """The classes that found idle room when they were last looked at, in an earlier cycle."""
        self._see_room: set[EquivalenceClass | None] = set()
        self._looked_at: set[EquivalenceClass | None] = set()
        self._pods_due: dict[Job, float] = {}
        self._has_looked_at_pods = False

    def begin_admission(self) -> None:
        self._is_in_use, self._has_looked_at_pods = True, False
        # A plugin may put a job off for a cycle. Were its room forgotten meanwhile, the two would take turns for ever.
        unanswered = {alike for alike in self._saw_room - self._looked_at if alike and alike.members}
        self._saw_room, self._see_room, self._looked_at = self._see_room | unanswered, set(), set()

    def refusal_to_admit(self, job: Job, reason: Reason) -> Reason | None:
        """What to tell a job that `job_enqueueable` has refused for this reason; None if it could start at once."""
        self._looked_at.add(alike := self._pending.class_of(job))
        is_promised = any(self._promises.promised(self._cluster.root).values())
        if not (is_promised and (job.pending or job.declaration.owner)):  # No other job would get pods by admission.
            return reason
        self._note_overdue_pods()
        with Transaction(self._cluster) as transaction:
            transaction.count_promises_from(Stage.RUNNING)
            if limit := self._hooks.ask.job_enqueueable(job):
                self._turns.end_turns(job, limit)
                return reason
            transaction.count_promises_from(Stage.STARTING)
            obstacle = self._obstacle(job, transaction)
        if obstacle is None and alike in self._saw_room:
            if alike:
                alike.refused = False  # By the look-ahead for evictions.
            return None
        if obstacle is None:
            self._see_room.add(alike)
            self._cluster.wake(_NEXT_CYCLE)
            self._turns.end_turns(job, reason, [_NEXT_CYCLE])
            return reason
        self._turns.end_turns(job, reason)
        self._turns.end_turns(job, replace(obstacle, retry_after=self._time_until_overdue() or obstacle.retry_after))
        self._turns.end_turns(job, None, [admission_in(ROOT)])
        return obstacle if self._in_turn.in_the_way(job, obstacle) else reason

    def refusal_to_start(self, job: Job) -> Reason | None:
        """Why an admitted job may not start: running jobs need the rest of their `minResources`."""
        if job.seated or not (job.min_resources and self._is_in_use):
            return None
        if not (any(self._promises.promised(self._cluster.root, Stage.RUNNING).values()) and promised_to(job)):
            return None
        with Transaction(self._cluster) as transaction:
            transaction.count_promises_from(Stage.RUNNING)
            reason: Reason | None = self._hooks.ask.job_enqueueable(job)
            if not (reason and (queue := self._cluster.queues.get(reason.queue or ""))) or reason.permanent:
                return None
            is_for_running_jobs = any(map(self._promises.promised(queue).get, reason.resources))
        if not is_for_running_jobs or self._look_ahead.could_start_by_evicting(job):
            return None
        return replace(reason, until=ADMISSION)

    def _obstacle(self, job: Job, transaction: Transaction) -> Reason | None:
        """Why the job would not start if it were admitted. It leaves the reservations in the model that bind it."""
        now, in_turn, ask = self._clock.now, self._in_turn, self._hooks.ask
        in_turn.apply_against(job, partial(expected_duration, job, now), to_start=True)
        for each in in_turn.applied:
            # A reservation is for pods that exist. A driver's has to keep what is promised to its executors too.
            asked = each.plan.request
            rest = {name: n - asked.get(name, 0) for name, n in promised_to(each.job).items() if n > asked.get(name, 0)}
            for queue in each.job.queue.path if rest else ():
                transaction.hold_quota(queue, rest)
        if reason := ask.job_enqueueable(job) or in_turn.share_refusal(job) or self._lack_of_nodes(job):
            return reason
        in_turn.note_admission(job, ask.job_enqueueable)
        return None

    def _lack_of_nodes(self, job: Job) -> Reason | None:
        """It goes by the job's pods if they exist, and otherwise by its `minResources`."""
        if job.pending and job.is_whole(adding=list(job.pending)):
            with Transaction(self._cluster) as transaction:
                if reason := self._placer.place_next(transaction, job):
                    return reason
                request: Resources = total_of(task.request for task in transaction.moved())
        else:
            request = job.min_resources
            if job.min_member and list(job.min_roles.values()) == [job.min_member]:  # Its pods will be alike.
                each = {name: part for name, amount in request.items() if (part := amount // job.min_member)}
                if slots_in(self._idle, each).sum() < job.min_member:
                    return _no_room(tuple(each))
        taken = self._promises.promised(self._cluster.root)
        lacking = [name for name, n in request.items() if n and self._idle(name).sum() - taken.get(name, 0) < n]
        return _no_room(tuple(lacking)) if lacking else None

    def _idle(self, resource: str) -> IntArray:
        table = self._cluster.nodes
        return table.free[resource][table.usable].clip(0)

    def _note_overdue_pods(self) -> None:
        """Once in a cycle, count the jobs as waiting that have been starting for too long."""
        if self._has_looked_at_pods:
            return
        now, due = self._clock.now, self._pods_due
        self._has_looked_at_pods = True
        self._pods_due = {job: time for job, time in due.items() if not job.seated and self._cluster.is_attached(job)}
        for job in self._promises.starting():
            if self._pods_due.setdefault(job, now + _PODS_ARRIVE_WITHIN) <= now:
                self._promises.note_overdue(job)

    def _time_until_overdue(self) -> float | None:
        root, promised = self._cluster.root, self._promises.promised
        running = promised(root, Stage.RUNNING)
        any_starts = any(amount > running.get(name, 0) for name, amount in promised(root, Stage.STARTING).items())
        return _PODS_ARRIVE_WITHIN if any_starts else None


def _no_room(resources: tuple[str, ...]) -> Reason:
    return Reason("the nodes lack idle room for its minResources", "NoRoom", resources=resources)
