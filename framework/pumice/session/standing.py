"""Finds the gangs that were owed a reservation before this conf was loaded, since reservations are not stored.

A gang normally gets one when it is refused. In a first cycle that would be too late: a job of another queue could have
its turn before, and take the room that has been kept idle for the gang.
"""

from itertools import islice

from pumice.hooks.dispatch import Hooks
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.reasons import Reason
from pumice.model.transaction import Transaction
from pumice.placement.placer import Placer
from pumice.session.holders import Holders
from pumice.session.hopeless import HopelessJobs
from pumice.session.pending_jobs import PendingJobs
from pumice.session.reservations import Reservations
from pumice.session.turns import queue_refusal

_TRIED_PER_LINE = 8


class StandingReservations:
    """Tries the first jobs of each line that have waited long enough, and starts none of them."""

    def __init__(
        self,
        cluster: Cluster,
        hooks: Hooks,
        placer: Placer,
        pending: PendingJobs,
        hopeless: HopelessJobs,
        holders: Holders,
        reservations: Reservations,
    ) -> None:
        self._cluster = cluster
        self._hooks = hooks
        self._placer = placer
        self._pending = pending
        self._hopeless = hopeless
        self._holders = holders
        self._reservations = reservations

    def restore(self, now: float) -> None:
        """Call it before the first action of the first cycle."""
        pending, holders = self._pending, self._holders
        self._reservations.backfilled.note_takeover(now)
        pending.reclassify()
        for line in dict.fromkeys(alike.line for alike in pending.awake):
            if not any(holders.has_waited_enough(alike.members[0].job, now) for alike in line.classes()):
                continue  # Putting a long line in order takes time.
            due = (alike for alike in pending.in_order(line) if holders.has_waited_enough(alike.members[0].job, now))
            for alike in islice(due, _TRIED_PER_LINE):
                job = alike.members[0].job
                if (reason := self._refusal(job)) and not reason.permanent and self._hopeless.is_about_room(reason):
                    holders.note_refusal(job, alike, now, lacks_room=True, is_behind=False)
        self._reservations.update(())

    def _refusal(self, job: Job) -> Reason | None:
        """Why the job gets no room or quota now; None also if it is not valid."""
        ask = self._hooks.ask
        if queue_refusal(job) or (job.admitted and ask.job_valid(job)):
            return None
        if not job.admitted:
            return ask.job_enqueueable(job)  # type: ignore[no-any-return]
        with Transaction(self._cluster) as transaction:
            return self._placer.place_next(transaction, job)
