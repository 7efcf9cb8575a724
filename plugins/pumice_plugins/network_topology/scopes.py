"""The topology requests of Volcano and of Kueue, in one form.

A *scope* is a set of a job's tasks that are to stay close, and each task lies in a chain of ever smaller ones:
job and subgroup for Volcano; job, pod set and slice for Kueue.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from pumice.api import InputError, IntArray, Job, NetworkLimit, Nodes, Task, TaskState
from pumice.api.kueue import TopologyRequest, TopologySlices
from pumice_plugins.network_topology.hypernodes import HyperNodes
from pumice_plugins.network_topology.tree import Tree, label_tree

_INDEX_LABELS = (
    "batch.kubernetes.io/job-completion-index",
    "training.kubeflow.org/replica-index",
    "kueue.x-k8s.io/pod-group-pod-index",
    "apps.kubernetes.io/pod-index",
)
_JOB_INDEX = "jobset.sigs.k8s.io/job-index"


class Limit(NamedTuple):
    """How far a scope may spread: the tree's levels from `first` to `last` are tried in turn."""

    tree: Tree
    first: int
    last: int
    fills_gaps: bool = False
    """Closeness does not matter, so the domains with the least room are used first."""


class Scope(NamedTuple):
    """A set of a job's tasks that are to stay close. `key` tells it from the job's other scopes."""

    key: Hashable
    limit: Limit | None = None


Chain = tuple[Scope, ...]
"""The scopes that one task lies in, the whole job first."""
_WHOLE_JOB = Scope("job")
_Numbers = tuple[int, ...]
"""The number of a task's slice in each layer of slices."""


def asks_for_topology(job: Job) -> bool:
    if job.workload:
        return any(job.workload.topology(pod_set.name) for pod_set in job.workload.pod_sets)
    return job.network is not None or (bool(job.subgroups) and any(policy.network for policy in job.subgroups))


def rows_of(tasks: Sequence[Task]) -> IntArray:
    return np.array([task.node.row for task in tasks if task.node and task.node.exists], np.int64)


class Scopes:
    """The scopes of one job at this moment, for placing `tasks`. Raises InputError for an unknown tier or level."""

    def __init__(self, job: Job, tasks: Sequence[Task], nodes: Nodes, hypernodes: HyperNodes) -> None:
        self._job, self._placing, self._nodes, self._hypernodes = job, tasks, nodes, hypernodes
        self._chains: dict[Hashable, Chain] = {}
        pod_sets = job.workload.pod_sets if job.workload else ()
        self._requests = {each.name: job.workload.topology(each.name) for each in pod_sets if job.workload}
        self._slices: dict[str, dict[Task, _Numbers]] = {}
        self.chains = [self.chain(task) for task in tasks]
        distinct = list({id(chain): chain for chain in self.chains}.values())
        self.shared = distinct[0]
        """The scopes that hold all of `tasks`."""
        for chain in distinct:
            while chain[: len(self.shared)] != self.shared:
                self.shared = self.shared[:-1]

    def chain(self, task: Task) -> Chain:
        if not self._job.workload:
            return self._chains.get(task.subgroup) or self._chains.setdefault(task.subgroup, self._volcano_chain(task))
        request = self._requests.get(task.role)
        key = task.role, self._slice(task, request)
        return self._chains.get(key) or self._chains.setdefault(key, self._kueue_chain(request, *key))

    def parts(self) -> dict[Scope | None, list[Task]]:
        """The tasks being placed, grouped by the first scope that they do not all share."""
        depth, parts = len(self.shared), dict[Scope | None, list[Task]]()
        for task, chain in zip(self._placing, self.chains, strict=True):
            parts.setdefault(chain[depth] if len(chain) > depth else None, []).append(task)
        return parts

    def placed(self, depth: int) -> IntArray:
        """The rows of the nodes on which the shared scope at this depth has tasks already."""
        job, subgroup = self._job, self._placing[0].subgroup
        if not job.seated or (depth and subgroup and not job.members_by.get(subgroup)):
            return rows_of(())
        return rows_of(self._within(depth, [task for task in job.tasks.values() if task.state.stays]))

    def waiting(self, depth: int) -> int:
        """How many pending tasks the shared scope at this depth has."""
        return len(self._within(depth, list(self._job.pending)))

    def _within(self, depth: int, tasks: list[Task]) -> list[Task]:
        scopes = self.shared[: depth + 1]
        return [task for task in tasks if self.chain(task)[: depth + 1] == scopes] if depth else tasks

    def _volcano_chain(self, task: Task) -> Chain:
        job = Scope("job", self._tier_limit(self._job.network))
        policies = (policy for policy in self._job.subgroups if task.subgroup and policy.name == task.subgroup[0])
        limit = self._tier_limit(next((policy.network for policy in policies), None))
        return (job, Scope(task.subgroup, limit)) if limit else (job,)

    def _tier_limit(self, network: NetworkLimit | None) -> Limit | None:
        if network is None or not self._hypernodes.exist:
            return None
        widest = self._hypernodes.widest(network)
        if widest < 0:
            raise InputError(f"no HyperNode is of tier {network.highest_tier} or lower")
        return Limit(self._hypernodes.tree(self._nodes), 0, widest)

    def _kueue_chain(self, request: TopologyRequest | None, role: str, numbers: _Numbers) -> Chain:
        if not request:
            return (_WHOLE_JOB,)
        tree = label_tree(self._nodes, request.levels)
        named = request.required or request.preferred
        first = _level(request, named) if named else 0
        pod_set = Limit(tree, first, first if request.required else tree.top, fills_gaps=not named)
        levels = [_level(request, each.level) for each in request.slices]
        slices = (Scope((role, numbers[: at + 1]), Limit(tree, level, level)) for at, level in enumerate(levels))
        return _WHOLE_JOB, Scope(("group", request.group) if request.group else role, pod_set), *slices

    def _slice(self, task: Task, request: TopologyRequest | None) -> _Numbers:
        if not (request and request.slice_size):
            return ()
        if task.role not in self._slices:
            live = (each for each in self._job.tasks.values() if each.state is not TaskState.FAILED)
            same_role = [each for each in live if each.role == task.role]
            if not (found := _slices_by_index(same_role, request.slices)):
                placed = [each for each in same_role if each.state.stays and each.node]
                new = [each for each in self._placing if each.role == task.role]
                found = self._slices_by_domain(placed, new, request, request.slices)
            self._slices[task.role] = found
        return self._slices[task.role].get(task) or (-1,) * len(request.slices)

    def _slices_by_domain(
        self, placed: list[Task], new: list[Task], request: TopologyRequest, layers: Sequence[TopologySlices]
    ) -> dict[Task, _Numbers]:
        """The slices of pods that have no index. New pods fill slices that have lost a pod, then form new ones."""
        if not layers:
            return dict.fromkeys((*placed, *new), ())
        size, levels = layers[0].size, label_tree(self._nodes, request.levels).levels
        columns = [levels[_level(request, each.level)].numbers for each in layers]
        domains = {task: [int(column[task.node.row]) for column in columns] for task in placed if task.node}
        by_domain: dict[int, list[Task]] = {}
        for task in sorted(domains, key=domains.__getitem__):
            by_domain.setdefault(domains[task][0], []).append(task)
        slices = [tasks[at : at + size] for tasks in by_domain.values() for at in range(0, len(tasks), size)]
        found: dict[Task, _Numbers] = {}
        number = taken = 0
        while number < len(slices) or taken < len(new):
            members = slices[number] if number < len(slices) else []
            added = new[taken : taken + size - len(members)]
            inner = self._slices_by_domain(members, added, request, layers[1:])
            found |= {task: (number, *numbers) for task, numbers in inner.items()}
            number, taken = number + 1, taken + len(added)
        return found


def _level(request: TopologyRequest, label: str) -> int:
    if label not in request.levels:
        raise InputError(f"the Topology {request.name!r} has no level {label!r}")
    return request.levels[::-1].index(label)


def _slices_by_index(tasks: list[Task], layers: Sequence[TopologySlices]) -> dict[Task, _Numbers] | None:
    """The slices of each pod, with neighbouring indexes together; None unless every pod has an index."""
    label = next((label for label in _INDEX_LABELS if label in tasks[0].labels), "")
    texts = [(task.labels.get(_JOB_INDEX, "0"), task.labels.get(label, "")) for task in tasks]
    if not all(outer.isdecimal() and inner.isdecimal() for outer, inner in texts):
        return None
    stride = 1 + max(int(inner) for _, inner in texts)
    ranks = (int(outer) * stride + int(inner) for outer, inner in texts)
    return {task: tuple(rank // each.size for each in layers) for task, rank in zip(tasks, ranks, strict=True)}
