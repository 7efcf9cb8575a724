"""What a plan's victims are told: for whom they go, and why they were chosen."""

from math import ceil

from pumice.eviction.plan import Outcome
from pumice.model.job import Job
from pumice.model.pod_index import pod_priority
from pumice.session.statement import Cause

_ROUNDING = 1e-9


def cause_of_plan(outcome: Outcome) -> Cause:
    """The cause of the whole plan, with one for each job that loses pods."""
    causes = {job: _cause_for(job, outcome) for job in dict.fromkeys(victim.job for victim in outcome.victims)}
    first = max(causes.values(), key=lambda cause: cause.action == "reclaim")
    return first._replace(by_job=causes)


def _cause_for(job: Job, outcome: Outcome) -> Cause:
    claimant, plugin = outcome.candidates.bid.job, outcome.candidates.granted_by.get(job, "")
    if claimant.workload:
        priority = min(map(pod_priority, outcome.placements))
        action, message = "preempt", f"preempted by {claimant.key} (pod priority {priority}), which needs the node"
    elif job.queue is claimant.queue:
        message = f"preempted by {claimant.key} (priority {claimant.priority}) in queue {claimant.queue.name}"
        action = "preempt"
    else:
        message = f"reclaimed for {claimant.key}: queue {claimant.queue.name} is taking back its share"
        action = "reclaim"
    return Cause(action, message, plugin, choice=_why_these(outcome))


def _why_these(outcome: Outcome) -> str:
    loss, least = outcome.cost.loss, outcome.least_possible
    among = "at the lowest priority that suffices"
    among += " and among those that stop soon" if outcome.passes_over_slow else ""
    if least * (1 + _ROUNDING) >= loss:
        return f"{among}, no other victims would lose less work"
    bound = f", and at most {ceil(100 * loss / least) / 100:g} times the least possible" if least else ""
    return f"{among}, these victims lose the least work that the search found{bound}"
