"""Gangs that have pods on nodes, but fewer than their minimum. They are either half bound or broken.

A half-bound gang never ran, because only some of its binds went through. It is finished wherever there is room, or else
rolled back here. A broken gang started whole and lost a pod. It has work to lose, so `broken_gangs.py` decides on it.
"""

from collections.abc import Iterable

from pumice.eviction.evictor import Evictor
from pumice.hooks.dispatch import Hooks
from pumice.model.job import Job
from pumice.model.task import BINDING, CLAIMED
from pumice.model.timers import Timers
from pumice.model.victim import Victim, running_tasks
from pumice.session.clock import Clock
from pumice.session.eviction_terms import Cause

DEFAULT_PATIENCE = 60.0

_ROLLBACK = Cause("rollback", "the rest of its gang could not be started")


class PartialGangs:
    """Tells half-bound gangs from broken ones, and gives the former `patience` seconds to get their minimum."""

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
            if not (job.seated or job.started_whole or job in self._deadlines or job.has_losses):
                continue  # It has no pod on a node, and had none when it was last seen.
            self._note_progress(job)
            if self._is_half_bound(job):
                self.timers.set(job, self._deadlines.setdefault(job, now + self._patience))
            elif job.started_whole or not job.seated:
                self.timers.cancel(job)
                self._deadlines.pop(job, None)
        # A gang with another bind on its way is not half bound; if that one fails too, its deadline is still past.
        for job in filter(self._is_half_bound, self.timers.pop_due(now)):
            del self._deadlines[job]
            # No veto is asked: this undoes a start that never took place, and the pods can do no work.
            self._evictor.complete(Victim(job, running_tasks(job), whole=True), _ROLLBACK)

    def _note_progress(self, job: Job) -> None:
        """Record whether the pods that the job has on nodes started as a whole gang."""
        if not job.seated:
            if job.started_whole or job.has_losses:
                job.note_no_pod_runs()
        elif job.setbacks or job.has_losses or not job.started_whole:
            unsure = [task for task in job.tasks.values() if task.state is BINDING or task.state is CLAIMED]
            if job.is_whole(without=unsure) and len(unsure) < job.seated:
                job.note_whole(settled=not (job.pending or unsure))
            elif not (job.started_whole or unsure or job.problem or _shows_failed_start(job) or self._hooks.ready(job)):
                job.assume_started_whole()

    def _is_half_bound(self, job: Job) -> bool:
        if job.started_whole or not job.seated or job.claim or job.problem or not job.pending:
            return False
        return _shows_failed_start(job) and not job.is_whole() and not self._hooks.ready(job)


def _shows_failed_start(job: Job) -> bool:
    """Whether a bind was refused, or the job's PodGroup has never said that its minimum ran.

    Without a PodGroup, nothing tells a restarted scheduler whether a gang had been whole. It then counts as broken.
    """
    return bool(job.setbacks or (job.uid and not job.workload and not job.was_whole))
