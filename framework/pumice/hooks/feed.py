"""A value from outside the cluster's objects, which a driver fetches for a plugin."""

import math
import re
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from pumice.errors import InputError

_T = TypeVar("_T")


class Fetcher(Protocol):
    """What a feed's function is given. A request that fails, or takes over 30 seconds, raises `PluginError`."""

    now: float
    """When this call of the function began, in seconds since 1970."""

    def get(self, url: str, *, verify: bool = True) -> Any:
        """The JSON at an HTTP or HTTPS address. Without `verify`, any certificate is accepted."""

    def get_from_api(self, path: str) -> Any:
        """The JSON at a path of the API server, such as "/apis/metrics.k8s.io/v1beta1/nodes", read as the scheduler."""


class Feed(Generic[_T]):
    """A value that is fetched in the background. Make it in `__init__`, and keep it in an attribute of the plugin.

    `pumice run` calls `fetch` in a thread of its own, so it may block, and must touch nothing that hooks use. It pauses
    for `every` seconds between calls. Tests and the simulator never call it, and supply the value themselves.
    """

    def __init__(
        self,
        name: str,
        type: type[_T],
        fetch: Callable[[Fetcher], _T],
        *,
        every: float = 30,
        stale_after: float = 300,
    ) -> None:
        if not 0 < every < stale_after < math.inf:
            raise InputError(f"the feed {name!r} needs 0 < every < stale_after, not {every} and {stale_after}")
        self.name: str = checked_name(name)
        self.value: _T | None = None
        """The latest value; None before the first, and `stale_after` seconds after its fetch began.

        It changes only between cycles. A change starts one, as `session.refresh()` does."""
        self.fetch: Callable[[Fetcher], _T] = fetch
        """The function that returns the value, as a `type` or as plain data that msgspec can convert to one."""
        self.every: float = every
        """The seconds between two calls of `fetch`."""
        self.stale_after: float = stale_after
        """The seconds for which a value lasts."""
        self._type = type

    def checked(self, value: object) -> _T:
        """For the framework: the value as the feed's type. Raises InputError if it is of another."""
        try:
            return msgspec.convert(value, self._type)
        except msgspec.ValidationError as error:
            raise InputError(str(error)) from None


def checked_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9-]{1,40}", name):
        raise InputError(f"{name!r:.60} is no name for a feed or a state; use up to 40 of a-z, 0-9 and -")
    return name
