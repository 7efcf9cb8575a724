"""The last step of every eviction, whoever asks for it.

`Evictor` checks a finished decision by the rules in `victims.py`, makes it final, and tells the plugins.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pumice.eviction.bill import CHOICES, Bill
from pumice.eviction.least_loss import take_cheapest
from pumice.eviction.loop_guards import LoopGuard, PodLoopGuard, WorkloadLoopGuard
from pumice.eviction.loss import Losses
from pumice.eviction.solver import Goal
from pumice.eviction.victims import Victims
from pumice.hooks.answers import Bid
from pumice.hooks.dispatch import Hooks
from pumice.manifests.store import Store
from pumice.manifests.writes import Event
from pumice.model import pod_evictions
from pumice.model.cluster import Cluster
from pumice.model.job import Job, by_job, no_claimant
from pumice.model.lost_work import NO_WORK, Account, LostWork
from pumice.model.reasons import Reason
from pumice.model.records import EVICTED_BY_SCHEDULER, LET_GO, NODE_FAILURES, Evicted, Withdrawn
from pumice.model.resources import total_of
from pumice.model.task import LEAVING, PENDING, Task
from pumice.model.transaction import Transaction
from pumice.model.victim import Eviction, Victim, may_be_victim, running_tasks, whole_workload
from pumice.model.workload import WorkloadEviction
from pumice.session.clock import Clock
from pumice.session.eviction_terms import Cause, LostBid, Winner
from pumice.session.outbox import Outbox

NEVER_PREEMPTS = Reason("its preemptionPolicy is Never", "NeverPreempts")


class Evictor:
    """Checks evictions and makes them final. Controllers then carry them out."""

    def __init__(
        self, cluster: Cluster, store: Store, hooks: Hooks, clock: Clock, outbox: Outbox, pod_guard: PodLoopGuard
    ) -> None:
        self.cluster = cluster
        self.hooks = hooks
        self.clock = clock
        self.count = 0
        """Moves whenever pods are evicted."""
        self._store = store
        self._outbox = outbox
        self._pod_guard = pod_guard
        self._workload_guard = WorkloadLoopGuard()

    def guard_of(self, victim: Victim) -> LoopGuard:
        return self._workload_guard if victim.quota else self._pod_guard

    def losses(self) -> Losses:
        return Losses(self.cluster, self._store, self.clock.now)

    def victims_for(self, transaction: Transaction, claimant: Job | None, wanted: Sequence[Task] = ()) -> Victims:
        """The search of an action other than `preempt` and `reclaim`. No flag turns a veto off here.

        `wanted` are the claimant's tasks that are to get the room.
        """
        request = total_of(task.request for task in wanted)
        bid = Bid("preempt", claimant or no_claimant(self.cluster.root), request, transaction)
        return Victims(self, transaction, bid, by_queue=claimant is not None)

    def search(
        self, goal: Goal, tasks: Iterable[Task], transaction: Transaction, claimant: Job | None
    ) -> LostBid | None:
        """The search behind `Statement.evict_until`."""
        if goal():
            return None
        wanted = (claimant.completion(claimant.pending) or list(claimant.pending)[:1]) if claimant else []
        victims = self.victims_for(transaction, claimant, wanted)
        jobs = by_job(task for task in tasks if task.state.present)
        running = [task for job, own in jobs.items() if may_be_victim(job) for task in own]
        if take_cheapest(victims, victims.cheapest_first(running), goal):
            return None
        return LostBid(victims.failure("evicting what may be evicted would not be enough"), victims.topics)

    def objection(
        self, transaction: Transaction, claimant: Job | None, placed: list[Task], search: object
    ) -> Reason | None:
        """Why a statement's victims may not go. `search` is the `Victims` that chose them, if a built-in one did."""
        if claimant and not (claimant.may_preempt and all(task.may_preempt for task in placed)):
            return NEVER_PREEMPTS
        if isinstance(search, Victims):
            return self._check(search)
        mark = transaction.mark()
        for task in placed:  # Plugins are to see the claimant as one that still wants its room.
            transaction.move(task, PENDING, None)
        refusal = self._check(self.victims_for(transaction, claimant, placed))
        transaction.rollback(mark)
        return refusal

    def _check(self, victims: Victims) -> Reason | None:
        taken = victims.transaction.victims_in_order()
        for job, victim in {victim.job: victim for victim in taken}.items():
            if job.problem and not job.workload:  # Its minimum may be unknown.
                return self._refuse(victim, job.problem)
            if split := victims.split(job):
                return self._refuse(victim, split)
        vetoed = victims.first_veto(taken)
        return self._refuse(*vetoed) if vetoed else None

    def _refuse(self, victim: Victim, veto: Reason) -> Reason:
        """The event is for an action that does not look at what `commit` returns."""
        message = f"{victim.job.key} may not be evicted: {veto.message}"
        if pod := victim.tasks[0].pod:
            self._outbox.events.append(Event(pod, "EvictionRefused", f"{self.cluster.caller.name}: {message}"))
        return replace(veto, message=message, jobs=(victim.job.key, *veto.jobs))

    def evict(self, victims: list[Victim], cause: Cause, winner: Winner | None = None) -> None:
        """Make the eviction of pods final. They have been taken in a transaction that was kept."""
        claimant = winner.job if winner else None
        self._pod_guard.record(victims, claimant, winner.tasks if winner else (), self.clock.now)
        if not victims:
            return
        bill = Bill(victims, self.losses())
        causes = {victim.job: self._with_choice(cause.by_job.get(victim.job, cause)) for victim in victims}
        told = {job: Account(causes[job].message, lost, causes[job].choice) for job, lost in bill.of_job.items()}
        for victim in victims:
            self.count += 1
            job = victim.job
            self._evict_pods(victim, causes[job], winner, bill.of_victim.get(victim, NO_WORK), told.get(job))

    def _with_choice(self, cause: Cause) -> Cause:
        if cause.choice:
            return cause
        return cause._replace(choice=CHOICES.get(cause.action) or f"the action {self.cluster.caller.name} chose it")

    def complete(self, victim: Victim, cause: Cause) -> None:
        """Evict pods without asking any plugin, to finish what an earlier decision began."""
        transaction = Transaction(self.cluster)
        transaction.take(victim)
        transaction.keep()
        self.evict([victim], cause)

    def _evict_pods(
        self, victim: Victim, cause: Cause, winner: Winner | None, lost: LostWork, told: Account | None
    ) -> None:
        """`lost` is this victim's part of the bill. `told` is the message for all of its job's pods."""
        cluster, job, records = self.cluster, victim.job, self._outbox.records
        claimant, claim = (winner.job, winner.claim) if winner else (None, None)
        for_whom = claimant.key if claimant else None
        if withdrawn := cluster.withdraw(victim.tasks):
            records.append(Withdrawn(job.key, withdrawn, for_whom))
        leaving = [task for task in victim.tasks if task.state is LEAVING]
        message = str(told or "")
        evictions = [Eviction(task, cause.action, message, claimant, claim) for task in leaving]
        pod_evictions.evict(cluster, job, evictions, self.clock.now)
        if leaving:
            pods = tuple(task.key for task in leaving)
            record = Evicted(job.key, job.queue.name, pods, cause.action, for_whom, cause.plugin, cause.message)
            records.append(replace(record, jobs=cause.jobs, choice=cause.choice, lost=lost))
            self.hooks.ask.tasks_evicted(job, leaving)
            reason = NODE_FAILURES if cause.action == LET_GO else EVICTED_BY_SCHEDULER
            self._end_admission(job, reason, cause, None, NO_WORK, told)

    def evict_workload(self, job: Job, reason: str, cause: Cause, claimant: Job | None = None) -> None:
        """Take the admission away from a job that is a Workload. `reason` is for its condition Preempted."""
        losses = self.losses()
        fallen = losses.falling_with(job, running_tasks(job), whole=True) if job.seated else ()
        lost = losses.work_of(fallen, quota_of=job)
        self._end_admission(job, reason, cause, claimant, lost, Account(cause.message, lost, cause.choice))

    def _end_admission(
        self, job: Job, reason: str, cause: Cause, claimant: Job | None, lost: LostWork, told: Account | None
    ) -> None:
        workload, now = job.workload, self.clock.now
        if not (workload and workload.reservation) or workload.eviction:
            return
        victim, queue = whole_workload(job, workload.reservation), workload.reservation.queue
        self.cluster.ledger.evict(job, workload, WorkloadEviction(reason, cause.message, now, claimant, told))
        self._workload_guard.record([victim], claimant, (), now)
        self.cluster.touch(job)
        for_whom, for_queue = (claimant.key, claimant.queue.name) if claimant else (None, "")
        self._outbox.records.append(
            Evicted(
                job.key,
                queue.name,
                (),
                cause.action,
                for_whom,
                cause.plugin,
                cause.message,
                workload=True,
                cause=reason,
                claimant_queue=for_queue,
                jobs=cause.jobs,
                choice=cause.choice,
                lost=lost,
            )
        )
        self.tell_of_workload(job)

    def tell_of_workload(self, job: Job) -> None:
        """Tell the plugins of the pods that go with a Workload that has lost its admission."""
        if tasks := running_tasks(job):
            self.hooks.ask.tasks_evicted(job, tasks)
