"""What must not be left undone for gangs when the cluster is at rest, found by brute force."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from pumice.testing.checker import drf
from pumice.testing.checker.amounts import created, dig
from pumice.testing.checker.coverage import Check, scheduler_limit
from pumice.testing.checker.ends import is_service
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.holders import Holders
from pumice.testing.checker.idle_room import RefusedJob
from pumice.testing.checker.intentions import Intentions
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.moment import Moment
from pumice.testing.checker.pods import Placements, Pod, requested, without
from pumice.testing.checker.policy import Rules

_MOST_SETS = 3000
"""Of victims, in one search."""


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
            if cause := _why_not_admitted(moment, job, pods):
                moment.coverage.count(Check.JOB_STARTS, cause)
                continue
            _check_cannot_start(moment, holders, job, pods)
            if not job.admitted and holders.why_held_back(job):
                continue
            if not (job.is_workload or job.never_preempts or any(pod.never_preempts for pod in pods)):
                _check_cannot_evict(moment, intentions, holders, job, pods)


def check_all_have_finished(moment: Moment) -> None:
    """Once only services run, nothing is left to wait for: no reservation or admission excuses a job that fits."""
    world = moment.world
    if not all(is_service(pod.obj) or not pod.ours for pod in world.placements | world.leaving):
        return
    promised = (job for job in world.jobs.values() if job.admitted and job.min_resources and world.waiting(job))
    is_early = any(moment.now < created(job.group) + moment.policy.gather_after for job in promised)
    limit = scheduler_limit("until gatherAfter, enqueue keeps the minResources of a gang that waits for a service")
    if not moment.coverage.count(Check.JOBS_FINISH, limit if is_early else None):
        return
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
        placed = other.among(world.placements)
        if len(placed) >= max(other.minimum, 1) and other.is_whole(placed) and other.unused_min_resources(placed):
            return "a running job keeps the unused part of its minResources"
        waits = world.waiting(other) and not other.is_whole(placed)
        if other.admitted and other.min_resources and waits and moment.can_start(other):
            return scheduler_limit("enqueue keeps room for the minResources of admitted jobs that still wait")
    return None


def _check_cannot_start(moment: Moment, holders: Holders, job: Job, pods: Sequence[Pod]) -> None:
    if moment.policy.runs("allocate" if requested(pods) else "backfill"):
        moment.coverage.count(Check.JOB_STARTS)
        if after := moment.fits(job, pods, moment.world.placements):
            RefusedJob(moment, holders, job, pods).check({pod: after[pod] for pod in pods})


def _check_cannot_evict(
    moment: Moment, intentions: Intentions, holders: Holders, job: Job, pods: Sequence[Pod]
) -> None:
    reclaimable = _check_cannot_reclaim(moment, intentions, holders, job, pods)
    preemptable = _check_cannot_preempt(moment, intentions, job, pods, holders.why_held_back(job))
    if (
        reclaimable
        and preemptable
        and moment.fits(job, pods, without(moment.world.placements, reclaimable + preemptable))
    ):
        moment.coverage.count(Check.JOB_PREEMPTS, scheduler_limit("no plan reclaims and preempts at once"))


def _check_cannot_reclaim(
    moment: Moment, intentions: Intentions, holders: Holders, job: Job, pods: Sequence[Pod]
) -> list[Pod]:
    """Returns the pods of the jobs that it could take something from."""
    world, shares, request = moment.world, moment.shares, requested(pods)
    if not (moment.policy.runs("reclaim") and moment.policy.granting("reclaim")):
        return []
    if cause := moment.why_shares_are_unknown:
        moment.coverage.count(Check.JOB_RECLAIMS, cause)
        return []
    added = dict.fromkeys(pods, "")

    def grants(victim: Job, unit: Sequence[Pod], placements: Placements) -> bool:
        if moment.reclaims_by_drf:
            return drf.is_fair(world, job.queue, victim.queue, without(placements, unit) | added)
        return shares.reclaim_objection(job.queue, victim.queue, unit, placements, surely=True) is None

    def ancestors_end_within_share(victims: list[Pod], after: Placements) -> bool:
        queues = set() if moment.reclaims_by_drf else {world.jobs[pod.job].queue for pod in victims}
        return all(shares.side_is_within(job.queue, queue, request, after, surely=True) for queue in queues)

    if not moment.reclaims_by_drf and not (
        shares.names_any(job.queue, request)
        and shares.is_within(job.queue, request, world.placements | added, surely=True)
    ):
        return []
    others = [other for other in world.jobs.values() if other.queue != job.queue and moment.can_start(other)]
    search = _VictimSearch(moment, intentions, job, pods, "reclaim", others, grants, ancestors_end_within_share)
    if victims := search.run(Check.JOB_RECLAIMS, holders.why_held_back_within_share(job)):
        raise BrokenPromise(4, "an owed share is left unclaimed", f"{list(pods)} could reclaim {victims}")
    return search.exposed


def _check_cannot_preempt(
    moment: Moment, intentions: Intentions, job: Job, pods: Sequence[Pod], held_back: str | None
) -> list[Pod]:
    """Returns as `_check_cannot_reclaim` does."""
    world, policy = moment.world, moment.policy
    lower = [other for other in world.jobs.values() if other.queue == job.queue and other.priority < job.priority]
    if not (policy.runs("preempt") and "priority" in policy.granting("preempt") and lower):
        return []
    cause = policy.unknown(Rules.GRANTS) or held_back
    if "drf" in policy.granting("preempt"):
        cause = "drf also votes on whom a job preempts"
    if job.is_whole(job.among(world.placements)):
        cause = scheduler_limit("as in Volcano, a job preempts only up to its minimum")
    search = _VictimSearch(moment, intentions, job, pods, "preempt", lower, lambda *_: True, lambda *_: True)
    if victims := search.run(Check.JOB_PREEMPTS, cause):
        raise BrokenPromise(3, "a gang waits behind lower priorities", f"{list(pods)} could preempt {victims}")
    return search.exposed


@dataclass
class _VictimSearch:
    """Looks for victims that may be taken in some order, and that make room for some pods of a waiting job."""

    moment: Moment
    intentions: Intentions
    job: Job
    pods: Sequence[Pod]
    action: str
    candidates: list[Job]
    grants: Callable[[Job, Sequence[Pod], Placements], bool]
    """Whether a unit of a candidate may be taken next."""
    approves: Callable[[list[Pod], Placements], bool]
    """Whether a whole set of victims may be taken, given the placements with the claimant's pods."""
    exposed: list[Pod] = field(default_factory=list)
    """After `run`, the placed pods of the candidates from which something may be taken."""
    _gap: str | None = None
    """Why the search has left something out."""

    def run(self, check: Check, skipped_because: str | None = None) -> list[Pod] | None:
        """Counts as skipped if it finds nothing and has left something out."""
        victims = None if skipped_because else self._search()
        self.moment.coverage.count(check, skipped_because or (None if victims else self._gap))
        return victims

    def _search(self) -> list[Pod] | None:
        moment, start = self.moment, self.moment.world.placements
        stack = [list(unit) for unit in self._next_units(start)]
        jobs = moment.world.gangs_of(pod for unit in stack for pod in unit)
        self.exposed = [pod for job in jobs for pod in job.among(start)]
        if not stack or not moment.fits(self.job, self.pods, without(start, self.exposed)):
            return None
        seen: set[frozenset[Pod]] = set()
        while stack:
            if len(seen) == _MOST_SETS:
                self._gap = f"more than {_MOST_SETS} sets of victims"
                break
            victims = stack.pop()
            if frozenset(victims) not in seen:
                seen.add(frozenset(victims))
                left = without(start, victims)
                if (after := moment.fits(self.job, self.pods, left)) and self.approves(victims, after):
                    return victims
                stack += ([*victims, *unit] for unit in self._next_units(left))
        return None

    def _next_units(self, placements: Placements) -> Iterator[Sequence[Pod]]:
        moment, action = self.moment, self.action
        for other in self.candidates:
            for unit in moment.units(other, placements, action):
                if moment.vetoes.certain(other, unit, action, placements) or not self.grants(other, unit, placements):
                    continue
                unknown = f"a job has {other.unknown_rule}" if other.unknown_rule else None
                if gap := unknown or self._tenure(other) or moment.vetoes.possible(other, unit, action, placements):
                    self._gap = gap
                else:
                    yield unit

    def _tenure(self, other: Job) -> str | None:
        """The loop guard's protection holds only against jobs that have lost pods themselves."""
        if self.job.key in self.intentions.last_loss and other.key in self.intentions.may_have_tenure:
            return scheduler_limit("the loop guard may protect a victim")
        return None
