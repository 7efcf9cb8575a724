"""The hooks that admit Kueue Workloads, and the values that pass through them. The first answer to each wins."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

import pluggy

from pumice.model.job import Job
from pumice.model.quota import Book, LocalQueue, QuotaQueue
from pumice.model.reasons import Reason
from pumice.model.resources import Resources
from pumice.model.workload import Allotment, PodSet, Workload

if TYPE_CHECKING:
    from pumice.session.session import Session

hookspec = pluggy.HookspecMarker("pumice")

Cursor = tuple[tuple[tuple[str, int], int], ...]
"""For a pod set and the index of a resource group, the flavor at which the next attempt begins."""


@dataclass(frozen=True, slots=True)
class Rules:
    """The part of Kueue's configuration that policy depends on."""

    local_queue: Callable[[str], LocalQueue]
    strategies: tuple[str, ...] = ()
    """Fair sharing's preemption strategies; none if it is off."""
    ignore_undeclared: bool = False
    priority_among_heads: bool = True
    reclaim_within_nominal: bool = True
    non_borrowers_first: bool = True


class Candidate(NamedTuple):
    job: Job
    workload: Workload
    queue: QuotaQueue
    usage: Resources
    reason: str
    """That of its condition Preempted."""


@dataclass(slots=True, eq=False)
class Demand:
    """Quota that a waiting Workload wants. Amounts are by `pair`."""

    job: Job
    workload: Workload
    queue: QuotaQueue
    usage: Resources
    contested: tuple[str, ...]
    """The pairs that only evictions can provide."""


@dataclass(slots=True, eq=False)
class Proposal(Demand):
    """Flavors for every pod set, or the reason why there are none."""

    allotments: tuple[Allotment, ...] = ()
    height: int = 0
    """How far up the tree it borrows."""
    reason: Reason | None = None
    """Why it does not fit as things are."""
    cursor: Cursor = ()
    victims: Sequence[Candidate] = ()
    """Filled in by the framework."""


class Run(NamedTuple):
    """One try at making room. `candidates` is read lazily, with the earlier ones out of `planned` unless vetoed."""

    candidates: Iterable[Candidate]
    fits: Callable[[], bool]


@dataclass(slots=True, eq=False)
class Attempt:
    job: Job
    workload: Workload
    queue: QuotaQueue
    pod_sets: tuple[PodSet, ...]
    """With the counts to try."""
    cursor: Cursor
    what_if: Callable[[Demand, Callable[[], int]], tuple[Sequence[Candidate], int]]
    """Searches for victims, and takes the given measure while they are gone. It changes nothing."""


class Workloads(Protocol):
    """How Kueue Workloads get quota. `capacity` implements all of these."""

    @hookspec
    def assign_flavors(self, session: "Session", attempt: Attempt, rules: Rules) -> Proposal | None:
        """Called for the first Workload in a ClusterQueue's line: which flavors does it get? The first answer wins."""

    @hookspec
    def order_proposals(
        self, session: "Session", proposals: Sequence[Proposal], rules: Rules
    ) -> Iterator[Proposal] | None:
        """Called with a proposal for each ClusterQueue of one tree: in which order are they served?

        The iterator is read lazily, with the earlier ones charged. The first answer wins.
        """

    @hookspec
    def quota_fits(self, session: "Session", queue: QuotaQueue, usage: Resources, book: Book) -> bool | None:
        """Called before quota is reserved or claimed: is this much available? The first answer wins."""

    @hookspec
    def quota_to_hold(self, session: "Session", proposal: Proposal) -> Resources | None:
        """Called for a proposal that found no victims: what to keep from those after it. The first answer wins."""

    @hookspec
    def victim_runs(self, session: "Session", demand: Demand, rules: Rules) -> Iterable[Run] | None:
        """Called when a Workload needs evictions: whom it may take, in order. The first run that fits is used.

        This is a Workload's only grant; vetoes still hold. The first answer wins.
        """

    @hookspec
    def fair_share(self, session: "Session", queue: QuotaQueue) -> float | None:
        """Called after a tree changed, for the status of each node in it. The first answer wins."""

    @hookspec
    def uncovered_usage(self, session: "Session", queue: QuotaQueue) -> Resources | None:
        """Called after a tree was edited: what this node uses beyond all that it may. The first answer wins."""

    @hookspec
    def surplus_workloads(
        self, session: "Session", queue: QuotaQueue, pairs: Sequence[str]
    ) -> Iterable[Candidate] | None:
        """Called when these pairs have been uncovered here for the grace period: who may go, in order.

        It is read lazily, as a Run is. The first answer wins.
        """
