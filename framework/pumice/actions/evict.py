"""`reclaim` and `preempt`: the same search, over other queues' loans or over one queue's own jobs."""

from typing import ClassVar

from msgspec import field

from pumice.eviction.bidding import Bidding
from pumice.hooks.answers import EvictingAction
from pumice.hooks.conf import Arguments, BuiltIn, Conf
from pumice.model.job import Job
from pumice.session.session import Session
from pumice.session.turns import Turns

_VOLCANOS_TUNING = (
    "predicateErrorCacheEnable",
    "enableTopologyAwarePreemption",
    "topologyAwarePreemptWorkerNum",
    "minCandidateNodes*",
    "maxCandidateNodesAbsolute",
    "maxDomains",
)


class Evicting(BuiltIn):
    """Give each job that `allocate` could not start a turn to make room by evicting."""

    kind: ClassVar[EvictingAction]

    class Args(Arguments):
        ignored: ClassVar[tuple[str, ...]] = _VOLCANOS_TUNING
        allow_whole_bundle: bool = field(name="allowWholeBundle", default=True)
        """Whether a gang may lose its minimum, and so all of its pods."""

    def __init__(self, args: Arguments, turns: Turns, bidding: Bidding) -> None:
        self._whole_gangs = allows_whole_gangs(args)
        self._turns = turns
        self._bidding = bidding

    def run(self, session: Session) -> None:
        for job in self._turns.waiting(lambda job: job.admitted and not job.workload, evicts=True):
            if loss := self._bidding.lack_of_candidates(job, self.kind, whole_gangs=self._whole_gangs):
                self._turns.refuse_eviction(job, loss.reason, loss.topics)
            elif self._turns.invalidity(job):
                self._turns.refuse_eviction(job, None, ())
            elif loss := self._bidding.evict_for(job, self.kind, self._message(job), whole_gangs=self._whole_gangs):
                self._turns.refuse_eviction(job, loss.reason, loss.topics)

    def _message(self, job: Job) -> str:
        raise NotImplementedError


def allows_whole_gangs(args: Arguments | None) -> bool:
    return isinstance(args, Evicting.Args) and args.allow_whole_bundle


def evicting_actions(conf: Conf) -> dict[EvictingAction, bool]:
    """Each of `preempt` and `reclaim` that the conf names, in its order, and whether it may take whole gangs."""
    actions: dict[EvictingAction, bool] = {}
    for entry in conf.actions:
        if issubclass(entry.cls, Evicting):
            actions[entry.cls.kind] = actions.get(entry.cls.kind, False) or allows_whole_gangs(entry.args)
    return actions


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
