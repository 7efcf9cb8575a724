"""What the API server's admission plugins add to a new object: priorities, overhead, tolerations and the like."""

from collections.abc import Callable, Mapping
from operator import itemgetter

from pumice.errors import InputError, did_you_mean
from pumice.manifests import kinds
from pumice.manifests.fields import dig, merged
from pumice.manifests.kinds import Kind, Object
from pumice.manifests.meta import annotations_of, spec_of
from pumice.manifests.pods import with_pod_level_requests
from pumice.manifests.tolerations import may_tolerate_unready_nodes, with_default_tolerations
from pumice.simulator.defaults import map_containers, with_requests_from_limits

Lister = Callable[[Kind], Mapping[str, Object]]
"""Gives every stored object of a kind, by key."""

_DEFAULT_STORAGE = "storageclass.kubernetes.io/is-default-class"
_SYSTEM_PRIORITIES: dict[str, Object] = {
    "system-cluster-critical": {"value": 2000000000},
    "system-node-critical": {"value": 2000001000},
}


def admit(stored: Lister, kind: Kind, obj: Object) -> Object:
    """The object as the admission plugins leave it, once, when it is created."""
    return _ADMITTERS[kind](stored, obj) if kind in _ADMITTERS else obj


def _admit_pod(stored: Lister, pod: Object) -> Object:
    spec = spec_of(pod)
    for limits in stored(kinds.LIMIT_RANGE).values():
        if limits["metadata"]["namespace"] == pod["metadata"]["namespace"]:
            spec = _with_limit_range(with_pod_level_requests(spec), limits)
    if name := spec.get("runtimeClassName"):
        spec = _with_runtime_class(spec, stored(kinds.RUNTIME_CLASS).get(name) or {})
    # For all other pods the defaults are only implied, since reading them would slow every simulation.
    if "tolerations" in spec and may_tolerate_unready_nodes(spec):
        spec = {**spec, "tolerations": with_default_tolerations(spec)}
    return {**pod, "spec": _priority(stored, spec) | spec}


def _with_limit_range(spec: Object, limit_range: Object) -> Object:
    for item in spec_of(limit_range).get("limits") or ():
        if item.get("type") == "Container":
            limits = item.get("max", {}) | item.get("default", {})
            requests = item.get("min", {}) | limits | item.get("defaultRequest", {})
            spec = _with_resources(spec, {"limits": limits, "requests": requests})
    return spec


def _with_resources(spec: Object, defaults: Object) -> Object:
    return map_containers(spec, lambda container: merged({"resources": defaults}, with_requests_from_limits(container)))


def _with_runtime_class(spec: Object, runtime: Object) -> Object:
    if overhead := dig(runtime, "overhead", "podFixed"):
        spec = {"overhead": overhead} | spec
    if selector := dig(runtime, "scheduling", "nodeSelector"):
        spec = merged({"nodeSelector": selector}, spec)
    if tolerations := dig(runtime, "scheduling", "tolerations"):
        spec = {**spec, "tolerations": [*spec.get("tolerations", ()), *tolerations]}
    return spec


def _priority(stored: Lister, spec: Object) -> Object:
    classes = stored(kinds.PRIORITY_CLASS)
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


def _admit_claim(stored: Lister, claim: Object) -> Object:
    for name, storage in reversed(list(stored(kinds.STORAGE_CLASS).items())):
        if annotations_of(storage).get(_DEFAULT_STORAGE) == "true":
            return merged({"spec": {"storageClassName": name}}, claim)
    return claim


_ADMITTERS: dict[Kind, Callable[[Lister, Object], Object]] = {
    kinds.POD: _admit_pod,
    kinds.VOLUME_CLAIM: _admit_claim,
}
