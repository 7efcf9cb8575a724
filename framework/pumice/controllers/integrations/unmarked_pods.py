"""Adds what an admission puts in a job's templates to those pods that were made from an older template.

mpi-operator 0.6 and 0.7 make the launcher's Job while the MPIJob is suspended, and never update its template. Such a
pod lacks its pod set and its flavors' node labels and tolerations, so it is not placed until it has them.
"""

from collections.abc import Iterable, Iterator

from pumice.controllers.base import Context, Controller, Effect
from pumice.controllers.integrations.managed_pods import release
from pumice.controllers.integrations.templates import PodSetInfo, pod_set_infos
from pumice.manifests.kinds import POD, WORKLOAD, Kind, Object
from pumice.manifests.kueue.names import ELASTIC, WORKLOAD_NAME
from pumice.manifests.kueue.pod_marks import is_gated
from pumice.manifests.kueue.scope import Scope
from pumice.manifests.kueue.slices import first_name
from pumice.manifests.meta import annotations_of, controller_of, is_true, key_of, spec_of, status_of
from pumice.manifests.pod_status import is_live
from pumice.manifests.writes import patch


class UnmarkedPods(Controller[str]):
    """Marks each such pod that Pumice places or holds, once its Workload is admitted. Keys are those of the pods."""

    needs = ((POD, "patch"),)

    def __init__(self, context: Context, scope: Scope) -> None:
        super().__init__(context)
        self.kinds = (POD, WORKLOAD, *scope.kinds)
        self._scope = scope
        self._waiting: dict[str, dict[str, None]] = {}
        """The keys of the pods that wait for each Workload's admission."""

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        if kind is POD:
            return (key_of(new),) if new and self._may_be_unmarked(new) else ()
        if kind is WORKLOAD:
            return self._waiting.pop(key_of(new or old or {}), ())
        return list(self._scope.pods_moved(kind, old, new))

    def subject(self, key: str) -> Object | None:
        return self.store.get(POD, key)

    def reconcile(self, key: str, now: float) -> Iterator[Effect]:
        pod = self.store.get(POD, key)
        if not (pod and self._may_be_unmarked(pod) and (member := self._scope.unmarked_member(pod))):
            return
        workload = self.store.get(WORKLOAD, member.workload)
        if not (workload and _may_run(workload)):
            self._waiting.setdefault(member.workload, {})[key] = None
            return
        without_pod_set = PodSetInfo(0, [{"annotations": {WORKLOAD_NAME: first_name(workload)}}])
        info = pod_set_infos(self.store, workload).get(member.pod_set, without_pod_set)
        yield patch(POD, pod, release(pod, info), unchanged=True)

    def _may_be_unmarked(self, pod: Object) -> bool:
        spec = spec_of(pod)
        is_held = spec.get("schedulerName") in self._scope.scheduler_names or is_gated(pod, ELASTIC)
        waits = is_held and not spec.get("nodeName")
        return waits and WORKLOAD_NAME not in annotations_of(pod) and bool(controller_of(pod)) and is_live(pod)


def _may_run(workload: Object) -> bool:
    admitted = is_true(workload, "Admitted") and bool(status_of(workload).get("admission"))
    return admitted and not (is_true(workload, "Evicted") or is_true(workload, "Finished"))
