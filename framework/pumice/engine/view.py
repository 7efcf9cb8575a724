"""What commands, metrics, the simulator and the test fixture may read of an engine."""

from collections.abc import Collection, Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

from pumice.engine.parts import Parts
from pumice.engine.reserved_room import ReservedRoom, reserved_room
from pumice.engine.story import Stories, StoryEntry
from pumice.model.arrays import Nodes, slots_in
from pumice.model.cluster import Cluster
from pumice.model.expected_ends import expected_end, workload_end
from pumice.model.job import Job
from pumice.model.local_queue import LocalQueue
from pumice.model.node import BoolArray, Node
from pumice.model.queue import Queue
from pumice.model.quota import QuotaQueue
from pumice.model.reasons import Reason
from pumice.model.resources import Resources, total_of
from pumice.model.task import Task


class Refusals(NamedTuple):
    """Why a job waits, as its last turn found."""

    reason: Reason | None
    hopeless: bool
    """The job would not fit even if Pumice ran nothing else."""
    evictions: Mapping[str, Reason]
    """Why each evicting action could not help, by the action's name."""


class EngineView:
    """A read-only view of an engine. Use it between steps, in the engine's thread, and until the conf changes.

    The queues, jobs, nodes and tasks that it gives are those that plugins get, and must not be changed either.
    """

    def __init__(self, cluster: Cluster, parts: Parts, stories: Stories) -> None:
        self._cluster = cluster
        self._hooks = parts.hooks
        self._ranking = parts.ranking
        self._reservations = parts.reservations
        self._lapses = parts.lapses
        self._stories = stories

    # Queues

    @property
    def root(self) -> Queue:
        """The root of Volcano's tree of queues."""
        return self._cluster.root

    @property
    def queues(self) -> Mapping[str, Queue]:
        """Volcano's queues by name, with a placeholder for each that is named but does not exist."""
        return MappingProxyType(self._cluster.queues)

    @property
    def cluster_queues(self) -> Mapping[str, QuotaQueue]:
        """Kueue's ClusterQueues by name, placeholders included."""
        return MappingProxyType(self._cluster.ledger.queues)

    @property
    def cohorts(self) -> Collection[QuotaQueue]:
        return self._cluster.ledger.cohorts.values()

    @property
    def local_queues(self) -> Collection[LocalQueue]:
        return self._cluster.ledger.local_queues.values()

    def share(self, queue: Queue) -> Resources:
        """What a queue of either API may take back from others. A Cohort's share includes those of its members."""
        if isinstance(queue, QuotaQueue):
            return total_of(each.deserved for each in queue.walk())
        if queue is self.root:
            return self.total
        computed = self.computed_share(queue) if queue.exists else None
        return queue.deserved if computed is None else computed

    def computed_share(self, queue: Queue) -> Resources | None:
        """The share that a plugin computes for a Volcano queue; None if no plugin does."""
        share: Resources | None = self._hooks.ask.queue_share(queue)
        return share

    def promised(self, queue: Queue) -> Resources:
        """The `minResources` that admitted jobs in and below the queue have not used yet."""
        return self._cluster.promises.promised(queue)

    def waiting_order(self, queue: Queue) -> list[Job]:
        """The jobs that wait in a queue of either API, the next to be tried first."""
        if isinstance(queue, QuotaQueue):
            return [member.job for member in queue.pending.in_order()]
        waiting = (job for job in queue.all_jobs() if not job.problem and (job.pending or not job.admitted))
        return sorted(waiting, key=lambda job: (self._hooks.ask.job_order(job), job.created, job.key))

    def order_reasons(self, job: Job) -> list[Reason]:
        """Why plugins put a waiting job's queue behind others, and the job behind others of that queue."""
        asked = (("queue_order_reason", job.queue), ("job_order_reason", job))
        return [reason for hook, about in asked for impl in self._hooks.of[hook] if (reason := impl.call(about))]

    # Jobs

    @property
    def jobs(self) -> Mapping[str, Job]:
        """The jobs of PodGroups, and of pods without one, by key."""
        return MappingProxyType(self._cluster.jobs)

    @property
    def workloads(self) -> Mapping[str, Job]:
        """The jobs of Kueue's Workloads, by key."""
        return MappingProxyType(self._cluster.ledger.jobs)

    def job_of_pod(self, uid: str) -> Job | None:
        """None for a pod that is unknown or another scheduler's."""
        task = self._cluster.tasks.get(uid)
        return task.job if task else None

    def is_victim(self, uid: str) -> bool:
        """Whether the pod was chosen for eviction, and is not yet seen to be terminating."""
        return uid in self._cluster.evictions

    def refusals(self, job: Job) -> Refusals:
        return Refusals(job.reason, job.verdict.hopeless, MappingProxyType(job.verdict.eviction))

    def story(self, job: Job) -> tuple[StoryEntry, ...]:
        """The job's latest decisions and changes of reason since this engine began to lead, the oldest first."""
        return self._stories.of(job)

    def expected_end(self, uid: str, now: float) -> float | None:
        """The declared end of any scheduler's pod: infinity for a service's, and None if it declares none."""
        task = self._cluster.tasks.get(uid)
        return expected_end(task, now) if task else None

    def workload_end(self, job: Job) -> float | None:
        """The same for the quota that a Workload holds."""
        return workload_end(job)

    # Reservations

    def reservations(self, now: float) -> list[ReservedRoom]:
        """The reservations of both APIs, as the last cycle planned them."""
        found = (
            reserved_room(self._cluster, each, self._lapses.lapses_at(each.job), now)
            for each in self._reservations.all()
        )
        return list(filter(None, found))

    def reservation_in_the_way(self, job: Job, now: float) -> ReservedRoom | None:
        """The first of the reservations that withheld room or quota from the job when it was last refused."""
        named = job.reason.jobs if job.reason else ()
        return next((each for each in self.reservations(now) if each.owner.key in named), None)

    def lapsed_until(self, job: Job, now: float) -> float | None:
        """When the job's lapsed reservation may return although nothing has ended; None unless it has lapsed."""
        return time if (time := self._lapses.paused_until(job)) > now else None

    # Nodes

    @property
    def total(self) -> Resources:
        """What all nodes can allocate."""
        return self._cluster.nodes.total

    def nodes(self) -> list[Node]:
        return [node for node in self._cluster.nodes.rows if node.exists]

    def has_usable_nodes(self) -> bool:
        return bool(self._cluster.nodes.usable.any())

    def suitable_nodes(self, task: Task) -> list[Node]:
        """The nodes on which the task could run, were there room."""
        suitable = self._suitable(task)
        return [node for node in self._cluster.nodes.rows if suitable[node.row]]

    def room_for(self, task: Task, *, if_empty: bool = False) -> int:
        """For how many pods of the task's request its suitable nodes have room now, or would have if empty."""
        nodes = Nodes(self._cluster.nodes)
        return int(slots_in(nodes.allocatable if if_empty else nodes.free, task.request)[self._suitable(task)].sum())

    def tasks_on(self, nodes: Collection[Node]) -> Iterator[Task]:
        """The tasks of any scheduler that hold or have claimed room on these nodes, and are not terminating."""
        return (task for task in self._cluster.tasks.values() if task.node in nodes and task.state.stays)

    def _suitable(self, task: Task) -> BoolArray:
        usable = self._cluster.nodes.usable
        return self._ranking.allowed(task, ever=True) if usable.any() else usable
