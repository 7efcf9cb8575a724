"""A pod, as the scheduler sees it."""

from collections.abc import Hashable, Iterable, Sequence
from copy import copy
from enum import Enum
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from pumice.model.declarations import Declaration
from pumice.model.devices import Device
from pumice.model.resources import EMPTY, FrozenMap, Resources, total_of
from pumice.model.rules import HostPort, NodeRules, PodRules

if TYPE_CHECKING:
    from pumice.model.job import Job
    from pumice.model.node import Node

_ANY_NODE = NodeRules()


class TaskState(Enum):
    """Where a task is in its life.

    GATED → PENDING → (CLAIMED →) BINDING → RUNNING → LEAVING, SUCCEEDED or FAILED

    A dropped claim or a refused bind leads back to PENDING, and an eviction that is given up back to RUNNING.
    """

    # name, stays, present, wanted
    GATED = "Gated", False, False, False
    """The pod has scheduling gates, or its Workload has not released it, so it may not be placed yet."""
    PENDING = "Pending", False, False, True
    """The pod waits for a node."""
    CLAIMED = "Claimed", True, False, True
    """Room is held for the pod on a node, and it waits for evicted pods to leave that room."""
    BINDING = "Binding", True, True, True
    """The pod was given a node, and the API server does not show that yet."""
    RUNNING = "Running", True, True, True
    """The pod is bound to a node. Its containers need not have started."""
    LEAVING = "Leaving", False, True, False
    """The pod is being evicted or deleted, and still holds its room."""
    SUCCEEDED = "Succeeded", False, False, False
    """The pod has ended well. It holds no room, but still counts towards its job's minimum."""
    FAILED = "Failed", False, False, False
    """The pod has ended badly."""

    def __init__(self, label: str, stays: bool, present: bool, wanted: bool) -> None:
        self.label: str = label
        """The state's name for messages, such as "Pending"."""
        self.stays: bool = stays
        """A task in this state will hold its room once the leaving pods have gone, and counts against its queue."""
        self.present: bool = present
        """A task in this state holds its room at this moment."""
        self.wanted: bool = wanted
        """A task in this state is part of its queue's demand."""


GATED, PENDING, CLAIMED, BINDING, RUNNING, LEAVING, SUCCEEDED, FAILED = TaskState


class Placement(Struct, frozen=True):
    """Everything that scheduling decides about a task, as one value, so that undoing a decision restores all of it."""

    state: TaskState
    node: "Node | None"
    devices: tuple[Device, ...]


class PodNeeds(Struct, frozen=True):
    """What a pod's spec asks of a node. The pods of one template share one value. The fields are those of `Task`."""

    request: FrozenMap[int]
    node_rules: NodeRules = _ANY_NODE
    host_ports: tuple[HostPort, ...] = ()
    images: tuple[str, ...] = ()
    resource_claims: tuple[str, ...] = ()


class Task:
    """One pod, as the scheduler sees it. Plugins read tasks and never change them."""

    __slots__ = (
        "_request",
        "annotations",
        "created",
        "declarations",
        "device_needs",
        "devices",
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

    def __init__(
        self,
        uid: str,
        namespace: str,
        name: str,
        needs: PodNeeds,
        pod: dict[str, Any] = EMPTY,
        labels: FrozenMap[str] = EMPTY,
        annotations: FrozenMap[str] = EMPTY,
        role: str = "",
        priority: int = 0,
        priority_class: str = "",
        may_preempt: bool = True,
        preemptable: bool = True,
        created: float = 0.0,
        grace_period: int = 30,
        pod_rules: PodRules | None = None,
        volume_claims: tuple[str, ...] = (),
    ) -> None:
        self.uid: str = uid
        self.namespace: str = namespace
        self.name: str = name
        self._request = needs.request
        self.labels: FrozenMap[str] = labels
        self.annotations: FrozenMap[str] = annotations
        self.role: str = role
        """Its part in its job: the annotation `volcano.sh/task-spec`, or the name of its Workload's pod set."""
        self.subgroup: tuple[str, ...] | None = None
        """The name of its job's subgroup policy that selects it, then its values of the policy's label keys."""
        ending = name.rpartition("-")[2]
        self.rank: int = int(ending) if ending.isdecimal() else -1
        """The number that its name ends in; -1 if there is none."""
        self.priority: int = priority
        """The pod's own priority, or its annotation `volcano.sh/task-priority`. See also `Job.priority`."""
        self.priority_class: str = priority_class
        """The pod's `priorityClassName`."""
        self.may_preempt: bool = may_preempt
        """False if the pod has `preemptionPolicy: Never`."""
        self.preemptable: bool = preemptable
        """False if the pod is marked `volcano.sh/preemptable: "false"`."""
        self.created: float = created
        """When the pod was created."""
        self.started_at: float = 0.0
        """When the pod got its node; 0 before that."""
        self.grace_period: int = grace_period
        """How many seconds the pod may take to stop."""
        self.node_rules: NodeRules = needs.node_rules
        """What it asks of a node."""
        self.pod_rules: PodRules | None = pod_rules
        """What it asks of its neighbours; None if nothing."""
        self.host_ports: tuple[HostPort, ...] = needs.host_ports
        self.images: tuple[str, ...] = needs.images
        """The image of each of its containers, init containers included."""
        self.volume_claims: tuple[str, ...] = volume_claims
        """The names of its PersistentVolumeClaims, those of ephemeral volumes included."""
        self.resource_claims: tuple[str, ...] = needs.resource_claims
        """The names of the entries in its `spec.resourceClaims`."""
        self.pod: dict[str, Any] = pod
        """The Pod object itself. Empty for a task that stands for a pod which does not exist yet."""
        self.declarations: tuple[Declaration, ...] = ()
        """For the framework: what the pod and its owner declare about its end. Its job has a declaration too."""
        self.job: Job | None = None
        """The job that it belongs to; None for another scheduler's pod. Such a pod is `reserved` while a node is only
        nominated for it, and BINDING once its room there is free."""
        self.state: TaskState = PENDING
        self.node: Node | None = None
        """The node on which it holds or has claimed room."""
        self.device_needs: tuple[Hashable, ...] = ()
        """The `details` that each plugin has read of it in `read_devices`; empty if it asks for no devices."""
        self.devices: tuple[Device, ...] = ()
        """The devices that it holds or has claimed on its node."""
        self.reserved: bool = False
        """True for a copy of a waiting pod that marks room reserved for its gang. It counts on its node, where its
        state is CLAIMED, but not in its job or queue, and the pod may never run there. Its `request` leaves out what
        running pods will give back before the gang starts."""

    def placement(self) -> Placement:
        """For the framework: its state, its node and its devices, for `Cluster.restore`."""
        return Placement(self.state, self.node, self.devices)

    def reserved_copy(self, node: "Node", request: FrozenMap[int] | None = None) -> "Task":
        """For the framework: a task that holds this one's request, or `request`, on a node; see `reserved`."""
        twin = copy(self)
        twin.hold_reserved_room(node, self._request if request is None else request)
        return twin

    def reserved_copies(self, nodes: Iterable["Node"], first: int = 0) -> list["Task"]:
        """For the framework: a `reserved_copy` on each of these nodes, all of which can be in the cluster at once."""
        twins = [self.reserved_copy(node) for node in nodes]
        for number, twin in enumerate(twins, first):
            twin.uid += f"/{number}"
        return twins

    def hold_reserved_room(self, node: "Node", request: FrozenMap[int]) -> None:
        """For the framework: turn a fresh copy of a task into a `reserved_copy`."""
        self.uid, self.reserved, self.state, self.node = f"{self.uid}/reserved", True, CLAIMED, node
        self._request = request

    def assign(self, job: "Job | None", state: TaskState, node: "Node | None") -> None:
        """For the framework: give a task that is not in the cluster yet its job, its state and its node."""
        self.job, self.state, self.node = job, state, node
        if job and job.subgroups:
            self.subgroup = job.subgroup_of(self)

    def join_pod_set(self, name: str, node_rules: NodeRules, *, gated: bool = False) -> None:
        """For the framework: put a task that is not in the cluster yet into a pod set of its Workload.

        `node_rules` include those of the set's flavors. A `gated` task may not be placed yet.
        """
        self.role, self.node_rules = name, node_rules
        if gated:
            self.state = GATED

    def make_stand_in(self, role: str) -> None:
        """For the framework: let a task that was read from a template stand for a pod that does not exist yet."""
        self.role, self.pod, self.volume_claims, self.resource_claims = role, EMPTY, (), ()

    def declare(self, declarations: tuple[Declaration, ...]) -> None:
        """For the framework: give a task that is not in the cluster yet its `declarations`."""
        self.declarations = declarations

    def update_pod(self, pod: dict[str, Any]) -> None:
        """For the framework: take a new version of the pod that asks for the same as the last."""
        self.pod = pod

    def set_device_needs(self, needs: tuple[Hashable, ...], request: FrozenMap[int]) -> None:
        """For the framework: take what plugins have read, while the task is out of the totals."""
        self.device_needs, self._request = needs, request

    def set_started_at(self, time: float) -> None:
        """For the framework: record when the pod got its node."""
        self.started_at = time

    def forbid_eviction(self) -> None:
        """For the framework: keep the pod from being chosen as a victim."""
        self.preemptable = False

    @property
    def request(self) -> FrozenMap[int]:
        """What it takes from a node, besides one of the node's `pods`. Empty for a best-effort pod."""
        return self._request  # read-only, or a plugin's slip could overcommit a node

    if not TYPE_CHECKING:  # The same without a Python frame, which would be 4% of placing a pod.
        request = property(attrgetter("_request"), doc=request.__doc__)

    @property
    def key(self) -> str:
        """ "namespace/name"."""
        return f"{self.namespace}/{self.name}"

    @property
    def version(self) -> tuple[str, str]:
        """A value that changes whenever `pod` does."""
        return self.uid, self.pod.get("metadata", EMPTY).get("resourceVersion", "")

    @property
    def queue_name(self) -> str:
        """The name of its job's queue; empty for another scheduler's pod."""
        return self.job.queue.name if self.job else ""

    def __repr__(self) -> str:
        return f"<Task {self.key} {self.state.label}>"


def requested_by(tasks: Sequence[Task]) -> Resources:
    """What these tasks request together."""
    return tasks[0].request if len(tasks) == 1 else total_of([task.request for task in tasks])
