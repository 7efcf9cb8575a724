"""Parts of GPUs: what a pod asks for with `pumice.dev/gpu-milli`, and what is left of each GPU of a node."""

from collections.abc import Iterable
from typing import NamedTuple

from pumice.api import GPU_MILLI, Device, Node, Task

WHOLE = 1000
"""One GPU."""
MOST_GPUS = 256
"""A node's further GPUs are not used."""
COUNT = "pumice.dev/gpu-count"
"""The annotation that says over how many GPUs a pod's request is spread."""


class GpuShare(NamedTuple):
    """So many thousandths of each of so many different GPUs of one node."""

    gpus: int
    each: int


def share_of(task: Task) -> GpuShare | None:
    """What the task asks for. Without a valid `COUNT`, its request is spread over as few GPUs as hold it."""
    for needs in task.device_needs:
        if isinstance(share := getattr(needs, "gpu_share", needs), GpuShare):  # With claims, it is part of theirs.
            return share  # The request of a reserved task may be only a part of this.
    return requested_share(task)


def requested_share(task: Task) -> GpuShare | None:
    if not (milli := task.request.get(GPU_MILLI)):
        return None
    gpus = stated_count(task) or -(-milli // WHOLE)
    return GpuShare(gpus, -(-milli // gpus))


def stated_count(task: Task) -> int:
    """The pod's `COUNT`; 0 if it has none, or if that many GPUs cannot hold its request."""
    text = task.annotations.get(COUNT, "")
    count = int(text) if text.isdecimal() and len(text) < 10 else 0
    return count if count * WHOLE >= task.request.get(GPU_MILLI, 0) else 0


def part_of(gpu: int, milli: int) -> Device:
    return Device(str(gpu), GPU_MILLI, (milli,), capacity=(WHOLE,))


def gpus_in(devices: Iterable[Device]) -> list[int]:
    """The indexes of the GPUs among these devices."""
    return [int(device.name) for device in devices if device.request == GPU_MILLI and device.name.isdecimal()]


def room_on(node: Node, tasks: Iterable[Task] | None = None) -> list[int]:
    """What these tasks leave of each GPU of the node; by default, its tasks that stay.

    A pod that was bound without a record of its GPUs is taken to have the fullest that hold it.
    """
    room = [WHOLE] * min(node.allocatable.get(GPU_MILLI, 0) // WHOLE, MOST_GPUS)
    unrecorded = []
    for task in [task for task in node.tasks if task.state.stays] if tasks is None else tasks:
        is_recorded = False
        for device in task.devices:
            if device.request == GPU_MILLI and (gpu := int(device.name)) < len(room):
                room[gpu] -= device.amounts[0]
                is_recorded = True
        if not is_recorded and GPU_MILLI in task.request and (share := share_of(task)):
            unrecorded.append(share)
    for share in sorted(unrecorded, key=lambda share: (-share.each, -share.gpus)):
        for gpu in tightest_first(room, share.each)[: share.gpus]:
            room[gpu] -= share.each
    return room


def tightest_first(room: list[int], milli: int) -> list[int]:
    """The indexes of all GPUs: those that hold this much, the fullest first; then the others, the emptiest first."""
    return sorted(range(len(room)), key=lambda gpu: (room[gpu] < milli, abs(room[gpu] - milli)))
