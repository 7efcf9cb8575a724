"""The changes that only a copy of the model needs, such as the one in a gRPC plugin's server.

A copy is told what the scheduler's model holds, and not the events and decisions that led there.
"""

from collections.abc import Callable

from pumice.model.cluster import Cluster
from pumice.model.job import Job, JobSpec
from pumice.model.node import Node, NodeTable
from pumice.model.queue import ROOT, Queue, QueueSpec
from pumice.model.resources import Resources
from pumice.model.task import Task
from pumice.model.victim import Victim
from pumice.model.workload import Workload


def listen_to_counts(cluster: Cluster, task_counted: Callable[[Task, Node, int], None]) -> None:
    cluster.on_count.append(task_counted)


def add_free_room(table: NodeTable, row: int, amounts: Resources, times: int, pods: int) -> None:
    """Change a node's free room by `amounts`, `times` over, and by a number of pods, without any task."""
    table.free.add(row, amounts, times, pods)
    table.touch(row)


def describe_task(
    task: Task,
    *,
    uid: str,
    reserved: bool,
    role: str,
    subgroup: tuple[str, ...] | None,
    priority: int,
    priority_class: str,
    preemptable: bool,
    may_preempt: bool,
    created: float,
    started_at: float,
) -> None:
    """Give a task that is not in the cluster yet the fields in which the original may differ from its pod."""
    task.uid, task.reserved = uid, reserved
    task.role, task.subgroup, task.priority, task.priority_class = role, subgroup, priority, priority_class
    task.preemptable, task.may_preempt = preemptable, may_preempt
    task.created, task.started_at = created, started_at


def describe_victim(victim: Victim, request: Resources, started_at: float) -> None:
    """For a Workload, which frees its quota and not what its tasks request."""
    victim.request, victim.started_at = request, started_at


def describe_workload(job: Job, workload: Workload | None, named_queue: Queue | None) -> None:
    """Give a job its Kueue side. No total changes."""
    job.workload, job.named_queue = workload, named_queue


def add_job(cluster: Cluster, job: Job, spec: JobSpec, workload: Workload | None) -> None:
    """Enter a job in its queue. A copy has no ledger, so the job of a Workload is nowhere else."""
    job.set_spec(spec)
    job.workload = workload
    if workload:
        cluster.attach(job)
    else:
        cluster.add_job(job)


def update_job(cluster: Cluster, job: Job, spec: JobSpec) -> None:
    if (job.queue, job.priority) == (spec.queue, spec.priority):
        job.set_spec(spec)  # No total depends on the rest, and the tasks bring their own subgroups.
        cluster.touch(job)
    else:
        cluster.edit_job(job, spec)


def set_progress(job: Job, *, admitted: bool, was_whole: bool, waiting_since: float) -> None:
    job.admitted, job.was_whole, job.waiting_since = admitted, was_whole, waiting_since


def remove_job(cluster: Cluster, job: Job) -> None:
    if job.workload:
        cluster.detach(job)
    else:
        cluster.remove_job(job)


def add_queue(cluster: Cluster, queue: Queue) -> None:
    """Enter a Volcano Queue, in place of any other of its name."""
    cluster.queues[queue.name] = queue
    if queue.name == ROOT:
        cluster.root = queue


def update_queue(cluster: Cluster, queue: Queue, spec: QueueSpec, misplaced: str) -> None:
    queue.set_spec(spec)
    queue.misplaced = misplaced
    cluster.queue_edits += 1


def set_queue_totals(queue: Queue, allocated: dict[str, int], requested: dict[str, int]) -> None:
    queue.allocated, queue.requested = allocated, requested


def move_queue(queue: Queue, parent: Queue | None) -> None:
    """Put a queue under another parent. The totals stay as they are."""
    if parent and queue in parent.path:  # Two queues are trading places, and the other's turn is yet to come.
        move_queue(parent, None)
    if queue.parent:
        queue.parent.children.remove(queue)
    queue.parent, queue.parent_name = parent, parent.name if parent else ""
    if parent:
        parent.children = sorted([*parent.children, queue], key=lambda child: child.name)
    for below in queue.walk():
        below.path = (below, *(below.parent.path if below.parent else ()))


def remove_queue(cluster: Cluster, queue: Queue) -> None:
    move_queue(queue, None)
    cluster.forget_queue(queue)
    cluster.queue_edits += 1
