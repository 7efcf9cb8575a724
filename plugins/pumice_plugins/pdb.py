"""PodDisruptionBudgets."""

from dataclasses import dataclass, field

from pumice.api import Bid, Kind, Node, Object, Reason, Selector, Session, Task, Victim, hookimpl, kinds, read_selector

_TOPIC = "disruption budgets"


@dataclass(eq=False)
class _Budget:
    """One PodDisruptionBudget, with Pumice's own count of the pods that satisfy it."""

    name: str
    selector: Selector
    must_stay: float
    """How many healthy pods must remain. Infinite while the budget's status is missing or out of date."""
    spares_unready: bool
    """Pods that are not ready are protected too, while too few are healthy."""
    healthy: set[str] = field(default_factory=set)
    """The UIDs of the budget's ready pods that are not leaving."""


class DisruptionBudgets:
    """Evict no more pods than each PodDisruptionBudget allows, over a whole decision and from one to the next.

    A budget's status lags behind evictions, so only the number that must stay is taken from it. The pods that
    remain are counted here.
    """

    treats_alike = True
    watches = (kinds.DISRUPTION_BUDGET,)

    def __init__(self) -> None:
        self._budgets: dict[str, list[_Budget]] | None = None
        """By namespace; made when a cycle first needs them."""

    @hookimpl
    def session_close(self) -> None:
        self._budgets = None

    @hookimpl
    def object_changed(self, session: Session, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind is kinds.DISRUPTION_BUDGET:
            session.wake(_TOPIC)

    @hookimpl
    def task_counted(self, task: Task, node: Node, sign: int) -> None:
        if self._budgets:
            self._count(self._budgets, task, sign)

    @hookimpl
    def protect_victim(self, session: Session, bid: Bid, victim: Victim) -> Reason | None:
        if self._budgets is None:
            self._budgets = self._read(session)
        for budget in self._budgets.get(victim.job.namespace, ()):
            covered = [t for t in victim.tasks if budget.selector.matches(t.labels) and not session.is_fresh(t)]
            lost = sum(task.uid in budget.healthy for task in covered)
            allowed = len(budget.healthy) - budget.must_stay
            if lost > allowed and (lost or (covered and budget.spares_unready)):
                numbers = {"allowed": int(max(allowed, 0)), "pods": len(covered)}
                message = f"PodDisruptionBudget {budget.name} allows no more disruptions"
                return Reason(message, "DisruptionBudget", numbers=numbers, until=_TOPIC)
        return None

    def _read(self, session: Session) -> dict[str, list[_Budget]]:
        budgets: dict[str, list[_Budget]] = {}
        for obj in session.objects(kinds.DISRUPTION_BUDGET).values():
            meta, spec = obj["metadata"], obj.get("spec") or {}
            if selector := read_selector(spec.get("selector"), "spec.selector"):
                spares_unready = spec.get("unhealthyPodEvictionPolicy") != "AlwaysAllow"
                budget = _Budget(meta["name"], selector, _must_stay(obj), spares_unready)
                budgets.setdefault(meta["namespace"], []).append(budget)
        for task in session.tasks.values() if budgets else ():
            self._count(budgets, task, 1)
        return budgets

    @staticmethod
    def _count(budgets: dict[str, list[_Budget]], task: Task, sign: int) -> None:
        for budget in budgets.get(task.namespace, ()):
            if sign < 0:
                budget.healthy.discard(task.uid)
            elif task.state.stays and budget.selector.matches(task.labels) and _is_ready(task.pod):
                budget.healthy.add(task.uid)


def _must_stay(budget: Object) -> float:
    status = budget.get("status") or {}
    outdated = status.get("observedGeneration", 0) < budget["metadata"].get("generation", 0)
    if outdated or "disruptionsAllowed" not in status:
        return float("inf")
    return float(max(status.get("desiredHealthy", 0), status.get("currentHealthy", 0) - status["disruptionsAllowed"]))


def _is_ready(pod: Object) -> bool:
    conditions = (pod.get("status") or {}).get("conditions") or ()
    return any(condition.get("type") == "Ready" and condition.get("status") == "True" for condition in conditions)
