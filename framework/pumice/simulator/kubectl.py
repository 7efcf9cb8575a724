"""The user's side: `kubectl apply`, at once or at each object's time of arrival."""

import contextlib
import heapq
import itertools
import json
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from pumice.errors import InputError
from pumice.manifests.kinds import NAMESPACE, POD, PRIORITY_CLASS, RUNTIME_CLASS, Kind, Object
from pumice.manifests.meta import annotations_of, spec_of
from pumice.model.values import parse_time
from pumice.simulator.api import MemoryApi
from pumice.simulator.manifest import Manifest
from pumice.simulator.patches import apply_patch
from pumice.simulator.timing import ARRIVAL, MAX_SECONDS, parse_seconds

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_NEEDED_BY_OTHERS = (NAMESPACE, PRIORITY_CLASS, RUNTIME_CLASS)
_EDITABLE = ("labels", "annotations", "ownerReferences", "finalizers")


class _Arrival(NamedTuple):
    """An object that is to be applied later. `serial` keeps those of one time in their order."""

    time: float
    serial: int
    manifest: Manifest


class Kubectl:
    """Applies the user's objects to the API, each at its time of arrival."""

    def __init__(self, api: MemoryApi, on_apply: Callable[[Kind, Object], None]) -> None:
        self._api = api
        self._on_apply = on_apply
        self._last_applied: dict[str, Object] = {}
        """What the user last applied for each named object, by its uid."""
        self._arrivals: list[_Arrival] = []
        self._serial = itertools.count()

    @property
    def next_arrival(self) -> float:
        return self._arrivals[0].time if self._arrivals else math.inf

    @property
    def last_arrival(self) -> float:
        return max((arrival.time for arrival in self._arrivals), default=-math.inf)

    @property
    def arrivals_left(self) -> int:
        return len(self._arrivals)

    def submit(self, manifests: Iterable[Manifest]) -> None:
        """Apply one step's objects, or keep them until they arrive.

        The clock first moves past every time that the objects record, so that none of them is from the future.
        """
        api = self._api
        manifests = sorted(manifests, key=lambda manifest: api.kind_of(manifest.obj) not in _NEEDED_BY_OTHERS)
        if (latest := _latest_time((manifest.obj for manifest in manifests), api.now + MAX_SECONDS)) >= api.now:
            api.now = math.floor(latest) + 1.0
        for manifest in manifests:
            arrival = annotations_of(manifest.obj).get(ARRIVAL)
            if arrival and not manifest.obj["metadata"].get("uid") and (delay := parse_seconds(arrival)):
                heapq.heappush(self._arrivals, _Arrival(api.now + delay, next(self._serial), manifest))
            else:
                self._apply(manifest)

    def apply_arrivals(self) -> bool:
        """Apply what is due; say whether there was anything."""
        due = self.next_arrival <= self._api.now
        while self.next_arrival <= self._api.now:
            self._apply(heapq.heappop(self._arrivals).manifest)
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
            stored = self._update(kind, held, obj) if held else api.create(kind, obj)
        except InputError as error:
            raise InputError(f"{manifest.place(*str(error).partition(':')[0].split('.'))}: {error}") from None
        if meta.get("name"):
            self._last_applied[stored["metadata"]["uid"]] = obj
        self._on_apply(kind, stored)

    def _update(self, kind: Kind, held: Object, obj: Object) -> Object:
        last = self._last_applied.get(held["metadata"]["uid"])
        last = _as_last_applied(kind, last) if last else {}
        changes: Object = apply_patch(_editable(last), _editable(obj))
        if kind is POD:
            # Admission has added to these lists, and gates only ever go.
            same = [field for field, value in spec_of(obj).items() if spec_of(last).get(field) == value]
            changes["spec"] = {field: value for field, value in spec_of(changes).items() if field not in same}
        return self._api.edit(kind, held, changes)


def _editable(obj: Object) -> Object:
    meta = obj.get("metadata") or {}
    return {**obj, "metadata": {"labels": {}, "annotations": {}} | {key: meta[key] for key in _EDITABLE if key in meta}}


def _as_last_applied(kind: Kind, obj: Object) -> Object:
    """The part of an object that the user wrote. A saved object also has fields that its cluster added."""
    if not obj["metadata"].get("uid"):
        return obj
    with contextlib.suppress(ValueError, RecursionError):
        last = json.loads(annotations_of(obj).get(_LAST_APPLIED, ""))
        if isinstance(last, dict) and all(isinstance(last.get(part), dict) for part in ("metadata", "spec")):
            return {"metadata": last["metadata"], "spec": last["spec"]}
    return {} if kind is POD else {"spec": spec_of(obj)}


def _latest_time(objects: Iterable[Object], limit: float) -> float:
    """The latest time of creation, start or change of a condition that the objects record, up to the `limit`."""
    times = []
    for obj in objects:
        times.append(obj["metadata"].get("creationTimestamp"))
        if isinstance(status := obj.get("status"), dict):
            times.append(status.get("startTime"))
            if isinstance(conditions := status.get("conditions"), list):
                times += [held.get("lastTransitionTime") for held in conditions if isinstance(held, dict)]
    parsed = map(_time_or_zero, {time for time in times if isinstance(time, str)})
    return max((time for time in parsed if time <= limit), default=0.0)


def _time_or_zero(text: str) -> float:
    try:
        return parse_time(text)
    except InputError:
        return 0.0
