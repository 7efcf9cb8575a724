"""The steps that keep a job and its Workload in line, whatever the kind of job.

Each pass finds the first thing that is out of line and yields the writes for that alone; their answers bring the next
pass. A job runs only while its Workload is admitted, and a Workload gives up quota only after its job has stopped.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

from pumice.controllers.base import Context, Controller, Effect
from pumice.controllers.integrations import workloads
from pumice.controllers.integrations.templates import ConflictError, Grant, grants_of
from pumice.errors import InputError
from pumice.manifests.job_kinds import Ending
from pumice.manifests.kinds import PRIORITY_CLASS, RESOURCE_FLAVOR, WORKLOAD, WORKLOAD_PRIORITY_CLASS, Kind, Object
from pumice.manifests.kueue.names import GATED_BY, IN_USE, JOB_UID, PREFIX, STARTS_LATER, priority_class_of
from pumice.manifests.kueue.status import WorkloadStatus, is_true
from pumice.manifests.kueue_pods import Scope
from pumice.manifests.meta import annotations_of, condition_of, is_deleting, key_of, labels_of, spec_of, status_of
from pumice.manifests.writes import Event, Outcome, Write, create, delete, difference, patch

_ELASTIC = f"{PREFIX}elastic-job"
_PRIORITY_FIELDS = ("priority", "priorityClassRef", "priorityClassName", "priorityClassSource")
_REFERENCED = (WORKLOAD, PRIORITY_CLASS, WORKLOAD_PRIORITY_CLASS, RESOURCE_FLAVOR)


class Tenant(ABC):
    """What one Workload holds quota for: a job, or some pods."""

    obj: Object
    """Whose labels configure the Workload, and who gets the events."""
    name: str
    """That of its Workload."""
    queue: str
    owners: list[Object]
    prebuilt = False
    """Someone else makes its Workload."""

    @abstractmethod
    def read_pod_sets(self) -> list[Object] | None:
        """As in a Workload's spec; None while some of its pods are still to come."""

    @abstractmethod
    def ending(self) -> Ending | None: ...

    @abstractmethod
    def is_started(self) -> bool: ...

    @abstractmethod
    def is_active(self) -> bool:
        """Whether pods of it may still run."""

    @abstractmethod
    def is_ready(self, counts: Mapping[str, int]) -> bool: ...

    @abstractmethod
    def reclaimable(self) -> Mapping[str, int]: ...

    @abstractmethod
    def start(self, grants: Callable[[], Mapping[str, Grant]], message: str) -> list[Effect]:
        """The next writes towards running; none once it runs."""

    @abstractmethod
    def stop(self, workload: Object | None, message: str) -> list[Effect]:
        """The next writes towards being stopped and restored; none once it is."""

    def annotations(self) -> dict[str, str]:
        """For its Workload."""
        return {}

    def priority_class(self) -> str:
        return ""

    @cached_property
    def pod_sets(self) -> list[Object] | None:
        return self.read_pod_sets()


class Integration(Controller[str]):
    """A controller of tenants. Subclasses find the tenant and the Workload of a key, and call `follow`."""

    kinds: tuple[Kind, ...] = _REFERENCED
    needs: tuple[tuple[Kind, str], ...] = tuple(
        (WORKLOAD, verb) for verb in ("create", "patch", "patch status", "delete")
    )

    def __init__(self, context: Context, scope: Scope) -> None:
        super().__init__(context)
        self.scope = scope
        self.waits_for_pods = bool(scope.args.wait_for_pods_ready)
        self._stalled: dict[str, None] = {}
        """The keys that may only lack a class, a flavor, a prebuilt Workload or the CRD."""
        self._served = False

    def listed(self, kind: Kind) -> Iterable[str]:
        served, self._served = self._served, bool(self.store.api_version(WORKLOAD))
        return list(self._stalled) if kind in _REFERENCED and (kind is not WORKLOAD or not served) else ()

    def refused(self, key: str, write: Write, outcome: Outcome) -> Iterable[Event]:
        if outcome.status in (400, 403, 422) and (subject := self.subject(key)):
            message = f"Could not {write.verb} {write.kind.name} {write.name}: {outcome.message}"
            yield Event(subject, "WriteRefused", message, warning=True)

    def follow(self, key: str, tenant: Tenant | None, workload: Object | None, now: float) -> list[Effect]:
        self._stalled.pop(key, None)
        if not tenant:
            return let_go(workload, now) if workload else []
        try:
            return self._next_step(tenant, workload, now) if workload else self._without_workload(tenant)
        except InputError:
            self._stalled[key] = None
            raise

    def _without_workload(self, tenant: Tenant) -> list[Effect]:
        if tenant.ending():
            return []
        if stopping := tenant.stop(None, "It has no Workload yet"):
            return stopping
        if tenant.is_active() or tenant.pod_sets is None:
            return []
        if tenant.prebuilt:
            raise InputError(f"its prebuilt Workload {tenant.name!r} does not exist yet")
        if not (api_version := self.store.api_version(WORKLOAD)):
            raise InputError("the cluster has no Workload CRD; install Kueue's CRDs, or deploy/crds/kueue.yaml")
        namespace = tenant.obj["metadata"]["namespace"]
        meta = {"name": tenant.name, "namespace": namespace, "finalizers": [IN_USE], "ownerReferences": tenant.owners}
        copied = self.scope.args.integrations.label_keys_to_copy
        labels = {key: value for key, value in labels_of(tenant.obj).items() if key in copied}
        meta["labels"] = labels | ({JOB_UID: tenant.owners[0]["uid"]} if tenant.owners[0].get("controller") else {})
        if annotations := self._annotations(tenant):
            meta["annotations"] = annotations
        spec = self._spec(tenant, api_version, tenant.pod_sets)
        events = [Event(tenant.obj, "CreatedWorkload", f"Created Workload: {namespace}/{tenant.name}")]
        if annotations_of(tenant.obj).get(_ELASTIC) == "true":
            message = f"{_ELASTIC} is not served: if the job grows, it is stopped and waits for quota again"
            events.append(Event(tenant.obj, "NotServed", message, warning=True))
        workload = {"apiVersion": api_version, "kind": WORKLOAD.name, "metadata": meta, "spec": spec}
        return [create(WORKLOAD, workload, events=events)]

    def _next_step(self, tenant: Tenant, workload: Object, now: float) -> list[Effect]:
        status = WorkloadStatus(workload, now)
        if status.true("Finished"):
            return unfinalize(workload)
        if ending := tenant.ending():
            return _finish(tenant, status, "Succeeded" if ending.succeeded else "Failed", ending.message)
        if is_deleting(workload):
            return tenant.stop(workload, "Workload is deleted") or unfinalize(workload)
        reserved = bool(status.fields.get("admission"))
        evicted = status.true("Evicted")
        if evicted or not status.true("Admitted"):
            if stopping := tenant.stop(workload, evicted.get("message", "") if evicted else "Not admitted"):
                return stopping
            if evicted and reserved:
                if not tenant.is_active():
                    status.release()
                return [*status.writes()]
        pod_sets = tenant.pod_sets or spec_of(workload)["podSets"]
        needed = self._needed(tenant, workload, pod_sets, reserved)
        if reserved and workloads.outgrown(workload, pod_sets, needed):
            return self._replace(tenant, status)
        if edit := self._edit(tenant, workload, pod_sets, reserved):
            return edit
        self._note_progress(tenant, status, needed)
        if writes := status.writes():
            return [*writes]
        if not status.true("Admitted"):
            return []
        try:
            message = f"Admitted by clusterQueue {status.fields['admission']['clusterQueue']}"
            return tenant.start(lambda: grants_of(self.store, workload), message)
        except ConflictError as conflict:
            return _finish(tenant, status, "FailedToStart", str(conflict))

    def _needed(self, tenant: Tenant, workload: Object, pod_sets: Sequence[Object], reserved: bool) -> dict[str, int]:
        """How many pods of each set the tenant may still run at once."""
        done = tenant.reclaimable() if self.scope.args.gate("ReclaimablePods") else {}
        needed = {each["name"]: max(0, each["count"] - done.get(each["name"], 0)) for each in pod_sets}
        if reserved and not tenant.is_started():
            # Starting will shrink a job that was admitted in part.
            held = workloads.held_counts(workload)
            needed |= {each["name"]: held.get(each["name"], 0) for each in pod_sets if "minCount" in each}
        return needed

    def _replace(self, tenant: Tenant, status: WorkloadStatus) -> list[Effect]:
        """A reservation cannot change, so a tenant that outgrew it starts over."""
        message = "It now needs more than its Workload was admitted with"
        if stopping := tenant.stop(status.obj, message):
            return stopping
        if tenant.is_active():
            return []
        if tenant.prebuilt:
            return _finish(tenant, status, "OutOfSync", message)
        event = Event(tenant.obj, "DeletedWorkload", f"Deleted not matching Workload: {key_of(status.obj)}")
        return [delete(WORKLOAD, status.obj, events=[event])]

    def _edit(self, tenant: Tenant, workload: Object, pod_sets: list[Object], reserved: bool) -> list[Effect]:
        """Carry the user's edits over to the Workload, as far as its reservation allows."""
        spec, meta = spec_of(workload), workload["metadata"]
        changes: Object = {}
        if not tenant.prebuilt:
            if not reserved and not workloads.same_pod_sets(pod_sets, spec["podSets"]):
                workloads.check_pod_sets(pod_sets)
                changes["podSets"] = pod_sets
            if not reserved and spec.get("queueName", "") != tenant.queue:
                changes["queueName"] = tenant.queue or None
            if not reserved and spec.get("maximumExecutionTimeSeconds") != workloads.time_limit(labels_of(tenant.obj)):
                changes["maximumExecutionTimeSeconds"] = workloads.time_limit(labels_of(tenant.obj))
            changes |= self._new_priority(tenant, workload, pod_sets, reserved)
        edit: Object = {"spec": changes} if changes else {}
        ours = {key: text for key, text in annotations_of(workload).items() if key in (GATED_BY, STARTS_LATER)}
        wanted = {key: text for key, text in self._annotations(tenant).items() if key in (GATED_BY, STARTS_LATER)}
        if not tenant.prebuilt and (annotations := difference(ours, wanted)):
            edit["metadata"] = {"annotations": annotations}
        owners = meta.get("ownerReferences") or []
        known = {owner["uid"] for owner in owners}
        if joining := [owner for owner in tenant.owners if owner["uid"] not in known]:
            edit.setdefault("metadata", {})["ownerReferences"] = owners + joining
        events = [Event(tenant.obj, "UpdatedWorkload", f"Updated Workload: {key_of(workload)}")] if changes else []
        return [patch(WORKLOAD, workload, edit, unchanged=True, events=events)] if edit else []

    def _new_priority(self, tenant: Tenant, workload: Object, pod_sets: list[Object], reserved: bool) -> Object:
        """Only a change of class counts, so that a priority set by hand on the Workload stays."""
        kind, name = priority_class_of(workload)
        own_class = kind == WORKLOAD_PRIORITY_CLASS.name
        label = labels_of(tenant.obj).get(workloads.PRIORITY_CLASS_LABEL)
        if (label or "default") == (name if own_class else "default") and (own_class or not label):
            return {}
        if reserved and not (own_class and label and self.store.get(WORKLOAD_PRIORITY_CLASS, label)):
            return {}
        old = {field: value for field, value in spec_of(workload).items() if field in _PRIORITY_FIELDS}
        new = workloads.priority_fields(
            self.store, workload["apiVersion"], tenant.obj, tenant.priority_class(), pod_sets
        )
        return difference(old, new)

    def _note_progress(self, tenant: Tenant, status: WorkloadStatus, needed: Mapping[str, int]) -> None:
        """Draft `reclaimablePods` and the condition PodsReady."""
        workload, reserved = status.obj, bool(status.fields.get("admission"))
        before = workloads.reclaimed(workload)
        counts = {each["name"]: each["count"] for each in spec_of(workload)["podSets"]}
        held = workloads.held_counts(workload) if reserved else None
        spare = {
            name: before.get(name, 0) if held and needed.get(name, 0) >= held[name] else count - needed.get(name, 0)
            for name, count in counts.items()
        }
        if (spare := {name: count for name, count in spare.items() if count > 0}) != before:
            status.fields["reclaimablePods"] = [{"name": name, "count": count} for name, count in spare.items()]
        if not self.waits_for_pods:
            return
        admitted = bool(status.true("Admitted"))
        was = (condition_of(workload, "PodsReady") or {}).get("reason") if admitted else None
        if admitted and tenant.is_started() and tenant.is_ready(needed):
            reason = "Recovered" if was in ("WaitForRecovery", "Recovered") else "Started"
            status.set("PodsReady", True, reason, "All pods are ready or have succeeded")
        else:
            reason = "WaitForRecovery" if was in ("Started", "Recovered", "WaitForRecovery") else "WaitForStart"
            status.set("PodsReady", False, reason, "Not all pods are ready or have succeeded")

    def _spec(self, tenant: Tenant, api_version: str, pod_sets: list[Object]) -> Object:
        workloads.check_pod_sets(pod_sets)
        spec = {"podSets": pod_sets, "active": True}
        spec |= workloads.priority_fields(self.store, api_version, tenant.obj, tenant.priority_class(), pod_sets)
        optional = {
            "queueName": tenant.queue,
            "maximumExecutionTimeSeconds": workloads.time_limit(labels_of(tenant.obj)),
        }
        return spec | {field: value for field, value in optional.items() if value}

    def _annotations(self, tenant: Tenant) -> dict[str, str]:
        gate = annotations_of(tenant.obj).get(GATED_BY)
        return tenant.annotations() | ({GATED_BY: gate} if gate else {})


def let_go(workload: Object, now: float) -> list[Effect]:
    """For a Workload whose tenant is gone. The garbage collector deletes it; an eviction need not wait for that."""
    if is_true(workload, "Evicted") and status_of(workload).get("admission") and not is_deleting(workload):
        status = WorkloadStatus(workload, now)
        status.release(requeue=False)
        return [*status.writes()]
    return unfinalize(workload)


def unfinalize(workload: Object) -> list[Effect]:
    finalizers = workload["metadata"].get("finalizers") or ()
    if IN_USE not in finalizers:
        return []
    left = [name for name in finalizers if name != IN_USE]
    return [patch(WORKLOAD, workload, {"metadata": {"finalizers": left or None}}, unchanged=True)]


def _finish(tenant: Tenant, status: WorkloadStatus, reason: str, message: str) -> list[Effect]:
    status.set("Finished", True, reason, message or f"The job has {reason.lower()}")
    failed = reason not in ("Succeeded", "Failed")
    text = f"Workload '{key_of(status.obj)}' is declared finished" + (f": {message}" if failed else "")
    return [*status.writes([Event(tenant.obj, "FinishedWorkload", text, warning=failed)])]
