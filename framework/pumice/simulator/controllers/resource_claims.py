"""kube-controller-manager's controller of ResourceClaims, and the part of a driver that a bind can wait for."""

from collections.abc import Iterable

from pumice.manifests.fields import dig
from pumice.manifests.kinds import POD, RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE, Kind, Object
from pumice.manifests.meta import controller_of, controller_reference, is_deleting, key_of, spec_of, status_of
from pumice.manifests.pod_status import has_ended
from pumice.simulator.api import MemoryApi
from pumice.simulator.controllers.base import SimulatedController
from pumice.simulator.status import condition, node_of

FINALIZER = "resource.kubernetes.io/delete-protection"
_EXTENDED = "extendedResourceClaimStatus"


def claim_keys(pod: Object) -> list[str]:
    """The keys of the claims that a pod names, and of those that were made for it."""
    entries = (*(pod["spec"].get("resourceClaims") or ()), *(status_of(pod).get("resourceClaimStatuses") or ()))
    entries += (status_of(pod).get(_EXTENDED) or {},)
    names = dict.fromkeys(entry.get("resourceClaimName") for entry in entries)
    return [f"{pod['metadata']['namespace']}/{name}" for name in names if name]


def _is_done(pod: Object | None) -> bool:
    return pod is None or has_ended(pod) or (is_deleting(pod) and not node_of(pod))


class ResourceClaims(SimulatedController):
    """Makes each pod's claims from their templates, and releases a claim once its pods are done. Its keys are uids."""

    kinds = (POD, RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE)

    def __init__(self, api: MemoryApi) -> None:
        super().__init__(api)
        self._lacking_templates: dict[str, None] = {}

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        if kind is POD:
            pod = new or old or {}
            if "resourceClaims" not in pod["spec"] and _EXTENDED not in pod["status"]:
                return ()
            claims = filter(None, (self.api.get(RESOURCE_CLAIM, key) for key in claim_keys(pod) if _is_done(new)))
            return [each["metadata"]["uid"] for each in (pod, *claims)]
        if kind is RESOURCE_CLAIM_TEMPLATE:
            waiting, self._lacking_templates = self._lacking_templates, {}
            return waiting
        if new:
            return (new["metadata"]["uid"],)
        return (owner.get("uid", ""),) if (owner := controller_of(old or {})) else ()

    def reconcile(self, key: str) -> None:
        if (obj := self.api.by_uid(key)) and obj["kind"] == RESOURCE_CLAIM.name:
            self._release(obj)
        elif obj and obj["kind"] == POD.name and not (has_ended(obj) or is_deleting(obj)):
            self._make_claims(obj)

    def _make_claims(self, pod: Object) -> None:
        api, namespace = self.api, pod["metadata"]["namespace"]
        statuses = {each.get("name"): each for each in status_of(pod).get("resourceClaimStatuses") or ()}
        for entry in pod["spec"].get("resourceClaims") or ():
            name, made = entry.get("name"), statuses.get(entry.get("name"), {}).get("resourceClaimName")
            is_served = name in statuses and (
                not made or node_of(pod) or api.get(RESOURCE_CLAIM, f"{namespace}/{made}")
            )
            if is_served or not entry.get("resourceClaimTemplateName"):
                continue
            if not (template := api.get(RESOURCE_CLAIM_TEMPLATE, f"{namespace}/{entry['resourceClaimTemplateName']}")):
                self._lacking_templates[pod["metadata"]["uid"]] = None
                continue
            meta = {
                "generateName": f"{pod['metadata']['name']}-{name}-",
                "namespace": namespace,
                "ownerReferences": [controller_reference(pod)],
                "annotations": {"resource.kubernetes.io/pod-claim-name": name},
            }
            claim: Object = {"apiVersion": RESOURCE_CLAIM.api_version(), "kind": RESOURCE_CLAIM.name, "metadata": meta}
            claim = api.create(RESOURCE_CLAIM, claim | {"spec": spec_of(template).get("spec") or {}})
            statuses[name] = {"name": name, "resourceClaimName": claim["metadata"]["name"]}
        if statuses:
            api.set_status(POD, pod, {"resourceClaimStatuses": list(statuses.values())})

    def _release(self, claim: Object) -> None:
        api, finalizers = self.api, claim["metadata"].get("finalizers") or []
        consumers = status_of(claim).get("reservedFor") or []
        left = [
            each for each in consumers if each.get("resource") != "pods" or not _is_done(api.by_uid(each.get("uid")))
        ]
        if left != consumers or (is_deleting(claim) and not left):
            cleared = {"allocation": None, "devices": None} if FINALIZER in finalizers and not left else {}
            claim = api.set_status(RESOURCE_CLAIM, claim, {"reservedFor": left or None, **cleared})
            if cleared:
                others = [name for name in finalizers if name != FINALIZER]
                api.patch(RESOURCE_CLAIM, claim, {"metadata": {"finalizers": others or None}})
        owner = controller_of(claim) or {}
        pod = api.by_uid(owner.get("uid", "")) if owner.get("kind") == POD.name else None
        if pod and _is_done(pod) and not left and (held := api.get(RESOURCE_CLAIM, key_of(claim))):
            api.delete(RESOURCE_CLAIM, held)


class DeviceDrivers(SimulatedController):
    """Reports at once that the `bindingConditions` of allocated devices are met. Its keys are those of claims."""

    kinds = (RESOURCE_CLAIM,)

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        return (key_of(new),) if new and "devices" not in status_of(new) else ()

    def reconcile(self, key: str) -> None:
        claim = self.api.get(RESOURCE_CLAIM, key) or {}
        reports = [
            {name: result[name] for name in ("driver", "pool", "device", "shareID") if name in result}
            | {"conditions": [condition(name, True, self.api.now) for name in result["bindingConditions"]]}
            for result in dig(claim, "status", "allocation", "devices", "results") or ()
            if result.get("bindingConditions")
        ]
        if reports and "devices" not in status_of(claim):
            self.api.set_status(RESOURCE_CLAIM, claim, {"devices": reports})
