"""The writes that bring a Volcano Job's pods and other objects in line with its phase."""

from collections.abc import Iterator
from itertools import islice

from pumice.controllers.base import Context
from pumice.controllers.volcano.job_gang import GroupSpec
from pumice.controllers.volcano.job_plugin_runner import JobPlugins
from pumice.controllers.volcano.job_plugins import JobObject
from pumice.controllers.volcano.job_pods import (
    OUT_OF_SYNC,
    JobPods,
    Slot,
    is_marked,
    is_outdated,
    job_uid_of,
    satisfies_dependents,
)
from pumice.controllers.volcano.job_status import ACTIVE, JobStatus
from pumice.controllers.volcano.job_templates import (
    PodFactory,
    claim_names,
    default_scheduler,
    digest,
    new_claims,
    owned,
)
from pumice.controllers.volcano.queues import submission_obstacle
from pumice.manifests.fields import merged
from pumice.manifests.kinds import POD, POD_GROUP, VOLUME_CLAIM, Kind, Object
from pumice.manifests.meta import annotations_of, is_deleting, key_of, labels_of, spec_of, status_of
from pumice.manifests.volcano_jobs import JobTask, VolcanoJob
from pumice.manifests.writes import Write, create, delete, difference, patch

_DIGEST = "pumice.dev/digest"
_PODS_AT_ONCE = 2_000


class JobWork:
    """Works out, for one reconcile of a Volcano Job, which of its objects to create and which to delete."""

    def __init__(self, context: Context, obj: Object, pods: JobPods, plugin_kinds: tuple[Kind, ...]) -> None:
        self._store, self._obj, self._pods, self._plugin_kinds = context.store, obj, pods, plugin_kinds
        self._cluster = context.cluster
        self._scheduler = default_scheduler(context.options)
        # By owner and not by name, as Volcano before 1.5 named it otherwise.
        self.group = next(self._owned(POD_GROUP), None)

    def owns(self, obj: Object | None) -> bool:
        return obj is not None and job_uid_of(obj) == (self._obj["metadata"]["uid"],)

    def obstacle(self, job: VolcanoJob) -> tuple[str, str] | None:
        """The reason and message, if the Job cannot start until something else changes."""
        if self.group:
            return None
        if obstacle := submission_obstacle(self._store, job.spec.queue or "default"):
            return obstacle
        for volume in job.spec.volumes:
            if volume.volume_claim is None and not self._get(VOLUME_CLAIM, volume.volume_claim_name):
                return "ClaimNotFound", f"PersistentVolumeClaim {volume.volume_claim_name!r} does not exist"
        return None

    def deadlock(self, job: VolcanoJob) -> tuple[str, ...]:
        """The reason and message, if the gang waits for pods that wait for the gang."""
        first = sum(task.replicas for task in job.tasks if not task.awaited)
        if first >= job.min_available or self._pods.gone or any(map(satisfies_dependents, self._pods.staying.values())):
            return ()
        message = f"minAvailable is {job.min_available}, but only {first} pods do not wait for dependsOn"
        return "GangAwaitsDependents", f"{message}; set it to at most {first}"

    def stuck_pod(self) -> tuple[str, ...]:
        """The reason and message, if a lost pod still exists and so keeps its replacement from being made.

        It is not deleted by force. Its node may only be cut off, and two pods would then run under one name.
        """
        gang = self._cluster.jobs.get(key_of(self.group)) if self.group else None
        if not (gang and gang.lost):
            return ()
        task = min(gang.lost.values(), key=lambda task: task.name)
        where = f"pod {task.name} is lost on node {spec_of(task.pod)['nodeName']}, and is replaced once it has gone"
        return "PodStuck", f"{where}; if the node is off, delete it or taint it node.kubernetes.io/out-of-service"

    def note_resources(self, status: JobStatus, job: VolcanoJob | None, plugins: JobPlugins | None) -> None:
        """Keep Volcano's own notes, so that its controller could take the Job back."""
        if status.phase not in ACTIVE:
            status.notes = {key: value for key, value in status.notes.items() if not key.startswith("plugin-")}
        elif job and plugins and self.group:
            status.notes |= {f"plugin-{name}": name for name in plugins.names}
            status.notes |= {f"volume-pvc-{name}": name for name in claim_names(job)}

    def remove(self, status: JobStatus) -> Iterator[Write]:
        pods, stopped = self._pods, status.phase not in ACTIVE
        version = status.fields.get("version", 0)
        for pod in status.pods_to_delete(pods):
            if stopped or is_outdated(pod, version) or status.restarts_whole_job:
                yield delete(POD, pod)
            else:
                yield patch(POD, pod, {"metadata": {"annotations": {OUT_OF_SYNC: "true"}}})
        for slot, pod in pods.all.items():
            if not is_deleting(pod) and (is_marked(pod) or slot not in pods.wanted):
                yield delete(POD, pod)
        kinds = (POD_GROUP, *self._plugin_kinds) if stopped else (POD_GROUP,) if status.restarts_whole_job else ()
        for kind in kinds:
            if kind is not VOLUME_CLAIM:  # a Job's output outlives its pods
                yield from (delete(kind, obj) for obj in self._owned(kind) if not is_deleting(obj))

    def create(self, job: VolcanoJob, plugins: JobPlugins, gang: GroupSpec, cautious: bool) -> Iterator[Write]:
        """First what the pods need, then their PodGroup, and the pods once that is admitted."""
        needs = [write for wanted in (*new_claims(job), *plugins.objects) for write in self._keep(wanted)]
        yield from needs
        if any(write.verb == "create" for write in needs):
            return
        spec = gang.without(self._pods.gone, self._store)
        if not self.group:
            annotations = {key: text for key, text in annotations_of(self._obj).items() if "kubectl." not in key}
            fields = {"metadata": {"labels": dict(labels_of(self._obj)), "annotations": annotations}, "spec": spec}
            yield create(POD_GROUP, owned(self._obj, POD_GROUP, f"{job.name}-{job.uid}", fields), may_exist=True)
            return
        admitted = status_of(self.group).get("phase", "Pending") != "Pending"
        old = {name: value for name, value in spec_of(self.group).items() if value}
        if admitted and "queue" in old:
            spec["queue"] = old["queue"]
        if changes := difference(old, spec):
            yield patch(POD_GROUP, self.group, {"spec": changes})
            return
        # After a refusal, one pod finds out whether the others would be refused too.
        if admitted and (missing := list(islice(self._missing(job), 1 if cautious else _PODS_AT_ONCE))):
            factory = PodFactory(self._obj, job, plugins, self.group["metadata"]["name"], self._scheduler)
            for task, number in missing:
                yield create(POD, factory.make(task, number))

    def _missing(self, job: VolcanoJob) -> Iterator[tuple[JobTask, int]]:
        taken = self._pods.all.keys() | self._pods.gone
        for task in job.tasks:
            missing = [number for number in range(task.replicas) if Slot(task.name, number) not in taken]
            if missing and self._may_start(job, task):
                yield from ((task, number) for number in missing)

    def _may_start(self, job: VolcanoJob, task: JobTask) -> bool:
        if not (task.depends_on and task.depends_on.name):
            return True
        ready = (self._ready(other) >= other.min_available for other in job.tasks if other.name in task.awaited)
        return any(ready) if task.depends_on.iteration == "any" else all(ready)

    def _ready(self, task: JobTask) -> int:
        """How many of the task's pods are ready or have succeeded."""
        pods = self._pods
        return sum(map(satisfies_dependents, pods.of_task(task.name).values())) + pods.gone_of_task(task.name)

    def _keep(self, wanted: JobObject) -> Iterator[Write]:
        """Create or update an object that a Job needs.

        Only the digest of the content is compared, so the store need not hold the data of Secrets.
        """
        existing = self._get(wanted.kind, wanted.name)
        stamp = digest(wanted.fields)
        fields = merged(wanted.fields, {"metadata": {"annotations": {_DIGEST: stamp}}})
        if not existing or (job_uid_of(existing) and not self.owns(existing)):
            # The object of an earlier Job of this name is about to go; until then this is refused, and retried.
            yield create(wanted.kind, owned(self._obj, wanted.kind, wanted.name, merged(wanted.initial(), fields)))
        elif self.owns(existing) and wanted.fields and annotations_of(existing).get(_DIGEST) != stamp:
            yield patch(wanted.kind, existing, fields)

    def _get(self, kind: Kind, name: str) -> Object | None:
        return self._store.get(kind, f"{self._obj['metadata']['namespace']}/{name}")

    def _owned(self, kind: Kind) -> Iterator[Object]:
        return iter(self._store.index(kind, job_uid_of)[self._obj["metadata"]["uid"]].values())
