"""Which objects make up each job, where a job is the top-level object that the user wrote."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pumice.engine import EngineView
from pumice.manifests import kinds
from pumice.manifests.kinds import POD, POD_GROUP, WORKLOAD, Kind, Object
from pumice.manifests.kueue.slices import is_elastic
from pumice.manifests.meta import annotations_of, controller_of, is_true, key_of, spec_of
from pumice.manifests.pods import GROUP_NAME
from pumice.manifests.scheduling_groups import scheduling_group_of
from pumice.manifests.volcano_cron_jobs import CRON_JOB
from pumice.model.job import Job
from pumice.simulator.api import DEEPEST_OWNER, MemoryApi
from pumice.simulator.status import holds_quota

PART_KINDS = (POD, POD_GROUP, WORKLOAD)
_OWNER_KINDS = (kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.STATEFUL_SET, kinds.BATCH_JOB, kinds.VOLCANO_JOB)


def pods_in(workload: Object) -> int:
    return sum(pod_set.get("count", 1) for pod_set in spec_of(workload).get("podSets") or ())


class TopJob(NamedTuple):
    """The top-level object that a pod, PodGroup or Workload belongs to."""

    key: str
    kind: str


@dataclass(slots=True)
class JobParts:
    """The objects that make up one job."""

    top: Object | None
    """The top-level object, if the user applied it and it still exists."""
    pods: list[Object] = field(default_factory=list)
    groups: list[Object] = field(default_factory=list)
    workloads: list[tuple[Object, int]] = field(default_factory=list)
    """Each Workload, with the number of its pods that belong to this job."""

    def model_jobs(self, view: EngineView) -> list[Job]:
        """The engine's jobs for these objects, Workloads first. Of an elastic job's slices, the newest leads."""
        workloads, jobs = view.workloads, view.jobs
        slices = [workload for workload, _ in self.workloads if is_elastic(workload)]
        slices.sort(key=lambda each: (is_true(each, "Finished"), holds_quota(each)))
        found = [
            *(workloads.get(key_of(workload)) for workload in slices),
            *(workloads.get(key_of(workload)) for workload, _ in self.workloads),
            *(jobs.get(key_of(group)) for group in self.groups),
            *(view.job_of_pod(pod["metadata"]["uid"]) for pod in self.pods),
        ]
        return [job for job in dict.fromkeys(found) if job]


class JobIndex:
    """Groups the API's pods, PodGroups and Workloads by their top-level job.

    A part is indexed only when someone asks, and again only if its owners may have changed.
    """

    def __init__(self, api: MemoryApi) -> None:
        self.job_kinds = {*PART_KINDS, *_OWNER_KINDS, CRON_JOB}
        self.uids: dict[str, str] = {}
        """The uid of each top-level object that the user applied, by the key of its job."""
        self._api = api
        self._kinds: dict[str, str] = {}
        self._deleted_owners: dict[str, TopJob] = {}
        """The job of each deleted object whose dependents may still exist, by the object's uid."""
        self._dirty: dict[Kind, dict[str, None]] = {kind: {} for kind in PART_KINDS}
        self._parts_by_job: dict[str, dict[str, int]] = {}
        """By job: the uid of each part, and how many of the job's pods it stands for."""
        self._jobs_by_part: dict[str, list[str]] = {}
        api.watchers.append(self._on_change)

    @property
    def kinds(self) -> dict[str, str]:
        """The kind of each job that there has been, by key."""
        self._reindex()
        return self._kinds

    def parts(self, key: str) -> JobParts:
        self._reindex()
        parts = JobParts(self._api.by_uid(self.uids.get(key, "")))
        for uid, count in self._parts_by_job.get(key, {}).items():
            obj = self._api.by_uid(uid) or {}
            if obj["kind"] == WORKLOAD.name:
                parts.workloads.append((obj, count))
            else:
                (parts.pods if obj["kind"] == POD.name else parts.groups).append(obj)
        return parts

    def top(self, obj: Object) -> TopJob:
        """The key and kind of the job that an object is part of."""
        namespace = obj["metadata"].get("namespace", "")
        for _ in range(DEEPEST_OWNER):
            owners = obj["metadata"].get("ownerReferences")
            if not owners or (reference := controller_of(obj) or owners[0]).get("kind") == kinds.NODE.name:
                break
            if not (owner := self._api.by_uid(reference.get("uid", ""))):
                named = TopJob(f"{namespace}/{reference.get('name')}", reference.get("kind", ""))
                return self._deleted_owners.get(reference.get("uid", ""), named)
            obj = owner
        if obj["kind"] == POD.name and (group := annotations_of(obj).get(GROUP_NAME)) and group[:9] != "podgroup-":
            return TopJob(f"{namespace}/{group}", POD_GROUP.name)
        if obj["kind"] == POD.name and (group := scheduling_group_of(obj)):
            return TopJob(f"{namespace}/{group}", POD_GROUP.name)
        return TopJob(key_of(obj), obj["kind"])

    def key(self, obj: Object) -> str:
        """The key of the job that an object is part of. From now on that job is listed in `kinds`."""
        key, kind = self.top(obj)
        self._kinds.setdefault(key, kind)
        return key

    def pods_by_job(self, workload: Object) -> Iterator[tuple[str, int]]:
        """The jobs that a Workload stands for, and how many pods of each: a group of plain pods is several jobs."""
        owners = workload["metadata"].get("ownerReferences") or ()
        if len(owners) < 2:
            yield self.key(workload), pods_in(workload)
            return
        for owner in owners:
            yield self.key({**workload, "metadata": {**workload["metadata"], "ownerReferences": [owner]}}), 1

    def of_model_job(self, view: EngineView, key: str) -> str:
        """The key of the job that one of the engine's jobs is part of."""
        if job := view.jobs.get(key):
            for task in job.tasks.values():
                if task.pod:
                    return self.key(task.pod)
        obj = self._api.get(WORKLOAD, key) or self._api.get(POD_GROUP, key)
        return self.key(obj) if obj else key

    def with_top_keys(self, view: EngineView, message: str, keys: Iterable[str | None]) -> str:
        """A message that names the engine's jobs by these keys, with the keys of their top-level jobs instead."""
        longest_first = sorted(filter(None, keys), key=len, reverse=True)
        if not longest_first:
            return message
        return re.sub(
            "|".join(map(re.escape, longest_first)), lambda key: self.of_model_job(view, key.group()), message
        )

    def applied(self, kind: Kind, obj: Object) -> None:
        """Note an object that the user has applied, which is a job if it is of a job kind and has no owner."""
        if kind in self.job_kinds and not obj["metadata"].get("ownerReferences"):
            key, top_kind = self.top(obj)
            self._kinds.setdefault(key, top_kind)
            # A PodGroup that shares its name with a Job or the like is only a part of that.
            if top_kind == kind.name and (kind is not POD_GROUP or self._kinds[key] == top_kind):
                self._kinds[key] = top_kind
                self.uids[key] = obj["metadata"]["uid"]

    def _on_change(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if new and (not old or kind is WORKLOAD or _may_have_moved(old["metadata"], new["metadata"])):
            self._mark_dirty(kind, new, DEEPEST_OWNER)
        elif old and not new:
            self._mark_dirty(kind, old, 0)
            if self._api.owned(old):
                self._deleted_owners[old["metadata"]["uid"]] = self.top(old)

    def _mark_dirty(self, kind: Kind, obj: Object, depth: int) -> None:
        if kind in self._dirty:
            self._dirty[kind][obj["metadata"]["uid"]] = None
        for owned in self._api.owned(obj) if depth else ():
            self._mark_dirty(self._api.kind_of(owned), owned, depth - 1)

    def _reindex(self) -> None:
        for kind, uids in self._dirty.items():
            for uid in uids:
                counts: dict[str, int] = {}
                if obj := self._api.by_uid(uid):
                    for key, count in self.pods_by_job(obj) if kind is WORKLOAD else [(self.key(obj), 1)]:
                        counts[key] = counts.get(key, 0) + count
                for key in self._jobs_by_part.pop(uid, ()):
                    if key not in counts:
                        del self._parts_by_job[key][uid]
                for key, count in counts.items():
                    self._parts_by_job.setdefault(key, {})[uid] = count
                    self._jobs_by_part.setdefault(uid, []).append(key)
            uids.clear()


def _may_have_moved(old: Object, new: Object) -> bool:
    return old.get("ownerReferences") != new.get("ownerReferences") or old.get("annotations") != new.get("annotations")
