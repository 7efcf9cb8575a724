"""Convergence for the Volcano Queues that opt in: a lowered `capability` is restored after the grace period."""

from collections.abc import Iterator
from operator import attrgetter

from pumice.eviction.evictor import Evictor
from pumice.eviction.least_loss import Conditions, Lack, least_loss
from pumice.eviction.solver import Goal, best_possible, reprieve, take_until
from pumice.eviction.victims import Rank, Victims
from pumice.manifests.kinds import QUEUE
from pumice.manifests.kueue.names import CONVERGE
from pumice.manifests.store import Store
from pumice.manifests.writes import Event
from pumice.model.changes import EVERYTHING, FREED
from pumice.model.cluster import Cluster
from pumice.model.excess import Excess, track_excess
from pumice.model.queue import Queue
from pumice.model.resources import Resources, describe
from pumice.model.task import Task
from pumice.model.timers import Timers
from pumice.model.values import format_duration
from pumice.model.victim import Victim, may_be_victim, running_tasks
from pumice.session.clock import Alarm, Clock
from pumice.session.outbox import Outbox
from pumice.session.statement import Statements


def _excess(queue: Queue) -> dict[str, int]:
    return {name: over for name, most in queue.capability.items() if (over := queue.allocated.get(name, 0) - most) > 0}


def _converge_is(queue: Queue, word: str) -> bool:
    return queue.annotations.get(CONVERGE, "").strip().lower() == word


class CapabilityConvergence:
    """Warns when a queue that opts in is above its capability, and evicts once the grace period is over."""

    def __init__(
        self, cluster: Cluster, store: Store, evictor: Evictor, statements: Statements, clock: Clock, outbox: Outbox
    ) -> None:
        self._cluster = cluster
        self._store = store
        self._evictor = evictor
        self._statements = statements
        self._clock = clock
        self._outbox = outbox
        self._queue_edits = -1
        self._opted_in: list[Queue] = []
        """The deepest first."""
        self._excess: dict[Queue, dict[str, Excess]] = {}
        self._topics = {EVERYTHING, FREED}
        """What could let a queue evict more than it did."""
        self._due: Timers[Queue] = Timers()
        """When a grace period ends, or a veto that was in the way. A queue without a time waits for some change."""

    def run(self, grace: float) -> None:
        cluster = self._cluster
        if self._queue_edits != cluster.queue_edits:
            self._queue_edits = cluster.queue_edits
            opted_in = [queue for queue in cluster.queues.values() if _converge_is(queue, "true") and not queue.problem]
            self._opted_in = sorted(opted_in, key=lambda queue: -len(queue.path))
        if not (self._opted_in or self._excess):
            return
        before, self._excess = self._excess, {}
        due = self._due.pop_due(self._clock.now)
        for queue in self._opted_in:
            if _excess(queue):
                known = before.pop(queue, {})
                try:
                    self._attend(queue, known, grace, is_due=queue in due)
                except Exception as error:
                    about = self._store.get(QUEUE, queue.name)
                    self._excess[queue] = known
                    self._due.set(queue, cluster.failures.report("converge", f"Queue {queue.name}", error, about))
        for queue in before:
            self._due.cancel(queue)
        self._clock.reset(Alarm.CONVERGENCE, self._due.next_time())

    def _attend(self, queue: Queue, before: dict[str, Excess], grace: float, is_due: bool) -> None:
        now, amounts = self._clock.now, _excess(queue)
        excess = track_excess(before, amounts, now)
        if any(name not in before or amount > before[name].amount for name, amount in amounts.items()):
            self._warn(queue, amounts, grace)
            is_due = True
        if now < (deadline := max(each.since for each in excess.values()) + grace):
            self._due.cancel(queue)
            self._due.set(queue, deadline)
        elif is_due or (queue not in self._due and self._cluster.cycle_topics & self._topics):
            retry_after = self._restore(queue)
            excess = track_excess(excess, _excess(queue), now)
            if excess and retry_after is not None:
                self._due.set(queue, now + retry_after)
        self._excess[queue] = excess

    def _warn(self, queue: Queue, excess: Resources, grace: float) -> None:
        if obj := self._store.get(QUEUE, queue.name):
            then = f"Unless that ends within {format_duration(grace)}, work will be evicted"
            message = f"Queue {queue.name} uses {describe(excess)} above its capability. {then}"
            self._outbox.events.append(Event(obj, "QuotaNotCovered", message, warning=True))

    def _restore(self, queue: Queue) -> float | None:
        """Evict the least that brings the queue as near to its capability as vetoes allow. Returns when a veto ends."""
        message = f"queue {queue.name} uses {describe(_excess(queue))} above its capability"
        with self._statements.open() as statement:
            transaction = statement.transaction
            victims = self._evictor.victims_for(transaction, None)
            restored = best_possible(_candidates(queue, victims), lambda: _excess(queue), transaction)
            taken = None if restored() else take_until(_candidates(queue, victims), restored, transaction)
            # The highest rank gets back all that it can while the lower ones are still gone.
            for rank in sorted({victims.cost([victim]).rank for victim in taken or ()}, reverse=True):
                _take_least_of(rank, queue, victims, restored)
            statement.commit_evictions("converge", message, "capacity")
        self._topics.update(victims.topics)
        return victims.retry_after


def _tasks_below(top: Queue) -> list[Task]:
    """The pods that count against the queue's capability, and may be evicted for it."""
    queues = [queue for queue in top.walk() if not (queue.problem or _converge_is(queue, "false"))]
    jobs = [job for queue in queues for job in queue.all_jobs() if job.seated and may_be_victim(job)]
    return [task for job in sorted(jobs, key=attrgetter("key")) for task in running_tasks(job)]


def _candidates(top: Queue, victims: Victims) -> Iterator[Victim]:
    """The victims that lower the excess when they are reached, the cheapest first."""
    tasks = victims.cheapest_first(_tasks_below(top), _excess(top))
    return victims.offer(task for task in tasks if not task.request.keys().isdisjoint(_excess(top)))


def _take_least_of(rank: Rank, queue: Queue, victims: Victims, restored: Goal) -> None:
    """Replace the victims of one rank with the set of that rank that loses least, the other victims being gone."""
    transaction = victims.transaction
    own = [victim for victim in transaction.victims_in_order() if victims.cost([victim]).rank == rank]
    needed, mark = reprieve(own, restored, transaction, victims.invariant), transaction.mark()
    if not needed:
        return
    to_beat, left = victims.cost(needed), _excess(queue)
    for victim in reversed(needed):
        transaction.give_back(victim)
    lacks = [Lack.of(name, amount - left.get(name, 0)) for name, amount in _excess(queue).items()]
    tasks = [task for task in _tasks_below(queue) if not task.request.keys().isdisjoint(_excess(queue))]
    found, is_exact = least_loss(victims, tasks, restored, to_beat, Conditions(lacks))
    if not (found or is_exact):  # It may still be possible to try every way to cut the jobs that lose pods.
        jobs = {victim.job for victim in needed}
        found = least_loss(victims, [t for t in tasks if t.job in jobs], restored, to_beat, Conditions(lacks)).victims
    if not found:
        transaction.rollback(mark)
        return
    for victim in found:
        transaction.take(victim)
    reprieve(found, restored, transaction, victims.invariant)
