"""Lets a job pass the nominated pods of other schedulers that it outranks.

Nominated pods are in the model at all other times, so whatever does not ask here leaves their room alone.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from pumice.model.changes import FREED
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.pod_index import pod_priority
from pumice.model.task import CLAIMED, PENDING
from pumice.model.transaction import Transaction


class Nominations:
    """Takes nominated pods off their nodes while a job of higher priority is placed."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._passing: Transaction | None = None
        """Has taken the nominated pods off their nodes; rolling it back returns them."""
        self._was_passed = False
        """A job has outranked a nominated pod since jobs were last woken for that."""

    @contextmanager
    def passed_by(self, job: Job) -> Iterator[None]:
        """Within the block, the model has only the nominated pods that this job has to respect."""
        self.end()
        if nominees := self._cluster.nodes.nominees:
            priority = _lowest_priority(job)
            if passed := [
                each for each in nominees.values() if each.state is CLAIMED and pod_priority(each) < priority
            ]:
                self._passing, self._was_passed = Transaction(self._cluster), True
                for each in passed:
                    self._passing.remove_stand_in(each)
        try:
            yield
        finally:
            self.end()

    def end(self) -> None:
        """Put them all back, also if an action has left its loop over the waiting jobs unfinished."""
        if self._passing:
            self._passing.rollback()
            self._passing = None

    def wake_outranking_jobs(self) -> None:
        """Wake all waiting jobs if room has been freed and some job outranks a nominated pod.

        Jobs are usually woken by the nodes' free room. That leaves out what is nominated, which such a job may use.
        """
        if self._was_passed and FREED in self._cluster.topics:
            self._was_passed = False
            self._cluster.wake()


def _lowest_priority(job: Job) -> int:
    """By the pods' own priorities: the other scheduler sees only those, and would preempt by them."""
    waiting = (task for task in job.tasks.values() if task.state in (PENDING, CLAIMED))
    return min(map(pod_priority, waiting), default=job.priority)
