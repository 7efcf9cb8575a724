"""Kueue's finalizer, which keeps a ClusterQueue, flavor, check or Topology for as long as something uses it."""

from collections.abc import Iterable

from pumice.controllers.base import Context, Controller, Effect
from pumice.manifests.kinds import ADMISSION_CHECK, CLUSTER_QUEUE, RESOURCE_FLAVOR, TOPOLOGY, Kind, Object
from pumice.manifests.kueue.names import IN_USE
from pumice.manifests.meta import is_deleting, key_of, spec_of
from pumice.manifests.writes import Event, Outcome, Write, patch, remove_finalizer

Key = tuple[Kind, str]


def lacks_finalizer(obj: Object | None) -> bool:
    """Whether the object is still to get the finalizer, so that deleting it would remove it at once."""
    return obj is not None and not is_deleting(obj) and IN_USE not in (obj["metadata"].get("finalizers") or ())


class Finalizers(Controller[Key]):
    """Puts Kueue's finalizer on each such object, and takes it off one that is deleted and no longer used."""

    kinds = (CLUSTER_QUEUE, RESOURCE_FLAVOR, ADMISSION_CHECK, TOPOLOGY)
    needs = tuple((kind, "patch") for kind in kinds)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._ledger = context.cluster.ledger
        self._held: dict[Key, None] = {}
        """The objects that are being deleted and still in use."""

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[Key]:
        return ((kind, key_of(new)),) if new and (lacks_finalizer(new) or is_deleting(new)) else ()

    def noticed(self) -> Iterable[Key]:
        return [key for key in self._held if not self._in_use(*key)] if self._held else ()

    def reconcile(self, key: Key, now: float) -> Iterable[Effect]:
        self._held.pop(key, None)
        kind, name = key
        if (obj := self.store.get(kind, name)) is None:
            return ()
        if lacks_finalizer(obj):
            finalizers = [*(obj["metadata"].get("finalizers") or ()), IN_USE]
            return (patch(kind, obj, {"metadata": {"finalizers": finalizers}}, unchanged=True),)
        if not is_deleting(obj):
            return ()
        if self._in_use(kind, name):
            self._held[key] = None
            return ()
        return remove_finalizer(kind, obj, IN_USE)

    def refused(self, key: Key, write: Write, outcome: Outcome) -> Iterable[Event]:
        if outcome.status in (400, 403, 422) and (obj := self.store.get(*key)):
            effect = "" if is_deleting(obj) else ", without which no Workload may use it"
            yield Event(obj, "WriteRefused", f"Could not write its finalizer{effect}: {outcome.message}", warning=True)

    def _in_use(self, kind: Kind, name: str) -> bool:
        queues = self._ledger.queues
        if kind is CLUSTER_QUEUE:
            return name in queues and queues[name].tally.reserving > 0
        if kind is TOPOLOGY:
            return any(spec_of(each).get("topologyName") == name for each in self.store.all(RESOURCE_FLAVOR).values())
        if kind is ADMISSION_CHECK:
            return any(name == check for queue in queues.values() for check, _ in queue.policy.checks)
        return any(name in group.flavors for queue in queues.values() for group in queue.policy.groups)
