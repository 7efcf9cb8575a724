"""Promise 8: smaller jobs cannot pass a large gang that is first in line for ever.

Once such a gang has waited for `gatherAfter`, room is reserved for it. The checker does not know which room. It knows
that only two sorts of pod can be in that room: those that were running then, and those that have a right to pass the
gang. When all of these have ended, the gang must start before any other job does.
"""

import math
from dataclasses import dataclass

from pumice.manifests import kinds
from pumice.testing.checker.amounts import created
from pumice.testing.checker.coverage import Check, Coverage, scheduler_limit
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.intentions import Intentions
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.moment import Moment
from pumice.testing.checker.pods import Placements, requested, without
from pumice.testing.checker.policy import Rules

_HANDED_ON = scheduler_limit("when one job gives up its queue's reservation, a later job than the next may get it")


@dataclass
class _Wait:
    """One gang's wait, for as long as nothing changes that its reservation is planned from."""

    inputs: object
    since: float
    """A job of its priority that had waited long enough by this time may have got the reservation instead."""
    contested_at: float = math.inf
    """From when a job that is ahead of it may hold the queue's one reservation."""
    in_the_way: set[str] | None = None
    """The UIDs of the pods that may be in its reserved room. None until it surely has a reservation."""
    why_unsure: str | None = None
    """Why it may have none, although it has waited long enough."""


class StarvationChecker:
    """Follows each waiting gang from cycle to cycle."""

    def __init__(self, coverage: Coverage) -> None:
        self._coverage = coverage
        self._waits: dict[str, _Wait] = {}

    def after_cycle(self, moment: Moment, intentions: Intentions, before: Placements) -> None:
        """`before` are the placements with which the cycle began."""
        world = moment.world
        cluster = _cluster_inputs(moment)
        waiting = {key: job for key, job in world.jobs.items() if _waits_whole(moment, job)}
        for key in self._waits.keys() - waiting.keys():
            started = key in world.jobs and world.jobs[key].among(world.placements)
            self._end(key, None if started else "the gang or the cluster changed")
        for key, job in waiting.items():
            inputs = cluster, job.queue, job.priority, job.minimum, [pod.uid for pod in world.waiting(job)]
            if key in self._waits and self._waits[key].inputs != inputs:
                self._end(key, "the gang or the cluster changed")
            rivals = _rivals(moment, job, before)
            oldest_ahead = min(
                (created(other.group) for other in rivals if not _is_behind(other, job)), default=math.inf
            )
            contested_at = oldest_ahead + moment.policy.gather_after
            if key in self._waits and moment.now >= min(contested_at, self._waits[key].contested_at):
                self._end(key, _HANDED_ON)
            wait = self._waits.setdefault(key, _Wait(inputs, moment.now))
            wait.contested_at = contested_at
            # Only a cycle that places pods has surely given the gang a turn.
            if gained := without(world.placements, before):
                if wait.in_the_way is None:
                    _begin(moment, intentions, job, wait, rivals)
                else:
                    _check_passing(moment, intentions, job, wait.in_the_way, before, gained)

    def give_up(self, cause: str) -> None:
        """Stop following the gangs that still wait."""
        for key in list(self._waits):
            self._end(key, cause)

    def _end(self, key: str, cause: str | None) -> None:
        wait = self._waits.pop(key)
        if wait.why_unsure or wait.in_the_way is not None:
            self._coverage.count(Check.NO_STARVATION, wait.why_unsure or cause)


def _cluster_inputs(moment: Moment) -> object:
    world = moment.world
    queues = [(obj.get("spec"), obj["metadata"].get("annotations")) for obj in world.listed(kinds.QUEUE).values()]
    foreign = {pod.uid for pod in world.placements if not pod.ours}
    return moment.policy, [vars(node) for node in world.nodes.values()], queues, foreign


def _waits_whole(moment: Moment, job: Job) -> bool:
    """Whether the job is an admitted gang that needs room and has none."""
    world = moment.world
    needs_room = requested(world.waiting(job)) and not job.is_whole([])
    return bool(job.group and job.admitted and needs_room and not job.among(world.placements) and moment.can_start(job))


def _rivals(moment: Moment, job: Job, before: Placements) -> list[Job]:
    """The other jobs of the gang's queue that waited during this cycle. Only one job of a queue has a reservation."""
    world = moment.world
    peers = (other for other in world.jobs.values() if other is not job and other.queue == job.queue and other.group)
    return [
        other
        for other in peers
        if not other.admitted or world.waiting(other) or other.among(world.placements) != other.among(before)
    ]


def _is_behind(one: Job, other: Job) -> bool:
    return (-one.priority, created(one.group)) > (-other.priority, created(other.group))


def _begin(moment: Moment, intentions: Intentions, job: Job, wait: _Wait, rivals: list[Job]) -> None:
    """Note the pods in the gang's way, if it surely has a reservation now."""
    gather_after = moment.policy.gather_after
    due = max(created(job.group), intentions.last_loss.get(job.key, 0)) + gather_after
    if moment.now < due or moment.now >= wait.contested_at or not moment.policy.runs("allocate"):
        return
    reserving = moment.may_have_reservations()
    if job not in reserving:
        return  # It could never fit.
    for other in rivals:
        its_due = created(other.group) + gather_after
        came_later = its_due > max(due, wait.since) and _waits_whole(moment, other)
        if other.priority == job.priority and its_due <= moment.now and not came_later:
            wait.why_unsure, wait.since = _HANDED_ON, moment.now
            return
    wait.why_unsure = _why_unsure(moment, intentions, job, reserving)
    if not wait.why_unsure:
        wait.in_the_way = {pod.uid for pod in moment.world.placements | moment.world.leaving}


def _why_unsure(moment: Moment, intentions: Intentions, job: Job, reserving: list[Job]) -> str | None:
    world, shares = moment.world, moment.shares
    if cause := moment.policy.unknown(Rules.ORDER | Rules.RESERVATIONS) or moment.why_unsearchable(job):
        return cause
    if any(map(moment.has_own_deadline, world.jobs.values())):
        return "sla orders the jobs"
    if any(other.queue != job.queue for other in reserving):
        return "a gang of another queue may have an earlier reservation"
    if job.key in intentions.backing_off:
        return "the gang has lost a claim"
    ceilings = (shares.ceiling(name) for name in shares.lineage(job.queue))
    if moment.policy.has("proportion") or any(n < world.total.get(r, 0) for each in ceilings for r, n in each.items()):
        return scheduler_limit("a gang that lacks quota reserves no nodes")
    by_share = moment.reclaims_by_drf or shares.names_any(job.queue, world.total)
    if moment.policy.runs("reclaim") and by_share:
        return scheduler_limit(
            "`reclaim` lets later jobs of the gang's own queue pass it while that is within its share"
        )
    return None


def _check_passing(
    moment: Moment, intentions: Intentions, gang: Job, in_the_way: set[str], before: Placements, gained: Placements
) -> None:
    world = moment.world

    def may_pass(job: Job) -> bool:
        if job.is_workload or job.among(before) or job.key in intentions.wins:
            return True
        # Another queue may be reclaiming its share, even where that takes no victim.
        return job.priority > gang.priority if job.queue == gang.queue else moment.policy.runs("reclaim")

    passing = world.gangs_of(gained)
    in_the_way.update(pod.uid for job in passing if may_pass(job) for pod in job.among(gained))
    if in_the_way.isdisjoint(pod.uid for pod in world.placements | world.leaving):
        details = f"{list(gained)} pass {gang.key}, although every pod that was in its way has ended"
        raise BrokenPromise(8, "a gang that is first in line is passed for ever", details)
