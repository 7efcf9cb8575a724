"""Volcano's Queues into the quota tree."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from pumice.errors import InputError
from pumice.manifests.kinds import QUEUE, Object
from pumice.manifests.meta import annotations_of, labels_of, spec_of, status_of, typed
from pumice.manifests.store import Store
from pumice.model.cluster import Cluster
from pumice.model.queue import ROOT, Queue
from pumice.model.resources import EMPTY, PODS
from pumice.model.values import parse_resources, parse_time

Warn = Callable[[Object, str, str], None]

_DEEPEST = 32


class _Guarantee(Struct):
    resource: dict[str, Any] | None = None


class _Spec(Struct):
    weight: int = 1
    priority: int = 0
    parent: str = ""
    reclaimable: bool = True
    capability: dict[str, Any] | None = None
    deserved: dict[str, Any] | None = None
    guarantee: _Guarantee | None = None


class QueueIntake:
    def __init__(self, store: Store, cluster: Cluster, default_queue: str) -> None:
        self._store = store
        self._cluster = cluster
        # These exist without an object, so that pods are scheduled on a cluster without Volcano's CRDs.
        self._given = (ROOT, default_queue)
        self.apply(self._given, lambda *_: None)

    def apply(self, names: Iterable[str], warn: Warn) -> None:
        cluster, edited = self._cluster, False
        for name in names:
            obj, queue = self._store.get(QUEUE, name), cluster.queue(name)
            fields = self._read(name, obj)
            if fields["problem"] and obj and fields["problem"] != queue.problem:
                warn(obj, "Invalid", fields["problem"])
            if any(getattr(queue, field) != value for field, value in fields.items()):
                vars(queue).update(fields)
                edited = True
        if edited:
            self._relink(warn)
            cluster.queue_edits += 1
            cluster.input_changes.add(None)
            cluster.wake()

    def _read(self, name: str, obj: Object | None) -> dict[str, Any]:
        fields: dict[str, Any] = {"exists": obj is not None or name in self._given, "problem": ""}
        obj = obj or {"metadata": {}}
        try:
            spec = typed(spec_of(obj), _Spec, "spec")
            amounts = {
                "capability": parse_resources(spec.capability, "spec.capability"),
                "deserved": parse_resources(spec.deserved, "spec.deserved"),
                "guarantee": parse_resources((spec.guarantee or _Guarantee()).resource, "spec.guarantee.resource"),
            }
            created = parse_time(obj["metadata"].get("creationTimestamp"))
        except InputError as error:
            return fields | {"problem": str(error)}
        for limits in amounts.values():
            limits.pop(PODS, None)  # As in Volcano, a queue never limits the number of pods.
        return fields | {
            **{field: limits or EMPTY for field, limits in amounts.items()},
            "weight": max(spec.weight, 1),
            "priority": spec.priority,
            "parent_name": "" if name == ROOT else spec.parent or ROOT,
            "reclaimable": spec.reclaimable,
            "open": status_of(obj).get("state", "Open") in ("Open", ""),
            "created": created,
            "labels": labels_of(obj),
            "annotations": annotations_of(obj),
            "affinity": spec_of(obj).get("affinity"),
        }

    def _relink(self, warn: Warn) -> None:
        cluster = self._cluster
        parents: dict[Queue, Queue | None] = {}
        for queue in cluster.queues.values():
            misplaced = self._misplacement(queue) if queue.exists else ""
            if misplaced and misplaced != queue.misplaced and (obj := self._store.get(QUEUE, queue.name)):
                warn(obj, "Invalid", misplaced)
            queue.misplaced = misplaced
            if queue.exists and queue is not cluster.root:
                parents[queue] = cluster.root if misplaced else cluster.queues[queue.parent_name or ROOT]
        cluster.relink(parents)
        for queue in [queue for queue in cluster.queues.values() if not (queue.exists or queue.jobs)]:
            cluster.forget_queue(queue)

    def _misplacement(self, queue: Queue) -> str:
        line = [queue.name]
        while queue.parent_name:
            parent = self._cluster.queues.get(queue.parent_name)
            if parent is None or not parent.exists:
                return f"its ancestor {queue.parent_name} does not exist"
            if parent.problem:
                return f"its ancestor {parent.name} is invalid"
            if parent.name in line:
                return f"its ancestors form a cycle: {' -> '.join([*line, parent.name])}"
            if len(line) > _DEEPEST:
                return f"it is nested deeper than the limit of {_DEEPEST}"
            line.append(parent.name)
            queue = parent
        return ""
