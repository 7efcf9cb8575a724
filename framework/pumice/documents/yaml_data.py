"""YAML as Kubernetes reads it: keys and timestamps are strings, and a key may not come twice.

Values are built from libyaml's events. PyYAML's own loader is several times slower, keeps the last of two equal
keys, and recurses in C without a limit.
"""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import yaml
from yaml import AliasEvent, CollectionEndEvent, CollectionStartEvent, MappingStartEvent, ScalarEvent

from pumice.errors import InputError

MAX_DEPTH = 100
MAX_ALIASED = 5_000_000
"""How many values a file's aliases may stand for, all told."""

_TYPED_TAGS = frozenset(f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float"))


def too_deep(place: str) -> InputError:
    return InputError(f"{place}: this is nested deeper than the limit of {MAX_DEPTH} levels")


def read_yaml(text: str, source: str) -> list[Any]:
    """The value of each document."""
    try:
        return _Builder(text, source).documents()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, source) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise InputError(f"{source}:{line}: there is a control character here; remove it") from None


def _syntax_error(error: yaml.MarkedYAMLError, text: str, source: str) -> InputError:
    number = error.problem_mark.line if error.problem_mark else 0
    if "nesting depth" in str(error.problem):  # libyaml reads ahead, so it may meet its own limit first
        return too_deep(f"{source}:{number + 1}")
    line = "".join(text.split("\n", number + 1)[number : number + 1])
    if "\t" in line[: len(line) - len(line.lstrip(" \t-"))]:
        return InputError(f"{source}:{number + 1}: this line is indented with a tab; use spaces")
    if line.startswith("```"):
        return InputError(f"{source}:{number + 1}: this is a Markdown code fence; remove it")
    if (found := text.find("\xa0")) >= 0 and (before := text.count("\n", 0, found)) <= number:
        return InputError(f"{source}:{before + 1}: this line has a no-break space; use a plain one")
    began = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
    return InputError(f"{source}:{number + 1}: {error.problem}{began}; check the indentation, quotes and brackets")


class _Builder:
    """Builds the values of one YAML text from libyaml's events, within the limits on depth and aliases."""

    def __init__(self, text: str, source: str) -> None:
        self._loader: Any = yaml.CSafeLoader(text)
        self._next = self._loader.get_event
        self._source = source
        self._plain: dict[str, Any] = {}
        self._keys: dict[str, str] = {}
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        """The value, size and height of each anchor."""
        self._size = self._aliased = self._deepest = 0

    def documents(self) -> list[Any]:
        values = []
        while event := self._next():
            if type(event) is yaml.DocumentStartEvent:
                values.append(self._value(self._next(), 0))
        return values

    def _place(self, event: Any) -> str:
        return f"{self._source}:{event.start_mark.line + 1}"

    def _value(self, event: Any, depth: int) -> Any:
        if type(event) is AliasEvent:
            return self._alias(event, depth)
        if event.anchor is None:
            return self._build(event, depth)
        size, deepest, self._deepest = self._size, self._deepest, depth
        value = self._build(event, depth)
        self._anchors[event.anchor] = value, self._size - size, self._deepest - depth
        self._deepest = max(deepest, self._deepest)
        return value

    def _build(self, event: Any, depth: int) -> Any:
        self._size += 1
        if type(event) is ScalarEvent:
            return self._scalar(event.value) if event.implicit[0] or event.tag in _TYPED_TAGS else event.value
        self._reach(depth + 1, event)
        if type(event) is MappingStartEvent:
            return self._mapping(depth + 1)
        items = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.append(self._value(event, depth + 1))
        return items

    def _reach(self, depth: int, event: Any) -> None:
        if depth > self._deepest:
            if depth > MAX_DEPTH:
                raise too_deep(self._place(event))
            self._deepest = depth

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise InputError(f"{self._place(event)}: *{event.anchor} needs a complete &{event.anchor} before it")
        value, size, height = self._anchors[event.anchor]
        self._reach(depth + height, event)
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIASED:
            raise InputError(f"{self._place(event)}: aliases expand to more than the limit of {MAX_ALIASED:,} values")
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._key(event, depth)
            value = self._value(self._next(), depth)
            if key == "<<":
                for part in value if isinstance(value, list) else [value]:
                    if not isinstance(part, dict):
                        raise InputError(f"{self._place(event)}: '<<' merges only mappings")
                    merged = part | merged
            elif key in mapping:
                raise InputError(f"{self._place(event)}: duplicate key {key[:60]!r}; keep only one")
            else:
                mapping[key] = value
        return merged | mapping if merged else mapping

    def _key(self, event: Any, depth: int) -> str:
        if type(event) is ScalarEvent and event.anchor is None:
            return self._keys.setdefault(event.value, event.value)
        key = self._value(event, depth)
        if isinstance(key, dict | list):
            raise InputError(f"{self._place(event)}: a key must be plain text; is this a template, not yet filled in?")
        return str(key)

    def _scalar(self, text: str) -> Any:
        if text not in self._plain:
            value = text
            tag = self._loader.resolve(yaml.ScalarNode, text, (True, False))
            # Go reads 12:30 as text, and JSON has no infinity.
            if tag in _TYPED_TAGS and ":" not in text and len(text) < 64:
                with contextlib.suppress(ValueError):
                    value = self._loader.yaml_constructors[tag](self._loader, yaml.ScalarNode(tag, text))
            self._plain[text] = text if isinstance(value, float) and not math.isfinite(value) else value
        return self._plain[text]


def line_of(text: str, document: int, path: Sequence[str | int]) -> int:
    """The line of the value at `path`, or of as much of the path as is spelt out."""
    loader: Any = yaml.CSafeLoader(text)
    line = 0
    with contextlib.suppress(yaml.YAMLError):  # a few JSON texts are not YAML
        while document >= 0 and (event := loader.get_event()):
            document -= type(event) is yaml.DocumentStartEvent
        event = loader.get_event()
        line = event.start_mark.line if event else 0
        for step in path:
            if not isinstance(event, CollectionStartEvent) or not (found := _find(loader, event, step)):
                break
            line, event = found
    return line + 1


def _find(loader: Any, collection: CollectionStartEvent, step: str | int) -> tuple[int, Any] | None:
    """Read on to an item of the collection; return its line and the first event of its value."""
    index = 0
    while not isinstance(first := loader.get_event(), CollectionEndEvent):
        keyed = type(collection) is MappingStartEvent
        event = loader.get_event() if keyed else first
        if step == (getattr(first, "value", None) if keyed else index):
            return first.start_mark.line, event
        depth = int(isinstance(event, CollectionStartEvent))
        while depth:
            event = loader.get_event()
            depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        index += 1
    return None
