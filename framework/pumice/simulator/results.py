"""The cluster summed up by job, where a job is the top-level object that the user wrote."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pumice.manifests import kinds
from pumice.manifests.kinds import POD, POD_GROUP, WORKLOAD, Kind, Object
from pumice.manifests.kueue.names import QUEUE_NAME as KUEUE_QUEUE
from pumice.manifests.meta import annotations_of, controller_of, is_deleting, key_of, labels_of, spec_of, status_of
from pumice.manifests.pods import GROUP_NAME
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.records import Evicted
from pumice.simulator.api import MemoryApi, is_active, is_true, node_of
from pumice.simulator.patches import dig

State = Literal["Running", "Partial", "Admitted", "Waiting", "Finished", "Idle", "Gone"]

_DEEPEST_OWNER = 8
_JOB_KINDS = (POD, POD_GROUP, WORKLOAD, kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.STATEFUL_SET, kinds.BATCH_JOB)


@dataclass(slots=True)
class JobResult:
    kind: str
    state: State = "Gone"
    queue: str = ""
    admitted: bool = False
    """A Workload holds quota; a PodGroup is past Pending."""
    running: int = 0
    pending: int = 0
    """Pods that have no node, and those that a Workload or PodGroup still waits to have made."""
    succeeded: int = 0
    evicted: int = 0
    """Pods evicted during the step. A Workload that loses its quota counts all of its pods."""
    nodes: dict[str, int] = field(default_factory=dict)
    flavors: dict[str, dict[str, str]] = field(default_factory=dict)
    reason: str = ""
    """Why it, or a part of it, waits."""


class Eviction(NamedTuple):
    """Its keys are those of top-level jobs."""

    time: float
    victim: str
    claimant: str | None
    action: str
    message: str
    pods: int


@dataclass
class StepResult:
    settled: bool
    """False if evictions or writes would not stop."""
    jobs: dict[str, JobResult]
    deciding_seconds: float = 0.0
    evictions: list[Eviction] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def note(evictions: list[Eviction], new: Eviction) -> None:
    """Add an eviction; pods that a job loses in a row for one reason are one."""
    if evictions and evictions[-1]._replace(pods=new.pods) == new:
        new = new._replace(pods=evictions.pop().pods + new.pods)
    evictions.append(new)


def holds_quota(workload: Object | None) -> bool:
    return bool(workload and status_of(workload).get("admission") and not is_true(workload, "Finished"))


def pods_in(workload: Object) -> int:
    return sum(pod_set.get("count", 1) for pod_set in spec_of(workload).get("podSets") or ())


class Census:
    """Knows to which top-level object everything belongs, and counts evictions."""

    def __init__(self, api: MemoryApi) -> None:
        self.job_kinds = {*_JOB_KINDS, kinds.VOLCANO_JOB}
        self.kinds: dict[str, str] = {}
        """The kind of each job that there has been, by key."""
        self.uids: dict[str, str] = {}
        """Of the objects that the user applied, by the key of their job."""
        self.evicted: Counter[str] = Counter()
        self._api = api
        self._tops: dict[str, tuple[str, str]] = {}
        """By uid, for objects that were deleted while what they own may still be there."""
        self._counted: set[str] = set()
        """The Workloads whose present eviction is in `evicted`."""
        self._queued: set[str] = set()
        """The jobs that have had a Workload."""
        api.watchers.append(self._notice)

    def top(self, obj: Object) -> tuple[str, str]:
        """The key and kind of the job that an object is part of."""
        namespace = obj["metadata"].get("namespace", "")
        for _ in range(_DEEPEST_OWNER):
            owners = obj["metadata"].get("ownerReferences")
            if not owners or (reference := controller_of(obj) or owners[0]).get("kind") == kinds.NODE.name:
                break
            if not (owner := self._api.by_uid(reference.get("uid", ""))):
                named = f"{namespace}/{reference.get('name')}", reference.get("kind", "")
                return self._tops.get(reference.get("uid", ""), named)
            obj = owner
        if obj["kind"] == POD.name and (group := annotations_of(obj).get(GROUP_NAME)) and group[:9] != "podgroup-":
            return f"{namespace}/{group}", POD_GROUP.name
        return key_of(obj), obj["kind"]

    def key(self, obj: Object) -> str:
        key, kind = self.top(obj)
        self.kinds.setdefault(key, kind)
        return key

    def shares(self, workload: Object) -> Iterator[tuple[str, int]]:
        """The jobs that a Workload stands for, and how many pods of each: a group of plain pods is several jobs."""
        owners = workload["metadata"].get("ownerReferences") or ()
        if len(owners) < 2:
            yield self.key(workload), pods_in(workload)
            return
        for owner in owners:
            yield self.key({**workload, "metadata": {**workload["metadata"], "ownerReferences": [owner]}}), 1

    def victim(self, record: Evicted) -> str:
        """The key of the job that an eviction hits."""
        obj = self._api.get(POD, record.pods[0]) if record.pods else self._api.get(WORKLOAD, record.job)
        return self.key(obj) if obj else record.job

    def eviction(self, cluster: Cluster, record: Evicted) -> Eviction:
        claimant = record.claimant and self.of_model_job(cluster, record.claimant)
        message = record.message.replace(record.claimant, claimant) if record.claimant and claimant else record.message
        pods = len(record.pods) or pods_in(self._api.get(WORKLOAD, record.job) or {})
        return Eviction(self._api.now, self.victim(record), claimant, record.action, message, pods)

    def of_model_job(self, cluster: Cluster, key: str) -> str:
        """The key of the job that one of the engine's jobs is part of."""
        if job := cluster.jobs.get(key):
            for task in job.tasks.values():
                if task.pod:
                    return self.key(task.pod)
        obj = self._api.get(WORKLOAD, key) or self._api.get(POD_GROUP, key)
        return self.key(obj) if obj else key

    def applied(self, kind: Kind, obj: Object) -> None:
        if kind in self.job_kinds and not obj["metadata"].get("ownerReferences"):
            key, top_kind = self.top(obj)
            self.kinds.setdefault(key, top_kind)
            # A PodGroup that shares its name with a Job or the like is only a part of that.
            if top_kind == kind.name and (kind is not POD_GROUP or self.kinds[key] == top_kind):
                self.kinds[key] = top_kind
                self.uids[key] = obj["metadata"]["uid"]

    def pod_taken(self, pod: Object, chosen: bool) -> None:
        """The engine deleted a running pod: as a victim if `chosen`, else perhaps to restart a victim's job."""
        key = self.key(pod)
        if key not in self._queued and (chosen or key in self.evicted):
            self.evicted[key] += 1

    def _notice(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind is WORKLOAD and new:
            self._notice_workload(old, new)
        elif old and not new and self._api.owned(old):
            self._tops[old["metadata"]["uid"]] = self.top(old)

    def _notice_workload(self, old: Object | None, new: Object) -> None:
        uid = new["metadata"]["uid"]
        stays = status_of(new).get("admission") and not is_true(new, "Evicted")
        if stays:
            self._counted.discard(uid)
            if not holds_quota(old):
                self._queued.update(key for key, _ in self.shares(new))
        elif (
            holds_quota(old) and uid not in self._counted and (is_true(new, "Evicted") or not is_true(new, "Finished"))
        ):
            self._counted.add(uid)
            for key, count in self.shares(new):
                self.evicted[key] += count

    def model_jobs(self, cluster: Cluster) -> dict[str, list[Job]]:
        """The engine's jobs that make up each top-level job, Workloads first."""
        found: dict[str, dict[Job, None]] = {}
        for key, workload in self._api.all(WORKLOAD).items():
            if job := cluster.ledger.jobs.get(key):
                for top, _ in self.shares(workload):
                    found.setdefault(top, {})[job] = None
        for key, group in self._api.all(POD_GROUP).items():
            if job := cluster.jobs.get(key):
                found.setdefault(self.key(group), {})[job] = None
        for task in cluster.tasks.values():
            if task.job and task.pod:
                found.setdefault(self.key(task.pod), {})[task.job] = None
        return {key: list(jobs) for key, jobs in found.items()}

    def results(self, cluster: Cluster, problems: Mapping[str, str]) -> dict[str, JobResult]:
        """`problems` says, by job, what a controller found wrong."""
        parts: dict[str, _Parts] = {}
        for pod in self._api.all(POD).values():
            parts.setdefault(self.key(pod), _Parts()).pods.append(pod)
        for group in self._api.all(POD_GROUP).values():
            parts.setdefault(self.key(group), _Parts()).groups.append(group)
        for workload in self._api.all(WORKLOAD).values():
            for key, count in self.shares(workload):
                parts.setdefault(key, _Parts()).workloads.append((workload, count))
        for key, uid in self.uids.items():
            if top := self._api.by_uid(uid):
                parts.setdefault(key, _Parts()).top = top
        jobs = self.model_jobs(cluster)
        results = {key: JobResult(kind, evicted=self.evicted[key]) for key, kind in self.kinds.items()}
        for key, found in parts.items():
            found.describe(results[key], jobs.get(key, []), problems.get(key, ""))
        return results


class _Parts:
    """The objects that make up one job."""

    def __init__(self) -> None:
        self.top: Object | None = None
        self.pods: list[Object] = []
        self.groups: list[Object] = []
        self.workloads: list[tuple[Object, int]] = []

    def describe(self, result: JobResult, jobs: list[Job], problem: str) -> None:
        active = list(filter(is_active, self.pods))
        result.nodes = dict(Counter(filter(None, map(node_of, active))))
        result.running = sum(result.nodes.values())
        result.succeeded = sum(status_of(pod).get("phase") == "Succeeded" for pod in self.pods)
        result.queue = next((job.queue.name for job in jobs if job.queue.name), "") or self._named_queue()
        if self.workloads:
            unmade = self._read_workloads(result)
        else:
            result.admitted = any(job.admitted for job in jobs)
            unmade = sum(job.min_member for job in jobs if not job.tasks and not job.admitted)
        if result.kind == POD_GROUP.name and not self.pods and any(job.tasks for job in jobs):
            result.state, result.reason = "Idle", "its pods are listed under their owner"
            return
        finished = not active and self._finished()
        result.pending = 0 if finished else max(len(active) - result.running, unmade)
        if finished:
            result.state = "Finished"
        elif result.running:
            result.state = "Partial" if result.pending else "Running"
        elif result.admitted and self.workloads:
            result.state = "Admitted"
        else:
            result.state = "Waiting" if result.pending or problem or self.groups else "Idle"
        if result.pending or result.state in ("Waiting", "Idle"):
            reasons = (str(job.reason) for job in jobs if job.reason)
            result.reason = next(reasons, "") or problem or self._stated_reason(active)

    def _read_workloads(self, result: JobResult) -> int:
        waiting = 0
        for workload, count in self.workloads:
            if holds_quota(workload):
                result.admitted = True
                assignments = status_of(workload)["admission"].get("podSetAssignments") or ()
                result.flavors |= {each.get("name", "main"): each.get("flavors") or {} for each in assignments}
            elif not is_true(workload, "Finished") and not is_deleting(workload):
                waiting += count
        return waiting

    def _named_queue(self) -> str:
        top = self.top or {"metadata": {}}
        named = labels_of(top).get(KUEUE_QUEUE) or dig(top, "spec", "queue") or dig(top, "spec", "queueName")
        return named if isinstance(named, str) else ""

    def _finished(self) -> bool:
        if self.top and self.top["kind"] not in (POD.name, POD_GROUP.name):
            ended = any(is_true(self.top, end) for end in ("Complete", "Failed", "Finished", "Succeeded"))
            return ended or dig(self.top, "status", "state", "phase") in ("Completed", "Failed", "Terminated")
        return bool(self.pods) and not any(map(is_deleting, self.pods))

    def _stated_reason(self, active: list[Object]) -> str:
        """For a job that waits for something other than the scheduler."""
        for workload, _ in self.workloads:
            for held in status_of(workload).get("conditions") or ():
                if held.get("type") == "QuotaReserved" and held.get("status") == "False":
                    return str(held.get("message", ""))
        for pod in active:
            if gates := spec_of(pod).get("schedulingGates"):
                return f"held by the scheduling gate {gates[0].get('name')}"
            if not node_of(pod):
                return f"{spec_of(pod)['schedulerName']} finds no node for it"
        if dig(self.top, "spec", "suspend"):
            return "it is suspended"
        if state := dig(self.top, "status", "state"):
            return str(dig(state, "message") or dig(state, "phase") or "")
        return "it has no pods"
