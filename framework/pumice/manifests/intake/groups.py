"""Reads a PodGroup, and works out the one that a plain pod implies."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from pumice.errors import InputError
from pumice.manifests.claim_annotation import CLAIM
from pumice.manifests.kinds import BATCH_JOB, DAEMON_SET, REPLICA_SET, STATEFUL_SET, Kind, Object
from pumice.manifests.meta import (
    annotations_of,
    api_group_of,
    controller_of,
    controller_reference,
    labels_of,
    spec_of,
    typed,
)
from pumice.manifests.pods import GROUP_NAME, PREEMPTABLE, QUEUE_NAME, frozen, is_false, pod_limits, pod_request
from pumice.manifests.scheduling_groups import SchedulingGroup, job_of_group, scheduling_group_of
from pumice.manifests.selectors import LabelSelector
from pumice.manifests.store import Store
from pumice.model.job import JobSpec
from pumice.model.queue import Queue
from pumice.model.resources import CPU, MEMORY, PODS, quantities
from pumice.model.rules import NetworkLimit, SubGroupPolicy
from pumice.model.selectors import Selector
from pumice.model.values import parse_resources, parse_time

OWNER_KINDS = (REPLICA_SET, STATEFUL_SET, DAEMON_SET, BATCH_JOB)

_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
_LIMITED = (CPU, MEMORY, "ephemeral-storage")
_FROM_POD = tuple(
    f"volcano.sh/{key}"
    for key in ("preemptable", "cooldown-time", "revocable-zone", "jdb-min-available", "jdb-max-unavailable")
)


class PriorityClass(NamedTuple):
    """What a Kubernetes PriorityClass gives to a job."""

    value: int = 0
    may_preempt: bool = True


class _Network(Struct, rename="camel"):
    """A `networkTopology` field."""

    mode: Literal["hard", "soft", ""] = "hard"
    highest_tier_allowed: int | None = None
    highest_tier_name: str = ""

    def limit(self) -> NetworkLimit:
        return NetworkLimit(self.mode != "soft", self.highest_tier_allowed, self.highest_tier_name)


class _SubGroups(Struct, rename="camel"):
    """An entry of `spec.subGroupPolicy`."""

    name: str
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    sub_group_size: int = 1
    min_sub_groups: int = 0
    network_topology: _Network | None = None

    def policy(self) -> SubGroupPolicy:
        selector = self.label_selector.selector() if self.label_selector else Selector()
        network = self.network_topology.limit() if self.network_topology else None
        size = max(self.sub_group_size, 1)
        return SubGroupPolicy(self.name, selector, self.match_label_keys, size, self.min_sub_groups, network)


class _Spec(Struct, rename="camel"):
    """A PodGroup's spec."""

    min_member: int = 0
    min_task_member: dict[str, int] | None = None
    min_resources: dict[str, Any] | None = None
    queue: str = ""
    priority_class_name: str = ""
    network_topology: _Network | None = None
    sub_group_policy: list[_SubGroups] | None = None


def implied_name(pod: Object) -> str:
    """The name that Volcano gives the PodGroup of a pod which names none."""
    return f"podgroup-{(controller_of(pod) or pod['metadata'])['uid']}"


def group_name(pod: Object) -> str:
    """The name of a pod's job. Its `schedulingGroup` goes before the PodGroup that Volcano makes for it unasked."""
    named, scheduling_group = annotations_of(pod).get(GROUP_NAME), scheduling_group_of(pod)
    if scheduling_group and (not named or named == implied_name(pod)):
        return job_of_group(scheduling_group)
    return named or implied_name(pod)


def owner_address(pod: Object) -> tuple[Kind, str] | None:
    """The kind and key of the pod's controller, if that is a kind whose annotations its group inherits."""
    if reference := controller_of(pod):
        for kind in OWNER_KINDS:
            if (kind.group, kind.name) == (api_group_of(reference), reference.get("kind")):
                return kind, f"{pod['metadata']['namespace']}/{reference.get('name')}"
    return None


def quota_usage(pod_spec: Object) -> dict[str, int]:
    """One pod's part of a `minResources`. The limits are there for ResourceQuotas."""
    limits = {f"limits.{name}": amount for name, amount in pod_limits(pod_spec).items() if name in _LIMITED}
    return {**pod_request(pod_spec), **limits, PODS: 1}


def implicit_group(pod: Object, store: Store) -> Object:
    """The PodGroup that Volcano's controller would make for a pod that names none."""
    address, own = owner_address(pod), annotations_of(pod)
    owner = store.get(*address) if address else None
    inherited = annotations_of(owner) if owner else {}
    annotations = {key: value for key, value in inherited.items() if key.startswith("volcano.sh/")}
    annotations |= {key: own[key] for key in _FROM_POD if key in own}
    members = _count(inherited, _MIN_MEMBER, "its owner's annotation") or 1
    least = {name: amount * members for name, amount in quota_usage(spec_of(pod)).items()}
    spec: Object = {"minMember": members, "minResources": quantities(least)}
    if queue := own.get(QUEUE_NAME):
        spec["queue"] = queue
    if priority_class := spec_of(pod).get("priorityClassName"):
        spec["priorityClassName"] = priority_class
    mode, tier = own.get("volcano.sh/network-topology-mode"), "volcano.sh/network-topology-highest-tier"
    if mode or tier in own:
        spec["networkTopology"] = {"mode": (mode or "hard").lower()}
        if tier in own:
            spec["networkTopology"]["highestTierAllowed"] = _count(own, tier, "annotation")
    meta = {
        "name": implied_name(pod),
        "namespace": pod["metadata"]["namespace"],
        "labels": {key: value for key, value in labels_of(pod).items() if key in _FROM_POD},
        "annotations": annotations,
        "ownerReferences": [controller_of(pod) or controller_reference(pod)],
    }
    return {"metadata": meta, "spec": spec}


def as_volcano_group(group: Object, policy: SchedulingGroup, pod: Object, store: Store) -> Object:
    """One of Kubernetes' own PodGroups in Volcano's terms. What it does not say comes from one of its pods."""
    implied, annotations = implicit_group(pod, store), annotations_of(group)
    spec = implied["spec"] | {"minMember": policy.min_count, "minResources": None}
    own = {"queue": annotations.get(QUEUE_NAME), "priorityClassName": policy.priority_class_name}
    meta = {
        field: implied["metadata"][field] | (group["metadata"].get(field) or {}) for field in ("labels", "annotations")
    }
    return {"metadata": meta, "spec": spec | {field: value for field, value in own.items() if value}}


def read_group(
    group: Object, classes: Mapping[str, PriorityClass], queue_named: Callable[[str], Queue], created: float
) -> JobSpec:
    """What a PodGroup says about its job.

    `classes` has the global default under "", and `queue_named` gets "" for the default queue. `created` is used if
    the group has no creation time.
    """
    spec = typed(spec_of(group), _Spec, "spec")
    priority_class = classes.get(spec.priority_class_name) or classes.get("") or PriorityClass()
    roles = {role: least for role, least in (spec.min_task_member or {}).items() if least > 0}
    annotations, labels = annotations_of(group), labels_of(group)
    stamp = group["metadata"].get("creationTimestamp")
    return JobSpec(
        created=parse_time(stamp) if stamp else created,
        priority=priority_class.value,
        may_preempt=priority_class.may_preempt,
        min_member=spec.min_member,
        # A task's minimum defaults to its replicas, so a smaller job minimum has to override it, as in Volcano.
        min_roles=frozen(roles if sum(roles.values()) <= spec.min_member else None),
        min_resources=frozen(_requests(parse_resources(spec.min_resources, "spec.minResources"))),
        network=spec.network_topology.limit() if spec.network_topology else None,
        subgroups=tuple(entry.policy() for entry in spec.sub_group_policy or ()),
        labels=frozen(labels),
        annotations=frozen({key: value for key, value in annotations.items() if key != CLAIM}),
        preemptable=not is_false(annotations.get(PREEMPTABLE) or labels.get(PREEMPTABLE)),
        queue=queue_named(spec.queue),
    )


def _requests(amounts: Mapping[str, int]) -> dict[str, int]:
    """Volcano's controllers write `minResources` as a ResourceQuota would: with limits, counts and prefixes."""
    requests = {}
    for name, amount in sorted(amounts.items()):
        name = name.removeprefix("requests.")
        native = name in _LIMITED or name.startswith("hugepages-")
        if amount and (native or ("/" in name and not name.startswith(("limits.", "count/")))):
            requests[name] = amount
    return requests


def _count(annotations: Mapping[str, str], key: str, what: str) -> int:
    text = annotations.get(key, "0").strip()
    if not (text.isdecimal() and len(text) < 10):
        raise InputError(f"{what} {key}: {text[:40]!r} is not a whole number")
    return int(text)
