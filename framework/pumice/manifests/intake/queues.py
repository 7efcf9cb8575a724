"""Reads Volcano's Queues, and links them into a tree."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct, structs

from pumice.errors import InputError
from pumice.manifests.kinds import QUEUE, Object
from pumice.manifests.meta import annotations_of, labels_of, spec_of, status_of, typed
from pumice.manifests.read_guard import ReadGuard
from pumice.manifests.store import Store
from pumice.model.cluster import Cluster
from pumice.model.queue import ROOT, Queue, QueueSpec
from pumice.model.resources import EMPTY, PODS, Resources
from pumice.model.values import parse_resources, parse_time

Warn = Callable[[Object, str, str], None]
"""Emits a warning event about an object, with a reason and a message."""

_DEEPEST = 32


class _Guarantee(Struct):
    resource: dict[str, Any] | None = None


class _Spec(Struct):
    """A Volcano Queue's spec."""

    weight: int = 1
    priority: int = 0
    parent: str = ""
    reclaimable: bool = True
    capability: dict[str, Any] | None = None
    deserved: dict[str, Any] | None = None
    guarantee: _Guarantee | None = None


def _amounts(quantities: dict[str, Any] | None, place: str) -> Resources:
    amounts = parse_resources(quantities, place)
    amounts.pop(PODS, None)  # As in Volcano, a queue never limits the number of pods.
    return amounts or EMPTY


class QueueIntake:
    """Keeps the cluster's queues, and the tree that they form, in step with Volcano's Queue objects."""

    def __init__(self, store: Store, cluster: Cluster, default_queue: str, guard: ReadGuard) -> None:
        self._guard = guard
        self._store = store
        self._cluster = cluster
        # These exist without an object, so that pods are scheduled on a cluster without Volcano's CRDs.
        self._built_in = (ROOT, default_queue)
        self.apply(self._built_in)

    def apply(self, names: Iterable[str]) -> None:
        cluster, edited = self._cluster, False
        for name in names:
            obj, queue = self._store.get(QUEUE, name), cluster.queue(name)
            spec = self._read(queue, obj)
            if spec != queue.spec():
                queue.set_spec(spec)
                edited = True
        if edited:
            self._relink()
            cluster.note_queue_edit()

    def _read(self, queue: Queue, obj: Object | None) -> QueueSpec:
        """A queue whose object is invalid keeps what was last read."""
        exists = obj is not None or queue.name in self._built_in
        obj = obj or {"metadata": {}}
        try:
            spec = typed(spec_of(obj), _Spec, "spec")
            return QueueSpec(
                exists=exists,
                problem="",
                capability=_amounts(spec.capability, "spec.capability"),
                deserved=_amounts(spec.deserved, "spec.deserved"),
                guarantee=_amounts((spec.guarantee or _Guarantee()).resource, "spec.guarantee.resource"),
                weight=max(spec.weight, 1),
                priority=spec.priority,
                parent_name="" if queue.name == ROOT else spec.parent or ROOT,
                reclaimable=spec.reclaimable,
                open=status_of(obj).get("state", "Open") in ("Open", ""),
                created=parse_time(obj["metadata"].get("creationTimestamp")),
                labels=labels_of(obj),
                annotations=annotations_of(obj),
                affinity=spec_of(obj).get("affinity"),
            )
        except Exception as error:
            if not (isinstance(error, InputError) and str(error) == queue.problem):
                self._guard.failed(QUEUE, queue.name, error)
            return structs.replace(queue.spec(), exists=exists, problem=str(error) or repr(error))

    def _relink(self) -> None:
        cluster = self._cluster
        misplaced = {queue: self._misplacement(queue) for queue in cluster.queues.values() if queue.exists}
        for queue, why in misplaced.items():
            if why and why != queue.misplaced and (obj := self._store.get(QUEUE, queue.name)):
                self._guard.warn(obj, "Invalid", why)
        cluster.relink(misplaced)
        for queue in [queue for queue in cluster.queues.values() if not (queue.exists or queue.jobs)]:
            cluster.forget_queue(queue)

    def _misplacement(self, queue: Queue) -> str:
        """What is wrong with the queue's ancestors; empty if nothing is."""
        chain = [queue.name]
        while queue.parent_name:
            parent = self._cluster.queues.get(queue.parent_name)
            if parent is None or not parent.exists:
                return f"its ancestor {queue.parent_name} does not exist"
            if parent.problem:
                return f"its ancestor {parent.name} is invalid"
            if parent.name in chain:
                return f"its ancestors form a cycle: {' -> '.join([*chain, parent.name])}"
            if len(chain) > _DEEPEST:
                return f"it is nested deeper than the limit of {_DEEPEST}"
            chain.append(parent.name)
            queue = parent
        return ""
