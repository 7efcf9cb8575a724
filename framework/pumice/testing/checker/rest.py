"""What must not be left undone for gangs when the cluster is at rest, found by brute force."""

from collections.abc import Sequence
from dataclasses import replace

from pumice.testing.checker.amounts import dig, is_true
from pumice.testing.checker.coverage import Check
from pumice.testing.checker.ends import is_service
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.evictions import why_held_back
from pumice.testing.checker.holders import Holders
from pumice.testing.checker.idle_room import RefusedJob
from pumice.testing.checker.intentions import Intentions
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.moment import Moment
from pumice.testing.checker.plans import Plans
from pumice.testing.checker.pods import Pod, requested
from pumice.testing.checker.policy import Rules
from pumice.testing.checker.rights import Rights


def check_no_gang_is_partial(moment: Moment, intentions: Intentions, *, restarted: bool, lost: set[str]) -> None:
    """`lost` are the keys of the jobs from which others than the scheduler took a pod."""
    for job in moment.world.gangs() if moment.policy.gangs else ():
        if not (placed := job.among(moment.world.placements)):
            continue
        if job.is_workload and not job.admitted and not intentions.undeletable:
            raise BrokenPromise(1, "a Workload that lost its quota keeps pods", f"{placed}")
        cause = None
        if any(pod.uid in intentions.undeletable for pod in placed):
            cause = "the API server would not delete a victim"
        elif job.key in lost or (restarted and job.is_workload):
            cause = "it counts as a broken gang, which has a check of its own"
        if moment.coverage.count(Check.NO_PARTIAL_GANG, cause) and not job.is_whole(placed):
            raise BrokenPromise(1, "a gang is left with part of its minimum", f"{placed}")


def check_reasons(moment: Moment) -> None:
    for job in moment.world.jobs.values():
        conditions = [each for pod in moment.world.waiting(job) for each in dig(pod.obj, "status", "conditions")]
        conditions += dig(job.group, "status", "conditions")
        said = any(each.get("message") for each in conditions if each["type"] in ("PodScheduled", "Unschedulable"))
        if job.group and (moment.world.waiting(job) or not job.admitted) and not said:
            raise BrokenPromise(9, "a job waits without a reason", job.key)


def check_nothing_is_owed(moment: Moment, intentions: Intentions, why_unsettled: str | None) -> None:
    """Check that no waiting job could start, in free room or by evicting what it is entitled to.

    `why_unsettled` says why the scheduler may still be about to act, if it may.
    """
    world = moment.world
    for key, job in world.jobs.items():
        # proportion's shares would depend on which of the jobs without pods were admitted.
        if not (job.admitted or job.pods or moment.policy.has("proportion")):
            world.jobs[key] = replace(job, pods=world.future_pods(job))
    holders = Holders(moment)
    for job in world.gangs():
        if not (world.waiting(job) and moment.can_start(job)):
            continue
        backing_off = "the job has lost a claim, and may be pausing" if job.key in intentions.backing_off else None
        if cause := why_unsettled or backing_off or moment.why_unsearchable(job):
            moment.coverage.count(Check.JOB_STARTS, cause)
            continue
        for pods in moment.startable_sets(job):
            if cause := holders.why_quota_may_be_kept_from(job) or _why_not_admitted(moment, job, pods):
                moment.coverage.count(Check.JOB_STARTS, cause)
                continue
            _check_cannot_start(moment, holders, job, pods)
            if not job.admitted and holders.why_held_back(job):
                continue
            if not (job.never_preempts or any(pod.never_preempts for pod in pods)):
                _check_cannot_evict(moment, intentions, holders, job, pods)


def check_all_have_finished(moment: Moment) -> None:
    """Once only services run, nothing is left to wait for: no reservation or admission excuses a job that fits."""
    world = moment.world
    if not all(is_service(pod.obj) or not pod.ours for pod in world.placements | world.leaving):
        return
    moment.coverage.count(Check.JOBS_FINISH)
    for job in world.gangs():
        if not (job.admitted or job.pods):
            job = world.jobs[job.key] = replace(job, pods=world.future_pods(job))
        if not (world.waiting(job) and moment.can_start(job) and moment.policy.runs("allocate")):
            continue
        for pods in moment.startable_sets(job) if not moment.why_unsearchable(job) else ():
            is_judged_by_pods = job.admitted or job.min_resources in ({}, requested(pods))
            if is_judged_by_pods and requested(pods) and moment.fits(job, pods, world.placements):
                raise BrokenPromise(8, "a job that could run never does", f"{list(pods)}, with only services running")


def _why_not_admitted(moment: Moment, job: Job, pods: Sequence[Pod]) -> str | None:
    """Why `enqueue` may be keeping the job out although these pods could start."""
    if job.admitted:
        return None
    if job.min_resources not in ({}, requested(pods)):
        return "enqueue judges by minResources, which differ from the pods' requests"
    world = moment.world
    for other in world.gangs():
        has_pods = other.is_whole([*other.among(world.placements), *world.waiting(other)])
        if other.admitted and other.min_resources and not (has_pods or is_true(other.group, "Scheduled")):
            return "an admitted job keeps its minResources for a minute, while its pods are made"
    return None


def _check_cannot_start(moment: Moment, holders: Holders, job: Job, pods: Sequence[Pod]) -> None:
    if moment.policy.runs("allocate" if requested(pods) else "backfill"):
        moment.coverage.count(Check.JOB_STARTS)
        if after := moment.fits(job, pods, moment.world.placements):
            RefusedJob(moment, holders, job, pods).check({pod: after[pod] for pod in pods})


def _check_cannot_evict(
    moment: Moment, intentions: Intentions, holders: Holders, job: Job, pods: Sequence[Pod]
) -> None:
    policy, rights = moment.policy, Rights(moment, job, pods)
    reclaims = not job.is_workload and policy.runs("reclaim") and bool(policy.granting("reclaim"))
    preempts = policy.runs("preempt") and (job.is_workload or policy.has("gang") or policy.has("priority"))

    def check(actions: set[str], cause: str | None, promise: int, rule: str) -> bool:
        """Returns whether anybody could be evicted at all."""
        kind = Check.JOB_PREEMPTS if "preempt" in actions else Check.JOB_RECLAIMS
        plans = Plans(moment, intentions, rights, actions)
        if kind is Check.JOB_PREEMPTS and not (plans.exposed or plans.gap):
            return False
        cause = cause or why_held_back(moment, holders, job, pods, actions)
        if not cause and (units := next(plans.search(), None)):
            raise BrokenPromise(promise, rule, f"{list(pods)} could evict {[unit.pods for unit in units]}")
        moment.coverage.count(kind, cause or plans.gap)
        return bool(plans.exposed)

    reclaims = reclaims and check({"reclaim"}, moment.why_shares_are_unknown, 4, "an owed share is left unclaimed")
    preempts = preempts and check({"preempt"}, policy.unknown(Rules.GRANTS), 3, "a gang waits behind lower priorities")
    if reclaims and preempts:
        check({"reclaim", "preempt"}, moment.why_shares_are_unknown, 4, "no plan reclaims and preempts at once")
