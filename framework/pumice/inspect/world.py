"""The objects and the conf that a command looks at, and the simulation of their present."""

import multiprocessing
import re
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from pumice.controllers.integrations.workloads import MAX_SECONDS
from pumice.hooks.conf import Conf
from pumice.inspect.scheduler import Scheduler
from pumice.manifests.kinds import EVENT, POD, POD_GROUP, WORKLOAD, Kind, Object
from pumice.manifests.meta import annotations_of, is_deleting, labels_of
from pumice.model.job import Job
from pumice.model.values import parse_time
from pumice.simulator import JobResult, Manifest, Simulation
from pumice.simulator.api import EPOCH
from pumice.simulator.evictions import Eviction
from pumice.simulator.timing import ARRIVAL, RUN_TIME, parse_seconds

_Answer = TypeVar("_Answer")

_LONGEST_GRACE = 3600.0
_KEY = re.compile(r"(?<![\w/.-])[a-z0-9-]{1,63}/[a-z0-9.-]{0,252}[a-z0-9]")
_KUEUES_DETAILS = re.compile(r" \(UID: [^)]{0,200}\)|; preempt(?:or|ee) path: [^;]*")


@dataclass
class World:
    steps: list[list[Manifest]]
    """Applied one after the other, as by `pumice simulate`."""
    conf: Conf
    source: str
    """Where the objects come from, for people."""
    conf_source: str
    now: float = EPOCH
    namespace: str | None = None
    """That of the kubeconfig's context. Files have none."""
    scheduler: Scheduler = field(default_factory=Scheduler)
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        objects = [manifest.obj for step in self.steps for manifest in step]
        self.is_saved = bool(self.steps) and any(each.obj["metadata"].get("uid") for each in self.steps[-1])
        """The objects come from a real cluster, so they are its present; manifests must first be played."""
        self.has_run_times = any(map(_has_run_time, objects))
        self.events: Sequence[Object] = [obj for obj in objects if obj["kind"] == EVENT.name]


def _has_run_time(obj: Object) -> bool:
    spec = obj.get("spec")
    limited = (isinstance(spec, dict) and "maximumExecutionTimeSeconds" in spec) or MAX_SECONDS in labels_of(obj)
    return limited or RUN_TIME in annotations_of(obj) or (obj["kind"] != POD.name and RUN_TIME in str(spec))


class Present:
    """A world in the simulator. `jobs` is always as of the last decision."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.simulation = Simulation(world.conf, world.scheduler.options(), now=world.now)
        self.jobs: dict[str, JobResult] = {}
        self.evictions: list[Eviction] = []
        """Those of the last `settle`."""
        self.past_evictions: list[Eviction] = []
        self.settled = True
        self._model_jobs: dict[str, list[Job]] | None = None
        self._undecided = world.is_saved
        self.warnings: list[str] = []
        self._leaving: dict[str, float] = {}
        """By uid, when each deleted pod will be gone."""
        self.simulation.api.watchers.append(self._notice)
        for step in world.steps:
            self.simulation.apply(step)
            if step is world.steps[-1] and world.is_saved:
                break
            arrivals = (annotations_of(each.obj).get(ARRIVAL) for each in step)
            self.settle(after=max(map(parse_seconds, filter(None, arrivals)), default=0.0))
            self.past_evictions += self.evictions
        if world.is_saved or not world.steps:
            self.jobs = self.simulation.describe()
        else:
            # A job that waits is not tried again until it could start, so the numbers in its reason may be old.
            self.simulation.reconfigure(world.conf)
            self.settle()
            self.past_evictions += self.evictions
        self.now = self.simulation.now

    def settle(self, after: float = 0.0, *, only: str | None = None) -> None:
        """Let all happen that is about to, but let no more time pass than that takes, so that running jobs stay."""
        simulation, world = self.simulation, self.world
        until: float | None = simulation.now + after
        if not world.has_run_times:
            until = simulation.now + max(after, self.grace()) if world.is_saved else None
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
            if until is None or not result.settled:
                return

    def _notice(self, kind: Kind, old: Object | None, new: Object | None) -> None:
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

    def readable(self, message: str) -> str:
        """With the names that users know in place of those of PodGroups and Workloads, and without UIDs."""
        message = _KUEUES_DETAILS.sub("", message).replace("; preemptor: ", ", for ")
        return _KEY.sub(lambda match: self._top_of(match[0]), message)

    def _top_of(self, key: str) -> str:
        simulation = self.simulation
        if obj := simulation.api.get(WORKLOAD, key) or simulation.api.get(POD_GROUP, key):
            return simulation.job_index.top(obj).key
        return key

    def grace(self) -> float:
        """Long enough for quota that is no longer covered to be taken back."""
        return float(getattr(self.simulation.conf.action_args("enqueue"), "convergence_grace_period", 60)) + 5

    def decided(self) -> "Present":
        """Have the engine's verdicts, which saved objects do not hold."""
        if self._undecided:
            self._undecided = False
            self.settle()
        return self

    def on_a_copy(self, experiment: Callable[["Present"], _Answer]) -> _Answer:
        """Run an experiment on a copy of the `decided` present.

        A fork is a copy for free. Where threads make that unsafe, the world is loaded again.
        """
        if sys.platform != "linux" or threading.active_count() > 1 or "grpc" in sys.modules:
            return experiment(Present(self.world).decided())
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
