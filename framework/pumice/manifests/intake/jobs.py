"""Keeps the jobs of Volcano's queues: one for each PodGroup, and one for each group that pods name or imply."""

from collections import Counter
from typing import Any

from pumice.errors import InputError
from pumice.manifests.intake.groups import PriorityClass, implicit_group, implied_name, owner_address, read_group
from pumice.manifests.intake.queues import Warn
from pumice.manifests.kinds import POD_GROUP, PRIORITY_CLASS, Object
from pumice.manifests.meta import condition_of, status_of
from pumice.manifests.pods import GROUP_NAME
from pumice.manifests.store import Store
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.reasons import Reason
from pumice.model.task import Task
from pumice.model.timers import Timers
from pumice.model.values import parse_time
from pumice.options import Options

_OWNER_LAG = 2.0  # Each kind has its own watch, so a pod can be seen just before its owner.
_FOREIGN = Reason("its pods belong to another scheduler", "OtherScheduler")


class JobIntake:
    def __init__(self, store: Store, cluster: Cluster, options: Options, warn: Warn) -> None:
        self.timers: Timers[str] = Timers()
        self.foreign_members: Counter[str] = Counter()
        """By group key, how many of its pods another scheduler is in charge of."""
        self._store = store
        self._cluster = cluster
        self._options = options
        self._warn = warn
        self._classes: dict[str, PriorityClass] = {}
        self._ownerless_since: dict[str, float] = {}

    def read_classes(self) -> bool:
        """Returns whether any priority changed."""
        classes: dict[str, PriorityClass] = {}
        for name, obj in self._store.all(PRIORITY_CLASS).items() if self._options.priority_class else ():
            if isinstance(value := obj.get("value", 0), int):
                classes[name] = PriorityClass(value, obj.get("preemptionPolicy") != "Never")
                if obj.get("globalDefault"):
                    classes[""] = min(classes[name], classes.get("", classes[name]))
        changed, self._classes = classes != self._classes, classes
        return changed

    def job_for(self, key: str, pod: Object, now: float) -> Job:
        job = self._cluster.jobs.get(key)
        return job if job and (job.uid or job.tasks) else self._update(key, self._store.get(POD_GROUP, key), pod, now)

    def refresh(self, key: str, now: float) -> None:
        """Read the job of this key again, or drop it if nothing is left of it."""
        cluster, group = self._cluster, self._store.get(POD_GROUP, key)
        job = cluster.jobs.get(key)
        if group or (job and job.tasks):
            self._update(key, group, next(iter(job.tasks.values())).pod if job and job.tasks else None, now)
        elif job:
            cluster.detach(job)
            del cluster.jobs[key]
            self._ownerless_since.pop(key, None)
            self._note_change(job)

    def _update(self, key: str, group: Object | None, pod: Object | None, now: float) -> Job:
        cluster = self._cluster
        job = cluster.jobs.get(key)
        fields = self._fields(key, group, pod, now)
        uid = group["metadata"]["uid"] if group else ""
        if job is None:
            namespace, _, name = key.partition("/")
            job = cluster.jobs[key] = Job(namespace, name, cluster.queue(self._options.default_queue))
            job.created = now
            vars(job).update(fields)
            cluster.attach(job)
            self._note_change(job)
        else:
            if job.uid and job.uid != uid:
                fields |= {"admitted": bool(job.seated), "was_whole": job.was_whole and bool(job.seated)}
            elif "created" in fields and job.tasks:
                fields["created"] = min(fields["created"], job.created)
            if any(getattr(job, field) != value for field, value in fields.items()):
                self._edit(job, fields)
        job.uid = uid
        if group:
            self._read_progress(job, group)
        return job

    def _fields(self, key: str, group: Object | None, pod: Object | None, now: float) -> dict[str, Any]:
        name = key.partition("/")[2]
        if not group and not (pod and name == implied_name(pod)):
            return {"problem": Reason(f"its PodGroup {name} does not exist", "PodGroupNotFound")}
        source = group or pod or {}
        try:
            queue, fields = read_group(group or implicit_group(source, self._store), self._classes)
        except InputError as error:
            self._warn(source, "Invalid", str(error))
            return {"problem": Reason(f"its PodGroup is invalid: {error}", "Invalid")}
        problem = _FOREIGN if self.foreign_members[key] and not pod else None
        if not group:
            problem = self._missing_owner(key, source, now)
            if key not in self._cluster.jobs:
                fields["created"] = parse_time(source["metadata"].get("creationTimestamp")) or now
        return fields | {"queue": self._cluster.queue(queue or self._options.default_queue), "problem": problem}

    def _missing_owner(self, key: str, pod: Object, now: float) -> Reason | None:
        address = owner_address(pod)
        if not address or self._store.get(*address) or GROUP_NAME in (pod["metadata"].get("annotations") or ()):
            return None
        deadline = self._ownerless_since.setdefault(key, now) + _OWNER_LAG
        if now >= deadline:
            return None
        self.timers.set(key, deadline)
        return Reason("its owner, which may set the gang's size, has not been seen yet", "OwnerNotSeen")

    def _edit(self, job: Job, fields: dict[str, Any]) -> None:
        moved = fields.get("queue", job.queue) is not job.queue or fields.get("priority", job.priority) != job.priority
        self._note_change(job)  # As it was, too: the edit may end its admission.
        with self._cluster.editing(job):
            vars(job).update(fields)
            for task in job.tasks.values():
                task.subgroup = subgroup_of(job, task)
        self._note_change(job)
        if job.seated or moved:
            self._cluster.wake()

    def _read_progress(self, job: Job, group: Object) -> None:
        """What an earlier leader had decided."""
        phase = status_of(group).get("phase") or "Pending"
        if phase != "Pending" and not job.admitted:
            job.admitted = True
            self._cluster.touch(job)
        if not job.waiting_since:  # The status still tells of a run that an eviction has ended since.
            job.was_whole |= phase in ("Running", "Completed") or bool(condition_of(group, "Scheduled"))

    def _note_change(self, job: Job) -> None:
        self._cluster.input_changes.add(job)
        if job.admitted and job.min_resources:
            self._cluster.note_admission(job)


def subgroup_of(job: Job, task: Task) -> tuple[str, ...] | None:
    for policy in job.subgroups:
        keys = policy.label_keys
        if keys and all(key in task.labels for key in keys) and policy.selector.matches(task.labels):
            return policy.name, *(task.labels[key] for key in keys)
    return None
