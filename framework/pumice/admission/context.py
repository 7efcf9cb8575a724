"""What admission's parts share, and the decisions that they can make final."""

from typing import TYPE_CHECKING

from pumice.admission.node_fit import Seating
from pumice.hooks.workload_specs import Candidate, Cursor, Proposal, Rules
from pumice.manifests.kueue.config import AdmissionArgs
from pumice.model.cluster import EVERYTHING, FREED
from pumice.model.job import Job
from pumice.model.pending_workloads import EquivalenceClass, equivalence_key
from pumice.model.quota import Book, QuotaQueue
from pumice.model.reasons import Reason
from pumice.model.records import Admitted, Claimed, Evicted
from pumice.model.resources import Resources
from pumice.model.timers import Timers
from pumice.model.workload import Allotment, Reservation, Workload, WorkloadEviction

if TYPE_CHECKING:
    from pumice.session.session import Session

POLICY = "capacity"
_CAUSES = {
    "InClusterQueue": "prioritization in the ClusterQueue",
    "InCohortReclamation": "reclamation within the cohort",
    "InCohortFairSharing": "Fair Sharing within the cohort",
    "InCohortReclaimWhileBorrowing": "reclamation within the cohort while borrowing",
}


class Desk:
    def __init__(self, session: "Session", args: AdmissionArgs) -> None:
        self.session = session
        self.args = args
        self.cluster = session._cluster
        self.ledger = session._cluster.ledger
        self.hooks = session._hooks
        self.rules = Rules(
            self.ledger.local_queue,
            args.strategies,
            args.resources.quota_check_strategy == "IgnoreUndeclared",
            args.gate("PrioritySortingWithinCohort"),
            args.gate("FairSharingPreemptWithinNominal"),
            args.gate("FairSharingPrioritizeNonBorrowing"),
        )
        self.seating = Seating(session)
        self.retries: Timers[QuotaQueue] = Timers()
        self.watchful: dict[str, dict[QuotaQueue, None]] = {}
        """By topic, the queues whose last answer depended on nodes or a veto, which the ledger does not see."""
        self.cursors: dict[QuotaQueue, dict[Job, Cursor]] = {}
        """Where the search for flavors goes on, in each tree that has paused."""
        self.blocked: dict[QuotaQueue, None] = {}
        """The trees that wait for all admitted pods to be ready."""

    def watch(self, queue: QuotaQueue, reason: Reason) -> None:
        for topic in (EVERYTHING, FREED, reason.until or EVERYTHING):
            self.watchful.setdefault(topic, {})[queue] = None
        if reason.retry_after is not None:
            self.retries.set(queue, self.session.now + reason.retry_after)

    def fits(self, queue: QuotaQueue, usage: Resources, book: Book = "planned") -> bool:
        return bool(self.hooks.first("quota_fits", queue, usage, book))

    def refuse(self, lot: EquivalenceClass, reason: Reason) -> None:
        """New numbers are reported for the first of a lot only, or each admission would rewrite every status."""
        old, lot.verdict.reason = lot.verdict.reason, reason
        lot.verdict.hopeless = reason.permanent
        if old is not reason and old != reason:
            for _, job, _ in lot.members if old is None or old.code != reason.code else lot.members[:1]:
                job.verdict = lot.verdict
                self.cluster.announce(job)

    def reserve(self, job: Job, workload: Workload, queue: QuotaQueue, allotments: tuple[Allotment, ...]) -> None:
        ledger, now = self.ledger, self.session.now
        reservation = Reservation(queue, allotments, now, next(ledger.serials))
        with ledger.editing(job, workload):
            workload.reservation, workload.claim = reservation, None
            workload.first_in_line = workload.pods_ready = False
        job.verdict.reason, workload.replaceable = None, False
        if ledger.decay and queue.policy.by_usage:
            ledger.decay.surcharge(ledger.local_queue(workload.local_queue), reservation.usage)
        self.cluster.touch(job)
        self.session._records.append(Admitted(job.key, queue.name, max(now - job.waiting_since, 0.0), workload=True))

    def claim(self, proposal: Proposal) -> None:
        """Evict the proposal's victims, and hold its quota until they, and whoever else is leaving, have gone."""
        job, workload, ledger = proposal.job, proposal.workload, self.ledger
        for victim in proposal.victims:
            message = (
                f"Preempted to accommodate a workload (UID: {job.uid}, JobUID: {workload.job_uid or 'UNKNOWN'}) due to "
                f"{_CAUSES.get(victim.reason, victim.reason)}; preemptor path: {_path(proposal.queue)}; "
                f"preemptee path: {_path(victim.queue)}; preemptor: {job.key}"
            )
            self.evict(victim, message, job)
            proposal.queue.root.history.record(victim.workload, workload, self.session.now)
        with ledger.editing(job, workload):
            workload.claim = Reservation(proposal.queue, proposal.allotments, self.session.now, next(ledger.serials))
        self.explain_claim(job, proposal.queue, [victim.job for victim in proposal.victims])
        self.session._records.append(Claimed(job.key, proposal.queue.name, "enqueue", {}))
        self.cluster.touch(job)

    def explain_claim(self, job: Job, queue: QuotaQueue, victims: list[Job]) -> None:
        names = ", ".join(victim.key for victim in victims[:5]) + (", …" if len(victims) > 5 else "")
        waits = f"the preemption of {len(victims)} workload(s): {names}" if victims else "workloads that are leaving"
        code, numbers = "WaitingForPreemptedWorkloads", {"victims": len(victims)}
        job.verdict.reason = Reason(f"its quota is held for it, pending {waits}", code, POLICY, numbers, queue.name)

    def drop_claim(self, job: Job, workload: Workload) -> None:
        self.seating.clear()  # The pods of those that are spared must count as running again.
        for each in (job, *self.ledger.drop_claim(job, workload)):
            self.cluster.touch(each)

    def evict(self, victim: Candidate, message: str, claimant: Job | None) -> None:
        job = victim.job
        self.ledger.evict(job, victim.workload, WorkloadEviction(victim.reason, message, self.session.now, claimant))
        if victim.workload.owner_kind == "Pod":
            victim.queue.root.history.expect_replacement(victim.workload, equivalence_key(job, victim.workload))
        self.cluster.touch(job)
        action, winner = ("Preempted", claimant.key) if claimant else ("converge", None)
        self.session._records.append(Evicted(job.key, victim.queue.name, (), action, winner, POLICY, message, True))


def _path(queue: QuotaQueue) -> str:
    return "".join(f"/{node.name}" for node in reversed(queue.path))
