"""What a Volcano Job has now: its pods by task and index, and the marks that say which of them are to go."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from pumice.manifests.kinds import Object
from pumice.manifests.meta import annotations_of, is_deleting, status_of
from pumice.manifests.pod_status import phase_of
from pumice.manifests.volcano_jobs import VolcanoJob

VERSION = "volcano.sh/job-version"
OUT_OF_SYNC = "volcano.sh/controller-out-of-sync"
"""Marks a pod that the controller itself deletes, so that its end sets off no policy."""
PHASES = ("Pending", "Running", "Succeeded", "Failed", "Unknown")


class Slot(NamedTuple):
    """The place of one pod in a Job."""

    task: str
    number: int


def slot_of(pod: Object, job_name: str) -> Slot:
    task, _, number = pod["metadata"]["name"].removeprefix(f"{job_name}-").rpartition("-")
    return Slot(task, int(number) if number.isdecimal() else -1)


def is_marked(pod: Object) -> bool:
    """Whether the controller has marked the pod as one that it deletes itself."""
    return OUT_OF_SYNC in annotations_of(pod)


def is_outdated(pod: Object, version: int) -> bool:
    """Whether the pod dates from before the Job was last stopped or restarted."""
    text = annotations_of(pod).get(VERSION, "")
    return text.isdecimal() and int(text) < version


def satisfies_dependents(pod: Object) -> bool:
    """Whether tasks that depend on the pod's task may count it: it has succeeded, or its containers are ready."""
    ready = all(container.get("ready") for container in status_of(pod).get("containerStatuses") or ())
    return phase_of(pod) == "Succeeded" or (phase_of(pod) == "Running" and ready)


class JobPods:
    """The pods that one Volcano Job has now, by slot."""

    def __init__(self, job_name: str, job: VolcanoJob | None, pods: Iterable[Object]) -> None:
        self.all = {slot_of(pod, job_name): pod for pod in pods}
        replicas = {task.name: task.replicas for task in job.tasks} if job else None
        self.wanted = {
            slot: pod
            for slot, pod in self.all.items()
            if replicas is None or 0 <= slot.number < replicas.get(slot.task, 0)
        }
        """All pods but those that scaling down has left over."""
        self.staying = {slot: pod for slot, pod in self.wanted.items() if not (is_deleting(pod) or is_marked(pod))}
        """The wanted pods that are neither being deleted nor marked for it."""

    def of_task(self, task: str) -> dict[Slot, Object]:
        return {slot: pod for slot, pod in self.staying.items() if slot.task == task}

    def counts(self) -> Object:
        """The fields of the Job's status that count pods."""
        by_task: dict[str, Counter[str]] = {}
        for slot, pod in self.staying.items():
            by_task.setdefault(slot.task, Counter())[phase_of(pod)] += 1
        return {
            **{phase.lower(): sum(phases[phase] for phases in by_task.values()) for phase in PHASES},
            "terminating": len(self.all) - len(self.staying),
            "taskStatusCount": {task: {"phase": dict(phases)} for task, phases in sorted(by_task.items())},
        }
