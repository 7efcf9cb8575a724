"""Whether a refused job could ever start. One that could not holds nothing and blocks nobody."""

import math

import numpy as np

from pumice.model.job import Job
from pumice.model.node import IntArray, NodeTable
from pumice.model.reasons import Reason
from pumice.placement.empty_cluster import EmptyCluster
from pumice.placement.ranking import Ranking
from pumice.session.lines import EquivalenceClass


class HopelessJobs:
    """Finds the jobs that would not fit even if Pumice ran nothing else. Each class remembers its answer."""

    def __init__(self, table: NodeTable, ranking: Ranking, empty: EmptyCluster) -> None:
        self._table = table
        self._ranking = ranking
        self._empty = empty
        self._open: tuple[int, IntArray] = -1, np.zeros(0, np.int64)

    def is_about_room(self, reason: Reason) -> bool:
        """Whether other jobs ending could lift the refusal."""
        return reason.queue is not None or reason.code in ("NoRoom", "NoDomain") or self._ranking.may_count_pods(reason)

    def is_hopeless(self, job: Job, alike: EquivalenceClass, reason: Reason) -> bool:
        if reason.permanent or not self.is_about_room(reason):
            return reason.permanent
        table, ranking = self._table, self._ranking
        # What a `filter_task` refuses may be allowed later for no reason that shows here, so it is kept apart.
        key = (
            len(job.pending),
            table.spec_clock,
            table.foreign_clock,
            ranking.generation,
            ranking.may_count_pods(reason),
        )
        known_for, hopeless = alike.never_fits
        if known_for != key:
            ranking.planned_start = math.inf
            try:
                hopeless = self._is_too_large(job, reason)
            finally:
                ranking.planned_start = None
            alike.never_fits = key, hopeless
        return hopeless

    def _is_too_large(self, job: Job, reason: Reason) -> bool:
        if not job.admitted or not len(self._table):
            return self._exceeds_the_nodes(job)
        if not self._empty.could_fit(job, reason):
            return True
        # Sums settle it for one pod, and a trial is worth its cost only for a job that holds quota meanwhile.
        return len(job.pending) > 1 and bool(job.min_resources) and self._empty.surely_never_fits(job)

    def _exceeds_the_nodes(self, job: Job) -> bool:
        """For a job whose pods may not exist yet, so that only its `minResources` are known.

        With a minimum for each role, as a Volcano Job has, they are the sum over the minimum's pods. Then some pod asks
        for at least the average, and needs a node that is as large.
        """
        open_rows = self._open_rows()
        for name, amount in job.min_resources.items():
            sizes = self._table.allocatable[name][open_rows]
            largest = int(sizes.max(initial=0))
            if amount > sizes.sum(dtype=float) or (job.min_roles and amount > largest * max(job.min_member, 1)):
                return True
        return False

    def _open_rows(self) -> IntArray:
        """The nodes that are not cordoned."""
        table = self._table
        if self._open[0] != table.spec_clock:
            rows = [node.row for node in table.existing() if not node.unschedulable]
            self._open = table.spec_clock, np.array(rows, np.int64)
        return self._open[1]
