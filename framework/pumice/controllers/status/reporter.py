"""What the status controllers share: the feed of changed jobs, and a limit on rewording."""

import math
from collections.abc import Iterable

from pumice.controllers.base import Context, Controller, Effect, WakeAt
from pumice.model.job import Job

_REWORDINGS_PER_SECOND = 50
_BATCH_SECONDS = 20


class Reporter(Controller[str]):
    """The base of the controllers that write what the model says into a status. A subclass implements `report`."""

    reports = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.cluster = context.cluster
        self._feed = self.cluster.job_feed(with_reasons=True)
        self._busy_until = 0.0
        self._turns: dict[str, float] = {}

    def changed_jobs(self) -> list[Job]:
        jobs = list(self._feed)
        self._feed.clear()
        return jobs

    def only_informs(self, key: str) -> bool:
        return True

    def report(self, key: str, now: float) -> tuple[Effect, bool] | None:
        """The write that is due, and whether it only rewords a message."""
        raise NotImplementedError

    def reconcile(self, key: str, now: float) -> Iterable[Effect]:
        """Send the report, unless it only rewords a message and must wait for its turn.

        The numbers in every waiting job's message change whenever room is freed, so such writes are rate-limited.
        """
        turn = self._turns.pop(key, 0.0)
        due = self.report(key, now)
        if not due:
            return ()
        write, only_rewords = due
        if only_rewords and (turn := turn or self._next_turn(now)) > now:
            self._turns[key] = turn
            return (WakeAt(turn),)
        return (write,)

    def _next_turn(self, now: float) -> float:
        """When one more rewording may be sent. Late ones are bunched, so that the scheduler wakes rarely."""
        self._busy_until = max(self._busy_until, now) + 1 / _REWORDINGS_PER_SECOND
        if self._busy_until <= now + _BATCH_SECONDS:
            return now
        return math.floor(self._busy_until / _BATCH_SECONDS) * _BATCH_SECONDS
