"""A stand-in for every other scheduler. It heeds resources, node selectors, node affinity, taints and cordons."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable

from pumice.errors import InputError
from pumice.manifests.kinds import NODE, POD, Kind, Object
from pumice.manifests.meta import labels_of, spec_of, status_of, typed
from pumice.manifests.pod_status import has_ended, is_live
from pumice.manifests.pods import node_rules, pod_request
from pumice.model.resources import PODS, FrozenMap, add
from pumice.model.rules import NodeRules
from pumice.model.selectors import Taint
from pumice.model.values import parse_resources
from pumice.simulator.api import MemoryApi
from pumice.simulator.controllers.base import SimulatedController
from pumice.simulator.status import node_of

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


def _occupied_node(pod: Object | None) -> str:
    return node_of(pod) if pod and not has_ended(pod) else ""


class _Node:
    """What `OtherScheduler` needs to know of a Node."""

    def __init__(self, node: Object) -> None:
        self.name: str = node["metadata"]["name"]
        self.labels = labels_of(node)
        self.allocatable = parse_resources(status_of(node)["allocatable"])
        taints = typed(spec_of(node).get("taints") or [], list[Taint], "spec.taints")
        self.taints = [taint for taint in taints if taint.effect != "PreferNoSchedule"]
        if spec_of(node).get("unschedulable"):
            self.taints.append(_CORDON)

    def suits(self, rules: NodeRules) -> bool:
        tolerated = all(taint.tolerated_by(rules.tolerations) for taint in self.taints)
        return tolerated and rules.selects(self.name, self.labels)


class OtherScheduler(SimulatedController):
    """Binds the pods that Pumice does not schedule, by priority and age, to the nodes in turn. It never preempts."""

    kinds = (POD, NODE)

    def __init__(self, api: MemoryApi, our_names: frozenset[str]) -> None:
        super().__init__(api)
        self._our_names = our_names
        self._waiting: dict[str, Object] = {}
        self._nodes: list[_Node] | None = None
        self._used: defaultdict[str, dict[str, int]] | None = None
        """By node. Kept only from the first pod that needs it."""
        self._next_node = 0

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        if kind is NODE:
            self._nodes = None
            return ("",)
        if self._used is not None and _occupied_node(old) != _occupied_node(new):
            self._count(self._used, old, -1)
            self._count(self._used, new, 1)
        if new and self._is_mine(new):
            self._waiting[new["metadata"]["uid"]] = new
            return ("",)
        if old and self._waiting:
            self._waiting.pop(old["metadata"]["uid"], None)
            return ("",) if _occupied_node(old) and not _occupied_node(new) else ()
        return ()

    def _is_mine(self, pod: Object) -> bool:
        spec = pod["spec"]
        other = spec["schedulerName"] not in self._our_names
        return other and not node_of(pod) and not spec.get("schedulingGates") and is_live(pod)

    def reconcile(self, key: str) -> None:
        unplaceable: set[tuple[FrozenMap[int], NodeRules]] = set()
        for pod in sorted(self._waiting.values(), key=lambda pod: -pod["spec"].get("priority", 0)):
            with contextlib.suppress(InputError):
                shape = pod_request(pod["spec"]), node_rules(pod["spec"])
                if shape not in unplaceable and (node := self._find_node(*shape)):
                    self.api.bind(pod, node)
                else:
                    unplaceable.add(shape)

    def _find_node(self, request: FrozenMap[int], rules: NodeRules) -> str | None:
        nodes, used = self._read_cluster()
        wanted = {**request, PODS: 1}.items()
        for _ in nodes:
            node = nodes[self._next_node % len(nodes)]
            self._next_node += 1
            taken, room = used[node.name], node.allocatable
            if all(taken.get(name, 0) + amount <= room.get(name, 0) for name, amount in wanted) and node.suits(rules):
                return node.name
        return None

    def _read_cluster(self) -> tuple[list[_Node], defaultdict[str, dict[str, int]]]:
        if self._nodes is None:
            self._nodes = []
            for node in self.api.all(NODE).values():
                with contextlib.suppress(InputError):
                    self._nodes.append(_Node(node))
        if self._used is None:
            self._used = defaultdict(dict)
            for pod in self.api.all(POD).values():
                self._count(self._used, pod, 1)
        return self._nodes, self._used

    @staticmethod
    def _count(used: defaultdict[str, dict[str, int]], pod: Object | None, sign: int) -> None:
        if pod and (node := _occupied_node(pod)):
            with contextlib.suppress(InputError):
                add(used[node], {**pod_request(pod["spec"]), PODS: 1}, sign)
