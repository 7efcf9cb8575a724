"""Why a Workload or a ResourceFlavor is refused, and which edits Kueue forbids."""

from collections.abc import Iterator

from pumice.controllers.integrations.workloads import reclaimed
from pumice.manifests.fields import dig
from pumice.manifests.kinds import PRIORITY_CLASS, Object
from pumice.manifests.kueue.names import priority_class_of
from pumice.manifests.kueue.queues import read_flavor
from pumice.manifests.kueue.workloads import check_workload
from pumice.manifests.meta import is_true, spec_of, status_of
from pumice.manifests.problems import problems_of, repeated, require
from pumice.webhooks.edits import frozen
from pumice.webhooks.kueue_jobs import gate_edit_problems, gate_problems

_RESERVED = "it cannot change while the Workload holds quota"
_DECIDED_LATER = ("topologyAssignment", "delayedTopologyRequest")


def flavor_problems(flavor: Object) -> Iterator[str]:
    yield from problems_of(read_flavor, flavor, {})
    taints = (f"{each.get('key')}:{each.get('effect')}" for each in spec_of(flavor).get("nodeTaints") or ())
    yield from repeated(taints, "spec.nodeTaints", "the taint")
    if spec_of(flavor).get("topologyName"):
        yield from require(spec_of(flavor).get("nodeLabels"), "spec.nodeLabels", "a topologyName needs at least one")


def flavor_edit_problems(old: Object, new: Object) -> Iterator[str]:
    if name := spec_of(old).get("topologyName"):
        yield from frozen(
            name, spec_of(new).get("topologyName"), "spec.topologyName", "it cannot change once it is set"
        )


def workload_problems(workload: Object) -> Iterator[str]:
    yield from problems_of(check_workload, workload)
    yield from gate_problems(workload)
    status = status_of(workload)
    if is_true(workload, "QuotaReserved"):
        yield from require(status.get("admission"), "status.admission", "the condition QuotaReserved needs it")
    counts = {each.get("name", "main"): each.get("count", 1) for each in spec_of(workload).get("podSets") or ()}
    by_pod_set = {
        "status.admission.podSetAssignments": dig(status, "admission", "podSetAssignments"),
        "status.reclaimablePods": status.get("reclaimablePods"),
    }
    for index, check in enumerate(status.get("admissionChecks") or ()):
        by_pod_set[f"status.admissionChecks[{index}].podSetUpdates"] = check.get("podSetUpdates")
    for place, entries in by_pod_set.items():
        for index, name in enumerate(entry.get("name", "main") for entry in entries or ()):
            yield from require(name in counts, f"{place}[{index}].name", f"there is no pod set {name!r}")
    for name, count in reclaimed(workload).items():
        if count > counts.get(name, count):
            yield f"status.reclaimablePods[{name}].count: the pod set has only {counts[name]} pods"


def workload_edit_problems(old: Object, new: Object) -> Iterator[str]:
    yield from gate_edit_problems(old, new)
    ready = _updates_of_ready_checks(new)
    for name, updates in _updates_of_ready_checks(old).items():
        place = f"status.admissionChecks[{name}].podSetUpdates"
        yield from frozen(updates, ready.get(name, updates), place, "it cannot change while the check is Ready")
    if not status_of(old).get("admission"):
        return
    before, after = spec_of(old), spec_of(new)
    yield from frozen(before.get("podSets"), after.get("podSets"), "spec.podSets", _RESERVED)
    (kind, name), (new_kind, new_name) = priority_class_of(old), priority_class_of(new)
    if kind != new_kind or (kind == PRIORITY_CLASS.name and name != new_name):
        yield f"spec.priorityClassRef: {_RESERVED}, but from one WorkloadPriorityClass to another"
    if not status_of(new).get("admission"):
        return
    for field in ("queueName", *(["maximumExecutionTimeSeconds"] if is_true(new, "Admitted") else ())):
        yield from frozen(before.get(field), after.get(field), f"spec.{field}", _RESERVED)
    yield from frozen(_admission(old), _admission(new), "status.admission", _RESERVED)
    for name, count in reclaimed(old).items():
        if reclaimed(new).get(name, 0) < count:
            yield f"status.reclaimablePods[{name}].count: it cannot fall below {count}"


def _admission(workload: Object) -> Object:
    admission: Object = status_of(workload)["admission"]
    assignments = admission.get("podSetAssignments") or ()
    return admission | {"podSetAssignments": [each | dict.fromkeys(_DECIDED_LATER) for each in assignments]}


def _updates_of_ready_checks(workload: Object) -> dict[str, object]:
    checks = status_of(workload).get("admissionChecks") or ()
    return {each["name"]: each.get("podSetUpdates") for each in checks if each.get("state") == "Ready"}
