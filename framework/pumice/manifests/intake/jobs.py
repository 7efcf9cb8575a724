"""Keeps the jobs of Volcano's queues: one for each PodGroup, and one for each group that pods name or imply."""

from collections import Counter

from msgspec import structs

from pumice.errors import InputError
from pumice.manifests.checkpoints import only_checkpointed
from pumice.manifests.intake.groups import (
    PriorityClass,
    as_volcano_group,
    implicit_group,
    implied_name,
    owner_address,
    read_group,
)
from pumice.manifests.intake.queues import Warn
from pumice.manifests.kinds import POD_GROUP, PRIORITY_CLASS, SCHEDULING_GROUP, Object
from pumice.manifests.meta import condition_of, spec_of, status_of
from pumice.manifests.pods import GROUP_NAME
from pumice.manifests.scheduling_groups import SchedulingGroup, group_of_job, scheduling_group_of
from pumice.manifests.store import Store
from pumice.model.cluster import Cluster
from pumice.model.job import Job, JobSpec
from pumice.model.queue import Queue
from pumice.model.reasons import Reason
from pumice.model.timers import Timers
from pumice.model.values import parse_time
from pumice.options import Options

_OWNER_LAG = 2.0  # Each kind has its own watch, so a pod can be seen just before its owner.
_FOREIGN = Reason("its pods belong to another scheduler or to a Workload, or have a schedulingGroup", "OtherScheduler")
_WORKLOAD_REF = Reason("Pumice does not serve `workloadRef`; name a PodGroup in its place", "NotServed")


class JobIntake:
    """Makes, edits and removes the jobs of Volcano's queues as their PodGroups and pods change."""

    def __init__(self, store: Store, cluster: Cluster, options: Options, warn: Warn) -> None:
        self.timers: Timers[str] = Timers()
        """When to stop waiting for the owner of a job's pods, by the job's key."""
        self.foreign_members: Counter[str] = Counter()
        """How many pods name each group and are not placed as its members, by the group's key."""
        self._store = store
        self._cluster = cluster
        self._options = options
        self._warn = warn
        self._classes: dict[str, PriorityClass] = {}
        self._ownerless_since: dict[str, float] = {}

    def read_classes(self) -> bool:
        """Read the PriorityClasses again. Returns whether any priority changed."""
        classes: dict[str, PriorityClass] = {}
        for name, obj in self._store.all(PRIORITY_CLASS).items() if self._options.priority_class else ():
            if isinstance(value := obj.get("value", 0), int):
                classes[name] = PriorityClass(value, obj.get("preemptionPolicy") != "Never")
                if obj.get("globalDefault"):
                    classes[""] = min(classes[name], classes.get("", classes[name]))
        changed, self._classes = classes != self._classes, classes
        return changed

    def job_for(self, key: str, pod: Object, now: float) -> Job:
        """The job of this key, for a pod that belongs to it. The job is made if need be."""
        job = self._cluster.jobs.get(key)
        if job and (job.uid or job.tasks) and job.problem is not _FOREIGN:
            return job
        return self._update(key, self._store.get(POD_GROUP, key), pod, now)

    def refresh(self, key: str, now: float) -> None:
        """Read the job of this key again, or drop it if nothing is left of it."""
        cluster, group = self._cluster, self._store.get(POD_GROUP, key)
        job = cluster.jobs.get(key)
        if group or (job and job.tasks):
            self._update(key, group, next(iter(job.tasks.values())).pod if job and job.tasks else None, now)
        elif job:
            cluster.remove_job(job)
            self._ownerless_since.pop(key, None)
            self._note_change(job)

    def _update(self, key: str, group: Object | None, pod: Object | None, now: float) -> Job:
        job = self._cluster.jobs.get(key)
        spec = self._read_spec(key, job, group, pod, now)
        uid = group["metadata"]["uid"] if group else ""
        if job is None:
            namespace, _, name = key.partition("/")
            job = Job(namespace, name, spec.queue)
            job.set_spec(spec)
            self._cluster.add_job(job)
            self._note_change(job)
        else:
            replaced = job.uid not in ("", uid)
            if not replaced and job.tasks and job.created < spec.created:
                spec = structs.replace(spec, created=job.created)
            progress_changes = replaced and (not job.admitted if job.seated else job.admitted or job.was_whole)
            if progress_changes or spec != job.spec():
                self._edit(job, spec, replaced)
        job.set_uid(uid)
        if group:
            self._read_progress(job, group)
        return job

    def _read_spec(self, key: str, job: Job | None, group: Object | None, pod: Object | None, now: float) -> JobSpec:
        name = key.partition("/")[2]
        if pod and not group and scheduling_group_of(pod) and (group_key := group_of_job(key)):
            return self._read_scheduling_group(group_key, job, pod, now)
        if not group and not (pod and name == implied_name(pod)):
            return self._with_problem(job, Reason(f"its PodGroup {name} does not exist", "PodGroupNotFound"), now)
        source = group or pod or {}
        created = job.created if job else now
        if not (job or group):
            created = parse_time(source["metadata"].get("creationTimestamp")) or now
        try:
            spec = read_group(group or implicit_group(source, self._store), self._classes, self._queue_named, created)
        except InputError as error:
            self._warn(source, "Invalid", str(error))
            return self._with_problem(job, Reason(f"its PodGroup is invalid: {error}", "Invalid"), now)
        problem = _FOREIGN if self.foreign_members[key] and not pod else None
        if not group:
            problem = self._missing_owner(key, source, now)
        return structs.replace(spec, problem=problem) if problem else spec

    def _read_scheduling_group(self, key: str, job: Job | None, pod: Object, now: float) -> JobSpec:
        """The spec of the job for one of Kubernetes' own PodGroups."""
        group, what = self._store.get(SCHEDULING_GROUP, key), f"its schedulingGroup {key.partition('/')[2]}"
        if spec_of(pod).get("workloadRef"):
            return self._with_problem(job, _WORKLOAD_REF, now)
        if not group:
            return self._with_problem(job, Reason(f"{what} does not exist", "PodGroupNotFound"), now)
        created = job.created if job else parse_time(pod["metadata"].get("creationTimestamp")) or now
        try:
            policy = SchedulingGroup.read(group)
            translated = as_volcano_group(group, policy, pod, self._store)
            spec = read_group(translated, self._classes, self._queue_named, created)
        except InputError as error:
            self._warn(group, "Invalid", str(error))
            return self._with_problem(job, Reason(f"{what} is invalid: {error}", "Invalid"), now)
        field = policy.unserved_field
        return structs.replace(
            spec,
            problem=Reason(f"{what} has `{field}`, which Pumice does not serve", "NotServed") if field else None,
            may_preempt=spec.may_preempt and policy.preemption_policy != "Never",
            goes_whole=policy.goes_whole,
        )

    def _with_problem(self, job: Job | None, problem: Reason, now: float) -> JobSpec:
        """The spec of a job whose group cannot be read. It keeps what was last read."""
        return structs.replace(job.spec() if job else JobSpec(self._queue_named(""), now), problem=problem)

    def _queue_named(self, name: str) -> Queue:
        return self._cluster.queue(name or self._options.default_queue)

    def _missing_owner(self, key: str, pod: Object, now: float) -> Reason | None:
        address = owner_address(pod)
        if not address or self._store.get(*address) or GROUP_NAME in (pod["metadata"].get("annotations") or ()):
            return None
        deadline = self._ownerless_since.setdefault(key, now) + _OWNER_LAG
        if now >= deadline:
            return None
        self.timers.set(key, deadline)
        return Reason("its owner, which may set the gang's size, has not been seen yet", "OwnerNotSeen")

    def _edit(self, job: Job, spec: JobSpec, replaced: bool) -> None:
        is_checkpoint = not replaced and only_checkpointed(job.annotations, spec.annotations)
        if is_checkpoint and structs.replace(spec, annotations=job.annotations) == job.spec():
            self._cluster.edit_job(job, spec)
            return
        moved = spec.queue is not job.queue or spec.priority != job.priority
        self._note_change(job)  # As it was, too: the edit may end its admission.
        if replaced:
            job.start_over()
        self._cluster.edit_job(job, spec)
        self._note_change(job)
        # A running job may now be a victim, but not one with a problem, such as one that is being deleted.
        if moved or (job.seated and not spec.problem):
            self._cluster.wake()

    def _read_progress(self, job: Job, group: Object) -> None:
        """Take up what an earlier leader had decided, from the PodGroup's status."""
        phase = status_of(group).get("phase") or "Pending"
        if phase != "Pending" and not job.admitted:
            self._cluster.admit(job)
        # With `waiting_since`, the status tells of a run that an eviction has ended since.
        if not job.waiting_since and (phase in ("Running", "Completed") or condition_of(group, "Scheduled")):
            job.note_has_run()

    def _note_change(self, job: Job) -> None:
        self._cluster.note_input(job)
        if job.admitted and job.min_resources:
            self._cluster.note_admission(job)
