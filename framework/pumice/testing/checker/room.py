"""Whether pods fit on nodes, found by trying every way."""

import math
from collections.abc import Iterable, Iterator, Sequence

from pumice.testing.checker.jobs import Job
from pumice.testing.checker.labels import selects, selects_node, tolerates
from pumice.testing.checker.pods import Placements, Pod, requested
from pumice.testing.checker.policy import Policy
from pumice.testing.checker.topology import TopologyLimit, limits_of
from pumice.testing.checker.world import Node, World


class Room:
    """The checker's own node filters, and a search over them. A rule that it does not know rules nothing out."""

    def __init__(self, world: World, policy: Policy) -> None:
        self._world = world
        self._policy = policy
        self._limits: dict[Job, list[TopologyLimit]] = {}

    def objection(self, pod: Pod, name: str, placements: Placements) -> str | None:
        """Why the pod cannot be on this node beside the other placed pods."""
        node = self._world.nodes.get(name)
        if node is None:
            return "there is no such node"
        if shortage := _shortage(pod, node, placements):
            return shortage
        if not self._policy.filters:
            return None
        if why := mismatch(pod, node):
            return why
        beside = _beside(pod, node, placements)
        if any(ours.clashes_with(theirs) for ours in pod.host_ports for other in beside for theirs in other.host_ports):
            return "a host port is taken"
        for other, where in placements.items():
            if (pod.anti_affinity or other.anti_affinity) and other is not pod and self._repel(pod, node, other, where):
                return f"it must keep away from {other}"
        return None

    def nominee_objection(self, pod: Pod, name: str, placements: Placements) -> str | None:
        """Why the pod may not have the node because another scheduler has nominated it for a pod of no lower priority.

        Of the placed pods, those do not count that were free to pass a nominated one.
        """
        nominees = {other: on for other, on in self._world.nominated.items() if other.priority >= pod.priority}
        if name not in nominees.values():
            return None
        lowest = min(other.priority for other in nominees)
        bound = {other: on for other, on in placements.items() if other.node or other.priority <= lowest}
        return self.objection(pod, name, bound | nominees)

    def nominees_in_the_way(self, pods: Iterable[Pod]) -> Placements:
        """The nominated pods that may count against a gang: those that any of its pods does not outrank, and those
        whose room is free, since their scheduler may be binding them."""
        world = self._world
        lowest = min((mate.priority for job in world.gangs_of(pods) for mate in job.pods), default=-math.inf)
        present = {pod: node for pod, node in (world.placements | world.leaving).items() if pod.node}
        return {
            pod: name
            for pod, name in world.nominated.items()
            if pod.priority >= lowest or (name in world.nodes and not _shortage(pod, world.nodes[name], present))
        }

    def limits(self, job: Job, pods: Iterable[Pod]) -> list[TopologyLimit]:
        """The topology limits that bear on these pods of a job."""
        if job not in self._limits:
            self._limits[job] = limits_of(self._world, job) if self._policy.topology or job.is_workload else []
        among = set(pods)
        return [limit for limit in self._limits[job] if not among.isdisjoint(limit.pods)]

    def arrangement(
        self, pods: Sequence[Pod], limits: list[TopologyLimit], placements: Placements
    ) -> Placements | None:
        """Nodes for all of these pods beside the placed ones, if there is any way."""
        return next(self.arrangements(pods, limits, placements), None)

    def arrangements(
        self, pods: Sequence[Pod], limits: list[TopologyLimit], placements: Placements
    ) -> Iterator[Placements]:
        """Every such way."""
        names, trial = sorted(self._world.nodes), placements | self.nominees_in_the_way(pods)

        def arrange(left: Sequence[Pod], first: int) -> Iterator[Placements]:
            if not left:
                yield {pod: trial[pod] for pod in pods}
                return
            pod, *rest = left
            # Pods of one shape are interchangeable, so only one order of their nodes is tried.
            same_shape_follows = bool(rest) and rest[0].shape == pod.shape
            for index in range(first, len(names)):
                trial[pod] = names[index]
                if all(limit.holds(trial) for limit in limits) and not self.objection(pod, names[index], trial):
                    yield from arrange(rest, index if same_shape_follows else 0)
                del trial[pod]

        return arrange(sorted(pods, key=lambda pod: pod.shape), 0)

    def _repel(self, one: Pod, here: Node, other: Pod, where: str) -> bool:
        """Whether the anti-affinity of either pod forbids that they are on these nodes."""
        there = self._world.nodes.get(where)
        if one.namespace != other.namespace or there is None:
            return False
        return any(
            term.topology_key in here.labels
            and here.labels[term.topology_key] == there.labels.get(term.topology_key)
            and selects(term.selector, avoided.labels)
            for avoider, avoided in ((one, other), (other, one))
            for term in avoider.anti_affinity
        )


def _beside(pod: Pod, node: Node, placements: Placements) -> list[Pod]:
    return [other for other, where in placements.items() if where == node.name and other is not pod]


def _shortage(pod: Pod, node: Node, placements: Placements) -> str | None:
    """What the node lacks for the pod."""
    beside = _beside(pod, node, placements)
    held = {**requested(beside), "pods": len(beside)}
    for resource, wanted in {**pod.request, "pods": 1}.items():
        if (total := held.get(resource, 0) + wanted) > (there := node.allocatable.get(resource, 0)):
            return f"its pods would ask for {total} {resource} of {there}"
    return None


def mismatch(pod: Pod, node: Node) -> str | None:
    """Why the pod could not be on the node even if that were empty."""
    if not pod.node_selector.items() <= node.labels.items():
        return "its labels do not match"
    if pod.node_affinity and not selects_node(pod.node_affinity.get("nodeSelectorTerms") or (), node.name, node.labels):
        return "it fails the node affinity"
    if not node.features.issuperset(pod.features):
        return "it does not declare a feature that the pod needs"
    untolerated = (taint for taint in node.taints if not tolerates(pod.tolerations, taint))
    return next((f"its taint {taint['key']} is not tolerated" for taint in untolerated), None)
