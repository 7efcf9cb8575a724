"""What a Kueue Workload adds to a job.

    waiting → (claim →) reservation → (eviction →) waiting

A decision enters here at once, and is `recorded` when the API server shows it.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct, structs

from pumice.model.lost_work import Account
from pumice.model.queue import pair
from pumice.model.reasons import Reason
from pumice.model.resources import EMPTY, FrozenMap, Resources, quantity, total_of
from pumice.model.rules import NodeRules
from pumice.model.task import Task
from pumice.model.topology_assignment import TopologyAssignment

if TYPE_CHECKING:
    from pumice.model.job import Job
    from pumice.model.quota import QuotaQueue


class TopologySlices(NamedTuple):
    """One layer of slices: runs of a pod set's pods, in the order of their ranks, that must each stay together."""

    level: str
    """The node label within one value of which each slice must be."""
    size: int
    """How many pods make a slice."""


class TopologyRequest(Struct, frozen=True):
    """How close a pod set's pods are to be. With neither `required` nor `preferred` it is unconstrained."""

    required: str = ""
    """The node label within one value of which all the pods must be."""
    preferred: str = ""
    """The node label within one value of which the pods should be, if they fit."""
    slice_level: str = ""
    """The node label within one value of which each slice of the pods must be."""
    slice_size: int = 0
    """How many pods make a slice."""
    group: str = ""
    """A name shared by the pod sets that are placed together."""
    name: str = ""
    """The name of the assigned flavor's Topology."""
    levels: tuple[str, ...] = ()
    """That Topology's node labels, the widest first."""
    inner_slices: tuple[TopologySlices, ...] = ()
    """How each slice is cut further, the largest parts first."""

    @property
    def slices(self) -> tuple[TopologySlices, ...]:
        """All layers of slices, the largest first."""
        return (TopologySlices(self.slice_level, self.slice_size), *self.inner_slices) if self.slice_size else ()


class PodSet(Struct, frozen=True, cache_hash=True):
    """The pods of a Workload that come from one template."""

    name: str
    count: int
    """How many pods it needs, not counting those that its job has declared reclaimable."""
    min_count: int
    """The fewest pods that it may be admitted with."""
    request: FrozenMap[int]
    """The quota that one pod takes."""
    rules: NodeRules
    """What its pods ask of a node."""
    ours: bool = False
    """Its pods name Pumice as their scheduler."""
    topology: TopologyRequest | None = None
    """How close its pods are to be; None if it does not ask."""
    kept: "Allotment | None" = None
    """If the Workload is how an elastic job grows: what the job already holds for this set. `count` is then only the
    pods that it adds, and they must get the same flavors."""


class Allotment(Struct, frozen=True, cache_hash=True):
    """The quota that one pod set was given: an entry of a Workload's `podSetAssignments`."""

    name: str
    """The pod set's name."""
    count: int
    """How many of its pods may run."""
    flavors: FrozenMap[str]
    """The name of the flavor that provides each resource."""
    usage: FrozenMap[int]
    """The quota for the whole set, by resource."""


@lru_cache(maxsize=1024)
def _usage_of(allotments: tuple[Allotment, ...]) -> dict[str, int]:
    usage: dict[str, int] = {}
    for allotment in allotments:
        for resource, flavor in allotment.flavors.items():
            key = pair(flavor, resource)
            usage[key] = usage.get(key, 0) + allotment.usage.get(resource, 0)
    return usage


class Reservation:
    """Quota that a Workload holds or has claimed."""

    __slots__ = (
        "allotments",
        "decided",
        "queue",
        "recorded",
        "serial",
        "since",
        "spare_ranks",
        "topology",
        "topology_recorded",
        "usage",
    )

    def __init__(self, queue: "QuotaQueue", allotments: tuple[Allotment, ...], since: float, serial: int) -> None:
        self.queue: QuotaQueue = queue
        """The ClusterQueue that is charged."""
        self.allotments: tuple[Allotment, ...] = allotments
        """What each pod set was given."""
        self.since: float = since
        """When the quota was given."""
        self.serial: int = serial
        """A number that orders the reservations of one instant."""
        self.decided: tuple[float, int] = since, serial
        """For the framework: `since` and `serial` of the claim that it came from, or else its own."""
        self.recorded: bool = False
        """For the framework: the API server shows the reservation."""
        self.topology: Mapping[str, TopologyAssignment] = EMPTY
        """For the framework: the `topologyAssignment` of each pod set that has or awaits one."""
        self.spare_ranks: Mapping[str, set[int]] = EMPTY
        """For the framework: by pod set, the ranks in `topology` that have no pod, and whose places are not held."""
        self.topology_recorded: bool = True
        """For the framework: the API server shows `topology`."""
        self.usage: dict[str, int] = _usage_of(allotments).copy()
        """The quota of all pod sets together, by `pair`."""

    def allotment(self, pod_set: str) -> Allotment | None:
        """What the pod set of this name was given."""
        return next((allotment for allotment in self.allotments if allotment.name == pod_set), None)

    def topology_of(self, pod_sets: Sequence[PodSet], name: str) -> TopologyRequest | None:
        """For the framework: `Workload.topology`, for a Workload with these pod sets that has this quota."""
        allotment = self.allotment(name)
        for flavor in map(self.queue.flavors.get, allotment.flavors.values()) if allotment else ():
            if flavor and flavor.levels:
                asked = next((each.topology for each in pod_sets if each.name == name), None)
                return structs.replace(asked or TopologyRequest(), name=flavor.topology, levels=flavor.levels)
        return None


@dataclass(eq=False, slots=True)
class WorkloadEviction:
    """The eviction of a Workload, from the decision until the Workload has given up its quota."""

    reason: str
    message: str
    since: float
    claimant: "Job | None" = None
    """The job that the quota is freed for, if any."""
    told: Account | None = None
    """For events: `message`, with the work that is lost and why this victim was chosen."""
    recorded: bool = False
    """The Workload's status shows the eviction."""
    overdue: bool = False
    """The eviction has taken so long that nobody counts on this quota any more."""
    stalled: bool = False
    """No write is about to put the Workload back in line: one was refused, or the Workload is being deleted."""

    def mark_recorded(self) -> None:
        self.recorded = True

    def mark_stalled(self) -> None:
        self.stalled = True


class Workload:
    """The Kueue side of a job: what its Workload asks for, and the quota that it has.

    The name, priority and pods are on the `Job`. Plugins read Workloads and never change them.
    """

    def __init__(self, serial: int) -> None:
        self.serial: int = serial
        """A number that orders the Workloads of one instant."""
        self.local_queue: str = ""
        """The "namespace/name" of its LocalQueue."""
        self.pod_sets: tuple[PodSet, ...] = ()
        self.queued_at: float = 0.0
        """The time that decides its place in line: its creation, or its last failure to start."""
        self.owner_kind: str = ""
        """The kind of the object that owns it; empty if it has no owner, and so nothing to stop."""
        self.job_uid: str = ""
        """The UID of the job that it was made for, from the label `kueue.x-k8s.io/job-uid`."""
        self.templates: dict[str, dict[str, Any]] = {}
        """The pod template of each pod set, by name."""
        self.requests: dict[str, Resources] = {}
        """For the framework: what one pod of each pod set requests, before any of it is excluded or transformed."""
        self.live: bool = False
        """The Workload exists, and is neither finished nor deactivated."""
        self.obstacle: Reason | None = None
        """What keeps the Workload from even waiting for quota, such as a stopped queue."""
        self.counts_as_pending: bool = True
        """For the framework: while it has no quota, its queues' status and metrics count it."""
        self.pods_ready: bool = False
        """Its condition PodsReady is True."""
        self.passed_checks: bool = False
        """Its condition Admitted is True."""

        self.reservation: Reservation | None = None
        """The quota that it holds."""
        self.claim: Reservation | None = None
        """For the framework: the quota that is held for the Workload while its victims stop."""
        self.eviction: WorkloadEviction | None = None
        """For the framework: its eviction, until it has given up its quota."""
        self.victims: dict[Job, Workload] = {}
        """The Workloads that are being evicted for this one, by their jobs."""
        self.first_in_line: bool = False
        """For the framework: the Workload has lost a claim, so it is tried before the rest of its queue."""
        self.identity: int = serial
        """For the framework: a number that it shares with the Workloads that it replaces; see `PreemptionHistory`."""
        self.replaceable: bool = False
        """For the framework: it is the Workload of an evicted plain pod, so an equivalent one is expected in its
        place."""
        self.reversals: int = 0
        """For the framework: how often it lost quota that it had won by preempting, with no change of input in
        between."""
        self.borrow_backoff_until: float = 0.0
        """For the framework: until this time the Workload may not preempt in order to borrow. Set when it has twice
        lost quota that it won by preempting; otherwise unrelated changes would restart the loop."""
        self.paused_until: float = 0.0
        """For the framework: the Workload is not tried before this time, because of its setbacks; 0 if it is not
        paused."""
        self.setbacks: int = 0
        """For the framework: how many writes of its admission or claim were refused in a row."""

    @property
    def leaving(self) -> bool:
        """For the framework: the Workload is being evicted, and others may count on its quota."""
        return self.eviction is not None and not self.eviction.overdue

    def overrun(self, job: "Job", tasks: Sequence[Task]) -> Reason | None:
        """For the framework: why no quota covers these pods beside those that have nodes.

        Any pod can name a Workload.
        """
        held = self.reservation
        return (self._too_many_pods(held, job, tasks) or self._too_many_devices(held, job, tasks)) if held else None

    @staticmethod
    def _too_many_pods(held: Reservation, job: "Job", tasks: Sequence[Task]) -> Reason | None:
        admitted = sum(allotment.count for allotment in held.allotments)
        if job.seated + len(tasks) > admitted:
            return _beyond(job, admitted, f"{admitted} pod(s)")
        for role, more in Counter(task.role for task in tasks).items():
            allotment = held.allotment(role)
            # Members include those that have succeeded, so they are only a quick first test.
            if allotment and job.members_by.get(role, 0) + more > allotment.count:
                seated = sum(task.state.stays and task.role == role for task in job.tasks.values())
                if seated + more > allotment.count:
                    return _beyond(job, allotment.count, f"{allotment.count} pod(s) of pod set {role}")
        return None

    def _too_many_devices(self, held: Reservation, job: "Job", tasks: Sequence[Task]) -> Reason | None:
        """Webhooks add sidecars and network cards to honest pods, so only devices that quota accounts for count."""
        for name, wanted in total_of(task.request for task in tasks).items():
            if "/" in name:
                admitted = sum(
                    max(each.usage.get(name, 0), each.count * self.requests.get(each.name, EMPTY).get(name, 0))
                    for each in held.allotments
                )
                accounted = admitted or any(name in group.resources for group in held.queue.policy.groups)
                if accounted and job.allocated.get(name, 0) + wanted > admitted:
                    return _beyond(job, admitted, f"{quantity(name, admitted)} {name}")
        return None

    def topology(self, pod_set: str) -> TopologyRequest | None:
        """What to keep this pod set's pods within; None unless the set was given a flavor that has a topology."""
        held = self.reservation or self.claim
        return held.topology_of(self.pod_sets, pod_set) if held else None


def _beyond(job: "Job", admitted: int, what: str) -> Reason:
    message = f"Workload {job.name} was admitted for {what}, and no more may run"
    return Reason(message, "BeyondAdmission", numbers={"admitted": admitted})
