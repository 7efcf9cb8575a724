"""How long evictions take to plan on a full cluster, and what waiting jobs that can evict nobody add to a cycle."""

import argparse
import gc
import statistics
from collections.abc import Callable

from benchmarks import workloads
from benchmarks.workloads import Object
from pumice.loading import load_conf
from pumice.model.records import Evicted, SessionRan
from pumice.simulator import Simulation

PODS_PER_NODE, GANG, WAITING = 20, 512, 5000
_SLICE = {"cpu": f"{workloads.NODE_CPUS * 1000 // PODS_PER_NODE}m", "memory": "8Gi"}
_URGENT = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 100}


def full_cluster(nodes: int) -> Simulation:
    """Queue `busy` fills it with gangs of 10, half of that on loan from queue `idle`."""
    half = {"cpu": str(nodes * workloads.NODE_CPUS // 2)}
    running = workloads.gangs(nodes * PODS_PER_NODE, queue_names=["busy"], request_of=lambda job: _SLICE)
    simulation = Simulation(load_conf(None))
    simulation.apply([*workloads.nodes(nodes), _URGENT, *(workloads.queue(q, deserved=half) for q in ("busy", "idle"))])
    cycles(simulation, list(workloads.already_running(running, nodes)))
    return simulation


def cycles(simulation: Simulation, objects: list[Object]) -> tuple[list[float], int]:
    """Apply objects with the clock held. Returns the seconds of each cycle that follows, and the pods evicted."""
    simulation.records.clear()
    simulation.apply(objects)
    simulation.settle(simulation.now)
    records = simulation.records
    evicted = sum(len(record.pods) for record in records if isinstance(record, Evicted))
    return [record.seconds for record in records if isinstance(record, SessionRan)], evicted


def plan(nodes: int, action: str) -> None:
    size = GANG * nodes // 1000
    group, *pods = workloads.gang(
        "large", size, "busy" if action == "preempt" else "idle", {"cpu": "8", "memory": "16Gi"}
    )
    group["spec"]["priorityClassName"] = "urgent"
    seconds, evicted = cycles(full_cluster(nodes), [group, *pods])
    if not evicted:
        raise SystemExit(f"{action} evicted nothing")
    print(f"{action}: planned {evicted:,} evictions for a gang of {size} in {max(seconds):.3f} s (target: under 1 s)")


def typical_cycle(simulation: Simulation, event: Callable[[int], list[Object]], rounds: range) -> float:
    return statistics.median(max(cycles(simulation, event(number))[0]) for number in rounds)


def _arrival(number: int) -> list[Object]:
    return workloads.gang(f"late-{number}", 1, "busy", {"cpu": "9"})


def _departure(number: int) -> list[Object]:
    """It frees too little for any of the waiting jobs."""
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"job-{number}-0"}}
    return [pod | {"$patch": "delete"}]


def _edit(number: int) -> list[Object]:
    """The worst case: every waiting job has to be considered again."""
    return [workloads.queue("spare", weight=number + 1)]


def wait(nodes: int, sorts: int) -> None:
    def request_of(job: int) -> dict[str, str]:
        return {"cpu": "4", "memory": f"{1024 + job % sorts}Mi"}

    events = {"a job arrives": _arrival, "a pod ends": _departure, "a queue is edited": _edit}
    simulation, count = full_cluster(nodes), WAITING * nodes // 1000
    before = {name: typical_cycle(simulation, event, range(3)) for name, event in events.items()}
    waiting = workloads.gangs(count, 1, queue_names=["busy"], request_of=request_of, prefix="waiting")
    if cycles(simulation, list(waiting))[1]:
        raise SystemExit("the waiting jobs evicted")
    for name, event in events.items():
        added = (typical_cycle(simulation, event, range(3, 6)) - before[name]) * 1000
        print(f"{count:,} waiting jobs of {sorts:,} sorts add {added:.1f} ms when {name} (target: under 50 ms)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000, help="everything else scales with it")
    parser.add_argument("--sorts", type=int, default=100, help="how many different requests the waiting jobs have")
    options = parser.parse_args()
    gc.set_threshold(100_000, 50, 100)  # as in `pumice simulate`
    print(f"{options.nodes:,} full nodes, {options.nodes * PODS_PER_NODE:,} running pods")
    plan(options.nodes, "preempt")
    plan(options.nodes, "reclaim")
    wait(options.nodes, options.sorts)


if __name__ == "__main__":
    main()
