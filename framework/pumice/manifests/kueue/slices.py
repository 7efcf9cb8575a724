"""The Workloads of an elastic job, which Kueue calls its slices.

A job grows with a new slice of its whole new size. As long as the old slice holds quota, the new one needs only the
difference, in the same flavors, and the pods belong to the old one. When the old one finishes, the new one gets all its
quota and its pods at once, so nothing is counted twice and nothing is free in between.
"""

from collections.abc import Iterator

from pumice.manifests.kinds import WORKLOAD, Object
from pumice.manifests.kueue.names import ELASTIC, REPLACES, SLICE_NAME
from pumice.manifests.meta import annotations_of, controller_of, is_true, key_of, spec_of, status_of
from pumice.manifests.store import Store


def is_elastic(obj: Object) -> bool:
    return annotations_of(obj).get(ELASTIC) == "true"


def first_name(workload: Object) -> str:
    """The name by which pods know a Workload: its own, or that of its job's first slice."""
    return str(annotations_of(workload).get(SLICE_NAME) or workload["metadata"]["name"])


def first_key(workload: Object) -> str:
    return f"{workload['metadata']['namespace']}/{first_name(workload)}"


def _by_first_slice(workload: Object) -> tuple[str, ...]:
    return (first_key(workload),) if SLICE_NAME in annotations_of(workload) else ()


def unfinished_slices(store: Store, key: str) -> Iterator[Object]:
    """The unfinished Workloads of the job whose first slice has this key."""
    slices = {key: store.get(WORKLOAD, key), **store.index(WORKLOAD, _by_first_slice)[key]}
    return (each for each in slices.values() if each and not is_true(each, "Finished"))


def current_key(store: Store, key: str) -> str:
    """The key of the Workload to which the pods belong that name this one."""
    if not store.index(WORKLOAD, _by_first_slice)[key]:
        return key
    return next((key_of(each) for each in unfinished_slices(store, key) if not replaced_by(store, each)), key)


def replaced_by(store: Store, workload: Object) -> Object | None:
    """The slice that a Workload is to replace, while that still holds quota for the same job in the same queue."""
    key = annotations_of(workload).get(REPLACES)
    old = store.get(WORKLOAD, key) if key and key != key_of(workload) else None
    if not old or is_true(old, "Finished") or not status_of(old).get("admission"):
        return None
    return old if _identity(old) == _identity(workload) else None


def _identity(workload: Object) -> object:
    return first_key(workload), (controller_of(workload) or {}).get("uid"), spec_of(workload).get("queueName")
