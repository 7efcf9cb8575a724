"""`binpack`'s score where pods share GPUs: a pod goes where it strands the least GPU.

GPU is stranded if it is free but the pods to come cannot use it. A placement's cost, in GPUs, adds three kinds:

1. The sliver that the pod leaves of the fullest GPU that holds it.
2. The growth of the free GPU for which the node lacks the CPU or memory that pods bring along.
3. What the pod takes from the pods that accept only some nodes, such as those with one model of GPU.

The pods to come are taken to be like those in the cluster, running or waiting. So nothing has to be configured or
stored, and the estimate follows the workload.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import compress
from typing import NamedTuple

import numpy as np

from pumice.api import CPU, GPU_MILLI, MEMORY, FloatArray, NodeRules, Nodes, Resources, Session, Task, total_of
from pumice_plugins.matching.gpu_shares import WHOLE, GpuShare, room_on, share_of
from pumice_plugins.matching.nodes import unselected

_TIE_BREAKER = 0.01
"""The cost of each GPU that is free on a node, so that of equals the fullest is taken and the others stay whole."""
_LEAST_COST, _MOST_COST = -1, 2
"""The bounds of the cost for each GPU that a pod asks for. They leave other scores their say."""
_RULES_KEPT = 64
_PODS_PER_CYCLE = 10
"""How many pods are read for the estimate in the average cycle."""
_DRIFT = 0.05
"""The least change of the estimate that is worth scoring all nodes again."""


class Demand(NamedTuple):
    """What the pods with GPUs ask for, for each thousandth of a GPU."""

    companions: dict[str, float]
    """CPU and memory."""
    confined: dict[NodeRules, float]
    """The part that is asked for under each of the commonest rules which select nodes."""

    @classmethod
    def of(cls, tasks: Iterable[Task]) -> "Demand":
        users = [task for task in tasks if task.state.wanted and GPU_MILLI in task.request]
        total, confined = total_of(task.request for task in users), Counter[NodeRules]()
        for task in users:
            if task.node_rules.required is not None or task.node_rules.selector.requirements:
                confined[task.node_rules] += task.request[GPU_MILLI]
        milli = total.get(GPU_MILLI) or 1
        return cls(
            {name: total[name] / milli for name in (CPU, MEMORY) if total.get(name)},
            {rules: amount / milli for rules, amount in confined.most_common(_RULES_KEPT)},
        )

    def is_near(self, other: "Demand") -> bool:
        own, others = self.companions, other.companions
        if own.keys() != others.keys() or any(abs(own[name] / others[name] - 1) > _DRIFT for name in own):
            return False
        every = self.confined | other.confined
        return sum(abs(self.confined.get(rules, 0) - other.confined.get(rules, 0)) for rules in every) <= _DRIFT


class Packing:
    """Estimates the demand, and scores nodes by it."""

    def __init__(self) -> None:
        self._demand = Demand({}, {})
        self._pods_read = 0
        self._cycles_since = 0

    def learn(self, session: Session) -> None:
        """Call this from `session_open`. It reads the pods from time to time, and if a tenth have come or gone."""
        pods, self._cycles_since = len(session.tasks), self._cycles_since + 1
        if abs(pods - self._pods_read) * 10 < self._pods_read and self._cycles_since * _PODS_PER_CYCLE < pods:
            return
        demand, self._pods_read, self._cycles_since = Demand.of(session.tasks.values()), pods, 0
        if demand.companions and not demand.is_near(self._demand):
            self._demand = demand
            session.refresh()

    def scores(self, task: Task, nodes: Nodes) -> FloatArray:
        """Minus the cost in GPUs; for a pod with several GPUs, that of each."""
        request, share = task.request, share_of(task) if GPU_MILLI in task.request else None
        cost = self._stranded(nodes, request) - self._stranded(nodes, {})
        if share:
            cost += _slivers(nodes, share) + nodes.pick(nodes.derived("scarcity", self._scarcity)) * request[GPU_MILLI]
            cost = cost / share.gpus + _TIE_BREAKER * nodes.free(GPU_MILLI)
        scores: FloatArray = -np.clip(cost / WHOLE, _LEAST_COST, _MOST_COST)
        return scores

    def _stranded(self, nodes: Nodes, request: Resources) -> FloatArray:
        """The free GPU that the average pod could not use for lack of CPU or memory, once `request` is taken."""
        usable = free = (nodes.free(GPU_MILLI) - request.get(GPU_MILLI, 0)).astype(float)
        for name, amount in self._demand.companions.items():
            usable = np.minimum(usable, np.maximum(nodes.free(name) - request.get(name, 0), 0) / amount)
        stranded: FloatArray = free - usable
        return stranded

    def _scarcity(self, nodes: Nodes) -> FloatArray:
        """The part of each node's GPUs that confined pods would want, if all pods together wanted all GPUs."""
        sizes, scarcity = nodes.allocatable(GPU_MILLI).astype(float), np.zeros(len(nodes))
        for rules, part in self._demand.confined.items():
            if (outside := unselected(nodes, rules)) is not None and (accepted := sizes[~outside].sum()):
                scarcity[~outside] += part * sizes.sum() / accepted
        return scarcity


def _slivers(nodes: Nodes, share: GpuShare) -> FloatArray:
    """What the share would leave of the fullest GPUs that hold it, on each node where it fits."""
    slivers = np.full(len(nodes), float(share.gpus * (WHOLE - share.each)))
    if share.each < WHOLE:
        begun = (nodes.used(GPU_MILLI) > 0) & (nodes.free(GPU_MILLI) >= share.each)
        slivers[begun] = [
            sum(sorted([room - share.each for room in room_on(node) if room >= share.each])[: share.gpus])
            for node in compress(nodes, begun.tolist())
        ]
    return slivers
