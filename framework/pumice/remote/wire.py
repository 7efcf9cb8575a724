"""The model as messages of the protocol. `mirror` reads them back."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

import msgspec

from pumice.api import Job, Kind, Node, PluginError, Queue, Reason, Task, TaskState, kinds
from pumice.remote.v1 import plugin_pb2 as pb

HOOKS: dict[str, Any] = {name.removeprefix("HOOK_").lower(): number for name, number in pb.Hook.items() if number}
"""By the names of Python's hooks, with "filter" and "score" for those that judge nodes."""
STATES: dict[TaskState, Any] = {state: pb.TaskState.Value(f"TASK_STATE_{state.name}") for state in TaskState}
LIMITS = [("grpc.max_receive_message_length", 64 * 2**20), ("grpc.max_send_message_length", 64 * 2**20)]

# Fields that the model and the protocol spell alike.
TASK_FIELDS = ("role", "priority", "priority_class", "preemptable", "may_preempt", "created", "started_at")
JOB_FIELDS = ("uid", "created", "min_member", "preemptable", "may_preempt", "admitted", "was_whole")
JOB_MAPS = ("labels", "annotations", "min_roles", "min_resources")
QUEUE_FIELDS = ("exists", "open", "created", "weight", "priority", "reclaimable", "problem")
QUEUE_MAPS = ("labels", "annotations", "deserved", "guarantee", "capability")

_MOST = 2**63 - 1


def job_id(job: Job) -> str:
    return f"Workload/{job.key}" if job.workload else job.key


def queue_id(queue: Queue) -> str:
    return f"{queue.kind}/{queue.name}"


def node(node: Node) -> pb.Node:
    return pb.Node(
        id=node.row,
        name=node.name,
        labels=node.labels,
        annotations=node.annotations or None,
        taints=[pb.Taint(key=taint.key, value=taint.value, effect=taint.effect) for taint in node.taints],
        unschedulable=node.unschedulable,
        allocatable=node.allocatable,
        images=node.images or None,
    )


def task(task: Task) -> pb.Task:
    return pb.Task(
        uid=task.uid,
        namespace=task.namespace,
        name=task.name,
        request=task.request,
        labels=task.labels or None,  # protobuf is slow to copy even an empty map
        annotations=task.annotations or None,
        subgroup=task.subgroup,
        state=STATES[task.state],
        node=task.node.name if task.node else "",
        job=job_id(task.job) if task.job else "",
        queue_name=task.queue_name,
        pod=msgspec.json.encode(task.pod) if task.pod else b"",
        **{name: getattr(task, name) for name in TASK_FIELDS},
    )


def job(job: Job) -> pb.Job:
    return pb.Job(
        id=job_id(job),
        namespace=job.namespace,
        name=job.name,
        queue=queue_id(job.queue),
        waiting_since=job.waiting_since,
        is_workload=job.workload is not None,
        topology=msgspec.json.encode((job.network, job.subgroups)) if job.network or job.subgroups else b"",
        allocated=_capped(job.allocated),
        members=job.members,
        pending=len(job.pending),
        started_at=job.started_at,
        priority=min(job.priority, _MOST),
        **{name: getattr(job, name) for name in JOB_FIELDS},
        **{name: _capped(getattr(job, name)) for name in JOB_MAPS},
    )


def queue(queue: Queue) -> pb.Queue:
    return pb.Queue(
        id=queue_id(queue),
        name=queue.name,
        kind=queue.kind,
        parent=queue_id(queue.parent) if queue.parent else "",
        allocated=_capped(queue.allocated),
        requested=_capped(queue.requested),
        affinity=msgspec.json.encode(queue.affinity) if queue.affinity else b"",
        misplaced=queue.misplaced,
        **{name: getattr(queue, name) for name in QUEUE_FIELDS},
        **{name: _capped(amounts) for name in QUEUE_MAPS if (amounts := getattr(queue, name))},
    )


def _capped(values: Any) -> Any:
    """Sums of amounts can outgrow 64 bits."""
    return {key: value if isinstance(value, str) else min(value, _MOST) for key, value in values.items()} or None


def kind(kind: Kind) -> pb.Kind:
    return pb.Kind(
        group=kind.group, name=kind.name, plural=kind.plural, versions=kind.versions, namespaced=kind.namespaced
    )


def read_kind(message: pb.Kind) -> Kind:
    versions = tuple(message.versions) or ("v1",)
    known = kinds.KNOWN.get((message.group, message.name))
    return known or Kind(message.group, message.name, message.plural, versions, message.namespaced)


def reason(reason: Reason) -> pb.Reason:
    return pb.Reason(
        message=reason.message,
        code=reason.code,
        numbers={name: int(number) for name, number in reason.numbers.items()},
        queue=reason.queue,
        resources=reason.resources,
        permanent=reason.permanent,
        retry_after=reason.retry_after,
        until=reason.until,
    )


def read_reason(message: pb.Reason) -> Reason:
    optional = {name: getattr(message, name) for name in ("queue", "retry_after", "until") if message.HasField(name)}
    return Reason(
        message.message,
        message.code or "Refused",
        numbers=dict(sorted(message.numbers.items())),
        resources=tuple(message.resources),
        permanent=message.permanent,
        **optional,
    )


def key_parts(key: object) -> Iterator[pb.KeyPart]:
    if isinstance(key, tuple | list):
        for part in key:
            yield from key_parts(part)
    else:
        yield pb.KeyPart(number=float(key)) if isinstance(key, Real) else pb.KeyPart(text=str(key))


def read_key(message: pb.Key) -> tuple[float | str, ...]:
    if any(math.isnan(part.number) for part in message.parts):
        raise PluginError("the server's key is not a number")
    return tuple(part.text if part.HasField("text") else part.number for part in message.parts)
