"""Keeps an object that cannot be read from stopping the reading of others."""

from collections.abc import Callable
from typing import Any

from pumice.errors import InputError
from pumice.manifests.kinds import Kind, Object
from pumice.manifests.store import Store
from pumice.manifests.writes import Event
from pumice.model.failures import Failures
from pumice.model.timers import Timers

_STAGE = "intake"


class ReadGuard:
    """Turns bad input into a warning on its object. After any other exception, the object is read again later."""

    def __init__(self, store: Store, failures: Failures) -> None:
        self.events: list[Event] = []
        """The warnings. The engine takes them."""
        self.retries: Timers[tuple[Kind, str]] = Timers()
        self._store = store
        self._failures = failures

    def read(self, kind: Kind, key: str, read: Callable[..., object], *args: Any) -> bool:
        """Call `read` for the object of this key. Returns whether that went well."""
        try:
            read(*args)
        except Exception as error:
            self.failed(kind, key, error)
            return False
        return True

    def failed(self, kind: Kind, key: str, error: Exception) -> None:
        """For a reader that catches the error itself, to leave the object in a safe state."""
        obj = self._store.get(kind, key)
        if not isinstance(error, InputError):
            self.retries.set((kind, key), self._failures.report(_STAGE, f"{kind.name} {key}", error, obj))
        elif obj:
            self.warn(obj, "Invalid", str(error))

    def warn(self, about: Object, reason: str, message: str) -> None:
        self.events.append(Event(about, reason, message, warning=True))
