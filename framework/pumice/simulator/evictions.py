"""Evictions as the user sees them: by top-level job, not by PodGroup or Workload."""

from collections import Counter
from typing import NamedTuple

from pumice.engine import EngineView
from pumice.manifests.kinds import POD, WORKLOAD, Kind, Object
from pumice.manifests.meta import is_true, status_of
from pumice.model.lost_work import LostWork
from pumice.model.records import Evicted
from pumice.simulator.api import MemoryApi
from pumice.simulator.job_index import JobIndex, pods_in
from pumice.simulator.status import holds_quota


class Eviction(NamedTuple):
    """Pods that one job lost at one time. `victim` and `claimant` are the keys of top-level jobs."""

    time: float
    victim: str
    claimant: str | None
    action: str
    message: str
    pods: int
    summary: str
    """`message` without the UIDs and queue paths that Kueue's wording has."""
    lost: LostWork
    choice: str
    """Why this victim was chosen, and not another."""


def append_eviction(evictions: list[Eviction], new: Eviction) -> None:
    """Append an eviction, or merge it into the last one if the two differ only in their pods."""
    if evictions and evictions[-1]._replace(pods=new.pods, lost=new.lost) == new:
        last = evictions.pop()
        new = new._replace(pods=last.pods + new.pods, lost=last.lost + new.lost)
    evictions.append(new)


class EvictionCounter:
    """Counts in `lost` the pods that each top-level job loses to evictions."""

    def __init__(self, api: MemoryApi, job_index: JobIndex) -> None:
        self.lost: Counter[str] = Counter()
        self._api = api
        self._job_index = job_index
        self._counted: set[str] = set()
        """The Workloads whose present eviction is in `lost`."""
        self._queued: set[str] = set()
        """The jobs that have had a Workload."""
        api.watchers.append(self._on_change)

    def victim(self, record: Evicted) -> str:
        """The key of the job that an eviction hits."""
        obj = self._api.get(POD, record.pods[0]) if record.pods else self._api.get(WORKLOAD, record.job)
        return self._job_index.key(obj) if obj else record.job

    def eviction(self, view: EngineView, record: Evicted) -> Eviction:
        claimant = record.claimant and self._job_index.of_model_job(view, record.claimant)
        message = record.message.replace(record.claimant, claimant) if record.claimant and claimant else record.message
        message = self._job_index.with_top_keys(view, message, record.jobs)
        pods = len(record.pods) or pods_in(self._api.get(WORKLOAD, record.job) or {})
        summary = self._job_index.with_top_keys(view, record.summary, (record.claimant, record.job, *record.jobs))
        now, victim = self._api.now, self.victim(record)
        return Eviction(now, victim, claimant, record.action, message, pods, summary, record.lost, record.choice)

    def pod_deleted(self, pod: Object, chosen: bool) -> None:
        """Count a running pod that the engine deleted, if it was `chosen` as a victim or its job lost others."""
        key = self._job_index.key(pod)
        if key not in self._queued and (chosen or key in self.lost):
            self.lost[key] += 1

    def _on_change(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind is not WORKLOAD or not new:
            return
        uid = new["metadata"]["uid"]
        stays = status_of(new).get("admission") and not is_true(new, "Evicted")
        if stays:
            self._counted.discard(uid)
            if not holds_quota(old):
                self._queued.update(key for key, _ in self._job_index.pods_by_job(new))
        elif (
            holds_quota(old) and uid not in self._counted and (is_true(new, "Evicted") or not is_true(new, "Finished"))
        ):
            self._counted.add(uid)
            for key, count in self._job_index.pods_by_job(new):
                self.lost[key] += count
