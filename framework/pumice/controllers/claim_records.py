"""Stores each claim in an annotation, so that a restarted scheduler still holds the room that it evicted for."""

from collections.abc import Iterable

from pumice.controllers.base import Context, Controller, Effect
from pumice.manifests import claim_annotation
from pumice.manifests.claim_annotation import CLAIM
from pumice.manifests.kinds import POD, POD_GROUP, Kind, Object
from pumice.manifests.meta import annotations_of, key_of
from pumice.manifests.writes import patch
from pumice.model.job import Job
from pumice.model.task import CLAIMED

Holder = tuple[Kind, str]
"""The kind and key of the object that carries a job's claim annotation."""


class ClaimRecords(Controller[Holder]):
    """Keeps the claim annotation on the claimant's PodGroup or, if the claimant has none, on one of its pods."""

    kinds = (POD_GROUP, POD)
    needs = ((POD_GROUP, "patch"), (POD, "patch"))

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.feed = context.cluster.job_feed()
        self._jobs: dict[Holder, Job] = {}
        self._holders: dict[Job, Holder] = {}

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[Holder]:
        if new and (CLAIM in annotations_of(new) or (old and CLAIM in annotations_of(old))):
            return ((kind, key_of(new)),)
        return ()

    def noticed(self) -> Iterable[Holder]:
        keys = []
        for job in self.feed:
            if job in self._holders:
                keys.append(self._holders.pop(job))
                self._jobs.pop(keys[-1], None)
            if job.claim and (holder := _holder(job)):
                self._holders[job], self._jobs[holder] = holder, job
                keys.append(holder)
        self.feed.clear()
        return keys

    def subject(self, key: Holder) -> Object | None:
        return self.store.get(*key)

    def reconcile(self, key: Holder, now: float) -> Iterable[Effect]:
        kind, name = key
        obj, job = self.store.get(kind, name), self._jobs.get(key)
        claim = job.claim if job else None
        if claim and claim.is_brief:
            return
        wanted = claim_annotation.encode(job, claim) if job and claim else None
        if obj and annotations_of(obj).get(CLAIM) != wanted:
            yield patch(kind, obj, {"metadata": {"annotations": {CLAIM: wanted}}})
        elif obj and claim:
            claim.set_recorded(True)


def _holder(job: Job) -> Holder | None:
    if job.uid and not job.workload:
        return POD_GROUP, job.key
    first = min((task.key for task in job.tasks.values() if task.state is CLAIMED), default=None)
    return (POD, first) if first else None
