"""Reads each batch of changes in the order in which objects depend on each other."""

from pumice.manifests.intake.declarations import DeclarationIntake
from pumice.manifests.intake.groups import OWNER_KINDS
from pumice.manifests.intake.jobs import JobIntake
from pumice.manifests.intake.named_queues import NamedQueues
from pumice.manifests.intake.nodes import is_ours, read_node
from pumice.manifests.intake.nominations import NominationIntake
from pumice.manifests.intake.queues import QueueIntake
from pumice.manifests.intake.tasks import TaskIntake
from pumice.manifests.kinds import (
    NODE,
    POD,
    POD_GROUP,
    PRIORITY_CLASS,
    QUEUE,
    SCHEDULING_GROUP,
    VOLCANO_JOB,
    Kind,
)
from pumice.manifests.kueue.intake import KueueIntake
from pumice.manifests.meta import annotations_of
from pumice.manifests.read_guard import ReadGuard
from pumice.manifests.scheduling_groups import job_of_group
from pumice.manifests.store import Changes, Store
from pumice.model.cluster import Cluster
from pumice.model.timers import earliest
from pumice.options import Options


class Intake:
    """Brings the model in step with the store, by passing each changed object to the reader of its kind."""

    def __init__(self, store: Store, cluster: Cluster, options: Options) -> None:
        self._guard = guard = ReadGuard(store, cluster.failures)
        self.events = guard.events
        """Warnings about objects that could not be read. The engine takes them."""
        self._store = store
        self._cluster = cluster
        self._options = options
        self._queues = QueueIntake(store, cluster, options.default_queue, guard)
        self._jobs = JobIntake(store, cluster, options, guard.warn)
        self._declarations = DeclarationIntake(store, cluster, guard)
        self._tasks = TaskIntake(store, cluster, options, self._jobs, self._declarations, guard)
        self._nominations = NominationIntake(store, cluster, options.scheduler_names)
        self._named_queues = NamedQueues(store, cluster, options.default_queue)
        self.kueue = KueueIntake(store, cluster, options, guard) if "kueue" in options.controllers else None
        if self.kueue:
            self._tasks.workload_of = self.kueue.job_of

    @property
    def kinds(self) -> tuple[Kind, ...]:
        kueue = self.kueue.kinds if self.kueue else ()
        return NODE, POD, PRIORITY_CLASS, QUEUE, POD_GROUP, SCHEDULING_GROUP, *OWNER_KINDS, VOLCANO_JOB, *kueue

    def next_time(self) -> float | None:
        return earliest(
            self._jobs.timers.next_time(),
            self._tasks.timers.next_time(),
            self._nominations.timers.next_time(),
            self._guard.retries.next_time(),
        )

    def apply(self, changes: Changes, now: float) -> None:
        jobs, tasks, safely = self._jobs, self._tasks, self._guard.read
        retries = self._guard.retries.pop_due(now)
        if retries:
            changes = {kind: dict(changed) for kind, changed in changes.items()}
            for kind, key in retries:
                changes.setdefault(kind, {}).setdefault(key, None)
        for name in changes.get(NODE, ()):
            if not safely(NODE, name, self._read_node, name, now):
                self._cluster.set_node(name, None)
        self._queues.apply(changes.get(QUEUE, ()))
        self._declarations.apply(changes, self.kueue.job_kinds if self.kueue else ())
        for key in self._changed_groups(changes, now):
            safely(POD_GROUP, key, jobs.refresh, key, now)
        moved = list(self.kueue.apply(changes, now)) if self.kueue else []
        moved += [key for kind, key in retries if kind is POD]
        for key in (*changes.get(POD, ()), *tasks.timers.pop_due(now)):
            safely(POD, key, tasks.read, key, now)
        for key in dict.fromkeys(moved):
            safely(POD, key, tasks.read, key, now, True)
        for key in changes.get(POD, ()):
            safely(POD, key, self._nominations.read, key)
        self._nominations.review(now)
        for job in tasks.emptied:
            if not job.workload:
                tasks.regrouped[job.key] = None
            elif self.kueue and not job.tasks:
                self.kueue.job_emptied(job)
        for key in tasks.regrouped:
            safely(POD_GROUP, key, jobs.refresh, key, now)
        self._named_queues.apply(changes, tasks.naming_queues)
        tasks.naming_queues.clear()
        tasks.emptied.clear()
        tasks.regrouped.clear()

    def _read_node(self, name: str, now: float) -> None:
        obj = self._store.get(NODE, name)
        ours = obj if obj and is_ours(obj, self._options) else None
        self._cluster.set_node(name, read_node(ours) if ours else None)
        self._tasks.read_node(name, ours, now)

    def _changed_groups(self, changes: Changes, now: float) -> dict[str, None]:
        """The keys of the jobs to read again, because their PodGroup, its owner or a PriorityClass changed."""
        store, known = self._store, self._cluster.jobs
        keys = dict.fromkeys((*changes.get(POD_GROUP, ()), *self._jobs.timers.pop_due(now)))
        keys |= dict.fromkeys(map(job_of_group, changes.get(SCHEDULING_GROUP, ())))
        if PRIORITY_CLASS in changes and self._jobs.read_classes():
            keys |= dict.fromkeys(known)
        for kind in OWNER_KINDS:
            for key, old in changes.get(kind, {}).items():
                owner = store.get(kind, key)
                if owner and not (old and annotations_of(old) == annotations_of(owner)):
                    keys[f"{owner['metadata']['namespace']}/podgroup-{owner['metadata']['uid']}"] = None
        return keys
