"""Promise 8 at rest: a job that fits the idle room waits only if a reservation can need that room.

The checker does not know where the scheduler has reserved. It tries every place that a reservation could have, and is
content if one of them keeps the job out.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, product

from pumice.testing.checker.coverage import Check
from pumice.testing.checker.ends import ROUNDING, declared_by_pod
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.holders import Holders, has_quota, lasting, soonest_start
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.moment import Moment
from pumice.testing.checker.pods import Placements, Pod, requested
from pumice.testing.checker.policy import Rules

_MOST_COMBINATIONS = 2000
"""Of the places of several queues' reservations."""


class RefusedJob:
    """Some pods of a waiting job that would fit the nodes and its queue's limits."""

    def __init__(self, moment: Moment, holders: Holders, job: Job, pods: Sequence[Pod]) -> None:
        self._moment = moment
        self._holders = holders
        self._job = job
        self._pods = pods
        self._placements = moment.world.placements

    def check(self, fitting: Placements) -> None:
        """`fitting` is where the pods could be."""
        coverage, ahead = self._moment.coverage, self._holders.ahead_of(self._job)
        if cause := self._why_unsure(ahead):
            coverage.count(Check.IDLE_ROOM, cause)
            return
        # A queue has one reservation at a time. The ClusterQueue of a Workload is not looked up.
        places: dict[str, list[Placements]] = {}
        for gang in self._binding(ahead):
            places.setdefault(gang.queue or gang.key, [{}]).extend(self._places_of(gang))
        for tried, combination in enumerate(product(*places.values())):
            if tried == _MOST_COMBINATIONS:
                coverage.count(Check.IDLE_ROOM, f"more than {_MOST_COMBINATIONS} ways to reserve")
                return
            if self._is_kept_out(dict(chain.from_iterable(each.items() for each in combination))):
                coverage.count(Check.IDLE_ROOM)
                return
        if ahead:
            details = f"{fitting} would hinder none of {[gang.key for gang in ahead]}, or may pass them"
            raise BrokenPromise(8, "a job is refused idle room that no reservation needs", details)
        raise BrokenPromise(8, "a gang that fits is left waiting", f"{fitting}")

    def _why_unsure(self, ahead: list[Job]) -> str | None:
        moment, holders = self._moment, self._holders
        if any(map(holders.is_broken, ahead)):
            return "room may be held for a broken gang"
        if not all(gang.admitted for gang in ahead):
            return "quota may be reserved for a PodGroup that waits for admission"
        unknown = moment.policy.unknown(Rules.RESERVATIONS) if ahead else None
        unsearchable = next(filter(None, map(moment.why_unsearchable, ahead)), None)
        return unknown or unsearchable or holders.why_nodes_may_be_reserved_for_workloads()

    def _binding(self, ahead: list[Job]) -> list[Job]:
        """Those that the pods have no right to pass, however long they run."""
        job, request = self._job, requested(self._pods)
        placed = job.among(self._placements)
        unused = job.unused_min_resources(placed) if len(placed) >= max(job.minimum, 1) else {}
        if unused and all(n <= unused.get(name, 0) for name, n in request.items() if name in job.min_resources):
            return []
        own = [gang for gang in ahead if gang.queue == job.queue]
        with_own = [{}, *(dict.fromkeys(pods, "") for gang in own for pods in self._moment.startable_sets(gang))]
        return own if all(self._is_surely_within_share(reserved) for reserved in with_own) else ahead

    def _is_surely_within_share(self, reserved: Placements) -> bool:
        moment, queue, request = self._moment, self._job.queue, requested(self._pods)
        if not (queue and moment.policy.limits_queues and moment.shares.names_any(queue, request)):
            return False
        everyone = self._placements | reserved | dict.fromkeys(self._pods, "")
        return not moment.policy.unknown(Rules.QUEUES) and moment.shares.is_within(
            queue, request, everyone, surely=True
        )

    def _places_of(self, gang: Job) -> Iterator[Placements]:
        """Every way in which the gang's reservation could bind the pods. With no node's name, it holds only quota."""
        moment, room = self._moment, self._moment.room
        staying, ends_in_time = lasting(moment, gang, self._placements), self._ends_before(gang)
        for pods in moment.startable_sets(gang):
            if self._may_wait_to_reclaim(gang, pods):
                yield dict.fromkeys(pods, "")
            if not ends_in_time and not moment.shares.over_capability(
                gang.queue, requested(pods), staying | _quota(pods)
            ):
                yield from room.arrangements(pods, room.limits(gang, pods), staying)

    def _may_wait_to_reclaim(self, gang: Job, pods: Sequence[Pod]) -> bool:
        """Whether the gang could reclaim, from services too, once its own queue uses less of its share."""
        shares, request = self._moment.shares, requested(pods)
        if not (gang.queue and self._moment.policy.runs("reclaim") and shares.names_any(gang.queue, request)):
            return False
        fits_share = shares.is_within(gang.queue, request, _quota(pods), surely=False)
        return fits_share and not shares.is_within(gang.queue, request, self._placements | _quota(pods), surely=True)

    def _ends_before(self, gang: Job) -> bool:
        """Whether all of the job's waiting pods are declared to end before the gang could start."""
        moment, world = self._moment, self._moment.world
        declared = [declared_by_pod(world.listed, pod) for pod in world.waiting(self._job)]
        end = moment.now + max(each.duration if each else math.inf for each in declared)
        # Under a common ancestor's limit, when a gang can start also depends on other queues' reservations.
        is_limited_above = any(world.queues[name].capability for name in moment.shares.lineage(gang.queue)[1:])
        if end == math.inf or is_limited_above or not self._job.admitted:
            return False
        lacks_quota = not all(has_quota(moment, gang, pods, self._placements) for pods in moment.startable_sets(gang))
        return end + ROUNDING <= soonest_start(moment, gang, self._placements, by_quota_alone=lacks_quota) < math.inf

    def _is_kept_out(self, reserved: Placements) -> bool:
        moment, job = self._moment, self._job
        if not reserved:
            return False
        if not moment.fits(job, self._pods, self._placements | reserved):
            return True
        # A gang that will be within its queue's share holds its part of that.
        own = {
            pod: ""
            for gang in moment.world.gangs_of(reserved)
            if gang.queue == job.queue
            for pod in gang.among(reserved)
        }
        shares, request = moment.shares, requested(own)
        if not (job.queue and own and shares.names_any(job.queue, request)):
            return False
        everyone = self._placements | own | _quota(self._pods)
        return shares.is_within(job.queue, request, own, surely=False) and not shares.is_within(
            job.queue, request, everyone, surely=True
        )


def _quota(pods: Sequence[Pod]) -> Placements:
    return dict.fromkeys(pods, "")
