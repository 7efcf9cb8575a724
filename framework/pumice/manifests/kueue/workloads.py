"""What a Workload needs: its pod sets as model values, with the checks of Kueue's webhooks."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct, field, structs

from pumice.errors import InputError
from pumice.manifests.kinds import Object
from pumice.manifests.kueue.config import AdmissionArgs
from pumice.manifests.kueue.devices import with_devices
from pumice.manifests.kueue.names import MOST_POD_SETS
from pumice.manifests.kueue.requests import charged, check_requests, defaulted, request_for_quota
from pumice.manifests.kueue.topology_requests import StoredRequest, check_request, read_request
from pumice.manifests.meta import spec_of, status_of, typed
from pumice.manifests.pods import node_rules, pod_request
from pumice.manifests.problems import problems_of, raise_any
from pumice.manifests.store import Store
from pumice.model.resources import EMPTY, Resources
from pumice.model.workload import PodSet, TopologyRequest

Count = Annotated[int, Meta(ge=0, lt=2**31)]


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
    topology_request: StoredRequest | None = None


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
        for index, each in enumerate(spec.pod_sets):
            pod, place = templates[each.name]["spec"], f"spec.podSets[{index}]"
            check_requests(pod, namespace, store, f"{place}.template.spec")
            if pod.get("resourceClaims"):
                if not args.gate("KueueDRAIntegration"):
                    raise InputError(f"{place}.template.spec.resourceClaims: the gate KueueDRAIntegration is off")
                own = pod_sets[index]
                charge = with_devices(own.request, pod, namespace, store, args.resources, f"{place}.template.spec")
                pod_sets[index] = structs.replace(own, request=charge)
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


def check_template(template: Object, place: str, count: int | None = None) -> None:
    """The same for a job's pod template, or a pod, that is to be a pod set. `place` is its path; empty for a pod."""
    pod_set = _PodSet(typed(template, _Template, place or "pod"))
    raise_any(_template_problems(pod_set, f"{place}.spec".lstrip("."), f"{place}.metadata".lstrip("."), count))


def _template_problems(pod_set: _PodSet, place: str, topology_place: str, count: int | None = None) -> Iterator[str]:
    pod = pod_set.template.spec
    yield from problems_of(pod_request, pod, place) or problems_of(check_requests, pod, "", Store(), place)
    yield from problems_of(node_rules, pod, place)
    yield from problems_of(check_request, pod_set.topology_request, _annotations(pod_set), count, topology_place)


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


def _annotations(pod_set: _PodSet) -> Mapping[str, str]:
    return (pod_set.template.metadata and pod_set.template.metadata.annotations) or EMPTY


def _topology(pod_set: _PodSet, place: str) -> TopologyRequest | None:
    annotations = _annotations(pod_set)
    return (
        read_request(pod_set.topology_request, annotations, place) if annotations or pod_set.topology_request else None
    )


def _reclaimable(obj: Object) -> Mapping[str, int]:
    listed = status_of(obj).get("reclaimablePods")
    return (
        {each.name: each.count for each in typed(listed, list[_Reclaimable], "status.reclaimablePods")}
        if listed
        else EMPTY
    )
