"""Why flavors could not serve a Workload, in the words that Kueue uses."""

from functools import lru_cache

from msgspec import Struct

from pumice.api import Reason, quantity
from pumice.api.kueue import unpair

WAITING, TOO_LARGE, MISMATCH = _CODES = "WaitingForQuota", "ExceedsMaxQuota", "NoMatchingFlavor"
"""The codes of a refusal, from the nearest miss to the farthest."""


class Shortfall(Struct, frozen=True, gc=False):
    """One thing that a flavor lacks."""

    code: str
    subject: str
    """The pair that is short. For MISMATCH, the whole message."""
    wanted: int = 0
    available: int = 0
    """For WAITING, the unused quota. For TOO_LARGE, the most that the queue could ever have."""


@lru_cache(maxsize=4096)
def reason_for(queue: str, pod_set: str, shortfalls: tuple[Shortfall, ...], no_flavor: bool) -> Reason:
    """One refusal that lists all shortfalls. If no flavor was chosen, its code is that of the nearest miss."""
    texts, numbers, codes = [], dict[str, int](), dict[str, str]()
    for shortfall in shortfalls:
        code, key, wanted, there = shortfall.code, shortfall.subject, shortfall.wanted, shortfall.available
        flavor, resource = (key, "") if code == MISMATCH else unpair(key)
        codes[flavor] = max(code, codes.get(flavor, code), key=_CODES.index)
        if code == WAITING:
            more = quantity(resource, wanted - there)
            texts.append(f"insufficient unused quota for {resource} in flavor {flavor}, {more} more needed")
            numbers |= {f"{key} requested": wanted, f"{key} available": there}
        elif code == TOO_LARGE:
            amounts = f"request ({quantity(resource, wanted)}) > maximum capacity ({quantity(resource, there)})"
            texts.append(f"insufficient quota for {resource} in flavor {flavor}, {amounts}")
            numbers |= {f"{key} requested": wanted, f"{key} maximum": there}
        else:
            texts.append(key)
    nearest = min(codes.values(), key=_CODES.index) if no_flavor else WAITING
    pairs = tuple(shortfall.subject for shortfall in shortfalls if shortfall.code != MISMATCH)
    mismatches = tuple(shortfall.subject for shortfall in shortfalls if shortfall.code == MISMATCH)
    message = f"couldn't assign flavors to pod set {pod_set}: {', '.join(texts)}"
    return Reason(message, nearest, "capacity", numbers, queue, pairs, permanent=nearest != WAITING, details=mismatches)
