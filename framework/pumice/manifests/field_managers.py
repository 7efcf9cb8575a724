"""Keeps a Workload's status in the hands of Kueue's field managers, so that Kueue can take over again.

Kueue writes the status by server-side apply, and removes a field, such as `admission`, by leaving it out. The API
server removes it only if no other manager owns it. So Pumice applies what it adds under Kueue's names. For the same
reason an apply cannot be trusted to remove anything, so a change that removes something is a merge patch. That makes
`pumice` a manager, and `handed_over` then passes its fields on to Kueue's, whichever release of Pumice wrote them.
"""

from collections import defaultdict
from typing import Any

from pumice.manifests.fields import merged
from pumice.manifests.kinds import WORKLOAD, Object
from pumice.manifests.meta import is_true, status_of
from pumice.manifests.writes import Apply

_OURS = "pumice", "Update", "status"
"""The manager, operation and subresource of a merge patch. The API server takes the name from the User-Agent."""
_ADMISSION, _RECLAIMABLE, _PODS_READY = "kueue-admission", "kueue-reclaimable-pods", "kueue-job-controller-PodsReady"
_ADMISSION_CONDITIONS = (
    *("QuotaReserved", "Admitted", "Evicted", "Preempted", "Requeued", "DeactivationTarget"),
    *("BlockedOnPreemptionGates", "Finished", "PodsReady"),
)
_LIST_KEYS = ("type", "name")
"""The fields that tell the entries of a status's lists apart."""


def as_apply(workload: Object, status: Object) -> Apply | None:
    """The apply, by the manager that Kueue would use, that gives a Workload this status; None if none can."""
    old = status_of(workload)
    if not _only_adds(old, status):
        return None
    for manager in (_PODS_READY, _RECLAIMABLE, _ADMISSION):
        owned, others = _split(status, manager)
        if others == _split(old, manager)[1]:
            meta = {field: workload["metadata"][field] for field in ("name", "namespace", "uid", "resourceVersion")}
            head = {"apiVersion": workload["apiVersion"], "kind": WORKLOAD.name, "metadata": meta}
            return Apply(manager, {**head, "status": owned})
    return None


def _split(status: Object, manager: str) -> tuple[Object, Object]:
    """The part of a status that a manager applies, and the rest."""
    types = {_ADMISSION: _ADMISSION_CONDITIONS, _PODS_READY: ("PodsReady",)}.get(manager, ())
    owned: Object = {}
    others: Object = {}
    for field, value in status.items():
        if field == "conditions":
            for condition in value or ():
                (owned if condition.get("type") in types else others).setdefault(field, []).append(condition)
        else:
            owner = _RECLAIMABLE if field == "reclaimablePods" else _ADMISSION
            (owned if owner == manager else others)[field] = value
    return owned, others


def _only_adds(old: Any, new: Any) -> bool:
    """Whether every field and every list entry of `old` is still in `new`, with whatever value."""
    if isinstance(old, dict) and isinstance(new, dict):
        same_entry = all(old[key] == new.get(key) for key in _LIST_KEYS if key in old)
        return same_entry and all(key in new and _only_adds(value, new[key]) for key, value in old.items())
    if isinstance(old, list) and isinstance(new, list):
        return len(old) <= len(new) and all(map(_only_adds, old, new))
    return new is not None


def awaits_handover(workload: Object) -> bool:
    """Whether `pumice` owns a part of an unfinished Workload's status."""
    entries = workload["metadata"].get("managedFields") or ()
    return _OURS in map(_identity, entries) and not is_true(workload, "Finished")


def drop_managed_fields(obj: Object) -> None:
    """Remove `managedFields`, which are half of a typical object, unless they are still to be handed over."""
    if obj.get("kind") != WORKLOAD.name or not awaits_handover(obj):
        obj["metadata"].pop("managedFields", None)


def handed_over(entries: list[Object]) -> list[Object]:
    """A Workload's `managedFields`, with all that `pumice` owns of the status given to Kueue's managers."""
    kept = [entry for entry in entries if _identity(entry) != _OURS]
    for ours in (entry for entry in entries if _identity(entry) == _OURS):
        for manager, fields in _by_manager((ours.get("fieldsV1") or {}).get("f:status") or {}).items():
            theirs = next((entry for entry in kept if _identity(entry) == (manager, "Apply", "status")), {})
            owned = merged(theirs.get("fieldsV1") or {}, {"f:status": fields})
            kept = [entry for entry in kept if entry is not theirs]
            kept.append({**ours, "manager": manager, "operation": "Apply", "fieldsV1": owned})
    return kept


def _by_manager(fields: Object) -> dict[str, Object]:
    """The fields of a status, in the notation of `fieldsV1`, by the manager that Kueue writes each with."""
    split: defaultdict[str, Object] = defaultdict(dict)
    for field, inner in fields.items():
        if field == "f:conditions":
            for key in inner.keys() - {"."}:
                manager = _PODS_READY if key == 'k:{"type":"PodsReady"}' else _ADMISSION
                split[manager].setdefault(field, {})[key] = inner[key]
        elif field != ".":
            split[_RECLAIMABLE if field == "f:reclaimablePods" else _ADMISSION][field] = inner
    return split


def _identity(entry: Object) -> tuple[object, object, object]:
    return entry.get("manager"), entry.get("operation"), entry.get("subresource")
