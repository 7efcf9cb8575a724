"""What a Workload needs: its pod sets as model values, with the checks of Kueue's webhooks."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct, field

from pumice.errors import InputError
from pumice.manifests.kinds import Object
from pumice.manifests.kueue.config import AdmissionArgs
from pumice.manifests.kueue.names import MOST_POD_SETS, POD_SET_ANNOTATION_PREFIX, scheduler_to_name
from pumice.manifests.kueue.requests import charged, check_requests, defaulted, request_for_quota
from pumice.manifests.meta import spec_of, status_of, typed
from pumice.manifests.pods import node_rules, pod_request
from pumice.manifests.problems import problems_of, raise_any
from pumice.manifests.store import Store
from pumice.model.resources import EMPTY, Resources
from pumice.model.workload import PodSet, TopologyRequest

Count = Annotated[int, Meta(ge=0, lt=2**31)]


class _Topology(Struct, rename="camel"):
    """A pod set's `topologyRequest`."""

    required: str | None = None
    preferred: str | None = None
    unconstrained: bool | None = None
    pod_set_group_name: str | None = None
    pod_set_slice_required_topology: str | None = None
    pod_set_slice_size: Count | None = None
    podset_slice_required_topology_constraints: list[Any] | None = None


class _Metadata(Struct):
    annotations: dict[str, str] | None = None
    labels: dict[str, str] | None = None


class _Template(Struct):
    spec: dict[str, Any] = field(default_factory=dict)
    metadata: _Metadata | None = None


class _PodSet(Struct, rename="camel"):
    template: _Template
    name: str = "main"
    count: Count = 1
    min_count: Count | None = None
    topology_request: _Topology | None = None


class _Spec(Struct, rename="camel"):
    """A Workload's spec."""

    pod_sets: Annotated[list[_PodSet], Meta(min_length=1, max_length=MOST_POD_SETS)]
    priority: int | None = None
    queue_name: str | None = None
    active: bool | None = None
    maximum_execution_time_seconds: Count | None = None
    preemption_gates: list[Any] | None = None


class _Reclaimable(Struct):
    """An entry of `status.reclaimablePods`."""

    name: str
    count: Count


class Needs(NamedTuple):
    """What a Workload asks for. The fields are those of `Workload`."""

    pod_sets: tuple[PodSet, ...]
    templates: dict[str, Object]
    requests: dict[str, Resources]
    problem: str = ""
    """Why the Workload cannot be admitted. If it already is, it keeps running and is charged."""


def source_of_needs(obj: Object) -> object:
    """All that `read_needs` reads of the Workload itself."""
    return spec_of(obj), status_of(obj).get("reclaimablePods")


def read_needs(obj: Object, store: Store, args: AdmissionArgs, schedulers: frozenset[str]) -> Needs:
    namespace = obj["metadata"]["namespace"]
    pod_sets: list[PodSet] = []
    templates: dict[str, Object] = {}
    requests: dict[str, Resources] = {}
    try:
        spec = typed(spec_of(obj), _Spec, "spec")
        reclaimable = _reclaimable(obj) if args.gate("ReclaimablePods") else EMPTY
        for index, each in enumerate(spec.pod_sets):
            place = f"spec.podSets[{index}].template.spec"
            pod = defaulted(each.template.spec, namespace, store, place)
            count = max(0, each.count - reclaimable.get(each.name, 0))
            requests[each.name] = request = pod_request(pod, place)
            if pod.get("resources"):
                request = request_for_quota(each.template.spec, pod, place)
            least, ours = min(count, each.min_count or count), pod.get("schedulerName") in schedulers
            rules, topology = node_rules(pod, place), _topology(each, f"spec.podSets[{index}]")
            pod_sets.append(PodSet(each.name, count, least, charged(request, args.resources), rules, ours, topology))
            templates[each.name] = {**spec_of(obj)["podSets"][index]["template"], "spec": pod}
        for index, (each, pod_set) in enumerate(zip(spec.pod_sets, pod_sets, strict=True)):
            pod, place = templates[each.name]["spec"], f"spec.podSets[{index}]"
            check_requests(pod, namespace, store, f"{place}.template.spec")
            _check_served(each, pod_set, pod, place, scheduler_to_name(schedulers))
        raise_any(_count_problems(spec))
        _check_features(spec)
    except InputError as error:
        return Needs(tuple(pod_sets), templates, requests, str(error))
    return Needs(tuple(pod_sets), templates, requests)


def check_workload(obj: Object) -> None:
    """Raises for all that makes a Workload invalid in any cluster. One that is only not served passes."""
    spec = typed(spec_of(obj), _Spec, "spec")
    problems = list(_count_problems(spec))
    for index, each in enumerate(spec.pod_sets):
        problems += _template_problems(each, f"spec.podSets[{index}].template.spec", f"spec.podSets[{index}]")
    raise_any(problems)


def check_template(template: Object, place: str) -> None:
    """The same for a job's pod template, or a pod, that is to be a pod set. `place` is its path; empty for a pod."""
    pod_set = _PodSet(typed(template, _Template, place or "pod"))
    raise_any(_template_problems(pod_set, f"{place}.spec".lstrip("."), f"{place}.metadata".lstrip(".")))


def _template_problems(pod_set: _PodSet, place: str, topology_place: str) -> Iterator[str]:
    pod = pod_set.template.spec
    yield from problems_of(pod_request, pod, place) or problems_of(check_requests, pod, "", Store(), place)
    yield from problems_of(node_rules, pod, place)
    yield from problems_of(_topology, pod_set, topology_place)


def _count_problems(spec: _Spec) -> Iterator[str]:
    for index, each in enumerate(spec.pod_sets):
        if (each.min_count or 0) > each.count:
            yield f"spec.podSets[{index}].minCount: it is above count"
    if len({each.name for each in spec.pod_sets}) < len(spec.pod_sets):
        yield "spec.podSets: two have the same name"
    if sum(each.min_count is not None for each in spec.pod_sets) > 1:
        yield "spec.podSets: only one may have a minCount"


def _check_features(spec: _Spec) -> None:
    if spec.preemption_gates:
        raise InputError("spec.preemptionGates: they belong to MultiKueue, which Pumice does not serve")


def _check_served(written: _PodSet, pod_set: PodSet, pod: Object, place: str, scheduler: str) -> None:
    if pod.get("resourceClaims"):
        raise InputError(f"{place}.template.spec.resourceClaims: Pumice does not serve DRA")
    layers = (written.topology_request or _Topology()).podset_slice_required_topology_constraints
    if layers or _topology_annotation(written, "slice-required-topology-constraints"):
        fix = "use podset-slice-required-topology with podset-slice-size"
        raise InputError(f"{place}: Pumice does not serve podset-slice-required-topology-constraints; {fix}")
    if pod_set.topology and not pod_set.ours:
        fix = f"set schedulerName: {scheduler} in its pod template"
        raise InputError(f"{place}: it asks for a topology, so Pumice must be its pods' scheduler; {fix}")


def _topology_annotation(pod_set: _PodSet, name: str) -> str:
    annotations = pod_set.template.metadata and pod_set.template.metadata.annotations
    return annotations.get(POD_SET_ANNOTATION_PREFIX + name, "") if annotations else ""


def _topology(pod_set: _PodSet, place: str) -> TopologyRequest | None:
    if pod_set.topology_request is None and pod_set.template.metadata is None:
        return None
    asked, size = pod_set.topology_request or _Topology(), _topology_annotation(pod_set, "slice-size") or "0"
    if not (size.isdecimal() and len(size) < 10):
        raise InputError(f"{place}: annotation {POD_SET_ANNOTATION_PREFIX}slice-size: {size[:60]!r} is not a count")
    request = TopologyRequest(
        asked.required or _topology_annotation(pod_set, "required-topology"),
        asked.preferred or _topology_annotation(pod_set, "preferred-topology"),
        asked.pod_set_slice_required_topology or _topology_annotation(pod_set, "slice-required-topology"),
        asked.pod_set_slice_size or int(size),
        asked.pod_set_group_name or _topology_annotation(pod_set, "group-name"),
    )
    loose = asked.unconstrained or _topology_annotation(pod_set, "unconstrained-topology").lower() in ("true", "t", "1")
    if sum(map(bool, (request.required, request.preferred, loose))) > 1:
        raise InputError(f"{place}: its topology is either required, preferred or unconstrained; keep one")
    if bool(request.slice_level) != bool(request.slice_size):
        raise InputError(f"{place}: podset-slice-required-topology and a podset-slice-size above 0 need each other")
    return request if loose or request.required or request.preferred or request.slice_level else None


def _reclaimable(obj: Object) -> Mapping[str, int]:
    listed = status_of(obj).get("reclaimablePods")
    return (
        {each.name: each.count for each in typed(listed, list[_Reclaimable], "status.reclaimablePods")}
        if listed
        else EMPTY
    )
