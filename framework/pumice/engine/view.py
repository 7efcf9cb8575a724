"""What commands, metrics and the simulator may read of an engine."""

from typing import Any

from pumice.hooks.dispatch import Hooks
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.node import BoolArray
from pumice.model.queue import Queue
from pumice.model.resources import Resources
from pumice.model.task import Task
from pumice.placement.ranking import Ranking


class EngineView:
    """A read-only view of an engine. Use it between steps, in the engine's thread, and until the conf changes."""

    def __init__(self, cluster: Cluster, hooks: Hooks, ranking: Ranking) -> None:
        self._cluster = cluster
        self._hooks = hooks
        self._ranking = ranking

    def share(self, queue: Queue) -> Resources | None:
        """What the plugins say that a Volcano queue is entitled to at present; None if none of them says."""
        share: Resources | None = self._hooks.ask.queue_share(queue)
        return share

    def job_order(self, job: Job) -> tuple[Any, ...]:
        """The sort key of a waiting job within its Volcano queue."""
        return self._hooks.ask.job_order(job), job.created, job.key

    def suitable_nodes(self, task: Task) -> BoolArray:
        """The nodes on which the task could run, were there room."""
        usable = self._cluster.nodes.usable
        return self._ranking.allowed(task, ever=True) if usable.any() else usable
