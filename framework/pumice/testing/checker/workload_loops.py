"""Promise 6 for Workloads: while the input stands still, none is preempted twice by one rival, or thrice in all."""

from collections import defaultdict
from collections.abc import Sequence

from pumice.manifests import kinds
from pumice.model.records import ClaimDropped, Evicted, Record
from pumice.testing.checker.amounts import dig
from pumice.testing.checker.cohorts import QuotaTrees
from pumice.testing.checker.coverage import Check, Coverage
from pumice.testing.checker.errors import BrokenPromise

_MOST_PREEMPTIONS = 2
_QUOTA_KINDS = (kinds.CLUSTER_QUEUE, kinds.COHORT, kinds.LOCAL_QUEUE, kinds.RESOURCE_FLAVOR, kinds.ADMISSION_CHECK)


class WorkloadLoopChecker:
    """Remembers who preempted whom.

    The checker does not know exactly when the scheduler's loop guard forgets. So it keeps two lists: one that it
    clears on any change, to blame the scheduler for a preemption, and one that it never clears, to excuse it.
    """

    def __init__(self, coverage: Coverage) -> None:
        self._coverage = coverage
        self._input: object = None
        self._recent: defaultdict[str, list[str]] = defaultdict(list)
        self._ever: defaultdict[str, list[str]] = defaultdict(list)
        """In both, the preemptors of each victim."""

    def cycle(self, trees: QuotaTrees, records: Sequence[Record], why_unsettled: str | None) -> None:
        if (present := _input_of(trees)) != self._input:
            self._input = present
            self._recent.clear()
        for record in records:
            if isinstance(record, ClaimDropped):  # Its victims may have been spared after all.
                self._recent.clear()
            elif isinstance(record, Evicted) and record.workload and record.action == "Preempted" and record.claimant:
                earlier = self._recent[record.job]
                again = earlier and self._coverage.count(Check.WORKLOAD_RING_ENDS, why_unsettled)
                if again and _is_too_often(earlier, record.claimant):
                    details = f"{record.job} by {[*earlier, record.claimant]}"
                    raise BrokenPromise(6, "a Workload is preempted again and again with no change of input", details)
                earlier.append(record.claimant)
                self._ever[record.job].append(record.claimant)

    def may_protect(self, trees: QuotaTrees, victim: str, claimant: str) -> bool:
        """Whether the loop guard may keep the claimant from preempting the victim."""
        # The Workload of a replacement pod has a new name, and inherits the history of the old one.
        of_pods = any(_is_of_a_pod(trees, key) for key in (victim, claimant))
        return bool(of_pods and any(self._ever.values())) or _is_too_often(self._ever[victim], claimant)

    def may_forbid_borrowing(self, trees: QuotaTrees, claimant: str) -> bool:
        """Whether the loop guard may keep a Workload that has lost twice from preempting in order to borrow."""
        return len(self._ever[claimant]) > 1 or (_is_of_a_pod(trees, claimant) and any(self._ever.values()))


def _is_too_often(earlier: list[str], claimant: str) -> bool:
    return claimant in earlier or len(earlier) >= _MOST_PREEMPTIONS


def _is_of_a_pod(trees: QuotaTrees, key: str) -> bool:
    return any(owner["kind"] == "Pod" for owner in dig(trees.workloads[key], "metadata", "ownerReferences"))


def _input_of(trees: QuotaTrees) -> object:
    """All that users can change about quota and Workloads, and the progress that frees quota."""
    objects = (*trees.workloads.values(), *(obj for kind in _QUOTA_KINDS for obj in trees.listed(kind).values()))
    return {
        obj["metadata"]["uid"]: (
            obj.get("spec"),
            obj["metadata"].get("deletionTimestamp"),
            obj["kind"] != kinds.WORKLOAD.name and obj["metadata"].get("annotations"),
            dig(obj, "status", "reclaimablePods"),
        )
        for obj in objects
    }
