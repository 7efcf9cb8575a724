"""A job of any kind that can be suspended: starting it, and stopping it again."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from pumice.controllers.base import Effect
from pumice.controllers.integrations import workloads
from pumice.controllers.integrations.managed_job import ManagedJob
from pumice.controllers.integrations.managed_pods import all_ready
from pumice.controllers.integrations.templates import PodSetInfo, carries_admission, restored
from pumice.errors import InputError
from pumice.manifests.fields import merged
from pumice.manifests.job_kinds import Ending, FieldPath, Find, JobKind, PodSet, edited, field_at, read_job, spell
from pumice.manifests.kinds import BATCH_JOB, Object
from pumice.manifests.kueue.names import ELASTIC, PREFIX, REPLACES, STARTS_LATER, WORKLOAD_NAME
from pumice.manifests.kueue.pod_marks import PREBUILT, annotation_or_label
from pumice.manifests.kueue.slices import is_elastic
from pumice.manifests.meta import (
    annotations_of,
    controller_reference,
    is_deleting,
    spec_of,
    status_of,
)
from pumice.manifests.pod_status import is_live
from pumice.manifests.writes import Event, difference, patch

_STOPPING = f"{PREFIX}stopping"


class SuspendableJob(ManagedJob):
    """A job whose operator makes its pods. It is started and stopped through the job's `suspend` field."""

    may_slice = True
    """The conf allows elastic jobs."""

    def __init__(
        self,
        job_kind: JobKind,
        job: Object,
        name: str,
        queue: str,
        *,
        find: Find,
        workload: Object | None,
        pods: Mapping[str, Object],
        children: Iterable[Object],
    ) -> None:
        """`children` are the jobs of the kind's `child_kind` that this one owns."""
        self.job_kind, self._find, self._children = job_kind, find, children
        self.obj, self.name, self.queue, self.workload, self.pods = job, name, queue, workload, pods
        self.owners = [controller_reference(job)]
        self.prebuilt = bool(annotation_or_label(job, PREBUILT))

    @cached_property
    def _read(self) -> tuple[Object, Sequence[PodSet]]:
        return read_job(self.job_kind, self.obj, self._find)

    @property
    def resolved(self) -> Object:
        """The job, with what other objects say about its pods."""
        return self._read[0]

    @property
    def parts(self) -> Sequence[PodSet]:
        """The job's pod sets, as its `JobKind` describes them."""
        return self._read[1]

    def read_pod_sets(self) -> list[Object]:
        return workloads.job_pod_sets(self.resolved, self.parts, self.workload)

    def annotations(self) -> dict[str, str]:
        """A slice is what it was made as for as long as it holds quota."""
        workload = self.workload if self.workload and status_of(self.workload).get("admission") else None
        if workload and REPLACES in annotations_of(workload):
            return {ELASTIC: "true", REPLACES: annotations_of(workload)[REPLACES], STARTS_LATER: _names(self.parts)}
        later = _names(part for part in self.parts if part.starts_later)
        elastic = (
            is_elastic(workload) if workload else is_elastic(self.obj) and self.job_kind.resizable and self.may_slice
        )
        return ({STARTS_LATER: later} if later else {}) | ({ELASTIC: "true"} if elastic else {})

    def priority_class(self) -> str:
        return self.job_kind.priority_class(self.obj)

    def ending(self) -> Ending | None:
        return Ending(False, "The job is being deleted") if is_deleting(self.obj) else self.job_kind.finished(self.obj)

    def is_started(self) -> bool:
        return not self.job_kind.is_suspended(self.obj)

    def is_active(self) -> bool:
        return self.job_kind.is_active(self.obj) or any(map(is_live, self.pods.values()))

    def is_ready(self, counts: Mapping[str, int]) -> bool:
        return self.job_kind.is_ready(self.resolved) or all_ready(self.pods.values(), counts)

    def reclaimable(self) -> Mapping[str, int]:
        return self.job_kind.reclaimable(self.resolved)

    def start(self, infos: Callable[[], Mapping[str, PodSetInfo]], message: str) -> list[Effect]:
        if self.is_started() and not self._has_lost_admission():
            return self._resume_children()
        by_name = infos()
        templates = {part.name: by_name[part.name].applied_to(part.template_in(self.resolved)) for part in self.parts}
        counts = {name: info.count for name, info in by_name.items()}
        edits = self.job_kind.starting(self.resolved, templates)
        return self._change(edits, counts, False, Event(self.obj, "Started", message))

    def _has_lost_admission(self) -> bool:
        """Whether a resize has wiped the admission from a template, as `kubectl apply` does to one in a list."""
        if not (self.workload and is_elastic(self.workload)) or self.job_kind.kind is BATCH_JOB:
            return False
        return not all(carries_admission(part.template_in(self.resolved)) for part in self.parts)

    def _resume_children(self) -> list[Effect]:
        """Resume the children that were made for this very admission. The operator replaces the others."""
        if not (kind := self.job_kind.child_kind):
            return []
        ours = _admissions(self.resolved, self.parts)
        return [
            patch(kind.kind, child, difference(child, edited(child, {kind.suspend: False})))
            for child in self._children
            if kind.is_suspended(child) and _admissions(*read_job(kind, child, self._find)) == ours
        ]

    def _suspend_children(self) -> list[Effect]:
        if not (kind := self.job_kind.child_kind):
            return []
        running = (child for child in self._children if not kind.is_suspended(child))
        return [patch(kind.kind, child, difference(child, edited(child, kind.suspension(child)))) for child in running]

    def stop(self, workload: Object | None, message: str) -> list[Effect]:
        return self._stop_itself(workload, message) or self._suspend_children()

    def _stop_itself(self, workload: Object | None, message: str) -> list[Effect]:
        suspension = self.job_kind.suspension(self.obj) if self.is_started() else {}
        besides = (
            f"; {spell(path)} is set to {json.dumps(value)}, as suspending it requires"
            for path, value in suspension.items()
            if path != self.job_kind.suspend and field_at(self.obj, path) != value
        )
        stopped = Event(self.obj, "Stopped", message + "".join(besides))
        if self.is_started() and (self.job_kind.kind is BATCH_JOB or not workload):
            # A batch Job's template may change only once it is suspended. The annotation says that this is to come.
            changes = difference(self.obj, edited(self.obj, suspension))
            if workload:
                changes["metadata"] = {"annotations": {_STOPPING: "true"}}
            return [patch(self.job_kind.kind, self.obj, changes, events=[stopped])]
        try:
            templates = {part.name: part.template_in(self.resolved) for part in self.parts}
        except InputError:
            templates = {}  # It must stop even if it was edited into something unreadable.
        if not (
            self.is_started()
            or _STOPPING in annotations_of(self.obj)
            or any(map(carries_admission, templates.values()))
        ):
            return []
        before = {each["name"]: each for each in spec_of(workload)["podSets"]} if workload else {}
        templates = {name: restored(each, field_at(before, (name, "template"))) for name, each in templates.items()}
        edits = self.job_kind.stopping(self.resolved, templates) if templates else {}
        counts = {name: each["count"] for name, each in before.items() if "minCount" in each}
        return self._change({**edits, **suspension}, counts, True, stopped)

    def _change(
        self, edits: Mapping[FieldPath, Any], counts: Mapping[str, int], suspend: bool, event: Event
    ) -> list[Effect]:
        """One write for the templates, the sizes and `suspend`."""
        job, kind = self.obj, self.job_kind.kind
        changes = difference(job, edited(job, {**edits, self.job_kind.suspend: suspend}))
        if kind is BATCH_JOB and status_of(job).get("startTime") and "template" in changes.get("spec", ()):
            # The API server freezes the template of a Job that has a start time.
            return [patch(kind, job, {"status": {"startTime": None}}, unchanged=True)]
        if edits and counts and any(part.min_count and part.name in counts for part in self.parts):
            changes = merged(changes, self.job_kind.resize(job, counts))
        if _STOPPING in annotations_of(job):
            changes = merged(changes, {"metadata": {"annotations": {_STOPPING: None}}})
        events = [event] if suspend == self.is_started() else []
        return [patch(kind, job, changes, unchanged=True, events=events)] if changes else []


def _names(parts: Iterable[PodSet]) -> str:
    return ",".join(part.name for part in parts)


def _admissions(job: Object, parts: Sequence[PodSet]) -> dict[str, object]:
    """The labels, the Workload and the nodes that each of a job's templates gives its pods."""
    paths = ("metadata", "labels"), ("metadata", "annotations", WORKLOAD_NAME), ("spec", "nodeSelector")
    return {part.name: [field_at(part.template_in(job), path) for path in paths] for part in parts}
