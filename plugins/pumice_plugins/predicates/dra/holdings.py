"""Which claim holds which device: by the API server, by a write that is on its way, or by a placement.

A claim is *firm* if it will still hold its devices once the leaving pods have gone: a task that uses it stays, or
nothing would ever clear its allocation. Plans count firm claims only. So the devices of a victim are free as soon as it
is taken on trial, and those of a shared claim only when all of its users are. A bind has to wait for the other claims
too.
"""

from collections.abc import Iterator
from typing import NamedTuple

from pumice.api import Device, Task
from pumice_plugins.predicates.dra.allocator import Amounts, Taken
from pumice_plugins.predicates.dra.inventory import ANY_NODE, Inventory
from pumice_plugins.predicates.dra.objects import Reach


class Allocated(NamedTuple):
    """An allocation that is in the API server, or on its way there."""

    devices: tuple[Device, ...]
    reach: Reach
    is_lasting: bool = False
    """It will not be cleared when its pods have gone."""


class Holding(NamedTuple):
    """What one claim holds."""

    devices: tuple[Device, ...]
    is_firm: bool
    is_allocated: bool
    gives_way: bool
    """It ends with running pods, so that a reservation can wait for it."""


class Holdings:
    """The holdings of all claims, by key and by device. `changed_since` tells caches which nodes to look at again."""

    def __init__(self, inventory: Inventory) -> None:
        self.of: dict[str, Holding] = {}
        self.allocated: dict[str, Allocated] = {}
        self.staying: dict[str, dict[Task, tuple[Device, ...]]] = {}
        """By claim, the tasks that use it and stay, each with the devices that it has through the claim."""
        self.clock = 0
        self._inventory = inventory
        self._on: dict[str, dict[str, list[Amounts]]] = {}
        """By device and claim."""
        self._changed_at: dict[str, int] = {}
        """By place, the latest last."""

    def set_allocated(self, key: str, allocated: Allocated | None) -> None:
        if allocated:
            self.allocated[key] = allocated
        else:
            self.allocated.pop(key, None)
        self._update(key)

    def count(self, task: Task, sign: int) -> list[str]:
        """Follow `task_counted`. Returns the keys of the claims through which the task holds devices."""
        by_claim: dict[str, list[Device]] = {}
        for device in task.devices:
            if device.resource_claim:
                by_claim.setdefault(device.resource_claim, []).append(device)
        for key, devices in by_claim.items() if task.state.stays else ():
            users = self.staying.setdefault(key, {})
            if sign > 0:
                users[task] = tuple(devices)
            else:
                users.pop(task, None)  # It may have been counted before this plugin was made.
            if not users:
                del self.staying[key]
            self._update(key)
        return list(by_claim)

    def planned(self, device: str) -> Iterator[Amounts]:
        """A `Taken` for the time when the leaving pods have gone."""
        return (each for key, uses in self._on.get(device, {}).items() if self.of[key].is_firm for each in uses)

    def now(self, device: str) -> Iterator[Amounts]:
        """A `Taken` for a pod that is to bind at once."""
        return (each for uses in self._on.get(device, {}).values() for each in uses)

    def unyielding(self, device: str) -> Iterator[Amounts]:
        """A `Taken` for a reservation, which can wait for running pods to end."""
        return (each for key, uses in self._on.get(device, {}).items() if not self.of[key].gives_way for each in uses)

    def in_the_api(self, *, only_firm: bool = False) -> Taken:
        """A `Taken` for an allocation that is about to be written."""

        def taken(device: str) -> Iterator[Amounts]:
            for key, uses in self._on.get(device, {}).items():
                if self.of[key].is_allocated and (self.of[key].is_firm or not only_firm):
                    yield from uses

        return taken

    def changed_since(self, clock: int) -> Iterator[str]:
        """The names of the nodes whose devices were taken or freed, with `ANY_NODE` if that could be any."""
        for place, changed_at in reversed(self._changed_at.items()):
            if changed_at <= clock:
                return
            yield place

    def forget_changes(self) -> None:
        """Call this when no cache is left that could ask."""
        self._changed_at.clear()

    def _update(self, key: str) -> None:
        allocated, (user, devices) = self.allocated.get(key), next(iter(self.staying.get(key, {}).items()), (None, ()))
        is_lasting = bool(allocated and allocated.is_lasting)
        gives_way = not (is_lasting or (user and user.reserved))
        new = Holding(allocated.devices if allocated else devices, bool(user) or is_lasting, bool(allocated), gives_way)
        old = self.of.pop(key, None)
        if allocated or user:
            self.of[key] = new
        if old == new:
            return
        for device in old.devices if old else ():
            if self._on.get(device.name, {}).pop(key, None) and not self._on[device.name]:
                del self._on[device.name]
        for device in new.devices:
            self._on.setdefault(device.name, {}).setdefault(key, []).append(device.amounts)
        self.clock += 1
        for device in (*(old.devices if old else ()), *new.devices):
            if offer := self._inventory.by_name.get(device.name):
                own = offer.reach if isinstance(offer.reach, str) else ANY_NODE
                for place in offer.pool.places if offer.counters else (own,):
                    self._changed_at.pop(place, None)
                    self._changed_at[place] = self.clock
