"""The process that serves the webhooks: /mutate and /validate. It writes nothing while it answers."""

import asyncio
import gc
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection

import msgspec
from aiohttp import web

from pumice.cluster.certificates import ServingCertificate
from pumice.cluster.client import ApiError, Client, decode
from pumice.cluster.confs import ConfSource
from pumice.cluster.event_loop import run_loop
from pumice.cluster.listening import listen
from pumice.cluster.settings import Settings
from pumice.cluster.webhooks.lookups import Lookups
from pumice.cluster.webhooks.messages import Failed, Ready, UseConf, messages
from pumice.cluster.webhooks.registration import Registration
from pumice.errors import InputError, first_error
from pumice.manifests.kinds import LOCAL_QUEUE, NAMESPACE, QUEUE, Object
from pumice.webhooks import review
from pumice.webhooks.rules import Webhooks

_log = logging.getLogger(__name__)
_LARGEST_BODY = 7 * 2**20
"""The API server takes objects of up to 3 MiB, and the review of an edit has two."""
_IDLE_SECONDS = 120
"""Longer than the API server keeps an idle connection, so that it is the one to hang up."""
_CATCH_UP_SECONDS = 1.0
_WATCHED = {"kueue": (NAMESPACE, LOCAL_QUEUE), "volcano": (QUEUE,)}


def serve(settings: Settings, pipe: Connection) -> None:
    """Serve until the pipe closes."""

    async def run() -> None:
        async with Client(settings.login) as client:
            await _Server(settings, client, pipe).run()

    try:
        run_loop(run())
    except* InputError as errors:
        with suppress(ConnectionError):
            pipe.send(Failed(str(first_error(errors))))


class _Server:
    """Follows the scheduler's conf, and listens once it has that, a certificate, and the objects that it watches."""

    def __init__(self, settings: Settings, client: Client, pipe: Connection) -> None:
        assert settings.webhooks
        self._options, self._address, self._pipe = settings.options, settings.webhooks.address, pipe
        self._confs = ConfSource(settings.conf, client)
        self._lookups = Lookups(client, (kind for name in self._options.controllers for kind in _WATCHED[name]))
        self._registration = Registration(client, settings.webhooks, lambda: self._webhooks)
        self._webhooks: Webhooks
        self._has_conf = asyncio.Event()
        self._is_draining = False

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            serving = tasks.create_task(self._serve())
            async for message in messages(self._pipe):
                if isinstance(message, UseConf):
                    await self._load(message.text)
                else:
                    self._is_draining = True
            serving.cancel()

    async def _load(self, text: str) -> None:
        try:
            self._webhooks = Webhooks(self._lookups, await self._confs.parse(text, "the conf"), self._options)
        except Exception as error:  # A plugin's file has changed again. The scheduler will load that too.
            _log.error("the webhooks keep their conf", extra={"fields": {"why": str(error)}})
        else:
            self._has_conf.set()
            self._registration.is_due.set()

    async def _serve(self) -> None:
        app = web.Application(client_max_size=_LARGEST_BODY)
        app.router.add_post("/mutate", partial(self._answer, review.mutation))
        app.router.add_post("/validate", partial(self._answer, review.validation))
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, keepalive_timeout=_IDLE_SECONDS)
        await runner.setup()
        try:
            async with asyncio.TaskGroup() as tasks:
                for watcher in self._lookups.watchers.values():
                    tasks.create_task(watcher.run())
                await self._has_conf.wait()
                tasks.create_task(self._registration.run())
                await self._lookups.until_listed()
                await self._registration.is_done.wait()
                certificate = ServingCertificate(self._registration.key_pair)
                await listen(runner, self._address, certificate.context, "--webhook-address")
                gc.freeze()
                _log.info("serving the webhooks", extra={"fields": {"address": str(self._address)}})
                with suppress(ConnectionError):
                    self._pipe.send(Ready())
                await certificate.follow()
        finally:
            await runner.cleanup()

    async def _answer(self, respond: Callable[[Webhooks, review.Request], Object], http: web.Request) -> web.Response:
        """An error status leaves the decision to the webhook's `failurePolicy`."""
        try:
            request = msgspec.convert(decode(await http.read()).get("request"), review.Request)
        except (ApiError, msgspec.ValidationError):
            raise web.HTTPBadRequest(text="expected an AdmissionReview of admission.k8s.io/v1") from None
        work = partial(respond, self._webhooks, request)
        try:
            response = await self._lookups.complete(work)
            if not response["allowed"] and request.kind.group.endswith("volcano.sh") and await self._catch_up():
                response = await self._lookups.complete(work)
        except Exception as error:  # A plugin's code runs here, on an object that no schema has checked yet.
            _log.warning("a webhook failed", extra={"fields": {"kind": request.kind.kind, "why": repr(error)[:500]}})
            raise web.HTTPInternalServerError(
                text=f"Pumice cannot judge this {request.kind.kind}; see its log"
            ) from None
        body = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        answer = web.Response(body=msgspec.json.encode(body), content_type="application/json")
        if self._is_draining:
            answer.force_close()
        return answer

    async def _catch_up(self) -> bool:
        """Whether the watch of Queues is up to date now. One file often has a Queue and then the Job that names it."""
        with suppress(TimeoutError, ApiError):
            await asyncio.wait_for(self._lookups.watchers[QUEUE].catch_up(), _CATCH_UP_SECONDS)
            return True
        return False
