"""Pods with resource claims, against kube-scheduler: `python -m benchmarks.devices`.

Each pod has a claim for one of its node's eight GPUs, by a CEL selector. The claim controller has made all claims
before the clock starts. No driver runs. kube-scheduler has its rate limit lifted, and knows no gangs or queues.
"""

import argparse
import sys
import time
from typing import NamedTuple

from benchmarks import live, workloads
from benchmarks.race import KUBE_SCHEDULER, OURS, command_of
from benchmarks.workloads import Object
from e2e.controlplane import ControlPlane

_API, _DRIVER, _GPUS = "resource.k8s.io/v1", "gpu.example.com", 8
_SPEC = {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}


class Result(NamedTuple):
    rate: float
    cpu: float
    peak: float


def _object(kind: str, name: str, spec: Object) -> Object:
    return {"apiVersion": _API, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _selecting(expression: str) -> Object:
    return {"selectors": [{"cel": {"expression": expression}}]}


def _devices(nodes: int) -> list[Object]:
    gpus = [{"name": f"gpu-{index}", "attributes": {"model": {"string": "a100"}}} for index in range(_GPUS)]
    ask = {"deviceClassName": "gpu", **_selecting(f'device.attributes["{_DRIVER}"].model == "a100"')}
    objects = [
        _object("DeviceClass", "gpu", _selecting(f'device.driver == "{_DRIVER}"')),
        _object("ResourceClaimTemplate", "gpu", {"spec": {"devices": {"requests": [{"name": "gpu", "exactly": ask}]}}}),
    ]
    for name in (f"node-{number}" for number in range(nodes)):
        pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
        objects.append(
            _object("ResourceSlice", name, {"driver": _DRIVER, "nodeName": name, "pool": pool, "devices": gpus})
        )
    return objects


def race(entrant: str, nodes: int, pods: int, size: int) -> Result:
    with ControlPlane() as plane:
        kube = plane.kube
        live.install_volcanos_kinds(plane)
        kube.create_all([*workloads.nodes(nodes), *workloads.queues(), *_devices(nodes)])
        for queue in kube.names("queues"):
            kube.patch("queues", queue, {"status": {"state": "Open", "allocated": {}}}, subresource="status")
        gangs = (
            workloads.gang(f"job-{n}", size, f"queue-{n % 10}", {"cpu": "1"}, **_SPEC) for n in range(pods // size)
        )
        kube.create_all([obj for gang in gangs for obj in gang])
        controller = plane.start_controllers("resource-claim-controller")
        live.wait(
            lambda: all("resourceClaimStatuses" in pod["status"] for pod in kube.list("pods")), controller, every=1
        )
        bindings = live.Bindings(plane)
        started = time.monotonic()
        process = plane.spawn("entrant", command_of(entrant, plane))
        live.wait(lambda: len(bindings.times) == pods, process)
        seconds = max(bindings.times.values()) - started
        result = Result(pods / seconds, live.cpu_seconds(process), live.mebibytes(process, "VmHWM"))
        allocations = (claim.get("status", {}).get("allocation") for claim in kube.list("resourceclaims"))
        given = {(one["pool"], one["device"]) for each in allocations if each for one in each["devices"]["results"]}
        if len(given) != pods:
            raise SystemExit(f"{entrant} gave {len(given)} different devices to {pods} pods")
        return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=500)
    parser.add_argument("--pods", type=int, default=2000)
    parser.add_argument("--gang", type=int, default=10, help="pods in each gang")
    args = parser.parse_args()
    if args.gang < 1 or args.pods % args.gang or not 0 < args.pods <= args.nodes * _GPUS:
        parser.error(f"--pods must be a multiple of --gang, and at most {_GPUS} for each node")
    print(*(f"{heading:>12}" for heading in ("pods/s", "CPU s", "peak MiB")))
    results = {}
    for entrant in (KUBE_SCHEDULER, OURS):
        results[entrant] = race(entrant, args.nodes, args.pods, args.gang)
        print(*(f"{figure:>12.1f}" for figure in results[entrant]), "", entrant, flush=True)
    ratio = results[OURS].rate / results[KUBE_SCHEDULER].rate
    print("met   " if ratio >= 1 else "MISSED", f"{ratio:.2f}× kube-scheduler's rate; the target is at least 1×")
    return int(ratio < 1)


if __name__ == "__main__":
    sys.exit(main())
