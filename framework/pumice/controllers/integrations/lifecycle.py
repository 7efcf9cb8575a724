"""The steps that keep a job and its Workload in line, whatever the kind of job.

Each pass finds the first thing that is out of line and yields the writes for that alone; their answers bring the next
pass. A job runs only while its Workload is admitted, and a Workload gives up quota only after its job has stopped.
"""

from collections.abc import Iterable, Mapping, Sequence

from pumice.controllers.base import Context, Controller, Effect
from pumice.controllers.integrations import growth, workload_writes, workloads
from pumice.controllers.integrations.managed_job import ManagedJob
from pumice.controllers.integrations.templates import ConflictError, pod_set_infos
from pumice.errors import InputError
from pumice.manifests.kinds import PRIORITY_CLASS, RESOURCE_FLAVOR, WORKLOAD, WORKLOAD_PRIORITY_CLASS, Kind, Object
from pumice.manifests.kueue.names import IN_USE
from pumice.manifests.kueue.scope import Scope
from pumice.manifests.kueue.status import WorkloadStatus
from pumice.manifests.meta import condition_of, is_deleting, is_true, key_of, spec_of, status_of
from pumice.manifests.writes import Event, Outcome, Write, delete, remove_finalizer

_REFERENCED = (WORKLOAD, PRIORITY_CLASS, WORKLOAD_PRIORITY_CLASS, RESOURCE_FLAVOR)


class Integration(Controller[str]):
    """The base of the controllers of managed jobs.

    A subclass finds the managed job and the Workload of a key, and calls `sync`.
    """

    kinds: tuple[Kind, ...] = _REFERENCED
    needs: tuple[tuple[Kind, str], ...] = tuple(
        (WORKLOAD, verb) for verb in ("create", "patch", "patch status", "delete")
    )

    def __init__(self, context: Context, scope: Scope) -> None:
        super().__init__(context)
        self.scope = scope
        self.waits_for_pods = bool(scope.args.wait_for_pods_ready)
        self._stalled: dict[str, None] = {}
        """The keys that failed, perhaps only for lack of a class, a flavor, a prebuilt Workload or the CRD."""
        self._served = False

    def listed(self, kind: Kind) -> Iterable[str]:
        if kind is WORKLOAD:
            served, self._served = self._served, bool(self.store.api_version(WORKLOAD))
            return () if served else list(self._stalled)
        return list(self._stalled) if self._stalled and kind in _REFERENCED else ()

    def refused(self, key: str, write: Write, outcome: Outcome) -> Iterable[Event]:
        if outcome.status in (400, 403, 422) and (subject := self.subject(key)):
            message = f"Could not {write.verb} {write.kind.name} {write.name}: {outcome.message}"
            yield Event(subject, "WriteRefused", message, warning=True)

    def sync(self, key: str, managed: ManagedJob | None, workload: Object | None, now: float) -> list[Effect]:
        """The next writes that bring a job and its Workload in line. Either may be missing."""
        self._stalled.pop(key, None)
        if not managed:
            return _release_orphan(workload, now) if workload else []
        try:
            return self._next_step(managed, workload, now) if workload else self._without_workload(managed)
        except InputError:
            self._stalled[key] = None
            raise

    def _without_workload(self, managed: ManagedJob) -> list[Effect]:
        if managed.ending():
            return []
        if stopping := managed.stop(None, "It has no Workload yet"):
            return stopping
        if managed.is_active() or managed.pod_sets is None:
            return []
        if managed.prebuilt:
            raise InputError(f"its prebuilt Workload {managed.name!r} does not exist yet")
        if not (api_version := self.store.api_version(WORKLOAD)):
            raise InputError("the cluster has no Workload CRD; install Kueue's CRDs, or deploy/crds/kueue.yaml")
        return [workload_writes.new_workload(self.scope, managed, api_version, managed.pod_sets)]

    def _next_step(self, managed: ManagedJob, workload: Object, now: float) -> list[Effect]:
        if is_true(workload, "Finished"):
            return [*remove_finalizer(WORKLOAD, workload, IN_USE)]
        if managed.new_slices and (managed.ending() or is_deleting(workload) or is_true(workload, "Evicted")):
            return growth.withdraw(managed.new_slices)
        status = WorkloadStatus(workload, now)
        if ending := managed.ending():
            return _finish(managed, status, "Succeeded" if ending.succeeded else "Failed", ending.message)
        if is_deleting(workload):
            return managed.stop(workload, "Workload is deleted") or [*remove_finalizer(WORKLOAD, workload, IN_USE)]
        reserved = bool(status.fields.get("admission"))
        evicted = status.true("Evicted")
        if evicted or not status.true("Admitted"):
            if stopping := managed.stop(workload, evicted.get("message", "") if evicted else "Not admitted"):
                return stopping
            if evicted and reserved:
                if not managed.is_active():
                    status.release()
                return [*status.writes()]
        pod_sets = managed.pod_sets or spec_of(workload)["podSets"]
        needed = self._needed(managed, workload, pod_sets, reserved)
        outgrown = reserved and workloads.outgrown(workload, pod_sets, needed)
        if outgrown and growth.can_grow(managed, workload, pod_sets):
            if growing := growth.grow(managed, workload, needed, now):
                return growing
            held = workloads.held_counts(workload)
            needed = {name: min(count, held[name]) for name, count in needed.items()}
        elif managed.new_slices:
            return growth.withdraw(managed.new_slices)
        elif outgrown:
            return self._replace(managed, status)
        if edit := workload_writes.sync_edits(self.store, managed, workload, pod_sets, reserved):
            return edit
        self._note_progress(managed, status, needed)
        if writes := status.writes():
            return [*writes]
        ledger = self.context.cluster.ledger
        if not status.true("Admitted") or ledger.has_outdated_places(key_of(workload)):
            return []
        managed.spare_ranks = ledger.spare_ranks(key_of(workload))
        try:
            message = f"Admitted by clusterQueue {status.fields['admission']['clusterQueue']}"
            return managed.start(lambda: pod_set_infos(self.store, workload), message)
        except ConflictError as conflict:
            return _finish(managed, status, "FailedToStart", str(conflict))

    def _needed(
        self, managed: ManagedJob, workload: Object, pod_sets: Sequence[Object], reserved: bool
    ) -> dict[str, int]:
        """How many pods of each set the job may still run at once."""
        done = managed.reclaimable() if self.scope.args.gate("ReclaimablePods") else {}
        needed = {each["name"]: max(0, each["count"] - done.get(each["name"], 0)) for each in pod_sets}
        if reserved and not managed.is_started():
            # Starting will shrink a job that was admitted in part.
            held = workloads.held_counts(workload)
            needed |= {each["name"]: held.get(each["name"], 0) for each in pod_sets if "minCount" in each}
        return needed

    def _replace(self, managed: ManagedJob, status: WorkloadStatus) -> list[Effect]:
        """Stop a job that has outgrown its reservation, and delete its Workload. A reservation cannot change."""
        message = "It now needs more than its Workload was admitted with"
        if stopping := managed.stop(status.obj, message):
            return stopping
        if managed.is_active():
            return []
        if managed.prebuilt:
            return _finish(managed, status, "OutOfSync", message)
        event = Event(managed.obj, "DeletedWorkload", f"Deleted not matching Workload: {key_of(status.obj)}")
        return [delete(WORKLOAD, status.obj, events=[event])]

    def _note_progress(self, managed: ManagedJob, status: WorkloadStatus, needed: Mapping[str, int]) -> None:
        """Draft `reclaimablePods` and the condition PodsReady."""
        workload, reserved = status.obj, bool(status.fields.get("admission"))
        before = workloads.reclaimed(workload)
        counts = {each["name"]: each["count"] for each in spec_of(workload)["podSets"]}
        held = workloads.held_counts(workload) if reserved else None
        reclaimable = {
            name: before.get(name, 0) if held and needed.get(name, 0) >= held[name] else count - needed.get(name, 0)
            for name, count in counts.items()
        }
        if (reclaimable := {name: count for name, count in reclaimable.items() if count > 0}) != before:
            status.fields["reclaimablePods"] = [{"name": name, "count": count} for name, count in reclaimable.items()]
        if not self.waits_for_pods:
            return
        admitted = bool(status.true("Admitted"))
        was = (condition_of(workload, "PodsReady") or {}).get("reason") if admitted else None
        if admitted and managed.is_started() and managed.is_ready(needed):
            reason = "Recovered" if was in ("WaitForRecovery", "Recovered") else "Started"
            status.set("PodsReady", True, reason, "All pods are ready or have succeeded")
        else:
            reason = "WaitForRecovery" if was in ("Started", "Recovered", "WaitForRecovery") else "WaitForStart"
            status.set("PodsReady", False, reason, "Not all pods are ready or have succeeded")


def _release_orphan(workload: Object, now: float) -> list[Effect]:
    """Free the quota and the finalizer of a Workload whose job is gone.

    The garbage collector deletes the Workload, or `Orphans` finishes it; an eviction need not wait for either.
    """
    if is_true(workload, "Evicted") and status_of(workload).get("admission") and not is_deleting(workload):
        status = WorkloadStatus(workload, now)
        status.release(requeue=False)
        return [*status.writes()]
    return [*remove_finalizer(WORKLOAD, workload, IN_USE)]


def _finish(managed: ManagedJob, status: WorkloadStatus, reason: str, message: str) -> list[Effect]:
    status.set("Finished", True, reason, message or f"The job has {reason.lower()}")
    failed = reason not in ("Succeeded", "Failed")
    text = f"Workload '{key_of(status.obj)}' is declared finished" + (f": {message}" if failed else "")
    return [*status.writes([Event(managed.obj, "FinishedWorkload", text, warning=failed)])]
