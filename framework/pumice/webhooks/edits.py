"""Finds the fields that an edit changes."""

from collections.abc import Iterator
from typing import Any

from pumice.errors import InputError
from pumice.model.values import parse_quantity


def frozen(old: Any, new: Any, place: str, why: str) -> Iterator[str]:
    """A problem for each field that differs. An empty field equals a missing one, as it does for clients in Go."""
    if old == new:
        return
    if isinstance(old or {}, dict) and isinstance(new or {}, dict):
        old, new = old or {}, new or {}
        for key in old | new:
            yield from frozen(old.get(key), new.get(key), f"{place}.{key}", why)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from frozen(before, after, f"{place}[{index}]", why)
    elif not (".resources." in place and _is_same_quantity(old, new)):
        yield f"{place}: {why}"


def _is_same_quantity(old: Any, new: Any) -> bool:
    try:
        return parse_quantity(old) == parse_quantity(new)
    except InputError:
        return False
