"""One node of the quota tree: a Volcano Queue, or a Kueue Cohort or ClusterQueue."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

from pumice.model.resources import EMPTY, Resources, add

if TYPE_CHECKING:
    from pumice.model.job import Job

ROOT = "root"
QueueKind = Literal["Queue", "ClusterQueue", "Cohort"]


def pair(flavor: str, resource: str) -> str:
    """The key for a resource of a flavor in a queue's amounts, such as "spot:cpu".

    Volcano's queues have one flavor without a name, so their keys are plain resource names.
    """
    return f"{flavor}:{resource}" if flavor else resource


def unpair(key: str) -> tuple[str, str]:
    """The flavor and the resource of a key that `pair` made."""
    flavor, _, resource = key.rpartition(":")
    return flavor, resource


def by_resource(usage: Resources) -> Resources:
    """Amounts by `pair`, summed over the flavors."""
    amounts: dict[str, int] = {}
    for key, amount in usage.items():
        _, resource = unpair(key)
        amounts[resource] = amounts.get(resource, 0) + amount
    return amounts


class QueueSpec(Struct, frozen=True):
    """What a Volcano Queue object says. The fields are those of `Queue`."""

    exists: bool
    problem: str
    open: bool
    created: float
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    affinity: dict[str, Any] | None
    parent_name: str
    weight: float
    priority: int
    reclaimable: bool
    deserved: Resources
    guarantee: Resources
    capability: Resources


class Queue:
    """One node of a quota tree: a Volcano Queue, or a Kueue Cohort or ClusterQueue.

    Amounts are keyed by `pair`, which for a Volcano Queue is the resource's name. Plugins read queues and never change
    them.
    """

    def __init__(self, name: str, kind: QueueKind = "Queue") -> None:
        self.name: str = name
        self.kind: QueueKind = kind
        """"Queue", "ClusterQueue" or "Cohort"."""
        self.exists: bool = False
        """False while the queue is only named by a job or by another queue."""
        self.problem: str = ""
        """What is wrong with the queue, if anything. Such a queue starts nothing and loses nothing."""
        self.misplaced: str = ""
        """What is wrong with its ancestors, if anything. The queue then hangs directly below the root."""
        self.open: bool = True
        """False once the queue is closed or being deleted."""
        self.affinity: dict[str, Any] | None = None
        """A Volcano Queue's `spec.affinity`."""
        self.created: float = 0.0
        """When it was created."""
        self.labels: Mapping[str, str] = EMPTY
        self.annotations: Mapping[str, str] = EMPTY
        self.parent_name: str = ""
        """The parent that its spec names."""
        self.parent: Queue | None = None
        """The queue above it; None for a root."""
        self.children: list[Queue] = []
        """The queues directly below it, by name."""
        self.path: tuple[Queue, ...] = (self,)
        """The queue itself, then each ancestor up to the root."""

        self.weight: float = 1
        """Its weight when spare resources are shared out."""
        self.priority: int = 0
        """A Volcano Queue's `spec.priority`."""
        self.reclaimable: bool = True
        """Other queues may take back what this one uses beyond its share."""
        self.deserved: Resources = EMPTY
        """Its share as written: Volcano's `deserved`, Kueue's `nominalQuota`."""
        self.share_limit: Resources = EMPTY
        """The most that counts as its share for now, by the hook `share_limits`. Setting it moves `queue_edits`."""
        self.guarantee: Resources = EMPTY
        """What is kept for it even while it does not use it: Volcano's `guarantee.resource`."""
        self.capability: Resources = EMPTY
        """The most that it may use: Volcano's `capability`. A resource that is not named has no limit."""

        self.allocated: dict[str, int] = {}
        """What the jobs in and below the queue hold or have claimed."""
        self.claimed: dict[str, int] = {}
        """The part of `allocated` whose pods still wait for their room."""
        self.requested: dict[str, int] = {}
        """`allocated`, plus what the pending pods of those jobs ask for."""
        self.shielded: dict[str, int] = {}
        """The part of `allocated` whose pods may not be evicted, as they are marked `volcano.sh/preemptable`."""
        self.held: dict[str, int] = {}
        """Quota that is reserved for waiting gangs in or below the queue, against the job whose turn it is."""
        self.jobs: dict[int, dict[Job, None]] = {}
        """The jobs directly in the queue, as an ordered set for each priority."""

    def spec(self) -> QueueSpec:
        """For the framework: what the Queue object said when it was last read."""
        return QueueSpec(*(getattr(self, field) for field in QueueSpec.__struct_fields__))

    def set_spec(self, spec: QueueSpec) -> None:
        """For the framework: take an edit of the Queue object. `Cluster.relink` then puts it under its new parent."""
        for field in QueueSpec.__struct_fields__:
            setattr(self, field, getattr(spec, field))

    def own(self, total: Literal["allocated", "claimed", "requested", "shielded", "held"]) -> Resources:
        """One of the queue's totals, without the part of the queues below it."""
        amounts: dict[str, int] = getattr(self, total)
        if self.children:
            amounts = dict(amounts)
            for child in self.children:
                add(amounts, getattr(child, total), -1)
            # A parent may hold less for a gang than its child does, if other pods give its quota back in time.
            amounts = {name: max(amount, 0) for name, amount in amounts.items()}
        return amounts

    def all_jobs(self) -> Iterator["Job"]:
        """The jobs directly in the queue, of every priority."""
        for jobs in self.jobs.values():
            yield from jobs

    def has(self, job: "Job") -> bool:
        """For the framework: whether the job is directly in the queue."""
        return job in self.jobs.get(job.priority, ())

    def walk(self) -> Iterator["Queue"]:
        """The queue itself and every queue below it, parents first."""
        stack = [self]
        while stack:
            queue = stack.pop()
            yield queue
            stack.extend(reversed(queue.children))

    def path_below(self, other: "Queue") -> tuple["Queue", ...]:
        """The queue's `path` up to, but without, the lowest ancestor that it shares with `other`."""
        for depth, queue in enumerate(self.path):
            if queue in other.path:
                return self.path[:depth]
        return self.path

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"
