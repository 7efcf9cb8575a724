"""Carries out eviction decisions in an order that a crash cannot spoil.

First the claim is recorded, then all of a job's victims are marked, and only then is any of them deleted.
"""

from collections import Counter
from collections.abc import Iterable

from pumice.controllers.base import Context, Controller, Effect
from pumice.manifests import claim_annotation
from pumice.manifests.kinds import POD, POD_GROUP, Kind, Object
from pumice.manifests.pods import LONGEST_GRACE
from pumice.manifests.writes import Event, Outcome, Write, delete, patch
from pumice.model import pod_evictions
from pumice.model.values import format_time
from pumice.model.victim import Eviction

_TRIES_TO_MARK = 3
_TRIES_TO_DELETE = 10


class Evictions(Controller[str]):
    """Marks the pods that sessions have chosen as victims, and then deletes them. Keys are those of their jobs."""

    kinds = (POD,)
    needs = ((POD, "patch status"), (POD, "delete"))

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._open = context.cluster.evictions
        self._by_job: dict[str, dict[str, Eviction]] = {}
        self._refusals: Counter[tuple[str, str]] = Counter()

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        eviction = self._open.get(new["metadata"]["uid"]) if new else None
        return (eviction.task.job.key,) if eviction and eviction.sent and eviction.task.job else ()

    def noticed(self) -> Iterable[str]:
        keys = []
        for eviction in pod_evictions.take_sendable_evictions(self.context.cluster):
            task = eviction.task
            keys.append(key := task.job.key if task.job else task.uid)
            self._by_job.setdefault(key, {})[task.uid] = eviction
        if not self._open:
            self._by_job.clear()
            self._refusals.clear()
        return keys

    def reconcile(self, key: str, now: float) -> Iterable[Effect]:
        evictions = {uid: each for uid, each in self._by_job.pop(key, {}).items() if self._open.get(uid) is each}
        for uid in [uid for uid in evictions if self._refusals["delete", uid] >= _TRIES_TO_DELETE]:
            yield self._give_up(evictions.pop(uid), now)
        if evictions:
            self._by_job[key] = evictions
        unmarked = [
            eviction
            for uid, eviction in evictions.items()
            if not claim_annotation.is_marked(eviction.task.pod) and self._refusals["patch", uid] < _TRIES_TO_MARK
        ]
        yield from (_mark(eviction, now) for eviction in unmarked)
        for eviction in () if unmarked else evictions.values():
            write = delete(POD, eviction.task.pod, events=self._events(eviction))
            if (
                eviction.task.grace_period == LONGEST_GRACE
            ):  # Its own may be longer, and its claimant would never start.
                write.body["gracePeriodSeconds"] = LONGEST_GRACE
            yield write

    def subject(self, key: str) -> Object | None:
        return next((each.task.pod for each in self._by_job.get(key, {}).values()), None)

    def refused(self, key: str, write: Write, outcome: Outcome) -> Iterable[Event]:
        if outcome.status not in (0, 429):
            self._refusals[write.verb, (write.body.get("preconditions") or write.body["metadata"])["uid"]] += 1
        return ()

    def _events(self, eviction: Eviction) -> Iterable[Event]:
        job = eviction.task.job
        yield Event(eviction.task.pod, "Evict", eviction.message, warning=True)
        if job and (group := self.store.get(POD_GROUP, job.key)):
            yield Event(group, "Evict", eviction.message)

    def _give_up(self, eviction: Eviction, now: float) -> Event:
        pod = eviction.task.pod
        pod_evictions.give_up_eviction(self.context.cluster, eviction, now, bound=bool(pod["spec"].get("nodeName")))
        return Event(pod, "EvictionFailed", "the API server keeps refusing to delete this pod", warning=True)


def _mark(eviction: Eviction, now: float) -> Write:
    said = {"message": eviction.message, "lastTransitionTime": format_time(now)}
    conditions = [
        {"type": "DisruptionTarget", "status": "True", "reason": claim_annotation.PREEMPTED, **said},
        {"type": "Ready", "status": "False", "reason": "Evict", **said},
    ]
    return patch(POD, eviction.task.pod, {"status": {"conditions": conditions}}, strategic=True)
