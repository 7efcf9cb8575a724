"""What a plan's victims are told: for whom they go, and why they were chosen."""

from math import ceil

from pumice.eviction.plan import Outcome
from pumice.hooks.dispatch import Hooks
from pumice.model.job import Job
from pumice.model.pod_index import pod_priority
from pumice.model.queue import Queue
from pumice.session.eviction_terms import Cause

_ROUNDING = 1e-9


def cause_of_plan(outcome: Outcome, hooks: Hooks) -> Cause:
    """The cause of the whole plan, with one for each job that loses pods."""
    own = outcome.candidates.bid.job.queue
    inherits = len(own.path) > 2 and "reclaim" in outcome.candidates.actions
    owed = next((queue for queue in own.path[:-1] if hooks.ask.queue_share(queue)), own) if inherits else own
    jobs = dict.fromkeys(victim.job for victim in outcome.victims)
    causes = {job: _cause_for(job, outcome, owed) for job in jobs}
    first = max(causes.values(), key=lambda cause: cause.action == "reclaim")
    return first._replace(by_job=causes)


def in_kueues_order(job: Job) -> str:
    """Why a Workload was chosen to give up its quota."""
    return f"its priority of {job.priority} and its time of admission put it next in Kueue's order of victims"


def _cause_for(job: Job, outcome: Outcome, owed: Queue) -> Cause:
    """`owed` is the queue on whose share the claimant reclaims."""
    claimant, plugin = outcome.candidates.bid.job, outcome.candidates.granted_by.get(job, "")
    if claimant.workload:
        priority = min(map(pod_priority, outcome.placements))
        action, message = "preempt", f"preempted by {claimant.key} (pod priority {priority}), which needs the node"
    elif job.queue is claimant.queue:
        message = f"preempted by {claimant.key} (priority {claimant.priority}) in queue {claimant.queue.name}"
        action = "preempt"
    else:
        message = f"reclaimed for {claimant.key}: queue {owed.name} is taking back its share"
        action = "reclaim"
    return Cause(action, message, plugin, choice=_why_these(outcome))


def _why_these(outcome: Outcome) -> str:
    loss, least = outcome.cost.loss, outcome.least_possible
    quick = " and among those that stop soon" if outcome.passes_over_slow else ""
    if least * (1 + _ROUNDING) >= loss:
        return f"at the lowest priority that suffices{quick}, no other victims would lose less work"
    bound = f", at most {ceil(100 * loss / least) / 100:g} times the least possible" if least else ""
    return f"of the plans that the search found{quick}, this has the lowest priority and loses the least work{bound}"
