"""A scheduler conf after loading: which actions and plugins to make, and with what."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, get_type_hints

from pumice.arguments import Arguments as Arguments
from pumice.arguments import Duration as Duration
from pumice.errors import InputError
from pumice.model.resources import EMPTY

NO_ALLOCATE = "without the action allocate, no pod that requests anything starts"


class BuiltIn:
    """The base of the actions and plugins that are part of the framework, and so may use more than the public API.

    After `args`, such a class's `__init__` names the collaborators that it needs, and gets each by its type.
    """

    only_gives_turns = False
    """It is an action that has nothing to do while no job waits for a turn or has a reservation."""

    def implements(self, hook: str) -> bool:
        """False while the plugin's method for this hook only stands in for one that its server lacks."""
        return True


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

    def create(self, noun: str = "plugin", collaborators: Mapping[Any, object] = EMPTY) -> Any:
        """Make the action or plugin. `noun` says which it is, for the error."""
        wanted = get_type_hints(self.cls.__init__) if issubclass(self.cls, BuiltIn) else {}
        given = {name: collaborators[kind] for name, kind in wanted.items() if name not in ("args", "return")}
        try:
            return self.cls(**given) if self.args is None else self.cls(self.args, **given)
        except InputError as error:
            raise InputError(f"{noun} {self.name!r}: {error}") from None
        except Exception as error:
            raise InputError(f"{noun} {self.name!r} could not be made: {type(error).__name__}: {error}") from error


@dataclass(frozen=True)
class Conf:
    """A whole conf file."""

    actions: tuple[Entry, ...]
    plugins: tuple[Entry, ...]
    """In the order of the file."""
    source: str = ""
    warnings: tuple[str, ...] = ()
    job_plugins: Mapping[str, Any] = field(default_factory=dict)
    """What the entry points of `pumice.job_plugins` name."""
    job_kinds: Mapping[str, Any] = field(default_factory=dict)
    """What the entry points of `pumice.job_kinds` name."""
    for_workloads: Mapping[type, Entry] = field(default_factory=dict)
    """By a built-in plugin's class, the part of it that serves Kueue's Workloads."""

    @property
    def all_plugins(self) -> tuple[Entry, ...]:
        """`plugins`, and then what Workloads need of those that are missing, as they are from most Volcano confs."""
        named = [entry.cls for entry in self.plugins]
        parts = (part for whole, part in self.for_workloads.items() if not any(issubclass(cls, whole) for cls in named))
        return (*self.plugins, *parts)

    @property
    def allocates(self) -> bool:
        return any(entry.name == "allocate" for entry in self.actions)

    def action_args(self, name: str) -> Arguments | None:
        return next((entry.args for entry in self.actions if entry.name == name), None)
