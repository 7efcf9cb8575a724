"""What one Workload would get: flavors, victims if it needs them, and fewer pods if it allows that."""

from __future__ import annotations  # Or those of inner functions would be evaluated at every call.

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace

from msgspec import structs

from pumice.admission.context import Desk
from pumice.admission.nodes import NodeFit
from pumice.admission.preemption import search
from pumice.hooks.workload_specs import Attempt, Candidate, Cursor, Demand, Proposal
from pumice.model.job import Job
from pumice.model.quota import QuotaQueue
from pumice.model.reasons import Reason
from pumice.model.workload import PodSet, Workload

_MODEST = Reason("it recently lost what it had preempted for, so it does not preempt in order to borrow")
_NO_POLICY = Reason("the scheduler conf lacks the plugin capacity, which admits Workloads", "Misconfigured")


def is_viable(proposal: Proposal) -> bool:
    return proposal.reason is None or bool(proposal.victims)


def propose(
    desk: Desk, job: Job, workload: Workload, queue: QuotaQueue, cursor: Cursor = (), *, evicting: bool = True
) -> Proposal:
    def attempt(pod_sets: tuple[PodSet, ...]) -> Proposal:
        searches: list[tuple[Demand, Sequence[Candidate], Reason | None]] = []

        def what_if(demand: Demand, measure: Callable[[], int]) -> tuple[Sequence[Candidate], int]:
            victims, measured, veto = search(desk, demand, measure) if evicting else ((), measure(), None)
            searches.append((demand, victims, veto))
            return victims, measured

        faults = desk.hooks.faults
        asked = Attempt(job, workload, queue, pod_sets, cursor, what_if)
        proposal: Proposal | None = desk.hooks.first("assign_flavors", asked, desk.rules)
        if proposal is None:
            reason = _NO_POLICY if desk.hooks.faults == faults else desk.hooks.last_fault
            desk.watch(queue, reason)
            return Proposal(job, workload, queue, {}, (), reason=reason)
        if proposal.allotments and (proposal.contested or queue.checks_nodes) and (evicting or not proposal.contested):
            # A request for one pair has already been searched for, to rank its flavor.
            same = next((each for each in searches if each[0].usage == proposal.usage), None)
            if same and not queue.checks_nodes:
                _settle(proposal, *same[1:])
            else:
                find_victims(desk, proposal)
        if proposal.victims and proposal.height and workload.borrow_backoff_until > desk.session.now:
            _settle(proposal, (), _MODEST)
        return proposal

    full = attempt(workload.pod_sets)
    slack = 0 if is_viable(full) else sum([pod_set.count - pod_set.min_count for pod_set in workload.pod_sets])
    if not slack or not desk.args.gate("PartialAdmission"):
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


def find_victims(desk: Desk, proposal: Proposal) -> None:
    """Give a proposal the victims that it needs on its flavors; or leave it with a reason and none."""
    nodes = NodeFit.needed_for(desk, proposal)
    if nodes and not proposal.contested:
        if (no_room := nodes.objection(())) is None:
            return
        proposal.reason, proposal.contested = no_room, tuple(proposal.usage)
    if proposal.contested:
        also = (lambda trial: nodes.objection(trial.taken) is None) if nodes else None
        victims, _, veto = search(desk, proposal, int, also)
        _settle(proposal, victims, veto)


def _settle(proposal: Proposal, victims: Sequence[Candidate], veto: Reason | None) -> None:
    proposal.victims = victims
    if veto and proposal.reason:
        proposal.reason = replace(proposal.reason, message=f"{proposal.reason.message}; {veto.message}")
