"""How long a trace takes to replay: `python -m benchmarks.trace [NODES.csv JOBS.csv]`.

Without arguments it makes up a trace with the size and the columns of Alibaba's GPU trace of 2023; docs/tuning.md
says where to get the real one. The time is that of the whole command, from start to exit.
"""

import argparse
import csv
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

NODES, JOBS, DAYS, TARGET_SECONDS = 1523, 8152, 150, 30
HELP_TARGET_SECONDS = 0.3
_PUMICE = sys.executable, "-c", "from pumice.cli import main; main()"


def made_up_nodes(rng: random.Random) -> Iterator[tuple[object, ...]]:
    yield "sn", "cpu_milli", "memory_mib", "gpu", "model"
    for number in range(NODES):
        cores, gpus, model = rng.choice([(32, 0, ""), (64, 2, "P100"), (104, 2, "T4"), (96, 8, "V100"), (96, 8, "G2")])
        yield f"node-{number}", cores * 1000, cores * 4096, gpus, model


def made_up_jobs(rng: random.Random) -> Iterator[tuple[object, ...]]:
    yield "name", "cpu_milli", "memory_mib", "num_gpu", "creation_time", "deletion_time"
    sizes = [(rng.randrange(2000, 32_000), rng.randrange(4096, 65_536)) for _ in range(50)]
    for number, arrival in enumerate(sorted(rng.randrange(DAYS * 86400) for _ in range(JOBS))):
        [gpus] = rng.choices([0, 1, 2, 8], weights=[13, 85, 1, 1])
        yield f"pod-{number}", *rng.choice(sizes), gpus, arrival, arrival + round(rng.lognormvariate(7, 2))


def timed(*arguments: str) -> tuple[float, str]:
    started = time.perf_counter()
    output = subprocess.run([*_PUMICE, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout
    return time.perf_counter() - started, output


def report(what: str, seconds: float, target: float) -> None:
    print(f"{what:<62}{seconds:>8.2f} s   target under {target} s   {'met' if seconds < target else 'MISSED'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="a list of nodes, then a list of jobs")
    files = parser.parse_args().files
    with tempfile.TemporaryDirectory() as folder:
        origin = "given" if files else "made-up"
        if not files:
            files = [Path(folder, "nodes.csv"), Path(folder, "jobs.csv")]
            for path, rows in zip(files, (made_up_nodes, made_up_jobs), strict=True):
                with path.open("w", newline="") as file:
                    csv.writer(file).writerows(rows(random.Random(1)))
        seconds, output = timed("simulate", "-o", "json", *map(str, files))
    summary = json.loads(output)["summary"]
    what = f"The {origin} trace: {summary['waits']['started']:,} jobs started in {summary['seconds'] / 86400:.0f} days"
    report(what, seconds, TARGET_SECONDS)
    report("pumice --help", min(timed("--help")[0] for _ in range(5)), HELP_TARGET_SECONDS)


if __name__ == "__main__":
    main()
