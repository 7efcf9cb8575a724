"""What the parts of admission share, and the decisions that they can make final."""

from functools import cached_property

from pumice.admission.free_quota import FreeQuota
from pumice.admission.passing import Passing
from pumice.admission.reservation_plans import WorkloadPlanner
from pumice.admission.reservations import WorkloadReservations
from pumice.admission.stand_ins import Arrival, StandIns
from pumice.admission.topology_assignments import TopologyAssignments
from pumice.eviction.causes import in_kueues_order
from pumice.eviction.evictor import Evictor
from pumice.hooks.dispatch import Hooks
from pumice.hooks.workload_answers import Cursor, Proposal, Rules
from pumice.manifests.kueue.config import AdmissionArgs
from pumice.manifests.store import Store
from pumice.model.changes import EVERYTHING, FREED
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.pending_workloads import EquivalenceClass
from pumice.model.quota import Book, QuotaQueue, describe_pairs
from pumice.model.reasons import Reason
from pumice.model.records import PREEMPTION_CAUSES, Admitted, Claimed
from pumice.model.resources import Resources
from pumice.model.timers import Timers
from pumice.model.workload import Allotment, Reservation, Workload
from pumice.placement.placer import Placer
from pumice.reservations.planner import Planner
from pumice.session.clock import Clock
from pumice.session.eviction_terms import Cause
from pumice.session.outbox import Outbox
from pumice.session.reservations import Reservations

POLICY = "capacity"
"""The plugin that reasons and records name for admission's decisions."""
_POLICY_HOOKS = ("assign_flavors", "quota_fits", "quota_to_hold", "victim_runs", "surplus_workloads")
_LACKS_ROOM = {"WaitingForQuota", "WaitingForNodes"}
"""In a full cluster, a reason goes back and forth between these. A Workload's status has one code for both."""
_DECIDING_HOOKS = ("assign_flavors", "quota_fits", "victim_runs", "quota_within_reach")


class AdmissionContext:
    """Admission's collaborators, and what it remembers from one cycle to the next."""

    def __init__(
        self,
        args: AdmissionArgs,
        cluster: Cluster,
        store: Store,
        hooks: Hooks,
        placer: Placer,
        evictor: Evictor,
        planner: Planner,
        reservations: Reservations,
        clock: Clock,
        outbox: Outbox,
    ) -> None:
        self.args = args
        self.cluster = cluster
        self.ledger = cluster.ledger
        self.hooks = hooks
        self.placer = placer
        self.evictor = evictor
        self.clock = clock
        self.outbox = outbox
        self.rules = Rules(
            self.ledger.local_queue,
            args.strategies,
            args.resources.quota_check_strategy == "IgnoreUndeclared",
            args.gate("PrioritySortingWithinCohort"),
            args.gate("FairSharingPreemptWithinNominal"),
            args.gate("FairSharingPrioritizeNonBorrowing"),
        )
        self.stand_ins = stand_ins = StandIns(cluster, placer, reservations, clock)
        self.topologies = TopologyAssignments(cluster, store, stand_ins, evictor)
        self.free_quota = FreeQuota(hooks, self.rules, admits_partly=args.gate("PartialAdmission"))
        plans = WorkloadPlanner(cluster, hooks, planner, self.free_quota, stand_ins)
        self.reservations = WorkloadReservations(
            cluster, hooks, self.rules, planner, plans, reservations, stand_ins, clock
        )
        self.backfilled = planner.backfilled
        self.passing = Passing(cluster, hooks, self.rules, self.reservations, self.backfilled, clock)
        self.retries: Timers[QuotaQueue] = Timers()
        self.listeners: dict[str, dict[QuotaQueue, None]] = {}
        """By topic, the queues whose last answer depended on nodes or a plugin, which the ledger does not see."""
        self.cursors: dict[QuotaQueue, dict[Job, Cursor]] = {}
        """Where the search for flavors goes on, in each tree that has paused."""
        self.blocked: dict[QuotaQueue, None] = {}
        """The trees that wait for all admitted pods to be ready."""
        self.unfinished: Job | None = None
        """The Workload whose turn has begun and not ended. After an exception, it is the one that caused it."""

    def retry_when_lifted(self, queue: QuotaQueue, reason: Reason) -> None:
        """Have the queue's tree looked at again when something happens that could lift this refusal."""
        for topic in (EVERYTHING, FREED, reason.until or EVERYTHING, *self.hooks.watch_topics(reason)):
            self.listeners.setdefault(topic, {})[queue] = None
        if reason.retry_after is not None:
            self.retries.set(queue, self.clock.now + reason.retry_after)

    def retry_when_watched_objects_change(self, queue: QuotaQueue) -> None:
        """A policy plugin's answers may rest on what it watches, and a refusal need not name that plugin."""
        for topic in self.hooks.watching(_POLICY_HOOKS):
            self.listeners.setdefault(topic, {})[queue] = None

    def fits(self, queue: QuotaQueue, usage: Resources, book: Book = "planned") -> bool:
        return bool(self.hooks.ask.quota_fits(queue, usage, book))

    @cached_property
    def has_one_policy(self) -> bool:
        """Whether one plugin alone decides on flavors, quota and victims."""
        return len({impl.plugin for hook in _DECIDING_HOOKS for impl in self.hooks.of[hook]}) == 1

    def quota_within_reach(self, refused: Proposal) -> Resources:
        """What `quota_within_reach` says; nothing if another plugin than the one that answers has a say in policy."""
        return (self.hooks.ask.quota_within_reach(refused, self.rules) if self.has_one_policy else None) or {}

    def quota_refusal(self, queue: QuotaQueue, usage: Resources) -> Reason:
        """The reason for a Workload that a plugin's `quota_fits` has just refused."""
        answers = ((impl.plugin, impl.call(queue, usage, "planned")) for impl in self.hooks.of["quota_fits"])
        plugin = next((plugin for plugin, answer in answers if answer is not None), POLICY)
        message = f"plugin {plugin} finds no quota for {describe_pairs(usage)} in ClusterQueue {queue.name}"
        return Reason(message, "WaitingForQuota", plugin, queue=queue.name)

    def refuse(self, alike: EquivalenceClass, reason: Reason) -> None:
        """New numbers are reported for the first of a class only, or each admission would rewrite every status."""
        verdict, old = alike.verdict, alike.verdict.reason
        verdict.set_reason(reason)
        verdict.set_hopeless(reason.permanent)
        if old is not reason and old != reason:
            is_news = old is None or (old.code != reason.code and {old.code, reason.code} != _LACKS_ROOM)
            for member in alike.members if is_news else alike.members[:1]:
                member.job.share_verdict(verdict)
                self.cluster.announce(member.job)

    def reserve(
        self,
        job: Job,
        workload: Workload,
        queue: QuotaQueue,
        allotments: tuple[Allotment, ...],
        proposal: Proposal | None = None,
        claim: Reservation | None = None,
    ) -> bool:
        """Give a Workload quota, unless its pods need a `topologyAssignment` and have no places.

        Its places keep clear of the reservations that bind `proposal`. A claimant gives its `claim` instead.
        """
        assignments = None
        if queue.has_topology and not all(each.ours for each in workload.pod_sets):
            beside = self.passing.ahead_of(proposal).binding if proposal else ()
            arrival = Arrival(job, workload, Reservation(queue, allotments, 0, 0))
            if (assignments := self.topologies.for_admission(arrival, beside)) is None:
                return False
        self.ledger.reserve(job, workload, queue, allotments, claim)
        if assignments and (held := workload.reservation):
            self.topologies.adopt(Arrival(job, workload, held), assignments)
        self.reservations.note_admission(queue, job)
        self.cluster.touch(job)
        waited = max(self.clock.now - job.waiting_since, 0.0)
        self.outbox.records.append(Admitted(job.key, queue.name, waited, workload=True))
        return True

    def claim(self, proposal: Proposal) -> None:
        """Evict the proposal's victims, and hold its quota until they, and whoever else is leaving, have gone."""
        recorded = len(self.outbox.records)
        try:
            self._claim(proposal)
        except Exception:
            self.drop_claim(proposal.job, proposal.workload)
            del self.outbox.records[recorded:]
            raise

    def _claim(self, proposal: Proposal) -> None:
        job, workload = proposal.job, proposal.workload
        for victim in proposal.victims:
            message = (
                f"Preempted to accommodate a workload (UID: {job.uid}, JobUID: {workload.job_uid or 'UNKNOWN'}) due to "
                f"{PREEMPTION_CAUSES.get(victim.reason, victim.reason)}; preemptor path: {_path(proposal.queue)}; "
                f"preemptee path: {_path(victim.queue)}; preemptor: {job.key}"
            )
            cause = Cause("Preempted", message, POLICY, choice=in_kueues_order(victim.job))
            self.evictor.evict_workload(victim.job, victim.reason, cause, job)
        self.ledger.claim(job, workload, proposal.queue, proposal.allotments)
        self.reservations.note_turn(proposal.queue, job)
        self.reservations.outdate()
        self.explain_claim(job, proposal.queue, [victim.job for victim in proposal.victims])
        self.outbox.records.append(Claimed(job.key, proposal.queue.name, "enqueue", {}))
        self.cluster.touch(job)

    def explain_claim(self, job: Job, queue: QuotaQueue, victims: list[Job]) -> None:
        named = tuple(victim.key for victim in victims[:5])
        names = ", ".join(named) + (", …" if len(victims) > 5 else "")
        waits = f"the preemption of {len(victims)} workload(s): {names}" if victims else "workloads that are leaving"
        code, numbers = "WaitingForPreemptedWorkloads", {"victims": len(victims)}
        message = f"its quota is held for it, pending {waits}"
        job.verdict.set_reason(Reason(message, code, POLICY, numbers, queue.name, jobs=named))

    def drop_claim(self, job: Job, workload: Workload) -> None:
        self.stand_ins.clear()  # The pods of those that are spared must count as running again.
        for each in (job, *self.ledger.drop_claim(job, workload)):
            self.cluster.touch(each)


def _path(queue: QuotaQueue) -> str:
    return "".join(f"/{node.name}" for node in reversed(queue.path))
