"""Which objects make up each job, where a job is the top-level object that the user wrote."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pumice.manifests import kinds
from pumice.manifests.kinds import POD, POD_GROUP, WORKLOAD, Kind, Object
from pumice.manifests.meta import annotations_of, controller_of, key_of, spec_of
from pumice.manifests.pods import GROUP_NAME
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.simulator.api import DEEPEST_OWNER, MemoryApi

PART_KINDS = (POD, POD_GROUP, WORKLOAD)
_OWNER_KINDS = (kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.STATEFUL_SET, kinds.BATCH_JOB, kinds.VOLCANO_JOB)


def pods_in(workload: Object) -> int:
    return sum(pod_set.get("count", 1) for pod_set in spec_of(workload).get("podSets") or ())


@dataclass(slots=True)
class Parts:
    """The objects that make up one job."""

    top: Object | None
    """As the user applied it."""
    pods: list[Object] = field(default_factory=list)
    groups: list[Object] = field(default_factory=list)
    workloads: list[tuple[Object, int]] = field(default_factory=list)
    """Each with how many of its pods are this job's."""

    def model_jobs(self, cluster: Cluster) -> list[Job]:
        """The engine's jobs for these objects, Workloads first."""
        tasks = (cluster.tasks.get(pod["metadata"]["uid"]) for pod in self.pods)
        found = [
            *(cluster.ledger.jobs.get(key_of(workload)) for workload, _ in self.workloads),
            *(cluster.jobs.get(key_of(group)) for group in self.groups),
            *(task.job for task in tasks if task),
        ]
        return [job for job in dict.fromkeys(found) if job]


class Census:
    """Parts are filed under their job only when someone asks, and again only if their owners may have changed."""

    def __init__(self, api: MemoryApi) -> None:
        self.job_kinds = {*PART_KINDS, *_OWNER_KINDS}
        self.uids: dict[str, str] = {}
        """Of the objects that the user applied, by the key of their job."""
        self._api = api
        self._kinds: dict[str, str] = {}
        self._tops: dict[str, tuple[str, str]] = {}
        """By uid, for objects that were deleted while what they own may still be there."""
        self._unfiled: dict[Kind, dict[str, None]] = {kind: {} for kind in PART_KINDS}
        self._filed: dict[str, dict[str, int]] = {}
        """By job: the uid of each part, and how many of the job's pods it stands for."""
        self._filed_under: dict[str, list[str]] = {}
        api.watchers.append(self._notice)

    @property
    def kinds(self) -> dict[str, str]:
        """The kind of each job that there has been, by key."""
        self._file()
        return self._kinds

    def parts(self, key: str) -> Parts:
        self._file()
        parts = Parts(self._api.by_uid(self.uids.get(key, "")))
        for uid, count in self._filed.get(key, {}).items():
            obj = self._api.by_uid(uid) or {}
            if obj["kind"] == WORKLOAD.name:
                parts.workloads.append((obj, count))
            else:
                (parts.pods if obj["kind"] == POD.name else parts.groups).append(obj)
        return parts

    def top(self, obj: Object) -> tuple[str, str]:
        """The key and kind of the job that an object is part of."""
        namespace = obj["metadata"].get("namespace", "")
        for _ in range(DEEPEST_OWNER):
            owners = obj["metadata"].get("ownerReferences")
            if not owners or (reference := controller_of(obj) or owners[0]).get("kind") == kinds.NODE.name:
                break
            if not (owner := self._api.by_uid(reference.get("uid", ""))):
                named = f"{namespace}/{reference.get('name')}", reference.get("kind", "")
                return self._tops.get(reference.get("uid", ""), named)
            obj = owner
        if obj["kind"] == POD.name and (group := annotations_of(obj).get(GROUP_NAME)) and group[:9] != "podgroup-":
            return f"{namespace}/{group}", POD_GROUP.name
        return key_of(obj), obj["kind"]

    def key(self, obj: Object) -> str:
        key, kind = self.top(obj)
        self._kinds.setdefault(key, kind)
        return key

    def shares(self, workload: Object) -> Iterator[tuple[str, int]]:
        """The jobs that a Workload stands for, and how many pods of each: a group of plain pods is several jobs."""
        owners = workload["metadata"].get("ownerReferences") or ()
        if len(owners) < 2:
            yield self.key(workload), pods_in(workload)
            return
        for owner in owners:
            yield self.key({**workload, "metadata": {**workload["metadata"], "ownerReferences": [owner]}}), 1

    def of_model_job(self, cluster: Cluster, key: str) -> str:
        """The key of the job that one of the engine's jobs is part of."""
        if job := cluster.jobs.get(key):
            for task in job.tasks.values():
                if task.pod:
                    return self.key(task.pod)
        obj = self._api.get(WORKLOAD, key) or self._api.get(POD_GROUP, key)
        return self.key(obj) if obj else key

    def applied(self, kind: Kind, obj: Object) -> None:
        if kind in self.job_kinds and not obj["metadata"].get("ownerReferences"):
            key, top_kind = self.top(obj)
            self._kinds.setdefault(key, top_kind)
            # A PodGroup that shares its name with a Job or the like is only a part of that.
            if top_kind == kind.name and (kind is not POD_GROUP or self._kinds[key] == top_kind):
                self._kinds[key] = top_kind
                self.uids[key] = obj["metadata"]["uid"]

    def _notice(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if new and (not old or kind is WORKLOAD or _may_have_moved(old["metadata"], new["metadata"])):
            self._unfile(kind, new, DEEPEST_OWNER)
        elif old and not new:
            self._unfile(kind, old, 0)
            if self._api.owned(old):
                self._tops[old["metadata"]["uid"]] = self.top(old)

    def _unfile(self, kind: Kind, obj: Object, depth: int) -> None:
        if kind in self._unfiled:
            self._unfiled[kind][obj["metadata"]["uid"]] = None
        for owned in self._api.owned(obj) if depth else ():
            self._unfile(self._api.kind_of(owned), owned, depth - 1)

    def _file(self) -> None:
        for kind, uids in self._unfiled.items():
            for uid in uids:
                counts: dict[str, int] = {}
                if obj := self._api.by_uid(uid):
                    for key, count in self.shares(obj) if kind is WORKLOAD else [(self.key(obj), 1)]:
                        counts[key] = counts.get(key, 0) + count
                for key in self._filed_under.pop(uid, ()):
                    if key not in counts:
                        del self._filed[key][uid]
                for key, count in counts.items():
                    self._filed.setdefault(key, {})[uid] = count
                    self._filed_under.setdefault(uid, []).append(key)
            uids.clear()


def _may_have_moved(old: Object, new: Object) -> bool:
    return old.get("ownerReferences") != new.get("ownerReferences") or old.get("annotations") != new.get("annotations")
