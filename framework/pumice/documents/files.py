"""From a file to its text."""

import json
import sys
from pathlib import Path

from pumice.errors import InputError

MAX_BYTES = 512 * 2**20


def read_text(path: Path) -> str:
    """The text of a file, or of standard input for "-"."""
    try:
        if str(path) == "-":
            return decode(sys.stdin.buffer.read(MAX_BYTES + 1), "stdin")
        _check_size(path.stat().st_size, str(path))
        with path.open("rb") as file:
            return decode(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from None


def decode(data: bytes, source: str) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark. Lines end in "\\n" afterwards."""
    _check_size(len(data), source)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{source}:{line}: this is not valid Unicode text; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _check_size(size: int, source: str) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{source}: the file is larger than the limit of {MAX_BYTES // 2**20} MiB; split it")
