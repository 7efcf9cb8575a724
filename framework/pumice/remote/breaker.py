"""Keeps a dead server from costing a deadline per question."""

import time
from collections.abc import Callable
from typing import TypeVar

from pumice.api import PluginError

_T = TypeVar("_T")
_PAUSE = 1.0
_IDLE_FACTOR = 4


class Breaker:
    """A circuit breaker: after a failure, calls fail at once until a later cycle.

    The pause is one second on the scheduler's clock. After a missed deadline it also lasts four deadlines of real time,
    so the scheduler spends at most a fifth of its time waiting for a server that hangs.
    """

    def __init__(self, deadline: float) -> None:
        self.failure = ""
        """The message of the failure that holds calls back; empty while they go through."""
        self._deadline = deadline
        self._now = self._retry_at = self._real_retry_at = 0.0

    def begin_cycle(self, now: float) -> None:
        self._now = now
        if self.failure and now >= self._retry_at and time.monotonic() >= self._real_retry_at:
            self.failure = ""

    def call(self, attempt: Callable[[], _T]) -> _T:
        if self.failure:
            raise PluginError(self.failure)
        began = time.monotonic()
        try:
            return attempt()
        except PluginError as error:
            ended = time.monotonic()
            self.failure = str(error)
            self._retry_at = self._now + _PAUSE
            if ended - began >= 0.9 * self._deadline:
                self._real_retry_at = ended + _IDLE_FACTOR * self._deadline
            raise
