"""A scheduler conf after loading: which actions and plugins to make, and with what."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pumice.arguments import Arguments as Arguments
from pumice.arguments import Duration as Duration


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
