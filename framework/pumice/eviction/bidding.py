"""A waiting job's turn in `preempt` or `reclaim`: which of its pods to evict for, and what came of it."""

from collections.abc import Iterator

from pumice.eviction.candidates import Candidates
from pumice.eviction.evictor import NEVER_PREEMPTS, Evictor
from pumice.eviction.plan import Plan
from pumice.eviction.pools import Pools
from pumice.hooks.answers import EvictingAction
from pumice.hooks.dispatch import PLACEMENT_FILTERS, Hooks
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.reasons import PLACEMENT, Reason
from pumice.model.task import Task, requested_by
from pumice.model.transaction import Transaction
from pumice.placement.placer import Placer
from pumice.session.clock import Clock
from pumice.session.statement import Cause, LostBid, Statements
from pumice.session.turns import queue_refusal

_ASKED_BY_PLANS = ("job_ready", *PLACEMENT_FILTERS)
_NOT_STARVING = Reason("its minimum already runs, and pods beyond a job's minimum do not preempt", "NotStarving")


class Bidding:
    """Makes bids for waiting jobs, and commits the first that has a plan."""

    def __init__(
        self,
        cluster: Cluster,
        hooks: Hooks,
        placer: Placer,
        evictor: Evictor,
        pools: Pools,
        statements: Statements,
        clock: Clock,
    ) -> None:
        self._table = cluster.nodes
        self._no_changes = Transaction(cluster)
        self._hooks = hooks
        self._placer = placer
        self._evictor = evictor
        self._pools = pools
        self._statements = statements
        self._clock = clock

    def lack_of_candidates(self, job: Job, action: EvictingAction, *, whole_gangs: bool) -> LostBid | None:
        """A shortcut for most of a long backlog: a single pod that found no room, and has nobody to evict.

        Its turn in `allocate` has shown the job to be valid, so that is not asked again. None means: make a full bid.
        """
        reason = job.verdict.reason
        if job.members or len(job.pending) != 1 or not (reason and reason.code == "NoRoom") or queue_refusal(job):
            return None
        (task,) = job.pending
        if not (job.may_preempt and task.may_preempt):
            return None
        candidates = Candidates(
            self._evictor, self._pools, self._no_changes, action, job, task.request, whole_gangs=whole_gangs
        )
        return LostBid(candidates.refusal, candidates.topics) if candidates.refusal else None

    def evict_for(self, job: Job, action: EvictingAction, message: str, *, whole_gangs: bool) -> LostBid | None:
        """Evict for the job if that lets some of its pods start. `message` is for the victims. None means success."""
        if action == "preempt" and not self._hooks.ask.job_starving(job):
            return LostBid(_NOT_STARVING, self._hooks.watching(("job_starving",)))
        reason, topics = None, []
        for tasks, surplus in self._wants(job):
            if (lost := self._bid(job, tasks, surplus, action, message, whole_gangs)) is None:
                return None
            reason = reason or lost.reason
            topics += lost.topics
        return LostBid(reason, topics)

    def _wants(self, job: Job) -> Iterator[tuple[list[Task], list[list[Task]]]]:
        """The tasks that are worth evicting for, with the steps that could follow them.

        For a gang that is not ready, each way to reach its minimum; for one that is, each kind of further pod.
        """
        placer = self._placer
        ordered = placer.in_order(list(job.pending))
        if self._hooks.ready(job):
            steps, seen = job.steps(ordered), set()
            for index, step in enumerate(steps):
                if (key := placer.equivalence_key(step)) not in seen:
                    seen.add(key)
                    yield step, steps[index + 1 :]
            return
        for tasks in placer.minimums(job, ordered) if not job.is_whole() else [ordered]:
            chosen = set(tasks)
            yield tasks, job.steps([task for task in ordered if task not in chosen], beside=tasks)

    def _bid(
        self,
        job: Job,
        tasks: list[Task],
        surplus: list[list[Task]],
        action: EvictingAction,
        message: str,
        whole_gangs: bool,
    ) -> LostBid | None:
        if not (job.may_preempt and all(task.may_preempt for task in tasks)):
            return LostBid(NEVER_PREEMPTS, [])
        if refused := self._placer.task_refusal(tasks):
            return LostBid(None, self._hooks.watch_topics(refused))
        request = requested_by(tasks)
        with self._statements.open() as statement:
            candidates = Candidates(
                self._evictor, self._pools, statement.transaction, action, job, request, whole_gangs=whole_gangs
            )
            if candidates.refusal:
                return LostBid(candidates.refusal, candidates.topics)
            plan = Plan(self._table, self._hooks, self._placer, candidates, tasks, self._clock.now)
            with self._placer.without_diagnosis():
                made = plan.make(surplus)
            if not made:
                topics = [*candidates.topics, *self._hooks.watching(_ASKED_BY_PLANS)]
                return LostBid(candidates.failure("evicting what it may would not make enough room"), topics)
            if not statement.transaction.victims:
                # It fits as things are, which is for `allocate` to act on. That may give the room to another job.
                return LostBid(None, [PLACEMENT, *candidates.topics])
            refusal = self._statements.commit(statement, job, Cause(action, message, candidates.granted_by), candidates)
            return LostBid(refusal, candidates.topics) if refusal else None
