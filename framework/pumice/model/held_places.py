"""The places that are held for pods which were evicted in order to move, until their replacements exist."""

from dataclasses import dataclass

from pumice.model.node import Node
from pumice.model.queue import Queue
from pumice.model.task import CLAIMED, Task


@dataclass(eq=False)
class HeldPlace:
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

    def note_job_seen(self, now: float) -> None:
        self.job_seen_at = now
