"""What each queue asks for, without the pods that could never start."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter

import numpy as np

from pumice.api import PODS, BoolArray, Job, NodeRules, Nodes, Queue, Resources, Session, Task, total_of
from pumice_plugins.matching.nodes import cordoned, partition, unselected, untolerated

_needs = attrgetter("request", "node_rules")


def by_needs(tasks: Iterable[Task]) -> list[list[Task]]:
    """The tasks, grouped by their request and their rules for nodes."""
    groups: dict[tuple[Resources, NodeRules], list[Task]] = {}
    for needs, alike in groupby(tasks, _needs):  # Comparing requests is cheaper than hashing them.
        groups.setdefault(needs, []).extend(alike)
    return list(groups.values())


def open_to(nodes: Nodes, rules: NodeRules) -> BoolArray:
    """The nodes that a pod's selector, node affinity and tolerations allow."""
    allowed, tainted = nodes.usable, untolerated(nodes, rules.tolerations).values()
    for ruled_out in (unselected(nodes, rules), cordoned(nodes, rules.tolerations), *tainted):
        if ruled_out is not None:
            allowed = allowed & ~ruled_out
    return allowed


class Demand:
    """A queue's demand is what its pods hold or ask for, less the pods for which even empty nodes have no room.

    Such pods would get a share that nobody can use, and so lower the shares of the other queues. Only the jobs that
    have changed are looked at, until a node is edited.
    """

    def __init__(self) -> None:
        self._hopeless: dict[Queue, Counter[str]] = {}
        self._hopeless_of_job: dict[Job, tuple[Queue, Resources]] = {}
        self._sizes: dict[NodeRules, list[tuple[dict[str, int], int]]] = {}
        """For each set of rules, the distinct `allocatable` of the nodes that it allows, and how many have it."""
        self._node_version: int | None = None
        self._recounted: set[Queue] = set()
        """The queues of the jobs that were looked at since the last `update`."""

    def update(self, session: Session) -> set[Queue]:
        """Call this when a cycle begins. Returns the queues whose demand may have changed."""
        nodes = session.nodes
        changed = [job for jobs in session.demand_changed.values() for job in jobs]
        if nodes.version != self._node_version:
            self._node_version, self._sizes = nodes.version, {}
            changed += session.jobs.values()
        for job in dict.fromkeys(changed):
            self.recount(job, nodes)
        recounted, self._recounted = self._recounted, set()
        return recounted.union(session.demand_changed)

    def recount(self, job: Job, nodes: Nodes) -> None:
        self._recounted.add(job.queue)
        if counted := self._hopeless_of_job.pop(job, None):
            queue, request = counted
            self._hopeless[queue] -= Counter(request)
            if not self._hopeless[queue]:
                del self._hopeless[queue]
        hopeless = self._hopeless_tasks(job, nodes) if job.pending else ()
        if hopeless and (request := total_of(task.request for task in hopeless)):
            self._hopeless_of_job[job] = job.queue, request
            self._hopeless.setdefault(job.queue, Counter()).update(request)

    def has_hopeless_pods(self, queue: Queue) -> bool:
        return queue in self._hopeless

    def of(self, queue: Queue) -> Resources:
        requested, hopeless = queue.own("requested"), self._hopeless.get(queue)
        return {name: amount - hopeless[name] for name, amount in requested.items()} if hopeless else dict(requested)

    def _hopeless_tasks(self, job: Job, nodes: Nodes) -> Sequence[Task]:
        """The pods that fit no node; all that wait, if the job cannot reach its minimum with those that fit."""
        if len(job.pending) == 1:
            return () if self._room_for(lone := list(job.pending), nodes) else lone
        hopeless: list[Task] = []
        fitting: list[Task] = []
        for alike in by_needs(job.pending):
            room = self._room_for(alike, nodes)
            fitting += alike[:room]
            hopeless += () if room else alike
        if len(fitting) < len(job.pending) and job.members + len(fitting) < job.min_member:
            return list(job.pending)
        return hopeless

    def _room_for(self, alike: list[Task], nodes: Nodes) -> int:
        """How many of these equal tasks the nodes could hold if they were empty."""
        request, room = alike[0].request.items(), 0
        for size, count in self._node_sizes(alike[0].node_rules, nodes):
            room += count * min([size.get(PODS, 0)] + [size.get(name, 0) // amount for name, amount in request])
            if room >= len(alike):
                return len(alike)
        return room

    def _node_sizes(self, rules: NodeRules, nodes: Nodes) -> list[tuple[dict[str, int], int]]:
        if rules not in self._sizes:
            sizes = partition(nodes, "allocatable", lambda node: tuple(node.allocatable.items()))
            counts = np.bincount(sizes.codes[open_to(nodes, rules)], minlength=len(sizes.values)).tolist()
            found = [(dict(size), count) for size, count in zip(sizes.values, counts, strict=True) if count]
            # Nodes with more kinds of resource suit more pods, so a search ends sooner.
            self._sizes[rules] = sorted(found, key=lambda entry: -len(entry[0]))
        return self._sizes[rules]
