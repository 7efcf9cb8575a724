"""The objects that a Volcano Job stands for, named and labelled as Volcano's controller does."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from pumice.controllers.volcano.job_plugin_runner import JobPlugins
from pumice.controllers.volcano.job_plugins import JobObject, JobPod
from pumice.controllers.volcano.job_pods import PARTITION, VERSION
from pumice.manifests.kinds import POD, VOLUME_CLAIM, Kind, Object
from pumice.manifests.meta import annotations_of, controller_reference, labels_of, status_of
from pumice.manifests.pods import GROUP_NAME, PREEMPTABLE, ROLE
from pumice.manifests.volcano_jobs import JobTask, VolcanoJob
from pumice.options import Options

_INHERITED_LABELS = (PREEMPTABLE, "volcano.sh/cooldown-time")
_INHERITED_ANNOTATIONS = (
    *_INHERITED_LABELS,
    *(f"volcano.sh/{name}" for name in ("revocable-zone", "jdb-min-available", "jdb-max-unavailable")),
)


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:12]


def owned(owner: Object, kind: Kind, name: str, fields: Object) -> Object:
    """A new object that goes when the Job does."""
    meta = {"name": name, "namespace": owner["metadata"]["namespace"], "ownerReferences": [controller_reference(owner)]}
    fields = {**fields, "metadata": {**fields.get("metadata", {}), **meta}}
    return {"apiVersion": kind.api_version(), "kind": kind.name, **fields}


def claim_names(job: VolcanoJob) -> list[str]:
    """The PersistentVolumeClaim of each of the Job's volumes."""
    volumes = enumerate(job.spec.volumes)
    return [volume.volume_claim_name or f"{job.name}-pvc-{digest((job.uid, index))}" for index, volume in volumes]


def new_claims(job: VolcanoJob) -> Iterator[JobObject]:
    for name, volume in zip(claim_names(job), job.spec.volumes, strict=True):
        if volume.volume_claim is not None:
            yield JobObject(VOLUME_CLAIM, name, {}, {"spec": volume.volume_claim}.copy)


class PodFactory:
    """Makes the pods of one Volcano Job from its tasks' templates, its volumes and its plugins."""

    def __init__(self, obj: Object, job: VolcanoJob, plugins: JobPlugins, group: str, scheduler: str) -> None:
        self._obj, self._job, self._plugins, self._scheduler = obj, job, plugins, scheduler
        shared = {"volcano.sh/job-name": job.name, "volcano.sh/queue-name": job.spec.queue or "default"}
        self._labels = shared | _pick(labels_of(obj), _INHERITED_LABELS) | {"volcano.sh/job-namespace": job.namespace}
        self._annotations = {
            **shared,
            **_pick(annotations_of(obj), _INHERITED_ANNOTATIONS),
            GROUP_NAME: group,
            VERSION: str(status_of(obj).get("version", 0)),
            "volcano.sh/job-retry-count": str(status_of(obj).get("retryCount", 0)),
        }
        self._mounts: dict[str, list[Object]] = {}
        for claim, volume in zip(claim_names(job), job.spec.volumes, strict=True):
            self._mounts.setdefault(claim, []).append({"mountPath": volume.mount_path})

    def make(self, task: JobTask, index: int) -> Object:
        job = self._job
        template = msgspec.json.decode(msgspec.json.encode(task.template))
        meta, spec = template.get("metadata") or {}, template["spec"]
        place = {ROLE: task.name, "volcano.sh/task-index": str(index)}
        labels = (meta.get("labels") or {}) | self._labels | place
        annotations = (meta.get("annotations") or {}) | self._annotations | place
        annotations["volcano.sh/template-uid"] = f"{job.name}-{task.name}"
        if task.topology_policy:
            annotations["volcano.sh/numa-topology-policy"] = task.topology_policy
        if task.partition_policy:
            labels[PARTITION] = str(index // task.partition_policy.partition_size)
        defaults = {
            "schedulerName": job.spec.scheduler_name or self._scheduler,
            "priorityClassName": job.spec.priority_class_name,
        }
        spec |= {name: value for name, value in defaults.items() if value and not spec.get(name)} | pod_defaults(spec)
        fields = {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec}
        pod = JobPod(task, index, owned(self._obj, POD, job.pod_name(task, index), fields))
        for claim, mounts in self._mounts.items():
            pod.add_volume(f"claim-{digest(claim)}", {"persistentVolumeClaim": {"claimName": claim}}, *mounts)
        self._plugins.prepare(pod)
        return pod.obj


def checked_plugins(obj: Object, job: VolcanoJob, classes: Mapping[str, Any]) -> JobPlugins:
    """The Job's plugins, tried on one pod of each task."""
    plugins = JobPlugins(job, classes)
    dry_run = PodFactory(obj, job, plugins, group="", scheduler="")
    for task in job.tasks:
        if task.replicas:
            dry_run.make(task, 0)
    return plugins


def default_scheduler(options: Options) -> str:
    return min(options.scheduler_names, key=lambda name: (name != "volcano", name))


def pod_defaults(spec: Object) -> Object:
    """What Volcano adds to the spec of a task's template."""
    return {"dnsPolicy": "ClusterFirstWithHostNet"} if spec.get("hostNetwork") and not spec.get("dnsPolicy") else {}


def _pick(values: Mapping[str, str], keys: tuple[str, ...]) -> dict[str, str]:
    return {key: values[key] for key in keys if key in values}
