"""The plugin `network-topology-aware`: Volcano's HyperNodes, Kueue's Topology and JobSet's leaders."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Annotated
from weakref import WeakSet

import numpy as np
from msgspec import Meta, field

from pumice.api import (
    CPU,
    MEMORY,
    Arguments,
    Domain,
    FloatArray,
    InputError,
    IntArray,
    Job,
    Kind,
    Nodes,
    Object,
    Reason,
    Session,
    Task,
    followers_of,
    hookimpl,
    kinds,
)
from pumice_plugins.network_topology.choice import DomainChoice
from pumice_plugins.network_topology.hypernodes import HyperNodes
from pumice_plugins.network_topology.leaders import leader_domains, leader_groups
from pumice_plugins.network_topology.scopes import Scopes, asks_for_topology
from pumice_plugins.network_topology.tree import Level

_Weight = Annotated[float, Meta(ge=0)]


class NetworkTopology:
    """Keep a gang, and each of its subgroups or slices, within the tightest domain that holds it."""

    watches = (kinds.HYPER_NODE,)
    treats_alike = True

    class Args(Arguments):
        ignored = ("hypernode.gradient.evict.max-hypernodes",)

        weight: _Weight = 1
        cpu: _Weight = field(name="hypernode.binpack.cpu", default=1)
        memory: _Weight = field(name="hypernode.binpack.memory", default=1)
        resources: str = field(name="hypernode.binpack.resources", default="")
        resource_weights: dict[str, _Weight] = field(name="hypernode.binpack.resources.*", default_factory=dict)
        packs_others: bool = field(name="hypernode.binpack.normal-pod.enable", default=True)
        fading: _Weight = field(name="hypernode.binpack.normal-pod.fading", default=0.8)

    def __init__(self, args: Args) -> None:
        self._args = args
        named = filter(None, map(str.strip, args.resources.split(",")))
        self._weights = {CPU: args.cpu, MEMORY: args.memory} | {
            name: args.resource_weights.get(name, 1) for name in named
        }
        self._hypernodes = HyperNodes({})
        self._outdated = True
        self._scores: dict[tuple[str, ...], FloatArray] = {}
        self._warned: WeakSet[Job] = WeakSet()

    @hookimpl
    def object_changed(self, session: Session, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind is kinds.HYPER_NODE and not (old and new and _content(old) == _content(new)):
            self._outdated = True
            session.wake()

    @hookimpl
    def session_open(self, session: Session) -> None:
        self._scores.clear()
        if self._outdated:
            objects, known = session.objects(kinds.HYPER_NODE), self._hypernodes.faults
            self._hypernodes, self._outdated = HyperNodes(objects), False
            for name, fault in self._hypernodes.faults.items():
                if fault != known.get(name):
                    session.warn(objects[name], "Invalid", fault)

    @hookimpl
    def task_groups(self, session: Session, job: Job, tasks: Sequence[Task]) -> Sequence[Sequence[Task]] | None:
        if not (job.subgroups or job.workload) or len(tasks) < 2:
            return None
        if not asks_for_topology(job):
            return leader_groups(job, tasks)
        parts = Scopes(job, tasks, session.nodes, self._hypernodes).parts()
        # The tightest limits choose first. Equal ones keep their order, which slices without indexes rely on.
        return [parts[scope] for scope in sorted(parts, key=lambda s: s.limit.last if s and s.limit else np.inf)]

    @hookimpl
    def task_domains(
        self, session: Session, job: Job, tasks: Sequence[Task], depth: int, slots: Callable[[], IntArray]
    ) -> Iterable[Sequence[Domain]] | Reason | None:
        if not asks_for_topology(job):
            if len(tasks) == 1 and (followers := followers_of(job, tasks[0])):
                label, count = followers
                return leader_domains(label, 1 + count, session.nodes, slots())
            return None
        if not (job.workload or self._hypernodes.exist):
            self._warn_once(session, job, tasks[0])
            return None
        nodes = session.nodes
        try:
            scopes = Scopes(job, tasks, nodes, self._hypernodes)
        except InputError as error:
            return Reason(str(error), "UnknownTopology", permanent=True)
        limits = {at: scope.limit for at, scope in enumerate(scopes.shared) if scope.limit and at >= depth}
        if not limits:
            return None
        fullness = partial(self._fullness, nodes, task=tasks[0])
        return DomainChoice(scopes, limits, slots(), fullness, grows=not depth).answer()

    @hookimpl
    def score_nodes(self, session: Session, task: Task, nodes: Nodes) -> FloatArray | None:
        """Pack pods into the fullest HyperNodes, so that the others stay whole. One answer serves a whole gang."""
        if not (self._hypernodes.exist and self._args.packs_others):
            return None
        if (resources := tuple(task.request)) not in self._scores:
            levels = self._hypernodes.tree(nodes).levels[:-1]
            weights = [self._args.fading**index for index in range(len(levels))]
            scores = np.zeros(len(nodes))
            for level, weight in zip(levels, weights, strict=True):
                scores += (weight * self._fullness(nodes, level, task))[level.numbers]
            self._scores[resources] = scores * (100 * self._args.weight / sum(weights))
        return self._scores[resources]

    @hookimpl
    def tasks_placed(self) -> None:
        self._scores.clear()

    def _fullness(self, nodes: Nodes, level: Level, task: Task) -> FloatArray:
        """For each domain, the weighted mean of its used fractions of what the task asks for."""
        weights = {name: weight for name, weight in self._weights.items() if weight and name in task.request}
        fullness = np.zeros(len(level.names))
        for name, weight in weights.items():
            size = np.bincount(level.numbers, nodes.allocatable(name), len(fullness))
            fullness += weight * np.bincount(level.numbers, nodes.used(name), len(fullness)) / np.maximum(size, 1)
        fullness[0] = sum(weights.values())  # a node outside all domains spoils none
        return fullness / (fullness[0] or 1)

    def _warn_once(self, session: Session, job: Job, task: Task) -> None:
        if job not in self._warned and task.pod:
            self._warned.add(job)
            session.warn(task.pod, "NoTopology", "networkTopology has no effect, as the cluster has no HyperNodes")


class WorkloadTopology:
    """What a conf without `network-topology-aware` gets in its place: Kueue's Topology holds under any conf."""

    treats_alike = True

    def __init__(self) -> None:
        self._plugin = NetworkTopology(NetworkTopology.Args())

    @hookimpl
    def task_groups(self, session: Session, job: Job, tasks: Sequence[Task]) -> Sequence[Sequence[Task]] | None:
        return self._plugin.task_groups(session, job, tasks) if job.workload else None

    @hookimpl
    def task_domains(
        self, session: Session, job: Job, tasks: Sequence[Task], depth: int, slots: Callable[[], IntArray]
    ) -> Iterable[Sequence[Domain]] | Reason | None:
        return self._plugin.task_domains(session, job, tasks, depth, slots) if job.workload else None


def _content(hypernode: Object) -> tuple[object, object]:
    """The parts of a HyperNode object on which the tree depends."""
    return hypernode.get("spec"), hypernode["metadata"].get("labels")
