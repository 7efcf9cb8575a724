"""What quota one pod of a template takes: its request once the API server's defaults and Kueue's rules are applied."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any

from msgspec import Struct

from pumice.errors import InputError
from pumice.manifests.kinds import LIMIT_RANGE, RUNTIME_CLASS, Object
from pumice.manifests.kueue.config import ResourceRules
from pumice.manifests.meta import spec_of, typed
from pumice.manifests.pods import frozen, pod_request, with_pod_level_requests
from pumice.manifests.store import Store
from pumice.model.resources import CPU, EMPTY, PODS, FrozenMap, Resources, add, quantity
from pumice.model.values import parse_quantity, parse_resources

_LISTS = ("initContainers", "containers")


class _Range(Struct, rename="camel"):
    """An entry of a LimitRange's `spec.limits`."""

    type: str = ""
    min: dict[str, Any] | None = None
    max: dict[str, Any] | None = None
    default: dict[str, Any] | None = None
    default_request: dict[str, Any] | None = None


def by_namespace(obj: Object) -> tuple[str]:
    return (obj["metadata"].get("namespace", ""),)


def defaulted(spec: Object, namespace: str, store: Store, place: str) -> Object:
    """The spec as its pods will have it: with its RuntimeClass's overhead and its namespace's LimitRange defaults."""
    pod_request(spec, place)
    spec = with_pod_level_requests(spec, place)
    runtime = store.get(RUNTIME_CLASS, str(spec.get("runtimeClassName")))
    if runtime and not spec.get("overhead") and (overhead := (runtime.get("overhead") or EMPTY).get("podFixed")):
        spec = {**spec, "overhead": overhead}
    for limits in _ranges(namespace, store):
        if limits.type == "Container":
            spec = spec | {name: [_with_defaults(each, limits) for each in spec.get(name) or ()] for name in _LISTS}
    return spec


def check_requests(spec: Object, namespace: str, store: Store, place: str) -> None:
    """Raises if the API server would refuse the pods, which would then hold quota for nothing."""
    ranges = list(_ranges(namespace, store))
    for name in _LISTS:
        for index, container in enumerate(spec.get(name) or ()):
            resources, where = container.get("resources") or EMPTY, f"{place}.{name}[{index}]"
            limits = parse_resources(resources.get("limits"))
            requests = limits | parse_resources(resources.get("requests"))
            if PODS in requests:
                raise InputError(f"{where}: a container cannot request pods")
            _check_range(requests, EMPTY, limits, where, "its limit")
            _check_ranges(
                ranges, "Container", requests, limits | {k: v for k, v in requests.items() if k not in limits}, where
            )
    own = spec.get("resources") or EMPTY
    limits = parse_resources(own.get("limits"))
    _check_range(parse_resources(own.get("requests")), EMPTY, limits, f"{place}.resources", "its limit")
    request = pod_request(spec, place)
    _check_ranges(ranges, "Pod", request, {**request, **limits}, place)


def request_for_quota(written: Object, spec: Object, place: str) -> FrozenMap[int]:
    """The request that Kueue sees in a template, given as it is `written` and as `defaulted` returns it.

    For Kueue a pod-level limit stands in for a missing pod-level request, even if the containers request less.
    """
    own = written.get("resources") or EMPTY
    requests = {**(own.get("limits") or EMPTY), **(own.get("requests") or EMPTY)}
    return pod_request({**spec, "resources": {"requests": requests}}, place)


def charged(request: FrozenMap[int], rules: ResourceRules) -> FrozenMap[int]:
    """The quota that a request takes once excluded resources are left out and the transformations are applied."""
    if not (rules.exclude_resource_prefixes or rules.transformations):
        return request
    counted = {name: amount for name, amount in request.items() if not name.startswith(rules.exclude_resource_prefixes)}
    result, made = dict(counted), dict[str, Fraction]()
    for rule in rules.transformations:
        if rule.input not in counted:
            continue
        factor = _units(rule.multiply_by, counted[rule.multiply_by]) if rule.multiply_by in counted else 1
        for name, each in rule.outputs.items():
            made[name] = made.get(name, 0) + _units(rule.input, counted[rule.input]) * factor * parse_quantity(each)
        if rule.strategy == "Replace":
            result.pop(rule.input, None)
    add(result, {name: math.ceil(units / _units(name, 1)) for name, units in made.items() if units > 0})
    return frozen(dict(sorted(result.items())))


def _units(resource: str, amount: int) -> Fraction:
    return Fraction(amount, 1000 if resource == CPU else 1)


def _ranges(namespace: str, store: Store) -> Iterator[_Range]:
    for key, obj in sorted(store.index(LIMIT_RANGE, by_namespace)[namespace].items()):
        yield from typed(spec_of(obj).get("limits") or [], list[_Range], f"LimitRange {key}: spec.limits")


def _with_defaults(container: Object, limits: _Range) -> Object:
    """A container's own limit stands in for its request before any default does, as it will for the pod."""
    resources = container.get("resources") or EMPTY
    own_limits, own_requests = resources.get("limits") or EMPTY, resources.get("requests") or EMPTY
    requests = {**(limits.default_request or EMPTY), **own_limits, **own_requests}
    return container | {"resources": {"limits": {**(limits.default or EMPTY), **own_limits}, "requests": requests}}


def _check_ranges(ranges: Iterable[_Range], kind: str, requests: Resources, limits: Resources, place: str) -> None:
    for each in ranges:
        if each.type == kind:
            _check_range(requests, parse_resources(each.min), EMPTY, place, "the LimitRange's minimum")
            _check_range(limits, EMPTY, parse_resources(each.max), place, "the LimitRange's maximum")


def _check_range(amounts: Resources, least: Resources, most: Resources, place: str, bound: str) -> None:
    for name, amount in amounts.items():
        if not least.get(name, 0) <= amount <= most.get(name, amount):
            side, limit = ("above", most[name]) if name in most else ("below", least[name])
            raise InputError(f"{place}: {quantity(name, amount)} {name} is {side} {bound}, {quantity(name, limit)}")
