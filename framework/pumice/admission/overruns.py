"""Takes a waiting Workload's reserved room back from backfilled work that has overrun its `pumice.dev/estimate`.

Work that passed the reservation in admission is preempted as a Workload. Work that passed it when its pods were placed,
as a Volcano job does, loses those pods first.
"""

from dataclasses import replace
from functools import partial

from pumice.admission.context import AdmissionContext
from pumice.admission.node_fit import NodeFitCheck
from pumice.admission.preemption import find_preemption
from pumice.admission.reservation_plans import WorkloadPlan, borrowing_height
from pumice.hooks.workload_answers import Candidate, Proposal, Run
from pumice.model.job import Job
from pumice.model.reasons import Reason
from pumice.model.records import ESTIMATE_OVERRUN, OVERRUN, overrun_summary
from pumice.model.transaction import Transaction
from pumice.session.eviction_terms import Cause


def in_place_of_overruns(context: AdmissionContext, job: Job, refusal: Reason | None) -> Proposal | None:
    """The proposal on a Workload's reserved flavors, if only backfilled Workloads that have overrun are in its way."""
    late = context.backfilled.overrunning_workloads(job, context.clock.now)
    if not (late and (proposal := _as_reserved(context, job))):
        return None
    proposal.contested, proposal.reason = tuple(proposal.usage), refusal
    candidates = [
        Candidate(each, each.workload, quota.queue, quota.usage, ESTIMATE_OVERRUN)
        for each in reversed(late)
        if each.workload and (quota := each.workload.reservation) and not each.workload.eviction
    ]
    run = Run(candidates, lambda: context.fits(proposal.queue, proposal.usage))
    nodes = NodeFitCheck.needed_for(context, proposal)
    found = find_preemption(context, proposal, nodes=nodes, runs=[run])
    proposal.victims = found.victims
    return proposal if found.victims and not context.passing.objection(proposal) else None


def evict_overrunning_pods(context: AdmissionContext) -> bool:
    """Evict for the first Workload that only such work keeps from being admitted. Returns whether there was one."""
    evictor = context.evictor
    for job, reservation in context.reservations.of.items():
        late = context.backfilled.overrunning_pods(job, context.clock.now)
        if not (late and reservation.holds_room() and (proposal := _as_reserved(context, job))):
            continue
        if proposal.queue.root in context.blocked:
            continue
        with Transaction(context.cluster) as transaction:
            lost = evictor.search(partial(_could_be_admitted, context, proposal), late, transaction, job)
            victims = transaction.victims_in_order()
            if refusal := lost.reason if lost else evictor.objection(transaction, job, [], None):
                context.retry_when_lifted(proposal.queue, refusal)
            if lost or refusal or not victims:
                continue
            transaction.keep()
        evictor.evict(victims, Cause(OVERRUN, overrun_summary(job.key), jobs=(job.key,)))
        context.reservations.outdate()
        context.ledger.retry([proposal.queue])
        return True
    return False


def _as_reserved(context: AdmissionContext, job: Job) -> Proposal | None:
    """A new proposal on the flavors that the Workload has reserved; None if it has no plan."""
    plan = context.reservations.of[job].plan
    if not isinstance(plan, WorkloadPlan):
        return None
    return replace(plan.option.proposal, height=borrowing_height(plan.option.proposal), cursor=())


def _could_be_admitted(context: AdmissionContext, proposal: Proposal) -> bool:
    with context.stand_ins:
        nodes = NodeFitCheck.needed_for(context, proposal)
        if context.fits(proposal.queue, proposal.usage) and not (nodes and nodes.objection(())):
            return not context.passing.objection(proposal)
        return in_place_of_overruns(context, proposal.job, None) is not None
