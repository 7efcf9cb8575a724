"""Finds devices for some claims on one node: a search with backtracking, like kube-scheduler's. It changes nothing."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

from pumice_plugins.predicates.dra.inventory import ADMIN_ACCESS, DevicePool, Inventory, Offer
from pumice_plugins.predicates.dra.objects import MOST_RESULTS, Ask, ClaimSpec

Amounts = tuple[int, ...]
Taken = Callable[[str], Iterable[Amounts]]
"""For a device's name, the `Device.amounts` of each allocation that counts against it."""

_MOST_STEPS = 20_000
"""A search that needs more gives up, as kube-scheduler's does after its timeout."""


class Pick(NamedTuple):
    """One device for one request."""

    claim: int
    """The index of the claim among those that were solved."""
    request: str
    offer: Offer
    amounts: Amounts


class Match(NamedTuple):
    """A device that passes the selectors of a request, with what the request would take of it."""

    offer: Offer
    amounts: Amounts
    is_usable: bool
    """False for a device that is tainted, or in a pool with a problem. It still keeps `All` from being served."""


class NodeDevices:
    """The devices that one node reaches. It is valid until the inventory or the node's labels change."""

    def __init__(self, inventory: Inventory, name: str, labels: Mapping[str, str]) -> None:
        self.offers = list(inventory.on(name, labels))
        self._inventory = inventory
        self._matches: dict[Ask, list[Match] | str] = {}

    def matches(self, ask: Ask) -> list[Match] | str:
        """The devices that pass a request's selectors, or how one of those has failed."""
        if ask not in self._matches:
            if len(self._matches) >= MOST_RESULTS * 4:
                self._matches.clear()
            self._matches[ask] = self._select(ask)
        return self._matches[ask]

    def problem(self, claims: Sequence[ClaimSpec]) -> str:
        """A fault that may be why the claims cannot be met here; empty if there is none."""
        for _, ask in (each for claim in claims for each in claim.asks()):
            matches = self.matches(ask)
            if (
                problem := matches
                if isinstance(matches, str)
                else next(filter(None, (m.offer.pool.problem for m in matches)), "")
            ):
                return problem
        return ""

    def _select(self, ask: Ask) -> list[Match] | str:
        device_class, matches = self._inventory.classes.get(ask.device_class_name), []
        for offer in self.offers if device_class else ():
            verdict = offer.passes((*(device_class.selectors if device_class else ()), *ask.selectors))
            if isinstance(verdict, str):
                return verdict
            if verdict and (amounts := offer.amounts_for(ask)) is not None:
                is_tolerated = offer.is_tolerated_by(ask, self._inventory.taint_rules.values())
                matches.append(Match(offer, amounts, is_tolerated and not offer.pool.problem))
        return matches


class Room:
    """What is left of the devices, once the allocations that are `taken` and those added here are served."""

    def __init__(self, taken: Taken) -> None:
        self._taken = taken
        self._uses: dict[Offer, list[Amounts]] = {}
        self._counters: dict[DevicePool, dict[tuple[str, str], int]] = {}

    def fits(self, offer: Offer, amounts: Amounts) -> bool:
        if amounts == ADMIN_ACCESS:
            return True
        uses = self._uses_of(offer)
        if uses and not (amounts and all(uses)):
            return False
        if amounts:
            used = map(sum, zip_longest(amounts, *uses, fillvalue=0))
            if any(amount > most for amount, most in zip(used, offer.capacity, strict=False)):
                return False
        if uses or not offer.counters:
            return True
        left = self._counters_of(offer.pool)
        return all(amount <= left.get(counter, 0) for counter, amount in offer.counters.items())

    def spare(self, offer: Offer) -> float:
        """The unused part of the capacity or the counters that the device shares with others; 1 if it shares none."""
        parts = [1.0]
        if offer.spec.allow_multiple_allocations:
            used = map(sum, zip_longest(*self._uses_of(offer), fillvalue=0))
            parts += [1 - amount / most for amount, most in zip(used, offer.capacity, strict=False) if most]
        for counter in offer.counters:
            if most := offer.pool.counters.get(counter):
                parts.append(self._counters_of(offer.pool)[counter] / most)
        return min(parts)

    def add(self, offer: Offer, amounts: Amounts) -> None:
        if amounts != ADMIN_ACCESS:
            self._uses_of(offer).append(amounts)
            self._counters.pop(offer.pool, None)

    def remove(self, offer: Offer, amounts: Amounts) -> None:
        if amounts != ADMIN_ACCESS:
            self._uses[offer].remove(amounts)
            self._counters.pop(offer.pool, None)

    def _uses_of(self, offer: Offer) -> list[Amounts]:
        if offer not in self._uses:
            self._uses[offer] = [amounts for amounts in self._taken(offer.name) if amounts != ADMIN_ACCESS]
        return self._uses[offer]

    def _counters_of(self, pool: DevicePool) -> dict[tuple[str, str], int]:
        if pool not in self._counters:
            left = self._counters[pool] = dict(pool.counters)
            for offer in pool.devices:
                for counter, amount in offer.counters.items() if offer.counters and self._uses_of(offer) else ():
                    left[counter] = left.get(counter, 0) - amount
        return self._counters[pool]


def allocate(
    claims: Sequence[ClaimSpec], node: NodeDevices, room: Room, order: Callable[[str, Match], Hashable] | None = None
) -> list[Pick] | None:
    """Devices for all requests of these claims, or None. `room` ends as it began.

    `order` is a sort key for a request's name and a device. Without it, devices are tried as their slices list them.
    """
    candidates: dict[tuple[str, Ask], list[Match]] = {}
    for name, ask in (each for claim in claims for each in claim.asks()):
        if isinstance(matches := node.matches(ask), str):
            return None
        candidates[name, ask] = sorted(matches, key=lambda m: order(name, m)) if order else matches  # type: ignore[arg-type,return-value]
    return _Search(claims, candidates, room).run()


class _Search:
    """Serves one request after another, and goes back where a later one cannot be served."""

    def __init__(
        self, claims: Sequence[ClaimSpec], candidates: Mapping[tuple[str, Ask], list[Match]], room: Room
    ) -> None:
        self._claims, self._candidates, self._room = claims, candidates, room
        self._requests = [(index, request) for index, claim in enumerate(claims) for request in claim.requests]
        self._picks: list[Pick] = []
        self._steps = 0
        self._likeness: dict[Offer, Hashable] = {}

    def run(self) -> list[Pick] | None:
        found = self._serve(0)
        for pick in self._picks:
            self._room.remove(pick.offer, pick.amounts)
        return self._picks if found else None

    def _serve(self, position: int) -> bool:
        """Serve the requests from this one on."""
        if position == len(self._requests):
            return True
        claim, request = self._requests[position]
        space = MOST_RESULTS - sum(pick.claim == claim for pick in self._picks)
        for name, ask in request.alternatives:
            matches = self._candidates[name, ask]
            count = len(matches) if ask.allocation_mode == "All" else ask.count
            free = [
                Pick(claim, name, offer, amounts)
                for offer, amounts, is_usable in matches
                if is_usable and self._room.fits(offer, amounts)
            ]
            if 0 < count <= space and self._choose(position, free, count):
                return True
        return False

    def _choose(self, position: int, options: list[Pick], count: int) -> bool:
        """Take so many of these options, and then serve the later requests."""
        if not count:
            return self._serve(position + 1)
        failed: set[Hashable] = set()
        for index, pick in enumerate(options[: max(len(options) - count + 1, 0)]):
            self._steps += 1
            if self._steps > _MOST_STEPS or len(self._picks) > MOST_RESULTS * 8:
                return False
            if (failed and self._likeness_of(pick.offer) in failed) or not self._is_allowed(pick):
                continue
            self._picks.append(pick)
            self._room.add(pick.offer, pick.amounts)
            if self._choose(position, options[index + 1 :], count - 1):
                return True
            self._room.remove(pick.offer, pick.amounts)
            self._picks.pop()
            failed.add(self._likeness_of(pick.offer))
        return False

    def _is_allowed(self, pick: Pick) -> bool:
        for constraint in self._claims[pick.claim].constraints:
            if constraint.covers(pick.request):
                name = constraint.match_attribute or constraint.distinct_attribute
                if (value := pick.offer.attribute(name)) is None:
                    return False
                for other in self._picks:
                    is_covered = other.claim == pick.claim and constraint.covers(other.request)
                    if is_covered and (other.offer.attribute(name) == value) != bool(constraint.match_attribute):
                        return False
        return self._room.fits(pick.offer, pick.amounts)

    def _likeness_of(self, offer: Offer) -> Hashable:
        """Free devices that are equal in this can take each other's place, so that only one of them need be tried."""
        if not self._likeness:
            serves: dict[Offer, list[object]] = {}
            for index, matches in enumerate(self._candidates.values()):
                for match in matches:
                    serves.setdefault(match.offer, []).append((index, match.is_usable))
            names = [c.match_attribute or c.distinct_attribute for claim in self._claims for c in claim.constraints]
            for each, requests in serves.items():
                is_divisible = each.counters or each.spec.allow_multiple_allocations
                self._likeness[each] = each if is_divisible else (*requests, *map(each.attribute, names))
        return self._likeness[offer]
