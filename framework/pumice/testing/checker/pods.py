"""Pods as the checker reads them, and sets of pods on nodes."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple, Self

from pumice.testing.checker.amounts import Amounts, Json, dig, held_by, seconds, summed, true_condition

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_TERMS_ALWAYS_SERVED = 32
_CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")
SLICE_NAME, REPLACES = "kueue.x-k8s.io/workload-slice-name", "kueue.x-k8s.io/workload-slice-replacement-for"
GPU_MILLI = "pumice.dev/gpu-milli"
_KUEUE_KEYS = ("kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/podset", "kueue.x-k8s.io/workload")
_INDEX_LABELS = ("statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "volcano.sh/task-index")
_VOLUMES_ON_ANY_NODE = {"name", "emptyDir", "configMap", "secret", "projected", "downwardAPI", "hostPath", "image"}
_ANY_ADDRESS = "0.0.0.0"


class HostPort(NamedTuple):
    """A port that a pod takes on its node."""

    number: int
    protocol: str
    address: str

    def clashes_with(self, other: "HostPort") -> bool:
        overlap = self.address == other.address or _ANY_ADDRESS in (self.address, other.address)
        return overlap and (self.number, self.protocol) == (other.number, other.protocol)


class AntiAffinity(NamedTuple):
    """A required term: no pod of the same namespace that `selector` matches may be in the same topology domain."""

    topology_key: str
    selector: Json


class Pod:
    """One pod of the API: whose it is, what it requests, and the rules on where it may run."""

    def __init__(self, obj: Json, scheduler_names: frozenset[str]) -> None:
        meta, spec = obj["metadata"], obj["spec"]
        self.obj = obj
        self.uid: str = meta["uid"]
        self.name: str = meta["name"]
        self.namespace: str = meta["namespace"]
        self.key = f"{self.namespace}/{self.name}"
        self.labels: Json = dig(meta, "labels")
        self.tags = tags = {**self.labels, **dig(meta, "annotations")}
        """Labels and annotations together, since Volcano reads most of its keys from either."""

        self.ours = spec.get("schedulerName") in scheduler_names
        owner = next((owner["uid"] for owner in dig(meta, "ownerReferences") if owner.get("controller")), self.uid)
        group = tags.get("scheduling.k8s.io/group-name") or f"podgroup-{owner}"
        named = dig(spec, "schedulingGroup").get("podGroupName") or dig(spec, "workloadRef").get("name")
        self.scheduling_group: str = named if named and group == f"podgroup-{owner}" else ""
        """The name of the PodGroup of Kubernetes' own that makes it part of a gang."""
        if self.scheduling_group:
            group = f"{self.scheduling_group}.scheduling.k8s.io"
        self.job = f"{self.namespace}/{group}" if self.ours and tags.keys().isdisjoint(_KUEUE_KEYS) else ""
        """The key of its PodGroup. Empty for another scheduler's pod and for a Workload's."""
        workload = self.ours and dig(meta, "annotations").get("kueue.x-k8s.io/workload")
        self.named_workload = f"{self.namespace}/{workload}" if workload else ""
        self.workload = self.named_workload
        """Each `World` sets it anew, since the pods of an elastic job pass from slice to slice."""
        self.role: str = tags.get("kueue.x-k8s.io/podset") or tags.get("volcano.sh/task-spec", "")

        self.node: str = spec.get("nodeName") or ""
        self.phase: str = dig(obj, "status").get("phase", "Pending")
        self.deleting = bool(meta.get("deletionTimestamp"))
        self.priority: int = spec.get("priority") or 0
        waits = not (self.node or self.deleting) and self.phase == "Pending"
        self.nominated: str = dig(obj, "status").get("nominatedNodeName", "") if waits and not self.ours else ""
        """The node that another scheduler has promised to it."""
        self.gated = bool(spec.get("schedulingGates"))
        self.protected = tags.get("volcano.sh/preemptable") == "false"
        self.critical = self.namespace == "kube-system" or spec.get("priorityClassName") in _CRITICAL_CLASSES
        self.never_preempts = spec.get("preemptionPolicy") == "Never"
        scheduled = true_condition(obj, "PodScheduled").get("lastTransitionTime")
        self.placed_at = seconds(scheduled) if scheduled else None

        self.request: Amounts = held_by(obj)
        self.node_selector: Json = dig(spec, "nodeSelector")
        self.node_affinity: Json = dig(spec, "affinity", "nodeAffinity", _REQUIRED)
        self.tolerations: list[Json] = list(dig(spec, "tolerations"))
        self.features = sorted(set(_features(spec)))
        self.host_ports = _host_ports(spec)
        terms = dig(spec, "affinity", "podAntiAffinity", _REQUIRED)
        known = [term for term in terms if term.keys() == {"topologyKey", "labelSelector"}]
        self.anti_affinity = [AntiAffinity(term["topologyKey"], term["labelSelector"]) for term in known]
        self.has_unknown_anti_affinity = len(known) < len(terms)
        """The one unknown rule that also bears on other pods."""
        self.unknown_rule = "anti-affinity beyond labels" if self.has_unknown_anti_affinity else _unknown_rule(spec)
        """A rule on where the pod may run that the checker cannot judge."""
        if GPU_MILLI in self.request:
            self.unknown_rule = "which GPUs it shares"

        self.node_rules = self.node_selector, self.node_affinity, self.tolerations, self.features
        rules = self.node_rules, self.host_ports, self.anti_affinity, self.never_preempts, self.protected, self.critical
        labels = {key: value for key, value in self.labels.items() if key not in _INDEX_LABELS}
        self.shape = repr((self.request, self.role, rules, labels))
        """Pods of one job with equal shapes can stand in for each other."""

    @classmethod
    def from_template(cls, template: Json, key: str, labels: Json) -> Self:
        """A pod that does not exist yet."""
        namespace, _, name = key.partition("/")
        own = {"name": name, "uid": key, "namespace": namespace, "labels": dig(template, "metadata", "labels") | labels}
        return cls({"metadata": dig(template, "metadata") | own, "spec": template["spec"]}, frozenset())

    def __repr__(self) -> str:
        return self.key


Placements = dict[Pod, str]
"""Node names by pod. Where only a queue's usage matters, the name may be empty."""


def without(placements: Placements, pods: Iterable[Pod]) -> Placements:
    gone = set(pods)
    return {pod: node for pod, node in placements.items() if pod not in gone}


def requested(pods: Iterable[Pod]) -> Amounts:
    return summed(pod.request for pod in pods)


def _host_ports(spec: Json) -> list[HostPort]:
    """Sidecars keep their ports for the pod's life; other init containers' ports do not count."""
    sidecars = [container for container in dig(spec, "initContainers") if container.get("restartPolicy") == "Always"]
    return [
        HostPort(number, port.get("protocol") or "TCP", port.get("hostIP") or _ANY_ADDRESS)
        for container in (*spec["containers"], *sidecars)
        for port in dig(container, "ports")
        if (number := port.get("hostPort") or (spec.get("hostNetwork") and port.get("containerPort")))
    ]


def _features(spec: Json) -> Iterator[str]:
    """What a node has to declare for the pod."""
    if spec.get("hostNetwork") and spec.get("hostUsers") is False:
        yield "UserNamespacesHostNetworkSupport"
    for container in (*spec["containers"], *dig(spec, "initContainers")):
        if "RestartAllContainers" in [rule.get("action") for rule in dig(container, "restartPolicyRules")]:
            yield "RestartAllContainersOnContainerExits"
        if any(mount.get("bindMountOptions") for mount in dig(container, "volumeMounts")):
            yield "VolumeBindMountOptions"


def _unknown_rule(spec: Json) -> str | None:
    """Preferences are no rules: they only choose among the nodes that are allowed."""
    if dig(spec, "affinity", "podAffinity", _REQUIRED):
        return "pod affinity"
    places = product(("podAffinity", "podAntiAffinity"), (_REQUIRED, _PREFERRED))
    terms = sum(len(dig(spec, "affinity", *place)) for place in places)
    if terms + len(dig(spec, "topologySpreadConstraints")) > _TERMS_ALWAYS_SERVED:
        return "so many terms that it may be refused"
    if any(each.get("whenUnsatisfiable") != "ScheduleAnyway" for each in dig(spec, "topologySpreadConstraints")):
        return "a topology spread constraint"
    if any(volume.keys() - _VOLUMES_ON_ANY_NODE for volume in dig(spec, "volumes")):
        return "a persistent volume"
    return "a resource claim" if spec.get("resourceClaims") else None
