"""For `pumice explain`: the nodes that a job has lost, and what becomes of a gang that lacks part of its minimum."""

from collections.abc import Iterable

from msgspec import Struct

from pumice.inspect.inspection import Inspection
from pumice.manifests.kinds import NODE, Object
from pumice.manifests.meta import condition_of, spec_of
from pumice.model.job import Job

_FAILURES = {"False": "is not ready", "Unknown": "is unreachable"}


class LostNode(Struct):
    """A node that has failed or gone, on which the job has or had pods."""

    node: str
    problem: str
    """Such as "is unreachable"; empty if the node works, and only a pod on it is stuck."""
    stuck_pods: list[str]
    """The job's pods that count as lost but still exist."""


class Broken(Struct):
    """A gang that started whole, and now lacks part of its minimum."""

    has: int
    needs: int
    lets_go_in_seconds: int | None
    """When `healWithin` passes, at the latest; None if it has passed, or the gang has no replacement pod."""
    stays_because: str
    """Why the gang keeps its pods, if `lets_go_in_seconds` is None."""


def lost_nodes(inspection: Inspection, key: str) -> list[LostNode]:
    """Call it before `decided`, which may replace the pods."""
    jobs, api = inspection.model_jobs.get(key, ()), inspection.simulation.api
    stuck: dict[str, list[str]] = {}
    for task in (task for job in jobs for task in job.lost.values()):
        stuck.setdefault(task.node.name if task.node else "", []).append(task.name)
    left = {name for job in jobs for name in job.lost_on}
    found = []
    for name in sorted({*stuck, *left, *inspection.jobs[key].nodes}):
        problem = _problem(api.get(NODE, name), lost_a_pod=name in left)
        if problem or name in stuck:
            found.append(LostNode(name, problem, sorted(stuck.get(name, ()))))
    return found


def _problem(node: Object | None, *, lost_a_pod: bool) -> str:
    if node is None:
        return "is gone"
    ready = (condition_of(node, "Ready") or {}).get("status", "")
    return _FAILURES.get(ready) or ("is cordoned" if lost_a_pod and spec_of(node).get("unschedulable") else "")


def broken(inspection: Inspection, jobs: Iterable[Job]) -> Broken | None:
    job = next((job for job in jobs if job.is_broken and job.breakage), None)
    if not (job and job.breakage):
        return None
    if stays := job.breakage.kept_because:
        return Broken(job.members, job.min_member, None, inspection.message_of(stays))
    return Broken(job.members, job.min_member, round(max(job.breakage.heal_by - inspection.now, 0)), "")
