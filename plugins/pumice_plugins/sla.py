"""The `sla` plugin: a longest waiting time for each job."""

import math

from msgspec import field

from pumice.api import PERMIT, Arguments, Duration, InputError, Job, Permit, Session, hookimpl, parse_duration

_ANNOTATIONS = ("volcano.sh/sla-waiting-time", "sla-waiting-time")


class Sla:
    """Serve first the job whose waiting time runs out first. Once it has run out, admit the job and reserve room for
    it.
    """

    treats_alike = True
    stable_job_order = True

    class Args(Arguments):
        waiting_time: Duration | None = field(name="sla-waiting-time", default=None)
        """For jobs whose PodGroup has no `volcano.sh/sla-waiting-time`."""

    def __init__(self, args: Args) -> None:
        self._default = args.waiting_time
        self._next_deadline = math.inf

    @hookimpl
    def session_open(self, session: Session) -> None:
        if session.now >= self._next_deadline:
            self._next_deadline = math.inf
            session.wake()

    @hookimpl
    def job_order(self, job: Job) -> float:
        wait = self.job_patience(job)
        return math.inf if wait is None else job.created + wait

    @hookimpl
    def job_patience(self, job: Job) -> float | None:
        for key in _ANNOTATIONS:
            if key in job.annotations:
                try:
                    wait = parse_duration(job.annotations[key])
                except InputError:
                    continue
                if wait > 0:
                    return wait
        return self._default or None

    @hookimpl
    def job_enqueueable(self, session: Session, job: Job) -> Permit | None:
        deadline = self.job_order(job)
        if session.now >= deadline:
            return PERMIT
        if deadline < self._next_deadline:
            self._next_deadline = deadline
            session.wake_at(deadline)
        return None

    @hookimpl
    def job_pipelined(self, session: Session, job: Job) -> Permit | None:
        return PERMIT if session.now >= self.job_order(job) else None
