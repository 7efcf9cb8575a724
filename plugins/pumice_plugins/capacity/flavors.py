"""Flavors for a Workload: pod sets in order and without backtracking, one flavor for each resource group."""

from functools import lru_cache
from typing import NamedTuple

from pumice.api import Reason, quantity
from pumice.api.kueue import Allotment, Attempt, Demand, Proposal, Rules, unpair
from pumice_plugins.capacity.menus import Course, Item, Option, menu
from pumice_plugins.capacity.pooling import available, lender

NO_FIT, NO_VICTIMS, PREEMPT, RECLAIM, FIT = range(5)
_WAITING, _TOO_LARGE, _MISMATCH = _CODES = "WaitingForQuota", "ExceedsMaxQuota", "NoMatchingFlavor"

_Shortfall = tuple[str, str, int, int]
"""A code, a pair, what is wanted and what there is. A mismatch has its message in place of the pair."""


class _Offer(NamedTuple):
    """What one flavor has for the resources of one group."""

    option: Option
    mode: int
    height: int
    """With `mode`, that of the worst resource."""
    highest: int
    contested: tuple[str, ...]


class Assigner:
    def __init__(self, attempt: Attempt, rules: Rules) -> None:
        self.attempt = attempt
        self.rules = rules
        self.queue = attempt.queue
        self.policy = attempt.queue.policy
        self.usage: dict[str, int] = {}
        self.shortfalls: list[_Shortfall] = []
        self.cursor: dict[tuple[str, int], int] = {}

    def propose(self) -> Proposal:
        attempt = self.attempt
        proposal = Proposal(attempt.job, attempt.workload, self.queue, self.usage, ())
        allotments: list[Allotment] = []
        for course in menu(self.queue, attempt.pod_sets):
            self.shortfalls = []
            chosen = self._choose(course, proposal)
            if self.shortfalls and (chosen is None or proposal.reason is None):
                proposal.reason = _reason(self.queue.name, course.name, tuple(self.shortfalls), chosen is None)
            if chosen is None:
                return proposal
            allotments += course.allotments(chosen)
            proposal.cursor = tuple(self.cursor.items())
        if len(allotments) > 1:
            names = [pod_set.name for pod_set in attempt.pod_sets]
            allotments.sort(key=lambda allotment: names.index(allotment.name))
        proposal.allotments = tuple(allotments)
        return proposal

    def _choose(self, course: Course, proposal: Proposal) -> tuple[str, ...] | None:
        if course.uncovered and not self.rules.ignore_undeclared:
            self.shortfalls = [(_MISMATCH, f"resource {course.uncovered[0]} unavailable in ClusterQueue", 0, 0)]
            return None
        chosen: tuple[str, ...] = ()
        for group, options in course.groups.items():
            earlier, self.shortfalls = self.shortfalls, []
            if (offer := self._scan((course.name, group), options)) is None:
                return None
            self.shortfalls = earlier if offer.mode == FIT else earlier + self.shortfalls
            chosen += (offer.option.flavor,)
            for key, amount, _ in offer.option.items:
                self.usage[key] = self.usage.get(key, 0) + amount
            proposal.height = max(proposal.height, offer.highest)
            if offer.contested:
                proposal.contested = tuple(dict.fromkeys(proposal.contested + offer.contested))
        return chosen

    def _scan(self, spot: tuple[str, int], options: list[Option]) -> _Offer | None:
        best, cursor = None, self.attempt.cursor
        for index in range(dict(cursor).get(spot, 0) if cursor else 0, len(options)):
            if (offer := self._offer(options[index])) is None:
                continue
            if self._settles_for(offer):
                if index + 1 < len(options):
                    self.cursor[spot] = index + 1
                return offer
            if best is None or self._rank(offer.mode, offer.height) > self._rank(best.mode, best.height):
                best = offer
        return best

    def _settles_for(self, offer: _Offer) -> bool:
        if offer.mode == NO_VICTIMS or (offer.mode != FIT and self.policy.next_flavor_if_preempting):
            return False
        return not (offer.height and self.policy.next_flavor_if_borrowing)

    def _rank(self, mode: int, height: int) -> tuple[bool, int, int]:
        hopeful = mode > NO_VICTIMS
        return (hopeful, -height, mode) if self.policy.prefers_preemption else (hopeful, mode, -height)

    def _offer(self, option: Option) -> _Offer | None:
        if option.mismatch:
            self.shortfalls.append((_MISMATCH, option.mismatch, 0, 0))
            return None
        worst, highest, possible = None, 0, True
        contested: tuple[str, ...] = ()
        for item in option.items:
            mode, height = grade = self._grade(item, possible)
            possible = possible and mode != NO_FIT
            if worst is None or self._rank(*grade) < self._rank(*worst):
                worst = grade
            highest = max(highest, height)
            if mode != FIT:
                contested += (item.key,)
        return _Offer(option, worst[0], worst[1], highest, contested) if possible and worst else None

    def _grade(self, item: Item, worth_a_search: bool) -> tuple[int, int]:
        queue, key = self.queue, item.key
        wanted = self.usage.get(key, 0) + item.amount
        if wanted > item.most:
            self.shortfalls.append((_TOO_LARGE, key, wanted, item.most))
            return NO_FIT, 0
        room, source = max(0, available(queue, key)), lender(queue, key, wanted)
        if wanted <= room:
            return FIT, source.height
        self.shortfalls.append((_WAITING, key, wanted, room))
        fairly = self.rules.strategies and self.policy.within_cohort != "Never"
        may_evict = wanted <= queue.deserved[key] or source.parent or self.policy.preempts_to_borrow or fairly
        if not (may_evict and worth_a_search):
            return NO_FIT, source.height
        demand = Demand(self.attempt.job, self.attempt.workload, queue, {key: wanted}, (key,))
        victims, height = self.attempt.what_if(demand, lambda: lender(queue, key, wanted).height)
        if not victims:
            return NO_VICTIMS, height
        return PREEMPT if any(victim.queue is queue for victim in victims) else RECLAIM, height


@lru_cache(maxsize=4096)
def _reason(queue: str, pod_set: str, shortfalls: tuple[_Shortfall, ...], no_flavor: bool) -> Reason:
    """Its code is that of the flavor that came nearest."""
    texts, numbers, codes = [], dict[str, int](), dict[str, str]()
    for code, key, wanted, there in shortfalls:
        flavor, resource = (key, "") if code == _MISMATCH else unpair(key)
        codes[flavor] = max(code, codes.get(flavor, code), key=_CODES.index)
        if code == _WAITING:
            more = quantity(resource, wanted - there)
            texts.append(f"insufficient unused quota for {resource} in flavor {flavor}, {more} more needed")
            numbers |= {f"{key} requested": wanted, f"{key} available": there}
        elif code == _TOO_LARGE:
            amounts = f"request ({quantity(resource, wanted)}) > maximum capacity ({quantity(resource, there)})"
            texts.append(f"insufficient quota for {resource} in flavor {flavor}, {amounts}")
            numbers |= {f"{key} requested": wanted, f"{key} maximum": there}
        else:
            texts.append(key)
    nearest = min(codes.values(), key=_CODES.index) if no_flavor else _WAITING
    pairs = tuple(key for code, key, _, _ in shortfalls if code != _MISMATCH)
    message = f"couldn't assign flavors to pod set {pod_set}: {', '.join(texts)}"
    return Reason(message, nearest, "capacity", numbers, queue, pairs, permanent=nearest != _WAITING)
