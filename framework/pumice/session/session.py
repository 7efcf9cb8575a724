"""What plugins and actions see of the cluster."""

from collections.abc import Callable, Collection, Iterator, Mapping
from numbers import Real

from pumice.errors import PluginError
from pumice.manifests.kinds import Kind, Object
from pumice.manifests.store import Store
from pumice.manifests.writes import Event, Write
from pumice.model.arrays import Nodes
from pumice.model.changes import EVERYTHING
from pumice.model.cluster import Cluster
from pumice.model.expected_ends import OVERRUN_ALLOWANCE, estimated_end, expected_end
from pumice.model.job import Job
from pumice.model.queue import Queue
from pumice.model.reasons import Reason
from pumice.model.resources import Resources
from pumice.model.task import Task
from pumice.placement.ranking import Ranking
from pumice.placement.shapes import real_task
from pumice.session.clock import Clock, PluginTimer
from pumice.session.outbox import Outbox
from pumice.session.statement import Statement, Statements, expect
from pumice.session.turns import Turns


class Session:
    """The cluster as plugins and actions see it. Read from it; decide through a `statement`.

    One session object serves all cycles until the conf changes.
    """

    def __init__(
        self,
        cluster: Cluster,
        store: Store,
        watched: frozenset[Kind],
        clock: Clock,
        outbox: Outbox,
        ranking: Ranking,
        turns: Turns,
        statements: Statements,
    ) -> None:
        """For the framework: plugins are given their session."""
        self._cluster = cluster
        self._store = store
        self._watched = watched
        self._clock = clock
        self._outbox = outbox
        self._ranking = ranking
        self._turns = turns
        self._statements = statements

    @property
    def now(self) -> float:
        """Seconds since 1970, fixed for the cycle. In the simulator it is virtual."""
        return self._clock.now

    @property
    def planned_start(self) -> float | None:
        """For a filter whose refusals pass with time: when the pod would start, if Pumice only plans ahead.

        It is None for a pod that is to start now, the expected start while a gang's reservation is planned, and
        infinity for the question whether the job could ever start.
        """
        self._ranking.looks_ahead = True
        start = self._ranking.planned_start
        return None if start is None else max(start, self.now)

    @property
    def nodes(self) -> Nodes:
        """All rows of the node table."""
        return Nodes(self._cluster.nodes)

    @property
    def total(self) -> Resources:
        """What all nodes can allocate."""
        return self._cluster.nodes.total

    @property
    def root(self) -> Queue:
        """The top of Volcano's tree of queues."""
        return self._cluster.root

    @property
    def queues(self) -> Mapping[str, Queue]:
        """Volcano's queues, by name."""
        return self._cluster.queues

    @property
    def outside_queues(self) -> Resources:
        """What the pods hold that count in no Volcano queue: those of Workloads, and those of other schedulers."""
        return self._cluster.outside_queues

    @property
    def jobs(self) -> Mapping[str, Job]:
        """The jobs in Volcano's queues, by key."""
        return self._cluster.jobs

    @property
    def tasks(self) -> Mapping[str, Task]:
        """All tasks, by UID. Other schedulers' pods are here once they have a node, or are nominated for one."""
        return self._cluster.tasks

    @property
    def moving(self) -> Collection[str]:
        """The keys of the jobs that are being [moved](policies.md#moving-work). They may have no pod on a node."""
        return {hold.job for hold in self._cluster.move_holds}

    @property
    def queue_edits(self) -> int:
        """A number that moves when a Volcano queue comes, goes or is edited."""
        return self._cluster.queue_edits

    @property
    def demand_changed(self) -> Mapping[Queue, Collection[Job]]:
        """In `session_open`: the queues whose own `requested` may have changed since the last cycle began.

        Each comes with the jobs that changed it, which may have left it since. Changes from before the plugin was made
        are not listed by job.
        """
        return self._cluster.demand_changed

    def objects(self, kind: Kind) -> Mapping[str, Object]:
        """The objects of a watched kind, by "namespace/name", or by name if it has no namespace. Never change them."""
        if kind not in self._watched:
            raise PluginError(f"{kind!r:.80} is not watched; name its kind in the plugin's `watches`")
        return self._store.all(kind)

    def promised(self, queue: Queue) -> Resources:
        """The `minResources` that admitted and running jobs in and below the queue have not used yet."""
        return self._cluster.promises.promised(queue)

    def elastic(self, queue: Queue) -> Resources:
        """What the jobs in and below the queue hold beyond their `minResources`."""
        return self._cluster.promises.elastic(queue)

    def expected_end(self, task: Task) -> float | None:
        """When a pod is expected to end, from what it and its job declare; None if they declare nothing.

        It is infinity for a service's pod, and in the past for a pod that overruns. A pod without a node is taken to
        start now.
        """
        expect(task := real_task(task), Task, "session.expected_end takes a Task")
        return expected_end(task, self.now)

    def overruns_at(self, task: Task) -> float | None:
        """When a running pod is a minute over its `pumice.dev/estimate`; None if it has none."""
        expect(task, Task, "session.overruns_at takes a Task")
        return None if (end := estimated_end(task)) is None else end + OVERRUN_ALLOWANCE

    def is_fresh(self, task: Task) -> bool:
        """Whether the task got its node in this very cycle. Taking that back evicts nothing."""
        return task in self._cluster.fresh

    def wake(self, topic: str = EVERYTHING) -> None:
        """Try the jobs again whose `Reason.until` is this topic; without one, all waiting jobs."""
        self._cluster.wake(topic)

    def wake_at(self, time: float) -> None:
        """Run a cycle at this time. It tries no job again by itself."""
        expect(time, Real, "session.wake_at takes seconds since 1970, such as session.now + 60")
        self._clock.wake_at(PluginTimer(time), time)

    def refresh(self) -> None:
        """Say that a plugin's own state has changed.

        All cached filter and score answers are dropped, as is what `Nodes.column` and `Nodes.derived` remember, and
        the waiting jobs are tried again.
        """
        self._ranking.clear()
        self._cluster.nodes.forget_plugin_values()
        self.wake()

    def offer_devices(self, node: str, amounts: Resources) -> None:
        """Add amounts of the plugin's own resources to the `allocatable` of the node of this name.

        They replace the plugin's last offer for that node. A resource of which the Node itself has some is left as it
        is. With `DeviceNeeds.request`, this makes devices count in queues and in the search for victims. Call it in
        `session_open` or `object_changed`.
        """
        if not all(isinstance(amount, int) and amount >= 0 for amount in amounts.values()):
            raise PluginError(f"session.offer_devices takes whole amounts, not {amounts!r:.80}")
        self._cluster.offer_devices(self._cluster.caller.name, node, amounts)

    def add_device_resources(self, names: Collection[str]) -> None:
        """Add to the plugin's `device_resources`, for a plugin that learns them from objects of the cluster."""
        if isinstance(names, str) or not all(isinstance(name, str) for name in names):
            raise PluginError(f"session.add_device_resources takes a list of names, not {names!r:.80}")
        self._cluster.add_device_resources(names)
        self._cluster.devices.resources_added(self._cluster.caller.name, names)

    def reread_devices(self, topic: str) -> None:
        """Have `read_devices` asked again, before the next cycle, for each pod that `depends_on` this topic."""
        self._cluster.devices.note_change(topic)

    def write(self, write: Write) -> None:
        """Send a write when the cycle ends.

        One that fails is logged and counted as a failure of the plugin. It is not retried: check `objects`, and write
        again if need be. The same `Write` is not sent again while it still awaits its answer.
        """
        expect(write, Write, "session.write takes a Write, such as patch(kind, obj, changes)")
        self._outbox.writes[write] = self._cluster.caller.name

    def warn(self, about: Object, reason: str, message: str) -> None:
        """Put a warning event on an object. `reason` is one word in CamelCase."""
        expect(about, dict, "session.warn takes an object of the API, such as task.pod")
        self._outbox.events.append(Event(about, reason, message, warning=True))

    def statement(self) -> Statement:
        """For actions: begin a decision."""
        return self._statements.open()

    def waiting(
        self, wanted: Callable[[Job], bool] = lambda job: job.admitted, *, overtake: bool = False
    ) -> Iterator[Job]:
        """For actions: the waiting jobs that are worth a try, each time the best job of the best queue.

        A job that gains something in its turn gets another; `refuse` ends its turns in this action. With `overtake`,
        the room that is reserved for starving gangs is open to them.
        """
        return self._turns.waiting_and_valid(wanted, overtake=overtake)

    def refuse(self, job: Job, reason: Reason) -> None:
        """For actions: say why a job, and every job that waits for the same thing, gets nothing more."""
        expect(job, Job, "session.refuse takes a Job")
        expect(reason, Reason, 'session.refuse takes a Reason, such as Reason("why not")')
        expect(reason.retry_after or 0, Real, "a Reason takes seconds as its retry_after")
        self._turns.refuse(job, reason)
