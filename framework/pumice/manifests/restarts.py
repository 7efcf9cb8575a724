"""Reads which of a job's other pods its controller stops when one pod is evicted, and whether it replaces them."""

from enum import Enum, auto
from typing import NamedTuple

from pumice.manifests.kinds import BATCH_JOB, VOLCANO_JOB, Object
from pumice.manifests.meta import annotations_of, api_group_of, controller_of, spec_of, status_of
from pumice.manifests.store import Store
from pumice.manifests.volcano_jobs import DEFAULT_RETRIES

MOVABLE = "pumice.dev/movable"

_ALWAYS_REPLACE = {("apps", "ReplicaSet"), ("apps", "StatefulSet")}
_ENDS_THE_JOB = ("AbortJob", "TerminateJob", "CompleteJob")
_DEFAULT_BACKOFF_LIMIT = 6


class RestartScope(Enum):
    """What is stopped with an evicted pod."""

    POD = auto()
    PARTITION = auto()
    ROLE = auto()
    JOB = auto()


class Restart(NamedTuple):
    """What a job's controller does when one of its pods is evicted."""

    scope: RestartScope = RestartScope.POD
    is_certain: bool = True
    """False if it does so only when no replacement has started after a timeout."""


_VOLCANO_ACTIONS = {
    **dict.fromkeys(("RestartJob", *_ENDS_THE_JOB), RestartScope.JOB),
    "RestartTask": RestartScope.ROLE,
    "RestartPartition": RestartScope.PARTITION,
}


def restart_after(pod: Object, role: str, store: Store) -> Restart:
    """By the `policies` of the pod's Volcano Job. A batch Job that allows no retry fails with its first evicted pod."""
    owner = controller_of(pod)
    if not owner or owner.get("kind") != "Job":
        return Restart()
    kind = VOLCANO_JOB if api_group_of(owner) == VOLCANO_JOB.group else BATCH_JOB
    spec = spec_of(store.get(kind, f"{pod['metadata']['namespace']}/{owner.get('name')}") or {})
    if kind is BATCH_JOB:
        fails = spec.get("backoffLimit") == 0 and not spec.get("podFailurePolicy")
        return Restart(RestartScope.JOB if fails else RestartScope.POD)
    if policy := _eviction_policy(spec, role):
        return Restart(_VOLCANO_ACTIONS.get(policy.get("action", ""), RestartScope.POD), not policy.get("timeout"))
    return Restart()


def is_replaced(pod: Object, role: str, store: Store, together: int) -> bool:
    """Whether the pod's job is known to go on with a new pod, if the pod is one of so many that are evicted `together`.

    The annotation `pumice.dev/movable` overrules what the pod's controller shows.
    """
    if said := annotations_of(pod).get(MOVABLE):
        return said.lower() == "true"
    owner = controller_of(pod) or {}
    group, kind = api_group_of(owner) if owner else "", owner.get("kind")
    key = f"{pod['metadata']['namespace']}/{owner.get('name')}"
    if (group, kind) == (VOLCANO_JOB.group, "Job") and (job := store.get(VOLCANO_JOB, key)):
        return _survives_eviction(job, role)
    if (group, kind) == (BATCH_JOB.group, "Job") and (job := store.get(BATCH_JOB, key)):
        return _survives_disruption(job, together)
    return (group, kind) in _ALWAYS_REPLACE


def _eviction_policy(spec: Object, role: str) -> Object:
    """The one of a Volcano Job's `policies` that an evicted pod of this role sets off; empty if there is none."""
    own = (each for each in spec.get("tasks") or () if each.get("name") == role)
    for policy in (policy for holder in (*own, spec) for policy in holder.get("policies") or ()):
        if not {"PodEvicted", "*"}.isdisjoint((policy.get("event"), *(policy.get("events") or ()))):
            return policy  # type: ignore[no-any-return]
    return {}


def _survives_eviction(job: Object, role: str) -> bool:
    """Whether a Volcano Job goes on. Volcano's own controller counts the restart, and fails the Job at `maxRetry`."""
    action = _eviction_policy(spec_of(job), role).get("action") or ""
    if action.startswith("Restart"):
        return bool((status_of(job).get("retryCount") or 0) + 1 < (spec_of(job).get("maxRetry") or DEFAULT_RETRIES))
    return action not in _ENDS_THE_JOB


def _survives_disruption(job: Object, pods: int) -> bool:
    """Whether a batch Job ignores evicted pods, or surely has the retries for them."""
    spec = spec_of(job)
    for rule in (spec.get("podFailurePolicy") or {}).get("rules") or ():
        if rule.get("action") in ("FailJob", "FailIndex"):
            return False  # An evicted pod's exit code may match it.
        if any(each.get("type") == "DisruptionTarget" for each in rule.get("onPodConditions") or ()):
            if rule.get("action") == "Ignore":
                return True
            break
    failed, limit = status_of(job).get("failed") or 0, spec.get("backoffLimit")
    if (per_index := spec.get("backoffLimitPerIndex")) is not None and failed >= per_index:
        return False
    return bool(failed + pods <= (_DEFAULT_BACKOFF_LIMIT if limit is None else limit))
