"""`pumice plugins serve`: an ordinary plugin behind the gRPC protocol."""

import logging
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
import msgspec
from grpc_health.v1 import health, health_pb2_grpc

from pumice.api import InputError
from pumice.hooks.conf import Entry
from pumice.hooks.validation import implementations
from pumice.remote import wire
from pumice.remote.carried_hooks import SERVABLE
from pumice.remote.link import read_pem
from pumice.remote.served_plugin import ServedPlugin
from pumice.remote.v1 import plugin_pb2 as pb
from pumice.remote.v1.plugin_pb2_grpc import PluginServicer, add_PluginServicer_to_server

_SESSIONS_KEPT = 8
_log = logging.getLogger(__name__)

EntryMaker = Callable[[Mapping[str, Any]], Entry]
"""Makes the plugin's entry from the arguments that a scheduler sends, or raises InputError if they are wrong."""


@dataclass(frozen=True)
class Tls:
    """The files with which a server speaks TLS."""

    cert_file: Path
    key_file: Path
    client_ca_file: Path | None = None
    """If set, clients need a certificate that it signed."""


def check_servable(cls: type[Any], name: str) -> None:
    if others := [found.hook for found in implementations(cls) if found.hook not in SERVABLE]:
        raise InputError(f"plugin {name!r} has the hook {others[0]}, which gRPC does not carry; run it in process")


class _Servicer(PluginServicer):
    """Gives each scheduler session a plugin of its own. Plugins are not thread-safe, so one call runs at a time."""

    def __init__(self, make_entry: EntryMaker) -> None:
        self._make_entry = make_entry
        self._plugins: dict[str, ServedPlugin] = {}
        self._lock = threading.Lock()

    def Handshake(self, request: pb.HandshakeRequest, context: grpc.ServicerContext) -> pb.HandshakeResponse:
        with self._lock:
            self._drop(request.replaces)
            if not context.is_active():
                context.abort(grpc.StatusCode.CANCELLED, "the scheduler has given up")
            try:
                plugin = ServedPlugin(self._make_entry(msgspec.json.decode(request.arguments_json or "{}", type=dict)))
            except (InputError, msgspec.DecodeError) as error:
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
            self._plugins[request.session] = plugin
            if len(self._plugins) > _SESSIONS_KEPT:
                self._drop(next(iter(self._plugins)))
            return plugin.handshake()

    def Judge(self, request: pb.JudgeRequest, context: grpc.ServicerContext) -> Any:
        return self._serve(ServedPlugin.judge, request, context)

    def Ask(self, request: pb.AskRequest, context: grpc.ServicerContext) -> Any:
        return self._serve(ServedPlugin.ask, request, context)

    def Notify(self, request: pb.NotifyRequest, context: grpc.ServicerContext) -> Any:
        return self._serve(ServedPlugin.notify, request, context)

    def Close(self, request: pb.CloseRequest, context: grpc.ServicerContext) -> pb.CloseResponse:
        with self._lock:
            self._drop(request.session)
        return pb.CloseResponse()

    def close(self) -> None:
        with self._lock:
            for session in list(self._plugins):
                self._drop(session)

    def _serve(self, method: Callable[[ServedPlugin, Any], Any], request: Any, context: grpc.ServicerContext) -> Any:
        with self._lock:
            plugin = self._plugins.pop(request.state.session, None)
            if plugin is None:
                context.abort(grpc.StatusCode.FAILED_PRECONDITION, "unknown session; shake hands first")
            self._plugins[request.state.session] = plugin  # the most recently used comes last
            return method(plugin, request)

    def _drop(self, session: str) -> None:
        if plugin := self._plugins.pop(session, None):
            try:
                plugin.close()
            except Exception:
                _log.exception("the plugin raised in close")


class Server:
    """A gRPC server for one plugin. It listens from the moment that it is made.

    `address` is HOST:PORT, where port 0 takes a free one, or unix:PATH.
    """

    def __init__(self, make_entry: EntryMaker, address: str, tls: Tls | None = None) -> None:
        self._servicer = _Servicer(make_entry)
        self._health = health.HealthServicer()
        self._server = server = grpc.server(ThreadPoolExecutor(4), options=[*wire.LIMITS, ("grpc.so_reuseport", 0)])
        add_PluginServicer_to_server(self._servicer, server)  # type: ignore[no-untyped-call]
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        try:
            port = server.add_secure_port(address, _credentials(tls)) if tls else server.add_insecure_port(address)
        except RuntimeError:
            causes = "is it taken or misspelt" + (", or do the certificate and key not match" if tls else "")
            raise InputError(f"cannot listen on {address!r}: {causes}? Write HOST:PORT or unix:PATH") from None
        self.address = address if address.startswith("unix") else f"{address.rpartition(':')[0] or address}:{port}"
        server.start()

    def stop(self, grace: float | None = None) -> None:
        self._health.enter_graceful_shutdown()
        self._server.stop(grace).wait()
        self._servicer.close()


def _credentials(tls: Tls) -> grpc.ServerCredentials:
    pair = read_pem(tls.key_file) or b"", read_pem(tls.cert_file) or b""
    authority = read_pem(tls.client_ca_file)
    return grpc.ssl_server_credentials([pair], authority, require_client_auth=authority is not None)
