"""Past usage that fades with a half-life, for admission fair sharing and for plugins."""

from collections.abc import Mapping


def faded(past: Mapping[str, float], held: Mapping[str, float], seconds: float, half_life: float) -> dict[str, float]:
    """Past usage by resource, after `held` was in use for `seconds` more.

    It is an average in which each `half_life` halves the weight of all that came before, so it tends towards `held`.
    """
    part = 1 - 0.5 ** (seconds / half_life) if half_life else 0.0
    usage = {resource: amount * (1 - part) for resource, amount in past.items()}
    for resource, amount in held.items():
        usage[resource] = usage.get(resource, 0) + amount * part
    return usage
