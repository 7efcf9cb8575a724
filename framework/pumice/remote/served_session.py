"""The `session` that a served plugin's hooks get."""

from collections.abc import Mapping
from typing import Any, NoReturn

import msgspec

from pumice.api import Kind, Object, PluginError, Queue, Resources, Session, Task
from pumice.model.changes import EVERYTHING
from pumice.remote.mirror import Mirror
from pumice.remote.v1 import plugin_pb2 as pb


class ServedSession(Session):
    """Reads from the mirror, and collects what the plugin asks for in `effects`, which go back to the scheduler.

    Reads of what a placement can change count as `usage_reads`, so that the answer is not taken to be steady.
    """

    def __init__(self, mirror: Mirror, *parts: Any) -> None:
        super().__init__(*parts)
        self._fresh = mirror.fresh
        self.effects = pb.Effects()
        self.watched: dict[Kind, dict[str, Object]] = {}

    def objects(self, kind: Kind) -> Mapping[str, Object]:
        if kind not in self.watched:
            raise PluginError(f"to read {kind} over gRPC, name the kind in the plugin's `watches`")
        return self.watched[kind]

    @property
    def tasks(self) -> Mapping[str, Task]:
        self._cluster.nodes.note_usage_read()
        return self._cluster.tasks

    def promised(self, queue: Queue) -> Resources:
        self._cluster.nodes.note_usage_read()
        return super().promised(queue)

    def elastic(self, queue: Queue) -> Resources:
        self._cluster.nodes.note_usage_read()
        return super().elastic(queue)

    def expected_end(self, task: Task) -> NoReturn:
        raise PluginError("over gRPC, a plugin cannot read expected ends")

    def is_fresh(self, task: Task) -> bool:
        return task.uid in self._fresh

    def wake(self, topic: str = EVERYTHING) -> None:
        if topic not in self.effects.wake:
            self.effects.wake.append(topic)

    def wake_at(self, time: float) -> None:
        self.effects.wake_at.append(time)

    def refresh(self) -> None:
        self._cluster.nodes.plugin_cache.clear()
        self.effects.refresh = True

    def warn(self, about: Object, reason: str, message: str) -> None:
        self.effects.warnings.add(object_json=msgspec.json.encode(about), reason=reason, message=message)

    def write(self, write: object) -> NoReturn:
        raise PluginError("over gRPC, a plugin cannot write with the scheduler's credentials")
