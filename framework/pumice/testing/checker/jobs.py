"""Pods and their gangs as the checker reads them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from pumice.testing.checker.amounts import Amounts, Json, dig, request_of

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_CRITICAL = ("system-cluster-critical", "system-node-critical")
_KUEUES_MARKS = ("kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/podset", "kueue.x-k8s.io/workload")


class Pod:
    def __init__(self, obj: Json, scheduler_names: frozenset[str]) -> None:
        meta, spec = obj["metadata"], obj["spec"]
        self.obj = obj
        self.uid: str = meta["uid"]
        self.namespace: str = meta["namespace"]
        self.key = f"{self.namespace}/{meta['name']}"
        self.labels: Json = dig(meta, "labels")
        self.marks = marks = {**self.labels, **dig(meta, "annotations")}
        owner = next((owner["uid"] for owner in dig(meta, "ownerReferences") if owner.get("controller")), self.uid)
        self.ours = spec.get("schedulerName") in scheduler_names
        group = marks.get("scheduling.k8s.io/group-name") or f"podgroup-{owner}"
        in_queue = self.ours and marks.keys().isdisjoint(_KUEUES_MARKS)
        self.job = f"{self.namespace}/{group}" if in_queue else ""
        """Empty for another scheduler's pod and for a Workload's."""
        workload = self.ours and dig(meta, "annotations").get("kueue.x-k8s.io/workload")
        self.workload = f"{self.namespace}/{workload}" if workload else ""
        self.role: str = marks.get("kueue.x-k8s.io/podset") or marks.get("volcano.sh/task-spec", "")
        self.request: Amounts = request_of(spec)
        self.node: str = spec.get("nodeName") or ""
        self.phase: str = dig(obj, "status").get("phase", "Pending")
        self.deleting = bool(meta.get("deletionTimestamp"))
        self.gated = bool(spec.get("schedulingGates"))
        self.protected = marks.get("volcano.sh/preemptable") == "false"
        self.critical = self.namespace == "kube-system" or spec.get("priorityClassName") in _CRITICAL
        self.patient = spec.get("preemptionPolicy") == "Never"

        self.selector: Json = dig(spec, "nodeSelector")
        ports = [port for container in spec["containers"] for port in dig(container, "ports")]
        self.ports = frozenset(
            (port["hostPort"], port.get("protocol", "TCP")) for port in ports if port.get("hostPort")
        )
        terms = dig(spec, "affinity", "podAntiAffinity", _REQUIRED)
        plain = [t for t in terms if t.keys() == {"topologyKey", "labelSelector"} and _is_plain(t["labelSelector"])]
        self.avoids = [(term["topologyKey"], term["labelSelector"]["matchLabels"]) for term in plain]
        self.understood = not (
            len(plain) < len(terms)
            or dig(spec, "affinity").keys() - {"podAntiAffinity"}
            or any(port.get("hostIP") for port in ports)
            or any(spec.get(name) for name in ("topologySpreadConstraints", "resourceClaims", "volumes", "hostNetwork"))
            or any(spec.get(name) for name in ("initContainers", "resources"))
            or marks.keys() & {"volcano.sh/cooldown-time", "pumice.dev/node-selector"}
        )
        """Whether the checker knows all the rules that bear on it."""
        rules = self.selector, sorted(self.ports), self.avoids, self.patient, self.protected, self.critical
        own = ("statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "volcano.sh/task-index")
        self.shape = repr(
            (self.request, self.role, rules, [item for item in self.labels.items() if item[0] not in own])
        )
        """Pods of one job with equal shapes can stand in for each other."""

    @classmethod
    def from_template(cls, template: Json, key: str, labels: Json) -> Self:
        """One that does not exist yet."""
        namespace, _, name = key.partition("/")
        own = {"name": name, "uid": key, "namespace": namespace, "labels": dig(template, "metadata", "labels") | labels}
        return cls({"metadata": dig(template, "metadata") | own, "spec": template["spec"]}, frozenset())

    def __repr__(self) -> str:
        return self.key


def _is_plain(selector: Json | None) -> bool:
    return bool(selector and selector.keys() == {"matchLabels"})


Seats = dict[Pod, str]
"""Node names by pod."""


@dataclass
class Subgroup:
    policy: Json
    pods: list[Pod] = field(default_factory=list)

    def is_complete(self, members: Iterable[Pod]) -> bool:
        return bool(len(set(self.pods).intersection(members)) >= self.policy.get("subGroupSize", 1))


@dataclass(eq=False)
class Job:
    key: str
    queue: str
    """Empty for a Workload, whose quota `cohorts` looks after."""
    priority: int = 0
    minimum: int = 1
    role_minimums: Mapping[str, int] = field(default_factory=dict)
    group: Json = field(default_factory=dict)
    """Its PodGroup or its Workload, if it has one."""
    patient: bool = False
    admitted: bool = False
    pods: list[Pod] = field(default_factory=list)

    @property
    def is_workload(self) -> bool:
        return not self.queue

    @property
    def protected(self) -> bool:
        meta = dig(self.group, "metadata")
        return bool({**dig(meta, "labels"), **dig(meta, "annotations")}.get("volcano.sh/preemptable") == "false")

    @property
    def understood(self) -> bool:
        spec = dig(self.group, "spec")
        by_number = all("highestTierName" not in dig(each, "networkTopology") for each in (spec, *self._policies))
        is_hard = all(dig(each, "networkTopology").get("mode", "hard") == "hard" for each in self._policies)
        return by_number and is_hard and len(self._policies) == len(dig(spec, "subGroupPolicy"))

    @cached_property
    def _policies(self) -> list[Json]:
        policies = dig(self.group, "spec", "subGroupPolicy")
        return list(policies) if all(_is_plain(policy.get("labelSelector")) for policy in policies) else []

    @cached_property
    def subgroups(self) -> list[Subgroup]:
        """A pod belongs to the first policy that selects it, with the pods that agree in that policy's labels."""
        found: dict[tuple[str, ...], Subgroup] = {}
        for pod in self.pods if self._policies else ():
            for policy in self._policies:
                values = [pod.labels.get(key) for key in dig(policy, "matchLabelKeys")]
                selected = policy["labelSelector"]["matchLabels"].items() <= pod.labels.items()
                if selected and values and None not in values:
                    found.setdefault((policy["name"], *map(str, values)), Subgroup(policy)).pods.append(pod)
                    break
        return list(found.values())

    def is_whole(self, seated: Iterable[Pod]) -> bool:
        members = self._members(seated)
        roles = [pod.role for pod in members]
        if len(roles) < self.minimum or any(roles.count(role) < n for role, n in self.role_minimums.items()):
            return False
        complete = [subgroup.policy for subgroup in self.subgroups if subgroup.is_complete(members)]
        return all(complete.count(policy) >= policy.get("minSubGroups", 0) for policy in self._policies)

    def completes_subgroups(self, new: Iterable[Pod], seated: Iterable[Pod]) -> bool:
        """Whether each subgroup that gets one of the new pods then has its size."""
        added = set(new)
        touched = (subgroup for subgroup in self.subgroups if not added.isdisjoint(subgroup.pods))
        members = self._members(added.union(seated))
        return all(subgroup.is_complete(members) for subgroup in touched)

    def among(self, seats: Seats) -> list[Pod]:
        return [pod for pod in self.pods if pod in seats]

    def _members(self, seated: Iterable[Pod]) -> list[Pod]:
        return [*seated, *(pod for pod in self.pods if pod.phase == "Succeeded")]
