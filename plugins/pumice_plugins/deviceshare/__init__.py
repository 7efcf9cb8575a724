"""The `deviceshare` plugin: parts of GPUs, by way of one of Volcano's two device plugins."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from msgspec import field

from pumice.api import Arguments, Device, DeviceNeeds, InputError, Node, Reason, Session, Task, hookimpl, kinds
from pumice_plugins.deviceshare import formats, gpu_index
from pumice_plugins.deviceshare.formats import ALL_CORES, MEMORY, NUMBER, PERCENTAGE, REGISTER, Gpu, Wishes, registered
from pumice_plugins.deviceshare.node_locks import NodeLocks

_NO_ROOM = "no GPU with room for its vGPUs"


@dataclass(slots=True)
class _Load:
    """What is taken of one GPU."""

    shares: int = 0
    memory: int = 0
    cores: int = 0
    has_mate: bool = False
    """A pod is on it that the one being placed is to keep apart from."""

    def has_room(self, gpu: Gpu, memory: int, cores: int) -> bool:
        if self.has_mate or self.shares >= gpu.slots or self.memory + memory > gpu.memory:
            return False
        return self.cores + max(cores, 1) <= ALL_CORES and not (cores == ALL_CORES and self.shares)

    def add(self, device: Device) -> None:
        self.shares += 1
        self.memory += device.amounts[0]
        self.cores += device.amounts[1]


class DeviceShare:
    """Give each container its memory and cores on the GPUs that a node's device plugin has registered."""

    class Args(Arguments):
        vgpu: bool = field(name="deviceshare.VGPUEnable", default=False)
        policy: Literal["", "binpack", "spread"] = field(name="deviceshare.SchedulePolicy", default="")
        weight: float = field(name="deviceshare.ScheduleWeight", default=0)
        node_lock: bool = field(name="deviceshare.NodeLockEnable", default=False)
        gpu_sharing: bool = field(name="deviceshare.GPUSharingEnable", default=False)
        gpu_number: bool = field(name="deviceshare.GPUNumberEnable", default=False)
        ignored: ClassVar[tuple[str, ...]] = (
            "deviceshare.AscendHAMiVNPUEnable",
            "deviceshare.AscendMindClusterVNPUEnable",
            "deviceshare.KnownGeometriesCMName",
            "deviceshare.KnownGeometriesCMNamespace",
        )

        def __post_init__(self) -> None:
            if self.vgpu + self.gpu_sharing + self.gpu_number > 1:
                raise InputError("turn on only one of deviceshare.VGPUEnable, GPUSharingEnable and GPUNumberEnable")

    needs = ((kinds.NODE, "patch"),)
    _session: Session

    def __init__(self, args: Args) -> None:
        self._args = args
        self._by_index = gpu_index.MEMORY if args.gpu_sharing else gpu_index.NUMBER if args.gpu_number else ""
        """The resource that is served by way of the older device plugin."""
        self.device_resources = (NUMBER, MEMORY) if args.vgpu else (self._by_index,) if self._by_index else ()
        is_locking = args.node_lock and not args.gpu_number
        self._locks = NodeLocks("hamivgpu" if args.vgpu else "gpu") if is_locking else None
        self._last_bind = 0
        self._nodes_version = -1
        self._offered_on: set[str] = set()

    @hookimpl
    def session_open(self, session: Session) -> None:
        """No node lists the percentage among its resources, so the pods that ask for it would fit nowhere."""
        self._session = session
        if self._args.vgpu and self._nodes_version != session.nodes.version:
            counts = {node.name: count for node in session.nodes if (count := len(self._gpus(node)))}
            for name in sorted(self._offered_on.union(counts)):
                session.offer_devices(name, {PERCENTAGE: 100 * counts[name]} if name in counts else {})
            self._offered_on, self._nodes_version = set(counts), session.nodes.version

    @hookimpl
    def read_devices(self, session: Session, task: Task) -> DeviceNeeds | None:
        self._session = session
        if self._by_index and (wishes := gpu_index.wishes_of(task, self._by_index)):
            return DeviceNeeds(wishes, held=gpu_index.recorded_shares(task, wishes))
        wishes = formats.wishes_of(task) if self._args.vgpu else None
        return DeviceNeeds(wishes, held=formats.recorded_shares(task.annotations)) if wishes else None

    @hookimpl(specname="filter_node")
    def filter_by_register(self, task: Task, node: Node) -> str | None:
        """Rule out a node whose registered GPUs do not suit the pod, whatever is evicted."""
        if not (wishes := _wishes(task)):
            return None
        if wishes.in_init_container:
            return "vGPUs for an init container, which Pumice does not serve"
        if wishes.mode == "mig" or any(gpu.mode == "mig" for gpu in self._gpus(node)):
            return "vGPU mode mig, which Pumice does not serve"
        is_possible = wishes.mode in ("", "hami-core") and self._choose(wishes, node, {}) is not None
        return None if is_possible else "no GPUs that suit its vGPUs"

    @hookimpl(specname="filter_node")
    def filter_by_load(self, task: Task, node: Node) -> str | None:
        wishes = _wishes(task)
        return _NO_ROOM if wishes and self._choose(wishes, node, _loads(node.tasks, wishes)) is None else None

    @hookimpl
    def score_node(self, task: Task, node: Node) -> float | None:
        """`binpack` likes the GPUs that it would use to be full, and `spread` likes them to be unused."""
        args = self._args
        if not (args.weight and args.policy and (wishes := _wishes(task))):
            return None
        loads, memory = _loads(node.tasks, wishes), {gpu.uuid: gpu.memory for gpu in self._gpus(node)}
        used = [device.name for device in self._choose(wishes, node, loads) or ()]
        if args.policy == "spread":
            return args.weight * 100 * sum(loads[name].shares == 1 for name in used)
        return args.weight * 100 * sum(loads[name].memory / max(memory[name], 1) for name in used)

    @hookimpl
    def assign_devices(self, task: Task, node: Node, preferred: Sequence[Device]) -> list[Device] | Reason | None:
        if not (wishes := _wishes(task)):
            return None
        # Where it need not wait for a leaving pod, if it has claimed nothing yet.
        avoided = {each.name for other in node.tasks if not other.state.stays for each in formats.shares_held(other)}
        first = {(device.request, device.name) for device in preferred}
        devices = self._choose(wishes, node, _loads(node.tasks, wishes), first, avoided)
        devices = devices or self._choose(wishes, node, _loads(node.tasks, wishes))
        if devices is None and task.reserved:  # It keeps the GPUs that are nearest to free, while their pods end.
            loads = _loads(node.tasks, wishes)
            others = _loads((other for other in node.tasks if other.reserved), wishes)
            devices = self._choose(wishes, node, others, by=lambda gpu: loads.get(gpu.uuid, _Load()).memory)
        return devices or Reason(_NO_ROOM, "DeviceShare")

    @hookimpl
    def bind_annotations(self, session: Session, task: Task, node: Node) -> dict[str, str] | Reason | None:
        if not (devices := formats.shares_held(task)):
            return None
        if self._locks and (locked := self._locks.take(session, task, node)):
            return locked
        if not self._by_index:
            return formats.annotations_for(devices, node.name, session.now)
        self._last_bind = max(self._last_bind + 1, int(session.now * 1e9))  # The device plugin orders pods by it.
        return gpu_index.annotations_for(devices, self._last_bind)

    def _gpus(self, node: Node) -> tuple[Gpu, ...]:
        if self._by_index:
            return gpu_index.gpus_of(node, self._session.objects(kinds.NODE).get(node.name, {}))
        return registered(node.annotations.get(REGISTER, ""))

    def _choose(
        self,
        wishes: Wishes,
        node: Node,
        loads: dict[str, _Load],
        first: Collection[tuple[str, str]] = (),
        avoided: Collection[str] = (),
        by: Callable[[Gpu], int] | None = None,
    ) -> list[Device] | None:
        """GPUs for one container after another, which are added to `loads`. `by` orders them in place of the policy."""
        gpus, devices = [gpu for gpu in self._gpus(node) if wishes.accepts(gpu)], []

        def by_policy(gpu: Gpu) -> int:
            load = loads.setdefault(gpu.uuid, _Load())
            return load.shares if self._args.policy == "spread" else -load.memory

        for number, share in enumerate(wishes.shares):
            options = [
                formats.share_of(gpu.uuid, number, share.memory_on(gpu), share.cores)
                for gpu in sorted(gpus, key=by or by_policy)
                if loads.setdefault(gpu.uuid, _Load()).has_room(gpu, share.memory_on(gpu), share.cores)
            ]
            if len(options) < share.number:
                return None
            options.sort(key=lambda device: ((device.request, device.name) not in first, device.name in avoided))
            for device in options[: share.number]:
                loads[device.name].add(device)
                devices.append(device)
        return devices


def _wishes(task: Task) -> Wishes | None:
    return next((each for each in task.device_needs if isinstance(each, Wishes)), None)


def _loads(tasks: Iterable[Task], wishes: Wishes) -> dict[str, _Load]:
    """By UUID, what these tasks will still hold once the leaving ones have gone."""
    loads: dict[str, _Load] = {}
    for task in tasks:
        for device in formats.shares_held(task) if task.state.stays else ():
            load = loads.setdefault(device.name, _Load())
            load.add(device)
            load.has_mate |= bool(task.job and task.job.key == wishes.apart_from)
    return loads
