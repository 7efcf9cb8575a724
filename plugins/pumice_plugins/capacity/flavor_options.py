"""The flavors that a ClusterQueue could give some pod sets, whatever quota is in use.

This depends only on specs, so it is worked out once for all Workloads that have equal pod sets.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pumice.api import PODS, NodeRules, Resources, total_of
from pumice.api.kueue import Allotment, Flavor, FrozenMap, PodSet, QuotaQueue, pair
from pumice_plugins.capacity.pooling import potential

_MEMO_LIMIT = 4096


class PairRequest(NamedTuple):
    """The amount that a group of pod sets would take of one resource in one flavor."""

    key: str
    """The flavor and the resource, as `pair` joins them."""
    amount: int
    most: int
    """The most that the queue could have of the pair if nothing ran."""


class FlavorOption(NamedTuple):
    """One flavor that could serve the resources which a group of pod sets requests from one resource group."""

    flavor: str
    mismatch: str | None
    """Why the pods cannot use the flavor, whatever its quota; None if they can."""
    requests: list[PairRequest]


class PodSetGroup:
    """Pod sets that must get the same flavors: those that share a topology group, or else a single pod set."""

    def __init__(self, queue: QuotaQueue, pod_sets: Sequence[PodSet]) -> None:
        groups = queue.policy.groups
        covered = {resource for group in groups for resource in group.resources}
        self.name = pod_sets[0].name
        self._requests = {
            each: {name: n * each.count for name, n in each.request.items()}
            | ({PODS: each.count} if PODS in covered else {})
            for each in pod_sets
        }
        total = total_of(self._requests.values())
        self.uncovered = [resource for resource, amount in total.items() if amount and resource not in covered]
        """The requested resources for which the ClusterQueue has no quota at all."""
        self.options: dict[int, list[FlavorOption]] = {}
        """The flavors to choose from, by the index of each resource group that the pod sets need."""
        self._resources: list[Resources] = []
        self._allotments: dict[tuple[str, ...], list[Allotment]] = {}
        for index, group in enumerate(groups):
            if part := {resource: total[resource] for resource in group.resources if resource in total}:
                self._resources.append(part)
                self.options[index] = [_option(queue, pod_sets, queue.flavors[name], part) for name in group.flavors]

    def allotments(self, chosen: tuple[str, ...]) -> list[Allotment]:
        """What each pod set gets, given one chosen flavor for each entry of `options`."""
        if chosen not in self._allotments:
            flavors = {name: flavor for part, flavor in zip(self._resources, chosen, strict=True) for name in part}
            self._allotments[chosen] = [
                Allotment(
                    pod_set.name,
                    pod_set.count,
                    FrozenMap({name: flavors[name] for name in request if name in flavors}),
                    FrozenMap({name: amount for name, amount in request.items() if name in flavors}),
                )
                for pod_set, request in self._requests.items()
            ]
        return self._allotments[chosen]


def flavor_options(queue: QuotaQueue, pod_sets: tuple[PodSet, ...]) -> list[PodSetGroup]:
    """A Workload's pod sets in groups, each group with the flavors that it can choose from."""
    groups: list[PodSetGroup] | None = queue.memo.get(pod_sets)
    if groups is None:
        if len(queue.memo) > _MEMO_LIMIT:
            queue.memo.clear()
        together: dict[str | int, list[PodSet]] = {}
        for index, pod_set in enumerate(pod_sets):
            together.setdefault((pod_set.topology and pod_set.topology.group) or index, []).append(pod_set)
        groups = queue.memo[pod_sets] = [PodSetGroup(queue, members) for members in together.values()]
    return groups


def _option(queue: QuotaQueue, pod_sets: Sequence[PodSet], flavor: Flavor, request: Resources) -> FlavorOption:
    mismatches = (
        _mismatch(each.rules, flavor)
        or _topology_mismatch(queue, each, flavor, request)
        or _change_of_flavor(each, flavor, request)
        for each in pod_sets
    )
    amounts = {pair(flavor.name, resource): amount for resource, amount in request.items()}
    requests = [PairRequest(key, amount, potential(queue, key)) for key, amount in amounts.items()]
    return FlavorOption(flavor.name, next(filter(None, mismatches), None), requests)


def _mismatch(rules: NodeRules, flavor: Flavor) -> str | None:
    """Why pods with these rules cannot use the flavor. Only rules about label keys that the flavor has count."""
    for taint in flavor.taints:
        if taint.effect != "PreferNoSchedule" and not taint.tolerated_by((*rules.tolerations, *flavor.tolerations)):
            return f"untolerated taint {taint.key}={taint.value}:{taint.effect} in flavor {flavor.name}"
    labels = flavor.labels
    for term in [term.match_expressions for term in rules.required or ()] or [()]:
        if all(each.matches(labels) for each in (*rules.selector.requirements, *term) if each.key in labels):
            return None
    return f"flavor {flavor.name} doesn't match node affinity"


def _change_of_flavor(pod_set: PodSet, flavor: Flavor, request: Resources) -> str | None:
    if pod_set.kept and any(pod_set.kept.flavors.get(resource, flavor.name) != flavor.name for resource in request):
        return f"the job runs on another flavor than {flavor.name}, and can grow only in that"
    return None


def _topology_mismatch(queue: QuotaQueue, pod_set: PodSet, flavor: Flavor, request: Resources) -> str | None:
    if (asked := pod_set.topology) is None:
        if flavor.topology and not all(other.topology for other in queue.flavors.values()):
            return f'Flavor "{flavor.name}" supports only TopologyAwareScheduling'
    elif not flavor.topology:
        if any(resource in pod_set.request for resource in request):
            return f'Flavor "{flavor.name}" does not support TopologyAwareScheduling'
    elif {asked.required, asked.preferred, *(each.level for each in asked.slices)}.difference(flavor.levels, [""]):
        return f'Flavor "{flavor.name}" does not contain the requested level'
    return None
