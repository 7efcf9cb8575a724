"""What one session of a server has not been told yet."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import msgspec

from pumice.api import Job, Kind, Object, Queue, Session, Task
from pumice.model.cluster import Cluster
from pumice.remote import wire
from pumice.remote.v1 import plugin_pb2 as pb

_PART = 500
"""Items in one State, so that a large cluster arrives in calls that each meet the deadline."""
_Item = tuple[str, Any]
"""A repeated field of State, and what to add to it."""
_content = attrgetter(*(set(Task.__slots__) - {"pod", "state", "node", "started_at"}), "queue_name")


class Outbox:
    def __init__(
        self, session: Session, cluster: Cluster, name: str, whole_cluster: bool, watches: Sequence[Kind]
    ) -> None:
        self.name = name
        self._session, self._cluster = session, cluster
        self._whole_cluster, self._watches = whole_cluster, watches
        self._clock = -1
        self._feed = self._cluster.job_feed()
        self._edits = 0
        self._queue_edits = -1

        self._nodes: set[int] = set()
        self._queues: dict[str, Queue] = {}
        self._fresh: set[str] = set()
        self._jobs: dict[Job, dict[str, Task]] = {}
        """The jobs that were sent, each with the tasks that it had."""
        self._tasks: dict[str, tuple[Task, tuple[object, ...], tuple[object, ...]]] = {}

        self._changed_jobs = dict.fromkeys((*self._cluster.jobs.values(), *self._cluster.ledger.jobs.values()))
        self._changed_tasks = dict.fromkeys(self._cluster.tasks.values() if whole_cluster else ())
        self._changed_objects = {(kind, key): None for kind in watches for key in session.objects(kind)}

    def close(self) -> None:
        self._cluster.drop_feed(self._feed)

    def begin_cycle(self) -> None:
        self._fresh.clear()

    def task_changed(self, task: Task) -> None:
        if self._whole_cluster:
            self._changed_tasks[task] = None

    def object_changed(self, kind: Kind, key: str) -> None:
        if kind in self._watches:
            self._changed_objects[kind, key] = None

    def version(self) -> tuple[int, int]:
        """Changes whenever a node, task or job does."""
        if self._feed:
            self._edits += 1
            self._changed_jobs.update(self._feed)
            self._feed.clear()
        return self._edits, self._cluster.nodes.clock

    def job(self, job: Job) -> pb.Job:
        """A job for a request that follows `take`."""
        return pb.Job(id=wire.job_id(job)) if job in self._jobs else wire.job(job)

    def task(self, task: Task) -> pb.Task:
        sent = self._tasks.get(task.uid)
        return pb.Task(uid=task.uid) if sent and sent[0] is task else wire.task(task)

    def mention(self, task: Task) -> pb.Task:
        return self.task(task) if self._whole_cluster else pb.Task(uid=task.uid)

    def take(self, send_part: Callable[[pb.State], object]) -> pb.State:
        """All changes. If they are many, the first of them go through `send_part`."""
        state = pb.State(session=self.name, now=self._session.now)
        for count, (field, item) in enumerate(self._items(), 1):
            getattr(state, field).append(item)
            if count % _PART == 0:
                send_part(state)
                state = pb.State(session=self.name, now=self._session.now)
        return state

    def _items(self) -> Iterator[_Item]:
        """Totals come last, as they include the tasks."""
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
            content, place = _content(task), (task.version, task.state, task.node, task.started_at)
            self._tasks[uid] = task, content, place
            if sent is None or sent[1] != content:
                yield "tasks", wire.task(task)
            elif sent[2] != place:
                node = task.node.name if task.node else ""
                pod = b"" if sent[2][0] == place[0] else msgspec.json.encode(task.pod)
                state = wire.STATES[task.state]
                yield "moves", pb.Move(uid=uid, state=state, node=node, started_at=task.started_at, pod=pod)
            if self._session.is_fresh(task) != (uid in self._fresh):
                self._fresh ^= {uid}
                yield "fresh_tasks" if uid in self._fresh else "stale_tasks", uid

    def _queue_items(self, jobs: Iterable[Job]) -> Iterator[_Item]:
        cluster = self._cluster
        changed = {queue: None for leaf in dict.fromkeys(job.queue for job in jobs) for queue in leaf.path}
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
