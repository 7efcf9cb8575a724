"""A Workload's pod sets, admission and claim as model values, and back."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct, field

from pumice.errors import InputError
from pumice.manifests.kinds import Object
from pumice.manifests.kueue.config import AdmissionArgs
from pumice.manifests.kueue.names import PREFIX, QUOTA_CLAIM
from pumice.manifests.kueue.requests import charged, check_requests, defaulted
from pumice.manifests.kueue.status import changed_at
from pumice.manifests.meta import annotations_of, condition_of, spec_of, status_of, typed
from pumice.manifests.pods import frozen, node_rules, pod_request
from pumice.manifests.store import Store
from pumice.model.quota import QuotaQueue
from pumice.model.resources import EMPTY, PODS, FrozenMap, quantities
from pumice.model.values import parse_resources, parse_time
from pumice.model.workload import Allotment, PodSet, Reservation, TopologyRequest

_Count = Annotated[int, Meta(ge=0, lt=2**31)]
_MOST_POD_SETS = 18


class _Topology(Struct, rename="camel"):
    required: str | None = None
    preferred: str | None = None
    unconstrained: bool | None = None
    pod_set_group_name: str | None = None
    pod_set_slice_required_topology: str | None = None
    pod_set_slice_size: _Count | None = None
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
    count: _Count = 1
    min_count: _Count | None = None
    topology_request: _Topology | None = None


class _Spec(Struct, rename="camel"):
    pod_sets: Annotated[list[_PodSet], Meta(min_length=1, max_length=_MOST_POD_SETS)]
    priority: int | None = None
    queue_name: str | None = None
    active: bool | None = None
    maximum_execution_time_seconds: _Count | None = None
    preemption_gates: list[Any] | None = None


class _Assignment(Struct, rename="camel"):
    name: str = "main"
    flavors: dict[str, str] | None = None
    resource_usage: dict[str, Any] | None = None
    count: _Count | None = None


class _Admission(Struct, rename="camel"):
    cluster_queue: str
    pod_set_assignments: list[_Assignment]


class _Reclaimable(Struct):
    name: str
    count: _Count


class Needs(NamedTuple):
    pod_sets: tuple[PodSet, ...]
    templates: dict[str, Object]
    problem: str = ""
    """Why it cannot be admitted. If it already is, it keeps running and is charged."""


def read_needs(obj: Object, store: Store, args: AdmissionArgs, schedulers: frozenset[str]) -> Needs:
    namespace = obj["metadata"]["namespace"]
    pod_sets: list[PodSet] = []
    templates: dict[str, Object] = {}
    try:
        spec = typed(spec_of(obj), _Spec, "spec")
        spare = _reclaimable(obj) if args.gate("ReclaimablePods") else EMPTY
        for index, each in enumerate(spec.pod_sets):
            place = f"spec.podSets[{index}].template.spec"
            pod = defaulted(each.template.spec, namespace, store, place)
            count = max(0, each.count - spare.get(each.name, 0))
            request = charged(pod_request(pod, place), args.resources)
            least, ours = min(count, each.min_count or count), pod.get("schedulerName") in schedulers
            pod_sets.append(PodSet(each.name, count, least, request, node_rules(pod, place), ours, _topology(each)))
            templates[each.name] = {**spec_of(obj)["podSets"][index]["template"], "spec": pod}
        for index, (each, pod_set) in enumerate(zip(spec.pod_sets, pod_sets, strict=True)):
            pod = templates[each.name]["spec"]
            check_requests(pod, namespace, store, f"spec.podSets[{index}].template.spec")
            _check_pod_set(
                each, pod_set, pod, f"spec.podSets[{index}]", min(schedulers, key=lambda name: name != "pumice")
            )
        _check_spec(spec, obj)
    except InputError as error:
        return Needs(tuple(pod_sets), templates, str(error))
    return Needs(tuple(pod_sets), templates)


def _check_spec(spec: _Spec, obj: Object) -> None:
    if len({each.name for each in spec.pod_sets}) < len(spec.pod_sets):
        raise InputError("spec.podSets: two have the same name")
    if sum(each.min_count is not None for each in spec.pod_sets) > 1:
        raise InputError("spec.podSets: only one may have a minCount")
    if spec.preemption_gates:
        raise InputError("spec.preemptionGates: they belong to MultiKueue, which Pumice does not serve")
    if annotations_of(obj).get(f"{PREFIX}elastic-job") == "true":
        raise InputError(f"annotation {PREFIX}elastic-job: Pumice does not serve elastic jobs")


def _check_pod_set(written: _PodSet, pod_set: PodSet, pod: Object, place: str, scheduler: str) -> None:
    if (written.min_count or 0) > written.count:
        raise InputError(f"{place}.minCount: it is above count")
    if pod.get("resourceClaims"):
        raise InputError(f"{place}.template.spec.resourceClaims: Pumice does not serve DRA")
    if written.topology_request and written.topology_request.podset_slice_required_topology_constraints:
        raise InputError(f"{place}.topologyRequest: Pumice does not serve podsetSliceRequiredTopologyConstraints")
    if (asked := pod_set.topology) and (asked.required or asked.preferred or asked.slice_level) and not pod_set.ours:
        fix = f"set schedulerName: {scheduler} in its pod template"
        raise InputError(f"{place}: it asks for a topology, so Pumice must be its pods' scheduler; {fix}")


def _topology(pod_set: _PodSet) -> TopologyRequest | None:
    asked, notes = pod_set.topology_request or _Topology(), (pod_set.template.metadata or _Metadata()).annotations
    if pod_set.topology_request is None and not notes:
        return None

    def noted(name: str) -> str:
        return (notes or EMPTY).get(f"{PREFIX}podset-{name}", "")

    size = noted("slice-size") or "0"
    if not (size.isdecimal() and len(size) < 10):
        raise InputError(f"annotation {PREFIX}podset-slice-size: {size[:60]!r} is not a count")
    request = TopologyRequest(
        asked.required or noted("required-topology"),
        asked.preferred or noted("preferred-topology"),
        asked.pod_set_slice_required_topology or noted("slice-required-topology"),
        asked.pod_set_slice_size or int(size),
        asked.pod_set_group_name or noted("group-name"),
    )
    loose = asked.unconstrained or noted("unconstrained-topology") == "true"
    return request if loose or request.required or request.preferred or request.slice_level else None


def _reclaimable(obj: Object) -> Mapping[str, int]:
    listed = status_of(obj).get("reclaimablePods")
    return (
        {each.name: each.count for each in typed(listed, list[_Reclaimable], "status.reclaimablePods")}
        if listed
        else EMPTY
    )


def read_admission(obj: Object, pod_sets: Sequence[PodSet]) -> tuple[str, tuple[Allotment, ...]] | None:
    """The ClusterQueue and what is charged to it, less what has become reclaimable since."""
    if not (value := status_of(obj).get("admission")):
        return None
    admission = typed(value, _Admission, "status.admission")
    counts = {pod_set.name: pod_set.count for pod_set in pod_sets}
    allotments = []
    for each in admission.pod_set_assignments:
        usage = parse_resources(each.resource_usage, "status.admission: resourceUsage")
        count = counts.get(each.name, 1) if each.count is None else each.count
        if (left := counts.get(each.name, count)) < count:
            usage, count = {name: amount // count * left for name, amount in usage.items()}, left
        allotments.append(Allotment(each.name, count, frozen(each.flavors), frozen(usage)))
    return admission.cluster_queue, tuple(allotments)


def write_admission(held: Reservation) -> Object:
    assignments = [
        {"name": each.name, "count": each.count}
        | ({"flavors": dict(each.flavors), "resourceUsage": quantities(each.usage)} if each.flavors else {})
        for each in held.allotments
    ]
    return {"clusterQueue": held.queue.name, "podSetAssignments": assignments}


def write_claim(claim: Reservation) -> str:
    sets = [{"name": each.name, "count": each.count, "flavors": each.flavors} for each in claim.allotments]
    claimed = {"clusterQueue": claim.queue.name, "podSetAssignments": sets}
    return json.dumps(claimed, separators=(",", ":"), sort_keys=True)


def read_claim(obj: Object, queue: QuotaQueue, pod_sets: Sequence[PodSet]) -> tuple[Allotment, ...] | None:
    """Amounts are worked out again, so an annotation that is stale or hand-written gets no quota on the cheap."""
    try:
        claim = typed(json.loads(annotations_of(obj).get(QUOTA_CLAIM, "null")), _Admission, QUOTA_CLAIM)
    except (ValueError, RecursionError):
        return None
    claimed = claim.pod_set_assignments
    if claim.cluster_queue != queue.name or [each.name for each in claimed] != [each.name for each in pod_sets]:
        return None
    covered = [resource for group in queue.policy.groups for resource in group.resources]
    allotments = []
    for each, pod_set in zip(claimed, pod_sets, strict=True):
        count, request = each.count or 0, {**pod_set.request, PODS: 1}
        usage = FrozenMap({name: request[name] * count for name in covered if name in request})
        if not pod_set.min_count <= count <= pod_set.count or usage.keys() != (each.flavors or EMPTY).keys():
            return None
        allotments.append(Allotment(each.name, count, frozen(each.flavors), usage))
    return tuple(allotments)


def queued_at(obj: Object, args: AdmissionArgs) -> float:
    """Its age in line. Being preempted does not change it; failing to start does."""
    if (evicted := condition_of(obj, "Evicted")) and evicted.get("status") == "True":
        reason, waits = evicted.get("reason"), args.wait_for_pods_ready
        by_eviction = not waits or waits.requeuing_strategy.timestamp == "Eviction"
        if reason == "AdmissionCheck" or (reason == "PodsReadyTimeout" and by_eviction):
            return changed_at(evicted)
        preempted = condition_of(obj, "Preempted") or EMPTY
        outbid = (preempted.get("status"), preempted.get("reason")) == ("True", "InCohortReclaimWhileBorrowing")
        if outbid and not args.gate("PrioritySortingWithinCohort"):
            return changed_at(preempted) + 0.001
    return parse_time(obj["metadata"].get("creationTimestamp"))


def checks_in(status: Object, *states: str) -> list[Object]:
    checks: Iterable[Object] = status.get("admissionChecks") or ()
    return [check for check in checks if check.get("state") in states]
