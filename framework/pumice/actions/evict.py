"""`reclaim` and `preempt`: the same search, over other queues' loans or over one queue's own jobs."""

from collections.abc import Iterator
from typing import ClassVar, Literal

from msgspec import field

from pumice.actions.allocate import unfit
from pumice.eviction.candidates import Candidates
from pumice.eviction.plan import Plan
from pumice.eviction.pools import Pools
from pumice.hooks.answers import Bid
from pumice.hooks.conf import Arguments
from pumice.model.job import Job
from pumice.model.reasons import PLACEMENT, Reason
from pumice.model.resources import total_of
from pumice.model.task import Task
from pumice.session.session import Session

_VOLCANOS_TUNING = (
    "predicateErrorCacheEnable",
    "enableTopologyAwarePreemption",
    "topologyAwarePreemptWorkerNum",
    "minCandidateNodes*",
    "maxCandidateNodesAbsolute",
    "maxDomains",
)
_NEVER = Reason("its preemptionPolicy is Never", "NeverPreempts")
_NOT_STARVING = Reason("its minimum already runs, and pods beyond a job's minimum do not preempt", "NotStarving")


class Evicting:
    kind: ClassVar[Literal["preempt", "reclaim"]]

    class Args(Arguments):
        ignored: ClassVar[tuple[str, ...]] = _VOLCANOS_TUNING
        allow_whole_bundle: bool = field(name="allowWholeBundle", default=True)
        """Whether a gang may lose its minimum, and so all of its pods."""

    def __init__(self, args: Args) -> None:
        self.whole_gangs = args.allow_whole_bundle

    def run(self, session: Session) -> None:
        pools, placer = Pools(session), session._placer
        placer.explains = False
        try:
            for job in session.waiting(lambda job: job.admitted and not job.workload, overtake=self.kind == "reclaim"):
                self._turn(session, job, pools)
        finally:
            placer.explains = True

    def _turn(self, session: Session, job: Job, pools: Pools) -> None:
        topics: list[str] = []
        reason = None
        if unfit(session, job):
            pass
        elif self.kind == "preempt" and not session._hooks.starving(job):
            reason = _NOT_STARVING
        else:
            for tasks, surplus in self._asks(session, job):
                won, failure = self._bid(session, job, tasks, surplus, pools, topics)
                if won:
                    return
                reason = reason or failure
        session._refuse_eviction(job, reason, tuple(topics))

    def _asks(self, session: Session, job: Job) -> Iterator[tuple[list[Task], list[list[Task]]]]:
        """The sets of tasks that are worth evicting for, each with the steps that could follow it."""
        placer = session._placer
        ordered = placer.in_order(list(job.pending))
        if session._hooks.ready(job):
            steps, seen = job.steps(ordered), set()
            for index, step in enumerate(steps):
                if (shape := placer.look_of(step)) not in seen:
                    seen.add(shape)
                    yield step, steps[index + 1 :]
            return
        for tasks in placer.minimums(job, ordered) if not job.is_whole() else [ordered]:
            chosen = set(tasks)
            yield tasks, job.steps([task for task in ordered if task not in chosen], beside=tasks)

    def _bid(
        self, session: Session, job: Job, tasks: list[Task], surplus: list[list[Task]], pools: Pools, topics: list[str]
    ) -> tuple[bool, Reason | None]:
        if not (job.may_preempt and all(task.may_preempt for task in tasks)):
            return False, _NEVER
        if session._placer.barred(tasks):
            return False, None
        bid = Bid(self.kind, job, total_of([task.request for task in tasks]))
        with session.statement() as statement:
            candidates = Candidates(session, statement, bid, pools, self.whole_gangs)
            statement.on_rollback(lambda: topics.extend(candidates.topics))
            # A queue that is owed room may have what is being gathered for a starving gang.
            overtakes = (
                bool(session._gathering) and self.kind == "reclaim" and (candidates.is_owed or not candidates.refusal)
            )
            if candidates.refusal and not overtakes:
                return False, candidates.refusal
            plan = Plan(session, statement, candidates, tasks)
            if not plan.make(surplus):
                return False, candidates.failure("evicting what it may would not make enough room")
            if not (bid.victims or overtakes):
                # It fits as things are, which is for `allocate` to act on. That may give the room to another job.
                topics.append(PLACEMENT)
                return False, None
            refusal = statement.commit(job, self.kind, self._message(job), candidates.granted_by)
            if bid.victims and not refusal:
                session._history.won(bid, plan.tasks)
            return not refusal, refusal

    def _message(self, job: Job) -> str:
        raise NotImplementedError


class Reclaim(Evicting):
    """Take a queue's share back from the queues that borrowed it."""

    kind = "reclaim"

    def _message(self, job: Job) -> str:
        return f"reclaimed for {job.key}: queue {job.queue.name} is taking back its share"


class GangPreempt(Evicting):
    """`preempt`, with `allowWholeBundle` on by default."""

    kind = "preempt"

    def _message(self, job: Job) -> str:
        return f"preempted by {job.key} (priority {job.priority}) in queue {job.queue.name}"


class Preempt(GangPreempt):
    """Make room for a job at the cost of other jobs in its queue."""

    class Args(Evicting.Args):
        allow_whole_bundle: bool = field(name="allowWholeBundle", default=False)
        """Whether a gang may lose its minimum, and so all of its pods."""
