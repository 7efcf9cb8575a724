"""The changes of a Workload's job that come from the API server: its object comes, changes or goes, or a write fails.

Each touches both the cluster's totals and the ledger's. Admission's own decisions are methods of `Ledger`.
"""

from typing import Any, NamedTuple

from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.ledger import Ledger
from pumice.model.pending_workloads import equivalence_key
from pumice.model.quota import QuotaQueue
from pumice.model.reasons import Reason
from pumice.model.resources import FrozenMap, Resources
from pumice.model.timers import backoff
from pumice.model.workload import PodSet, Reservation, Workload, WorkloadEviction


class WorkloadSpec(NamedTuple):
    """What users decide about a Workload. The fields are those of `Workload` and `Job`."""

    live: bool
    local_queue: str
    priority: int
    pod_sets: tuple[PodSet, ...]


class WorkloadState(NamedTuple):
    """What follows from a Workload's status, its queues, and the decisions that its object does not show yet."""

    queue: QuotaQueue
    queued_at: float
    obstacle: Reason | None
    reservation: Reservation | None
    eviction: WorkloadEviction | None
    pods_ready: bool
    passed_checks: bool
    counts_as_pending: bool = True


class Gang(NamedTuple):
    """How many of a Workload's pods must be placed together: in all, and of each pod set."""

    min_member: int
    min_roles: FrozenMap[int]


def current_spec(job: Job, workload: Workload) -> WorkloadSpec:
    return WorkloadSpec(workload.live, workload.local_queue, job.priority, workload.pod_sets)


def current_state(job: Job, workload: Workload) -> WorkloadState:
    assert isinstance(job.queue, QuotaQueue)
    return WorkloadState(
        job.queue,
        workload.queued_at,
        workload.obstacle,
        workload.reservation,
        workload.eviction,
        workload.pods_ready,
        workload.passed_checks,
        workload.counts_as_pending,
    )


def add_placeholder(cluster: Cluster, key: str) -> Job:
    """A job for a Workload that has not been read yet. Its pods may be seen first."""
    namespace, _, name = key.partition("/")
    job = Job(namespace, name, cluster.ledger.no_queue)
    _await_workload(cluster.ledger, job)
    cluster.add_job(job)
    return job


def identify(job: Job, uid: str, created: float) -> None:
    """Tie a placeholder to the Workload that has just been read for the first time."""
    job.uid, job.created, job.waiting_since, job.was_whole = uid, created, created, False


def set_metadata(
    job: Job,
    workload: Workload,
    labels: FrozenMap[str],
    annotations: FrozenMap[str],
    *,
    preemptable: bool,
    owner_kind: str,
    job_uid: str,
) -> None:
    job.labels, job.annotations, job.preemptable = labels, annotations, preemptable
    workload.owner_kind, workload.job_uid = owner_kind, job_uid


def set_templates(workload: Workload, templates: dict[str, dict[str, Any]], requests: dict[str, Resources]) -> None:
    workload.templates, workload.requests = templates, requests


def update(
    cluster: Cluster, job: Job, workload: Workload, spec: WorkloadSpec, state: WorkloadState, gang: Gang, *, new: bool
) -> None:
    """Give a Workload another spec or state. `new` says that its object was read for the first time."""
    ledger = cluster.ledger
    edited, held, eviction = spec != current_spec(job, workload), workload.reservation, workload.eviction
    ledger.count(job, workload, -1)
    _set_local_queue(ledger, job, workload, spec.local_queue)
    workload.live, workload.pod_sets = spec.live, spec.pod_sets
    workload.queued_at, workload.obstacle = state.queued_at, state.obstacle
    workload.reservation, workload.eviction = state.reservation, state.eviction
    workload.pods_ready, workload.passed_checks = state.pods_ready, state.passed_checks
    workload.counts_as_pending = state.counts_as_pending
    if (state.queue, spec.priority, *gang) != (job.queue, job.priority, job.min_member, job.min_roles):
        with cluster.editing(job):
            job.queue, job.priority = state.queue, spec.priority
            vars(job).update(min_member=gang.min_member, min_roles=gang.min_roles)
    ledger.count(job, workload, 1)

    if held and held is not state.reservation:
        ledger.freed[held.queue] = None
        if not state.reservation:
            job.waiting_since = ledger.now
    if edited and not (new and state.queue.root.history.adopt_replacement(workload, equivalence_key(job, workload))):
        _note_input(ledger, state.queue, workload, frees=not new)
    if state.eviction and state.eviction is not eviction:
        ledger.deadlines.set(job, ledger.now)
    elif eviction and not state.eviction:
        ledger.deadlines.cancel(job)


def finish_reading(cluster: Cluster, job: Job, workload: Workload, problem: Reason | None) -> None:
    """Work out whether the job's pods may be placed, now that its Workload is read, and announce the change."""
    job.admitted = bool(workload.reservation and workload.passed_checks and not workload.eviction)
    job.problem = problem
    cluster.touch(job)


def remove_workload(cluster: Cluster, job: Job, workload: Workload) -> None:
    """Turn a job whose Workload is gone back into a placeholder. Its pods may still be there."""
    ledger = cluster.ledger
    drop_claim(cluster, job, workload)
    if workload.live and isinstance(job.queue, QuotaQueue):
        _note_input(ledger, job.queue, workload, frees=True)
    ledger.count(job, workload, -1)
    workload.live = False
    ledger.note_let_go(job, None)
    ledger.deadlines.cancel(job)
    _set_local_queue(ledger, job, workload, "")
    with cluster.editing(job):
        job.queue, job.uid, job.admitted = ledger.no_queue, "", False
    _await_workload(ledger, job)


def drop_claim(cluster: Cluster, job: Job, workload: Workload) -> None:
    """Give up the Workload's claim, if it has one, and spare the victims whose eviction has not been written."""
    if workload.claim:
        job.verdict.reason = None
        for spared in cluster.ledger.drop_claim(job, workload):
            cluster.touch(spared)


def claim_recorded(cluster: Cluster, workload: Workload, claim: Reservation) -> None:
    """The API server has the Workload's claim, so the evictions of its victims may be written."""
    claim.recorded = True
    for victim in workload.victims:
        cluster.touch(victim)


def write_refused(cluster: Cluster, job: Job, workload: Workload, *, for_good: bool, message: str) -> None:
    """The API server refused a write of the Workload. Quota that can never be written must not stay taken."""
    held, eviction = workload.claim or workload.reservation, workload.eviction
    if not held:
        return
    undo = for_good and not held.recorded
    # Touching the job brings its write back at once, so only a change may do it: a mere retry has to back off.
    if undo or (eviction and not eviction.stalled):
        if eviction:
            eviction.mark_stalled()
        if undo:
            _undo_admission(cluster, job, workload, message)
        cluster.ledger.dirty[held.queue] = None
        cluster.touch(job)


def _undo_admission(cluster: Cluster, job: Job, workload: Workload, message: str) -> None:
    ledger = cluster.ledger
    drop_claim(cluster, job, workload)
    if workload.reservation:
        ledger.freed[workload.reservation.queue] = None
    with ledger.editing(job, workload):
        workload.reservation = workload.eviction = None
        workload.setbacks += 1
        workload.paused_until = ledger.now + backoff(workload.setbacks, 1.0, 600.0)
    ledger.deadlines.set(job, workload.paused_until)
    job.verdict.reason = Reason(f"the API server refused its admission: {message}", "PendingEvaluation")


def _await_workload(ledger: Ledger, job: Job) -> None:
    job.workload = Workload(next(ledger.serials))
    job.problem = Reason(f"it waits for its Workload, {job.name}", "NoWorkload")


def _set_local_queue(ledger: Ledger, job: Job, workload: Workload, key: str) -> None:
    if workload.local_queue == key:
        return
    if workload.local_queue:
        old = ledger.local_queue(workload.local_queue)
        del old.jobs[job]
        if not (old.jobs or old.exists):
            del ledger.local_queues[old.key]
    if key:
        ledger.local_queue(key).jobs[job] = None
    workload.local_queue = key


def _note_input(ledger: Ledger, queue: QuotaQueue, workload: Workload, *, frees: bool) -> None:
    """The end of an evicted pod's Workload is a consequence of a preemption, and so no new input."""
    if not workload.replaceable:
        ledger.input_changed(queue, frees=frees)
    elif frees:
        ledger.freed[queue] = None
