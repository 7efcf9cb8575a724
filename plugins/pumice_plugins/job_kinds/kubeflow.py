"""The jobs of Kubeflow's training operator and MPI operator."""

from collections.abc import Sequence

from pumice.api.job_kinds import JobKind, Kind, Object, PodSet, field_at
from pumice_plugins.job_kinds.fields import has_condition, replicas_of, role_label, status_at

_PREFIX = "training.kubeflow.org/"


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

    def pod_set_of(self, job: Object, pod: Object) -> str:
        return role_label(pod, f"{_PREFIX}replica-type") or role_label(pod, f"{_PREFIX}job-role")

    def is_active(self, job: Object) -> bool:
        return any(role.get("active") for role in (status_at(job, "replicaStatuses") or {}).values())

    def is_ready(self, job: Object) -> bool:
        return has_condition(job, "Running")

    def priority_class(self, job: Object) -> str:
        return field_at(job, ("spec", "runPolicy", "schedulingPolicy", "priorityClass")) or ""
