"""What a controller is.

A controller compares what is with what should be for one key, and yields the writes that close the gap. A key is never
reconciled while its writes are in flight, and their answers reach the store first, so a controller always reads its own
writes. A refused write brings the key back after a growing pause; a successful one brings it back only through
`affected`, like any other change. `Runner` sees to all this.
"""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from pumice.hooks.conf import Conf
from pumice.manifests.kinds import Kind, Object
from pumice.manifests.store import Store
from pumice.manifests.writes import Event, Outcome, Write
from pumice.model.cluster import Cluster
from pumice.options import Options

Key = TypeVar("Key", bound=Hashable)


@dataclass
class Context:
    """What controllers read. `conf` is replaced when the conf reloads."""

    store: Store
    cluster: Cluster
    options: Options
    conf: Conf
    horizon: float = math.inf
    """After this time a schedule starts nothing but its first run. A simulation sets it, so that it can end."""


@dataclass(frozen=True, slots=True)
class WakeAt:
    """Reconcile this key again at `time`, even if nothing changes."""

    time: float


Effect = Write | Event | WakeAt


class Controller(Generic[Key]):
    """The base of all controllers. A subclass says which keys a change concerns, and reconciles one key at a time."""

    kinds: tuple[Kind, ...] = ()
    """The kinds to watch. Only their changes reach `affected`."""
    needs: tuple[tuple[Kind, str], ...] = ()
    """Each (kind, "verb" or "verb subresource") that the controller writes. The chart's RBAC is tested against
    these."""
    reports: bool = False
    """The controller only writes status, so it runs when the driver has room to spare."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.store = context.store

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[Key]:
        """The keys to reconcile after an object came, changed or went."""
        return ()

    def listed(self, kind: Kind) -> Iterable[Key]:
        """The keys to reconcile after any change of a kind, or a new list of it, even an empty one."""
        return ()

    def noticed(self) -> Iterable[Key]:
        """The keys to reconcile because of changes in the model. Asked after every session."""
        return ()

    def reconcile(self, key: Key, now: float) -> Iterable[Effect]:
        """The writes, events and timers that bring one key closer to what it should be."""
        raise NotImplementedError

    def only_informs(self, key: Key) -> bool:
        """Whether reconciling the key now could only tell people how things stand.

        Such a write changes no decision and warns of no fault, so a simulation leaves it until someone will look.
        """
        return False

    def refused(self, key: Key, write: Write, outcome: Outcome) -> Iterable[Event]:
        """Hear of a failed write, before the retry."""
        return ()

    def subject(self, key: Key) -> Object | None:
        """The object that gets a warning event if `reconcile` raises. By default, that of the first of `kinds`."""
        return self.store.get(self.kinds[0], key) if self.kinds and isinstance(key, str) else None
