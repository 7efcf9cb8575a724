"""The user's side: `kubectl apply`, at once or at each object's time of arrival."""

import contextlib
import heapq
import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pumice.documents import Document
from pumice.errors import InputError
from pumice.manifests.fields import dig
from pumice.manifests.kinds import NAMESPACE, POD, PRIORITY_CLASS, RUNTIME_CLASS, Kind, Object
from pumice.manifests.meta import annotations_of, spec_of
from pumice.model.values import parse_duration, parse_time
from pumice.simulator.api import MemoryApi
from pumice.simulator.patches import apply_patch

ARRIVAL = "pumice.dev/arrival"
RUN_TIME = "pumice.dev/run-time"
MAX_SECONDS = 100 * 365 * 86400

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_NEEDED_BY_OTHERS = (NAMESPACE, PRIORITY_CLASS, RUNTIME_CLASS)
_EDITABLE = ("labels", "annotations", "ownerReferences", "finalizers")


@dataclass(frozen=True, slots=True)
class Manifest:
    """An object, and where the user wrote it."""

    obj: Object
    document: Document | None = None
    path: tuple[str | int, ...] = ()
    if_absent: bool = False
    """It is only a stand-in, for an object that the user may have given already."""

    def place(self, *path: str | int) -> str:
        """The start of a message about the value at this path: "jobs.yaml:12: Job train"."""
        meta = self.obj.get("metadata")
        name = (meta.get("name") or meta.get("generateName")) if isinstance(meta, dict) else None
        title = f"{self.obj.get('kind') or 'object'} {name or ''}"[:120].strip()
        return f"{self.document.place(*self.path, *path)}: {title}" if self.document else title


def parse_seconds(value: object) -> float:
    """A span of simulated time: a Go duration, or a number of seconds."""
    try:
        seconds = float(str(value))
    except ValueError:
        seconds = parse_duration(value)
    if not 0 <= seconds <= MAX_SECONDS:
        raise InputError(f"{str(value)[:60]!r} is not between 0 and the limit of 100 years")
    return seconds


def annotations_in(obj: Object) -> Iterator[tuple[tuple[str | int, ...], Mapping[str, str]]]:
    """Those of the object and of its pod templates, each with the path to its `metadata`."""
    if annotations := annotations_of(obj):
        yield (), annotations
    if not isinstance(spec := obj.get("spec"), dict):
        return
    templates: dict[tuple[str | int, ...], Any] = {("spec", "template"): spec["template"]} if "template" in spec else {}
    if isinstance(tasks := spec.get("tasks"), list):
        templates |= {("spec", "tasks", index, "template"): dig(task, "template") for index, task in enumerate(tasks)}
    for path, template in templates.items():
        if isinstance(held := dig(template, "metadata", "annotations"), dict):
            yield path, held


def is_timed(obj: Object) -> bool:
    return any(ARRIVAL in annotations or RUN_TIME in annotations for _, annotations in annotations_in(obj))


class Kubectl:
    def __init__(self, api: MemoryApi, on_apply: Callable[[Kind, Object], None]) -> None:
        self._api = api
        self._on_apply = on_apply
        self._last: dict[tuple[Kind, str], Object] = {}
        self._arrivals: list[tuple[float, int, Manifest]] = []
        self._serial = itertools.count()

    @property
    def next_arrival(self) -> float:
        return self._arrivals[0][0] if self._arrivals else math.inf

    @property
    def arrivals_left(self) -> int:
        return len(self._arrivals)

    def submit(self, manifests: Iterable[Manifest]) -> None:
        """Apply one step's objects, or keep them for later. The clock first moves past the times that they record."""
        api = self._api
        manifests = sorted(manifests, key=lambda manifest: api.kind_of(manifest.obj) not in _NEEDED_BY_OTHERS)
        if (latest := _latest_time(manifest.obj for manifest in manifests)) >= api.now:
            api.now = math.floor(latest) + 1.0
        for manifest in manifests:
            arrival = annotations_of(manifest.obj).get(ARRIVAL)
            if arrival and not manifest.obj["metadata"].get("uid") and (delay := parse_seconds(arrival)):
                heapq.heappush(self._arrivals, (api.now + delay, next(self._serial), manifest))
            else:
                self._apply(manifest)

    def apply_arrivals(self) -> bool:
        """Apply what is due; say whether there was anything."""
        due = self.next_arrival <= self._api.now
        while self.next_arrival <= self._api.now:
            self._apply(heapq.heappop(self._arrivals)[2])
        return due

    def _apply(self, manifest: Manifest) -> None:
        api, obj = self._api, manifest.obj
        kind, meta = api.kind_of(obj), obj["metadata"]
        key = f"{meta.get('namespace') or 'default'}/{meta.get('name')}" if kind.namespaced else meta.get("name")
        held = api.get(kind, key) if meta.get("name") else None
        if obj.get("$patch") == "delete":
            if held:
                api.delete(kind, held)
            return
        if held and manifest.if_absent:
            return
        if held and meta.get("uid") not in (None, held["metadata"]["uid"]):
            api.remove(kind, held, cascade=False)
            held = None
        try:
            stored = self._update(kind, held, self._last.get((kind, key)), obj) if held else api.create(kind, obj)
        except InputError as error:
            raise InputError(f"{manifest.place(*str(error).partition(':')[0].split('.'))}: {error}") from None
        self._last[kind, key] = obj
        self._on_apply(kind, stored)

    def _update(self, kind: Kind, held: Object, last: Object | None, obj: Object) -> Object:
        last = _as_last_applied(kind, last) if last else {}
        changes: Object = apply_patch(_editable(last), _editable(obj))
        if kind is POD:
            # Admission has added to these lists, and gates only ever go.
            same = [field for field, value in spec_of(obj).items() if spec_of(last).get(field) == value]
            changes["spec"] = {field: value for field, value in spec_of(changes).items() if field not in same}
        return self._api.patch(kind, held, changes)


def _editable(obj: Object) -> Object:
    meta = obj.get("metadata") or {}
    return {**obj, "metadata": {"labels": {}, "annotations": {}} | {key: meta[key] for key in _EDITABLE if key in meta}}


def _as_last_applied(kind: Kind, obj: Object) -> Object:
    """What the user is taken to have written, of an object that may have been saved from a cluster."""
    if not obj["metadata"].get("uid"):
        return obj
    with contextlib.suppress(ValueError, RecursionError):
        last = json.loads(annotations_of(obj).get(_LAST_APPLIED, ""))
        if isinstance(last, dict) and all(isinstance(last.get(part), dict) for part in ("metadata", "spec")):
            return {"metadata": last["metadata"], "spec": last["spec"]}
    return {} if kind is POD else {"spec": spec_of(obj)}


def _latest_time(objects: Iterable[Object]) -> float:
    """Of those that saved objects record."""
    times = []
    for obj in objects:
        times.append(obj["metadata"].get("creationTimestamp"))
        if isinstance(status := obj.get("status"), dict):
            times.append(status.get("startTime"))
            if isinstance(conditions := status.get("conditions"), list):
                times += [held.get("lastTransitionTime") for held in conditions if isinstance(held, dict)]
    return max(map(_time_or_zero, {time for time in times if isinstance(time, str)}), default=0.0)


def _time_or_zero(text: str) -> float:
    try:
        return parse_time(text)
    except InputError:
        return 0.0
