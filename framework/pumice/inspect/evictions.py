"""Who evicted a job, and why."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from pumice.inspect.inspection import Inspection
from pumice.manifests.kinds import POD_GROUP, WORKLOAD, Object
from pumice.manifests.meta import condition_of, is_deleting
from pumice.model.records import preemption_summary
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


class _Known(NamedTuple):
    """An eviction that the simulation or the cluster's objects tell of."""

    time: float
    action: str
    claimant: str | None
    message: str


def past_evictions(inspection: Inspection, key: str) -> list[PastEviction]:
    """A job's last evictions, the latest first. A real cluster tells only what its events and conditions hold."""
    found = [
        _Known(each.time, each.action, each.claimant, each.summary)
        for each in inspection.past_evictions
        if each.victim == key
    ]
    if inspection.inputs.is_saved:
        found += _saved_evictions(inspection, key)
    latest: dict[str, PastEviction] = {}
    for time, action, claimant, message in sorted(found, key=lambda each: round(max(0, inspection.now - each.time))):
        latest.setdefault(message, PastEviction(inspection.seconds_since(time), action, claimant, message))
    return list(latest.values())[:_MOST]


def _saved_evictions(inspection: Inspection, key: str) -> Iterator[_Known]:
    parts = inspection.simulation.job_index.parts(key)
    preemptions = (condition_of(workload, "Preempted") for workload, _ in parts.workloads)
    causes = {
        _message_of(each): each.get("reason", "") if each.get("status") == "True" else ""
        for each in preemptions
        if each
    }

    def known(source: Object, time: str | None) -> _Known:
        message = _message_of(source)
        named = _jobs_named_in(inspection, message)
        claimant = next(iter(named.values()), None)
        if claimant and message in causes:
            message = preemption_summary(causes[message], claimant)
        else:
            keys = (word for word in named if "/" in word)
            message = inspection.simulation.job_index.with_top_keys(inspection.view, message, keys)
        return _Known(parse_time(time), source.get("reason", ""), claimant, message)

    conditions = [condition_of(workload, "Evicted") for workload, _ in parts.workloads]
    conditions += [condition_of(pod, "DisruptionTarget") for pod in parts.pods if is_deleting(pod)]
    for condition in filter(None, conditions):
        yield known(condition, condition.get("lastTransitionTime"))
    for event in inspection.inputs.events:
        if event.get("reason") in EVICTION_EVENTS and _job_of(inspection, event.get("involvedObject") or {}) == key:
            time = event.get("lastTimestamp") or event.get("eventTime") or event["metadata"].get("creationTimestamp")
            yield known(event, time)


def _message_of(condition: Object) -> str:
    """Kueue keeps the message of a past eviction, behind this prefix, once the Workload has quota again."""
    return str(condition.get("message", "")).removeprefix("Previously: ")


def _jobs_named_in(inspection: Inspection, message: str) -> dict[str, str]:
    """For each word of a saved message that is an object's UID or key, the key of that object's top-level job.

    Events and conditions have no field for the claimant, and any scheduler may have written them. Kueue and
    kube-scheduler name the claimant by its UID, and Pumice by its key.
    """
    api, named = inspection.simulation.api, {}
    for word in (word.strip("(),:;.'") for word in message.split()):
        if obj := api.by_uid(word) or api.get(WORKLOAD, word) or api.get(POD_GROUP, word):
            named[word] = inspection.simulation.job_index.key(obj)
    return named


def _job_of(inspection: Inspection, reference: Object) -> str | None:
    if obj := inspection.simulation.api.by_uid(reference.get("uid", "")):
        return inspection.simulation.job_index.key(obj)
    # An evicted pod is gone, but its name began with that of its job.
    name = f"{reference.get('namespace')}/{reference.get('name', '')}"
    while name not in inspection.jobs and "-" in name:
        name = name.rpartition("-")[0]
    return name
