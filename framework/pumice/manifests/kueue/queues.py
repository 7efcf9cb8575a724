"""ClusterQueues, Cohorts, flavors and LocalQueues as plain values, with the checks of Kueue's webhooks."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from msgspec import Struct, field, structs

from pumice.errors import InputError
from pumice.manifests.kinds import Object
from pumice.manifests.kueue.names import CONVERGE, FIT_NODES, GATHER_AFTER
from pumice.manifests.meta import annotations_of, spec_of, typed
from pumice.manifests.problems import (
    annotation_path,
    problems_of,
    raise_any,
    require,
    require_key,
    require_labels,
    require_value,
)
from pumice.manifests.selectors import LabelSelector
from pumice.model.queue import pair
from pumice.model.quota import Flavor, Policy, QuotaSpec, ResourceGroup, StopPolicy
from pumice.model.resources import FrozenMap
from pumice.model.selectors import Taint, Toleration
from pumice.model.values import parse_amount, parse_duration, parse_quantity

_MOST_GROUPS, _MOST_IN_GROUP = 16, 64


class _Part(Struct, rename="camel", forbid_unknown_fields=True):
    """The base of the classes below, each of which is the part of a Kueue spec that it is named after."""


class _Quota(_Part):
    name: str
    nominal_quota: Any
    borrowing_limit: Any = None
    lending_limit: Any = None


class _FlavorQuotas(_Part):
    name: str
    resources: list[_Quota]


class _Group(_Part):
    covered_resources: list[str]
    flavors: list[_FlavorQuotas]


class _FairSharing(_Part):
    weight: Any = 1


class _Borrowing(_Part):
    policy: Literal["Never", "LowerPriority"] = "Never"
    max_priority_threshold: int | None = None


class _Preemption(_Part):
    within_cluster_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] = "Never"
    reclaim_within_cohort: Literal["Never", "LowerPriority", "Any"] = "Never"
    borrow_within_cohort: _Borrowing | None = None


class _Fungibility(_Part):
    when_can_borrow: Literal["MayStopSearch", "Borrow", "TryNextFlavor"] = "MayStopSearch"
    when_can_preempt: Literal["MayStopSearch", "Preempt", "TryNextFlavor"] = "TryNextFlavor"
    preference: Literal["BorrowingOverPreemption", "PreemptionOverBorrowing"] | None = None


class _Check(_Part):
    name: str
    on_flavors: tuple[str, ...] | None = None


class _Checks(_Part):
    admission_checks: list[_Check] | None = None


class _Scope(_Part):
    admission_mode: Literal["UsageBasedAdmissionFairSharing", "NoAdmissionFairSharing"]


class _Pool(_Part):
    """What the specs of a ClusterQueue and a Cohort have in common."""

    resource_groups: list[_Group] | None = None
    fair_sharing: _FairSharing | None = None


class _Cohort(_Pool):
    parent_name: str | None = None


class _ClusterQueue(_Pool):
    cohort: str | None = None
    cohort_name: str | None = None
    queueing_strategy: Literal["BestEffortFIFO", "StrictFIFO"] = "BestEffortFIFO"
    namespace_selector: LabelSelector | None = None
    flavor_fungibility: _Fungibility | None = None
    preemption: _Preemption | None = None
    admission_checks: list[str] | None = None
    admission_checks_strategy: _Checks | None = None
    stop_policy: StopPolicy | None = None
    admission_scope: _Scope | None = None
    concurrent_admission_policy: Any = None


class _LocalQueue(_Part):
    cluster_queue: str = ""
    stop_policy: StopPolicy | None = None
    fair_sharing: _FairSharing | None = None


class _Flavor(_Part):
    node_labels: dict[str, str] | None = None
    node_taints: tuple[Taint, ...] | None = None
    tolerations: tuple[Toleration, ...] | None = None
    topology_name: str | None = None


class _Level(_Part):
    node_label: str


class _Topology(_Part):
    levels: list[_Level] = field(default_factory=list)


def parent_named(obj: Object) -> str:
    """The name of the Cohort above a ClusterQueue or a Cohort. It can be read even where the rest cannot."""
    spec = spec_of(obj)
    return str(spec.get("cohortName") or spec.get("cohort") or spec.get("parentName") or "")


def read_cohort(obj: Object) -> QuotaSpec:
    spec, parent = typed(spec_of(obj), _Cohort, "spec"), parent_named(obj)
    raise_any(_pool_problems(spec, parent))
    return _read_pool(spec, parent)


def read_cluster_queue(obj: Object) -> QuotaSpec:
    spec = typed(spec_of(obj), _ClusterQueue, "spec")
    raise_any((*_pool_problems(spec, parent_named(obj)), *_policy_problems(spec, annotations_of(obj))))
    pool = _read_pool(spec, parent_named(obj))
    preemption, fungibility = spec.preemption or _Preemption(), spec.flavor_fungibility or _Fungibility()
    borrowing = preemption.borrow_within_cohort or _Borrowing()
    groups = tuple(
        ResourceGroup(tuple(group.covered_resources), tuple(flavor.name for flavor in group.flavors))
        for group in spec.resource_groups or ()
    )
    annotations = annotations_of(obj)
    policy = Policy(
        groups=groups,
        namespaces=spec.namespace_selector.selector() if spec.namespace_selector else None,
        strict=spec.queueing_strategy == "StrictFIFO",
        stop=spec.stop_policy or "None",
        within_queue=preemption.within_cluster_queue,
        within_cohort=preemption.reclaim_within_cohort,
        preempts_to_borrow=borrowing.policy != "Never",
        max_victim_priority=borrowing.max_priority_threshold,
        next_flavor_if_borrowing=fungibility.when_can_borrow == "TryNextFlavor",
        next_flavor_if_preempting=fungibility.when_can_preempt == "TryNextFlavor",
        prefers_preemption=fungibility.preference == "PreemptionOverBorrowing",
        checks=_read_checks(spec),
        by_usage=bool(spec.admission_scope and spec.admission_scope.admission_mode.startswith("UsageBased")),
        converges=read_switch(annotations, CONVERGE, default=True),
        fits_nodes=read_switch(annotations, FIT_NODES, default=False),
        gather_after=_read_wait(annotations),
    )
    return structs.replace(
        pool, policy=policy, unserved="concurrentAdmissionPolicy" if spec.concurrent_admission_policy else ""
    )


def read_local_queue(obj: Object) -> tuple[str, StopPolicy, float]:
    """A LocalQueue's ClusterQueue, stop policy and weight."""
    spec = typed(spec_of(obj), _LocalQueue, "spec")
    return spec.cluster_queue, spec.stop_policy or "None", _read_weight(spec.fair_sharing)


def read_flavor(obj: Object, topologies: Mapping[str, Object]) -> Flavor:
    """A ResourceFlavor as a value. Its `levels` are empty if its Topology is missing."""
    spec = typed(spec_of(obj), _Flavor, "spec")
    raise_any(_flavor_problems(spec))
    topology = topologies.get(spec.topology_name or "")
    levels = typed(spec_of(topology), _Topology, "its Topology's spec").levels if topology else []
    return Flavor(
        obj["metadata"]["name"],
        FrozenMap(spec.node_labels or {}),
        spec.node_taints or (),
        spec.tolerations or (),
        spec.topology_name or "",
        tuple(level.node_label for level in levels),
    )


def read_switch(annotations: Mapping[str, str], key: str, *, default: bool) -> bool:
    text = str(annotations.get(key, default)).strip().lower()
    if text not in ("true", "false"):
        raise InputError(f'{annotation_path(key)}: write "true" or "false", not {text[:60]!r}')
    return text == "true"


def _read_wait(annotations: Mapping[str, str]) -> float | None:
    try:
        return parse_duration(annotations[GATHER_AFTER]) if GATHER_AFTER in annotations else None
    except InputError as error:
        raise InputError(f"{annotation_path(GATHER_AFTER)}: {error}") from None


def _read_checks(spec: _ClusterQueue) -> tuple[tuple[str, tuple[str, ...]], ...]:
    checks: dict[str, tuple[str, ...]] = dict.fromkeys(spec.admission_checks or (), ())
    for check in (spec.admission_checks_strategy or _Checks()).admission_checks or ():
        checks[check.name] = check.on_flavors or ()
    return tuple(sorted(checks.items()))


def _read_weight(sharing: _FairSharing | None) -> float:
    try:
        weight = float(parse_quantity(sharing.weight)) if sharing and sharing.weight is not None else 1.0
    except InputError as error:
        raise InputError(f"spec.fairSharing.weight: {error}") from None
    if weight and weight <= 1e-9:
        raise InputError("spec.fairSharing.weight: it must be 0, or above 1e-9")
    return weight


def _read_pool(spec: _Pool, parent: str) -> QuotaSpec:
    pool = QuotaSpec(parent, _read_weight(spec.fair_sharing), {}, {}, {})
    by_field = {
        "nominalQuota": pool.nominal,
        "borrowingLimit": pool.borrowing_limit,
        "lendingLimit": pool.lending_limit,
    }
    for flavor in (flavor for group in spec.resource_groups or () for flavor in group.flavors):
        for quota in flavor.resources:
            for name, value in _amounts_of(quota).items():
                by_field[name][pair(flavor.name, quota.name)] = parse_amount(quota.name, value)
    return pool


def _amounts_of(quota: _Quota) -> dict[str, Any]:
    limits = {"borrowingLimit": quota.borrowing_limit, "lendingLimit": quota.lending_limit}
    return {"nominalQuota": quota.nominal_quota} | {name: value for name, value in limits.items() if value is not None}


def _pool_problems(spec: _Pool, parent: str) -> Iterator[str]:
    yield from problems_of(_read_weight, spec.fair_sharing)
    groups = spec.resource_groups or []
    yield from require(len(groups) <= _MOST_GROUPS, "spec.resourceGroups", f"there may be at most {_MOST_GROUPS}")
    seen: set[tuple[str, str]] = set()
    for index, group in enumerate(groups):
        place = f"spec.resourceGroups[{index}]"
        for what, names in ("resource", group.covered_resources), ("flavor", [each.name for each in group.flavors]):
            yield from require(
                0 < len(names) <= _MOST_IN_GROUP, place, f"it needs between 1 and {_MOST_IN_GROUP} {what}s"
            )
            for name in names:
                yield from require((what, name) not in seen, place, f"the {what} {name!r} is listed twice")
                seen.add((what, name))
        for number, name in enumerate(group.covered_resources):
            yield from require_key(name, f"{place}.coveredResources[{number}]")
        for number, flavor in enumerate(group.flavors):
            here = f"{place}.flavors[{number}].resources"
            if [quota.name for quota in flavor.resources] != group.covered_resources:
                yield f"{here}: they must be the coveredResources, in order"
            for position, quota in enumerate(flavor.resources):
                yield from _quota_problems(quota, parent, f"{here}[{position}]", is_cohort=isinstance(spec, _Cohort))


def _quota_problems(quota: _Quota, parent: str, place: str, *, is_cohort: bool) -> Iterator[str]:
    amounts = {}
    for name, value in _amounts_of(quota).items():
        if name != "nominalQuota" and not parent:
            yield f"{place}.{name}: a limit needs a cohort above; name one or remove the limit"
        try:
            amounts[name] = parse_amount(quota.name, value)
        except InputError as error:
            yield f"{place}.{name}: {error}"
    if not is_cohort and "nominalQuota" in amounts and amounts.get("lendingLimit", 0) > amounts["nominalQuota"]:
        yield f"{place}.lendingLimit: it is above its nominalQuota"


def _policy_problems(spec: _ClusterQueue, annotations: Mapping[str, str]) -> Iterator[str]:
    preemption, fungibility = spec.preemption or _Preemption(), spec.flavor_fungibility or _Fungibility()
    if (
        preemption.borrow_within_cohort or _Borrowing()
    ).policy != "Never" and preemption.reclaim_within_cohort == "Never":
        yield "spec.preemption: borrowWithinCohort needs a reclaimWithinCohort other than Never"
    if fungibility.preference and {fungibility.when_can_borrow, fungibility.when_can_preempt} != {"TryNextFlavor"}:
        yield "spec.flavorFungibility: preference needs both policies to be TryNextFlavor"
    flavors = {flavor.name for group in spec.resource_groups or () for flavor in group.flavors}
    for name in (name for _, names in _read_checks(spec) for name in names if name not in flavors):
        yield f"spec.admissionChecksStrategy: onFlavors names {name!r}, which no resource group has"
    if selector := spec.namespace_selector:
        yield from require_labels(selector.match_labels, "spec.namespaceSelector.matchLabels")
        for index, each in enumerate(selector.match_expressions or ()):
            place = f"spec.namespaceSelector.matchExpressions[{index}]"
            yield from require_key(each.key, f"{place}.key")
            if bool(each.values) == (each.operator in ("Exists", "DoesNotExist")):
                yield f"{place}.values: {each.operator} takes {'none' if each.values else 'at least one'}"
    for key in (CONVERGE, FIT_NODES):
        yield from problems_of(read_switch, annotations, key, default=False)
    yield from problems_of(_read_wait, annotations)


def _flavor_problems(spec: _Flavor) -> Iterator[str]:
    """What the API server would refuse in a pod, or what no node could have."""
    yield from require_labels(spec.node_labels, "spec.nodeLabels")
    for index, taint in enumerate(spec.node_taints or ()):
        yield from require_key(taint.key, f"spec.nodeTaints[{index}].key")
        yield from require_value(taint.value, f"spec.nodeTaints[{index}].value")
    for index, toleration in enumerate(spec.tolerations or ()):
        place, any_value = f"spec.tolerations[{index}]", toleration.operator == "Exists"
        if toleration.key:
            yield from require_key(toleration.key, f"{place}.key")
        yield from require(toleration.key or any_value, f"{place}.operator", "without a key it must be Exists")
        yield from require(not (any_value and toleration.value), f"{place}.value", "the operator Exists takes none")
