"""Why a waiting job may not evict: the engine's refusals, and the facts behind those that say little."""

from collections.abc import Iterator

from pumice.inspect.shortage import Shortage
from pumice.manifests.kueue.config import AdmissionArgs
from pumice.model.job import Job
from pumice.model.queue import Queue, unpair
from pumice.model.quota import QuotaQueue
from pumice.model.reasons import Reason
from pumice.model.resources import describe, quantity

_MOST_NAMED = 3


def eviction_refusals(shortage: Shortage) -> dict[str, Reason]:
    """Why each action evicts nobody for the job, by the action's name."""
    job = shortage.job
    refusals = dict(shortage.refusals.evictions)
    if not shortage.keys or shortage.refusals.hopeless or (shortage.reason and shortage.reason.permanent):
        return refusals
    if isinstance(job.queue, QuotaQueue):
        return refusals or (dict(_policies(shortage, job.queue)) if shortage.for_quota else {})
    actions = [entry.name for entry in shortage.inspection.simulation.conf.actions]
    for kind, facts in (("reclaim", _other_branches), ("preempt", _own_queue)):
        action = next((action for action in actions if action.endswith(kind)), None)
        if action is None and any(kind == "preempt" or each.queue != job.queue.name for each in shortage.holders):
            refusals[kind] = Reason("the scheduler conf does not have this action", "NotConfigured")
        elif action in refusals and refusals[action].code == "NoVictims" and (told := facts(shortage)):
            refusal = refusals[action]
            refusals[action] = Reason(f"{refusal.message}: {told}", refusal.code, refusal.plugin, refusal.numbers)
    return refusals


def _other_branches(shortage: Shortage) -> str:
    """Why `reclaim` finds no victim: above each holder, the highest queue that is within its share protects it."""
    own, key = shortage.job.queue, shortage.keys[0]
    queues = shortage.view.queues
    holders = dict.fromkeys(queues[each.queue] for each in shortage.holders if each.queue in queues)
    within_share: dict[Queue, int] = {}
    for holder in holders:
        for queue in reversed(holder.path_below(own)):
            if queue.allocated.get(key, 0) <= (share := shortage.view.share(queue).get(key, -1)):
                within_share[queue] = share
                break
    facts = [
        f"queue {queue.name} is within its share, with {quantity(key, queue.allocated.get(key, 0))} of "
        + describe({key: share})
        for queue, share in list(within_share.items())[:_MOST_NAMED]
    ]
    if any(not each.queue for each in shortage.holders):
        facts.append("other schedulers' pods are never evicted")
    return "; ".join(facts)


def _own_queue(shortage: Shortage) -> str:
    """Why `preempt` finds no victim in the job's queue, or "" if a job of lower priority runs there."""
    job = shortage.job
    running = (other for other in job.queue.all_jobs() if other is not job and _runs(other))
    if not (lowest := min(running, key=lambda other: other.priority, default=None)):
        return f"no other job of queue {job.queue.name} runs"
    if lowest.priority < job.priority:
        return ""
    name = shortage.top_keys.get(lowest, lowest.key)
    return f"its priority is {job.priority}, and the lowest that runs in its queue is {lowest.priority} ({name})"


def _policies(shortage: Shortage, queue: QuotaQueue) -> Iterator[tuple[str, Reason]]:
    """Why a ClusterQueue's policies let a Workload neither preempt nor reclaim."""
    policy, key = queue.policy, shortage.keys[0]
    _, resource = unpair(key)
    if policy.within_queue == "Never":
        own = f"ClusterQueue {queue.name} has withinClusterQueue: Never"
    else:
        own = _own_queue(shortage) or "evicting its queue's jobs of lower priority would not be enough"
    yield "preempt", Reason(own, "NoVictims", "capacity")
    if not queue.parent:
        return
    borrowers = [
        node.name for node in queue.root.walk() if not node.children and node is not queue and _borrows(node, key)
    ]
    after = queue.planned.get(key, 0) + shortage.wanted[key]
    if policy.within_cohort == "Never":
        theirs = f"ClusterQueue {queue.name} has reclaimWithinCohort: Never"
    elif not borrowers:
        theirs = f"no other queue of cohort {queue.root.name} borrows {resource}"
    elif after > queue.deserved.get(key, 0) and _shares_fairly(shortage):
        names = ", ".join(borrowers[:_MOST_NAMED])
        theirs = f"its queue would be borrowing too, and what fair sharing lets it take from {names} is not enough"
    elif after > queue.deserved.get(key, 0) and not policy.preempts_to_borrow:
        amounts = (describe({resource: amount}) for amount in (after, queue.deserved.get(key, 0)))
        theirs = "its queue would itself be borrowing, with {} against a nominalQuota of {}".format(*amounts)
    else:
        theirs = f"what its policy lets it take from {', '.join(borrowers[:_MOST_NAMED])} would not be enough"
    yield "reclaim", Reason(theirs, "NoVictims", "capacity")


def _shares_fairly(shortage: Shortage) -> bool:
    args = shortage.inspection.simulation.conf.action_args("enqueue")
    return isinstance(args, AdmissionArgs) and bool(args.strategies)


def _borrows(queue: QuotaQueue, key: str) -> bool:
    return queue.planned.get(key, 0) > queue.subtree.get(key, 0)


def _runs(job: Job) -> bool:
    return bool(job.workload.reservation if job.workload else job.seated)
