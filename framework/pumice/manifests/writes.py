"""What the engine asks of the API server, and what came of it. Drivers carry writes out."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from pumice.manifests.kinds import POD, Kind, Object


@dataclass(frozen=True, slots=True)
class Event:
    """A Kubernetes Event. Drivers send events last, merge repeats, and may drop them under pressure."""

    about: Object
    reason: str
    message: str
    warning: bool = False


@dataclass(frozen=True, slots=True)
class Apply:
    """A server-side apply that takes its fields from any other manager."""

    manager: str
    body: Object


@dataclass(slots=True, eq=False)
class Write:
    """One call to the API server, for the driver to make. `patch` builds the commonest one."""

    verb: Literal["create", "patch", "delete", "bind"]
    """What to do."""
    kind: Kind
    """The kind of the object."""
    api_version: str
    """The object's `apiVersion`."""
    namespace: str
    """The object's namespace; empty for a cluster-scoped kind."""
    name: str
    """The object's name."""
    body: Object
    """What is sent, as it is: the object, the patch, the DeleteOptions or the Binding."""
    subresource: str = ""
    """Such as "status"; empty for the object itself."""
    strategic: bool = False
    """The body is a strategic merge patch, which merges a pod's conditions by type. Otherwise it is a JSON merge
    patch."""
    may_exist: bool = False
    """For a create: finding the name taken counts as success."""
    events: tuple[Event, ...] = ()
    """For the framework: the events to emit once the write has succeeded."""
    as_apply: Apply | None = None
    """For the framework: an apply with the effect of this patch, to be sent in its place."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """The API server's answer to a write."""

    status: int
    """The HTTP status; 0 if no answer came, so that the write may or may not have happened."""
    obj: Object | None = None
    """The object as stored, after a create or a patch."""
    message: str = ""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


def _address(obj: Object) -> tuple[str, str, str]:
    return obj["apiVersion"], obj["metadata"].get("namespace", ""), obj["metadata"].get("name", "")


def create(kind: Kind, obj: Object, *, may_exist: bool = False, events: Iterable[Event] = ()) -> Write:
    return Write("create", kind, *_address(obj), obj, may_exist=may_exist, events=tuple(events))


def patch(
    kind: Kind,
    obj: Object,
    changes: Object,
    *,
    unchanged: bool = False,
    strategic: bool = False,
    events: Iterable[Event] = (),
) -> Write:
    """The write that merges `changes` into an object.

    It applies to this very object and not to a later one of the same name; with `unchanged`, only if nobody has written
    the object since. Changes to `status` go to the status subresource where the kind has one, so they need a patch of
    their own.
    """
    meta = {**changes.get("metadata", {}), "uid": obj["metadata"]["uid"]}
    if unchanged:
        meta["resourceVersion"] = obj["metadata"]["resourceVersion"]
    body = {**changes, "metadata": meta}
    subresource = "status" if "status" in changes and kind.status_subresource else ""
    return Write("patch", kind, *_address(obj), body, subresource, strategic, events=tuple(events))


def delete(kind: Kind, obj: Object, *, events: Iterable[Event] = ()) -> Write:
    options = {"preconditions": {"uid": obj["metadata"]["uid"]}, "propagationPolicy": "Background"}
    return Write("delete", kind, *_address(obj), options, events=tuple(events))


def remove_finalizer(kind: Kind, obj: Object, finalizer: str) -> list[Write]:
    """The patch that takes a finalizer off an object; no write if the object does not have it."""
    present = obj["metadata"].get("finalizers") or ()
    if finalizer not in present:
        return []
    left = [name for name in present if name != finalizer]
    return [patch(kind, obj, {"metadata": {"finalizers": left or None}}, unchanged=True)]


def bind(pod: Object, node: str, annotations: dict[str, str] | None = None) -> Write:
    meta = pod["metadata"]
    binding = {"metadata": {"name": meta["name"], "uid": meta["uid"]}, "target": {"kind": "Node", "name": node}}
    if annotations:
        binding["metadata"]["annotations"] = annotations
    return Write("bind", POD, "v1", meta["namespace"], meta["name"], binding, "binding")


def difference(old: Object, new: Object) -> Object:
    """The JSON merge patch that turns `old` into `new`; empty if they are equal."""
    changes: Object = {key: None for key in old if key not in new}
    for key, value in new.items():
        if (was := old.get(key)) is value or was == value:
            continue
        if not (isinstance(value, dict) and isinstance(was, dict)):
            changes[key] = value
        elif inner := difference(was, value):
            changes[key] = inner
    return changes
