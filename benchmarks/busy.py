"""How well a full cluster is used: `python -m benchmarks.busy [--only PART] [--scheduler-conf FILE] [--hours N]`.

Each column of a part plays the same jobs in the simulator, and goes on until the last has ended. Apart from the CPU
time, the figures are the same on every machine.
"""

import argparse
import gc
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from benchmarks import busy_day, busy_week
from benchmarks.busy_day import HOUR, NODE_GPUS, Day, DayJob
from benchmarks.workloads import Object
from pumice.errors import InputError
from pumice.hooks.conf import Conf
from pumice.loading import load_conf, parse_conf
from pumice.loading.source import read_file
from pumice.model.resources import GPU
from pumice.simulator import Manifest
from pumice.simulator.history import History
from pumice.simulator.replay import Input, Replay, replay

PARTS = ("volcano", "kueue", "confs", "settings", "defragment", "fair-share")
CONFS = [Path(__file__).parents[1] / "conf" / f"{name}.conf" for name in ("no-evictions", "default", "gpu-packing")]
SIZE_CLASSES = {"1 GPU": range(1, 2), "2-4 GPUs": range(2, 5), "one node": range(8, 9), "2-8 nodes": range(16, 65)}


class Setup(NamedTuple):
    """One column: the conf, the queues, and what the jobs declare."""

    name: str
    conf: Conf
    kueue: bool = False
    estimates: bool = True
    shares: bool = False


def default_conf(
    *, spreads: bool = False, gather_after: str | None = None, moves: int | None = None, fair_share: bool = False
) -> Conf:
    """The default conf, or that with a change. `moves` is the budget of `defragment` in GPU hours."""
    conf = yaml.safe_load(read_file(None))
    if moves:
        conf["actions"] = conf["actions"].replace("reclaim", "defragment, reclaim")
        conf["configurations"].append({"name": "defragment", "arguments": {"budget": {GPU: moves, "cpu": 16 * moves}}})
    if fair_share:
        conf["tiers"][0]["plugins"].append({"name": "fair-share"})
    if gather_after:
        conf["configurations"].insert(0, {"name": "allocate", "arguments": {"gatherAfter": gather_after}})
    for plugin in (plugin for tier in conf["tiers"] for plugin in tier["plugins"]):
        if spreads and plugin["name"] in ("nodeorder", "binpack"):
            del plugin["arguments"]
    return parse_conf(yaml.safe_dump(conf), "the benchmark's conf")


def tables(confs: list[Path]) -> dict[str, tuple[str, list[Setup]]]:
    """The title and the columns of each part."""
    loads = [
        Setup("estimates", default_conf()),
        Setup("no estimates", default_conf(), estimates=False),
        Setup("shares, estimates", default_conf(), shares=True),
        Setup("shares, no estimates", default_conf(), estimates=False, shares=True),
    ]
    files = [Setup(path.stem, load_conf(path), shares=True) for path in confs]
    changes = [
        Setup("spreading", default_conf(spreads=True)),
        *(Setup(f"gatherAfter: {wait}", default_conf(gather_after=wait)) for wait in ("1m", "1h", "1000h")),
    ]
    moves = [
        Setup("off", default_conf()),
        Setup("on", default_conf(moves=4)),
        Setup("on, budget 32", default_conf(moves=32)),
    ]
    history = [
        Setup(f"{'on' if is_on else 'off'}{', shares' * shares}", default_conf(fair_share=is_on), shares=shares)
        for shares in (False, True)
        for is_on in (False, True)
    ]
    return {
        "volcano": ("Volcano's Queues, under the default conf", loads),
        "kueue": ("Kueue's ClusterQueues, under the default conf", [load._replace(kueue=True) for load in loads]),
        "confs": ("Confs, on Volcano's Queues with shares and estimates", files),
        "settings": ("One change to the default conf, on Volcano's Queues with estimates", changes),
        "defragment": ("The default conf and `defragment`, on Volcano's Queues with estimates", moves),
        "fair-share": ("The default conf and `fair-share`, in a week of two equal teams of which one floods", history),
    }


def play(setup: Setup, day: Day) -> dict[str, str]:
    """The figures of one column, by row."""
    started = time.process_time()
    played = _replay(setup, day, busy_day.cluster(day.nodes, kueue=setup.kueue, shares=setup.shares))
    history, summary = played.history, played.summary
    assert history and summary
    starts = {job: _runs(history, job.name)[-1][1] - job.run_time for job in day.jobs}
    waits = {job: start - job.arrival for job, start in starts.items()}
    return {
        "Useful GPU time": f"{_useful_gpu_seconds(day, starts, history) / (day.nodes * NODE_GPUS * day.seconds):.1%}",
        "Simulated time": f"{summary.seconds / HOUR:.1f} h",
        "Wait, all jobs": _median_and_tail(list(waits.values())),
        **{
            f"Wait, {name}": _median_and_tail([wait for job, wait in waits.items() if job.gpus in sizes])
            for name, sizes in SIZE_CLASSES.items()
        },
        "Worst wait": f"{max(waits.values()) / HOUR:.1f} h",
        "Evicted pods": f"{summary.evicted_pods:,}",
        "GPU hours lost": f"{summary.lost_hours.get(GPU, 0.0) + summary.other_lost_hours.get(GPU, 0.0):,.0f}",
        "CPU to simulate it": f"{time.process_time() - started:.0f} s",
    }


def play_week(setup: Setup, week: Day) -> dict[str, str]:
    """The figures of one column of the part `fair-share`, by row. The time in which the cluster drains is left out."""
    history = _replay(setup, week, busy_week.cluster(shares=setup.shares)).history
    assert history
    hours = dict.fromkeys(busy_week.TEAMS, 0.0)
    for job in week.jobs:
        start, end = _runs(history, job.name)[-1]
        hours[job.team] += job.gpus * max(0.0, min(end, week.seconds) - start) / HOUR
    return {
        **{f"GPU hours, {team}": f"{used:,.0f}" for team, used in hours.items()},
        "Difference, of the larger": f"{1 - min(hours.values()) / max(hours.values()):.1%}",
        "Useful GPU time": f"{sum(hours.values()) * HOUR / (week.nodes * NODE_GPUS * week.seconds):.1%}",
    }


def _replay(setup: Setup, day: Day, cluster: Iterable[Object]) -> Replay:
    objects = list(cluster)
    for job in day.jobs:
        objects += busy_day.objects_of(job, kueue=setup.kueue, estimates=setup.estimates)
    played = replay(setup.name, setup.conf, [Input("the day", list(map(Manifest, objects)))])
    results = played.steps[0].result.jobs
    if unfinished := [job.name for job in day.jobs if results[f"default/{job.name}"].succeeded < job.size.pods]:
        raise SystemExit(f"{setup.name}: {len(unfinished)} jobs never finished, such as {unfinished[0]}")
    return played


def _runs(history: History, name: str) -> list[tuple[float, float]]:
    """When each of a job's runs started and ended, in seconds into the day."""
    assert history.start is not None
    runs = history.jobs[f"default/{name}"].runs
    return [(run.start - history.start, (run.end or history.end) - history.start) for run in runs]


def _useful_gpu_seconds(day: Day, starts: dict[DayJob, float], history: History) -> float:
    """What services and completed runs held within the day. The time in which the cluster drains is left out."""
    spans = [(job.gpus, start, start + job.run_time) for job, start in starts.items()]
    spans += [(1, *run) for service in busy_day.SERVICES for run in _runs(history, service)]
    return sum(gpus * max(0.0, min(end, day.seconds) - start) for gpus, start, end in spans)


def _median_and_tail(waits: list[float]) -> str:
    if not waits:
        return "no such job"
    median, tail = np.percentile(waits, [50, 95]) / HOUR
    return f"{median:.1f} / {tail:.1f} h"


def _print_table(setups: list[Setup], columns: list[dict[str, str]]) -> None:
    rows = [["", *(setup.name for setup in setups)], ["---", *["--:"] * len(setups)]]
    rows += [[row, *(column[row] for column in columns)] for row in columns[0]]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    for title, *cells in rows:
        print("|", " | ".join([title.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="run just this part")
    parser.add_argument(
        "--scheduler-conf", type=Path, action="append", metavar="FILE", help="run the part confs, on these files"
    )
    parser.add_argument("--seed", type=int, default=1, help="another day")
    parser.add_argument("--nodes", type=int, default=busy_day.FEWEST_NODES, help="the jobs grow in number with them")
    parser.add_argument("--hours", type=int, default=24, help="a shorter or longer day")
    args = parser.parse_args()
    if args.nodes < busy_day.FEWEST_NODES:
        parser.error(f"--nodes: the largest gangs need at least {busy_day.FEWEST_NODES}")
    if args.hours < 1:
        parser.error("--hours: a day has at least 1")
    try:
        parts = tables(args.scheduler_conf or CONFS)
    except InputError as error:
        parser.error(str(error))
    gc.set_threshold(100_000, 50, 100)  # as in `pumice simulate`
    day = busy_day.make(args.nodes, args.hours * HOUR, args.seed)
    print(f"{len(day.jobs):,} jobs in {args.hours} h on {args.nodes} nodes of {NODE_GPUS} GPUs")
    print("Waits last until the run that completes, and are the median / the 95th percentile")
    chosen = [*(args.only or ()), *(["confs"] if args.scheduler_conf else ())]
    for part in dict.fromkeys(chosen or PARTS):
        title, setups = parts[part]
        player, jobs = (play_week, busy_week.make(args.seed)) if part == "fair-share" else (play, day)
        print(f"\n{title}\n", flush=True)
        _print_table(setups, [player(setup, jobs) for setup in setups])


if __name__ == "__main__":
    main()
