"""How close a pod set's pods are to be, from its `topologyRequest` and its template's annotations."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from pumice.errors import InputError
from pumice.manifests.kinds import Object
from pumice.manifests.kueue.names import POD_SET_ANNOTATION_PREFIX
from pumice.manifests.meta import typed
from pumice.manifests.problems import raise_any, require_key
from pumice.model.workload import TopologyRequest, TopologySlices

_LAYERS = "slice-required-topology-constraints"
_TRUE, _FALSE = ("true", "t", "1"), ("false", "f", "0")
_TEXT_FIELDS = {
    "required-topology": "required",
    "preferred-topology": "preferred",
    "slice-required-topology": "podSetSliceRequiredTopology",
    "group-name": "podSetGroupName",
}


class _Layer(Struct):
    topology: Annotated[str, Meta(min_length=1)]
    size: Annotated[int, Meta(ge=1, lt=2**31)]


_Layers = Annotated[list[_Layer], Meta(min_length=1, max_length=3)]


class StoredRequest(Struct, rename="camel"):
    """A pod set's `topologyRequest`."""

    required: str | None = None
    preferred: str | None = None
    unconstrained: bool | None = None
    pod_set_group_name: str | None = None
    pod_set_slice_required_topology: str | None = None
    pod_set_slice_size: Annotated[int, Meta(ge=0, lt=2**31)] | None = None
    podset_slice_required_topology_constraints: list[_Layer] | None = None


def read_request(stored: StoredRequest | None, annotations: Mapping[str, str], place: str) -> TopologyRequest | None:
    """None if the pod set asks for nothing. The stored request goes before the annotations."""
    asked, wishes = stored or StoredRequest(), _wishes(annotations)
    level = asked.pod_set_slice_required_topology or wishes.get("slice-required-topology", "")
    size = asked.pod_set_slice_size or _slice_size(wishes, place)
    layers = asked.podset_slice_required_topology_constraints or _layers(wishes, place)
    required = asked.required or wishes.get("required-topology", "")
    preferred = asked.preferred or wishes.get("preferred-topology", "")
    loose = asked.unconstrained or wishes.get("unconstrained-topology", "").lower() in _TRUE
    if sum(map(bool, (required, preferred, loose))) > 1:
        raise InputError(f"{place}: its topology is either required, preferred or unconstrained; keep one")
    if layers and (level or size):
        raise InputError(f"{place}: podset-{_LAYERS} replaces the other annotations for slices; keep one")
    if bool(level) != bool(size):
        raise InputError(f"{place}: podset-slice-required-topology and a podset-slice-size above 0 need each other")
    if any(outer.size % inner.size for outer, inner in pairwise(layers)):
        raise InputError(f"{place}: podset-{_LAYERS}: each size must divide the one before")
    first, *inner = [TopologySlices(each.topology, each.size) for each in layers] or [TopologySlices(level, size)]
    if not (loose or required or preferred or first.size):
        return None
    group = asked.pod_set_group_name or wishes.get("group-name", "")
    return TopologyRequest(required, preferred, first.level, first.size, group, inner_slices=tuple(inner))


def stored_request(annotations: Mapping[str, str]) -> Object:
    """The `topologyRequest` for a template's annotations. Bad ones are left out, and reported from the template."""
    wishes = _wishes(annotations)
    stored: Object = {field: wishes[key] for key, field in _TEXT_FIELDS.items() if key in wishes}
    if not stored.keys() & {"required", "preferred"}:
        stored.pop("podSetGroupName", None)
    try:
        if size := _slice_size(wishes, ""):
            stored["podSetSliceSize"] = size
        if layers := _layers(wishes, ""):
            stored["podsetSliceRequiredTopologyConstraints"] = msgspec.to_builtins(layers)
    except InputError:
        pass
    return stored


def check_request(stored: StoredRequest | None, annotations: Mapping[str, str], count: int | None, place: str) -> None:
    """Raises for all that Kueue's webhooks refuse in a request. `count` is the pod set's size, if that is known."""
    request = read_request(stored, annotations, place) or TopologyRequest()
    raise_any(_problems(request, _wishes(annotations), count, place))


def _problems(request: TopologyRequest, wishes: Mapping[str, str], count: int | None, place: str) -> Iterator[str]:
    for level in filter(None, (request.required, request.preferred, *(each.level for each in request.slices))):
        yield from require_key(level, f"{place}: its topology level")
    if (text := wishes.get("unconstrained-topology", "true")).lower() not in (*_TRUE, *_FALSE):
        yield f"{_annotation(place, 'unconstrained-topology')}: {text[:60]!r} is neither true nor false"
    if count is not None and request.slice_size > count:
        name = _LAYERS if _LAYERS in wishes else "slice-size"
        yield f"{_annotation(place, name)}: {request.slice_size} is more than the {count} pods of its pod set"


def _wishes(annotations: Mapping[str, str]) -> dict[str, str]:
    prefix = POD_SET_ANNOTATION_PREFIX
    return {key.removeprefix(prefix): text for key, text in annotations.items() if key.startswith(prefix)}


def _annotation(place: str, name: str) -> str:
    return f"{place}: annotation {POD_SET_ANNOTATION_PREFIX}{name}"


def _slice_size(wishes: Mapping[str, str], place: str) -> int:
    text = wishes.get("slice-size") or "0"
    if not (isinstance(text, str) and text.isdecimal() and len(text) < 10):
        raise InputError(f"{_annotation(place, 'slice-size')}: {str(text)[:60]!r} is not a count")
    return int(text)


def _layers(wishes: Mapping[str, str], place: str) -> list[_Layer]:
    if _LAYERS not in wishes:
        return []
    try:
        value = msgspec.json.decode(wishes[_LAYERS])
    except (msgspec.DecodeError, RecursionError, TypeError):
        raise InputError(
            f'{_annotation(place, _LAYERS)}: expected JSON like [{{"topology": "rack", "size": 4}}]'
        ) from None
    layers: list[_Layer] = typed(value, _Layers, _annotation(place, _LAYERS))
    return layers
