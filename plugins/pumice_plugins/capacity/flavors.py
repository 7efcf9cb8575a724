"""Flavors for a Workload: pod sets in order and without backtracking, one flavor for each resource group."""

from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from pumice.api import PODS, NodeRules, Reason, Resources, quantity, total_of
from pumice.api.kueue import Allotment, Attempt, Demand, Flavor, FrozenMap, PodSet, Proposal, Rules, pair
from pumice_plugins.capacity.pooling import available, lender, potential

WAITING, TOO_LARGE, MISMATCH = _CODES = "WaitingForQuota", "ExceedsMaxQuota", "NoMatchingFlavor"


class Mode(IntEnum):
    NO_FIT = 0
    NO_VICTIMS = 1
    PREEMPT = 2
    RECLAIM = 3
    FIT = 4


class _Shortfall(NamedTuple):
    code: str
    text: str
    key: str = ""
    wanted: int = 0
    there: int = 0


class _Offer(NamedTuple):
    """What one flavor has for the resources of one group."""

    flavor: str
    mode: Mode
    height: int
    """With `mode`, that of the worst resource."""
    highest: int
    contested: list[str]


class Assigner:
    def __init__(self, attempt: Attempt, rules: Rules) -> None:
        self.attempt = attempt
        self.rules = rules
        self.queue = attempt.queue
        self.policy = attempt.queue.policy
        self.usage: dict[str, int] = {}
        self.shortfalls: list[_Shortfall] = []
        self.cursor: dict[tuple[str, int], int] = {}

    def propose(self) -> Proposal:
        attempt = self.attempt
        proposal = Proposal(attempt.job, attempt.workload, self.queue, self.usage, ())
        allotments: dict[str, Allotment] = {}
        for pod_sets in _together(attempt.pod_sets):
            requests = [self._request(pod_set) for pod_set in pod_sets]
            self.shortfalls = []
            flavors = self._choose(pod_sets, requests[0] if len(requests) == 1 else total_of(requests), proposal)
            if self.shortfalls and (flavors is None or proposal.reason is None):
                proposal.reason = self._reason(pod_sets[0].name, hopeless=flavors is None)
            if flavors is None:
                return proposal
            for pod_set, request in zip(pod_sets, requests, strict=True):
                charged = FrozenMap({resource: amount for resource, amount in request.items() if resource in flavors})
                own = FrozenMap({resource: flavors[resource] for resource in charged})
                allotments[pod_set.name] = Allotment(pod_set.name, pod_set.count, own, charged)
                for resource, amount in charged.items():
                    key = pair(own[resource], resource)
                    self.usage[key] = self.usage.get(key, 0) + amount
            proposal.cursor = tuple(self.cursor.items())
        proposal.allotments = tuple(allotments[pod_set.name] for pod_set in attempt.pod_sets)
        return proposal

    def _request(self, pod_set: PodSet) -> dict[str, int]:
        request = {resource: amount * pod_set.count for resource, amount in pod_set.request.items()}
        if any(PODS in group.resources for group in self.policy.groups):
            request[PODS] = pod_set.count
        return request

    def _choose(self, pod_sets: Sequence[PodSet], request: Resources, proposal: Proposal) -> dict[str, str] | None:
        parts = [{name: request[name] for name in group.resources if name in request} for group in self.policy.groups]
        if sum(map(len, parts)) < len(request) and not self.rules.ignore_undeclared:
            for resource, amount in request.items():
                if amount and not any(resource in part for part in parts):
                    self.shortfalls = [_Shortfall(MISMATCH, f"resource {resource} unavailable in ClusterQueue")]
                    return None
        flavors: dict[str, str] = {}
        for index, part in enumerate(parts):
            if not part:
                continue
            earlier, self.shortfalls = self.shortfalls, []
            offer = self._scan(pod_sets, index, part)
            if offer is None:
                return None
            self.shortfalls = earlier if offer.mode is Mode.FIT else earlier + self.shortfalls
            flavors |= dict.fromkeys(part, offer.flavor)
            proposal.height = max(proposal.height, offer.highest)
            proposal.contested += tuple(key for key in offer.contested if key not in proposal.contested)
        return flavors

    def _scan(self, pod_sets: Sequence[PodSet], group: int, request: Resources) -> _Offer | None:
        names, spot = self.policy.groups[group].flavors, (pod_sets[0].name, group)
        best = None
        for index in range(dict(self.attempt.cursor).get(spot, 0), len(names)):
            offer = self._offer(pod_sets, self.queue.flavors[names[index]], request)
            if offer and self._settles_for(offer):
                if index + 1 < len(names):
                    self.cursor[spot] = index + 1
                return offer
            if offer and (best is None or self._rank(offer.mode, offer.height) > self._rank(best.mode, best.height)):
                best = offer
        return best

    def _settles_for(self, offer: _Offer) -> bool:
        if offer.mode is Mode.NO_VICTIMS or (offer.mode is not Mode.FIT and self.policy.next_flavor_if_preempting):
            return False
        return not (offer.height and self.policy.next_flavor_if_borrowing)

    def _rank(self, mode: Mode, height: int) -> tuple[bool, int, int]:
        hopeful = mode > Mode.NO_VICTIMS
        return (hopeful, -height, mode) if self.policy.prefers_preemption else (hopeful, mode, -height)

    def _offer(self, pod_sets: Sequence[PodSet], flavor: Flavor, request: Resources) -> _Offer | None:
        for pod_set in pod_sets:
            if why := _mismatch(pod_set.rules, flavor) or self._topology_mismatch(pod_set, flavor, request):
                self.shortfalls.append(_Shortfall(MISMATCH, why))
                return None
        grades = {resource: self._grade(flavor.name, resource, amount) for resource, amount in request.items()}
        if any(mode is Mode.NO_FIT for mode, _ in grades.values()):
            return None
        worst = min(grades.values(), key=lambda grade: self._rank(*grade))
        contested = [pair(flavor.name, resource) for resource, (mode, _) in grades.items() if mode is not Mode.FIT]
        return _Offer(flavor.name, *worst, max(height for _, height in grades.values()), contested)

    def _grade(self, flavor: str, resource: str, amount: int) -> tuple[Mode, int]:
        queue, key = self.queue, pair(flavor, resource)
        wanted = self.usage.get(key, 0) + amount
        room, source = max(0, available(queue, key)), lender(queue, key, wanted)
        if wanted <= room:
            return Mode.FIT, source.height
        if wanted > (most := potential(queue, key)):
            amounts = f"request ({quantity(resource, wanted)}) > maximum capacity ({quantity(resource, most)})"
            text = f"insufficient quota for {resource} in flavor {flavor}, {amounts}"
            self.shortfalls.append(_Shortfall(TOO_LARGE, text, key, wanted, most))
            return Mode.NO_FIT, 0
        text = f"insufficient unused quota for {resource} in flavor {flavor}"
        text += f", {quantity(resource, wanted - room)} more needed"
        self.shortfalls.append(_Shortfall(WAITING, text, key, wanted, room))
        fairly = bool(self.rules.strategies) and self.policy.within_cohort != "Never"
        if not (wanted <= queue.deserved[key] or source.parent or self.policy.preempts_to_borrow or fairly):
            return Mode.NO_FIT, source.height
        demand = Demand(self.attempt.job, self.attempt.workload, queue, {key: wanted}, (key,))
        victims, height = self.attempt.what_if(demand, lambda: lender(queue, key, wanted).height)
        if not victims:
            return Mode.NO_VICTIMS, height
        return Mode.PREEMPT if any(victim.queue is queue for victim in victims) else Mode.RECLAIM, height

    def _topology_mismatch(self, pod_set: PodSet, flavor: Flavor, request: Resources) -> str | None:
        if (asked := pod_set.topology) is None:
            if flavor.topology and not all(other.topology for other in self.queue.flavors.values()):
                return f'Flavor "{flavor.name}" supports only TopologyAwareScheduling'
        elif not flavor.topology:
            if any(resource in pod_set.request for resource in request):
                return f'Flavor "{flavor.name}" does not support TopologyAwareScheduling'
        elif any(
            level and level not in flavor.levels for level in (asked.required, asked.preferred, asked.slice_level)
        ):
            return f'Flavor "{flavor.name}" does not contain the requested level'
        return None

    def _reason(self, pod_set: str, *, hopeless: bool) -> Reason:
        """Its code is that of the flavor that came nearest."""
        large = {each.key.rpartition(":")[0] for each in self.shortfalls if each.code == TOO_LARGE}
        telling = [each for each in self.shortfalls if each.code != WAITING or each.key.rpartition(":")[0] not in large]
        code = min((each.code for each in telling), key=_CODES.index) if hopeless else WAITING
        short = [each for each in self.shortfalls if each.key]
        there = {WAITING: "available", TOO_LARGE: "maximum"}
        return Reason(
            f"couldn't assign flavors to pod set {pod_set}: {', '.join(each.text for each in self.shortfalls)}",
            code,
            "capacity",
            numbers={f"{each.key} requested": each.wanted for each in short}
            | {f"{each.key} {there[each.code]}": each.there for each in short},
            queue=self.queue.name,
            resources=tuple(each.key for each in short),
            permanent=code != WAITING,
        )


def _together(pod_sets: Sequence[PodSet]) -> list[list[PodSet]]:
    groups: dict[str | int, list[PodSet]] = {}
    for index, pod_set in enumerate(pod_sets):
        groups.setdefault((pod_set.topology and pod_set.topology.group) or index, []).append(pod_set)
    return list(groups.values())


@lru_cache(maxsize=4096)
def _mismatch(rules: NodeRules, flavor: Flavor) -> str | None:
    """Of a pod's selector and affinity, only the keys that the flavor has count."""
    for taint in flavor.taints:
        if taint.effect != "PreferNoSchedule" and not taint.tolerated_by((*rules.tolerations, *flavor.tolerations)):
            return f"untolerated taint {taint.key}={taint.value}:{taint.effect} in flavor {flavor.name}"
    terms = [term.match_expressions for term in rules.required or ()] or [()]
    labels = flavor.labels
    if any(
        all(each.matches(labels) for each in (*rules.selector.requirements, *term) if each.key in labels)
        for term in terms
    ):
        return None
    return f"flavor {flavor.name} doesn't match node affinity"
