"""The input of the part `fair-share` of `busy`: a week of two equal teams whose gangs cannot run side by side."""

import random
from collections.abc import Iterator

from benchmarks import workloads
from benchmarks.busy_day import HOUR, NODE_GPUS, Day, DayJob, Size
from benchmarks.workloads import Object
from pumice.model.resources import GPU

NODES = 4
WEEK = 7 * 24 * HOUR
TEAMS = {"flood": 2.0, "calm": 0.7}
"""The part of the cluster's GPU time that each team submits. Both ask for more than their half."""
_MEDIAN_MINUTES = {"flood": 240, "calm": 120}


def make(seed: int) -> Day:
    """Each gang needs three or all four of the nodes. `flood` submits all at once, and `calm` at an even pace."""
    chance, made = random.Random(seed), list[DayJob]()
    for team, load in TEAMS.items():
        work, submitted = load * NODES * NODE_GPUS * WEEK, 0
        while submitted < work:
            size = Size(chance.choice((3, 4)), NODE_GPUS, _MEDIAN_MINUTES[team], 1)
            run_time = min(round(60 * size.median_minutes * chance.lognormvariate(0, 0.5)), 10 * HOUR)
            arrival = 0 if team == "flood" else round(WEEK * submitted / work)
            made.append(job := DayJob(f"job-{len(made)}", team, size, arrival, run_time, 2 * run_time))
            submitted += job.gpus * run_time
    return Day(NODES, WEEK, sorted(made, key=lambda job: job.arrival))


def cluster(*, shares: bool) -> Iterator[Object]:
    """Nodes, and a queue for each team. With `shares`, each deserves half of the GPUs."""
    for number in range(NODES):
        yield workloads.node(f"node-{number}", allocatable={GPU: str(NODE_GPUS)})
    for team in TEAMS:
        yield workloads.queue(team, reclaimable=True, **{"deserved": {GPU: NODES * NODE_GPUS // 2}} if shares else {})
