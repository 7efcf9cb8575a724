"""The loop that runs one controller."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Generic

from pumice.controllers.base import Controller, Effect, Key, WakeAt
from pumice.errors import InputError
from pumice.manifests.kinds import Kind, Object
from pumice.manifests.writes import Event, Outcome, Write
from pumice.model.timers import Timers, backoff


class Runner(Generic[Key]):
    """Keeps track of one controller's keys: those that are due, wait for answers to writes, or back off.

    An exception in the controller stays with the key, or the changed object, for which it was raised.
    """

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

    def hear(self, kind: Kind, changed: dict[str, Object | None], objects: Mapping[str, Object]) -> None:
        """Touch the keys that these changes concern. `changed` has the old versions, and `objects` the new."""
        controller = self.controller
        if keys := controller.listed(kind):
            self.touch(keys)
        for key, old in changed.items():
            if (new := objects.get(key)) or old:
                try:
                    if keys := controller.affected(kind, old, new):
                        self.touch(keys)
                except Exception as error:
                    self._report(f"{kind.name} {key}", error, new)

    def notice(self) -> None:
        """Touch the keys that changes of the model concern."""
        try:
            if keys := self.controller.noticed():
                self.touch(keys)
        except Exception as error:
            self._report("", error, None)

    def defer(self) -> None:
        """Set aside the due keys that only inform, until `catch_up` or their next `touch`."""
        for key in list(self._due):
            try:
                if self.controller.only_informs(key):
                    self._deferred[key] = self._due.pop(key)
            except Exception as error:
                self._report(str(key), error, self._subject(key))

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
        if not failed:
            return write.events if outcome.ok else ()
        try:
            return list(self.controller.refused(key, write, outcome))
        except Exception as error:
            self._report(str(key), error, self._subject(key))
            return ()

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
        """A key's effects; none of them if the controller raises. Bad input only warns, until its object changes."""
        try:
            effects = list(self.controller.reconcile(key, now))
        except InputError as error:
            subject = self._subject(key)
            effects = [Event(subject, "Invalid", str(error), warning=True)] if subject else []
        except Exception as error:
            return [WakeAt(self._report(str(key), error, self._subject(key)))]
        if self._failures and not any(isinstance(effect, Write) for effect in effects):
            self._failures.pop(key, None)
        return effects

    def _subject(self, key: Key) -> Object | None:
        with suppress(Exception):  # Looking for it may fail for the same cause.
            return self.controller.subject(key)
        return None

    def _report(self, key: str, error: Exception, about: Object | None) -> float:
        return self.controller.context.cluster.failures.report(type(self.controller).__name__, key, error, about)
