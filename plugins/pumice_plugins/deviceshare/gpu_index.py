"""What Volcano's older device plugin expects. It knows a node's GPUs by index, and all have the same memory."""

from collections.abc import Sequence

from pumice.api import Device, Node, Object, Task, parse_resources
from pumice_plugins.deviceshare.formats import ALL_CORES, Gpu, Share, Wishes, are_numbers, share_of

MEMORY, NUMBER = "volcano.sh/gpu-memory", "volcano.sh/gpu-number"
_INDEX = "volcano.sh/gpu-index"
_MOST_GPUS = 1024


def gpus_of(node: Node, obj: Object) -> tuple[Gpu, ...]:
    """The healthy ones. `allocatable` leaves out the others, so sizes come from the Node's `capacity`."""
    capacity = {**node.allocatable, **parse_resources((obj.get("status") or {}).get("capacity"))}
    count = min(capacity.get(NUMBER, 0), _MOST_GPUS)
    unhealthy = {each.strip() for each in node.annotations.get("volcano.sh/gpu-unhealthy-ids", "").split(",")}
    memory = capacity.get(MEMORY, 0) // max(count, 1)
    return tuple(Gpu(name, max(memory, 1), memory, "", "") for name in map(str, range(count)) if name not in unhealthy)


def wishes_of(task: Task, resource: str) -> Wishes | None:
    """The whole pod gets `MEMORY` on one GPU, or a `NUMBER` of unused ones."""
    if not (amount := task.request.get(resource)):
        return None
    return Wishes((Share(1, amount, 0, 0) if resource == MEMORY else Share(amount, 0, 0, ALL_CORES),))


def recorded_shares(task: Task, wishes: Wishes) -> tuple[Device, ...]:
    """What a scheduler has given to a bound pod."""
    indexes, [share] = task.annotations.get(_INDEX, "").split(","), wishes.shares
    return tuple(share_of(name, 0, share.memory, share.cores) for name in indexes) if are_numbers(indexes) else ()


def annotations_for(devices: Sequence[Device], nanoseconds: int) -> dict[str, str]:
    return {_INDEX: ",".join(device.name for device in devices), "volcano.sh/predicate-time": str(nanoseconds)}
