"""How much work a pod that stopped without succeeding had not saved, and whether that was still wanted."""

from pumice.engine import EngineView
from pumice.manifests import kinds
from pumice.manifests.checkpoints import unsaved_since
from pumice.manifests.fields import dig
from pumice.manifests.kinds import Object
from pumice.manifests.meta import annotations_of, is_deleting, is_true, status_of
from pumice.simulator.api import MemoryApi
from pumice.simulator.status import node_of

_WITHOUT_AN_END = {
    kind.name for kind in (kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.STATEFUL_SET, kinds.POD_GROUP, kinds.POD)
}
"""The kinds of job whose pods are deleted only on the user's word, unless something disrupts them."""


def unsaved_seconds(view: EngineView, obj: Object, started: float, now: float) -> float:
    """For how long a pod or a Workload has worked since it started or was last checkpointed."""
    return now - unsaved_since(started, annotations_of(obj), view.job_of_pod(obj["metadata"]["uid"]), now)


def is_disrupted(api: MemoryApi, pod: Object) -> bool:
    """Whether a pod failed, was evicted by anyone, or lost its node."""
    failed = status_of(pod).get("phase") == "Failed"
    return failed or is_true(pod, "DisruptionTarget") or not api.get(kinds.NODE, node_of(pod))


def lacks_the_work(job: Object | None) -> bool:
    """Whether a top-level job whose controller has just deleted a pod is suspended, restarting or failed.

    Otherwise the job was deleted, scaled down or complete, and the pod had done what was asked of it.
    """
    if not job or is_deleting(job) or job["kind"] in _WITHOUT_AN_END:
        return False
    complete = any(is_true(job, end) for end in ("Complete", "Completed", "Succeeded"))
    return not complete and dig(job, "status", "state", "phase") not in ("Completing", "Completed")
