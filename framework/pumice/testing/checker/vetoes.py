"""What protects pods from eviction, whichever action asks."""

from collections.abc import Iterator, Sequence

from pumice.manifests import kinds
from pumice.testing.checker.amounts import Json, dig, duration, is_true
from pumice.testing.checker.ends import ROUNDING
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.labels import selects
from pumice.testing.checker.pods import Placements, Pod
from pumice.testing.checker.policy import Policy, Rules
from pumice.testing.checker.world import MIN_RUNTIME, World

_COOLDOWN = "volcano.sh/cooldown-time"


class Vetoes:
    """The vetoes of the built-in plugins, asked about a unit: pods of one job that would be evicted together.

    To blame the scheduler for an eviction, a veto must be `certain`. To blame it for not evicting, there must be
    neither a certain one nor a `possible` one. `placements` still includes the unit.
    """

    def __init__(self, world: World, policy: Policy, now: float) -> None:
        self._world = world
        self._policy = policy
        self._now = now

    def certain(self, job: Job, unit: Sequence[Pod], action: str, placements: Placements) -> str | None:
        policy, queue = self._policy, self._world.queues.get(job.queue)
        if job.protected or any(pod.protected for pod in unit):
            return "it is marked as not preemptable"
        if policy.votes("conformance", action) and any(pod.critical for pod in unit):
            return "it is critical"
        if action == "reclaim" and queue and not queue.reclaimable:
            return "its queue is not reclaimable"
        for budget in self._budgets(unit) if policy.votes("pdb", action) else ():
            if _is_broken(budget, dig(budget, "status").get("desiredHealthy", 0), unit, placements):
                return f"PodDisruptionBudget {budget['metadata']['name']} allows no more disruptions"
        bound = [pod for pod in unit if pod.node]
        if policy.votes("cdp", action) and any(self._is_surely_younger(pod, _cooldown(pod)) for pod in bound):
            return "it is in its cooldown"
        minimum = self._min_runtime(job) if policy.votes("min-runtime", action) else 0
        if bound and all(self._is_surely_younger(pod, minimum) for pod in bound):
            return "it has not run for its minimum time"
        return None

    def possible(self, job: Job, unit: Sequence[Pod], action: str, placements: Placements) -> str | None:
        """Why the unit may be protected although no veto is certain."""
        policy = self._policy
        if unknown := policy.unknown(Rules.VETOES):
            return unknown
        if policy.may_vote("conformance", action) and any(pod.critical for pod in unit):
            return "conformance has a flag off"
        budgets = self._budgets(unit) if policy.may_vote("pdb", action) else ()
        if not all(_surely_allows(budget, unit, placements) for budget in budgets):
            return "a PodDisruptionBudget may protect a victim"
        if policy.may_vote("cdp", action) and not all(self._is_surely_older(pod, _cooldown(pod)) for pod in unit):
            return "a victim may be in its cooldown"
        minimum = self._min_runtime(job) if policy.may_vote("min-runtime", action) else 0
        if minimum != 0 and not (unit and all(self._is_surely_older(pod, minimum) for pod in unit)):
            return "a victim may be within its minimum run time"
        return None

    def _budgets(self, unit: Sequence[Pod]) -> Iterator[Json]:
        for budget in self._world.listed(kinds.DISRUPTION_BUDGET).values():
            if any(_covers(budget, pod) for pod in unit):
                yield budget

    def _min_runtime(self, job: Job) -> float | None:
        """None if the checker cannot tell."""
        world = self._world
        if job.is_workload:
            queues = (obj for kind in (kinds.CLUSTER_QUEUE, kinds.COHORT) for obj in world.listed(kind).values())
            if any(MIN_RUNTIME in dig(obj, "metadata", "annotations") for obj in queues):
                return None
        for name in world.ancestry(job.queue):
            if MIN_RUNTIME in world.queues[name].annotations:
                return duration(world.queues[name].annotations[MIN_RUNTIME])
        return float(self._policy.argument("min-runtime", "default") or 0)

    def _is_surely_younger(self, pod: Pod, age: float | None) -> bool:
        return bool(age and pod.placed_at is not None and self._now - pod.placed_at < age - ROUNDING)

    def _is_surely_older(self, pod: Pod, age: float | None) -> bool:
        if not age:
            return age is not None
        return pod.placed_at is not None and self._now - pod.placed_at > age + ROUNDING


def _cooldown(pod: Pod) -> float | None:
    """None if the checker cannot read it."""
    written = pod.labels.get(_COOLDOWN) or pod.tags.get(_COOLDOWN)
    return duration(written) if written else 0


def _covers(budget: Json, pod: Pod) -> bool:
    return pod.namespace == budget["metadata"]["namespace"] and selects(dig(budget, "spec").get("selector"), pod.labels)


def _is_broken(budget: Json, must_stay: int, unit: Sequence[Pod], placements: Placements) -> bool:
    """Whether the unit takes a healthy pod from the budget, and leaves it fewer than must stay."""
    healthy = {pod for pod in placements if _covers(budget, pod) and is_true(pod.obj, "Ready")}
    return not healthy.isdisjoint(unit) and len(healthy.difference(unit)) < must_stay


def _surely_allows(budget: Json, unit: Sequence[Pod], placements: Placements) -> bool:
    status = dig(budget, "status")
    if "disruptionsAllowed" not in status or status.get("observedGeneration") != budget["metadata"].get("generation"):
        return False
    must_stay = max(status.get("desiredHealthy", 0), status.get("currentHealthy", 0) - status["disruptionsAllowed"])
    all_ready = all(is_true(pod.obj, "Ready") for pod in unit if _covers(budget, pod))
    return all_ready and not _is_broken(budget, must_stay, unit, placements)
