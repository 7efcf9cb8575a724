"""The fields of the kinds that Pumice reads, and the check of a value against them.

schema.json is made by tests/simulator/make_schema.py, because the Kubernetes client takes seconds to import. It
names types, and each "apiVersion kind". A type is the name of another, the name of a scalar, choices such as
"A|B", `[type]` for a list, or a dict of fields in which "*" stands for all others.
"""

import difflib
import json
import operator
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import msgspec

from pumice.errors import InputError, did_you_mean
from pumice.model.values import parse_quantity, parse_time

FILE = Path(__file__).with_name("schema.json")
MAX_REPLICAS = 200_000

_Path = tuple[str | int, ...]
_NEAR = 0.82
_WORDS: dict[type, str] = {dict: "a mapping", list: "a list"}


class Mismatch(Exception):
    """A value that does not fit its schema. `path` leads to it from the top of its object."""

    def __init__(self, problem: str, *path: str | int) -> None:
        super().__init__(problem)
        self.path = path


@cache
def types() -> dict[str, Any]:
    table: dict[str, Any] = json.loads(FILE.read_bytes())
    return table


def likely_meant(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` is almost surely a misspelling of, if there is one."""
    lowered = {name.lower(): name for name in known if abs(len(name) - len(word)) <= 2}
    close = difflib.get_close_matches(word.lower(), lowered, n=1, cutoff=_NEAR)
    swapped = (name for low, name in lowered.items() if sorted(low) == sorted(word.lower()))
    return lowered[close[0]] if close else next(swapped, None)


def _unexpected(wanted: str, value: Any) -> Mismatch:
    return Mismatch(f"expected {wanted}, not {_WORDS.get(type(value)) or json.dumps(value, default=repr)[:60]}")


def check_string(value: Any, *path: str | int) -> Any:
    """The value, if it is a string. Raises Mismatch."""
    if not isinstance(value, str):
        hint = "" if type(value) in _WORDS else "; put it in quotes"
        raise Mismatch(f"{_unexpected('a string', value)}{hint}", *path)
    return value


def _integer(value: Any) -> Any:
    if not (type(value) is int or (type(value) is float and value.is_integer())) or abs(value) >= 2**63:
        raise _unexpected("a whole number without quotes", value)
    return int(value)


def _count(value: Any) -> Any:
    if not 0 <= (count := _integer(value)) <= MAX_REPLICAS:
        raise Mismatch(f"{count} is not between 0 and the limit of {MAX_REPLICAS:,}")
    return count


def _typed(wanted: str, *allowed: type) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if type(value) not in allowed:
            raise _unexpected(wanted, value)
        return value

    return check


@lru_cache(maxsize=4096)
def _is_negative(quantity: str) -> bool:
    return parse_quantity(quantity) < 0


def _quantity(value: Any) -> Any:
    _is_negative(str(value))
    return value


def _amount(value: Any) -> Any:
    if _is_negative(str(value)):
        raise Mismatch(f"{value} is negative")
    return value


def _time(value: Any) -> Any:
    parse_time(check_string(value))
    return value


_SCALARS: dict[str, Callable[[Any], Any]] = {
    "any": lambda value: value,
    "string": check_string,
    "integer": _integer,
    "count": _count,
    "boolean": _typed("true or false", bool),
    "number": _typed("a number", int, float),
    "portion": _typed("a whole number or a percentage", int, str),
    "quantity": _quantity,
    "amount": _amount,
    "time": _time,
}

_SAVED_SCALARS = _SCALARS | {"count": _integer, "amount": _quantity}


def _choice(value: Any, schema: str) -> Any:
    if value not in (choices := schema.split("|")):
        choices = list(dict.fromkeys(choices))
        wanted = f"one of {', '.join(filter(None, choices))}"
        raise Mismatch(f"{_unexpected(wanted, value)}{did_you_mean(str(value), choices)}")
    return value


class SchemaChecker:
    """Checks values against schemas.

    The pods of a job repeat most of their lists, so a list that was found valid is not walked again.
    """

    def __init__(self) -> None:
        self.unknown: list[Mismatch] = []
        """Fields that the server would only drop."""
        self.is_saved = False
        """The value is from a real cluster. Only its types are checked, as one odd object must not spoil a snapshot."""
        self._valid_lists: set[tuple[int, bool, bytes]] = set()

    def conform(self, value: Any, schema: Any, path: _Path = ()) -> Any:
        """The value without its nulls. Raises Mismatch."""
        while type(schema) is str:
            if (scalar := (_SAVED_SCALARS if self.is_saved else _SCALARS).get(schema)) or "|" in schema:
                try:
                    return scalar(value) if scalar else _choice(value, schema)
                except (InputError, Mismatch) as error:
                    raise Mismatch(str(error), *path) from None
            schema = types()[schema]
        if type(value) is not type(schema):
            raise Mismatch(str(_unexpected(_WORDS[type(schema)], value)), *path)
        return self._items(value, schema[0], path) if type(value) is list else self._fields(value, schema, path)

    def _items(self, value: list[Any], schema: Any, path: _Path) -> list[Any]:
        if (cache_key := (id(schema), self.is_saved, msgspec.json.encode(value))) in self._valid_lists:
            return value
        unknown_before = len(self.unknown)
        items = [self.conform(item, schema, (*path, index)) for index, item in enumerate(value)]
        if not all(map(operator.is_, items, value)):
            return items
        if len(self.unknown) == unknown_before:
            self._valid_lists.add(cache_key)
        return value

    def _fields(self, value: dict[str, Any], fields: dict[str, Any], path: _Path) -> dict[str, Any]:
        result = value
        for key, item in value.items():
            schema = fields.get(key) or self._unknown_field(key, fields, value, path)
            if schema == "string" and type(item) is str:
                continue
            checked = None if item is None else self.conform(item, schema, (*path, key))
            if checked is not item or item is None:
                result = dict(value) if result is value else result
                result[key] = checked
                if checked is None and fields.get("*") == "string":
                    result[key] = ""
                elif checked is None:
                    del result[key]
        return result

    def _unknown_field(self, key: str, fields: dict[str, Any], siblings: dict[str, Any], path: _Path) -> Any:
        if len(fields) > ("*" in fields):
            meant = _meant_field(key, tuple(fields))
            if meant and meant not in siblings:
                raise Mismatch(f"unknown field; did you mean {meant!r}?", *path, key)
            if "*" not in fields:
                self.unknown.append(Mismatch(f"unknown field, which is ignored{_hint(key, tuple(fields))}", *path, key))
        return fields.get("*", "any")


_meant_field = lru_cache(maxsize=256)(likely_meant)
_hint = lru_cache(maxsize=256)(did_you_mean)
