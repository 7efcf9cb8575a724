"""Detects a simulation that would never come to rest."""

from collections import Counter

from pumice.engine.core import Step
from pumice.manifests.kinds import BATCH_JOB, POD, WORKLOAD, Kind, Object
from pumice.manifests.meta import is_true, status_of
from pumice.model.records import Evicted
from pumice.simulator.api import MemoryApi
from pumice.simulator.evictions import EvictionCounter
from pumice.simulator.job_index import JobIndex
from pumice.simulator.status import exceeded_deadline

_MOST_EVICTIONS = 20
"""How many times over a job may lose each of its parts while the input stands still."""
_MOST_ROUNDS = 2000
"""How many steps the engine may take while the input stands still, besides ten for each object."""


def _has_finished(kind: Kind, obj: Object) -> bool:
    if kind is POD:
        return status_of(obj).get("phase") == "Succeeded"
    if kind is BATCH_JOB:
        return is_true(obj, "Failed")
    return kind is WORKLOAD and not obj["metadata"].get("ownerReferences") and is_true(obj, "Finished")


class Watchdog:
    """Counts evictions and engine steps since the input last changed, by an arrival or by work that finished."""

    def __init__(self, api: MemoryApi, job_index: JobIndex, eviction_counter: EvictionCounter) -> None:
        self._api = api
        self._job_index = job_index
        self._eviction_counter = eviction_counter
        self._rounds = 0
        self._failed_pods = 0
        """Pods that exceeded their deadline. They stay as objects, but must not earn an endless Job more steps."""
        self._last_round = (0.0, 0)
        self._losses: Counter[str] = Counter()
        self._sizes: Counter[str] = Counter()
        api.watchers.append(self._on_change)

    def reset(self) -> None:
        self._rounds = self._failed_pods = 0
        self._losses.clear()
        self._sizes.clear()

    def detects_loop(self, step: Step) -> bool:
        """Count a step, and say whether there have now been too many evictions or steps."""
        now, version = self._api.now, self._api.resource_version
        last_time, last_version = self._last_round
        if now == last_time or version != last_version:
            self._rounds += 1
        self._last_round = now, version
        for record in step.records:
            if isinstance(record, Evicted):
                self._losses[key := self._eviction_counter.victim(record)] += 1
                if self._losses[key] > _MOST_EVICTIONS and self._losses[key] > _MOST_EVICTIONS * self._size(key):
                    return True
        return self._rounds > _MOST_ROUNDS + 10 * max(0, len(self._api.objects()) - self._failed_pods)

    def _size(self, key: str) -> int:
        """How many parts of a job could be evicted one by one."""
        if key not in self._sizes:
            parts = self._job_index.parts(key)
            self._sizes[key] = len(parts.workloads or parts.pods)
        return self._sizes[key]

    def _on_change(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if old and new and self._rounds and _has_finished(kind, new) and not _has_finished(kind, old):
            self.reset()
        elif kind is POD and exceeded_deadline(new) and not exceeded_deadline(old):
            self._failed_pods += 1
