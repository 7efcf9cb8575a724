"""What one Workload would get: flavors, victims if it needs them, and fewer pods if it allows that."""

from __future__ import annotations  # Or those of inner functions would be evaluated at every call.

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace

from msgspec import structs

from pumice.admission.context import AdmissionContext
from pumice.admission.node_fit import NodeFitCheck
from pumice.admission.overruns import in_place_of_overruns
from pumice.admission.preemption import Preemption, find_preemption
from pumice.hooks.workload_answers import Attempt, Candidate, Cursor, Demand, Proposal
from pumice.model.job import Job
from pumice.model.quota import QuotaQueue
from pumice.model.reasons import Reason
from pumice.model.workload import PodSet, Workload

_BORROW_BACKOFF = Reason(
    "it recently lost what it had preempted for, so it does not preempt in order to borrow", "BorrowBackOff"
)


def is_viable(proposal: Proposal) -> bool:
    """Whether the Workload fits, as things are or once its victims have gone."""
    return proposal.reason is None or bool(proposal.victims)


def propose(
    context: AdmissionContext,
    job: Job,
    workload: Workload,
    queue: QuotaQueue,
    cursor: Cursor = (),
    *,
    evicting: bool = True,
) -> Proposal:
    """The proposal for all of a Workload's pods; failing that, for as many as partial admission finds room for."""

    def attempt(pod_sets: tuple[PodSet, ...]) -> Proposal:
        searches: list[tuple[Demand, Preemption]] = []

        def what_if(demand: Demand, measure: Callable[[], int]) -> tuple[Sequence[Candidate], int]:
            found = find_preemption(context, demand, measure) if evicting else Preemption((), measure())
            searches.append((demand, found))
            return found.victims, found.measured

        asked = Attempt(job, workload, queue, pod_sets, cursor, what_if)
        proposal: Proposal | None = context.hooks.ask.assign_flavors(asked, context.rules)
        if proposal is None:  # Kueue's rules always answer, unless they fail.
            reason = context.hooks.faults.last
            context.retry_when_lifted(queue, reason)
            return Proposal(job, workload, queue, {}, (), reason=reason)
        checks_nodes = queue.checks_nodes or bool(context.ledger.let_go)
        if proposal.allotments and (proposal.contested or checks_nodes) and (evicting or not proposal.contested):
            # A request for one pair has already been searched for, to rank its flavor.
            same = next((found for demand, found in searches if demand.usage == proposal.usage), None)
            if same and not checks_nodes:
                _set_victims(proposal, same.victims, same.veto)
            else:
                find_victims(context, proposal)
        if proposal.victims and proposal.height and workload.borrow_backoff_until > context.clock.now:
            _set_victims(proposal, (), _BORROW_BACKOFF)
        if is_viable(proposal) and (reserved := context.passing.objection(proposal)):
            _set_victims(proposal, (), reserved)
            proposal.reason = proposal.reason or reserved
        return proposal

    full = attempt(workload.pod_sets)
    if evicting and not is_viable(full) and job in context.reservations.of:
        full = in_place_of_overruns(context, job, full.reason) or full
    slack = 0 if is_viable(full) else sum([pod_set.count - pod_set.min_count for pod_set in workload.pod_sets])
    if not slack or not context.args.gate("PartialAdmission"):
        return full
    tried: dict[int, Proposal] = {}

    def works_without(pods: int) -> bool:
        counts = [each.count - (each.count - each.min_count) * pods // slack for each in workload.pod_sets]
        smaller = [structs.replace(each, count=count) for each, count in zip(workload.pod_sets, counts, strict=True)]
        tried[pods] = attempt(tuple(smaller))
        return is_viable(tried[pods])

    fewest = bisect_left(range(slack + 1), True, lo=1, key=works_without)
    if fewest > slack and full.reason and (least := tried[slack].reason):
        full.reason = replace(full.reason, permanent=least.permanent)
    return tried.get(fewest, full)


def find_victims(context: AdmissionContext, proposal: Proposal) -> None:
    """Give a proposal the victims that it needs on its flavors; or leave it with a reason and none."""
    nodes = NodeFitCheck.needed_for(context, proposal)
    if nodes and not proposal.contested:
        if (no_room := nodes.objection(())) is None:
            return
        proposal.reason, proposal.contested = no_room, tuple(proposal.usage)
    if proposal.contested:
        found = find_preemption(context, proposal, fits_nodes=nodes.fits_without if nodes else None)
        _set_victims(proposal, found.victims, found.veto)


def _set_victims(proposal: Proposal, victims: Sequence[Candidate], veto: Reason | None) -> None:
    proposal.victims = victims
    if veto and (reason := proposal.reason):
        message, details = f"{reason.message}; {veto.message}", (*reason.details, veto.message)
        proposal.reason = replace(reason, message=message, jobs=reason.jobs + veto.jobs, details=details)
