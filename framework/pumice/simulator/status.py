"""What an object's status says, and the conditions and times that go into one."""

from pumice.manifests.kinds import Object
from pumice.manifests.meta import is_true, spec_of, status_of
from pumice.manifests.pod_status import is_live
from pumice.model.values import format_time

DEADLINE_EXCEEDED = "DeadlineExceeded"
"""The reason of a pod or a Job that was still active after its `activeDeadlineSeconds`."""


def node_of(pod: Object) -> str:
    return spec_of(pod).get("nodeName") or ""


def holds_node(pod: Object) -> bool:
    return bool(node_of(pod)) and is_live(pod)


def exceeded_deadline(pod: Object | None) -> bool:
    return pod is not None and status_of(pod).get("reason") == DEADLINE_EXCEEDED


def holds_quota(workload: Object | None) -> bool:
    return bool(workload and status_of(workload).get("admission") and not is_true(workload, "Finished"))


def exact_time(seconds: float) -> str:
    """A timestamp to the microsecond. A real server's stop at the second."""
    whole, micros = divmod(round(seconds * 1e6), 10**6)
    return f"{format_time(whole)[:-1]}.{micros:06}Z" if micros else format_time(whole)


def condition(condition_type: str, status: bool, now: float, **fields: str) -> Object:
    return {"type": condition_type, "status": str(status), "lastTransitionTime": format_time(now), **fields}
