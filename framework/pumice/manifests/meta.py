"""The fields that all objects share."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import msgspec

from pumice.errors import InputError
from pumice.manifests.kinds import Object
from pumice.model.resources import EMPTY

_T = TypeVar("_T")


def key_of(obj: Object) -> str:
    """ "namespace/name", or the name alone for a cluster-scoped object."""
    meta = obj["metadata"]
    namespace = meta.get("namespace")
    return f"{namespace}/{meta['name']}" if namespace else str(meta["name"])


def api_group_of(obj: Object) -> str:
    """The API group of an object or of an owner reference; empty for the core group."""
    api_version: str = obj.get("apiVersion", "")
    return api_version.rpartition("/")[0]


def labels_of(obj: Object) -> Mapping[str, str]:
    return obj["metadata"].get("labels") or EMPTY


def annotations_of(obj: Object) -> Mapping[str, str]:
    return obj["metadata"].get("annotations") or EMPTY


def spec_of(obj: Object) -> Object:
    return obj.get("spec") or EMPTY


def status_of(obj: Object) -> Object:
    return obj.get("status") or EMPTY


def is_deleting(obj: Object) -> bool:
    return bool(obj["metadata"].get("deletionTimestamp"))


def controller_of(obj: Object) -> Object | None:
    """The owner reference that is marked as the controller."""
    owners: list[Object] = obj["metadata"].get("ownerReferences") or []
    for owner in owners:
        if owner.get("controller"):
            return owner
    return None


def owner_uids(obj: Object) -> list[str]:
    return [owner.get("uid") for owner in (obj.get("metadata") or EMPTY).get("ownerReferences") or ()]


def controller_reference(owner: Object) -> Object:
    meta = owner["metadata"]
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": meta["name"],
        "uid": meta["uid"],
        "controller": True,
        "blockOwnerDeletion": True,
    }


def condition_of(obj: Object, condition_type: str) -> Object | None:
    return find_condition(obj.get("status") or EMPTY, condition_type)


def find_condition(status: Object, condition_type: str) -> Object | None:
    conditions: Sequence[Object] = status.get("conditions") or ()
    for condition in conditions:
        if condition.get("type") == condition_type:
            return condition
    return None


def is_true(obj: Object, condition_type: str) -> bool:
    condition = find_condition(obj.get("status") or EMPTY, condition_type)
    return condition is not None and condition.get("status") == "True"


def typed(value: object, schema: type[_T], place: str) -> _T:
    """Part of an object as a msgspec type. `place` is its path in the object, for the error."""
    try:
        return msgspec.convert(value, schema)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        raise InputError(f"{place}{path.rstrip('`')}: {problem[:1].lower()}{problem[1:]}") from None
