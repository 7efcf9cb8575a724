"""What must not be left undone for Workloads when the cluster is at rest."""

from collections.abc import Iterable
from itertools import combinations

from pumice.manifests import kinds
from pumice.testing.checker.amounts import Json, dig
from pumice.testing.checker.cohorts import Charge, Charges, QuotaNode, QuotaTrees, less
from pumice.testing.checker.coverage import Check, scheduler_limit
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.fair_sharing import strategy_allows
from pumice.testing.checker.moment import Moment
from pumice.testing.checker.pods import Pod, without
from pumice.testing.checker.workload_holders import WorkloadHolders
from pumice.testing.checker.workload_loops import WorkloadLoopChecker
from pumice.testing.checker.workload_nodes import FuturePods

_MOST_CANDIDATES = 10
"""Every subset of them may be tried."""


class WaitingWorkload:
    """Checks that one Workload without quota could not be admitted, in free quota or by preempting."""

    def __init__(
        self,
        moment: Moment,
        trees: QuotaTrees,
        holders: WorkloadHolders,
        loops: WorkloadLoopChecker,
        key: str,
        queue: QuotaNode,
    ) -> None:
        self._moment = moment
        self._trees = trees
        self._holders = holders
        self._loops = loops
        self._key = key
        self._queue = queue

    def check(self) -> None:
        trees, coverage = self._trees, self._moment.coverage
        waiting = {key: trees.queue_of(key) for key in trees.workloads if key != self._key and key not in trees.held}
        peers = [key for key, queue in waiting.items() if queue is self._queue]
        if self._queue.is_strict and not all(trees.is_ahead(self._key, key) for key in peers):
            return  # Only the first in line has a turn.
        if any(queue and _holds_quota_from(queue, self._queue) for queue in waiting.values()):
            cause = "as in Kueue, the first Workload of another StrictFIFO queue keeps quota idle"
            coverage.count(Check.WORKLOAD_STARTS, scheduler_limit(cause))
            return
        for option in trees.options(self._key, self._queue):
            if option.lacking(trees.held | {self._key: option}):
                coverage.count(Check.WORKLOAD_STARTS, self._why_debt_counts(option))
                self._check_cannot_preempt(option)
            else:
                self._check_lacks_nodes(option)
            if self._flavor_needs_nodes(option):
                self._check_cannot_clear_nodes(option)

    def _why_debt_counts(self, option: Charge) -> str | None:
        """`QuotaNode.left` follows Kueue in a case where the Workload's own quota may be idle."""
        queue, held = self._queue, self._trees.held
        if queue.parent and any(queue.kept(pair) and queue.parent.left(pair, held) < 0 for pair in option.usage):
            return scheduler_limit("as in Kueue, a Cohort's debt counts against the quota that a queue does not lend")
        return None

    def _flavor_needs_nodes(self, option: Charge) -> bool:
        (flavor,) = {pair.flavor for pair in option.usage}
        return self._queue.fits_nodes or "topologyName" in self._trees.flavor_spec(flavor)

    def _check_lacks_nodes(self, option: Charge) -> None:
        moment = self._moment
        checks_until = self._trees.let_go_at(self._queue) + moment.policy.argument("enqueue", "evictionTimeout")
        pods = None
        if self._flavor_needs_nodes(option) or moment.now <= checks_until:
            pods = FuturePods(moment, self._trees, self._key, option)
        is_known = moment.coverage.count(Check.WORKLOAD_STARTS, pods.why_unknown() if pods else None)
        if is_known and (pods is None or pods.fit(moment.world.placements)):
            self._holders.check_is_kept_out(self._key, option, pods, moment)

    def _check_cannot_clear_nodes(self, option: Charge) -> None:
        """No victims that the policy surely allows, whatever they hold, would free both its quota and its nodes."""
        held, queue = self._trees.held, self._queue
        at_first = held | {self._key: option}
        contested, is_owed = option.lacking(at_first) or list(option.usage), not queue.borrows(option.usage, at_first)
        fits_own_quota = not queue.borrows(option.usage, {self._key: option})
        candidates = [
            key
            for key, charge in held.items()
            if charge.queue.root is queue.root and option.policy_grants(charge, surely=True)
            if (fits_own_quota if charge.queue is queue else is_owed and charge.queue.borrows(contested, held))
            if not self._why_it_may_stay(key)
        ]
        if not candidates:
            return
        world, pods = self._moment.world, FuturePods(self._moment, self._trees, self._key, option)
        cause = pods.why_unknown() or self._why_entitlement_is_unknown(candidates)
        if not self._moment.coverage.count(Check.WORKLOAD_CLEARS_NODES, cause):
            return

        def is_beside(one: str, other: str) -> bool:
            return held[one].queue is held[other].queue

        def may_go_last(key: str, victims: tuple[str, ...]) -> bool:
            """One that holds nothing contested can go first in its queue, at no cost to the others."""
            is_free = held[key].usage.keys().isdisjoint(contested)
            left = less(held, [each for each in victims if each != key and not (is_free and is_beside(each, key))])
            return all(node.borrows(contested, left) for node in held[key].queue.branch(queue))

        for victims in (each for size in range(len(candidates)) for each in combinations(candidates, size + 1)):
            if option.lacking(less(at_first, victims)) or not all(may_go_last(key, victims) for key in victims):
                continue
            if pods.fit(without(world.placements, [pod for key in victims for pod in world.workloads[key].pods])):
                details = f"{self._key} could take {option.usage} and nodes from {list(victims)}"
                raise BrokenPromise(4, "a Workload that could preempt for its nodes is left waiting", details)

    def _check_cannot_preempt(self, option: Charge) -> None:
        held, coverage = self._trees.held, self._moment.coverage
        contested = option.lacking(held | {self._key: option})
        candidates = [
            key
            for key, charge in held.items()
            if charge.queue.root is self._queue.root
            and not charge.usage.keys().isdisjoint(contested)
            and option.policy_grants(charge, surely=False)
            and (charge.queue is self._queue or charge.queue.borrows(contested, held))
        ]
        if not candidates:
            return
        for_nodes = "the Workload also needs room on nodes" if self._trees.needs_nodes(self._queue) else None
        if cause := for_nodes or self._why_entitlement_is_unknown(candidates):
            coverage.count(Check.WORKLOAD_PREEMPTS, cause)
            return
        granted = [key for key in candidates if option.policy_grants(held[key], surely=True)]
        doubts = {key: doubt for key in granted if (doubt := self._why_it_may_stay(key))}
        exposed = [key for key in granted if key not in doubts]
        if self._is_entitled(option, candidates, exposed):
            details = f"{self._key} could take {option.usage} from {exposed}"
            raise BrokenPromise(4, "a Workload that is entitled to preempt is left waiting", details)
        cause = next(iter(doubts.values()), None)
        if not cause and self._some_order_works(option, exposed):
            cause = scheduler_limit("as in Kueue, victims are taken in one order, which may be a dead end")
        coverage.count(Check.WORKLOAD_PREEMPTS, cause)

    def _why_entitlement_is_unknown(self, candidates: list[str]) -> str | None:
        if len(candidates) > _MOST_CANDIDATES:
            return f"more than {_MOST_CANDIDATES} candidates"
        if self._loops.may_forbid_borrowing(self._trees, self._key):
            return scheduler_limit("the loop guard may keep the Workload from preempting in order to borrow")
        return self._holders.why_held_back(self._key, self._queue)

    def _is_entitled(self, option: Charge, candidates: list[str], exposed: list[str]) -> bool:
        """Whether taking victims one by one leads to a fit, in whichever order they are taken.

        Like Kueue, the scheduler takes victims in one order and does not go back. So the Workload
        counts as entitled only if there is no dead end: no set of candidates whose removal frees too little, and
        leaves none of the exposed ones that may surely be taken next.
        """
        held = self._trees.held
        seen: set[frozenset[str]] = set()
        stack = [frozenset[str]()]
        while stack:
            left = less(held, gone := stack.pop())
            if gone not in seen and option.lacking(left | {self._key: option}):
                if not any(self._may_take(option, key, left) for key in exposed if key in left):
                    return False
                stack += (gone | {key} for key in candidates if key in left)
            seen.add(gone)
        return True

    def _some_order_works(self, option: Charge, exposed: list[str]) -> bool:
        seen: set[frozenset[str]] = set()
        stack = [frozenset[str]()]
        while stack:
            left = less(self._trees.held, gone := stack.pop())
            if not option.lacking(left | {self._key: option}):
                return True
            if gone not in seen:
                seen.add(gone)
                stack += (gone | {key} for key in exposed if key in left and self._may_take(option, key, left))
        return False

    def _may_take(self, option: Charge, key: str, left: Charges) -> bool:
        """Whether Kueue's rules surely let the Workload take this victim next, when only `left` still hold quota."""
        queue, victim, strategies = self._queue, left[key], self._moment.policy.fair_strategies
        at_first = self._trees.held | {self._key: option}
        contested = option.lacking(at_first)
        reclaims_fairly = strategies and dig(queue.spec, "preemption").get("reclaimWithinCohort", "Never") != "Never"
        if victim.queue is queue:
            return bool(reclaims_fairly) or not queue.borrows(option.usage, {self._key: option})
        if not all(node.borrows(contested, left) for node in victim.queue.branch(queue)):
            return False
        if not queue.borrows(option.usage, at_first):
            return True
        if strategies and any(not node.borrows(contested, at_first) for node in queue.branch(victim.queue)):
            return True
        return any(strategy_allows(strategy, queue, at_first, key, left) for strategy in strategies[:1])

    def _why_it_may_stay(self, key: str) -> str | None:
        if self._loops.may_protect(self._trees, key, self._key):
            return scheduler_limit("the loop guard may protect a victim")
        return why_it_may_be_protected(self._moment, key)


def _holds_quota_from(queue: QuotaNode, other: QuotaNode) -> bool:
    """Whether a waiting Workload of one queue may keep another from borrowing what it could not take back."""
    reclaims = dig(queue.spec, "preemption").get("reclaimWithinCohort") == "Any"
    return queue is not other and queue.root is other.root and queue.is_strict and not reclaims


def why_it_may_be_protected(moment: Moment, key: str) -> str | None:
    """Why a veto may keep a Workload from being evicted, alone or after others."""
    world = moment.world
    job = world.workloads.get(key) or world.workload(key)
    templates = [pod_set["template"] for pod_set in job.group["spec"]["podSets"]]
    foreign = [Pod.from_template(template, key, {}) for template in templates if not job.pods]
    pods = job.among(world.placements) or foreign
    if moment.vetoes.certain(job, pods, "Preempted", world.placements):
        return "a veto protects a Workload"
    if world.listed(kinds.DISRUPTION_BUDGET) and moment.policy.may_vote("pdb", "Preempted"):
        return "a PodDisruptionBudget may protect a victim"
    return moment.vetoes.possible(job, pods, "Preempted", world.placements)


def check_has_reason(key: str, conditions: Iterable[Json]) -> None:
    if not any(each["type"] == "QuotaReserved" and each["reason"] and each["message"] for each in conditions):
        raise BrokenPromise(9, "a Workload waits without a reason", key)
