"""Kueue's `objectRetentionPolicies`: deletes what has ended, once it has been kept for long enough."""

from collections.abc import Iterable

from pumice.controllers.base import Context, Controller, Effect, WakeAt
from pumice.manifests.kinds import WORKLOAD, Kind, Object
from pumice.manifests.kueue.scope import Scope
from pumice.manifests.kueue.status import WorkloadStatus, changed_at
from pumice.manifests.meta import is_deleting, key_of, spec_of
from pumice.manifests.writes import Event, delete

_BY_KUEUE = "DeactivatedDueTo"
"""How the reason of an eviction begins if it was not a user who deactivated the Workload."""


class Retention(Controller[str]):
    """Deletes finished Workloads, and the jobs whose Workloads Pumice deactivated. Keys are those of the Workloads."""

    kinds = (WORKLOAD,)

    def __init__(self, context: Context, scope: Scope) -> None:
        super().__init__(context)
        self.needs = tuple((kind, "delete") for kind in (WORKLOAD, *(each.kind for each in scope.job_kinds)))
        self._scope = scope
        self._policy = policy = scope.args.object_retention_policies.workloads
        self._is_on = policy.after_finished is not None or policy.after_deactivated_by_kueue is not None

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        return (key_of(new),) if new and self._is_on else ()

    def reconcile(self, key: str, now: float) -> Iterable[Effect]:
        workload = self.store.get(WORKLOAD, key)
        if not workload or is_deleting(workload):
            return ()
        status = WorkloadStatus(workload, now)
        if finished := status.true("Finished"):
            return _expire(WORKLOAD, workload, finished, self._policy.after_finished, now)
        evicted = status.true("Evicted") or {}
        deactivated = spec_of(workload).get("active") is False and str(evicted.get("reason")).startswith(_BY_KUEUE)
        if deactivated and (job := self._scope.job_of(workload)) and not is_deleting(job.obj):
            return _expire(job.kind, job.obj, evicted, self._policy.after_deactivated_by_kueue, now)
        return ()


def _expire(kind: Kind, obj: Object, condition: Object, kept_for: float | None, now: float) -> list[Effect]:
    if kept_for is None:
        return []
    if now < (end := changed_at(condition) + kept_for):
        return [WakeAt(end)]
    return [delete(kind, obj, events=[Event(obj, "Deleted", "Deleted, as its retention period has passed")])]
