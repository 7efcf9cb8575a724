"""Kueue's nodes of the quota tree: ClusterQueues and Cohorts.

A node keeps `kept` of its quota to itself and pools the rest with its parent, and only usage beyond `kept` reaches
the parent. Usage is counted in two totals, as room on nodes is:

    planned = reservations that stay + claims        what decisions are made with
    present = all reservations, leaving ones too     a Workload is admitted only where it fits both
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from msgspec import Struct

from pumice.model.excess import Excess
from pumice.model.pending_workloads import PendingWorkloads
from pumice.model.preemption_history import PreemptionHistory
from pumice.model.queue import Queue, QueueKind, unpair
from pumice.model.resources import EMPTY, FrozenMap, Resources, quantity
from pumice.model.selectors import Selector, Taint, Toleration
from pumice.model.workload import Allotment, Workload

if TYPE_CHECKING:
    from pumice.model.job import Job

Book = Literal["planned", "present"]
"""Which of a queue's two usage totals is meant: `QuotaQueue.planned` or `QuotaQueue.present`."""
StopPolicy = Literal["None", "Hold", "HoldAndDrain"]
VictimPolicy = Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority", "Any"]


def describe_pairs(amounts: Resources) -> str:
    """For a message: "2 cpu of flavor spot"."""
    parts = [(*unpair(key), amount) for key, amount in sorted(amounts.items())]
    return ", ".join(f"{quantity(name, amount)} {name} of flavor {flavor}" for flavor, name, amount in parts)


class Flavor(Struct, frozen=True):
    """A Kueue ResourceFlavor: a kind of node that has quota of its own."""

    name: str
    labels: FrozenMap[str] = EMPTY
    """The labels that its nodes have."""
    taints: tuple[Taint, ...] = ()
    """The taints of its nodes, which a pod set must tolerate to get the flavor."""
    tolerations: tuple[Toleration, ...] = ()
    """What is added to the pods that get the flavor."""
    topology: str = ""
    """The name of its Topology; empty if it has none."""
    levels: tuple[str, ...] = ()
    """The node labels of that Topology, the widest first."""


class ResourceGroup(Struct, frozen=True):
    """Resources that a pod set gets from one flavor, and the flavors that may provide them."""

    resources: tuple[str, ...]
    flavors: tuple[str, ...]
    """Flavor names, in the order in which they are tried."""


class Policy(Struct, frozen=True):
    """What a ClusterQueue's spec says besides its quota."""

    groups: tuple[ResourceGroup, ...] = ()
    """Its `resourceGroups`, without the amounts."""
    namespaces: Selector | None = None
    """Its `namespaceSelector`. None admits from no namespace."""
    strict: bool = False
    """Its `queueingStrategy` is StrictFIFO, so no Workload passes one that does not fit."""
    stop: StopPolicy = "None"
    """Its `stopPolicy`."""
    within_queue: VictimPolicy = "Never"
    """Whom a Workload may preempt in the same queue: `preemption.withinClusterQueue`."""
    within_cohort: VictimPolicy = "Never"
    """Whom a Workload may preempt in other queues: `preemption.reclaimWithinCohort`."""
    preempts_to_borrow: bool = False
    """A Workload may preempt although it then borrows: `preemption.borrowWithinCohort`."""
    max_victim_priority: int | None = None
    """The highest priority that a Workload may preempt in order to borrow; None for no limit."""
    next_flavor_if_borrowing: bool = False
    """`flavorFungibility.whenCanBorrow` is TryNextFlavor."""
    next_flavor_if_preempting: bool = True
    """`flavorFungibility.whenCanPreempt` is TryNextFlavor."""
    prefers_preemption: bool = False
    """`flavorFungibility.preference` is PreemptionOverBorrowing."""
    checks: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """The name of each AdmissionCheck, with the flavors that it applies to; no flavors means all."""
    by_usage: bool = False
    """The LocalQueue that has used least goes first: admission fair sharing."""
    converges: bool = True
    """Work is evicted when quota no longer covers it: the annotation `pumice.dev/converge`."""
    fits_nodes: bool = False
    """A Workload is admitted only if its pods would fit on the nodes: the annotation `pumice.dev/fit-nodes`."""
    gather_after: float | None = None
    """After how many seconds quota is reserved for a Workload that others pass: `pumice.dev/gather-after`."""


class QuotaSpec(Struct, frozen=True):
    """What the spec of a ClusterQueue or a Cohort says. Amounts are by `pair`."""

    parent: str
    weight: float
    nominal: dict[str, int]
    borrowing_limit: dict[str, int]
    lending_limit: dict[str, int]
    policy: Policy = Policy()
    unserved: str = ""
    """A field of the spec that Pumice does not serve, if there is one."""


class Fault(NamedTuple):
    """Something that keeps a ClusterQueue from admitting Workloads."""

    reason: str
    """A name in CamelCase, for the queue's condition Active."""
    message: str


@dataclass(eq=False, slots=True)
class Tally:
    """The counts and amounts that the status of a ClusterQueue or a LocalQueue reports. Amounts are by `pair`."""

    pending: int = 0
    """How many Workloads wait for quota."""
    reserving: int = 0
    """How many Workloads hold quota."""
    admitted: int = 0
    """How many of those have also passed their admission checks."""
    reserved: dict[str, int] = field(default_factory=dict)
    """The quota of the reserving Workloads."""
    used: dict[str, int] = field(default_factory=dict)
    """The quota of the admitted Workloads."""


class Holder(NamedTuple):
    """A Workload that holds quota. Holders sort in Kueue's order of victims."""

    rank: tuple[int, float, int]
    """The sort key. The lowest priority comes first, then the latest reservation."""
    job: "Job"
    """The Workload's job."""
    workload: Workload


class QuotaQueue(Queue):
    """A Kueue ClusterQueue or Cohort. Amounts are keyed by `pair`. Plugins read these and never change them."""

    parent: "QuotaQueue | None"
    """The Cohort above it; None for a root."""
    children: list["QuotaQueue"]  # type: ignore[assignment]
    """The Cohorts and ClusterQueues directly below it, by name."""
    path: tuple["QuotaQueue", ...]
    """The queue itself, then each Cohort above it up to the root."""

    def __init__(self, name: str, kind: QueueKind) -> None:
        super().__init__(name, kind)
        self.borrowing_limit: Resources = EMPTY
        """The most that it may use beyond its own quota. An amount that is not named has no limit."""
        self.lending_limit: Resources = EMPTY
        """The most of its quota that others may borrow. An amount that is not named has no limit."""
        self.policy: Policy = Policy()
        """What a ClusterQueue's spec says besides its quota."""
        self.flavors: Mapping[str, Flavor] = EMPTY
        """The flavors that its spec lists and that exist, by name."""
        self.inactive: Fault | None = None
        """Why the queue admits nothing: a `reason` in CamelCase, and a `message`. None if it is active."""
        self.checks_nodes: bool = False
        """For the framework: the queue admits only what would fit on the nodes."""
        self.has_topology: bool = False
        """For the framework: one of its flavors has a topology."""
        self.provisioned_flavors: frozenset[str] = frozenset()
        """For the framework: the flavors for which an admission check asks an autoscaler for nodes."""
        self.known_covered: bool = False
        """For the framework: its status shows that Pumice has run the queue before, with no inherited excess."""
        self.unreadable: bool = False
        """For the framework: its quota or its place in the tree could not be read."""

        self.subtree: dict[str, int] = {}
        """Its own quota, plus what its children lend to it."""
        self.kept: dict[str, int] = {}
        """The part of `subtree` that a lending limit keeps from the rest of the tree."""
        self.height: int = 0
        """How many levels of queues are below it; 0 for a ClusterQueue."""
        self.planned: dict[str, int] = {}
        """The usage that decisions are made with: reservations that stay, plus claims.

        A Cohort counts only what its children use beyond their `kept`.
        """
        self.present: dict[str, int] = {}
        """The usage at this moment: all reservations, also those of Workloads that are being evicted."""
        self.tree: list[QuotaQueue] = [self]
        """For the framework: every queue below its root and the root itself, parents first."""
        self.memo: dict[Hashable, Any] = {}
        """A cache for plugins, for whatever depends only on the specs of queues. It is emptied when any is edited."""
        self.share: float = 0.0
        """Its weighted share under fair sharing, as of the last cycle."""
        self.excess: dict[str, Excess] = {}
        """For the framework: the usage that quota no longer covers, by `pair`."""

        self.pending: PendingWorkloads = PendingWorkloads()
        """For the framework: the Workloads that wait for its quota, in order."""
        self.holders: list[Holder] = []
        """The Workloads that hold its quota, in Kueue's order of victims. Those that are being evicted are left out."""
        self.claimants: dict[Job, Workload] = {}
        """For the framework: the Workloads that have claimed its quota and wait for their victims to stop."""
        self.overdue: dict[Job, Workload] = {}
        """For the framework: the evicted Workloads that have held on to its quota for longer than `evictionTimeout`."""
        self.tally: Tally = Tally()
        """How many of its Workloads are `pending`, `reserving` and `admitted`, and the quota `reserved` and `used`."""
        self.history: PreemptionHistory = PreemptionHistory()
        """For the framework: who has preempted whom in the tree. Only a root's is used."""

    @property
    def root(self) -> "QuotaQueue":
        """The top of its tree, which is the queue itself if it has no Cohort."""
        return self.path[-1]

    def walk(self) -> Iterator["QuotaQueue"]:
        """The queue itself and every queue below it, parents first."""
        return super().walk()  # type: ignore[return-value]

    def set_metadata(
        self, labels: Mapping[str, str], annotations: Mapping[str, str], created: float, *, deleting: bool
    ) -> None:
        """For the framework: the queue's object exists, with this metadata."""
        self.exists, self.open = True, not deleting
        self.labels, self.annotations, self.created = labels, annotations, created

    def set_quota(self, spec: QuotaSpec) -> None:
        """For the framework: take a valid spec. `Ledger.relink` then brings the tree and its totals up to date."""
        self.parent_name, self.weight, self.policy = spec.parent, spec.weight, spec.policy
        self.deserved, self.borrowing_limit, self.lending_limit = spec.nominal, spec.borrowing_limit, spec.lending_limit

    def set_parent_name(self, name: str) -> None:
        """For the framework: name the Cohort of a queue whose spec cannot be read otherwise."""
        self.parent_name = name

    def mark_deleted(self) -> None:
        """For the framework: the queue's object is gone, and with it the quota."""
        self.exists, self.open = False, True
        self.set_quota(QuotaSpec("", 1, {}, {}, {}))

    def set_known_covered(self, covered: bool) -> None:
        """For the framework: see `known_covered`."""
        self.known_covered = covered

    def set_flavors(self, flavors: Mapping[str, Flavor]) -> None:
        """For the framework: take those of the queue's flavors that exist."""
        self.flavors = flavors
        self.has_topology = any(flavor.topology for flavor in flavors.values())
        self.checks_nodes = self.policy.fits_nodes or self.has_topology

    def set_provisioned_flavors(self, names: Iterable[str]) -> None:
        """For the framework: see `provisioned_flavors`."""
        self.provisioned_flavors = frozenset(names)

    def provisions(self, allotments: Iterable[Allotment]) -> bool:
        """For the framework: whether the nodes for this quota are asked of an autoscaler once it is reserved."""
        return any(name in self.provisioned_flavors for each in allotments for name in each.flavors.values())

    def set_faults(self, faults: Sequence[Fault], *, unreadable: bool) -> None:
        """For the framework: say what is wrong with the queue, its Cohorts, and the objects that it refers to."""
        self.unreadable = unreadable
        self.problem = "; ".join(fault.message for fault in faults)
        if self.policy.stop != "None":
            faults = [Fault("Stopped", "is stopped"), *faults]
        if not self.open:
            faults = [Fault("Terminating", "is terminating"), *faults]
        self.inactive = Fault(faults[0].reason, ", ".join(fault.message for fault in faults)) if faults else None

    def note_convergence(self, key: str) -> None:
        """For the framework: all that may be evicted for an excess has been, so what is left of it is stuck."""
        excess = self.excess[key]
        self.excess[key] = replace(excess, stuck=excess.amount > excess.inherited)

    def suspend_convergence(self, key: str) -> None:
        """For the framework: an excess cannot be trusted now. Its grace period starts anew at the next measurement."""
        self.excess[key] = replace(self.excess[key], since=math.inf, stuck=True)

    def charge(self, amounts: Resources, sign: int, book: Book = "planned") -> None:
        """For the framework: add usage here, and what exceeds `kept` at each ancestor. A `sign` of -1 takes it off."""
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
        """For the framework: work out the quota and the usage of a queue from those of its children."""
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
