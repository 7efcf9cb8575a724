"""Finds the Volcano Queue in which a Workload's pods also count, because they name it or one of its PodGroups."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from pumice.manifests.kinds import POD_GROUP, WORKLOAD
from pumice.manifests.meta import spec_of
from pumice.manifests.pods import GROUP_NAME, QUEUE_NAME
from pumice.manifests.store import Changes, Store
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.resources import EMPTY


class _Names(NamedTuple):
    """What a pod's annotations name. Either may be empty."""

    group: str
    """The key of a PodGroup."""
    queue: str


class NamedQueues:
    """Keeps each Workload's `Job.named_queue` current. Until a Workload has pods, its templates speak for them."""

    def __init__(self, store: Store, cluster: Cluster, default_queue: str) -> None:
        self._store = store
        self._cluster = cluster
        self._default_queue = default_queue
        self._names: dict[str, _Names] = {}
        """By the key of the Workload; only for those that name anything."""
        self._queue_edits = 0

    def apply(self, changes: Changes, with_new_pods: Collection[Job]) -> None:
        cluster, groups = self._cluster, changes.get(POD_GROUP, ())
        jobs, edited = cluster.ledger.jobs, self._queue_edits != cluster.queue_edits
        self._queue_edits = cluster.queue_edits
        stale = [*changes.get(WORKLOAD, ()), *(job.key for job in with_new_pods)]
        if groups or edited:
            stale += [key for key, names in self._names.items() if edited or names.group in groups]
        for key in dict.fromkeys(stale):
            job = jobs.get(key)
            if job and (names := _names_in(job)):
                self._names[key] = names
                queue = cluster.queues.get(self._queue_name(names))
                cluster.set_named_queue(job, queue if queue and queue.exists else None)
            elif self._names.pop(key, None) and job:
                cluster.set_named_queue(job, None)

    def _queue_name(self, names: _Names) -> str:
        group = self._store.get(POD_GROUP, names.group)
        return str(spec_of(group).get("queue") or self._default_queue) if group else names.queue


def names_a_queue(annotations: Mapping[str, str]) -> bool:
    return GROUP_NAME in annotations or QUEUE_NAME in annotations


def _names_in(job: Job) -> _Names | None:
    """Of pods that disagree, the one whose names sort last decides, so that a PodGroup goes before a Queue."""
    found: Iterable[Mapping[str, str]] = [task.annotations for task in job.tasks.values()]
    if not found and job.workload:
        found = [
            (each.get("metadata") or EMPTY).get("annotations") or EMPTY for each in job.workload.templates.values()
        ]
    names = [(each.get(GROUP_NAME, ""), each.get(QUEUE_NAME, "")) for each in found if names_a_queue(each)]
    if not names:
        return None
    group, queue = max(names)
    return _Names(group and f"{job.namespace}/{group}", queue)
