"""Finds deadlocks: jobs that wait for room or quota which only jobs that themselves wait can give back.

It is the classic test, played in the simulator with the clock held still. Every job that can run to its end is taken
away, then those that start in its room, and so on. Services stay. If some of the jobs that hold and wait are left, they
are taken away one by one, and whoever starts only then was deadlocked. So a job that waits for a long job or a service,
or that could never fit, is in no deadlock.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pumice.inspect.changes import delete_job
from pumice.inspect.conf_checks import Finding
from pumice.inspect.inspection import Inspection
from pumice.manifests.kinds import BATCH_JOB, POD, WORKLOAD, Object
from pumice.manifests.meta import is_deleting, owner_uids
from pumice.model.job import Job
from pumice.model.promises import promised_to
from pumice.model.queue import Queue
from pumice.model.task import PENDING
from pumice.model.values import format_duration
from pumice.simulator import JobResult

_MOST_NAMED = 10


class Deadlock(NamedTuple):
    """Jobs that cannot go on, by the keys of their top-level objects."""

    holding: list[str]
    """They wait while they hold room or quota."""
    behind: list[str]
    """They only wait."""
    to_delete: list[str]
    """Those of `holding` without which the others go on."""


class _Stuck(NamedTuple):
    """A job that is left when all that can end has ended."""

    nodes: set[str]
    trees: set[Queue]
    """The root of its queue."""
    lacks_quota: bool


def check_deadlocks(inspection: Inspection) -> list[Finding]:
    """Call it before `decided`, which lets time pass."""
    if not (inspection.view.nodes() and (deadlocks := inspection.on_a_copy(find_deadlocks))):
        return []
    ends = inspection.on_a_copy(_seconds_until_they_let_go)
    return [_finding(inspection, each, ends) for each in deadlocks]


def find_deadlocks(inspection: Inspection) -> list[Deadlock]:
    """Do not use `inspection` afterwards: its jobs are deleted."""
    inspection.simulation.replace_run_times(_never)
    _come_to_rest(inspection)
    holding = [key for key in inspection.model_jobs if _holds_and_waits(inspection, key)]
    # The `minResources` of a job that has no pod on a node stand only in the way of a job that waits for `enqueue`.
    if all(job.admitted for job in inspection.view.jobs.values()):
        holding = [key for key in holding if any(job.seated or job.workload for job in inspection.model_jobs[key])]
    if not holding:
        return []
    ending = _Ending(inspection, holding)
    ending.end_all_that_can(for_all=False)
    inspection.simulation.engine.try_again()
    _come_to_rest(inspection)
    stuck = {key: _stuck(inspection, key) for key, result in inspection.jobs.items() if result.pending}
    deadlocks, deleted = [], []
    while ending.holding:
        last, _ = ending.holding.popitem()
        deleted.append(last)
        delete_job(inspection.simulation, last)
        if started := {key: nodes for key, nodes in ending.end_all_that_can(for_all=True).items() if key in stuck}:
            needed = [key for key in deleted[:-1] if _stood_in_the_way(key, started, stuck)] + [last]
            holders = sorted({*needed, *started.keys() & holding})
            deadlocks.append(Deadlock(holders, [key for key in started if key not in holders], sorted(needed)))
            deleted = [key for key in deleted if key not in needed]
    return deadlocks


class _Ending:
    """Takes away the jobs that could run to their end."""

    def __init__(self, inspection: Inspection, holding: list[str]) -> None:
        self.holding = dict.fromkeys(sorted(holding, key=lambda key: _age_and_rank(inspection.model_jobs[key])))
        """The jobs that have held and waited from the start, and still do. The one that matters least is last."""
        self._inspection = inspection
        self._ended: set[str] = set()
        self._started: dict[str, int] = {key: result.running for key, result in inspection.jobs.items()}

    def end_all_that_can(self, *, for_all: bool) -> dict[str, set[str]]:
        """Returns the nodes of each job that started. Unless `for_all`, it stops once none holds and waits."""
        inspection, started = self._inspection, {}
        while self.holding or for_all:
            _come_to_rest(inspection)
            count = len(self._ended)
            for key, result in inspection.jobs.items():
                if key in self._ended or (key in self.holding and _holds_and_waits(inspection, key)):
                    continue
                self.holding.pop(key, None)
                if result.running > self._started.get(key, 0) or (result.kind == WORKLOAD.name and result.admitted):
                    started[key], self._started[key] = set(result.nodes), result.running
                if self._would_end(key, result):
                    self._ended.add(key)
                    delete_job(inspection.simulation, key)
            if len(self._ended) == count:
                break
        return started

    def _would_end(self, key: str, result: JobResult) -> bool:
        """Whether the job holds anything that it will give back. In doubt it will."""
        inspection = self._inspection
        jobs = inspection.model_jobs.get(key, ())
        has_quota = any(job.workload.reservation if job.workload else job.admitted and not job.pending for job in jobs)
        if not (result.running or has_quota):
            return False
        uids = (pod["metadata"]["uid"] for pod in inspection.live_pods(key))
        return all(inspection.view.expected_end(uid, inspection.simulation.now) != math.inf for uid in uids)


def _never(obj: Object, started: float) -> None:
    """For `replace_run_times`: nothing ends by itself."""


def _come_to_rest(inspection: Inspection) -> None:
    """Do all that there is to do at this instant, with terminating pods gone at once."""
    api, gone = inspection.simulation.api, set[str]()
    while True:
        inspection.run_until(api.now)
        leaving = {pod["metadata"]["uid"] for pod in api.all(POD).values() if is_deleting(pod)} - gone
        if not leaving:
            return
        gone |= leaving
        for pod in filter(None, map(api.by_uid, sorted(leaving))):
            api.remove(POD, pod)


def _holds_and_waits(inspection: Inspection, key: str) -> bool:
    """Whether the job holds room or quota, and cannot end before more of its pods have started."""
    result, jobs = inspection.jobs[key], inspection.model_jobs.get(key, ())
    if not result.pending:
        return False
    if any(job.workload and job.admitted and not job.tasks for job in jobs):
        # Another scheduler places its pods. Those of a batch Job may run one after another.
        return bool(inspection.live_pods(key)) and not (result.running and result.kind == BATCH_JOB.name)
    return any(map(_holds_without_its_minimum, jobs)) or _is_a_driver_alone(jobs)


def _holds_without_its_minimum(job: Job) -> bool:
    holds = job.seated or (job.admitted if job.workload else promised_to(job))
    return bool(holds and job.pending and not job.is_whole())


def _is_a_driver_alone(jobs: Sequence[Job]) -> bool:
    """Whether a running pod waits for others, of which none runs: pods that it owns, or its `minResources`."""
    tasks = [task for job in jobs for task in job.tasks.values()]
    running = {task.uid for task in tasks if task.state.stays}
    if owned := [task.state for task in tasks if not running.isdisjoint(owner_uids(task.pod))]:
        return PENDING in owned and not any(state.stays for state in owned)
    started = {(task.role, task.request) for task in tasks if task.state.stays}
    return any(
        started.isdisjoint((task.role, task.request) for task in job.pending)
        for job in jobs
        if job.seated and job.pending and promised_to(job)
    )


def _age_and_rank(jobs: list[Job]) -> tuple[int, float, str]:
    return -jobs[0].priority, jobs[0].created, jobs[0].key


def _stuck(inspection: Inspection, key: str) -> _Stuck:
    jobs = inspection.model_jobs.get(key, ())
    lacks_quota = any(job.reason and job.reason.queue for job in jobs)
    return _Stuck(set(inspection.jobs[key].nodes), {job.queue.path[-1] for job in jobs}, lacks_quota)


def _stood_in_the_way(key: str, started: dict[str, set[str]], stuck: dict[str, _Stuck]) -> bool:
    """Whether the job had pods where others have now started, or quota in a tree in which they lacked it."""
    own = stuck[key]
    return any(
        own.nodes & nodes or (stuck[other].lacks_quota and own.trees & stuck[other].trees)
        for other, nodes in started.items()
    )


def _seconds_until_they_let_go(inspection: Inspection) -> dict[str, int]:
    """When the jobs are evicted that Pumice would evict within `healWithin`, if no job ended."""
    inspection.simulation.replace_run_times(_never)
    inspection.settle(after=inspection.grace(), past_healing=True)
    return {each.victim: round(each.time - inspection.now) for each in reversed(inspection.evictions)}


def _finding(inspection: Inspection, deadlock: Deadlock, lets_go: dict[str, int]) -> Finding:
    first = deadlock.to_delete[0]
    message = ". ".join(_sentences(deadlock, lets_go))
    jobs = (*deadlock.holding, *deadlock.behind)
    return Finding("error", "Deadlock", f"{inspection.jobs[first].kind} {first}", message, jobs)


def _sentences(deadlock: Deadlock, lets_go: dict[str, int]) -> Iterator[str]:
    holding, behind, to_delete = deadlock
    if len(holding) > 1:
        yield f"deadlock: {_names(holding)} each hold room or quota while they wait for more, and none can go on"
    else:
        yield f"deadlock: {holding[0]} holds room or quota while it waits for more, which no job's end would give it"
    if behind:
        yield f"{_names(behind)} {'wait' if len(behind) > 1 else 'waits'} for what is held"
    if evicted := next((key for key in (*to_delete, *holding) if key in lets_go), None):
        yield f"Pumice would evict {evicted} within {format_duration(lets_go[evicted])}, if it schedules this cluster"
    else:
        yield f"Deleting {_names(to_delete)} would end it"


def _names(keys: list[str]) -> str:
    shown = keys if len(keys) <= _MOST_NAMED else [*keys[:_MOST_NAMED], f"{len(keys) - _MOST_NAMED:,} more"]
    return " and ".join(filter(None, (", ".join(shown[:-1]), shown[-1])))
