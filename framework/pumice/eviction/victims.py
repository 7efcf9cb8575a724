"""Who may be evicted in one search, whoever asks for it: how gangs are cut, the vetoes, and what a victim costs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from pumice.eviction.loop_guards import LoopGuard
from pumice.eviction.solver import Goal
from pumice.hooks.answers import Bid, EvictingAction
from pumice.hooks.dispatch import Hooks, HookSet
from pumice.model.cluster import Cluster
from pumice.model.job import Job, by_job
from pumice.model.queue import Queue
from pumice.model.reasons import Reason
from pumice.model.resources import EMPTY, PODS, Resources
from pumice.model.task import CLAIMED, Task
from pumice.model.transaction import Transaction
from pumice.model.victim import Victim, running_tasks
from pumice.session.clock import Clock

Rank = tuple[Any, ...]
"""A victim's place in the order of eviction; see `Victims.rank`."""

NOT_GRANTED = Reason("no plugin grants it", "NotGranted")
_SPLITS_GANG = Reason("it cannot go on without these pods, so it loses all of them or none", "SplitsGang")
_UNPREEMPTABLE = Reason('it is marked volcano.sh/preemptable: "false"', "NotPreemptable")


class Cost(NamedTuple):
    """What a set of victims costs. Costs compare field by field, and lower is better."""

    rank: Rank
    """The highest among the victims."""
    pods: float
    """The pods that are lost for each one that is placed."""
    distance: float
    """The highest `victim_queue_order` among the victims' queues."""
    seconds: float
    """The running time that is lost for each pod that is placed."""


FREE = Cost((), 0.0, 0.0, 0.0)


def coverage(request: Resources, wanted: Resources) -> float:
    """How much of what is wanted one pod would free: up to 1 for each resource."""
    return sum([min(request.get(name, name == PODS) / amount, 1.0) for name, amount in wanted.items() if amount > 0])


class SearchContext(Protocol):
    """What a search needs of `evictor.Evictor`, which outlives it."""

    cluster: Cluster
    hooks: Hooks
    clock: Clock

    def guard_of(self, victim: Victim) -> LoopGuard: ...


class Victims:
    """Who may go in one search, and in what order.

    Vetoes and gangs' surpluses depend on who has gone already, so each victim is judged at the moment it is offered.
    """

    def __init__(
        self,
        evictor: SearchContext,
        transaction: Transaction,
        bid: Bid,
        *,
        by_flags: bool = False,
        by_queue: bool = False,
    ) -> None:
        """With `by_flags`, a plugin's `enablePreemptable` or `enableReclaimable` can turn its hooks off.

        With `by_queue`, plugins see the bid as "preempt" for a victim in the claimant's queue, and else as "reclaim".
        """
        self.bid = bid
        self.transaction = transaction
        self.vetoes: list[Reason] = []
        """What kept each victim that was refused, and whatever else was in the way, in order."""
        self._evictor = evictor
        self._hooks = evictor.hooks
        self._fresh = evictor.cluster.fresh
        self._by_flags = by_flags
        self._by_queue = by_queue
        self._bids = {bid.action: bid}
        self._order_keys: dict[Task | Job, Rank] = {}
        self._offered_ranks: dict[Victim, Rank] = {}
        self._distances: dict[Queue, float] = {}

    # Cutting gangs

    def can_spare(self, job: Job, tasks: Sequence[Task]) -> bool | Reason:
        """Whether the job can go on without these pods. A Reason says that a plugin failed to answer."""
        if job.workload or job.goes_whole:  # A Workload's quota is for all of its pods.
            return False
        bid = self._bid_against(job)
        answer: bool | Reason | None = self._hooks_for(bid).ask.can_spare(bid, job, tasks)
        return True if answer is None else answer

    def offer(
        self, tasks: Iterable[Task], refused: set[Task] | None = None, *, surplus_only: bool = False
    ) -> Iterator[Victim]:
        """For each task that may go when it is reached: the task alone, or else all that is left of its job.

        The tasks that may not go are added to `refused`, and those in it are passed over.
        """
        refused = set() if refused is None else refused
        for task in tasks:
            job = task.job
            if job is None or job is self.bid.job or not task.state.stays or task in refused:
                continue
            spare = self.can_spare(job, (task,))
            if surplus_only and spare is not True:
                continue
            victim = _victim_of(job, task, spare)
            if (veto := spare if isinstance(spare, Reason) else self.objection(victim)) is None:
                self._offered_ranks[victim] = self.rank(job, min(victim.tasks, key=_priority), victim.whole)
                yield victim
                continue
            refused.add(task)
            if victim.whole and not any(self.can_spare(job, (other,)) is True for other in victim.tasks):
                refused.update(victim.tasks)
            if veto is not NOT_GRANTED:
                self.vetoes.append(veto)

    def split(self, job: Job) -> Reason | None:
        """Why the job must not be left as the transaction's victims leave it: with some pods, but too few."""
        if not job.seated:
            return None
        transaction = self.transaction
        mark, own = transaction.mark(), [victim for victim in transaction.victims if victim.job is job]
        for victim in reversed(own):
            transaction.give_back(victim)
        # Pods that wait for claimed room count as members, but cannot take the place of those that go.
        coming = [task for task in job.tasks.values() if task.state is CLAIMED] if job.claim else []
        spare = self.can_spare(job, [*(task for victim in own for task in victim.tasks), *coming])
        transaction.rollback(mark)
        return None if spare is True else spare or _SPLITS_GANG

    def invariant(self) -> Goal:
        """For the solver: a gang that loses its minimum gets none of its surplus pods back."""
        victims = self.transaction.victims
        with_surplus = {victim.job for victim in victims if not victim.whole}
        minimums = [victim for victim in victims if victim.whole and victim.job in with_surplus]
        return lambda: all(each.tasks[0].state.stays or not self.split(each.job) for each in minimums)

    # Vetoes

    def objection(self, victim: Victim) -> Reason | None:
        """Why the victim may not go, with the transaction's victims gone."""
        job, bid = victim.job, self._bid_against(victim.job)
        if not (job.preemptable and all(task.preemptable for task in victim.tasks)):
            return _UNPREEMPTABLE
        veto: Reason | None = self.queue_veto(bid, job.queue) or self._hooks_for(bid).ask.protect_victim(bid, victim)
        return veto or self._evictor.guard_of(victim).veto(bid, victim)

    @staticmethod
    def queue_veto(bid: Bid, queue: Queue) -> Reason | None:
        if bid.action == "reclaim" and not queue.reclaimable:
            return Reason(f"queue {queue.name} is not reclaimable", "NotReclaimable")
        return None

    def first_veto(self, taken: list[Victim]) -> tuple[Victim, Reason] | None:
        """Judge victims that were taken without being offered: put all back, and take their pods again in order.

        They are cut as `offer` would have cut them, so that no way of grouping pods gets one of them past a veto.
        """
        if all(victim in self._offered_ranks for victim in taken):
            return None
        transaction = self.transaction
        mark = transaction.mark()
        try:
            for victim in reversed(taken):
                transaction.give_back(victim)
            for job, task in ((victim.job, task) for victim in taken for task in victim.tasks if task.state.stays):
                victim = _victim_of(job, task, self.can_spare(job, (task,)))
                if veto := self.objection(victim):
                    return victim, veto
                transaction.take(victim)
            return None
        finally:
            transaction.rollback(mark)

    def allowed(self, victims: Iterable[Victim]) -> Iterator[Victim]:
        """Those of these ready-made victims that may go when they are reached. Each veto names its job."""
        for victim in victims:
            if (veto := self.objection(victim)) is None:
                yield victim
            else:
                message = f"{victim.job.key} is protected: {veto.message}"
                self.vetoes.append(replace(veto, message=message, jobs=(victim.job.key, *veto.jobs)))

    @property
    def retry_after(self) -> float | None:
        """In how many seconds the first of the vetoes ends by itself."""
        return min((veto.retry_after for veto in self.vetoes if veto.retry_after is not None), default=None)

    @property
    def topics(self) -> list[str]:
        """What could lift the vetoes, or change what jobs can spare."""
        topics = list(self._hooks.watching(("can_spare",)))
        for veto in {(veto.plugin, veto.until): veto for veto in self.vetoes}.values() if self.vetoes else ():
            topics += [*self._hooks.watch_topics(veto), *filter(None, [veto.until])]
        return topics

    def failure(self, message: str, numbers: Mapping[str, int] = EMPTY) -> Reason:
        """A refusal for the claimant, which names the commonest veto."""
        if not self.vetoes:
            return Reason(message, "NoVictims", numbers=numbers)
        counts = Counter((veto.plugin, veto.message) for veto in self.vetoes)
        plugin, veto = max(counts, key=counts.__getitem__)
        message += f" ({plugin}: {veto})" if plugin else f" ({veto})"
        return Reason(message, "NoVictims", plugin, numbers, retry_after=self.retry_after)

    # Cost

    def rank(self, job: Job, task: Task, whole: bool) -> Rank:
        """The sort key of a pod as a victim, alone or with its `whole` job. Lower goes first.

        This is the one place that orders victims by policy: estimates, trials and every search compare it first.
        docs/guarantees.md has the same order as a table.
        """
        # Pods whose binds have not been sent lose nothing.
        has_run = task not in self._fresh or (whole and job in self._fresh_jobs_that_ran)
        breaks_gang = has_run and whole and job.seated > 1
        keys = self.order_keys(job, task, whole) if self._is_ordered_by_plugins else ()
        if self.bid.action == "reclaim":
            return breaks_gang, job.queue.priority, job.priority, has_run, keys, task.priority
        return job.priority, breaks_gang, has_run, keys, task.priority

    def order_keys(self, job: Job, task: Task, whole: bool) -> Rank:
        """What `victim_order` says of a pod, alone or with its `whole` job."""
        unit = job if whole else task
        if unit not in self._order_keys:
            victim = Victim(job, (running_tasks(job) if whole else ()) or (task,), whole=whole)
            self._order_keys[unit] = tuple(self._hooks.ask.victim_order(self._bid_against(job), victim))
        return self._order_keys[unit]

    def distance(self, queue: Queue) -> float:
        """What `victim_queue_order` says of reclaiming from this queue."""
        if queue not in self._distances:
            reclaims = self.bid.action == "reclaim"
            self._distances[queue] = self._hooks.ask.victim_queue_order(self.bid, queue) if reclaims else 0
        return self._distances[queue]

    def cost(self, victims: Sequence[Victim], pods_placed: int = 1) -> Cost:
        """The cost of victims that `offer` gave."""
        if not victims:
            return FREE
        now = self._evictor.clock.now
        return Cost(
            max(self._offered_ranks[victim] for victim in victims),
            sum(len(victim.tasks) for victim in victims) / pods_placed,
            max(self.distance(victim.job.queue) for victim in victims),
            sum(now - task.started_at for victim in victims for task in victim.tasks) / pods_placed,
        )

    def cheapest_first(self, tasks: Iterable[Task], wanted: Resources | None) -> list[Task]:
        """By rank. Then those that free most of what is `wanted` and have run the shortest; or else as they come."""
        keys: dict[Task, Rank] = {}
        for task in tasks:
            if (job := task.job) and task.state.stays:
                whole = self.can_spare(job, (task,)) is not True
                keys[task] = (self.rank(job, task, whole),)
                if wanted is not None:
                    size, distance = job.seated if whole else 1, self.distance(job.queue)
                    keys[task] += (-coverage(task.request, wanted), size, distance, -task.started_at, -task.rank)
        return sorted(keys, key=keys.__getitem__)

    @cached_property
    def _is_ordered_by_plugins(self) -> bool:
        return bool(self._hooks.of["victim_order"])

    @cached_property
    def _fresh_jobs_that_ran(self) -> set[Job]:
        """Of the jobs that got nodes in this cycle, those that had some before."""
        fresh = self._fresh
        return {job for job in by_job(fresh) if any(t.state.present and t not in fresh for t in job.tasks.values())}

    def _bid_against(self, job: Job) -> Bid:
        if not self._by_queue:
            return self.bid
        action: EvictingAction = "preempt" if job.queue is self.bid.job.queue else "reclaim"
        if action not in self._bids:
            self._bids[action] = copy(self.bid)
            self._bids[action].action = action
        return self._bids[action]

    def _hooks_for(self, bid: Bid) -> HookSet:
        return self._hooks.for_action[bid.action] if self._by_flags else self._hooks


def _victim_of(job: Job, task: Task, can_spare: bool | Reason) -> Victim:
    return Victim(job, (task,)) if can_spare is True else Victim(job, running_tasks(job), whole=True)


def _priority(task: Task) -> int:
    return task.priority
