"""Gives turns to the waiting jobs, and takes note of why they got nothing."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from pumice.hooks.dispatch import PLACEMENT_FILTERS, Hooks
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.queue import ROOT
from pumice.model.reasons import ADMISSION, Reason, admission_in
from pumice.session.clock import Clock
from pumice.session.needs import Need, needs_of
from pumice.session.nominations import Nominations
from pumice.session.pending_jobs import EquivalenceClass, PendingJobs
from pumice.session.reservations import Reservations

_REPEAT_REASONS_AFTER = 30.0
_NO_ACTION = Reason(
    "no action in the conf places it; that takes `allocate`, or `backfill` if it requests nothing", "NoAction"
)


def queue_refusal(job: Job) -> Reason | None:
    """Why a job's Volcano queue starts nothing."""
    if job.workload:
        return None
    queue = job.queue
    if not queue.exists:
        return Reason(f"queue {queue.name} does not exist", "QueueNotFound")
    if queue.problem:
        return Reason(f"queue {queue.name} is invalid: {queue.problem}", "QueueInvalid")
    if not queue.open:
        return Reason(f"queue {queue.name} is closed", "QueueClosed")
    return None


class Turns:
    """The loop of every action: take a job from `waiting`, then either commit a statement for it or refuse it."""

    def __init__(
        self,
        cluster: Cluster,
        hooks: Hooks,
        pending: PendingJobs,
        reservations: Reservations,
        clock: Clock,
        nominations: Nominations,
    ) -> None:
        self._cluster = cluster
        self._hooks = hooks
        self._pending = pending
        self._reservations = reservations
        self._clock = clock
        self._nominations = nominations

    def waiting(self, wanted: Callable[[Job], bool], *, overtake: bool = False) -> Iterator[Job]:
        """The jobs that are worth a try, the best first. Unless it may `overtake`, each sees the reserved room."""
        reservations, pending, faults = self._reservations, self._pending, self._hooks.faults
        if not (pending.awake or pending.changed):
            return
        try:
            for job in pending.turns(wanted, reservations.__bool__):
                faults.job_in_turn = job
                if reservations:
                    reservations.apply_against(None if overtake else job)
                pause = job.paused_until - self._clock.now
                # A gang that is half bound must not lose the rest of its room by pausing.
                if pause > 0 and (job.was_whole or not job.seated or job.is_whole()):
                    self.refuse(job, Reason(f"{job.setback}; it will try again", "BackOff", retry_after=pause))
                else:
                    with self._nominations.passed_by(job):
                        yield job
        finally:
            faults.job_in_turn = None
            reservations.apply_against(None)

    def waiting_and_valid(self, wanted: Callable[[Job], bool], *, overtake: bool) -> Iterator[Job]:
        """`waiting`, but the admitted jobs that are invalid are refused in place of getting a turn."""
        for job in self.waiting(wanted, overtake=overtake):
            if job.admitted and (reason := self.invalidity(job)):
                self.refuse(job, reason)
            else:
                yield job

    def invalidity(self, job: Job) -> Reason | None:
        """Why an admitted job may neither place nor evict: its queue, or `job_valid`."""
        return queue_refusal(job) or self._hooks.ask.job_valid(job)

    def refuse(self, job: Job, reason: Reason) -> None:
        """Say why a job, and every job that is equivalent to it, gets nothing more in this action."""
        if (
            self._reservations
            and self._reservations.is_about_room(reason)
            and (ahead := self._reservations.in_the_way())
        ):
            message = f"{reason.message}; room is being gathered for {ahead[0].key}, which has waited longer"
            reason = replace(reason, message=message, jobs=(*reason.jobs, ahead[0].key))
        job.verdict.set_reason(reason)
        self.end_turns(job, reason)

    def refuse_room(self, job: Job, reason: Reason) -> None:
        """`refuse`, for a job that may by now deserve a reservation, or turn out unable ever to start."""
        self.refuse(job, reason)
        hopeless = not (job.seated and job.is_whole()) and self._reservations.consider(job, reason)
        alike = self._pending.class_of(job)
        if alike and hopeless:
            for topic in self._hooks.watching(PLACEMENT_FILTERS):
                self._pending.listen(alike, topic)
        if alike and hopeless != job.verdict.hopeless:
            job.verdict.set_hopeless(hopeless)
            for member in alike.members:
                self._cluster.announce(member.job)
            self._cluster.note_admission(job)

    def refuse_eviction(self, job: Job, reason: Reason | None, topics: Iterable[str]) -> None:
        """Say why the running action evicts nobody for a job. Why the job waits stays as it is."""
        job.verdict.set_eviction_reason(self._cluster.caller.name, reason)
        self.end_turns(job, reason, topics)

    def note_no_eviction(self, job: Job, reason: Reason | None, topics: Iterable[str]) -> None:
        """As `refuse_eviction`, but the action may go on trying other ways for the job."""
        job.verdict.set_eviction_reason(self._cluster.caller.name, reason)
        if alike := self._pending.class_of(job):
            self._wake_when_lifted(alike, None, reason, topics)

    def end_turns(self, job: Job, reason: Reason | None, topics: Iterable[str] = ()) -> None:
        """Put the job's class to sleep until the reason may be lifted, or one of the topics comes up."""
        alike = self._pending.class_of(job)
        if alike and not (job in self._pending.changed and len(alike.members) > 1):
            alike.refused = True
            self._wake_when_lifted(alike, needs_of(job, reason) if reason else None, reason, topics)

    def _wake_when_lifted(
        self, alike: EquivalenceClass, needs: list[Need] | None, reason: Reason | None, topics: Iterable[str]
    ) -> None:
        pending = self._pending
        alike.needs = None if needs is None or alike.needs is None else alike.needs + needs
        for topic in topics:
            pending.listen(alike, topic)
        if reason is None:
            return
        for topic in self._hooks.watch_topics(reason):
            pending.listen(alike, topic)
        if reason.until:
            pending.listen(alike, reason.until)
        if reason.until == ADMISSION:
            pending.listen(alike, admission_in(reason.queue or ROOT))
        if reason.retry_after is not None:
            pending.timers.set(alike, self._clock.later(reason.retry_after))

    def announce_reasons(self, *, complete: bool) -> None:
        """Have status rewritten for new causes at once, but for new numbers only now and then.

        `complete` says that every action has run, so that a job without a reason was wanted by none of them.
        """
        late, now = set(self._pending.late), self._clock.now
        for alike in self._pending.awake:
            if alike.verdict.reason is None and complete and alike not in late:
                alike.verdict.set_reason(_NO_ACTION)
            reason = alike.verdict.reason
            cause = reason and reason.cause
            announced, when = alike.announced
            if cause != announced or now - when >= _REPEAT_REASONS_AFTER or len(alike.members) == 1:
                alike.announced = cause, now
                for member in alike.members:
                    self._cluster.announce(member.job)
                first = alike.members[0].job
                if cause != announced and first.min_resources and first.admitted:
                    self._cluster.note_admission(first)
