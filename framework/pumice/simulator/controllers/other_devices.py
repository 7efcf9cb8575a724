"""Devices for the pods of other schedulers. It borrows the allocator of the `predicates` plugin."""

from collections.abc import Mapping
from contextlib import suppress

from pumice.errors import InputError
from pumice.manifests.kinds import DEVICE_CLASS, DEVICE_TAINT_RULE, RESOURCE_CLAIM, RESOURCE_SLICE, Object
from pumice.manifests.meta import is_deleting, status_of
from pumice.model.devices import Device
from pumice.simulator.api import MemoryApi
from pumice_plugins.predicates.dra.allocations import allocation_of, consumer, devices_in
from pumice_plugins.predicates.dra.allocator import Amounts, NodeDevices, Pick, Room, allocate
from pumice_plugins.predicates.dra.inventory import Inventory, reaches
from pumice_plugins.predicates.dra.objects import FINALIZER, ResourceClaim, claims_of


class OtherDevices:
    """The devices as the API has them, for one pass of `OtherScheduler` over its waiting pods."""

    def __init__(self, api: MemoryApi) -> None:
        self._api = api
        self._inventory = Inventory()
        self._taken: dict[str, list[Amounts]] = {}
        for name, obj in api.all(DEVICE_CLASS).items():
            with suppress(InputError):
                self._inventory.set_class(name, obj)
        for name, obj in api.all(DEVICE_TAINT_RULE).items():
            with suppress(InputError):
                self._inventory.set_taint_rule(name, obj)
        for name, obj in api.all(RESOURCE_SLICE).items():
            with suppress(InputError):
                self._inventory.add_slice(name, obj)
        for claim in map(ResourceClaim, api.all(RESOURCE_CLAIM).values()):
            for device in devices_in(claim.key, claim.status.allocation) if claim.status.allocation else ():
                self._taken.setdefault(device.name, []).append(device.amounts)

    def fit(self, pod: Object, node: str, labels: Mapping[str, str]) -> bool:
        return self._solve(pod, node, labels) is not None

    def reserve(self, pod: Object, node: str, labels: Mapping[str, str]) -> None:
        """Allocate the claims of a pod that fits the node, and reserve them for it."""
        claims, picks = self._solve(pod, node, labels) or ([], [])
        for index, claim in enumerate(claims):
            obj, status = claim.obj, {"reservedFor": [*(status_of(claim.obj).get("reservedFor") or ()), consumer(pod)]}
            allocation = {}
            if not claim.status.allocation:
                devices = [Device(pick.offer.name, pick.request, pick.amounts) for pick in picks if pick.claim == index]
                for device in devices:
                    self._taken.setdefault(device.name, []).append(device.amounts)
                allocation = {"allocation": allocation_of(claim, devices, self._inventory, node, self._api.now)}
                finalizers = list(dict.fromkeys((*(obj["metadata"].get("finalizers") or ()), FINALIZER)))
                obj = self._api.patch(RESOURCE_CLAIM, obj, {"metadata": {"finalizers": finalizers}})
            self._api.set_status(RESOURCE_CLAIM, obj, {**status, **allocation})

    def _solve(
        self, pod: Object, node: str, labels: Mapping[str, str]
    ) -> tuple[list[ResourceClaim], list[Pick]] | None:
        """The pod's claims, with those first that have to be allocated, and devices for those."""
        objects = [self._api.get(RESOURCE_CLAIM, key) for key, _ in claims_of(pod)]
        claims = [ResourceClaim(obj) for obj in objects if obj and not is_deleting(obj)]
        claims.sort(key=lambda claim: bool(claim.status.allocation))
        selectors = (claim.status.allocation.node_selector for claim in claims if claim.status.allocation)
        is_near = all(reaches(selector.reach, node, labels) for selector in selectors if selector)
        if len(claims) < len(objects) or any(claim.problem for claim in claims) or not is_near:
            return None
        specs = [claim.spec for claim in claims if not claim.status.allocation]
        room = Room(lambda name: self._taken.get(name, ()))
        picks = allocate(specs, NodeDevices(self._inventory, node, labels), room)
        return None if picks is None else (claims, picks)
