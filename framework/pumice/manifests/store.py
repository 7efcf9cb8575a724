"""The engine's copy of the API server's objects.

Two streams feed it: watches, and the answers to our own writes. Either may be ahead, so resource versions
decide, and the copy of an object never moves backwards.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping

from pumice.manifests.field_managers import drop_managed_fields
from pumice.manifests.kinds import Kind, Object
from pumice.manifests.meta import key_of
from pumice.model.failures import Failures

Changes = dict[Kind, dict[str, Object | None]]
"""For each object that changed, by kind and key, what it was before; None if it is new."""
Listener = Callable[[Object | None, Object | None], None]
"""Hears what an object was and what it is, one version at a time."""


class Index:
    """The objects of one kind by some value of theirs, kept current by the store."""

    def __init__(self, values_of: Callable[[Object], Iterable[str]]) -> None:
        self._values_of = values_of
        self._objects: dict[str, dict[str, Object]] = {}

    def __getitem__(self, value: str) -> Mapping[str, Object]:
        """The objects with this value, by key."""
        return self._objects.get(value, {})

    def update(self, key: str, old: Object | None, new: Object | None) -> None:
        """If `values_of` raises for the old version, as it did when that came, the new one is entered all the same."""
        try:
            for value in self._values_of(old) if old else ():
                if (members := self._objects.get(value)) is not None:
                    members.pop(key, None)
                    if not members:
                        del self._objects[value]
        finally:
            if new:
                for value in self._values_of(new):
                    self._objects.setdefault(value, {})[key] = new


def _version(obj: Object) -> int:
    return int(obj["metadata"]["resourceVersion"])


class Store:
    """The latest known version of every watched object, with indexes and a list of what has changed."""

    def __init__(self, failures: Failures | None = None) -> None:
        """`failures` hears of each object for which an index or a listener raises."""
        self._failures = failures or Failures()
        self._objects: defaultdict[Kind, dict[str, Object]] = defaultdict(dict)
        self._indexes: defaultdict[Kind, dict[object, Index]] = defaultdict(dict)
        self._served: dict[Kind, str] = {}
        self._watched_to: dict[Kind, int] = {}
        self._changes: Changes = {}
        self.listeners: defaultdict[Kind, list[Listener]] = defaultdict(list)

    def get(self, kind: Kind, key: str) -> Object | None:
        return self._objects[kind].get(key)

    def all(self, kind: Kind) -> Mapping[str, Object]:
        """Every object of the kind, by key, in the order of their arrival."""
        return self._objects[kind]

    def api_version(self, kind: Kind) -> str | None:
        """The `apiVersion` in which the cluster serves the kind; None until it is listed, or without its CRD."""
        return self._served.get(kind)

    def index(self, kind: Kind, values_of: Callable[[Object], Iterable[str]]) -> Index:
        """The index by `values_of`. Callers that pass the same function share one."""
        if values_of not in self._indexes[kind]:
            index = self._indexes[kind][values_of] = Index(values_of)
            for key, obj in self._objects[kind].items():
                try:
                    index.update(key, None, obj)
                except Exception as error:
                    self._failed(kind, key, error)
        return self._indexes[kind][values_of]

    def listed(
        self,
        kind: Kind,
        api_version: str | None,
        objects: Iterable[Object],
        resource_version: int,
        keys: Container[str] = (),
    ) -> None:
        """Take a complete list. `api_version` None, with no objects, says that the kind is not served.

        An object that the store has been given before may be left out of `objects`, if its key is in `keys`.
        """
        fresh = {key_of(obj): obj for obj in objects}
        for key, held in list(self._objects[kind].items()):
            if key not in fresh and key not in keys and (api_version is None or _version(held) <= resource_version):
                self._set(kind, key, None)
        for obj in fresh.values():
            obj.setdefault("apiVersion", api_version)
            obj.setdefault("kind", kind.name)
            self._put(kind, obj)
        self._changes.setdefault(kind, {})
        self._watched_to[kind] = resource_version
        if api_version:
            self._served[kind] = api_version
        else:
            self._served.pop(kind, None)

    def changed(self, kind: Kind, obj: Object) -> None:
        """Take an ADDED or MODIFIED event."""
        self._watched_to[kind] = _version(obj)
        self._put(kind, obj)

    def deleted(self, kind: Kind, obj: Object) -> None:
        """Take a DELETED event."""
        self._watched_to[kind] = version = _version(obj)
        held = self._objects[kind].get(key := key_of(obj))
        if held and (held["metadata"]["uid"] == obj["metadata"]["uid"] or _version(held) < version):
            self._set(kind, key, None)

    def written(self, kind: Kind, obj: Object) -> None:
        """Take the answer to a write, unless the watch is past it and may have seen the object go."""
        if kind in self._served and _version(obj) > self._watched_to[kind]:
            self._put(kind, obj)

    def take_changes(self) -> Changes:
        """What has changed since the last call."""
        changes, self._changes = self._changes, {}
        return changes

    def _put(self, kind: Kind, obj: Object) -> None:
        held = self._objects[kind].get(key := key_of(obj))
        if held is None or _version(held) < _version(obj):
            drop_managed_fields(obj)
            self._set(kind, key, obj)

    def _set(self, kind: Kind, key: str, new: Object | None) -> None:
        objects = self._objects[kind]
        old = objects.get(key)
        if new is None:
            del objects[key]
        else:
            objects[key] = new
        for index in self._indexes[kind].values():
            try:
                index.update(key, old, new)
            except Exception as error:
                self._failed(kind, key, error)
        for listener in self.listeners[kind]:
            try:
                listener(old, new)
            except Exception as error:
                self._failed(kind, key, error)
        self._changes.setdefault(kind, {}).setdefault(key, old)

    def _failed(self, kind: Kind, key: str, error: Exception) -> None:
        self._failures.report("store", f"{kind.name} {key}", error, self.get(kind, key))
