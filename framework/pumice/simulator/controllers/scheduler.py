"""A stand-in for every other scheduler. It heeds resources, devices, nominated nodes and a pod's rules for nodes."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from pumice.errors import InputError
from pumice.manifests.intake.nominations import nominated_node
from pumice.manifests.kinds import (
    DEVICE_CLASS,
    DEVICE_TAINT_RULE,
    NODE,
    POD,
    RESOURCE_CLAIM,
    RESOURCE_SLICE,
    Kind,
    Object,
)
from pumice.manifests.meta import labels_of, spec_of, status_of, typed
from pumice.manifests.pod_status import has_ended, is_live
from pumice.manifests.pods import held_request, node_rules, pod_request
from pumice.model.resources import EMPTY, PODS, FrozenMap, Resources, add
from pumice.model.rules import NodeRules
from pumice.model.selectors import CORDON, Taint
from pumice.model.topology_assignment import HOSTNAME
from pumice.model.values import parse_resources
from pumice.simulator.api import MemoryApi
from pumice.simulator.controllers.base import SimulatedController
from pumice.simulator.controllers.other_devices import OtherDevices
from pumice.simulator.status import node_of


def _held(pod: Object | None) -> tuple[str, Resources] | None:
    """The node that a pod occupies, and what it takes there."""
    if pod and node_of(pod) and not has_ended(pod):
        with contextlib.suppress(InputError):
            return node_of(pod), {**held_request(pod), PODS: 1}
    return None


def _count(used: defaultdict[str, dict[str, int]], held: tuple[str, Resources] | None, sign: int) -> None:
    if held:
        add(used[held[0]], held[1], sign)


def _order(pod: Object) -> tuple[int, bool]:
    return -pod["spec"].get("priority", 0), not nominated_node(pod)


class _Node:
    """What `OtherScheduler` needs to know of a Node."""

    def __init__(self, node: Object) -> None:
        self.name: str = node["metadata"]["name"]
        self.labels = {HOSTNAME: self.name, **labels_of(node)}  # A kubelet would have added it.
        self.allocatable = parse_resources(status_of(node)["allocatable"])
        self.features = set(status_of(node).get("declaredFeatures") or ())
        taints = typed(spec_of(node).get("taints") or [], list[Taint], "spec.taints")
        self.taints = [taint for taint in taints if taint.effect != "PreferNoSchedule"]
        if spec_of(node).get("unschedulable"):
            self.taints.append(CORDON)

    def suits(self, rules: NodeRules) -> bool:
        tolerated = all(taint.tolerated_by(rules.tolerations) for taint in self.taints)
        return tolerated and self.features.issuperset(rules.features) and rules.selects(self.name, self.labels)


class OtherScheduler(SimulatedController):
    """Binds the pods that Pumice does not schedule, by priority and age, to the nodes in turn. It never preempts.

    A pod tries its nominated node first, and counts there against the pods after it.
    """

    kinds = (POD, NODE, DEVICE_CLASS, DEVICE_TAINT_RULE, RESOURCE_SLICE, RESOURCE_CLAIM)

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
        if kind is not POD:
            return ("",) if self._waiting else ()
        held_before, held = (_held(old), _held(new)) if self._used is not None else (None, None)
        if self._used is not None and held_before != held:
            _count(self._used, held_before, -1)
            _count(self._used, held, 1)
        if new and self._is_mine(new):
            self._waiting[new["metadata"]["uid"]] = new
            return ("",)
        if old and self._waiting:
            self._waiting.pop(old["metadata"]["uid"], None)
            return ("",) if (held_before and held_before != held) or nominated_node(old) else ()
        return ()

    def _is_mine(self, pod: Object) -> bool:
        spec = pod["spec"]
        other = spec["schedulerName"] not in self._our_names
        return other and not node_of(pod) and not spec.get("schedulingGates") and is_live(pod)

    def reconcile(self, key: str) -> None:
        unplaceable: set[tuple[FrozenMap[int], NodeRules, str]] = set()
        nominated: defaultdict[str, dict[str, int]] = defaultdict(dict)
        devices: OtherDevices | None = None
        for pod in sorted(self._waiting.values(), key=_order):
            with contextlib.suppress(InputError):
                request, _, nominee_of = shape = pod_request(pod["spec"]), node_rules(pod["spec"]), nominated_node(pod)
                if pod["spec"].get("resourceClaims"):
                    devices = devices or OtherDevices(self.api)
                    if node := self._find_node(*shape, nominated, partial(devices.fit, pod)):
                        devices.reserve(pod, node.name, node.labels)
                elif not (node := None if shape in unplaceable else self._find_node(*shape, nominated)):
                    unplaceable.add(shape)
                if node:
                    self.api.bind(pod, node.name)
                    continue
                if nominee_of:
                    add(nominated[nominee_of], {**request, PODS: 1})

    def _find_node(
        self,
        request: FrozenMap[int],
        rules: NodeRules,
        first: str,
        nominated: Mapping[str, Resources],
        has_devices: Callable[[str, Mapping[str, str]], bool] | None = None,
    ) -> _Node | None:
        nodes, used = self._read_cluster()
        wanted = {**request, PODS: 1}.items()

        def fits(node: _Node) -> bool:
            taken, promised, room = used[node.name], nominated.get(node.name, EMPTY), node.allocatable
            has_room = all(taken.get(name, 0) + promised.get(name, 0) + n <= room.get(name, 0) for name, n in wanted)
            return has_room and node.suits(rules) and (not has_devices or has_devices(node.name, node.labels))

        if first and (found := next((node for node in nodes if node.name == first and fits(node)), None)):
            return found
        for _ in nodes:
            node = nodes[self._next_node % len(nodes)]
            self._next_node += 1
            if fits(node):
                return node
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
                _count(self._used, _held(pod), 1)
        return self._nodes, self._used
