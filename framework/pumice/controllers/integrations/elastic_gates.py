"""Lets go as many pods of an elastic job as it has quota for. Its others keep their gate, whoever schedules them."""

from collections import Counter
from collections.abc import Iterable, Iterator

from pumice.controllers.base import Controller, Effect
from pumice.controllers.integrations import workloads
from pumice.manifests.kinds import POD, WORKLOAD, Kind, Object
from pumice.manifests.kueue.names import ELASTIC, POD_SET
from pumice.manifests.kueue.pod_marks import MAIN, by_workload, gates_without, is_gated
from pumice.manifests.kueue.slices import current_key, first_key, is_elastic
from pumice.manifests.meta import is_true, labels_of, status_of
from pumice.manifests.pod_status import is_live
from pumice.manifests.writes import patch


def _gated_by_workload(pod: Object) -> tuple[str, ...]:
    return by_workload(pod) if is_gated(pod, ELASTIC) else ()


class ElasticGates(Controller[str]):
    """Takes the gate off the pods that the present slice covers. Keys are those of the jobs' first slices."""

    kinds = (POD, WORKLOAD)
    needs = ((POD, "patch"),)

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        obj = new or old or {}
        if kind is WORKLOAD:
            return (first_key(obj),) if is_elastic(obj) else ()
        return [key for key in by_workload(obj) if self.store.index(POD, _gated_by_workload)[key]]

    def subject(self, key: str) -> Object | None:
        return self.store.get(WORKLOAD, current_key(self.store, key))

    def reconcile(self, key: str, now: float) -> Iterator[Effect]:
        workload = self.subject(key)
        if not (workload and is_true(workload, "Admitted") and status_of(workload).get("admission")):
            return
        if is_true(workload, "Evicted") or is_true(workload, "Finished"):
            return
        pods = sorted(filter(is_live, self.store.index(POD, by_workload)[key].values()), key=_turn)
        places = Counter(workloads.held_counts(workload))
        for pod in pods:
            pod_set = labels_of(pod).get(POD_SET, MAIN)
            places[pod_set] -= 1
            if places[pod_set] >= 0 and is_gated(pod, ELASTIC):
                yield patch(POD, pod, {"spec": {"schedulingGates": gates_without(pod, ELASTIC)}}, unchanged=True)


def _turn(pod: Object) -> tuple[bool, str]:
    return is_gated(pod, ELASTIC), pod["metadata"].get("creationTimestamp", "")
