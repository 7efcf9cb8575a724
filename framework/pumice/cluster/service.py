"""The life of `pumice run`: start, follow the conf, lead, and stop."""

import asyncio
import gc
import logging
import signal
import sys
import time
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, ExitStack
from typing import TYPE_CHECKING, Any

from pumice.cluster.client import Client
from pumice.cluster.conf_keeper import ConfKeeper
from pumice.cluster.confs import ConfSource
from pumice.cluster.event_loop import run_loop
from pumice.cluster.inbox import Inbox
from pumice.cluster.lease import LeadershipLost, Lease
from pumice.cluster.settings import Settings
from pumice.cluster.throttle import Throttle
from pumice.errors import InputError, first_error
from pumice.manifests.kinds import NODE, POD

if TYPE_CHECKING:
    from pumice.cluster.driver import Driver
    from pumice.cluster.webhooks.process import WebhookProcess
    from pumice.engine.core import Engine
    from pumice.hooks.conf import Conf

_log = logging.getLogger(__name__)
_STOP_TIMEOUT = 20.0
"""Under the 30 s that a pod has between SIGTERM and SIGKILL."""
_LOOK_SECONDS = 2.0
"""The pause between two looks at the other schedulers."""


def run(settings: Settings) -> int:
    """Schedule until a signal comes, and return the exit status. Raises InputError if it cannot start."""
    with ExitStack() as stack:
        webhooks = None
        if settings.webhooks:
            from pumice.cluster.webhooks.process import WebhookProcess

            webhooks = stack.enter_context(WebhookProcess(settings))
        return _schedule(settings, webhooks)


def _schedule(settings: Settings, webhooks: "WebhookProcess | None") -> int:
    sys.setswitchinterval(0.001)  # how long the event loop may wait for the engine's thread to let go
    gc.set_threshold(2_000_000)  # the first lists are all kept
    status = 0
    try:
        status = run_loop(_Service(settings, webhooks).run())
    except* InputError as errors:
        raise first_error(errors) from None
    except* LeadershipLost as errors:
        _log.error("no longer the leader; exiting", extra={"fields": {"why": str(first_error(errors))}})
        status = 1
    return status


class _Service:
    """One `pumice run`: it owns the client, the conf, the lease and the driver, and their tasks."""

    def __init__(self, settings: Settings, webhooks: "WebhookProcess | None") -> None:
        self._settings, self._webhooks = settings, webhooks
        self._client = Client(settings.login)
        self._confs = ConfSource(settings.conf, self._client)
        self._keeper = ConfKeeper(self._confs, self._client, settings.conf.last_good)
        self._lease = Lease(self._client, settings.lease) if settings.lease else None
        self._driver: Driver | None = None
        self._running: set[asyncio.Task[None]] = set()
        self._stop = asyncio.Event()
        self._status = 0

    async def run(self) -> int:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._stop.set)
        async with AsyncExitStack() as self._resources:
            await self._log_in()
            async with asyncio.TaskGroup() as self._tasks:
                if self._webhooks:
                    self._keeper.on_use = self._webhooks.use_conf
                    self._spawn(self._follow_webhooks(self._webhooks))
                starting = self._spawn(self._start())
                await self._stop.wait()
                _log.info("stopping")
                starting.cancel()
                if self._driver and self._driver.leading:
                    await self._driver.stop(_STOP_TIMEOUT)
                for task in self._running:
                    task.cancel()
            if self._lease:
                await self._lease.release()
            if self._webhooks:
                await self._webhooks.drain()
        return self._status

    async def _follow_webhooks(self, webhooks: "WebhookProcess") -> None:
        await webhooks.follow()
        _log.error("the webhooks' process has ended; exiting")
        self._status = 1
        self._stop.set()

    def _obstacles(self) -> list[str]:
        return [part.obstacle for part in (self._lease, self._webhooks) if part and part.obstacle]

    async def _log_in(self) -> None:
        try:
            await self._resources.enter_async_context(self._client)
        except InputError:
            if not self._confs.watcher:
                await self._confs.load()  # a bad conf is reported first, with or without a cluster
            raise

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._running.add(task := self._tasks.create_task(work))
        task.add_done_callback(self._running.remove)
        return task

    async def _start(self) -> None:
        settings, inbox = self._settings, Inbox(self._client, self._spawn)
        inbox.follow((NODE, POD))  # the server works on the longest lists while the engine and its plugins are imported
        if watcher := self._confs.watcher:
            self._spawn(watcher.run())
            await self._until(lambda: watcher.current, lambda: watcher.problem)
        engine = await self._keeper.start(self._make_engine, settings.sync_timeout)
        from pumice.cluster.driver import Driver

        guard = self._lease.check if self._lease else lambda: None
        throttle = Throttle(settings.qps, settings.burst)
        driver = Driver(engine, self._client, inbox, throttle, guard, settings.component, settings.states)
        self._driver = driver
        if settings.health_address or settings.metrics_address:
            await self._listen(driver)
        gc.freeze()
        self._spawn(driver.run())
        self._spawn(self._keeper.follow(driver))
        self._spawn(self._keeper.warn(driver))
        self._spawn(self._keeper.store(driver))
        if not self._lease:
            driver.lead()
        slow = asyncio.get_running_loop().call_later(
            10, lambda: _log.info("still listing", extra={"fields": {"kinds": inbox.lagging()}})
        )
        await self._until(driver.synced.is_set, lambda: next(iter(inbox.problems()), ""))
        slow.cancel()
        gc.set_threshold(50_000, 5, 5)  # most objects live as long as their pods, and looking them over frees nothing
        self._spawn(self._watch_other_schedulers(driver))
        if self._lease:
            _log.info("standing by")
            await self._until(lambda: not driver.rivals, lambda: "")
            await self._lease.acquire()
            self._spawn(self._lease.hold())
            await inbox.catch_up()
            _log.info("leading")
            driver.lead()
        if "kueue" in settings.options.controllers:
            from pumice.cluster.ignored_labels import IgnoredLabels

            self._spawn(IgnoredLabels(driver, self._client).run())

    async def _watch_other_schedulers(self, driver: "Driver") -> None:
        """Warn of rivals and of unserved pods, and exit when a rival arrives that stops Pumice.

        What Pumice has decided and not yet written is void once the rival acts, so it exits, as when it loses the
        Lease. The next process waits for the rival to go.
        """
        logged: list[str] = []
        while True:
            rivals = driver.rivals
            for message in rivals:
                if message not in logged:
                    _log.error("not scheduling", extra={"fields": {"why": message}})
            logged = rivals
            if driver.leading:
                for event in await driver.in_engine(lambda _: driver.other_schedulers.new_warnings(time.time())):
                    driver.events.add(event)
                if rivals and (driver.has_decided or self._lease):
                    self._status = 1
                    self._stop.set()
            await asyncio.sleep(_LOOK_SECONDS)

    def _make_engine(self, conf: "Conf") -> "Engine":
        from pumice.engine.core import Engine

        return Engine(conf, self._settings.options, time.perf_counter)

    async def _until(self, done: Callable[[], bool], problem: Callable[[], str]) -> None:
        """Wait until `done`. A slow list may take any time; a `problem` that outlasts the sync timeout is raised."""
        timeout = self._settings.sync_timeout
        give_up = time.monotonic() + timeout
        while not done():
            if timeout and time.monotonic() > give_up and problem():
                raise InputError(problem())
            await asyncio.sleep(0.05)

    async def _listen(self, driver: "Driver") -> None:
        from pumice.cluster.access import Access  # slow to import, and off by default
        from pumice.cluster.endpoints import serve
        from pumice.cluster.metrics import Metrics

        metrics = Metrics()
        self._client.on_answer, self._keeper.on_reload = metrics.count_request, metrics.count_reload
        metrics.conf_valid.set_function(lambda: self._keeper.rejection is None)
        await self._resources.enter_async_context(
            serve(self._settings, driver, metrics, self._obstacles, Access(self._client))
        )
