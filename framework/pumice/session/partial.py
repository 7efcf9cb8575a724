"""Gangs of which only some binds went through. They are finished wherever there is room, or else rolled back.

A gang that once ran whole and then lost a pod is left alone: whether it can go on is for its controller to say.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from pumice.hooks.answers import Victim
from pumice.model.job import Job
from pumice.model.task import BINDING, CLAIMED
from pumice.model.timers import Timers

if TYPE_CHECKING:
    from pumice.session.session import Session

DEFAULT_PATIENCE = 60.0


class PartialGangs:
    def __init__(self, session: "Session", patience: float) -> None:
        self.timers: Timers[Job] = Timers()
        self._deadlines: dict[Job, float] = {}
        self._session = session
        self._patience = patience

    def review(self, changed: Iterable[Job]) -> None:
        session = self._session
        for job in changed:
            if job.seated and (job.setbacks or not job.was_whole):
                unsure = [task for task in job.tasks.values() if task.state is BINDING or task.state is CLAIMED]
                if job.is_whole(without=unsure) and len(unsure) < job.seated:
                    job.was_whole = True
                    job.setbacks = job.setbacks if job.pending or unsure else 0
            if self._is_partial(job):
                self.timers.set(job, self._deadlines.setdefault(job, session.now + self._patience))
            elif job.was_whole or not job.seated:
                self.timers.cancel(job)
                self._deadlines.pop(job, None)
        # A gang with another bind on its way is not partial; if that one fails too, its deadline is still past.
        for job in filter(self._is_partial, self.timers.pop_due(session.now)):
            del self._deadlines[job]
            with session.statement() as statement:
                statement.evict(Victim(job, tuple(task for task in job.tasks.values() if task.state.stays), whole=True))
                statement.commit_evictions("rollback", "the rest of its gang could not be started")

    def _is_partial(self, job: Job) -> bool:
        if job.was_whole or not job.seated or job.claim or job.problem or not job.pending:
            return False
        # Without a PodGroup, nothing tells a restarted scheduler whether the gang had been whole.
        known = job.setbacks or (job.uid and not job.workload)
        return bool(known) and not job.is_whole() and not self._session._hooks.ready(job)
