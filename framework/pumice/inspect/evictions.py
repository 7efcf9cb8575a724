"""Who evicted a job, and why."""

from collections.abc import Iterator

from msgspec import Struct

from pumice.inspect.inspection import Inspection
from pumice.manifests.kinds import POD_GROUP, WORKLOAD, Object
from pumice.manifests.meta import condition_of, is_deleting
from pumice.model.values import parse_time

EVICTION_EVENTS = ("Evict", "Preempted")
_MOST = 3


class PastEviction(Struct):
    """One eviction of a job, as `pumice explain` shows it."""

    seconds_ago: int | None
    """None where manifests were simulated without run times, so that the clock means nothing."""
    action: str
    claimant: str | None
    reason: str


def past_evictions(inspection: Inspection, key: str) -> list[PastEviction]:
    """A job's last evictions, the latest first. A real cluster tells only what its events and conditions hold."""
    found = [
        PastEviction(round(max(0, inspection.now - each.time)), each.action, each.claimant, each.message)
        for each in inspection.past_evictions
        if each.victim == key
    ]
    if inspection.inputs.is_saved:
        found += _saved_evictions(inspection, key)
    timed = inspection.inputs.is_saved or inspection.inputs.has_run_times
    latest: dict[str, PastEviction] = {}
    for eviction in sorted(found, key=lambda eviction: eviction.seconds_ago or 0):
        message = inspection.readable(eviction.reason)
        latest.setdefault(
            message, PastEviction(eviction.seconds_ago if timed else None, eviction.action, eviction.claimant, message)
        )
    return list(latest.values())[:_MOST]


def _saved_evictions(inspection: Inspection, key: str) -> Iterator[PastEviction]:
    parts = inspection.simulation.job_index.parts(key)
    told: list[tuple[str | None, str, str]] = []
    for workload, _ in parts.workloads:
        if evicted := condition_of(workload, "Evicted"):
            message = evicted.get("message", "").removeprefix("Previously: ")
            told.append((evicted.get("lastTransitionTime"), evicted.get("reason", ""), message))
    for pod in filter(is_deleting, parts.pods):
        if target := condition_of(pod, "DisruptionTarget"):
            told.append((target.get("lastTransitionTime"), target.get("reason", ""), target.get("message", "")))
    for event in inspection.inputs.events:
        if event.get("reason") in EVICTION_EVENTS and _job_of(inspection, event.get("involvedObject") or {}) == key:
            time = event.get("lastTimestamp") or event.get("eventTime") or event["metadata"].get("creationTimestamp")
            told.append((time, event["reason"], event.get("message", "")))
    for time, action, message in told:
        yield PastEviction(
            round(max(0, inspection.now - parse_time(time))), action, _claimant_in(inspection, message), message
        )


def _job_of(inspection: Inspection, reference: Object) -> str | None:
    if obj := inspection.simulation.api.by_uid(reference.get("uid", "")):
        return inspection.simulation.job_index.key(obj)
    # An evicted pod is gone, but its name began with that of its job.
    name = f"{reference.get('namespace')}/{reference.get('name', '')}"
    while name not in inspection.jobs and "-" in name:
        name = name.rpartition("-")[0]
    return name


def _claimant_in(inspection: Inspection, message: str) -> str | None:
    """Kueue names the preemptor by its UID, and Pumice by its key."""
    api, job_index = inspection.simulation.api, inspection.simulation.job_index
    for word in (word.strip("(),:;.'") for word in message.split()):
        kinds = (WORKLOAD, POD_GROUP)
        if obj := api.by_uid(word) or next(filter(None, (api.get(kind, word) for kind in kinds)), None):
            return job_index.key(obj)
    return None
