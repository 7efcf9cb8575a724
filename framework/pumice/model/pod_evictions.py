"""The changes of the model that pods' evictions make, from the decision to its end, and the claims that they serve.

Those of Workloads are in `ledger.py` and `workload_jobs.py`.
"""

from collections.abc import Mapping

from pumice.model.cluster import Cluster
from pumice.model.job import Claim, Job
from pumice.model.task import BINDING, CLAIMED, LEAVING, PENDING, RUNNING, Placement, Task
from pumice.model.victim import Eviction


def evict(cluster: Cluster, job: Job, evictions: list[Eviction], now: float) -> None:
    """Make it final that a job loses pods. They are already out of the totals."""
    for eviction in evictions:
        cluster.evictions[eviction.task.uid] = eviction
        cluster.note_freed(eviction.task.node)
    job.most_members = job.members
    if not job.seated:
        job.waiting_since, job.was_whole = now, False
        job.note_no_pod_runs()
    cluster.touch(job)


def take_sendable_evictions(cluster: Cluster) -> list[Eviction]:
    """The evictions that have not begun and now may. They count as sent."""
    sendable = [each for each in cluster.evictions.values() if not each.sent and each.may_begin()]
    for eviction in sendable:
        eviction.sent = True
    return sendable


def end_eviction(cluster: Cluster, uid: str) -> bool:
    """Forget the eviction of a pod that is being deleted, has ended or is gone. Returns whether there was one."""
    return cluster.evictions.pop(uid, None) is not None


def give_up_eviction(cluster: Cluster, eviction: Eviction, now: float, *, bound: bool) -> None:
    """Let a pod stay that cannot be deleted. It is not chosen again, and the claim that counted on it expires.

    A pod that is not `bound` to its node yet becomes pending.
    """
    task = eviction.task
    del cluster.evictions[task.uid]
    task.forbid_eviction()
    cluster.move(task, RUNNING if bound else PENDING, task.node if bound else None)
    if task.job:
        cluster.touch(task.job)
    if eviction.claim:
        eviction.claim.expires = now
    cluster.wake()


def open_claim(job: Job, action: str, expires: float) -> Claim:
    """The job's claim, made if it has none. It has to be written to the API server again."""
    claim = job.claim = job.claim or Claim(action, expires)
    claim.recorded = False
    return claim


def end_claim(job: Job) -> None:
    """All of the job's claimed tasks have started."""
    job.claim = None


def drop_claim(cluster: Cluster, job: Job) -> None:
    """Give up a claim's room, and spare the victims whose eviction has not begun."""
    for task in job.tasks.values():
        if task.state is CLAIMED:
            cluster.move(task, PENDING, None)
    for eviction in [each for each in cluster.evictions.values() if each.claim is job.claim]:
        # A gang that has begun to lose its pods must lose the rest.
        victim = eviction.task.job
        begun = victim and any(t.state is LEAVING and t.uid not in cluster.evictions for t in victim.tasks.values())
        eviction.claim = None
        if not (begun or eviction.sent):
            del cluster.evictions[eviction.task.uid]
            cluster.move(eviction.task, RUNNING, eviction.task.node)
            if victim:
                cluster.touch(victim)
    job.claim = None
    cluster.touch(job)
    cluster.wake()


def call_off(cluster: Cluster, job: Job | None, before: Mapping[Task, Placement]) -> None:
    """Undo a decision for this job that failed while it was being made final. `before` has where its tasks were."""
    for task, placement in before.items():
        if placement.state is BINDING and placement.node and task.state is PENDING:
            cluster.fresh[task] = placement.node.name  # It was a victim whose bind had not been sent.
        elif placement.state is PENDING:
            cluster.fresh.pop(task, None)
        cluster.evictions.pop(task.uid, None)
        cluster.restore(task, placement)
        if task.job:
            cluster.touch(task.job)
    if job and job.claim:
        drop_claim(cluster, job)
