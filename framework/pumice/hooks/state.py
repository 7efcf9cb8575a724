"""What a plugin wants to have back after a restart, and the text in which it is stored."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import msgspec

from pumice.errors import InputError
from pumice.hooks.feed import checked_name

MAX_BYTES = 250 * 1024
"""Four states of this size fit in their ConfigMap."""

_T = TypeVar("_T")


class _Stored(msgspec.Struct):
    version: int
    value: Any


class State(Generic[_T]):
    """A value that outlasts restarts, failovers and conf reloads. Make it in `__init__`, and keep it in an attribute.

    `type` is any that msgspec can write as JSON, and `type()` is the first value. Raise `version` when the type
    changes: `upgrade` is then given an older version and its plain JSON value, and returns the present form.
    """

    def __init__(
        self, name: str, type: type[_T], *, version: int, upgrade: Callable[[int, Any], object] | None = None
    ) -> None:
        self.name: str = checked_name(name)
        self.value: _T = type()
        """Change or replace it in a hook, and call `save`. The stored value is put here between cycles."""
        self.is_unsaved: bool = False
        """For the framework: `save` was called since the last `to_text`."""
        self._type, self._version, self._upgrade = type, version, upgrade

    def save(self) -> None:
        """Have `value` stored within a few seconds. The call itself costs nothing. The JSON may take 250 KiB."""
        self.is_unsaved = True

    def to_text(self) -> str:
        """For the framework: the stored form. Raises if the value is too large, or could not be read back."""
        self.is_unsaved = False
        encoded = msgspec.json.encode(_Stored(self._version, self.value))
        if len(encoded) > MAX_BYTES:
            raise InputError(f"it takes {len(encoded)} bytes, and the most is {MAX_BYTES}")
        self._parse(text := encoded.decode())
        return text

    def read(self, text: str) -> None:
        """For the framework: take the stored form. Raises, and changes nothing, if it cannot be read."""
        self.value, self.is_unsaved = self._parse(text), False

    def _parse(self, text: str) -> _T:
        stored = msgspec.json.decode(text, type=_Stored)
        if stored.version < self._version and self._upgrade:
            stored.value = self._upgrade(stored.version, stored.value)
        elif stored.version != self._version:
            raise InputError(f"it has version {stored.version}, and the plugin reads version {self._version}")
        return msgspec.json.decode(msgspec.json.encode(stored.value), type=self._type)
