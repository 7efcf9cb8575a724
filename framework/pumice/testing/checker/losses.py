"""Promise 2: at the lowest priority that suffices, the victims are those that lose the least work.

The checker does not know every price to the second. So it sets the least that the scheduler's victims can lose against
the most that other victims could.
"""

from collections.abc import Sequence
from contextlib import suppress

from pumice.testing.checker.amounts import dig, seconds
from pumice.testing.checker.coverage import Check
from pumice.testing.checker.ends import ROUNDING
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.moment import Moment
from pumice.testing.checker.plans import Plans
from pumice.testing.checker.pods import Pod
from pumice.testing.checker.rights import Rights, Unit

_RESTART = 300
_QUICK_TO_STOP = 300
_CHECKPOINT = "pumice.dev/checkpointed-at"
_FEW_PODS = 10
"""Among so many candidates the scheduler's search is exact. Among more, the ratio to the least loss is only counted."""

Rank = tuple[bool | int, ...]


class LossCheck:
    """Compares one decision with every other plan for the same pods."""

    def __init__(self, moment: Moment, rights: Rights, fresh: set[Pod]) -> None:
        """`fresh` are the pods that got their node in this cycle, and so lose nothing."""
        self._moment = moment
        self._rights = rights
        self._fresh = fresh

    def check(self, chosen: Sequence[Unit], plans: Plans) -> None:
        rank, lost = self._rank(chosen), sum(self._loss(pod, unit.job, -1) for unit in chosen for pod in unit.pods)
        best, cheaper = (rank, lost * (1 - 1e-6)), None

        def could_beat(units: Sequence[Unit]) -> bool:
            is_quick = all(_grace(pod) <= _QUICK_TO_STOP for unit in units for pod in unit.pods)
            return is_quick and self._cost_at_most(units) < best

        for cheaper in plans.search(could_beat):
            best = self._cost_at_most(cheaper)
        coverage, is_small = self._moment.coverage, len(plans.exposed) <= _FEW_PODS
        if cheaper and is_small:
            rule = "victims of lower priority would have done" if best[0] < rank else "other victims would lose less"
            details = f"{[unit.pods for unit in cheaper]} for {[unit.pods for unit in chosen]}: {best} to {rank, lost}"
            raise BrokenPromise(2, rule, details)
        if is_small:
            coverage.count(Check.LEAST_LOSS, plans.gap)
        elif best[0] == rank:
            coverage.loss_ratios.append(lost / best[1] if cheaper and best[1] else 1.0)

    def _rank(self, units: Sequence[Unit]) -> Rank:
        return max((*self._priorities(unit), not self._fresh.issuperset(unit.pods)) for unit in units)

    def _priorities(self, unit: Unit) -> Rank:
        claimant, job = self._rights.job, unit.job
        if claimant.is_workload:
            return (max(pod.priority for pod in unit.pods),)
        return job.queue == claimant.queue, self._moment.world.queues[job.queue].priority, job.priority

    def _cost_at_most(self, units: Sequence[Unit]) -> tuple[Rank, float]:
        priced = {pod: job for unit in units for job, pod in self._may_be_priced_with(unit)}
        return self._rank(units), sum(self._loss(pod, job, +1) for pod, job in priced.items())

    def _may_be_priced_with(self, unit: Unit) -> list[tuple[Job, Pod]]:
        """Its pods; its job's others, if their priorities differ; and whatever it may preempt on its return."""
        world, job = self._moment.world, unit.job
        takes_more = len({(pod.priority, pod.tags.get("volcano.sh/task-priority")) for pod in job.pods}) > 1
        priced = [(job, pod) for pod in (job.among(world.placements) if takes_more else unit.pods)]
        comes_back = self._moment.policy.runs("preempt") and any(_owners(pod) for pod in unit.pods)
        owns = any(owner["kind"] == "Pod" for pod in world.placements for owner in _owners(pod))
        for other in world.gangs() if comes_back or owns else ():
            is_lower = comes_back and other.queue == job.queue and other.priority < job.priority
            pods = other.among(world.placements)
            priced += [(other, pod) for pod in pods if is_lower or any(o["kind"] == "Pod" for o in _owners(pod))]
        return priced

    def _loss(self, pod: Pod, job: Job, rounding: int) -> float:
        """At most with `rounding` +1, and at least with -1."""
        moment, total = self._moment, self._moment.world.total
        size = max((amount / total[name] for name, amount in pod.request.items() if total.get(name)), default=0.0)
        if pod in self._fresh:
            return size
        saved = []
        for tags in (pod.tags, job.annotations):
            with suppress(KeyError, ValueError):
                saved.append(seconds(tags[_CHECKPOINT]))
        since = max([pod.placed_at or 0.0, *(time for time in saved if rounding < 0 or time <= moment.now)])
        if pod.placed_at is None and rounding < 0:
            since = moment.now
        return size * (max(moment.now - since + rounding * ROUNDING, 0) + _RESTART)


def _owners(pod: Pod) -> list[dict[str, str]]:
    return list(dig(pod.obj, "metadata", "ownerReferences"))


def _grace(pod: Pod) -> int:
    return int(pod.obj["spec"].get("terminationGracePeriodSeconds", 30))
