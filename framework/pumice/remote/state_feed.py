"""The changes to the cluster that the scheduler has yet to send to one session of a server."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from pumice.api import Job, Kind, Node, Object, Queue, Session, Task, TaskState
from pumice.model.cluster import Cluster
from pumice.remote import wire
from pumice.remote.v1 import plugin_pb2 as pb

_ITEMS_PER_STATE = 500
"""A large cluster arrives in several calls, so that each meets the deadline."""
_Item = tuple[str, Any]
"""A repeated field of State, and what to add to it."""
_content = attrgetter(*(set(Task.__slots__) - {"pod", "state", "node", "started_at"}), "queue_name")


class _SentTask(NamedTuple):
    """A task as the server last heard of it. A change of the fields after `content` needs only a `Move`."""

    task: Task
    content: tuple[object, ...]
    version: tuple[str, str]
    state: TaskState
    node: Node | None
    started_at: float


class StateFeed:
    """Collects changes, and turns them into the `State` of the next request. A new feed starts with everything."""

    def __init__(
        self, session: Session, cluster: Cluster, name: str, handshake: pb.HandshakeResponse, watches: Sequence[Kind]
    ) -> None:
        self.name = name
        self._session, self._cluster = session, cluster
        self._whole_cluster, self._watches = handshake.whole_cluster, watches
        self._reserved_tasks = handshake.reserved_tasks
        self._cache_generation = cluster.nodes.plugin_cache.generation
        self._clock = -1
        self._job_feed = self._cluster.job_feed()
        self._edits = 0
        self._queue_edits = -1

        self._nodes: set[int] = set()
        self._queues: dict[str, Queue] = {}
        self._fresh: set[str] = set()
        self._jobs: dict[Job, dict[str, Task]] = {}
        """The jobs that were sent, each with the tasks that it had."""
        self._tasks: dict[str, _SentTask] = {}

        self._changed_jobs = dict.fromkeys((*self._cluster.jobs.values(), *self._cluster.ledger.jobs.values()))
        self._changed_tasks = dict.fromkeys(filter(self._carries, cluster.tasks.values()))
        self._changed_objects = {(kind, key): None for kind in watches for key in session.objects(kind)}

    def close(self) -> None:
        self._cluster.drop_feed(self._job_feed)

    def begin_cycle(self) -> None:
        self._fresh.clear()

    def task_changed(self, task: Task) -> None:
        if self._carries(task):
            self._changed_tasks[task] = None

    def object_changed(self, kind: Kind, key: str) -> None:
        if kind in self._watches:
            self._changed_objects[kind, key] = None

    def version(self) -> tuple[int, int]:
        """A value that changes whenever a node, a task or a job does."""
        if self._job_feed:
            self._edits += 1
            self._changed_jobs.update(self._job_feed)
            self._job_feed.clear()
        return self._edits, self._cluster.nodes.clock

    def job(self, job: Job) -> pb.Job:
        """The job for a request that follows `take`: only its id, if the server has the job already."""
        return pb.Job(id=wire.job_id(job)) if job in self._jobs else wire.job(job)

    def task(self, task: Task) -> pb.Task:
        """The task for a request that follows `take`: only its uid, if the server has the task already."""
        sent = self._tasks.get(task.uid)
        return pb.Task(uid=task.uid) if sent and sent.task is task else wire.task(task)

    def mention(self, task: Task) -> pb.Task:
        """As `task`, but a server that keeps no tasks gets only the uid."""
        return self.task(task) if self._whole_cluster else pb.Task(uid=task.uid)

    def take(self, send_part: Callable[[pb.State], object]) -> pb.State:
        """The State that brings the server up to date. If the changes are many, all but the last go by `send_part`."""
        known, self._cache_generation = self._cache_generation, self._cluster.nodes.plugin_cache.generation
        state = pb.State(session=self.name, now=self._session.now, refreshed=known != self._cache_generation)
        for count, (field, item) in enumerate(self._items(), 1):
            getattr(state, field).append(item)
            if count % _ITEMS_PER_STATE == 0:
                send_part(state)
                state = pb.State(session=self.name, now=self._session.now)
        return state

    def _carries(self, task: Task) -> bool:
        return self._whole_cluster and (self._reserved_tasks or not task.reserved)

    def _items(self) -> Iterator[_Item]:
        """Every change. Totals come last, as they include the tasks."""
        table, since = self._cluster.nodes, self._clock
        _, self._clock = self.version()
        for row in table.changed_since(since, spec_only=True).tolist() if table.spec_clock > since else ():
            if table.rows[row].exists:
                self._nodes.add(row)
                yield "nodes", wire.node(table.rows[row])
            elif row in self._nodes:
                self._nodes.remove(row)
                yield "removed_nodes", row
        if self._whole_cluster:
            yield from self._cluster_items()
        self._changed_jobs.clear()
        for row in table.changed_since(since).tolist() if table.clock > since else ():
            if row in self._nodes:
                yield "usage", pb.Usage(node=row, free={name: cells[row] for name, cells in table.free.cells.items()})
        for kind, key in self._changed_objects:
            obj: Object | None = self._session.objects(kind).get(key)
            text = msgspec.json.encode(obj) if obj else b""
            yield "objects", pb.WatchedObject(kind=self._watches.index(kind), key=key, json=text)
        self._changed_objects.clear()

    def _cluster_items(self) -> Iterator[_Item]:
        cluster, tasks, self._changed_tasks = self._cluster, self._changed_tasks, {}
        jobs = dict.fromkeys((*self._changed_jobs, *(t.job for t in tasks if t.job and t.job not in self._jobs)))
        gone = [job for job in jobs if not cluster.is_attached(job) and job in self._jobs]
        for job in gone:
            yield from self._task_items(self._jobs.pop(job).values(), gone=True)
            yield "removed_jobs", wire.job_id(job)
        for job in filter(cluster.is_attached, jobs):
            yield "jobs", wire.job(job)
            tasks.update(dict.fromkeys((*self._jobs.get(job, {}).values(), *job.tasks.values())))
            self._jobs[job] = dict(job.tasks)
        yield from self._task_items(tasks)
        yield from self._queue_items((*jobs, *(task.job for task in tasks if task.job)))

    def _task_items(self, tasks: Iterable[Task], *, gone: bool = False) -> Iterator[_Item]:
        for uid in dict.fromkeys(task.uid for task in tasks):
            task, sent = self._cluster.tasks.get(uid), self._tasks.pop(uid, None)
            if task is None or gone:
                if sent:
                    yield "removed_tasks", uid
                continue
            now = self._tasks[uid] = _SentTask(
                task, _content(task), task.version, task.state, task.node, task.started_at
            )
            if sent is None or sent.content != now.content:
                yield "tasks", wire.task(task)
            elif sent != now:
                node = task.node.name if task.node else ""
                pod = b"" if sent.version == now.version else msgspec.json.encode(task.pod)
                state = wire.STATES[task.state]
                yield "moves", pb.Move(uid=uid, state=state, node=node, started_at=task.started_at, pod=pod)
            if self._session.is_fresh(task) != (uid in self._fresh):
                self._fresh ^= {uid}
                yield "fresh_tasks" if uid in self._fresh else "stale_tasks", uid

    def _queue_items(self, jobs: Iterable[Job]) -> Iterator[_Item]:
        cluster = self._cluster
        leaves = dict.fromkeys(queue for job in jobs for queue in (job.queue, job.named_queue) if queue)
        changed = {queue: None for leaf in leaves for queue in leaf.path}
        if self._queue_edits != cluster.queue_edits:
            self._queue_edits = cluster.queue_edits
            for name, queue in list(self._queues.items()):
                if queue.kind == "Queue" and queue.name not in cluster.queues:
                    del self._queues[name]
                    changed.pop(queue, None)
                    yield "removed_queues", name
            changed.update(dict.fromkeys(cluster.queues.values()))
        for queue in changed:
            self._queues[wire.queue_id(queue)] = queue
            yield "queues", wire.queue(queue)
