"""Whom `preempt` or `reclaim` may evict for one claimant. Unlike other evictions, theirs need a plugin's grant."""

from collections.abc import Mapping
from functools import cached_property

from pumice.eviction.evictor import Evictor
from pumice.eviction.pools import JobGroup, Pools
from pumice.eviction.solver import Goal
from pumice.eviction.victims import NOT_GRANTED, Victims
from pumice.hooks.answers import Bid, EvictingAction
from pumice.hooks.combining import all_agree
from pumice.hooks.declaration import VICTIM_FLAGS
from pumice.hooks.guard import Impl
from pumice.model.cluster import NEW_PRIORITY
from pumice.model.job import Job
from pumice.model.queue import Queue
from pumice.model.reasons import SHARES, Reason, grew
from pumice.model.resources import EMPTY, Resources
from pumice.model.transaction import Transaction
from pumice.model.victim import Victim

_WHOLE_GANG = Reason("it would break a gang, and allowWholeBundle is off", "WholeGang", "gang")
_NOTHING = Reason("there is nothing that it may evict", "NoVictims", numbers={"candidates": 0})


class Candidates(Victims):
    """The victims of one bid: those that the first tier to grant anything grants, and that nothing vetoes.

    `pool` is only a first cut, by queue and priority. Each victim's grant is asked for when it is offered.
    """

    def __init__(
        self,
        evictor: Evictor,
        pools: Pools,
        transaction: Transaction,
        action: EvictingAction,
        job: Job,
        request: Resources,
        *,
        whole_gangs: bool,
    ) -> None:
        """`whole_gangs` is the action's `allowWholeBundle`."""
        super().__init__(evictor, transaction, Bid(action, job, request, transaction), by_flags=True)
        self.granted_by = ""
        """The plugin that gave the latest grant."""
        self.is_owed = False
        """A plugin has said that the claimant's queue may reclaim this much."""
        self.pool = pools.empty
        self._topics = [SHARES]
        self._whole_gangs = whole_gangs
        self._grants: list[Impl] = []
        self._shortcuts: list[Impl] = []
        self.refusal = self._choose_tier(pools)
        """Why nobody can be evicted at all."""

    @property
    def topics(self) -> list[str]:
        """What could change the outcome, besides freed room."""
        return [*self._topics, *self._hooks.watching(("may_grant", "grant_victim")), *super().topics]

    def limit(self) -> Reason | None:
        """What still stands against the claimant, other than nodes."""
        bid, ask = self.bid, self._hooks.ask
        reason = self._hooks.over_limit(bid.job, bid.request)
        return reason or (ask.may_reclaim(bid) if bid.action == "reclaim" else None)

    def objection(self, victim: Victim) -> Reason | None:
        granted_by = ""
        for impl in self._grants:
            if (answer := impl.call(self.bid, victim)) is not None:
                if not answer:
                    return NOT_GRANTED
                granted_by = self.granted_by = impl.plugin
        if not granted_by:
            return NOT_GRANTED
        if victim.whole and not self._whole_gangs and self._anyone_votes_on_gangs:
            return _WHOLE_GANG
        return super().objection(victim)

    def invariant(self) -> Goal:
        """For the solver: gangs stay whole, and every victim that is still taken keeps its grant.

        Suppose that hierarchical `drf` grants a victim in branch `b` only because a victim in the claimant's own branch
        `a` has made `a` the smaller one. Then the victim in `a` must not be given back.
        """
        keeps_gangs, queues = super().invariant(), self.bid.victim_queues
        groups = dict.fromkeys(
            JobGroup(each.job.queue, each.job.priority) for each in self.bid.victims if len(queues) > 1
        )
        granted = [group for group in groups if self._may_grant(group)]
        return lambda: all(self._may_grant(group) for group in granted if group.queue in queues) and keeps_gangs()

    def failure(self, message: str, numbers: Mapping[str, int] = EMPTY) -> Reason:
        return super().failure(message, {"candidates": len(self.pool.tasks), **numbers})

    @cached_property
    def _anyone_votes_on_gangs(self) -> bool:
        """A plugin whose flag is off still keeps gangs from being split, but no longer from being evicted."""
        voters = self._hooks.real(self._hooks_for(self.bid).of["can_spare"])
        return any(VICTIM_FLAGS[self.bid.action] not in impl.calls.entry.disabled for impl in voters)

    def _choose_tier(self, pools: Pools) -> Reason | None:
        bid, hooks = self.bid, self._hooks_for(self.bid)
        if bid.action == "reclaim":
            if reason := self._hooks.ask.may_reclaim(bid):
                return reason  # type: ignore[no-any-return]
            self.is_owed = bool(self._hooks.real(self._hooks.of["may_reclaim"]))
            queues = [queue for queue in self._evictor.cluster.queues.values() if queue is not bid.job.queue]
        else:
            queues = [bid.job.queue]
        self._topics.append(NEW_PRIORITY)
        groups = [
            JobGroup(queue, priority)
            for queue in queues
            if queue.exists and not queue.problem
            for priority in sorted(queue.jobs)
        ]
        for tier in hooks.grant_tiers:
            self._grants, self._shortcuts = tier
            granted = [group for group in groups if self._may_grant(group) and self._lends(group.queue)]
            self.pool = pools.of(tuple(granted)) if granted else pools.empty
            if granted:
                self._topics += [grew(queue.name, priority) for queue, priority in granted]
                if any(self.offer(self.pool.tasks)):
                    return None
        return self.failure(_NOTHING.message) if self.vetoes or self.pool.tasks else _NOTHING

    def _may_grant(self, group: JobGroup) -> bool:
        agreed = all_agree(self._shortcuts, self.bid, *group)
        return len(self._shortcuts) < len(self._grants) if agreed is None else agreed is True

    def _lends(self, queue: Queue) -> bool:
        if veto := self.queue_veto(self.bid, queue):
            self.vetoes.append(veto)
        return veto is None
