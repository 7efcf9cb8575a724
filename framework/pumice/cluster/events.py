"""Kubernetes Events: repeats are merged, and the backlog is bounded."""

import asyncio
import itertools
import logging
import time
from collections import OrderedDict
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from pumice.cluster.client import ApiError, path_of
from pumice.cluster.writing import Writer
from pumice.manifests.kinds import EVENT, Object
from pumice.manifests.writes import Event
from pumice.model.values import format_time

_log = logging.getLogger(__name__)
_BACKLOG = 50_000
_REMEMBERED = 4096
_MESSAGE_LENGTH = 1024
_TRIES = 4


class _Topic(NamedTuple):
    """Events that agree in all of this are one Event with a count."""

    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str
    reason: str
    message: str
    warning: bool


def _topic_of(event: Event) -> _Topic:
    about, meta = event.about, event.about["metadata"]
    subject = about["apiVersion"], about["kind"], meta.get("namespace", ""), meta["name"], meta.get("uid", "")
    return _Topic._make((*map(str, (*subject, event.reason)), str(event.message)[:_MESSAGE_LENGTH], event.warning))


@dataclass(slots=True)
class _Series:
    first: float
    last: float
    count: int = 0
    name: str = ""
    """That of its Event, once there may be one."""


class Events:
    def __init__(self, writer: Writer, component: str) -> None:
        self.dropped = 0
        self._writer = writer
        self._component = component
        self._waiting: dict[_Topic, _Series] = {}
        self._sent: OrderedDict[_Topic, _Series] = OrderedDict()
        self._serial = itertools.count(time.time_ns())

    def add(self, event: Event) -> None:
        try:
            topic, now = _topic_of(event), time.time()
        except (AttributeError, KeyError, TypeError):  # it may come from a plugin
            _log.warning("event about no object", extra={"fields": {"reason": event.reason, "why": event.message}})
            return
        if not (series := self._waiting.get(topic)):
            # The last tenth of the backlog is kept for warnings.
            if len(self._waiting) >= (_BACKLOG if event.warning else _BACKLOG * 0.9):
                self.dropped += 1
                return
            series = self._waiting[topic] = self._sent.pop(topic, _Series(now, now))
            self._writer.events.add(partial(self._send, topic))
        series.count += 1
        series.last = now

    async def _send(self, topic: _Topic) -> None:
        series = self._sent[topic] = self._waiting.pop(topic)
        if len(self._sent) > _REMEMBERED:
            self._sent.popitem(last=False)
        exists = bool(series.name)
        series.name = series.name or f"{topic.name[:200].rstrip('-.')}.{next(self._serial):x}"
        for tries in range(_TRIES):
            try:
                await self._write(topic, series, exists)
                return
            except ApiError as error:
                if error.status == (404 if exists else 409):
                    exists = not exists  # it has expired, or the answer to its creation was lost
                elif error.passing:
                    await asyncio.sleep(0.1 * 4**tries)
                else:
                    _log.warning("event refused", extra={"fields": {"reason": topic.reason, "why": str(error)}})
                    break
        self.dropped += 1

    async def _write(self, topic: _Topic, series: _Series, exists: bool) -> None:
        path = path_of(EVENT, "v1", topic.namespace or "default", series.name if exists else "")
        tally: Object = {"count": series.count, "lastTimestamp": format_time(series.last)}
        if exists:
            await self._writer.send("PATCH", path, tally, "application/merge-patch+json")
            return
        subject = dict(zip(("apiVersion", "kind", "namespace", "name", "uid"), topic, strict=False))
        event = {
            "metadata": {"name": series.name},
            "involvedObject": subject,
            "type": "Warning" if topic.warning else "Normal",
            "reason": topic.reason,
            "message": topic.message,
            "source": {"component": self._component},
            "reportingComponent": self._component,
            "firstTimestamp": format_time(series.first),
        }
        await self._writer.send("POST", path, event | tally)
