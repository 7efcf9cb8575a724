"""A proxy on loopback in front of the API server, which misbehaves as a test tells it to."""

import contextlib
import json
import socket
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import urllib3

HOLD = "hold"
"""Neither pass the request on nor answer it."""
DROP_ANSWER = "drop the answer"
"""Pass it on, then hang up."""
FAIL_LATE = "fail late"
"""Pass it on, then answer 500."""
SILENCE = "silence"
"""Open a watch, and never send anything on it."""


class Request(NamedTuple):
    method: str
    path: str
    time: float

    @property
    def is_bind(self):
        return self.path.endswith("/binding")

    def watches(self, plural):
        return f"/{plural}?" in self.path and "watch=1" in self.path


def after(count, matches, fault=HOLD):
    """A rule that lets `count` matching requests through, and no more."""
    passes = iter(range(count))
    return lambda request: fault if matches(request) and next(passes, None) is None else None


class Proxy(ThreadingHTTPServer):
    """`rule` maps a Request to None, a fault from above, or a status with which to refuse it."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, plane):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.rule = lambda request: None
        self.requests = []
        self.faults = []
        self.closing = threading.Event()
        self.watchers = set()
        self.upstream = urllib3.connection_from_url(
            plane.url, ca_certs=str(plane.authority.file), maxsize=128, retries=False, timeout=None
        )
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*plane.authority.issue("proxy"))
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.kubeconfig = plane.write_kubeconfig({"token": plane.token}, f"https://127.0.0.1:{self.server_port}")
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def cut_watches(self):
        for connection in list(self.watchers):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def handle_error(self, request, client_address):
        """Clients are killed on purpose, so broken connections are no news."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, time.monotonic())
        proxy.requests.append(request)
        if fault := proxy.rule(request):
            proxy.faults.append((request, fault))
        if isinstance(fault, int):
            self._refuse(fault)
        elif fault in (HOLD, SILENCE):
            if fault == SILENCE:
                self._begin(200)
            proxy.closing.wait()
        else:
            self._forward(body, fault)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def _forward(self, body, fault):
        answer = self.server.upstream.urlopen(self.command, self.path, body, dict(self.headers), preload_content=False)
        with contextlib.closing(answer):
            if "watch=1" in self.path and not fault:
                self.server.watchers.add(self.connection)
            chunks = answer.stream() if self.connection in self.server.watchers else [answer.read()]
            if fault == DROP_ANSWER:
                self.close_connection = True
            elif fault == FAIL_LATE:
                self._refuse(500)
            else:
                self._answer(answer.status, chunks)
        self.server.watchers.discard(self.connection)

    def _refuse(self, status):
        self._answer(status, [json.dumps({"kind": "Status", "code": status, "message": "says the proxy"}).encode()])

    def _answer(self, status, chunks):
        self._begin(status)
        for chunk in filter(None, chunks):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def _begin(self, status):
        self.send_response_only(status)
        self.send_header("Transfer-Encoding", "chunked")
        if status == 429:
            self.send_header("Retry-After", "1")
        self.end_headers()
