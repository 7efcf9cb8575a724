"""Frees the quota of Workloads whose job is gone, without waiting for a garbage collector that may never come."""

from collections.abc import Iterable

from pumice.controllers.base import Context, Controller, Effect, WakeAt
from pumice.manifests.kinds import POD, WORKLOAD, Kind, Object
from pumice.manifests.kueue.names import IN_USE
from pumice.manifests.kueue.obstacles import is_orphaned
from pumice.manifests.kueue.pod_marks import by_workload
from pumice.manifests.kueue.scope import Scope
from pumice.manifests.kueue.status import WorkloadStatus
from pumice.manifests.meta import is_deleting, is_true, key_of
from pumice.manifests.pod_status import is_live
from pumice.manifests.writes import remove_finalizer

_WATCH_LAG = 5.0
"""How long a job may be missing before its Workload is finished. A new job may be seen later than its Workload."""


class Orphans(Controller[str]):
    """Finishes a Workload that has lost its job, as Kueue does. Keys are those of the Workloads.

    Pumice cannot see a job of a kind that it does not serve. Such a job's Workload is let go once it is being deleted
    and none of its pods is left.
    """

    needs = ((WORKLOAD, "patch"), (WORKLOAD, "patch status"))

    def __init__(self, context: Context, scope: Scope) -> None:
        super().__init__(context)
        self.kinds = (WORKLOAD, POD, *scope.kinds)
        self._scope = scope
        self._missed_since: dict[str, float] = {}

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        if kind is WORKLOAD:
            key = key_of(new or old or {})
            return () if old and new and key not in self._missed_since and _ties(old) == _ties(new) else (key,)
        if not old:
            return ()
        gone = not new or new["metadata"]["uid"] != old["metadata"]["uid"]
        owned = self._scope.workloads_of(kind, key_of(old)) if gone else ()
        return (*owned, *(by_workload(old) if kind is POD and not is_live(new) else ()))

    def reconcile(self, key: str, now: float) -> Iterable[Effect]:
        workload, missed_since = self.store.get(WORKLOAD, key), self._missed_since.pop(key, now)
        if not workload:
            return ()
        if is_deleting(workload):
            pods = self.store.index(POD, by_workload)[key].values()
            abandoned = self._scope.is_foreign(workload) and not any(map(is_live, pods))
            return remove_finalizer(WORKLOAD, workload, IN_USE) if abandoned else ()
        if is_true(workload, "Finished"):
            return ()
        if self._scope.has_lost_owner(workload):
            self._missed_since[key] = missed_since
            if now < missed_since + _WATCH_LAG:
                return (WakeAt(missed_since + _WATCH_LAG),)
        elif not is_orphaned(workload):
            return ()
        status = WorkloadStatus(workload, now)
        status.set("Finished", True, "OwnerNotFound", "Its job no longer exists")
        return status.writes()


def _ties(workload: Object) -> object:
    """What ties a Workload to its job. Its progress makes it no orphan."""
    return tuple(map(workload["metadata"].get, ("uid", "ownerReferences", "labels", "deletionTimestamp", "finalizers")))
