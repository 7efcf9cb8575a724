"""Devices, such as GPUs and parts of them: room that has names, so that it matters which of it a pod gets."""

from collections.abc import Hashable

from msgspec import Struct

from pumice.model.resources import EMPTY, Resources


class Device(Struct, frozen=True):
    """A device, or a part of one, that a task holds. Only the plugin that assigned it knows what it stands for."""

    name: str
    """Tells it from the plugin's other devices on the same node."""
    request: str = ""
    """Which of the pod's requests it serves, such as a container's name."""
    amounts: tuple[int, ...] = ()
    """How much of it the task takes, in the plugin's own units; empty for all of it."""
    resource_claim: str = ""
    """The key of the ResourceClaim through which it is held. Tasks that hold it through the same one share it."""
    charge: str = ""
    """A resource of which it takes 1 from the task's Volcano queue, on top of `task.request`. Tasks of one queue that
    share the device pay once. Use it for what is not known before placement."""
    plugin: str = ""
    """The name of the plugin that assigned it. The framework fills it in."""
    capacity: tuple[int, ...] = ()
    """What the `amounts` of the node's tasks may add up to. With it, a task waits for a terminating pod on the device
    only if both do not fit; without it, always."""

    def clashes_with(self, other: "Device") -> bool:
        """For the framework: whether two tasks on one node have the same device, and not by sharing a claim."""
        is_shared = bool(self.resource_claim) and self.resource_claim == other.resource_claim
        return self.name == other.name and self.plugin == other.plugin and not is_shared


class DeviceNeeds(Struct, frozen=True):
    """What a plugin has read of a pod that asks for its devices."""

    details: Hashable
    """Any value of the plugin's own. Its filters find it in `task.device_needs`, and tasks whose details are equal
    count as interchangeable."""
    request: Resources = EMPTY
    """What to add to `task.request`: the least that the pod will take of what `session.offer_devices` offers."""
    held: tuple[Device, ...] = ()
    """For a pod that is bound: the devices that the API server says it has."""
    depends_on: tuple[str, ...] = ()
    """The topics for `session.reread_devices` after which the pod has to be read again."""
