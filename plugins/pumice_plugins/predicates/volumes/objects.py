"""Claims, volumes, storage classes and what CSI drivers report, as far as placing a pod depends on them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pumice.api import NodeTerm, Object, Requirement, Selector, parse_resources, read_node_terms, read_selector

SELECTED_NODE = "volume.kubernetes.io/selected-node"
_OLD_CLASS = "volume.beta.kubernetes.io/storage-class"
ZONE_LABELS = {
    "topology.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region": "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
"""The labels that name a zone or a region, each mapped to its current spelling."""


@dataclass(frozen=True, slots=True)
class Storage:
    """What a claim asks for, or a volume offers."""

    storage_class: str
    size: int
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str

    @classmethod
    def read(cls, obj: Object, amounts: Object | None, place: str) -> "Storage":
        spec = obj.get("spec") or {}
        return cls(
            _annotations(obj).get(_OLD_CLASS, spec.get("storageClassName") or ""),
            parse_resources(amounts, place).get("storage", 0),
            frozenset(spec.get("accessModes") or ()),
            spec.get("volumeMode") or "Filesystem",
            spec.get("volumeAttributesClassName") or "",
        )

    def covers(self, wanted: "Storage") -> bool:
        return (
            self.size >= wanted.size
            and self.access_modes >= wanted.access_modes
            and (self.volume_mode, self.attributes_class) == (wanted.volume_mode, wanted.attributes_class)
        )


class Disk(NamedTuple):
    """What a CSI driver attaches to a node for a claim. It counts against the node's limit for that driver."""

    driver: str
    handle: str


class Claim:
    """A PersistentVolumeClaim."""

    def __init__(self, obj: Object) -> None:
        meta, spec = obj["metadata"], obj.get("spec") or {}
        phase = (obj.get("status") or {}).get("phase")
        self.obj = obj
        self.key = f"{meta['namespace']}/{meta['name']}"
        self.uid: str = meta["uid"]
        self.wants = Storage.read(obj, (spec.get("resources") or {}).get("requests"), "spec.resources.requests")
        self.selector = read_selector(spec.get("selector"), "spec.selector") or Selector()
        self.volume_name: str = spec.get("volumeName") or ""
        self.bound = bool(self.volume_name) and (
            phase == "Bound" or "pv.kubernetes.io/bind-completed" in _annotations(obj)
        )
        self.lost = phase == "Lost"
        self.deleting = bool(meta.get("deletionTimestamp"))
        self.selected_node = _annotations(obj).get(SELECTED_NODE, "")
        self.owner_uid = next(
            (ref.get("uid") for ref in meta.get("ownerReferences") or () if ref.get("controller")), ""
        )
        self.one_pod = "ReadWriteOncePod" in self.wants.access_modes
        self.many_nodes = not self.wants.access_modes.isdisjoint(("ReadWriteMany", "ReadOnlyMany"))


class Volume:
    """A PersistentVolume."""

    def __init__(self, obj: Object) -> None:
        meta, spec = obj["metadata"], obj.get("spec") or {}
        holder, csi = spec.get("claimRef") or {}, spec.get("csi") or {}
        self.obj = obj
        self.name: str = meta["name"]
        self.labels: Mapping[str, str] = meta.get("labels") or {}
        self.offers = Storage.read(obj, spec.get("capacity"), "spec.capacity")
        self.affinity = read_node_terms((spec.get("nodeAffinity") or {}).get("required"), "spec.nodeAffinity.required")
        self.zones = tuple((label, self.labels[label]) for label in ZONE_LABELS if label in self.labels)
        self.claim_key = f"{holder.get('namespace')}/{holder.get('name')}" if holder else ""
        self.claim_uid: str = holder.get("uid") or ""
        self.deleting = bool(meta.get("deletionTimestamp"))
        phase = (obj.get("status") or {}).get("phase", "Available")
        self.free = phase == "Available" and not (holder or self.deleting)
        self.driver: str = csi.get("driver") or _annotations(obj).get("pv.kubernetes.io/migrated-to", "")
        self.handle: str = csi.get("volumeHandle") or self.name


class StorageClass:
    """When and where the volumes of a class are made. `provisioner` is empty if none are made on demand."""

    def __init__(self, obj: Object) -> None:
        self.waits_for_pod = obj.get("volumeBindingMode") == "WaitForFirstConsumer"
        self.provisioner: str = (obj.get("provisioner") or "").removeprefix("kubernetes.io/no-provisioner")
        self.topologies = tuple(
            NodeTerm(
                tuple(
                    Requirement(rule["key"], "In", tuple(rule["values"]))
                    for rule in term.get("matchLabelExpressions") or ()
                )
            )
            for term in obj.get("allowedTopologies") or ()
        )


class Driver:
    """What a CSIDriver asks of the scheduler."""

    def __init__(self, obj: Object) -> None:
        spec = obj.get("spec") or {}
        self.reports_capacity = bool(spec.get("storageCapacity"))
        self.must_be_installed = bool(spec.get("preventPodSchedulingIfMissing"))


class Capacity:
    """A CSIStorageCapacity: the largest volume of a class that can be made for some nodes."""

    def __init__(self, obj: Object) -> None:
        self.storage_class: str = obj["storageClassName"]
        self.nodes = read_selector(obj.get("nodeTopology"), "nodeTopology")
        """None stands for no node."""
        field = "capacity" if obj.get("maximumVolumeSize") is None else "maximumVolumeSize"
        self.largest = -1 if obj.get(field) is None else parse_resources({"storage": obj[field]}, field)["storage"]


def attach_limits(csi_node: Object) -> dict[str, float]:
    """How many volumes a node can have attached, for each driver that is installed on it."""
    return {
        driver["name"]: math.inf if (count := (driver.get("allocatable") or {}).get("count")) is None else int(count)
        for driver in (csi_node.get("spec") or {}).get("drivers") or ()
    }


def _annotations(obj: Object) -> Mapping[str, str]:
    return obj["metadata"].get("annotations") or {}
