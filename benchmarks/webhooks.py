"""The delay that the webhooks add to creating a labelled pod, during a long cycle: `python -m benchmarks.webhooks`.

The chart is installed beside a backlog. Until the first pod of that is bound, a pod is created as a dry run by turns in
a namespace that the webhooks cover and in kube-system, which they do not. The difference is two calls, to mutate and to
validate, through the tests' stand-in for kube-proxy.
"""

import argparse
import contextlib
import io
import statistics
import sys
import time

from benchmarks import live, workloads
from e2e.controlplane import ControlPlane, load_crds
from e2e.kube import Kube
from e2e.objects import pod
from e2e.release import Release

_TARGET_MILLISECONDS = 5.0
_PAUSE = 0.02


def _milliseconds(kube: Kube, namespace: str) -> float:
    labelled = pod("probe", schedulerName="default-scheduler")
    labelled["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "team"}
    started = time.perf_counter()
    created = kube.call("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", labelled)
    elapsed = time.perf_counter() - started
    if ("schedulingGates" in created["spec"]) != (namespace == "default"):
        raise SystemExit(f"the webhooks did not treat a pod in {namespace} as they should")
    return elapsed * 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=50_000)
    args = parser.parse_args()
    added: list[float] = []
    with ControlPlane() as plane, contextlib.redirect_stdout(io.StringIO()), Release(plane, plane.folder) as release:
        plane.install_crds(load_crds())
        plane.kube.create_all(workloads.race(args.nodes, args.pods))
        release.install()
        bindings, replica = live.Bindings(plane), release.start_replica()

        def sample() -> bool:
            added.append(_milliseconds(plane.kube, "default") - _milliseconds(plane.kube, "kube-system"))
            return bool(bindings.times) and len(added) > 1

        time.sleep(1)  # for the API server to take in the caBundle
        _milliseconds(plane.kube, "default")  # and to connect
        live.wait(sample, replica, _PAUSE, patience=1800)
    median, tail = statistics.median(added), statistics.quantiles(added, n=100, method="inclusive")[-1]
    print(f"{len(added):,} pods while {args.pods:,} were listed and placed; the 99th percentile is {tail:.1f} ms")
    verdict = "met   " if median <= _TARGET_MILLISECONDS else "MISSED"
    print(verdict, f"the webhooks add {median:.1f} ms at the median; the target is {_TARGET_MILLISECONDS:g} ms")
    return int(median > _TARGET_MILLISECONDS)


if __name__ == "__main__":
    sys.exit(main())
