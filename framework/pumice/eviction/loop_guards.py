"""The two rules that make evictions end: one for pods, and one for Kueue's Workloads.

Neither shares nor priorities can do that. A large victim frees more than its claimant needs, the surplus is borrowed,
and the borrower is now the one above its share. So each guard remembers who evicted whom since the input last changed,
and vetoes the eviction that would keep a loop going. docs/why-evictions-end.md has the proofs.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from pumice.hooks.answers import Bid, EvictingAction
from pumice.model.job import Job
from pumice.model.pending_workloads import equivalence_key
from pumice.model.reasons import Reason
from pumice.model.records import LoopStopped, Record
from pumice.model.task import LEAVING, Task
from pumice.model.victim import Victim

TENURE = "Tenure"
"""The code of a guard's veto. Only a change of input lifts it."""

_COMEBACKS_FOR_TENURE = 2
_LOSSES_FOR_ALARM = 12
_PREEMPTIONS_PER_WORKLOAD = 2
_AT_REST_AFTER = 1800.0
"""Seconds without an eviction that show that no loop is under way."""


class LoopGuard(Protocol):
    """What every eviction search asks, and every eviction tells."""

    def veto(self, bid: Bid, victim: Victim) -> Reason | None:
        """Why evicting this victim for this claimant could be part of a loop."""

    def record(self, victims: Sequence[Victim], claimant: Job | None, won: Sequence[Task], now: float) -> None:
        """Remember a final decision. `won` are the claimant's tasks that get the victims' room."""


class PodLoopGuard:
    """A job that keeps winning back what it lost gets *tenure*: the pods that it wins cannot be taken the same way."""

    def __init__(self, records: list[Record]) -> None:
        self._records = records
        self._losses: Counter[str] = Counter()
        """By job key, how often it lost pods after having gained some."""
        self._comebacks: Counter[str] = Counter()
        """By job key, how often it evicted after having lost pods."""
        self._lost_since_start: set[str] = set()
        self._lost_since_win: set[str] = set()
        self._queues: set[str] = set()
        """Those of the victims."""
        self._tenure: dict[str, EvictingAction] = {}
        """By pod UID, the action that won it. No such pod is preempted by an equal or lower priority, and one that
        "reclaim" won is not reclaimed either."""
        self._last_eviction = 0.0
        self._on_timer = False

    def veto(self, bid: Bid, victim: Victim) -> Reason | None:
        has_claimant = bool(bid.job.name)
        if has_claimant and bid.job.key not in self._losses:  # A job that never loses cannot be part of a loop.
            return None
        if self._losses[victim.job.key] >= _LOSSES_FOR_ALARM:
            return Reason(f"it was evicted {_LOSSES_FOR_ALARM} times with no change of input", "EvictionLoop")
        for task in victim.tasks if self._tenure and has_claimant else ():
            tenure = self._tenure.get(task.uid)
            if tenure and (tenure == "reclaim" if bid.action == "reclaim" else bid.job.priority <= victim.job.priority):
                return Reason("it has just won its room back more than once", TENURE)
        return None

    def record(self, victims: Sequence[Victim], claimant: Job | None, won: Sequence[Task], now: float) -> None:
        for victim in victims:
            # An eviction for no claimant counts only if no timer called for it, and the victim had just started.
            if claimant or not (self._on_timer or now - victim.started_at >= _AT_REST_AFTER):
                self._note_loss(victim)
                self._last_eviction = now
        if claimant and victims:
            self._note_win(claimant, won, victims)

    def note_start(self, job: Job) -> None:
        self._lost_since_start.discard(job.key)

    def begin_cycle(self, now: float, *, on_timer: bool) -> None:
        """`on_timer` says that a time has come that a plugin asked for. To a cluster at rest, that is new input."""
        self._on_timer = on_timer
        if on_timer and now - self._last_eviction >= _AT_REST_AFTER:
            self._forget()

    def note_input(self, changes: set[Job | None]) -> bool:
        """Forget all if anything but the victims changed in the queues concerned. Returns whether a veto ended."""
        matters = (job is None or (job.queue.name in self._queues and job.key not in self._losses) for job in changes)
        if not self._losses or not any(matters):
            return False
        vetoed = bool(self._tenure) or max(self._losses.values()) >= _LOSSES_FOR_ALARM
        self._forget()
        return vetoed

    def _forget(self) -> None:
        for memory in (self._losses, self._comebacks, self._lost_since_start, self._lost_since_win, self._queues):
            memory.clear()
        self._tenure.clear()

    def _note_loss(self, victim: Victim) -> None:
        key = victim.job.key
        self._queues.add(victim.job.queue.name)
        self._lost_since_win.add(key)
        self._losses[key] += 0  # A job that only gave up binds that were not sent counts as a loser, but loses nothing.
        if any(task.state is LEAVING for task in victim.tasks) and key not in self._lost_since_start:
            self._lost_since_start.add(key)
            self._losses[key] += 1
            if self._losses[key] == _LOSSES_FOR_ALARM:
                self._records.append(LoopStopped(key, _LOSSES_FOR_ALARM))

    def _note_win(self, claimant: Job, won: Sequence[Task], victims: Sequence[Victim]) -> None:
        if claimant.key in self._lost_since_win:
            self._lost_since_win.remove(claimant.key)
            self._comebacks[claimant.key] += 1
        displaced = {self._tenure.pop(task.uid, None) for victim in victims for task in victim.tasks} - {None}
        if displaced or self._comebacks[claimant.key] >= _COMEBACKS_FOR_TENURE:
            reclaimed = "reclaim" in displaced or any(victim.job.queue is not claimant.queue for victim in victims)
            self._tenure.update({task.uid: "reclaim" if reclaimed else "preempt" for task in won})


class WorkloadLoopGuard:
    """While a tree's input stands still, no Workload is preempted twice by the same one, nor more than twice in all.

    What it remembers is each tree's `PreemptionHistory`, which is in the model because intake sees the input change.
    """

    def veto(self, bid: Bid, victim: Victim) -> Reason | None:
        if not (bid.job.workload and victim.job.workload and victim.quota):
            return None
        before = victim.quota.queue.root.history.preemptors_of(victim.job.workload)
        if bid.job.workload.identity in before or len(before) >= _PREEMPTIONS_PER_WORKLOAD:
            return Reason("it has already been preempted, and nothing has changed since", TENURE)
        return None

    def record(self, victims: Sequence[Victim], claimant: Job | None, won: Sequence[Task], now: float) -> None:
        for victim in victims:
            if (workload := victim.job.workload) and victim.quota:
                history = victim.quota.queue.root.history
                if workload.owner_kind == "Pod":
                    history.expect_replacement(workload, equivalence_key(victim.job, workload))
                if claimant and claimant.workload:
                    history.record(workload, claimant.workload, now)
