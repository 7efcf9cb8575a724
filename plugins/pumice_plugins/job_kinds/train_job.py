"""Kubeflow Trainer's TrainJob."""

from collections.abc import Mapping, Sequence
from typing import Any

from pumice.api.job_kinds import FieldPath, Find, InputError, Kind, Object, PodSet, field_at, merged
from pumice_plugins.job_kinds.fields import admission_fields, as_template
from pumice_plugins.job_kinds.job_set import JobSet

_GROUP, _VERSIONS = "trainer.kubeflow.org", ("v1alpha1",)
_RUNTIME = Kind(_GROUP, "TrainingRuntime", "trainingruntimes", _VERSIONS)
_CLUSTER_RUNTIME = Kind(_GROUP, "ClusterTrainingRuntime", "clustertrainingruntimes", _VERSIONS, namespaced=False)
_STEP = ("template", "metadata", "labels", f"{_GROUP}/trainjob-ancestor-step")
_PATCHES, _KUEUES_PATCH = ("spec", "runtimePatches"), "kueue.x-k8s.io/manager"


class TrainJob(JobSet):
    """A TrainJob: the JobSet of a runtime, as the job overrides it. Its admission is one of its `runtimePatches`."""

    kind = Kind(_GROUP, "TrainJob", "trainjobs", _VERSIONS)
    related_kinds = (_RUNTIME, _CLUSTER_RUNTIME)
    counts_field = "jobsStatus"

    def resolve(self, job: Object, find: Find) -> Object:
        """The job, with the annotations and the spec of the JobSet that Trainer makes of it."""
        if not (runtime := find(*_runtime_of(job))):
            return job
        job_set = runtime["spec"]["template"]
        for each in field_at(job, _PATCHES) or ():
            job_set = _patched(job_set, (each.get("trainingRuntimeSpec") or {}).get("template") or {})
        policy, trainer = runtime["spec"].get("mlPolicy"), job["spec"].get("trainer") or {}
        parts = [_sized(part, policy, trainer) for part in job_set["spec"]["replicatedJobs"]]
        return merged(merged(job_set, {"spec": {"replicatedJobs": parts}}), job)

    def pod_sets(self, job: Object) -> Sequence[PodSet]:
        if "replicatedJobs" not in job["spec"]:
            kind, key = _runtime_of(job)
            raise InputError(f"spec.runtimeRef: {kind.name} {key!r} does not exist")
        return super().pod_sets(job)

    def starting(self, job: Object, templates: Mapping[str, Object]) -> Mapping[FieldPath, Any]:
        parts = [
            {"name": name, "template": {"spec": {"template": as_template(admission_fields(template))}}}
            for name, template in templates.items()
        ]
        return _with_kueues_patch(job, {"replicatedJobs": parts})

    def stopping(self, job: Object, templates: Mapping[str, Object]) -> Mapping[FieldPath, Any]:
        """Trainer refuses a change of the patches until the job's pods have stopped."""
        return _with_kueues_patch(job, {}) if self.is_suspended(job) and not self.is_active(job) else {}


def _runtime_of(job: Object) -> tuple[Kind, str]:
    reference = job["spec"]["runtimeRef"]
    if reference.get("kind") == _RUNTIME.name:
        return _RUNTIME, f"{job['metadata'].get('namespace', 'default')}/{reference['name']}"
    return _CLUSTER_RUNTIME, reference["name"]


def _with_kueues_patch(job: Object, spec: Object) -> Mapping[FieldPath, Any]:
    """It goes last, so that it has the last word."""
    others = [each for each in field_at(job, _PATCHES) or () if each.get("manager") != _KUEUES_PATCH]
    return {_PATCHES: [*others, {"manager": _KUEUES_PATCH, "trainingRuntimeSpec": {"template": {"spec": spec}}}]}


def _patched(base: Any, patch: Any) -> Any:
    """A strategic merge. In a runtime patch, the lists whose items have names are those that merge by name."""
    if isinstance(base, dict) and isinstance(patch, dict):
        return base | {key: _patched(base.get(key), value) for key, value in patch.items()}
    if isinstance(base, list) and isinstance(patch, list) and all("name" in item for item in base + patch):
        return list(_patched({item["name"]: item for item in base}, {item["name"]: item for item in patch}).values())
    return patch


def _sized(part: Object, policy: Object | None, trainer: Object) -> Object:
    """A replicated Job, with the number and the resources of its pods as Trainer sets them."""
    step, spec, mpi = field_at(part, _STEP), part["template"]["spec"], field_at(policy or {}, ("mpi",))
    count = spec.get("parallelism", 1)
    has_resources = step == "trainer" and policy is not None
    if has_resources:
        count = (policy or {}).get("numNodes", 1)
    launcher_is_node = part["name"] == "node" and bool(field_at(mpi or {}, ("runLauncherAsNode",)))
    if "numNodes" in trainer and (step == "trainer" if mpi is None else part["name"] == "node"):
        count = max(1, trainer["numNodes"] - 1) if launcher_is_node else trainer["numNodes"]
    spec = spec | {"parallelism": count, "completions": count}
    if (resources := trainer.get("resourcesPerNode")) and (has_resources or launcher_is_node):
        containers = [
            merged(each, {"resources": resources}) if each["name"] == "node" else each
            for each in spec["template"]["spec"]["containers"]
        ]
        spec = merged(spec, {"template": {"spec": {"containers": containers}}})
    return merged(part, {"template": {"spec": spec}} | ({"replicas": 1} if step else {}))
