"""The `task-topology` plugin."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate

import msgspec
import numpy as np

from pumice.api import (
    CPU,
    MEMORY,
    Arguments,
    FloatArray,
    IntArray,
    Job,
    Nodes,
    Session,
    SortKey,
    Task,
    TaskState,
    hookimpl,
)

AFFINITY = "volcano.sh/task-topology-affinity"
ANTI_AFFINITY = "volcano.sh/task-topology-anti-affinity"
TASK_ORDER = "volcano.sh/task-topology-task-order"

_Pairs = set[tuple[str, str]]


@dataclass(eq=False)
class _Bucket:
    """Pods that would like to share a node."""

    index: int
    tasks: list[Task] = field(default_factory=list)
    roles: Counter[str] = field(default_factory=Counter)
    waiting: int = 0
    """How many of the pods have no node yet."""
    load: float = 0
    """What the pods without a node request, as one number."""

    def add(self, task: Task) -> None:
        self.tasks.append(task)
        self.roles[task.role] += 1
        if not task.node:
            self.waiting += 1
            # A thousandth of a core or of a device weighs as much as a MiB.
            scales = {CPU: 1, MEMORY: 2**-20}
            self.load += sum(amount * scales.get(name, 1000) for name, amount in task.request.items())


class _JobBuckets:
    """One job's pods, sorted into buckets by the affinity and anti-affinity of their roles. It lasts for one cycle."""

    def __init__(self, job: Job) -> None:
        self._together = _pairs(job.annotations.get(AFFINITY, ""))
        self.apart = _pairs(job.annotations.get(ANTI_AFFINITY, ""))
        order = _roles(job.annotations.get(TASK_ORDER, ""))
        self.ranks = {
            role: (order.index(role) if role in order else len(order), self._urgency(role))
            for role, _ in self._together | self.apart
        }
        self.bucket_of: dict[Task, _Bucket] = {}
        self.by_role: dict[str, list[Task]] = {}
        self._buckets: list[_Bucket] = []
        tasks = [task for task in job.tasks.values() if task.role in self.ranks]
        by_row: dict[int, _Bucket] = {}
        for task in tasks:
            if task.node and task.state.stays:
                by_row[task.node.row] = self._put(task, by_row.get(task.node.row))
        waiting = (task for task in tasks if task.state is TaskState.PENDING)
        for task in sorted(waiting, key=lambda task: (self.ranks[task.role], task.name)):
            self._put(task, self._best_bucket(task.role))
        self.largest = max((len(bucket.tasks) for bucket in self._buckets), default=1)

    def _urgency(self, role: str) -> int:
        """Lower goes first: roles that avoid themselves, then that seek others, then that seek themselves."""
        seeks_others = any(one == role != other for one, other in self._together)
        return [(role, role) in self.apart, seeks_others, (role, role) in self._together, True].index(True)

    def _best_bucket(self, role: str) -> _Bucket | None:
        """The bucket that attracts the role most, the least loaded among equals; None if all of them repel it."""
        best = max(self._buckets, key=lambda bucket: (self._attraction(role, bucket), -bucket.load), default=None)
        return best if best and self._attraction(role, best) >= 0 else None

    def _attraction(self, role: str, bucket: _Bucket) -> int:
        """How many of the bucket's pods the role seeks, less how many it avoids."""
        return sum(
            count * (((role, other) in self._together) - ((role, other) in self.apart))
            for other, count in bucket.roles.items()
        )

    def _put(self, task: Task, bucket: _Bucket | None) -> _Bucket:
        if bucket is None:
            self._buckets.append(bucket := _Bucket(len(self._buckets)))
        bucket.add(task)
        self.bucket_of[task] = bucket
        self.by_role.setdefault(task.role, []).append(task)
        return bucket


class TaskTopology:
    """Put the roles of a job that talk to each other on the same nodes, and those that compete on different ones."""

    class Args(Arguments):
        weight: float = msgspec.field(name="task-topology.weight", default=1)

    treats_alike = True

    def __init__(self, args: Args) -> None:
        self._weight = args.weight
        self._by_job: dict[Job, _JobBuckets] = {}

    @hookimpl
    def session_close(self) -> None:
        self._by_job.clear()

    @hookimpl(specname="job_valid")
    def sort_into_buckets(self, job: Job) -> None:
        """Refuses nothing: `job_valid` is the hook that is called at the start of a job's turn."""
        self._buckets_of(job)

    @hookimpl
    def task_order(self, task: Task) -> SortKey:
        buckets = self._buckets_of(task.job)
        if buckets and (bucket := buckets.bucket_of.get(task)):
            return 0, -bucket.waiting, bucket.index, *buckets.ranks[task.role]
        return (1,)

    @hookimpl
    def score_nodes(self, session: Session, task: Task, nodes: Nodes) -> FloatArray | None:
        # Reading a task's job stops the sharing of answers between tasks, so it waits until some job has buckets.
        buckets = self._buckets_of(task.job) if self._by_job else None
        if not (buckets and (bucket := buckets.bucket_of.get(task))):
            return None
        scores = _how_many_fit(
            [task, *(other for other in bucket.tasks if other.uid != task.uid and not other.node)], nodes
        )
        scores += _count_by_row(bucket.tasks, nodes)
        for role, tasks in buckets.by_role.items():
            if (task.role, role) in buckets.apart:
                scores -= _count_by_row(tasks, nodes)
        return scores * (100 * self._weight / buckets.largest)

    def _buckets_of(self, job: Job | None) -> _JobBuckets | None:
        if job is None or not (AFFINITY in job.annotations or ANTI_AFFINITY in job.annotations):
            return None
        if job not in self._by_job:
            self._by_job[job] = _JobBuckets(job)
        return self._by_job[job]


def _roles(text: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))


def _pairs(text: str) -> _Pairs:
    """The text `a,b;c` relates a and b to each other, and c to itself."""
    groups = [_roles(group) for group in text.split(";")]
    return {(one, other) for roles in groups for one in roles for other in roles if one != other or len(roles) == 1}


def _count_by_row(tasks: list[Task], nodes: Nodes) -> IntArray:
    rows = [task.node.row for task in tasks if task.node and task.state.stays]
    return np.bincount(np.array(rows, np.int64), minlength=len(nodes))


def _how_many_fit(tasks: list[Task], nodes: Nodes) -> FloatArray:
    """How many of the tasks, taken in order, each node has room for."""
    fitting = np.full(len(nodes), float(len(tasks)))
    for name in {name for request in {task.request for task in tasks} for name in request}:
        totals = list(accumulate(task.request.get(name, 0) for task in tasks))
        np.minimum(fitting, np.searchsorted(totals, nodes.free(name), side="right"), out=fitting)
    return fitting
