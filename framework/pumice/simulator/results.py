"""What has become of each job."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from pumice.manifests.fields import dig
from pumice.manifests.kinds import POD, POD_GROUP, Object
from pumice.manifests.kueue.names import QUEUE_NAME as KUEUE_QUEUE
from pumice.manifests.kueue.names import REPLACES
from pumice.manifests.meta import annotations_of, condition_of, is_deleting, is_true, labels_of, spec_of, status_of
from pumice.manifests.pod_status import is_live
from pumice.model.job import Job
from pumice.simulator.evictions import Eviction
from pumice.simulator.job_index import JobParts
from pumice.simulator.status import holds_quota, node_of

State = Literal["Running", "Partial", "Admitted", "Waiting", "Finished", "Idle", "Gone"]


@dataclass(slots=True)
class JobResult:
    """The state of one top-level job after a step, as `pumice simulate` prints it."""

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
    failure: str = ""
    """Why a finished job failed, such as DeadlineExceeded; empty if it did not."""


@dataclass
class StepResult:
    """The state of the jobs after a step, and what happened during it."""

    settled: bool
    """False if evictions or writes would not stop."""
    jobs: dict[str, JobResult]
    deciding_seconds: float = 0.0
    evictions: list[Eviction] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def describe(parts: JobParts, result: JobResult, jobs: list[Job], problem: str) -> None:
    """Fill in `result` from a job's objects and the engine's `jobs`. `problem` is what a controller found wrong."""
    if not (parts.top or parts.pods or parts.groups or parts.workloads):
        return
    active = list(filter(is_live, parts.pods))
    result.nodes = dict(Counter(filter(None, map(node_of, active))))
    result.running = sum(result.nodes.values())
    result.succeeded = sum(status_of(pod).get("phase") == "Succeeded" for pod in parts.pods)
    result.queue = next((job.queue.name for job in jobs if job.queue.name), "") or _named_queue(parts)
    if parts.workloads:
        unmade = _read_workloads(parts, result)
    else:
        result.admitted = any(job.admitted for job in jobs)
        unmade = sum(job.min_member for job in jobs if not job.tasks and not job.admitted)
    if result.kind == POD_GROUP.name and not parts.pods and any(job.tasks for job in jobs):
        result.state, result.reason = "Idle", "its pods are listed under their owner"
        return
    finished = not active and _finished(parts)
    result.pending = 0 if finished else max(len(active) - result.running, unmade)
    if finished:
        result.state, result.failure = "Finished", _failure(parts)
    elif result.running:
        result.state = "Partial" if result.pending else "Running"
    elif result.admitted and parts.workloads:
        result.state = "Admitted"
    else:
        result.state = "Waiting" if result.pending or problem or parts.groups else "Idle"
    if result.pending or result.state in ("Waiting", "Idle"):
        reasons = (str(job.reason) for job in jobs if job.reason)
        result.reason = next(reasons, "") or problem or _stated_reason(parts, active)


def _read_workloads(parts: JobParts, result: JobResult) -> int:
    """Fill in the admission and the flavors. Returns the number of pods that wait for quota."""
    waiting = 0
    for workload, count in parts.workloads:
        if holds_quota(workload):
            result.admitted = True
            assignments = status_of(workload)["admission"].get("podSetAssignments") or ()
            result.flavors |= {each.get("name", "main"): each.get("flavors") or {} for each in assignments}
        elif not is_true(workload, "Finished") and not is_deleting(workload):
            waiting += 0 if REPLACES in annotations_of(workload) else count  # A job that grows has made its pods.
    return waiting


def _named_queue(parts: JobParts) -> str:
    top = parts.top or {"metadata": {}}
    named = labels_of(top).get(KUEUE_QUEUE) or dig(top, "spec", "queue") or dig(top, "spec", "queueName")
    return named if isinstance(named, str) else ""


def _finished(parts: JobParts) -> bool:
    if parts.top and parts.top["kind"] not in (POD.name, POD_GROUP.name):
        ended = any(is_true(parts.top, end) for end in ("Complete", "Failed", "Finished", "Succeeded"))
        return ended or dig(parts.top, "status", "state", "phase") in ("Completed", "Failed", "Terminated")
    return bool(parts.pods) and not any(map(is_deleting, parts.pods))


def _failure(parts: JobParts) -> str:
    if parts.top and parts.top["kind"] not in (POD.name, POD_GROUP.name):
        if is_true(parts.top, "Failed"):
            return str(dig(condition_of(parts.top, "Failed"), "reason") or "Failed")
        return "Failed" if dig(parts.top, "status", "state", "phase") == "Failed" else ""
    statuses = map(status_of, parts.pods)
    return next((status.get("reason") or "Failed" for status in statuses if status.get("phase") == "Failed"), "")


def _stated_reason(parts: JobParts, active: list[Object]) -> str:
    """Why a job waits, as its objects tell, if the engine has no reason of its own."""
    for workload, _ in parts.workloads:
        for held in status_of(workload).get("conditions") or ():
            if held.get("type") == "QuotaReserved" and held.get("status") == "False":
                return str(held.get("message", ""))
    for pod in active:
        if gates := spec_of(pod).get("schedulingGates"):
            return f"held by the scheduling gate {gates[0].get('name')}"
        if not node_of(pod):
            return f"{spec_of(pod)['schedulerName']} finds no node for it"
    if dig(parts.top, "spec", "suspend"):
        return "it is suspended"
    if state := dig(parts.top, "status", "state"):
        return str(dig(state, "message") or dig(state, "phase") or "")
    return "it has no pods"
