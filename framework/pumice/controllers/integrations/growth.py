"""How an elastic job grows without stopping: a new Workload waits for the further quota, and then replaces the old."""

import hashlib
from collections.abc import Mapping, Sequence

from pumice.controllers.base import Effect
from pumice.controllers.integrations import workloads
from pumice.controllers.integrations.managed_job import ManagedJob
from pumice.manifests.kinds import WORKLOAD, Object
from pumice.manifests.kueue.names import IN_USE, REPLACES, SLICE_NAME, STARTS_LATER, past_seconds_field
from pumice.manifests.kueue.slices import first_name, is_elastic
from pumice.manifests.kueue.status import WorkloadStatus, changed_at, past_seconds
from pumice.manifests.meta import annotations_of, condition_of, is_deleting, key_of, labels_of, spec_of
from pumice.manifests.writes import Event, create, delete, difference, patch, remove_finalizer

REPLACED = "WorkloadSliceReplaced"
"""Why the old slice has finished."""
_ONLY_RANKS = {"podIndexLabel", "subGroupIndexLabel", "subGroupCount"}
"""The fields of a `topologyRequest` that ask for no level."""


def can_grow(managed: ManagedJob, workload: Object, pod_sets: Sequence[Object]) -> bool:
    """Whether a job that has outgrown its Workload only wants more of the same pods, anywhere, and is elastic."""
    rigid = any(
        "minCount" in each or each.get("topologyRequest", {}).keys() - _ONLY_RANKS
        for each in spec_of(workload)["podSets"]
    )
    same_pods = not workloads.outgrown(workload, pod_sets, {each["name"]: 0 for each in pod_sets})
    return is_elastic(workload) and managed.is_started() and same_pods and not (rigid or managed.prebuilt)


def withdraw(slices: Sequence[Object]) -> list[Effect]:
    """The next writes towards deleting new slices that are no longer wanted."""
    return [write for each in slices for write in remove_finalizer(WORKLOAD, each, IN_USE) or [delete(WORKLOAD, each)]]


def grow(managed: ManagedJob, old: Object, needed: Mapping[str, int], now: float) -> list[Effect]:
    """The next writes towards a slice of these counts in place of `old`."""
    spec = spec_of(old) | {
        "podSets": [each | {"count": needed.get(each["name"], 0)} for each in spec_of(old)["podSets"]]
    }
    if not managed.new_slices:
        return [_create(managed, old, spec)]
    new, *surplus = managed.new_slices
    status = WorkloadStatus(new, now)
    if surplus or is_deleting(new) or status.true("Finished"):
        return withdraw(surplus or [new])
    if not status.fields.get("admission"):
        changes = difference(spec_of(new), spec | {"active": spec_of(new).get("active", True)})
        return [patch(WORKLOAD, new, {"spec": changes}, unchanged=True)] if changes else []
    if status.true("Evicted"):
        status.release()
        return [*status.writes()]
    return _hand_over(managed, WorkloadStatus(old, now), status) if status.true("Admitted") else []


def _create(managed: ManagedJob, old: Object, spec: Object) -> Effect:
    """The new slice has no gang, since its further pods join those that run."""
    marks = {REPLACES: key_of(old), SLICE_NAME: first_name(old), STARTS_LATER: ",".join(_names(spec))}
    digest = hashlib.sha256(old["metadata"]["uid"].encode()).hexdigest()
    name = f"{first_name(old).rpartition('-')[0][:242]}-{digest[:10]}"
    meta = {"name": name, "namespace": old["metadata"]["namespace"], "finalizers": [IN_USE]}
    meta |= {"ownerReferences": managed.owners, "labels": dict(labels_of(old))}
    meta["annotations"] = {**annotations_of(old), **marks}
    workload = {"apiVersion": old["apiVersion"], "kind": WORKLOAD.name, "metadata": meta, "spec": spec}
    return create(
        WORKLOAD, workload, events=[Event(managed.obj, "CreatedWorkload", f"Created Workload: {key_of(workload)}")]
    )


def _names(spec: Object) -> list[str]:
    return [each["name"] for each in spec["podSets"]]


def _hand_over(managed: ManagedJob, old: WorkloadStatus, new: WorkloadStatus) -> list[Effect]:
    """Finish the old slice. The time that it has run counts against the new one's maximum execution time."""
    ran = past_seconds(old.fields) + int(old.now - changed_at(condition_of(old.obj, "Admitted") or {}))
    if spec_of(new.obj).get("maximumExecutionTimeSeconds") and ran > 0 and not past_seconds(new.fields):
        new.fields[past_seconds_field(new.obj["apiVersion"])] = ran
        return [*new.writes()]
    message = f"Replaced by the larger Workload {key_of(new.obj)}"
    old.set("Finished", True, REPLACED, message)
    return [*old.writes([Event(managed.obj, REPLACED, message)])]
