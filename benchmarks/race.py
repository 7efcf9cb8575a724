"""Schedulers side by side, each on a fresh API server: `python -m benchmarks.race [COMMAND...]`.

The ceiling is binds posted without any decision. kube-scheduler runs with its rate limit lifted, and knows no gangs or
queues. A COMMAND must take --kubeconfig and --scheduler-conf, and schedule the name "volcano".
"""

import argparse
import asyncio
import json
import shlex
import statistics
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks import live, workloads
from e2e.binaries import program
from e2e.controlplane import PUMICE, ControlPlane, Process
from pumice.cluster.client import Client
from pumice.cluster.credentials import Login

CEILING, KUBE_SCHEDULER, OURS = "the ceiling", "kube-scheduler", "Pumice"
_PROBES = 15


@dataclass
class Result:
    rate: float
    cpu: float | None = None
    peak: float | None = None
    one_more: float | None = None
    """Milliseconds from a pod's creation to its bind, at rest."""
    one_more_at_once: float | None = None
    """The same, straight after the burst."""
    reported: float | None = None
    """Seconds from the last bind until every PodGroup and pod had its status and its event. Pumice only."""


def race(entrant: str, nodes: int, pods: int) -> Result:
    objects = workloads.race(nodes, pods)
    names = [obj["metadata"]["name"] for obj in objects if obj["kind"] == "Pod"]
    with ControlPlane() as plane:
        live.install_volcanos_kinds(plane)
        plane.kube.create_all(objects)
        for queue in plane.kube.names("queues"):
            plane.kube.patch("queues", queue, {"status": {"state": "Open", "allocated": {}}}, subresource="status")
        bindings = live.Bindings(plane)
        started = time.monotonic()
        process = None if entrant == CEILING else plane.spawn("entrant", command_of(entrant, plane))
        if not process:
            asyncio.run(_bind_blindly(plane, names, nodes))
        live.wait(lambda: len(bindings.times) == len(names), process)
        ended = max(bindings.times.values())
        result = Result(len(names) / (ended - started))
        if process:
            if max(bindings.cpus.values()) > workloads.NODE_CPUS:
                raise SystemExit(f"{entrant} overcommitted a node")
            result.cpu = live.cpu_seconds(process)
            result.one_more_at_once = _one_more(plane, bindings, process, "early")
            if entrant == OURS:
                live.wait(lambda: _all_reported(plane, set(names)), process, every=0.5, patience=120)
                result.reported = time.monotonic() - ended
            time.sleep(max(ended + 10 - time.monotonic(), 1))
            result.one_more = _one_more(plane, bindings, process, "late")
            result.peak = live.mebibytes(process, "VmHWM")
        return result


def command_of(entrant: str, plane: ControlPlane) -> list[str]:
    conf = plane.folder / "entrant.conf"
    if entrant == KUBE_SCHEDULER:
        settings = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "profiles": [{"schedulerName": "volcano"}],
            "leaderElection": {"leaderElect": False},
            "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 10_000, "burst": 10_000},
        }
        conf.write_text(json.dumps(settings))
        return [program("kube-scheduler"), "--secure-port=0", f"--config={conf}"]
    conf.write_text(workloads.CONF)
    command = [*PUMICE, "run", "--scheduler-name=volcano"] if entrant == OURS else shlex.split(entrant)
    return [*command, f"--kubeconfig={plane.kubeconfig}", f"--scheduler-conf={conf}"]


async def _bind_blindly(plane: ControlPlane, names: list[str], nodes: int) -> None:
    async def post(share: Iterator[tuple[int, str]]) -> None:
        for number, name in share:
            binding = {"metadata": {"name": name}, "target": {"name": f"node-{number % nodes}"}}
            await client.send("POST", f"/api/v1/namespaces/default/pods/{name}/binding", binding)

    async with Client(Login(plane.kubeconfig)) as client:
        work = enumerate(names)
        await asyncio.gather(*(post(work) for _ in range(64)))


def _one_more(plane: ControlPlane, bindings: live.Bindings, process: Process, prefix: str) -> float:
    delays = []
    for probe in range(_PROBES):
        group, pod = workloads.gang(f"{prefix}-{probe}", 1, "queue-0", {"cpu": "1"})
        plane.kube.create(group)
        created = time.monotonic()
        name = plane.kube.create(pod)["metadata"]["name"]
        live.wait(lambda name=name: name in bindings.times, process)  # type: ignore[misc]
        delays.append(bindings.times[name] - created)
        time.sleep(0.031 * probe)  # so that a scheduler with a fixed period is met at every point of it
    return 1000 * statistics.median(delays)


def _all_reported(plane: ControlPlane, names: set[str]) -> bool:
    return (
        live.count(plane, "events") >= len(names)
        and all(group.get("status", {}).get("phase") == "Running" for group in plane.kube.list("podgroups"))
        and names <= {event["involvedObject"]["name"] for event in plane.kube.events("Scheduled")}
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commands", nargs="*", metavar="COMMAND")
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--pods", type=int, default=5000)
    args = parser.parse_args()
    headings = ["pods/s", "CPU s", "peak MiB", "1 more: ms", "at once: ms", "reported: s"]
    print(*(f"{heading:>12}" for heading in headings))
    results = {}
    for entrant in (CEILING, KUBE_SCHEDULER, OURS, *args.commands):
        results[entrant] = result = race(entrant, args.nodes, args.pods)
        cells = ("" if figure is None else f"{figure:.1f}" for figure in vars(result).values())
        print(*(f"{cell:>12}" for cell in cells), "", entrant, flush=True)
    ceiling, theirs, ours = results[CEILING], results[KUBE_SCHEDULER], results[OURS]
    assert ours.one_more and theirs.one_more and ours.peak
    rate, share, delay = ours.rate / theirs.rate, ours.rate / ceiling.rate, ours.one_more / theirs.one_more
    verdicts = [
        (rate >= 1.5, f"{rate:.2f}× kube-scheduler's rate; the target is at least 1.5×"),
        (share >= 0.6, f"{share:.2f}× the ceiling; the target is at least 0.6×"),
        (delay <= 3, f"{delay:.2f}× kube-scheduler's delay for one more pod; the target is at most 3×"),
        (ours.peak < 250, f"{ours.peak:.0f} MiB at the peak; the target is under 250"),
    ]
    for met, text in verdicts:
        print("met   " if met else "MISSED", text)
    return int(not all(met for met, _ in verdicts))


if __name__ == "__main__":
    sys.exit(main())
