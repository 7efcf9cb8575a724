"""What quota the resource claims of a pod template take, by Kueue's `deviceClassMappings`."""

from typing import Annotated

from msgspec import Meta, Struct

from pumice.errors import InputError
from pumice.manifests.kinds import RESOURCE_CLAIM_TEMPLATE, Object
from pumice.manifests.kueue.config import ResourceRules
from pumice.manifests.meta import spec_of, typed
from pumice.manifests.pods import frozen
from pumice.manifests.store import Store
from pumice.model.resources import FrozenMap, add


class _Exactly(Struct, rename="camel"):
    device_class_name: str
    allocation_mode: str = "ExactCount"
    count: Annotated[int, Meta(ge=1, le=2**31)] = 1


class _Request(Struct):
    name: str = ""
    exactly: _Exactly | None = None


class _Devices(Struct):
    requests: tuple[_Request, ...] = ()


class _ClaimSpec(Struct):
    """The `spec.spec` of a ResourceClaimTemplate."""

    devices: _Devices | None = None


def with_devices(
    request: FrozenMap[int], spec: Object, namespace: str, store: Store, rules: ResourceRules, place: str
) -> FrozenMap[int]:
    """A pod's charge with that of its claims on top. Raises for a claim whose charge cannot be told beforehand."""
    resources = {name: mapping.name for mapping in rules.device_class_mappings for name in mapping.device_class_names}
    total = dict(request)
    for index, entry in enumerate(spec["resourceClaims"]):
        where, name = f"{place}.resourceClaims[{index}]", entry.get("resourceClaimTemplateName")
        if not name:
            raise InputError(f"{where}: quota cannot be charged for a shared claim; use resourceClaimTemplateName")
        if not (template := store.get(RESOURCE_CLAIM_TEMPLATE, f"{namespace}/{name}")):
            raise InputError(f"{where}: the ResourceClaimTemplate {name} does not exist")
        where = f"{where}: ResourceClaimTemplate {name}"
        devices = typed(spec_of(template).get("spec") or {}, _ClaimSpec, f"{where}: spec.spec").devices
        for each in devices.requests if devices else ():
            if not each.exactly or each.exactly.allocation_mode != "ExactCount":
                mode = "allocationMode: All" if each.exactly else "firstAvailable"
                raise InputError(f"{where}: quota cannot be charged for {mode}; ask for an exact count")
            if (class_name := each.exactly.device_class_name) not in resources:
                raise InputError(f"{where}: the DeviceClass {class_name} is not in resources.deviceClassMappings")
            add(total, {resources[class_name]: each.exactly.count})
    return frozen(dict(sorted(total.items())))
