"""Kueue's mutations: a new job is suspended and a new pod gated, so that nothing starts before it has quota."""

from collections.abc import Mapping
from typing import Any

from pumice.controllers.integrations.templates import ELASTIC_GATE
from pumice.errors import InputError
from pumice.manifests.fields import merged
from pumice.manifests.job_kinds import FieldPath, JobKind, edited, field_at, spell
from pumice.manifests.kinds import POD, STATEFUL_SET, Kind, Object
from pumice.manifests.kueue.names import IN_USE, PREFIX, QUEUE_NAME, WORKLOAD_NAME
from pumice.manifests.kueue.pod_marks import ADMISSION_GATE, MANAGED, is_gated, without_admission
from pumice.manifests.kueue.scope import Owner, Scope, framework_name
from pumice.manifests.kueue.slices import is_elastic
from pumice.manifests.meta import annotations_of, labels_of, spec_of
from pumice.manifests.problems import raise_any

_PARENT = f"{PREFIX}pod-suspending-parent"


def with_finalizer(obj: Object, finalizer: str = IN_USE) -> Object:
    present = obj["metadata"].get("finalizers") or []
    return obj if finalizer in present else merged(obj, {"metadata": {"finalizers": [*present, finalizer]}})


def waits_by_itself(scope: Scope, kind: Kind, obj: Object) -> bool:
    """Whether the object waits for quota, and not as a part of some job that owns it."""
    parent = field_at(obj, ("spec", "template", "metadata", "annotations", _PARENT))
    if kind is STATEFUL_SET and parent not in (None, framework_name(kind.group, kind.name)):
        return False  # A LeaderWorkerSet's workers have one that belongs to their leader's pod.
    top = scope.top_of(kind, obj)
    return top is not None and top.obj is obj


def suspension(job_kind: JobKind, job: Object) -> Mapping[FieldPath, Any]:
    """The values that suspend a job. Raises InputError if they would undo something else that its author wrote."""
    values = job_kind.suspension(job)
    raise_any(
        f"{spell(path)}: a job that waits for quota is suspended, which this does not allow; remove it"
        for path, value in values.items()
        if path != job_kind.suspend and field_at(job, path) not in (None, value)
    )
    return values


def suspended(scope: Scope, job_kind: JobKind, job: Object) -> Object:
    """A new job, suspended and with its queue's label. One that cannot be is left for validation to refuse."""
    if not waits_by_itself(scope, job_kind.kind, job):
        return job
    job = merged(job, _queue_label(scope.queue_of(job_kind.kind, job)))
    try:
        return edited(job, suspension(job_kind, job))
    except InputError:
        return job


def with_elastic_gates(scope: Scope, job_kind: JobKind, old: Object, job: Object) -> Object:
    """A running elastic job whose templates keep their gate. `kubectl apply` replaces those that are in a list."""

    def gates_in(obj: Object) -> dict[FieldPath, list[Object]]:
        parts = (part for part in scope.pod_sets_of(job_kind.kind, obj) if field_at(obj, part.template))
        paths = ((*part.template, "spec", "schedulingGates") for part in parts)
        return {path: field_at(obj, path) or [] for path in paths}

    if (
        not is_elastic(job)
        or job_kind.is_suspended(job)
        or not any(ELASTIC_GATE in each for each in gates_in(old).values())
    ):
        return job
    lost = {path: [*gates, ELASTIC_GATE] for path, gates in gates_in(job).items() if ELASTIC_GATE not in gates}
    return edited(job, lost) if lost else job


def gating_owner(scope: Scope, pod: Object) -> Owner | None:
    """What names the queue of a pod that waits behind a gate. None if it needs no quota, or is part of a job."""
    top = scope.top_of(POD, pod)
    if not top or scope.is_suspendable(top.kind):
        return None
    return top if _PARENT in annotations_of(pod) or not scope.may_be_of_named_job(pod) else None


def gated(scope: Scope, pod: Object) -> Object:
    """A new pod, with Kueue's gate, labels and finalizer. The API server allows no gate on a pod that has a node."""
    spec = spec_of(pod)
    if spec.get("nodeName") or not (top := gating_owner(scope, pod)):
        return pod
    if WORKLOAD_NAME in annotations_of(pod):  # It is a copy of an admitted pod.
        pod = without_admission(pod)
    if not is_gated(pod):
        gates = [*(spec.get("schedulingGates") or ()), {"name": ADMISSION_GATE}]
        pod = merged(pod, {"spec": {"schedulingGates": gates}})
    if top.kind is POD and _PARENT not in annotations_of(pod):
        pod = with_finalizer(pod, MANAGED)
    pod = merged(pod, _queue_label(labels_of(pod).get(QUEUE_NAME) or scope.queue_of(*top)))
    return merged(pod, {"metadata": {"labels": {MANAGED: "true"}}})


def with_labelled_templates(scope: Scope, kind: Kind, obj: Object) -> Object:
    """A Deployment, a StatefulSet or a grouped job whose pods carry its queue's label, so that none is made ungated."""
    if not (waits_by_itself(scope, kind, obj) and (label := _queue_label(scope.queue_of(kind, obj)))):
        return obj
    marks = merged(label, {"metadata": {"annotations": {_PARENT: framework_name(kind.group, kind.name)}}})
    templates = template_paths(scope, kind, obj)
    return edited(merged(obj, label), {path: merged(field_at(obj, path), marks) for path in templates})


def with_relabelled_templates(scope: Scope, kind: Kind, old: Object, obj: Object) -> Object:
    """The same after an edit. A new template replaces every pod, so an edit of anything else brings none."""
    paths = template_paths(scope, kind, obj)
    if _queue(old) == _queue(obj) and all(field_at(old, path) == field_at(obj, path) for path in paths):
        return obj
    if _queue(old) and not _queue(obj):
        marks = (("labels", QUEUE_NAME), ("labels", MANAGED), ("annotations", _PARENT))
        marked = (path for path in paths if field_at(obj, (*path, "metadata", "annotations", _PARENT)))
        obj = edited(obj, {(*path, "metadata", *mark): None for path in marked for mark in marks})
    return with_labelled_templates(scope, kind, obj)


def template_paths(scope: Scope, kind: Kind, obj: Object) -> list[FieldPath]:
    grouped = kind in scope.grouped_kinds
    paths = [part.template for part in scope.pod_sets_of(kind, obj)] if grouped else [("spec", "template")]
    return [path for path in paths if field_at(obj, path)]


def _queue(obj: Object) -> str | None:
    return labels_of(obj).get(QUEUE_NAME)


def _queue_label(queue: str | None) -> Object:
    return {"metadata": {"labels": {QUEUE_NAME: queue}}} if queue else {}
