"""The model as the JSON of Volcano's Go structs, which is what an extender decodes."""

from collections.abc import Iterable

from pumice.api import CPU, MEMORY, PODS, Job, Node, Object, Queue, Resources, Session, Task, TaskState, kinds, total_of
from pumice.model.values import format_time

_STATUS = {
    TaskState.GATED: 1,
    TaskState.PENDING: 1,
    TaskState.CLAIMED: 4,
    TaskState.BINDING: 8,
    TaskState.RUNNING: 32,
    TaskState.LEAVING: 64,
    TaskState.SUCCEEDED: 128,
    TaskState.FAILED: 256,
}
_READY = 1


def resource(amounts: Resources, max_tasks: int = 0) -> Object:
    """Volcano counts all but memory and pods in thousandths."""
    scalars = {name: n if name == PODS else n * 1000 for name, n in amounts.items() if name not in (CPU, MEMORY)}
    return {
        "MilliCPU": amounts.get(CPU, 0),
        "Memory": amounts.get(MEMORY, 0),
        "ScalarResources": scalars or None,
        "MaxTaskNum": max_tasks,
    }


def _requested(tasks: Iterable[Task]) -> Object:
    return resource(total_of({**task.request, PODS: 1} for task in tasks))


def task_info(task: Task) -> Object:
    request = _requested([task])
    return {
        "UID": task.uid,
        "Job": task.job.key if task.job else "",
        "Name": task.name,
        "Namespace": task.namespace,
        "TaskRole": task.role,
        "Resreq": request,
        "InitResreq": request,
        "NodeName": task.node.name if task.node else "",
        "Status": _STATUS[task.state],
        "Priority": task.priority,
        "Preemptable": task.preemptable,
        "BestEffort": not task.request,
        "SchGated": task.state is TaskState.GATED,
        "Pod": task.pod or {"metadata": {"name": task.name, "namespace": task.namespace, "uid": task.uid}},
    }


def node_info(session: Session, node: Node) -> Object:
    tasks = [task for task in node.tasks if not task.reserved]  # Volcano has nothing like reserved room.
    present = [task for task in tasks if task.state.present]
    used = total_of({**task.request, PODS: 1} for task in present)
    pods = node.allocatable.get(PODS, 0)
    allocatable = resource(node.allocatable, pods)
    return {
        "Name": node.name,
        "Node": session.objects(kinds.NODE).get(node.name),
        "State": {"Phase": _READY, "Reason": ""},
        "Releasing": _requested(task for task in present if not task.state.stays),
        "Pipelined": _requested(task for task in tasks if not task.state.present),
        "Idle": resource({name: n - used.get(name, 0) for name, n in node.allocatable.items()}, pods),
        "Used": resource(used),
        "Allocatable": allocatable,
        "Capacity": allocatable,
        "Tasks": {task.uid: task_info(task) for task in tasks},
    }


def job_info(session: Session, job: Job) -> Object:
    tasks = {uid: task_info(task) for uid, task in job.tasks.items()}
    by_status: dict[str, Object] = {}
    for uid, task in tasks.items():
        by_status.setdefault(str(task["Status"]), {})[uid] = task
    implied = {
        "metadata": {"name": job.name, "namespace": job.namespace, "annotations": job.annotations},
        "spec": {"minMember": job.min_member, "queue": job.queue.name},
    }
    return {
        "UID": job.key,
        "PgUID": job.uid,
        "Name": job.name,
        "Namespace": job.namespace,
        "Queue": job.queue.name,
        "Priority": job.priority,
        "MinAvailable": job.min_member,
        "TaskStatusIndex": by_status,
        "Tasks": tasks,
        "TaskMinAvailable": job.min_roles,
        "TaskMinAvailableTotal": sum(job.min_roles.values()),
        "Allocated": _requested(task for task in job.tasks.values() if task.state.stays and task.state.present),
        "TotalRequest": _requested(job.tasks.values()),
        "CreationTimestamp": format_time(job.created),
        "PodGroup": {**session.objects(kinds.POD_GROUP).get(job.key, implied), "Version": "v1beta1"},
        "Preemptable": job.preemptable,
    }


def queue_info(session: Session, queue: Queue) -> Object:
    return {
        "UID": queue.name,
        "Name": queue.name,
        "Weight": int(queue.weight),
        "Weights": queue.annotations.get("volcano.sh/hierarchy-weights", ""),
        "Hierarchy": queue.annotations.get("volcano.sh/hierarchy", ""),
        "Queue": session.objects(kinds.QUEUE).get(queue.name, {"metadata": {"name": queue.name}}),
    }


def session_info(session: Session) -> Object:
    return {
        "Jobs": {key: job_info(session, job) for key, job in session.jobs.items()},
        "Nodes": {node.name: node_info(session, node) for node in session.nodes if node.exists},
        "Queues": {name: queue_info(session, queue) for name, queue in session.queues.items() if queue.exists},
        "NamespaceInfo": {job.namespace: {"Name": job.namespace} for job in session.jobs.values()},
        "RevocableNodes": {},
        "NodeList": None,
    }
