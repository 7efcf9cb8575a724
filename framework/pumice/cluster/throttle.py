"""The limit on the rate of writes to the API server."""

import asyncio
import math
import time


class Throttle:
    """A token bucket. Callers go in the order in which they came."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._interval = 1 / per_second if per_second > 0 else 0.0
        self._slack = self._interval * (max(burst, 1) - 1)
        self._next = -math.inf

    async def wait(self) -> None:
        now = time.monotonic()
        turn = max(self._next, now - self._slack)
        self._next = turn + self._interval
        if turn > now:
            await asyncio.sleep(turn - now)
