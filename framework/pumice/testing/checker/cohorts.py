"""Kueue's quota trees and Workloads as the checker reads them."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from pumice.manifests import kinds
from pumice.testing.checker.amounts import (
    Json,
    amount,
    amounts,
    created,
    dig,
    duration,
    is_true,
    request_of,
    seconds,
    true_condition,
)
from pumice.testing.checker.pods import REPLACES
from pumice.testing.checker.world import Lister

GATHER_AFTER, FIT_NODES = "pumice.dev/gather-after", "pumice.dev/fit-nodes"
_KNOWN_QUEUE_FIELDS = {
    *("cohortName", "resourceGroups", "namespaceSelector", "queueingStrategy"),
    *("preemption", "fairSharing", "flavorFungibility", "stopPolicy"),
}


class Pair(NamedTuple):
    """What Kueue gives quota in."""

    flavor: str
    resource: str


@dataclass(eq=False)
class QuotaNode:
    """A ClusterQueue or a Cohort. It keeps no usage: each question takes the charges that are to be counted."""

    name: str
    obj: Json = field(default_factory=dict)
    parent: "QuotaNode | None" = None
    children: list["QuotaNode"] = field(default_factory=list)
    quotas: dict[Pair, dict[str, int]] = field(default_factory=dict)
    """`nominalQuota`, `borrowingLimit` and `lendingLimit`, as far as they are given."""

    @property
    def spec(self) -> Json:
        spec: Json = dig(self.obj, "spec")
        return spec

    @property
    def root(self) -> "QuotaNode":
        return self.parent.root if self.parent else self

    @property
    def weight(self) -> Fraction:
        thousandths = amount("cpu", dig(self.spec, "fairSharing").get("weight", 1))
        return Fraction(thousandths, 1000)

    @property
    def is_strict(self) -> bool:
        return self.spec.get("queueingStrategy") == "StrictFIFO"

    @property
    def fits_nodes(self) -> bool:
        return bool(dig(self.obj, "metadata", "annotations").get(FIT_NODES, "").strip().lower() == "true")

    @property
    def gather_after(self) -> float:
        """After how many seconds a Workload may get a reservation. One that the checker cannot read counts as none."""
        written = dig(self.obj, "metadata", "annotations").get(GATHER_AFTER)
        return math.inf if written is None else duration(written) or 0.0

    def path(self) -> list["QuotaNode"]:
        """From this node up to the root."""
        return [self, *(self.parent.path() if self.parent else ())]

    def branch(self, other: "QuotaNode") -> list["QuotaNode"]:
        """Its path, up to but without the lowest ancestor that it has in common with the other node."""
        theirs = other.path()
        return [node for node in self.path() if node not in theirs]

    def subtree(self) -> list["QuotaNode"]:
        return [self, *(node for child in self.children for node in child.subtree())]

    def quota(self, pair: Pair) -> int:
        """Its nominal quota, plus what its children lend."""
        lent = sum(child.quota(pair) - child.kept(pair) for child in self.children)
        return self.quotas.get(pair, {}).get("nominalQuota", 0) + lent

    def kept(self, pair: Pair) -> int:
        """The part of its quota that its `lendingLimit` keeps from its Cohort."""
        limit = self.quotas.get(pair, {}).get("lendingLimit")
        return 0 if limit is None else max(0, self.quota(pair) - limit)

    def usage(self, pair: Pair, charges: "Charges") -> int:
        if not self.children:
            return sum(charge.usage.get(pair, 0) for charge in charges.values() if charge.queue is self)
        return sum(max(0, child.usage(pair, charges) - child.kept(pair)) for child in self.children)

    def borrows(self, pairs: Iterable[Pair], charges: "Charges") -> bool:
        """Whether it is above its quota in any of the pairs."""
        return any(self.usage(pair, charges) > self.quota(pair) for pair in pairs)

    def left(self, pair: Pair, charges: "Charges") -> float:
        """What it could still take. As in Kueue, a debt higher up counts against what it keeps to itself."""
        usage = self.usage(pair, charges)
        if self.parent is None:
            return self.quota(pair) - usage
        limit = self.quota(pair) + self.quotas.get(pair, {}).get("borrowingLimit", math.inf)
        return min(limit - usage, max(0, self.kept(pair) - usage) + self.parent.left(pair, charges))

    def excess(self, pair: Pair, charges: "Charges") -> float:
        """How far its usage is beyond its quota and all that it may borrow."""
        may_borrow = self.parent and (self.children or pair in self.quotas)
        limit = self.quotas.get(pair, {}).get("borrowingLimit", math.inf) if may_borrow else 0
        return max(0, self.usage(pair, charges) - self.quota(pair) - limit)


@dataclass(frozen=True)
class Charge:
    """The quota that one Workload holds, has claimed, or would take."""

    queue: QuotaNode
    usage: dict[Pair, int]
    priority: int
    created: float

    def lacking(self, charges: "Charges") -> list[Pair]:
        """The pairs in which it does not fit, as one of `charges`."""
        return [pair for pair in self.usage if self.queue.left(pair, charges) < 0]

    def policy_grants(self, victim: "Charge", *, surely: bool) -> bool:
        """Whether its ClusterQueue's `preemption` lets it preempt this one. Timestamps may be too coarse to tell."""
        policies = dig(self.queue.spec, "preemption")
        match policies.get("withinClusterQueue" if victim.queue is self.queue else "reclaimWithinCohort"):
            case "LowerOrNewerEqualPriority" if victim.priority == self.priority:
                return victim.created > self.created or (victim.created == self.created and not surely)
            case "LowerPriority" | "LowerOrNewerEqualPriority":
                return victim.priority < self.priority
            case policy:
                return bool(policy == "Any")


Charges = dict[str, Charge]
"""By the key of the Workload."""


def less(charges: Charges, keys: Collection[str]) -> Charges:
    return {key: charge for key, charge in charges.items() if key not in keys}


class QuotaTrees:
    """All ClusterQueues and Cohorts at one instant, and the Workloads that have not finished."""

    def __init__(self, listed: Lister) -> None:
        self.listed = listed
        self.workloads = {key: obj for key, obj in listed(kinds.WORKLOAD).items() if not is_true(obj, "Finished")}
        self.queues = {name: QuotaNode(name, obj) for name, obj in listed(kinds.CLUSTER_QUEUE).items()}
        self.cohorts = {name: QuotaNode(f"Cohort {name}", obj) for name, obj in listed(kinds.COHORT).items()}
        self._has_cycle = False
        for node in self.nodes():
            spec = node.spec
            if parent := spec.get("cohortName") or spec.get("cohort") or spec.get("parentName"):
                above = self.cohorts.setdefault(parent, QuotaNode(f"Cohort {parent}"))
                if node not in above.path():
                    node.parent = above
                    above.children.append(node)
                else:
                    self._has_cycle = True
            for flavor in (flavor for group in dig(spec, "resourceGroups") for flavor in group["flavors"]):
                for each in flavor["resources"]:
                    given = {key: amount(each["name"], n) for key, n in each.items() if key != "name" and n is not None}
                    node.quotas[Pair(flavor["name"], each["name"])] = given
        self.held = self.charges({key: dig(obj, "status", "admission") for key, obj in self.workloads.items()})
        """The Workloads that have quota, those that are being evicted too."""

    def nodes(self) -> list[QuotaNode]:
        return [*self.queues.values(), *self.cohorts.values()]

    def queue_of(self, key: str) -> QuotaNode | None:
        """The ClusterQueue that a Workload waits for."""
        return self.queues.get(dig(self._local_queue(key), "spec", "clusterQueue") or "")

    def flavor_spec(self, name: str) -> Json:
        spec: Json = dig(self.listed(kinds.RESOURCE_FLAVOR).get(name), "spec")
        return spec

    def needs_nodes(self, queue: QuotaNode) -> bool:
        """Whether a Workload of this queue may need room on nodes, besides quota."""
        by_topology = any("topologyName" in self.flavor_spec(pair.flavor) for pair in queue.quotas)
        return by_topology or queue.fits_nodes or self.let_go_at(queue) > -math.inf

    def let_go_at(self, queue: QuotaNode) -> float:
        """When a Workload of the queue's tree last let go, of those that have had no quota since."""
        evictions = {key: true_condition(obj, "Evicted") for key, obj in self.workloads.items()}
        let_go = {key: each for key, each in evictions.items() if each.get("reason") == "NodeFailures"}
        in_tree = (each for key, each in let_go.items() if (its := self.queue_of(key)) and its.root is queue.root)
        return max((seconds(each["lastTransitionTime"]) for each in in_tree), default=-math.inf)

    def why_tree_is_unknown(self, member: QuotaNode) -> str | None:
        """Why more than quota and preemption policies may decide in the tree of this node."""
        if self._has_cycle:
            return "Cohorts form a cycle"
        for node in member.root.subtree():
            options = dig(node.obj, "metadata", "annotations").keys() - {GATHER_AFTER, FIT_NODES}
            if any(key.startswith("pumice.dev/") for key in options):
                return "a ClusterQueue or Cohort has an option of Pumice's own"
            if self.queues.get(node.name) is node and not is_true(node.obj, "Active"):
                return "a ClusterQueue is not active"
            if self.queues.get(node.name) is node and (fields := node.spec.keys() - _KNOWN_QUEUE_FIELDS):
                return f"a ClusterQueue has {min(fields)}"
        if self.listed(kinds.LIMIT_RANGE) or self.listed(kinds.RUNTIME_CLASS):
            return "a LimitRange or RuntimeClass may change requests"
        return None

    def is_in_line(self, key: str) -> bool:
        """Whether a Workload waits for quota in a queue, and nothing else holds it back."""
        obj, requeue = self.workloads[key], dig(self.workloads[key], "status", "requeueState")
        held_back = any(c["type"] == "Requeued" and c["status"] == "False" for c in dig(obj, "status", "conditions"))
        gated = "kueue.x-k8s.io/admission-gated-by" in dig(obj, "metadata", "annotations")
        wanted = obj["spec"].get("active", True) and "deletionTimestamp" not in obj["metadata"]
        has_queue = self.queue_of(key) is not None and is_true(self._local_queue(key), "Active")
        return wanted and has_queue and key not in self.held and not (held_back or gated or requeue)

    def overdue(self, now: float) -> dict[QuotaNode, list[str]]:
        """The Workloads that may have waited for their ClusterQueue's `pumice.dev/gather-after`."""
        found: dict[QuotaNode, list[str]] = {}
        for key, obj in self.workloads.items():
            queue = None if key in self.held else self.queue_of(key)
            if queue and queue.gather_after < math.inf and created(obj) + queue.gather_after <= now:
                found.setdefault(queue, []).append(key)
        return found

    def is_ahead(self, one: str, other: str) -> bool:
        """Whether one Workload surely comes before another in a ClusterQueue: by priority, then by age."""
        return _place_in_line(self.workloads[one]) < _place_in_line(self.workloads[other])

    def why_options_are_unknown(self, key: str, queue: QuotaNode) -> str | None:
        """Why `options` may not be what a waiting Workload could be given."""
        obj = self.workloads[key]
        if any(each.get("reason") == "Misconfigured" for each in dig(obj, "status", "conditions")):
            return "the scheduler refuses the Workload as misconfigured"
        if self._old_slice(key):
            return "the Workload adds to an elastic job"
        if len(obj["spec"]["podSets"]) > 1:
            return "the Workload has several pod sets"
        if len(dig(queue.spec, "resourceGroups")) != 1:
            return "the ClusterQueue has several resource groups, or none"
        if queue.spec.get("namespaceSelector") != {}:
            return "the ClusterQueue selects namespaces"
        flavors = [self.flavor_spec(pair.flavor) for pair in queue.quotas]
        template = obj["spec"]["podSets"][0]["template"]
        picks_nodes = dig(template, "spec", "nodeSelector") or dig(template, "spec", "affinity", "nodeAffinity")
        if any(spec.get("nodeTaints") or (picks_nodes and spec.get("nodeLabels")) for spec in flavors):
            return "a flavor's taints or labels may keep the Workload out"
        if dig(obj["spec"]["podSets"][0], "topologyRequest").keys() - {"podIndexLabel"} and not all(
            "topologyName" in spec for spec in flavors
        ):
            return "the Workload asks for a topology that a flavor lacks"
        return self.why_tree_is_unknown(queue)

    def options(self, key: str, queue: QuotaNode) -> list[Charge]:
        """What a waiting Workload with one pod set would take, in each flavor of a queue with one resource group."""
        (group,), (pod_set,) = queue.spec["resourceGroups"], self.workloads[key]["spec"]["podSets"]
        request = _charged(pod_set)
        if not (request and request.keys() <= set(group["coveredResources"])):
            return []
        assignments = (
            {"name": pod_set["name"], "flavors": dict.fromkeys(group["coveredResources"], flavor["name"])}
            for flavor in group["flavors"]
        )
        return [self._charge(key, queue, [assignment]) for assignment in assignments]

    def charges(self, admissions: Mapping[str, Json]) -> Charges:
        """What admissions, or claims in the same form, take. They are given by Workload, and may be empty."""
        return {
            key: self._charge(key, queue, admission["podSetAssignments"])
            for key, admission in admissions.items()
            if key in self.workloads and (queue := self.queues.get(admission.get("clusterQueue", "")))
        }

    def excesses(self, charges: Charges) -> dict[tuple[QuotaNode, Pair], float]:
        pairs = sorted({pair for charge in charges.values() for pair in charge.usage})
        return {(node, pair): n for node in self.nodes() for pair in pairs if (n := node.excess(pair, charges))}

    def _old_slice(self, key: str) -> Json:
        """The Workload that this one is to replace, and that still has quota; empty if there is none."""
        old = self.workloads.get(dig(self.workloads[key], "metadata", "annotations").get(REPLACES, ""), {})
        return old if dig(old, "status", "admission") else {}

    def _pods_of_old_slice(self, key: str, pod_set: str) -> int:
        old = self._old_slice(key)
        counts = (each["count"] for each in dig(old, "spec", "podSets") if each["name"] == pod_set)
        done = (each["count"] for each in dig(old, "status", "reclaimablePods") if each["name"] == pod_set)
        return int(sum(counts) - sum(done))

    def _local_queue(self, key: str) -> Json:
        namespace = key.partition("/")[0]
        return self.listed(kinds.LOCAL_QUEUE).get(f"{namespace}/{self.workloads[key]['spec'].get('queueName')}", {})

    def _charge(self, key: str, queue: QuotaNode, assignments: list[Json]) -> Charge:
        workload = self.workloads[key]
        usage: dict[Pair, int] = {}
        done = {each["name"]: each["count"] for each in dig(workload, "status", "reclaimablePods")}
        for given, pod_set in zip(assignments, workload["spec"]["podSets"], strict=False):
            count = given.get("count", pod_set.get("count", 1))
            total = {r: n * count for r, n in {**_charged(pod_set), "pods": 1}.items()}
            total |= amounts(given.get("resourceUsage"))
            left = min(count, pod_set.get("count", 1) - done.get(given["name"], 0))
            if "resourceUsage" in given:  # A claim counts only the further pods.
                left = max(0, left - self._pods_of_old_slice(key, given["name"]))
            for resource, flavor in dig(given, "flavors").items():
                pair = Pair(flavor, resource)
                usage[pair] = usage.get(pair, 0) + total.get(resource, 0) * left // (count or 1)
        used = {pair: n for pair, n in usage.items() if n}
        return Charge(queue, used, workload["spec"].get("priority", 0), created(workload))


def _charged(pod_set: Json) -> dict[str, int]:
    """The quota for one pod. A pod-level limit counts in full unless there is a pod-level request."""
    spec = pod_set["template"]["spec"]
    requests = {**dig(spec, "resources", "limits"), **dig(spec, "resources", "requests")}
    return request_of(spec | {"resources": {"requests": requests}})


def _place_in_line(workload: Json) -> tuple[int, float]:
    return -workload["spec"].get("priority", 0), created(workload)
