"""Collects what the watches and the answers to writes have brought, until the engine takes it."""

import asyncio
import logging
from collections.abc import Callable, Collection, Coroutine, Set
from functools import partial
from typing import Any

from pumice.cluster.client import ApiError, Client
from pumice.cluster.watching import Update, Watcher
from pumice.manifests.kinds import NODE, Kind
from pumice.manifests.store import Store

_log = logging.getLogger(__name__)
Spawn = Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]


class Inbox:
    """Runs a watcher for each kind, and keeps their updates for the engine's next turn."""

    def __init__(self, client: Client, spawn: Spawn) -> None:
        self.has_updates = asyncio.Event()
        self._client = client
        self._spawn = spawn
        self._watchers: dict[Kind, Watcher] = {}
        self._tasks_of: dict[Kind, list[asyncio.Task[None]]] = {}
        self._updates: list[Update] = []
        self._logged_problems: list[str] = []

    @property
    def node_names(self) -> Set[str]:
        return self._watchers[NODE].keys

    def current(self) -> set[Kind]:
        return {kind for kind, watcher in self._watchers.items() if watcher.current}

    def lagging(self) -> tuple[str, ...]:
        return tuple(str(kind) for kind, watcher in self._watchers.items() if not watcher.current)

    def problems(self) -> list[str]:
        return list(dict.fromkeys(watcher.problem for watcher in self._watchers.values() if watcher.problem))

    def follow(self, kinds: Collection[Kind]) -> None:
        """Watch exactly these kinds. Dropping the others lets an undone edit of the conf end its watches' faults."""
        for kind in [kind for kind in self._watchers if kind not in kinds]:
            del self._watchers[kind]
            for task in self._tasks_of.pop(kind):
                task.cancel()
            self.post(partial(Store.listed, kind=kind, api_version=None, objects=(), resource_version=0))
        for kind in kinds:
            if kind not in self._watchers:
                self._watchers[kind] = Watcher(self._client, kind, self.post)
                self._tasks_of[kind] = [self._spawn(self._watchers[kind].run())]

    def post(self, update: Update) -> None:
        self._updates.append(update)
        self.has_updates.set()

    def take(self) -> Update:
        """All that has been posted, as one update."""
        self.has_updates.clear()
        self._log_problems()
        updates, self._updates = self._updates, []

        def apply(store: Store) -> None:
            for update in updates:
                update(store)
            updates.clear()

        return apply

    async def catch_up(self) -> None:
        """Wait until all that was written before this call has been posted."""

        async def one(watcher: Watcher) -> None:
            while True:
                try:
                    return await watcher.catch_up()
                except ApiError as error:
                    _log.warning("cannot catch up", extra={"fields": {"kind": str(watcher.kind), "why": str(error)}})
                    await asyncio.sleep(0.5)

        async with asyncio.TaskGroup() as tasks:
            for kind, watcher in self._watchers.items():
                self._tasks_of[kind].append(tasks.create_task(one(watcher)))

    def _log_problems(self) -> None:
        problems = self.problems()
        for problem in problems:
            if problem not in self._logged_problems:
                _log.error("not scheduling", extra={"fields": {"why": problem}})
                self._logged_problems.append(problem)
        if self._logged_problems and not problems:
            _log.info("the cluster can be read again")
            self._logged_problems.clear()
