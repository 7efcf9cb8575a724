"""GPUs for the pods that request `pumice.dev/gpu-milli`. A node's sum is not enough: each part lies within one GPU."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import structs

from pumice.api import GPU_MILLI, Device, DeviceNeeds, IntArray, Node, Nodes, Reason, RuledOut, Task
from pumice_plugins.matching.devices import DevicePreference
from pumice_plugins.matching.gpu_shares import (
    COUNT,
    MOST_GPUS,
    WHOLE,
    gpus_in,
    part_of,
    requested_share,
    room_on,
    share_of,
    stated_count,
    tightest_first,
)

INDEX = "pumice.dev/gpu-index"
"""The annotation with the GPUs that a bound pod has, such as "0,3"."""
_NO_ROOM = "no GPU with room for its share"


def read(task: Task, claims: DeviceNeeds | None) -> DeviceNeeds | None:
    """The pod's needs, together with those of its resource `claims` if it has any."""
    if not (share := requested_share(task)):
        return claims
    texts = task.annotations.get(INDEX, "").split(",")
    gpus = sorted({int(text) for text in texts if text.isdecimal() and len(text) < 10})
    held = tuple(part_of(gpu, share.each) for gpu in gpus if len(gpus) == share.gpus)
    if claims and isinstance(claims.details, DevicePreference):
        details = structs.replace(claims.details, gpu_share=share)
        return structs.replace(claims, details=details, held=claims.held + held)
    return DeviceNeeds(share, held=held)


def refusal(task: Task) -> Reason | None:
    """What keeps the pod from every node."""
    if COUNT in task.annotations and not stated_count(task):
        message = f"its annotation {COUNT} must be a whole number of GPUs that hold its {GPU_MILLI}"
        return Reason(message, "GpuShare", permanent=True)
    return None


def assign(task: Task, node: Node, preferred: Sequence[Device]) -> list[Device] | Reason:
    """The fullest GPUs with room. Those that it has claimed come first, and those of a leaving pod last."""
    if not (share := share_of(task)):
        return []
    room = room_on(node)
    gpus = tightest_first(room, share.each)
    if task.reserved:  # It keeps the GPUs that are nearest to free, while their pods end.
        limit = room_on(node, (other for other in node.tasks if other.reserved))
        gpus = [gpu for gpu in gpus if limit[gpu] >= share.each]
    else:
        claimed = gpus_in(preferred)
        leaving = gpus_in(device for other in node.tasks if not other.state.stays for device in other.devices)
        gpus = [gpu for gpu in gpus if room[gpu] >= share.each]
        gpus.sort(key=lambda gpu: (gpu not in claimed, gpu in leaving))
    if len(gpus) < share.gpus:
        return Reason(_NO_ROOM, "GpuShare")
    return [part_of(gpu, share.each) for gpu in sorted(gpus[: share.gpus])]


def annotations(task: Task) -> dict[str, str] | None:
    return {INDEX: ",".join(map(str, gpus))} if (gpus := gpus_in(task.devices)) else None


class GpuRoom:
    """The room on every GPU, for the filter. It is worked out again only for the nodes whose pods have changed."""

    def __init__(self) -> None:
        self.changed: dict[Node, None] = {}
        self._version = -1
        self._planned: IntArray = np.zeros((0, 0), np.int64)
        """A row for each node, with its emptiest GPU first, once the leaving pods have gone."""
        self._now = self._planned
        """The same while they are still there."""

    def ruled_out(self, task: Task, nodes: Nodes) -> Iterator[RuledOut]:
        if not (share := share_of(task)):
            return
        self._update(nodes)
        room, sizes = self._now if nodes.with_leavers else self._planned, nodes.allocatable(GPU_MILLI)
        # A node that lacks the sum is refused for that, in words that the search for victims can use.
        enough = nodes.free(GPU_MILLI) >= task.request[GPU_MILLI]
        too_few = np.minimum(sizes // WHOLE, MOST_GPUS) < share.gpus
        if (small := too_few & (sizes >= task.request[GPU_MILLI])).any():
            yield RuledOut(small, f"fewer than {share.gpus} GPUs", lasting=True)
        if share.gpus <= room.shape[1] and (full := enough & ~too_few & (room[:, share.gpus - 1] < share.each)).any():
            yield RuledOut(full, _NO_ROOM, local=True)

    def _update(self, nodes: Nodes) -> None:
        if self._version != nodes.version:
            width = min(int(nodes.allocatable(GPU_MILLI).max(initial=0)) // WHOLE, MOST_GPUS)
            self._planned, self._now = np.zeros((2, len(nodes), width), np.int64)
            self._version, self.changed = nodes.version, dict.fromkeys(nodes)
        for node in self.changed:
            if node.exists and GPU_MILLI in node.allocatable:
                planned = sorted(room_on(node), reverse=True)
                present = [task for task in node.tasks if task.state.present]
                is_calm = all(task.state.stays for task in present)
                self._planned[node.row, : len(planned)] = planned
                self._now[node.row, : len(planned)] = planned if is_calm else sorted(room_on(node, node.tasks))[::-1]
        self.changed = {}
