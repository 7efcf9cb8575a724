"""What an object's status says, and the conditions and times that go into one."""

from pumice.manifests.kinds import Object
from pumice.manifests.meta import condition_of, is_deleting, spec_of, status_of
from pumice.model.values import format_time


def is_finished(pod: Object) -> bool:
    return status_of(pod).get("phase") in ("Succeeded", "Failed")


def is_active(pod: Object) -> bool:
    return not (is_deleting(pod) or is_finished(pod))


def is_true(obj: Object, condition_type: str) -> bool:
    found = condition_of(obj, condition_type)
    return found is not None and found.get("status") == "True"


def is_ready(pod: Object) -> bool:
    return is_true(pod, "Ready") and not is_deleting(pod)


def node_of(pod: Object) -> str:
    return spec_of(pod).get("nodeName") or ""


def holds_node(pod: Object) -> bool:
    return bool(node_of(pod)) and is_active(pod)


def holds_quota(workload: Object | None) -> bool:
    return bool(workload and status_of(workload).get("admission") and not is_true(workload, "Finished"))


def exact_time(seconds: float) -> str:
    """A timestamp to the microsecond. A real server's stop at the second."""
    whole, micros = divmod(round(seconds * 1e6), 10**6)
    return f"{format_time(whole)[:-1]}.{micros:06}Z" if micros else format_time(whole)


def condition(condition_type: str, status: bool, now: float, **fields: str) -> Object:
    return {"type": condition_type, "status": str(status), "lastTransitionTime": format_time(now), **fields}
