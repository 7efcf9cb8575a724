"""Lets go of the pods that have the finalizer of Kueue's webhook, or of Pumice's."""

from collections.abc import Iterable

from pumice.controllers.base import Controller, Effect
from pumice.manifests.kinds import POD, Kind, Object
from pumice.manifests.kueue.pod_marks import MANAGED
from pumice.manifests.meta import key_of
from pumice.manifests.pod_status import is_live
from pumice.manifests.writes import remove_finalizer


class PodFinalizers(Controller[str]):
    """Takes the finalizer `kueue.x-k8s.io/managed` off a pod that has ended or is being deleted, labelled or not."""

    kinds = (POD,)
    needs = ((POD, "patch"),)

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        return (key_of(new),) if new and MANAGED in (new["metadata"].get("finalizers") or ()) else ()

    def reconcile(self, key: str, now: float) -> Iterable[Effect]:
        pod = self.store.get(POD, key)
        return remove_finalizer(POD, pod, MANAGED) if pod and not is_live(pod) else ()
