"""The loop that runs one controller."""

import logging
from collections.abc import Iterable
from typing import Generic

from pumice.controllers.base import Controller, Effect, Key
from pumice.errors import InputError
from pumice.manifests.writes import Event, Outcome, Write
from pumice.model.timers import Timers, backoff

_log = logging.getLogger(__name__)


class Runner(Generic[Key]):
    """Keeps track of one controller's keys: those that are due, wait for answers to writes, or back off."""

    def __init__(self, controller: Controller[Key]) -> None:
        self.controller = controller
        self.timers: Timers[Key] = Timers()
        self.follows_model = type(controller).noticed is not Controller.noticed
        """The controller has a `noticed` of its own."""
        self.is_idle = True
        """No key is due or has a timer. Most runners are idle at most steps."""
        self._due: dict[Key, None] = {}
        self._in_flight: dict[Key, int] = {}
        self._after_flight: set[Key] = set()
        self._failed_in_flight: set[Key] = set()
        self._failures: dict[Key, int] = {}
        self._deferred: dict[Key, None] = {}

    @property
    def has_work(self) -> bool:
        return bool(self._due)

    def touch(self, keys: Iterable[Key]) -> None:
        """Have these keys reconciled, each as soon as none of its writes is in flight."""
        for key in keys:
            if key in self._in_flight:
                self._after_flight.add(key)
            else:
                self._due[key] = None
                self.is_idle = False

    def defer(self) -> None:
        """Set aside the due keys that only inform, until `catch_up` or their next `touch`."""
        for key in list(filter(self.controller.only_informs, self._due)):
            self._deferred[key] = self._due.pop(key)

    def catch_up(self) -> None:
        deferred, self._deferred = self._deferred, {}
        self.touch(deferred)

    def run(self, now: float, events: list[Event], limit: float) -> list[tuple[Key, Write]]:
        """Reconcile the keys that are due, oldest first, until there are `limit` writes."""
        if timed := self.timers.pop_due(now):
            self.touch(timed)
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
        self.is_idle = not (self._due or self.timers)
        return writes

    def finished(self, key: Key, write: Write, outcome: Outcome, now: float) -> Iterable[Event]:
        """Take the answer to a write. Returns the events to emit."""
        already_done = outcome.status == 404 if write.verb == "delete" else outcome.status == 409 and write.may_exist
        failed = not (outcome.ok or already_done)
        if failed:
            self._failed_in_flight.add(key)
        self._in_flight[key] -= 1
        if not self._in_flight[key]:
            self._all_answered(key, now)
        return self.controller.refused(key, write, outcome) if failed else write.events if outcome.ok else ()

    def _all_answered(self, key: Key, now: float) -> None:
        del self._in_flight[key]
        if key in self._failed_in_flight:
            self._failed_in_flight.remove(key)
            self._failures[key] = self._failures.get(key, 0) + 1
            self.timers.set(key, now + backoff(self._failures[key]))
            self.is_idle = False
        else:
            self._failures.pop(key, None)
        if key in self._after_flight:
            self._after_flight.remove(key)
            self.touch((key,))

    def _reconcile(self, key: Key, now: float) -> list[Effect]:
        """Reconcile a key, and turn an error into a warning: one broken object disables itself, never the cycle."""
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
