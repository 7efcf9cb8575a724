"""How `predicates`, which knows the devices, tells `nodeorder` and `binpack` which nodes a pod would like for them.

A score hook of its own would be called for every pod, in clusters without devices too.
"""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from pumice.api import FloatArray, IntArray, Node, Nodes, Task
from pumice_plugins.matching.gpu_shares import GpuShare


class DevicePreference(Struct, frozen=True, kw_only=True):
    """A base for the entries of `task.device_needs`."""

    merits: Callable[["DevicePreference", Nodes], IntArray] | None = None
    """Takes this entry and all nodes, and gives more to the better ones. None if all are as good."""
    unrequested: tuple[str, ...] = ()
    """The resources of the devices that it may take although its request lacks them, as those of a shared claim."""
    gpu_share: GpuShare | None = None
    """What the pod asks for in `pumice.dev/gpu-milli` besides its claims."""


def unrequested(task: Task) -> list[str]:
    return [name for needs in task.device_needs if isinstance(needs, DevicePreference) for name in needs.unrequested]


def fill_with_charges(resource: str, nodes: Nodes) -> FloatArray:
    """How full each node would be with one more device, counting those that its pods hold without requesting them."""

    def charged(node: Node) -> int:
        held = (device for task in node.tasks if task.state.stays for device in task.devices)
        return len({(device.name, device.resource_claim) for device in held if device.charge == resource})

    sizes = nodes.allocatable(resource)
    counts = np.array([charged(node) + 1 if size else 0 for node, size in zip(nodes, sizes.tolist(), strict=True)])
    fill: FloatArray = np.minimum((nodes.used(resource) + counts) / np.maximum(sizes, 1), 1)
    return fill
