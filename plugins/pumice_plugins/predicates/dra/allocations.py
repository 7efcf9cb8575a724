"""A claim's `status.allocation`: made from the devices that were chosen, and read back into devices."""

import uuid
from collections.abc import Sequence

import msgspec

from pumice.api import Device, Object, format_time
from pumice_plugins.predicates.dra.inventory import ADMIN_ACCESS, NO_CAPACITY, Inventory, Offer
from pumice_plugins.predicates.dra.objects import Allocation, Ask, ResourceClaim, Result, names_request, thousandths


def devices_in(key: str, allocation: Allocation) -> tuple[Device, ...]:
    """The devices of the claim with this key."""
    results = allocation.devices.results
    return tuple(
        Device(f"{each.driver}/{each.pool}/{each.device}", each.request, _amounts(each), key) for each in results
    )


def _amounts(result: Result) -> tuple[int, ...]:
    if result.admin_access:
        return ADMIN_ACCESS
    if not result.share_id:
        return ()
    consumed = result.consumed_capacity
    return tuple(thousandths(consumed[name]) for name in sorted(consumed)) or NO_CAPACITY


def allocation_of(
    claim: ResourceClaim, devices: Sequence[Device], inventory: Inventory, node: str, now: float
) -> Object:
    """The allocation that gives these devices, all of which are in the inventory, to a claim with a pod on `node`."""
    asks, offers = dict(claim.spec.asks()), [inventory.by_name[device.name] for device in devices]
    results = [_result(claim, each, offer, asks[each.request]) for each, offer in zip(devices, offers, strict=True)]
    served = list(dict.fromkeys(device.request for device in devices))
    config = [
        {**each, "source": "FromClass", "requests": [request]}
        for request in served
        for each in inventory.classes[asks[request].device_class_name].config
    ]
    for each in ((claim.obj.get("spec") or {}).get("devices") or {}).get("config") or ():
        named = tuple(each.get("requests") or ())
        if not named or any(names_request(named, request) for request in served):
            config.append({**each, "source": "FromClaim"})
    allocation: Object = {"devices": {"results": results} | ({"config": config} if config else {})}
    if term := _node_term(offers, node):
        allocation["nodeSelector"] = {"nodeSelectorTerms": [term]}
    if any(offer.spec.binding_conditions for offer in offers):
        allocation["allocationTimestamp"] = format_time(now)
    return allocation


def consumer(pod: Object) -> Object:
    """The pod as an entry of `reservedFor`."""
    return {"resource": "pods", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]}


def _result(claim: ResourceClaim, device: Device, offer: Offer, ask: Ask) -> Object:
    result: Object = {"request": device.request, "driver": offer.driver, "pool": offer.pool_name}
    result["device"] = offer.spec.name
    if ask.tolerations:
        result["tolerations"] = msgspec.json.decode(msgspec.json.encode(ask.tolerations))
    if offer.spec.binding_conditions:
        result["bindingConditions"] = list(offer.spec.binding_conditions)
        result["bindingFailureConditions"] = list(offer.spec.binding_failure_conditions)
    if ask.admin_access:
        result["adminAccess"] = True
    elif device.amounts:
        share = f"{claim.obj['metadata']['uid']}/{device.request}/{device.name}"
        result["shareID"] = str(uuid.uuid5(uuid.NAMESPACE_OID, share))
        amounts = zip(sorted(offer.spec.capacity), device.amounts, strict=False)
        result["consumedCapacity"] = {name: f"{n}m" if n % 1000 else str(n // 1000) for name, n in amounts}
    return result


def _node_term(offers: Sequence[Offer], node: str) -> Object:
    """What a node has to be like to reach all of these devices. A slice's own selector has only one term."""
    if any(isinstance(offer.reach, str) or offer.spec.binds_to_node for offer in offers):
        return {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    terms = [term for offer in offers if isinstance(offer.reach, tuple) for term in offer.reach[:1]]
    parts = {
        "matchExpressions": list(dict.fromkeys(each for term in terms for each in term.match_expressions)),
        "matchFields": list(dict.fromkeys(each for term in terms for each in term.match_fields)),
    }
    return {name: msgspec.json.decode(msgspec.json.encode(part)) for name, part in parts.items() if part}
