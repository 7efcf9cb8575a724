"""/healthz, /readyz and /metrics."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from aiohttp import web
from prometheus_client import generate_latest

from pumice.cluster.access import Access
from pumice.cluster.certificates import KeyPair, ServingCertificate
from pumice.cluster.driver import Driver
from pumice.cluster.gauges import Gauges
from pumice.cluster.listening import listen
from pumice.cluster.metrics import Metrics
from pumice.cluster.settings import Address, Settings
from pumice.manifests.kinds import WORKLOAD, Object

_STUCK_SECONDS = 300
_CERTIFICATE_LIFETIME = timedelta(days=3650)


class GaugeText:
    """The gauges as Prometheus text.

    If the engine is busy for longer than `timeout`, the last reading is given, so that the scrape does not fail.
    """

    def __init__(self, driver: Driver, timeout: float | None = 3.0) -> None:
        self._driver, self._timeout = driver, timeout
        self._text = b""
        self._reading: asyncio.Task[None] | None = None

    async def latest(self) -> bytes:
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._read())
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.shield(self._reading), self._timeout)
        return self._text

    async def _read(self) -> None:
        gauges = await self._driver.in_engine(lambda engine: Gauges(engine.view))
        self._text = await asyncio.to_thread(generate_latest, gauges)


@asynccontextmanager
async def serve(
    settings: Settings, driver: Driver, metrics: Metrics, obstacles: Callable[[], list[str]], access: Access
) -> AsyncIterator[None]:
    """`obstacles` says what else keeps this replica from being ready."""

    async def healthz(_: web.Request) -> web.Response:
        stuck = driver.busy_for > _STUCK_SECONDS
        return _health_response([f"one session has lasted {driver.busy_for:.0f} s"] if stuck else [])

    async def readyz(_: web.Request) -> web.Response:
        unsynced = [] if driver.synced.is_set() else [f"still listing {', '.join(driver.inbox.lagging())}"]
        return _health_response(driver.inbox.problems() or unsynced or driver.rivals or obstacles())

    async def scrape(request: web.Request) -> web.Response:
        if settings.metrics_secure:
            await access.require_path(request)
        text = generate_latest(metrics.registry)
        if driver.leading:
            text += await gauges.latest()
        return web.Response(body=text, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    gauges = GaugeText(driver)
    _follow(driver, metrics)
    if "kueue" in settings.options.controllers:
        await _follow_workloads(driver, metrics)
    routes: dict[Address, list[web.RouteDef]] = {}
    if settings.health_address:
        routes[settings.health_address] = [web.get("/healthz", healthz), web.get("/readyz", readyz)]
    if settings.metrics_address:
        routes.setdefault(settings.metrics_address, []).append(web.get("/metrics", scrape))
    async with AsyncExitStack() as stack:
        for address, served in routes.items():
            app = web.Application()
            app.add_routes(served)
            runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            tls = None
            if certificate := _certificate(settings, address):
                tls = certificate.context
                stack.callback(asyncio.create_task(certificate.follow()).cancel)
            flag = "--healthz-address" if address == settings.health_address else "--listen-address"
            await listen(runner, address, tls, flag)
        yield


def _follow(driver: Driver, metrics: Metrics) -> None:
    def load_of(queue: str) -> Callable[[], float]:
        return lambda: getattr(driver.writer, queue).load

    driver.on_record.append(metrics.count)
    metrics.leading.set_function(lambda: driver.leading and not driver.rivals)
    metrics.events_dropped.set_function(lambda: driver.events.dropped)
    for queue in ("writes", "reports", "events"):
        metrics.backlog.labels(queue).set_function(load_of(queue))


async def _follow_workloads(driver: Driver, metrics: Metrics) -> None:
    def count(old: Object | None, new: Object | None) -> None:
        if driver.leading:  # A standby sees the same changes, and sums over both would count them twice.
            metrics.kueue.count(old, new, time.time())

    await driver.in_engine(lambda engine: engine.store.listeners[WORKLOAD].append(count))


def _health_response(problems: list[str]) -> web.Response:
    return web.Response(status=503 if problems else 200, text="\n".join(problems or ["ok"]))


def _certificate(settings: Settings, address: Address) -> ServingCertificate | None:
    """What the address is served with; None for plain HTTP. Health and metrics may share one address."""
    is_secure = settings.metrics_secure and address == settings.metrics_address
    files = settings.health_tls if address == settings.health_address else None
    if is_secure and settings.metrics_tls:
        files = settings.metrics_tls
    if files:
        return ServingCertificate(partial(KeyPair.read, *files))
    if is_secure:
        pair = KeyPair.self_signed("localhost", datetime.now(UTC), _CERTIFICATE_LIFETIME)
        return ServingCertificate(lambda: pair)
    return None
