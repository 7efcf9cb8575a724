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
from typing import Any, TypeVar

from pumice.cluster.client import Client
from pumice.cluster.events import Events
from pumice.cluster.feeds import poll
from pumice.cluster.inbox import Inbox
from pumice.cluster.logs import log_record
from pumice.cluster.other_schedulers import OtherSchedulers
from pumice.cluster.state_keeper import StateKeeper
from pumice.cluster.throttle import Throttle
from pumice.cluster.watching import Update
from pumice.cluster.writing import Writer
from pumice.engine.core import Engine, Step
from pumice.hooks.conf import Conf
from pumice.hooks.feed import Feed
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
_STATE_SECONDS = 5.0
"""The pause between two writes of the plugins' states."""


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
        states_address: tuple[str, str],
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
        self._keeper = StateKeeper(client, self.writer.send, states_address)
        self._keeping = asyncio.Lock()
        self._has_tried_to_restore = False
        self._has_new_conf = asyncio.Event()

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
                tasks.create_task(self._serve_plugins())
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
        self._has_new_conf.set()
        self.inbox.has_updates.set()

    async def stop(self, timeout: float) -> None:
        """Decide no more, finish the gangs that are being bound, and spend a last moment on status and events."""
        self.leading, self.writer.stopping = False, True
        self.writer.writes.add(self._repeat_binds)
        for queue, seconds in ((self.writer.writes, timeout), (self.writer.reports, 1), (self.writer.events, 1)):
            await asyncio.wait([asyncio.create_task(queue.idle.wait())], timeout=seconds)
        if self._keeper.has_read:
            await asyncio.wait([asyncio.create_task(self._keep_states())], timeout=2)

    async def _serve_plugins(self) -> None:
        """Poll the feeds and store the states of each conf in turn."""
        while True:
            self._has_new_conf.clear()
            feeds, states = await self.in_engine(lambda engine: (engine.feeds.by_key, engine.states.by_key))
            async with asyncio.TaskGroup() as tasks:
                work = [poll(owned, self._client, self._supply, self._tell) for owned in feeds.values()]
                running = list(map(tasks.create_task, [*work, self._store_states()] if states else work))
                await self._has_new_conf.wait()
                for task in running:
                    task.cancel()

    def _supply(self, feed: Feed[Any], value: object, fetched_at: float) -> None:
        self.inbox.post(lambda _: self._engine.feeds.supply(feed, value, fetched_at))

    async def _store_states(self) -> None:
        while True:
            await asyncio.sleep(_STATE_SECONDS)
            if self.leading and self.has_decided:
                await self._keep_states()

    async def _keep_states(self) -> None:
        """Restore the states if that is still to be done, or else store them."""

        def collect(engine: Engine) -> tuple[bool, dict[str, str]]:
            return engine.states.collect(), dict(engine.states.texts)

        async with self._keeping:
            if self._keeper.has_read:
                went_well, texts = await self.in_engine(collect)
                if not went_well:
                    self.inbox.has_updates.set()  # The next step reports the failure.
                await self._keeper.write(texts)
            elif stored := await self._keeper.read():
                # Shielded, since the keeper writes from now on, also if a new conf cancels this task.
                await asyncio.shield(self.in_engine(lambda engine: engine.states.restore(stored)))
                self.inbox.has_updates.set()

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
        if self.leading and not self._has_tried_to_restore and self._engine.states.by_key:
            await self._keep_states()
            self._has_tried_to_restore = True
        apply_updates, current = self._take_updates(), self.inbox.current()
        deciding = self.leading
        reporting = self._reports_from is not None and self._reports_from <= time.time()
        max_reports = self.writer.room_for_reports if reporting else 0

        def turn(engine: Engine) -> tuple[Step | None, tuple[Kind, ...]]:
            apply_updates(engine.store)
            self.rivals = [rival.message for rival in self.other_schedulers.rivals() if rival.stops_pumice]
            if current.issuperset(engine.kinds):
                if deciding and not self.rivals and (self._has_tried_to_restore or not engine.states.by_key):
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

    def _tell(self, record: Record) -> None:
        self._dispatch(Step(records=[record]))

    def _wake_at(self, when: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        if when is not None:
            self._timer = asyncio.get_running_loop().call_later(when - time.time(), self.inbox.has_updates.set)
