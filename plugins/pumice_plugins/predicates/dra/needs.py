"""What a pod asks for through its claims, as a value that the pods of one template share, and what that is charged."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec import Struct, structs

from pumice.api import Device, Node, Resources, Task
from pumice_plugins.matching.devices import DevicePreference
from pumice_plugins.predicates.dra.objects import ClaimSpec


def resource_of(class_name: str) -> str:
    """The resource that counts the devices of a class, on nodes and in Volcano's Queues."""
    return f"deviceclass/{class_name}"


class Need(Struct, frozen=True):
    """One claim of a pod."""

    spec: ClaimSpec
    is_own: bool
    """It was made for this pod, or it is not allocated and no other pod names it."""
    key: str = ""
    """Empty for a claim of the pod's own that is not allocated, since any such claim with the same spec is as good."""
    is_allocated: bool = False


class Needs(DevicePreference, frozen=True, cache_hash=True):
    """The plugin's `DeviceNeeds.details`."""

    claims: tuple[Need, ...]
    """In the order of `claims_of`. See also `extended`."""
    problem: str = ""
    """What keeps the pod from every node."""
    backed: tuple[tuple[str, str], ...] = ()
    """Each extended resource that it requests and that a DeviceClass serves, with that class."""
    extended: tuple[tuple[frozenset[str], Need], ...] = ()
    """For each set of those resources, the claim that it needs on a node where just those come from DRA."""
    extended_key: str = ""
    """The claim that its status names for them."""

    def extended_on(self, node: Node) -> tuple[frozenset[str], Need] | None:
        """The entry of `extended` that holds on this node."""
        here = {resource for resource, _ in self.backed if resource in node.offered}
        return next((each for each in self.extended if each[0] == here), None)

    @classmethod
    def of(cls, task: Task) -> "Needs | None":
        return next((each for each in task.device_needs if isinstance(each, Needs)), None)


def least_devices(spec: ClaimSpec) -> Counter[str]:
    """How many devices of each class a claim takes, whichever node and alternatives it gets."""
    total: Counter[str] = Counter()
    for request in spec.requests:
        asks = [ask for _, ask in request.alternatives]
        if len({ask.device_class_name for ask in asks}) == 1 and not asks[0].admin_access:
            total[asks[0].device_class_name] += min(1 if ask.allocation_mode == "All" else ask.count for ask in asks)
    return total


def classes_of(spec: ClaimSpec) -> dict[str, str]:
    """The class of each request that is charged, by the name that results give the request."""
    return {name: ask.device_class_name for name, ask in spec.asks() if not ask.admin_access}


def with_charges(claims: Iterable[tuple[Need, Iterable[Device]]], request: Resources) -> list[Device]:
    """The devices of a pod's claims, with a charge on each that the pod's request does not cover."""
    left, charged = dict(request), []
    for need, devices in claims:
        classes: Mapping[str, str] = classes_of(need.spec)
        for device in devices:
            resource = resource_of(classes[device.request]) if device.request in classes else ""
            if need.is_own and left.get(resource, 0) > 0:
                left[resource] -= 1
                resource = ""
            charged.append(structs.replace(device, charge=resource))
    return charged
