"""Asks plugins about devices, and enters their answers in the model."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Set
from dataclasses import replace
from typing import Any

from msgspec import ValidationError, convert, structs

from pumice.hooks.dispatch import Hooks
from pumice.hooks.guard import Impl, wrong_answer
from pumice.model.cluster import Cluster
from pumice.model.devices import Device, DeviceNeeds
from pumice.model.node import Node
from pumice.model.reasons import Reason
from pumice.model.resources import FrozenMap, total_of
from pumice.model.task import Task


class _Unreadable(Reason):
    """Stands in a task's `device_needs` for the details of a plugin that has failed to read it."""

    def __hash__(self) -> int:
        return hash(self.message)


class DevicePlugins:
    """The hooks `read_devices`, `assign_devices` and `bind_annotations` of one conf."""

    def __init__(self, cluster: Cluster, hooks: Hooks) -> None:
        self._cluster = cluster
        self._hooks = hooks
        self._failed: list[Task] = []
        self._resources_of = {
            name: frozenset[str](getattr(plugin, "device_resources", ())) for name, plugin in hooks.plugins.items()
        }
        self._annotating = {impl.plugin for impl in hooks.of["bind_annotations"]}
        self._annotated = {name for plugin in self._annotating for name in self._resources_of[plugin]}

    def open(self) -> None:
        """Put this conf's plugins in charge of devices."""
        self._cluster.change_device_plugins(self._assign, self._read_stand_in, self._add_resources)
        self._cluster.add_device_resources(name for each in self._resources_of.values() for name in each)

    def read_stale(self) -> None:
        """Have the plugins read each pod that is new or has changed, or that depends on something that has."""
        cluster = self._cluster
        for task in self._stale():
            answers = [needs for impl in self._hooks.of["read_devices"] if (needs := self._read(impl, task))]
            cluster.devices.depend_on(task, (topic for needs in answers for topic in needs.depends_on))
            details, request = _summed(cluster.devices.own_requests[task], answers)
            if task.node and any(isinstance(each, _Unreadable) for each in details):  # It keeps what it takes.
                request = FrozenMap(sorted({**task.request, **request}.items()))
            cluster.set_device_needs(task, details, request, tuple(each for needs in answers for each in needs.held))

    def retry_failed(self) -> None:
        """Read the pods again on which a plugin has failed."""
        failed, self._failed = self._failed, []
        for task in failed:
            self._cluster.devices.note_change(task)
        self.read_stale()

    def annotated_resources(self) -> Set[str] | None:
        """The resources of which a pod has to request one for `bind_annotations` to be asked; None if it need not.

        The set grows as plugins add resources.
        """
        return self._annotated if all(self._resources_of[plugin] for plugin in self._annotating) else None

    def annotations(self, task: Task, node: Node) -> dict[str, str] | Reason:
        """What the plugins want on the task's Binding; a Reason if one of them has failed, or objects."""
        merged: dict[str, str] = {}
        for impl in self._hooks.of["bind_annotations"]:
            if (resources := self._resources_of[impl.plugin]) and resources.isdisjoint(task.request):
                continue
            answer = impl.call(task, node)
            if isinstance(answer, Mapping) and not all(isinstance(text, str) for text in (*answer, *answer.values())):
                answer = impl.fail(wrong_answer(answer, "a mapping of text to text"))
            if isinstance(answer, Reason):
                return answer
            merged = {**(answer or {}), **merged}
        return merged

    def _add_resources(self, plugin: str, names: Collection[str]) -> None:
        if plugin in self._annotating and self._resources_of[plugin]:  # Otherwise it is asked about all pods, or none.
            self._resources_of[plugin] |= frozenset(names)
            self._annotated.update(names)

    def _stale(self) -> Iterator[Task]:
        """Reading one pod may show that another has to be read again."""
        for _ in range(2):
            yield from self._cluster.devices.take_stale()

    def _read_stand_in(self, task: Task) -> None:
        answers = [needs for impl in self._hooks.of["read_devices"] if (needs := self._read(impl, task))]
        task.set_device_needs(*_summed(task.request, answers))

    def _read(self, impl: Impl, task: Task) -> DeviceNeeds | None:
        answer = impl.call(task)
        if isinstance(answer, DeviceNeeds):
            try:
                hash(answer.details)
                request = convert(dict(answer.request), dict[str, int])
                topics = convert(answer.depends_on, tuple[str, ...])
                if min(request.values(), default=0) >= 0:
                    return DeviceNeeds(answer.details, request, _signed(answer.held, impl.plugin), topics)
            except (TypeError, ValueError, ValidationError):
                pass
            answer = impl.fail(wrong_answer(answer, "hashable details, whole amounts, Devices, and topics as text"))
        if answer is None:
            return None
        self._failed.append(task)
        held = tuple(each for each in task.devices if each.plugin == impl.plugin)
        return DeviceNeeds(_Unreadable(answer.message, answer.code, answer.plugin), held=held)

    def _assign(self, task: Task, node: Node, preferred: tuple[Device, ...]) -> tuple[Device, ...] | Reason:
        if unreadable := next((each for each in task.device_needs if isinstance(each, _Unreadable)), None):
            return Reason(unreadable.message, unreadable.code, unreadable.plugin)
        devices: tuple[Device, ...] = ()
        for impl in self._hooks.of["assign_devices"]:
            answer = impl.call(task, node, tuple(each for each in preferred if each.plugin == impl.plugin))
            try:
                devices += () if isinstance(answer, Reason) else _signed(answer or (), impl.plugin)
            except (TypeError, ValidationError):
                answer = impl.fail(wrong_answer(answer, "a list of Devices, a Reason or None"))
            if isinstance(answer, Reason):
                return replace(answer, permanent=False)
        return devices


def _summed(own: FrozenMap[int], answers: list[DeviceNeeds]) -> tuple[tuple[Hashable, ...], FrozenMap[int]]:
    """A task's `device_needs`, and its request with what the plugins add."""
    request = total_of((own, *(needs.request for needs in answers)))
    return tuple(needs.details for needs in answers), FrozenMap(each for each in sorted(request.items()) if each[1])


def _signed(devices: Iterable[Any], plugin: str) -> tuple[Device, ...]:
    """Checked copies with the plugin's name. They end up in a claim's annotation, so their types have to be right."""
    return tuple(convert({**structs.asdict(each), "plugin": plugin}, Device) for each in devices)
