"""The jobs of one queue start in the order that the conf gives them, and `proportion` lends only idle room."""

from collections.abc import Sequence

from pumice.model.records import Admitted, Placed, Record, Withdrawn
from pumice.testing.checker.coverage import Check
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.holders import Holders
from pumice.testing.checker.intentions import Intentions
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.moment import Moment
from pumice.testing.checker.pods import Placements, Pod, requested, without
from pumice.testing.checker.policy import Rules


class OrderChecker:
    """Checks that no job of one cycle starts in room that a job ahead of it in its queue could have used.

    A job may pass one that does not fit. But the job ahead had its turn first, when there was at least the room that
    the cycle leaves plus what the later job took. Make the checker before the cycle's decisions are replayed.
    """

    def __init__(self, moment: Moment, intentions: Intentions, holders: Holders, records: Sequence[Record]) -> None:
        self._moment = moment
        self._intentions = intentions
        self._records = records
        self._before = dict(moment.world.placements)
        self._holders = holders

    def check(self, why_unsettled: str | None) -> None:
        """Call it after the replay. `why_unsettled` says why the API may not show what the scheduler counts on."""
        moment, world = self._moment, self._moment.world
        for record in self._records:
            if not (isinstance(record, Placed) and (job := world.jobs.get(record.job)) and job.group):
                continue
            # Pods that had claimed their nodes start without a turn.
            new = [world.pods[key] for key in record.nodes if world.pods[key] not in self._before]
            for ahead in self._passed_by(job) if new else ():
                cause = why_unsettled or self._why_unsure(job, ahead)
                fitting = None if cause else self._fitting_instead(ahead, new)
                if moment.coverage.count(Check.JOB_ORDER, cause) and fitting:
                    raise BrokenPromise(8, "a job starts before one that is ahead of it", f"{new} pass {list(fitting)}")
            if self._is_a_loan(job, new):
                self._check_room_was_idle(job, new, why_unsettled)

    def _is_a_loan(self, job: Job, new: list[Pod]) -> bool:
        """Whether the pods started in one turn of `allocate`, which took their queue above its share by weight."""
        moment = self._moment
        if not (moment.policy.has("proportion") and job.queue and 0 < len(new) <= max(job.minimum, 1)):
            return False
        in_one_turn = len(new) == 1 or not job.among(self._before)
        return in_one_turn and not moment.shares.is_within(job.queue, requested(new), self._only(new), surely=False)

    def _only(self, new: list[Pod]) -> Placements:
        """The placements without the pods that the cycle added, other than these."""
        return {pod: node for pod, node in self._moment.world.placements.items() if pod in self._before or pod in new}

    def _check_room_was_idle(self, borrower: Job, new: list[Pod], why_unsettled: str | None) -> None:
        moment = self._moment
        for other in self._left_waiting():
            if other.queue and other.queue != borrower.queue:
                cause = why_unsettled or self._why_unsure(borrower, other)
                fitting = None if cause else self._fitting_instead(other, new)
                if moment.coverage.count(Check.JOB_ORDER, cause) and fitting:
                    raise BrokenPromise(4, "room is lent that a queue within its share could use", f"{new}, {fitting}")

    def _fitting_instead(self, ahead: Job, new: list[Pod]) -> Sequence[Pod] | None:
        """Pods of the job ahead that could have started without the new ones."""
        moment = self._moment
        others = without(moment.world.placements, new)
        # Pods that request nothing have their turn later, in `backfill`.
        choices = (pods for pods in moment.startable_sets(ahead) if requested(pods))
        if moment.policy.has("proportion") and ahead.queue:
            # A job that would borrow comes after all that would not.
            choices = (
                pods
                for pods in choices
                if moment.shares.is_within(ahead.queue, requested(pods), others | dict.fromkeys(pods, ""), surely=True)
            )
        return next((pods for pods in choices if moment.fits(ahead, pods, others | moment.world.leaving)), None)

    def _passed_by(self, job: Job) -> list[Job]:
        """The jobs that were ahead of this one in its queue, and got nothing in this cycle."""
        peers = (other for other in self._left_waiting() if other.queue == job.queue)
        return [other for other in peers if self._holders.place_in_line(other) < self._holders.place_in_line(job)]

    def _left_waiting(self) -> list[Job]:
        """The jobs that had a right to a turn in this cycle's `allocate`, and got nothing."""
        moment, world = self._moment, self._moment.world
        admitted_now = {record.job for record in self._records if isinstance(record, Admitted)}
        if moment.policy.runs_before("allocate", "enqueue"):
            admitted_now.clear()
        return [
            other
            for other in (world.jobs.values() if moment.policy.runs("allocate") else ())
            if other.group
            and (other.admitted or other.key in admitted_now)
            and world.waiting(other)
            and other.among(world.placements) == other.among(self._before)
            and moment.can_start(other)
        ]

    def _why_unsure(self, job: Job, ahead: Job) -> str | None:
        moment, intentions = self._moment, self._intentions
        if cause := moment.policy.unknown(Rules.ORDER) or moment.why_unsearchable(ahead):
            return cause
        if moment.has_own_deadline(job) or moment.has_own_deadline(ahead):
            return "sla orders the jobs"
        if ahead.key in intentions.backing_off or ahead.key in map(intentions.claimants.get, intentions.claims):
            return "the job ahead has a claim, or has lost one"
        if any(isinstance(record, Withdrawn) for record in self._records):
            return "the cycle took placements back"
        admitted_now = {record.job for record in self._records if isinstance(record, Admitted)} - {ahead.key}
        if any(gang.key in admitted_now for gang in self._holders.gangs):
            return "room may be reserved for a gang that the cycle has admitted"
        return self._holders.why_held_back(ahead) or self._holders.why_quota_may_be_kept_from(ahead)
