"""The default values that the API server fills in, as far as they matter to scheduling."""

from collections.abc import Callable

from pumice.manifests import kinds
from pumice.manifests.fields import dig, merged
from pumice.manifests.kinds import Kind, Object
from pumice.manifests.meta import spec_of, status_of
from pumice.manifests.tolerations import NOT_READY_TAINTS
from pumice.simulator.patches import merge

_POD_SPEC = {"schedulerName": "default-scheduler", "restartPolicy": "Always", "terminationGracePeriodSeconds": 30}
_PENDING = {"phase": "Pending"}
_READY = [{"type": "Ready", "status": "True"}]
_DEFAULTS: dict[Kind, Object] = {
    kinds.DEPLOYMENT: {"spec": {"replicas": 1}},
    kinds.REPLICA_SET: {"spec": {"replicas": 1}},
    kinds.STATEFUL_SET: {"spec": {"replicas": 1, "podManagementPolicy": "OrderedReady"}},
    kinds.PRIORITY_CLASS: {"value": 0, "preemptionPolicy": "PreemptLowerPriority"},
    kinds.STORAGE_CLASS: {"volumeBindingMode": "Immediate"},
    kinds.VOLUME: {"spec": {"volumeMode": "Filesystem"}, "status": {"phase": "Available"}},
    kinds.VOLUME_CLAIM: {"spec": {"volumeMode": "Filesystem"}, "status": _PENDING},
    kinds.QUEUE: {"spec": {"weight": 1, "dequeueStrategy": "traverse"}},
    kinds.POD_GROUP: {"spec": {"queue": "default"}},
    kinds.VOLCANO_JOB: {"spec": {"queue": "default", "maxRetry": 3}},
    kinds.LOCAL_QUEUE: {"spec": {"stopPolicy": "None"}},
    kinds.CLUSTER_QUEUE: {
        "spec": {
            "queueingStrategy": "BestEffortFIFO",
            "stopPolicy": "None",
            "flavorFungibility": {"whenCanBorrow": "MayStopSearch", "whenCanPreempt": "TryNextFlavor"},
            "preemption": {
                "withinClusterQueue": "Never",
                "reclaimWithinCohort": "Never",
                "borrowWithinCohort": {"policy": "Never"},
            },
        }
    },
}


def with_defaults(kind: Kind, obj: Object) -> Object:
    """The object with its defaults, which hold after every update too."""
    if kind in _DEFAULTS:
        return merged(_DEFAULTS[kind], obj)
    return _DEFAULTERS[kind](obj) if kind in _DEFAULTERS else obj


def map_containers(spec: Object, change: Callable[[Object], Object]) -> Object:
    for part in ("containers", "initContainers"):
        if spec.get(part) and (changed := [change(container) for container in spec[part]]) != spec[part]:
            spec = {**spec, part: changed}
    return spec


def with_requests_from_limits(container: Object) -> Object:
    limits = dig(container, "resources", "limits")
    return merged({"resources": {"requests": limits}}, container) if limits else container


def _default_pod(pod: Object) -> Object:
    spec = map_containers(_POD_SPEC | spec_of(pod), with_requests_from_limits)
    return {**pod, "spec": spec, "status": merged(_PENDING, status_of(pod))}


def _default_node(node: Object) -> Object:
    status = status_of(node)
    allocatable = {"pods": "110", **(status.get("allocatable") or status.get("capacity") or {})}
    status = {"capacity": allocatable, "conditions": _READY, **status, "allocatable": allocatable}
    ready = next((held.get("status") for held in status["conditions"] if held.get("type") == "Ready"), "True")
    given = spec_of(node).get("taints") or []
    # The node controller's taints follow the Ready condition. `UnreadyNodes` adds the one that evicts.
    key = NOT_READY_TAINTS.get(ready)
    taints = [taint for taint in given if taint.get("key") not in NOT_READY_TAINTS.values() or taint["key"] == key]
    if key and not any(taint.get("key") == key and taint.get("effect") == "NoSchedule" for taint in taints):
        taints.append({"key": key, "effect": "NoSchedule"})
    return {**node, "spec": merge(spec_of(node), {"taints": taints or None}), "status": status}


def _default_namespace(namespace: Object) -> Object:
    labels = {"kubernetes.io/metadata.name": namespace["metadata"]["name"]}
    return merged({"status": {"phase": "Active"}}, merge(namespace, {"metadata": {"labels": labels}}))


def _default_job(job: Object) -> Object:
    spec, meta = spec_of(job), job["metadata"]
    defaults: Object = {"parallelism": 1, "backoffLimit": 6, "completionMode": "NonIndexed", "suspend": False}
    defaults["podReplacementPolicy"] = "Failed" if spec.get("podFailurePolicy") else "TerminatingOrFailed"
    if "parallelism" not in spec:
        defaults["completions"] = 1
    if not spec.get("manualSelector"):
        labels = {"job-name": meta["name"], "controller-uid": meta["uid"]}
        labels |= {f"batch.kubernetes.io/{name}": value for name, value in labels.items()}
        defaults["template"] = {"metadata": {"labels": labels}}
        defaults["selector"] = {"matchLabels": {"batch.kubernetes.io/controller-uid": meta["uid"]}}
    return {**job, "spec": merged(defaults, spec)}


def _default_workload(workload: Object) -> Object:
    pod_sets = [{"name": "main", "count": 1} | pod_set for pod_set in spec_of(workload).get("podSets") or ()]
    return {**workload, "spec": {"active": True, **spec_of(workload), "podSets": pod_sets}}


_DEFAULTERS: dict[Kind, Callable[[Object], Object]] = {
    kinds.POD: _default_pod,
    kinds.NODE: _default_node,
    kinds.NAMESPACE: _default_namespace,
    kinds.BATCH_JOB: _default_job,
    kinds.WORKLOAD: _default_workload,
}
