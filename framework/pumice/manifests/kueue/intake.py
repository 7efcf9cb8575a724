"""Kueue's objects, kept in the ledger as they change."""

from collections.abc import Iterable, Iterator

from pumice.manifests import kinds
from pumice.manifests.kinds import WORKLOAD, Kind, Object
from pumice.manifests.kueue.admissions import as_growth
from pumice.manifests.kueue.config import admission_args
from pumice.manifests.kueue.jobs import WorkloadIntake
from pumice.manifests.kueue.pod_marks import by_workload
from pumice.manifests.kueue.pods import narrowed
from pumice.manifests.kueue.queues import read_local_queue
from pumice.manifests.kueue.requests import by_namespace
from pumice.manifests.kueue.scope import Scope
from pumice.manifests.kueue.slices import current_key, first_key, is_elastic, replaced_by, unfinished_slices
from pumice.manifests.kueue.status import changed_at
from pumice.manifests.kueue.stints import work_of_workload
from pumice.manifests.kueue.tree import QuotaTreeIntake
from pumice.manifests.kueue.workloads import Needs, read_needs, source_of_needs
from pumice.manifests.meta import annotations_of, condition_of, is_true, key_of, labels_of, spec_of, status_of
from pumice.manifests.read_guard import ReadGuard
from pumice.manifests.store import Changes, Store
from pumice.model import workload_jobs
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.local_queue import Decay, LocalQueue
from pumice.model.lost_work import NO_WORK
from pumice.model.reasons import Reason
from pumice.model.records import NODE_FAILURES, Evicted
from pumice.model.resources import EMPTY
from pumice.model.task import Task
from pumice.model.values import parse_resources, parse_time
from pumice.options import Options

_QUOTA = "quota"
"""A topic that only brings about a session."""
_BOOKKEEPING = dict.fromkeys(("finalizers", "managedFields", "resourceVersion"))


class KueueIntake:
    """Brings the ledger in step with Kueue's objects, and tells the intake of pods which Workload a pod is for."""

    kinds: tuple[Kind, ...] = (
        kinds.CLUSTER_QUEUE,
        kinds.COHORT,
        kinds.RESOURCE_FLAVOR,
        kinds.TOPOLOGY,
        kinds.ADMISSION_CHECK,
        kinds.LOCAL_QUEUE,
        kinds.WORKLOAD,
        kinds.NAMESPACE,
        kinds.LIMIT_RANGE,
        kinds.RUNTIME_CLASS,
        kinds.RESOURCE_CLAIM_TEMPLATE,
    )

    def __init__(self, store: Store, cluster: Cluster, options: Options, guard: ReadGuard) -> None:
        self.job_kinds: tuple[Kind, ...] = ()
        """The kinds of job that get Workloads."""
        self._store = store
        self._cluster = cluster
        self._ledger = cluster.ledger
        self._schedulers = options.scheduler_names
        self._tree = QuotaTreeIntake(store, cluster.ledger, guard)
        self._guard = guard
        self._workloads = WorkloadIntake(store, cluster)
        self._scope: Scope | None = None
        self._needs: dict[str, tuple[object, Needs]] = {}
        """What each Workload needs, after the parts of its object that this was read from."""
        self._reconfigured = False
        self._relevant = frozenset(self.kinds)
        """The kinds whose changes can concern the ledger, or a pod's Workload."""

    def configure(self, args: object, scope: Scope) -> None:
        """Take a new conf. `args` are those of the `enqueue` action; None if the conf lacks it."""
        self._reconfigured, self._scope = self._scope is not None, scope
        self.job_kinds = tuple(each.kind for each in scope.job_kinds)
        self._relevant = frozenset((*self.kinds, *self.job_kinds, *scope.kinds))
        self._workloads.args = admission_args(args)
        usage = self._workloads.args.admission_fair_sharing
        self._ledger.set_decay(
            Decay(usage.usage_half_life_time, usage.usage_sampling_interval, usage.resource_weights) if usage else None
        )

    def apply(self, changes: Changes, now: float) -> Iterable[str]:
        """Read what has changed. Returns the keys of the pods that may now belong to another job."""
        ledger = self._ledger
        ledger.set_time(now)
        pods = self._read(changes) if self._reconfigured or not self._relevant.isdisjoint(changes) else []
        if ledger.assigned:
            for key, old in changes.get(kinds.POD, EMPTY).items():
                if pod := self._store.get(kinds.POD, key) or old:
                    ledger.note_pods_changed(current_key(self._store, first) for first in by_workload(pod))
        if self._reconfigured:
            ledger.retry(ledger.queues.values())
        if (changes or self._reconfigured) and (
            ledger.dirty or ledger.freed or ledger.edited or ledger.places_to_review
        ):
            self._cluster.wake(_QUOTA)
        self._reconfigured = False
        return pods

    def _read(self, changes: Changes) -> list[str]:
        ledger, store, safely = self._ledger, self._store, self._guard.read
        stale: dict[str, None] = {}
        for key, old in changes.get(kinds.LOCAL_QUEUE, {}).items():
            if self._read_local_queue(local := ledger.local_queue(key), old):
                stale |= dict.fromkeys(job.key for job in local.jobs)
        for queue in self._tree.apply(changes):
            stale |= dict.fromkeys(job.key for job in queue.all_jobs())
        for key in self._redefined(changes):
            self._needs.pop(key, None)
            stale[key] = None
        for kind in self.job_kinds:
            for key, old in changes[kind].items() if kind in changes else ():
                try:
                    stale |= dict.fromkeys(self._of_edited_job(kind, key, old))
                except Exception as error:
                    self._guard.failed(kind, key, error)
        pods = self._moved_pods(changes)
        for key, old in changes.get(WORKLOAD, {}).items():
            if old and (new := store.get(WORKLOAD, key)):
                if _without_bookkeeping(old) == _without_bookkeeping(new):
                    continue
                safely(WORKLOAD, key, self._record_eviction, key, old, new)
            stale[key] = None
            if (changed := store.get(WORKLOAD, key) or old) and is_elastic(changed):
                stale |= dict.fromkeys(map(key_of, unfinished_slices(store, first_key(changed))))
                if not old or _holds_quota(old) != _holds_quota(store.get(WORKLOAD, key)):
                    pods += store.index(kinds.POD, by_workload)[first_key(changed)]
        for key in stale:
            safely(WORKLOAD, key, self._read_workload, key)
        return pods

    def job_of(self, pod: Object, task: Task) -> Job | None:
        """The job of the pod's Workload, whose pod set the task joins. None if the pod needs no Kueue quota."""
        if self._scope is None or (member := self._scope.membership_of(pod)) is None:
            return None
        gated = not (member.released or spec_of(pod).get("nodeName"))
        task.join_pod_set(member.pod_set, narrowed(task.node_rules, member.node_labels), gated=gated)
        return self._ledger.jobs.get(member.workload) or workload_jobs.add_placeholder(self._cluster, member.workload)

    def job_emptied(self, job: Job) -> None:
        """Forget a job that has neither a Workload nor pods any more."""
        if not (job.uid or job.tasks) and self._ledger.jobs.get(job.key) is job:
            self._cluster.remove_job(job)

    def _moved_pods(self, changes: Changes) -> list[str]:
        if self._reconfigured:
            return list(self._store.all(kinds.POD))
        pods: list[str] = []
        if scope := self._scope:
            for kind in scope.kinds:
                for key, old in changes.get(kind, {}).items():
                    try:
                        pods += scope.pods_moved(kind, old, self._store.get(kind, key))
                    except Exception as error:
                        self._guard.failed(kind, key, error)
        return pods

    def _of_edited_job(self, kind: Kind, key: str, old: Object | None) -> Iterator[str]:
        """The Workloads whose gang may have changed with their job."""
        scope, new = self._scope, self._store.get(kind, key)
        if not (scope and new) or (old and _gang_source(old) == _gang_source(new)):
            return
        if not (old and scope.pod_sets_of(kind, old) == scope.pod_sets_of(kind, new)):
            yield from scope.workloads_of(kind, key)

    def _redefined(self, changes: Changes) -> Iterator[str]:
        """The Workloads whose requests, or right to a queue, may have changed with some other object."""
        store = self._store
        if self._reconfigured or changes.get(kinds.RUNTIME_CLASS):
            yield from store.all(WORKLOAD)
            return
        defining = (*changes.get(kinds.LIMIT_RANGE, ()), *changes.get(kinds.RESOURCE_CLAIM_TEMPLATE, ()))
        namespaces = [key.partition("/")[0] for key in defining]
        for name, old in changes.get(kinds.NAMESPACE, {}).items():
            if (new := store.get(kinds.NAMESPACE, name)) and not (old and labels_of(old) == labels_of(new)):
                namespaces.append(name)
        for namespace in namespaces:
            yield from store.index(WORKLOAD, by_namespace)[namespace]

    def _read_local_queue(self, local: LocalQueue, old: Object | None) -> bool:
        """Read a LocalQueue again. Returns whether anything but its status changed."""
        obj = self._store.get(kinds.LOCAL_QUEUE, local.key)
        if old and obj and spec_of(old) == spec_of(obj):
            return False
        self._ledger.note_status_change(local)
        if obj is None:
            self._ledger.remove_local_queue(local)
            return True
        try:
            local.set_spec(*read_local_queue(obj))
            past = (status_of(obj).get("fairSharing") or EMPTY).get("admissionFairSharingStatus")
            if past and not old:
                local.restore_usage(parse_resources(past.get("consumedResources")), parse_time(past.get("lastUpdate")))
        except Exception as error:
            local.set_invalid(str(error) or repr(error))
            self._guard.failed(kinds.LOCAL_QUEUE, local.key, error)
        return True

    def _read_workload(self, key: str) -> None:
        obj, job = self._store.get(WORKLOAD, key), self._ledger.jobs.get(key)
        if job and job.workload and job.uid and (obj is None or obj["metadata"]["uid"] != job.uid):
            self._needs.pop(key, None)
            workload_jobs.remove_workload(self._cluster, job, job.workload)
        if obj is None:
            if job:
                self.job_emptied(job)
            return
        job = job or workload_jobs.add_placeholder(self._cluster, key)
        assert job.workload
        try:
            needs = self._needs_of(key, obj)
            if old := replaced_by(self._store, obj):
                old_pod_sets = self._needs_of(key_of(old), old).pod_sets
                needs = needs._replace(pod_sets=as_growth(needs.pod_sets, old, old_pod_sets))
            self._workloads.update(job, job.workload, obj, needs, self._scope.job_pod_sets(obj) if self._scope else ())
        except Exception as error:
            job.set_uid(obj["metadata"]["uid"])
            job.set_problem(Reason(str(error), "Misconfigured", permanent=True))
            self._guard.failed(WORKLOAD, key, error)

    def _needs_of(self, key: str, obj: Object) -> Needs:
        source, (read_from, needs) = source_of_needs(obj), self._needs.get(key, (None, None))
        if needs is None or read_from != source:
            needs = read_needs(obj, self._store, self._workloads.args, self._schedulers)
            self._needs[key] = source, needs
        return needs

    def _record_eviction(self, key: str, old: Object, new: Object) -> None:
        """Record an eviction that no session decided: by a timeout, a check, a stopped queue or deactivation."""
        admission, evicted = status_of(old).get("admission"), condition_of(new, "Evicted")
        if (
            admission
            and evicted
            and is_true(new, "Evicted")
            and not is_true(old, "Evicted")
            and self._ledger.has_taken_over
        ):
            reason, message = evicted.get("reason", ""), evicted.get("message", "")
            if reason not in ("Preempted", NODE_FAILURES):
                queue = admission.get("clusterQueue", "")
                job = self._ledger.jobs.get(key)
                lost = work_of_workload(job, old, changed_at(evicted)) if job else NO_WORK
                self._ledger.add_record(Evicted(key, queue, (), reason, None, "", message, workload=True, lost=lost))


def _holds_quota(workload: Object | None) -> bool:
    return bool(workload and status_of(workload).get("admission") and not is_true(workload, "Finished"))


def _gang_source(job: Object) -> object:
    """The parts of a job that decide which of its pods are a gang."""
    return spec_of(job), annotations_of(job)


def _without_bookkeeping(workload: Object) -> object:
    """A Workload without its finalizers, field managers and resource version, which the ledger does not read."""
    return status_of(workload), spec_of(workload), {**workload["metadata"], **_BOOKKEEPING}
