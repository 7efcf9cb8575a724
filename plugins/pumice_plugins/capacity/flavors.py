"""Chooses a Workload's flavors as Kueue does: pod sets in order, no backtracking, one flavor per resource group."""

from functools import partial

from msgspec import Struct

from pumice.api.kueue import Allotment, Attempt, Demand, Proposal, QuotaQueue, Rules
from pumice_plugins.capacity.flavor_options import FlavorOption, PairRequest, PodSetGroup, flavor_options
from pumice_plugins.capacity.pooling import available, lender
from pumice_plugins.capacity.shortfalls import MISMATCH, TOO_LARGE, WAITING, Shortfall, reason_for

NO_FIT, NO_VICTIMS, PREEMPT, RECLAIM, FIT = range(5)
"""Modes: how a flavor could serve a request, from the worst to the best.

NO_FIT: not at all. NO_VICTIMS: only by evicting, and no victims suffice. PREEMPT: by evicting in the Workload's own
queue. RECLAIM: by evicting in other queues only. FIT: as things are.
"""


class _Fit(Struct):
    """How well one flavor can serve the resources requested from one resource group, given the quota in use."""

    option: FlavorOption
    mode: int
    """The mode of the resource that the flavor serves worst."""
    height: int
    """How far up the tree that resource borrows; 0 if it does not."""
    max_height: int
    """How far up the tree any of the resources borrows."""
    contested: tuple[str, ...]
    """The pairs that only evictions can provide."""


class FlavorAssigner:
    """Makes the proposal for one attempt to admit one Workload. It changes no quota."""

    def __init__(self, attempt: Attempt, rules: Rules) -> None:
        self.attempt = attempt
        self.rules = rules
        self.queue = attempt.queue
        self.policy = attempt.queue.policy
        self.usage: dict[str, int] = {}
        self.shortfalls: list[Shortfall] = []
        self.cursor: dict[tuple[str, int], int] = {}
        """Where the next attempt resumes if the flavors chosen now lead to no admission."""

    def propose(self) -> Proposal:
        attempt = self.attempt
        proposal = Proposal(attempt.job, attempt.workload, self.queue, self.usage, ())
        allotments: list[Allotment] = []
        for group in flavor_options(self.queue, attempt.pod_sets):
            self.shortfalls = []
            chosen = self._choose(group, proposal)
            if self.shortfalls and (chosen is None or proposal.reason is None):
                proposal.reason = reason_for(self.queue.name, group.name, tuple(self.shortfalls), chosen is None)
            if chosen is None:
                return proposal
            allotments += group.allotments(chosen)
            if self.cursor:
                proposal.cursor = tuple(self.cursor.items())
        if len(allotments) > 1:
            names = [pod_set.name for pod_set in attempt.pod_sets]
            allotments.sort(key=lambda allotment: names.index(allotment.name))
        proposal.allotments = tuple(allotments)
        return proposal

    def _choose(self, group: PodSetGroup, proposal: Proposal) -> tuple[str, ...] | None:
        """A flavor for each resource group that the pod sets need, added to the proposal; None if one has no flavor."""
        if group.uncovered and not self.rules.ignore_undeclared:
            self.shortfalls = [Shortfall(MISMATCH, f"resource {group.uncovered[0]} unavailable in ClusterQueue")]
            return None
        chosen: tuple[str, ...] = ()
        for index, options in group.options.items():
            earlier, self.shortfalls = self.shortfalls, []
            if (fit := self._best_fit((group.name, index), options)) is None:
                return None
            self.shortfalls = earlier if fit.mode == FIT else earlier + self.shortfalls
            chosen += (fit.option.flavor,)
            for key, amount, _ in fit.option.requests:
                self.usage[key] = self.usage.get(key, 0) + amount
            if fit.max_height > proposal.height:
                proposal.height = fit.max_height
            if fit.contested:
                proposal.contested = tuple(dict.fromkeys(proposal.contested + fit.contested))
        return chosen

    def _best_fit(self, cursor_key: tuple[str, int], options: list[FlavorOption]) -> _Fit | None:
        """The first flavor from the cursor on that is good enough, or else the best of them."""
        best, cursor, excluded = None, self.attempt.cursor, self.attempt.excluded
        for index in range(dict(cursor).get(cursor_key, 0) if cursor else 0, len(options)):
            if excluded and (cursor_key[0], options[index].flavor) in excluded:
                continue
            if (fit := self._fit(options[index])) is None:
                continue
            is_last = index + 1 == len(options)
            if (is_last and best is None) or self._is_good_enough(fit):
                if not is_last:
                    self.cursor[cursor_key] = index + 1
                return fit
            if best is None or self._rank(fit.mode, fit.height) > self._rank(best.mode, best.height):
                best = fit
        return best

    def _is_good_enough(self, fit: _Fit) -> bool:
        """Whether the queue's `flavorFungibility` says to take this flavor without trying the next."""
        if fit.mode == NO_VICTIMS or (fit.mode != FIT and self.policy.next_flavor_if_preempting):
            return False
        return not (fit.height and self.policy.next_flavor_if_borrowing)

    def _rank(self, mode: int, height: int) -> tuple[bool, int, int]:
        """A key by which the better fit is greater."""
        can_start = mode > NO_VICTIMS
        return (can_start, -height, mode) if self.policy.prefers_preemption else (can_start, mode, -height)

    def _fit(self, option: FlavorOption) -> _Fit | None:
        if option.mismatch:
            self.shortfalls.append(Shortfall(MISMATCH, option.mismatch))
            return None
        worst, max_height, possible = None, 0, True
        contested: tuple[str, ...] = ()
        for request in option.requests:
            mode, height = grade = self._mode_and_height(request, possible)
            possible = possible and mode != NO_FIT
            if worst is None or self._rank(*grade) < self._rank(*worst):
                worst = grade
            if height > max_height:
                max_height = height
            if mode != FIT:
                contested += (request.key,)
        return _Fit(option, *worst, max_height, contested) if possible and worst else None

    def _mode_and_height(self, request: PairRequest, worth_a_search: bool) -> tuple[int, int]:
        """How the queue could get one pair, and how far up the tree it would borrow. Notes a shortfall if any."""
        queue, key = self.queue, request.key
        wanted = self.usage.get(key, 0) + request.amount
        if wanted > request.most:
            self.shortfalls.append(Shortfall(TOO_LARGE, key, wanted, request.most))
            return NO_FIT, 0
        room, source = available(queue, key), lender(queue, key, wanted)
        if wanted <= room or not wanted:
            return FIT, source.height
        self.shortfalls.append(Shortfall(WAITING, key, wanted, max(0, room)))
        shares_fairly = self.rules.strategies and self.policy.within_cohort != "Never"
        may_evict = wanted <= queue.deserved[key] or source.parent or self.policy.preempts_to_borrow or shares_fairly
        if not (may_evict and worth_a_search):
            return NO_FIT, source.height
        demand = Demand(self.attempt.job, self.attempt.workload, queue, {key: wanted}, (key,))
        victims, height = self.attempt.what_if(demand, partial(_height, queue, key, wanted))
        if not victims:
            return NO_VICTIMS, height
        return PREEMPT if any(victim.queue is self.queue for victim in victims) else RECLAIM, height


def _height(queue: QuotaQueue, key: str, amount: int) -> int:
    return lender(queue, key, amount).height
