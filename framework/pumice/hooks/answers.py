"""The values that pass between the framework and hooks."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

from pumice.model.job import Job
from pumice.model.node import BoolArray
from pumice.model.queue import Queue
from pumice.model.resources import Resources, add
from pumice.model.victim import Victim as Victim

SortKey = float | str | tuple[float | str, ...]
"""Lower sorts first. One hook's keys must all compare with each other."""


class Permit(Enum):
    """A yes that settles a vote for the later tiers."""

    PERMIT = "permit"


PERMIT = Permit.PERMIT


@dataclass(frozen=True, slots=True, eq=False)
class RuledOut:
    """The nodes that a filter refuses, and why."""

    where: BoolArray
    why: str
    """It follows a count, as in "3 nodes: untolerated taint"."""
    lasting: bool = False
    """No eviction could change it. The framework works this out for hooks that do not take `session`."""
    local: bool = False
    """Each node was judged by itself and its own pods alone, so the order of a gang's pods makes no difference."""


@dataclass(frozen=True, slots=True, eq=False)
class Domain:
    """A set of nodes that some of a job's tasks are to stay within."""

    name: str
    nodes: BoolArray


class Bid:
    """A job's attempt to start by evicting. Victims chosen so far are already out of all totals."""

    __slots__ = ("_base", "_wanted", "action", "job", "victim_queues", "victims")

    def __init__(self, action: Literal["preempt", "reclaim"], job: Job, request: Resources) -> None:
        self.action = action
        self.job = job
        self.victims: list[Victim] = []
        self.victim_queues: dict[Queue, int] = {}
        """How many of `victims` each queue has."""
        self._wanted = dict(request)
        self._base = dict(job.allocated)

    @property
    def request(self) -> Resources:
        """What the claimant wants on top of `job.allocated`; it names every resource of the bid, if only with 0."""
        base, allocated = self._base, self.job.allocated
        return {name: n + base.get(name, 0) - allocated.get(name, 0) for name, n in self._wanted.items() if n}

    def _extend(self, request: Resources, times: int = 1) -> None:
        add(self._wanted, request, times)
