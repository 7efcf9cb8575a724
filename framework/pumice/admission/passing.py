"""Which reservations a Workload has to respect to be admitted, and whether it leaves them their quota."""

from dataclasses import replace
from typing import NamedTuple

from pumice.admission.reservation_plans import WorkloadPlan
from pumice.admission.reservations import WorkloadReservation, WorkloadReservations
from pumice.hooks.dispatch import Hooks
from pumice.hooks.workload_answers import Demand, Proposal, Rules
from pumice.model.cluster import Cluster
from pumice.model.expected_ends import expected_duration
from pumice.model.pending_workloads import position_of
from pumice.model.quota import describe_pairs
from pumice.model.reasons import Reason
from pumice.model.resources import Resources
from pumice.model.transaction import Transaction
from pumice.reservations.backfilled import Backfilled
from pumice.session.clock import Clock


class Ahead(NamedTuple):
    """The reservations that come before a Workload."""

    binding: list[WorkloadReservation]
    outrun: list[WorkloadReservation]
    """It is expected to end before their Workloads could start."""


class Passing:
    """Judges proposals against the reservations."""

    def __init__(
        self,
        cluster: Cluster,
        hooks: Hooks,
        rules: Rules,
        reservations: WorkloadReservations,
        backfilled: Backfilled,
        clock: Clock,
    ) -> None:
        self._cluster = cluster
        self._hooks = hooks
        self._rules = rules
        self._reservations = reservations
        self._backfilled = backfilled
        self._clock = clock

    def ahead_of(self, proposal: Proposal) -> Ahead:
        """The rule of who may pass: a Workload has to respect only the reservations that this calls `binding`."""
        ahead, now, end = Ahead([], []), self._clock.now, None
        has_its_own = proposal.job in self._reservations.of
        for each in self._reservations.of.values():
            if each.job is proposal.job:
                break
            if each.in_line and each.holds_room() and self._comes_first(each, each.in_line, proposal, has_its_own):
                if end is None and each.plan.start > now:
                    end = now + expected_duration(proposal.job, now)
                (ahead.outrun if end is not None and end <= each.plan.start else ahead.binding).append(each)
        return ahead

    def _comes_first(self, each: WorkloadReservation, in_line: Proposal, proposal: Proposal, has_its_own: bool) -> bool:
        """`has_its_own` says that the proposal's Workload has a reservation too, which comes after this one."""
        if in_line.queue is not proposal.queue:
            if not proposal.height or has_its_own:
                return bool(proposal.height)  # Another queue's reservation binds only a Workload that borrows.
            if in_line.queue.root is proposal.queue.root:
                return (
                    next(iter(self._hooks.ask.order_proposals([in_line, proposal], self._rules) or ()), None) is in_line
                )
        return each.member.position < position_of(proposal.job, proposal.workload)

    def objection(self, proposal: Proposal) -> Reason | None:
        """Why a proposal that fits now would take quota that is reserved. Backfill is worth no preemption."""
        if not self._reservations.of:
            return None
        ahead = self.ahead_of(proposal)
        each = self._delayed_by(proposal, ahead.binding + ahead.outrun if proposal.victims else ahead.binding)
        if not each and any(victim.queue is not proposal.queue for victim in proposal.victims):
            each = self._holder_of_share(proposal)
        return self._refusal(proposal, each) if each else None

    def objection_to_preempting(self, demand: Demand) -> Reason | None:
        """What `objection` would say of any victims, if that is known without a search for them."""
        if not self._reservations.of or demand.queue.policy.within_cohort == "Never":
            return None
        each = None if _may_preempt_in_own_queue(demand) else self._holder_of_share(demand)
        return self._refusal(demand, each) if each else None

    def _holder_of_share(self, demand: Demand) -> WorkloadReservation | None:
        """The reservation ahead of the demand in its own queue, if the nominal quota does not hold both.

        What the queue can take back from others is then for that reservation's Workload.
        """
        queue = demand.queue
        for each in self._reservations.of.values():
            if each.job.queue is queue and each.holds_room() and isinstance(plan := each.plan, WorkloadPlan):
                left = {key: queue.deserved[key] - n for key, n in plan.option.proposal.usage.items() if n}
                if each.member.position < position_of(demand.job, demand.workload) and _exceeds(demand, left):
                    return each
        return None

    def _refusal(self, demand: Demand, reservation: WorkloadReservation) -> Reason:
        message = f"it needs {describe_pairs(demand.usage)} in ClusterQueue {demand.queue.name}"
        return self.naming(reservation, Reason(message, "WaitingForQuota", queue=demand.queue.name))

    def naming(self, reservation: WorkloadReservation, reason: Reason) -> Reason:
        """The reason, with the reservation that is in the way."""
        message = f"{reason.message}; {reservation.describe(self._clock.now)}"
        return replace(reason, message=message, jobs=(*reason.jobs, reservation.job.key))

    def _delayed_by(self, proposal: Proposal, among: list[WorkloadReservation]) -> WorkloadReservation | None:
        """The first of these reservations that would lack quota if the proposal were served."""
        queue, usage = proposal.queue, proposal.usage
        plans = [(each, each.plan) for each in among if each.job.queue.path[-1] is queue.root]
        with Transaction(self._cluster) as transaction:
            for victim in proposal.victims:
                transaction.free_quota(victim.queue, victim.usage)
            for each, plan in plans:
                if each.job.queue is queue and isinstance(plan, WorkloadPlan) and _exceeds(proposal, plan.own_limit):
                    return each
            for each, plan in plans:
                if isinstance(plan, WorkloadPlan):
                    # One that preempts could take as victims the very Workloads whose quota is counted on.
                    plan.hold_quota(transaction, whole=bool(proposal.victims))
                    if not self._hooks.ask.quota_fits(queue, usage, "planned"):
                        return each
        return None

    def outrun_by(self, proposal: Proposal) -> dict[WorkloadReservation, bool]:
        """For a proposal about to be served: each reservation that it outruns, and whether it takes its quota."""
        ahead = self.ahead_of(proposal)
        if len(ahead.binding) < len(self._reservations.of):
            self._reservations.note_passed()
        return {each: self._delayed_by(proposal, [*ahead.binding, each]) is not None for each in ahead.outrun}

    def note_backfill(self, proposal: Proposal, outrun: dict[WorkloadReservation, bool]) -> None:
        """The proposal has been served. `outrun` is what `outrun_by` said of it."""
        if quota := proposal.workload.reservation:
            for each, takes_quota in outrun.items():
                rows = None if takes_quota else set(each.plan.withheld)
                self._backfilled.note_workload(each.job, proposal.job, quota, rows)


def _exceeds(demand: Demand, limit: Resources) -> bool:
    """Whether the demand would take its queue's usage above the limit."""
    usage, planned = demand.usage, demand.queue.planned
    return any(usage.get(key) and planned.get(key, 0) + usage[key] > most for key, most in limit.items())


def _may_preempt_in_own_queue(demand: Demand) -> bool:
    policy, holders = demand.queue.policy.within_queue, demand.queue.holders
    if policy == "Never" or not holders:
        return False
    return policy != "LowerPriority" or holders[0].job.priority < demand.job.priority
