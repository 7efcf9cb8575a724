"""What the scheduler's process and the webhooks' tell each other."""

import asyncio
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass
from multiprocessing.connection import Connection


@dataclass
class UseConf:
    """The scheduler has loaded this conf."""

    text: str


class Draining:
    """The scheduler is about to exit."""


class Ready:
    """The webhooks answer."""


@dataclass
class Failed:
    """The webhooks cannot start."""

    why: str


async def messages(pipe: Connection) -> AsyncIterator[UseConf | Draining | Ready | Failed]:
    """Each message, until the other process has ended."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    while True:
        readable.clear()
        loop.add_reader(pipe.fileno(), readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(pipe.fileno())
        os.set_blocking(pipe.fileno(), True)  # The event loop has turned that off, and a message may come in parts.
        try:
            message = pipe.recv()
        except (EOFError, ConnectionError):
            return
        yield message
