"""Who may be evicted in one search, whoever asks for it: how gangs are cut, the vetoes, and what a victim costs."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from math import inf
from typing import Any, NamedTuple, Protocol

from pumice.eviction.loop_guards import LoopGuard
from pumice.eviction.loss import Losses
from pumice.eviction.solver import Goal
from pumice.hooks.answers import Bid, EvictingAction
from pumice.hooks.dispatch import Hooks, HookSet
from pumice.model.cluster import Cluster
from pumice.model.job import Job, by_job
from pumice.model.queue import Queue
from pumice.model.reasons import Reason
from pumice.model.resources import EMPTY, PODS, Resources
from pumice.model.task import Task, requested_by
from pumice.model.transaction import Transaction
from pumice.model.victim import Victim, claimed_tasks, running_tasks
from pumice.session.clock import Clock

Rank = tuple[Any, ...]
"""What policy says of a victim, which comes before its loss; see `Victims.rank`."""

NOT_GRANTED = Reason("no plugin grants it", "NotGranted")
_SPLITS_GANG = Reason("it cannot go on without these pods, so it loses all of them or none", "SplitsGang")
_UNPREEMPTABLE = Reason('it is marked volcano.sh/preemptable: "false"', "NotPreemptable")


class Cost(NamedTuple):
    """What a set of victims costs. Costs compare field by field, and lower is better."""

    rank: Rank
    """The highest among the victims."""
    loss: float
    """The work that is lost; see `loss.py`."""
    gangs: float
    """How many of the victims have several pods."""
    distance: float
    """The highest `victim_queue_order` among the victims' queues."""
    pods: float

    def per(self, pods_placed: int) -> "Cost":
        """The part of each of the claimant's pods that the victims make room for."""
        return Cost(
            self.rank, self.loss / pods_placed, self.gangs / pods_placed, self.distance, self.pods / pods_placed
        )


FREE = Cost((), 0.0, 0.0, 0.0, 0.0)


def coverage(request: Resources, wanted: Resources) -> float:
    """How much of what is wanted one pod would free: up to 1 for each resource."""
    return sum([min(request.get(name, name == PODS) / amount, 1.0) for name, amount in wanted.items() if amount > 0])


class SearchContext(Protocol):
    """What a search needs of `evictor.Evictor`, which outlives it."""

    cluster: Cluster
    hooks: Hooks
    clock: Clock

    def guard_of(self, victim: Victim) -> LoopGuard: ...

    def losses(self) -> Losses: ...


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
        self.longest_grace = inf
        """Pods with a longer grace period are passed over."""
        self._evictor = evictor
        self._hooks = evictor.hooks
        self._fresh = evictor.cluster.fresh
        self._by_flags = by_flags
        self._by_queue = by_queue
        self._bids = {bid.action: bid}
        self._order_keys: dict[Task | Job, Rank] = {}
        self._offered_ranks: dict[Victim, Rank] = {}
        self._survives: dict[Hashable, bool] = {}
        """By `Losses.restart_of`, whether the job goes on after that restart."""
        self._distances: dict[Queue, float] = {}

    # Cutting gangs

    def can_spare(self, job: Job, tasks: Sequence[Task]) -> bool | Reason:
        """`plugins_can_spare`, also without the pods that the job's controller would stop along with these."""
        if (answer := self.plugins_can_spare(job, tasks)) is not True:
            return answer
        for task in tasks:
            if (restart := self.losses.restart_of(job, task, surely=True)) is not None:
                if restart not in self._survives:
                    fallen = [each for each in self.losses.falling_with(job, (task,), False) if each.job is job]
                    self._survives[restart] = len(fallen) < job.seated and self.plugins_can_spare(job, fallen) is True
                if not self._survives[restart]:
                    return False
        return True

    def plugins_can_spare(self, job: Job, tasks: Sequence[Task]) -> bool | Reason:
        """Whether the job can go on without these pods. A Reason says that a plugin failed to answer."""
        if job.workload or job.goes_whole:  # A Workload's quota is for all of its pods.
            return False
        if job.claim:  # Pods that wait for claimed room count as members, but cannot replace those that go.
            tasks = [*tasks, *claimed_tasks(job)]
        bid = self.bid_against(job)
        answer: bool | Reason | None = self._hooks_for(bid).ask.can_spare(bid, job, tasks)
        return True if answer is None else answer

    def cut(self, task: Task) -> Victim:
        """The task alone if its job can spare it, or else all that is left of the job."""
        assert task.job
        return _victim_of(task.job, task, self.can_spare(task.job, (task,)))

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
            if (veto := spare if isinstance(spare, Reason) else self.judge(victim)) is None:
                yield victim
                continue
            refused.add(task)
            if victim.whole and not any(self.can_spare(job, (other,)) is True for other in victim.tasks):
                refused.update(victim.tasks)
            if veto is not NOT_GRANTED:
                self.vetoes.append(veto)

    def split(self, job: Job) -> Reason | None:
        """Why the job must not be left as the transaction's victims leave it: with some pods, but too few."""
        if not job.seated or (job.claim and not running_tasks(job)):
            return None
        transaction = self.transaction
        mark, own = transaction.mark(), [victim for victim in transaction.victims if victim.job is job]
        for victim in reversed(own):
            transaction.give_back(victim)
        spare = self.plugins_can_spare(job, [task for victim in own for task in victim.tasks])
        transaction.rollback(mark)
        return None if spare is True else spare or _SPLITS_GANG

    def invariant(self) -> Goal:
        """For the solver: a gang that loses its minimum gets none of its surplus pods back."""
        victims = self.transaction.victims
        with_surplus = {victim.job for victim in victims if not victim.whole}
        minimums = [victim for victim in victims if victim.whole and victim.job in with_surplus]
        return lambda: all(each.tasks[0].state.stays or not self.split(each.job) for each in minimums)

    # Vetoes

    def judge(self, victim: Victim) -> Reason | None:
        """`objection`, for a victim that is taken next if there is none."""
        objection = self.objection(victim) if self.is_quick_enough(victim.tasks) else NOT_GRANTED
        if objection is None:
            self._offered_ranks[victim] = self.rank(victim.job, victim.tasks, victim.whole)
        return objection

    def is_quick_enough(self, tasks: Iterable[Task]) -> bool:
        return self.longest_grace == inf or all(task.grace_period <= self.longest_grace for task in tasks)

    def objection(self, victim: Victim) -> Reason | None:
        """Why the victim may not go, with the transaction's victims gone. Vetoes also protect what falls with it."""
        veto = self._veto(victim)
        fallen = () if veto or victim.quota else self.losses.falling_with(victim.job, victim.tasks, victim.whole)
        if len(fallen) > len(victim.tasks):
            others = (Victim(job, tasks) for job, tasks in by_job(fallen).items() if tuple(tasks) != victim.tasks)
            return next(filter(None, map(self._veto, others)), None)
        return veto

    def _veto(self, victim: Victim) -> Reason | None:
        job, bid = victim.job, self.bid_against(victim.job)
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
            for victim in (self.cut(task) for each in taken for task in each.tasks if task.state.stays):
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

    @cached_property
    def losses(self) -> Losses:
        return self._evictor.losses()

    def rank(self, job: Job, tasks: Sequence[Task], whole: bool) -> Rank:
        """What policy says of these pods as one victim. A plan's highest rank counts before all of its loss.

        This is the one place that orders victims by policy: estimates, trials and every search compare it first.
        docs/guarantees.md has the same order as a table.
        """
        fresh = self._fresh  # Pods whose binds have not been sent lose nothing.
        has_run = not fresh or any(task not in fresh for task in tasks)
        keys = self._order_keys_of(job, tasks, whole) if self._is_ordered_by_plugins else ()
        return self._priorities(job, tasks), has_run, keys

    def distance(self, queue: Queue) -> float:
        """What `victim_queue_order` says of reclaiming from this queue."""
        if queue not in self._distances:
            reclaims = self.bid.action == "reclaim"
            self._distances[queue] = self._hooks.ask.victim_queue_order(self.bid, queue) if reclaims else 0
        return self._distances[queue]

    def priced_with(self, victim: Victim) -> Collection[Task]:
        return self.losses.priced_with(victim.job, victim.tasks, victim.whole)

    def cost(self, victims: Sequence[Victim], paid_for: Collection[Task] = ()) -> Cost:
        """The cost of victims that `offer` gave. Each pod counts once, and not at all if it is `paid_for`."""
        if not victims:
            return FREE
        priced = {task for victim in victims for task in self.priced_with(victim) if task not in paid_for}
        return Cost(
            max(self._offered_ranks[victim] for victim in victims),
            float(self.losses.of(priced)),
            sum(len(victim.tasks) > 1 for victim in victims),
            max(self.distance(victim.job.queue) for victim in victims),
            sum(len(victim.tasks) for victim in victims),
        )

    def cheapest_first(self, tasks: Iterable[Task], wanted: Resources | None = None) -> list[Task]:
        """By rank, then by the loss for each part of what is `wanted`, or else for each part of the cluster."""
        keys: dict[Task, Rank] = {}
        of_whole_jobs: dict[Job, Rank] = {}
        for task in tasks:
            if (job := task.job) and task.state.stays:
                if self.can_spare(job, (task,)) is True:
                    keys[task] = *self._sort_key(job, (task,), False, wanted), -task.rank
                    continue
                if job not in of_whole_jobs:
                    of_whole_jobs[job] = self._sort_key(job, running_tasks(job) or (task,), True, wanted)
                keys[task] = *of_whole_jobs[job], -task.rank
        return sorted(keys, key=keys.__getitem__)

    def bid_of(self, action: EvictingAction) -> Bid:
        """The bid as plugins see it when they judge a victim for this action."""
        if action not in self._bids:
            self._bids[action] = copy(self.bid)
            self._bids[action].action = action
        return self._bids[action]

    def bid_against(self, job: Job) -> Bid:
        if not self._by_queue:
            return self.bid
        return self.bid_of("preempt" if job.queue is self.bid.job.queue else "reclaim")

    def _sort_key(self, job: Job, tasks: Sequence[Task], whole: bool, wanted: Resources | None) -> Rank:
        losses, held = self.losses, requested_by(tasks)
        worth = sum(losses.size(task.request) for task in tasks) if wanted is None else coverage(held, wanted)
        rate = losses.of(losses.priced_with(job, tasks, whole)) / worth if worth else inf
        return self.rank(job, tasks, whole), rate, len(tasks), self.distance(job.queue)

    def _priorities(self, job: Job, tasks: Sequence[Task]) -> Rank:
        return (job.priority,)

    def _order_keys_of(self, job: Job, tasks: Sequence[Task], whole: bool) -> Rank:
        """What `victim_order` says of a pod, or of a whole job."""
        unit = job if whole else tasks[0]
        if unit not in self._order_keys:
            victim = Victim(job, tasks, whole=whole)
            self._order_keys[unit] = tuple(self._hooks.ask.victim_order(self.bid_against(job), victim))
        return self._order_keys[unit]

    @cached_property
    def _is_ordered_by_plugins(self) -> bool:
        return bool(self._hooks.of["victim_order"])

    def _hooks_for(self, bid: Bid) -> HookSet:
        return self._hooks.for_action[bid.action] if self._by_flags else self._hooks


def _victim_of(job: Job, task: Task, can_spare: bool | Reason) -> Victim:
    return Victim(job, (task,)) if can_spare is True else Victim(job, running_tasks(job), whole=True)
