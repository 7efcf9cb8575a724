"""What has happened to a Volcano Job's pods, and what its `policies` say to that.

Nothing here waits for a watch event: every event is read from the stored objects, so none is missed while Pumice is
down. A pod counts as evicted when the Job's status counts more pods than there are, and a running timeout is a note
in the status.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pumice.controllers.volcano.job_gang import minimum_besides
from pumice.controllers.volcano.job_history import JobHistory
from pumice.controllers.volcano.job_pods import JobPods, Slot, is_marked, is_outdated
from pumice.manifests.kinds import Object
from pumice.manifests.meta import is_deleting, status_of
from pumice.manifests.pod_status import phase_of
from pumice.manifests.volcano_jobs import PART_ACTIONS, JobTask, Policy, VolcanoJob
from pumice.model.values import format_time, parse_duration, parse_time

SINCE = "pumice.dev/since."


@dataclass(frozen=True)
class Incident:
    """Something that a policy may react to: one of Volcano's events, such as PodFailed, with where it happened."""

    event: str
    task: JobTask | None = None
    number: int = 0
    """The index of the pod within its task."""
    exit_code: int = 0
    began: float | None = None
    """When the incident began, if an object tells. Otherwise the Job's status has to remember it."""

    @property
    def note(self) -> str:
        """The key under which the Job's status remembers since when the incident has lasted."""
        where = f".{self.task.name}" if self.task else ""
        return f"{SINCE}{self.event}{where}" + (f".{self.number}" if self.event.startswith("Pod") else "")

    def describe(self, job: VolcanoJob) -> str:
        if not self.task:
            return "the gang is broken and cannot be made whole"
        pod = job.pod_name(self.task, self.number)
        return {
            "PodFailed": f"pod {pod} failed" + (f" with exit code {self.exit_code}" if self.exit_code else ""),
            "PodEvicted": f"pod {pod} was evicted or deleted",
            "PodPending": f"pod {pod} was pending for too long",
            "TaskCompleted": f"task {self.task.name} completed",
            "TaskFailed": f"the containers of task {self.task.name} restarted {self.task.max_retry} times",
        }[self.event]

    def restarted_by(self, action: str) -> range:
        """The numbers of the task's pods that RestartTask, RestartPartition or RestartPod takes."""
        if not self.task:
            return range(0)
        if action == "RestartTask":
            return range(self.task.replicas)
        size = 1
        if action == "RestartPartition":
            size = self.task.partition_policy.partition_size if self.task.partition_policy else 0
        return range(first := self.number - self.number % size, first + size) if size else range(0)


class Due(NamedTuple):
    """An action that a policy asks for now."""

    action: str
    incident: Incident
    caused_by_pumice: bool
    """The incident comes from an eviction by Pumice, so a restart costs no retry."""


@dataclass
class Findings:
    """What a Job's policies say to its incidents."""

    due: list[Due]
    notes: dict[str, str]
    """Since when each incident has lasted whose timeout is still running, for the Job's status."""
    wake_at: float | None = None
    """When the next of those timeouts ends."""


def apply_policies(
    job: VolcanoJob, status: Object, pods: JobPods, group: Object | None, history: JobHistory, now: float
) -> Findings:
    findings = Findings([], {})
    if not (job.spec.policies or any(task.policies for task in job.tasks)):
        return findings
    notes = status.get("controlledResources") or {}
    for incident in _incidents(job, status, pods, group):
        policy = _first_match((*(incident.task.policies if incident.task else ()), *job.spec.policies), incident)
        if not policy or policy.action == "ResumeJob":
            continue
        if policy.action in PART_ACTIONS and not incident.restarted_by(policy.action):
            continue
        noted = notes.get(incident.note) or format_time(now)
        deadline = (incident.began or parse_time(noted)) + parse_duration(policy.timeout or "0")
        if deadline <= now:
            caused = _caused_by_pumice(incident, parse_time(noted), pods, history)
            findings.due.append(Due(policy.action, incident, caused))
            continue
        findings.wake_at = min(deadline, findings.wake_at or deadline)
        if not incident.began:
            findings.notes[incident.note] = noted
    return findings


def _caused_by_pumice(incident: Incident, noticed: float, pods: JobPods, history: JobHistory) -> bool:
    """Whether the incident is a victim's end, the wait for its replacement, or a failure of the pods it left behind."""
    slot = Slot(incident.task.name, incident.number) if incident.task else None
    if incident.event in ("PodEvicted", "PodPending"):
        return slot in history.evicted or slot in history.replacing
    if incident.event == "TaskCompleted":
        return False
    pod = pods.wanted.get(slot) if slot else None
    failed_at = parse_time(_failure(pod).get("finishedAt")) if pod else 0
    return slot in history.evicted or history.follows_eviction(failed_at or noticed, pod)


def _first_match(policies: Sequence[Policy], incident: Incident) -> Policy | None:
    for policy in policies:
        named = incident.event in policy.all_events or "*" in policy.all_events
        # Every pod starts out pending, so that event needs a timeout.
        if (named and (policy.timeout or incident.event != "PodPending")) or policy.exit_code == incident.exit_code:
            return policy
    return None


def _incidents(job: VolcanoJob, status: Object, pods: JobPods, group: Object | None) -> Iterator[Incident]:
    version, notes = status.get("version", 0), status.get("controlledResources") or ()
    succeeded = Counter(slot.task for slot in pods.succeeded)
    for task in job.tasks:
        staying = pods.of_task(task.name)
        counted = ((status.get("taskStatusCount") or {}).get(task.name) or {}).get("phase", {})
        # The status counts a pod that we marked until just before we delete it.
        marked = sum(is_marked(pod) and not is_deleting(pod) for at, pod in pods.wanted.items() if at.task == task.name)
        has_lost = min(sum(counted.values()), task.replicas) > len(staying) + marked + pods.gone_of_task(task.name)
        for number in range(task.replicas):
            pod = pods.wanted.get(slot := Slot(task.name, number))
            if slot in pods.gone or (pod and (is_marked(pod) or is_outdated(pod, version))):
                continue
            phase = phase_of(pod) if pod else ""
            if pod and phase == "Failed":
                yield Incident("PodFailed", task, number, _failure(pod).get("exitCode", 0))
            if pod and phase == "Pending" and slot in staying:
                yield Incident("PodPending", task, number, began=parse_time(pod["metadata"]["creationTimestamp"]))
            if slot not in staying or phase == "Pending":
                eviction = Incident("PodEvicted", task, number)
                lost_now = has_lost and slot not in staying
                if lost_now or eviction.note in notes:
                    yield eviction
        current = {slot.number: pod for slot, pod in sorted(staying.items()) if not is_outdated(pod, version)}
        if 0 < task.replicas == succeeded[task.name]:
            completion = Incident("TaskCompleted", task, max(current, default=task.replicas - 1))
            # A task that had completed before the Job was resumed does not complete again.
            if current or completion.note in notes or counted.get("Succeeded", 0) < task.replicas:
                yield completion
        yield from _task_failure(task, current)
    if group and status_of(group).get("phase") == "Unknown" and not _only_lacks_gone_pods(job, pods):
        yield Incident("Unknown")


def _only_lacks_gone_pods(job: VolcanoJob, pods: JobPods) -> bool:
    """Whether the gang is whole with its deleted, succeeded pods. It looks broken until its PodGroup is updated."""
    running = {slot for slot, pod in pods.staying.items() if phase_of(pod) == "Running"}
    return bool(pods.gone) and not minimum_besides(job, running | pods.succeeded).pods


def _task_failure(task: JobTask, current: Mapping[int, Object]) -> Iterator[Incident]:
    restarts = {
        number: sum(container.get("restartCount", 0) for container in _containers(pod))
        for number, pod in current.items()
        if phase_of(pod) in ("Pending", "Running")
    }
    if 0 < task.max_retry <= sum(restarts.values()):
        yield Incident("TaskFailed", task, max(restarts, key=restarts.__getitem__))


def _containers(pod: Object) -> list[Object]:
    status = status_of(pod)
    return [*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ())]


def _failure(pod: Object) -> Object:
    """The `terminated` state of the first container that failed; empty if none did."""
    ends = ((each.get("state") or {}).get("terminated") or {} for each in _containers(pod))
    return next((end for end in ends if end.get("exitCode")), {})
