"""Runs the simulated controllers whenever an object that they watch changes, or one of their timers is due."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable

from pumice.errors import InputError
from pumice.manifests.kinds import Kind, Object
from pumice.manifests.meta import controller_of
from pumice.model.timers import Timers
from pumice.simulator.api import MemoryApi
from pumice.simulator.controllers.base import OwnerController, SimulatedController

_WorkItem = tuple[SimulatedController, str]
"""A controller, and the key that it is to reconcile."""


class ControllerManager:
    """One work queue for all simulated controllers, fed by the API's changes and by the controllers' timers."""

    def __init__(self, api: MemoryApi, controllers: Iterable[SimulatedController]) -> None:
        self.problems: dict[_WorkItem, str] = {}
        """Why a controller could not reconcile a key. `retry` queues those keys again."""
        self._api = api
        self._listeners: defaultdict[tuple[Kind, str | None], list[SimulatedController]] = defaultdict(list)
        """By the kind that is watched and, for controllers that watch only what they own, the owner's kind."""
        self._due: deque[_WorkItem] = deque()
        self._queued: set[_WorkItem] = set()
        self._timers: Timers[_WorkItem] = Timers()
        for controller in controllers:
            self.add(controller)
        api.watchers.append(self._on_change)

    def add(self, controller: SimulatedController) -> None:
        main_kind, *other_kinds = controller.kinds
        owned = other_kinds if isinstance(controller, OwnerController) else ()
        for kind in controller.kinds:
            self._listeners[kind, main_kind.name if kind in owned else None].append(controller)
        for obj in self._api.all(main_kind).values():
            for key in controller.affected(main_kind, None, obj):
                self._enqueue((controller, key))

    @property
    def next_time(self) -> float:
        return self._timers.next_time() or math.inf

    def retry(self) -> None:
        for item in self.problems:
            self._enqueue(item)

    def resync(self, kind: Kind) -> None:
        """Have the controllers that watch all objects of this kind reconcile each of them again."""
        for controller in self._listeners[kind, None]:
            for obj in self._api.all(kind).values():
                for key in controller.affected(kind, obj, obj):
                    self._enqueue((controller, key))

    def run_due(self) -> None:
        """Reconcile until nothing more is due at the present time."""
        for item in self._timers.pop_due(self._api.now):
            self._enqueue(item)
        while self._due:
            controller, key = item = self._due.popleft()
            self._queued.remove(item)
            self._timers.cancel(item)
            self.problems.pop(item, None)
            try:
                if (again := controller.reconcile(key)) is not None:
                    self._timers.set(item, again)
            except InputError as error:
                self.problems[item] = str(error)

    def _on_change(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        controllers = self._listeners[kind, None]
        if owner := controller_of(new or old or {}):
            controllers = self._listeners[kind, owner.get("kind", "")] + controllers
        for controller in controllers:
            for key in controller.affected(kind, old, new):
                self._enqueue((controller, key))

    def _enqueue(self, item: _WorkItem) -> None:
        if item not in self._queued:
            self._queued.add(item)
            self._due.append(item)
