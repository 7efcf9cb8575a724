"""Counts what the checker has checked and what it had to skip, since a skipped check passes as silently."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import StrEnum


class Check(StrEnum):
    """The checks that are counted, each by what it asserts."""

    NODE_FIT = "a placed pod fits its node"
    DEVICES = "a device is given out once, and before its pod is bound"
    TOPOLOGY = "a gang is within its topology"
    WORKLOAD_GANG = "a Workload's pods start together"
    VETOES = "vetoes hold"
    GANG_GOES_WHOLE = "a gang loses its surplus or all"
    GRANT = "a victim has a grant"
    SHARES = "reclaim respects shares"
    SPARED = "no victim could have been spared"
    LEAST_LOSS = "the victims lose the least work"
    SHIELDED = "shielded pods do not borrow"
    CLAIM_KEPT = "a restart keeps claims"
    NO_PARTIAL_GANG = "no gang is left in part"
    BROKEN_GANG_LETS_GO = "no gang stays broken past healWithin while its room is wanted"
    LETTING_GO_HELPS = "a gang lets go only if that helps"
    JOB_STARTS = "a gang that fits starts"
    JOB_RECLAIMS = "an owed share is reclaimed"
    JOB_PREEMPTS = "a gang preempts lower priorities"
    JOB_ORDER = "jobs start in order"
    NO_STARVATION = "a gang is not passed for ever"
    IDLE_ROOM = "a job is refused only idle room that a reservation can need"
    NO_DELAY = "backfill delays no reservation"
    LAPSES = "a reservation behind unknown ends lapses"
    JOBS_FINISH = "every job that could run finishes"
    OVERRUN = "only work that overran its estimate gives way to a reservation"
    POD_RING_ENDS = "a ring of pod evictions ends"
    CAPABILITY = "a capability is restored, at least cost"
    QUOTA_FIT = "an admitted Workload fits its quota"
    WORKLOAD_POLICY = "a preemption follows its ClusterQueue's policy"
    WORKLOAD_SPARED = "no Workload could have been spared"
    FAIR_STRATEGY = "fair sharing's strategies hold"
    WORKLOAD_ORDER = "Workloads are admitted in order"
    WORKLOAD_STARTS = "a Workload that fits is admitted"
    WORKLOAD_PREEMPTS = "an entitled Workload preempts"
    WORKLOAD_CLEARS_NODES = "an entitled Workload preempts for its nodes"
    IDLE_QUOTA = "a Workload is refused only idle quota that a reservation can need"
    IDLE_NODES = "a Workload is refused only idle nodes that a reservation can need"
    NO_WORKLOAD_DELAY = "backfill delays no Workload's reservation"
    WORKLOAD_RING_ENDS = "a Workload is not preempted again and again"
    QUOTA_RESTORED = "quota is restored, at least cost"


def scheduler_limit(what: str) -> str:
    """The cause of a skip that excuses a limit of the scheduler, and not a gap in the checker's knowledge."""
    return f"a limit of the scheduler: {what}"


class Coverage:
    """How often each check was made, and how often it was skipped, by cause."""

    def __init__(self) -> None:
        self.checked: Counter[Check] = Counter()
        self.skipped: defaultdict[Check, Counter[str]] = defaultdict(Counter)
        self.loss_ratios: list[float] = []
        """For each eviction among too many candidates to demand the least loss, how many times that it lost."""

    def count(self, check: Check, skipped_because: str | None = None) -> bool:
        """Count the check as made, or as skipped if a cause is given. Returns whether it is to be made."""
        if skipped_because:
            self.skipped[check][skipped_because] += 1
        else:
            self.checked[check] += 1
        return not skipped_because

    def add(self, other: "Coverage") -> None:
        self.checked += other.checked
        self.loss_ratios += other.loss_ratios
        for check, causes in other.skipped.items():
            self.skipped[check] += causes

    def skips(self, check: Check) -> int:
        return self.skipped[check].total()

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"{'checked':>9} {'skipped':>9}"
        for check in Check:
            if self.checked[check] or self.skips(check):
                yield f"{self.checked[check]:9} {self.skips(check):9}  {check}"
                yield from (f"{'':9} {times:9}    - {cause}" for cause, times in self.skipped[check].most_common())
        if ratios := self.loss_ratios:
            yield (
                f"{len(ratios)} larger evictions lost {sum(ratios) / len(ratios):.3f} times the least that brute force "
                f"found on average, and {max(ratios):.2f} times at worst"
            )
