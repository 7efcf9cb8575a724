"""Holds room for the pods that a JobSet makes only once their leader has a node.

They can run only in the leader's domain, so a job that took this room would leave the JobSet half started. The places
are worked out from the leaders alone, so a restart keeps them.
"""

from collections.abc import Iterable

import numpy as np

from pumice.model.arrays import Nodes
from pumice.model.cluster import Cluster
from pumice.model.followers import followers_of
from pumice.model.job import Job
from pumice.model.task import CLAIMED, Task
from pumice.model.timers import Timers
from pumice.model.transaction import Transaction
from pumice.placement.placer import Placer
from pumice.session.clock import Alarm, Clock

HELD_FOR = 120.0
"""Seconds from a leader's start. The Job controller tries again within a minute to make a pod that was refused."""


class FollowerPlaces:
    """Counts copies of the leaders (`task.reserved`) on nodes of their domains, during the turns of all other jobs."""

    def __init__(self, cluster: Cluster, placer: Placer, clock: Clock) -> None:
        self.applied: dict[Job, Transaction] = {}
        """The jobs whose places are in the model, each with what takes them out again."""
        self._cluster = cluster
        self._placer = placer
        self._clock = clock
        self._places: dict[Job, list[Task]] = {}
        self._outdated: dict[Job, None] = {}
        self._ends: Timers[Job] = Timers()

    def outdate(self, job: Job) -> None:
        """The job's pods have changed."""
        workload = job.workload if job.tasks else None
        if job in self._places or (workload and job.min_member < sum(each.count for each in workload.pod_sets)):
            self._outdated[job] = None

    def review(self, changed: Iterable[Job]) -> None:
        """At the start of a cycle."""
        for job in (*changed, *self._ends.pop_due(self._clock.now)):
            self.outdate(job)
        self.hold_against(None)
        self.end()

    def hold_against(self, in_turn: Job | None) -> None:
        """Put the places of all other jobs into the model."""
        if not (self._places or self._outdated):
            return
        for job in [job for job in self.applied if job is in_turn or job in self._outdated]:
            self.applied.pop(job).rollback()
        for job, places in self._places.items():
            if job is not in_turn and job not in self.applied and job not in self._outdated:
                transaction = self.applied[job] = Transaction(self._cluster)
                for task in places:
                    transaction.add_stand_in(task)
        for job in [job for job in self._outdated if job is not in_turn]:
            del self._outdated[job]
            self._plan(job)

    def end(self) -> None:
        """Take them all out."""
        while self.applied:
            self.applied.popitem()[1].rollback()

    def _plan(self, job: Job) -> None:
        """Choose the job's places, and leave them in the model."""
        transaction, now = Transaction(self._cluster), self._clock.now
        places: list[Task] = []
        self._ends.cancel(job)
        for leader in list(job.tasks.values()) if self._cluster.is_attached(job) and not job.problem else ():
            end = (now if leader.state is CLAIMED else leader.started_at) + HELD_FOR
            if leader.state.stays and now < end and (copies := self._copies(job, leader)):
                self._ends.set(job, end)
                places += copies
                for task in copies:
                    transaction.add_stand_in(task)
        before = [task.node for task in self._places.pop(job, ())]
        if before != [task.node for task in places]:
            for node in dict.fromkeys(before):
                self._cluster.note_freed(node)
        if places:
            self._places[job], self.applied[job] = places, transaction
        self._clock.reset(Alarm.FOLLOWERS, self._ends.next_time())

    def _copies(self, job: Job, leader: Task) -> list[Task]:
        """One for each of the leader's followers, as far as its domain has room."""
        label, count = followers_of(job, leader) or ("", 0)
        if not (count and leader.node):
            return []
        table = self._cluster.nodes
        domains = Nodes(table).domains(label)
        slots = self._placer.slots([leader], table.usable & (domains == domains[leader.node.row]))
        rows = np.repeat(np.arange(len(slots)), np.minimum(slots, count))[:count]
        return leader.reserved_copies(table.rows[row] for row in rows.tolist())
