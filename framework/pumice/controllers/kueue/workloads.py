"""Writes what admission decided about each Workload, and why the others wait."""

from collections.abc import Iterable

from pumice.controllers.base import Context, Controller, Effect
from pumice.controllers.kueue.lifecycle import Lifecycle
from pumice.controllers.status.reporter import Reporter
from pumice.manifests.kinds import WORKLOAD, WORKLOAD_PRIORITY_CLASS, Kind, Object
from pumice.manifests.kueue.config import AdmissionArgs
from pumice.manifests.kueue.names import IN_USE, QUOTA_CLAIM, priority_class_of
from pumice.manifests.kueue.status import WorkloadStatus, is_true
from pumice.manifests.kueue.workloads import write_claim
from pumice.manifests.meta import annotations_of, is_deleting, spec_of, status_of
from pumice.manifests.writes import Event, Outcome, Write, patch
from pumice.model.job import Job
from pumice.model.reasons import Reason
from pumice.model.resources import quantities
from pumice.model.timers import backoff
from pumice.model.workload import Workload

_FOR_GOOD = (400, 403, 422)
_OWN_REASONS = ("PluginFailed", "WaitingForNodes")


def _by_priority_class(workload: Object) -> tuple[str, ...]:
    kind, name = priority_class_of(workload)
    return (name,) if kind == WORKLOAD_PRIORITY_CLASS.name else ()


class Workloads(Controller[str]):
    kinds = (WORKLOAD, WORKLOAD_PRIORITY_CLASS)
    needs = ((WORKLOAD, "patch"), (WORKLOAD, "patch status"))

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._cluster = context.cluster
        self._feed = context.cluster.job_feed()
        args = context.conf.action_args("enqueue")
        self._args = args if isinstance(args, AdmissionArgs) else AdmissionArgs()
        self._by_class = self.store.index(WORKLOAD, _by_priority_class)
        self._priorities: dict[str, int] = {}
        """Edits of a class that have yet to reach its Workloads. At other times a Workload's priority is its own."""

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        if new is None:
            return ()
        if kind is WORKLOAD:
            return (f"{new['metadata']['namespace']}/{new['metadata']['name']}",)
        if not isinstance(value := new.get("value"), int) or (old and old.get("value") == value):
            return ()
        keys = list(self._by_class[new["metadata"]["name"]])
        self._priorities |= dict.fromkeys(keys, value)
        return keys

    def noticed(self) -> Iterable[str]:
        keys = [job.key for job in self._feed if job.workload]
        self._feed.clear()
        return keys

    def subject(self, key: str) -> Object | None:
        return self.store.get(WORKLOAD, key)

    def reconcile(self, key: str, now: float) -> Iterable[Effect]:
        obj, job = self.store.get(WORKLOAD, key), self._cluster.ledger.jobs.get(key)
        if not (obj and job and job.workload and job.uid == obj["metadata"]["uid"]):
            self._priorities.pop(key, None)
            return ()
        effects = Lifecycle(obj, job, job.workload, self._cluster.ledger, self._args, now).effects()
        if effects and isinstance(write := effects[0], Write):
            write.events += self._tell_preemptor(job, job.workload)
            return effects
        changes = self._outside_status(key, obj, job.workload)
        return [*effects, patch(WORKLOAD, obj, changes, unchanged=True)] if changes else effects

    def _tell_preemptor(self, job: Job, workload: Workload) -> tuple[Event, ...]:
        ouster, held = workload.ouster, workload.reservation
        if not (ouster and ouster.claimant and not ouster.recorded and held and held.recorded):
            return ()
        message = f"Preempted workload {job.key} (UID: {job.uid}) in ClusterQueue {held.queue.name}"
        preemptor = self.store.get(WORKLOAD, ouster.claimant.key)
        return (Event(preemptor, "PreemptedWorkload", message),) if preemptor else ()

    def _outside_status(self, key: str, obj: Object, workload: Workload) -> Object:
        meta: Object = {}
        spec: Object = {}
        claim = write_claim(workload.claim) if workload.claim else None
        if annotations_of(obj).get(QUOTA_CLAIM) != claim:
            meta["annotations"] = {QUOTA_CLAIM: claim}
        elif workload.claim and not workload.claim.recorded:
            # The very same claim was made before, so no change of the object will say that it is stored.
            workload.claim.recorded = True
            for victim in workload.victims:
                self._cluster.touch(victim)
        finalizers = obj["metadata"].get("finalizers") or []
        if IN_USE in finalizers and not workload.owner_kind and (is_deleting(obj) or is_true(obj, "Finished")):
            meta["finalizers"] = [name for name in finalizers if name != IN_USE]
        if workload.live and is_true(obj, "DeactivationTarget"):
            spec["active"] = False
        priority = spec_of(obj).get("priority")
        if self._priorities.get(key, priority) == priority or is_true(obj, "Finished"):
            self._priorities.pop(key, None)
        else:
            spec["priority"] = self._priorities[key]
        return {name: part for name, part in (("metadata", meta), ("spec", spec)) if part}

    def refused(self, key: str, write: Write, outcome: Outcome) -> Iterable[Event]:
        obj, job = self.store.get(WORKLOAD, key), self._cluster.ledger.jobs.get(key)
        if not (obj and job and (workload := job.workload)) or outcome.status in (404, 409):
            return ()
        if workload.ouster:
            workload.ouster.refused = True
        undecided = (held := workload.claim or workload.reservation) and not held.recorded
        if undecided and outcome.status in _FOR_GOOD:
            self._undo(job, workload, outcome)
        self._cluster.ledger.stirred |= {held.queue: None} if held else {}
        self._cluster.touch(job)
        message = f"The API server refused an update: {outcome.message or outcome.status}"
        return (Event(obj, "UpdateRefused", message, warning=True),) if outcome.status in _FOR_GOOD else ()

    def _undo(self, job: Job, workload: Workload, outcome: Outcome) -> None:
        """Quota that can never be written must not stay taken."""
        ledger = self._cluster.ledger
        for spared in ledger.drop_claim(job, workload):
            self._cluster.touch(spared)
        if workload.reservation:
            ledger.freed[workload.reservation.queue] = None
        with ledger.editing(job, workload):
            workload.reservation = workload.ouster = None
            workload.setbacks += 1
            workload.paused_until = ledger.now + backoff(workload.setbacks, 1.0, 600.0)
        ledger.deadlines.set(job, workload.paused_until)
        job.verdict.reason = Reason(f"the API server refused its admission: {outcome.message}", "PendingEvaluation")


class WaitingReasons(Reporter):
    kinds = (WORKLOAD,)
    needs = ((WORKLOAD, "patch status"),)

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        waits = new and not status_of(new).get("admission")
        return (f"{new['metadata']['namespace']}/{new['metadata']['name']}",) if new and waits else ()

    def noticed(self) -> Iterable[str]:
        return [job.key for job in self.changed_jobs() if job.workload and not job.workload.reservation]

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
        news = status.unreserve(code, reason.message)
        if workload.pod_sets:
            status.fields["resourceRequests"] = [
                {"name": each.name, "resources": quantities({name: n * each.count for name, n in each.request.items()})}
                for each in workload.pod_sets
            ]
        writes = status.writes([Event(obj, code, reason.message, warning=True)] if news and not only_rewords else ())
        return (writes[0], only_rewords) if writes else None
