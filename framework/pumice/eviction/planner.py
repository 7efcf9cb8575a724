"""Finds the best plan for a claimant's pods: by preempting, by reclaiming, or by both at once."""

from collections.abc import Sequence
from functools import partial

from pumice.eviction.candidates import Actions, Candidates
from pumice.eviction.evictor import Evictor
from pumice.eviction.least_loss import ALWAYS_EXACT, MOST_PODS
from pumice.eviction.plan import Outcome, Plan
from pumice.eviction.pod_priority import LowerPods
from pumice.eviction.pools import Pool, Pools
from pumice.eviction.return_preemptions import ReturnPreemptions
from pumice.eviction.short_resources import (
    ANY_SHORT,
    Entitlement,
    Short,
    entitlement,
    ever_short,
    sets_between,
    short_on_nodes,
    short_under_limits,
)
from pumice.hooks.answers import Bid
from pumice.hooks.dispatch import PLACEMENT_FILTERS, Hooks
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.node import Node
from pumice.model.queue import Queue
from pumice.model.reasons import FOREIGN_POD, PLACEMENT, SHARES, Reason
from pumice.model.resources import Resources, total_of
from pumice.model.task import PENDING, Task, requested_by
from pumice.model.transaction import Transaction
from pumice.model.victim import Victim
from pumice.placement.placer import Placer
from pumice.session.eviction_terms import LostBid
from pumice.session.needs import finds_nobody, while_short_of

_ASKED_BY_PLANS = ("job_ready", *PLACEMENT_FILTERS)
_NOT_ENOUGH = "evicting what it may would not make enough room"


class EvictionPlanner:
    """Runs a `Plan` for each way in which plugins could judge a bid."""

    def __init__(
        self, cluster: Cluster, hooks: Hooks, placer: Placer, evictor: Evictor, pools: Pools, configured: Actions
    ) -> None:
        """`configured` are the actions that the conf names."""
        self.configured = configured
        self._cluster = cluster
        self._hooks = hooks
        self._placer = placer
        self._evictor = evictor
        self._pools = pools
        self._no_changes = Transaction(cluster)
        self._nobody_to_preempt: dict[tuple[Queue, int], LostBid] = {}
        """The answers of `lack_of_candidates` that hold for every job of a queue and priority."""
        self._nobody_as_of: object = None

    def candidates(
        self, transaction: Transaction, job: Job, request: Resources, actions: Actions, short: Short
    ) -> Candidates:
        """Whom these actions may evict for a job in a Volcano Queue, if `short` is what it lacks."""
        for_minimum = not (job.members and job.is_whole())
        bid = Bid("reclaim" if "reclaim" in actions else "preempt", job, request, transaction, short, for_minimum)
        return Candidates(self._evictor, self._pools, transaction, bid, actions)

    def candidates_among(
        self, transaction: Transaction, job: Job, placements: dict[Task, Node], victims: list[Task]
    ) -> Candidates | None:
        """Whom a job may evict for these placements, by the actions that these victims need; None if nobody."""
        tasks, hooks = list(placements), self._hooks
        if job.workload:
            return (
                LowerPods(self._evictor, self._pools, transaction, job, tasks) if "preempt" in self.configured else None
            )
        needed = {"preempt" if task.job and task.job.queue is job.queue else "reclaim" for task in victims}
        actions = {action: whole for action, whole in self.configured.items() if action in needed}
        request = requested_by(tasks)
        short = short_on_nodes(placements, self._cluster.nodes.free.__getitem__) | short_under_limits(
            hooks, job, request
        )
        return self.candidates(transaction, job, request, actions, short) if actions else None

    def entitlement(self, job: Job, request: Resources, actions: Actions) -> Entitlement:
        """In which resources the job may reclaim; if it also preempts, with all that it may preempt gone."""
        if "preempt" not in actions:
            return entitlement(self._hooks, job, request)
        own = self.candidates(self._no_changes, job, request, {"preempt": actions["preempt"]}, Short()).pool.total
        with Transaction(self._cluster) as transaction:
            for queue in job.queue.path:
                transaction.count_as_allocated(queue, {name: -amount for name, amount in own.items()})
            return entitlement(self._hooks, job, request)

    def lack_of_candidates(self, job: Job, request: Resources, actions: Actions) -> LostBid | None:
        """Why a job in a Volcano Queue can evict nobody, if that shows without a plan."""
        version, key = self._pools.version, (job.queue, job.priority)
        if version != self._nobody_as_of:
            self._nobody_as_of, self._nobody_to_preempt = version, {}
        only_preempts = "reclaim" not in actions
        if only_preempts and key in self._nobody_to_preempt:
            return self._nobody_to_preempt[key]
        first = self._first_cut(self._no_changes, job, request, actions)
        if not isinstance(first, LostBid):
            return None
        if only_preempts and first.reason and finds_nobody(first.reason) and self._hooks.grant_by_queue():
            self._nobody_to_preempt[key] = first
        return first

    def plan(
        self, transaction: Transaction, job: Job, tasks: list[Task], surplus: list[list[Task]], actions: Actions
    ) -> Outcome | LostBid:
        """The best plan for the tasks, and as many steps of `surplus` as the job may evict for; see `Plan.make`."""
        if job.workload:
            lower = LowerPods(self._evictor, self._pools, transaction, job, tasks)
            if lower.refusal:
                return LostBid(lower.refusal, lower.topics)
            return self._make(lower, tasks, []) or self._failure([lower])
        first = self._first_cut(transaction, job, requested_by(tasks), actions)
        if isinstance(first, LostBid):
            return first
        candidates, owed = first
        if owed is None:
            return self._make(candidates, tasks, surplus) or self._failure([candidates])
        return self._reclaim(candidates, owed, tasks, surplus)

    def _first_cut(
        self, transaction: Transaction, job: Job, request: Resources, actions: Actions
    ) -> tuple[Candidates, Entitlement | None] | LostBid:
        """All the candidates that any plan could have; and if the job reclaims, what it is owed."""
        owed = self.entitlement(job, request, actions) if "reclaim" in actions else None
        if owed and owed.resources is None:
            return LostBid(owed.refusals[0], [each.until or SHARES for each in owed.refusals], owed.refusals[1:])
        candidates = self.candidates(transaction, job, request, actions, ANY_SHORT if owed else Short())
        if not candidates.refusal:
            return candidates, owed
        # While nobody can be evicted, it makes no difference what the job is owed.
        reason = owed.refusals[0] if owed and owed.refusals else candidates.refusal
        return LostBid(reason, candidates.topics, [candidates.refusal])

    def _reclaim(
        self, first: Candidates, owed: Entitlement, tasks: list[Task], surplus: list[list[Task]]
    ) -> Outcome | LostBid:
        """Plan with each set of resources that could be the short ones; on a large input, until one works."""
        transaction, job, request = first.transaction, first.bid.job, requested_by(tasks)
        further = [task for step in surplus for task in step]
        possible = ever_short(self._placer, first.pool, [*tasks, *further])
        limited, allowed = short_under_limits(self._hooks, job, request), owed.resources or Short()
        if new := {name: amount for task in further for name, amount in task.request.items() if name not in request}:
            allowed |= (self.entitlement(job, {**request, **new}, first.actions).resources or Short()).intersection(new)
        best: Outcome | None = None
        tried: list[Candidates] = []
        outcomes: list[Outcome | None] = []
        for short in sets_between(limited, possible & allowed) if limited <= allowed else ():
            with transaction.not_freeing(possible - short):
                if not self._placer.could_fit(tasks, None, first.most_room):
                    continue
                tried.append(candidates := self.candidates(transaction, job, request, first.actions, short))
                may_reclaim = "preempt" in first.actions or not self._hooks.ask.may_reclaim(candidates.bid)
                if candidates.refusal or not may_reclaim:
                    continue
                outcomes.append(outcome := self._make(candidates, tasks, surplus))
                is_final = outcome and (len(first.pool.tasks) > MOST_PODS or not outcome.victims)
                if transaction.unfreed or not is_final:
                    transaction.rollback()
            best = outcome if outcome and (is_final or outcome.beats(best)) else best
            if is_final:
                break
        if best is None:
            return self._failed_reclaim(first, owed, tried)
        # A search that found nothing says nothing of what is possible, unless it could try every set.
        bounds = [each.least_possible for each in outcomes if each and each.cost.rank == best.cost.rank]
        is_unknown = None in outcomes and len(first.pool.tasks) > ALWAYS_EXACT
        return best._replace(least_possible=0.0 if is_unknown else min(bounds))

    def _failed_reclaim(self, first: Candidates, owed: Entitlement, tried: list[Candidates]) -> LostBid:
        if owed.refusals and not tried:
            lacked = [while_short_of(name) for refusal in owed.refusals for name in refusal.resources]
            return LostBid(owed.refusals[0], first.topics, [*owed.refusals[1:], *lacked])
        lost = self._failure([*tried, first])
        # A pod that starts can make one more resource short, and so expose a queue that is above its share of that.
        could_widen = len(tried) > 1 or any(each.groups != first.groups for each in tried)
        return lost._replace(topics=[*lost.topics, PLACEMENT, FOREIGN_POD]) if could_widen else lost

    def _failure(self, tried: Sequence[Candidates]) -> LostBid:
        topics = [*(topic for each in tried for topic in each.topics), *self._hooks.watching(_ASKED_BY_PLANS)]
        reasons = [each.refusal or each.failure(_NOT_ENOUGH) for each in tried]
        return LostBid(reasons[0], topics, reasons[1:])

    def _make(self, candidates: Candidates, tasks: list[Task], surplus: list[list[Task]]) -> Outcome | None:
        limit: Reason | None = candidates.limit()
        if (limit and limit.permanent) or not self._placer.could_fit(tasks, None, candidates.most_room):
            return None
        if "preempt" in self.configured:
            parts = self._evictor, self._pools, self._placer
            if (returns := ReturnPreemptions(*parts, candidates.groups, self.configured["preempt"])).lower:
                candidates.losses.preempted_on_return = returns.preempted_by
        is_valid = partial(self._is_granted_by_real_shortage, candidates, candidates.pool)
        with self._placer.without_diagnosis():
            return Plan(self._cluster.nodes, self._hooks, self._placer, candidates, tasks, is_valid).make(surplus)

    def _is_granted_by_real_shortage(self, assumed: Candidates, pool: Pool, placements: dict[Task, Node]) -> bool:
        """Whether the plan in the transaction is also granted when it is judged by what really is short for it."""
        if "reclaim" not in assumed.actions:
            return True
        transaction, job, request = assumed.transaction, assumed.bid.job, requested_by(list(placements))
        victims, mark = transaction.victims_in_order(), transaction.mark()
        short = short_on_nodes(placements, pool.free_at_first)
        charges: Resources = {}
        has_devices = bool(self._cluster.devices.own_requests)
        if has_devices and any(task.devices for task in placements):
            if assumed.limit():
                return False  # The charges for its devices show only now that it is placed.
            # No node's sums show that it lacks a device which it does not request, as that of a shared claim.
            charges = self._cluster.devices.charged_only_for(list(placements), job.queue)
            short |= {name for name in charges for victim in victims if name in victim.request}
        gained = {name: amount for name, amount in request.items() if name not in short}
        short |= self._limited_without(transaction, victims, job, gained)
        if charges:
            request = total_of((request, charges))
        elif short == assumed.bid.short and not (has_devices and any(task.device_needs for task in job.pending)):
            return True  # Otherwise the bid may have been allowed for the devices of a pod that is not in the plan.
        try:
            for task in placements:
                transaction.move(task, PENDING, None)
            for victim in reversed(victims):
                transaction.give_back(victim)
            real = self.candidates(transaction, job, request, assumed.actions, short)
            if has_devices and any(victim.job.queue is not job.queue for victim in victims):
                exact = Bid("reclaim", job, request, short=short)
                exact.is_exact = True
                if (refusal := self._hooks.ask.may_reclaim(exact)) and refusal.code == "NoShare":
                    return False
            for victim in victims:
                if real.objection(victim):
                    return False
                transaction.take(victim)
            return real.limit() is None
        finally:
            transaction.rollback(mark)

    def _limited_without(self, transaction: Transaction, victims: list[Victim], job: Job, request: Resources) -> Short:
        """Of a request that is placed already, what would be above a queue's limit if the victims stayed."""
        mark = transaction.mark()
        for victim in victims if request else ():
            for queue in victim.job.queue.path:
                transaction.count_as_allocated(queue, victim.request)
        short = short_under_limits(self._hooks, job, dict.fromkeys(request, 0)) if request else Short()
        transaction.rollback(mark)
        return short
