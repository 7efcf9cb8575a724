"""The connection to one plugin server: handshakes, deadlines, health, and finding it again after a restart."""

import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc
import msgspec
from grpc_health.v1 import health_pb2, health_pb2_grpc

from pumice.api import Arguments, Duration, InputError, Kind, PluginError, Session
from pumice.model.cluster import Cluster
from pumice.remote import carried_hooks, wire
from pumice.remote.breaker import Breaker
from pumice.remote.state_feed import StateFeed
from pumice.remote.v1 import plugin_pb2 as pb
from pumice.remote.v1.plugin_pb2_grpc import PluginStub

_RESTARTED = (grpc.StatusCode.FAILED_PRECONDITION, grpc.StatusCode.UNAVAILABLE)
_OPTIONS = [*wire.LIMITS, ("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]

MakeRequest = Callable[[pb.State, StateFeed], Any]
"""Makes a request around a State. It is called again if the server turns out to have restarted."""


class RejectedError(PluginError):
    """The server refuses the arguments that the handshake brought."""


class LinkArgs(Arguments, rename="camel"):
    """The arguments of the `grpc` plugin."""

    address: str
    timeout: Duration = Duration(1)
    ignorable: bool = False
    tls: bool = False
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""
    server_name: str = ""
    arguments: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if self.address.startswith(("http:", "https:", "grpc:", "tcp:")) or ":" not in self.address:
            raise ValueError("address must be HOST:PORT or unix:PATH")
        if not 0 < self.timeout <= 3600:
            raise ValueError("timeout must be above 0 and at most 1h")
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("certFile and keyFile go together")
        if self.server_name and not (self.tls or self.ca_file or self.cert_file):
            raise ValueError("serverName is for TLS; add caFile, or tls: true")
        for path in (self.ca_file, self.cert_file, self.key_file):
            read_pem(path)


def read_pem(path: str | Path | None) -> bytes | None:
    try:
        data = Path(path).read_bytes() if path else None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if data is not None and b"-----BEGIN " not in data:
        raise InputError(f"{path} is not a certificate or key in PEM form")
    return data


class Link:
    """The scheduler's end of the connection. It connects and shakes hands whenever a call finds it disconnected."""

    def __init__(self, args: LinkArgs, cluster: Cluster) -> None:
        self._cluster = cluster
        self.breaker = Breaker(args.timeout)
        self.handshake: pb.HandshakeResponse | None = None
        """The server's answer to the last handshake, kept through an outage."""
        self.hooks: frozenset[str] = frozenset(carried_hooks.NUMBERS)
        """The hooks that `handshake` names. A server that was never reached might have any."""
        self.handshake_count = 0
        self.watches: tuple[Kind, ...] = ()
        self.feed: StateFeed | None = None
        self._args = args
        self._name = ""
        self._channel: grpc.Channel | None = None
        self._stub: Any = None
        self._health: Any = None

    def start(self) -> None:
        """Make the first handshake. Only this one can add to the kinds that the scheduler watches."""
        try:
            self.breaker.call(self._connect)
        except RejectedError as error:
            raise InputError(str(error)) from None
        except PluginError:
            return
        self.watches = tuple(wire.read_kind(kind) for kind in self.handshake.watches) if self.handshake else ()

    def close(self) -> None:
        if self._channel:
            with suppress(grpc.RpcError):
                self._stub.Close(pb.CloseRequest(session=self._name), timeout=min(self._args.timeout, 0.2))
        self._disconnect()

    def call(self, session: Session, method: str, request: MakeRequest) -> Any:
        """Make one call, with all that the server has not been told. A server that has restarted is told it all."""
        return self.breaker.call(lambda: self._call(session, method, request))

    def _call(self, session: Session, method: str, request: MakeRequest) -> Any:
        is_new = self._channel is None
        try:
            if is_new:
                self._connect()
            feed = self.feed = self.feed or self._new_feed(session)
            state = feed.take(self._send_part)
            message = request(state, feed)
            if method == "Notify" and message.hook == pb.HOOK_SESSION_OPEN and not is_new:
                self._check_health()
            if method == "Ask" and carried_hooks.BY_NUMBER[message.hook].name not in self.hooks:
                self._send_part(state)  # The handshake has only just shown that the server lacks the hook.
                return pb.AskResponse(answers=[pb.Answer(reads=pb.Reads()) for _ in message.questions])
            return getattr(self._stub, method)(message, timeout=self._args.timeout)
        except Exception as error:
            self._disconnect()  # Nobody knows how much of the State arrived.
            if not isinstance(error, grpc.RpcError):
                raise
            if not is_new and error.code() in _RESTARTED:
                return self._call(session, method, request)
            raise self._explain(error) from None

    def _send_part(self, state: pb.State) -> None:
        self._stub.Notify(pb.NotifyRequest(state=state), timeout=self._args.timeout)

    def _new_feed(self, session: Session) -> StateFeed:
        assert self.handshake is not None
        watched = {(kind.group, kind.name): kind for kind in self.watches}
        if missing := [kind.name for kind in self.handshake.watches if (kind.group, kind.name) not in watched]:
            raise PluginError(f"the server now watches {missing[0]}; edit the conf, or restart the scheduler")
        kinds = [watched[kind.group, kind.name] for kind in self.handshake.watches]
        return StateFeed(session, self._cluster, self._name, self.handshake, kinds)

    def _connect(self) -> None:
        """Open a channel and shake hands. A new channel has no back-off to wait out, and reads rotated certificates."""
        args = self._args
        if args.tls or args.ca_file or args.cert_file:
            credentials = grpc.ssl_channel_credentials(*map(read_pem, (args.ca_file, args.key_file, args.cert_file)))
            name = [("grpc.ssl_target_name_override", args.server_name)] if args.server_name else []
            self._channel = grpc.secure_channel(args.address, credentials, [*_OPTIONS, *name])
        else:
            self._channel = grpc.insecure_channel(args.address, _OPTIONS)
        self._stub = PluginStub(self._channel)  # type: ignore[no-untyped-call]
        self._health = health_pb2_grpc.HealthStub(self._channel)
        arguments = msgspec.json.encode(args.arguments).decode()
        request = pb.HandshakeRequest(session=uuid.uuid4().hex, replaces=self._name, arguments_json=arguments)
        try:
            self._check_health()
            self.handshake = handshake = self._stub.Handshake(request, timeout=args.timeout)
        except (grpc.RpcError, PluginError) as error:
            self._disconnect()
            raise self._explain(error) if isinstance(error, grpc.RpcError) else error from None
        self._name = request.session
        self.hooks = frozenset(name for name, number in carried_hooks.NUMBERS.items() if number in handshake.hooks)
        self.handshake_count += 1

    def _check_health(self) -> None:
        if self._health is None:
            return
        try:
            status = self._health.Check(health_pb2.HealthCheckRequest(), timeout=self._args.timeout).status
        except grpc.RpcError as error:
            if error.code() not in (grpc.StatusCode.UNIMPLEMENTED, grpc.StatusCode.NOT_FOUND):
                raise
            self._health = None
        else:
            if status != health_pb2.HealthCheckResponse.SERVING:
                raise PluginError(f"the server at {self._args.address} says that it is not serving")

    def _disconnect(self) -> None:
        if self.feed:
            self.feed.close()
        if self._channel:
            self._channel.close()
        self.feed = self._channel = None

    def _explain(self, error: grpc.RpcError) -> PluginError:
        server, code = f"the server at {self._args.address}", error.code()
        if code is grpc.StatusCode.DEADLINE_EXCEEDED:
            return PluginError(f"{server} did not answer within {self._args.timeout:g}s")
        if code is grpc.StatusCode.UNAVAILABLE:
            cause = (error.details() or "").rpartition("error: ")[2]  # gRPC wraps it several times
            return PluginError(f"{server} cannot be reached: {cause}")
        kind = RejectedError if code is grpc.StatusCode.INVALID_ARGUMENT else PluginError
        return kind(f"{server} answered {code.name}: {error.details()}")
