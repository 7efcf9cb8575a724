"""A run in a few numbers."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from pumice.model.lost_work import in_hours
from pumice.model.resources import GPU, GPU_MILLI, PODS, with_shares_as_gpus
from pumice.simulator.history import History, JobHistory

NO_QUEUE = "(no queue)"


@dataclass(frozen=True)
class Waits:
    """Seconds from a job's arrival to its first start. Jobs that never start are only counted."""

    started: int
    never_started: int
    median: float | None
    p95: float | None


@dataclass(frozen=True)
class Summary:
    """The utilisation, waits and evictions of a whole simulation."""

    useful_utilisation: dict[str, float]
    """`utilisation` without the runs that were lost."""
    seconds: float
    """From the first arrival to the last arrival, start or stop."""
    utilisation: dict[str, float]
    """The part of the nodes' allocatable that pods held over that time."""
    waits: Waits
    waits_by_queue: dict[str, Waits]
    waits_by_size: dict[str, Waits]
    evictions: int
    evicted_pods: int
    lost_hours: dict[str, float]
    """What evicted pods had run for: hours of a pod, a core, a GiB or a device."""
    other_lost_hours: dict[str, float]
    """The same for the pods that were lost in any other way."""


def wait_of(job: JobHistory) -> float | None:
    return None if job.started is None else job.started - job.submitted


def size_classes(history: History) -> dict[str, list[JobHistory]]:
    """The jobs that started, by their GPUs if any job has one, else by their pods."""
    started = [job for job in history.jobs.values() if job.runs]
    measure = GPU if any(job.size.get(GPU) or job.size.get(GPU_MILLI) for job in started) else PODS

    def size(job: JobHistory) -> float:
        return job.size.get(measure, 0) + job.size.get(GPU_MILLI, 0) / 1000

    return _grouped(sorted(started, key=size), lambda job: _size_class(size(job), measure))


def summarise(history: History) -> Summary:
    jobs = list(history.jobs.values())
    queues = _grouped(sorted(jobs, key=lambda job: job.queue), lambda job: job.queue or NO_QUEUE)
    return Summary(
        useful_utilisation=_utilisation(history, without=history.lost_on_nodes),
        seconds=0.0 if history.start is None else history.end - history.start,
        utilisation=_utilisation(history, without={}),
        waits=_waits(jobs),
        waits_by_queue={name: _waits(members) for name, members in queues.items()},
        waits_by_size={name: _waits(members) for name, members in size_classes(history).items()},
        evictions=len(history.evictions),
        evicted_pods=history.evicted_pods,
        lost_hours=in_hours(history.lost),
        other_lost_hours=in_hours(history.lost_otherwise),
    )


def _utilisation(history: History, without: Mapping[str, float]) -> dict[str, float]:
    held, lost, offered = map(with_shares_as_gpus, (history.used, without, history.offered))
    return {
        name: max(0.0, used - lost.get(name, 0.0)) / offered[name]
        for name, used in sorted(held.items())
        if name != PODS and offered.get(name)
    }


def _size_class(size: float, measure: str) -> str:
    noun = "GPU" if measure == GPU else "pod"
    if 0 < size < 1:
        return "part of a GPU"
    if size < 2:
        return f"{int(size) or 'no'} {noun}"
    low = 1 << (int(size).bit_length() - 1)
    return f"{low}-{2 * low - 1} {noun}s"


def _grouped(jobs: list[JobHistory], group_of: Callable[[JobHistory], str]) -> dict[str, list[JobHistory]]:
    groups = defaultdict(list)
    for job in jobs:
        groups[group_of(job)].append(job)
    return groups


def _waits(jobs: list[JobHistory]) -> Waits:
    seconds = [wait for job in jobs if (wait := wait_of(job)) is not None]
    median, p95 = np.percentile(seconds, [50, 95]).tolist() if seconds else (None, None)
    return Waits(len(seconds), len(jobs) - len(seconds), median, p95)
