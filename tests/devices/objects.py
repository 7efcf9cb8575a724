"""Objects of `resource.k8s.io` from a few keywords."""

from pumice.api import kinds
from pumice.testing.objects import manifest

API, DRIVER = "resource.k8s.io/v1", "gpu.example.com"
GPUS = "deviceclass/gpu"


def selectors(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name="gpu", **spec):
    return manifest(API, "DeviceClass", name, spec={"selectors": selectors(f'device.driver == "{DRIVER}"'), **spec})


def gpu(model="l4", numa=0, **fields):
    return {"attributes": {"model": {"string": model}, "numa": {"int": numa}}, **fields}


def pool(name, *devices, generation=1, slices=1, suffix="", **spec):
    """A slice on the node of this name, unless `spec` says where. A device may be given by its model."""
    listed = [{"name": f"d{i}", **(gpu(each) if isinstance(each, str) else each)} for i, each in enumerate(devices)]
    where = {} if spec.keys() & {"allNodes", "nodeSelector", "perDeviceNodeSelection"} else {"nodeName": name}
    spec |= {"driver": DRIVER, "pool": {"name": name, "generation": generation, "resourceSliceCount": slices}}
    return manifest(API, "ResourceSlice", name + suffix, spec={"devices": listed, **where, **spec})


def ask(model=None, where=None, **fields):
    expression = where or (model and f'device.attributes["{DRIVER}"].model == "{model}"')
    return {"deviceClassName": "gpu", **({"selectors": selectors(expression)} if expression else {}), **fields}


def _devices(asks, fields):
    def request(name, each):
        if isinstance(each, list):
            return {"name": name, "firstAvailable": [{"name": f"o{i}", **one} for i, one in enumerate(each)]}
        return {"name": name, "exactly": each}

    return {"devices": {"requests": [request(f"r{i}", each) for i, each in enumerate(asks or [ask()])], **fields}}


def template(name, *asks, **fields):
    """A list among `asks` holds alternatives."""
    return manifest(API, "ResourceClaimTemplate", f"default/{name}", spec={"spec": _devices(asks, fields)})


def claim(name, *asks, **fields):
    return manifest(API, "ResourceClaim", f"default/{name}", spec=_devices(asks, fields))


def using(*templates, shared=()):
    """The fields of a pod's spec."""
    entries = [{"name": name, "resourceClaimTemplateName": name} for name in templates]
    return {"resourceClaims": entries + [{"name": name, "resourceClaimName": name} for name in shared]}


def held(claims):
    """By pod name, the "pool/device" of each device that is reserved for it."""
    found = {}
    for each in claims:
        status = each.get("status") or {}
        for pod in status.get("reservedFor") or ():
            results = status["allocation"]["devices"]["results"]
            found.setdefault(pod["name"], []).extend(f"{one['pool']}/{one['device']}" for one in results)
    return found


def claims_in(cluster):
    return list(cluster.simulation.api.all(kinds.RESOURCE_CLAIM).values())
