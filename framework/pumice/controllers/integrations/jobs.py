"""Jobs of every kind that can be suspended."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from pumice.controllers.base import Context, Effect
from pumice.controllers.integrations import workloads
from pumice.controllers.integrations.lifecycle import Integration, Tenant
from pumice.controllers.integrations.pod_tenants import all_ready, is_live
from pumice.controllers.integrations.templates import Grant, is_granted, restored
from pumice.errors import InputError
from pumice.manifests.job_kinds import Ending, FieldPath, JobKind, PodSet, field_at, spell
from pumice.manifests.kinds import BATCH_JOB, POD, WORKLOAD, Kind, Object
from pumice.manifests.kueue.names import PREFIX, QUEUE_NAME, STARTS_LATER, WORKLOAD_NAME
from pumice.manifests.kueue.status import is_true
from pumice.manifests.kueue_pods import PREBUILT, Scope, marked, workload_name
from pumice.manifests.meta import (
    annotations_of,
    controller_of,
    controller_reference,
    is_deleting,
    key_of,
    labels_of,
    spec_of,
    status_of,
)
from pumice.manifests.writes import Event, difference, patch

_STOPPING = f"{PREFIX}stopping"


def _by_job(workload: Object) -> tuple[str, ...]:
    if not (owner := controller_of(workload)):
        return ()
    return (
        f"{owner['apiVersion'].rpartition('/')[0]} {owner['kind']} {workload['metadata']['namespace']}/{owner['name']}",
    )


def _by_workload(pod: Object) -> tuple[str, ...]:
    name = annotations_of(pod).get(WORKLOAD_NAME)
    return (f"{pod['metadata']['namespace']}/{name}",) if name else ()


def _by_prebuilt(job: Object) -> tuple[str, ...]:
    name = marked(job, PREBUILT)
    return (f"{job['metadata']['namespace']}/{name}",) if name else ()


class JobController(Integration):
    """Keys are those of the jobs."""

    def __init__(self, context: Context, scope: Scope, job_kind: JobKind) -> None:
        super().__init__(context, scope)
        self.job_kind = job_kind
        self.kind = kind = job_kind.kind
        self.kinds = (*self.kinds, POD, *scope.kinds)
        self.needs = (*self.needs, (kind, "patch"), *([(kind, "patch status")] if kind is BATCH_JOB else ()))
        self._prefix = f"{kind.group} {kind.name} "
        self._jobs = self.store.all(kind)
        self._workloads = self.store.index(WORKLOAD, _by_job)
        self._prebuilt = self.store.index(kind, _by_prebuilt)

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        obj = new or old
        if not obj:
            return ()
        if kind is self.kind:
            return (key_of(obj),)
        if kind is WORKLOAD:
            return [*self._owner_keys(obj), *self._prebuilt[key_of(obj)]]
        if not self._jobs:
            return ()
        if kind is POD:
            workload = next((self.store.get(WORKLOAD, key) for key in _by_workload(obj)), None)
            matters = workload and (self.waits_for_pods or not is_live(new))
            return self._owner_keys(workload) if workload and matters else ()
        namespace = self.scope.namespace_moved(kind, old, new)
        return self.scope.in_namespace(self.kind, namespace) if namespace else ()

    def subject(self, key: str) -> Object | None:
        return self.store.get(self.kind, key)

    def reconcile(self, key: str, now: float) -> Iterable[Effect]:
        job = self.store.get(self.kind, key)
        own = None
        for workload in self._workloads[self._prefix + key].values():
            owner = controller_of(workload)
            if job and owner and owner["uid"] == job["metadata"]["uid"] and not (own and not is_true(own, "Finished")):
                own = workload
            else:
                yield from self.follow(key, None, workload, now)
        top = self.scope.top_of(self.kind, job) if job else None
        # A job that loses its label still answers to the Workload that it has.
        if not job or not (own or (top and top.obj is job)):
            yield from self.follow(key, None, None, now)
            return
        queue = self.scope.queue_of(self.kind, job) or ""
        if queue and QUEUE_NAME not in labels_of(job) and not is_deleting(job):
            yield patch(self.kind, job, {"metadata": {"labels": {QUEUE_NAME: queue}}})
        name = own["metadata"]["name"] if own else marked(job, PREBUILT) or workload_name(self.kind, job)
        workload_key = f"{job['metadata']['namespace']}/{name}"
        if not own and (own := self.store.get(WORKLOAD, workload_key)) and controller_of(own):
            raise InputError(f"Workload {name!r} belongs to another job")
        pods = self.store.index(POD, _by_workload)[workload_key]
        yield from self.follow(key, SuspendableJob(self.job_kind, job, name, queue, pods), own, now)

    def _owner_keys(self, workload: Object) -> list[str]:
        return [value.removeprefix(self._prefix) for value in _by_job(workload) if value.startswith(self._prefix)]


class SuspendableJob(Tenant):
    def __init__(self, job_kind: JobKind, job: Object, name: str, queue: str, pods: Mapping[str, Object]) -> None:
        self.job_kind = job_kind
        self.obj, self.name, self.queue, self.pods = job, name, queue, pods
        self.owners = [controller_reference(job)]
        self.prebuilt = bool(marked(job, PREBUILT))

    @cached_property
    def parts(self) -> Sequence[PodSet]:
        try:
            return self.job_kind.pod_sets(self.obj)
        except KeyError as missing:
            raise InputError(f"this {self.job_kind.kind.name} lacks the field {missing}") from None

    def read_pod_sets(self) -> list[Object]:
        pod_sets = []
        for part in self.parts:
            template = part.template_in(self.obj)
            if part.added_containers:
                spec = template["spec"]
                template = {**template, "spec": {**spec, "containers": [*spec["containers"], *part.added_containers]}}
            place = spell((*part.template, "spec"))
            pod_sets.append(workloads.pod_set(part.name, template, part.count, part.min_count, place))
        return pod_sets

    def annotations(self) -> dict[str, str]:
        later = ",".join(part.name for part in self.parts if part.starts_later)
        return {STARTS_LATER: later} if later else {}

    def priority_class(self) -> str:
        return self.job_kind.priority_class(self.obj)

    def ending(self) -> Ending | None:
        return Ending(False, "The job is being deleted") if is_deleting(self.obj) else self.job_kind.finished(self.obj)

    def is_started(self) -> bool:
        return not self.job_kind.is_suspended(self.obj)

    def is_active(self) -> bool:
        return self.job_kind.is_active(self.obj) or any(map(is_live, self.pods.values()))

    def is_ready(self, counts: Mapping[str, int]) -> bool:
        return self.job_kind.is_ready(self.obj) or all_ready(self.pods.values(), counts)

    def reclaimable(self) -> Mapping[str, int]:
        return self.job_kind.reclaimable(self.obj)

    def start(self, grants: Callable[[], Mapping[str, Grant]], message: str) -> list[Effect]:
        if self.is_started():
            return []
        granted = grants()
        edits = {part.template: granted[part.name].applied_to(part.template_in(self.obj)) for part in self.parts}
        counts = {name: grant.count for name, grant in granted.items()}
        return self._change(edits, counts, False, Event(self.obj, "Started", message))

    def stop(self, workload: Object | None, message: str) -> list[Effect]:
        stopped = Event(self.obj, "Stopped", message)
        if self.is_started() and (self.job_kind.kind is BATCH_JOB or not workload):
            # A batch Job's template may change only once it is suspended. The annotation says that this is to come.
            changes = difference(self.obj, _with(self.obj, {self.job_kind.suspend: True}))
            if workload:
                changes["metadata"] = {"annotations": {_STOPPING: "true"}}
            return [patch(self.job_kind.kind, self.obj, changes, events=[stopped])]
        try:
            templates = {(part.name, part.template): part.template_in(self.obj) for part in self.parts}
        except InputError:
            templates = {}  # It must stop even if it was edited into something unreadable.
        if not (self.is_started() or _STOPPING in annotations_of(self.obj) or any(map(is_granted, templates.values()))):
            return []
        before = {each["name"]: each for each in spec_of(workload)["podSets"]} if workload else {}
        edits = {
            path: restored(template, field_at(before, (name, "template")))
            for (name, path), template in templates.items()
        }
        counts = {name: each["count"] for name, each in before.items() if "minCount" in each}
        return self._change(edits, counts, True, stopped)

    def _change(
        self, edits: Mapping[FieldPath, Object], counts: Mapping[str, int], suspend: bool, event: Event
    ) -> list[Effect]:
        """One write for the templates, the sizes and `suspend`."""
        job, kind = self.obj, self.job_kind.kind
        changes = difference(job, _with(job, {**edits, self.job_kind.suspend: suspend}))
        if kind is BATCH_JOB and status_of(job).get("startTime") and "template" in changes.get("spec", ()):
            # The API server freezes the template of a Job that has a start time.
            return [patch(kind, job, {"status": {"startTime": None}}, unchanged=True)]
        if edits and counts and any(part.min_count and part.name in counts for part in self.parts):
            changes = _merged(changes, self.job_kind.resize(job, counts))
        if _STOPPING in annotations_of(job):
            changes = _merged(changes, {"metadata": {"annotations": {_STOPPING: None}}})
        events = [event] if suspend == self.is_started() else []
        return [patch(kind, job, changes, unchanged=True, events=events)] if changes else []


def _with(obj: Object, edits: Mapping[FieldPath, Any]) -> Object:
    """A copy with new values at these paths, sharing all that is not on the way to one."""
    result = dict(obj)
    for (*steps, last), value in edits.items():
        parent: Any = result
        for step in steps:
            parent[step] = copy.copy(field_at(parent, (step,)) or {})
            parent = parent[step]
        parent[last] = value
    return result


def _merged(first: Object, second: Object) -> Object:
    both = first | second
    for key in first:
        if isinstance(first[key], dict) and isinstance(second.get(key), dict):
            both[key] = _merged(first[key], second[key])
    return both
