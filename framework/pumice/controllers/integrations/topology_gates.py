"""Sends the pods that carry Kueue's topology gate to the places of their Workload's `topologyAssignment`."""

from collections import Counter
from collections.abc import Iterable, Iterator

from pumice.controllers.base import Context, Controller, Effect
from pumice.manifests.kinds import POD, WORKLOAD, Kind, Object
from pumice.manifests.kueue.names import ELASTIC
from pumice.manifests.kueue.pod_marks import TOPOLOGY_GATE, by_workload, gates_without, is_gated
from pumice.manifests.kueue.ranks import PodSetPlaces, pod_set_places
from pumice.manifests.kueue.slices import current_key, first_key
from pumice.manifests.meta import is_true, key_of, spec_of
from pumice.manifests.pod_status import is_live
from pumice.manifests.writes import Event, Write, delete, patch


class TopologyGates(Controller[str]):
    """Ungates each pod onto its place, and deletes those that wait for a failed node. Keys are the Workloads'."""

    kinds = (POD, WORKLOAD)
    needs = ((POD, "patch"), (POD, "delete"))

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._ledger = context.cluster.ledger
        self._with_gated_pods: set[str] = set()

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        if kind is POD and new and is_gated(new, TOPOLOGY_GATE):
            self._with_gated_pods.update(by_workload(new))
        if kind is WORKLOAD and new and self._ledger.assigned and key_of(new) in self._ledger.assigned:
            return (first_key(new),)
        if not (self._with_gated_pods and (obj := new or old)):
            return ()
        return [key for key in (by_workload(obj) if kind is POD else (first_key(obj),)) if key in self._with_gated_pods]

    def subject(self, key: str) -> Object | None:
        return self.store.get(WORKLOAD, key)

    def reconcile(self, key: str, now: float) -> Iterator[Effect]:
        pods = list(filter(is_live, self.store.index(POD, by_workload)[key].values()))
        gated = {key_of(pod): pod for pod in pods if is_gated(pod, TOPOLOGY_GATE)}
        if not gated:
            self._with_gated_pods.discard(key)
        workload = self.store.get(WORKLOAD, current_key(self.store, key))
        if not (workload and is_true(workload, "Admitted")) or is_true(workload, "Evicted"):
            return
        if self._ledger.has_outdated_places(key_of(workload)):
            return
        spare = self._ledger.spare_ranks(key_of(workload))
        for name, places in pod_set_places(workload).items():
            members = places.members(pods)
            waiting = [gated.pop(key_of(pod)) for pod in members if key_of(pod) in gated]
            waiting = [pod for pod in waiting if not is_gated(pod, ELASTIC)]  # The others have no quota yet.
            sent = [pod for pod in members if not is_gated(pod, TOPOLOGY_GATE)]
            for pod, selector in places.selectors(waiting, sent, spare.get(name, ())):
                yield _ungate(pod, {"nodeSelector": selector})
            yield from _delete_stranded(places, sent)
        yield from (_ungate(pod, {}) for pod in gated.values())


def _ungate(pod: Object, spec: Object) -> Write:
    return patch(POD, pod, {"spec": {"schedulingGates": gates_without(pod, TOPOLOGY_GATE), **spec}}, unchanged=True)


def _delete_stranded(places: PodSetPlaces, sent: list[Object]) -> Iterator[Write]:
    """A pod's node selector cannot change, so one that waits for a place which was given up has to be made anew."""
    left = Counter(places.assignment.places)
    for pod in sorted(sent, key=lambda pod: (not spec_of(pod).get("nodeName"), not places.is_at_its_rank(pod))):
        left[place := places.place_of(pod)] -= 1
        if left[place] < 0 and all(place) and not spec_of(pod).get("nodeName"):
            message = f"{'/'.join(place)} has failed, and was replaced in its Workload's topologyAssignment"
            yield delete(POD, pod, events=[Event(pod, "UnschedulableOnAssignedNode", message, warning=True)])
