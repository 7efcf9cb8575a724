"""A value of a conf that knows where it was written."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from pumice.documents import Document
from pumice.errors import InputError, did_you_mean

MAX_WARNINGS = 50


def show(value: object) -> str:
    """A user's value, short and harmless enough for a message."""
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    if value is None or isinstance(value, bool):
        return {None: "nothing", True: "true", False: "false"}[value]
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:80]}…"


@dataclass(frozen=True)
class Field:
    """One value in a conf, with its place, so that an error or a warning about it can name the file and the line."""

    value: Any
    document: Document | None
    """None for a value that was in no file."""
    warnings: list[str]
    """Shared by all fields of one conf."""
    path: tuple[str | int, ...] = ()

    def get(self, key: str) -> "Field":
        """The field under `key`. If there is none, a field that holds None and has this field's place."""
        if not isinstance(self.value, dict) or key not in self.value:
            return replace(self, value=None)
        return replace(self, value=self.value[key], path=(*self.path, key))

    def mapping(self, what: str, example: str) -> dict[str, "Field"]:
        """The fields under each key. `what` and `example` are for the error if the value is no mapping."""
        if not isinstance(self.value, dict | None):
            raise self.error(f"{what} must be a mapping, not {show(self.value)}; write it like `{example}`")
        return {str(key): self.get(key) for key in self.value or {}}

    def items(self, what: str, example: str) -> list["Field"]:
        """The field of each item. `what` and `example` are for the error if the value is no list."""
        if not isinstance(self.value, list | None):
            raise self.error(f"{what} must be a list, not {show(self.value)}; start each item like `{example}`")
        return [replace(self, value=item, path=(*self.path, index)) for index, item in enumerate(self.value or ())]

    def warn_of_other_keys(self, known: Collection[str]) -> None:
        for key in self.value or {}:
            if key not in known and len(self.warnings) < MAX_WARNINGS:
                hint = did_you_mean(str(key), known)
                self.get(key).warn(f"unknown key {show(key)} has no effect, here as in Volcano{hint}")

    def warn(self, message: str) -> None:
        if len(self.warnings) < MAX_WARNINGS:
            self.warnings.append(self._placed(message))

    def error(self, message: str) -> InputError:
        return InputError(self._placed(message))

    @property
    def place(self) -> str:
        return self.document.place(*self.path) if self.document else ""

    def _placed(self, message: str) -> str:
        return f"{self.place}: {message}" if self.document else message
