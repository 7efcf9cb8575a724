"""`kubectl drain`: cordons nodes and evicts their pods, as far as PodDisruptionBudgets allow."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from pumice.manifests.kinds import DISRUPTION_BUDGET, NODE, POD, Kind, Object
from pumice.manifests.meta import annotations_of, controller_of, is_deleting, key_of, labels_of, spec_of, status_of
from pumice.manifests.pod_status import has_ended, is_live, is_ready, phase_of
from pumice.manifests.selectors import read_selector
from pumice.simulator.api import MemoryApi
from pumice.simulator.controllers.base import SimulatedController, disrupt
from pumice.simulator.status import node_of

_MIRROR = "kubernetes.io/config.mirror"


class BlockedPod(NamedTuple):
    """A pod that the Eviction API refuses to evict, with the keys of its PodDisruptionBudgets."""

    pod: Object
    budgets: list[str]
    reason: str


def _stays(pod: Object) -> bool:
    """Whether a drain passes over this pod: a DaemonSet's, or the mirror of a static pod, which its Node owns."""
    owner = (controller_of(pod) or {}).get("kind")
    return (owner == "DaemonSet" and not has_ended(pod)) or owner == NODE.name or _MIRROR in annotations_of(pod)


def _is_exempt(pod: Object, budget: Object) -> bool:
    """Whether a pod may go without using up its budget, because it is not ready anyway."""
    if is_ready(pod):
        return False
    status = status_of(budget)
    always = spec_of(budget).get("unhealthyPodEvictionPolicy") == "AlwaysAllow"
    return bool(always or 0 < status.get("desiredHealthy", 0) <= status.get("currentHealthy", 0))


class Drain(SimulatedController):
    """One run of `kubectl drain --ignore-daemonsets --delete-emptydir-data --force`. Creating it cordons the nodes.

    Like kubectl, it asks again for a pod that a budget refuses, since a replacement that starts renews the budget.
    """

    kinds = (NODE, POD, DISRUPTION_BUDGET)

    def __init__(self, api: MemoryApi, nodes: Collection[str]) -> None:
        super().__init__(api)
        self.nodes = list(nodes)
        for name in nodes:
            api.patch(NODE, api.all(NODE)[name], {"spec": {"unschedulable": True}})
        pods = [pod for pod in api.all(POD).values() if node_of(pod) in nodes]
        self.staying = [pod for pod in pods if _stays(pod)]
        self.evicted: dict[str, Object] = {}
        """The pods that it has evicted before their end, by uid."""
        self.blocked: list[BlockedPod] = []
        self._left = [pod["metadata"]["uid"] for pod in pods if not _stays(pod)]

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        return ("",) if self._left else ()

    def reconcile(self, key: str) -> None:
        self.blocked = []
        for pod in filter(None, map(self.api.by_uid, self._left)):
            if not is_deleting(pod) and (refusal := self._evict(pod)):
                self.blocked.append(refusal)
        self._left = [each.pod["metadata"]["uid"] for each in self.blocked]

    def _evict(self, pod: Object) -> BlockedPod | None:
        """Evict a pod as the Eviction API does, or say why not."""
        budgets = self._budgets_of(pod) if phase_of(pod) != "Pending" and not has_ended(pod) else []
        if len(budgets) > 1:
            return BlockedPod(pod, list(map(key_of, budgets)), "a pod with more than one budget cannot be evicted")
        if budgets and not _is_exempt(pod, budget := budgets[0]):
            status = status_of(budget)
            if (allowed := status.get("disruptionsAllowed", 0)) <= 0:
                healthy, desired = status.get("currentHealthy", 0), status.get("desiredHealthy", 0)
                return BlockedPod(pod, [key_of(budget)], f"healthy pods: {healthy} now, {desired} needed")
            self.api.set_status(DISRUPTION_BUDGET, budget, {"disruptionsAllowed": allowed - 1})
        if is_live(pod):
            self.evicted[pod["metadata"]["uid"]] = pod
        disrupt(self.api, pod, "EvictionByEvictionAPI", f"{node_of(pod)} is being drained")
        return None

    def _budgets_of(self, pod: Object) -> list[Object]:
        return [
            budget
            for budget in self.api.all(DISRUPTION_BUDGET).values()
            if budget["metadata"]["namespace"] == pod["metadata"]["namespace"]
            and (selector := read_selector(spec_of(budget).get("selector"), "spec.selector"))
            and selector.matches(labels_of(pod))
        ]
