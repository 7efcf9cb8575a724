"""Holds places for pods that a gang's controller has yet to make.

That is the place of a broken gang's lost pod, the nodes that a gang is to move to after letting go, or those that a
Workload had reserved before it was admitted.
"""

import math

from pumice.model.cluster import Cluster
from pumice.model.job import Job, LostPod
from pumice.model.node import Node
from pumice.model.resources import add, total_of
from pumice.model.task import LEAVING, Task
from pumice.reservations.reservation import Plan

_HELD_FOR = 60.0
"""Seconds, beyond the lost pod's grace period."""
_LONGEST_GRACE = 600.0


class LostPlaces:
    """Remembers those places until the pods exist, or for about a minute."""

    def __init__(self, cluster: Cluster) -> None:
        self.moving: dict[Job, float] = {}
        """The gangs that are to move in whole, because they have let go or were admitted, and since when."""
        self._cluster = cluster
        self._lost: dict[Job, list[LostPod]] = {}
        self._until: dict[Job, float] = {}

    def review(self, job: Job) -> None:
        """Take in a change of the job."""
        lost = job.take_lost_pods()
        if (job.is_broken or job in self.moving) and self._cluster.is_attached(job):
            self._hold(job, lost)
        else:
            self._forget(job)

    def note_move(self, job: Job, placements: dict[Task, Node], since: float, now: float) -> None:
        self._forget(job)
        self.moving[job] = since
        self._hold(job, [LostPod(task, node, now) for task, node in placements.items()])

    def _hold(self, job: Job, lost: list[LostPod]) -> None:
        for each in lost:
            grace = min(each.task.grace_period, _LONGEST_GRACE) if each.task.state is LEAVING else 0
            self._until[job] = max(self._until.get(job, 0.0), each.time + grace + _HELD_FOR)
            self._lost.setdefault(job, []).append(each)

    def held_until(self, job: Job) -> float:
        return self._until.get(job, math.inf)

    def plan(self, job: Job, now: float) -> Plan | None:
        """None if no place is held, because the time is up or enough replacements exist.

        A broken gang's replacements go first anyway. A gang that moves in needs its place in line until it is placed.
        """
        replacements = () if job in self.moving else list(job.pending)
        if job in self._lost and (now >= self.held_until(job) or job.is_whole(adding=replacements)):
            self._forget(job)
        if job not in self._lost:
            return None
        plan = Plan(total_of(each.task.request for each in self._lost[job]))
        plan.placements = {each.task: each.node for each in self._lost[job] if each.node.exists}
        withheld: dict[int, dict[str, int]] = {}
        for task, node in plan.placements.items():
            add(withheld.setdefault(node.row, {}), task.request)
        plan.withheld = withheld
        plan.held = {} if job.workload else dict.fromkeys(job.queue.path, plan.request)
        return plan

    def _forget(self, job: Job) -> None:
        self.moving.pop(job, None)
        if self._lost.pop(job, None):
            del self._until[job]
