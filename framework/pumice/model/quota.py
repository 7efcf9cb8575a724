"""Kueue's nodes of the quota tree: ClusterQueues and Cohorts.

A node keeps `kept` of its quota to itself and pools the rest with its parent, and only usage beyond `kept` reaches
the parent. Usage is booked twice, as room on nodes is:

    planned = reservations that stay + claims        what decisions are made with
    present = all reservations, leaving ones too     a Workload is admitted only where it fits both
"""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from msgspec import Struct

from pumice.model.excess import Excess
from pumice.model.pending_workloads import PendingWorkloads
from pumice.model.preemption_history import PreemptionHistory
from pumice.model.queue import Queue, QueueKind, unpair
from pumice.model.resources import CPU, EMPTY, FrozenMap, Resources, quantity
from pumice.model.selectors import Selector, Taint, Toleration
from pumice.model.workload import Workload

if TYPE_CHECKING:
    from pumice.model.job import Job

Book = Literal["planned", "present"]
StopPolicy = Literal["None", "Hold", "HoldAndDrain"]
VictimPolicy = Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority", "Any"]


def describe_pairs(amounts: Resources) -> str:
    """For a message: "2 cpu of flavor spot"."""
    parts = [(*unpair(key), amount) for key, amount in sorted(amounts.items())]
    return ", ".join(f"{quantity(name, amount)} {name} of flavor {flavor}" for flavor, name, amount in parts)


class Flavor(Struct, frozen=True):
    name: str
    labels: FrozenMap[str] = EMPTY
    taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    topology: str = ""
    levels: tuple[str, ...] = ()


class ResourceGroup(Struct, frozen=True):
    resources: tuple[str, ...]
    flavors: tuple[str, ...]


class Policy(Struct, frozen=True):
    """What a ClusterQueue says besides its quota."""

    groups: tuple[ResourceGroup, ...] = ()
    namespaces: Selector | None = None
    """None admits from no namespace."""
    strict: bool = False
    stop: StopPolicy = "None"
    within_queue: VictimPolicy = "Never"
    within_cohort: VictimPolicy = "Never"
    preempts_to_borrow: bool = False
    max_victim_priority: int | None = None
    """The highest priority that it preempts in order to borrow."""
    next_flavor_if_borrowing: bool = False
    next_flavor_if_preempting: bool = True
    prefers_preemption: bool = False
    checks: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Each AdmissionCheck with its flavors; none means all."""
    by_usage: bool = False
    """The LocalQueue that has used least goes first."""
    converges: bool = True
    fits_nodes: bool = False
    gather_after: float | None = None


@dataclass(eq=False, slots=True)
class Tally:
    """What the status of a ClusterQueue or a LocalQueue reports. Amounts are by `pair`."""

    pending: int = 0
    reserving: int = 0
    admitted: int = 0
    reserved: dict[str, int] = field(default_factory=dict)
    used: dict[str, int] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class LocalQueue:
    key: str
    exists: bool = False
    cluster_queue: str = ""
    stop: StopPolicy = "None"
    weight: float = 1
    problem: str = ""
    tally: Tally = field(default_factory=Tally)
    jobs: dict["Job", None] = field(default_factory=dict)
    consumed: dict[str, float] = field(default_factory=dict)
    """Its past usage by resource, decayed."""
    sampled_at: float = 0.0
    usage: float = 0.0
    """`consumed` as one weighted number."""


@dataclass(frozen=True, slots=True)
class Decay:
    """How admission fair sharing remembers usage. It is worked out on demand, so an idle queue needs no sampling."""

    half_life: float
    interval: float
    weights: Mapping[str, float]

    def advance(self, local: LocalQueue, now: float) -> None:
        """Account for the time since the last call, during which its admitted usage has not changed."""
        if now > local.sampled_at:
            part = self._part(now - local.sampled_at)
            local.consumed = {resource: amount * (1 - part) for resource, amount in local.consumed.items()}
            local.sampled_at = now
            self._add(local, local.tally.used, part)

    def surcharge(self, local: LocalQueue, usage: Resources) -> None:
        """An admission counts at once as one interval of use, so that a burst cannot outrun the bookkeeping."""
        self._add(local, usage, self._part(self.interval))

    def _part(self, seconds: float) -> float:
        return 1 - 0.5 ** (seconds / self.half_life) if self.half_life else 0.0

    def _add(self, local: LocalQueue, usage: Resources, part: float) -> None:
        for key, amount in usage.items():
            resource = unpair(key)[1]
            local.consumed[resource] = local.consumed.get(resource, 0) + amount * part
        total = sum(
            self.weights.get(resource, 1) * (amount / 1000 if resource == CPU else amount)
            for resource, amount in local.consumed.items()
        )
        local.usage = total / local.weight if local.weight else math.inf


class Holder(NamedTuple):
    """A Workload that holds quota. Holders sort in Kueue's order of victims."""

    rank: tuple[int, float, int]
    """The lowest priority comes first, then the latest reservation."""
    job: "Job"
    workload: Workload


class QuotaQueue(Queue):
    """Plugins read these and never change them."""

    parent: "QuotaQueue | None"
    children: list["QuotaQueue"]  # type: ignore[assignment]
    path: tuple["QuotaQueue", ...]

    def __init__(self, name: str, kind: QueueKind) -> None:
        super().__init__(name, kind)
        self.borrowing_limit: Resources = EMPTY
        self.lending_limit: Resources = EMPTY
        self.policy = Policy()
        self.flavors: Mapping[str, Flavor] = EMPTY
        """Those that it lists and that exist."""
        self.inactive: tuple[str, str] | None = None
        """Why it admits nothing: a reason in CamelCase, and a message."""
        self.checks_nodes = False
        """It admits only what would fit on the nodes."""
        self.known_covered = False
        """Its status shows that Pumice has run it before, with no inherited excess."""
        self.unreadable = False
        """Its quota or its place in the tree could not be read."""

        self.subtree: dict[str, int] = {}
        """Its own quota, plus what its children pool with it."""
        self.kept: dict[str, int] = {}
        self.height = 0
        self.planned: dict[str, int] = {}
        self.present: dict[str, int] = {}
        self.memo: dict[Hashable, Any] = {}
        """For the policy to fill with whatever depends only on specs. It is emptied when any is edited."""
        self.share = 0.0
        """Its weighted share, as of the last session."""
        self.excess: dict[str, Excess] = {}

        self.pending = PendingWorkloads()
        self.holders: list[Holder] = []
        """In order. Those that are being evicted are not among them."""
        self.claimants: dict[Job, Workload] = {}
        self.overdue: dict[Job, Workload] = {}
        self.tally = Tally()
        self.history = PreemptionHistory()
        """Of a root: replaced whenever the tree's input changes."""

    @property
    def root(self) -> "QuotaQueue":
        return self.path[-1]

    def walk(self) -> Iterator["QuotaQueue"]:
        return super().walk()  # type: ignore[return-value]

    def charge(self, amounts: Resources, sign: int, book: Book = "planned") -> None:
        """Add usage here, and what exceeds `kept` at each ancestor."""
        for key, amount in amounts.items():
            change = amount * sign
            for node in self.path:
                usage = node.planned if book == "planned" else node.present
                before = usage.get(key, 0)
                usage[key] = after = before + change
                if kept := node.kept.get(key):
                    change = max(after, kept) - max(before, kept)
                    if not change:
                        break

    def pool(self) -> None:
        """Work out the quota and the usage of a node whose children are done."""
        self.subtree = dict(self.deserved)
        self.height = max((child.height + 1 for child in self.children), default=0)
        self.memo = {}
        if self.kind == "Cohort":
            self.planned, self.present, self.allocated = {}, {}, {}
        for child in self.children:
            for total, part, kept in (
                (self.subtree, child.subtree, child.kept),
                (self.planned, child.planned, child.kept),
                (self.present, child.present, child.kept),
                (self.allocated, child.allocated, EMPTY),
            ):
                for key, amount in part.items():
                    total[key] = total.get(key, 0) + max(0, amount - kept.get(key, 0))
        self.kept = {key: max(0, self.subtree[key] - limit) for key, limit in self.lending_limit.items()}
