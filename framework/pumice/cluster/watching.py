"""Keeps one kind's objects flowing into a store: list, watch, resume, and list again when the server says so."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Mapping, Set
from contextlib import aclosing
from functools import partial

from pumice.cluster.client import ApiError, Client, path_of
from pumice.cluster.reading import describe
from pumice.manifests.field_managers import drop_managed_fields
from pumice.manifests.kinds import SECRET, Kind, Object
from pumice.manifests.meta import key_of
from pumice.manifests.store import Store
from pumice.model.timers import backoff

_log = logging.getLogger(__name__)
Update = Callable[[Store], None]
_ABSENT_SECONDS = 3.0
"""The pause between looks for a missing CRD."""


class Watcher:
    """Lists and watches one kind, or one named object, and posts each change as an update for a store."""

    watch_seconds = 50
    """The server is asked to end each watch after this long. One that outlasts it by a fifth has gone silent."""

    def __init__(
        self, client: Client, kind: Kind, post: Callable[[Update], None], namespace: str = "", name: str = ""
    ) -> None:
        """`post` gets each update in order, and is also called whenever `current` or `problem` changes."""
        self.kind = kind
        self.current = False
        """The store follows the server, or the kind is known not to be served."""
        self.problem = ""
        """What failed last, while not `current`."""
        self._versions: dict[str, int] = {}
        """The resource version that was last posted of each object, by key."""
        self._metadata_only = kind is SECRET  # their data is none of our business
        self._client = client
        self._post = post
        self._namespace = namespace
        self._query: Mapping[str, str] = {"fieldSelector": f"metadata.name={name}"} if name else {}
        self._api_version: str | None = None
        self._position = 0
        self._must_list = True
        self._failures = 0
        self._watch_timeout: asyncio.Timeout | None = None

    @property
    def keys(self) -> Set[str]:
        """Those of the objects that exist. The watcher is ahead of the store in this."""
        return self._versions.keys()

    async def run(self) -> None:
        while True:
            try:
                if self._must_list:
                    await self._list()
                if self._api_version:
                    await self._follow()
                else:
                    await asyncio.sleep(_ABSENT_SECONDS)
            except ApiError as error:
                expected = error.status in (404, 410)
                self._failures += 1
                # A watch that is resumed does not say when it has caught up, so only a short gap is bridged that way.
                self._must_list |= expected or self._failures > 1
                starting = error.status == 429 and self._failures <= 3  # as the server's cache of a new CRD is
                self._set_state(False, "" if expected or starting else describe(error, self._client.server, self.kind))
                pause = backoff(self._failures, longest=3.0) * random.uniform(0.5, 1)
                await asyncio.sleep(max(pause, error.retry_after))

    async def catch_up(self) -> None:
        """Return once everything written before this call has been posted, deletions aside.

        A quiet watch does not say how far it has come, so ask for the newest object's version and wait for that.
        """
        while not self.current:
            await asyncio.sleep(0.02)
        newest = 0
        if self._api_version:
            async for page in self._client.pages(self._path(self._api_version), self._query, metadata_only=True):
                newest = max([newest, *(int(obj["metadata"]["resourceVersion"]) for obj in page.objects())])
        elif await self._client.served_version(self.kind):
            newest = 1
        waiting_since = time.monotonic()
        while self._position < newest:
            await asyncio.sleep(0.02)
            if self._watch_timeout and not self._watch_timeout.expired() and time.monotonic() - waiting_since > 1:
                self._watch_timeout.reschedule(0)  # the stream may be dead, and there is no time to find out
                waiting_since = time.monotonic()

    async def _list(self) -> None:
        api_version = await self._client.served_version(self.kind)
        if self._api_version and not api_version:
            await asyncio.sleep(_ABSENT_SECONDS)  # a server that is starting denies CRDs for a moment
            api_version = await self._client.served_version(self.kind)
        changed: list[Object] = []
        versions: dict[str, int] = {}
        position, comparable = 0, api_version == self._api_version
        if api_version:
            async for page in self._client.pages(self._path(api_version), self._query, self._metadata_only):
                position = page.resource_version
                # With another version of the CRD, or etcd restored from a backup, what is held cannot be compared.
                comparable = comparable and position >= self._position
                for obj in page.objects():
                    versions[key := key_of(obj)] = int(obj["metadata"]["resourceVersion"])
                    # A second copy of what the store holds would double the memory, and Python gives little back.
                    if not comparable or versions[key] != self._versions.get(key):
                        obj.update(apiVersion=api_version, kind=self.kind.name)
                        changed.append(obj)
        self._versions, keys = versions, frozenset(versions)
        if not comparable:
            self._post(lambda store: store.listed(self.kind, None, (), 0))
        if api_version or not self.current:
            self._post(lambda store: store.listed(self.kind, api_version, changed, position, keys))
        if not api_version and not self.current:
            _log.debug("the cluster does not serve %s; skipping them until it does", self.kind)
        self._api_version, self._position, self._must_list = api_version, position, not api_version
        self._set_state(not api_version)

    async def _follow(self) -> None:
        assert self._api_version
        query = {
            **self._query,
            "watch": "1",
            "allowWatchBookmarks": "true",
            "resourceVersion": str(self._position),
            "timeoutSeconds": str(self.watch_seconds),
        }
        started = time.monotonic()
        try:
            async with (
                asyncio.timeout(self.watch_seconds * 1.2 + 1) as self._watch_timeout,
                aclosing(self._client.watch(self._path(self._api_version), query, self._metadata_only)) as batches,
            ):
                async for events in batches:
                    self._take(events)
                    self._set_state(True)
        except TimeoutError:
            self._must_list = True
            raise ApiError(0, "a watch went silent") from None
        finally:
            self._watch_timeout = None
            if time.monotonic() - started > 1:
                self._failures = 0
        await asyncio.sleep(started + 0.2 - time.monotonic())  # do not spin on a server that hangs up at once

    def _take(self, events: list[Object]) -> None:
        for event in events:
            obj = event["object"]
            if event["type"] == "ERROR":
                raise ApiError(obj.get("code", 500), obj.get("message", ""))
            self._position = int(obj["metadata"]["resourceVersion"])
            if event["type"] == "BOOKMARK":
                continue
            deleted = event["type"] == "DELETED"
            obj.update(apiVersion=self._api_version, kind=self.kind.name)
            drop_managed_fields(obj)
            if deleted:
                self._versions.pop(key_of(obj), None)
            else:
                self._versions[key_of(obj)] = self._position
            self._post(partial(Store.deleted if deleted else Store.changed, kind=self.kind, obj=obj))

    def _set_state(self, current: bool, problem: str = "") -> None:
        if (current, problem) != (self.current, self.problem):
            self.current, self.problem = current, problem
            self._post(lambda store: None)

    def _path(self, api_version: str) -> str:
        return path_of(self.kind, api_version, self._namespace)
