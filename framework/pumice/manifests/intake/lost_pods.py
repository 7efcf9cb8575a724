"""When a pod that still exists counts as lost: its node has failed, or it is stuck terminating."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from pumice.errors import InputError
from pumice.manifests.kinds import Object
from pumice.manifests.meta import is_deleting, spec_of, status_of
from pumice.manifests.pods import LONGEST_GRACE
from pumice.manifests.tolerations import NOT_READY_TAINTS, tolerated_seconds
from pumice.model.selectors import Taint
from pumice.model.values import parse_time

STUCK_AFTER = 300.0
"""How long after its grace period a pod on a working node counts as stuck."""


class _Failure(NamedTuple):
    """The NoExecute taint of a node that is not ready or unreachable, and when it was added."""

    taint: Taint
    since: float


class LostPods:
    """Follows the nodes that have failed, to tell when each of their pods is lost.

    It goes by the NoExecute taint and not by the node's Ready condition, as Kubernetes' eviction does. Kubernetes
    withholds that taint while all nodes look down, since the fault is then likely to be its own connection.
    """

    def __init__(self) -> None:
        self._failures: dict[str, _Failure] = {}

    def read_node(self, name: str, node: Object | None, now: float) -> bool:
        """Take a node's new state. Returns whether the node has failed, failed in the other way, or recovered."""
        before = self._failures.get(name)
        taints: Iterable[Object] = (spec_of(node).get("taints") if node else None) or ()
        for each in taints:
            if each["effect"] == "NoExecute" and each["key"] in NOT_READY_TAINTS.values():
                taint = Taint(each["key"], "NoExecute", each.get("value", ""))
                if before and before.taint == taint:
                    return False
                self._failures[name] = _Failure(taint, min(parse_time(each.get("timeAdded")) or now, now))
                return True
        return self._failures.pop(name, None) is not None

    def lost_at(self, pod: Object, node_name: str) -> float:
        """When a pod on this node counts as lost, if nothing changes; infinity if it never does."""
        failure = self._failures.get(node_name)
        due = _due_to_go(pod) if is_deleting(pod) else math.inf
        if failure is None:
            return due + STUCK_AFTER
        try:
            tolerated = tolerated_seconds(spec_of(pod), [failure.taint])
        except InputError:  # Reading the pod itself warns of that.
            return due
        return min(due, max(failure.since, parse_time(status_of(pod).get("startTime"))) + tolerated)


def _due_to_go(pod: Object) -> float:
    """When a deleted pod should be gone. One with an overlong grace period is past due, so that no job waits for it."""
    meta = pod["metadata"]
    return (
        0.0 if (meta.get("deletionGracePeriodSeconds") or 0) > LONGEST_GRACE else parse_time(meta["deletionTimestamp"])
    )
