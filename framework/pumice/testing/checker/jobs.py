"""Gangs as the checker reads them: which pods belong together, and when enough of them run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from pumice.testing.checker.amounts import Amounts, Json, amounts, dig
from pumice.testing.checker.labels import selects
from pumice.testing.checker.pods import Placements, Pod, requested


@dataclass
class Subgroup:
    """The pods of a gang that one entry of its `subGroupPolicy` binds together."""

    policy: Json
    pods: list[Pod] = field(default_factory=list)

    def is_complete(self, members: Iterable[Pod]) -> bool:
        return bool(len(set(self.pods).intersection(members)) >= self.policy.get("subGroupSize", 1))


@dataclass(eq=False)
class Job:
    """A gang: the pods of one PodGroup, or those of one Workload that Pumice places."""

    key: str
    queue: str
    """Its Volcano Queue. Empty for a Workload, whose quota `cohorts` looks after."""
    priority: int = 0
    minimum: int = 1
    role_minimums: Mapping[str, int] = field(default_factory=dict)
    group: Json = field(default_factory=dict)
    """Its PodGroup or its Workload, if it has one."""
    never_preempts: bool = False
    admitted: bool = False
    pods: list[Pod] = field(default_factory=list)
    goes_whole: bool = False
    """It may not lose its surplus alone."""
    stops_other_pods: bool = False
    """Its controller may stop more of its pods when one is evicted."""
    is_served: bool = True
    """False if its pods name a group that is missing, or that asks for what Pumice does not do."""
    most_members: int = 0
    """The most pods that it has had on nodes or succeeded, as far as the checker remembers."""
    named_queue: str = ""
    """For a Workload, the Volcano Queue that its pods name, or whose PodGroup they name."""

    @property
    def counts_in(self) -> str:
        """The Volcano Queue whose usage its pods are; empty if there is none."""
        return self.queue or self.named_queue

    @property
    def is_workload(self) -> bool:
        return not self.queue

    @property
    def namespace(self) -> str:
        return self.key.partition("/")[0]

    @property
    def annotations(self) -> Json:
        return dict(dig(self.group, "metadata", "annotations"))

    @property
    def protected(self) -> bool:
        labels = {} if self.is_workload else dig(self.group, "metadata", "labels")
        return bool({**labels, **self.annotations}.get("volcano.sh/preemptable") == "false")

    @property
    def min_resources(self) -> Amounts:
        """The part of its PodGroup's `minResources` that pods request."""
        written = amounts(dig(self.group, "spec", "minResources"))
        quota_only = ("requests.", "limits.", "count/", "pods")
        return {name: n for name, n in written.items() if n and not name.startswith(quota_only)}

    @property
    def unknown_rule(self) -> str | None:
        """A rule on how its pods go together that the checker cannot judge."""
        spec = dig(self.group, "spec")
        if self.goes_whole:
            return "a disruption mode"
        if len(self._policies) < len(dig(spec, "subGroupPolicy")):
            return "a subgroup policy without a selector"
        if any("highestTierName" in dig(each, "networkTopology") for each in (spec, *self._policies)):
            return "a network tier given by name"
        if any(dig(each, "networkTopology").get("mode", "hard") != "hard" for each in self._policies):
            return "a subgroup with a soft topology"
        return None

    @cached_property
    def _policies(self) -> list[Json]:
        policies = dig(self.group, "spec", "subGroupPolicy")
        return list(policies) if all(policy.get("labelSelector") for policy in policies) else []

    @cached_property
    def subgroups(self) -> list[Subgroup]:
        """A pod belongs to the first policy that selects it, with the pods that agree in that policy's labels."""
        found: dict[tuple[str, ...], Subgroup] = {}
        for pod in self.pods if self._policies else ():
            for policy in self._policies:
                values = [pod.labels.get(key) for key in dig(policy, "matchLabelKeys")]
                if selects(policy["labelSelector"], pod.labels) and values and None not in values:
                    found.setdefault((policy["name"], *map(str, values)), Subgroup(policy)).pods.append(pod)
                    break
        return list(found.values())

    def is_whole(self, placed: Iterable[Pod]) -> bool:
        """Whether these pods, with those that have succeeded, meet its minimum, each role's and each subgroup's."""
        members = self._members(placed)
        roles = [pod.role for pod in members]
        if len(roles) < self.minimum or any(roles.count(role) < n for role, n in self.role_minimums.items()):
            return False
        complete = [subgroup.policy for subgroup in self.subgroups if subgroup.is_complete(members)]
        return all(complete.count(policy) >= policy.get("minSubGroups", 0) for policy in self._policies)

    def is_running(self, placements: Placements) -> bool:
        """Whether it has pods on nodes, and enough of them."""
        placed = self.among(placements)
        return bool(placed) and self.is_whole(placed)

    def count_members(self, placed: Iterable[Pod]) -> int:
        return len(self._members(placed))

    def lacks_pods_that_it_had(self, placed: Iterable[Pod]) -> bool:
        return self.count_members(placed) < self.most_members

    def unused_min_resources(self, placed: Iterable[Pod]) -> Amounts:
        used = requested(self._members(placed))
        return {name: n - used.get(name, 0) for name, n in self.min_resources.items() if n > used.get(name, 0)}

    def completes_subgroups(self, new: Iterable[Pod], placed: Iterable[Pod]) -> bool:
        """Whether each subgroup that gets one of the new pods then has its size."""
        added = set(new)
        touched = (subgroup for subgroup in self.subgroups if not added.isdisjoint(subgroup.pods))
        members = self._members(added.union(placed))
        return all(subgroup.is_complete(members) for subgroup in touched)

    def among(self, placements: Placements) -> list[Pod]:
        """Its pods that are placed."""
        return [pod for pod in self.pods if pod in placements]

    def _members(self, placed: Iterable[Pod]) -> list[Pod]:
        return [*placed, *(pod for pod in self.pods if pod.phase == "Succeeded")]
