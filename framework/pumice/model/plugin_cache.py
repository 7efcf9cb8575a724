"""What plugins have computed from the nodes and asked to have remembered."""

from collections.abc import Hashable
from typing import Any, NamedTuple

_KEPT_PER_PLUGIN = 512


class Caller:
    """Whose code is running. Whatever calls a plugin or an action sets `name` for the length of the call."""

    __slots__ = ("_outer", "name")

    def __init__(self) -> None:
        self.name = ""
        """The name in the conf; empty for the framework itself."""
        self._outer: list[str] = []

    def enter(self, name: str) -> None:
        self._outer.append(self.name)
        self.name = name

    def leave(self) -> None:
        self.name = self._outer.pop()


class Cached(NamedTuple):
    """A value that a plugin has computed from the nodes."""

    value: Any
    spec_clock: int
    """The node table's `spec_clock` when the value was computed."""


class PluginCache:
    """The values behind `Nodes.column` and `Nodes.derived`. Each plugin has keys of its own."""

    def __init__(self, caller: Caller) -> None:
        self.generation = 0
        """Moves each time that all values are dropped."""
        self._caller = caller
        self._by_plugin: dict[str, dict[Hashable, Cached]] = {}

    def get(self, key: Hashable) -> Cached | None:
        values = self._by_plugin.get(self._caller.name)
        return values.get(key) if values else None

    def put(self, key: Hashable, cached: Cached) -> None:
        values = self._by_plugin.setdefault(self._caller.name, {})
        if key not in values and len(values) >= _KEPT_PER_PLUGIN:
            del values[next(iter(values))]
        values[key] = cached

    def clear(self) -> None:
        self.generation += 1
        self._by_plugin.clear()
