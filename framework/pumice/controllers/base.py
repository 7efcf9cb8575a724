"""What a controller is, and the loop that runs one.

A controller compares what is with what should be for one key, and yields the writes that close the gap. A key is
never reconciled while its writes are in flight, and their answers reach the store first, so a controller always
reads its own writes. A refused write brings the key back after a growing pause; a successful one brings it back
only through `affected`, like any other change.
"""

import logging
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from pumice.errors import InputError
from pumice.manifests.kinds import Kind, Object
from pumice.manifests.store import Store
from pumice.manifests.writes import Event, Outcome, Write
from pumice.model.timers import Timers, backoff
from pumice.options import Options

if TYPE_CHECKING:
    from pumice.hooks.conf import Conf
    from pumice.model.cluster import Cluster

_log = logging.getLogger(__name__)
Key = TypeVar("Key", bound=Hashable)


@dataclass
class Context:
    """What controllers read. `conf` is replaced when the conf reloads."""

    store: Store
    cluster: "Cluster"
    options: Options
    conf: "Conf"


@dataclass(frozen=True, slots=True)
class WakeAt:
    """Reconcile this key again at `time`, even if nothing changes."""

    time: float


Effect = Write | Event | WakeAt


class Controller(Generic[Key]):
    kinds: tuple[Kind, ...] = ()
    """The kinds to watch. Only their changes reach `affected`."""
    needs: tuple[tuple[Kind, str], ...] = ()
    """Each (kind, "verb" or "verb subresource") that it writes; the chart's RBAC is tested against these."""
    reports: bool = False
    """It only writes status, so it runs when the driver has room to spare."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.store = context.store

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[Key]:
        """The keys to reconcile after an object came, changed or went."""
        return ()

    def listed(self, kind: Kind) -> Iterable[Key]:
        """The keys to reconcile after any news of a kind, even an empty list of it."""
        return ()

    def noticed(self) -> Iterable[Key]:
        """The keys to reconcile because of changes in the model. Asked after every session."""
        return ()

    def reconcile(self, key: Key, now: float) -> Iterable[Effect]:
        raise NotImplementedError

    def refused(self, key: Key, write: Write, outcome: Outcome) -> Iterable[Event]:
        """Hear of a failed write, before the retry."""
        return ()

    def subject(self, key: Key) -> Object | None:
        """The object that gets a warning event if `reconcile` raises InputError."""
        return None


class Runner(Generic[Key]):
    def __init__(self, controller: Controller[Key]) -> None:
        self.controller = controller
        self.timers: Timers[Key] = Timers()
        self._due: dict[Key, None] = {}
        self._in_flight: dict[Key, int] = {}
        self._after_flight: set[Key] = set()
        self._failed_in_flight: set[Key] = set()
        self._failures: dict[Key, int] = {}

    @property
    def has_work(self) -> bool:
        return bool(self._due)

    @property
    def is_idle(self) -> bool:
        return not (self._due or self.timers)

    def touch(self, keys: Iterable[Key]) -> None:
        for key in keys:
            if key in self._in_flight:
                self._after_flight.add(key)
            else:
                self._due[key] = None

    def run(self, now: float, events: list[Event], limit: float) -> list[tuple[Key, Write]]:
        """Reconcile the keys that are due, oldest first, until there are `limit` writes."""
        self.touch(self.timers.pop_due(now))
        writes: list[tuple[Key, Write]] = []
        done = []
        for key in self._due:
            if len(writes) >= limit:
                break
            done.append(key)
            self.timers.cancel(key)
            for effect in self._reconcile(key, now):
                if isinstance(effect, Write):
                    writes.append((key, effect))
                    self._in_flight[key] = self._in_flight.get(key, 0) + 1
                elif isinstance(effect, Event):
                    events.append(effect)
                else:
                    self.timers.set(key, effect.time)
        if len(done) == len(self._due):
            self._due.clear()
        else:
            for key in done:
                del self._due[key]
        return writes

    def finished(self, key: Key, write: Write, outcome: Outcome, now: float) -> Iterable[Event]:
        moot = outcome.status == 404 if write.verb == "delete" else outcome.status == 409 and write.may_exist
        failed = not (outcome.ok or moot)
        if failed:
            self._failed_in_flight.add(key)
        self._in_flight[key] -= 1
        if not self._in_flight[key]:
            self._landed(key, now)
        return self.controller.refused(key, write, outcome) if failed else write.events if outcome.ok else ()

    def _landed(self, key: Key, now: float) -> None:
        del self._in_flight[key]
        if key in self._failed_in_flight:
            self._failed_in_flight.remove(key)
            self._failures[key] = self._failures.get(key, 0) + 1
            self.timers.set(key, now + backoff(self._failures[key]))
        else:
            self._failures.pop(key, None)
        if key in self._after_flight:
            self._after_flight.remove(key)
            self._due[key] = None

    def _reconcile(self, key: Key, now: float) -> list[Effect]:
        """One broken object disables itself, never the cycle."""
        try:
            effects = list(self.controller.reconcile(key, now))
        except Exception as error:
            if not isinstance(error, InputError):
                _log.exception("%s failed on %r", type(self.controller).__name__, key)
            subject = self.controller.subject(key)
            effects = [Event(subject, "Invalid", str(error), warning=True)] if subject else []
        if self._failures and not any(isinstance(effect, Write) for effect in effects):
            self._failures.pop(key, None)
        return effects
