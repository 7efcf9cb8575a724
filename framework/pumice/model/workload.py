"""What a Kueue Workload adds to a job.

    waiting → (claim →) reservation → (eviction →) waiting

A decision enters here at once, and is `recorded` when the API server shows it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from msgspec import Struct, structs

from pumice.model.queue import pair
from pumice.model.reasons import Reason
from pumice.model.resources import EMPTY, FrozenMap, Resources, quantity, total_of
from pumice.model.rules import NodeRules
from pumice.model.task import Task

if TYPE_CHECKING:
    from pumice.model.job import Job
    from pumice.model.quota import QuotaQueue


class TopologyRequest(Struct, frozen=True):
    """How close a pod set's pods are to be. With neither `required` nor `preferred` it is unconstrained."""

    required: str = ""
    preferred: str = ""
    slice_level: str = ""
    slice_size: int = 0
    group: str = ""
    """Pod sets of one group are placed together."""
    name: str = ""
    """The Topology of the assigned flavor."""
    levels: tuple[str, ...] = ()
    """That Topology's node labels, the widest first."""


class PodSet(Struct, frozen=True, cache_hash=True):
    name: str
    count: int
    """Without the pods that are reclaimable."""
    min_count: int
    request: FrozenMap[int]
    """What quota one pod takes."""
    rules: NodeRules
    ours: bool = False
    """Its pods name Pumice as their scheduler."""
    topology: TopologyRequest | None = None


class Allotment(Struct, frozen=True):
    """What one pod set was given."""

    name: str
    count: int
    flavors: FrozenMap[str]
    """By resource."""
    usage: FrozenMap[int]
    """For the whole set, by resource."""


class Reservation:
    """Quota that a Workload holds or has claimed."""

    __slots__ = ("allotments", "queue", "recorded", "serial", "since", "usage")

    def __init__(self, queue: "QuotaQueue", allotments: tuple[Allotment, ...], since: float, serial: int) -> None:
        self.queue = queue
        self.allotments = allotments
        self.since = since
        self.serial = serial
        """Orders the reservations of one instant."""
        self.recorded = False
        self.usage: dict[str, int] = {}
        """By `pair`."""
        for allotment in allotments:
            for resource, flavor in allotment.flavors.items():
                key = pair(flavor, resource)
                self.usage[key] = self.usage.get(key, 0) + allotment.usage.get(resource, 0)

    def allotment(self, pod_set: str) -> Allotment | None:
        return next((allotment for allotment in self.allotments if allotment.name == pod_set), None)


@dataclass(eq=False, slots=True)
class WorkloadEviction:
    """An eviction, from the decision until the Workload has given up its quota."""

    reason: str
    message: str
    since: float
    claimant: "Job | None" = None
    recorded: bool = False
    overdue: bool = False
    """It has taken so long that nobody counts on this quota any more."""
    stalled: bool = False
    """No write is about to put the Workload back in line: one was refused, or the Workload is being deleted."""


class Workload:
    """Plugins read Workloads and never change them."""

    def __init__(self, serial: int) -> None:
        self.serial = serial
        """Orders the Workloads of one instant."""
        self.local_queue = ""
        """The key of its LocalQueue."""
        self.pod_sets: tuple[PodSet, ...] = ()
        self.queued_at = 0.0
        self.owner_kind = ""
        """Empty if it has no owner, and so nothing to stop."""
        self.job_uid = ""
        self.templates: dict[str, dict[str, Any]] = {}
        """The pod template of each pod set."""
        self.requests: dict[str, Resources] = {}
        """What one pod of each pod set requests, before any of it is excluded or transformed."""
        self.live = False
        """It exists, and is neither finished nor deactivated."""
        self.obstacle: Reason | None = None
        """What keeps it out of its queue's line, quota aside."""
        self.pods_ready = False
        self.passed_checks = False
        """Its condition Admitted is True."""

        self.reservation: Reservation | None = None
        self.claim: Reservation | None = None
        self.eviction: WorkloadEviction | None = None
        self.victims: dict[Job, Workload] = {}
        """Those that are leaving for it."""
        self.first_in_line = False
        """It has lost a claim, so it is tried before the rest of its queue."""
        self.identity = serial
        """Shared with the Workloads that it replaces."""
        self.replaceable = False
        self.reversals = 0
        """How often it lost quota that it had won by preempting, with no change of input in between."""
        self.borrow_backoff_until = 0.0
        """Until this time the Workload may not preempt in order to borrow. Set when it has twice lost quota that it
        won by preempting; otherwise unrelated changes would restart the loop."""
        self.paused_until = 0.0
        self.setbacks = 0

    @property
    def leaving(self) -> bool:
        return self.eviction is not None and not self.eviction.overdue

    def overrun(self, job: "Job", tasks: Sequence[Task]) -> Reason | None:
        """Why no quota covers these pods beside those that have nodes. Any pod can name a Workload."""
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
        """What to keep this pod set's pods within; None unless it holds a flavor that has a topology."""
        held = self.reservation or self.claim
        allotment = held.allotment(pod_set) if held else None
        asked = next((each.topology for each in self.pod_sets if each.name == pod_set), None)
        for name in allotment.flavors.values() if allotment else EMPTY:
            flavor = held.queue.flavors.get(name) if held else None
            if flavor and flavor.levels:
                return structs.replace(asked or TopologyRequest(), name=flavor.topology, levels=flavor.levels)
        return None


def _beyond(job: "Job", admitted: int, what: str) -> Reason:
    message = f"Workload {job.name} was admitted for {what}, and no more may run"
    return Reason(message, "BeyondAdmission", numbers={"admitted": admitted})
