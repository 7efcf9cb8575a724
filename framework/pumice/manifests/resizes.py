"""The sizes that a pod has while it is resized in place.

Its spec says what is wanted. Its status says what the kubelet has set aside for it (allocated), and what its containers
run with (actuated). Kubernetes charges the largest of the three, but not the spec if the resize is infeasible.
"""

from typing import Any

from msgspec import Struct

from pumice.manifests.kinds import Object
from pumice.manifests.meta import condition_of, spec_of, status_of, typed

_Amounts = dict[str, Any] | None


class _Actuated(Struct):
    requests: _Amounts = None


class _Sizes(Struct, rename="camel"):
    """What the status of a container, or of a whole pod, says of its size."""

    name: str = ""
    allocated_resources: _Amounts = None
    resources: _Actuated | None = None

    def amounts(self, *, actuated: bool) -> _Amounts:
        if actuated and self.resources and self.resources.requests is not None:
            return self.resources.requests
        return self.allocated_resources


class _Status(_Sizes, rename="camel"):
    container_statuses: list[_Sizes] | None = None
    init_container_statuses: list[_Sizes] | None = None


def resized_specs(pod: Object) -> list[Object]:
    """The sizes of which a pod is charged the largest, each as a PodSpec. Empty if its own spec is the only one."""
    raw, spec = status_of(pod), spec_of(pod)
    if not ("containerStatuses" in raw or "initContainerStatuses" in raw or "resources" in raw):
        return []
    status = typed(raw, _Status, "status")
    infeasible = (condition_of(pod, "PodResizePending") or {}).get("reason") == "Infeasible"
    sizes = [_as_reported(spec, status, actuated=actuated, infeasible=infeasible) for actuated in (False, True)]
    if infeasible:
        return sizes
    return [spec, *others] if (others := [size for size in sizes if size != spec]) else []


def _as_reported(spec: Object, status: _Status, *, actuated: bool, infeasible: bool) -> Object:
    """The spec with the requests that the status reports."""
    total = status.amounts(actuated=actuated)
    if total and status.resources and (spec.get("resources") or {}).get("requests"):  # pod-level requests
        spec = spec | _requesting(total)
    if status.allocated_resources and status.resources and status.resources.requests:
        # The kubelet has added up the containers, so one container stands for them all.
        return spec | {"containers": [_requesting(total)], "initContainers": []}
    statuses = (*(status.init_container_statuses or ()), *(status.container_statuses or ()))
    reported = {each.name: each.amounts(actuated=actuated) for each in statuses}

    def resized(container: Object) -> Object:
        amounts = reported.get(container.get("name", ""))
        asked = (container.get("resources") or {}).get("requests")
        unchanged = amounts == asked if amounts is not None else not infeasible
        return container if unchanged else container | _requesting(amounts)

    return spec | {field: [*map(resized, spec[field])] for field in ("containers", "initContainers") if spec.get(field)}


def _requesting(amounts: _Amounts) -> Object:
    return {"resources": {"requests": amounts}}
