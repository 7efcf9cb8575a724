"""A server's copy of the scheduler's model, in the very classes that a plugin gets in process."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import msgspec
import numpy as np
from numpy.typing import NDArray

from pumice.api import Job, NetworkLimit, PluginError, Queue, SubGroupPolicy, Taint, Task
from pumice.hooks.guard import wrong_answer
from pumice.manifests.pods import frozen, read_task
from pumice.model import replica
from pumice.model.cluster import Cluster
from pumice.model.job import JobSpec
from pumice.model.node import BoolArray, IntArray, Node, NodeSpec, NodeTable
from pumice.model.queue import QueueSpec
from pumice.model.resources import FrozenMap
from pumice.model.task import PodNeeds
from pumice.remote import wire
from pumice.remote.v1 import plugin_pb2 as pb

_STATES = {number: state for state, number in wire.STATES.items()}
_MOST_NODES = 2**20
_TOPOLOGY = msgspec.json.Decoder(tuple[NetworkLimit | None, tuple[SubGroupPolicy, ...]])


class _Total:
    """An attribute that trials change. Reading it is counted like reading a node's usage."""

    def __init__(self, name: str, table: NodeTable) -> None:
        self._name, self._table = name, table

    def __get__(self, instance: Any, owner: type) -> Any:
        self._table.note_usage_read()
        return instance.__dict__[self._name]

    def __set__(self, instance: Any, value: Any) -> None:
        instance.__dict__[self._name] = value


class _Workload:
    """Stands for a job's Workload, of which the protocol carries one field."""

    def __init__(self, local_queue: str) -> None:
        self.local_queue = local_queue

    def __getattr__(self, name: str) -> NoReturn:
        raise PluginError("over gRPC, job.workload has only local_queue")


def _workload(message: pb.Job) -> Any:
    return _Workload(message.local_queue) if message.is_workload else None


def _plain(mapping: Any) -> dict[str, Any]:
    """A protobuf map as a dict, sorted by key because the map has no order of its own."""
    return {key: mapping[key] for key in sorted(mapping)} if mapping else {}


def _read_progress(job: Job, message: pb.Job) -> None:
    job.set_uid(message.uid)
    replica.set_progress(
        job, admitted=message.admitted, was_whole=message.was_whole, waiting_since=message.waiting_since
    )


class Mirror:
    """Keeps a `Cluster` equal to the scheduler's by applying each `State`, and finds the objects that requests name."""

    def __init__(self) -> None:
        self.cluster = cluster = Cluster()
        self._table = cluster.nodes
        self._job_class: type[Job] = type("Job", (Job,), {})
        self._queue_class: Any = type("Queue", (Queue,), {})
        self.task_reads = 0
        """How often the plugin has looked at the tasks of a node."""
        self._node_class = type("Node", (Node,), {"tasks": property(self._tasks_of)})
        self.fresh: set[str] = set()
        self._nodes: dict[int, Node] = {}
        self._rows: IntArray = np.zeros(0, np.int64)
        self._ids: dict[str, int] = {}
        self._jobs: dict[str, Job] = {}
        self._queues: dict[str, Queue] = {}
        self._queue_specs: dict[Queue, pb.Queue] = {}
        self._queue(wire.queue_id(cluster.root))

    def watch_totals(self) -> None:
        """Count reads of jobs' and queues' totals from now on. It slows every change, so it waits until needed."""
        of_jobs = "tasks", "pending", "allocated", "seated", "members", "members_by"
        for cls, names in (
            (self._job_class, of_jobs),
            (self._queue_class, ("allocated", "claimed", "requested", "shielded")),
        ):
            for name in names:
                if name not in vars(cls):
                    setattr(cls, name, _Total(name, self._table))

    def rows(self, ids: list[int]) -> IntArray:
        return self._rows[np.array(ids, np.int64)]

    def by_row(self, by_id: Sequence[float], missing: float) -> NDArray[Any]:
        """Values that come by node id as an array over the mirror's rows. `missing` is for rows without a node."""
        values, ids = np.full(len(self._table), missing), list(self._nodes)
        values[self.rows(ids)] = np.array(by_id)[ids]
        return values

    def ids_of(self, where: BoolArray) -> list[int]:
        """The ids of the nodes for whose rows the array is True."""
        if not (isinstance(where, np.ndarray) and where.dtype == np.bool_ and where.shape == (len(self._table),)):
            raise wrong_answer(where, "Domains whose arrays cover all nodes")
        rows = self._table.rows
        return [self._ids[rows[row].name] for row in (where & self._table.usable).nonzero()[0].tolist()]

    def node(self, name: str) -> Node:
        return self._table.node(name)

    def job(self, message: pb.Job) -> Job:
        """The job that a request names. If the request spells the job out, it is made anew, outside the cluster."""
        if not message.queue:
            return self._jobs[message.id]
        spec = self._job_spec(message)
        job = Job(message.namespace, message.name, spec.queue)
        job.set_spec(spec)
        replica.describe_workload(job, _workload(message), self._named_queue(message))
        _read_progress(job, message)
        return job

    def task(self, message: pb.Task) -> Task:
        return self._read_task(message) if message.state else self.cluster.tasks[message.uid]

    def queue(self, message: pb.Queue) -> Queue:
        queue, parent = self._queue(message.id), self._queue(message.parent) if message.parent else None
        replica.set_queue_totals(queue, _plain(message.allocated), _plain(message.requested))
        message.ClearField("allocated")
        message.ClearField("requested")
        if self._queue_specs.get(queue) != message:
            self._queue_specs[queue] = copy.copy(message)
            maps: dict[str, Any] = {name: _plain(getattr(message, name)) for name in wire.QUEUE_MAPS}
            spec = QueueSpec(
                parent_name=parent.name if parent else "",
                affinity=msgspec.json.decode(message.affinity or b"null"),
                **{name: getattr(message, name) for name in wire.QUEUE_FIELDS},
                **maps,
            )
            replica.update_queue(self.cluster, queue, spec, message.misplaced)
        if parent is not queue.parent:
            replica.move_queue(queue, parent)
        return queue

    def apply(self, state: pb.State) -> None:
        cluster = self.cluster
        for id in state.removed_nodes:
            self._remove_node(id)
        for node in state.nodes:
            self._put_node(node)
        for uid in state.removed_tasks:
            self._remove_task(uid)
        for name in state.removed_jobs:
            replica.remove_job(cluster, self._jobs.pop(name))
        for job in state.jobs:
            self._put_job(job)
        for message in state.tasks:
            self._put_task(self._read_task(message))
        for move in state.moves:
            task = cluster.tasks[move.uid]
            task.set_started_at(move.started_at)
            if move.pod:
                task.update_pod(msgspec.json.decode(move.pod))
            cluster.move(task, _STATES[move.state], self.node(move.node) if move.node else None)
        for name in state.removed_queues:
            replica.remove_queue(cluster, queue := self._queues.pop(name))
            self._queue_specs.pop(queue, None)
        for described in state.queues:
            self.queue(described)
        self.fresh.update(state.fresh_tasks)
        self.fresh.difference_update(state.stale_tasks)
        for usage in state.usage:
            self._set_free(self._nodes[usage.node], usage.free)

    def _tasks_of(self, node: Node) -> Mapping[Task, None]:
        self.task_reads += 1
        self._table.note_usage_read()
        return node.tasks_on_node

    def _put_node(self, message: pb.Node) -> None:
        if message.id > _MOST_NODES:
            raise ValueError(f"the node id {message.id} is too large")
        if message.id in self._nodes and self._nodes[message.id].name != message.name:
            self._remove_node(message.id)
        node = self._nodes[message.id] = self.node(message.name)
        node.__class__ = self._node_class
        if message.id >= len(self._rows):
            self._rows = np.resize(self._rows, 2 * message.id + 1)
        self._ids[node.name], self._rows[message.id] = message.id, node.row
        labels, annotations = FrozenMap(_plain(message.labels)), FrozenMap(_plain(message.annotations))
        taints = tuple(Taint(taint.key, taint.effect, taint.value) for taint in message.taints)  # type: ignore[arg-type]
        allocatable, images = _plain(message.allocatable), _plain(message.images)
        features = tuple(message.declared_features)
        self._table.update(
            node, NodeSpec(allocatable, labels, annotations, taints, message.unschedulable, images, features)
        )

    def _remove_node(self, id: int) -> None:
        node = self._nodes.pop(id)
        if self._ids.get(node.name) == id:  # or else it has already come back under another id
            del self._ids[node.name]
            self._table.update(node, None)

    def _set_free(self, node: Node, free: Any) -> None:
        """The tasks have added up to this already, unless the scheduler is one that sends no reserved tasks."""
        cells, row = self._table.free.cells, node.row
        gaps = {name: gap for name in free if (gap := free[name] - (cells[name][row] if name in cells else 0))}
        if gaps:
            replica.add_free_room(self._table, row, gaps, 1, 0)

    def _read_task(self, message: pb.Task) -> Task:
        if message.pod:
            task = read_task(msgspec.json.decode(message.pod))
        else:
            needs = PodNeeds(frozen(_plain(message.request)))
            labels, annotations = frozen(_plain(message.labels)), frozen(_plain(message.annotations))
            task = Task(message.uid, message.namespace, message.name, needs, labels=labels, annotations=annotations)
        node = self.node(message.node) if message.node else None
        task.assign(self._jobs.get(message.job), _STATES[message.state], node)
        fields = {name: getattr(message, name) for name in wire.TASK_FIELDS}
        replica.describe_task(task, subgroup=tuple(message.subgroup) or None, **fields)
        return task

    def _put_task(self, task: Task) -> None:
        if old := self.cluster.tasks.get(task.uid):
            old.set_started_at(task.started_at)
            self.cluster.update_task(old, task)
        else:
            self.cluster.add_task(task)

    def _remove_task(self, uid: str) -> None:
        task = self.cluster.tasks[uid]
        self.cluster.remove_task(task)
        if task.node:
            self._table.release(task.node)

    def _put_job(self, message: pb.Job) -> None:
        spec = self._job_spec(message)
        if job := self._jobs.get(message.id):
            replica.update_job(self.cluster, job, spec)
        else:
            job = self._jobs[message.id] = self._job_class(message.namespace, message.name, spec.queue)
            replica.add_job(self.cluster, job, spec, _workload(message))
        if job.workload:
            self.cluster.set_named_queue(job, self._named_queue(message))
            replica.describe_workload(job, _workload(message), job.named_queue)
        _read_progress(job, message)

    def _named_queue(self, message: pb.Job) -> Queue | None:
        return self._queue(message.volcano_queue) if message.volcano_queue else None

    def _job_spec(self, message: pb.Job) -> JobSpec:
        network, subgroups = _TOPOLOGY.decode(message.topology) if message.topology else (None, ())
        return JobSpec(
            queue=self._queue(message.queue),
            created=message.created,
            priority=message.priority,
            may_preempt=message.may_preempt,
            preemptable=message.preemptable,
            min_member=message.min_member,
            min_roles=frozen(_plain(message.min_roles)),
            min_resources=frozen(_plain(message.min_resources)),
            network=network,
            subgroups=subgroups,
            labels=frozen(_plain(message.labels)),
            annotations=frozen(_plain(message.annotations)),
        )

    def _queue(self, id: str) -> Queue:
        if id not in self._queues:
            kind, _, name = id.partition("/")
            self._queues[id] = self._queue_class(name, kind)
            if kind == "Queue":
                replica.add_queue(self.cluster, self._queues[id])
        return self._queues[id]
