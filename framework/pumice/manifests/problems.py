"""All that is wrong with an object, not only the first thing. A problem is a field's path, a colon and a message."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import ParamSpec

from pumice.errors import InputError

_P = ParamSpec("_P")
_MOST_SHOWN = 10
_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DOMAIN = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*"
_LONGEST_NAME = 253


class InvalidObjectError(InputError):
    """An object fails one check or several."""

    def __init__(self, problems: Sequence[str]) -> None:
        more = f"; and {len(problems) - _MOST_SHOWN} more" if len(problems) > _MOST_SHOWN else ""
        super().__init__("; ".join(problems[:_MOST_SHOWN]) + more)
        self.problems = problems


def raise_any(problems: Iterable[str]) -> None:
    if found := list(dict.fromkeys(problems)):
        raise InvalidObjectError(found)


def problems_of(check: Callable[_P, object], *args: _P.args, **kwargs: _P.kwargs) -> Sequence[str]:
    """What a function that raises InputError finds wrong; empty if it returns."""
    try:
        check(*args, **kwargs)
    except InputError as error:
        return error.problems if isinstance(error, InvalidObjectError) else (str(error),)
    return ()


def require(holds: object, place: str, problem: str) -> Sequence[str]:
    return () if holds else (f"{place}: {problem}",)


def repeated(values: Iterable[object], place: str, what: str) -> list[str]:
    counts = Counter(values).items()
    return [f"{place}: {what} {value!r} appears {count} times; keep one" for value, count in counts if count > 1]


def label_path(key: str) -> str:
    return f"metadata.labels[{key}]"


def annotation_path(key: str) -> str:
    return f"metadata.annotations[{key}]"


def require_name(text: str, place: str) -> Sequence[str]:
    """Checks text that is to be the name of an object."""
    valid = len(text) <= _LONGEST_NAME and re.fullmatch(_DOMAIN, text)
    return require(valid, place, f"{text[:80]!r} is not a name; use only lower-case letters, digits, '-' and '.'")


def require_key(text: str, place: str) -> Sequence[str]:
    """Checks the key of a label or a taint, or the name of a resource."""
    valid = len(text.rpartition("/")[0]) <= _LONGEST_NAME and re.fullmatch(f"(?:{_DOMAIN}/)?{_WORD}", text)
    return require(valid, place, f"{text[:80]!r} is not a key; write it like pool or example.com/pool")


def require_value(text: str, place: str) -> Sequence[str]:
    """Checks the value of a label or a taint."""
    fix = "use up to 63 letters, digits, '-', '_' and '.'"
    return require(not text or re.fullmatch(_WORD, text), place, f"{text[:80]!r} is not a label's value; {fix}")


def require_labels(labels: Mapping[str, str] | None, place: str) -> Iterator[str]:
    for key, value in (labels or {}).items():
        yield from require_key(key, place)
        yield from require_value(value, f"{place}[{key[:80]}]")
