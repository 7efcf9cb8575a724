"""Broken gangs that do not heal in time let go: the rest of their pods are evicted, and they wait in line again.

A gang lets go only if that helps: it could then start whole elsewhere, or a waiting job could start in its room. Both
are tried in a transaction. This cannot loop, because a gang that has let go is broken again only after it has started
whole and lost another pod.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Protocol

from pumice.eviction.evictor import Evictor
from pumice.eviction.solver import Goal, reprieve
from pumice.eviction.victims import Rank, Victims
from pumice.hooks.dispatch import Hooks
from pumice.manifests.meta import controller_of
from pumice.model.breakage import Breakage
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.node import Node
from pumice.model.reasons import Reason
from pumice.model.records import LET_GO, Admitted
from pumice.model.task import PENDING, Task
from pumice.model.timers import earliest
from pumice.model.transaction import Transaction
from pumice.model.values import format_duration
from pumice.model.victim import Victim, running_tasks, whole_workload
from pumice.placement.placer import Placer
from pumice.session.clock import Alarm, Clock
from pumice.session.eviction_terms import Cause
from pumice.session.outbox import Outbox
from pumice.session.reservations import Reservations
from pumice.session.statement import Statements
from pumice.session.turn_order import TurnOrder
from pumice.session.turns import Turns, queue_refusal

DEFAULT_HEAL_WITHIN = 600.0

_SHORTEST_PAUSE, _PAUSE_PER_TRIAL = 1.0, 0.01
"""Seconds between two searches for a job that could use the room. With a long backlog, each takes long."""
_NO_REPLACEMENT = Reason("no pod has been made to replace what it lost", "NoReplacement")
_NOBODY_GAINS = Reason("it could not start elsewhere, and no waiting job could use its room", "NobodyGains")


class AdmissionTrials(Protocol):
    """What is needed of `admission.trials.AdmissionTrials`, which lies in a higher layer."""

    def waiting(self, gangs: Sequence[Job]) -> Iterator[Job]: ...

    def could_admit(self, job: Job, without: Sequence[Job]) -> bool: ...

    def fits_other_flavors(self, job: Job) -> bool: ...

    def could_preempt_afresh(self, job: Job) -> bool: ...


class BrokenGangs:
    """Gives each broken gang `heal_within` seconds to get its minimum back, and then decides whether it lets go."""

    def __init__(
        self,
        cluster: Cluster,
        hooks: Hooks,
        placer: Placer,
        evictor: Evictor,
        statements: Statements,
        turns: Turns,
        reservations: Reservations,
        workloads: AdmissionTrials,
        clock: Clock,
        outbox: Outbox,
        heal_within: float,
    ) -> None:
        self._cluster = cluster
        self._hooks = hooks
        self._placer = placer
        self._evictor = evictor
        self._statements = statements
        self._turns = turns
        self._reservations = reservations
        self._workloads = workloads
        self._clock = clock
        self._outbox = outbox
        self._heal_within = heal_within
        self._broken: dict[Job, Breakage] = {}
        self._paused_until = 0.0

    def review(self, changed: Iterable[Job]) -> None:
        """At the start of a cycle, start the time of the gangs that have broken. Without `gang`, none has."""
        for job in changed:
            if job.is_broken and not self._hooks.ready(job):
                breakage = self._broken[job] = job.note_broken(self._clock.now, self._heal_within)
                breakage.keep_pods(None if _awaits_replacement(job) else _NO_REPLACEMENT)
            else:
                self._broken.pop(job, None)

    def run(self) -> None:
        """Call it after every action has run, so that each gang has had its turn to heal, by evicting too."""
        if not (self._broken or Alarm.BROKEN_GANGS in self._clock.alarms):
            return
        now = self._clock.now
        broken = {job: each for job, each in self._broken.items() if job.is_broken and _awaits_replacement(job)}
        overdue = {job: breakage for job, breakage in broken.items() if breakage.heal_by <= now}
        times: list[float | None] = [each.heal_by for job, each in broken.items() if job not in overdue]
        if overdue:
            times.append(self._paused_until if now < self._paused_until else self._decide(overdue))
        self._clock.reset(Alarm.BROKEN_GANGS, earliest(*times))

    def _decide(self, overdue: dict[Job, Breakage]) -> float | None:
        """Make at most one decision, which brings another cycle. Returns when a veto ends that is in the way."""
        with Transaction(self._cluster) as transaction:
            victims, free_to_go = self._evictor.victims_for(transaction, None), []
            for job in sorted(overdue, key=partial(_cost_of_letting_go, victims)):
                victim = _rest_of(job)
                hindrance = victims.objection(victim)
                overdue[job].keep_pods(hindrance or _NOBODY_GAINS)
                if not hindrance:
                    transaction.take(victim)
                    free_to_go.append(job)
        if moving := next(filter(self._could_start_elsewhere, reversed(free_to_go)), None):
            elsewhere = self._places_elsewhere(moving)
            if self._let_go([moving], "it can start whole elsewhere") and elsewhere:
                self._reservations.hold_until_placed(moving, elsewhere, self._clock.now)
        elif free_to_go:
            self._make_room(free_to_go)
        pauses = [each.kept_because.retry_after for each in overdue.values() if each.kept_because]
        return None if (pause := earliest(*pauses)) is None else self._clock.later(pause)

    def _could_start_elsewhere(self, job: Job) -> bool:
        tasks = running_tasks(job)
        # A pod without a controller would not come back. A gang that fits as it is only waits for a back-off to end.
        if not all(controller_of(task.pod) for task in tasks) or self._could_start(job):
            return False
        if self._places_elsewhere(job):
            return True
        if not (job.workload and job.is_whole(adding=list(job.pending))):
            return False
        return self._workloads.fits_other_flavors(job) or self._workloads.could_preempt_afresh(job)

    def _places_elsewhere(self, job: Job) -> dict[Task, Node]:
        """Where the gang would go if it started afresh; empty if it would not fit."""
        with Transaction(self._cluster) as transaction:
            for task in running_tasks(job):
                transaction.move(task, PENDING, None)
            return self._places_for(job)

    def _make_room(self, gangs: list[Job]) -> None:
        """Find the first waiting job that could start without these gangs, and have those go that it needs."""
        waiting, needed = self._waiting(gangs), list[Job]()
        with Transaction(self._cluster) as transaction:
            taken = [self._take(transaction, job) for job in gangs]
            for other in waiting:
                if needed := self._needed_by(other, taken, transaction):
                    break
        if not needed:
            self._paused_until = self._clock.now + max(_SHORTEST_PAUSE, _PAUSE_PER_TRIAL * len(waiting))
        elif other.admitted or other.workload:
            if self._let_go(needed, f"{other.key} can use its room", other) and other.admitted:
                self._claim_room(other)
        else:
            # Only its pods can show whether it fits the nodes, and its controller makes them once it is admitted.
            self._cluster.admit(other)
            self._outbox.records.append(Admitted(other.key, other.queue.name, other.age(self._clock.now)))
            self._hooks.ask.job_enqueued(other)

    def _waiting(self, gangs: list[Job]) -> list[Job]:
        """One of each class of waiting jobs: broken gangs, then the others in turn, then Workloads without quota."""
        cluster, order, seen = self._cluster, TurnOrder(self._hooks, self._cluster, {}), set()
        healing = [job for job in self._broken if job.is_broken and job.pending]
        for job in (*cluster.jobs.values(), *cluster.ledger.jobs.values()):
            waits = bool(job.pending) if job.admitted else not job.workload
            if waits and not (job.problem or job.verdict.hopeless or job.is_broken or job.verdict in seen):
                seen.add(job.verdict)
                if job.admitted or (not queue_refusal(job) and self._hooks.ask.job_enqueueable(job)):
                    order.push(job, job)
        healing.sort(key=lambda job: (job.priority, -job.created, job.key), reverse=True)
        return [*healing, *iter(order.pop, None), *self._workloads.waiting(gangs)]

    def _take(self, transaction: Transaction, job: Job) -> Victim:
        """Take a gang's pods and quota on trial, and with them what `enqueue` keeps for it."""
        held = job.workload.reservation if job.workload else None
        victim = whole_workload(job, held) if held else _rest_of(job)
        transaction.take(victim)
        transaction.withdraw_promise(job)
        return victim

    def _needed_by(self, other: Job, taken: list[Victim], transaction: Transaction) -> list[Job]:
        """The gangs that have to go for a job to start; none if it cannot start, or is not held back by them."""
        if not (other.admitted or other.workload):
            return [] if self._hooks.ask.job_enqueueable(other) else [victim.job for victim in taken]
        mark = transaction.mark()
        for own in [victim for victim in taken if victim.job is other]:
            transaction.give_back(own)
        others = [victim for victim in taken if victim.job is not other]
        goal: Goal = partial(self._could_go_on, other, transaction)
        needed = reprieve(others, goal, transaction) if others and goal() else []
        transaction.rollback(mark)
        return [victim.job for victim in needed]

    def _could_go_on(self, job: Job, transaction: Transaction) -> bool:
        """Whether a job could get nodes, or a Workload that has no quota could get both."""
        if job.admitted:
            return self._could_start(job)
        return self._workloads.could_admit(job, [victim.job for victim in transaction.victims])

    def _could_start(self, job: Job) -> bool:
        """Whether `allocate` would find a place for the job's minimum or, if that runs, for one more pod."""
        return bool(self._places_for(job))

    def _places_for(self, job: Job) -> dict[Task, Node]:
        if self._turns.invalidity(job) or (not job.workload and self._hooks.ask.queue_overused(job.queue)):
            return {}
        with Transaction(self._cluster) as transaction, self._placer.without_diagnosis():
            self._placer.place_next(transaction, job)
            return {task: task.node for task in transaction.moved() if task.node}

    def _claim_room(self, job: Job) -> None:
        """Hold the freed room for the job that it was freed for, or a reservation could keep that job out of it."""
        with self._statements.open() as statement:
            if statement.place_job(job) is None:
                statement.commit(job)

    def _let_go(self, gangs: list[Job], gain: str, other: Job | None = None) -> bool:
        """Returns False if a veto was in the way."""
        message = f"it has lacked part of its minimum for more than {format_duration(self._heal_within)}, and {gain}"
        with self._statements.open() as statement:
            for job in gangs:
                statement.evict(_rest_of(job))
            cause = Cause(LET_GO, message, jobs=(other.key,) if other else ())
            if refusal := self._statements.commit(statement, None, cause):
                for job in gangs:
                    self._broken[job].keep_pods(refusal)
        return not refusal


def _rest_of(job: Job) -> Victim:
    return Victim(job, running_tasks(job), whole=True)


def _cost_of_letting_go(victims: Victims, job: Job) -> tuple[Rank, int, float, str]:
    rest = _rest_of(job)
    return victims.rank(job, rest.tasks, True), victims.losses.of(victims.priced_with(rest)), -job.created, job.key


def _awaits_replacement(job: Job) -> bool:
    """A lost pod that still exists counts too: many controllers make the replacement only once it has gone."""
    return bool(job.pending) or any(controller_of(task.pod) for task in job.lost.values())
