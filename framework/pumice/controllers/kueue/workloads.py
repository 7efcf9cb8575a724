"""Writes what admission decided about each Workload."""

from collections.abc import Iterable

from pumice.controllers.base import Context, Controller, Effect
from pumice.controllers.kueue.finalizers import lacks_finalizer
from pumice.controllers.kueue.lifecycle import Lifecycle
from pumice.manifests.kinds import CLUSTER_QUEUE, RESOURCE_FLAVOR, WORKLOAD, WORKLOAD_PRIORITY_CLASS, Kind, Object
from pumice.manifests.kueue.admissions import write_claim
from pumice.manifests.kueue.config import admission_args
from pumice.manifests.kueue.names import IN_USE, QUOTA_CLAIM, priority_class_of
from pumice.manifests.meta import annotations_of, is_deleting, is_true, key_of, spec_of
from pumice.manifests.writes import Event, Outcome, Write, patch
from pumice.model import workload_jobs
from pumice.model.job import Job
from pumice.model.workload import Reservation, Workload

_FOR_GOOD = (400, 403, 422)


def _by_priority_class(workload: Object) -> tuple[str, ...]:
    kind, name = priority_class_of(workload)
    return (name,) if kind == WORKLOAD_PRIORITY_CLASS.name else ()


class Workloads(Controller[str]):
    """Writes each Workload's admission, claim, eviction and priority. Keys are those of the Workloads."""

    kinds = (WORKLOAD, WORKLOAD_PRIORITY_CLASS, CLUSTER_QUEUE, RESOURCE_FLAVOR)
    needs = ((WORKLOAD, "patch"), (WORKLOAD, "patch status"))

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._cluster = context.cluster
        self._feed = context.cluster.job_feed()
        self._args = admission_args(context.conf.action_args("enqueue"))
        self._by_class = self.store.index(WORKLOAD, _by_priority_class)
        self._priorities: dict[str, int] = {}
        """Edits of a class that have yet to reach its Workloads. At other times a Workload's priority is its own."""
        self._awaiting_finalizer: dict[tuple[Kind, str], dict[str, None]] = {}
        """The Workloads whose admission is not written until this ClusterQueue or flavor has its finalizer."""

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        if kind in (CLUSTER_QUEUE, RESOURCE_FLAVOR):
            return self._awaiting_finalizer.pop((kind, key_of(new or old or {})), ())
        if new is None:
            return ()
        if kind is WORKLOAD:
            return (key_of(new),)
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
        if (held := job.workload.reservation) and not held.recorded and (used := self._unprotected(held)):
            self._awaiting_finalizer.setdefault(used, {})[key] = None
            return ()
        effects = []
        if not is_true(obj, "Finished"):
            effects = Lifecycle(obj, job, job.workload, self._cluster.ledger, self._args, now).effects()
        if effects and isinstance(write := effects[0], Write):
            write.events += self._tell_preemptor(job, job.workload)
            return effects
        changes = self._outside_status(key, obj, job.workload)
        return [*effects, patch(WORKLOAD, obj, changes, unchanged=True)] if changes else effects

    def _unprotected(self, held: Reservation) -> tuple[Kind, str] | None:
        """A reservation's ClusterQueue or flavor that lacks its finalizer. Kueue's webhook adds that at creation."""
        flavors = ((RESOURCE_FLAVOR, name) for each in held.allotments for name in each.flavors.values())
        used = (CLUSTER_QUEUE, held.queue.name), *flavors
        return next((each for each in used if lacks_finalizer(self.store.get(*each))), None)

    def _tell_preemptor(self, job: Job, workload: Workload) -> tuple[Event, ...]:
        eviction, held = workload.eviction, workload.reservation
        if not (eviction and eviction.claimant and not eviction.recorded and held and held.recorded):
            return ()
        message = f"Preempted workload {job.key} (UID: {job.uid}) in ClusterQueue {held.queue.name}"
        preemptor = self.store.get(WORKLOAD, eviction.claimant.key)
        return (Event(preemptor, "PreemptedWorkload", message),) if preemptor else ()

    def _outside_status(self, key: str, obj: Object, workload: Workload) -> Object:
        """The patch of the Workload's metadata and spec, which cannot go with a write of its status."""
        meta: Object = {}
        spec: Object = {}
        claim = write_claim(workload.claim) if workload.claim else None
        if annotations_of(obj).get(QUOTA_CLAIM) != claim:
            meta["annotations"] = {QUOTA_CLAIM: claim}
        elif workload.claim and not workload.claim.recorded:
            # The very same claim was made before, so no change of the object will say that it is stored.
            workload_jobs.claim_recorded(self._cluster, workload, workload.claim)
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
        for_good = outcome.status in _FOR_GOOD
        workload_jobs.write_refused(self._cluster, job, workload, for_good=for_good, message=outcome.message)
        message = f"The API server refused an update: {outcome.message or outcome.status}"
        return (Event(obj, "UpdateRefused", message, warning=True),) if for_good else ()
