"""Who may talk to the API server next."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

_TRICKLE_SECONDS = 1.0


class Lane:
    """A queue of requests, `width` of them in flight. It slows to a trickle while a lane ahead of it has work."""

    def __init__(self, width: int, *ahead: "Lane") -> None:
        self.width = width
        self.load = 0
        """Queued or in flight."""
        self.idle = asyncio.Event()
        self.idle.set()
        self._ahead = ahead
        self._queue: asyncio.Queue[Callable[[], Awaitable[None]]] = asyncio.Queue()

    @property
    def backed_up(self) -> bool:
        return self.load > self.width

    def add(self, request: Callable[[], Awaitable[None]]) -> None:
        self.load += 1
        self.idle.clear()
        self._queue.put_nowait(request)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as workers:
            for _ in range(self.width):
                workers.create_task(self._work())

    async def _work(self) -> None:
        while True:
            request = await self._queue.get()
            if any(lane.load for lane in self._ahead):
                with suppress(TimeoutError):
                    async with asyncio.timeout(_TRICKLE_SECONDS):
                        for lane in self._ahead:
                            await lane.idle.wait()
            await request()
            self.load -= 1
            if not self.load:
                self.idle.set()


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
