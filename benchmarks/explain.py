"""How long `pumice --help` takes, and `pumice explain` on a full cluster of 1,000 nodes and 5,000 pods."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks import workloads
from pumice.inspect import snapshot
from pumice.inspect.scheduler import Scheduler
from pumice.loading import load_conf
from pumice.manifests.kinds import Object
from pumice.simulator import Simulation

PUMICE = [sys.executable, "-c", "from pumice.cli import main; main()"]
NODES, PODS, GANG = 1000, 5000, 10


def full_cluster() -> list[Object]:
    """A snapshot in which every node is full, and the last ten gangs wait."""
    running = PODS - 10 * GANG
    room = {"cpu": "40", "memory": "256Gi", "pods": "110"}
    objects = [workloads.node(f"node-{number}", allocatable=room) for number in range(running // 5)]
    objects += [workloads.node(f"small-{n}", allocatable=room | {"cpu": "4"}) for n in range(NODES - len(objects))]
    objects += [workloads.queue(f"queue-{number}", deserved={"cpu": str(running * 8 // 10)}) for number in range(10)]
    for number in range(PODS // GANG):
        objects += workloads.gang(f"job-{number}", GANG, f"queue-{number % 10}", {"cpu": "8", "memory": "16Gi"})
    simulation = Simulation(load_conf(None))
    simulation.apply(objects)
    simulation.settle()
    return snapshot.take(simulation.api.objects(), Scheduler(), simulation.now)


def timed(*arguments: str) -> tuple[float, float, str]:
    """The best of three runs: seconds on the clock, seconds of CPU, and the output."""
    runs = []
    for _ in range(3):
        start, cpu = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        output = subprocess.run([*PUMICE, *arguments], check=True, capture_output=True, text=True).stdout
        runs.append((time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu, output))
    return min(runs)


def main() -> None:
    seconds, cpu, _ = timed("--help")
    print(f"pumice --help: {seconds:.2f} s, {cpu:.2f} s of CPU (target: under 0.3 s)")
    objects = full_cluster()
    job = next(obj for obj in objects if obj["kind"] == "Pod" and "nodeName" not in obj["spec"])["metadata"]["name"]
    texts = {
        "json": json.dumps(objects),
        "yaml": yaml.dump_all(json.loads(json.dumps(objects)), Dumper=yaml.CSafeDumper),
    }
    with tempfile.TemporaryDirectory() as folder:
        for form, text in texts.items():
            (path := Path(folder, f"snapshot.{form}")).write_text(text)
            seconds, cpu, output = timed("explain", job, "-f", str(path), "-o", "json")
            answer = json.loads(output)
            assert answer["cause"] and answer["suggestions"], answer
            print(
                f"pumice explain, {NODES:,} nodes, {PODS:,} pods, {form.upper()}, {answer['tried']} changes tried: "
                f"{seconds:.2f} s, {cpu:.2f} s of CPU (target: under 3 s)"
            )


if __name__ == "__main__":
    main()
