"""Keeps a dead server from costing a deadline per question."""

import time
from collections.abc import Callable
from typing import TypeVar

from pumice.api import PluginError

_T = TypeVar("_T")
_PAUSE = 1.0
_IDLE_FACTOR = 4


class Breaker:
    """After a failure, calls fail at once until a later cycle.

    The pause is a second of the scheduler's time. After a missed deadline it is also long enough in real time that
    waiting for the server takes a fifth of it at most.
    """

    def __init__(self, deadline: float) -> None:
        self.failure = ""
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
