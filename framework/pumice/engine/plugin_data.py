"""The engine's side of the plugins' feeds and lasting states. Drivers do the fetching and the storing."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pumice.errors import InputError, PluginError
from pumice.hooks.feed import Feed
from pumice.hooks.state import State
from pumice.model.records import PluginFailed, Record

_Part = TypeVar("_Part", Feed[Any], State[Any])


@dataclass(frozen=True)
class Owned(Generic[_Part]):
    """A feed or a state, with the name of its plugin or action in the conf."""

    plugin: str
    part: _Part

    def failure(self, hook: str, error: BaseException, consequence: str = "") -> PluginFailed:
        why = str(error) if isinstance(error, PluginError | InputError) else f"{type(error).__name__}: {error}"
        return PluginFailed(self.plugin, hook, f"{self.part.name}: {why[:300]}{consequence}")


def find_in(owners: Iterable[tuple[str, object]], cls: type[_Part]) -> dict[str, Owned[_Part]]:
    """The feeds or the states in the attributes of plugins and actions, by "PLUGIN.NAME" as a ConfigMap can hold it."""
    found: dict[str, Owned[_Part]] = {}
    for plugin, owner in owners:
        for part in getattr(owner, "__dict__", {}).values():
            if isinstance(part, cls):
                key = re.sub(r"[^A-Za-z0-9_.-]", "_", f"{plugin}.{part.name}")
                if found.setdefault(key, Owned(plugin, part)).part is not part:
                    raise InputError(f"plugin {plugin!r} has two {cls.__name__}s named {part.name!r}")
    return found


class Feeds:
    """The feeds of one conf. It gives them their values, and drops those that are stale."""

    def __init__(self, by_key: Mapping[str, Owned[Feed[Any]]], refresh: Callable[[], None]) -> None:
        self.by_key = by_key
        self.next_expiry: float | None = None
        self._refresh = refresh
        self._expiries: dict[Feed[Any], float] = {}

    def supply(self, feed: Feed[Any], value: object, fetched_at: float | None) -> None:
        """Take a checked value. Without `fetched_at`, it never goes stale."""
        self._expiries.pop(feed, None)
        if fetched_at is not None:
            self._expiries[feed] = fetched_at + feed.stale_after
        self.next_expiry = min(self._expiries.values(), default=None)
        try:
            is_same = bool(value == feed.value)
        except ValueError:  # It holds arrays.
            is_same = False
        if not is_same:
            feed.value = value
            self._refresh()

    def drop_stale(self, now: float) -> None:
        for feed in [feed for feed, expiry in self._expiries.items() if expiry <= now]:
            self.supply(feed, None, None)


class States:
    """The lasting states as text, from one conf to the next.

    A text that its plugin cannot read is never replaced, so that a downgrade or a mistake loses nothing.
    """

    def __init__(self, records: list[Record]) -> None:
        self.by_key: Mapping[str, Owned[State[Any]]] = {}
        self.texts: dict[str, str] = {}
        """Each state as it was last restored or collected, also if the conf no longer has its plugin."""
        self._records = records
        self._unreadable: set[str] = set()
        self._refresh: Callable[[], None] = lambda: None

    def adopt(self, by_key: Mapping[str, Owned[State[Any]]], refresh: Callable[[], None]) -> None:
        """Hand the states over to the plugins of a new conf."""
        self.collect()
        self.by_key, self._refresh = by_key, refresh
        self._hand_out()

    def restore(self, texts: Mapping[str, str]) -> None:
        """Take what an earlier scheduler has stored, in place of what the plugins have."""
        self.texts.update(texts)
        self._hand_out(texts)

    def collect(self) -> bool:
        """Bring `texts` up to what the plugins have saved. Returns False if a failure was recorded."""
        before = len(self._records)
        for key, owned in self.by_key.items():
            if owned.part.is_unsaved and key not in self._unreadable:
                try:
                    self.texts[key] = owned.part.to_text()
                except Exception as error:
                    self._records.append(owned.failure("state", error, "; what was stored before stays"))
        return len(self._records) == before

    def _hand_out(self, only: Iterable[str] | None = None) -> None:
        for key in sorted(self.by_key.keys() & (self.texts if only is None else only)):
            self._unreadable.discard(key)
            try:
                self.by_key[key].part.read(self.texts[key])
            except Exception as error:
                self._unreadable.add(key)
                fix = f"; it is neither used nor replaced, until you remove the entry {key} and restart"
                self._records.append(self.by_key[key].failure("state", error, fix))
            self._refresh()
