"""One node of the quota tree: a Volcano Queue, or a Kueue Cohort or ClusterQueue."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

from pumice.model.resources import EMPTY, Resources, add

if TYPE_CHECKING:
    from pumice.model.job import Job

ROOT = "root"
QueueKind = Literal["Queue", "ClusterQueue", "Cohort"]


def pair(flavor: str, resource: str) -> str:
    """The key of an amount in the quota tree. Volcano's one flavor has no name, so its keys are plain resources."""
    return f"{flavor}:{resource}" if flavor else resource


def unpair(key: str) -> tuple[str, str]:
    flavor, _, resource = key.rpartition(":")
    return flavor, resource


def by_resource(usage: Resources) -> Resources:
    """Amounts by `pair`, summed over the flavors."""
    amounts: dict[str, int] = {}
    for key, amount in usage.items():
        _, resource = unpair(key)
        amounts[resource] = amounts.get(resource, 0) + amount
    return amounts


class Queue:
    """Plugins read queues and never change them. Amounts are keyed by `pair`."""

    def __init__(self, name: str, kind: QueueKind = "Queue") -> None:
        self.name = name
        self.kind = kind
        self.exists = False
        """False while it is only named by a job or by another queue."""
        self.problem = ""
        """What is wrong with it. Such a queue starts nothing and loses nothing."""
        self.misplaced = ""
        """What is wrong with its ancestors. It then hangs below the root, which matters only to a hierarchy."""
        self.open = True
        self.affinity: dict[str, Any] | None = None
        """A Volcano queue's `spec.affinity`."""
        self.created = 0.0
        self.labels: Mapping[str, str] = EMPTY
        self.annotations: Mapping[str, str] = EMPTY
        self.parent_name = ""
        self.parent: Queue | None = None
        self.children: list[Queue] = []
        self.path: tuple[Queue, ...] = (self,)
        """Itself, then each ancestor up to the root."""

        self.weight: float = 1
        self.priority = 0
        self.reclaimable = True
        self.deserved: Resources = EMPTY
        """Its share as written: Volcano's `deserved`, Kueue's `nominalQuota`."""
        self.guarantee: Resources = EMPTY
        self.capability: Resources = EMPTY

        self.allocated: dict[str, int] = {}
        """What it and the queues below it hold or have claimed."""
        self.claimed: dict[str, int] = {}
        """The part of `allocated` whose pods still wait for their room."""
        self.requested: dict[str, int] = {}
        """`allocated`, plus what their pending pods ask for."""
        self.held: dict[str, int] = {}
        """Quota that is being gathered for a starving job here or below."""
        self.jobs: dict[int, dict[Job, None]] = {}
        """Its own jobs, by priority."""

    def own(self, total: Literal["allocated", "claimed", "requested", "held"]) -> Resources:
        """One of the totals without the part of the queues below."""
        amounts: dict[str, int] = getattr(self, total)
        if self.children:
            amounts = dict(amounts)
            for child in self.children:
                add(amounts, getattr(child, total), -1)
        return amounts

    def all_jobs(self) -> Iterator["Job"]:
        for jobs in self.jobs.values():
            yield from jobs

    def walk(self) -> Iterator["Queue"]:
        """Itself and every queue below, parents first."""
        stack = [self]
        while stack:
            queue = stack.pop()
            yield queue
            stack.extend(reversed(queue.children))

    def path_below(self, other: "Queue") -> tuple["Queue", ...]:
        """Its path up to, but without, the lowest ancestor that it shares with `other`."""
        for depth, queue in enumerate(self.path):
            if queue in other.path:
                return self.path[:depth]
        return self.path

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"
