"""How fast Pumice decides, without an API server: `python -m benchmarks.deciding [--only PART]`.

The time is that of the sessions alone. Each measurement has a process of its own, so that its peak memory is too.
"""

import argparse
import gc
import resource
import statistics
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import NamedTuple

from benchmarks import workloads
from benchmarks.workloads import Object
from pumice.loading import parse_conf
from pumice.loading.source import read_file
from pumice.model.records import Evicted, Placed, SessionRan
from pumice.simulator import Simulation

NODES = 5000
BACKLOG_NODES = 2000
TREE_CONF = workloads.CONF.replace("{name: proportion}", "{name: capacity, enableHierarchy: true}")


class Change(NamedTuple):
    """What the cycles did that followed at once on some objects being applied."""

    seconds: float
    placed: int
    evictions: int


class Bench:
    def __init__(self, objects: Iterable[Object], conf: str = workloads.CONF, nodes: int = NODES) -> None:
        gc.set_threshold(100_000, 50, 100)  # as in `pumice simulate`
        self.simulation = Simulation(parse_conf(conf, "the benchmark's conf"))
        self._records: list[object] = []
        self.simulation.on_step.append(lambda step: self._records.extend(step.records))
        self.decide([*workloads.nodes(nodes), *objects], expected=0)

    def change(self, objects: Iterable[Object]) -> Change:
        self._records.clear()
        self.simulation.apply(list(objects))
        self.simulation.settle(until=self.simulation.now)
        return Change(
            sum(record.seconds for record in self._records if isinstance(record, SessionRan)),
            sum(len(record.nodes) for record in self._records if isinstance(record, Placed)),
            sum(isinstance(record, Evicted) for record in self._records),
        )

    def decide(self, objects: Iterable[Object], expected: int) -> float:
        """The seconds that it takes to place `expected` of these pods, and to find no place for the rest."""
        change = self.change(objects)
        if change.placed != expected:
            raise SystemExit(f"{change.placed} pods were placed instead of {expected}")
        return change.seconds


def plain(pods: int) -> float:
    return Bench(workloads.queues()).decide(workloads.gangs(pods), pods)


def own_requests(pods: int) -> float:
    return Bench(workloads.queues()).decide(workloads.gangs(pods, 1, request_of=workloads.own_request), pods)


def kept_apart(pods: int) -> float:
    return Bench(workloads.queues()).decide(workloads.gangs(pods, spec_of=workloads.kept_apart), pods)


def in_queues(pods: int, *levels: int) -> float:
    queues, leaves = workloads.queue_tree(levels)
    return Bench(queues, TREE_CONF).decide(workloads.gangs(pods, queue_names=leaves), pods)


def one_more_pod(running: int, stuck: int) -> float:
    """The stuck gangs would fit an empty cluster, but no node has that much left."""
    small = workloads.gangs(running, request_of=lambda job: {"cpu": "1", "memory": "1Gi"}, prefix="running")
    bench = Bench([*workloads.queues(), *workloads.already_running(small, NODES)])
    large = workloads.gangs(stuck, request_of=lambda job: workloads.mixed_request(job) | {"cpu": "60"}, prefix="stuck")
    bench.decide(large, expected=0)
    probes = (workloads.gang(f"probe-{number}", 1, "queue-0", {"cpu": "1", "memory": "100Mi"}) for number in range(9))
    return statistics.median(bench.decide(probe, expected=1) for probe in probes)


def different_jobs(waiting: int) -> tuple[float, float, float]:
    """Under the default conf, with every node full: the seconds of the first cycle, of an arrival and of an end."""
    whole_node = {"cpu": str(workloads.NODE_CPUS)}
    running = workloads.gangs(BACKLOG_NODES, 1, request_of=lambda job: whole_node, prefix="running")
    running = list(workloads.already_running(running, BACKLOG_NODES))
    bench = Bench([*workloads.queues(), *running], read_file(None).decode(), BACKLOG_NODES)

    def most_of_a_node(job: int) -> dict[str, str]:
        return workloads.own_request(job) | {"cpu": f"{33_000 + job}m"}

    first = bench.decide(workloads.gangs(waiting, 1, request_of=most_of_a_node), expected=0)
    late = (workloads.gang(f"late-{number}", 1, "queue-0", most_of_a_node(waiting + number)) for number in range(9))
    arrival = statistics.median(bench.decide(job, expected=0) for job in late)
    ending = [pod | {"status": {"phase": "Succeeded"}} for pod in running if pod["kind"] == "Pod"][:9]
    return first, arrival, statistics.median(bench.decide([pod], expected=1) for pod in ending)


def aged_backlog(waiting: int, first_size: int) -> list[Change]:
    """Sixteen pods end, one by one, after the first job of each of 20 queues has waited long enough for a reservation.

    The queues hold exactly their shares of full nodes. Their first jobs want `first_size` whole nodes each.
    """
    names, whole_node = [f"queue-{number}" for number in range(20)], {"cpu": str(workloads.NODE_CPUS)}
    share = {"cpu": str(workloads.NODE_CPUS * BACKLOG_NODES // len(names))}
    whole_nodes = partial(workloads.gangs, queue_names=names, request_of=lambda job: whole_node)
    running = list(workloads.already_running(whole_nodes(BACKLOG_NODES, 1, prefix="running"), BACKLOG_NODES))
    queues = [workloads.queue(name, deserved=share) for name in names]
    bench = Bench([*queues, *running], read_file(None).decode(), BACKLOG_NODES)

    def part_of_a_node(job: int) -> dict[str, str]:
        return workloads.own_request(job) | {"cpu": str(8 << job % 7 % 4)}

    bench.decide(whole_nodes(len(names) * first_size, first_size, prefix="first"), expected=0)
    bench.decide(workloads.gangs(waiting, 1, queue_names=names, request_of=part_of_a_node), expected=0)
    bench.simulation.settle(until=bench.simulation.now + 900)
    changes = []
    for pod in [pod for pod in running if pod["kind"] == "Pod"][::97][:16]:
        changes.append(bench.change([pod | {"status": {"phase": "Succeeded"}}]))
        bench.simulation.settle(until=bench.simulation.now + 120)
    return changes


def _with_peak_mib(measure: Callable[[], float]) -> tuple[float, float]:
    seconds = measure()
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def alone(measure: Callable[..., float], *args: int) -> tuple[float, float]:
    """Its seconds and its peak MiB, the simulated API server's included."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_peak_mib, partial(measure, *args)).result()


def report(what: str, measured: str, target: str, met: bool) -> None:
    print(f"{what:<62}{measured:>16}   target {target:<16}{'met' if met else 'MISSED'}", flush=True)


def report_rate(what: str, pods: int, seconds: float, target: int) -> None:
    report(what, f"{pods / seconds:,.0f} pods/s", f"{target:,} pods/s", pods / seconds >= target)


def gangs() -> None:
    (seconds, peak), (tenth, _) = alone(plain, 50_000), alone(plain, 5_000)
    report_rate("50,000 pods in gangs of 10", 50_000, seconds, 10_000)
    report("  peak memory", f"{peak:,.0f} MiB", "under 1,024 MiB", peak < 1024)
    report("  against a tenth of the pods", f"{seconds / tenth:.1f}×", "at most 12×", seconds / tenth <= 12)


def shapes() -> None:
    report_rate("20,000 jobs of one pod, each with its own request", 20_000, alone(own_requests, 20_000)[0], 2000)
    report_rate("20,000 pods with hostname anti-affinity and zone spread", 20_000, alone(kept_apart, 20_000)[0], 2000)


def queues() -> None:
    ratio = alone(in_queues, 20_000, 4, 16, 60, 200, 720)[0] / alone(in_queues, 20_000, 10)[0]
    report("20,000 pods in 1,000 queues of five levels, against 10 queues", f"{ratio:.2f}×", "at most 2×", ratio <= 2)


def busy() -> None:
    seconds, _ = alone(one_more_pod, 150_000, 10_000)
    report(
        "one more pod, with 150,000 running and 10,000 stuck", f"{seconds * 1000:.1f} ms", "under 10 ms", seconds < 0.01
    )


def backlog() -> None:
    first, arrival, end = different_jobs(10_000)
    report(f"10,000 different jobs wait for {BACKLOG_NODES:,} full nodes", f"{first:.2f} s", "under 2 s", first < 2)
    for what, seconds in (("one more arrives", arrival), ("a pod ends, and one of them starts", end)):
        report(f"  then {what}", f"{seconds * 1000:.1f} ms", "under 50 ms", seconds < 0.05)


def aged() -> None:
    for size, holders in ((1, "single pods"), (4, "gangs")):
        first, *later = aged_backlog(10_000, size)
        if not any(change.placed for change in later):
            raise SystemExit("no pod was placed")
        median, worst = statistics.median(change.seconds for change in later), max(later)
        what = f"a pod ends; 10,000 jobs wait, and 20 {holders} reserve"
        report(what, f"{median * 1000:.1f} ms", "under 50 ms", median < 0.05)
        print(f"  the worst of {len(later)}, with {worst.evictions} evictions: {worst.seconds * 1000:.0f} ms")
        print(f"  the first, which makes the reservations: {first.seconds * 1000:.0f} ms")


def main() -> None:
    parts = {part.__name__: part for part in (gangs, shapes, queues, busy, backlog, aged)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="run just this part")
    print(f"Deciding on {NODES:,} nodes, each of them scored")
    for name in parser.parse_args().only or parts:
        parts[name]()


if __name__ == "__main__":
    main()
