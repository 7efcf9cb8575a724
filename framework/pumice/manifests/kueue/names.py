"""Kueue's labels and annotations, Pumice's additions, and the fields that v1beta1 spells differently."""

from collections.abc import Iterable

from pumice.manifests.kinds import Object
from pumice.manifests.meta import spec_of

PREFIX = "kueue.x-k8s.io/"
QUEUE_NAME = f"{PREFIX}queue-name"
WORKLOAD_NAME = f"{PREFIX}workload"
POD_SET = f"{PREFIX}podset"
POD_GROUP_NAME = f"{PREFIX}pod-group-name"
ROLE_HASH = f"{PREFIX}role-hash"
SERVING = f"{PREFIX}pod-group-serving"
JOB_UID = f"{PREFIX}job-uid"
GATED_BY = f"{PREFIX}admission-gated-by"
ELASTIC = f"{PREFIX}elastic-job"
"""On a job and its Workloads: it may be resized while it runs. It is also the gate that holds its further pods."""
SLICE_NAME = f"{PREFIX}workload-slice-name"
"""On an elastic job's pods and later Workloads: the name of its first Workload."""
REPLACES = f"{PREFIX}workload-slice-replacement-for"
"""On the Workload with which an elastic job grows: the key of the one before."""
IN_USE = f"{PREFIX}resource-in-use"
POD_SET_ANNOTATION_PREFIX = f"{PREFIX}podset-"
"""How the annotations begin with which a pod template asks for a topology."""
MOST_POD_SETS = 18

QUOTA_CLAIM = "pumice.dev/quota-claim"
STARTS_LATER = "pumice.dev/starts-later"
"""On a Workload: the pod sets, with commas between, whose pods appear only once others run. They are no gang."""
CONVERGE = "pumice.dev/converge"
FIT_NODES = "pumice.dev/fit-nodes"
GATHER_AFTER = "pumice.dev/gather-after"
COVERED, INHERITED = "QuotaCovered", "InheritedExcess"
"""A ClusterQueue's condition, and its reason for an excess that Pumice found when it took over."""

_CLASS_GROUPS = {"WorkloadPriorityClass": "kueue.x-k8s.io", "PriorityClass": "scheduling.k8s.io"}


def is_v1beta1(api_version: str) -> bool:
    return api_version.endswith("/v1beta1")


def priority_class_fields(api_version: str, kind: str, name: str) -> Object:
    """The fields of a Workload's spec that name a "WorkloadPriorityClass" or a "PriorityClass"."""
    group = _CLASS_GROUPS[kind]
    if is_v1beta1(api_version):
        return {"priorityClassName": name, "priorityClassSource": f"{group}/{kind.lower()}"}
    return {"priorityClassRef": {"group": group, "kind": kind, "name": name}}


def priority_class_of(workload: Object) -> tuple[str, str]:
    """The kind and name of a Workload's priority class; both empty if it has none."""
    spec = spec_of(workload)
    if isinstance(reference := spec.get("priorityClassRef"), dict):
        return reference.get("kind", ""), reference.get("name", "")
    if name := spec.get("priorityClassName"):
        own = str(spec.get("priorityClassSource")).startswith(PREFIX)
        return "WorkloadPriorityClass" if own else "PriorityClass", name
    return "", ""


def past_seconds_field(api_version: str) -> str:
    return "accumulatedPastExexcutionTimeSeconds" if is_v1beta1(api_version) else "accumulatedPastExecutionTimeSeconds"


def scheduler_to_name(ours: Iterable[str]) -> str:
    """The name to suggest to someone whose pods must be placed by Pumice."""
    return min(ours, key=lambda name: (name != "pumice", name))
