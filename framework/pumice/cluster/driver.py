"""Feeds the engine and sends what it decides.

The engine and its store belong to one thread of their own, so that a long session or a slow plugin holds up no watch,
bind or lease. The event loop collects updates, and hands them over in turns, one turn at a time.

Kinds are watched apart, so one may lag another by moments, as with any informer; the engine makes a pod wait for its
PodGroup, and every write carries a precondition. But a watch that is broken may lag without bound, so nothing is
decided until all of them are current again. Nor is anything decided while a rival runs.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from pumice.cluster.client import Client
from pumice.cluster.events import Events
from pumice.cluster.inbox import Inbox
from pumice.cluster.logs import log_record
from pumice.cluster.other_schedulers import OtherSchedulers
from pumice.cluster.throttle import Throttle
from pumice.cluster.watching import Update
from pumice.cluster.writing import Writer
from pumice.engine.core import Engine, Step
from pumice.hooks.conf import Conf
from pumice.manifests.kinds import Kind
from pumice.manifests.writes import Outcome, Write
from pumice.model.records import Record
from pumice.model.timers import earliest

_log = logging.getLogger(__name__)
_T = TypeVar("_T")
_PAUSE_PER_WRITE, _LONGEST_PAUSE = 0.0005, 0.25
"""While writes queue up, a new one would wait anyway, and fewer turns leave more CPU to send them."""
_REPORT_DELAY = 0.5
"""Status waits this long, so that a gang that arrives pod by pod costs one write to its queue and not one for each."""


class Driver:
    """Runs the engine in turns: hands it the inbox's updates, steps it, and queues its writes and events."""

    def __init__(
        self,
        engine: Engine,
        client: Client,
        inbox: Inbox,
        throttle: Throttle,
        guard: Callable[[], None],
        component: str,
    ) -> None:
        self.inbox = inbox
        self.writer = Writer(client, throttle, guard, self._finished)
        self.events = Events(self.writer, component)
        self.on_record: list[Callable[[Record], None]] = [log_record]
        self.leading = False
        self.synced = asyncio.Event()
        """Every kind has been listed once."""
        self.other_schedulers = OtherSchedulers(engine.store, engine.options)
        self.rivals: list[str] = []
        """A message for each rival that stops Pumice. While there is one, nothing is decided."""
        self.has_decided = False
        """The engine has run a step, so it may hold decisions that are not written yet."""
        self._engine = engine
        self._client = client
        self._thread = ThreadPoolExecutor(1, "engine")
        self._kinds = engine.kinds
        self._timer: asyncio.TimerHandle | None = None
        self._connecting: asyncio.Task[None] | None = None
        self._reports_from: float | None = None
        """When the status that is out of date may be sent."""
        self._turn_began: float | None = None

    @property
    def busy_for(self) -> float:
        """How long the engine has been at its present turn."""
        return time.monotonic() - self._turn_began if self._turn_began else 0.0

    async def in_engine(self, work: Callable[[Engine], _T]) -> _T:
        """Call `work` in the engine's thread, between turns. Nothing else may touch the engine."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, self._engine)

    async def run(self) -> None:
        writes = self.writer.writes
        try:
            async with asyncio.TaskGroup() as tasks:
                for queue in (writes, self.writer.reports, self.writer.events):
                    tasks.create_task(queue.run())
                while True:
                    self.inbox.follow(self._kinds)
                    await self.inbox.has_updates.wait()
                    await self._turn()
                    if writes.backed_up:
                        await asyncio.sleep(min(writes.load * _PAUSE_PER_WRITE, _LONGEST_PAUSE))
        finally:
            self._thread.submit(self._engine.close)
            self._thread.shutdown(wait=False)

    def lead(self) -> None:
        self.leading = True
        self.inbox.has_updates.set()

    async def reconfigure(self, conf: Conf) -> None:
        await self.in_engine(lambda engine: engine.reconfigure(conf))
        self.inbox.has_updates.set()

    async def stop(self, timeout: float) -> None:
        """Decide no more, finish the gangs that are being bound, and spend a last moment on status and events."""
        self.leading, self.writer.stopping = False, True
        self.writer.writes.add(self._repeat_binds)
        for queue, seconds in ((self.writer.writes, timeout), (self.writer.reports, 1), (self.writer.events, 1)):
            await asyncio.wait([asyncio.create_task(queue.idle.wait())], timeout=seconds)

    async def _repeat_binds(self) -> None:
        apply_updates = self._take_updates()

        def last_turn(engine: Engine) -> Step:
            apply_updates(engine.store)
            return engine.last_step(time.time())

        self.writer.add(await self.in_engine(last_turn))

    def _finished(self, write: Write, outcome: Outcome) -> None:
        self.inbox.post(lambda _: self._engine.finished(write, outcome, time.time()))

    def _take_updates(self) -> Update:
        self.writer.withdraw_binds(self.inbox.node_names)
        return self.inbox.take()

    async def _turn(self) -> None:
        apply_updates, current = self._take_updates(), self.inbox.current()
        deciding = self.leading
        reporting = self._reports_from is not None and self._reports_from <= time.time()
        max_reports = self.writer.room_for_reports if reporting else 0

        def turn(engine: Engine) -> tuple[Step | None, tuple[Kind, ...]]:
            apply_updates(engine.store)
            self.rivals = [rival.message for rival in self.other_schedulers.rivals() if rival.stops_pumice]
            if current.issuperset(engine.kinds):
                if deciding and not self.rivals:
                    self.has_decided = True
                    return engine.step(time.time(), max_reports), engine.kinds
                engine.sync(time.time())
            return None, engine.kinds

        self._turn_began = time.monotonic()
        if deciding and not self.synced.is_set() and current.issuperset(self._kinds):
            # The first turn is a long one, and its binds need not wait for TLS handshakes too.
            self._connecting = asyncio.create_task(self._client.connect(self.writer.writes.width))
        step, self._kinds = await self.in_engine(turn)
        self._turn_began = None
        if not self.synced.is_set() and current.issuperset(self._kinds):
            _log.info("caches are synced")
            self.synced.set()
        if step and self.leading:
            self._dispatch(step)
            if step.reports_left and max_reports and not step.reports:
                self.inbox.has_updates.set()  # otherwise, the end of a report that is under way brings the next turn
            self._reports_from = (self._reports_from or time.time() + _REPORT_DELAY) if step.reports_left else None
            self._wake_at(earliest(step.wake_at, None if reporting else self._reports_from))

    def _dispatch(self, step: Step) -> None:
        self.writer.add(step)
        for event in step.events:
            self.events.add(event)
        for record in step.records:
            for listener in self.on_record:
                try:
                    listener(record)
                except Exception:  # A log line or a metric is not worth the process.
                    _log.exception("could not log or count a record of the type %s", type(record).__name__)

    def _wake_at(self, when: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        if when is not None:
            self._timer = asyncio.get_running_loop().call_later(when - time.time(), self.inbox.has_updates.set)
