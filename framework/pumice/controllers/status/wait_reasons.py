"""The `reason` of a waiting pod's condition PodScheduled.

Cluster Autoscaler and Karpenter add nodes for exactly those pods that have the reason `Unschedulable` and no
`nominatedNodeName`. So that reason is for the jobs that more nodes would help. Other jobs get their Reason's code.
"""

from collections import Counter

from pumice.model.arrays import slots_in
from pumice.model.job import Job
from pumice.model.node import NodeTable
from pumice.model.reasons import Reason

UNSCHEDULABLE = "Unschedulable"
RESERVED = "WaitingForReservation"
_NO_NODES = ("NoRoom", "NoDomain")
_LIMITS = ("QueueFull", "ClusterFull", "Guaranteed")


class WaitReasons:
    """Tells the jobs that lack nodes from those that wait for something else."""

    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self._last: tuple[Reason | None, bool] = None, False
        """Whether the idle room would do, for the last Reason. The pods that share one come one after another."""

    def of(self, job: Job, reason: Reason, told: str | None) -> str:
        """`told` is the reason that the pod has, if it has this very message. Idle room alone never changes that."""
        if reason.code in _LIMITS:
            return UNSCHEDULABLE if _grows_with_the_cluster(job, reason) else reason.code
        if reason.code not in _NO_NODES:
            return reason.code
        if not reason.jobs or job.verdict.hopeless:  # It names the gang whose reserved room may be in the way.
            return UNSCHEDULABLE
        if told in (RESERVED, UNSCHEDULABLE):
            return told
        if self._last[0] is not reason:
            self._last = reason, self._fits_idle_room(job, reason)
        return RESERVED if self._last[1] else UNSCHEDULABLE

    def _fits_idle_room(self, job: Job, reason: Reason) -> bool:
        """Whether the nodes have room for the pods that must start together, reservations and filters aside."""
        nodes = self._nodes
        fitting = sum(
            min(count, slots_in(nodes.free.__getitem__, request).sum(dtype=float, where=nodes.usable))
            for request, count in Counter(task.request for task in job.pending).items()
        )
        return fitting >= reason.numbers.get("needed", len(job.pending))


def _grows_with_the_cluster(job: Job, reason: Reason) -> bool:
    """Whether the limit that the job has met comes from the cluster's size, and no `capability` would stop it."""
    numbers, queue = reason.numbers, job.volcano_queue
    needed = max(numbers.get("requested", 0) + numbers.get("used", 0), numbers.get("limit", 0) + 1)
    queues = queue.path if queue else ()
    return all(each.capability.get(name, needed) >= needed for each in queues for name in reason.resources)
