"""Quantities, durations and timestamps as Kubernetes spells them."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from fractions import Fraction
from functools import lru_cache

from pumice.errors import InputError
from pumice.model.resources import IN_THOUSANDTHS

MAX_AMOUNT = 2**63 - 1

_LONGEST_DURATION = MAX_AMOUNT / 1e9
"""In seconds. Go counts nanoseconds in 64 bits, which last for 292 years."""
_FIRST_TIME, _LAST_TIME = -62_135_596_800, 253_402_300_799
"""The years 1 to 9999, which are all that a timestamp can spell."""

_LARGEST_EXPONENT = 200
"""Any number beyond that is capped or rounded up anyway, and would take long to work out."""

_NUMBER = r"(?:[0-9]{1,100}(?:\.[0-9]{0,100})?|\.[0-9]{1,100})"
_QUANTITY = re.compile(rf"([+-]?{_NUMBER})(?:[eE]([+-]?[0-9]{{1,18}})|([KMGTPE]i|[numkMGTPE]))?")
_SCALES = {
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
    **{letter: Fraction(1000) ** power for power, letter in enumerate("num kMGTPE", -3)},
}
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_DURATION_PART = re.compile(rf"({_NUMBER})({'|'.join(_SECONDS)})")


def parse_quantity(value: object) -> Fraction:
    """A quantity such as "500m" or "4Gi", exactly."""
    match = _QUANTITY.fullmatch(str(value).strip())
    if not match:
        raise InputError(f"{str(value)[:60]!r} is not a quantity; write it like 2, 500m or 4Gi")
    number, exponent, suffix = match.groups()
    power = min(max(int(exponent or 0), -_LARGEST_EXPONENT), _LARGEST_EXPONENT)
    return Fraction(number) * Fraction(10) ** power * _SCALES[suffix or " "]


@lru_cache(maxsize=4096)
def _amount(is_cpu: bool, text: str) -> int:
    exact = parse_quantity(text)
    if exact < 0:
        raise InputError(f"{text!r} is negative")
    return min(math.ceil(exact * 1000 if is_cpu else exact), MAX_AMOUNT)


def parse_amount(resource: str, value: object) -> int:
    """A quantity in the model's units, rounded up and capped as Kubernetes does."""
    return _amount(resource in IN_THOUSANDTHS, str(value))


def parse_resources(values: Mapping[str, object] | None, place: str = "") -> dict[str, int]:
    """A map of quantities, such as `{"cpu": "500m"}`, in the model's units.

    `place` is the map's path in its object, for the InputError that a bad quantity raises.
    """
    amounts = {}
    for name, value in (values or {}).items():
        try:
            amounts[name] = _amount(name in IN_THOUSANDTHS, str(value))
        except InputError as error:
            raise InputError(f"{place}{'.' if place else ''}{name}: {error}") from None
    return amounts


def parse_duration(value: object) -> float:
    """A Go duration such as "1h30m", in seconds."""
    text = str(value).strip()
    digits = text[1:] if text.startswith(("+", "-")) else text
    if digits == "0":
        return 0.0
    if not digits or len(digits) > 200 or _DURATION_PART.sub("", digits):
        raise InputError(f"{text[:60]!r} is not a duration; write it like 90s, 10m or 1h30m")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(digits))
    if seconds > _LONGEST_DURATION:
        raise InputError(f"{text[:60]!r} is longer than the limit of 292 years")
    return -seconds if text.startswith("-") else seconds


def format_duration(seconds: float) -> str:
    """Seconds as a Go duration such as "1h30m", to the nearest second."""
    minutes, rest = divmod(round(seconds), 60)
    parts = zip((*divmod(minutes, 60), rest), "hms", strict=True)
    return "".join(f"{count}{unit}" for count, unit in parts if count) or "0s"


@lru_cache(maxsize=1024)
def parse_time(text: str | None) -> float:
    """An RFC 3339 timestamp in seconds since 1970; 0 if it is absent."""
    try:
        moment = datetime.fromisoformat(text or "1970-01-01")
    except ValueError:
        raise InputError(f"{str(text)[:60]!r} is not a time; write it like 2026-01-31T12:00:00Z") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


@lru_cache(maxsize=16)
def format_time(seconds: float) -> str:
    """An RFC 3339 timestamp; for a time outside the calendar, its first or last second."""
    return (
        datetime.fromtimestamp(int(min(max(seconds, _FIRST_TIME), _LAST_TIME)), UTC).isoformat().replace("+00:00", "Z")
    )
