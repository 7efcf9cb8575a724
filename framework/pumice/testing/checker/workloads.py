"""Follows Kueue's Workloads from cycle to cycle: their admissions, their claims and their evictions."""

import json
from collections.abc import Sequence

from pumice.engine import Step
from pumice.manifests import kinds
from pumice.model.records import Admitted, ClaimDropped, Claimed, Evicted, Record
from pumice.testing.checker.amounts import Json, dig, is_true
from pumice.testing.checker.cohorts import Charge, Charges, Pair, QuotaNode, QuotaTrees, less
from pumice.testing.checker.coverage import Check, Coverage, scheduler_limit
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.moment import Moment
from pumice.testing.checker.overruns import ESTIMATE_OVERRUN, check_overrun_workloads
from pumice.testing.checker.policy import Policy, Rules
from pumice.testing.checker.workload_evictions import Preemption, check_convergence, check_preemption
from pumice.testing.checker.workload_holders import WorkloadHolders
from pumice.testing.checker.workload_loops import WorkloadLoopChecker
from pumice.testing.checker.workload_rest import WaitingWorkload, check_has_reason, why_it_may_be_protected
from pumice.testing.checker.world import Lister

_CLAIM = "pumice.dev/quota-claim"


class WorkloadChecker:
    """Checks promises 2, 6, 7, 8 and 9 for Workloads, as far as they concern quota."""

    def __init__(self, listed: Lister, coverage: Coverage) -> None:
        self._listed = listed
        self._coverage = coverage
        self._loops = WorkloadLoopChecker(coverage)
        self._ours: set[str] = set()
        """The Workloads that Pumice admitted. An excess among any others only warns."""
        self._chosen: set[str] = set()
        """Victims whose eviction the API does not show yet."""
        self._claimants: set[str] = set()
        """The Workloads that have claimed quota since they were last admitted. They may go out of turn."""
        self._leaving_since: dict[str, float] = {}
        self._uncovered_since: dict[tuple[str, Pair], float] = {}
        """By the name of the ClusterQueue or Cohort, and the pair."""
        self._warned = False
        """Since usage was last covered."""

    def restarted(self) -> None:
        self._chosen.clear()
        self._loops = WorkloadLoopChecker(self._coverage)

    def cycle(self, policy: Policy, now: float, step: Step, why_unsettled: str | None) -> None:
        """`why_unsettled` says why the API may not show what the scheduler counts on."""
        trees, records = QuotaTrees(self._listed), step.records
        staying = self._follow(trees, now, step)
        self._loops.cycle(trees, records, why_unsettled)
        self._claimants |= {record.job for record in records if isinstance(record, Claimed | ClaimDropped)}
        decisions = [record for record in records if isinstance(record, Admitted | Evicted) and record.workload]
        if not decisions:
            return
        patches = [
            (f"{write.namespace}/{write.name}", write.body)
            for write in (*step.writes, *step.reports)
            if write.kind is kinds.WORKLOAD and write.verb == "patch"
        ]
        admitted = [record.job for record in decisions if isinstance(record, Admitted)]
        admissions = {key: given for key, body in patches if (given := dig(body, "status", "admission"))}
        written = trees.charges({key: admissions[key] for key in admitted if key in admissions})
        for key, charge in written.items():
            self._coverage.count(Check.QUOTA_FIT)
            if charge.lacking(staying | written):
                raise BrokenPromise(0, "a Workload is admitted beyond the quota", f"{key} takes {charge.usage}")

        changed = {key: body for key, body in patches if _CLAIM in dig(body, "metadata", "annotations")}
        claims = trees.charges({key: _claim_in(changed.get(key, obj)) for key, obj in trees.workloads.items()})
        claims = less(claims, [*trees.held, *admitted])
        cause = why_unsettled or policy.unknown(Rules.QUOTA) or self._why_victims_are_unsure(policy, now)
        evictions = [record for record in decisions if isinstance(record, Evicted)]
        staying = less(staying, self._chosen)
        grace = policy.argument("enqueue", "convergenceGracePeriod") or 0
        self._check_convergence(trees, staying, evictions, now - grace, cause)
        if len(written) < len(admitted) or not claims.keys() >= set(filter(None, map(_claimant_of, evictions))):
            cause = cause or "a claim or an admission of the cycle was given up again, or is not written yet"
        self._check_preemptions(trees, policy, now, staying, written, claims, records, cause)
        holders = WorkloadHolders(trees, now)
        if not (cause or evictions or claims or self._leaving_since or self._claimants):
            holders.check_delay(written, self._coverage)
        for key, charge in written.items():
            if key not in self._claimants and not _claim_in(trees.workloads[key]):
                self._check_order(trees, holders, key, charge, {*admitted, *claims, *self._claimants}, cause)
        self._ours.update(admitted)
        self._claimants.difference_update(admitted)
        self._chosen.update(record.job for record in evictions)

    def at_rest(self, moment: Moment, why_unsettled: str | None, *, for_good: bool) -> None:
        trees = QuotaTrees(self._listed)
        cause = why_unsettled or moment.policy.unknown(Rules.QUOTA)
        self._check_uncovered(moment, trees, cause, for_good=for_good)
        holders = WorkloadHolders(trees, moment.now)
        busy = {trees.held[key].queue.root for key in (*self._leaving_since, *self._chosen) if key in trees.held}
        for key in filter(trees.is_in_line, trees.workloads):
            queue = trees.queue_of(key)
            assert queue
            if not cause:
                check_has_reason(key, dig(trees.workloads[key], "status", "conditions"))
            unsettled = "Workloads of the tree are being evicted" if queue.root in busy and not for_good else None
            if skipped := cause or unsettled or trees.why_options_are_unknown(key, queue):
                self._coverage.count(Check.WORKLOAD_STARTS, skipped)
            else:
                WaitingWorkload(moment, trees, holders, self._loops, key, queue).check()

    def _follow(self, trees: QuotaTrees, now: float, step: Step) -> Charges:
        """Note who is leaving and what is uncovered. Returns the charges of those that the API shows as staying."""
        leaving = [key for key in trees.held if _is_leaving(trees.workloads[key])]
        staying = less(trees.held, leaving)
        self._chosen &= staying.keys()
        self._leaving_since = {key: self._leaving_since.get(key, now) for key in leaving}
        uncovered = [(node.name, pair) for node, pair in trees.excesses(staying)]
        self._uncovered_since = {where: self._uncovered_since.get(where, now) for where in uncovered}
        events = (*step.events, *(event for write in (*step.writes, *step.reports) for event in write.events))
        warns = any(event.warning and event.about.get("kind") in ("ClusterQueue", "Cohort") for event in events)
        self._warned = bool(uncovered) and (self._warned or warns)
        return staying

    def _why_victims_are_unsure(self, policy: Policy, now: float) -> str | None:
        if any(now >= since + policy.argument("enqueue", "evictionTimeout") for since in self._leaving_since.values()):
            return scheduler_limit("after evictionTimeout, a Workload that does not stop counts as staying")
        return None

    def _check_convergence(
        self, trees: QuotaTrees, before: Charges, evictions: list[Evicted], uncovered_by: float, cause: str | None
    ) -> None:
        if victims := [record.job for record in evictions if record.action == "converge" and record.job in before]:
            unknown = next(filter(None, (trees.why_tree_is_unknown(before[key].queue) for key in victims)), None)
            if self._coverage.count(Check.QUOTA_RESTORED, cause or unknown):
                overdue = {where: since <= uncovered_by for where, since in self._uncovered_since.items()}
                check_convergence(trees, before, victims, overdue)

    def _check_preemptions(
        self,
        trees: QuotaTrees,
        policy: Policy,
        now: float,
        staying: Charges,
        admitted: Charges,
        claims: Charges,
        records: Sequence[Record],
        cause: str | None,
    ) -> None:
        """Replay the cycle's decisions in order, and check each preemption on the charges that it met."""
        earlier = trees.charges({key: _claim_in(trees.workloads[key]) for key in admitted}) | claims
        charges = staying | less(earlier, [record.job for record in records if isinstance(record, Claimed)])
        victims: list[str] = []
        overran = {record.job for record in records if isinstance(record, Evicted) and record.cause == ESTIMATE_OVERRUN}
        for record in records:
            if isinstance(record, Admitted) and record.job in admitted:
                charges[record.job] = admitted[record.job]
            elif isinstance(record, Evicted) and record.workload and _claimant_of(record):
                victims.append(record.job)
            elif isinstance(record, Evicted) and record.workload:
                charges = less(charges, [record.job])
            elif isinstance(record, Claimed) and record.job in trees.workloads and not record.nodes:
                claim = claims.get(record.job) or admitted.get(record.job)
                unknown = cause or (trees.why_tree_is_unknown(claim.queue) if claim else None)
                if not charges.keys() >= set(victims):
                    unknown = unknown or "a victim was leaving already"
                if not overran.isdisjoint(victims):
                    if claim and (not unknown or self._coverage.count(Check.OVERRUN, unknown)):
                        check_overrun_workloads(
                            Preemption(record.job, claim, victims, charges), trees, now, self._coverage
                        )
                elif victims and self._coverage.count(Check.WORKLOAD_POLICY, unknown) and claim:
                    preemption = Preemption(record.job, claim, victims, charges)
                    check_preemption(preemption, trees, policy.fair_strategies, self._coverage)
                charges, victims = less(charges, victims) | ({record.job: claim} if claim else {}), []
        for key, charge in () if cause else admitted.items():
            if key in charges and charge.lacking(charges) and not trees.why_tree_is_unknown(charge.queue):
                raise BrokenPromise(6, "a Workload takes claimed quota", f"{key}, with claims of {list(claims)}")

    def _check_order(
        self, trees: QuotaTrees, holders: WorkloadHolders, key: str, charge: Charge, served: set[str], cause: str | None
    ) -> None:
        """Check that an admitted Workload has passed none that asks for no more; under StrictFIFO, none at all."""
        queue = charge.queue
        for other in trees.workloads:
            if other in served or not (trees.is_in_line(other) and trees.queue_of(other) is queue):
                continue
            if not trees.is_ahead(other, key):
                continue
            unknown = cause or trees.why_options_are_unknown(other, queue)
            if not queue.is_strict and trees.needs_nodes(queue):
                unknown = unknown or "the Workload ahead also needs room on nodes"
            if not queue.is_strict:
                unknown = unknown or holders.why_held_back(other, queue)
            if self._coverage.count(Check.WORKLOAD_ORDER, unknown) and not _may_pass(trees, queue, charge, other):
                raise BrokenPromise(8, "a Workload is admitted before one that is ahead of it", f"{key} passes {other}")

    def _check_uncovered(self, moment: Moment, trees: QuotaTrees, cause: str | None, *, for_good: bool) -> None:
        uncovered = {name for name, _ in self._uncovered_since}
        for node in (node for node in trees.nodes() if node.name in uncovered):
            unknown = cause or trees.why_tree_is_unknown(node)
            if not unknown and not self._warned:
                raise BrokenPromise(7, "uncovered usage brings no warning", node.name)
            holders = [key for key, charge in trees.held.items() if node in charge.queue.path()]
            if for_good and self._ours.issuperset(holders):
                veto = next(filter(None, (why_it_may_be_protected(moment, key) for key in holders)), None)
                if self._coverage.count(Check.QUOTA_RESTORED, unknown or veto):
                    raise BrokenPromise(7, "usage stays uncovered", node.name)


def _may_pass(trees: QuotaTrees, queue: QuotaNode, charge: Charge, other: str) -> bool:
    def is_no_larger(option: Charge) -> bool:
        return all(amount <= charge.usage.get(pair, 0) for pair, amount in option.usage.items())

    return not (queue.is_strict or any(map(is_no_larger, trees.options(other, queue))))


def _claimant_of(record: Record) -> str | None:
    return record.claimant if isinstance(record, Evicted) and record.action == "Preempted" else None


def _claim_in(obj: Json) -> Json:
    claim: Json = json.loads(dig(obj, "metadata", "annotations").get(_CLAIM) or "{}")
    return claim


def _is_leaving(obj: Json) -> bool:
    return is_true(obj, "Evicted") or not obj["spec"].get("active", True) or "deletionTimestamp" in obj["metadata"]
