"""A pod, as the scheduler sees it."""

from copy import copy
from enum import Enum
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from pumice.model.resources import EMPTY, FrozenMap
from pumice.model.rules import HostPort, NodeRules, PodRules

if TYPE_CHECKING:
    from pumice.model.job import Job
    from pumice.model.node import Node

_ANY_NODE = NodeRules()


class TaskState(Enum):
    """The life of a task.

    GATED → PENDING → (CLAIMED →) BINDING → RUNNING → LEAVING, SUCCEEDED or FAILED

    A dropped claim or a refused bind leads back to PENDING, and an eviction that is given up back to RUNNING.
    """

    # name, stays, present, wanted
    GATED = "Gated", False, False, False
    PENDING = "Pending", False, False, True
    CLAIMED = "Claimed", True, False, True
    BINDING = "Binding", True, True, True
    RUNNING = "Running", True, True, True
    LEAVING = "Leaving", False, True, False
    SUCCEEDED = "Succeeded", False, False, False
    FAILED = "Failed", False, False, False

    def __init__(self, label: str, stays: bool, present: bool, wanted: bool) -> None:
        self.label = label
        self.stays = stays
        """It will hold its room once the pods that are leaving have gone, and it counts against its queue."""
        self.present = present
        """It holds its room at this moment."""
        self.wanted = wanted
        """It is part of its queue's demand."""


GATED, PENDING, CLAIMED, BINDING, RUNNING, LEAVING, SUCCEEDED, FAILED = TaskState


class Placement(Struct, frozen=True):
    """Everything that scheduling decides about a task, as one value, so that undoing a decision restores all of it."""

    state: TaskState
    node: "Node | None"


class Task:
    """One pod. Plugins read tasks and never change them."""

    __slots__ = (
        "_request",
        "annotations",
        "created",
        "grace_period",
        "host_ports",
        "images",
        "job",
        "labels",
        "may_preempt",
        "name",
        "namespace",
        "node",
        "node_rules",
        "pod",
        "pod_rules",
        "preemptable",
        "priority",
        "priority_class",
        "rank",
        "reserved",
        "resource_claims",
        "role",
        "started_at",
        "state",
        "subgroup",
        "uid",
        "volume_claims",
    )

    def __init__(self, uid: str, namespace: str, name: str, request: FrozenMap[int]) -> None:
        self.uid = uid
        self.namespace = namespace
        self.name = name
        self._request = request
        self.labels: FrozenMap[str] = EMPTY
        self.annotations: FrozenMap[str] = EMPTY
        self.role = ""
        """Its `volcano.sh/task-spec`, or its pod set."""
        self.subgroup: tuple[str, ...] | None = None
        """The name of its job's subgroup policy that selects it, then its values of the policy's label keys."""
        self.rank = -1
        """The number that its name ends in."""
        self.priority = 0
        self.priority_class = ""
        self.may_preempt = True
        self.preemptable = True
        self.created = 0.0
        self.started_at = 0.0
        self.grace_period = 30
        self.node_rules = _ANY_NODE
        self.pod_rules: PodRules | None = None
        self.host_ports: tuple[HostPort, ...] = ()
        self.images: tuple[str, ...] = ()
        self.volume_claims: tuple[str, ...] = ()
        """The names of its PersistentVolumeClaims, those of ephemeral volumes included."""
        self.resource_claims: tuple[str, ...] = ()
        self.pod: dict[str, Any] = EMPTY
        """The Pod itself. Empty for a task that stands for a pod which does not exist yet."""
        self.job: Job | None = None
        """None for another scheduler's pod."""
        self.state = PENDING
        self.node: Node | None = None
        self.reserved: bool = False
        """True for a copy of a waiting pod that marks room reserved for its gang. It counts on its node, where its
        state is CLAIMED, but not in its job or queue, and the pod may never run there."""

    def placement(self) -> Placement:
        """For the framework: its state and its node, for `Cluster.restore`."""
        return Placement(self.state, self.node)

    def reserved_copy(self, node: "Node") -> "Task":
        """For the framework: a task that holds this one's room on a node; see `reserved`."""
        twin = copy(self)
        twin.uid, twin.reserved, twin.state, twin.node = f"{self.uid}/reserved", True, CLAIMED, node
        return twin

    @property
    def request(self) -> FrozenMap[int]:
        """What it takes from a node, besides one of the node's `pods`. Empty for a best-effort pod."""
        return self._request  # read-only, or a plugin's slip could overcommit a node

    if not TYPE_CHECKING:  # The same without a Python frame, which would be 4% of placing a pod.
        request = property(attrgetter("_request"), doc=request.__doc__)

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def version(self) -> tuple[str, str]:
        """Changes whenever `pod` does."""
        return self.uid, self.pod.get("metadata", EMPTY).get("resourceVersion", "")

    @property
    def queue_name(self) -> str:
        return self.job.queue.name if self.job else ""

    def __repr__(self) -> str:
        return f"<Task {self.key} {self.state.label}>"
