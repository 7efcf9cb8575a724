"""Who evicted a job, and why."""

from collections.abc import Iterator

from msgspec import Struct

from pumice.inspect.world import Present
from pumice.manifests.kinds import POD_GROUP, WORKLOAD, Object
from pumice.manifests.meta import condition_of, is_deleting
from pumice.model.values import parse_time

EVICTION_EVENTS = ("Evict", "Preempted")
_MOST = 3


class Loss(Struct):
    seconds_ago: int | None
    """None where manifests were played without run times, so that the clock means nothing."""
    action: str
    claimant: str | None
    reason: str


def losses(present: Present, key: str) -> list[Loss]:
    """The latest first. Of a real cluster only as much is known as its events and conditions still tell."""
    found = [
        Loss(round(max(0, present.now - each.time)), each.action, each.claimant, each.message)
        for each in present.past_evictions
        if each.victim == key
    ]
    if present.world.is_saved:
        found += _traces(present, key)
    timed = present.world.is_saved or present.world.has_run_times
    latest: dict[str, Loss] = {}
    for loss in sorted(found, key=lambda loss: loss.seconds_ago or 0):
        message = present.readable(loss.reason)
        latest.setdefault(message, Loss(loss.seconds_ago if timed else None, loss.action, loss.claimant, message))
    return list(latest.values())[:_MOST]


def _traces(present: Present, key: str) -> Iterator[Loss]:
    parts = present.simulation.job_index.parts(key)
    told: list[tuple[str | None, str, str]] = []
    for workload, _ in parts.workloads:
        if evicted := condition_of(workload, "Evicted"):
            message = evicted.get("message", "").removeprefix("Previously: ")
            told.append((evicted.get("lastTransitionTime"), evicted.get("reason", ""), message))
    for pod in filter(is_deleting, parts.pods):
        if target := condition_of(pod, "DisruptionTarget"):
            told.append((target.get("lastTransitionTime"), target.get("reason", ""), target.get("message", "")))
    for event in present.world.events:
        if event.get("reason") in EVICTION_EVENTS and _job_of(present, event.get("involvedObject") or {}) == key:
            time = event.get("lastTimestamp") or event.get("eventTime") or event["metadata"].get("creationTimestamp")
            told.append((time, event["reason"], event.get("message", "")))
    for time, action, message in told:
        yield Loss(round(max(0, present.now - parse_time(time))), action, _claimant_in(present, message), message)


def _job_of(present: Present, reference: Object) -> str | None:
    if obj := present.simulation.api.by_uid(reference.get("uid", "")):
        return present.simulation.job_index.key(obj)
    # An evicted pod is gone, but its name began with that of its job.
    name = f"{reference.get('namespace')}/{reference.get('name', '')}"
    while name not in present.jobs and "-" in name:
        name = name.rpartition("-")[0]
    return name


def _claimant_in(present: Present, message: str) -> str | None:
    """Kueue names the preemptor by its UID, and Pumice by its key."""
    api, job_index = present.simulation.api, present.simulation.job_index
    for word in (word.strip("(),:;.'") for word in message.split()):
        kinds = (WORKLOAD, POD_GROUP)
        if obj := api.by_uid(word) or next(filter(None, (api.get(kind, word) for kind in kinds)), None):
            return job_index.key(obj)
    return None
