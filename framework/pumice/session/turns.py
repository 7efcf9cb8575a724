"""Gives turns to the waiting jobs, and takes note of why they got nothing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from pumice.hooks.dispatch import PLACEMENT_FILTERS, Hooks
from pumice.model.changes import FREED
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.queue import ROOT
from pumice.model.reasons import ADMISSION, Reason, admission_in
from pumice.model.resources import Resources
from pumice.reservations.reservation import GangReservation
from pumice.session.barriers import behind
from pumice.session.clock import Clock
from pumice.session.follower_places import FollowerPlaces
from pumice.session.holders import Holders
from pumice.session.hopeless import HopelessJobs
from pumice.session.in_turn import InTurn
from pumice.session.lines import EquivalenceClass
from pumice.session.needs import SHARE_USED, Need, QuotaNeed, Room, finds_nobody, needs_of
from pumice.session.nominations import Nominations
from pumice.session.passing import next_request, passes_only_by_share
from pumice.session.pending_jobs import PendingJobs
from pumice.session.reservations import Reservations, reserved_quota_of
from pumice.session.turn_sequence import TurnSequence

_REPEAT_REASONS_AFTER = 30.0
_NO_ACTION = Reason(
    "no action in the conf places it; that takes `allocate`, or `backfill` if it requests nothing", "NoAction"
)


def queue_refusal(job: Job) -> Reason | None:
    """Why a job's Volcano queue starts nothing."""
    if (queue := job.volcano_queue) is None:
        return None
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
        hopeless: HopelessJobs,
        holders: Holders,
        reservations: Reservations,
        in_turn: InTurn,
        clock: Clock,
        nominations: Nominations,
        followers: FollowerPlaces,
    ) -> None:
        self._cluster = cluster
        self._hooks = hooks
        self._pending = pending
        self._hopeless = hopeless
        self._holders = holders
        self._reservations = reservations
        self._in_turn = in_turn
        self._clock = clock
        self._nominations = nominations
        self._followers = followers
        self._sequence: TurnSequence | None = None
        self.unfinished: Job | None = None
        """The job whose turn has begun and not ended. After an exception, it is the one that caused it."""

    def waiting(
        self, wanted: Callable[[Job], bool], *, overtake: bool = False, evicts: bool = False, admits: bool = False
    ) -> Iterator[Job]:
        """The jobs that are worth a try, the best first. Unless it may `overtake`, each sees the reserved room."""
        pending, in_turn, faults, now = self._pending, self._in_turn, self._hooks.faults, self._clock.now
        pending.reclassify()
        bidders = pending.bidders.take(self._cluster.caller.name)
        if not (pending.sleepers or pending.awake or bidders) or (admits and not pending.any_waits_for_admission()):
            return
        reservations, failures = self._reservations, self._cluster.failures
        in_turn.begin(evicts=evicts)
        self._sequence = TurnSequence(self._cluster, self._hooks, pending, reservations, in_turn, wanted, now)
        try:
            for member in self._sequence.members(bidders, overtake=overtake, admits=admits):
                job = member.job
                if failures.pauses and (failure := failures.refusal(self._cluster.caller.name, job.key)):
                    self._sit_out(job, failure, evicts=evicts)
                    continue
                faults.job_in_turn = self.unfinished = job
                self._followers.hold_against(job)
                if (reservations.of or reservations.of_workloads) and not overtake:
                    in_turn.apply_against(job, partial(member.expected_duration, now))
                pause = job.paused_until - now
                # A gang that is half bound must not lose the rest of its room by pausing.
                if pause > 0 and (job.was_whole or not job.seated or job.is_whole()):
                    self.refuse(job, Reason(f"{job.setback}; it will try again", "BackOff", retry_after=pause))
                elif self._cluster.nodes.nominees:
                    with self._nominations.passed_by(job):
                        yield job
                else:
                    yield job
                self.unfinished = None
        finally:
            faults.job_in_turn = self._sequence = None
            in_turn.end()
            self._followers.end()

    def _sit_out(self, job: Job, failure: Reason, *, evicts: bool) -> None:
        """Refuse a job whose last turn in this action raised an exception.

        If that was only a try at evicting, it can still start on room that comes free, and so keeps its reservation.
        """
        if not (evicts and job.verdict.reason):
            job.verdict.set_reason(failure)
        if evicts:
            self.refuse_eviction(job, failure, ())
        else:
            self.end_turns(job, failure)
            self._reservations.pause(job, self._clock.later(failure.retry_after or 0.0))

    def unadmitted(self) -> Iterator[Job]:
        """`waiting`, for the jobs that are still to be admitted."""
        return self.waiting(lambda job: not job.admitted, admits=True)

    def waiting_and_valid(self, wanted: Callable[[Job], bool], *, overtake: bool) -> Iterator[Job]:
        """`waiting`, but the admitted jobs that are invalid are refused in place of getting a turn."""
        for job in self.waiting(wanted, overtake=overtake, evicts=True):
            if job.admitted and (reason := self.invalidity(job)):
                self.refuse(job, reason)
            else:
                yield job

    def invalidity(self, job: Job) -> Reason | None:
        """Why an admitted job may neither place nor evict: its queue, or `job_valid`."""
        return queue_refusal(job) or self._hooks.ask.job_valid(job)

    def refuse(self, job: Job, reason: Reason) -> None:
        """Say why a job, and every job that is equivalent to it, gets nothing more in this action."""
        is_about_room = self._in_turn.applied and self._hopeless.is_about_room(reason)
        ahead = self._in_turn.in_the_way(job, reason) if is_about_room else []
        if ahead:
            reason = behind(reason, ahead[0], self._clock.now)
        elif (leading := next(iter(self._followers.applied), None)) and self._hopeless.is_about_room(reason):
            message = f"{reason.message}; room is held for the pods that {leading.key} is about to make"
            reason = replace(reason, message=message, jobs=(*reason.jobs, leading.key))
        elif self._cluster.move_holds and (moving := self._moving_in_the_way_of(reason)):
            message = f"{reason.message}; room is held for {moving}, which is being moved"
            reason = replace(reason, message=message, jobs=(*reason.jobs, moving))
        job.verdict.set_reason(reason)
        alike = self._pending.class_of(job)
        if alike and self._leave_to_barriers(alike, job, reason, ahead):
            self._try_shorter(alike, ahead)
            return
        self.end_turns(job, reason)
        if ahead and alike and alike.refused:
            self._wait_behind(alike, job, reason, ahead)
            self._try_shorter(alike, ahead)

    def _moving_in_the_way_of(self, reason: Reason) -> str | None:
        """The key of a moved job whose held place may be the cause of a refusal."""
        holds = self._cluster.move_holds if self._hopeless.is_about_room(reason) else ()
        return next((hold.job for hold in holds if hold.is_in_the_way_of(reason)), None)

    def _leave_to_barriers(
        self, alike: EquivalenceClass, job: Job, reason: Reason, ahead: list[GangReservation]
    ) -> bool:
        """Put the class to sleep with needs that leave reservations out, if sums tell when those let it start."""
        is_for_idle_room = self._sequence and not self._in_turn.evicts and reason.until != ADMISSION
        if not is_for_idle_room or job in self._pending.changed or not passes_only_by_share(job):
            return False
        needs, rows = None, set[int]()
        if reason.code != SHARE_USED:
            if not (own := needs_of(job, reason)):
                return False
            needs = [need.beside(need.queue.held) if isinstance(need, QuotaNeed) else need for need in own]
            if ahead and reason.queue is None:
                rows.update(*(each.plan.withheld for each in ahead))
                compared = frozenset(rows).union(alike.line.kept_rows or ())
                if Room(self._cluster.nodes.free.arrays, compared).meets(needs):
                    return False  # It is a filter, or the size of the gang.
        alike.refused = True
        self._wake_when_lifted(alike, needs, reason, (), next_request(job))
        if ahead:
            self._pending.note_kept_out(alike.line, [alike], rows)
        return True

    def _wait_behind(self, alike: EquivalenceClass, job: Job, reason: Reason, ahead: list[GangReservation]) -> None:
        """Have a class that reservations keep out tried again when it may pass them, or they hold less quota."""
        self._pending.wake_within_share(alike, self._in_turn.needs_to_pass(job), self._in_turn.topics_to_pass(job))
        for each in ahead if reason.queue else ():
            self._pending.listen(alike, reserved_quota_of(each.job))

    def _try_shorter(self, alike: EquivalenceClass, ahead: list[GangReservation]) -> None:
        seconds = max([each.plan.start for each in ahead], default=0.0) - self._clock.now
        if self._sequence and seconds > 0 and len(alike.members) > 1:
            self._sequence.try_shorter(alike, seconds)

    def refuse_room(self, job: Job, reason: Reason) -> None:
        """`refuse`, for a job that may by now deserve a reservation, or turn out unable ever to start."""
        self.refuse(job, reason)
        if (alike := self._pending.class_of(job)) is None:
            return
        runs = job.seated and job.is_whole()
        hopeless = not runs and self._hopeless.is_hopeless(job, alike, reason)
        lacks_room = not (hopeless or reason.permanent) and self._hopeless.is_about_room(reason)
        holder = self._holders.by_line.get(alike.line)
        is_behind = holder is not None and self._reservations.of.get(holder.job) in self._in_turn.active
        self._holders.note_refusal(job, alike, self._clock.now, lacks_room=lacks_room, is_behind=is_behind)
        if hopeless:
            for topic in self._hooks.watching(PLACEMENT_FILTERS):
                self._pending.listen(alike, topic)
        if hopeless != job.verdict.hopeless:
            job.verdict.set_hopeless(hopeless)
            for member in alike.members:
                self._cluster.announce(member.job)
            self._cluster.note_admission(job)

    def refuse_eviction(
        self, job: Job, reason: Reason | None, topics: Iterable[str], others: Sequence[Reason] = ()
    ) -> None:
        """Say why the running action evicts nobody for a job. Why the job waits stays as it is.

        The job is tried again when the reason may be lifted, or one of the `others`.
        """
        action, alike = self._cluster.caller.name, self._pending.class_of(job)
        job.verdict.set_eviction_reason(action, reason)
        if alike and reason and self._keep_as_bidder(job, alike, [reason, *others], topics):
            return
        if alike and reason is None and FREED in self._cluster.topics and alike not in self._pending.awake:
            # It fits into what an eviction has just left over. So may the others, and that is for `allocate` to give.
            self._pending.bidders.put_off(alike, action)
        if alike:
            self._pending.bidders.remove(alike, action)
        if reason is None:
            self._pending.wake_job(job)  # What keeps it out now is for `allocate` to say, which it has slept through.
        for other in others:
            self.end_turns(job, other)
        self.end_turns(job, reason, [*topics, *self._reserved_quota_topics(job)])

    def _reserved_quota_topics(self, job: Job) -> list[str]:
        return [reserved_quota_of(each.job) for each in self._in_turn.holding_quota_of(job)]

    def _keep_as_bidder(self, job: Job, alike: EquivalenceClass, reasons: list[Reason], topics: Iterable[str]) -> bool:
        """Leave the job's class to `Bidders`, if only topics and its queues' usage can lift these refusals."""
        if job in self._pending.changed or job.members or not passes_only_by_share(job):
            return False
        held = self._in_turn.held_against_bids(job.queue, self._in_turn.applied)
        topics, needs = list(topics), []
        for reason in reasons:
            if (own := needs_of(job, reason)) is None or reason.retry_after is not None or reason.until == ADMISSION:
                return False
            for need in own:
                if not isinstance(need, QuotaNeed):
                    return False
                needs.append(need.beside(held) if need.queue is job.queue else need)
                topics += () if need.queue is job.queue else self._reserved_quota_topics(job)
            topics += [*self._hooks.watch_topics(reason), *filter(None, [reason.until])]
        action, alike.refused = self._cluster.caller.name, True
        group = self._pending.bidders.add(action, alike, needs, topics)
        nobody = None if alike in self._pending.awake else next(filter(finds_nobody, reasons), None)
        if nobody and self._hooks.grant_by_queue():
            group.shut(action, nobody, held)
        return True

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
        self,
        alike: EquivalenceClass,
        needs: list[Need] | None,
        reason: Reason | None,
        topics: Iterable[str],
        asks: Resources | None = None,
    ) -> None:
        pending = self._pending
        alike.add_needs(needs, asks)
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
        if not self._pending.awake:
            return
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
