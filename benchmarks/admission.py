"""Workload admissions per second of deciding time, at the size of Kueue's own scale test and at a tenth of it."""

import argparse
import gc
import random
from collections import Counter
from collections.abc import Iterator
from statistics import median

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
    "different": "no two ask for the same, quota is scarce, and one at a time ends",
}
CHANGES = 20


def _object(kind: str, name: str, **spec: object) -> Object:
    return {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": name}, "spec": spec}


def queues(quota: int, *, with_memory: bool = False) -> Iterator[Object]:
    yield _object("ResourceFlavor", "plain")
    resources = [
        {"name": "cpu", "nominalQuota": quota, "borrowingLimit": 5 * quota},
        {"name": "memory", "nominalQuota": "1Ti"},
    ][: 1 + with_memory]
    covered = [resource["name"] for resource in resources]
    for number in range(QUEUES):
        yield _object(
            "ClusterQueue",
            f"queue-{number}",
            cohortName=f"cohort-{number % COHORTS}",
            namespaceSelector={},
            preemption={"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"},
            resourceGroups=[{"coveredResources": covered, "flavors": [{"name": "plain", "resources": resources}]}],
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


def different_workloads(count: int) -> list[Object]:
    """Workloads that run until they are deleted, each with a request of its own."""
    chance, made = random.Random(0), list(workloads(count, "burst"))
    for workload in made:
        requests = workload["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["resources"]["requests"]
        requests["cpu"] = f"{1000 * int(requests['cpu']) - chance.randrange(500)}m"
        requests["memory"] = f"{chance.randrange(100, 4000)}Mi"
    return made


def _simulation(fair: bool) -> Simulation:
    conf = f"actions: enqueue\nconfigurations: [{{name: enqueue, arguments: {{fairSharing: {fair}}}}}]\n"
    return Simulation(
        parse_conf(f"{conf}tiers: [{{plugins: [{{name: capacity}}]}}]", "benchmark") if fair else load_conf(None)
    )


def measure_change(count: int, fair: bool) -> float:
    """Returns the median seconds of deciding time after one running Workload is deleted."""
    simulation, waiting = _simulation(fair), {each["metadata"]["name"]: each for each in different_workloads(count)}
    simulation.apply([*queues(20, with_memory=True), *waiting.values()])
    first, changes = simulation.settle().deciding_seconds, []
    for _ in range(CHANGES):
        oldest = next(job for job in simulation.engine.cluster.ledger.jobs.values() if job.admitted)
        simulation.apply([waiting.pop(oldest.name) | {"$patch": "delete"}])
        changes.append(simulation.settle().deciding_seconds)
    print(
        f"different: {count:,} workloads, at first {first:.2f} s, then {1000 * median(changes):.1f} ms for each that "
        "ends (target: under 50 ms)"
    )
    return median(changes)


def measure(count: int, scenario: str, fair: bool) -> float:
    """Returns the seconds of deciding time."""
    simulation = _simulation(fair)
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
        counts = args.workloads // 10, args.workloads
        if scenario == "different":
            small, large = (measure_change(count, args.fair_sharing) for count in counts)
            print(f"{scenario}: ten times the workloads make an end cost {large / small:.1f} times as much")
            continue
        small, large = (measure(count, scenario, args.fair_sharing) for count in counts)
        print(f"{scenario}: ten times the workloads cost {large / small:.1f} times as much (target: at most 15)")


if __name__ == "__main__":
    main()
