"""`reclaim` and `preempt`: the same search, over other queues' loans or over one queue's own jobs."""

from typing import ClassVar

from msgspec import field

from pumice.eviction.bidding import Bidding
from pumice.hooks.answers import EvictingAction
from pumice.hooks.conf import Arguments, BuiltIn, Conf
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
    only_gives_turns = True

    class Args(Arguments):
        ignored: ClassVar[tuple[str, ...]] = _VOLCANOS_TUNING
        allow_whole_bundle: bool = field(name="allowWholeBundle", default=True)
        """Whether a gang may lose its minimum, and so all of its pods."""

    def __init__(self, args: Arguments, turns: Turns, bidding: Bidding) -> None:
        self._whole_gangs = allows_whole_gangs(args)
        self._turns = turns
        self._bidding = bidding

    def run(self, session: Session) -> None:
        turns, bidding, kind = self._turns, self._bidding, self.kind
        for job in turns.waiting(lambda job: job.admitted and (kind == "preempt" or not job.workload), evicts=True):
            if loss := bidding.lack_of_candidates(job, kind, whole_gangs=self._whole_gangs):
                turns.refuse_eviction(job, *loss)
            elif turns.invalidity(job):
                turns.refuse_eviction(job, None, ())
            elif loss := bidding.evict_for(job, kind, whole_gangs=self._whole_gangs):
                turns.refuse_eviction(job, *loss)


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


class GangPreempt(Evicting):
    """`preempt`, with `allowWholeBundle` on by default."""

    kind = "preempt"


class Preempt(GangPreempt):
    """Make room for a job at the cost of other jobs in its queue, and for a Workload's pods at that of lower pods."""

    class Args(Evicting.Args):
        allow_whole_bundle: bool = field(name="allowWholeBundle", default=False)
        """Whether a gang may lose its minimum, and so all of its pods."""
