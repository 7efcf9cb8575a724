"""What pods and Workloads declare about their ends, and how soon a waiting gang could start by that."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from pumice.manifests import kinds
from pumice.testing.checker.amounts import Json, dig, duration, seconds, true_condition
from pumice.testing.checker.pods import Pod
from pumice.testing.checker.world import Lister

ROUNDING = 1.0
"""The API's timestamps are whole seconds."""
UNREADABLE = "the checker cannot tell what a job declares"
_SERVICE_KINDS = ("ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController", "Node")
_JOB_KINDS = {"batch/v1": kinds.BATCH_JOB, "batch.volcano.sh/v1alpha1": kinds.VOLCANO_JOB}


class Declared(NamedTuple):
    """Seconds from the start; infinity where nothing is declared."""

    duration: float
    """The shortest of all estimates and deadlines."""
    estimate: float
    """The shortest `pumice.dev/estimate`, which alone can get work evicted."""


def is_service(obj: Json) -> bool:
    """Whether a pod or a Workload never ends."""
    return any(owner["kind"] in _SERVICE_KINDS for owner in dig(obj, "metadata", "ownerReferences"))


def declared_by_pod(listed: Lister, pod: Pod) -> Declared | None:
    """With its PodGroup and its owners. None if the checker cannot tell."""
    if is_service(pod.obj):
        return Declared(math.inf, math.inf)
    group = listed(kinds.WORKLOAD).get(pod.workload, {}) if pod.workload else listed(kinds.POD_GROUP).get(pod.job, {})
    return _declared(listed, pod.namespace, [pod.obj, group])


def declared_by_workload(listed: Lister, workload: Json) -> Declared | None:
    """With its job and its pod template. None if the checker cannot tell."""
    if is_service(workload):
        return Declared(math.inf, math.inf)
    (first, *others), namespace = workload["spec"]["podSets"], workload["metadata"]["namespace"]
    return None if others else _declared(listed, namespace, [workload, first["template"]])


def started_at(pod: Pod, now: float) -> float:
    written = dig(pod.obj, "status").get("startTime")
    return seconds(written) if written and pod.node else now


def admitted_at(workload: Json, now: float) -> float:
    written = true_condition(workload, "QuotaReserved").get("lastTransitionTime")
    return seconds(written) if written else now


def pod_end(listed: Lister, pod: Pod, now: float) -> float | None:
    """Infinity for a pod that no reservation may wait for; None if its end is not declared, or overrun."""
    if is_service(pod.obj) or not pod.ours:
        return math.inf
    return _end(declared_by_pod(listed, pod), started_at(pod, now), now)


def workload_end(listed: Lister, workload: Json, now: float) -> float | None:
    """The same for the quota of a Workload. Pods that start later than it was admitted make its end unknown."""
    if is_service(workload):
        return math.inf
    start, name = admitted_at(workload, now), workload["metadata"]["name"]
    for pod in listed(kinds.POD).values() if listed(kinds.NODE) else ():
        if dig(pod, "metadata", "annotations").get("kueue.x-k8s.io/workload") == name:
            began = dig(pod, "status").get("startTime")
            if not began or seconds(began) > start + ROUNDING:
                return None
    return _end(declared_by_workload(listed, workload), start, now)


def soonest(
    ends: Mapping[str, float | None], now: float, unknown: float, fits_beside: Callable[[set[str]], bool]
) -> float:
    """The first time at which a gang fits beside all that still runs. `unknown` stands in for the ends that are."""
    known = {key: max(unknown, now) if end is None else end for key, end in ends.items()}
    times = sorted({now, *known.values()} - {math.inf})
    return next((time for time in times if fits_beside({key for key, end in known.items() if end > time})), math.inf)


def _end(declared: Declared | None, start: float, now: float) -> float | None:
    end = start + declared.duration if declared else math.inf
    return end if now + ROUNDING < end < math.inf else None


def _declared(listed: Lister, namespace: str, objects: list[Json]) -> Declared | None:
    owners: list[Json] = []
    for reference in (each for obj in objects for each in dig(obj, "metadata", "ownerReferences")):
        kind = _JOB_KINDS.get(reference["apiVersion"])
        if not (kind and (owner := listed(kind).get(f"{namespace}/{reference['name']}")) and _is_plain(owner)):
            return None
        owners.append(owner)
    everything = [*objects, *owners]
    if any(dig(obj, "status", "accumulatedPastExecutionTimeSeconds") for obj in objects):
        return None
    estimate = _shortest(dig(obj, "metadata", "annotations").get("pumice.dev/estimate") for obj in everything)
    running = _shortest(dig(obj, "spec").get("runningEstimate") for obj in owners)
    if estimate is None or running is None:
        return None
    fields = ("activeDeadlineSeconds", "maximumExecutionTimeSeconds")
    deadlines = [dig(obj, "spec").get(field) or math.inf for obj in objects for field in fields]
    return Declared(min(estimate, running, *deadlines), estimate)


def _is_plain(job: Json) -> bool:
    """Whether a job has no owner, no deadline that counts from its own start, and one round of pods."""
    spec = job["spec"]
    in_rounds = (spec.get("completions") or 1) > spec.get("parallelism", 1)
    return not (dig(job, "metadata", "ownerReferences") or spec.get("activeDeadlineSeconds") or in_rounds)


def _shortest(texts: Iterable[str | None]) -> float | None:
    """None if the checker cannot read one."""
    durations = [duration(text) for text in texts if text is not None]
    return min(filter(None, durations), default=math.inf) if all(durations) else None
