"""Deployments, ReplicaSets and StatefulSets. A new template replaces all pods at once."""

import json
import zlib
from collections.abc import Iterable

from pumice.manifests.fields import dig
from pumice.manifests.kinds import DEPLOYMENT, POD, REPLICA_SET, STATEFUL_SET, VOLUME_CLAIM, Kind, Object
from pumice.manifests.meta import annotations_of, controller_of, controller_reference, is_deleting, labels_of, spec_of
from pumice.manifests.pod_status import has_ended, is_live, is_ready
from pumice.simulator.api import MemoryApi
from pumice.simulator.controllers.base import OwnerController, check_count
from pumice.simulator.patches import merge
from pumice.simulator.status import node_of

_HASH = "pod-template-hash"


def _with_hash(template: Object | None, value: str | None) -> Object:
    return merge(template, {"metadata": {"labels": {_HASH: value}, "creationTimestamp": None}})


class ReplicaSets(OwnerController):
    """Keeps `replicas` pods for each ReplicaSet. Pods without a node are deleted first."""

    kinds = (REPLICA_SET, POD)

    def manage(self, obj: Object) -> None:
        spec = spec_of(obj)
        pods = [pod for pod in self.api.owned(obj, POD) if is_live(pod)]
        pods.sort(key=lambda pod: not node_of(pod))
        for pod in pods[spec["replicas"] :]:
            self.api.delete(POD, pod)
        for _ in range(check_count(spec["replicas"]) - len(pods)):
            self.create_pod(obj, spec.get("template"), {"metadata": {"generateName": f"{obj['metadata']['name']}-"}})


class Deployments(OwnerController):
    """Keeps a ReplicaSet for each Deployment's present template, and scales its other ReplicaSets to zero."""

    kinds = (DEPLOYMENT, REPLICA_SET)

    def __init__(self, api: MemoryApi, replica_sets: ReplicaSets) -> None:
        super().__init__(api)
        self._replica_sets = replica_sets

    def manage(self, obj: Object) -> None:
        spec = spec_of(obj)
        sets = self.api.owned(obj, REPLICA_SET)
        wanted = _with_hash(spec.get("template"), None)
        current = next((held for held in sets if _with_hash(spec_of(held).get("template"), None) == wanted), None)
        if spec.get("paused") and not current:
            return
        for held in sets:
            follows = {"metadata": {"annotations": dict(annotations_of(obj))}, "spec": {"replicas": spec["replicas"]}}
            self.api.patch(REPLICA_SET, held, follows if held is current else {"spec": {"replicas": 0}})
        if not current:
            # Its pods are made right away, so that they are older than those of objects listed later.
            self._replica_sets.manage(self._create_set(obj, wanted, None if sets else self._lost_set(obj)))

    def _lost_set(self, deployment: Object) -> Object | None:
        """The owner reference to the Deployment's ReplicaSet, if a saved cluster has the pods but not the set."""
        meta = deployment["metadata"]
        if not dig(deployment, "status", "replicas"):
            return None
        for pod in self.api.all(POD).values():
            if pod["metadata"]["namespace"] == meta["namespace"] and (owner := controller_of(pod)):
                named = owner.get("name") == f"{meta['name']}-{labels_of(pod).get(_HASH)}"
                if named and not self.api.by_uid(owner.get("uid", "")):
                    return owner
        return None

    def _create_set(self, deployment: Object, template: Object, lost: Object | None) -> Object:
        meta, spec = deployment["metadata"], spec_of(deployment)
        checksum = f"{zlib.crc32(json.dumps([meta['uid'], template], sort_keys=True).encode()):08x}"
        name = lost["name"] if lost else f"{meta['name']}-{checksum}"
        template = _with_hash(template, suffix := name.rpartition("-")[2])
        replica_set = {
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "metadata": {
                "name": name,
                "namespace": meta["namespace"],
                "uid": lost.get("uid") if lost else None,
                "labels": template["metadata"]["labels"],
                "annotations": dict(annotations_of(deployment)),
                "ownerReferences": [controller_reference(deployment)],
            },
            "spec": {
                "replicas": spec["replicas"],
                "selector": merge(spec.get("selector"), {"matchLabels": {_HASH: suffix}}),
                "template": template,
            },
        }
        return self.api.create(REPLICA_SET, replica_set)


class StatefulSets(OwnerController):
    """Keeps each StatefulSet's numbered pods, and their volume claims."""

    kinds = (STATEFUL_SET, POD)

    def __init__(self, api: MemoryApi) -> None:
        super().__init__(api)
        self._templates: dict[str, Object | None] = {}

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        """A pod that has gone frees its name, also if it belonged to an earlier StatefulSet."""
        if kind is POD and old and not new and (owner := controller_of(old)) and owner["kind"] == STATEFUL_SET.name:
            heir = self.api.get(STATEFUL_SET, f"{old['metadata']['namespace']}/{owner['name']}")
            return (heir["metadata"]["uid"],) if heir else ()
        return super().affected(kind, old, new)

    def manage(self, obj: Object) -> None:
        meta, spec = obj["metadata"], spec_of(obj)
        first = dig(spec, "ordinals", "start") or 0
        ordinals = {
            f"{meta['name']}-{number}": number for number in range(first, first + check_count(spec["replicas"]))
        }
        outdated = self._templates.get(meta["uid"], spec.get("template")) != spec.get("template")
        self._templates[meta["uid"]] = spec.get("template")
        rolls = outdated and dig(spec, "updateStrategy", "type") != "OnDelete"
        for pod in self.api.owned(obj, POD):
            if not is_deleting(pod) and (rolls or has_ended(pod) or pod["metadata"]["name"] not in ordinals):
                self.api.delete(POD, pod)
        for name, number in ordinals.items():
            pod = self.api.get(POD, f"{meta['namespace']}/{name}") or self._create_member(obj, name, number)
            if spec["podManagementPolicy"] != "Parallel" and not is_ready(pod):
                break

    def _create_member(self, obj: Object, name: str, number: int) -> Object:
        spec, namespace = spec_of(obj), obj["metadata"]["namespace"]
        volumes = list(dig(spec, "template", "spec", "volumes") or ())
        for template in spec.get("volumeClaimTemplates") or ():
            volume = dig(template, "metadata", "name")
            volumes.append({"name": volume, "persistentVolumeClaim": {"claimName": f"{volume}-{name}"}})
            if not self.api.get(VOLUME_CLAIM, f"{namespace}/{volume}-{name}"):
                meta = {"name": f"{volume}-{name}", "namespace": namespace}
                claim = {"apiVersion": "v1", "kind": VOLUME_CLAIM.name, "metadata": meta, "spec": spec_of(template)}
                self.api.create(VOLUME_CLAIM, claim)
        labels = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(number)}
        changes = {"metadata": {"name": name, "labels": labels}, "spec": {"volumes": volumes or None}}
        return self.create_pod(obj, spec.get("template"), changes)
