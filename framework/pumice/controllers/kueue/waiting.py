"""Writes why each Workload that has no quota waits."""

from collections.abc import Iterable

from pumice.controllers.base import Effect
from pumice.controllers.status.reporter import Reporter
from pumice.manifests.kinds import WORKLOAD, Kind, Object
from pumice.manifests.kueue.status import WorkloadStatus
from pumice.manifests.meta import key_of, status_of
from pumice.manifests.writes import Event
from pumice.model.resources import quantities

_OWN_REASONS = ("PluginFailed", "InternalError", "WaitingForNodes")
"""Kueue has no such reasons, so they are written as WaitingForQuota."""


class WaitingReasons(Reporter):
    """Writes the condition QuotaReserved of the Workloads that wait. Keys are those of the Workloads."""

    kinds = (WORKLOAD,)
    needs = ((WORKLOAD, "patch status"),)

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        return (key_of(new),) if new and not status_of(new).get("admission") else ()

    def noticed(self) -> Iterable[str]:
        return [job.key for job in self.changed_jobs() if job.workload and not job.workload.reservation]

    def only_informs(self, key: str) -> bool:
        """Any reason but an ordinary wait may be read back, or be a fault to warn of."""
        job = self.cluster.ledger.jobs.get(key)
        reason = job.reason if job and job.workload and job.workload.live else None
        return not reason or reason.code in ("WaitingForQuota", *_OWN_REASONS)

    def report(self, key: str, now: float) -> tuple[Effect, bool] | None:
        obj, job = self.store.get(WORKLOAD, key), self.cluster.ledger.jobs.get(key)
        if not (obj and job and (workload := job.workload) and workload.live and (reason := job.reason)):
            return None
        # Nothing may get in the way of the write that records a claim.
        if workload.reservation or status_of(obj).get("admission") or (workload.claim and not workload.claim.recorded):
            return None
        status = WorkloadStatus(obj, now)
        code = "WaitingForQuota" if reason.code in _OWN_REASONS else reason.code
        only_rewords = (status.get("QuotaReserved") or {}).get("reason") == code
        changed = status.unreserve(code, reason.message)
        if workload.pod_sets:
            status.fields["resourceRequests"] = [
                {"name": each.name, "resources": quantities({name: n * each.count for name, n in each.request.items()})}
                for each in workload.pod_sets
            ]
        writes = status.writes([Event(obj, code, reason.message, warning=True)] if changed and not only_rewords else ())
        return (writes[0], only_rewords) if writes else None
