"""What a Volcano Job remembers of its pods after they have gone: which succeeded, and which Pumice evicted.

The history is one note in `status.controlledResources`, the only part of the status where Volcano's CRD keeps data
that it does not know.
"""

import re
from collections.abc import Mapping, Set
from itertools import groupby
from typing import Literal

import msgspec
from msgspec import Struct

from pumice.controllers.volcano.job_pods import JobPods, Slot
from pumice.manifests import claim_annotation
from pumice.manifests.kinds import Object
from pumice.manifests.meta import condition_of, spec_of
from pumice.manifests.volcano_jobs import MAX_PODS
from pumice.model.values import parse_time

HISTORY = "pumice.dev/history"

_PEERS_FAIL_WITHIN = 60
"""Seconds after a victim's grace period in which the Job's other pods are taken to fail for lack of it."""
_LONGEST_GRACE = 3600
_RANGE = re.compile(r"([0-9]{1,4})(?:-([0-9]{1,4}))?")


class _Stored(Struct, rename="camel", omit_defaults=True):
    """The JSON in the note. Slots are ranges by task, as in {"worker": "0-3,7"}, and at most `MAX_PODS` in a field."""

    version: Literal[1]
    job_version: int = 0
    """The Job's `status.version`. If that differs, Volcano's controller has restarted the Job, and the note is void."""
    succeeded: dict[str, str] = {}
    evicted: dict[str, str] = {}
    replacing: dict[str, str] = {}
    evicted_at: int = 0
    peers_fail_until: int = 0
    free_restart: bool = False


class JobHistory:
    """A Job's history since it last restarted as a whole. It is read from the status, and written back with it."""

    def __init__(self, note: str | None = None, job_version: int = 0) -> None:
        """Raises ValueError if the note is damaged or in an unknown format."""
        stored = msgspec.json.decode(note, type=_Stored) if note else None
        if not stored or stored.job_version != job_version:
            stored = _Stored(1)
        self.succeeded = _read_slots(stored.succeeded)
        """The slots whose pods have succeeded, whether or not those still exist."""
        self.evicted = _read_slots(stored.evicted)
        """The slots whose pods Pumice evicts or has evicted, until they have new pods."""
        self.replacing = _read_slots(stored.replacing)
        """The slots that were in `evicted`, while their new pods are pending."""
        self.free_restart = stored.free_restart
        """The restart that is under way has cost no retry."""
        self._evicted_at, self._peers_fail_until = stored.evicted_at, stored.peers_fail_until

    def note(self, job_version: int) -> str:
        """The text to store; empty if there is nothing to remember."""
        slots = _write_slots(self.succeeded), _write_slots(self.evicted), _write_slots(self.replacing)
        stored = _Stored(1, job_version, *slots, self._evicted_at, self._peers_fail_until, self.free_restart)
        return "" if stored == _Stored(1, job_version) else msgspec.json.encode(stored).decode()

    def note_victims(self, victims: Mapping[Slot, Object], pods: JobPods, now: float) -> None:
        """Add the pods that Pumice evicts, and drop the slots that have recovered or were spared after all."""
        if not (victims or self.evicted or self.replacing):
            return
        for slot in victims.keys() - self.evicted:
            pod = victims[slot]
            mark = condition_of(pod, "DisruptionTarget") if claim_annotation.is_marked(pod) else None
            began = int(parse_time((mark or {}).get("lastTransitionTime")) or now)
            grace = min(spec_of(pod).get("terminationGracePeriodSeconds", 30), _LONGEST_GRACE)
            self._evicted_at = max(self._evicted_at, began)
            self._peers_fail_until = max(self._peers_fail_until, began + grace + _PEERS_FAIL_WITHIN)
        pending = {slot for slot, phase in pods.phases.items() if phase == "Pending"}
        self.replacing = (self.replacing | self.evicted) & pending
        self.evicted = {*victims, *(slot for slot in self.evicted if pods.has_slot(slot) and slot not in pods.staying)}

    def forget_evictions(self) -> None:
        self.evicted, self.replacing, self._evicted_at, self._peers_fail_until = set(), set(), 0, 0

    def follows_eviction(self, failed_at: float, pod: Object | None) -> bool:
        """Whether a failure came so soon after an eviction by Pumice that the eviction is taken as its cause."""
        was_peer = not pod or parse_time(pod["metadata"]["creationTimestamp"]) < self._evicted_at + 1
        return was_peer and 0 < self._evicted_at <= failed_at <= self._peers_fail_until


def _write_slots(slots: Set[Slot]) -> dict[str, str]:
    if not slots:
        return {}
    ranges: dict[str, list[str]] = {}
    kept = sorted(slot for slot in slots if 0 <= slot.number < MAX_PODS)[:MAX_PODS]
    for (task, _), run in groupby(enumerate(kept), lambda item: (item[1].task, item[1].number - item[0])):
        first, *rest = (slot.number for _, slot in run)
        ranges.setdefault(task, []).append(f"{first}-{rest[-1]}" if rest else str(first))
    return {task: ",".join(parts) for task, parts in ranges.items()}


def _read_slots(ranges: Mapping[str, str]) -> set[Slot]:
    slots: list[Slot] = []
    for task, text in ranges.items():
        for part in text.split(","):
            if not (match := _RANGE.fullmatch(part)):
                raise ValueError(f"{part[:20]!r} is not a range of pods")
            slots += (Slot(task, number) for number in range(int(match[1]), int(match[2] or match[1]) + 1))
            if len(slots) > MAX_PODS:
                raise ValueError(f"it names over {MAX_PODS} pods")
    return set(slots)
