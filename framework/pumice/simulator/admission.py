"""What the API server adds to an object, as far as scheduling can tell."""

from collections.abc import Callable
from operator import itemgetter
from typing import TYPE_CHECKING

from pumice.errors import InputError, did_you_mean
from pumice.manifests import kinds
from pumice.manifests.fields import dig, merged
from pumice.manifests.kinds import Kind, Object
from pumice.manifests.meta import annotations_of, spec_of, status_of
from pumice.simulator.patches import merge

if TYPE_CHECKING:
    from pumice.simulator.api import MemoryApi

_DEFAULT_STORAGE = "storageclass.kubernetes.io/is-default-class"
_SYSTEM_PRIORITIES: dict[str, Object] = {
    "system-cluster-critical": {"value": 2000000000},
    "system-node-critical": {"value": 2000001000},
}
_POD_SPEC = {"schedulerName": "default-scheduler", "restartPolicy": "Always", "terminationGracePeriodSeconds": 30}
_PENDING = {"phase": "Pending"}
_READY = [{"type": "Ready", "status": "True"}]
NOT_READY_TAINTS = {"False": "node.kubernetes.io/not-ready", "Unknown": "node.kubernetes.io/unreachable"}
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


def admit(api: "MemoryApi", kind: Kind, obj: Object) -> Object:
    """The object as the admission plugins leave it, once, when it is created."""
    return _ADMITTERS[kind](api, obj) if kind in _ADMITTERS else obj


def _each_container(spec: Object, change: Callable[[Object], Object]) -> Object:
    for part in ("containers", "initContainers"):
        if spec.get(part) and (changed := [change(container) for container in spec[part]]) != spec[part]:
            spec = {**spec, part: changed}
    return spec


def _requests_from_limits(container: Object) -> Object:
    limits = dig(container, "resources", "limits")
    return merged({"resources": {"requests": limits}}, container) if limits else container


def _default_pod(pod: Object) -> Object:
    spec = _each_container(_POD_SPEC | spec_of(pod), _requests_from_limits)
    return {**pod, "spec": spec, "status": merged(_PENDING, status_of(pod))}


def _default_node(node: Object) -> Object:
    status = status_of(node)
    allocatable = {"pods": "110", **(status.get("allocatable") or status.get("capacity") or {})}
    status = {"capacity": allocatable, "conditions": _READY, **status, "allocatable": allocatable}
    ready = next((held.get("status") for held in status["conditions"] if held.get("type") == "Ready"), "True")
    given = spec_of(node).get("taints") or []
    # The node controller's taints follow the Ready condition.
    taints = [taint for taint in given if taint.get("key") not in NOT_READY_TAINTS.values() or ready != "True"]
    if ready in NOT_READY_TAINTS and not any(taint.get("key") == NOT_READY_TAINTS[ready] for taint in taints):
        taints.append({"key": NOT_READY_TAINTS[ready], "effect": "NoSchedule"})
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


def _admit_pod(api: "MemoryApi", pod: Object) -> Object:
    spec = spec_of(pod)
    for limits in api.all(kinds.LIMIT_RANGE).values():
        if limits["metadata"]["namespace"] == pod["metadata"]["namespace"]:
            spec = _with_limit_range(spec, limits)
    if name := spec.get("runtimeClassName"):
        spec = _with_runtime_class(spec, api.get(kinds.RUNTIME_CLASS, name) or {})
    return {**pod, "spec": _priority(api, spec) | spec}


def _with_limit_range(spec: Object, limit_range: Object) -> Object:
    for item in spec_of(limit_range).get("limits") or ():
        if item.get("type") == "Container":
            limits = item.get("max", {}) | item.get("default", {})
            requests = item.get("min", {}) | limits | item.get("defaultRequest", {})
            spec = _with_resources(spec, {"limits": limits, "requests": requests})
    return spec


def _with_resources(spec: Object, defaults: Object) -> Object:
    return _each_container(spec, lambda container: merged({"resources": defaults}, _requests_from_limits(container)))


def _with_runtime_class(spec: Object, runtime: Object) -> Object:
    if overhead := dig(runtime, "overhead", "podFixed"):
        spec = {"overhead": overhead} | spec
    if selector := dig(runtime, "scheduling", "nodeSelector"):
        spec = merged({"nodeSelector": selector}, spec)
    if tolerations := dig(runtime, "scheduling", "tolerations"):
        spec = {**spec, "tolerations": [*spec.get("tolerations", ()), *tolerations]}
    return spec


def _priority(api: "MemoryApi", spec: Object) -> Object:
    classes = api.all(kinds.PRIORITY_CLASS)
    if name := spec.get("priorityClassName"):
        found = classes.get(name) or _SYSTEM_PRIORITIES.get(name)
        if found is None and "priority" not in spec:
            hint = did_you_mean(name, classes) or "; add it to the input"
            raise InputError(f"spec.priorityClassName: there is no PriorityClass {name!r}{hint}")
    else:
        defaults = (held for held in classes.values() if held.get("globalDefault"))
        found = min(defaults, key=itemgetter("value"), default=None)
    found = found or {"value": 0}
    fields = {"priority": found["value"], "preemptionPolicy": found.get("preemptionPolicy", "PreemptLowerPriority")}
    return fields | {"priorityClassName": found["metadata"]["name"]} if "metadata" in found else fields


def _admit_claim(api: "MemoryApi", claim: Object) -> Object:
    for name, storage in reversed(list(api.all(kinds.STORAGE_CLASS).items())):
        if annotations_of(storage).get(_DEFAULT_STORAGE) == "true":
            return merged({"spec": {"storageClassName": name}}, claim)
    return claim


_DEFAULTERS: dict[Kind, Callable[[Object], Object]] = {
    kinds.POD: _default_pod,
    kinds.NODE: _default_node,
    kinds.NAMESPACE: _default_namespace,
    kinds.BATCH_JOB: _default_job,
    kinds.WORKLOAD: _default_workload,
}
_ADMITTERS: dict[Kind, Callable[["MemoryApi", Object], Object]] = {
    kinds.POD: _admit_pod,
    kinds.VOLUME_CLAIM: _admit_claim,
}
