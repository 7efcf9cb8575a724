"""The binder of PersistentVolumes, a provisioner for every StorageClass, and the maker of ephemeral claims."""

from collections.abc import Iterable
from fractions import Fraction

from pumice.manifests.fields import dig
from pumice.manifests.kinds import NODE, POD, STORAGE_CLASS, VOLUME, VOLUME_CLAIM, Kind, Object
from pumice.manifests.meta import annotations_of, controller_reference, key_of, labels_of, spec_of, status_of
from pumice.manifests.selectors import read_selector
from pumice.model.values import parse_quantity
from pumice.simulator.controllers.base import SimulatedController

_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BOUND = "pv.kubernetes.io/bind-completed"
_ZONE = "topology.kubernetes.io/zone"
_INHERITED = ("accessModes", "storageClassName", "volumeMode")
_BY_HAND = "kubernetes.io/no-provisioner"


def _size(volume: Object) -> Fraction:
    return parse_quantity(dig(volume, "spec", "capacity", "storage") or 0)


def _claimed_by(volume: Object) -> str:
    reference = spec_of(volume).get("claimRef")
    return f"{reference.get('namespace')}/{reference.get('name')}" if reference else ""


def _suits(volume: Object, claim: Object) -> bool:
    has, wants = spec_of(volume), spec_of(claim)
    selector = read_selector(wants.get("selector"))
    return (
        has.get("storageClassName", "") == wants.get("storageClassName", "")
        and has["volumeMode"] == wants["volumeMode"]
        and set(wants.get("accessModes", ())) <= set(has.get("accessModes", ()))
        and _size(volume) >= parse_quantity(dig(wants, "resources", "requests", "storage") or 0)
        and (selector is None or selector.matches(labels_of(volume)))
    )


class Volumes(SimulatedController):
    """Binds each PersistentVolumeClaim to a volume, which it provisions if it must. Its keys are those of claims."""

    kinds = (VOLUME_CLAIM, VOLUME, STORAGE_CLASS)

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        if kind is VOLUME_CLAIM:
            return (key_of(new or old or {}),)
        if not new:
            return ()
        if kind is VOLUME and _claimed_by(new):
            return (_claimed_by(new),) if status_of(new)["phase"] == "Available" else ()
        return [key for key, claim in self.api.all(VOLUME_CLAIM).items() if status_of(claim)["phase"] != "Bound"]

    def reconcile(self, key: str) -> None:
        claim = self.api.get(VOLUME_CLAIM, key)
        if claim is None:
            for held in list(self.api.all(VOLUME).values()):
                if _claimed_by(held) == key and status_of(held)["phase"] == "Bound":
                    self.api.set_status(VOLUME, held, {"phase": "Released"})
        elif _BOUND not in annotations_of(claim) and (volume := self._volume_for(claim)):
            reference = {field: claim["metadata"][field] for field in ("namespace", "name", "uid")}
            bound = {"status": {"phase": "Bound"}}
            self.api.patch(VOLUME, volume, bound | {"spec": {"claimRef": reference}})
            marks = {"metadata": {"annotations": {_BOUND: "yes"}}, "spec": {"volumeName": key_of(volume)}}
            self.api.patch(VOLUME_CLAIM, claim, bound | marks)

    def _volume_for(self, claim: Object) -> Object | None:
        spec, key, volumes = spec_of(claim), key_of(claim), self.api.all(VOLUME)
        if name := spec.get("volumeName"):
            return volumes[name] if name in volumes and _claimed_by(volumes[name]) in ("", key) else None
        for volume in volumes.values():
            same = dig(volume, "spec", "claimRef", "uid") in (None, claim["metadata"]["uid"])
            if same and _claimed_by(volume) == key:
                return volume
        classes = self.api.all(STORAGE_CLASS)
        storage = classes.get(spec.get("storageClassName", ""), {})
        if _SELECTED_NODE not in annotations_of(claim):
            if storage.get("volumeBindingMode") == "WaitForFirstConsumer":
                return None
            if free := [volume for volume in volumes.values() if not _claimed_by(volume) and _suits(volume, claim)]:
                return min(free, key=_size)
        # An input that says nothing at all about storage is taken to have plenty.
        unlimited = not classes and all(_claimed_by(volume) for volume in volumes.values())
        provisioner = storage.get("provisioner", "pumice.dev/simulated" if unlimited else _BY_HAND)
        return None if provisioner == _BY_HAND else self._provision(claim, provisioner)

    def _provision(self, claim: Object, provisioner: str) -> Object:
        name, wants = f"pvc-{claim['metadata']['uid']}", spec_of(claim)
        spec = {field: value for field, value in wants.items() if field in _INHERITED}
        spec["capacity"] = dig(wants, "resources", "requests") or {}
        spec["csi"] = {"driver": provisioner, "volumeHandle": name}
        node = self.api.get(NODE, annotations_of(claim).get(_SELECTED_NODE, ""))
        if node and (zone := labels_of(node).get(_ZONE)):
            term = {"matchExpressions": [{"key": _ZONE, "operator": "In", "values": [zone]}]}
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
        volume = {"apiVersion": "v1", "kind": VOLUME.name, "metadata": {"name": name}, "spec": spec}
        return self.api.create(VOLUME, volume)


class EphemeralClaims(SimulatedController):
    """Creates a PersistentVolumeClaim for each ephemeral volume of a new pod."""

    kinds = (POD,)

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        return (new["metadata"]["uid"],) if new and not old and "volumes" in new["spec"] else ()

    def reconcile(self, key: str) -> None:
        pod = self.api.by_uid(key) or {}
        for volume in spec_of(pod).get("volumes") or ():
            if template := dig(volume, "ephemeral", "volumeClaimTemplate"):
                meta = {
                    "name": f"{pod['metadata']['name']}-{volume.get('name')}",
                    "namespace": pod["metadata"]["namespace"],
                    "ownerReferences": [controller_reference(pod)],
                }
                claim = {"apiVersion": "v1", "kind": VOLUME_CLAIM.name, "metadata": meta, "spec": spec_of(template)}
                if not self.api.get(VOLUME_CLAIM, key_of(claim)):
                    self.api.create(VOLUME_CLAIM, claim)
