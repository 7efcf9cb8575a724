"""Plans the reservation of a Workload that waits for admission: its flavors, its quota, and its nodes if they count."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pumice.admission.free_quota import FreeQuota
from pumice.admission.stand_ins import StandIns
from pumice.hooks.dispatch import Hooks
from pumice.hooks.workload_answers import Proposal
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.quota import QuotaQueue
from pumice.model.resources import EMPTY, Resources, add, total_of
from pumice.model.task import Task
from pumice.model.transaction import Transaction
from pumice.model.workload import Workload
from pumice.reservations.planner import Planner
from pumice.reservations.reservation import GangReservation, Plan
from pumice.reservations.soonest_room import Room
from pumice.reservations.workload_ends import WorkloadEnding, WorkloadEnds


class Option(NamedTuple):
    """Flavors on which a Workload could be admitted if nothing else ran in its tree."""

    proposal: Proposal
    tasks: list[Task]
    """Stand-ins for its pods on those flavors; none unless admission checks the nodes and Pumice places the pods."""


@dataclass(eq=False, kw_only=True)
class WorkloadPlan(Plan):
    """A plan for a Workload. Quota is not withheld by amounts, since queues lend it by rules that only a plugin knows.

    Instead, another Workload is tried against the usage as it will be once this one has started; see `hold_quota`.
    """

    option: Option
    time: float = 0.0
    """When the Workload is expected to start, guesses included."""
    ending: dict[Job, WorkloadEnding] = field(default_factory=dict)
    """The Workloads whose quota it counts on, apart from those that the plans ahead of it count on."""
    returned: dict[QuotaQueue, Resources] = field(default_factory=dict)
    """Their quota, by queue."""
    waits_for_quota: bool = True
    """False if it counts on no free quota, because it will take its queue's nominal quota back."""
    own_limit: Resources = EMPTY
    """The usage up to which later Workloads of its own queue may start."""

    @property
    def keeps_idle(self) -> bool:
        return True

    def hold_quota(self, transaction: Transaction, *, whole: bool) -> None:
        """Count the Workload as admitted and, unless `whole`, those that it waits for as ended."""
        if self.waits_for_quota:
            if not whole:
                self.give_back_quota(transaction)
            transaction.use_quota(self.option.proposal.queue, self.option.proposal.usage)

    def give_back_quota(self, transaction: Transaction) -> None:
        for queue, usage in self.returned.items():
            transaction.free_quota(queue, usage)

    def count_on(self, endings: Iterable[WorkloadEnding]) -> None:
        for each in endings:
            self.ending[each.job] = each
            queue = each.quota.queue
            self.returned[queue] = total_of((self.returned.get(queue, EMPTY), each.quota.usage))

    def wait_for_workloads(self, endings: Iterable[WorkloadEnding]) -> None:
        for each in endings:
            self.await_end(each.job, each.time, is_declared=each.is_declared)
            self.time = max(self.time, each.time)

    def effect(self) -> object:
        """Plans that agree in this keep the same Workloads out."""
        return self.option.proposal, self.start, self.returned, self.own_limit, self.withheld


class WorkloadPlanner:
    """Makes plans. The stand-ins of admitted Workloads must be on their nodes, and nothing is changed."""

    def __init__(
        self, cluster: Cluster, hooks: Hooks, planner: Planner, free_quota: FreeQuota, stand_ins: StandIns
    ) -> None:
        self.ends = WorkloadEnds(cluster)
        self._cluster = cluster
        self._hooks = hooks
        self._planner = planner
        self._free_quota = free_quota
        self._stand_ins = stand_ins

    def options(self, job: Job, workload: Workload, queue: QuotaQueue) -> list[Option]:
        """Valid until the Workload or a queue of its tree is edited."""
        with Transaction(self._cluster) as transaction:
            for each in queue.root.walk():
                if each.kind == "ClusterQueue":
                    transaction.free_quota(each, dict(each.planned))
            proposals = list(self._free_quota.proposals(job, workload, queue))
        is_ours = all(pod_set.ours for pod_set in workload.pod_sets)
        return [
            Option(each, self._stand_ins.gang_for(each) if is_ours and self._stand_ins.are_needed_for(each) else [])
            for each in proposals
        ]

    def plan(self, job: Job, options: list[Option], old: Plan, ahead: Sequence[GangReservation]) -> WorkloadPlan | None:
        """The plan on the flavors that will be free soonest; None if waiting cannot help the Workload.

        As with nodes, it leaves the flavors of its `old` plan only for some that are declared to be free sooner.
        """
        chosen = old.option if isinstance(old, WorkloadPlan) else None
        plans = [plan for each in options if (plan := self._plan(job, each, old if each is chosen else Plan(), ahead))]
        if any(plan.option is chosen for plan in plans):
            plans = [plan for plan in plans if plan.is_declared or plan.option is chosen]
        return min(plans, key=lambda plan: (plan.time, plan.option is not chosen), default=None)

    def still_stands(self, plan: Plan, ahead: Sequence[GangReservation]) -> bool:
        """A quick test, after Workloads have ended, that planning again on its flavors would change nothing."""
        return (
            isinstance(plan, WorkloadPlan)
            and self._planner.still_stands(plan, ahead)
            and all(map(self.ends.of, plan.ending))
        )

    def still_have_quota(self, reservations: Iterable[GangReservation]) -> bool:
        """Whether each plan has the quota that it counts on, although others were admitted."""
        with Transaction(self._cluster) as transaction:
            for each in reservations:
                if isinstance(plan := each.plan, WorkloadPlan) and plan.waits_for_quota:
                    proposal = plan.option.proposal
                    plan.give_back_quota(transaction)
                    if not self._fits(proposal):
                        return False
                    transaction.use_quota(proposal.queue, proposal.usage)
        return True

    def _plan(self, job: Job, option: Option, old: Plan, ahead: Sequence[GangReservation]) -> WorkloadPlan | None:
        outlasting = self._planner.lapses.outlasting(job)
        passed_over = {self._real_job(each) for each in outlasting}
        queue, for_share = option.proposal.queue, self._ends_for_share(option.proposal, passed_over)
        plan = self._in_free_room(option, old, ahead, outlasting, passed_over)
        if plan and for_share is not None:
            plan.rests_on_room_alone = False
        reclaims = queue.policy.within_cohort != "Never"
        if plan is None and for_share and reclaims:
            plan = WorkloadPlan(option=option, waits_for_quota=False)
        if plan is None or for_share is None or plan.own_limit:
            return plan
        later_by = for_share[-1].time - plan.time if for_share and plan.waits_for_quota else 0.0
        if later_by <= 0:
            plan.wait_for_workloads(for_share)
        # Queues within their nominal quota may take the room that a borrower gathers, again and again. So once it has
        # waited for as long as its own quota would take beyond that room, it gathers both.
        elif not reclaims or later_by > self.ends.now - job.waiting_since:
            return plan
        limit = {key: queue.deserved[key] - amount for key, amount in option.proposal.usage.items() if amount}
        for each in for_share:
            add(limit, {key: amount for key, amount in each.quota.usage.items() if key in limit})
        plan.own_limit = limit
        return plan

    def _in_free_room(
        self,
        option: Option,
        old: Plan,
        ahead: Sequence[GangReservation],
        outlasting: Collection[Task | Job],
        passed_over: Collection[Job | None],
    ) -> WorkloadPlan | None:
        """The plan by which the Workload starts without preempting."""
        plan, proposal = WorkloadPlan(option=option), option.proposal
        room: Room | None = None
        if option.tasks and (twin := option.tasks[0].job):
            with Transaction(self._cluster) as transaction:
                for task in option.tasks:
                    transaction.add_stand_in(task)
                room, taken = self._planner.find_room(twin, [option.tasks], ahead, old.room, outlasting)
        if room:
            plan.wait_for(room.endings)
            plan.time = room.time
        if (for_quota := self._ends_for_quota(plan, ahead, passed_over)) is None:
            return None
        plan.wait_for_workloads(for_quota)
        # While only quota is lacking, idle nodes bring it no nearer, unless that quota is about to come back.
        if room and (room.endings or all(_pods_have_ended(each.job) for each in for_quota)):
            plan.withhold(room, taken, self._planner.timeline)
            plan.rests_on_room_alone = not for_quota
        elif not room and self._stand_ins.are_needed_for(proposal):
            return self._holding_its_queue_back(plan, passed_over)
        return plan

    def _holding_its_queue_back(self, plan: WorkloadPlan, passed_over: Collection[Job | None]) -> WorkloadPlan | None:
        """Nodes cannot be reserved against another scheduler. They empty only if nothing more is admitted."""
        proposal = plan.option.proposal
        endings = [each for each in self.ends.in_queues(proposal.queue.root.walk()) if each.job not in passed_over]
        workloads = (proposal.workload, *(each.job.workload for each in endings if each.job.workload))
        if not endings or all(pod_set.ours for workload in workloads for pod_set in workload.pod_sets):
            return None
        plan.awaited = list(dict.fromkeys((*plan.awaited, *(each.job for each in endings))))
        plan.is_declared, plan.own_limit = False, dict.fromkeys(proposal.usage, 0)
        return plan

    def _ends_for_quota(
        self, plan: WorkloadPlan, ahead: Sequence[GangReservation], passed_over: Collection[Job | None]
    ) -> list[WorkloadEnding] | None:
        """The soonest Workloads that have to end besides those on its nodes; None if no ends would do."""
        proposal = plan.option.proposal
        counted = set(passed_over)
        with Transaction(self._cluster) as transaction:
            for other in _in_tree(ahead, plan):
                other.hold_quota(transaction, whole=False)
                counted.update(other.ending)
            on_its_nodes = (job for job in dict.fromkeys(map(self._real_job, plan.awaited)) if job not in counted)
            endings = filter(None, (self.ends.of(job) for job in on_its_nodes if job))
            # A batch Job with further rounds keeps its quota when its pods end.
            plan.count_on(each for each in endings if each.time <= plan.time or not each.is_declared)
            plan.give_back_quota(transaction)
            return [] if self._fits(proposal) else self._free_until_it_fits(plan, counted, transaction)

    def _free_until_it_fits(
        self, plan: WorkloadPlan, counted: Collection[Job | None], transaction: Transaction
    ) -> list[WorkloadEnding] | None:
        proposal, taken, fits = plan.option.proposal, list[WorkloadEnding](), False
        for each in self.ends.in_queues(proposal.queue.root.walk()):
            if fits and not (each.is_declared and each.time <= taken[-1].time):
                break
            if not (
                each.job in counted or each.job in plan.ending or each.quota.usage.keys().isdisjoint(proposal.usage)
            ):
                transaction.free_quota(each.quota.queue, each.quota.usage)
                taken.append(each)
                fits = fits or self._fits(proposal)
        if not fits:
            return None
        # Quota is lent out on the strength of what is counted on, so a guess that is not needed is not counted on.
        needed = [each for each in reversed(taken) if each.is_declared or self._is_needed(each, proposal, transaction)]
        plan.count_on(needed)
        return needed

    def _is_needed(self, ending: WorkloadEnding, proposal: Proposal, transaction: Transaction) -> bool:
        """If it is not, its quota stays in use."""
        mark = transaction.mark()
        transaction.use_quota(ending.quota.queue, ending.quota.usage)
        if self._fits(proposal):
            return False
        transaction.rollback(mark)
        return True

    def _ends_for_share(self, proposal: Proposal, passed_over: Collection[Job | None]) -> list[WorkloadEnding] | None:
        """The soonest Workloads whose ends leave this one within its queue's nominal quota; None if no ends would."""
        queue, usage = proposal.queue, {key: amount for key, amount in proposal.usage.items() if amount}
        if proposal.height or not queue.parent:
            return None
        excess = {key: queue.planned.get(key, 0) + amount - queue.deserved[key] for key, amount in usage.items()}
        awaited: list[WorkloadEnding] = []
        endings = iter(self.ends.in_queues([queue]) if max(excess.values(), default=0) > 0 else ())
        while lacking := [key for key in usage if excess[key] > 0]:
            if (ending := next(endings, None)) is None:
                return None
            if ending.job not in passed_over and not ending.quota.usage.keys().isdisjoint(lacking):
                add(excess, ending.quota.usage, -1)
                awaited.append(ending)
        return awaited

    def _fits(self, proposal: Proposal) -> bool:
        return bool(self._hooks.ask.quota_fits(proposal.queue, proposal.usage, "planned"))

    def _real_job(self, each: Task | Job) -> Job | None:
        """The Workload that a pod, or a stand-in for one, belongs to."""
        job = each.job if isinstance(each, Task) else each
        return self._cluster.ledger.jobs.get(job.key) if job and job.workload else None


def _pods_have_ended(job: Job) -> bool:
    """A Workload gives its quota back a moment after its pods have freed their nodes."""
    return job.was_whole and not (job.seated or job.pending)


def _in_tree(reservations: Iterable[GangReservation], plan: WorkloadPlan) -> list[WorkloadPlan]:
    """The plans of those reservations that draw on the same tree of quota as this plan."""
    root, plans = plan.option.proposal.queue.root, (each.plan for each in reservations)
    return [each for each in plans if isinstance(each, WorkloadPlan) and each.option.proposal.queue.root is root]


def place_in_line(proposal: Proposal) -> Proposal:
    """What `order_proposals` is asked about a reservation: how far it would borrow as things are, and no usage.

    Fair sharing would count the usage against its queue, and a large Workload would never be first. Nothing here comes
    from the plan, which depends on the order in turn.
    """
    return replace(proposal, usage={}, height=borrowing_height(proposal))


def borrowing_height(proposal: Proposal) -> int:
    """The height of the lowest queue on its path whose quota would hold the proposal now; else the root's."""
    for queue in proposal.queue.path:
        if all(queue.planned.get(key, 0) + n <= queue.subtree.get(key, 0) for key, n in proposal.usage.items() if n):
            break
    return queue.height
