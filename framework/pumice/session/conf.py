"""A scheduler conf after loading: which actions and plugins to make, and with what."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec


class Duration(float):
    """Seconds, written in a conf as a Go duration ("90s", "1h30m") or as a number."""


class Arguments(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Subclass this as `Args` inside a plugin or action. An unknown key or a wrong type fails when the conf loads.

    `msgspec.field(name=...)` gives a key that is no Python name. A name that ends in ".*" collects all keys with
    that prefix into a dict. A field named "enableHierarchy" receives that flag of the plugin's entry.
    """


@dataclass(frozen=True)
class Entry:
    """One action or plugin of a conf."""

    name: str
    """Unique in its conf."""
    cls: type[Any]
    args: Arguments | None = None
    """None if the class has no `Args`."""
    tier: int = 0
    disabled: frozenset[str] = frozenset()
    """The `enable…` flags that are false."""

    def create(self) -> Any:
        return self.cls() if self.args is None else self.cls(self.args)


@dataclass(frozen=True)
class Conf:
    actions: tuple[Entry, ...]
    plugins: tuple[Entry, ...]
    """In the order of the file."""
    source: str = ""
    warnings: tuple[str, ...] = ()
    job_plugins: Mapping[str, Any] = field(default_factory=dict)
    """What the entry points of `pumice.job_plugins` name."""
    job_kinds: Mapping[str, Any] = field(default_factory=dict)
    """What the entry points of `pumice.job_kinds` name."""

    def action_args(self, name: str) -> Arguments | None:
        return next((entry.args for entry in self.actions if entry.name == name), None)
