"""The time of the running cycle, and the times at which another is wanted."""

import math
from collections.abc import Hashable
from enum import Enum, auto
from typing import NamedTuple

from pumice.model.timers import Timers

_SOONEST = 0.001


class Alarm(Enum):
    """The framework's reasons for a cycle at a later time."""

    REFRESH = auto()
    """A cached filter answer runs out."""
    CLAIMS = auto()
    """A claimant's `before_bind` is to be asked again."""
    RESERVATIONS = auto()
    """A reservation lapses, a lost pod's place is given up, or backfilled work overruns its estimate."""
    FOLLOWERS = auto()
    """The places of a JobSet leader's followers are given up."""
    MOVE_HOLDS = auto()
    """The place of a moved pod is given up."""
    HOPELESS = auto()
    """More waiting jobs are to be compared with what other schedulers' pods leave."""
    ADMISSION = auto()
    CONVERGENCE = auto()
    BROKEN_GANGS = auto()


class PluginTimer(NamedTuple):
    """A time that a plugin or an action gave to `session.wake_at`."""

    time: float


class Clock:
    """The engine reads no real clock: its driver sets `now` before each step, and asks `alarms` when to come back."""

    def __init__(self) -> None:
        self.now = 0.0
        self.alarms: Timers[Hashable] = Timers()

    def later(self, seconds: float) -> float:
        """The time after so many seconds, and in any case after the running cycle."""
        return self.now + max(seconds, _SOONEST)

    def wake_at(self, alarm: Alarm | PluginTimer, time: float) -> None:
        """Ask for a cycle at this time, unless the alarm is already set for an earlier one."""
        self.alarms.set(alarm, max(time, self.now + _SOONEST))

    def reset(self, alarm: Alarm, time: float | None) -> None:
        """Replace the alarm's time; None turns it off."""
        self.alarms.cancel(alarm)
        if time is not None:
            self.wake_at(alarm, time)

    def refresh_after(self, seconds: float) -> None:
        if math.isfinite(seconds):
            self.wake_at(Alarm.REFRESH, self.later(seconds))
