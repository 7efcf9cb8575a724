"""When a waiting job starts if every pod ends when it has declared to and no other job arrives, or why it does not.

The simulator runs on with the declared ends in place of `pumice.dev/run-time`, which no real cluster knows. A pod that
declares no end, or has overrun it, runs for ever there.
"""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec import Struct, field

from pumice.inspect.inspection import Inspection
from pumice.inspect.shortage import Shortage
from pumice.manifests.kinds import POD, POD_GROUP, WORKLOAD, Kind, Object
from pumice.manifests.meta import key_of
from pumice.model.records import Admitted
from pumice.simulator import JobResult
from pumice.simulator.status import node_of

HORIZON = 90 * 86400.0
_MOST_INSTANTS = 20_000
_MOST_OBSTACLES = 20
_MOST_PODS = 5

Why = Literal["Ahead", "NeverEnds", "Overrun", "NoEnd"]


class Obstacle(Struct):
    """A job that still has what the waiting job needs, once all declared ends have passed."""

    job: str
    why: Why
    pods: list[str]
    """The first few of its pods that run now."""


class NoStart(Struct):
    """Why the declared ends give no start time."""

    code: Literal["Blocked", "NeverFits", "Refused", "TooFar"]
    message: str = ""
    """For "Refused": why the job still waits in the end."""
    obstacles: list[Obstacle] = field(default_factory=list)


class _Present(NamedTuple):
    """The moment from which the forecast runs."""

    time: float
    jobs: dict[str, JobResult]


class _StopError(Exception):
    """Raised to stop the simulation."""


def forecast(inspection: Inspection, key: str) -> int | NoStart:
    """The seconds until more of the job starts. Do not use `inspection` afterwards: its clock runs on."""
    simulation = inspection.simulation
    present = _Present(simulation.now, inspection.jobs)
    start = _Start(inspection, key)
    instants = 0

    def declared_end(obj: Object, started: float) -> float | None:
        end = _end_of(inspection, obj, started)
        return end if end is not None and present.time < end < math.inf else None

    def look() -> None:
        nonlocal instants
        instants += 1
        if start.has_come() or instants > _MOST_INSTANTS or simulation.now > present.time + HORIZON:
            raise _StopError

    simulation.replace_run_times(declared_end)
    simulation.on_rest.append(look)
    try:
        inspection.run_until(None)
    except _StopError:
        return round(simulation.now - inspection.now) if start.has_come() else NoStart("TooFar")
    simulation.on_rest.remove(look)
    simulation.engine.try_again()
    inspection.run_until(simulation.now)
    return _no_start(inspection, key, present)


class _Start:
    """Watches for one of the job's pods to get a node or, where no pod will, for the job to be admitted."""

    def __init__(self, inspection: Inspection, key: str) -> None:
        self._simulation = simulation = inspection.simulation
        self._key = key
        self._is_bound = False
        self._records_seen = len(simulation.records)
        has_no_pods = inspection.jobs[key].kind in (WORKLOAD.name, POD_GROUP.name) and not inspection.live_pods(key)
        is_enough = has_no_pods or not inspection.view.nodes()
        self._to_admit = {job.key for job in inspection.model_jobs.get(key, ())} if is_enough else set()
        simulation.api.watchers.append(self._on_change)

    def has_come(self) -> bool:
        records = self._simulation.records[self._records_seen :]
        if self._is_bound or any(isinstance(each, Admitted) and each.job in self._to_admit for each in records):
            return True
        self._records_seen += len(records)
        return False

    def _on_change(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind is POD and old and new and node_of(new) and not node_of(old):
            self._is_bound |= self._simulation.job_index.top(new).key == self._key


def _end_of(inspection: Inspection, obj: Object, started: float) -> float | None:
    """The declared end of a pod or a Workload. `started` counts only for a pod without a node, if there are none."""
    simulation = inspection.simulation
    simulation.engine.sync(simulation.now)
    view = simulation.view
    if obj["kind"] == POD.name:
        return view.expected_end(obj["metadata"]["uid"], started)
    return view.workload_end(job) if (job := view.workloads.get(key_of(obj))) else None


def _no_start(inspection: Inspection, key: str, present: _Present) -> NoStart:
    job = next((job for job in inspection.model_jobs.get(key, ()) if job.reason), None)
    if not (job and job.reason):
        return NoStart("Refused", inspection.why_it_waits(key))
    shortage = Shortage(inspection, job)
    if shortage.never_starts:
        return NoStart("NeverFits")
    others = [other for other in dict.fromkeys(_in_the_way(shortage)) if other != key and other in present.jobs]
    obstacles = [_obstacle(inspection, other, present) for other in others[:_MOST_OBSTACLES]]
    return NoStart("Blocked", "", obstacles) if obstacles else NoStart("Refused", inspection.why_it_waits(key))


def _in_the_way(shortage: Shortage) -> Iterator[str]:
    """The keys of the jobs that hold what the job lacks, or that it may not pass."""
    inspection, reason = shortage.inspection, shortage.reason
    job_index = inspection.simulation.job_index
    if line := shortage.line():
        if line.strict and line.ahead:
            yield from line.ahead
            return
        view, jobs = shortage.view, inspection.model_jobs
        yield from (key for key in line.ahead if not any(view.refusals(job).hopeless for job in jobs.get(key, ())))
    yield from (job_index.of_model_job(shortage.view, named) for named in (reason.jobs if reason else ()))
    yield from (holder.job for holder in shortage.holders if holder.job)
    if shortage.blocker:
        promised = (job for queue in shortage.blocker.walk() for job in queue.all_jobs() if job.admitted)
        yield from (shortage.top_keys.get(job, "") for job in promised if job.min_resources.keys() & shortage.keys)
    elif reason and reason.code in ("NoRoom", "NoDomain"):
        # `holders` does not name other schedulers' pods. With no short resource, a filter may object to any pod.
        for task in shortage.view.tasks_on(shortage.suitable_nodes):
            if not shortage.keys or (task.job is None and shortage.keys[0] in task.request):
                yield job_index.key(task.pod)


def _obstacle(inspection: Inspection, key: str, present: _Present) -> Obstacle:
    was = present.jobs[key]
    if was.pending and not was.running:
        return Obstacle(key, "Ahead", [])
    pods = [pod for pod in inspection.live_pods(key) if node_of(pod)]
    workloads = [workload for workload, _ in inspection.simulation.job_index.parts(key).workloads]
    ends = [end for obj in pods or workloads if (end := _end_of(inspection, obj, present.time)) is not None]
    why: Why = "NeverEnds" if math.inf in ends else "Overrun" if ends else "NoEnd"
    return Obstacle(key, why, sorted(map(key_of, pods))[:_MOST_PODS])
