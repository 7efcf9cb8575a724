"""Memory while pods come and go on a real API server, and CPU at rest: `python -m benchmarks.memory [--pods N]`."""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import live, workloads
from e2e.controlplane import PUMICE, ControlPlane, Process, load_crds

_NODES, _ROUND, _IDLE_SECONDS = 100, 1000, 60


def _churn(plane: ControlPlane, scheduler: Process, number: int) -> None:
    """Names and requests never repeat, so that whatever is kept by either shows."""
    kube, pods = plane.kube, plane.kube.resource("pods").path("default")
    first = number * _ROUND
    objects = kube.create_all(
        workloads.gangs(_ROUND, prefix=f"r{number}", request_of=lambda job: _request(first + job))
    )
    live.wait(lambda: not kube.call("GET", f"{pods}?fieldSelector=spec.nodeName=&limit=1")["items"], scheduler, 0.2)
    # The server deletes a collection one object at a time, which can outlast its own request timeout.
    with ThreadPoolExecutor(8) as threads:
        list(
            threads.map(
                lambda obj: kube.delete(f"{obj['kind'].lower()}s", obj["metadata"]["name"], gracePeriodSeconds=0),
                objects,
            )
        )


def _request(job: int) -> dict[str, str]:
    return {"cpu": "1", "memory": f"{2**20 + job}Ki"}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=100_000)
    rounds = max(parser.parse_args().pods // _ROUND, 2)
    with ControlPlane() as plane:
        plane.install_crds(load_crds())
        plane.kube.create_all([*workloads.nodes(_NODES), *workloads.queues()])
        flags = ["--scheduler-name=volcano", "--controllers=volcano,kueue", "--leader-elect"]
        scheduler = plane.spawn("pumice", [*PUMICE, "run", *flags])
        sizes = []
        for number in range(rounds):
            _churn(plane, scheduler, number)
            sizes.append(live.mebibytes(scheduler, "VmRSS"))
            if (number + 1) % max(rounds // 10, 1) == 0:
                print(f"{(number + 1) * _ROUND:>8} pods {sizes[-1]:6.1f} MiB", flush=True)
        plane.kube.create_all(workloads.gangs(_ROUND))
        time.sleep(15)
        before = live.cpu_seconds(scheduler)
        time.sleep(_IDLE_SECONDS)
        idle = (live.cpu_seconds(scheduler) - before) / _IDLE_SECONDS
    growth = sizes[-1] / sizes[rounds // 4] - 1
    verdicts = [
        (growth < 0.05, f"{growth:+.1%} memory after the first quarter; the target is under 5%"),
        (idle < 0.01, f"{idle:.2%} of a core at rest, with {_ROUND} pods bound; the target is under 1%"),
    ]
    for met, text in verdicts:
        print("met   " if met else "MISSED", text)
    return int(not all(met for met, _ in verdicts))


if __name__ == "__main__":
    sys.exit(main())
