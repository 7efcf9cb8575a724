"""Conversions between Python's values and the protocol's messages. `mirror` reads the model's objects back."""

from typing import Any

import msgspec

from pumice.api import Job, Kind, ManagedPods, Node, Object, PluginError, Queue, Task, TaskState, kinds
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
        local_queue=job.workload.local_queue if job.workload else "",
        volcano_queue=queue_id(job.named_queue) if job.named_queue else "",
        topology=msgspec.json.encode((job.network, job.subgroups)) if job.network or job.subgroups else b"",
        allocated=capped(job.allocated),
        members=job.members,
        pending=len(job.pending),
        started_at=job.started_at,
        priority=min(job.priority, _MOST),
        **{name: getattr(job, name) for name in JOB_FIELDS},
        **{name: capped(getattr(job, name)) for name in JOB_MAPS},
    )


def queue(queue: Queue) -> pb.Queue:
    return pb.Queue(
        id=queue_id(queue),
        name=queue.name,
        kind=queue.kind,
        parent=queue_id(queue.parent) if queue.parent else "",
        allocated=capped(queue.allocated),
        requested=capped(queue.requested),
        affinity=msgspec.json.encode(queue.affinity) if queue.affinity else b"",
        misplaced=queue.misplaced,
        **{name: getattr(queue, name) for name in QUEUE_FIELDS},
        **{name: capped(amounts) for name in QUEUE_MAPS if (amounts := getattr(queue, name))},
    )


def capped(values: Any) -> Any:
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


def managed_pods(managed: ManagedPods) -> pb.ManagedPods:
    return pb.ManagedPods(resources=managed.resources, labels=managed.labels, annotations=managed.annotations)


def read_managed_pods(message: pb.ManagedPods) -> ManagedPods:
    return ManagedPods(tuple(message.resources), tuple(message.labels), tuple(message.annotations))


def read_task_reads(message: pb.Answer | pb.JudgeResponse) -> list[str]:
    """What an answer depends on, for `Shape.note`. If the server does not say, it depends on which task it is."""
    if not message.HasField("reads"):
        return ["uid"]
    for read in message.reads.task:
        is_key = read.startswith(("labels[", "annotations[", "request[")) and read.endswith("]")
        if not (is_key or read in _TASK_ATTRIBUTES):
            raise PluginError(f"the server reads {read[:60]!r}, which is no field of a task")
    return list(message.reads.task)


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
