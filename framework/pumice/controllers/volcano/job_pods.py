"""What a Volcano Job has now: its pods by task and index, and the marks that say which of them are to go."""

from collections.abc import Iterable, Set
from itertools import repeat
from typing import NamedTuple

from pumice.manifests.kinds import VOLCANO_JOB, Object
from pumice.manifests.meta import annotations_of, controller_of, is_deleting, status_of
from pumice.manifests.pod_status import phase_of
from pumice.manifests.volcano_jobs import VolcanoJob

VERSION = "volcano.sh/job-version"
PARTITION = "volcano.sh/partition-id"
OUT_OF_SYNC = "volcano.sh/controller-out-of-sync"
"""Marks a pod that the controller itself deletes, so that its end sets off no policy."""
_COUNT_FIELDS = {phase: phase.lower() for phase in ("Pending", "Running", "Succeeded", "Failed", "Unknown")}
"""The field of a Job's status that counts the pods of each phase."""


class Slot(NamedTuple):
    """The place of one pod in a Job."""

    task: str
    number: int


def job_uid_of(obj: Object) -> tuple[str, ...]:
    """For an index: the UID of the Volcano Job that controls an object."""
    owner = controller_of(obj)
    is_job = owner and owner.get("apiVersion") == "batch.volcano.sh/v1alpha1" and owner["kind"] == VOLCANO_JOB.name
    return (owner["uid"],) if owner and is_job else ()


def job_key_of(obj: Object) -> str:
    """The key of the object's controller, which `job_uid_of` tells to be a Volcano Job or not."""
    return f"{obj['metadata']['namespace']}/{(controller_of(obj) or {}).get('name')}"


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

    def __init__(self, job_name: str, job: VolcanoJob | None, pods: Iterable[Object], succeeded: Set[Slot]) -> None:
        """`succeeded` are the slots whose pods were seen to succeed earlier."""
        self._replicas = {task.name: task.replicas for task in job.tasks} if job else None
        self.all = {slot_of(pod, job_name): pod for pod in pods}
        self.wanted: dict[Slot, Object] = {}
        """All pods but those that scaling down has left over."""
        self.staying: dict[Slot, Object] = {}
        """The wanted pods that are neither being deleted nor marked for it."""
        self.phases: dict[Slot, str] = {}
        """The phase of each staying pod."""
        for slot, pod in self.all.items():
            if self.has_slot(slot):
                self.wanted[slot] = pod
                if not (is_deleting(pod) or is_marked(pod)):
                    self.staying[slot], self.phases[slot] = pod, phase_of(pod)
        self.gone = {slot for slot in succeeded if slot not in self.staying and self.has_slot(slot)}
        """The slots whose pods succeeded and were then deleted. They count as succeeded, and get no new pods."""

    @property
    def succeeded(self) -> set[Slot]:
        """The slots whose work is done. A pod that exits with 0 because it is being deleted has not done its work."""
        return self.gone | {slot for slot, phase in self.phases.items() if phase == "Succeeded"}

    def has_slot(self, slot: Slot) -> bool:
        """Whether the Job's spec has a place for this pod. A spec that cannot be read has one for every pod."""
        return self._replicas is None or 0 <= slot.number < self._replicas.get(slot.task, 0)

    def gone_of_task(self, task: str) -> int:
        return sum(slot.task == task for slot in self.gone)

    def of_task(self, task: str) -> dict[Slot, Object]:
        return {slot: pod for slot, pod in self.staying.items() if slot.task == task}

    def counts(self) -> Object:
        """The fields of the Job's status that count pods."""
        totals = dict.fromkeys(_COUNT_FIELDS.values(), 0)
        by_task: Object = {}
        for slot, phase in (*self.phases.items(), *zip(self.gone, repeat("Succeeded"))):
            of_task = by_task.setdefault(slot.task, {"phase": {}})["phase"]
            of_task[phase] = of_task.get(phase, 0) + 1
            if phase in _COUNT_FIELDS:
                totals[_COUNT_FIELDS[phase]] += 1
        terminating = len(self.all.keys() - self.staying.keys() - self.gone)
        return {**totals, "terminating": terminating, "taskStatusCount": dict(sorted(by_task.items()))}
