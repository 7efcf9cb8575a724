"""Reads what pods, PodGroups and jobs declare about their end."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from math import inf

from pumice.errors import InputError
from pumice.manifests.batch_job import parallel_pods
from pumice.manifests.kinds import BATCH_JOB, VOLCANO_JOB, Kind, Object
from pumice.manifests.meta import annotations_of, controller_of, is_true, spec_of, status_of
from pumice.manifests.store import Store
from pumice.model.declarations import NO_LIMITS, Declaration, TimeLimits
from pumice.model.resources import EMPTY
from pumice.model.values import format_duration, parse_duration, parse_time

ESTIMATE = "pumice.dev/estimate"
DEADLINE = "activeDeadlineSeconds"

_LONGEST_ESTIMATE = 365 * 24 * 3600
_SERVICE_KINDS = frozenset({"ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController", "Node"})
"""The owners of pods that never end. A Node owns its static pods."""
_SERVICE = (Declaration(TimeLimits(is_service=True)),)


def pod_declarations(pod: Object) -> tuple[Declaration, ...]:
    """What a pod or a pod template itself declares. Pods that declare the same get the same value."""
    meta = pod.get("metadata") or EMPTY
    if belongs_to_service(meta):
        return _SERVICE
    estimate, deadline = (meta.get("annotations") or EMPTY).get(ESTIMATE), spec_of(pod).get(DEADLINE)
    if estimate is None and deadline is None:
        return ()
    return _pod_declarations(_estimate(estimate), seconds_in(deadline))


def belongs_to_service(metadata: Object) -> bool:
    """Whether a pod or a Workload has an owner whose pods never end."""
    owners = metadata.get("ownerReferences")
    return bool(owners and not _SERVICE_KINDS.isdisjoint([owner.get("kind") for owner in owners]))


def read_limits(kind: Kind, obj: Object, store: Store) -> TimeLimits:
    """What a PodGroup or a job declares. For a Workload, this is only its estimate."""
    estimate = _estimate(_own_estimate(obj, store))
    if kind is BATCH_JOB:
        return _batch_job_limits(obj, estimate)
    if kind is VOLCANO_JOB:
        return _volcano_job_limits(obj, estimate)
    return TimeLimits(estimate, estimate) if estimate < inf else NO_LIMITS


def written_limits(obj: Object) -> object:
    """The fields in which a user declares an object's end, to tell an edit from the progress of a job."""
    spec = spec_of(obj)
    fields = (DEADLINE, "runningEstimate", "maximumExecutionTimeSeconds")
    return annotations_of(obj).get(ESTIMATE), *map(spec.get, fields)


def bad_estimates(kind: Kind, obj: Object, store: Store) -> Iterator[str]:
    """A message for each of an object's estimates that cannot be used."""
    running_estimate = spec_of(obj).get("runningEstimate") if kind is VOLCANO_JOB else None
    for place, text in (
        (f"annotation {ESTIMATE}", _own_estimate(obj, store)),
        ("spec.runningEstimate", running_estimate),
    ):
        if text is not None:
            try:
                _parse_estimate(str(text))
            except InputError as error:
                yield f"{place} is ignored: {error}"


@lru_cache(maxsize=4096)
def _pod_declarations(estimate: float, deadline: float) -> tuple[Declaration, ...]:
    return (Declaration(TimeLimits(min(estimate, deadline), estimate)),)


def _own_estimate(obj: Object, store: Store) -> str | None:
    """The annotation, unless it is a copy: a Volcano Job's PodGroup gets the Job's annotations, but not their edits."""
    text = annotations_of(obj).get(ESTIMATE)
    if text is not None and (reference := controller_of(obj)):
        owner = store.get(VOLCANO_JOB, f"{obj['metadata'].get('namespace')}/{reference.get('name')}")
        if owner and owner["metadata"]["uid"] == reference.get("uid") and ESTIMATE in annotations_of(owner):
            return None
    return text


def _batch_job_limits(job: Object, estimate: float) -> TimeLimits:
    spec, started = spec_of(job), status_of(job).get("startTime")
    rounds = max(1, -(-(spec.get("completions") or 1) // max(1, parallel_pods(spec))))
    seconds = seconds_in(spec.get(DEADLINE))
    # Resuming sets `startTime` anew, in the write that ends the condition Suspended.
    if started and not (spec.get("suspend") or is_true(job, "Suspended")):
        return TimeLimits(estimate, estimate, parse_time(started) + seconds, rounds=rounds)
    return TimeLimits(min(estimate, seconds), estimate, rounds=rounds)


def _volcano_job_limits(job: Object, estimate: float) -> TimeLimits:
    tasks = spec_of(job).get("tasks") or ()
    return TimeLimits(
        min(estimate, _estimate(spec_of(job).get("runningEstimate"))),
        estimate,
        rounds=1 + sum(bool(task.get("dependsOn")) for task in tasks),
        pod_duration=longest_duration(task.get("template") or EMPTY for task in tasks),
    )


def longest_duration(templates: Iterable[Object]) -> float:
    """The most that a pod of any of these templates declares; infinity if one declares nothing."""
    return max((own[0].limits.duration if own else inf for own in map(pod_declarations, templates)), default=inf)


def seconds_in(value: object) -> float:
    """A field of whole seconds; infinity if it is not set."""
    return float(value) if isinstance(value, int) and 0 <= value < 2**63 else inf


def _estimate(text: object) -> float:
    """An estimate in seconds; infinity if there is none, or a bad one."""
    if text is not None:
        with suppress(InputError):
            return _parse_estimate(str(text))
    return inf


@lru_cache(maxsize=4096)
def _parse_estimate(text: str) -> float:
    seconds = parse_duration(text)
    if not 0 < seconds <= _LONGEST_ESTIMATE:
        raise InputError(f"{text[:60]!r} must be above 0 and at most {format_duration(_LONGEST_ESTIMATE)}")
    return seconds
