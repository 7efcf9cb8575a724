"""What a filter and a score cost, in process and behind gRPC: `python -m benchmarks.plugins`."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import workloads
from benchmarks.deciding import report, report_rate
from pumice.api import Node, Task, hookimpl
from pumice.loading import parse_conf
from pumice.model.records import Placed, PluginFailed, Record, SessionRan
from pumice.simulator import Simulation

NODES, PODS, ROUNDS = 1000, 5000, 3


class ByLabels:
    """Reads an annotation of the pod and labels of the node."""

    @hookimpl
    def filter_node(self, task: Task, node: Node) -> bool:
        return node.labels[workloads.ZONE] != task.annotations.get("example.com/avoid", "zone-0")

    @hookimpl
    def score_node(self, node: Node) -> float:
        return len(node.labels[workloads.HOSTNAME])


class ByUsage:
    """Reads what every placement changes."""

    @hookimpl
    def filter_node(self, task: Task, node: Node) -> bool:
        return node.free("cpu") - task.request["cpu"] >= 2000

    @hookimpl
    def score_node(self, node: Node) -> float:
        return node.free("cpu") / 1000


def decide(plugin: str = "") -> tuple[float, dict[str, str]]:
    """The seconds of the best round, and each pod's node."""
    text = workloads.CONF + (f"- plugins: [{plugin}]\n" if plugin else "")
    rounds = []
    for _ in range(ROUNDS):
        records: list[Record] = []
        simulation = Simulation(parse_conf(text, extra={cls.__name__: cls for cls in (ByLabels, ByUsage)}))
        simulation.on_step.append(lambda step, records=records: records.extend(step.records))
        simulation.apply([*workloads.nodes(NODES), *workloads.queues(), *workloads.gangs(PODS)])
        simulation.settle(until=simulation.now)
        nodes = {pod: node for record in records if isinstance(record, Placed) for pod, node in record.nodes.items()}
        failures = [record for record in records if isinstance(record, PluginFailed)]
        if failures or len(nodes) != PODS:
            raise SystemExit(f"{len(nodes)} of {PODS} pods were placed; failures: {failures[:1]}")
        rounds.append(sum(record.seconds for record in records if isinstance(record, SessionRan)))
    return min(rounds), nodes


@contextmanager
def served(cls: type) -> Iterator[str]:
    pumice = Path(sys.executable).with_name("pumice")
    command = [str(pumice), "plugins", "serve", f"benchmarks.plugins:{cls.__name__}", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[1]) as server:
        try:
            assert server.stdout
            address = server.stdout.readline().split()[-1]
            yield f"{{name: grpc, arguments: {{address: '{address}', timeout: 10s}}}}"
        finally:
            server.terminate()


def main() -> None:
    without, _ = decide()
    print(f"{PODS:,} pods in gangs of 10 on {NODES:,} nodes; without the plugin, {PODS / without:,.0f} pods/s")
    for cls, reads in ((ByLabels, "labels"), (ByUsage, "usage")):
        seconds, nodes = decide(f"{{name: {cls.__name__}}}")
        share = without / seconds
        report(f"plain functions that read {reads}", f"{share:.0%} of that", "50%", share >= 0.5)
        with served(cls) as plugin:
            seconds, remote_nodes = decide(plugin)
        report_rate("  the same class behind gRPC on loopback", PODS, seconds, 1000)
        moved = sum(remote_nodes[pod] != node for pod, node in nodes.items())
        report("  pods that gRPC placed differently", str(moved), "0", not moved)


if __name__ == "__main__":
    main()
