"""The writes that make a managed job's Workload, and that carry the user's edits over to it."""

from pumice.controllers.base import Effect
from pumice.controllers.integrations import workloads
from pumice.controllers.integrations.managed_job import ManagedJob
from pumice.manifests.kinds import WORKLOAD, WORKLOAD_PRIORITY_CLASS, Object
from pumice.manifests.kueue.names import ELASTIC, GATED_BY, IN_USE, JOB_UID, REPLACES, STARTS_LATER, priority_class_of
from pumice.manifests.kueue.provisioning import parameter_annotations
from pumice.manifests.kueue.scope import Scope
from pumice.manifests.kueue.slices import is_elastic
from pumice.manifests.meta import annotations_of, key_of, labels_of, spec_of
from pumice.manifests.store import Store
from pumice.manifests.writes import Event, Write, create, difference, patch

_PRIORITY_FIELDS = ("priority", "priorityClassRef", "priorityClassName", "priorityClassSource")
_FOLLOWED = (ELASTIC, GATED_BY, REPLACES, STARTS_LATER)
"""The annotations of a Workload that follow its job."""


def new_workload(scope: Scope, managed: ManagedJob, api_version: str, pod_sets: list[Object]) -> Write:
    namespace = managed.obj["metadata"]["namespace"]
    meta = {"name": managed.name, "namespace": namespace, "finalizers": [IN_USE], "ownerReferences": managed.owners}
    copied = scope.args.integrations.label_keys_to_copy
    labels = {key: value for key, value in labels_of(managed.obj).items() if key in copied}
    meta["labels"] = labels | ({JOB_UID: managed.owners[0]["uid"]} if managed.owners[0].get("controller") else {})
    if annotations := _annotations(managed):
        meta["annotations"] = annotations
    spec = _spec(scope.store, managed, api_version, pod_sets)
    events = [Event(managed.obj, "CreatedWorkload", f"Created Workload: {namespace}/{managed.name}")]
    if is_elastic(managed.obj) and ELASTIC not in annotations:
        message = f"{ELASTIC} has no effect here: if the job grows, it is stopped and waits for quota again"
        events.append(Event(managed.obj, "NotServed", message, warning=True))
    workload = {"apiVersion": api_version, "kind": WORKLOAD.name, "metadata": meta, "spec": spec}
    return create(WORKLOAD, workload, events=events)


def sync_edits(
    store: Store, managed: ManagedJob, workload: Object, pod_sets: list[Object], reserved: bool
) -> list[Effect]:
    """Carry the user's edits over to the Workload, as far as its reservation allows."""
    spec, meta = spec_of(workload), workload["metadata"]
    changes: Object = {}
    if not managed.prebuilt:
        if not reserved and not workloads.same_pod_sets(pod_sets, spec["podSets"]):
            workloads.check_pod_sets(pod_sets)
            changes["podSets"] = pod_sets
        if not reserved and spec.get("queueName", "") != managed.queue:
            changes["queueName"] = managed.queue or None
        if not reserved and spec.get("maximumExecutionTimeSeconds") != workloads.time_limit(labels_of(managed.obj)):
            changes["maximumExecutionTimeSeconds"] = workloads.time_limit(labels_of(managed.obj))
        changes |= _new_priority(store, managed, workload, pod_sets, reserved)
    edit: Object = {"spec": changes} if changes else {}
    ours = {key: text for key, text in annotations_of(workload).items() if key in _FOLLOWED}
    wanted = {key: text for key, text in _annotations(managed).items() if key in _FOLLOWED}
    if not managed.prebuilt and (annotations := difference(ours, wanted)):
        edit["metadata"] = {"annotations": annotations}
    owners = meta.get("ownerReferences") or []
    known = {owner["uid"] for owner in owners}
    if joining := [owner for owner in managed.owners if owner["uid"] not in known]:
        edit.setdefault("metadata", {})["ownerReferences"] = owners + joining
    events = [Event(managed.obj, "UpdatedWorkload", f"Updated Workload: {key_of(workload)}")] if changes else []
    return [patch(WORKLOAD, workload, edit, unchanged=True, events=events)] if edit else []


def _new_priority(
    store: Store, managed: ManagedJob, workload: Object, pod_sets: list[Object], reserved: bool
) -> Object:
    """The patch of a Workload's priority. Only a change of class counts, so that a priority set by hand stays."""
    kind, name = priority_class_of(workload)
    own_class = kind == WORKLOAD_PRIORITY_CLASS.name
    label = labels_of(managed.obj).get(workloads.PRIORITY_CLASS_LABEL)
    if (label or "default") == (name if own_class else "default") and (own_class or not label):
        return {}
    if reserved and not (own_class and label and store.get(WORKLOAD_PRIORITY_CLASS, label)):
        return {}
    old = {field: value for field, value in spec_of(workload).items() if field in _PRIORITY_FIELDS}
    new = workloads.priority_fields(store, workload["apiVersion"], managed.obj, managed.priority_class(), pod_sets)
    return difference(old, new)


def _spec(store: Store, managed: ManagedJob, api_version: str, pod_sets: list[Object]) -> Object:
    workloads.check_pod_sets(pod_sets)
    spec = {"podSets": pod_sets, "active": True}
    spec |= workloads.priority_fields(store, api_version, managed.obj, managed.priority_class(), pod_sets)
    optional = {
        "queueName": managed.queue,
        "maximumExecutionTimeSeconds": workloads.time_limit(labels_of(managed.obj)),
    }
    return spec | {field: value for field, value in optional.items() if value}


def _annotations(managed: ManagedJob) -> dict[str, str]:
    gate = annotations_of(managed.obj).get(GATED_BY)
    return managed.annotations() | parameter_annotations(managed.obj) | ({GATED_BY: gate} if gate else {})
