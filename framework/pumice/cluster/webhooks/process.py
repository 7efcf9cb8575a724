"""The scheduler's side of the process that serves the webhooks.

Python runs one thread at a time, so only another process answers at once during a long cycle. It is forked before the
scheduler has any thread, and it ends when the pipe between the two closes, however the scheduler has ended.
"""

import asyncio
import multiprocessing
import signal
from multiprocessing.connection import Connection
from typing import Self

from pumice.cluster.settings import Settings
from pumice.cluster.webhooks.messages import Draining, Failed, Ready, UseConf, messages
from pumice.errors import InputError

_DRAIN_SECONDS = 5.0
"""How long the API server may go on calling a pod that is being deleted."""
_EXIT_SECONDS = 2.0


class WebhookProcess:
    """Use it in a `with`, outside the event loop."""

    def __init__(self, settings: Settings) -> None:
        self.obstacle = "the webhooks are starting"
        """Why they do not answer; empty if they do."""
        self._settings = settings

    def __enter__(self) -> Self:
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(target=self._serve, args=(theirs,))
        self._process.start()
        theirs.close()
        return self

    def __exit__(self, *error: object) -> None:
        self._pipe.close()
        self._process.join(_EXIT_SECONDS)
        self._process.kill()

    def use_conf(self, text: str) -> None:
        self._send(UseConf(text))

    async def follow(self) -> None:
        """Return if the process ends. Raises InputError if it cannot start."""
        async for message in messages(self._pipe):
            if isinstance(message, Failed):
                raise InputError(message.why)
            if isinstance(message, Ready):
                self.obstacle = ""
        self.obstacle = "the webhooks have ended"

    async def drain(self) -> None:
        """Go on answering until the API server calls the other replicas only."""
        if not self.obstacle:
            self.obstacle = "the webhooks are stopping"
            self._send(Draining())
            await asyncio.sleep(_DRAIN_SECONDS)

    def _send(self, message: UseConf | Draining) -> None:
        try:
            self._pipe.send(message)
        except ConnectionError:
            self.obstacle = "the webhooks have ended"

    def _serve(self, pipe: Connection) -> None:
        self._pipe.close()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)
        from pumice.cluster.webhooks.server import serve  # The scheduler's process has no use for these imports.

        serve(self._settings, pipe)
