"""What a ClusterQueue could give some pod sets, whatever is in use. It is worked out once for look-alikes."""

from collections.abc import Sequence
from typing import NamedTuple

from pumice.api import PODS, NodeRules, Resources, total_of
from pumice.api.kueue import Allotment, Flavor, FrozenMap, PodSet, QuotaQueue, pair
from pumice_plugins.capacity.pooling import potential

_MOST_MENUS = 4096


class Item(NamedTuple):
    key: str
    amount: int
    most: int
    """What the queue could have if nothing ran."""


class Option(NamedTuple):
    """One flavor, for the requested resources of one group."""

    flavor: str
    mismatch: str | None
    items: list[Item]


class Course:
    """Pod sets that get their flavors together."""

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
        self.groups: dict[int, list[Option]] = {}
        """By the index of each resource group that they need."""
        self._resources: list[Resources] = []
        self._allotments: dict[tuple[str, ...], list[Allotment]] = {}
        for index, group in enumerate(groups):
            if part := {resource: total[resource] for resource in group.resources if resource in total}:
                self._resources.append(part)
                self.groups[index] = [_option(queue, pod_sets, queue.flavors[name], part) for name in group.flavors]

    def allotments(self, chosen: tuple[str, ...]) -> list[Allotment]:
        """`chosen` has a flavor for each of `groups`."""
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


def menu(queue: QuotaQueue, pod_sets: tuple[PodSet, ...]) -> list[Course]:
    courses: list[Course] | None = queue.memo.get(pod_sets)
    if courses is None:
        if len(queue.memo) > _MOST_MENUS:
            queue.memo.clear()
        together: dict[str | int, list[PodSet]] = {}
        for index, pod_set in enumerate(pod_sets):
            together.setdefault((pod_set.topology and pod_set.topology.group) or index, []).append(pod_set)
        courses = queue.memo[pod_sets] = [Course(queue, members) for members in together.values()]
    return courses


def _option(queue: QuotaQueue, pod_sets: Sequence[PodSet], flavor: Flavor, request: Resources) -> Option:
    whys = (_mismatch(each.rules, flavor) or _topology_mismatch(queue, each, flavor, request) for each in pod_sets)
    amounts = {pair(flavor.name, resource): amount for resource, amount in request.items()}
    items = [Item(key, amount, potential(queue, key)) for key, amount in amounts.items()]
    return Option(flavor.name, next(filter(None, whys), None), items)


def _mismatch(rules: NodeRules, flavor: Flavor) -> str | None:
    """Of a pod's selector and affinity, only the keys that the flavor has count."""
    for taint in flavor.taints:
        if taint.effect != "PreferNoSchedule" and not taint.tolerated_by((*rules.tolerations, *flavor.tolerations)):
            return f"untolerated taint {taint.key}={taint.value}:{taint.effect} in flavor {flavor.name}"
    labels = flavor.labels
    for term in [term.match_expressions for term in rules.required or ()] or [()]:
        if all(each.matches(labels) for each in (*rules.selector.requirements, *term) if each.key in labels):
            return None
    return f"flavor {flavor.name} doesn't match node affinity"


def _topology_mismatch(queue: QuotaQueue, pod_set: PodSet, flavor: Flavor, request: Resources) -> str | None:
    if (asked := pod_set.topology) is None:
        if flavor.topology and not all(other.topology for other in queue.flavors.values()):
            return f'Flavor "{flavor.name}" supports only TopologyAwareScheduling'
    elif not flavor.topology:
        if any(resource in pod_set.request for resource in request):
            return f'Flavor "{flavor.name}" does not support TopologyAwareScheduling'
    elif any(level and level not in flavor.levels for level in (asked.required, asked.preferred, asked.slice_level)):
        return f'Flavor "{flavor.name}" does not contain the requested level'
    return None
