"""Holds the room of a `topologyAssignment` for the pods that are not on their nodes yet.

Another scheduler binds those pods, so nothing else would keep Pumice from giving their room away. The holds follow from
the assignment and the pods alone, so a restart keeps them.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.node import BoolArray, Node
from pumice.model.resources import PODS, total_of
from pumice.model.rules import NodeRules
from pumice.model.selectors import CORDON
from pumice.model.task import Task
from pumice.model.topology_assignment import HOSTNAME, Place, place_of

_MOST_RULES = 256


def _suits(node: Node, rules: NodeRules) -> bool:
    taints = (*node.taints, CORDON) if node.unschedulable else node.taints
    tolerated = all(each.effect == "PreferNoSchedule" or each.tolerated_by(rules.tolerations) for each in taints)
    return node.exists and tolerated and rules.selects(node.name, node.labels)


def room_for(pod: Task, node: Node, is_spared: Callable[[Task], bool]) -> int:
    """How many such pods a node could take if some of its tasks had gone."""
    spared = [task for task in node.tasks_on_node if task.state.stays and is_spared(task)]
    freed = {**total_of(task.request for task in spared), PODS: len(spared)}
    request = {**pod.request, PODS: 1}
    return max(0, min((node.free(name) + freed.get(name, 0)) // amount for name, amount in request.items() if amount))


class AssignmentHolds:
    """Keeps one reserved task (`task.reserved`) in the model for each vacant place. They are listed in the ledger."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._held = cluster.ledger.assignment_holds
        self._nodes: dict[tuple[str, ...], dict[Place, list[Node]]] = {}
        self._allowed: dict[NodeRules, BoolArray] = {}
        self._nodes_at = -1

    def _forget_outdated(self) -> None:
        if self._nodes_at != self._cluster.nodes.spec_clock or len(self._allowed) > _MOST_RULES:
            self._nodes_at, self._nodes, self._allowed = self._cluster.nodes.spec_clock, {}, {}

    def nodes_of(self, levels: tuple[str, ...], place: Place) -> list[Node]:
        self._forget_outdated()
        if levels not in self._nodes:
            by_place = self._nodes[levels] = {}
            for node in self._cluster.nodes.existing():
                by_place.setdefault(place_of(node, levels), []).append(node)
        return self._nodes[levels].get(place, [])

    def allowed(self, pod: Task) -> BoolArray:
        """The nodes to which any scheduler would bind the pod if they had room, whatever plugins the conf has."""
        self._forget_outdated()
        if (rules := pod.node_rules) not in self._allowed:
            self._allowed[rules] = np.array([_suits(node, rules) for node in self._cluster.nodes.rows], np.bool_)
        return self._allowed[rules]

    def usable(self, levels: tuple[str, ...], place: Place, pod: Task) -> list[Node]:
        """The `allowed` nodes of a place. If there is none, the place has failed."""
        return [node for node in self.nodes_of(levels, place) if _suits(node, pod.node_rules)]

    def room(self, job: Job, pod: Task, levels: tuple[str, ...], places: set[Place]) -> dict[Place, int]:
        """How many such pods of a job each place could take, in its free room and in what is held there for the job."""
        is_own = set(self._held.get(job, ())).__contains__
        return {each: sum(room_for(pod, node, is_own) for node in self.usable(levels, each, pod)) for each in places}

    def hold(self, job: Job, pod: Task, levels: tuple[str, ...], vacant: Counter[Place]) -> None:
        """Hold these places, and no others, for the pod set of which `pod` is a sample."""
        kept: list[Task] = []
        lacking = vacant.copy()
        dropped = []
        for task in self._held.get(job, ()):
            if task.role == pod.role:
                # In a domain of several nodes, a pod may have come to another node than its stand-in.
                place = place_of(task.node, levels) if task.node else ()
                if lacking[place] <= 0 or self.nodes_of(levels, place) != [task.node]:
                    dropped.append(task)
                    continue
                lacking[place] -= 1
            kept.append(task)
        self._cluster.ledger.set_assignment_holds(job, kept)
        before = Counter(task.node for task in dropped)
        for task in dropped:
            self._cluster.remove_task(task)
        for place, count in (+lacking).items():
            for node in self._first_fit(self.usable(levels, place, pod), pod, count):
                [task] = pod.reserved_copies([node], next(self._cluster.ledger.serials))
                kept.append(task)
                self._cluster.add_task(task)
                before[node] -= 1
        self._note_freed(+before)
        self._cluster.ledger.set_assignment_holds(job, kept)

    def crowded_out(self) -> list[Job]:
        """The jobs that hold room in a domain of several nodes, on a node to which another pod has come meanwhile."""
        return [
            job
            for job, tasks in self._held.items()
            if job.workload
            and (held := job.workload.reservation)
            and any(HOSTNAME not in each.levels for each in held.topology.values())
            and any(task.node and task.node.free(name) < 0 for task in tasks for name in (*task.request, PODS))
        ]

    def release(self, is_over: Callable[[Job], bool]) -> None:
        """Give back all that is held for the jobs which no longer need it."""
        for job in list(filter(is_over, self._held)):
            tasks = self._held[job]
            self._cluster.ledger.set_assignment_holds(job, ())
            for task in tasks:
                self._cluster.remove_task(task)
            self._note_freed(Counter(task.node for task in tasks))

    def _note_freed(self, nodes: Mapping[Node | None, int]) -> None:
        for node in filter(None, nodes):
            self._cluster.note_freed(node)
            self._cluster.nodes.release(node)

    @staticmethod
    def _first_fit(nodes: list[Node], pod: Task, count: int) -> Iterator[Node]:
        """A node for each of so many pods, which the caller counts there at once. The last node may overflow."""
        request, at = {**pod.request, PODS: 1}, 0
        for _ in range(count if nodes else 0):
            while at + 1 < len(nodes) and any(nodes[at].free(name) < amount for name, amount in request.items()):
                at += 1
            yield nodes[at]
