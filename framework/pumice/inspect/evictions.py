"""Who evicted a job, and why."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from pumice.inspect.inspection import Inspection
from pumice.manifests.kinds import POD_GROUP, WORKLOAD, Object
from pumice.manifests.meta import condition_of, is_deleting
from pumice.model.lost_work import Account
from pumice.model.records import preemption_summary
from pumice.model.values import parse_time

EVICTION_EVENTS = (
    "reason=Evict",
    "reason=Preempted",
    "involvedObject.kind=Workload,reason!=Preempted,reason!=Pending,reason!=QuotaReserved,reason!=Admitted",
)
"""Field selectors that find every event that `tells_of_eviction`, and few others."""
_MOST = 3


class PastEviction(Struct):
    """One eviction of a job, as `pumice explain` shows it."""

    seconds_ago: int | None
    """None where manifests were simulated without run times, so that the clock means nothing."""
    action: str
    claimant: str | None
    reason: str
    lost: str
    """The work that it destroyed, in words. Empty if that is not known, or the clock means nothing."""
    choice: str
    """Why this victim was chosen, if that is known."""


class _Known(NamedTuple):
    """An eviction that the simulation or the cluster's objects tell of."""

    time: float
    action: str
    claimant: str | None
    told: Account


def past_evictions(inspection: Inspection, key: str) -> list[PastEviction]:
    """A job's last evictions, the latest first. A real cluster tells only what its events and conditions hold."""
    found = [
        _Known(
            each.time,
            each.action,
            each.claimant,
            Account(each.summary, str(each.lost) * inspection.has_clock, each.choice),
        )
        for each in inspection.past_evictions
        if each.victim == key
    ]
    if inspection.inputs.is_saved:
        found += _saved_evictions(inspection, key)
    latest: dict[str, PastEviction] = {}
    for time, action, claimant, told in sorted(found, key=lambda each: round(max(0, inspection.now - each.time))):
        past = latest.setdefault(
            told.why,
            PastEviction(inspection.seconds_since(time), action, claimant, told.why, str(told.cost), told.choice),
        )
        if told.cost and not past.lost:  # A Workload's conditions leave the cost to its events.
            past.lost, past.choice = str(told.cost), told.choice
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
        message, cost, choice = Account.read(_message_of(source))
        named = _jobs_named_in(inspection, message)
        claimant = next(iter(named.values()), None)
        if claimant and message in causes:
            message = preemption_summary(causes[message], claimant)
        else:
            keys = (word for word in named if "/" in word)
            message = inspection.simulation.job_index.with_top_keys(inspection.view, message, keys)
        return _Known(parse_time(time), source.get("reason", ""), claimant, Account(message, cost, choice))

    conditions = [condition_of(workload, "Evicted") for workload, _ in parts.workloads]
    conditions += [condition_of(pod, "DisruptionTarget") for pod in parts.pods if is_deleting(pod)]
    for condition in filter(None, conditions):
        yield known(condition, condition.get("lastTransitionTime"))
    for event in inspection.inputs.events:
        if tells_of_eviction(event) and _job_of(inspection, event.get("involvedObject") or {}) == key:
            time = event.get("lastTimestamp") or event.get("eventTime") or event["metadata"].get("creationTimestamp")
            yield known(event, time)


def tells_of_eviction(event: Object) -> bool:
    reason = str(event.get("reason"))
    return reason in ("Evict", "Preempted") or reason.startswith("EvictedDueTo")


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
