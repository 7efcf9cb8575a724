"""Workload admissions per second of deciding time, at the size of Kueue's own scale test and at a tenth of it."""

import argparse
import gc
from collections import Counter
from collections.abc import Iterator

from benchmarks.workloads import Object
from pumice.loading import load_conf, parse_conf
from pumice.model.records import Admitted, Evicted
from pumice.simulator import Simulation
from pumice.simulator.timing import ARRIVAL, RUN_TIME

COHORTS, QUEUES = 5, 30
SIZES = [(1, 50, 2)] * 7 + [(5, 100, 5)] * 2 + [(20, 200, 10)]
"""CPUs, priority and seconds of run time, in the proportions of Kueue's test."""
SCENARIOS = {
    "burst": "all arrive at once, and all fit",
    "backlog": "all arrive at once, and quota is scarce",
    "stream": "they arrive faster than they finish, and preempt",
}


def _object(kind: str, name: str, **spec: object) -> Object:
    return {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": name}, "spec": spec}


def queues(quota: int) -> Iterator[Object]:
    yield _object("ResourceFlavor", "plain")
    cpu = {"name": "cpu", "nominalQuota": quota, "borrowingLimit": 5 * quota}
    for number in range(QUEUES):
        yield _object(
            "ClusterQueue",
            f"queue-{number}",
            cohortName=f"cohort-{number % COHORTS}",
            namespaceSelector={},
            preemption={"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"},
            resourceGroups=[{"coveredResources": ["cpu"], "flavors": [{"name": "plain", "resources": [cpu]}]}],
        )
        yield _object("LocalQueue", f"queue-{number}", clusterQueue=f"queue-{number}")


def workloads(count: int, scenario: str) -> Iterator[Object]:
    for number in range(count):
        turn, queue = divmod(number, QUEUES)
        cpu, priority, seconds = SIZES[(turn + queue) % len(SIZES)]
        container = {"name": "main", "image": "pause", "resources": {"requests": {"cpu": str(cpu)}}}
        pod_set = {"name": "main", "count": 1, "template": {"spec": {"containers": [container]}}}
        workload = _object("Workload", f"w-{number}", queueName=f"queue-{queue}", priority=priority, podSets=[pod_set])
        if scenario != "burst":
            arrival = {ARRIVAL: f"{turn}s"} if scenario == "stream" else {}
            workload["metadata"]["annotations"] = {RUN_TIME: f"{seconds}s", **arrival}
        yield workload


def measure(count: int, scenario: str, fair: bool) -> float:
    """Returns the seconds of deciding time."""
    conf = f"actions: enqueue\nconfigurations: [{{name: enqueue, arguments: {{fairSharing: {fair}}}}}]\n"
    simulation = Simulation(
        parse_conf(f"{conf}tiers: [{{plugins: [{{name: capacity}}]}}]", "benchmark") if fair else load_conf(None)
    )
    simulation.apply([*queues(count if scenario == "burst" else 20), *workloads(count, scenario)])
    seconds = simulation.settle().deciding_seconds
    seen = Counter(type(record) for record in simulation.records)
    if seen[Admitted] - seen[Evicted] != count:
        raise SystemExit(f"{scenario}: only {seen[Admitted] - seen[Evicted]:,} of {count:,} workloads ran")
    print(
        f"{scenario}: {count:,} workloads, {seen[Admitted]:,} admissions and {seen[Evicted]:,} preemptions in "
        f"{seconds:.2f} s: {seen[Admitted] / seconds:,.0f} admissions/s (target: 2,000 or more)"
    )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=int, default=15_000)
    parser.add_argument("--scenario", choices=SCENARIOS, action="append", help="default: each of them")
    parser.add_argument("--fair-sharing", action="store_true")
    args = parser.parse_args()
    gc.set_threshold(100_000, 50, 100)  # as `pumice simulate` does
    for scenario in args.scenario or SCENARIOS:
        print(f"{scenario}: {SCENARIOS[scenario]}")
        small, large = (measure(count, scenario, args.fair_sharing) for count in (args.workloads // 10, args.workloads))
        print(f"{scenario}: ten times the workloads cost {large / small:.1f} times as much (target: at most 15)")


if __name__ == "__main__":
    main()
