"""Lets go the pods that carry Kueue's topology gate.

Pumice adds no such gate. But a job that Kueue started has it in its pod templates, so after a takeover each pod that
replaces another would wait for ever. As Kueue does, this sends it to a domain of the Workload's assignment.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from pumice.controllers.base import Context, Controller, Effect
from pumice.manifests.kinds import POD, WORKLOAD, Kind, Object
from pumice.manifests.kueue.admissions import read_domains
from pumice.manifests.kueue.names import POD_SET, PREFIX
from pumice.manifests.kueue.pod_marks import MAIN, by_workload, gates_without, is_gated
from pumice.manifests.kueue.slices import current_key, first_key
from pumice.manifests.meta import is_true, labels_of, spec_of, status_of
from pumice.manifests.pod_status import is_live
from pumice.manifests.writes import Write, patch

_GATE = f"{PREFIX}topology"


class TopologyGates(Controller[str]):
    """Takes Kueue's topology gate off the pods of admitted Workloads. Keys are those of the Workloads."""

    kinds = (POD, WORKLOAD)
    needs = ((POD, "patch"),)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._with_gated_pods: set[str] = set()

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        if kind is POD and new and is_gated(new, _GATE):
            self._with_gated_pods.update(by_workload(new))
        if not (self._with_gated_pods and (obj := new or old)):
            return ()
        return [key for key in (by_workload(obj) if kind is POD else (first_key(obj),)) if key in self._with_gated_pods]

    def subject(self, key: str) -> Object | None:
        return self.store.get(WORKLOAD, key)

    def reconcile(self, key: str, now: float) -> Iterator[Effect]:
        pods = list(filter(is_live, self.store.index(POD, by_workload)[key].values()))
        workload = self.store.get(WORKLOAD, current_key(self.store, key))
        if not any(is_gated(pod, _GATE) for pod in pods):
            self._with_gated_pods.discard(key)
        elif workload and is_true(workload, "Admitted") and not is_true(workload, "Evicted"):
            for given in status_of(workload)["admission"]["podSetAssignments"]:
                members = [pod for pod in pods if labels_of(pod).get(POD_SET, MAIN) == given.get("name", MAIN)]
                yield from _ungate(members, given.get("topologyAssignment"))


def _ungate(pods: list[Object], assignment: Object | None) -> Iterator[Write]:
    """A pod for which the assignment has no place left keeps its gate."""
    gated = [pod for pod in pods if is_gated(pod, _GATE)]
    levels, vacant = read_domains(assignment) if assignment else ([], Counter({(): len(pods)}))
    selectors = (spec_of(pod).get("nodeSelector") or {} for pod in pods if not is_gated(pod, _GATE))
    vacant.subtract(tuple(selector.get(level, "") for level in levels) for selector in selectors)
    for pod, domain in zip(gated, vacant.elements(), strict=False):
        selector = {"nodeSelector": dict(zip(levels, domain, strict=True))} if levels else {}
        yield patch(POD, pod, {"spec": {"schedulingGates": gates_without(pod, _GATE), **selector}}, unchanged=True)
