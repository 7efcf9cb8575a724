"""A command's inputs, loaded into the simulator."""

import multiprocessing
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

from pumice.engine import EngineView
from pumice.inspect.inputs import Inputs
from pumice.manifests.kinds import POD, Kind, Object
from pumice.manifests.meta import annotations_of, is_deleting
from pumice.manifests.pod_status import is_live
from pumice.manifests.unserved_pods import advice, foreign_scheduler, unserved
from pumice.model.job import Job
from pumice.model.reasons import Reason
from pumice.model.values import parse_time
from pumice.options import Options
from pumice.simulator import JobResult, Simulation
from pumice.simulator.evictions import Eviction
from pumice.simulator.timing import ARRIVAL, parse_seconds

_Answer = TypeVar("_Answer")

_LONGEST_GRACE = 3600.0
_TIME_TO_DECIDE = 5.0


class Inspection:
    """A simulation that holds the inputs' present state, for commands to read and to try changes on.

    Saved objects are loaded as they are; manifests are simulated until they come to rest. `jobs` has the state of each
    top-level job as of the last `settle`.
    """

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.simulation = Simulation(inputs.conf, inputs.scheduler.options(), now=inputs.now)
        self.jobs: dict[str, JobResult] = {}
        self.evictions: list[Eviction] = []
        """The evictions of the last `settle`."""
        self.past_evictions: list[Eviction] = []
        self.settled = True
        self._model_jobs: dict[str, list[Job]] | None = None
        self._undecided = inputs.is_saved
        self.warnings: list[str] = []
        self._leaving: dict[str, float] = {}
        """By uid, when each deleted pod will be gone."""
        self.simulation.api.watchers.append(self._on_change)
        for step in inputs.steps:
            self.simulation.apply(step)
            if step is inputs.steps[-1] and inputs.is_saved:
                break
            arrivals = (annotations_of(each.obj).get(ARRIVAL) for each in step)
            self.settle(after=max(map(parse_seconds, filter(None, arrivals)), default=0.0))
            self.past_evictions += self.evictions
        if inputs.is_saved or not inputs.steps:
            self.jobs = self.simulation.describe()
        else:
            # A job that waits is not tried again until it could start, so the numbers in its reason may be old.
            self.simulation.engine.try_again()
            self.settle()
            self.past_evictions += self.evictions
        self.now = self.simulation.now
        self.unserved = self._find_unserved() if inputs.is_saved else {}
        """By job, what to say of pods that wait for a scheduler that does not run. The simulator places them anyway."""

    def _find_unserved(self) -> dict[str, str]:
        ours = self.inputs.scheduler.names or Options().scheduler_names
        by_name: defaultdict[str, list[Object]] = defaultdict(list)
        for pod in self.simulation.api.all(POD).values():
            if name := foreign_scheduler(pod, ours):
                by_name[name].append(pod)
        pods = (pod for named in by_name.values() for pod in unserved(named, self.inputs.now))
        return {self.simulation.job_index.key(pod): advice(pod, ours) for pod in pods}

    def settle(self, after: float = 0.0, *, only: str | None = None, past_healing: bool = False) -> None:
        """Let all happen that is about to, but let no more time pass than that takes, so that no running job ends.

        With `past_healing`, the clock also runs until each broken gang has healed or had its `healWithin`.
        """
        simulation, inputs = self.simulation, self.inputs
        until: float | None = simulation.now + after
        if not inputs.has_run_times:
            until = simulation.now + max(after, self.grace()) if inputs.is_saved else None
        latest = simulation.now + after + _LONGEST_GRACE
        self._model_jobs = None
        self.jobs, self.evictions, lost = {}, [], dict[str, int]()
        while True:
            result = simulation.settle(until, only=only)
            self.evictions += result.evictions
            self.warnings += result.warnings
            for key, job in result.jobs.items():
                job.evicted = lost[key] = lost.get(key, 0) + job.evicted
            self.jobs |= result.jobs
            self.settled = result.settled
            until = max((time for time in self._leaving.values() if simulation.now < time <= latest), default=None)
            if until is None and past_healing:
                until = self._end_of_healing()
                latest = (until or 0.0) + _LONGEST_GRACE
            if until is None or not result.settled:
                return

    def run_until(self, time: float | None) -> None:
        """Run until the clock shows this time, or else until nothing more would change."""
        self._model_jobs = None
        self.jobs = self.simulation.settle(time).jobs

    def _end_of_healing(self) -> float | None:
        """Shortly after the next `healWithin` ends, since a job that gets the room may have to be admitted first."""
        jobs = (*self.view.jobs.values(), *self.view.workloads.values())
        waiting = (job.breakage for job in jobs if job.is_broken and job.breakage and job.pending)
        ends = (breakage.heal_by + _TIME_TO_DECIDE for breakage in waiting)
        return min((end for end in ends if end > self.simulation.now), default=None)

    def _on_change(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind is POD and new and is_deleting(new):
            self._leaving[new["metadata"]["uid"]] = parse_time(new["metadata"]["deletionTimestamp"])
        elif kind is POD and old:
            self._leaving.pop(old["metadata"]["uid"], None)

    @property
    def model_jobs(self) -> dict[str, list[Job]]:
        """The engine's jobs that make up each of `jobs`."""
        if self._model_jobs is None:
            self._model_jobs = {key: jobs for key in self.jobs if (jobs := self.simulation.model_jobs(key))}
        return self._model_jobs

    @property
    def view(self) -> EngineView:
        return self.simulation.view

    def live_pods(self, key: str) -> list[Object]:
        """The pods of one of `jobs` that run or wait."""
        return list(filter(is_live, self.simulation.job_index.parts(key).pods))

    def message_of(self, reason: Reason) -> str:
        """A reason's message, with the names that users know in place of those of PodGroups and Workloads."""
        return self.simulation.job_index.with_top_keys(self.view, reason.message, reason.jobs)

    def why_it_waits(self, key: str) -> str:
        """The `reason` of one of `jobs`, worded by `message_of` if the engine gave it."""
        if key in self.unserved:
            return self.unserved[key]
        stated = self.jobs[key].reason
        reasons = (job.reason for job in self.model_jobs.get(key, ()) if job.reason)
        return next((self.message_of(reason) for reason in reasons if reason.message == stated), stated)

    @property
    def has_clock(self) -> bool:
        """False if manifests were simulated without run times, so that the clock means nothing."""
        return self.inputs.is_saved or self.inputs.has_run_times

    def seconds_since(self, time: float) -> int | None:
        return round(max(0, self.now - time)) if self.has_clock else None

    def grace(self) -> float:
        """The seconds after which quota that is no longer covered has been taken back."""
        return float(getattr(self.simulation.conf.action_args("enqueue"), "convergence_grace_period", 60)) + 5

    def decided(self) -> "Inspection":
        """Run the scheduler once on saved objects, since those do not hold its reasons. Returns this inspection."""
        if self._undecided:
            self._undecided = False
            self.settle()
        return self

    def on_a_copy(self, experiment: Callable[["Inspection"], _Answer]) -> _Answer:
        """Run an experiment on a copy of this inspection, which must not have gone further than `decided`.

        The copy is a forked process, which costs little. Where threads make a fork unsafe, the inputs are loaded again.
        """
        if sys.platform != "linux" or threading.active_count() > 1 or "grpc" in sys.modules:
            copy = Inspection(self.inputs)
            return experiment(copy if self._undecided else copy.decided())
        context = multiprocessing.get_context("fork")
        receiver, sender = context.Pipe(duplex=False)

        def run() -> None:
            try:
                sender.send((experiment(self), None))
            except Exception as error:
                sender.send((None, error))

        with receiver:
            with sender:
                (child := context.Process(target=run, daemon=True)).start()
            answer: _Answer
            answer, error = receiver.recv()
        child.join()
        if error:
            raise error
        return answer
