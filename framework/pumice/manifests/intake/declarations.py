"""Keeps the model's declarations of ends in step with the objects that make them."""

from pumice.manifests.checkpoints import CHECKPOINTED_AT, bad_checkpoint
from pumice.manifests.kinds import BATCH_JOB, POD, POD_GROUP, VOLCANO_JOB, WORKLOAD, Kind, Object
from pumice.manifests.kueue.names import WORKLOAD_NAME
from pumice.manifests.kueue.time_limits import read_workload_limits
from pumice.manifests.meta import annotations_of, controller_of, key_of, spec_of
from pumice.manifests.read_guard import ReadGuard
from pumice.manifests.store import Changes, Store
from pumice.manifests.time_limits import (
    DEADLINE,
    ESTIMATE,
    bad_estimates,
    pod_declarations,
    read_limits,
    written_limits,
)
from pumice.model.cluster import Cluster
from pumice.model.declarations import job_address
from pumice.model.task import Task

_DECLARING = (POD_GROUP, WORKLOAD, BATCH_JOB, VOLCANO_JOB)


class DeclarationIntake:
    """Reads what PodGroups, Workloads and jobs declare about their end, and links each pod to what concerns it."""

    def __init__(self, store: Store, cluster: Cluster, guard: ReadGuard) -> None:
        self._store = store
        self._cluster = cluster
        self._declarations = cluster.declarations
        self._guard = guard

    def apply(self, changes: Changes, job_kinds: tuple[Kind, ...]) -> None:
        """Read the changed objects. `job_kinds` are the kinds of job that get Workloads."""
        for kind, changed in changes.items():
            for key, old in changed.items() if kind in _DECLARING or kind in job_kinds else ():
                new = self._store.get(kind, key)
                if old and not (new and new["metadata"]["uid"] == old["metadata"]["uid"]):
                    self._declarations.remove(_address(kind, old))
                    old = None
                if new:
                    self._guard.read(kind, key, self._read, kind, old, new)

    def link(self, task: Task, old: Task | None) -> None:
        """Give a task that was just read its declarations. `old` is the task as it was read before."""
        pod, annotations = task.pod, task.annotations
        declarations = pod_declarations(pod)
        if owner := controller_of(pod):
            declarations += (self._declarations.of(owner.get("uid", "")),)
        if task.job is None and (name := annotations.get(WORKLOAD_NAME)):
            declarations += (self._declarations.of(job_address(f"{task.namespace}/{name}", is_workload=True)),)
        if declarations:
            task.declare(declarations)
        if old and old.state.stays and written_limits(old.pod) != written_limits(pod):
            self._note_edit()
        if ESTIMATE in annotations and not (old and old.annotations.get(ESTIMATE) == annotations[ESTIMATE]):
            self._warn_of_bad_estimates(POD, pod)
        if CHECKPOINTED_AT in annotations:
            self._warn_of_bad_checkpoint(old.pod if old else None, pod)

    def _read(self, kind: Kind, old: Object | None, new: Object) -> None:
        if (kind is POD_GROUP or kind is WORKLOAD) and CHECKPOINTED_AT in annotations_of(new):
            self._warn_of_bad_checkpoint(old, new)
        try:
            rewritten = old is not None and (spec_of(old), annotations_of(old)) != (spec_of(new), annotations_of(new))
            if old and not rewritten and not _depends_on_more(kind, new) and controller_of(old) == controller_of(new):
                return
            edited = old is not None and rewritten and written_limits(old) != written_limits(new)
            limits = read_workload_limits(new, self._store) if kind is WORKLOAD else read_limits(kind, new, self._store)
        except (AttributeError, KeyError, TypeError, ValueError):
            # Only a CRD without a schema lets in an object of the wrong shape. The reader of its kind reports that.
            self._declarations.remove(_address(kind, new))
            return
        owner = controller_of(new)
        self._declarations.update(_address(kind, new), limits, owner.get("uid") if owner else None)
        if edited:
            self._note_edit()
        if edited or old is None:
            self._warn_of_bad_estimates(kind, new)

    def _note_edit(self) -> None:
        self._declarations.note_edit()
        self._cluster.wake()

    def _warn_of_bad_checkpoint(self, old: Object | None, new: Object) -> None:
        message = bad_checkpoint(annotations_of(new))
        if message and not (old and bad_checkpoint(annotations_of(old))):
            self._guard.warn(new, "InvalidCheckpoint", message)

    def _warn_of_bad_estimates(self, kind: Kind, obj: Object) -> None:
        for message in bad_estimates(kind, obj, self._store):
            self._guard.warn(obj, "InvalidEstimate", message)


def _depends_on_more(kind: Kind, obj: Object) -> bool:
    """Whether an object's limits depend on more than its spec and its annotations: on its status, or on its owner."""
    return DEADLINE in spec_of(obj) if kind is BATCH_JOB else kind is POD_GROUP or kind is WORKLOAD


def _address(kind: Kind, obj: Object) -> str:
    if kind is POD_GROUP or kind is WORKLOAD:
        return job_address(key_of(obj), is_workload=kind is WORKLOAD)
    return str(obj["metadata"]["uid"])
