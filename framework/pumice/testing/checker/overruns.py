"""Promise 8: a reservation evicts only work that was let into its room and has overrun its `pumice.dev/estimate`.

That vetoes hold and gangs go whole is checked as for any eviction, in `victims`.
"""

from collections.abc import Sequence

from pumice.model.records import Evicted
from pumice.testing.checker.amounts import created
from pumice.testing.checker.cohorts import QuotaTrees
from pumice.testing.checker.coverage import Check, Coverage
from pumice.testing.checker.ends import (
    ROUNDING,
    UNREADABLE,
    admitted_at,
    declared_by_pod,
    declared_by_workload,
    started_at,
)
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.holders import Holders
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.moment import Moment
from pumice.testing.checker.pods import Pod, without
from pumice.testing.checker.workload_evictions import Preemption

OVERRUN, ESTIMATE_OVERRUN = "overrun", "EstimateOverrun"
"""The action that evicts pods, and the cause of a Workload's eviction."""


def check_overrun_pods(moment: Moment, claimant: str, victims: Sequence[Pod]) -> None:
    """`moment` is the world before the victims go."""
    world, holders = moment.world, Holders(moment)
    gang = world.jobs.get(claimant) or world.workloads[claimant]
    if gang not in holders.gangs:
        raise BrokenPromise(8, "work gives way to a gang that has no reservation", f"{victims} for {claimant}")
    for job in world.gangs_of(victims):
        _check_pods_have_overrun(moment, job, created(gang.group))
        others = without(world.placements, [pod for pod in victims if pod not in job.pods])
        is_sure = not (moment.why_unsearchable(gang) or holders.why_held_back(gang))
        if is_sure and any(moment.fits(gang, pods, others) for pods in moment.startable_sets(gang)):
            raise BrokenPromise(2, "a victim could have been spared", f"{job.key} of {victims} for {claimant}")


def check_overrun_pods_for_workload(moment: Moment, record: Evicted) -> None:
    """A Workload that waits for admission has no pods to claim the room with, so the record only names it."""
    trees = QuotaTrees(moment.world.listed)
    for queue, keys in trees.overdue(moment.now).items():
        for key in set(keys).intersection(record.jobs):
            victim = moment.world.jobs.get(record.job) or moment.world.workloads[record.job]
            _check_pods_have_overrun(moment, victim, created(trees.workloads[key]) + queue.gather_after)
            return
    raise BrokenPromise(8, "work gives way to a gang that has no reservation", f"{record.job} for {record.jobs}")


def check_overrun_workloads(preemption: Preemption, trees: QuotaTrees, now: float, coverage: Coverage) -> None:
    claim, claimant = preemption.claim, preemption.claimant
    if claimant not in trees.overdue(now).get(claim.queue, ()):
        raise BrokenPromise(8, "work gives way to a gang that has no reservation", str(preemption))
    if claim.lacking(preemption.after):
        raise BrokenPromise(2, "the Workload does not fit after its preemptions", str(preemption))
    for key in preemption.victims:
        declared = declared_by_workload(trees.listed, trees.workloads[key])
        if coverage.count(Check.OVERRUN, None if declared else UNREADABLE) and declared:
            run = admitted_at(trees.workloads[key], now), declared.estimate
            _check_has_overrun(key, [run], claim.created + claim.queue.gather_after, now)
        if not (trees.needs_nodes(claim.queue) or claim.lacking(preemption.after | {key: preemption.before[key]})):
            raise BrokenPromise(2, "a Workload could have been spared", f"{key} of {preemption}")


def _check_pods_have_overrun(moment: Moment, job: Job, reserved_from: float) -> None:
    world, now = moment.world, moment.now
    declared = {pod: declared_by_pod(world.listed, pod) for pod in job.among(world.placements)}
    if moment.coverage.count(Check.OVERRUN, None if all(declared.values()) else UNREADABLE):
        runs = [(started_at(pod, now), each.estimate) for pod, each in declared.items() if each]
        _check_has_overrun(job.key, runs, reserved_from, now)


def _check_has_overrun(victim: str, runs: list[tuple[float, float]], reserved_from: float, now: float) -> None:
    """`runs` are the starts and estimates of its pods. The reservation cannot be older than `reserved_from`."""
    if not any(start + estimate <= now for start, estimate in runs):
        raise BrokenPromise(8, "work gives way although it has not overrun a pumice.dev/estimate", victim)
    if all(start + ROUNDING < reserved_from for start, _ in runs):
        raise BrokenPromise(8, "work gives way to a reservation that is younger than it", victim)
