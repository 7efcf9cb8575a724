"""Who may be evicted for one bid, and in what order.

Grants and vetoes depend on who has gone already, so they are asked again at the moment each unit is taken. The pool
is only a first cut, by queue and priority.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pumice.eviction.pools import Class, Pools
from pumice.hooks.answers import Bid, Victim
from pumice.hooks.dispatch import tiers
from pumice.hooks.guard import Impl
from pumice.model.cluster import NEW_PRIORITY
from pumice.model.job import Job
from pumice.model.node import BoolArray, Node
from pumice.model.queue import Queue
from pumice.model.reasons import SHARES, Reason, grew
from pumice.model.resources import PODS, Resources
from pumice.model.task import Task, TaskState
from pumice.session.decisions import by_job
from pumice.session.session import Session
from pumice.session.statement import Statement

Rank = tuple[Any, ...]

_EXHAUSTIVE_AMONG = 32
_EXHAUSTIVE_SETS = 1000
_NOT_GRANTED = Reason("no plugin grants it", "NotGranted")
_WHOLE_GANG = Reason("it would break a gang, and allowWholeBundle is off", "WholeGang", "gang")
_UNPREEMPTABLE = Reason('it is marked volcano.sh/preemptable: "false"', "NotPreemptable")


class Candidates:
    def __init__(self, session: Session, statement: Statement, bid: Bid, pools: Pools, whole_gangs: bool) -> None:
        self.bid = bid
        self.topics = [SHARES]
        """What could change the outcome, besides freed room."""
        self.objections: Counter[tuple[str, str]] = Counter()
        """How often each plugin gave each message."""
        self.retry_after: float | None = None
        self.granted_by = ""
        self.is_owed = False
        self.pool = pools.of(())
        self._session = session
        self._statement = statement
        self._hooks = session._hooks
        self._fresh = session._decisions.fresh
        self._about = session._hooks.about_victims[bid.action]
        self._whole_gangs = whole_gangs
        self._grants: list[Impl] = []
        self._shortcuts: list[Impl] = []
        self._origins: dict[Task, tuple[TaskState, Node | None]] = {}
        self._emptied: set[Job] = set()
        self._split: set[Job] = set()
        self._granted: list[Class] | None = None
        """The victims' classes that were open to grants when giving back began."""
        self._ranks: dict[tuple[Task | Job, bool], Rank] = {}
        self._taken_ranks: dict[Victim, Rank] = {}
        self._distances: dict[Queue, float] = {}
        self.refusal = self._choose_tier(pools)
        """Why nobody can be evicted at all."""

    def _choose_tier(self, pools: Pools) -> Reason | None:
        bid = self.bid
        if bid.action == "reclaim":
            if reason := self._hooks.first("may_reclaim", bid):
                return reason  # type: ignore[no-any-return]
            self.is_owed = bool(self._hooks.of["may_reclaim"])
            queues = [queue for queue in self._session.queues.values() if queue is not bid.job.queue and queue.jobs]
        else:
            queues = [bid.job.queue]
        self.topics.append(NEW_PRIORITY)
        classes = [(queue, p) for queue in queues if queue.exists and not queue.problem for p in sorted(queue.jobs)]
        for tier in tiers(self._about["grant_victim"]):
            self._grants = tier
            plugins = [impl.plugin for impl in self._grants]
            self._shortcuts = [impl for impl in self._about["may_grant"] if impl.plugin in plugins]
            open_classes = tuple(group for group in classes if self.may_grant(group) and self._lends(group[0]))
            self.topics += [grew(queue.name, priority) for queue, priority in open_classes]
            self.pool = pools.of(open_classes)
            if next(self.units(self.pool.tasks), None):
                return None
        return self.failure("there is nothing that it may evict")

    def may_grant(self, group: Class) -> bool:
        agreed = self._hooks.agreed(self._shortcuts, self.bid, *group)
        return len(self._shortcuts) < len(self._grants) if agreed is None else agreed

    def _lends(self, queue: Queue) -> bool:
        if self.bid.action == "reclaim" and not queue.reclaimable:
            self.objections["", f"queue {queue.name} is not reclaimable"] += 1
            return False
        return True

    def failure(self, message: str) -> Reason:
        plugin = ""
        if self.objections:
            (plugin, objection), _ = self.objections.most_common(1)[0]
            message += f" ({plugin}: {objection})" if plugin else f" ({objection})"
        numbers = {"candidates": len(self.pool.tasks)}
        return Reason(message, "NoVictims", plugin, numbers, retry_after=self.retry_after)

    def limit(self) -> Reason | None:
        """What still stands against the claimant, other than nodes."""
        bid = self.bid
        reason: Reason | None = self._hooks.first("allocatable", bid.job, bid.request)
        return reason or (self._hooks.first("may_reclaim", bid) if bid.action == "reclaim" else None)

    def can_spare(self, job: Job, tasks: Sequence[Task]) -> bool | Reason:
        for impl in self._about["can_spare"]:
            answer = impl.call(self.bid, job, tasks)
            if isinstance(answer, Reason):
                return answer
            if answer is not None and not answer:
                return False
        return True

    def units(self, tasks: Iterable[Task], refused: set[Task] | None = None) -> Iterator[Victim]:
        """For each task that may go at the moment when it is reached, the unit that it goes in."""
        refused = set() if refused is None else refused
        for task in tasks:
            job = task.job
            if job is None or job is self.bid.job or not task.state.stays or task in refused:
                continue
            spare = self.can_spare(job, (task,))
            lot = (task,) if spare is True else tuple(other for other in job.tasks.values() if other.state.stays)
            victim = Victim(job, lot, whole=spare is not True)
            objection = spare if isinstance(spare, Reason) else self._objection(victim)
            if objection is None:
                yield victim
                continue
            refused.add(task)
            if victim.whole and not any(self.can_spare(job, (other,)) is True for other in lot):
                refused.update(lot)
            if objection is not _NOT_GRANTED:
                self.objections[objection.plugin, objection.message] += 1
            if objection.until and objection.until not in self.topics:
                self.topics.append(objection.until)
            if objection.retry_after is not None:
                self.retry_after = min(objection.retry_after, self.retry_after or objection.retry_after)

    def take_any(self, tasks: list[Task], fits: Callable[[], bool], *, only_surplus: bool = False) -> bool:
        """Take some set of these that `fits`, depth first. Pods of one job and size on one node are interchangeable."""
        if len(tasks) > _EXHAUSTIVE_AMONG:
            return False
        kinds = {task: (task.job, task.node, task.request, task.role, task.labels, task.host_ports) for task in tasks}
        seen: set[Hashable] = set()

        def descend() -> bool:
            for victim in self.units(tasks):
                gone = Counter(kinds.get(task) for unit in (*self.bid.victims, victim) for task in unit.tasks)
                if (key := frozenset(gone.items())) in seen or (only_surplus and victim.whole):
                    continue
                if len(seen) >= _EXHAUSTIVE_SETS:
                    return False
                seen.add(key)
                mark = self._statement.mark()
                self.take(victim)
                if fits() or descend():
                    return True
                self._statement.rollback(mark)
            return False

        return descend()

    def _objection(self, victim: Victim) -> Reason | None:
        bid, granted = self.bid, False
        for impl in self._grants:
            if (answer := impl.call(bid, victim)) is not None:
                if not answer:
                    return _NOT_GRANTED
                granted, self.granted_by = True, impl.plugin
        if not granted:
            return _NOT_GRANTED
        if victim.whole and not self._whole_gangs:
            return _WHOLE_GANG
        if not (victim.job.preemptable and all(task.preemptable for task in victim.tasks)):
            return _UNPREEMPTABLE
        return self._hooks.veto(bid, victim) or self._session._history.veto(bid, victim)

    def take(self, victim: Victim) -> None:
        for task in victim.tasks:
            self._origins[task] = task.state, task.node
        if victim not in self._taken_ranks:
            self._granted = None
            self._taken_ranks[victim] = self.rank(
                victim.job, min(victim.tasks, key=lambda task: task.priority), victim.whole
            )
        self._statement.evict(victim)
        self._note(victim, True)

    def give_back(self, victim: Victim) -> None:
        if self._granted is None and len(self.bid.victim_queues) > 1:
            classes = dict.fromkeys((other.job.queue, other.job.priority) for other in self.bid.victims)
            self._granted = list(filter(self.may_grant, classes))
        for task in victim.tasks:
            self._statement._move(task, *self._origins[task])
        self._note(victim, False)

    def _note(self, victim: Victim, taken: bool, undoable: bool = True) -> None:
        victims, job = self.bid.victims, victim.job
        if taken:
            victims.append(victim)
        elif victims[-1] is victim:
            victims.pop()
        else:
            victims.remove(victim)
        queues = self.bid.victim_queues
        queues[job.queue] = queues.get(job.queue, 0) + (1 if taken else -1)
        if not queues[job.queue]:
            del queues[job.queue]
        if victim.whole and taken:
            self._emptied.add(job)
        elif victim.whole:
            self._emptied.discard(job)
        self._split.add(job)
        if undoable:
            self._statement.on_rollback(lambda: self._note(victim, not taken, undoable=False))

    def gave_back_too_much(self) -> bool:
        """Whether a job that loses its minimum got a pod back, or a grant rested on a victim that is back.

        The second happens when that victim is in the claimant's own branch, which it made look smaller.
        """
        if any(group[0] in self.bid.victim_queues and not self.may_grant(group) for group in self._granted or ()):
            return True
        self._split = {
            job for job in self._split if job in self._emptied and job.seated and self.can_spare(job, ()) is not True
        }
        return bool(self._split)

    def row_of(self, task: Task) -> int:
        node = task.node or self._origins[task][1]
        return node.row if node else 0

    @cached_property
    def _ordered_by_plugins(self) -> bool:
        return bool(self._hooks.of["victim_order"])

    def rank(self, job: Job, task: Task, whole: bool) -> Rank:
        """What a plan is judged by first is the highest rank among its victims."""
        # Pods whose binds have not been sent lose nothing.
        has_run = task not in self._fresh or (whole and job in self._with_running_pods)
        breaks_gang = has_run and whole and job.seated > 1
        keys: Rank = ()
        if self._ordered_by_plugins:
            unit = (job if whole else task), whole
            if unit not in self._ranks:
                lot = tuple(other for other in job.tasks.values() if other.state.stays) if whole else ()
                self._ranks[unit] = tuple(self._hooks.keys("victim_order", Victim(job, lot or (task,), whole=whole)))
            keys = self._ranks[unit]
        if self.bid.action == "reclaim":
            return breaks_gang, job.queue.priority, job.priority, has_run, keys, task.priority
        return job.priority, breaks_gang, has_run, keys, task.priority

    @cached_property
    def _with_running_pods(self) -> set[Job]:
        """Of the jobs that got nodes in this cycle, those that had some before."""
        fresh = self._fresh
        return {job for job in by_job(fresh) if any(t.state.present and t not in fresh for t in job.tasks.values())}

    def in_order(self) -> list[Victim]:
        """The victims in the order of their grants, which giving back and taking again does not change."""
        taken = set(self.bid.victims)
        return [victim for victim in self._taken_ranks if victim in taken]

    def rank_of(self, taken: Victim) -> Rank:
        return self._taken_ranks[taken]

    def distance(self, queue: Queue) -> float:
        if queue not in self._distances:
            asked = self._hooks.of["victim_queue_order"] if self.bid.action == "reclaim" else ()
            self._distances[queue] = sum(impl.call(self.bid, queue) or 0 for impl in asked)
        return self._distances[queue]

    def cheapest_first(self, tasks: Iterable[Task], wanted: Resources) -> list[Task]:
        """By rank; then those that free most of what is wanted, and that have run the shortest."""
        keys = {}
        for task in tasks:
            if (job := task.job) and task.state.stays:
                whole = self.can_spare(job, (task,)) is not True
                rank, size = self.rank(job, task, whole), job.seated if whole else 1
                keys[task] = (
                    rank,
                    -coverage(task.request, wanted),
                    size,
                    self.distance(job.queue),
                    -task.started_at,
                    -task.rank,
                )
        return sorted(keys, key=keys.__getitem__)


def coverage(request: Resources, wanted: Resources) -> float:
    return sum([min(request.get(name, name == PODS) / amount, 1.0) for name, amount in wanted.items() if amount > 0])


def rows_of(mask: BoolArray) -> list[int]:
    return np.flatnonzero(mask).tolist()
