"""The base classes of the simulated controllers."""

from collections.abc import Iterable

from pumice.errors import InputError
from pumice.manifests.kinds import POD, Kind, Object
from pumice.manifests.kueue.names import QUEUE_NAME as KUEUE_QUEUE
from pumice.manifests.meta import (
    annotations_of,
    controller_of,
    controller_reference,
    is_deleting,
    key_of,
    labels_of,
    status_of,
)
from pumice.manifests.pod_status import is_ready
from pumice.simulator.api import MemoryApi
from pumice.simulator.patches import merge, with_conditions
from pumice.simulator.schema import MAX_REPLICAS
from pumice.simulator.status import condition


class SimulatedController:
    """A stand-in for one of a cluster's controllers, which writes straight to the in-memory API.

    Its writes never wait for an answer, so all simulated controllers come to rest before the engine's next step.
    """

    kinds: tuple[Kind, ...] = ()
    """Only changes of these reach `affected`."""

    def __init__(self, api: MemoryApi) -> None:
        self.api = api

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        """The keys to reconcile after an object came, changed or went."""
        raise NotImplementedError

    def reconcile(self, key: str) -> float | None:
        """Bring one key's objects to their desired state. Returns when to do so again if nothing changes."""
        raise NotImplementedError


class OwnerController(SimulatedController):
    """The controller of the first of `kinds`, whose objects own objects of the other kinds. Its keys are uids."""

    suspendable = False
    """Kueue suspends a new object of this kind if it names a LocalQueue."""

    def __init__(self, api: MemoryApi) -> None:
        super().__init__(api)
        self._seen: set[str] = set()

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        if kind is self.kinds[0]:
            return (new["metadata"]["uid"],) if new and (not old or self._needs_reconcile(old, new)) else ()
        if kind is POD and old and new and _state_for_owner(old) == _state_for_owner(new):
            return ()
        return (owner.get("uid", ""),) if (owner := controller_of(new or old or {})) else ()

    def reconcile(self, key: str) -> float | None:
        obj = self.api.by_uid(key)
        if not obj or self.api.kind_of(obj) is not self.kinds[0] or is_deleting(obj):
            return None
        if self.suspendable and KUEUE_QUEUE in labels_of(obj) and key not in self._seen:
            # The engine wins the race to suspend it, so no pod is made only to be deleted.
            self._seen.add(key)
            return self.api.now
        self.manage(obj)
        return self.next_deadline(key)

    def _needs_reconcile(self, old: Object, new: Object) -> bool:
        return old.get("spec") is not new.get("spec") or annotations_of(old) is not annotations_of(new)

    def manage(self, obj: Object) -> None:
        """Create and delete what `obj` owns, to match its spec."""
        raise NotImplementedError

    def next_deadline(self, uid: str) -> float | None:
        """When to `manage` the object again though nothing has changed."""
        return None

    def create_pod(self, owner: Object, template: Object | None, changes: Object) -> Object:
        """Create a pod from a template. `changes` is patched in, and gives at least a name or a generateName."""
        template = template or {}
        given = template.get("metadata") or {}
        meta = {field: given[field] for field in ("labels", "annotations", "finalizers") if field in given}
        meta |= {"namespace": owner["metadata"]["namespace"], "ownerReferences": [controller_reference(owner)]}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": template.get("spec") or {}}
        return self.api.create(POD, merge(pod, changes))


def check_count(pods: int) -> int:
    """Raises InputError for more pods than can be simulated. A real cluster's objects may ask for billions."""
    if pods > MAX_REPLICAS:
        raise InputError(f"its {pods:,} pods are not simulated; the limit is {MAX_REPLICAS:,}")
    return pods


def _state_for_owner(pod: Object) -> tuple[object, ...]:
    """The parts of a pod that its owner's controller reacts to."""
    return pod["status"].get("phase"), is_deleting(pod), is_ready(pod), pod["metadata"].get("ownerReferences")


def disrupt(api: MemoryApi, pod: Object, reason: str, message: str) -> None:
    """Delete a pod as Kubernetes' own evictions do, after saying why in its condition DisruptionTarget."""
    target = condition("DisruptionTarget", True, api.now, reason=reason, message=message)
    api.delete(POD, api.set_status(POD, pod, {"conditions": with_conditions(status_of(pod).get("conditions"), target)}))


def changed_key(old: Object | None, new: Object | None) -> str:
    return key_of(new or old or {})
