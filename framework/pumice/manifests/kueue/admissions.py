"""A Workload's admission and its claim as model values, and back."""

import json
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, structs

from pumice.manifests.kinds import Object
from pumice.manifests.kueue.names import QUOTA_CLAIM
from pumice.manifests.kueue.workloads import Count
from pumice.manifests.meta import annotations_of, status_of, typed
from pumice.manifests.pods import frozen
from pumice.model.quota import QuotaQueue
from pumice.model.resources import EMPTY, PODS, FrozenMap, quantities
from pumice.model.values import parse_resources
from pumice.model.workload import Allotment, PodSet, Reservation


class _Assignment(Struct, rename="camel"):
    """An entry of `podSetAssignments`."""

    name: str = "main"
    flavors: dict[str, str] | None = None
    resource_usage: dict[str, Any] | None = None
    count: Count | None = None


class _Admission(Struct, rename="camel"):
    """A Workload's `status.admission`. The claim annotation has the same form."""

    cluster_queue: str
    pod_set_assignments: list[_Assignment]


def read_admission(obj: Object, pod_sets: Sequence[PodSet]) -> tuple[str, tuple[Allotment, ...]] | None:
    """The name of the admitting ClusterQueue and what is charged to it, less what has become reclaimable since."""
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


def write_admission(held: Reservation, pod_sets: Sequence[PodSet]) -> Object:
    """A Workload's `status.admission`. That of an elastic job's new slice includes what the old slice holds."""
    grown = {each.name: each for each in pod_sets if each.kept}
    allotments = (_with_kept(each, grown[each.name]) if each.name in grown else each for each in held.allotments)
    assignments = [
        {"name": each.name, "count": each.count}
        | ({"flavors": dict(each.flavors), "resourceUsage": quantities(each.usage)} if each.flavors else {})
        for each in allotments
    ]
    return {"clusterQueue": held.queue.name, "podSetAssignments": assignments}


def _with_kept(added: Allotment, pod_set: PodSet) -> Allotment:
    count, request = added.count + (pod_set.kept.count if pod_set.kept else 0), {**pod_set.request, PODS: 1}
    return Allotment(added.name, count, added.flavors, FrozenMap({name: request[name] * count for name in added.usage}))


def as_growth(pod_sets: Sequence[PodSet], old: Object, old_pod_sets: Sequence[PodSet]) -> tuple[PodSet, ...]:
    """A slice's pod sets, less the pods that the `old` slice holds quota for. Larger pods are not the same pods."""
    _, allotments = read_admission(old, old_pod_sets) or ("", ())
    held, requests = {each.name: each for each in allotments}, {each.name: each.request for each in old_pod_sets}
    growth = []
    for each in pod_sets:
        if (kept := held.get(each.name)) and requests.get(each.name) == each.request:
            added = max(0, each.count - kept.count)
            kept = structs.replace(kept, count=each.count - added)
            each = structs.replace(each, count=added, min_count=added, kept=kept)
        growth.append(each)
    return tuple(growth)


def write_claim(claim: Reservation) -> str:
    sets = [{"name": each.name, "count": each.count, "flavors": each.flavors} for each in claim.allotments]
    claimed = {"clusterQueue": claim.queue.name, "podSetAssignments": sets}
    return json.dumps(claimed, separators=(",", ":"), sort_keys=True)


def read_claim(obj: Object, queue: QuotaQueue, pod_sets: Sequence[PodSet]) -> tuple[Allotment, ...] | None:
    """The quota in a Workload's claim annotation; None if there is none, or it does not match the Workload.

    Amounts are worked out again, so an annotation that is stale or hand-written cannot understate them.
    """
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
