"""Storage objects, and gangs that use them."""

from pumice.testing import objects

HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
DRIVER = "disk.example.com"


def storage_class(name, provisioner, **fields):
    fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"} | fields
    return objects.manifest("storage.k8s.io/v1", "StorageClass", name, **fields)


def volume(name, on=None, size="10Gi", storage="local", mode="ReadWriteOnce", labels=None, **spec):
    spec |= {"capacity": {"storage": size}, "accessModes": [mode], "storageClassName": storage}
    if on:
        term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [on]}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    spec["csi"] = {"driver": DRIVER, "volumeHandle": name}
    return objects.manifest("v1", "PersistentVolume", name, {"labels": labels}, spec=spec)


def claim(name, size="10Gi", storage="local", mode="ReadWriteOnce", **spec):
    spec |= {"resources": {"requests": {"storage": size}}, "accessModes": [mode], "storageClassName": storage}
    return objects.manifest("v1", "PersistentVolumeClaim", name, spec=spec)


def driver(**spec):
    return objects.manifest("storage.k8s.io/v1", "CSIDriver", DRIVER, spec=spec)


def capacity(name, labels, size, storage="cloud", **fields):
    """With `labels` None it is for no node, and with none for all."""
    obj = objects.manifest("storage.k8s.io/v1", "CSIStorageCapacity", name, storageClassName=storage, capacity=size)
    return obj | fields | ({} if labels is None else {"nodeTopology": {"matchLabels": labels}})


def bound(name, mode="ReadWriteOnce", **fields):
    return volume(name, storage="", mode=mode, **fields), claim(name, storage="", mode=mode, volumeName=name)


def using(*claims):
    return {"volumes": [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]}


def gang(*claims_of_each_pod, cpu=1):
    yield objects.pod_group("job", minMember=len(claims_of_each_pod), queue="default")
    metadata = {"annotations": {objects.GROUP_NAME: "job"}}
    for index, claims in enumerate(claims_of_each_pod):
        yield objects.pod(f"job-{index}", {"cpu": cpu}, metadata, schedulerName="pumice", **using(*claims))
