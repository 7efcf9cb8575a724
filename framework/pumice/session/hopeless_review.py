"""Keeps `Verdict.hopeless` true to the pods of other schedulers, whose room no job can wait for."""

from pumice.model.changes import FREED
from pumice.model.cluster import Cluster
from pumice.model.reasons import FOREIGN_POD
from pumice.session.clock import Alarm, Clock
from pumice.session.hopeless import HopelessJobs
from pumice.session.lines import EquivalenceClass
from pumice.session.pending_jobs import PendingJobs

_PER_SECOND = 32


class HopelessReview:
    """After such a pod has come or gone, judges the sleeping classes again and wakes those whose answer differs.

    These pods can come and go all the time, so only a few classes are judged in a second, the hopeless ones first.
    """

    def __init__(self, cluster: Cluster, pending: PendingJobs, hopeless: HopelessJobs, clock: Clock) -> None:
        self._cluster = cluster
        self._pending = pending
        self._hopeless = hopeless
        self._clock = clock
        self._foreign_clock = cluster.nodes.foreign_clock
        self._is_outdated = False
        self._round: list[EquivalenceClass] = []
        """The classes still to be judged, the next one last."""
        self._left, self._second_ends = 0, 0.0

    def run(self) -> None:
        """Call it at the start of a cycle, while its topics are still in the cluster."""
        topics, foreign_clock = self._cluster.topics, self._cluster.nodes.foreign_clock
        if foreign_clock != self._foreign_clock and (FOREIGN_POD in topics or FREED in topics):
            self._foreign_clock, self._is_outdated = foreign_clock, True
        if not (self._is_outdated or self._round):
            return
        if self._second_ends <= self._clock.now:
            self._left, self._second_ends = _PER_SECOND, self._clock.now + 1
        while self._left and (self._round or self._begin_round()):
            self._left -= 1
            self._judge(self._round.pop())
        if self._round or self._is_outdated:
            self._clock.wake_at(Alarm.HOPELESS, self._second_ends)

    def _begin_round(self) -> bool:
        if self._is_outdated:
            self._is_outdated = False
            judged = [alike for alike in self._pending.classes() if alike.never_fits[0] is not None]
            self._round = sorted(judged, key=lambda alike: alike.verdict.hopeless)
        return bool(self._round)

    def _judge(self, alike: EquivalenceClass) -> None:
        if not (alike.members and (reason := alike.verdict.reason)) or alike in self._pending.awake:
            return
        job = alike.members[0].job
        if job in self._pending.changed:
            return
        try:
            if self._hopeless.is_hopeless(job, alike, reason) != job.verdict.hopeless:
                self._pending.wake_job(job)
        except Exception as error:
            self._cluster.failures.report("classes", job.key, error, job)
