"""Shares out one resource by weight."""

import math
from collections.abc import Sequence


def divide(total: int, weights: Sequence[float], ceilings: Sequence[int], floors: Sequence[int]) -> list[int]:
    """Each queue's part of `total`: no more than its ceiling, unless its floor is higher.

    What a queue cannot use is offered to the others, round after round.
    """
    most = list(map(max, ceilings, floors))
    if sum(most) <= total:
        return most
    if total <= 0:
        return list(floors)
    amounts = [0.0] * len(weights)
    unsatisfied = list(range(len(weights)))
    while unsatisfied and (left := total - sum(amounts)) > 1e-12 * total:
        weight = sum([weights[queue] for queue in unsatisfied])
        for queue in unsatisfied:
            amounts[queue] = max(min(amounts[queue] + left * weights[queue] / weight, ceilings[queue]), floors[queue])
        offered, unsatisfied = unsatisfied, [queue for queue in unsatisfied if amounts[queue] < ceilings[queue]]
        if unsatisfied == offered:
            break
    return [math.floor(amount + 1e-6) for amount in amounts]
