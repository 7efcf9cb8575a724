"""The `predicates` plugin: kube-scheduler's filters."""

from collections.abc import Sequence
from typing import ClassVar

from msgspec import field

from pumice.api import (
    GPU_MILLI,
    Arguments,
    Device,
    DeviceNeeds,
    Kind,
    Node,
    Nodes,
    Object,
    Reason,
    RuledOut,
    Session,
    Task,
    hookimpl,
    kinds,
)
from pumice_plugins.matching.nodes import cordoned, undeclared, unselected, untolerated
from pumice_plugins.matching.pods import too_many_terms
from pumice_plugins.predicates import shared_gpus
from pumice_plugins.predicates.dra import KINDS as DEVICE_KINDS
from pumice_plugins.predicates.dra import NEEDS as DEVICE_NEEDS
from pumice_plugins.predicates.dra import Dra
from pumice_plugins.predicates.neighbours import Neighbours
from pumice_plugins.predicates.volumes import Volumes
from pumice_plugins.predicates.volumes.catalog import KINDS as STORAGE_KINDS


class Predicates:
    """Keep pods off the nodes where Kubernetes says that they cannot run."""

    class Args(Arguments):
        node_affinity: bool = field(name="predicate.NodeAffinityEnable", default=True)
        node_ports: bool = field(name="predicate.NodePortsEnable", default=True)
        taints: bool = field(name="predicate.TaintTolerationEnable", default=True)
        pod_affinity: bool = field(name="predicate.PodAffinityEnable", default=True)
        spread: bool = field(name="predicate.PodTopologySpreadEnable", default=True)
        volume_limits: bool = field(name="predicate.NodeVolumeLimitsEnable", default=True)
        volume_zone: bool = field(name="predicate.VolumeZoneEnable", default=True)
        volume_binding: bool = field(name="predicate.VolumeBindingEnable", default=True)
        dra: bool = field(name="predicate.DynamicResourceAllocationEnable", default=True)
        ignored: ClassVar[tuple[str, ...]] = (
            "predicate.CacheEnable",
            "dynamicresources.filterTimeoutSeconds",
            "volumebinding.bindTimeoutSeconds",
            "volumebinding.shape",
            "volumebinding.weight",
        )

    watches: tuple[Kind, ...] = (kinds.NAMESPACE, *STORAGE_KINDS, *DEVICE_KINDS)
    needs = ((kinds.VOLUME, "patch"), (kinds.VOLUME_CLAIM, "patch"), *DEVICE_NEEDS)
    device_resources = (GPU_MILLI,)
    treats_alike = True
    _session: Session

    def __init__(self, args: Args) -> None:
        self._args = args
        self._neighbours: Neighbours | None = None
        self._volumes: Volumes | None = None
        self._dra: Dra | None = None
        self._gpu_room: shared_gpus.GpuRoom | None = None
        if not args.dra:
            self.watches = (kinds.NAMESPACE, *STORAGE_KINDS)

    @hookimpl
    def session_open(self, session: Session) -> None:
        self._session = session
        if self._volumes:
            self._volumes.begin_cycle()
        if self._dra:
            self._dra.begin_cycle()

    @hookimpl
    def task_counted(self, task: Task, node: Node, sign: int) -> None:
        neighbours = self._neighbours
        if neighbours and (neighbours.pods.in_use or task.pod_rules or task.host_ports or task.reserved):
            neighbours.count(task, node, sign)
        if self._volumes and task.volume_claims:
            self._volumes.usage.count(task, node, sign)
        if self._dra and task.devices:
            self._dra.count(task, sign)
        if self._gpu_room:
            self._gpu_room.changed[node] = None

    @hookimpl
    def object_changed(self, session: Session, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind is kinds.NAMESPACE and self._neighbours:
            self._neighbours.namespaces_changed()
            session.wake()
        elif kind in STORAGE_KINDS and self._volumes and (obj := new or old):
            self._volumes.changed(kind, obj, gone=new is None)
            session.wake()
        elif kind in DEVICE_KINDS and self._args.dra and (obj := new or old):
            self._devices(session).changed(kind, obj, gone=new is None)

    @hookimpl
    def read_devices(self, session: Session, task: Task) -> DeviceNeeds | None:
        needs = self._devices(session).read(task) if self._dra or (task.resource_claims and self._args.dra) else None
        return shared_gpus.read(task, needs) if GPU_MILLI in task.request else needs

    @hookimpl
    def assign_devices(self, task: Task, node: Node, preferred: Sequence[Device]) -> list[Device] | Reason | None:
        devices = self._dra.assign(task, node, preferred) if self._dra else None
        if isinstance(devices, Reason) or not (task.reserved or GPU_MILLI in task.request):
            return devices
        gpus = shared_gpus.assign(task, node, preferred)
        return gpus if isinstance(gpus, Reason) else [*(devices or ()), *gpus]

    @hookimpl
    def bind_annotations(self, task: Task) -> dict[str, str] | None:
        return shared_gpus.annotations(task)

    @hookimpl
    def filter_task(self, task: Task) -> Reason | None:
        """It does not take `session`: no other pod changes the answer, so once is enough for a gang's equal pods."""
        if task.resource_claims and not self._args.dra:
            message = "it has resource claims, and predicate.DynamicResourceAllocationEnable is false"
            return Reason(message, "ResourceClaims", permanent=True)
        if self._dra and (reason := self._dra.refusal(task)):
            return reason
        if GPU_MILLI in task.request and (reason := shared_gpus.refusal(task)):
            return reason
        if task.pod_rules and (reason := too_many_terms(task.pod_rules)):
            return reason
        return self._storage().problem(task) if task.volume_claims else None

    @hookimpl
    def before_bind(self, task: Task, node: Node) -> Reason | None:
        volumes = self._storage().prepare(task, node) if task.volume_claims else None
        if volumes or not (self._dra and task.device_needs):
            return volumes  # No device is allocated while a volume may still fail.
        return self._dra.prepare(task, node)

    @hookimpl(specname="filter_nodes")
    def filter_by_node(self, task: Task, nodes: Nodes) -> list[RuledOut] | None:
        rules = task.node_rules
        ruled_out = []
        if (closed := cordoned(nodes, rules.tolerations)) is not None:
            ruled_out.append(RuledOut(nodes.pick(closed), "cordoned"))
        if self._args.taints:
            for taint, where in untolerated(nodes, rules.tolerations).items():
                ruled_out.append(RuledOut(nodes.pick(where), f"untolerated taint {taint.key}"))
        if self._args.node_affinity and (outside := unselected(nodes, rules)) is not None:
            ruled_out.append(RuledOut(nodes.pick(outside), "node selector or affinity"))
        for feature in rules.features:
            ruled_out.append(RuledOut(nodes.pick(undeclared(nodes, feature)), f"feature {feature} not declared"))
        return ruled_out or None

    @hookimpl(specname="filter_nodes")
    def filter_by_what_is_taken(self, session: Session, task: Task, nodes: Nodes) -> list[RuledOut] | None:
        neighbours = self._neighbours
        if neighbours is None:
            neighbours = self._neighbours = Neighbours(session)
        rules, has_claims = task.pod_rules, task.volume_claims or (self._dra and task.device_needs)
        shares_gpus = GPU_MILLI in task.request
        if not (rules or task.host_ports or has_claims or shares_gpus or neighbours.repelling.tallies):
            return None
        args = self._args
        ruled_out: list[RuledOut] = []
        if task.host_ports and args.node_ports:
            ruled_out += neighbours.ports_taken(task.host_ports, nodes)
        if args.pod_affinity:
            if rules and rules.affinity:
                ruled_out += neighbours.unattractive(task, rules.affinity, nodes)
            if rules:
                ruled_out += neighbours.avoided(rules.anti_affinity, nodes)
            ruled_out += neighbours.repelled(task, nodes)
        if rules and args.spread:
            ruled_out += neighbours.skewed(task, [spread for spread in rules.spread if spread.hard], nodes)
        if task.volume_claims:
            ruled_out += self._storage().ruled_out(task, nodes)
        if self._dra and task.device_needs:
            ruled_out += self._dra.filter.ruled_out(task, nodes)
        if shares_gpus:
            self._gpu_room = self._gpu_room or shared_gpus.GpuRoom()
            ruled_out += self._gpu_room.ruled_out(task, nodes)
        return ruled_out or None

    def _devices(self, session: Session) -> Dra:
        if self._dra is None:
            self._dra = Dra(session)
        return self._dra

    def _storage(self) -> Volumes:
        if self._volumes is None:
            args = self._args
            self._volumes = Volumes(
                self._session, binding=args.volume_binding, zones=args.volume_zone, limits=args.volume_limits
            )
        return self._volumes
