"""KubeRay's RayCluster, RayJob and RayService."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pumice.api.job_kinds import Ending, FieldPath, Find, InputError, JobKind, Kind, Object, PodSet, field_at
from pumice_plugins.job_kinds.fields import has_condition, role_label, status_at

# What KubeRay gives the container that submits a RayJob.
_SUBMITTER_RESOURCES = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
_AUTOSCALER_RESOURCES = {part: {"cpu": "500m", "memory": "512Mi"} for part in ("requests", "limits")}
_ELASTIC = "kueue.x-k8s.io/elastic-job"
_SHUTDOWN = ("spec", "shutdownAfterJobFinishes")
_STRATEGY, _POLICY, _KEEP = ("spec", "deletionStrategy"), ("spec", "deletionPolicy"), "DeleteNone"


def _workers(group: Object) -> int:
    """How many pods KubeRay makes for a worker group. It keeps `replicas`, 0 by default, within the group's bounds."""
    replicas = int(group.get("replicas") or 0)
    least, most = int(group.get("minReplicas") or 0), group.get("maxReplicas")
    replicas = max(least, replicas if most is None else min(replicas, int(most)))
    return 0 if group.get("suspend") else replicas * int(group.get("numOfHosts") or 1)


def _pod_set_of(pod: Object) -> str:
    return {"head": "head", "worker": role_label(pod, "ray.io/group")}.get(role_label(pod, "ray.io/node-type"), "")


def _is_elastic(job: Object) -> bool:
    return bool(field_at(job, ("metadata", "annotations", _ELASTIC)) == "true")


def _pod_sets(job: Object, path: FieldPath) -> list[PodSet]:
    """The pod sets of the cluster whose spec is at `path`, or of those that `_with_clusters` has found."""
    spec = field_at(job, path) or {}
    clusters, added = job.get("runningClusters") or [spec], []
    if spec.get("enableInTreeAutoscaling"):
        if not _is_elastic(job):
            fix = f'add the annotation {_ELASTIC}: "true", or turn it off'
            raise InputError(f"enableInTreeAutoscaling: the Ray cluster could outgrow its quota; {fix}")
        resources = field_at(spec, ("autoscalerOptions", "resources")) or _AUTOSCALER_RESOURCES
        added.append({"name": "autoscaler", "resources": resources})
    counts: Counter[str] = Counter()
    for group in (group for cluster in clusters for group in cluster.get("workerGroupSpecs") or ()):
        counts[group["groupName"]] += _workers(group)
    return [PodSet("head", (*path, "headGroupSpec", "template"), len(clusters), added_containers=tuple(added))] + [
        PodSet(group["groupName"].lower(), (*path, "workerGroupSpecs", index, "template"), counts[group["groupName"]])
        for index, group in enumerate(spec.get("workerGroupSpecs") or ())
    ]


def _with_clusters(job: Object, find: Find, *names: str | None) -> Object:
    """An elastic job with the specs of its RayClusters. The autoscaler resizes those, and not the job."""
    if not _is_elastic(job):
        return job
    found = (find(RayCluster.kind, f"{job['metadata'].get('namespace')}/{name}") for name in names if name)
    return job | {"runningClusters": [each["spec"] for each in found if each and not each["spec"].get("suspend")]}


class RayCluster(JobKind):
    """KubeRay's RayCluster: a head and groups of workers. It runs until it is deleted."""

    kind = Kind("ray.io", "RayCluster", "rayclusters")
    resizable = True

    def pod_sets(self, job: Object) -> Sequence[PodSet]:
        return _pod_sets(job, ("spec",))

    def pod_set_of(self, job: Object, pod: Object) -> str:
        return _pod_set_of(pod)

    def is_ready(self, job: Object) -> bool:
        return bool(status_at(job, "state") == "ready")

    def is_active(self, job: Object) -> bool:
        return self.is_ready(job)


class RayJob(JobKind):
    """KubeRay's RayJob: a Ray cluster of its own, and a pod or a sidecar that submits the work."""

    kind = Kind("ray.io", "RayJob", "rayjobs")
    resizable = True
    related_kinds = (RayCluster.kind,)

    def resolve(self, job: Object, find: Find) -> Object:
        return _with_clusters(job, find, status_at(job, "rayClusterName"))

    def pod_sets(self, job: Object) -> Sequence[PodSet]:
        head, *workers = _pod_sets(job, ("spec", "rayClusterSpec"))
        image = field_at(head.template_in(job), ("spec", "containers", 0, "image"))
        submitter = {"name": "ray-job-submitter", "image": image or "", "resources": _SUBMITTER_RESOURCES}
        match job["spec"].get("submissionMode"):
            case "K8sJobMode":
                default = {"spec": {"containers": [submitter], "restartPolicy": "Never"}}
                path = ("spec", "submitterPodTemplate")
                return [head, *workers, PodSet("submitter", path, starts_later=True, default_template=default)]
            case "SidecarMode":
                return [replace(head, added_containers=(*head.added_containers, submitter)), *workers]
        return [head, *workers]

    def pod_set_of(self, job: Object, pod: Object) -> str:
        return _pod_set_of(pod) if role_label(pod, "ray.io/node-type") else "submitter"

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
        if status_at(job, "jobDeploymentStatus") in ("Complete", "Failed", "ValidationFailed"):
            return Ending(status_at(job, "jobStatus") == "SUCCEEDED", status_at(job, "message") or "")
        return super().finished(job)

    def is_active(self, job: Object) -> bool:
        return status_at(job, "jobDeploymentStatus") not in (None, "", "Suspended")

    def is_ready(self, job: Object) -> bool:
        return bool(status_at(job, "rayClusterStatus", "state") == "ready")


class RayService(JobKind):
    """KubeRay's RayService: a Ray cluster that serves until it is deleted."""

    kind = Kind("ray.io", "RayService", "rayservices")
    suspend = ("spec", "rayClusterConfig", "suspend")
    resizable = True
    related_kinds = (RayCluster.kind,)
    child_kind = RayCluster()

    def resolve(self, job: Object, find: Find) -> Object:
        """During an upgrade it has two clusters."""
        names = (status_at(job, f"{state}ServiceStatus", "rayClusterName") for state in ("active", "pending"))
        return _with_clusters(job, find, *names)

    def pod_sets(self, job: Object) -> Sequence[PodSet]:
        return _pod_sets(job, ("spec", "rayClusterConfig"))

    def pod_set_of(self, job: Object, pod: Object) -> str:
        return _pod_set_of(pod)

    def is_ready(self, job: Object) -> bool:
        return has_condition(job, "Ready")
