"""An API server in memory, and the virtual clock.

A stored object is never changed in place: a write stores a new one that shares the parts it leaves alone.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from datetime import UTC, datetime

from pumice.errors import InputError
from pumice.manifests.kinds import KNOWN, NAMESPACE, POD, Kind, Object
from pumice.manifests.meta import is_deleting, key_of, spec_of, status_of
from pumice.manifests.pod_status import has_ended
from pumice.manifests.writes import Outcome, Write
from pumice.model.values import format_time
from pumice.simulator.admission import admit
from pumice.simulator.defaults import with_defaults
from pumice.simulator.patches import merge, with_conditions
from pumice.simulator.status import condition, exact_time, node_of
from pumice.webhooks.rules import Webhooks

Watcher = Callable[[Kind, Object | None, Object | None], None]
"""A function that is called for each change, with the object before and after. It must not write to the API."""

EPOCH = datetime(2020, 1, 1, tzinfo=UTC).timestamp()
DEEPEST_OWNER = 8
"""How far a chain of owner references is followed. The limit matters because saved objects may own each other."""
_LETTERS = "bcdfghjklmnpqrstvwxz"
_SUFFIXES = len(_LETTERS) ** 5


class Refused(InputError):
    """A request that the API server would refuse, with the HTTP status that it would answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class MemoryApi:
    """Stores objects as an API server does, with defaults, finalizers and garbage collection. `now` is the clock."""

    def __init__(self, now: float = EPOCH) -> None:
        self.now = now
        self.resource_version = 0
        self.watchers: list[Watcher] = []
        self.webhooks: Webhooks | None = None
        """Whose mutations to play. Their refusals are not played, so that a fault shows in the object's status."""
        self._kinds = dict(KNOWN)
        self._guessed: set[Kind] = set()
        """The kinds that are known only from their objects, and so are taken to be namespaced."""
        self._objects: defaultdict[Kind, dict[str, Object]] = defaultdict(dict)
        self._by_uid: dict[str, Object] = {}
        self._dependents: dict[str, dict[str, None]] = {}
        self._serial = itertools.count(1)
        self._saved_uids: set[str] = set()
        """No new object gets one of these, even after the saved object has gone."""
        self._names = itertools.count()
        self._last_created = 0
        """In microseconds."""

    def serve(self, kind: Kind) -> Kind:
        """The one Kind under which such objects are kept."""
        return self._kinds.setdefault((kind.group, kind.name), kind)

    def define(self, kind: Kind) -> Kind:
        """Like `serve`, for a kind that a plugin declares, as if its CRD were installed.

        Objects that were stored under a guess, or under a declaration with the other scope, move to this kind.
        """
        old, name = self.serve(kind), (kind.group, kind.name)
        if name in KNOWN or (old not in self._guessed and old.namespaced == kind.namespaced):
            return old
        self._guessed.discard(old)
        objects = list(self._objects[old].values())
        for obj in objects:
            self.remove(old, obj, cascade=False)
        self._kinds[name] = kind
        # Of those whose names differed only by a namespace that now means nothing, the last stays.
        moved = ({**obj, "metadata": _scoped(kind, obj["metadata"])} for obj in objects)
        for obj in {key_of(obj): obj for obj in moved}.values():
            self.create(kind, obj)
        return kind

    def kinds_named(self, name: str) -> list[Kind]:
        """The kinds of this name in any group, the built-in ones first."""
        return [kind for kind in self._kinds.values() if kind.name == name]

    def kind_of(self, obj: Object) -> Kind:
        group, _, version = obj["apiVersion"].rpartition("/")
        if kind := self._kinds.get((group, obj["kind"])):
            return kind
        self._guessed.add(kind := Kind(group, obj["kind"], f"{obj['kind'].lower()}s", (version,)))
        return self.serve(kind)

    def all(self, kind: Kind) -> Mapping[str, Object]:
        """Every object of the kind, by key, oldest first."""
        return self._objects[self.serve(kind)]

    def get(self, kind: Kind, key: str) -> Object | None:
        return self._objects[self.serve(kind)].get(key)

    def by_uid(self, uid: str) -> Object | None:
        return self._by_uid.get(uid)

    def objects(self) -> Collection[Object]:
        return self._by_uid.values()

    def owned(self, owner: Object, kind: Kind | None = None) -> list[Object]:
        if not (uids := self._dependents.get(owner["metadata"]["uid"])):
            return []
        dependents = map(self._by_uid.__getitem__, uids)
        return [obj for obj in dependents if kind is None or obj["kind"] == kind.name]

    def write(self, write: Write) -> Outcome:
        """Carry out one of the engine's calls."""
        kind = self.define(write.kind)
        try:
            if write.verb == "create":
                dropped = "status" if kind.status_subresource else ""
                return Outcome(201, self.create(kind, {key: v for key, v in write.body.items() if key != dropped}))
            held = self._objects[kind].get(f"{write.namespace}/{write.name}" if kind.namespaced else write.name)
            if held is None:
                raise Refused(404, f'{kind} "{write.name}" not found')
            guards = write.body.get("preconditions" if write.verb == "delete" else "metadata") or {}
            for field in ("uid", "resourceVersion"):
                if guards.get(field) and guards[field] != held["metadata"][field]:
                    raise Refused(409, f'{kind} "{write.name}" has another {field}')
            if write.verb == "bind":
                self.bind(held, write.body["target"]["name"], write.body["metadata"].get("annotations"))
                return Outcome(201)
            if write.verb == "delete":
                self.delete(kind, held, write.body.get("gracePeriodSeconds"))
                return Outcome(200)
            return Outcome(200, self._patch_part(kind, held, write))
        except Refused as refusal:
            return Outcome(refusal.status, message=str(refusal))

    def _patch_part(self, kind: Kind, held: Object, write: Write) -> Object:
        if write.subresource:
            status = merge(held.get("status"), write.body.get("status") or {}, strategic=write.strategic)
            return self.replace(kind, held, {**held, "status": status})
        dropped = "status" if kind.status_subresource else ""
        return self.patch(kind, held, {key: value for key, value in write.body.items() if key != dropped})

    def create(self, kind: Kind, obj: Object) -> Object:
        """Store a new object. One that was saved from a cluster keeps its uid and its age."""
        meta = _scoped(kind, obj["metadata"])
        meta.pop("managedFields", None)
        if kind.namespaced and meta["namespace"] not in self._objects[NAMESPACE]:
            self.create(NAMESPACE, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": meta["namespace"]}})
        obj = {**obj, "metadata": meta}
        if not meta.get("name"):
            self._generate_name(kind, obj)
        elif key_of(obj) in self._objects[kind]:
            raise Refused(409, f'{kind} "{meta["name"]}" already exists')
        saved = bool(meta.get("uid"))
        describes_a_state = saved or bool(obj.get("status"))
        if saved and meta["uid"] not in self._by_uid:
            self._saved_uids.add(meta["uid"])
        else:
            uids = (f"00000000-0000-4000-8000-{serial:012x}" for serial in self._serial)
            meta["uid"] = next(uid for uid in uids if uid not in self._saved_uids)
        if not meta.get("creationTimestamp"):
            meta["creationTimestamp"] = self._next_creation_time()
        meta.setdefault("generation", 1)
        try:
            obj = with_defaults(kind, obj if saved else admit(self.all, kind, obj))
        except InputError as error:
            raise Refused(403, str(error)) from None
        return self._store(kind, None, obj if describes_a_state else self._mutated(kind, obj, None))

    def patch(self, kind: Kind, held: Object, changes: Object) -> Object:
        new = merge(held, changes)
        only_metadata = changes.keys() == {"metadata"} and kind is not NAMESPACE
        return self.replace(kind, held, new if only_metadata else with_defaults(kind, new))

    def edit(self, kind: Kind, held: Object, changes: Object) -> Object:
        """Patch an object as a user would, which is through the webhooks."""
        return self.replace(kind, held, self._mutated(kind, with_defaults(kind, merge(held, changes)), held))

    def _mutated(self, kind: Kind, obj: Object, old: Object | None) -> Object:
        return self.webhooks.mutate(kind.group, kind.name, obj, old) if self.webhooks else obj

    def set_status(self, kind: Kind, held: Object, status: Object) -> Object:
        """Set these fields of the status; None removes one."""
        return self.replace(kind, held, {**held, "status": merge(held.get("status"), status)})

    def replace(self, kind: Kind, held: Object, new: Object) -> Object:
        if new == held:
            return held
        meta = dict(new["metadata"])
        if kind is not POD and new.get("spec") != held.get("spec"):
            meta["generation"] = held["metadata"]["generation"] + 1
        stored = self._store(kind, held, {**new, "metadata": meta})
        if is_deleting(stored) and not meta.get("finalizers") and not meta.get("deletionGracePeriodSeconds"):
            self.remove(kind, stored)
        return stored

    def bind(self, pod: Object, node: str, annotations: Object | None = None) -> None:
        if node_of(pod) or is_deleting(pod) or spec_of(pod).get("schedulingGates"):
            raise Refused(409, f'pod "{pod["metadata"]["name"]}" is bound already, gated or being deleted')
        status = status_of(pod)
        others = [held for held in status.get("conditions") or () if held.get("type") != "PodScheduled"]
        status = {**status, "conditions": with_conditions(others, condition("PodScheduled", True, self.now))}
        status.pop("nominatedNodeName", None)
        spec = {**pod["spec"], "nodeName": node}
        meta = merge(pod["metadata"], {"annotations": annotations}) if annotations else dict(pod["metadata"])
        self._store(POD, pod, {**pod, "metadata": meta, "spec": spec, "status": status})

    def delete(self, kind: Kind, held: Object, grace: int | None = None) -> None:
        """Delete an object and then what it owns, once its finalizers and its kubelet allow."""
        if kind is not POD or not node_of(held) or has_ended(held):
            grace = 0
        elif grace is None:
            grace = spec_of(held).get("terminationGracePeriodSeconds", 30)
        if is_deleting(held) and grace:
            return
        if not grace and not held["metadata"].get("finalizers"):
            self.remove(kind, held)
            return
        deadline = held["metadata"].get("deletionTimestamp") or format_time(self.now + grace)
        self.patch(kind, held, {"metadata": {"deletionTimestamp": deadline, "deletionGracePeriodSeconds": grace}})

    def remove(self, kind: Kind, held: Object, *, cascade: bool = True) -> None:
        """Take an object away at once."""
        uid = held["metadata"]["uid"]
        del self._objects[kind][key_of(held)], self._by_uid[uid]
        self._link(held, None)
        self.resource_version += 1
        last = {**held, "metadata": {**held["metadata"], "resourceVersion": str(self.resource_version)}}
        for watcher in self.watchers:
            watcher(kind, last, None)
        if not cascade:
            return
        dependents = list(self._dependents.get(uid, ()))
        if kind is NAMESPACE:
            dependents = [uid for uid, obj in self._by_uid.items() if obj["metadata"].get("namespace") == key_of(held)]
        for obj in filter(None, map(self._by_uid.get, dependents)):
            if kind is NAMESPACE or not any(owner in self._by_uid for owner in _owners(obj)):
                self.delete(self.kind_of(obj), obj)

    def _store(self, kind: Kind, old: Object | None, new: Object) -> Object:
        """Store `new` and tell the watchers. Its `metadata` is changed in place, so must not be shared."""
        self.resource_version += 1
        meta = new["metadata"]
        meta["resourceVersion"] = str(self.resource_version)
        self._objects[kind][key_of(new)] = self._by_uid[meta["uid"]] = new
        if meta.get("ownerReferences") != (old["metadata"].get("ownerReferences") if old else None):
            self._link(old, new)
        for watcher in self.watchers:
            watcher(kind, old, new)
        return new

    def _link(self, old: Object | None, new: Object | None) -> None:
        """Update the index of objects by owner."""
        if old:
            for owner in dict.fromkeys(_owners(old)):
                del self._dependents[owner][old["metadata"]["uid"]]
                if not self._dependents[owner]:
                    del self._dependents[owner]
        if new:
            for owner in _owners(new):
                self._dependents.setdefault(owner, {})[new["metadata"]["uid"]] = None

    def _generate_name(self, kind: Kind, obj: Object) -> None:
        """Suffixes count upwards, so that names sort by age."""
        meta = obj["metadata"]
        while not meta.get("name") or key_of(obj) in self._objects[kind]:
            number, suffix = next(self._names) % _SUFFIXES, ""
            for _ in range(5):
                number, digit = divmod(number, len(_LETTERS))
                suffix = _LETTERS[digit] + suffix
            meta["name"] = meta.get("generateName", "")[:58] + suffix

    def _next_creation_time(self) -> str:
        """A creation time that is later than all earlier ones, so that the order of creation shows as age."""
        self._last_created = max(int(self.now * 1e6), self._last_created + 1)
        return exact_time(self._last_created / 1e6)


def _scoped(kind: Kind, metadata: Object) -> Object:
    """A copy of the metadata that has a namespace if, and only if, the kind is namespaced."""
    scoped = {**metadata, "namespace": metadata.get("namespace") or "default"}
    if not kind.namespaced:
        del scoped["namespace"]
    return scoped


def _owners(obj: Object) -> list[str]:
    return [owner.get("uid", "") for owner in obj["metadata"].get("ownerReferences") or ()]
