"""Conversions between Python's values and the protocol's messages. `mirror` reads the model's objects back."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

import msgspec

from pumice.api import PERMIT, Job, Kind, Node, Object, PluginError, Queue, Reason, Task, TaskState, kinds
from pumice.hooks.combining import VOTE
from pumice.hooks.declaration import NUMBER, TRUTH, HookSpec
from pumice.remote.v1 import plugin_pb2 as pb

STATES: dict[TaskState, Any] = {state: pb.TaskState.Value(f"TASK_STATE_{state.name}") for state in TaskState}
LIMITS = [("grpc.max_receive_message_length", 64 * 2**20), ("grpc.max_send_message_length", 64 * 2**20)]

# Fields that the model and the protocol spell alike.
TASK_FIELDS = (
    "uid",
    "reserved",
    "role",
    "priority",
    "priority_class",
    "preemptable",
    "may_preempt",
    "created",
    "started_at",
)
JOB_FIELDS = ("uid", "created", "min_member", "preemptable", "may_preempt", "admitted", "was_whole")
JOB_MAPS = ("labels", "annotations", "min_roles", "min_resources")
QUEUE_FIELDS = ("exists", "open", "created", "weight", "priority", "reclaimable", "problem")
QUEUE_MAPS = ("labels", "annotations", "deserved", "guarantee", "capability")

_MOST = 2**63 - 1
_TASK_ATTRIBUTES = frozenset(name for name in dir(Task) if not name.startswith("_"))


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
        declared_features=node.declared_features,
    )


def task(task: Task) -> pb.Task:
    return pb.Task(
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
    """The mapping with its numbers cut to 64 bits, which sums of amounts can outgrow; None if it is empty."""
    return {key: value if isinstance(value, str) else min(value, _MOST) for key, value in values.items()} or None


def kind(kind: Kind) -> pb.Kind:
    return pb.Kind(
        group=kind.group, name=kind.name, plural=kind.plural, versions=kind.versions, namespaced=kind.namespaced
    )


def read_kind(message: pb.Kind) -> Kind:
    versions = tuple(message.versions) or ("v1",)
    known = kinds.KNOWN.get((message.group, message.name))
    return known or Kind(message.group, message.name, message.plural, versions, message.namespaced)


def answer(spec: HookSpec, value: object) -> pb.Answer:
    """A hook's answer in Python as a message."""
    if value is None:
        return pb.Answer()
    if isinstance(value, Reason):
        return pb.Answer(reason=_reason(value))
    if value is PERMIT or spec.answer is TRUTH:
        return pb.Answer(yes=bool(value))
    return pb.Answer(key=pb.Key(parts=_key_parts(value)))


def read_answer(spec: HookSpec, message: pb.Answer) -> object:
    """What the hook would have returned in Python. Raises PluginError if the server failed."""
    match message.WhichOneof("value"):
        case "error":
            raise PluginError(message.error)
        case "yes" if spec.rule is VOTE:
            return PERMIT if message.yes else Reason("the plugin's server refuses it")
        case "yes":
            return message.yes
        case "reason":
            return _read_reason(message.reason)
        case "key":
            key = _read_key(message.key)
            return next(iter(key), None) if spec.answer is NUMBER else key
    return None


def read_task_reads(message: pb.Answer | pb.JudgeResponse) -> list[str]:
    """What an answer depends on, for `Shape.note`. If the server does not say, it depends on which task it is."""
    if not message.HasField("reads"):
        return ["uid"]
    for read in message.reads.task:
        is_key = read.startswith(("labels[", "annotations[", "request[")) and read.endswith("]")
        if not (is_key or read in _TASK_ATTRIBUTES):
            raise PluginError(f"the server reads {read[:60]!r}, which is no field of a task")
    return list(message.reads.task)


def _reason(reason: Reason) -> pb.Reason:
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


def _read_reason(message: pb.Reason) -> Reason:
    optional = {name: getattr(message, name) for name in ("queue", "retry_after", "until") if message.HasField(name)}
    return Reason(
        message.message,
        message.code or "Refused",
        numbers=dict(sorted(message.numbers.items())),
        resources=tuple(message.resources),
        permanent=message.permanent,
        **optional,
    )


def _key_parts(key: object) -> Iterator[pb.KeyPart]:
    if isinstance(key, tuple | list):
        for part in key:
            yield from _key_parts(part)
    else:
        yield pb.KeyPart(number=float(key)) if isinstance(key, Real) else pb.KeyPart(text=str(key))


def _read_key(message: pb.Key) -> tuple[float | str, ...]:
    if any(math.isnan(part.number) for part in message.parts):
        raise PluginError("the server's key is not a number")
    return tuple(part.text if part.HasField("text") else part.number for part in message.parts)


class _Metadata(msgspec.Struct, omit_defaults=True):
    """As much of an object's metadata as an event about it needs."""

    name: str
    uid: str
    namespace: str = ""


class _Reference(msgspec.Struct, rename="camel"):
    """As much of an API object as an event about it needs."""

    api_version: str
    kind: str
    metadata: _Metadata


def read_warned_object(message: pb.WarningEvent) -> Object:
    try:
        about: Object = msgspec.to_builtins(msgspec.json.decode(message.object_json, type=_Reference))
    except msgspec.DecodeError as error:
        raise PluginError(f"the server warns about something that is no object: {error}") from None
    return about
