"""A 1,024-pod gang with a hard network limit on 5,000 nodes in three tiers: `python -m benchmarks.topology`.

The time is that of the sessions alone, under the default conf.
"""

from collections.abc import Iterator

from benchmarks import workloads
from benchmarks.deciding import report
from benchmarks.workloads import Object
from pumice.loading import load_conf
from pumice.simulator import Simulation

NODES, GANG = 5000, 1024
NODES_PER_RACK, RACKS_PER_ROW, ROWS_PER_HALL = 25, 10, 5
NODES_PER_HALL = NODES_PER_RACK * RACKS_PER_ROW * ROWS_PER_HALL
WHOLE_NODE = {"cpu": "32", "memory": "256Gi", "nvidia.com/gpu": "8"}


def hypernode(name: str, tier: int, member_type: str, members: list[str]) -> Object:
    listed = [{"type": member_type, "selector": {"exactMatch": {"name": member}}} for member in members]
    spec = {"tier": tier, "members": listed}
    return {"apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode", "metadata": {"name": name}, "spec": spec}


def data_centre() -> Iterator[Object]:
    below, member_type = [f"node-{number}" for number in range(NODES)], "Node"
    yield from (workloads.node(name, allocatable={"nvidia.com/gpu": "8"}) for name in below)
    for tier, size in enumerate((NODES_PER_RACK, RACKS_PER_ROW, ROWS_PER_HALL), 1):
        groups = {f"tier-{tier}-{at // size}": below[at : at + size] for at in range(0, len(below), size)}
        yield from (hypernode(name, tier, member_type, members) for name, members in groups.items())
        below, member_type = list(groups), "HyperNode"
    yield {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 100}


def place_gang(full: bool) -> tuple[float, int]:
    """The seconds taken and the pods evicted. A full cluster runs gangs of four, one pod to a node."""
    simulation = Simulation(load_conf(None))
    fillers = workloads.gangs(NODES if full else 0, 4, queue_names=["default"], request_of=lambda job: WHOLE_NODE)
    simulation.apply([*data_centre(), *workloads.already_running(fillers, NODES)])
    simulation.settle()

    group, *pods = workloads.gang("gang", GANG, "default", WHOLE_NODE, priorityClassName="urgent")
    group["spec"] |= {"priorityClassName": "urgent", "networkTopology": {"mode": "hard", "highestTierAllowed": 3}}
    simulation.apply([group, *pods])
    result = simulation.settle()
    gang = result.jobs["default/gang"]
    halls = {int(name.removeprefix("node-")) // NODES_PER_HALL for name in gang.nodes}
    if (gang.running, len(halls)) != (GANG, 1):
        raise SystemExit(f"{gang.running} pods run in {len(halls)} halls: {gang.reason}")
    return result.deciding_seconds, sum(job.evicted for job in result.jobs.values())


def main() -> None:
    print(f"A gang of {GANG:,} pods, one to a node, within one of four halls of {NODES_PER_HALL:,} nodes")
    seconds, _ = place_gang(full=False)
    report("on empty nodes", f"{seconds * 1000:.0f} ms", "under 200 ms", seconds < 0.2)
    seconds, evicted = place_gang(full=True)
    report(f"on full nodes, evicting {evicted:,} pods", f"{seconds:.2f} s", "under 2 s", seconds < 2)


if __name__ == "__main__":
    main()
