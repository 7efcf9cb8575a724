"""Pod sets that are large enough for pods which were resized in place, or were made larger than their template."""

from collections.abc import Iterable

from pumice.controllers.integrations.workloads import is_larger
from pumice.manifests.kinds import Object

_RESIZABLE = ("cpu", "memory")


def covering(pod_set: Object, pods: Iterable[Object], *, stated_only: bool = False) -> Object:
    """The pod set with each request raised to the largest among these pods; the same object if none is larger.

    Containers that the pod set lacks do not count, since webhooks inject them. With `stated_only`, nor do resources
    that it does not mention, which a LimitRange fills in.
    """
    spec = before = pod_set["template"]["spec"]
    for pod in pods:
        spec = _raised(spec, pod["spec"], stated_only) if spec.get("resources") else spec
        for field in ("containers", "initContainers"):
            ours, theirs = spec.get(field), pod["spec"].get(field)
            if ours and theirs and ours != theirs:
                by_name = {each.get("name"): each for each in theirs}
                raised = [_raised(each, by_name.get(each.get("name"), each), stated_only) for each in ours]
                spec = spec if raised == ours else spec | {field: raised}
    return pod_set if spec is before else pod_set | {"template": pod_set["template"] | {"spec": spec}}


def _raised(part: Object, other: Object, stated_only: bool) -> Object:
    """A container, or a pod's spec, that requests no less than `other` does."""
    resources, theirs = part.get("resources") or {}, other.get("resources") or {}
    if resources == theirs:
        return part
    charged, asked = ({**(each.get("limits") or {}), **(each.get("requests") or {})} for each in (resources, theirs))
    more = {
        name: asked[name]
        for name in _RESIZABLE
        if name in asked
        and (name in charged or not stated_only)
        and is_larger(_requesting(name, asked[name]), _requesting(name, charged.get(name, "0")))
    }
    if not more:
        return part
    limits = {name: amount for name, amount in (resources.get("limits") or {}).items() if name not in more}
    requests = {**(resources.get("requests") or {}), **more}
    return part | {"resources": resources | {"requests": requests, "limits": limits}}


def _requesting(resource: str, amount: str) -> Object:
    return {"containers": [{"resources": {"requests": {resource: amount}}}]}
