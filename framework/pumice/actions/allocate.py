"""`allocate` and `backfill`: start what fits."""

from functools import partial
from typing import ClassVar

from msgspec import field

from pumice.actions.overbooking import Overbooking
from pumice.eviction import broken_gangs, partial_gangs
from pumice.hooks.conf import Arguments, BuiltIn, Duration
from pumice.hooks.dispatch import Hooks
from pumice.model.job import Job
from pumice.model.reasons import Reason
from pumice.model.records import OVERRUN, overrun_summary
from pumice.model.task import Task
from pumice.placement.placer import Placer
from pumice.session import pod_claims, reservations
from pumice.session.in_turn import InTurn
from pumice.session.session import Session
from pumice.session.turns import Turns


class Allocate(BuiltIn):
    """Give turns to the best job of the best queue: first its whole minimum, then one more pod at a time."""

    only_gives_turns = True

    class Args(Arguments):
        ignored: ClassVar[tuple[str, ...]] = ("predicateErrorCacheEnable",)
        gather_after: Duration = field(name="gatherAfter", default=Duration(reservations.DEFAULT_WAIT))
        """How long a gang that is first in its queue waits before room is reserved for it."""
        heal_within: Duration = field(name="healWithin", default=Duration(broken_gangs.DEFAULT_HEAL_WITHIN))
        """How long a broken gang keeps its other pods while a replacement has no place."""
        claim_timeout: Duration = field(name="claimTimeout", default=Duration(pod_claims.DEFAULT_TIMEOUT))
        """How long freed room is held for its claimant, beyond the victims' grace period."""
        rollback_after: Duration = field(name="rollbackAfter", default=Duration(partial_gangs.DEFAULT_PATIENCE))
        """How long a gang of which only some binds went through may try to finish, before those pods are deleted."""

    def __init__(
        self, args: Arguments, hooks: Hooks, placer: Placer, turns: Turns, in_turn: InTurn, overbooking: Overbooking
    ) -> None:
        self._overbooking = overbooking
        self._hooks = hooks
        self._placer = placer
        self._turns = turns
        self._in_turn = in_turn

    def takes(self, task: Task) -> bool:
        return bool(task.request)

    def run(self, session: Session) -> None:
        # Ordering a large job's pods anew for each of its turns would take quadratic time.
        surplus: dict[Job, list[list[Task]]] = {}
        for job in self._turns.waiting(self._wants):
            reason = self._turns.invalidity(job) or self._limit(job) or self._in_turn.share_refusal(job)
            if not reason:
                with session.statement() as statement:
                    steps = partial(self._steps, job, surplus)
                    reason = self._placer.place_next(statement.transaction, job, steps) or statement.commit(job)
            if reason:
                self._turns.refuse_room(job, reason)
        if self._in_turn.has_overruns(session.now):
            self._evict_overruns(session)

    def _evict_overruns(self, session: Session) -> None:
        """Start each gang that is kept from its reserved room only by backfilled pods that overran their estimates."""

        def overrunning(job: Job) -> list[Task]:
            return self._in_turn.overrunning(job, session.now)

        for job in self._turns.waiting(lambda job: self._wants(job) and bool(overrunning(job)), evicts=True):
            with session.statement() as statement:
                fits = partial(statement.would_fit, job)
                if not (self._turns.invalidity(job) or fits() or statement.evict_until(fits, overrunning(job), job)):
                    statement.place_job(job)
                    statement.commit(job, OVERRUN, overrun_summary(job.key))

    def _wants(self, job: Job) -> bool:
        return job.admitted and any(map(self.takes, job.pending))

    def _limit(self, job: Job) -> Reason | None:
        if job.workload:
            return None
        return self._hooks.ask.queue_overused(job.queue) or self._overbooking.refusal_to_start(job)

    def _steps(self, job: Job, surplus: dict[Job, list[list[Task]]]) -> list[list[Task]]:
        if not surplus.get(job):
            surplus[job] = job.steps(self._placer.in_order([task for task in job.pending if self.takes(task)]))
        return surplus[job]


class Backfill(Allocate):
    """Place the pods that request nothing."""

    class Args(Arguments):
        ignored: ClassVar[tuple[str, ...]] = ("predicateErrorCacheEnable",)

    def takes(self, task: Task) -> bool:
        return not task.request

    def _wants(self, job: Job) -> bool:
        # A gang whose minimum needs pods with requests has had its turn in `allocate`.
        if not super()._wants(job):
            return False
        free = [task for task in job.pending if not task.request]
        return len(free) == len(job.pending) or job.is_whole(adding=free)

    def _limit(self, job: Job) -> Reason | None:
        return None
