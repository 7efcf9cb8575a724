"""Why a waiting job may not evict: the engine's refusals, and the facts behind those that say little."""

from collections.abc import Iterator
from dataclasses import replace

from pumice.inspect.shortage import Shortage
from pumice.manifests.kueue.config import AdmissionArgs
from pumice.model.job import Job
from pumice.model.pod_index import pod_priority
from pumice.model.queue import Queue, unpair
from pumice.model.quota import QuotaQueue
from pumice.model.reasons import Reason
from pumice.model.resources import describe, quantity

_MOST_NAMED = 3


def eviction_refusals(shortage: Shortage) -> dict[str, Reason]:
    """Why each action evicts nobody for the job, by the action's name."""
    job = shortage.job
    refusals = dict(shortage.refusals.evictions)
    is_futile = shortage.is_shielded or shortage.refusals.hopeless or (shortage.reason and shortage.reason.permanent)
    if is_futile or not shortage.keys:
        return refusals
    if isinstance(job.queue, QuotaQueue) and shortage.for_quota:
        return refusals or dict(_policies(shortage, job.queue))
    actions = [entry.name for entry in shortage.inspection.simulation.conf.actions]
    ways = {"preempt": _lower_pods} if job.workload else {"reclaim": _other_branches, "preempt": _own_queue_or_loans}
    for kind, facts in ways.items():
        action = next((action for action in actions if action.endswith(kind)), None)
        if action is None and any(kind == "preempt" or each.queue != job.queue.name for each in shortage.holders):
            refusals[kind] = Reason("the scheduler conf does not have this action", "NotConfigured")
        elif action in refusals:
            refusal = refusals[action]
            told = [
                facts(shortage) if refusal.code == "NoVictims" else "",
                _whose_share(shortage) * (kind == "reclaim"),
            ]
            if any(told):
                refusals[action] = replace(refusal, message=f"{refusal.message}: {'; '.join(filter(None, told))}")
    return refusals


def _whose_share(shortage: Shortage) -> str:
    own, holder = shortage.job.queue, shortage.share_holder
    if holder is own:
        return ""
    return f"queue {own.name} has no share, so it reclaims on that of {holder.name}, and only from queues outside it"


def _other_branches(shortage: Shortage) -> str:
    """Why `reclaim` finds no victim: above each holder, the highest queue that is within its share protects it."""
    queues, claimant = shortage.view.queues, shortage.share_holder
    holders = dict.fromkeys(queues[each.queue] for each in shortage.holders if each.queue in queues)
    within_share: dict[Queue, str] = {}
    for holder in (holder for holder in holders if claimant not in holder.path):
        for queue in reversed(holder.path_below(claimant)):
            if fact := _within_share(shortage, queue):
                within_share[queue] = fact
                break
    facts = list(within_share.values())[:_MOST_NAMED]
    if any(not each.queue for each in shortage.holders):
        facts.append("other schedulers' pods are never evicted")
    return "; ".join(facts)


def _within_share(shortage: Shortage, queue: Queue) -> str:
    """That the queue is within its share of the short resources, if it is. A share that names none is judged whole."""
    share, used = shortage.view.share(queue), queue.allocated
    above = [name for name, amount in share.items() if used.get(name, 0) > amount]
    judged = [name for name in shortage.keys if name in share] or [name for name in share if used.get(name)]
    if not judged or not set(above).isdisjoint(judged):
        return ""
    amounts = " and ".join(f"{quantity(key, used.get(key, 0))} of {describe({key: share[key]})}" for key in judged)
    plentiful = f" (it borrows only {', '.join(above)}, which this job does not lack)" if above else ""
    return f"queue {queue.name} is within its share, with {amounts}{plentiful}"


def _own_queue_or_loans(shortage: Shortage) -> str:
    """Where `preempt` has victims, but too few, it has also tried one plan that adds what `reclaim` may take."""
    refusals = shortage.refusals.evictions
    has_victims = any(why.numbers.get("candidates") for name, why in refusals.items() if name.endswith("preempt"))
    reclaims = any(name.endswith("reclaim") for name in refusals)
    return _own_queue(shortage) or "nor would preempting and reclaiming together" * (has_victims and reclaims)


def _lower_pods(shortage: Shortage) -> str:
    """Why an admitted Workload's pods find no victim on their nodes, or "" if a pod of lower priority runs there."""
    facts = []
    if shortage.tasks and (lowest := min(shortage.rival_pods, key=pod_priority, default=None)):
        own = min(map(pod_priority, shortage.tasks))
        if pod_priority(lowest) >= own:
            facts.append(
                f"for nodes only the pods' PriorityClass counts; its pods have priority {own}, "
                f"and the lowest on its nodes is {pod_priority(lowest)} ({lowest.key})"
            )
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
