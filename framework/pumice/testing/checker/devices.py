"""No device is given out twice, and no pod is bound without its claims. The API server would accept both.

This covers resource claims, `pumice.dev/gpu-milli`, and both of Volcano's device plugins. NUMA nodes are chosen by the
kubelet, so no write shows them.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction

from pumice.manifests import kinds
from pumice.manifests.writes import Write
from pumice.testing.checker.amounts import Json, amounts, dig, held_by
from pumice.testing.checker.coverage import Check, Coverage
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.pods import GPU_MILLI
from pumice.testing.checker.world import Lister

_GPU_INDEX = "pumice.dev/gpu-index"
_VOLCANO_INDEX = "volcano.sh/gpu-index"
_VOLCANO_MEMORY = "volcano.sh/gpu-memory"
_VGPU_IDS = "volcano.sh/vgpu-ids-new"

_DeviceId = tuple[str, str, str]
"""Its driver, its pool and its name."""


def check_device_writes(listed: Lister, writes: Iterable[Write], coverage: Coverage) -> None:
    """Check one step's writes, before they are carried out."""
    claims = listed(kinds.RESOURCE_CLAIM)
    allocations = {key: dig(claim, "status", "allocation") for key, claim in claims.items()}
    for write in writes:
        key = f"{write.namespace}/{write.name}"
        if write.kind is kinds.RESOURCE_CLAIM and (allocation := dig(write.body, "status", "allocation")):
            if allocations.get(key) and allocations[key] != allocation:
                raise BrokenPromise(1, "an allocation is changed", key)
            allocations[key] = allocation
            coverage.count(Check.DEVICES)
            _check_room(key, allocations, listed(kinds.RESOURCE_SLICE))
        elif write.verb == "bind" and (pod := listed(kinds.POD).get(key)):
            _check_bind(pod, write.body["target"]["name"], claims)


def check_no_device_leaks(listed: Lister, scheduler_names: frozenset[str]) -> None:
    """At rest for good, no claim is reserved for a pod of Pumice's that has no node."""
    ours = (pod for pod in listed(kinds.POD).values() if pod["spec"].get("schedulerName") in scheduler_names)
    waiting = {pod["metadata"]["uid"] for pod in ours if not pod["spec"].get("nodeName")}
    for key, claim in listed(kinds.RESOURCE_CLAIM).items():
        if any(each.get("uid") in waiting for each in dig(claim, "status", "reservedFor")):
            raise BrokenPromise(8, "a pod that waits holds devices", key)


def check_gpu_shares(listed: Lister, writes: Iterable[Write], coverage: Coverage) -> None:
    """No bind overfills a GPU that pods share. Terminating pods count."""
    pods = listed(kinds.POD)
    binds = [
        (pod, write.body["target"]["name"], notes)
        for write in writes
        if write.verb == "bind"
        and (notes := dig(write.body, "metadata", "annotations")).keys() & {_GPU_INDEX, _VOLCANO_INDEX, _VGPU_IDS}
        and (pod := pods.get(f"{write.namespace}/{write.name}"))
    ]
    if not binds:
        return
    coverage.count(Check.DEVICES)
    live = (pod for pod in pods.values() if dig(pod, "status").get("phase") not in ("Succeeded", "Failed"))
    bound = [(pod, pod["spec"].get("nodeName"), dig(pod, "metadata", "annotations")) for pod in live]
    nodes, targets = listed(kinds.NODE), {node for _, node, _ in binds}
    loads: defaultdict[tuple[str, str], Fraction] = defaultdict(Fraction)
    for pod, node, notes in {each[0]["metadata"]["uid"]: each for each in (*bound, *binds)}.values():
        for what, part in _parts(pod, notes, nodes.get(node, {})) if node in targets else ():
            loads[node, what] += part
    for pod, node, notes in binds:
        for what, _ in _parts(pod, notes, nodes.get(node, {})):
            if loads[node, what] > 1:
                raise BrokenPromise(1, "a shared device is overcommitted", f"{what} of {node}")


def _parts(pod: Json, notes: Json, node: Json) -> Iterator[tuple[str, Fraction]]:
    """What a pod with these annotations takes of the node's GPUs, each as a part of all that there is of it."""
    held = held_by(pod)
    for gpu in (indexes := list(filter(None, notes.get(_GPU_INDEX, "").split(",")))):
        yield f"GPU {gpu}", Fraction(held.get(GPU_MILLI, 0), 1000 * len(indexes))
    sizes = amounts({**dig(node, "status", "allocatable"), **dig(node, "status", "capacity")})
    for gpu in filter(None, notes.get(_VOLCANO_INDEX, "").split(",")):
        memory, total = held.get(_VOLCANO_MEMORY), sizes.get(_VOLCANO_MEMORY)
        part = Fraction(memory * sizes.get("volcano.sh/gpu-number", 1), total) if memory and total else Fraction(1)
        yield f"GPU {gpu}", part
    register = dig(node, "metadata", "annotations").get("volcano.sh/node-vgpu-register", "")
    gpus = {uuid: (slots, memory) for uuid, slots, memory in re.findall(r"([^:,]+),(\d+),(\d+),[^:]*", register)}
    for uuid, used, cores in re.findall(r"([^:;,]+),[^:;,]*,(\d+),(\d+)", notes.get(_VGPU_IDS, "")):
        if uuid in gpus:
            yield f"the shares of {uuid}", Fraction(1, max(int(gpus[uuid][0]), 1))
            yield f"the memory of {uuid}", Fraction(int(used), max(int(gpus[uuid][1]), 1))
            yield f"the cores of {uuid}", Fraction(int(cores), 100)


def _results(allocation: Json) -> Iterator[tuple[_DeviceId, Json]]:
    for result in dig(allocation, "devices", "results"):
        if not result.get("adminAccess"):
            yield (result["driver"], result["pool"], result["device"]), result


def _check_room(key: str, allocations: Mapping[str, Json], slices: Mapping[str, Json]) -> None:
    uses: defaultdict[_DeviceId, list[Json]] = defaultdict(list)
    for allocation in allocations.values():
        for device, result in _results(allocation):
            uses[device].append(result)
    for device, _ in _results(allocations[key]):
        pool = _pool(slices, device)
        specs = {each["name"]: each for spec in pool for each in dig(spec, "devices")}
        if device[2] not in specs:
            continue  # It went while the write was being sent again.
        if len(uses[device]) > 1 and not specs[device[2]].get("allowMultipleAllocations"):
            raise BrokenPromise(1, "a device is given out twice", f"{'/'.join(device)}, to {key}")
        for name, capacity in dig(specs[device[2]], "capacity").items():
            consumed = sum(_exact(dig(result, "consumedCapacity").get(name, 0)) for result in uses[device])
            if consumed > _exact(capacity["value"]):
                raise BrokenPromise(1, "a shared device is overcommitted", f"{name} of {'/'.join(device)}, by {key}")
        in_use = [spec for name, spec in specs.items() if uses.get((*device[:2], name))]
        for group in (group for spec in pool for group in dig(spec, "sharedCounters")):
            drawn = [each for spec in in_use for each in dig(spec, "consumesCounters")]
            for name, counter in group["counters"].items():
                own = (each["counters"].get(name) for each in drawn if each["counterSet"] == group["name"])
                if sum(_exact(each["value"]) for each in own if each) > _exact(counter["value"]):
                    raise BrokenPromise(1, "partitions of a device overlap", f"{name} of {group['name']}, by {key}")


def _pool(slices: Mapping[str, Json], device: _DeviceId) -> list[Json]:
    """The specs of the latest generation of the device's pool."""
    specs = [each["spec"] for each in slices.values()]
    pool = [spec for spec in specs if (spec.get("driver"), dig(spec, "pool").get("name")) == device[:2]]
    latest = max((spec["pool"].get("generation", 0) for spec in pool), default=0)
    return [spec for spec in pool if spec["pool"].get("generation", 0) == latest]


def _exact(quantity: object) -> Fraction:
    return Fraction(amounts({"cpu": quantity}).get("cpu", 0))


def _check_bind(pod: Json, node: str, claims: Mapping[str, Json]) -> None:
    meta = pod["metadata"]
    made = {each["name"]: each.get("resourceClaimName") for each in dig(pod, "status", "resourceClaimStatuses")}
    entries = list(dig(pod, "spec", "resourceClaims"))
    if extended := dig(pod, "status", "extendedResourceClaimStatus").get("resourceClaimName"):
        entries.append({"name": "its extended resources", "resourceClaimName": extended})
    for entry in entries:
        name = entry.get("resourceClaimName") or made.get(entry["name"])
        if not name and entry["name"] in made:
            continue
        status, where = dig(claims.get(f"{meta['namespace']}/{name}"), "status"), f"{meta['name']}: {entry['name']}"
        if not (status.get("allocation") and any(each["uid"] == meta["uid"] for each in dig(status, "reservedFor"))):
            raise BrokenPromise(1, "a pod is bound without its claim being allocated and reserved", where)
        for term in dig(status, "allocation", "nodeSelector", "nodeSelectorTerms"):
            if any(each["operator"] == "In" and node not in each["values"] for each in dig(term, "matchFields")):
                raise BrokenPromise(1, "a pod is bound away from its devices", where)
