"""Gangs of which only some binds went through. They are finished wherever there is room, or else rolled back.

A gang that once ran whole and then lost a pod is left alone: whether it can go on is for its controller to say.
"""

from collections.abc import Iterable

from pumice.eviction.evictor import Evictor
from pumice.hooks.dispatch import Hooks
from pumice.model.job import Job
from pumice.model.task import BINDING, CLAIMED
from pumice.model.timers import Timers
from pumice.model.victim import Victim, running_tasks
from pumice.session.clock import Clock
from pumice.session.statement import Cause

DEFAULT_PATIENCE = 60.0

_ROLLBACK = Cause("rollback", "the rest of its gang could not be started")


class PartialGangs:
    """Gives each half-bound gang `patience` seconds to get the rest of its minimum."""

    def __init__(self, hooks: Hooks, evictor: Evictor, clock: Clock, patience: float) -> None:
        self.timers: Timers[Job] = Timers()
        self._hooks = hooks
        self._evictor = evictor
        self._clock = clock
        self._patience = patience
        self._deadlines: dict[Job, float] = {}

    def review(self, changed: Iterable[Job]) -> None:
        now = self._clock.now
        for job in changed:
            if job.seated and (job.setbacks or not job.was_whole):
                unsure = [task for task in job.tasks.values() if task.state is BINDING or task.state is CLAIMED]
                if job.is_whole(without=unsure) and len(unsure) < job.seated:
                    job.note_whole(settled=not (job.pending or unsure))
            if self._is_partial(job):
                self.timers.set(job, self._deadlines.setdefault(job, now + self._patience))
            elif job.was_whole or not job.seated:
                self.timers.cancel(job)
                self._deadlines.pop(job, None)
        # A gang with another bind on its way is not partial; if that one fails too, its deadline is still past.
        for job in filter(self._is_partial, self.timers.pop_due(now)):
            del self._deadlines[job]
            # No veto is asked: this undoes a start that never took place, and the pods can do no work.
            self._evictor.complete(Victim(job, running_tasks(job), whole=True), _ROLLBACK)

    def _is_partial(self, job: Job) -> bool:
        if job.was_whole or not job.seated or job.claim or job.problem or not job.pending:
            return False
        # Without a PodGroup, nothing tells a restarted scheduler whether the gang had been whole.
        known = job.setbacks or (job.uid and not job.workload)
        return bool(known) and not job.is_whole() and not self._hooks.ready(job)
