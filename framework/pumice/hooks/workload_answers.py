"""The values that pass through the hooks that admit Kueue's Workloads."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pumice.model.job import Job
from pumice.model.local_queue import LocalQueue
from pumice.model.quota import QuotaQueue
from pumice.model.reasons import Reason
from pumice.model.resources import Resources
from pumice.model.workload import Allotment, PodSet, Workload

Cursor = tuple[tuple[tuple[str, int], int], ...]
"""For a pod set and the index of a resource group, the flavor at which the next attempt begins."""


@dataclass(frozen=True, slots=True)
class Rules:
    """The part of Kueue's configuration that policy depends on."""

    local_queue: Callable[[str], LocalQueue]
    """Looks a LocalQueue up by its key."""
    strategies: tuple[str, ...] = ()
    """Fair sharing's preemption strategies; none if it is off."""
    ignore_undeclared: bool = False
    """Resources that a ClusterQueue does not list need no quota."""
    priority_among_heads: bool = True
    """Kueue's feature gate PrioritySortingWithinCohort."""
    reclaim_within_nominal: bool = True
    """Kueue's feature gate FairSharingPreemptWithinNominal."""
    non_borrowers_first: bool = True
    """Kueue's feature gate FairSharingPrioritizeNonBorrowing."""


class Candidate(NamedTuple):
    """A Workload that policy offers as a victim."""

    job: Job
    workload: Workload
    queue: QuotaQueue
    """The ClusterQueue in which it holds quota."""
    usage: Resources
    """The quota that it holds, by `pair`."""
    reason: str
    """The reason for its condition Preempted, should it go."""


@dataclass(slots=True, eq=False)
class Demand:
    """Quota that a waiting Workload wants."""

    job: Job
    workload: Workload
    queue: QuotaQueue
    """Its ClusterQueue."""
    usage: Resources
    """The quota that it wants, by `pair`."""
    contested: tuple[str, ...]
    """The pairs that only evictions can provide."""
    in_the_way: Container[Job] = field(default=(), kw_only=True)
    """The Workloads on nodes that it could use, if it needs room there. They need hold no contested pair to go."""
    only: Mapping[Job, int] | None = field(default=None, kw_only=True)
    """If set, the only Workloads to offer as victims, each with its place in the order."""


@dataclass(slots=True, eq=False)
class Proposal(Demand):
    """Flavors for every pod set of a waiting Workload, or the reason why there are none."""

    allotments: tuple[Allotment, ...] = ()
    """What each pod set would get; none if no flavors could ever do."""
    height: int = 0
    """How far up the tree it borrows; 0 if it stays within its nominal quota."""
    reason: Reason | None = None
    """Why it does not fit as things are."""
    cursor: Cursor = ()
    """Where the next attempt goes on, if this one fails and flavors are left."""
    victims: Sequence[Candidate] = ()
    """Whom it would preempt. The framework fills this in."""


class Run(NamedTuple):
    """One try at making room for a Workload."""

    candidates: Iterable[Candidate]
    """Whom to take, in order. It is read lazily, with the earlier ones out of `planned` unless they were vetoed."""
    fits: Callable[[], bool]
    """Whether enough has been taken."""


@dataclass(slots=True, eq=False)
class Attempt:
    """The question that `assign_flavors` answers: which flavors does this Workload get?"""

    job: Job
    workload: Workload
    queue: QuotaQueue
    """Its ClusterQueue."""
    pod_sets: tuple[PodSet, ...]
    """Its pod sets, with the counts to try."""
    cursor: Cursor
    """The `cursor` of its last proposal."""
    what_if: Callable[[Demand, Callable[[], int]], tuple[Sequence[Candidate], int]]
    """Searches for victims, and takes the given measure while they are gone. It changes nothing."""
    excluded: frozenset[tuple[str, str]] = frozenset()
    """Names of a pod set and of a flavor that it is not to get, because the Workload could not start on that."""
