"""The values that pass between the framework and hooks."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

from pumice.model.job import Job
from pumice.model.node import BoolArray
from pumice.model.queue import Queue
from pumice.model.resources import Resources, add
from pumice.model.transaction import Transaction
from pumice.model.victim import Victim

SortKey = float | str | tuple[float | str, ...]
"""The answer of a hook that orders things. Lower sorts first. One hook's keys must all compare with each other."""

EvictingAction = Literal["preempt", "reclaim"]


class Permit(Enum):
    """A yes that settles a vote for the later tiers."""

    PERMIT = "permit"
    """The only value."""


PERMIT: Permit = Permit.PERMIT
"""What `job_enqueueable` and `job_pipelined` return to say yes for the later tiers too."""


@dataclass(frozen=True, slots=True, eq=False)
class RuledOut:
    """The nodes that a filter refuses, and why."""

    where: BoolArray
    """True for each node that is refused."""
    why: str
    """The cause, worded to follow a count, as in "3 untolerated taint"."""
    lasting: bool = False
    """No eviction could change it. The framework works this out for hooks that do not take `session`."""
    local: bool = False
    """Each node was judged by itself and its own pods alone, so the order of a gang's pods makes no difference."""


@dataclass(frozen=True, slots=True, eq=False)
class Domain:
    """A set of nodes that some of a job's tasks are to stay within, such as a rack."""

    name: str
    nodes: BoolArray
    """True for each node of the domain, over all rows."""


class Bid:
    """A job's attempt to start by evicting. Victims chosen so far are already out of all totals."""

    __slots__ = (
        "_allocated_before",
        "_minimum",
        "_wanted",
        "action",
        "is_exact",
        "job",
        "short",
        "victim_queues",
        "victims",
    )

    def __init__(
        self,
        action: EvictingAction,
        job: Job,
        request: Resources,
        transaction: Transaction | None = None,
        short: frozenset[str] = frozenset(),
        for_minimum: bool = False,
    ) -> None:
        self.action: Literal["preempt", "reclaim"] = action
        """"preempt" within the claimant's queue, "reclaim" from other queues, whichever action makes the bid."""
        self.job: Job = job
        """The claimant. For evictions that serve no job, it is a made-up one whose `name` is empty."""
        self.victims: list[Victim] = transaction.victims if transaction else []
        """Those that have been chosen so far."""
        self.victim_queues: dict[Queue, int] = transaction.victim_queues if transaction else {}
        """How many of `victims` each queue has."""
        self.short: frozenset[str] = short
        """The resources that the claimant lacks, on its nodes or under a limit, unless victims go.

        `reclaim` makes one bid for each set that this could be. It is empty in other actions, and if only a filter is
        in the way."""
        self.is_exact: bool = False
        """Whether `request` includes each `Device.charge`. Those are known only once the pods have been placed."""
        self._wanted = dict(request)
        self._minimum = request if for_minimum else None
        self._allocated_before = dict(job.allocated)

    @property
    def request(self) -> Resources:
        """What the claimant wants on top of `job.allocated`; it names every resource of the bid, if only with 0."""
        before, allocated = self._allocated_before, self.job.allocated
        return {name: n + before.get(name, 0) - allocated.get(name, 0) for name, n in self._wanted.items() if n}

    @property
    def for_minimum(self) -> bool:
        """Whether the bid is only for pods that the claimant's minimum lacks."""
        minimum = self._minimum
        return minimum is not None and all(amount <= minimum.get(name, 0) for name, amount in self._wanted.items())

    def __copy__(self) -> "Bid":
        """Several times faster than what `copy` does by itself."""
        twin = object.__new__(Bid)
        for name in Bid.__slots__:
            setattr(twin, name, getattr(self, name))
        return twin

    def want(self, request: Resources, times: int = 1) -> None:
        """For the framework: add to what the claimant wants, or with -1 take it off again."""
        add(self._wanted, request, times)
