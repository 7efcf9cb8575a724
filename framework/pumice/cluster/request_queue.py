"""Queues of requests to the API server, which give binds and evictions priority over status and events."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

_TRICKLE_SECONDS = 1.0


class RequestQueue:
    """Sends requests in order, `width` at a time.

    While one of the queues `ahead` has work, each request first waits up to a second for that queue to empty.
    """

    def __init__(self, width: int, *ahead: "RequestQueue") -> None:
        self.width = width
        self.load = 0
        """The number of requests that are queued or in flight."""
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
            if any(queue.load for queue in self._ahead):
                with suppress(TimeoutError):
                    async with asyncio.timeout(_TRICKLE_SECONDS):
                        for queue in self._ahead:
                            await queue.idle.wait()
            await request()
            self.load -= 1
            if not self.load:
                self.idle.set()
