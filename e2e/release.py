"""The chart, installed, with what a kubelet and kube-proxy would add: its pods, and a way to them from its Service."""

import contextlib
import os
import signal
import socket
import socketserver
import threading
from pathlib import Path

from e2e.container import Container, confinement_refused
from e2e.controlplane import ROOT, free_port
from e2e.kube import eventually

CHART = ROOT / "deploy/chart"
NAMESPACE = "pumice-system"
WEBHOOKS = "pumice-webhooks"


def webhooks_address(kube):
    """Where the API server calls the webhooks. The control plane's Services have addresses on loopback."""
    spec = kube.get("services", WEBHOOKS, NAMESPACE)["spec"]
    return spec["clusterIP"], spec["ports"][0]["port"]


class Release(contextlib.ExitStack):
    """Use in a `with`, which uninstalls it, and fails if a replica lacked a permission or logged a traceback."""

    def __init__(self, plane, folder):
        super().__init__()
        self._plane, self._container = plane, Container(plane, folder / "account", NAMESPACE)
        self.replicas = {}
        """The port of each one's webhooks, by its Process."""
        self.endpoints = []
        """The ports that the Service leads to. A new connection goes to the first."""

    def install(self, *flags):
        plane, port = self._plane, f"--set=webhooks.port={free_port()}"
        self.callback(self._check_logs)
        self.callback(plane.run, "helm", "uninstall", "pumice", "-n", NAMESPACE, "--ignore-not-found")
        plane.run("helm", "install", "pumice", CHART, "-n", NAMESPACE, "--create-namespace", port, *flags)
        self._container.mount_token(plane.run("kubectl", "create", "token", "pumice", "-n", NAMESPACE).stdout)
        self._args = plane.kube.get("deployments", "pumice", NAMESPACE)["spec"]["template"]["spec"]["containers"][0][
            "args"
        ]
        if "--enable-webhooks" in self._args:
            service = self.enter_context(_Service(webhooks_address(plane.kube), self.endpoints))
            self.callback(service.shutdown)

    def start_replica(self, *flags):
        """Start what the Deployment would, and wait for its webhooks unless it exits."""
        ports = {flag: free_port() for flag in ("healthz", "listen", "webhook")}
        loopback = [f"--{flag}-address=127.0.0.1:{port}" for flag, port in ports.items()]
        replica = self._container.start(*self._args, *loopback, *flags, confined=not confinement_refused())
        self.replicas[replica] = ports["webhook"]
        self.callback(replica.end)
        if "--enable-webhooks" in self._args:
            eventually(lambda: "serving the webhooks" in replica.log() or replica.poll() is not None, timeout=90)
            self.endpoints.append(ports["webhook"])
        return replica

    def kill(self, replica):
        """End all of a replica's processes at once, as the end of its container does."""
        self.endpoints.remove(self.replicas[replica])
        for pid in (*children(replica), replica.pid):
            os.kill(pid, signal.SIGKILL)
        replica.wait()

    def _check_logs(self):
        for replica in self.replicas:
            print(replica.log()[-6000:])
        assert not any(word in replica.log() for replica in self.replicas for word in ("forbidden", "Traceback"))


def children(process):
    return list(map(int, Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()))


class _Service(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 256

    def __init__(self, address, endpoints):
        super().__init__(address, None)
        self._endpoints = endpoints
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def finish_request(self, caller, address):
        with (
            contextlib.suppress(IndexError, OSError),
            socket.create_connection(("127.0.0.1", self._endpoints[0])) as pod,
        ):
            threading.Thread(target=_relay, args=(caller, pod), daemon=True).start()
            _relay(pod, caller)


def _relay(source, target):
    with contextlib.suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(2**16):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
