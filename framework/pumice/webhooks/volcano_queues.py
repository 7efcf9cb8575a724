"""The defaults of a Volcano Queue, why one is refused, and which cannot be deleted."""

import math
from collections.abc import Iterator

from pumice.controllers.volcano.queues import parent_of
from pumice.manifests.fields import dig, merged
from pumice.manifests.intake.queues import QueueIntake
from pumice.manifests.kinds import QUEUE, Object
from pumice.manifests.meta import annotations_of, key_of
from pumice.manifests.problems import annotation_path, require
from pumice.manifests.queue_limits import contradictions
from pumice.manifests.read_guard import ReadGuard
from pumice.manifests.store import Store
from pumice.model.cluster import Cluster
from pumice.model.failures import Failures
from pumice.model.queue import ROOT
from pumice.model.values import parse_resources
from pumice.options import Options

_PATH, _WEIGHTS = "volcano.sh/hierarchy", "volcano.sh/hierarchy-weights"


def with_defaults(queue: Object) -> Object:
    queue = merged({"spec": {"reclaimable": True, "weight": 1}}, queue)
    path, weights = annotations_of(queue).get(_PATH), annotations_of(queue).get(_WEIGHTS)
    if path and weights and not path.startswith(ROOT):
        return merged(queue, {"metadata": {"annotations": {_PATH: f"{ROOT}/{path}", _WEIGHTS: f"1/{weights}"}}})
    return queue


def queue_problems(store: Store, options: Options, obj: Object) -> Iterator[str]:
    """What would be wrong with the Queue, and with its place in the tree, if it were stored."""
    name, proposed, cluster = key_of(obj), Store(), Cluster()
    objects = {**store.all(QUEUE), name: obj}
    proposed.listed(QUEUE, QUEUE.api_version(), objects.values(), 0)
    QueueIntake(proposed, cluster, options.default_queue, ReadGuard(proposed, Failures())).apply(objects)
    queue = cluster.queue(name)
    if queue.problem:
        yield queue.problem
    if queue.misplaced:
        yield f"spec.parent: {queue.misplaced}"
    if name != ROOT:
        yield from (f"spec.{each.field}: {each.message}" for each in contradictions(queue))
    if (parent := queue.parent) and parent.name != ROOT:
        beyond = (each for each in contradictions(parent) if each.code == "BeyondParent")
        yield from (f"spec.{each.field}: under {parent.name}, {each.message}" for each in beyond)
    yield from _hierarchy_problems(store, obj)


def adoption_problems(store: Store, queue: Object, old: Object | None) -> Iterator[str]:
    """A queue whose jobs run cannot get its first child, since only leaves take jobs."""
    for name in () if old and parent_of(old) == parent_of(queue) else parent_of(queue):
        is_leaf = name != ROOT and not store.index(QUEUE, parent_of)[name]
        if is_leaf and any(parse_resources(dig(store.get(QUEUE, name), "status", "allocated")).values()):
            yield f"spec.parent: queue {name!r} has running pods, so it cannot become a parent"


def deletion_problems(store: Store, options: Options, queue: Object) -> Iterator[str]:
    name = key_of(queue)
    if name in (ROOT, "default", options.default_queue):
        yield f"metadata.name: the queue {name!r} cannot be deleted"
    elif children := sorted(store.index(QUEUE, parent_of)[name]):
        yield f"metadata.name: delete the queues below it first: {', '.join(children[:10])}"


def _hierarchy_problems(store: Store, queue: Object) -> Iterator[str]:
    """What is wrong with the annotations that hierarchical DRF reads."""
    path, weights = annotations_of(queue).get(_PATH, ""), annotations_of(queue).get(_WEIGHTS, "")
    if not (path or weights):
        return
    place = annotation_path(_WEIGHTS)
    yield from require(path.count("/") == weights.count("/"), place, f"give one weight for each level of {_PATH}")
    yield from require(all(map(_is_positive, weights.split("/"))), place, "each weight must be a number above 0")
    for name, other in store.all(QUEUE).items():
        if name != key_of(queue) and annotations_of(other).get(_PATH, "").startswith(f"{path}/"):
            yield f"{annotation_path(_PATH)}: it must be a leaf, but queue {name!r} is below it"


def _is_positive(text: str) -> bool:
    try:
        return 0 < float(text) < math.inf
    except ValueError:
        return False
