"""Who has lost and won pods by eviction since the input last changed. This is what makes evictions end.

Shares alone cannot: a large victim frees more than its claimant needs, the surplus is borrowed, and the borrower is
now the one above its share. So a job that keeps winning back what it lost gets *tenure*. docs/guarantees.md shows
why that ends every ring.
"""

from collections import Counter
from dataclasses import dataclass, field

from pumice.hooks.answers import Bid, Victim
from pumice.model.job import Job
from pumice.model.reasons import Reason
from pumice.model.records import LoopStopped, Record
from pumice.model.task import Task

_COMEBACKS_FOR_TENURE = 2
_LOSSES_FOR_ALARM = 12


@dataclass
class History:
    records: list[Record]
    _losses: Counter[str] = field(default_factory=Counter)
    """By job key, how often it lost pods after having gained some."""
    _comebacks: Counter[str] = field(default_factory=Counter)
    _just_lost: set[str] = field(default_factory=set)
    _unavenged: set[str] = field(default_factory=set)
    _queues: set[str] = field(default_factory=set)
    _tenure: dict[str, str] = field(default_factory=dict)
    """By pod UID, the action that it is safe from, besides preemption by its equals."""

    def input_changed(self, changes: set[Job | None]) -> bool:
        """Forget, if anything but the victims changed in the queues concerned. Returns whether a protection ended."""
        news = (job is None or (job.queue.name in self._queues and job.key not in self._losses) for job in changes)
        if not self._losses or not any(news):
            return False
        protected = bool(self._tenure) or max(self._losses.values()) >= _LOSSES_FOR_ALARM
        for memory in (self._losses, self._comebacks, self._just_lost, self._unavenged, self._queues, self._tenure):
            memory.clear()
        return protected

    def gained(self, job: Job) -> None:
        self._just_lost.discard(job.key)

    def lost(self, job: Job, *, evicted: bool) -> None:
        self._queues.add(job.queue.name)
        self._unavenged.add(job.key)
        self._losses[job.key] += 0
        if evicted and job.key not in self._just_lost:
            self._just_lost.add(job.key)
            self._losses[job.key] += 1
            if self._losses[job.key] == _LOSSES_FOR_ALARM:
                self.records.append(LoopStopped(job.key, _LOSSES_FOR_ALARM))

    def won(self, bid: Bid, tasks: list[Task]) -> None:
        key = bid.job.key
        if key in self._unavenged:
            self._unavenged.remove(key)
            self._comebacks[key] += 1
        displaced = {self._tenure.pop(task.uid, None) for victim in bid.victims for task in victim.tasks} - {None}
        if displaced or self._comebacks[key] >= _COMEBACKS_FOR_TENURE:
            safe_from = "reclaim" if "reclaim" in displaced else bid.action
            self._tenure.update(dict.fromkeys((task.uid for task in tasks), safe_from))

    def veto(self, bid: Bid, victim: Victim) -> Reason | None:
        if bid.job.key not in self._losses:  # A job that never loses cannot be part of a ring.
            return None
        if self._losses[victim.job.key] >= _LOSSES_FOR_ALARM:
            return Reason(f"it was evicted {_LOSSES_FOR_ALARM} times with no change of input", "EvictionLoop")
        for task in victim.tasks if self._tenure else ():
            tenure = self._tenure.get(task.uid)
            if tenure and (tenure == "reclaim" if bid.action == "reclaim" else bid.job.priority <= victim.job.priority):
                return Reason("it has just won its room back more than once", "Tenure")
        return None
