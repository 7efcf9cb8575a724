"""Which waiting gangs may have a reservation, and which jobs have a right to pass them."""

import math
from collections.abc import Sequence
from fractions import Fraction

from pumice.manifests import kinds
from pumice.testing.checker.amounts import created, dig
from pumice.testing.checker.cohorts import GATHER_AFTER, QuotaTrees
from pumice.testing.checker.drf import dominant_share
from pumice.testing.checker.ends import ROUNDING, admitted_at, pod_end, soonest
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.moment import Moment
from pumice.testing.checker.pods import Placements, Pod, requested
from pumice.testing.checker.policy import Rules

PlaceInLine = tuple[list[Fraction | int], float, str]
_NODES_STAY_RESERVED = 60.0
"""Seconds after a Workload's admission."""


class Holders:
    """The gangs that may be holding room back from other jobs, as the placements are now. No other gang can be."""

    def __init__(self, moment: Moment) -> None:
        self._moment = moment
        self._placements = dict(moment.world.placements)
        self.gangs = [job for job in moment.world.gangs() if job.group and self._may_hold(job)]

    def why_held_back(self, job: Job) -> str | None:
        """Whether any reservation may bind the job, whatever it asks for."""
        if self.ahead_of(job):
            return "room may be reserved for another gang"
        return self.why_nodes_may_be_reserved_for_workloads()

    def why_held_back_within_share(self, job: Job) -> str | None:
        """The same for a job that stays within its queue's share, as one that reclaims does."""
        if any(gang.queue == job.queue or self.is_broken(gang) for gang in self.ahead_of(job)):
            return "room may be reserved for a gang of its own queue, or a broken one"
        return None

    def why_quota_may_be_kept_from(self, job: Job) -> str | None:
        """Whether a job with `minResources` may be kept from starting by what running jobs have left of theirs."""
        world = self._moment.world
        if not job.min_resources or job.among(self._placements):
            return None
        for other in world.gangs():
            for placed in other.among(self._placements), other.among(world.placements):
                if len(placed) >= max(other.minimum, 1) and other.unused_min_resources(placed):
                    return "a running job keeps the unused part of its minResources"
        return None

    def why_nodes_may_be_reserved_for_workloads(self) -> str | None:
        listed = self._moment.world.listed
        if not any(GATHER_AFTER in dig(obj, "metadata", "annotations") for obj in listed(kinds.CLUSTER_QUEUE).values()):
            return None
        trees = QuotaTrees(listed)
        if any(trees.needs_nodes(queue) for queue in trees.overdue(self._moment.now)):
            return "nodes may be reserved for a Workload that waits for admission"
        world, now = self._moment.world, self._moment.now
        unplaced = (job for job in world.workloads.values() if job.admitted and world.waiting(job))
        if any(now <= admitted_at(job.group, now) + _NODES_STAY_RESERVED + ROUNDING for job in unplaced):
            return "a Workload that was just admitted may keep its reserved nodes"
        return None

    def ahead_of(self, job: Job) -> list[Job]:
        """Those whose turn may come before the job's. A gang that waits for admission binds only others that do."""
        others = (gang for gang in self.gangs if gang is not job and (gang.admitted or not job.admitted))
        return [gang for gang in others if self.is_broken(gang) or not self.is_surely_before(job, gang)]

    def is_broken(self, job: Job) -> bool:
        placed = job.among(self._placements)
        return bool(placed) and not job.is_whole(placed)

    def is_surely_before(self, one: Job, other: Job) -> bool:
        """Whether both are in one queue, and the conf gives this one its turn first."""
        moment = self._moment
        if one.is_workload or one.queue != other.queue or not (one.group and other.group):
            return False
        if moment.policy.unknown(Rules.ORDER) or moment.has_own_deadline(one) or moment.has_own_deadline(other):
            return False
        return self.place_in_line(one) < self.place_in_line(other)

    def place_in_line(self, job: Job) -> PlaceInLine:
        """Among the jobs of its queue. Gaining pods only moves a job further back."""
        placed = job.among(self._placements)
        keys: dict[str, Fraction | int] = {
            "priority": -job.priority,
            "gang": 2 if job.is_whole(placed) else 0 if placed else 1,
            "drf": dominant_share(self._moment.world, placed),
        }
        return [keys[name] for name in self._moment.policy.ordering() if name in keys], created(job.group), job.key

    def _may_hold(self, job: Job) -> bool:
        moment, placed = self._moment, job.among(self._placements)
        if self.is_broken(job):
            return True
        has_own_wait = moment.policy.unknown(Rules.RESERVATIONS) or moment.has_own_deadline(job)
        if not has_own_wait and moment.now < created(job.group) + moment.policy.gather_after:
            return False
        if not job.admitted:
            return not job.is_workload
        if placed and not (job.lacks_pods_that_it_had(placed) or job.unused_min_resources(placed)):
            return False
        return bool(moment.world.waiting(job) and (moment.why_unsearchable(job) or moment.could_ever_fit(job)))


def lasting(moment: Moment, gang: Job, placements: Placements) -> Placements:
    """The pods that the gang may not wait for: its own, those of services, and those of other schedulers."""
    ends = _ends(moment, gang, placements)
    return {pod: node for pod, node in placements.items() if ends[pod.uid] == math.inf}


def all_ends_are_declared(moment: Moment, gang: Job, placements: Placements) -> bool:
    return None not in _ends(moment, gang, placements).values()


def has_quota(moment: Moment, gang: Job, pods: Sequence[Pod], placements: Placements) -> bool:
    return moment.shares.surely_allows(gang.counts_in, requested(pods), placements | dict.fromkeys(pods, ""))


def soonest_start(
    moment: Moment, gang: Job, placements: Placements, *, by_quota_alone: bool, unknown: float = 0.0
) -> float:
    """When the gang could start, by the ends that these pods declare. The others are taken to end at `unknown`."""
    choices = list(moment.startable_sets(gang))

    def fits_beside(uids: set[str]) -> bool:
        left = {pod: node for pod, node in placements.items() if pod.uid in uids}
        if by_quota_alone:
            return any(has_quota(moment, gang, pods, left) for pods in choices)
        return any(moment.fits(gang, pods, left) for pods in choices)

    return soonest(_ends(moment, gang, placements), moment.now, unknown, fits_beside)


def _ends(moment: Moment, gang: Job, placements: Placements) -> dict[str, float | None]:
    listed = moment.world.listed
    return {pod.uid: math.inf if pod in gang.pods else pod_end(listed, pod, moment.now) for pod in placements}
