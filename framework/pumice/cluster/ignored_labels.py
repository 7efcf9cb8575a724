"""Gives an event to each pod that escapes the queue which it, or any of its owners, names."""

import asyncio
import logging
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pumice.cluster.client import Client
from pumice.cluster.owners import DEEPEST_OWNER, Owners, no_permission
from pumice.controllers.integrations import scope
from pumice.engine.core import Engine
from pumice.manifests.kinds import POD, Kind, Object
from pumice.manifests.kueue.ignored_labels import NOT_HELD, advice, needs_no_quota, why_ignored
from pumice.manifests.meta import api_group_of, controller_of, key_of, labels_of
from pumice.manifests.store import Store
from pumice.manifests.writes import Event

if TYPE_CHECKING:
    from pumice.cluster.driver import Driver

_log = logging.getLogger(__name__)
_PAUSE = 2.0
_REPEAT_AFTER = 1800.0
"""The API server keeps an event for an hour. This also finds the labels that owners were given later."""
_MOST_PODS, _MOST_READS = 2000, 50
"""In one look, so that it holds up neither the engine nor the API server."""


class IgnoredLabels:
    """Looks at each new pod once, and at all of them every half hour."""

    def __init__(self, driver: "Driver", client: Client) -> None:
        self._driver, self._client = driver, client
        self._due: dict[str, None] = {}
        """The keys of the pods to look at. Only the engine's thread uses it."""
        self._owners = Owners()
        self._repeat_at = 0.0

    async def run(self) -> None:
        await self._driver.in_engine(lambda engine: engine.store.listeners[POD].append(self._on_change))
        logged: set[str] = set()
        while True:
            await asyncio.sleep(_PAUSE)
            events, unread = await self._driver.in_engine(self._look)
            for event in events:
                self._driver.events.add(event)
            await self._owners.read(self._client, unread)
            for kind in self._owners.forbidden.keys() - logged:
                logged.add(kind)
                _log.warning("%s", no_permission(kind))

    def _on_change(self, old: Object | None, new: Object | None) -> None:
        if new and not (old and labels_of(old) == labels_of(new)):
            self._due[key_of(new)] = None
        elif old and not new:
            self._due.pop(key_of(old), None)

    def _look(self, engine: Engine) -> tuple[list[Event], list[Object]]:
        """The warnings, and the objects whose controllers have to be read before their pods can be judged."""
        store = engine.store
        if time.monotonic() >= self._repeat_at:
            self._repeat_at, self._owners = time.monotonic() + _REPEAT_AFTER, Owners()
            self._due = dict.fromkeys(store.all(POD))
        if not self._due:
            return [], []
        kueue, watched = scope(store, engine.conf, engine.options), {(k.group, k.name): k for k in engine.kinds}
        events: list[Event] = []
        unread: dict[str, Object] = {}
        for key in list(self._due)[:_MOST_PODS]:
            pod = store.get(POD, key)
            chain = list(self._chain(store, watched, pod)) if pod and needs_no_quota(kueue, pod) else []
            if chain and (reference := self._unread_owner(watched, chain[-1])):
                if len(unread) < _MOST_READS:
                    unread[reference["uid"]] = chain[-1]
                continue
            del self._due[key]
            for obj, why in ((obj, why_ignored(kueue, obj)) for obj in reversed(chain)):
                if why:
                    events.append(Event(chain[0], NOT_HELD, f"{obj['kind']} {key_of(obj)}: {advice(obj, why)}", True))
                    break
        return events, list(unread.values())

    def _chain(self, store: Store, watched: dict[tuple[str, str], Kind], pod: Object) -> Iterator[Object]:
        """The pod, and then its owners as far as they are known."""
        obj: Object | None = pod
        for _ in range(DEEPEST_OWNER):
            if not obj:
                return
            yield obj
            if not (reference := controller_of(obj)):
                return
            kind = watched.get((api_group_of(reference), reference["kind"]))
            key = f"{pod['metadata']['namespace']}/{reference['name']}"
            obj = store.get(kind, key) if kind else self._owners.by_uid.get(reference["uid"])

    def _unread_owner(self, watched: dict[tuple[str, str], Kind], obj: Object) -> Object | None:
        reference = controller_of(obj)
        if not reference or reference["uid"] in self._owners.by_uid:
            return None
        return None if (api_group_of(reference), reference["kind"]) in watched else reference
