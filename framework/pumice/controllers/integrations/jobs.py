"""The controller of one kind of job."""

from collections.abc import Iterable
from functools import partial

from pumice.controllers.base import Context, Effect
from pumice.controllers.integrations.growth import REPLACED
from pumice.controllers.integrations.lifecycle import Integration
from pumice.controllers.integrations.suspendable_jobs import SuspendableJob
from pumice.errors import InputError
from pumice.manifests.fields import dig
from pumice.manifests.job_kinds import JobKind
from pumice.manifests.kinds import BATCH_JOB, POD, WORKLOAD, Kind, Object
from pumice.manifests.kueue.names import QUEUE_NAME
from pumice.manifests.kueue.pod_marks import PREBUILT, annotation_or_label, by_workload
from pumice.manifests.kueue.scope import Scope, workload_name
from pumice.manifests.kueue.slices import current_key, first_key, replaced_by
from pumice.manifests.meta import (
    api_group_of,
    condition_of,
    controller_of,
    is_deleting,
    is_true,
    key_of,
    labels_of,
)
from pumice.manifests.pod_status import is_live
from pumice.manifests.writes import delete, patch


def _by_job(obj: Object) -> tuple[str, ...]:
    if not (owner := controller_of(obj)):
        return ()
    return (f"{api_group_of(owner)} {owner['kind']} {obj['metadata'].get('namespace')}/{owner['name']}",)


def _by_prebuilt(job: Object) -> tuple[str, ...]:
    name = annotation_or_label(job, PREBUILT)
    return (f"{job['metadata']['namespace']}/{name}",) if name else ()


class JobController(Integration):
    """Makes the jobs of one kind wait for quota. Keys are those of the jobs."""

    def __init__(self, context: Context, scope: Scope, job_kind: JobKind) -> None:
        super().__init__(context, scope)
        self.job_kind = job_kind
        self.kind = kind = job_kind.kind
        self.kinds = (*self.kinds, POD, *scope.kinds, *job_kind.related_kinds)
        self.needs = (*self.needs, (kind, "patch"), *([(kind, "patch status")] if kind is BATCH_JOB else ()))
        if child := job_kind.child_kind:
            self.kinds, self.needs = (*self.kinds, child.kind), (*self.needs, (child.kind, "patch"))
        self._readers: dict[tuple[Kind, str], dict[str, None]] = {}
        """The keys of the jobs that have looked up each object of the `related_kinds` since it last changed."""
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
            owners = self._owner_keys(obj)
            return (*owners, *self._prebuilt[key_of(obj)]) if self._jobs else owners
        if not self._jobs:
            return ()
        if kind in self.job_kind.related_kinds or (self.job_kind.child_kind and kind is self.job_kind.child_kind.kind):
            return (*self._readers.pop((kind, key_of(obj)), ()), *self._owner_keys(obj))
        if kind is POD:
            workload = next((self.store.get(WORKLOAD, current_key(self.store, key)) for key in by_workload(obj)), None)
            matters = workload and (self.waits_for_pods or not is_live(new))
            return self._owner_keys(workload) if workload and matters else ()
        namespace = self.scope.namespace_moved(kind, old, new)
        return self.scope.in_namespace(self.kind, namespace) if namespace else ()

    def subject(self, key: str) -> Object | None:
        return self.store.get(self.kind, key)

    def reconcile(self, key: str, now: float) -> Iterable[Effect]:
        job = self.store.get(self.kind, key)
        if not job:
            self._forget_reader(key)
        own: Object | None = None
        new_slices, replaced = [], {}
        for workload in self._workloads[self._prefix + key].values():
            is_its = job and (owner := controller_of(workload)) and owner["uid"] == job["metadata"]["uid"]
            if is_its and dig(condition_of(workload, "Finished"), "reason") == REPLACED:
                replaced[workload["metadata"]["name"]] = workload
                yield from self.sync(key, None, workload, now)
            elif is_its and replaced_by(self.store, workload):
                new_slices.append(workload)
            elif is_its and not (own and not is_true(own, "Finished")):
                own = workload
            else:
                yield from self.sync(key, None, workload, now)
        # A job that loses its label still answers to the Workload that it has.
        if not job or not (own or ((top := self.scope.top_of(self.kind, job)) and top.obj is job)):
            yield from self.sync(key, None, None, now)
            return
        queue = self.scope.queue_of(self.kind, job) or ""
        if queue and QUEUE_NAME not in labels_of(job) and not is_deleting(job):
            yield patch(self.kind, job, {"metadata": {"labels": {QUEUE_NAME: queue}}})
        name = own["metadata"]["name"] if own else annotation_or_label(job, PREBUILT) or workload_name(self.kind, job)
        workload_key = f"{job['metadata']['namespace']}/{name}"
        if not own and replaced:
            # The job starts afresh, under the name of its first slice.
            yield from (delete(WORKLOAD, each) for each in replaced.values() if not is_deleting(each))
            return
        if not own and (own := self.store.get(WORKLOAD, workload_key)) and controller_of(own):
            raise InputError(f"Workload {name!r} belongs to another job")
        pods = self.store.index(POD, by_workload)[first_key(own) if own else workload_key]
        child = self.job_kind.child_kind
        children = self.store.index(child.kind, _by_job)[self._prefix + key].values() if child else ()
        find = partial(self._find, key)
        managed = SuspendableJob(self.job_kind, job, name, queue, find=find, workload=own, pods=pods, children=children)
        managed.new_slices, managed.may_slice = new_slices, self.scope.args.gate("ElasticJobsViaWorkloadSlices")
        yield from self.sync(key, managed, own, now)

    def _find(self, job_key: str, kind: Kind, key: str) -> Object | None:
        self._readers.setdefault((kind, key), {})[job_key] = None
        return self.store.get(kind, key)

    def _forget_reader(self, job_key: str) -> None:
        for read in [read for read, keys in self._readers.items() if job_key in keys]:
            del self._readers[read][job_key]
            if not self._readers[read]:
                del self._readers[read]

    def _owner_keys(self, obj: Object) -> list[str]:
        if not (owner := controller_of(obj)) or owner["kind"] != self.kind.name:
            return []
        return [value.removeprefix(self._prefix) for value in _by_job(obj) if value.startswith(self._prefix)]
