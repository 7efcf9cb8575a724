"""What one Workload would get: flavors, victims if it needs them, and fewer pods if it allows that."""

from __future__ import annotations  # Or those of inner functions would be evaluated at every call.

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator, Sequence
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
from pumice.model.resources import Resources
from pumice.model.workload import PodSet, Workload

_MOST_FLAVOR_CHOICES = 64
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
    full = _FlavorSearch(context, queue, evicting).run(job, workload, workload.pod_sets, cursor)
    if full.reason is None:
        return full
    if evicting and job in context.reservations.of and not is_viable(full):
        full = in_place_of_overruns(context, job, full.reason) or full
    slack = 0
    for pod_set in workload.pod_sets:
        slack += pod_set.count - pod_set.min_count
    if not slack or is_viable(full) or not context.args.gate("PartialAdmission"):
        return full
    return _with_fewer_pods(context, full, slack, cursor, evicting)


def _with_fewer_pods(context: AdmissionContext, full: Proposal, slack: int, cursor: Cursor, evicting: bool) -> Proposal:
    """The viable proposal that leaves out fewest pods, `slack` at most; else the `full` one that has failed."""
    job, workload = full.job, full.workload
    tried: dict[int, Proposal] = {}

    def works_without(pods: int) -> bool:
        counts = [each.count - (each.count - each.min_count) * pods // slack for each in workload.pod_sets]
        smaller = [structs.replace(each, count=count) for each, count in zip(workload.pod_sets, counts, strict=True)]
        tried[pods] = _FlavorSearch(context, full.queue, evicting).run(job, workload, tuple(smaller), cursor)
        return is_viable(tried[pods])

    fewest = bisect_left(range(slack + 1), True, lo=1, key=works_without)
    if fewest > slack and full.reason and (least := tried[slack].reason):
        full.reason = replace(full.reason, permanent=least.permanent)
    return tried.get(fewest, full)


class _FlavorSearch:
    """Finds flavors on which some pod sets could start.

    The policy chooses flavors by quota, one resource at a time. Its choice may then lack nodes, or victims for all
    resources at once. So it is asked again without those flavors.
    """

    def __init__(self, context: AdmissionContext, queue: QuotaQueue, evicting: bool) -> None:
        self._context = context
        self._queue = queue
        self._evicting = evicting
        self._checks_nodes = queue.checks_nodes or bool(context.ledger.let_go)
        self._searches: list[tuple[Demand, Preemption]] = []

    def run(self, job: Job, workload: Workload, pod_sets: tuple[PodSet, ...], cursor: Cursor) -> Proposal:
        attempt = Attempt(job, workload, self._queue, pod_sets, cursor, self._what_if)
        first = self._assign(attempt)
        fitted_quota = not first.contested
        self._complete(first)
        if first.reason is None or not first.allotments or cursor or len(first.queue.flavors) < 2:
            return first
        if first.victims:
            is_worth_it = fitted_quota and first.queue.policy.next_flavor_if_preempting
        else:
            is_worth_it = self._checks_nodes or (not first.cursor and self._only_seemed_to_have_victims(first))
        return self._best_other(attempt, first) if is_worth_it else first

    def _only_seemed_to_have_victims(self, refused: Proposal) -> bool:
        """Whether its one flavor was chosen because each resource alone has victims.

        Where quota alone decides among several pod sets or resource groups, Kueue's first choice stands.
        """
        with_victims = {key for demand, found in self._searches if found.victims for key in demand.contested}
        has_one_flavor = len(refused.allotments) == 1 and len(set(refused.allotments[0].flavors.values())) == 1
        return has_one_flavor and len(refused.contested) > 0 and with_victims.issuperset(refused.contested)

    def _best_other(self, attempt: Attempt, first: Proposal) -> Proposal:
        """The first proposal that needs no victims, as far as `flavorFungibility` looks; else the first viable one."""
        policy, best = first.queue.policy, first
        for other in self._others(attempt, first):
            is_after_preemption = best.victims and policy.prefers_preemption and other.height > best.height
            if best.victims and (other.contested or is_after_preemption):
                continue
            self._complete(other)
            if other.reason is None or (other.victims and not best.victims):
                best, other.cursor = other, first.cursor
                if not (other.victims and policy.next_flavor_if_preempting):
                    break
        return best

    def _others(self, attempt: Attempt, first: Proposal) -> Iterator[Proposal]:
        """The policy's next choices: without one of the first's flavors for one pod set, and so on, breadth first."""
        none = attempt.excluded
        parents, asked, seen = deque([(none, first)]), {none}, {first.allotments}
        while parents:
            before, parent = parents.popleft()
            for choice in [(each.name, flavor) for each in parent.allotments for flavor in each.flavors.values()]:
                if (excluded := before | {choice}) in asked:
                    continue
                if len(asked) > _MOST_FLAVOR_CHOICES:
                    return
                asked.add(excluded)
                other = self._assign(replace(attempt, excluded=excluded))
                if other.allotments and other.allotments not in seen:
                    seen.add(other.allotments)
                    parents.append((excluded, other))
                    yield other

    def _assign(self, attempt: Attempt) -> Proposal:
        context = self._context
        proposal: Proposal | None = context.hooks.ask.assign_flavors(attempt, context.rules)
        if proposal is None:  # Kueue's rules always answer, unless they fail.
            reason = context.hooks.faults.last
            context.retry_when_lifted(attempt.queue, reason)
            return Proposal(attempt.job, attempt.workload, attempt.queue, {}, (), reason=reason)
        return proposal

    def _what_if(self, demand: Demand, measure: Callable[[], int]) -> tuple[Sequence[Candidate], int]:
        found = find_preemption(self._context, demand, measure) if self._evicting else Preemption((), measure())
        self._searches.append((demand, found))
        return found.victims, found.measured

    def _search_for(self, usage: Resources) -> Preemption | None:
        for demand, found in self._searches:
            if demand.usage == usage:
                return found
        return None

    def _complete(self, proposal: Proposal) -> None:
        """Give a proposal the victims that it needs, or the reason why it cannot be served."""
        context, checks_nodes = self._context, self._checks_nodes
        if proposal.reason is None and (reserved := context.passing.objection(proposal)):
            proposal.reason = reserved
            return
        if proposal.allotments and (proposal.contested or checks_nodes) and (self._evicting or not proposal.contested):
            # A request for one pair has already been searched for, to rank its flavor.
            if not checks_nodes and (same := self._search_for(proposal.usage)):
                _set_victims(proposal, same.victims, same.veto)
            else:
                find_victims(context, proposal, evicting=self._evicting)
        if proposal.victims and proposal.height and proposal.workload.borrow_backoff_until > context.clock.now:
            _set_victims(proposal, (), _BORROW_BACKOFF)
        if proposal.victims and (reserved := context.passing.objection(proposal)):
            _set_victims(proposal, (), reserved)


def find_victims(context: AdmissionContext, proposal: Proposal, *, evicting: bool = True) -> None:
    """Give a proposal the victims that it needs on its flavors; or leave it with a reason and none."""
    nodes = NodeFitCheck.needed_for(context, proposal)
    if nodes and not proposal.contested:
        if (no_room := nodes.objection(())) is None:
            return
        proposal.reason, proposal.contested = no_room, tuple(proposal.usage)
    if evicting and (proposal.contested or nodes):
        found = find_preemption(context, proposal, nodes=nodes)
        _set_victims(proposal, found.victims, found.veto)


def _set_victims(proposal: Proposal, victims: Sequence[Candidate], veto: Reason | None) -> None:
    proposal.victims = victims
    if veto and (reason := proposal.reason):
        message, details = f"{reason.message}; {veto.message}", (*reason.details, veto.message)
        proposal.reason = replace(reason, message=message, jobs=reason.jobs + veto.jobs, details=details)
