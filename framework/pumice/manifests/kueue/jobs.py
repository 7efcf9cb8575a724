"""Brings one job of the ledger in step with its Workload, keeping the decisions that the object does not show yet."""

from collections.abc import Sequence

from pumice.manifests.job_kinds import PodSet
from pumice.manifests.kinds import Object
from pumice.manifests.kueue import obstacles
from pumice.manifests.kueue.admissions import read_admission, read_claim, write_claim
from pumice.manifests.kueue.config import AdmissionArgs
from pumice.manifests.kueue.names import JOB_UID, QUOTA_CLAIM, STARTS_LATER
from pumice.manifests.kueue.obstacles import Conditions, holds
from pumice.manifests.kueue.status import changed_at
from pumice.manifests.kueue.topology import read_assignments
from pumice.manifests.kueue.workloads import Needs
from pumice.manifests.meta import annotations_of, condition_of, is_deleting, labels_of, spec_of
from pumice.manifests.pods import PREEMPTABLE, frozen, is_false
from pumice.manifests.store import Store
from pumice.model import workload_jobs
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.quota import QuotaQueue
from pumice.model.reasons import Reason
from pumice.model.records import NODE_FAILURES
from pumice.model.resources import EMPTY
from pumice.model.values import parse_time
from pumice.model.workload import Reservation, Workload, WorkloadEviction
from pumice.model.workload_jobs import Gang, WorkloadSpec, WorkloadState


class WorkloadIntake:
    """Reads one Workload's spec and status, and hands the result to the model."""

    def __init__(self, store: Store, cluster: Cluster) -> None:
        self._store = store
        self._cluster = cluster
        self._ledger = cluster.ledger
        self.args = AdmissionArgs()

    def update(self, job: Job, workload: Workload, obj: Object, needs: Needs, parts: Sequence[PodSet]) -> None:
        """`parts` are the pod sets of the job that the Workload was made for, if that is known."""
        cluster, conditions = self._cluster, obstacles.conditions_of(obj)
        ended = obstacles.ended(obj, conditions)
        priority, queue_name = spec_of(obj).get("priority"), spec_of(obj).get("queueName") or ""
        priority = priority if isinstance(priority, int) else 0
        spec = WorkloadSpec(ended is None, f"{job.namespace}/{queue_name}", priority, needs.pod_sets)
        edited, new = spec != workload_jobs.current_spec(job, workload), not job.uid
        state = self._state(workload, obj, conditions, spec, needs.problem, edited=edited)
        if edited or state.obstacle or state.reservation or state.queue is not job.queue:
            workload_jobs.drop_claim(cluster, job, workload)
        _read_metadata(job, workload, obj)
        workload_jobs.set_templates(workload, needs.templates, needs.requests)
        gang = _gang(job, spec, state.reservation, parts)
        if edited or state != workload_jobs.current_state(job, workload) or gang != (job.min_member, job.min_roles):
            workload_jobs.update(cluster, job, workload, spec, state, gang, new=new)
        if (held := state.reservation) and (held.queue.has_topology or held.topology) and held.recorded:
            self._read_assignments(job, held, obj)
        self._read_claim(job, workload, obj, state.queue)
        if not workload.eviction or workload.eviction.recorded:
            let_go = spec.live and holds(conditions, "Evicted") and conditions["Evicted"].get("reason") == NODE_FAILURES
            self._ledger.note_let_go(job, changed_at(conditions["Evicted"]) if let_go else None)
        problem = ended or (obstacles.not_started(obj, workload) if state.reservation else state.obstacle)
        workload_jobs.finish_reading(cluster, job, workload, problem)

    def _state(
        self, workload: Workload, obj: Object, conditions: Conditions, spec: WorkloadSpec, problem: str, *, edited: bool
    ) -> WorkloadState:
        ledger = self._ledger
        local = ledger.local_queue(spec.local_queue)
        queue = ledger.queue(local.cluster_queue) if local.cluster_queue else ledger.no_queue
        if spec.live and (admission := read_admission(obj, spec.pod_sets)):
            name, allotments = admission
            since = changed_at(conditions.get("QuotaReserved", EMPTY))
            held = ledger.stored_reservation(workload, ledger.queue(name), allotments, since)
            eviction = _read_eviction(workload, obj, conditions)
            ready, passed = holds(conditions, "PodsReady"), holds(conditions, "Admitted")
            return WorkloadState(held.queue, _queued_at(obj, self.args), None, held, eviction, ready, passed)
        obstacle = None
        if spec.live:
            obstacle = (
                (Reason(problem, obstacles.MISCONFIGURED, permanent=True) if problem else None)
                or obstacles.shut_out(local, queue, self._store)
                or obstacles.held_back(obj, conditions)
            )
            decided = workload.reservation
            if decided and not decided.recorded and not edited and not obstacle and decided.queue is queue:
                return WorkloadState(queue, workload.queued_at, None, decided, workload.eviction, False, False)
        pending = obstacles.is_pending(obj, conditions, local)
        return WorkloadState(queue, _queued_at(obj, self.args), obstacle, None, None, False, False, pending)

    def _read_assignments(self, job: Job, held: Reservation, obj: Object) -> None:
        stored = read_assignments(obj)
        if held.topology_recorded or stored == held.topology:
            self._ledger.assign(job, held, stored, recorded=True)

    def _read_claim(self, job: Job, workload: Workload, obj: Object, queue: QuotaQueue) -> None:
        """Take up a stored claim when the process starts, and later notice when a claim has been stored."""
        ledger, written = self._ledger, annotations_of(obj).get(QUOTA_CLAIM)
        if not ledger.has_taken_over and (written or workload.claim):
            workload_jobs.drop_claim(self._cluster, job, workload)
            waits = workload.live and not (workload.reservation or workload.obstacle)
            if waits and (allotments := read_claim(obj, queue, workload.pod_sets)):
                ledger.restore_claim(job, workload, queue, allotments)
        if (claim := workload.claim) and not claim.recorded and written == write_claim(claim):
            workload_jobs.claim_recorded(self._cluster, workload, claim)


def _read_metadata(job: Job, workload: Workload, obj: Object) -> None:
    meta, labels, annotations = obj["metadata"], frozen(labels_of(obj)), frozen(annotations_of(obj))
    if not job.uid:
        workload_jobs.identify(job, meta["uid"], parse_time(meta.get("creationTimestamp")))
    owners = meta.get("ownerReferences")
    workload_jobs.set_metadata(
        job,
        workload,
        labels,
        annotations,
        preemptable=not is_false(annotations.get(PREEMPTABLE)),
        owner_kind=owners[0].get("kind", "?") if owners else "",
        job_uid=labels.get(JOB_UID, ""),
    )


def _read_eviction(workload: Workload, obj: Object, conditions: Conditions) -> WorkloadEviction | None:
    """The eviction of a Workload that holds quota: one that its object shows, or one that is still to be written."""
    eviction, deleting = workload.eviction, is_deleting(obj)
    if holds(conditions, "Evicted"):
        evicted = conditions["Evicted"]
        reason, message = evicted.get("reason", ""), evicted.get("message", "")
        eviction = eviction or WorkloadEviction(reason, message, changed_at(evicted))
    elif deleting:
        # Its quota is about to be free, so nobody is to be preempted for it.
        since = parse_time(obj["metadata"]["deletionTimestamp"])
        eviction = eviction or WorkloadEviction("Deleted", "its Workload is being deleted", since)
    else:
        return eviction if eviction and not eviction.recorded else None
    eviction.mark_recorded()
    if deleting:
        eviction.mark_stalled()
    return eviction


def _gang(job: Job, spec: WorkloadSpec, held: Reservation | None, parts: Sequence[PodSet]) -> Gang:
    """The gang is every pod that Pumice is to place, and that is made without waiting for another."""
    later = job.annotations.get(STARTS_LATER, "submitter").split(",")
    later += [each.name for each in parts if each.starts_later]
    counts = {each.name: each.count for each in (held.allotments if held else spec.pod_sets)}
    counts |= {each.name: min(each.leaders, counts.get(each.name, 0)) for each in parts if each.leaders is not None}
    roles = {each.name: counts.get(each.name, 0) for each in spec.pod_sets if each.ours and each.name not in later}
    return Gang(max(1, sum(roles.values())), frozen(roles if len(spec.pod_sets) > 1 else None))


def _queued_at(obj: Object, args: AdmissionArgs) -> float:
    """The time that decides a Workload's place in line. Being preempted does not change it; failing to start does."""
    if (evicted := condition_of(obj, "Evicted")) and evicted.get("status") == "True":
        reason, waits = evicted.get("reason"), args.wait_for_pods_ready
        by_eviction = not waits or waits.requeuing_strategy.timestamp == "Eviction"
        if reason == "AdmissionCheck" or (reason == "PodsReadyTimeout" and by_eviction):
            return changed_at(evicted)
        preempted = condition_of(obj, "Preempted") or EMPTY
        outbid = (preempted.get("status"), preempted.get("reason")) == ("True", "InCohortReclaimWhileBorrowing")
        if outbid and not args.gate("PrioritySortingWithinCohort"):
            return changed_at(preempted) + 0.001
    return parse_time(obj["metadata"].get("creationTimestamp"))
