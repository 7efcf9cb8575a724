"""Reads which of a job's other pods its controller stops when one pod is evicted."""

from enum import Enum, auto
from typing import NamedTuple

from pumice.manifests.kinds import BATCH_JOB, VOLCANO_JOB, Object
from pumice.manifests.meta import api_group_of, controller_of, spec_of
from pumice.manifests.store import Store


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
    **dict.fromkeys(("RestartJob", "AbortJob", "TerminateJob", "CompleteJob"), RestartScope.JOB),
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
    own = (each for each in spec.get("tasks") or () if each.get("name") == role)
    for policy in (policy for holder in (*own, spec) for policy in holder.get("policies") or ()):
        if not {"PodEvicted", "*"}.isdisjoint((policy.get("event"), *(policy.get("events") or ()))):
            return Restart(_VOLCANO_ACTIONS.get(policy.get("action"), RestartScope.POD), not policy.get("timeout"))
    return Restart()
