"""Kueue's CRDs whose versions are converted by its webhook, which stops with Kueue.

Kubernetes' garbage collector and namespace controller ask for a kind's newest served version. If that needs a dead
webhook, deleted jobs keep their Workloads and namespaces never go. So only the stored version stays served.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from pumice.manifests.fields import dig
from pumice.manifests.kinds import Object


@dataclass(frozen=True)
class Conversion:
    """One CRD that depends on the webhook, with the JSON patches that end this and that bring it back."""

    crd: Object

    @property
    def name(self) -> str:
        return str(self.crd["metadata"]["name"])

    @property
    def stored(self) -> str:
        return storage_version(self.crd)

    @property
    def has_older_objects(self) -> bool:
        """Whether etcd may still hold objects in another version, which only the webhook can read rightly."""
        return bool(set(dig(self.crd, "status", "storedVersions") or ()) - {self.stored})

    @property
    def dropped(self) -> dict[int, str]:
        """The versions that are served and not stored, by their place in the CRD."""
        versions = enumerate(self.crd["spec"]["versions"])
        return {place: each["name"] for place, each in versions if each["served"] and not each["storage"]}

    def patch_to_end(self) -> list[Object]:
        return self._patch({"strategy": "None"}, served=False)

    def patch_to_restore(self) -> list[Object]:
        return self._patch(self.crd["spec"]["conversion"], served=True)

    def _patch(self, conversion: Object, *, served: bool) -> list[Object]:
        patch: list[Object] = [{"op": "replace", "path": "/spec/conversion", "value": conversion}]
        for place, name in self.dropped.items():
            patch.append({"op": "test", "path": f"/spec/versions/{place}/name", "value": name})
            patch.append({"op": "replace", "path": f"/spec/versions/{place}/served", "value": served})
        return patch


def storage_version(crd: Object) -> str:
    return next(str(each["name"]) for each in crd["spec"]["versions"] if each["storage"])


def conversions_of(crds: Iterable[Object]) -> list[Conversion]:
    """A CRD with a single version names the webhook too, up to Kueue 0.14, but never calls it."""
    named = (Conversion(crd) for crd in crds if dig(crd, "spec", "conversion", "strategy") == "Webhook")
    return [each for each in named if each.dropped or each.has_older_objects]
