"""Keeps an exception with the object that caused it.

Wherever the engine works on one object at a time, it catches what that work raises, undoes the work, calls
`Failures.report` and goes on with the next object. Plugins' hooks have a guard of their own, in `hooks/guard.py`.
"""

import logging
import traceback
from typing import Any, NamedTuple

from pumice.model.job import Job
from pumice.model.reasons import Reason
from pumice.model.records import HandlingFailed
from pumice.model.timers import Timers, backoff

INTERNAL_ERROR = "InternalError"

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 300.0
_FORGET_AFTER = 600.0
"""A failure that has not come again this long after its pause no longer lengthens the next one."""

_log = logging.getLogger(__name__)

Subject = Job | dict[str, Any] | None
"""What gets the warning event: a job, or an object of the API."""


class Failure(NamedTuple):
    """A failure that the driver has yet to hear of."""

    record: HandlingFailed
    about: Subject


class _Pause(NamedTuple):
    """The time for which one stage leaves one object alone."""

    failures: int
    until: float
    message: str


class Failures:
    """Logs and records exceptions, and gives each object a pause that doubles with every failure in the same stage."""

    def __init__(self) -> None:
        self.pauses: dict[tuple[str, str], _Pause] = {}
        """By stage and key. It is nearly always empty, so a hot path can test that first."""
        self._now = 0.0
        self._untold: list[Failure] = []
        self._forget: Timers[tuple[str, str]] = Timers()
        self._logged: set[tuple[type, str]] = set()

    def set_time(self, now: float) -> None:
        self._now = now
        for each in self._forget.pop_due(now) if self.pauses else ():
            del self.pauses[each]

    def report(self, stage: str, key: str, error: BaseException, about: Subject = None) -> float:
        """Take note of an exception in a stage's work on the object of this key. Returns when to try again."""
        message = f"{type(error).__name__}: {error}"[:300]
        self._untold.append(Failure(HandlingFailed(stage, key, message), about))
        if (origin := (type(error), "".join(traceback.format_tb(error.__traceback__)[-1:]))) not in self._logged:
            self._logged.add(origin)
            _log.error("%s raised for %s", stage, key, exc_info=error)
        return self.pause(stage, key, f"Pumice failed on it in {stage}: {message}")

    def pause(self, stage: str, key: str, message: str) -> float:
        """The back-off of `report` alone, for an exception that is reported as a plugin's."""
        failures = before.failures + 1 if (before := self.pauses.get((stage, key))) else 1
        until = self._now + backoff(failures, _FIRST_PAUSE, _LONGEST_PAUSE)
        self.pauses[stage, key] = _Pause(failures, until, message)
        self._forget.cancel((stage, key))
        self._forget.set((stage, key), until + _FORGET_AFTER)
        return until

    def refusal(self, stage: str, key: str) -> Reason | None:
        """Why the stage has to leave the object alone for now; None if it need not."""
        pause = self.pauses.get((stage, key))
        if pause is None or pause.until <= self._now:
            return None
        return Reason(f"{pause.message}; it will try again", INTERNAL_ERROR, retry_after=pause.until - self._now)

    def take(self) -> list[Failure]:
        """The failures since the last call."""
        untold, self._untold = self._untold, []
        return untold
