"""The `numa-aware` plugin: it predicts whether a node's kubelet could align a pod's CPUs. It writes nothing."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import structs

from pumice.api import (
    CPU,
    MEMORY,
    Arguments,
    Device,
    DeviceNeeds,
    InputError,
    Kind,
    Node,
    Object,
    Reason,
    Session,
    Task,
    hookimpl,
    kinds,
    parse_resources,
)
from pumice_plugins.numa_aware.topology import ByNuma, Topology, read_topology

POLICY = "volcano.sh/numa-topology-policy"

_REQUEST = "aligned CPUs"
_NO_ROOM = "no NUMA nodes with room for its CPUs"


class _Wish(NamedTuple):
    """The plugin's `DeviceNeeds.details`, for a Guaranteed pod."""

    policy: str
    containers: tuple[tuple[int, bool], ...]
    """In the order of starting: the whole CPUs of each, and whether it keeps them, which an init container does not."""
    has_started: bool

    @property
    def cpus(self) -> int:
        return sum(cpus for cpus, keeps in self.containers if keeps)

    def on(self, topology: Topology, free: ByNuma) -> ByNuma | None:
        kept = ByNuma()
        for cpus, keeps in self.containers:
            if (taken := topology.align(cpus, free - kept)) is None:
                return None
            if keeps:
                kept += taken
        return kept


class NumaAware:
    """Keep Guaranteed pods off the nodes whose topology manager would reject them, or has another policy."""

    class Args(Arguments):
        weight: float = 1

    watches = (kinds.NUMA_TOPOLOGY,)

    def __init__(self, args: Args) -> None:
        self._weight = args.weight
        self._aligned: dict[str, Topology] = {}
        """By node name, for the nodes that align CPUs."""
        self._has_scored = False

    @hookimpl
    def object_changed(self, session: Session, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind is not kinds.NUMA_TOPOLOGY:
            return
        name = (new or old or {})["metadata"]["name"]
        self._aligned.pop(name, None)
        try:
            if new and (topology := read_topology(new)).policy:
                self._aligned[name] = topology
                session.add_device_resources([CPU])
        except InputError as error:
            session.warn(new or {}, "Invalid", str(error))
        session.reread_devices(f"numa {name}")
        if self._has_scored:  # The framework itself drops only what the filters have said.
            self._has_scored = False
            session.refresh()

    @hookimpl
    def read_devices(self, task: Task) -> DeviceNeeds | None:
        """A bound pod holds what is reported of it, and until then what was predicted."""
        if not (wish := _read(task)):
            return None
        node = task.pod["spec"].get("nodeName", "")
        reported = _reported(task, self._aligned[node]) if node in self._aligned else ByNuma()
        held = _devices(_held(task) if reported is None else reported)
        return DeviceNeeds(wish, held=tuple(held), depends_on=(f"numa {node}",) if node else ())

    @hookimpl
    def filter_task(self, task: Task) -> Reason | None:
        if not self._aligned and task.annotations.get(POLICY) and task.pod and (wish := _read(task)) and wish.policy:
            message = (
                f"it asks for the NUMA policy {wish.policy[:40]}, and no Numatopology shows a node that aligns CPUs"
            )
            return Reason(message, "Numa")
        return None

    @hookimpl(specname="filter_node")
    def filter_by_policy(self, task: Task, node: Node) -> str | None:
        """Rule out a node whose policy or NUMA nodes do not suit the pod, whatever is evicted."""
        wish, topology = _wish(task), self._aligned.get(node.name)
        if wish and wish.policy and not (topology and topology.policy == wish.policy):
            return f"not of the NUMA policy {wish.policy[:40]} with the static CPU manager"
        return (
            "NUMA nodes too small for its CPUs"
            if wish and topology and wish.on(topology, topology.usable) is None
            else None
        )

    @hookimpl(specname="filter_node")
    def filter_by_load(self, task: Task, node: Node) -> str | None:
        wish, topology = _wish(task), self._aligned.get(node.name)
        return _NO_ROOM if wish and topology and wish.on(topology, _free(topology, node.tasks)) is None else None

    @hookimpl
    def score_node(self, task: Task, node: Node) -> float | None:
        wish, topology = _wish(task), self._aligned.get(node.name)
        taken = wish.on(topology, _free(topology, node.tasks)) if wish and wish.policy and topology else None
        self._has_scored |= bool(wish and wish.policy)
        return self._weight * 100 / len(taken) if taken else None

    @hookimpl
    def assign_devices(self, task: Task, node: Node) -> list[Device] | Reason | None:
        wish, topology = _wish(task), self._aligned.get(node.name)
        if not (wish and topology):
            return None
        free = _free(topology, node.tasks)
        taken = wish.on(topology, free)
        if taken is None and task.reserved:  # It keeps CPUs that running pods have yet to give back.
            reserved = sum((_held(other) for other in node.tasks if other.reserved), ByNuma())
            taken = wish.on(topology, topology.usable - reserved)
        if taken is None:
            return Reason(_NO_ROOM, "Numa")
        sizes = sum((_held(other) for other in node.tasks if other.state.stays and not other.reserved), free)
        return [structs.replace(each, capacity=(sizes[int(each.name)],)) for each in _devices(taken)]


def _read(task: Task) -> _Wish | None:
    """None for a pod that is not Guaranteed, or that has neither whole CPUs nor a policy."""
    spec, containers = task.pod["spec"], []
    inits = spec.get("initContainers") or ()
    for index, container in enumerate((*inits, *(spec.get("containers") or ()))):
        resources = container.get("resources") or {}
        limits = parse_resources(resources.get("limits"))
        requests = limits | parse_resources(resources.get("requests"))
        if not all(limits.get(name) and requests[name] == limits[name] for name in (CPU, MEMORY)):
            return None
        if not limits[CPU] % 1000:
            containers.append((limits[CPU] // 1000, index >= len(inits) or container.get("restartPolicy") == "Always"))
    policy = task.annotations.get(POLICY, "")
    status = task.pod.get("status") or {}
    has_started = "startTime" in status or status.get("phase") == "Running"
    wish = _Wish("" if policy == "none" else policy, tuple(containers), has_started)
    return wish if wish.policy or wish.containers else None


def _wish(task: Task) -> _Wish | None:
    return next((each for each in task.device_needs if isinstance(each, _Wish)), None)


def _devices(cpus: ByNuma) -> list[Device]:
    return [Device(str(numa), _REQUEST, (count,)) for numa, count in sorted(cpus.items())]


def _held(task: Task) -> ByNuma:
    return ByNuma({int(each.name): each.amounts[0] for each in task.devices if each.request == _REQUEST})


def _reported(task: Task, topology: Topology) -> ByNuma | None:
    return topology.pods.get(task.key, topology.pods.get(task.uid))


def _free(topology: Topology, tasks: Iterable[Task]) -> ByNuma:
    """What is free once the leaving pods have gone.

    The report lags. CPUs that it shows as taken without naming a pod are put down to the oldest pods that have started.
    The other pods that it does not name have yet to take theirs.
    """
    free, unexplained = topology.pool, topology.usable.total() - topology.pool.total()
    for task in sorted(tasks, key=lambda task: (task.started_at or float("inf"), task.uid)):
        if not (wish := _wish(task)):
            continue
        if wish.has_started and not task.reserved and wish.cpus <= unexplained and _reported(task, topology) is None:
            unexplained -= wish.cpus
        elif task.state.stays:
            free = free - (_held(task) or wish.on(topology, free) or ByNuma())
    return free
