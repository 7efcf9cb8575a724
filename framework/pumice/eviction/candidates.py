"""Whom `preempt`, `reclaim` or both at once may evict for one claimant."""

from collections.abc import Mapping, Sequence

from pumice.eviction.evictor import Evictor
from pumice.eviction.grants import Grants, JobGroup, groups_open_to
from pumice.eviction.pools import Pools
from pumice.eviction.solver import Goal
from pumice.eviction.victims import NOT_GRANTED, Rank, Victims
from pumice.hooks.answers import Bid, EvictingAction
from pumice.hooks.declaration import VICTIM_FLAGS
from pumice.model.changes import NEW_PRIORITY
from pumice.model.job import Job
from pumice.model.node import IntArray
from pumice.model.queue import Queue
from pumice.model.reasons import SHARES, Reason, grew
from pumice.model.resources import EMPTY, Resources
from pumice.model.task import Task
from pumice.model.transaction import Transaction
from pumice.model.victim import Victim

Actions = Mapping[EvictingAction, bool]
"""Some of `preempt` and `reclaim`, each with its `allowWholeBundle`."""

NOTHING = Reason("there is nothing that it may evict", "NoVictims", numbers={"candidates": 0})
_WHOLE_GANG = Reason("it would break a gang, and allowWholeBundle is off", "WholeGang", "gang")


class Candidates(Victims):
    """The victims of one bid: those that the first tier to grant anything grants, and that nothing vetoes.

    `pool` is only a first cut, by queue and priority. Each victim's grant is asked for when it is offered.
    """

    def __init__(self, evictor: Evictor, pools: Pools, transaction: Transaction, bid: Bid, actions: Actions) -> None:
        """A bid that both reclaims and preempts has the action "reclaim"."""
        super().__init__(evictor, transaction, bid, by_flags=bool(actions), by_queue=len(actions) != 1)
        self.actions = actions
        self.granted_by: dict[Job, str] = {}
        """The plugin that gave the latest grant of each job's pods."""
        self.pool = pools.empty
        self.groups: tuple[JobGroup, ...] = ()
        """The jobs whose pods are in the pool."""
        self._topics = [SHARES, NEW_PRIORITY] if bid.action == "reclaim" else [NEW_PRIORITY]
        self._grants: dict[EvictingAction, Grants] = {}
        self.refusal: Reason | None = None
        """Why nobody can be evicted at all."""
        if not self._fill_pool(pools):
            self.refusal = self.failure(NOTHING.message) if self.vetoes or self.pool.tasks else NOTHING

    @property
    def topics(self) -> list[str]:
        """What could change the outcome, besides freed room."""
        return [*self._topics, *self._hooks.watching(("may_grant", "grant_victim")), *super().topics]

    @property
    def rests_on_minimum(self) -> bool:
        """Whether some victim so far has only a plugin's added grant, which may not hold for the claimant's surplus."""
        adders = {tier.adder for grants in self._grants.values() for tier in grants.tiers if tier.adder}
        return any(self.granted_by.get(victim.job) in adders for victim in self.transaction.victims)

    def most_room(self, resource: str) -> IntArray:
        """What each node would have free without any of the candidates."""
        return self.pool.free_at_first(resource) if resource in self.transaction.unfreed else self.pool.free(resource)

    def up_to(self, rank: Rank) -> list[bool]:
        """For each of the pool's tasks, whether its priority is no higher than that of a victim of this rank."""
        if len(self.groups) == 1:
            return [True] * len(self.pool.tasks)
        return [task.job is not None and self._priorities(task.job, (task,)) <= rank[0] for task in self.pool.tasks]

    def limit(self) -> Reason | None:
        """What still stands against the claimant, other than nodes."""
        bid, ask = self.bid, self._hooks.ask
        reason = self._hooks.over_limit(bid.job, bid.request)
        return reason or (ask.may_reclaim(bid) if bid.action == "reclaim" else None)

    def limit_for(self, request: Resources) -> Reason | None:
        """`limit`, if the claimant wanted only this much more than it has been given so far."""
        rest = {name: amount - request.get(name, 0) for name, amount in self.bid.request.items()}
        self.bid.want(rest, -1)
        try:
            return self.limit()
        finally:
            self.bid.want(rest)

    def objection(self, victim: Victim) -> Reason | None:
        if not (plugin := self._plugin_for(victim)):
            return NOT_GRANTED
        self.granted_by[victim.job] = plugin
        action = self.bid_against(victim.job).action
        if victim.whole and not self.actions.get(action, True) and self._anyone_votes_on_gangs(action):
            return _WHOLE_GANG
        return super().objection(victim)

    def invariant(self) -> Goal:
        """For the solver: gangs stay whole, and every victim that is still taken keeps its grant.

        Suppose that hierarchical `drf` grants a victim in branch `b` only because a victim in the claimant's own branch
        `a` has made `a` the smaller one. Then the victim in `a` must not be given back.
        """
        keeps_gangs, queues, grants = super().invariant(), self.bid.victim_queues, self._grants.get("reclaim")
        if grants is None or len(queues) < 2:
            return keeps_gangs
        groups = dict.fromkeys(JobGroup(each.job.queue, each.job.priority) for each in self.bid.victims)
        granted = [group for group in groups if group.queue is not self.bid.job.queue and grants.may_grant(group)]
        return lambda: all(grants.may_grant(group) for group in granted if group.queue in queues) and keeps_gangs()

    def failure(self, message: str, numbers: Mapping[str, int] = EMPTY) -> Reason:
        return super().failure(message, {"candidates": len(self.pool.tasks), **numbers})

    def _priorities(self, job: Job, tasks: Sequence[Task]) -> Rank:
        """Loans come back before the claimant's own queue loses anything."""
        is_loan = job.queue is not self.bid.job.queue
        return not is_loan, job.queue.priority, job.priority

    def _plugin_for(self, victim: Victim) -> str:
        grants = self._grants.get(self.bid_against(victim.job).action)
        return grants.plugin_for(victim) if grants else ""

    def _anyone_votes_on_gangs(self, action: EvictingAction) -> bool:
        """A plugin whose flag is off still keeps gangs from being split, but no longer from being evicted."""
        voters = self._hooks.real(self._hooks.for_action[action].of["can_spare"])
        return any(VICTIM_FLAGS[action] not in impl.calls.entry.disabled for impl in voters)

    def _fill_pool(self, pools: Pools) -> bool:
        """Returns whether each of the actions has some victim."""
        for action in self.actions:
            if not self._choose_tier(pools, self.bid_of(action)):
                return False
        if len(self.actions) > 1:
            self.pool = pools.of(self.groups)
        return True

    def _choose_tier(self, pools: Pools, bid: Bid) -> bool:
        """Find the first tier that grants anything, and add the grants that hold beside any tier's."""
        hooks, groups = self._hooks.for_action[bid.action], groups_open_to(self._evictor.cluster, bid)
        added = hooks.added_grants
        for tier in hooks.grant_tiers:
            if granted := self._try_grants(pools, Grants(bid, [tier]), groups):
                if added:
                    granted = self._try_grants(pools, Grants(bid, [tier, *added]), groups)
                break
        else:
            granted = self._try_grants(pools, Grants(bid, added), groups) if added else ()
        self.groups += granted
        return bool(granted)

    def _try_grants(self, pools: Pools, grants: Grants, groups: list[JobGroup]) -> tuple[JobGroup, ...]:
        """Use these grants. Returns the groups that they may grant, or none if no victim at all may go."""
        self._grants[grants.bid.action] = grants
        granted = tuple([group for group in groups if grants.may_grant(group) and self._lends(grants.bid, group.queue)])
        if not granted:
            return ()
        self._topics += [SHARES, *(grew(queue.name, priority) for queue, priority in granted)]
        if not (pool := pools.of(granted)).tasks:
            return ()
        self.pool = pool
        return granted if any(self.offer(pool.tasks)) else ()

    def _lends(self, bid: Bid, queue: Queue) -> bool:
        if veto := self.queue_veto(bid, queue):
            self.vetoes.append(veto)
        return veto is None
