"""The places that are held for pods which were evicted in order to move, until their replacements exist."""

from dataclasses import dataclass

from msgspec import Struct

from pumice.model.node import Node
from pumice.model.queue import Queue
from pumice.model.reasons import Reason
from pumice.model.resources import FrozenMap
from pumice.model.task import CLAIMED, PodNeeds, Task


class StoredHold(Struct):
    """What a restart keeps of a held place."""

    job: str
    queue: str
    node: str
    expires: float
    uid: str
    name: str
    role: str
    subgroup: tuple[str, ...] | None
    request: dict[str, int]

    def task(self) -> Task:
        """A task for the moved pod, if that has gone. It has the pod's request, but none of its rules."""
        namespace = self.job.partition("/")[0]
        pod = {"metadata": {"uid": self.uid, "namespace": namespace, "name": self.name}, "spec": {"containers": []}}
        task = Task(self.uid, namespace, self.name, PodNeeds(FrozenMap(self.request)), pod, role=self.role)
        task.subgroup = self.subgroup
        return task


@dataclass(eq=False)
class MoveHold:
    """Room on one node, and quota, for the replacement of one moved pod.

    Unlike a reservation, it is in the model at all times, so no job passes it, whatever its priority or its share.
    """

    job: str
    """The key of the pod's job. A controller may delete the job's PodGroup meanwhile, and make it again."""
    moved: Task
    node: Node
    queues: tuple[Queue, ...]
    expires: float
    job_seen_at: float
    """When the job was last known to exist."""

    def __post_init__(self) -> None:
        pod = self.moved.pod
        self.stand_in = self.moved.reserved_copy(self.node)
        self.stand_in.assign(None, CLAIMED, self.node)
        # With the old pod's status, a disruption budget would count the stand-in as a healthy pod.
        self.stand_in.update_pod({**pod, "spec": {**pod["spec"], "nodeName": ""}, "status": {}})

    def suits(self, task: Task) -> bool:
        """Whether a waiting pod of the job could be the replacement."""
        moved = self.moved
        return (task.role, task.subgroup, task.request) == (moved.role, moved.subgroup, moved.request)

    def is_in_the_way_of(self, refusal: Reason) -> bool:
        """Whether it holds what a job was refused for want of, under the limit that the job met if there is one."""
        if refusal.queue and all(queue.name != refusal.queue for queue in self.queues):
            return False
        return not refusal.resources or not self.moved.request.keys().isdisjoint(refusal.resources)

    def stored(self) -> StoredHold:
        task = self.moved
        pod = task.uid, task.name, task.role, task.subgroup, dict(task.request)
        return StoredHold(self.job, self.queues[0].name, self.node.name, self.expires, *pod)

    def note_job_seen(self, now: float) -> None:
        self.job_seen_at = now
