"""What happened when: the runs of each job, evictions, and the use of queues and nodes over time."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pumice.engine import EngineView, Step
from pumice.errors import InputError
from pumice.manifests.kinds import NODE, POD, WORKLOAD, Kind, Object
from pumice.manifests.meta import is_true, spec_of, status_of
from pumice.manifests.pod_status import is_live
from pumice.manifests.pods import pod_request
from pumice.model.queue import ROOT, Queue, by_resource
from pumice.model.records import Admitted, Evicted, Placed
from pumice.model.resources import EMPTY, PODS, Resources, add
from pumice.model.values import parse_resources
from pumice.simulator.evictions import Eviction, append_eviction
from pumice.simulator.losses import is_disrupted, lacks_the_work, unsaved_seconds
from pumice.simulator.results import JobResult
from pumice.simulator.simulation import Simulation
from pumice.simulator.status import holds_quota, node_of


@dataclass(slots=True)
class Run:
    """A time in which a job had pods running."""

    start: float
    end: float | None = None


@dataclass(slots=True)
class JobHistory:
    """When one top-level job arrived and ran, and what it held."""

    submitted: float
    queue: str = ""
    runs: list[Run] = field(default_factory=list)
    holding: dict[str, int] = field(default_factory=dict)
    size: dict[str, int] = field(default_factory=dict)
    """The most that it held at once, `pods` included."""
    waits_at_the_end: bool = False

    @property
    def started(self) -> float | None:
        return self.runs[0].start if self.runs else None


class QueueUsage(NamedTuple):
    """What one queue uses, and its share, from `time` until the next sample."""

    time: float
    used: Resources
    share: Resources


class _Holding(NamedTuple):
    """What one running pod or bare Workload holds."""

    job: str
    since: float
    amounts: Resources
    on_node: bool


class History:
    """Records a simulation over time, for its summary and charts. Create it before the simulation's first step.

    A Workload without pods counts as running while it holds quota.
    """

    def __init__(self, simulation: Simulation, *, follow_queues: bool = False) -> None:
        self.jobs: dict[str, JobHistory] = {}
        self.evictions: list[Eviction] = []
        self.queues: dict[str, list[QueueUsage]] = {}
        """Kept only with `follow_queues`."""
        self.evicted_pods = 0
        self.lost: dict[str, float] = {}
        """For each resource, amount times seconds that evicted pods had run since they started or were checkpointed."""
        self.lost_otherwise: dict[str, float] = {}
        """The same for pods that were lost in any other way, such as by a deadline or with their node."""
        self.lost_on_nodes: dict[str, float] = {}
        """The part of `used` that was lost, in whatever way. A Workload without pods is in neither."""
        self.used: dict[str, float] = {}
        self.offered: dict[str, float] = {}
        """Amount times seconds, held by pods and allocatable on nodes, from `start` to `end`."""
        self.start: float | None = None
        """When the first job came."""
        self.end = simulation.now
        """When a job last came, started or stopped."""
        self._simulation = simulation
        self._holdings: dict[str, _Holding] = {}
        self._in_use: dict[str, int] = {}
        self._allocatable: dict[str, int] = {}
        self._victims: set[str] = set()
        """The jobs that have been evicted from at this instant."""
        self._stopped: list[_Holding] = []
        """The pods that were deleted at this instant for no stated reason. Their jobs' next state tells why."""
        simulation.api.watchers.append(self._on_change)
        simulation.on_step.append(self._on_step)
        simulation.on_rest.append(self._on_rest)
        if follow_queues:
            simulation.on_rest.append(self._sample)

    def close(self, last: Mapping[str, JobResult]) -> None:
        """Note what still waits after the last step, and drop the jobs that never asked for anything."""
        for key, job in list(self.jobs.items()):
            if result := last.get(key):
                job.queue, job.waits_at_the_end = job.queue or result.queue, result.state == "Waiting"
                if not job.runs and result.state not in ("Waiting", "Gone"):
                    del self.jobs[key]

    def advance(self) -> float:
        """Count the time up to now as part of the run."""
        now = self._simulation.now
        if self.start is not None and now > self.end:
            for integral, amounts in ((self.used, self._in_use), (self.offered, self._allocatable)):
                _accrue(integral, amounts, now - self.end)
        self.end = now
        return now

    def _on_change(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind is NODE:
            self.advance()
            for node, sign in ((old, -1), (new, 1)):
                add(self._allocatable, parse_resources(status_of(node)["allocatable"]) if node else EMPTY, sign)
            return
        obj = new or old or {}
        if not old and kind in self._simulation.job_index.job_kinds and not obj["metadata"].get("ownerReferences"):
            self._job(self._simulation.job_index.key(obj))
        if kind is POD or (kind is WORKLOAD and not obj["metadata"].get("ownerReferences")):
            running = new is not None and (_is_running(new) if kind is POD else holds_quota(new))
            if running and obj["metadata"]["uid"] not in self._holdings:
                self._begin(kind, obj)
            elif not running and obj["metadata"]["uid"] in self._holdings:
                self._finish(obj)

    def _job(self, key: str) -> JobHistory:
        if key not in self.jobs:
            self.jobs[key] = JobHistory(now := self.advance())
            self.start = now if self.start is None else self.start
        return self.jobs[key]

    def _begin(self, kind: Kind, obj: Object) -> None:
        job = self._job(key := self._simulation.job_index.key(obj))
        now, amounts = self.advance(), amounts_of(kind, obj)
        self._holdings[obj["metadata"]["uid"]] = _Holding(key, now, amounts, bool(node_of(obj)))
        if not job.holding.get(PODS):
            job.runs.append(Run(now))
        add(job.holding, amounts)
        job.size |= {name: held for name, held in job.holding.items() if held > job.size.get(name, 0)}
        if node_of(obj):
            add(self._in_use, amounts)

    def _finish(self, obj: Object) -> None:
        holding = self._holdings.pop(obj["metadata"]["uid"])
        key, amounts = holding.job, holding.amounts
        job, now = self.jobs[key], self.advance()
        add(job.holding, amounts, -1)
        if not job.holding.get(PODS):
            job.runs[-1].end = now
        if node_of(obj):
            add(self._in_use, amounts, -1)
        if status_of(obj).get("phase") == "Succeeded":
            return
        holding = holding._replace(since=now - unsaved_seconds(self._simulation.view, obj, holding.since, now))
        if key in self._victims:
            self.evicted_pods += amounts[PODS]
            self._lose(holding, self.lost)
        elif holding.on_node and is_disrupted(self._simulation.api, obj):
            self._lose(holding, self.lost_otherwise)
        elif holding.on_node:
            self._stopped.append(holding)

    def _lose(self, holding: _Holding, total: dict[str, float]) -> None:
        for integral in (total, self.lost_on_nodes) if holding.on_node else (total,):
            _accrue(integral, holding.amounts, self._simulation.now - holding.since)

    def _on_rest(self) -> None:
        for holding in self._stopped:
            if lacks_the_work(self._simulation.api.by_uid(self._simulation.job_index.uids.get(holding.job, ""))):
                self._lose(holding, self.lost_otherwise)
        self._stopped.clear()
        self._victims.clear()

    def _on_step(self, step: Step) -> None:
        if not step.records:
            return
        job_index, view = self._simulation.job_index, self._simulation.view
        for record in step.records:
            if isinstance(record, Evicted) and not record.follows_its_pods:
                append_eviction(self.evictions, self._simulation.eviction_counter.eviction(view, record))
                self._victims.add(self.evictions[-1].victim)
            elif isinstance(record, Admitted | Placed):
                job = self._job(job_index.of_model_job(view, record.job))
                if not job.queue or (isinstance(record, Admitted) and record.workload):
                    job.queue = record.queue

    def _sample(self) -> None:
        view, now = self._simulation.view, self._simulation.now
        for queue in (*view.queues.values(), *view.cluster_queues.values()):
            if queue.name != ROOT or queue.kind != "Queue":
                self._sample_queue(view, queue, now)

    def _sample_queue(self, view: EngineView, queue: Queue, now: float) -> None:
        clash = queue.kind != "Queue" and queue.name in view.queues
        uses = self.queues.setdefault(f"{queue.name} ({queue.kind})" if clash else queue.name, [])
        use = QueueUsage(now, by_resource(queue.allocated), by_resource(view.share(queue)))
        if not uses or (uses[-1].used, uses[-1].share) != (use.used, use.share):
            uses.append(use)


def _is_running(pod: Object) -> bool:
    return is_live(pod) and bool(node_of(pod) or is_true(pod, "Ready"))


def amounts_of(kind: Kind, obj: Object) -> Resources:
    """What a pod, or all the pods of a Workload, request, `pods` included."""
    sets: list[Object] = [{"count": 1, "template": obj}] if kind is POD else spec_of(obj)["podSets"]
    amounts = {PODS: max(1, sum(pod_set["count"] for pod_set in sets))}
    try:
        for pod_set in sets:
            add(amounts, pod_request(spec_of(pod_set.get("template") or {})), pod_set["count"])
    except InputError:
        pass  # the engine warns of it
    return amounts


def _accrue(integral: dict[str, float], amounts: Resources, seconds: float) -> None:
    for name, amount in amounts.items():
        integral[name] = integral.get(name, 0.0) + amount * seconds
