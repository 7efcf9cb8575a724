"""Text as documents."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from pumice.documents.yaml_data import MAX_DEPTH, line_of, read_yaml, too_deep

_JSON_START = re.compile(r"\s*[\[{]")
_SPACE = re.compile(r"\s*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_JOINED_MARK = re.compile("^\ufeff", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Document:
    """One YAML or JSON document, which can tell the line of each of its values."""

    value: Any
    """Dicts with string keys, lists, strings, numbers, booleans and None. Parts may be shared: do not change them."""
    source: str
    _text: str = field(default="", repr=False)
    _index: int = 0
    _lines_before: int = 0

    def place(self, *path: str | int) -> str:
        """ "file:line" of the value at this path, or of as much of the path as exists. It reads the text again."""
        return f"{self.source}:{self._lines_before + line_of(self._text, self._index, path)}"


def parse(text: str, source: str) -> list[Document]:
    """The documents of a YAML or JSON text, without the empty ones."""
    if "\ufeff" in text:
        text = _JOINED_MARK.sub("", text)  # as `cat` leaves it between two files
    if _JSON_START.match(text):
        try:
            return _read_json(text, source)
        except (json.JSONDecodeError, _LeaveToYaml):
            pass  # YAML reads its own flow style, and names the place of a fault
        except (RecursionError, _TooDeep):
            raise too_deep(source) from None
    values = read_yaml(text, source)
    return [Document(value, source, text, index) for index, value in enumerate(values) if value is not None]


class _LeaveToYaml(Exception):
    """The JSON has a fault whose place only the YAML reader can name."""


class _TooDeep(Exception):
    """The JSON is nested deeper than the limit."""


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise _LeaveToYaml
    return mapping


def _integer(digits: str) -> int | str:
    return int(digits) if len(digits) < 64 else digits


def _read_json(text: str, source: str) -> list[Document]:
    """One value or several in a row. This is many times faster than reading the same text as YAML."""
    decoder = json.JSONDecoder(object_pairs_hook=_mapping, parse_constant=str, parse_int=_integer)
    documents, start, lines = [], 0, 0
    while (first := _skip_space(text, start)) < len(text):
        value, end = decoder.raw_decode(text, first)
        _check_depth(value)
        part = text[start:end]
        if _SURROGATE.search(part) and re.search("[\ud800-\udfff]", json.dumps(value, ensure_ascii=False)):
            raise _LeaveToYaml
        documents.append(Document(value, source, part, 0, lines))
        start, lines = end, lines + part.count("\n")
    return documents


def _skip_space(text: str, start: int) -> int:
    match = _SPACE.match(text, start)
    return match.end() if match else start


def _check_depth(value: Any) -> None:
    level: list[Any] = [[value]]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if type(child) is dict or type(child) is list
        ]
    if level:
        raise _TooDeep
