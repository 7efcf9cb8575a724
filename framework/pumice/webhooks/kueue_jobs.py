"""Why a job, pod, Deployment or StatefulSet with a queue label is refused, and which edits Kueue forbids."""

from collections.abc import Iterator

from pumice.controllers.integrations import workloads
from pumice.controllers.integrations.managed_pods import RETRIABLE, TOTAL, group_size
from pumice.errors import InputError
from pumice.manifests.batch_job import COMPLETIONS_FOLLOW, MIN_PARALLELISM, completions_follow
from pumice.manifests.fields import dig
from pumice.manifests.job_kinds import GroupedJobKind, JobKind, read_job, spell
from pumice.manifests.kinds import BATCH_JOB, STATEFUL_SET, Kind, Object
from pumice.manifests.kueue.names import ELASTIC, GATED_BY, POD_GROUP_NAME, QUEUE_NAME
from pumice.manifests.kueue.pod_marks import MANAGED, PREBUILT, annotation_or_label, is_gated
from pumice.manifests.kueue.scope import Scope
from pumice.manifests.kueue.slices import is_elastic
from pumice.manifests.kueue.workloads import check_template
from pumice.manifests.meta import annotations_of, labels_of, spec_of, status_of
from pumice.manifests.problems import (
    annotation_path,
    label_path,
    problems_of,
    repeated,
    require,
    require_key,
    require_name,
)
from pumice.webhooks.edits import frozen
from pumice.webhooks.kueue_defaults import suspension

_WHILE_RUNNING = "it cannot change unless the job is suspended"
_PLACEMENT = ("nodeSelector", "affinity", "tolerations", "runtimeClassName", "topologySpreadConstraints", "resources")


def job_problems(scope: Scope, job_kind: JobKind, job: Object) -> Iterator[str]:
    yield from _mark_problems(job)
    if not isinstance(job_kind, GroupedJobKind):
        yield from problems_of(suspension, job_kind, job)
    if is_elastic(job) and scope.args.gate("ElasticJobsViaWorkloadSlices"):
        place = annotation_path(ELASTIC)
        yield from require(job_kind.resizable, place, f"a {job_kind.kind.name} cannot be elastic")
        yield from require(MIN_PARALLELISM not in annotations_of(job), place, f"it cannot go with {MIN_PARALLELISM}")
    if job_kind.kind is BATCH_JOB and completions_follow(job):
        spec, why = spec_of(job), f"{COMPLETIONS_FOLLOW} needs"
        yield from require(spec.get("completionMode") == "Indexed", "spec.completionMode", f"{why} Indexed")
        yield from require(spec.get("completions") == spec.get("parallelism"), "spec.completions", f"{why} parallelism")
    try:
        resolved, parts = read_job(job_kind, job, scope.store.get)
        for part in parts:
            yield from problems_of(check_template, part.template_in(resolved), spell(part.template), part.count)
        workloads.check_pod_sets(workloads.job_pod_sets(resolved, parts, None))
    except InputError as error:
        yield str(error)


def job_edit_problems(scope: Scope, job_kind: JobKind, old: Object, new: Object) -> Iterator[str]:
    was_waiting, waits = job_kind.is_suspended(old), job_kind.is_suspended(new)
    yield from _mark_edit_problems(scope, old, new, was_waiting=was_waiting, waits=waits)
    if job_kind.kind is BATCH_JOB and not was_waiting:
        if MIN_PARALLELISM in annotations_of(old):
            why = f"with {MIN_PARALLELISM}, {_WHILE_RUNNING}"
            yield from frozen(spec_of(old).get("parallelism"), spec_of(new).get("parallelism"), "spec.parallelism", why)
        if not waits and completions_follow(old) != completions_follow(new):
            yield f"{annotation_path(COMPLETIONS_FOLLOW)}: {_WHILE_RUNNING}"


def pod_problems(pod: Object) -> Iterator[str]:
    yield from _mark_problems(pod)
    yield from problems_of(check_template, pod, "")
    yield from require(labels_of(pod).get(MANAGED, "true") == "true", label_path(MANAGED), 'it can only be "true"')
    if group := annotation_or_label(pod, POD_GROUP_NAME):
        yield from require_name(group, _path(pod, POD_GROUP_NAME))
        yield from problems_of(group_size, group, [pod])
        if annotation_or_label(pod, PREBUILT) not in ("", group):
            yield f"{_path(pod, PREBUILT)}: it must be the name of the pod's group"
    elif TOTAL in annotations_of(pod):
        yield f"{label_path(POD_GROUP_NAME)}: {TOTAL} needs the name of a group"


def new_pod_problems(pod: Object) -> Iterator[str]:
    if spec_of(pod).get("nodeName"):
        yield "spec.nodeName: a pod that has a node cannot wait for quota; use a nodeSelector"


def pod_edit_problems(scope: Scope, old: Object, new: Object) -> Iterator[str]:
    yield from _mark_edit_problems(scope, old, new, was_waiting=is_gated(old), waits=is_gated(new))
    if group := annotation_or_label(old, POD_GROUP_NAME):
        place = _path(old, POD_GROUP_NAME)
        yield from frozen(group, annotation_or_label(new, POD_GROUP_NAME), place, "it cannot change")
        if annotations_of(old).get(RETRIABLE) == "false" != annotations_of(new).get(RETRIABLE):
            yield f"{annotation_path(RETRIABLE)}: a group cannot become retriable again"


def replicas_problems(obj: Object) -> Iterator[str]:
    """Those of a Deployment or a StatefulSet."""
    yield from _mark_problems(obj)
    yield from problems_of(check_template, spec_of(obj)["template"], "spec.template")


def replicas_edit_problems(kind: Kind, old: Object, new: Object) -> Iterator[str]:
    waits = not status_of(old).get("readyReplicas")
    before, after = labels_of(old).get(QUEUE_NAME), labels_of(new).get(QUEUE_NAME)
    if not (waits and after):
        why = "it cannot change while pods are ready" if after else "it cannot be removed"
        yield from frozen(before, after, label_path(QUEUE_NAME), why)
    yield from _priority_edit_problems(old, new, waits=waits)
    yield from gate_edit_problems(old, new)
    if kind is STATEFUL_SET:
        why = "it cannot change in a StatefulSet that has a Workload"
        yield from frozen(_pod_shape(old), _pod_shape(new), "spec.template.spec", why)
        counts = spec_of(old).get("replicas", 1), spec_of(new).get("replicas", 1)
        if all(counts):
            yield from frozen(*counts, "spec.replicas", "it can only change to 0, and from 0")
        elif counts[1] and status_of(new).get("replicas"):
            yield "spec.replicas: its pods are still stopping; try again when they have gone"


def gate_problems(obj: Object) -> Iterator[str]:
    place = annotation_path(GATED_BY)
    yield from repeated(_gates(obj), place, "the gate")
    for gate in _gates(obj):
        yield from require_key(gate, place) or require("/" in gate, place, "write a gate like example.com/budget")


def gate_edit_problems(old: Object, new: Object) -> Iterator[str]:
    if set(_gates(new)) - set(_gates(old)):
        yield f"{annotation_path(GATED_BY)}: gates can be removed later, but not added"


def _gates(obj: Object) -> list[str]:
    text = annotations_of(obj).get(GATED_BY)
    return [gate.strip() for gate in text.split(",")] if text else []


def _mark_problems(obj: Object) -> Iterator[str]:
    """What is wrong with the labels and annotations that any kind of job can have."""
    for key, name in (QUEUE_NAME, labels_of(obj).get(QUEUE_NAME)), (PREBUILT, annotation_or_label(obj, PREBUILT)):
        if name:
            yield from require_name(name, _path(obj, key))
    yield from problems_of(workloads.time_limit, labels_of(obj))
    yield from gate_problems(obj)


def _mark_edit_problems(scope: Scope, old: Object, new: Object, *, was_waiting: bool, waits: bool) -> Iterator[str]:
    before, after = labels_of(old), labels_of(new)
    if not waits:
        yield from frozen(before.get(QUEUE_NAME), after.get(QUEUE_NAME), label_path(QUEUE_NAME), _WHILE_RUNNING)
        prebuilt = annotation_or_label(old, PREBUILT), annotation_or_label(new, PREBUILT)
        yield from frozen(*prebuilt, _path(new, PREBUILT), _WHILE_RUNNING)
    if before.get(QUEUE_NAME) and not after.get(QUEUE_NAME) and scope.default_queue(new["metadata"]["namespace"]):
        yield f"{label_path(QUEUE_NAME)}: it cannot be removed in a namespace that has a default LocalQueue"
    if not (waits and was_waiting):
        key = workloads.MAX_SECONDS
        yield from frozen(before.get(key), after.get(key), label_path(key), _WHILE_RUNNING)
    if is_elastic(old) != is_elastic(new):
        yield f"{annotation_path(ELASTIC)}: it cannot change"
    yield from _priority_edit_problems(old, new, waits=waits)
    yield from gate_edit_problems(old, new)


def _priority_edit_problems(old: Object, new: Object, *, waits: bool) -> Iterator[str]:
    key = workloads.PRIORITY_CLASS_LABEL
    before, after = labels_of(old).get(key), labels_of(new).get(key)
    if before and not after:
        yield f"{label_path(key)}: it cannot be removed"
    elif after and not (before or waits):
        yield f"{label_path(key)}: it cannot be added to a job that runs"


def _pod_shape(stateful_set: Object) -> Object:
    """The parts of the pod template that admission depends on."""
    spec = dig(stateful_set, "spec", "template", "spec") or {}
    shape = {field: spec.get(field) for field in (*_PLACEMENT, "resourceClaims")}
    for field in ("initContainers", "containers"):
        shape[field] = [
            {"resources": {"requests": dig(each, "resources", "requests")}, "ports": each.get("ports")}
            for each in spec.get(field) or ()
        ]
    return shape


def _path(obj: Object, key: str) -> str:
    return annotation_path(key) if key in annotations_of(obj) else label_path(key)
