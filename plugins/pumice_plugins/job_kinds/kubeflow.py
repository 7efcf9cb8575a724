"""The jobs of Kubeflow's training operator and MPI operator."""

from collections.abc import Mapping, Sequence
from typing import Any

from pumice.api.job_kinds import FieldPath, JobKind, Kind, Object, PodSet, field_at
from pumice_plugins.job_kinds.fields import has_condition, replicas_of, role_label, status_at

_PREFIX = "training.kubeflow.org/"
_WORKLOAD, _INDEX_OFFSET = "kueue.x-k8s.io/workload", "kueue.x-k8s.io/pod-index-offset"


class KubeflowJob(JobKind):
    """One of Kubeflow's kinds of training job. `field` holds its replica specs, and `roles` orders their pod sets."""

    suspend = ("spec", "runPolicy", "suspend")

    def __init__(self, name: str, version: str, field: str, *roles: str) -> None:
        self.kind = Kind("kubeflow.org", name, f"{name.lower()}s", (version,))
        self.field = field
        self.rank = {role: rank for rank, role in enumerate(roles)}

    def pod_sets(self, job: Object) -> Sequence[PodSet]:
        specs = job["spec"][self.field]
        launcher_waits = job["spec"].get("launcherCreationPolicy") == "WaitForWorkersReady"
        return [
            PodSet(
                role.lower(),
                ("spec", self.field, role, "template"),
                replicas_of(specs[role]),
                starts_later=launcher_waits and role == "Launcher",
            )
            for role in sorted(specs, key=lambda role: self.rank.get(role.lower(), len(self.rank)))
        ]

    def starting(self, job: Object, templates: Mapping[str, Object]) -> Mapping[FieldPath, Any]:
        """An MPIJob's launcher that is a worker too has the index 0, so the ranks of its workers begin at 1."""
        if job["spec"].get("runLauncherAsWorker") and (worker := templates.get("worker")):
            meta = worker["metadata"]
            if _WORKLOAD in (annotations := meta.get("annotations") or {}):
                marked = meta | {"annotations": {_INDEX_OFFSET: "1", **annotations}}
                templates = {**templates, "worker": worker | {"metadata": marked}}
        return super().starting(job, templates)

    def pod_set_of(self, job: Object, pod: Object) -> str:
        return role_label(pod, f"{_PREFIX}replica-type") or role_label(pod, f"{_PREFIX}job-role")

    def is_active(self, job: Object) -> bool:
        return any(role.get("active") for role in (status_at(job, "replicaStatuses") or {}).values())

    def is_ready(self, job: Object) -> bool:
        return has_condition(job, "Running")

    def priority_class(self, job: Object) -> str:
        return field_at(job, ("spec", "runPolicy", "schedulingPolicy", "priorityClass")) or ""
