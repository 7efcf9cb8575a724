"""Brings one job of the ledger in step with its Workload, keeping the decisions that the object does not show yet."""

from typing import NamedTuple

from pumice.manifests.kinds import Object
from pumice.manifests.kueue import obstacles
from pumice.manifests.kueue.admissions import read_admission, read_claim, write_claim
from pumice.manifests.kueue.config import AdmissionArgs
from pumice.manifests.kueue.names import JOB_UID, QUOTA_CLAIM, STARTS_LATER
from pumice.manifests.kueue.obstacles import Conditions, holds
from pumice.manifests.kueue.status import changed_at
from pumice.manifests.kueue.workloads import Needs
from pumice.manifests.meta import annotations_of, condition_of, is_deleting, labels_of, spec_of
from pumice.manifests.pods import PREEMPTABLE, frozen, is_false
from pumice.manifests.store import Store
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.pending_workloads import equivalence_key
from pumice.model.quota import QuotaQueue
from pumice.model.reasons import Reason
from pumice.model.resources import EMPTY
from pumice.model.values import parse_time
from pumice.model.workload import PodSet, Reservation, Workload, WorkloadEviction

_NO_ENQUEUE = Reason("the scheduler conf lacks the action enqueue, which admits Workloads", obstacles.MISCONFIGURED)


class _Input(NamedTuple):
    """What users decide."""

    live: bool
    local_queue: str
    priority: int
    pod_sets: tuple[PodSet, ...]


class _State(NamedTuple):
    """What follows from the object's status, its queues and the decisions that it does not show yet."""

    queue: QuotaQueue
    queued_at: float
    obstacle: Reason | None
    reservation: Reservation | None
    eviction: WorkloadEviction | None
    pods_ready: bool
    passed_checks: bool


class Jobs:
    def __init__(self, store: Store, cluster: Cluster) -> None:
        self._store = store
        self._cluster = cluster
        self._ledger = cluster.ledger
        self.args = AdmissionArgs()
        self.enqueues = True
        self.nowhere = QuotaQueue("", "ClusterQueue")
        """The queue of the jobs that have none."""

    def placeholder(self, key: str) -> Job:
        namespace, _, name = key.partition("/")
        job = self._ledger.jobs[key] = Job(namespace, name, self.nowhere)
        self._cluster.attach(job)
        self._blank(job)
        return job

    def clear(self, job: Job, workload: Workload) -> None:
        """Its Workload is gone."""
        self._drop_claim(job, workload)
        if workload.live and isinstance(job.queue, QuotaQueue):
            self._note_input(job.queue, workload, frees=True)
        self._ledger.count(job, workload, -1)
        workload.live = False
        self._ledger.deadlines.cancel(job)
        self._move(job, workload, "")
        with self._cluster.editing(job):
            job.queue, job.uid, job.admitted = self.nowhere, "", False
        self._blank(job)

    def _blank(self, job: Job) -> None:
        job.workload = Workload(next(self._ledger.serials))
        job.problem = Reason(f"it waits for its Workload, {job.name}", "NoWorkload")

    def update(self, job: Job, workload: Workload, obj: Object, needs: Needs, now: float) -> None:
        ledger, spec, conditions = self._ledger, spec_of(obj), obstacles.conditions_of(obj)
        over = obstacles.ended(obj, conditions)
        priority = spec.get("priority") if isinstance(spec.get("priority"), int) else 0
        was = _Input(workload.live, workload.local_queue, job.priority, workload.pod_sets)
        given = _Input(over is None, f"{job.namespace}/{spec.get('queueName') or ''}", priority or 0, needs.pod_sets)
        assert isinstance(job.queue, QuotaQueue)
        held, new = workload.reservation, not job.uid
        before = _State(
            job.queue,
            workload.queued_at,
            workload.obstacle,
            held,
            workload.eviction,
            workload.pods_ready,
            workload.passed_checks,
        )
        state = self._state(workload, obj, conditions, given, needs.problem, same=given == was)
        if given != was or state.obstacle or state.reservation or state.queue is not job.queue:
            self._drop_claim(job, workload)
        self._describe(job, workload, obj, needs)
        if given != was or state != before:
            ledger.count(job, workload, -1)
            self._move(job, workload, given.local_queue)
            workload.live, workload.pod_sets = given.live, given.pod_sets
            workload.queued_at, workload.obstacle = state.queued_at, state.obstacle
            workload.reservation, workload.eviction = state.reservation, state.eviction
            workload.pods_ready, workload.passed_checks = state.pods_ready, state.passed_checks
            self._regroup(job, workload, state.queue, given.priority)
            ledger.count(job, workload, 1)
        if held and held is not state.reservation:
            ledger.freed[held.queue] = None
            job.waiting_since = job.waiting_since if state.reservation else now
        if given != was and not (
            new and state.queue.root.history.adopt_replacement(workload, equivalence_key(job, workload))
        ):
            self._note_input(state.queue, workload, frees=not new)
        if state.eviction and state.eviction is not before.eviction:
            ledger.deadlines.set(job, now)
        elif before.eviction and not state.eviction:
            ledger.deadlines.cancel(job)
        self._read_claim(job, workload, obj, state.queue)
        job.admitted = bool(state.reservation and state.passed_checks and not state.eviction)
        job.problem = over or (obstacles.not_started(obj, workload) if state.reservation else state.obstacle)
        self._cluster.touch(job)

    def _state(
        self, workload: Workload, obj: Object, conditions: Conditions, given: _Input, problem: str, *, same: bool
    ) -> _State:
        ledger = self._ledger
        local = ledger.local_queue(given.local_queue)
        queue = ledger.queue(local.cluster_queue) if local.cluster_queue else self.nowhere
        stored = self._stored(workload, obj, conditions, given) if given.live else None
        obstacle = None
        if given.live and not stored:
            obstacle = (
                (Reason(problem, obstacles.MISCONFIGURED, permanent=True) if problem else None)
                or obstacles.shut_out(local, queue, self._store)
                or obstacles.held_back(obj, conditions)
                or (None if self.enqueues else _NO_ENQUEUE)
            )
            assumed = workload.reservation
            if assumed and not assumed.recorded and same and not obstacle and assumed.queue is queue:
                return _State(queue, workload.queued_at, None, assumed, workload.eviction, False, False)
        eviction = None
        if stored and holds(conditions, "Evicted"):
            evicted = conditions["Evicted"]
            eviction = workload.eviction or WorkloadEviction(
                evicted.get("reason", ""), evicted.get("message", ""), changed_at(evicted)
            )
            eviction.recorded = True
        elif stored and is_deleting(obj):
            # Its quota is about to be free, so nobody is to be preempted for it.
            since = parse_time(obj["metadata"]["deletionTimestamp"])
            eviction = workload.eviction or WorkloadEviction("Deleted", "its Workload is being deleted", since)
            eviction.recorded = True
        elif stored and workload.eviction and not workload.eviction.recorded:
            eviction = workload.eviction
        if eviction and is_deleting(obj):
            eviction.stalled = True
        ready, passed = (bool(stored) and holds(conditions, name) for name in ("PodsReady", "Admitted"))
        return _State(
            stored.queue if stored else queue, _queued_at(obj, self.args), obstacle, stored, eviction, ready, passed
        )

    def _stored(self, workload: Workload, obj: Object, conditions: Conditions, given: _Input) -> Reservation | None:
        ledger, held = self._ledger, workload.reservation
        if (admission := read_admission(obj, given.pod_sets)) is None:
            return None
        queue, allotments = ledger.queue(admission[0]), admission[1]
        if held is None or held.queue is not queue:
            since = changed_at(conditions.get("QuotaReserved", EMPTY))
            held = Reservation(queue, allotments, since, next(ledger.serials))
            ledger.adopted[queue] = ledger.edited[queue] = None
        elif held.allotments != allotments:
            held = Reservation(queue, allotments, held.since, held.serial)
            ledger.edited[queue] = None
        held.recorded, workload.setbacks = True, 0
        return held

    def _describe(self, job: Job, workload: Workload, obj: Object, needs: Needs) -> None:
        meta = obj["metadata"]
        if not job.uid:
            job.uid, job.created = meta["uid"], parse_time(meta.get("creationTimestamp"))
            job.waiting_since, job.was_whole = job.created, False
        job.labels, job.annotations = frozen(labels_of(obj)), frozen(annotations_of(obj))
        job.preemptable = not is_false(job.annotations.get(PREEMPTABLE))
        owners = meta.get("ownerReferences")
        workload.owner_kind = owners[0].get("kind", "?") if owners else ""
        workload.job_uid = job.labels.get(JOB_UID, "")
        workload.templates, workload.requests = needs.templates, needs.requests

    def _regroup(self, job: Job, workload: Workload, queue: QuotaQueue, priority: int) -> None:
        """The gang is every pod that is ours to place, and that is made without waiting for another."""
        later, held = job.annotations.get(STARTS_LATER, "submitter").split(","), workload.reservation
        counts = {each.name: each.count for each in (held.allotments if held else workload.pod_sets)}
        gang = [each.name for each in workload.pod_sets if each.ours and each.name not in later]
        roles = {name: counts.get(name, 0) for name in gang}
        min_member, min_roles = max(1, sum(roles.values())), frozen(roles if len(workload.pod_sets) > 1 else None)
        if (queue, priority, min_member, min_roles) != (job.queue, job.priority, job.min_member, job.min_roles):
            with self._cluster.editing(job):
                vars(job).update(queue=queue, priority=priority, min_member=min_member, min_roles=min_roles)

    def _move(self, job: Job, workload: Workload, local_queue: str) -> None:
        if workload.local_queue != local_queue:
            if workload.local_queue:
                old = self._ledger.local_queue(workload.local_queue)
                del old.jobs[job]
                if not (old.jobs or old.exists):
                    del self._ledger.local_queues[old.key]
            if local_queue:
                self._ledger.local_queue(local_queue).jobs[job] = None
            workload.local_queue = local_queue

    def _note_input(self, queue: QuotaQueue, workload: Workload, *, frees: bool) -> None:
        if not workload.replaceable:
            self._ledger.input_changed(queue, frees=frees)
        elif frees:
            self._ledger.freed[queue] = None

    def _drop_claim(self, job: Job, workload: Workload) -> None:
        if workload.claim:
            job.verdict.reason = None
            for spared in self._ledger.drop_claim(job, workload):
                self._cluster.touch(spared)

    def _read_claim(self, job: Job, workload: Workload, obj: Object, queue: QuotaQueue) -> None:
        ledger, written = self._ledger, annotations_of(obj).get(QUOTA_CLAIM)
        if not ledger.has_taken_over and (written or workload.claim):
            self._drop_claim(job, workload)
            waits = workload.live and not (workload.reservation or workload.obstacle)
            if waits and (allotments := read_claim(obj, queue, workload.pod_sets)):
                with ledger.editing(job, workload):
                    workload.claim = Reservation(queue, allotments, ledger.now, next(ledger.serials))
                ledger.edited[queue] = None
        if (claim := workload.claim) and not claim.recorded and written == write_claim(claim):
            claim.recorded = True
            for victim in workload.victims:
                self._cluster.touch(victim)


def _queued_at(obj: Object, args: AdmissionArgs) -> float:
    """Its age in line. Being preempted does not change it; failing to start does."""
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
