"""A waiting job's turn in `preempt` or `reclaim`: which of its pods to evict for, and what came of it."""

from collections.abc import Iterator

from pumice.eviction.candidates import Actions
from pumice.eviction.causes import cause_of_plan
from pumice.eviction.evictor import NEVER_PREEMPTS
from pumice.eviction.planner import EvictionPlanner
from pumice.hooks.answers import EvictingAction
from pumice.hooks.dispatch import Hooks
from pumice.model.job import Job
from pumice.model.reasons import PLACEMENT, Reason
from pumice.model.task import Task
from pumice.placement.placer import Placer
from pumice.session.eviction_terms import LostBid
from pumice.session.statement import Statements
from pumice.session.turns import queue_refusal

_NOT_STARVING = Reason("no plugin lets it preempt for its waiting pods", "NotStarving")


class Bidding:
    """Makes bids for waiting jobs, and commits the first that has a plan."""

    def __init__(self, hooks: Hooks, placer: Placer, planner: EvictionPlanner, statements: Statements) -> None:
        self._hooks = hooks
        self._placer = placer
        self._planner = planner
        self._statements = statements

    def lack_of_candidates(self, job: Job, action: EvictingAction, *, whole_gangs: bool) -> LostBid | None:
        """A shortcut for most of a long backlog: a single pod that found no room, and has nobody to evict.

        Its turn in `allocate` has shown the job to be valid, so that is not asked again. None means: make a full bid.
        """
        reason = job.verdict.reason
        if job.members or len(job.pending) != 1 or not (reason and reason.code == "NoRoom") or queue_refusal(job):
            return None
        (task,) = job.pending
        if job.workload or not (job.may_preempt and task.may_preempt):
            return None
        return self._planner.lack_of_candidates(job, task.request, {action: whole_gangs})

    def evict_for(self, job: Job, action: EvictingAction, *, whole_gangs: bool) -> LostBid | None:
        """Evict for the job if that lets some of its pods start. None means success."""
        if action == "preempt" and not (job.workload or self._hooks.ask.job_starving(job)):
            return LostBid(_NOT_STARVING, self._hooks.watching(("job_starving",)))
        actions, configured = {action: whole_gangs}, self._planner.configured
        lost_bids: list[LostBid] = []
        for tasks, surplus in self._wants(job):
            if (lost := self._bid(job, tasks, surplus, actions)) is None:
                return None
            lost_bids.append(lost)
            # What it may preempt is not enough, but it might be with the loans that its queue is owed.
            if action == "preempt" and "reclaim" in configured and lost.had_candidates and not job.workload:
                if (lost := self._bid(job, tasks, surplus, {"reclaim": configured["reclaim"], **actions})) is None:
                    return None
                lost_bids.append(lost._replace(reason=None, others=[*filter(None, [lost.reason]), *lost.others]))
        return LostBid.of_all(lost_bids)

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

    def _bid(self, job: Job, tasks: list[Task], surplus: list[list[Task]], actions: Actions) -> LostBid | None:
        if not (job.may_preempt and all(task.may_preempt for task in tasks)):
            return LostBid(NEVER_PREEMPTS, [])
        if refused := self._placer.task_refusal(tasks) or (job.workload and job.workload.overrun(job, tasks)):
            return LostBid(None, [*self._hooks.watch_topics(refused), *filter(None, [refused.until])])
        with self._statements.open() as statement:
            outcome = self._planner.plan(statement.transaction, job, tasks, surplus, actions)
            if isinstance(outcome, LostBid):
                return outcome
            topics = outcome.candidates.topics
            if not outcome.victims:
                # It fits as things are, which is for `allocate` to act on. That may give the room to another job.
                return LostBid(None, [PLACEMENT, *topics])
            outcome.apply(statement.transaction)
            refusal = self._statements.commit(statement, job, cause_of_plan(outcome, self._hooks), outcome.candidates)
            return LostBid(refusal, topics) if refusal else None
