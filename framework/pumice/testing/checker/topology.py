"""Which of a gang's pods must stay together, and where they may."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pumice.manifests import kinds
from pumice.testing.checker.amounts import Json, dig
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.pods import Placements, Pod
from pumice.testing.checker.world import World

INDEX = "batch.kubernetes.io/job-completion-index"
_PREFIX = "kueue.x-k8s.io/podset-"
_KNOWN_OPTIONS = {"required-topology", "preferred-topology", "unconstrained-topology"}
_SLICE_OPTIONS = {"slice-required-topology", "slice-size"}


class TopologyLimit(NamedTuple):
    """Pods that must stay together: those that are placed must all be within one domain, a set of node names."""

    pods: list[Pod]
    domains: list[set[str]]

    def holds(self, placements: Placements) -> bool:
        used = {placements[pod] for pod in self.pods if pod in placements}
        return not used or any(used <= domain for domain in self.domains)


def limits_of(world: World, job: Job) -> list[TopologyLimit]:
    """The hard limits of a gang and of its subgroups, pod sets or slices."""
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
    return [TopologyLimit(pods, domains) for domains, pods in asked if domains is not None]


def kueue_limits(world: World, pod_set: Json, flavors: Iterable[str], pods: list[Pod]) -> Iterator[TopologyLimit]:
    """The limits of one pod set of a Workload, in the topologies of these flavors."""
    options, own = _options(pod_set), [pod for pod in pods if pod.role == pod_set["name"]]
    for flavor in set(flavors):
        if levels := _levels(world, flavor):
            yield TopologyLimit(own, _label_domains(world, levels, options.get("required-topology")))
            if _has_slices(options, own):
                domains, size = (
                    _label_domains(world, levels, options["slice-required-topology"]),
                    int(options["slice-size"]),
                )
                for number in {int(pod.labels[INDEX]) // size for pod in own}:
                    yield TopologyLimit([pod for pod in own if int(pod.labels[INDEX]) // size == number], domains)


def is_understood(pod_set: Json, pods: list[Pod]) -> bool:
    """Whether `kueue_limits` knows the whole topology request of the pod set."""
    options, own = _options(pod_set), [pod for pod in pods if pod.role == pod_set["name"]]
    known = _KNOWN_OPTIONS | (_SLICE_OPTIONS if _has_slices(options, own) else set())
    modes = options.keys() & _KNOWN_OPTIONS
    return (
        len(modes) < 2
        and options.keys() <= known
        and bool(options or not dig(pod_set, "topologyRequest").keys() - {"podIndexLabel"})
    )


def has_requested_levels(world: World, pod_set: Json, flavor: str) -> bool:
    """Whether the flavor's Topology has every level that the pod set names."""
    named = ("required-topology", "preferred-topology", "slice-required-topology")
    return all(level in _levels(world, flavor) for key, level in _options(pod_set).items() if key in named)


def _levels(world: World, flavor: str) -> list[str]:
    name = dig(world.listed(kinds.RESOURCE_FLAVOR).get(flavor), "spec").get("topologyName", "")
    return [each["nodeLabel"] for each in dig(world.listed(kinds.TOPOLOGY).get(name), "spec", "levels")]


def _options(pod_set: Json) -> dict[str, str]:
    """The topology annotations of a pod set, without their prefix."""
    annotations = dig(pod_set, "template", "metadata", "annotations")
    return {key.removeprefix(_PREFIX): value for key, value in annotations.items() if key.startswith(_PREFIX)}


def _has_slices(options: Json, pods: list[Pod]) -> bool:
    of_one_job = all(INDEX in pod.labels and "jobset.sigs.k8s.io/job-index" not in pod.labels for pod in pods)
    return of_one_job and options.keys() >= _SLICE_OPTIONS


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
    """The nodes of each HyperNode that a `networkTopology` allows; None if it sets no hard limit."""
    if limit.get("mode", "hard") != "hard" or "highestTierAllowed" not in limit:
        return None
    tiers = {name: obj["spec"]["tier"] for name, obj in world.listed(kinds.HYPER_NODE).items()}
    if limit["highestTierAllowed"] > max(tiers.values(), default=0):
        return None
    return [set(_nodes_below(world, name, ())) for name, tier in tiers.items() if tier <= limit["highestTierAllowed"]]


def _nodes_below(world: World, name: str, above: tuple[str, ...]) -> Iterator[str]:
    hyper_nodes = world.listed(kinds.HYPER_NODE)
    for member in () if name in above else dig(hyper_nodes[name], "spec", "members"):
        if member["type"] == "Node":
            yield from (node.name for node in world.nodes.values() if _selects(member, node.name, node.labels))
            continue
        for child in hyper_nodes:
            if _selects(member, child, {}):
                yield from _nodes_below(world, child, (*above, name))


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
