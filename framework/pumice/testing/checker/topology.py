"""Which of a gang's pods must stay together, and where they may."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pumice.manifests import kinds
from pumice.testing.checker.amounts import Json, dig
from pumice.testing.checker.jobs import Job, Pod, Seats
from pumice.testing.checker.world import World

INDEX = "batch.kubernetes.io/job-completion-index"
_ASKS = "kueue.x-k8s.io/podset-"
_KNOWN_ASKS = {"required-topology", "preferred-topology", "unconstrained-topology"}
_SLICE_ASKS = {"slice-required-topology", "slice-size"}


class Limit(NamedTuple):
    """Those of the pods that have nodes must all be within one of the domains."""

    pods: list[Pod]
    domains: list[set[str]]

    def holds(self, seats: Seats) -> bool:
        used = {seats[pod] for pod in self.pods if pod in seats}
        return not used or any(used <= domain for domain in self.domains)


def limits_of(world: World, job: Job) -> list[Limit]:
    if job.is_workload:
        assignments = dig(job.group, "status", "admission", "podSetAssignments")
        flavors = {each["name"]: dig(each, "flavors").values() for each in assignments}
        return [
            limit
            for pod_set in dig(job.group, "spec", "podSets")
            for limit in kueue_limits(world, pod_set, flavors.get(pod_set["name"], ()), job.pods)
        ]
    parts = [(dig(job.group, "spec"), job.pods), *((each.policy, each.pods) for each in job.subgroups)]
    asked = ((_tier_domains(world, dig(spec, "networkTopology")), pods) for spec, pods in parts)
    return [Limit(pods, domains) for domains, pods in asked if domains is not None]


def kueue_limits(world: World, pod_set: Json, flavors: Iterable[str], pods: list[Pod]) -> Iterator[Limit]:
    asks, own = _asks(pod_set), [pod for pod in pods if pod.role == pod_set["name"]]
    for flavor in set(flavors):
        name = dig(world.listed(kinds.RESOURCE_FLAVOR).get(flavor), "spec").get("topologyName", "")
        if levels := [each["nodeLabel"] for each in dig(world.listed(kinds.TOPOLOGY).get(name), "spec", "levels")]:
            yield Limit(own, _label_domains(world, levels, asks.get("required-topology")))
            if _has_slices(asks, own):
                domains, size = _label_domains(world, levels, asks["slice-required-topology"]), int(asks["slice-size"])
                for number in {int(pod.labels[INDEX]) // size for pod in own}:
                    yield Limit([pod for pod in own if int(pod.labels[INDEX]) // size == number], domains)


def parts_are_alike(pods: Sequence[Pod], limits: list[Limit], seats: Seats) -> bool:
    """The parts of a gang are seated one after another, which is sure to succeed only if none can spoil another."""
    parts = [limit for limit in limits if not set(pods) <= set(limit.pods)]
    sizes = [sum(pod in pods for pod in part.pods) for part in parts]
    return not parts or (
        len({pod.role for pod in pods}) == 1
        and sum(sizes) == len(pods)
        and len(set(sizes)) == 1
        and all((pod.request, pod.selector, pod.avoids) == (pods[0].request, pods[0].selector, []) for pod in pods)
        and not any(pod in seats for part in parts for pod in part.pods)
    )


def is_understood(pod_set: Json, pods: list[Pod]) -> bool:
    """Whether `kueue_limits` knows all that the pod set asks for."""
    asks, own = _asks(pod_set), [pod for pod in pods if pod.role == pod_set["name"]]
    known = _KNOWN_ASKS | (_SLICE_ASKS if _has_slices(asks, own) else set())
    return asks.keys() <= known and bool(asks or not dig(pod_set, "topologyRequest").keys() - {"podIndexLabel"})


def _asks(pod_set: Json) -> dict[str, str]:
    notes = dig(pod_set, "template", "metadata", "annotations")
    return {key.removeprefix(_ASKS): value for key, value in notes.items() if key.startswith(_ASKS)}


def _has_slices(asks: Json, pods: list[Pod]) -> bool:
    of_one_job = all(INDEX in pod.labels and "jobset.sigs.k8s.io/job-index" not in pod.labels for pod in pods)
    return of_one_job and asks.keys() >= _SLICE_ASKS


def _label_domains(world: World, levels: list[str], level: str | None) -> list[set[str]]:
    """With no level, the whole Topology is one domain."""
    domains: dict[tuple[str, ...], set[str]] = {}
    depth = levels.index(level) + 1 if level in levels else 0
    for node in world.nodes.values():
        labels = {"kubernetes.io/hostname": node.name, **node.labels}
        if labels.keys() >= set(levels):
            domains.setdefault(tuple(labels[key] for key in levels[:depth]), set()).add(node.name)
    return list(domains.values())


def _tier_domains(world: World, limit: Json) -> list[set[str]] | None:
    if limit.get("mode", "hard") != "hard" or "highestTierAllowed" not in limit:
        return None
    tiers = {name: obj["spec"]["tier"] for name, obj in world.listed(kinds.HYPER_NODE).items()}
    if limit["highestTierAllowed"] > max(tiers.values(), default=0):
        return None
    return [set(_below(world, name, ())) for name, tier in tiers.items() if tier <= limit["highestTierAllowed"]]


def _below(world: World, name: str, above: tuple[str, ...]) -> Iterator[str]:
    hyper_nodes = world.listed(kinds.HYPER_NODE)
    for member in () if name in above else dig(hyper_nodes[name], "spec", "members"):
        if member["type"] == "Node":
            yield from (node.name for node in world.nodes.values() if _selects(member, node.name, node.labels))
            continue
        for child in hyper_nodes:
            if _selects(member, child, {}):
                yield from _below(world, child, (*above, name))


def _selects(member: Json, name: str, labels: Json) -> bool:
    selector = dig(member, "selector")
    if "exactMatch" in selector:
        return bool(selector["exactMatch"]["name"] == name)
    if "regexMatch" in selector:
        try:
            return bool(re.search(selector["regexMatch"]["pattern"], name))
        except re.error:
            return False
    return bool(dig(selector, "labelMatch", "matchLabels").items() <= labels.items())
