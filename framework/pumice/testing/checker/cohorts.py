"""Kueue's quota trees and Workloads as the checker reads them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from pumice.manifests import kinds
from pumice.testing.checker.amounts import Json, amount, amounts, dig, is_true, request_of
from pumice.testing.checker.world import Lister

Pair = tuple[str, str]
"""A flavor and a resource."""

_PLAIN_QUEUE = {
    *("cohortName", "resourceGroups", "namespaceSelector", "queueingStrategy"),
    *("preemption", "fairSharing", "flavorFungibility", "stopPolicy"),
}


@dataclass(eq=False)
class Pool:
    """A ClusterQueue or a Cohort."""

    name: str
    obj: Json = field(default_factory=dict)
    parent: "Pool | None" = None
    children: list["Pool"] = field(default_factory=list)
    quotas: dict[Pair, dict[str, int]] = field(default_factory=dict)

    def path(self) -> list["Pool"]:
        return [self, *(self.parent.path() if self.parent else ())]

    def quota(self, pair: Pair) -> int:
        """Its own, plus what its children lend."""
        lent = sum(child.quota(pair) - child.kept(pair) for child in self.children)
        return self.quotas.get(pair, {}).get("nominalQuota", 0) + lent

    def kept(self, pair: Pair) -> int:
        limit = self.quotas.get(pair, {}).get("lendingLimit")
        return 0 if limit is None else max(0, self.quota(pair) - limit)

    def usage(self, pair: Pair, charges: "Charges") -> int:
        own = sum(charge.usage.get(pair, 0) for charge in charges.values() if charge.queue is self)
        return own + sum(max(0, child.usage(pair, charges) - child.kept(pair)) for child in self.children)

    def borrows(self, pair: Pair, charges: "Charges") -> bool:
        return self.usage(pair, charges) > self.quota(pair)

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
    queue: Pool
    usage: dict[Pair, int]
    priority: int

    def is_covered(self, charges: "Charges") -> bool:
        """Whether it fits, as one of `charges`."""
        return all(self.queue.left(pair, charges) >= 0 for pair in self.usage)


Charges = dict[str, Charge]
"""By the key of the Workload."""


class Forest:
    def __init__(self, listed: Lister) -> None:
        self.listed = listed
        self.workloads = {key: obj for key, obj in listed(kinds.WORKLOAD).items() if not is_true(obj, "Finished")}
        self.queues = {name: Pool(name, obj) for name, obj in listed(kinds.CLUSTER_QUEUE).items()}
        self.cohorts = {name: Pool(f"Cohort {name}", obj) for name, obj in listed(kinds.COHORT).items()}
        for pool in self.pools():
            spec = dig(pool.obj, "spec")
            if parent := spec.get("cohortName") or spec.get("cohort") or spec.get("parentName"):
                above = self.cohorts.setdefault(parent, Pool(f"Cohort {parent}"))
                if pool not in above.path():
                    pool.parent = above
                    above.children.append(pool)
            for flavor in (flavor for group in dig(spec, "resourceGroups") for flavor in group["flavors"]):
                for each in flavor["resources"]:
                    given = {key: amount(each["name"], n) for key, n in each.items() if key != "name" and n is not None}
                    pool.quotas[flavor["name"], each["name"]] = given

    def pools(self) -> list[Pool]:
        return [*self.queues.values(), *self.cohorts.values()]

    def is_plain(self) -> bool:
        """Whether quota and topology alone decide: no checks, taints, holds, or options of Pumice's own."""
        queues = [pool.obj for pool in self.queues.values()]
        specs = [obj["spec"] for obj in self.workloads.values()]
        return (
            all(is_true(obj, "Active") and obj["spec"].keys() <= _PLAIN_QUEUE for obj in queues)
            and all(obj["spec"].get("namespaceSelector") == {} for obj in queues)
            and not any(dig(obj, "metadata", "annotations") for obj in queues)
            and all(not spec or spec.keys() == {"nodeLabels", "topologyName"} for spec in self._flavor_specs())
            and all(is_true(obj, "Active") for obj in self.listed(kinds.LOCAL_QUEUE).values())
            and all(spec.get("active", True) and len(spec["podSets"]) == 1 for spec in specs)
            and not any(dig(obj, "status", "reclaimablePods") for obj in self.workloads.values())
            and not any(self.listed(kind) for kind in (kinds.LIMIT_RANGE, kinds.RUNTIME_CLASS, kinds.DISRUPTION_BUDGET))
        )

    def has_topology(self) -> bool:
        """Whether a Workload may need room on nodes, besides quota."""
        return any("topologyName" in spec for spec in self._flavor_specs())

    def _flavor_specs(self) -> list[Json]:
        return [dig(obj, "spec") for obj in self.listed(kinds.RESOURCE_FLAVOR).values()]

    def charge(self, key: str, admission: Json) -> Charge | None:
        """What an admission, or a claim in the same form, takes."""
        workload, queue = self.workloads.get(key), self.queues.get(admission.get("clusterQueue", ""))
        if not (workload and queue):
            return None
        usage: dict[Pair, int] = {}
        done = {each["name"]: each["count"] for each in dig(workload, "status", "reclaimablePods")}
        for given, pod_set in zip(admission["podSetAssignments"], workload["spec"]["podSets"], strict=False):
            count = given.get("count", pod_set.get("count", 1))
            total = {r: n * count for r, n in {**request_of(pod_set["template"]["spec"]), "pods": 1}.items()}
            total |= amounts(given.get("resourceUsage"))
            left = min(count, pod_set.get("count", 1) - done.get(given["name"], 0))
            for resource, flavor in dig(given, "flavors").items():
                usage[flavor, resource] = usage.get((flavor, resource), 0) + total.get(resource, 0) * left // (
                    count or 1
                )
        return Charge(queue, {pair: n for pair, n in usage.items() if n}, workload["spec"].get("priority", 0))

    def charges(self, admissions: Iterable[tuple[str, Json]]) -> Charges:
        return {key: charge for key, given in admissions if given and (charge := self.charge(key, given))}

    def options(self, key: str) -> Iterator[Charge]:
        """What a waiting Workload with one pod set would take, in each flavor of a queue with one resource group."""
        spec = self.workloads[key]["spec"]
        local = self.listed(kinds.LOCAL_QUEUE).get(f"{key.partition('/')[0]}/{spec.get('queueName')}")
        queue = self.queues.get(dig(local, "spec", "clusterQueue") or "")
        groups = dig(queue.obj if queue else None, "spec", "resourceGroups")
        request = request_of(spec["podSets"][0]["template"]["spec"])
        if queue and len(groups) == 1 and request and request.keys() <= set(groups[0]["coveredResources"]):
            for flavor in groups[0]["flavors"]:
                given = {"name": "", "flavors": dict.fromkeys(groups[0]["coveredResources"], flavor["name"])}
                yield from self.charges([(key, {"clusterQueue": queue.name, "podSetAssignments": [given]})]).values()

    def excesses(self, charges: Charges) -> dict[tuple[Pool, Pair], float]:
        pairs = sorted({pair for charge in charges.values() for pair in charge.usage})
        return {(pool, pair): n for pool in self.pools() for pair in pairs if (n := pool.excess(pair, charges))}
