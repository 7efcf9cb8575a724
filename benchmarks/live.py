"""What the benchmarks on a real API server share. Process figures come from Linux's /proc."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from urllib3.exceptions import HTTPError

from e2e.controlplane import ControlPlane, Process, load_crds


def install_volcanos_kinds(plane: ControlPlane) -> None:
    plane.install_crds([crd for crd in load_crds() if crd["spec"]["group"].endswith("volcano.sh")])


class Bindings(threading.Thread):
    """Notes when each pod got its node."""

    def __init__(self, plane: ControlPlane) -> None:
        super().__init__(daemon=True)
        self.times: dict[str, float] = {}
        self.cpus: Counter[str] = Counter()
        self._plane = plane
        self.start()

    def run(self) -> None:
        with suppress(HTTPError):  # the control plane has ended
            while True:  # the server hangs up on a watcher that falls behind
                for change, pod in self._plane.kube.watch("pods", "spec.nodeName!="):
                    if change == "ADDED" and pod["metadata"]["name"] not in self.times:
                        self._note(pod)

    def _note(self, pod: dict[str, Any]) -> None:
        self.times[pod["metadata"]["name"]] = time.monotonic()
        self.cpus[pod["spec"]["nodeName"]] += int(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])


def wait(done: Callable[[], object], process: Process | None, every: float = 0.005, patience: float = 600) -> None:
    deadline = time.monotonic() + patience
    while not done():
        if time.monotonic() > deadline or (process and process.poll() is not None):
            raise SystemExit(f"the scheduler did not finish\n{process.log()[-2000:] if process else ''}")
        time.sleep(every)


def cpu_seconds(process: Process) -> float:
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def mebibytes(process: Process, field: str) -> float:
    """`field` is "VmRSS" for the present memory, or "VmHWM" for the peak."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    return int(status[field].split()[0]) / 1024


def count(plane: ControlPlane, resource: str) -> int:
    page = plane.kube.call("GET", f"{plane.kube.resource(resource).path()}?limit=1")
    return len(page["items"]) + int(page["metadata"].get("remainingItemCount", 0))
