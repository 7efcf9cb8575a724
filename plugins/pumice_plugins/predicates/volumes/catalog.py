"""The cluster's storage objects, read once each, and the nodes that each volume reaches."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from pumice.api import (
    BoolArray,
    FloatArray,
    InputError,
    IntArray,
    Kind,
    Node,
    NodeTerm,
    Object,
    Selector,
    Session,
    kinds,
)
from pumice_plugins.matching.nodes import matching, partition, selected
from pumice_plugins.predicates.volumes.objects import (
    ZONE_LABELS,
    Capacity,
    Claim,
    Disk,
    Driver,
    StorageClass,
    Volume,
    attach_limits,
)
from pumice_plugins.predicates.volumes.pool import Pool
from pumice_plugins.predicates.volumes.refusals import Refusals

KINDS = (
    kinds.VOLUME_CLAIM,
    kinds.VOLUME,
    kinds.STORAGE_CLASS,
    kinds.CSI_NODE,
    kinds.CSI_DRIVER,
    kinds.STORAGE_CAPACITY,
)


class Catalog:
    """The claims, volumes, storage classes and CSI drivers, parsed and kept current through `update`."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.claims: dict[str, Claim] = {}
        self.volumes: dict[str, Volume] = {}
        self.classes: dict[str, StorageClass] = {}
        self.refusals = Refusals(session)
        self._limits: dict[str, dict[str, float]] = {}
        self._drivers: dict[str, Driver] = {}
        self._capacities: dict[str, Capacity] = {}
        self._tables: dict[Kind, tuple[dict[str, Any], Callable[[Object], object]]] = {
            kinds.VOLUME_CLAIM: (self.claims, Claim),
            kinds.VOLUME: (self.volumes, Volume),
            kinds.STORAGE_CLASS: (self.classes, StorageClass),
            kinds.CSI_NODE: (self._limits, attach_limits),
            kinds.CSI_DRIVER: (self._drivers, Driver),
            kinds.STORAGE_CAPACITY: (self._capacities, Capacity),
        }
        self._by_claim: dict[str, dict[str, Volume]] = {}
        """The volumes whose `claimRef` names a claim, by the claim's key."""
        self._node_version = -1
        self._pools: dict[str, Pool] = {}
        self._pooled_rows: dict[tuple[NodeTerm, ...] | None, IntArray] = {}
        self._limit_columns: dict[str, FloatArray] = {}
        self._capacity_rows: dict[Selector, IntArray] = {}
        self._largest_columns: dict[str, IntArray] = {}
        for kind in KINDS:
            for key, obj in session.objects(kind).items():
                self.update(kind, key, obj)

    def update(self, kind: Kind, key: str, obj: Object | None) -> None:
        table, read = self._tables[kind]
        old = table.pop(key, None)
        if obj:
            try:
                table[key] = read(obj)
            except (InputError, AttributeError, KeyError, TypeError, ValueError) as error:
                self._session.warn(obj, "Malformed", f"this {kind.name} is left out: {error}")
        if kind is kinds.CSI_NODE:
            self._limit_columns.clear()
        elif kind is kinds.STORAGE_CAPACITY:
            self._largest_columns.clear()
        elif kind is kinds.VOLUME_CLAIM and old:
            self.refusals.claim_changed(old, self.claims.get(key))
        elif kind is kinds.VOLUME:
            self._reindex(old, self.volumes.get(key))

    def volume_of(self, claim: Claim) -> Volume | None:
        """The volume that the claim is bound to, or that the PersistentVolume controller is about to bind it to."""
        if claim.volume_name:
            return self.volumes.get(claim.volume_name)
        for volume in self._by_claim.get(claim.key, {}).values():
            if volume.claim_uid in ("", claim.uid) and volume.offers.size >= claim.wants.size and not volume.deleting:
                return volume
        return None

    def waits_for_pod(self, claim: Claim) -> bool:
        storage_class = self.classes.get(claim.wants.storage_class)
        return bool(storage_class and storage_class.waits_for_pod and not claim.volume_name)

    def is_open(self, claim: Claim) -> bool:
        """Whether the scheduler has yet to choose the claim's volume, or the node to provision one for."""
        return self.waits_for_pod(claim) and not claim.selected_node and not self.volume_of(claim)

    def attachment(self, claim: Claim) -> Disk | None:
        """The disk that a node attaches for the claim; None if no CSI driver serves it."""
        if volume := self.volumes.get(claim.volume_name):
            return Disk(volume.driver, volume.handle) if volume.driver else None
        storage_class = self.classes.get(claim.wants.storage_class)
        return Disk(storage_class.provisioner, claim.key) if storage_class and storage_class.provisioner else None

    def reach(self, affinity: Sequence[NodeTerm] | None) -> BoolArray:
        """A mask of the nodes that a volume with this node affinity can be used from."""
        nodes = self._session.nodes
        return nodes.usable if affinity is None else matching(nodes, affinity)

    def in_zones(self, volume: Volume) -> BoolArray:
        """A mask of the nodes in the volume's zones. A node with no zone or region label counts as in every zone."""

        def fits(zone_labels: tuple[tuple[str, str], ...] | None) -> bool:
            labels = dict(zone_labels or ())
            return not labels or all(
                labels.get(label, labels.get(ZONE_LABELS[label])) in zones.split("__") for label, zones in volume.zones
            )

        mask: BoolArray = partition(self._session.nodes, "zone labels", _zone_labels).judge(fits)
        return mask

    def provisionable(self, claim: Claim) -> BoolArray:
        """A mask of the nodes for which the claim's class may make volumes."""
        storage_class = self.classes[claim.wants.storage_class]
        return self.reach((storage_class.topologies or None) if storage_class.provisioner else ())

    def obstacles(self, claim: Claim) -> Iterator[tuple[BoolArray, str]]:
        """The nodes for which no volume can be made for the claim, by cause."""
        yield ~self.provisionable(claim), f"no volume for claim {claim.key}"
        driver = self._drivers.get(self.classes[claim.wants.storage_class].provisioner)
        if driver and driver.reports_capacity and claim.wants.size:
            too_small = self._largest_volume(claim.wants.storage_class) < claim.wants.size
            yield too_small, f"not enough free storage for claim {claim.key}"
        if names := self.refusals.nodes(claim):
            nodes = self._session.nodes
            refused = np.zeros(len(nodes), bool)
            refused[[node.row for node in map(nodes.get, names) if node]] = True
            yield refused, f"the provisioner has just refused claim {claim.key} there"

    def pool(self, storage_class: str) -> Pool:
        self._follow_nodes()
        if storage_class not in self._pools:
            free = [each for each in self.volumes.values() if each.free and each.offers.storage_class == storage_class]
            for volume in free:
                if volume.affinity not in self._pooled_rows:
                    self._pooled_rows[volume.affinity] = self.reach(volume.affinity).nonzero()[0]
            self._pools[storage_class] = Pool(free, self._pooled_rows, len(self._session.nodes))
        return self._pools[storage_class]

    def limit(self, driver: str) -> FloatArray:
        """How many volumes of the driver each node can have attached; NaN where it is not installed."""
        self._follow_nodes()
        if driver not in self._limit_columns:
            limits = [self._limits.get(node.name, {}).get(driver, np.nan) for node in self._session.nodes]
            self._limit_columns[driver] = np.array(limits, float)
        return self._limit_columns[driver]

    def must_be_installed(self, driver: str) -> bool:
        return driver in self._drivers and self._drivers[driver].must_be_installed

    def _largest_volume(self, storage_class: str) -> IntArray:
        """The size of the largest volume of the class that its driver can make for each node."""
        self._follow_nodes()
        if storage_class not in self._largest_columns:
            nodes = self._session.nodes
            largest = self._largest_columns[storage_class] = np.zeros(len(nodes), np.int64)
            for capacity in self._capacities.values():
                if capacity.storage_class == storage_class and (selector := capacity.nodes) is not None:
                    if selector not in self._capacity_rows:
                        self._capacity_rows[selector] = selected(nodes, selector).nonzero()[0]
                    rows = self._capacity_rows[selector]
                    largest[rows] = np.maximum(largest[rows], min(capacity.largest, np.iinfo(np.int64).max))
        return self._largest_columns[storage_class]

    def _reindex(self, old: Volume | None, new: Volume | None) -> None:
        if old and old.claim_key:
            del self._by_claim[old.claim_key][old.name]
            if not self._by_claim[old.claim_key]:
                del self._by_claim[old.claim_key]
        if new and new.claim_key:
            self._by_claim.setdefault(new.claim_key, {})[new.name] = new
        for volume in (old, new):
            if volume and volume.free:
                self._pools.pop(volume.offers.storage_class, None)

    def _follow_nodes(self) -> None:
        if self._node_version != self._session.nodes.version:
            self._node_version = self._session.nodes.version
            for cache in (self._pools, self._pooled_rows, self._limit_columns):
                cache.clear()
            self._capacity_rows.clear()
            self._largest_columns.clear()


def _zone_labels(node: Node) -> tuple[tuple[str, str], ...]:
    return tuple((label, node.labels[label]) for label in ZONE_LABELS if label in node.labels)
