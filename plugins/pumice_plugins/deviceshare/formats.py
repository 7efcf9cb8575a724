"""What Volcano's vGPU device plugin writes on nodes, what pods ask of it, and what it expects to find on them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from pumice.api import Device, Task, parse_resources

NUMBER, MEMORY, PERCENTAGE, CORES = (
    f"volcano.sh/vgpu-{name}" for name in ("number", "memory", "memory-percentage", "cores")
)
REGISTER = "volcano.sh/node-vgpu-register"
ALL_CORES = 100
_IDS = "volcano.sh/vgpu-ids-new"
_CONTAINER = "vgpu "
"""How the `Device.request` of this plugin's devices begins. The number of the container's request follows."""


class Gpu(NamedTuple):
    """One entry of a node's register."""

    uuid: str
    slots: int
    memory: int
    """In MiB."""
    model: str
    mode: str


@lru_cache(maxsize=8192)
def registered(text: str) -> tuple[Gpu, ...]:
    """The healthy GPUs in a node's register. An entry that cannot be read is left out."""
    entries = (entry.split(",") for entry in text.split(":"))
    return tuple(
        Gpu(each[0], int(each[1]), int(each[2]), each[3].upper(), each[5])
        for each in entries
        if len(each) >= 6 and are_numbers(each[1:3]) and each[4].lower() in ("true", "t", "1")
    )


class Share(NamedTuple):
    """What one container asks for: so much of each of `number` different GPUs."""

    number: int
    memory: int
    percentage: int
    """If above 0, it holds in place of `memory`."""
    cores: int

    def memory_on(self, gpu: Gpu) -> int:
        return gpu.memory * self.percentage // 100 if self.percentage else self.memory


class Wishes(NamedTuple):
    """The plugin's `DeviceNeeds.details`."""

    shares: tuple[Share, ...]
    models: tuple[str, ...] = ()
    no_models: tuple[str, ...] = ()
    uuids: tuple[str, ...] = ()
    no_uuids: tuple[str, ...] = ()
    mode: str = ""
    apart_from: str = ""
    """The key of the job whose pods are to have different GPUs; empty if they may share."""
    in_init_container: bool = False
    """An init container asks for vGPUs, which is not served."""

    def accepts(self, gpu: Gpu) -> bool:
        if self.models:
            is_model = any(model in gpu.model for model in self.models)
        else:
            is_model = not any(model in gpu.model for model in self.no_models)
        return is_model and gpu.uuid not in self.no_uuids and (not self.uuids or gpu.uuid in self.uuids)


def wishes_of(task: Task) -> Wishes | None:
    shares, notes = tuple(_shares(task, "containers")), task.annotations
    if not task.pod["spec"].get("nodeName") and any(_shares(task, "initContainers")):
        return Wishes(shares, in_init_container=True)
    if not shares:
        return None
    spreads = task.job and notes.get("volcano.sh/vgpu-podgroup-policy") == "spread"
    return Wishes(
        shares,
        _listed(notes.get("nvidia.com/use-gputype", "").upper()),
        _listed(notes.get("nvidia.com/nouse-gputype", "").upper()),
        _listed(notes.get("volcano.sh/vgpu-use-gpuuuid", "")),
        _listed(notes.get("volcano.sh/vgpu-nouse-gpuuuid", "")),
        notes.get("volcano.sh/vgpu-mode", ""),
        task.job.key if task.job and spreads else "",
    )


def share_of(gpu: str, container: int, memory: int, cores: int) -> Device:
    return Device(gpu, f"{_CONTAINER}{container}", (memory, cores))


def shares_held(task: Task) -> list[Device]:
    return [device for device in task.devices if device.request.startswith(_CONTAINER)]


def recorded_shares(annotations: Mapping[str, str]) -> tuple[Device, ...]:
    """What a scheduler has given to a bound pod."""
    containers = enumerate(annotations.get(_IDS, "").split(";"))
    entries = ((number, entry.split(",")) for number, text in containers for entry in text.split(":"))
    return tuple(
        share_of(each[0], number, int(each[2]), int(each[3]))
        for number, each in entries
        if len(each) >= 4 and are_numbers(each[2:4])
    )


def annotations_for(devices: Sequence[Device], node: str, now: float) -> dict[str, str]:
    by_container = groupby(devices, key=lambda device: device.request)
    text = ";".join("".join(f"{d.name},NVIDIA,{d.amounts[0]},{d.amounts[1]}:" for d in own) for _, own in by_container)
    return {
        "volcano.sh/vgpu-node": node,
        "volcano.sh/vgpu-time": str(int(now)),
        "volcano.sh/bind-time": str(int(now)),
        "volcano.sh/bind-phase": "allocating",
        "volcano.sh/devices-to-allocate": text,
        _IDS: text,
    }


def _shares(task: Task, field: str) -> Iterator[Share]:
    for container in task.pod["spec"].get(field) or ():
        resources = container.get("resources") or {}
        limits = parse_resources(resources.get("requests")) | parse_resources(resources.get("limits"))
        memory, percentage = limits.get(MEMORY, 0), limits.get(PERCENTAGE, 0)
        if number := limits.get(NUMBER, 1 if memory else 0):
            yield Share(number, memory, percentage or (0 if memory else 100), limits.get(CORES, 0))


def _listed(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


def are_numbers(texts: Sequence[str]) -> bool:
    return all(text.isdecimal() and len(text) < 12 for text in texts)
