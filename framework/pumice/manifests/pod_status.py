"""What a pod's status says about its life."""

from pumice.manifests.kinds import Object
from pumice.manifests.meta import is_deleting, is_true, status_of


def phase_of(pod: Object) -> str:
    return str(status_of(pod).get("phase") or "Pending")


def has_ended(pod: Object) -> bool:
    return status_of(pod).get("phase") in ("Succeeded", "Failed")


def has_succeeded(pod: Object) -> bool:
    return bool(status_of(pod).get("phase") == "Succeeded")


def is_live(pod: Object | None) -> bool:
    """Whether the pod exists, has not ended and is not being deleted."""
    return pod is not None and not is_deleting(pod) and not has_ended(pod)


def is_ready(pod: Object) -> bool:
    """Whether the pod's condition Ready is True and the pod is not being deleted."""
    return is_true(pod, "Ready") and not is_deleting(pod)
