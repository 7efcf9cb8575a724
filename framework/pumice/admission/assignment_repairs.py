"""Replaces the failed nodes of a `topologyAssignment`."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pumice.admission.assigned_pod_sets import (
    AssignedPodSet,
    sample_pod,
)
from pumice.admission.assignment_holds import AssignmentHolds
from pumice.admission.stand_ins import Arrival, StandIns
from pumice.eviction.evictor import Evictor
from pumice.model.arrays import Nodes
from pumice.model.cluster import Cluster
from pumice.model.node import BoolArray, Node
from pumice.model.records import LET_GO, NODE_FAILURES
from pumice.model.topology_assignment import HOSTNAME, TopologyAssignment, place_of
from pumice.session.eviction_terms import Cause


class AssignmentRepairs:
    """Finds other places for the ranks of failed ones, and evicts a Workload for which there are none."""

    def __init__(self, cluster: Cluster, stand_ins: StandIns, holds: AssignmentHolds, evictor: Evictor) -> None:
        self._cluster = cluster
        self._stand_ins = stand_ins
        self._held = holds
        self._evictor = evictor

    def repair(self, arrival: Arrival, pod_sets: list[AssignedPodSet]) -> dict[str, TopologyAssignment]:
        """Move the ranks of failed places to other nodes, slice by slice; failing that, evict the Workload.

        Returns the assignments that have changed.
        """
        job = arrival.job
        for each in pod_sets:
            size = each.request.slices[-1].size if each.request.slices else len(each.places)
            while each.failed:
                number = min(each.failed) // size
                ranks = sorted(rank for rank in each.failed if rank // size == number)
                nodes = self._replacements(arrival, each, ranks, pod_sets)
                if not nodes and (unwanted := each.unwanted.intersection(ranks)):
                    each.failed.difference_update(unwanted)
                    each.spare.update(unwanted)
                    each.vacant[:] = (rank for rank in each.vacant if rank not in unwanted)
                    continue
                if not nodes:
                    message = (
                        f"{'/'.join(each.places[ranks[0]])} has failed, and its topology has no other room for its pods"
                    )
                    self._evictor.evict_workload(job, NODE_FAILURES, Cause(LET_GO, message))
                    self._held.release(lambda other: other is job)
                    return {}
                for rank, node in zip(ranks, nodes, strict=True):
                    each.places[rank] = place_of(node, each.levels)
                each.failed.difference_update(ranks)
                self._held.hold(job, each.pod, each.levels, Counter(each.places[rank] for rank in each.vacant))
        repaired = {each.pod.role: TopologyAssignment(each.levels, tuple(each.places)) for each in pod_sets}
        return {name: each for name, each in repaired.items() if each != arrival.quota.topology[name]}

    def _replacements(
        self, arrival: Arrival, pod_set: AssignedPodSet, ranks: list[int], pod_sets: list[AssignedPodSet]
    ) -> list[Node] | None:
        """Nodes for these ranks of one slice, as near as possible to the pods that they belong with."""
        levels = pod_set.request.levels
        anchor, depth = self._anchor(pod_set, ranks[0], pod_sets)
        with self._stand_ins:
            for deepest in range(len(levels) if anchor else 0, depth - 1, -1):
                tasks = [sample_pod(self._cluster, arrival, pod_set.pod.role, [], rank) for rank in ranks]
                for task in tasks:
                    task.join_pod_set(task.role, pod_set.pod.node_rules)
                within = self._around(anchor, levels[:deepest]) & self._held.allowed(pod_set.pod)
                if nodes := self._stand_ins.nodes_for(arrival, tasks, (), within):
                    return nodes
        return None

    def _anchor(self, pod_set: AssignedPodSet, rank: int, pod_sets: list[AssignedPodSet]) -> tuple[Node | None, int]:
        """A node of the tightest slice, set or group that a rank is in, and how many levels it must share with it."""
        request = pod_set.request
        group = [each for each in pod_sets if request.group and each.request.group == request.group]
        scopes = [(pod_set, rank - rank % each.size, each.size, each.level) for each in reversed(request.slices)]
        scopes += [(each, 0, len(each.places), request.required) for each in (pod_set, *group)]
        for scope, first, size, level in scopes:
            for other in range(first, min(first + size, len(scope.places))):
                if other not in scope.failed and (nodes := self._held.nodes_of(scope.levels, scope.places[other])):
                    return nodes[0], request.levels.index(level) + 1 if level in request.levels else 0
        return None, 0

    def _around(self, anchor: Node | None, labels: Sequence[str]) -> BoolArray:
        """The nodes that agree with `anchor` in these labels."""
        table = self._cluster.nodes
        within = table.usable.copy()
        for label in labels if anchor else ():
            domains = np.arange(len(table)) if label == HOSTNAME else Nodes(table).domains(label)
            within &= domains == domains[anchor.row if anchor else 0]
        return within
