"""The memory that a large cluster takes, by watch, by list and by a second list: `python -m benchmarks.footprint`."""

import argparse
import hashlib
import json
import sys
import time
from pathlib import Path

from benchmarks import live, workloads
from benchmarks.workloads import Object
from e2e.controlplane import PUMICE, ControlPlane, Process, load_crds
from e2e.proxy import Proxy

_MARGIN = 1.15
_GANG, _BATCH = 10, 1000
_PATIENCE = 1800


def _node(number: int) -> Object:
    """A node with the 50 images that a kubelet reports at most."""
    node = workloads.node(f"node-{number}", {f"example.com/label-{label}": "some-value" for label in range(20)})
    names = (f"registry.example.com/team/image-{image}" for image in range(50))
    node["status"]["images"] = [
        {"names": [f"{name}@sha256:{hashlib.sha256(name.encode()).hexdigest()}", f"{name}:v1"], "sizeBytes": 2**30}
        for name in names
    ]
    return node


def _large(obj: Object) -> Object:
    """A pod gets enough variables to be 13 KB as the server sends it, half of that in `managedFields`."""
    if obj["kind"] == "Pod":
        env = [{"name": f"TRAINING_SETTING_{number}", "value": f"/data/run/value-{number}"} for number in range(86)]
        obj["spec"]["containers"][0]["env"] = env
    return obj


def _start(plane: ControlPlane, kubeconfig: Path) -> Process:
    flags = ["--scheduler-name=volcano", "--controllers=volcano,kueue", f"--kubeconfig={kubeconfig}"]
    scheduler = plane.spawn("pumice", [*PUMICE, "run", *flags])
    live.wait(lambda: "caches are synced" in scheduler.log(), scheduler, 0.5, _PATIENCE)
    return scheduler


def _at_rest(scheduler: Process) -> tuple[float, float]:
    """Its memory once it has nothing left to do, and its peak so far."""

    def is_idle() -> bool:
        before = live.cpu_seconds(scheduler)
        time.sleep(5)
        return live.cpu_seconds(scheduler) - before < 0.1

    live.wait(is_idle, scheduler, patience=_PATIENCE)
    return live.mebibytes(scheduler, "VmRSS"), live.mebibytes(scheduler, "VmHWM")


def _list_again(scheduler: Process, proxy: Proxy) -> None:
    """Expire the watches of nodes and pods, as an outage does, and wait until both are back."""

    def expire_once(request):
        expired = next((plural for plural in pending if request.watches(plural)), None)
        if expired:
            pending.remove(expired)
            return 410
        return None

    def is_back(plural: str) -> bool:
        return sum(request.watches(plural) for request in proxy.requests[first:]) > 1

    pending, first = {"nodes", "pods"}, len(proxy.requests)
    proxy.rule = expire_once
    proxy.cut_watches()
    live.wait(lambda: is_back("nodes") and is_back("pods"), scheduler, 0.5, _PATIENCE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=20_000)
    args = parser.parse_args()
    figures = {}

    def measure(stage: str, scheduler: Process) -> None:
        figures[stage] = _at_rest(scheduler)
        print("{:<14} {:6.0f} MiB, {:6.0f} at the peak".format(stage, *figures[stage]), flush=True)

    with ControlPlane() as plane, Proxy(plane) as proxy:
        plane.install_crds(load_crds())
        scheduler = _start(plane, plane.kubeconfig)
        measure("empty", scheduler)
        plane.kube.create_all([*map(_node, range(args.nodes)), *workloads.queues()])
        measure("nodes", scheduler)
        objects = list(workloads.already_running(workloads.gangs(args.pods, _GANG), args.nodes))
        for first in range(0, len(objects), _BATCH):
            plane.kube.create_all(map(_large, objects[first : first + _BATCH]))
        measure("by watch", scheduler)
        scheduler.end()
        scheduler = _start(plane, proxy.kubeconfig)
        measure("by list", scheduler)
        _list_again(scheduler, proxy)
        measure("listed again", scheduler)
        for resource, name in (("nodes", "node-0"), ("pods", "job-0-0")):
            size = len(json.dumps(plane.kube.get(resource, name), separators=(",", ":")))
            print(f"{getattr(args, resource):,} {resource} of {size / 1000:.1f} KB")
    ratio = figures["listed again"][1] / figures["by watch"][0]
    verdict = "met   " if ratio < _MARGIN else "MISSED"
    print(verdict, f"the lists peak at {ratio:.2f}× the memory by watch; the target is under {_MARGIN}×")
    return int(ratio >= _MARGIN)


if __name__ == "__main__":
    sys.exit(main())
