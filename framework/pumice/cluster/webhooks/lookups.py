"""The objects that the webhooks look at: a few small kinds from watches, and any other when it is asked for.

A pod may come a millisecond after its Job, sooner than a watch tells of the Job. So owners are read, not watched.
"""

import asyncio
from collections.abc import Callable, Iterable
from typing import TypeVar

from pumice.cluster.client import ApiError, Client, path_of
from pumice.cluster.watching import Watcher
from pumice.manifests.kinds import Kind, Object
from pumice.manifests.store import Store

_T = TypeVar("_T")


class _NotReadError(Exception):
    """An answer depends on an object that is still to be read."""

    def __init__(self, kind: Kind, key: str) -> None:
        self.kind, self.key = kind, key


class Lookups(Store):
    """A store that holds only the `watched` kinds. Objects of other kinds can be had with `get`, within `complete`."""

    def __init__(self, client: Client, watched: Iterable[Kind]) -> None:
        super().__init__()
        self.watchers = {kind: Watcher(client, kind, self._take) for kind in watched}
        self._client = client
        self._read: dict[tuple[Kind, str], Object | None] = {}
        self._versions: dict[Kind, str | None] = {}

    def get(self, kind: Kind, key: str) -> Object | None:
        if kind in self.watchers:
            return super().get(kind, key)
        if (kind, key) not in self._read:
            raise _NotReadError(kind, key)
        return self._read[kind, key]

    async def complete(self, work: Callable[[], _T]) -> _T:
        """Call `work`, and again after reading each object that it lacks. Raises ApiError if one cannot be read."""
        read: dict[tuple[Kind, str], Object | None] = {}
        while True:
            self._read = read
            try:
                return work()
            except _NotReadError as missing:
                read[missing.kind, missing.key] = await self._fetch(missing.kind, missing.key)

    async def until_listed(self) -> None:
        while not all(watcher.current for watcher in self.watchers.values()):
            await asyncio.sleep(0.05)

    async def _fetch(self, kind: Kind, key: str) -> Object | None:
        """It is a list of one, which needs no right that the scheduler's watches do not."""
        version = self._versions[kind] = self._versions.get(kind) or await self._client.served_version(kind)
        if not version:
            return None
        namespace, _, name = key.rpartition("/")
        query = {"fieldSelector": f"metadata.name={name}"}
        try:
            found, _ = await self._client.list_all(path_of(kind, version, namespace), query)
        except ApiError:
            self._versions[kind] = None
            raise
        return {"apiVersion": version, "kind": kind.name, **found[0]} if found else None

    def _take(self, update: Callable[[Store], None]) -> None:
        update(self)
        self.take_changes()
