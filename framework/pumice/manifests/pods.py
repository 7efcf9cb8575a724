"""Pods and pod templates as tasks."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct, field, structs

from pumice.errors import InputError
from pumice.manifests.kinds import Object
from pumice.manifests.meta import typed
from pumice.manifests.resizes import resized_specs
from pumice.manifests.selectors import LabelSelector, NodeSelector
from pumice.model.resources import CPU, EMPTY, MEMORY, PODS, FrozenMap, add, quantities
from pumice.model.rules import HostPort, NodeRules, PodRules, PodTerm, Spread
from pumice.model.selectors import NodeTerm, Requirement, Selector, Toleration
from pumice.model.task import PodNeeds, Task
from pumice.model.values import parse_resources, parse_time

GROUP_NAME = "scheduling.k8s.io/group-name"
QUEUE_NAME = "scheduling.volcano.sh/queue-name"
ROLE = "volcano.sh/task-spec"
PREEMPTABLE = "volcano.sh/preemptable"
TASK_PRIORITY = "volcano.sh/task-priority"
LONGEST_GRACE = 24 * 3600
"""The most seconds that Pumice waits for a pod to stop. Kubernetes takes any grace period, even one of millennia."""

_LARGEST_REQUEST = 2**53
_REQUIRED, _PREFERRED = (f"{word}DuringSchedulingIgnoredDuringExecution" for word in ("required", "preferred"))


# The structs below are the parts of a PodSpec that they are named after, with only the fields that scheduling needs.


class _Requirements(Struct):
    """The `resources` of a container or a pod."""

    requests: dict[str, Any] | None = None
    limits: dict[str, Any] | None = None

    def amounts(self, place: str) -> dict[str, int]:
        """A limit that stands alone is the request too."""
        return parse_resources(self.limits, f"{place}.limits") | parse_resources(self.requests, f"{place}.requests")


class _Port(Struct, rename="camel"):
    container_port: int = 0
    host_port: int = 0
    protocol: str = ""
    host_ip: str = field(name="hostIP", default="")


class _RestartRule(Struct):
    action: str = ""


class _Mount(Struct, rename="camel"):
    bind_mount_options: list[str] | None = None


class _Container(Struct, rename="camel"):
    image: str = ""
    resources: _Requirements | None = None
    ports: list[_Port] | None = None
    restart_policy: str | None = None
    restart_policy_rules: list[_RestartRule] | None = None
    volume_mounts: list[_Mount] | None = None

    def amounts(self, place: str) -> dict[str, int]:
        return self.resources.amounts(f"{place}.resources") if self.resources else {}


class _PodTerm(Struct, rename="camel"):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: list[str] | None = None
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()

    def term(self, namespace: str, labels: Mapping[str, str]) -> PodTerm:
        like = [Requirement(key, "In", (labels[key],)) for key in self.match_label_keys if key in labels]
        unlike = [Requirement(key, "NotIn", (labels[key],)) for key in self.mismatch_label_keys if key in labels]
        return PodTerm(
            self.topology_key,
            self.label_selector.selector(*like, *unlike) if self.label_selector else None,
            frozenset(self.namespaces or (() if self.namespace_selector else (namespace,))),
            self.namespace_selector.selector() if self.namespace_selector else None,
        )


class _Spread(_PodTerm, rename="camel"):
    """An entry of `topologySpreadConstraints`."""

    max_skew: int = 1
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] = "DoNotSchedule"
    min_domains: int | None = None
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"

    def spread(self, namespace: str, labels: Mapping[str, str]) -> Spread:
        hard, policies = (
            self.when_unsatisfiable == "DoNotSchedule",
            (self.node_affinity_policy, self.node_taints_policy),
        )
        honoured = (policy == "Honor" for policy in policies)
        return Spread(self.term(namespace, labels), self.max_skew, hard, self.min_domains or 1, *honoured)


class _WeightedPodTerm(Struct, rename="camel"):
    weight: int
    pod_affinity_term: _PodTerm


class _WeightedNodeTerm(Struct):
    weight: int
    preference: NodeTerm


class _PodAffinity(Struct):
    required: list[_PodTerm] | None = field(name=_REQUIRED, default=None)
    preferred: list[_WeightedPodTerm] | None = field(name=_PREFERRED, default=None)


class _NodeAffinity(Struct):
    required: NodeSelector | None = field(name=_REQUIRED, default=None)
    preferred: list[_WeightedNodeTerm] | None = field(name=_PREFERRED, default=None)


class _Affinity(Struct, rename="camel"):
    node_affinity: _NodeAffinity | None = None
    pod_affinity: _PodAffinity | None = None
    pod_anti_affinity: _PodAffinity | None = None


class _ClaimSource(Struct, rename="camel"):
    """A volume's `persistentVolumeClaim`."""

    claim_name: str


class _Volume(Struct, rename="camel"):
    name: str = ""
    persistent_volume_claim: _ClaimSource | None = None
    ephemeral: dict[str, Any] | None = None


class _Named(Struct):
    """An entry of `resourceClaims`."""

    name: str = ""


class _Spec(Struct, rename="camel"):
    """The part of a PodSpec that decides where it can run."""

    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None
    resources: _Requirements | None = None
    overhead: dict[str, Any] | None = None
    host_network: bool = False
    host_users: bool | None = None
    node_selector: dict[str, str] | None = None
    affinity: _Affinity | None = None
    tolerations: tuple[Toleration, ...] | None = None
    topology_spread_constraints: list[_Spread] | None = None
    resource_claims: list[_Named] | None = None


class _ParsedSpec(NamedTuple):
    """What is read once for all pods with the same spec."""

    needs: PodNeeds
    limits: FrozenMap[int]
    with_pod_rules: _Spec | None
    """The spec, if it has rules about other pods. Those also depend on the pod's own labels and namespace."""


def pod_request(spec: Object, place: str = "spec") -> FrozenMap[int]:
    """What one pod of this spec takes from a node, without zero amounts."""
    return _parse(spec, place).needs.request


def with_pod_level_requests(spec: Object, place: str = "spec") -> Object:
    """The spec with a pod-level request for each pod-level limit. The API server adds them before any LimitRange's."""
    if not (own := spec.get("resources")):
        return spec
    request = pod_request({**spec, "overhead": None}, place)
    implied = quantities({name: request[name] for name in own.get("limits") or () if name in request})
    return {**spec, "resources": {**own, "requests": {**implied, **(own.get("requests") or EMPTY)}}}


def resized_request(pod: Object) -> FrozenMap[int] | None:
    """What a pod takes from its node by its status, as while it is resized in place. None if its spec tells."""
    sizes = [pod_request(spec) for spec in resized_specs(pod)] if "status" in pod else ()
    if not sizes:
        return None
    return frozen({name: max(size.get(name, 0) for size in sizes) for name in sorted(set().union(*sizes))})


def held_request(pod: Object) -> FrozenMap[int]:
    """What a pod takes from its node, resized or not."""
    resized = resized_request(pod)
    return pod_request(pod["spec"]) if resized is None else resized


def pod_limits(spec: Object, place: str = "spec") -> FrozenMap[int]:
    """The limits of one pod of this spec, added up as requests are."""
    return _parse(spec, place).limits


def node_rules(spec: Object, place: str = "spec") -> NodeRules:
    return _parse(spec, place).needs.node_rules


def read_task(pod: Object, place: str = "spec") -> Task:
    """A pending task for a Pod, or for a template whose `metadata` has been given a name, namespace and uid."""
    meta, spec = pod["metadata"], pod.get("spec") or EMPTY
    needs, _, with_pod_rules = _parse(spec, place)
    if "nodeName" in spec and (resized := resized_request(pod)) is not None:
        needs = structs.replace(needs, request=resized)
    namespace, name = meta["namespace"], meta["name"]
    labels, annotations = frozen(meta.get("labels")), frozen(meta.get("annotations"))
    role = annotations.get(ROLE) or labels.get(ROLE) or ""
    priority = _priority(annotations.get(TASK_PRIORITY), spec.get("priority"))
    priority_class = spec.get("priorityClassName") or ""
    may_preempt = spec.get("preemptionPolicy") != "Never"
    preemptable = not is_false(annotations.get(PREEMPTABLE) or labels.get(PREEMPTABLE))
    created = parse_time(meta.get("creationTimestamp"))
    grace_period = spec.get("terminationGracePeriodSeconds", 30) or 0
    if not 0 <= grace_period <= LONGEST_GRACE:
        grace_period = 1 if grace_period < 0 else LONGEST_GRACE  # Kubernetes reads a negative one as a second.
    pod_rules = _pod_rules(with_pod_rules, namespace, labels) if with_pod_rules else None
    volume_claims = _volume_claims(spec["volumes"], name, place) if spec.get("volumes") else ()
    # By position, as keywords would add a tenth to the time that it takes to read a pod.
    return Task(
        meta["uid"],
        namespace,
        name,
        needs,
        pod,
        labels,
        annotations,
        role,
        priority,
        priority_class,
        may_preempt,
        preemptable,
        created,
        grace_period,
        pod_rules,
        volume_claims,
    )


def _volume_claims(volumes: object, pod_name: str, place: str) -> tuple[str, ...]:
    return tuple(
        volume.persistent_volume_claim.claim_name if volume.persistent_volume_claim else f"{pod_name}-{volume.name}"
        for volume in typed(volumes, list[_Volume], f"{place}.volumes")
        if volume.persistent_volume_claim or volume.ephemeral is not None
    )


def is_false(text: str | None) -> bool:
    """Whether an annotation says no, in any spelling that Go's ParseBool knows."""
    return text is not None and text.lower() in ("false", "f", "0")


def frozen(mapping: Mapping[str, Any] | None) -> FrozenMap[Any]:
    """A read-only copy, shared with recent equal ones."""
    return _shared(tuple(mapping.items())) if mapping else EMPTY


@lru_cache(maxsize=1024)
def _shared(items: tuple[tuple[str, Any], ...]) -> FrozenMap[Any]:
    return FrozenMap(items)


def _priority(annotated: str | None, resolved: int | None) -> int:
    if annotated and len(annotated) < 12 and annotated.removeprefix("-").isdecimal():
        return int(annotated)
    return 1 if resolved is None else resolved


def _parse(spec: Object, place: str) -> _ParsedSpec:
    # Pods of one template differ only in fields that _Spec drops, so most are read once.
    return _parse_packed(msgspec.msgpack.encode(typed(spec, _Spec, place)), place)


@lru_cache(maxsize=1024)
def _parse_packed(packed: bytes, place: str) -> _ParsedSpec:
    spec = msgspec.msgpack.decode(packed, type=_Spec)
    affinity = spec.affinity or _Affinity()
    on_nodes = affinity.node_affinity or _NodeAffinity()
    rules = NodeRules(
        Selector.of(spec.node_selector or {}),
        on_nodes.required.node_selector_terms if on_nodes.required else None,
        tuple((term.weight, term.preference) for term in on_nodes.preferred or ()),
        spec.tolerations or (),
        _needed_features(spec),
    )
    containers, init = spec.containers or [], spec.init_containers or []
    ports = tuple(
        HostPort(number, port.protocol or "TCP", port.host_ip or "0.0.0.0")
        for container in containers + [sidecar for sidecar in init if sidecar.restart_policy == "Always"]
        for port in container.ports or ()
        if (number := port.host_port or (port.container_port if spec.host_network else 0))
    )
    request = frozen(_request(spec, place))
    for name, amount in request.items():
        if amount > _LARGEST_REQUEST:
            raise InputError(f"{place}: it requests more {name} than the limit of {_LARGEST_REQUEST}")
    for resources in filter(None, (spec.resources, *(container.resources for container in containers + init))):
        resources.requests = None  # What is left are the limits.
    spec.overhead = None
    images = tuple(container.image for container in init + containers)
    claims = tuple(claim.name for claim in spec.resource_claims or ())
    return _ParsedSpec(
        PodNeeds(request, _shared_rules(rules), ports, images, claims),
        frozen(_request(spec, place)),
        spec if affinity.pod_affinity or affinity.pod_anti_affinity or spec.topology_spread_constraints else None,
    )


def _needed_features(spec: _Spec) -> tuple[str, ...]:
    """The features that a node has to declare for this pod, by their names in Kubernetes 1.37."""
    containers = (*(spec.containers or ()), *(spec.init_containers or ()))
    rules = (rule for container in containers for rule in container.restart_policy_rules or ())
    mounts = (mount for container in containers for mount in container.volume_mounts or ())
    uses = {
        "RestartAllContainersOnContainerExits": any(rule.action == "RestartAllContainers" for rule in rules),
        "UserNamespacesHostNetworkSupport": spec.host_network and spec.host_users is False,
        "VolumeBindMountOptions": any(mount.bind_mount_options for mount in mounts),
    }
    return tuple(feature for feature, is_used in uses.items() if is_used)


@lru_cache(maxsize=1024)
def _shared_rules(rules: NodeRules) -> NodeRules:
    return rules


def _request(spec: _Spec, place: str) -> dict[str, int]:
    running: dict[str, int] = {}
    peaks = []
    for index, container in enumerate(spec.init_containers or ()):
        amounts = container.amounts(f"{place}.initContainers[{index}]")
        if container.restart_policy == "Always":
            add(running, amounts)
        else:
            add(amounts, running)
            peaks.append(amounts)
    for index, container in enumerate(spec.containers or ()):
        add(running, container.amounts(f"{place}.containers[{index}]"))
    for peak in peaks:
        running |= {name: amount for name, amount in peak.items() if amount > running.get(name, 0)}
    if spec.resources:
        for name, amount in spec.resources.amounts(f"{place}.resources").items():
            # A pod-level limit stands in only for a request that no container makes.
            stated = name in (spec.resources.requests or ()) or name not in running
            if name.startswith("hugepages-") or (stated and name in (CPU, MEMORY)):
                running[name] = amount
    add(running, parse_resources(spec.overhead, f"{place}.overhead"))
    return {name: amount for name, amount in sorted(running.items()) if amount and name != PODS}


def _pod_rules(spec: _Spec, namespace: str, labels: Mapping[str, str]) -> PodRules:
    affinity = spec.affinity or _Affinity()
    near, far = affinity.pod_affinity or _PodAffinity(), affinity.pod_anti_affinity or _PodAffinity()
    return PodRules(
        tuple(term.term(namespace, labels) for term in near.required or ()),
        tuple(term.term(namespace, labels) for term in far.required or ()),
        tuple(
            (sign * weighted.weight, weighted.pod_affinity_term.term(namespace, labels))
            for sign, side in ((1, near), (-1, far))
            for weighted in side.preferred or ()
        ),
        tuple(spread.spread(namespace, labels) for spread in spec.topology_spread_constraints or ()),
    )
