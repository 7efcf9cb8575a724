"""The disruption controller, which keeps the status of PodDisruptionBudgets."""

import math
from collections.abc import Iterable

from pumice.errors import InputError
from pumice.manifests.kinds import DEPLOYMENT, DISRUPTION_BUDGET, POD, REPLICA_SET, STATEFUL_SET, Kind, Object
from pumice.manifests.meta import controller_of, labels_of, spec_of
from pumice.manifests.pod_status import is_ready
from pumice.manifests.selectors import read_selector
from pumice.simulator.controllers.base import SimulatedController, changed_key


def _scaled(amount: int | str, total: int) -> int:
    """A number, or a percentage of `total` rounded up."""
    if isinstance(amount, int):
        return amount
    if not (amount.endswith("%") and amount[:-1].isdecimal() and len(amount) < 5):
        raise InputError(f"{amount[:60]!r} is neither a number nor a percentage")
    return math.ceil(int(amount[:-1]) * total / 100)


class DisruptionBudgets(SimulatedController):
    """Keeps the status of each PodDisruptionBudget. Its keys are those of budgets."""

    kinds = (DISRUPTION_BUDGET, POD, DEPLOYMENT, STATEFUL_SET, REPLICA_SET)

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        if not (budgets := self.api.all(DISRUPTION_BUDGET)):
            return ()
        key = changed_key(old, new)
        prefix = key[: key.index("/") + 1]
        return (key,) if kind is DISRUPTION_BUDGET else [key for key in budgets if key.startswith(prefix)]

    def reconcile(self, key: str) -> None:
        if not (budget := self.api.get(DISRUPTION_BUDGET, key)):
            return
        spec, namespace = spec_of(budget), budget["metadata"]["namespace"]
        selector = read_selector(spec.get("selector"), "spec.selector")
        pods = [
            pod
            for pod in self.api.all(POD).values()
            if pod["metadata"]["namespace"] == namespace and selector and selector.matches(labels_of(pod))
        ]
        least = spec.get("minAvailable", 0)
        expected = self._expected(pods) if "maxUnavailable" in spec or isinstance(least, str) else len(pods)
        if expected is None:
            return  # a saved cluster lacks the pods' controllers: its status is the best there is
        if "maxUnavailable" in spec:
            desired = max(0, expected - _scaled(spec["maxUnavailable"], expected))
        else:
            desired = _scaled(least, expected)
        healthy = sum(map(is_ready, pods))
        status = {
            "observedGeneration": budget["metadata"]["generation"],
            "expectedPods": expected,
            "currentHealthy": healthy,
            "desiredHealthy": desired,
            "disruptionsAllowed": max(0, healthy - desired) if expected else 0,
        }
        self.api.set_status(DISRUPTION_BUDGET, budget, status)

    def _expected(self, pods: list[Object]) -> int | None:
        """The replicas of the pods' controllers, of those that can be scaled."""
        replicas = {}
        for reference in filter(None, map(controller_of, pods)):
            if not (owner := self.api.by_uid(reference.get("uid", ""))):
                return None
            if owner["kind"] == REPLICA_SET.name and (above := controller_of(owner)):
                owner = self.api.by_uid(above.get("uid", "")) or owner
            if isinstance(count := spec_of(owner).get("replicas"), int):
                replicas[owner["metadata"]["uid"]] = count
        return sum(replicas.values())
