"""A stand-in for the users in a trace, who submit a lost pod again."""

from collections.abc import Iterable

from pumice.manifests.kinds import POD, POD_GROUP, Kind, Object
from pumice.manifests.meta import annotations_of, is_deleting
from pumice.manifests.pod_status import is_live
from pumice.manifests.pods import GROUP_NAME
from pumice.simulator.api import MemoryApi
from pumice.simulator.controllers.base import SimulatedController
from pumice.simulator.patches import merge

RESUBMIT = "pumice.dev/simulated-resubmit"
"""Marks a bare pod that is replaced for as long as its PodGroup exists."""


class Resubmits(SimulatedController):
    """Replaces each deleted pod that is marked `RESUBMIT`. That is far cheaper to simulate than a Job for each row."""

    kinds = (POD,)

    def __init__(self, api: MemoryApi) -> None:
        super().__init__(api)
        self._lost: dict[str, Object] = {}

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        if not old or (new and not is_deleting(new)) or RESUBMIT not in annotations_of(old) or not is_live(old):
            return ()
        self._lost[old["metadata"]["uid"]] = old
        return (old["metadata"]["uid"],)

    def reconcile(self, key: str) -> None:
        lost = self._lost.pop(key)
        namespace, group = lost["metadata"]["namespace"], annotations_of(lost).get(GROUP_NAME)
        if self.api.get(POD_GROUP, f"{namespace}/{group}"):
            meta = {"generateName": f"{group}-", "namespace": namespace, "annotations": annotations_of(lost)}
            spec = merge(lost["spec"], {"nodeName": None})
            self.api.create(POD, {"apiVersion": "v1", "kind": POD.name, "metadata": meta, "spec": spec})
