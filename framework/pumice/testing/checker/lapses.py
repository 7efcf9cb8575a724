"""Promise 8 behind ends that are unknown or overrun: a reservation keeps room idle only for a bounded time."""

import math

from pumice.manifests import kinds
from pumice.testing.checker.amounts import created
from pumice.testing.checker.coverage import Check
from pumice.testing.checker.ends import ROUNDING, UNREADABLE, declared_by_pod, started_at
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.holders import Holders
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.moment import Moment
from pumice.testing.checker.pods import requested
from pumice.testing.checker.policy import Rules

FIRST_LAPSE = 7200.0
"""Behind unknown ends, a gang's first reservation lapses after so many seconds."""


class LapseChecker:
    """Notes since when nothing has changed. If that is long enough, no job that fits may still be waiting."""

    def __init__(self) -> None:
        self._state: object = None
        self._quiet_since = math.inf

    def note_decision(self) -> None:
        self._state = None

    def at_rest(self, moment: Moment, why_unsettled: str | None) -> None:
        world = moment.world
        pods = {pod.uid: (pod.node, pod.phase) for pod in world.pods.values()}
        specs = [obj.get("spec") for kind in (kinds.QUEUE, kinds.POD_GROUP) for obj in world.listed(kind).values()]
        state = moment.policy, pods, specs, [vars(node) for node in world.nodes.values()]
        if state != self._state or why_unsettled:
            self._state, self._quiet_since = state, moment.now
        if moment.now > self._quiet_since + FIRST_LAPSE and moment.policy.runs("allocate"):
            self._check(moment)

    def _check(self, moment: Moment) -> None:
        holders, world = Holders(moment), moment.world
        waiting = [job for job in world.gangs() if job.admitted and world.waiting(job) and moment.can_start(job)]
        if not any(job in holders.gangs for job in waiting):
            return
        if cause := self._why_unsure(moment, holders, waiting):
            moment.coverage.count(Check.LAPSES, cause)
            return
        fitting = [job for job in waiting if _fits(moment, job)]
        gangs = [job for job in waiting if job in holders.gangs and job not in fitting]
        if len(gangs) > 1 and fitting:
            moment.coverage.count(Check.LAPSES, "several gangs may take turns at keeping the room idle")
        elif gangs and moment.now > self._lapsed_by(moment, gangs[0]) + ROUNDING:
            moment.coverage.count(Check.LAPSES)
            if fitting:
                details = f"{fitting[0].key} has waited behind {gangs[0].key} for {moment.now - self._quiet_since:g}s"
                raise BrokenPromise(8, "a reservation keeps room idle for ever", details)

    def _why_unsure(self, moment: Moment, holders: Holders, waiting: list[Job]) -> str | None:
        world = moment.world
        if not all(declared_by_pod(world.listed, pod) for pod in world.placements):
            return UNREADABLE
        if any(map(holders.is_broken, holders.gangs)):
            return "room may be held for a broken gang"
        if any(job.unused_min_resources(placed) for job in world.gangs() if (placed := job.among(world.placements))):
            return "a running job keeps the unused part of its minResources"
        unsearchable = next(filter(None, map(moment.why_unsearchable, waiting)), None)
        unknown = moment.policy.unknown(Rules.RESERVATIONS)
        return unknown or unsearchable or holders.why_nodes_may_be_reserved_for_workloads()

    def _lapsed_by(self, moment: Moment, gang: Job) -> float:
        """Each hold is twice the last, so none is longer than the first and all of the gang's earlier wait."""
        world, quiet_since = moment.world, self._quiet_since
        declared = ((pod, declared_by_pod(world.listed, pod)) for pod in world.placements)
        ends = [started_at(pod, moment.now) + each.duration for pod, each in declared if each]
        since = max([quiet_since + moment.policy.gather_after, *(end for end in ends if end < math.inf)])
        return since + FIRST_LAPSE + quiet_since - created(gang.group)


def _fits(moment: Moment, job: Job) -> bool:
    choices = moment.startable_sets(job)
    return any(requested(pods) and moment.fits(job, pods, moment.world.placements) for pods in choices)
