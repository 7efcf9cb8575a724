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


class _EventKey(NamedTuple):
    """Events that agree in all of this are one Event with a count."""

    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str
    reason: str
    message: str
    warning: bool


def _key_of(event: Event) -> _EventKey:
    about, meta = event.about, event.about["metadata"]
    subject = about["apiVersion"], about["kind"], meta.get("namespace", ""), meta["name"], meta.get("uid", "")
    return _EventKey._make((*map(str, (*subject, event.reason)), str(event.message)[:_MESSAGE_LENGTH], event.warning))


@dataclass(slots=True)
class _Series:
    """The repeats of one event: when the first and the last happened, and how many there were."""

    first: float
    last: float
    count: int = 0
    name: str = ""
    """The name of the Event object, from the first attempt to create it."""


class Events:
    """Writes Events to the API server. A repeat raises the count of the existing Event."""

    def __init__(self, writer: Writer, component: str) -> None:
        self.dropped = 0
        self._writer = writer
        self._component = component
        self._waiting: dict[_EventKey, _Series] = {}
        self._sent: OrderedDict[_EventKey, _Series] = OrderedDict()
        self._serial = itertools.count(time.time_ns())

    def add(self, event: Event) -> None:
        try:
            key, now = _key_of(event), time.time()
        except (AttributeError, KeyError, TypeError):  # it may come from a plugin
            _log.warning("event about no object", extra={"fields": {"reason": event.reason, "why": event.message}})
            return
        if not (series := self._waiting.get(key)):
            # The last tenth of the backlog is kept for warnings.
            if len(self._waiting) >= (_BACKLOG if event.warning else _BACKLOG * 0.9):
                self.dropped += 1
                return
            series = self._waiting[key] = self._sent.pop(key, _Series(now, now))
            self._writer.events.add(partial(self._send, key))
        series.count += 1
        series.last = now

    async def _send(self, key: _EventKey) -> None:
        series = self._sent[key] = self._waiting.pop(key)
        if len(self._sent) > _REMEMBERED:
            self._sent.popitem(last=False)
        exists = bool(series.name)
        series.name = series.name or f"{key.name[:200].rstrip('-.')}.{next(self._serial):x}"
        for tries in range(_TRIES):
            try:
                await self._write(key, series, exists)
                return
            except ApiError as error:
                if error.status == (404 if exists else 409):
                    exists = not exists  # it has expired, or the answer to its creation was lost
                elif error.is_transient:
                    await asyncio.sleep(0.1 * 4**tries)
                else:
                    _log.warning("event refused", extra={"fields": {"reason": key.reason, "why": str(error)}})
                    break
        self.dropped += 1

    async def _write(self, key: _EventKey, series: _Series, exists: bool) -> None:
        path = path_of(EVENT, "v1", key.namespace or "default", series.name if exists else "")
        repeats: Object = {"count": series.count, "lastTimestamp": format_time(series.last)}
        if exists:
            await self._writer.send("PATCH", path, repeats, "application/merge-patch+json")
            return
        subject = {
            "apiVersion": key.api_version,
            "kind": key.kind,
            "namespace": key.namespace,
            "name": key.name,
            "uid": key.uid,
        }
        event = {
            "metadata": {"name": series.name},
            "involvedObject": subject,
            "type": "Warning" if key.warning else "Normal",
            "reason": key.reason,
            "message": key.message,
            "source": {"component": self._component},
            "reportingComponent": self._component,
            "firstTimestamp": format_time(series.first),
        }
        await self._writer.send("POST", path, event | repeats)
