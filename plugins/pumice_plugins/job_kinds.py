"""The jobs of Ray, JobSet and Kubeflow, as kinds that wait for Kueue's quota."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pumice.api.job_kinds import (
    Ending,
    FieldPath,
    InputError,
    JobKind,
    Kind,
    Object,
    PodSet,
    field_at,
    hookimpl,
    parallel_pods,
)

# What KubeRay gives the container that submits a RayJob.
_SUBMITTER_RESOURCES = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
_SHUTDOWN = ("spec", "shutdownAfterJobFinishes")
_STRATEGY, _POLICY, _KEEP = ("spec", "deletionStrategy"), ("spec", "deletionPolicy"), "DeleteNone"
_EXCLUSIVE, _BY_NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/exclusive-topology", "alpha.jobset.sigs.k8s.io/node-selector"


def _replicas(spec: Object) -> int:
    return 1 if spec.get("replicas") is None else int(spec["replicas"])


def _status(job: Object, *path: str) -> Any:
    return field_at(job, ("status", *path))


def _label(pod: Object, key: str) -> str:
    """A label with which an operator names a pod's role, spelt as a pod set's name."""
    return str(field_at(pod, ("metadata", "labels", key)) or "").lower()


def _ray_workers(group: Object) -> int:
    """How many pods KubeRay makes for a worker group. It keeps `replicas`, 0 by default, within the group's bounds."""
    replicas = int(group.get("replicas") or 0)
    least, most = int(group.get("minReplicas") or 0), group.get("maxReplicas")
    replicas = max(least, replicas if most is None else min(replicas, int(most)))
    return 0 if group.get("suspend") else replicas * int(group.get("numOfHosts") or 1)


def _ray_pod_set_of(pod: Object) -> str:
    return {"head": "head", "worker": _label(pod, "ray.io/group")}.get(_label(pod, "ray.io/node-type"), "")


def _ray_pod_sets(job: Object, cluster: FieldPath) -> list[PodSet]:
    if field_at(job, (*cluster, "enableInTreeAutoscaling")):
        raise InputError("enableInTreeAutoscaling is not served: the Ray cluster could outgrow its quota; turn it off")
    return [PodSet("head", (*cluster, "headGroupSpec", "template"))] + [
        PodSet(
            group["groupName"].lower(),
            (*cluster, "workerGroupSpecs", index, "template"),
            _ray_workers(group),
        )
        for index, group in enumerate(field_at(job, (*cluster, "workerGroupSpecs")) or ())
    ]


class RayCluster(JobKind):
    """KubeRay's RayCluster: a head and groups of workers. It runs until it is deleted."""

    kind = Kind("ray.io", "RayCluster", "rayclusters")

    def pod_sets(self, job: Object) -> Sequence[PodSet]:
        return _ray_pod_sets(job, ("spec",))

    def pod_set_of(self, job: Object, pod: Object) -> str:
        return _ray_pod_set_of(pod)

    def is_ready(self, job: Object) -> bool:
        return bool(_status(job, "state") == "ready")

    def is_active(self, job: Object) -> bool:
        return self.is_ready(job)


class RayJob(JobKind):
    """KubeRay's RayJob: a Ray cluster of its own, and a pod or a sidecar that submits the work."""

    kind = Kind("ray.io", "RayJob", "rayjobs")

    def pod_sets(self, job: Object) -> Sequence[PodSet]:
        head, *workers = _ray_pod_sets(job, ("spec", "rayClusterSpec"))
        image = field_at(head.template_in(job), ("spec", "containers", 0, "image"))
        submitter = {"name": "ray-job-submitter", "image": image or "", "resources": _SUBMITTER_RESOURCES}
        match job["spec"].get("submissionMode"):
            case "K8sJobMode":
                default = {"spec": {"containers": [submitter], "restartPolicy": "Never"}}
                path = ("spec", "submitterPodTemplate")
                return [head, *workers, PodSet("submitter", path, starts_later=True, default_template=default)]
            case "SidecarMode":
                return [replace(head, added_containers=(submitter,)), *workers]
        return [head, *workers]

    def pod_set_of(self, job: Object, pod: Object) -> str:
        return _ray_pod_set_of(pod) if _label(pod, "ray.io/node-type") else "submitter"

    def suspension(self, job: Object) -> Mapping[FieldPath, Any]:
        """KubeRay fails a RayJob that is suspended without `shutdownAfterJobFinishes`, which Kueue demands anyway.

        It also fails one that has that field and either deletion rules or a policy to keep the cluster, so those go.
        """
        strategy = field_at(job, _STRATEGY) or {}
        policies = (field_at(strategy, (outcome, "policy")) for outcome in ("onSuccess", "onFailure"))
        values: dict[FieldPath, Any] = {self.suspend: True, _SHUTDOWN: True}
        if strategy.get("deletionRules") or _KEEP in policies:
            values[_STRATEGY] = None
        if field_at(job, _POLICY) == _KEEP:
            values[_POLICY] = None
        return values

    def ignores(self, job: Object) -> bool:
        return bool(field_at(job, ("spec", "clusterSelector")))

    def finished(self, job: Object) -> Ending | None:
        if _status(job, "jobDeploymentStatus") in ("Complete", "Failed", "ValidationFailed"):
            return Ending(_status(job, "jobStatus") == "SUCCEEDED", _status(job, "message") or "")
        return super().finished(job)

    def is_active(self, job: Object) -> bool:
        return _status(job, "jobDeploymentStatus") not in (None, "", "Suspended")

    def is_ready(self, job: Object) -> bool:
        return bool(_status(job, "rayClusterStatus", "state") == "ready")


class JobSet(JobKind):
    """A JobSet, with one pod set for each of its replicated Jobs."""

    kind = Kind("jobset.x-k8s.io", "JobSet", "jobsets", ("v1alpha2",))

    def pod_sets(self, job: Object) -> Sequence[PodSet]:
        in_order = field_at(job, ("spec", "startupPolicy", "startupPolicyOrder")) == "InOrder"
        return [
            PodSet(
                part["name"].lower(),
                ("spec", "replicatedJobs", index, "template", "spec", "template"),
                _replicas(part) * parallel_pods(part["template"]["spec"]),
                starts_later=bool(part.get("dependsOn") or (in_order and index)),
                leaders=_replicas(part) if self._follows_leaders(job, part) else None,
            )
            for index, part in enumerate(job["spec"]["replicatedJobs"])
        ]

    def pod_set_of(self, job: Object, pod: Object) -> str:
        return _label(pod, "jobset.sigs.k8s.io/replicatedjob-name")

    def is_active(self, job: Object) -> bool:
        return any(self._jobs(job, "active").values())

    def is_ready(self, job: Object) -> bool:
        there = sum(self._jobs(job, "ready").values()) + sum(self._jobs(job, "succeeded").values())
        return there >= sum(map(_replicas, job["spec"]["replicatedJobs"]))

    def reclaimable(self, job: Object) -> Mapping[str, int]:
        done = self._jobs(job, "succeeded")
        return {
            part["name"].lower(): done.get(part["name"], 0) * parallel_pods(part["template"]["spec"])
            for part in job["spec"]["replicatedJobs"]
        }

    @staticmethod
    def _follows_leaders(job: Object, part: Object) -> bool:
        """Whether JobSet's webhook refuses the other pods of each Job until its first pod has a node."""
        places = job, part["template"], field_at(part, ("template", "spec", "template"))
        keys = {key for place in places for key in field_at(place, ("metadata", "annotations")) or ()}
        return _EXCLUSIVE in keys and _BY_NODE_SELECTOR not in keys

    @staticmethod
    def _jobs(job: Object, state: str) -> dict[str, int]:
        """For each replicated Job, how many of its Jobs the status counts in this state."""
        return {part["name"]: part.get(state) or 0 for part in _status(job, "replicatedJobsStatus") or ()}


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
                _replicas(specs[role]),
                starts_later=launcher_waits and role == "Launcher",
            )
            for role in sorted(specs, key=lambda role: self.rank.get(role.lower(), len(self.rank)))
        ]

    def pod_set_of(self, job: Object, pod: Object) -> str:
        return _label(pod, "training.kubeflow.org/replica-type") or _label(pod, "training.kubeflow.org/job-role")

    def is_active(self, job: Object) -> bool:
        return any(role.get("active") for role in (_status(job, "replicaStatuses") or {}).values())

    def is_ready(self, job: Object) -> bool:
        return any(each["type"] == "Running" and each["status"] == "True" for each in _status(job, "conditions") or ())

    def priority_class(self, job: Object) -> str:
        return field_at(job, ("spec", "runPolicy", "schedulingPolicy", "priorityClass")) or ""


_KINDS = (
    RayJob(),
    RayCluster(),
    JobSet(),
    KubeflowJob("PyTorchJob", "v1", "pytorchReplicaSpecs", "master", "worker"),
    KubeflowJob("TFJob", "v1", "tfReplicaSpecs", "chief", "master", "ps", "worker", "evaluator"),
    KubeflowJob("MPIJob", "v2beta1", "mpiReplicaSpecs", "launcher", "worker"),
)


@hookimpl
def job_kinds() -> Sequence[JobKind]:
    return _KINDS
