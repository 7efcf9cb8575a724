"""A shortcut for the YAML that programs write: block style, without anchors or `|` scalars.

libyaml's binding makes three objects for every value, which is most of the time it takes to load a large cluster. Such
a file repeats a few lines very often, so here each distinct line is read once. At anything else, a mistake included,
the shortcut gives up and libyaml reads the whole text.
"""

import re
from collections.abc import Callable
from itertools import chain
from typing import Any

_KEY = r"[A-Za-z_][\w./-]{0,400}+"
_LINE = re.compile(rf"( *)(- )?(?:({_KEY}):(?: +|$))?([^ ].*)?", re.DOTALL)
_FOLDED = re.compile(rf"\n( *+)(- )?+{_KEY}: ++[^\n]++(?:\n\1(?(2)  ) .*)+")
"""A value that goes on in lines which are indented further than its key."""
_DOCUMENT_START = re.compile(r"\n---(?![^\n])")
_FOLD = "\0"
_BELOW = object()
"""In place of the value of a key whose line ends after the colon."""

_Line = tuple[int, bool, str | None, Any]
"""Its indent, whether it begins an item of a list, its key and its value."""


class UnusualError(Exception):
    """The text needs a full YAML parser."""


def read_block_style(text: str, read_scalar: Callable[[str], Any], max_depth: int) -> list[Any]:
    """The value of each document. `read_scalar` gets the rest of a line, and may raise UnusualError."""
    if _FOLD in text:
        raise UnusualError
    text = _FOLDED.sub(lambda match: "\n" + match[0][1:].replace("\n", _FOLD), "\n" + text)
    parts = [part.split("\n") for part in _DOCUMENT_START.split(text)]
    known = {written: _read_line(written, read_scalar) for written in dict.fromkeys(chain.from_iterable(parts))}
    documents = [list(filter(None, map(known.get, part))) for part in parts]
    return [_assemble(lines, max_depth) if lines else None for lines in documents[not documents[0] :]]


def _read_line(written: str, read_scalar: Callable[[str], Any]) -> _Line | None:
    """None for a blank line or a comment."""
    if not written.replace(_FOLD, "").isprintable():
        raise UnusualError
    if written.lstrip()[:1] in ("", "#"):
        return None
    match = _LINE.fullmatch(written)
    if not match or not (match[3] or (match[2] and match[4])):
        raise UnusualError
    spaces, dash, key, rest = match.groups()
    return len(spaces), bool(dash), key, read_scalar(rest.replace(_FOLD, "\n")) if rest else _BELOW


def _assemble(lines: list[_Line], max_depth: int) -> Any:
    root: dict[str, Any] = {"": None}
    outer: list[tuple[int, Any]] = []
    column = -1
    inner: Any = root
    opened: str | None = ""
    for indent, is_item, key, value in lines:
        if opened is not None and (indent > column or (is_item and indent == column)):
            outer.append((column, inner))
            if len(outer) + 2 > max_depth:
                raise UnusualError
            inner[opened] = [] if is_item else {}
            column, inner = indent, inner[opened]
        # A list may stand in the same column as the keys around it.
        while indent < column or (not is_item and type(inner) is list):
            column, inner = outer.pop()
        if indent != column or is_item is not (type(inner) is list):
            raise UnusualError
        opened = None
        if is_item:
            items = inner
            if key is None:
                items.append(value)
                continue
            outer.append((column, items))
            column, inner = indent + 2, {}
            items.append(inner)
        if key is None or key in inner:
            raise UnusualError
        if value is _BELOW:
            opened, value = key, None
        inner[key] = value
    return root[""]
