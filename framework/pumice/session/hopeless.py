"""Whether a refused job could ever start. One that could not holds nothing and blocks nobody."""

from pumice.model.job import Job
from pumice.model.node import NodeTable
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
            hopeless = self._is_too_large(job, reason)
            alike.never_fits = key, hopeless
        return hopeless

    def _is_too_large(self, job: Job, reason: Reason) -> bool:
        table = self._table
        if not job.admitted or not len(table):
            return any(amount > table.total.get(name, 0) for name, amount in job.min_resources.items())
        if not self._empty.could_fit(job, reason):
            return True
        # Sums settle it for one pod, and a trial is worth its cost only for a job that holds quota meanwhile.
        return len(job.pending) > 1 and bool(job.min_resources) and self._empty.surely_never_fits(job)
