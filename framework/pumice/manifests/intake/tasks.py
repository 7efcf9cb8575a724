"""Reads pods as tasks. What the API server says wins, except over decisions whose writes are still on their way."""

import math
from collections.abc import Callable

from pumice.errors import InputError
from pumice.manifests.checkpoints import only_checkpointed
from pumice.manifests.claim_annotation import CLAIM
from pumice.manifests.intake.declarations import DeclarationIntake
from pumice.manifests.intake.groups import group_name
from pumice.manifests.intake.jobs import JobIntake
from pumice.manifests.intake.lost_pods import LostPods
from pumice.manifests.intake.named_queues import names_a_queue
from pumice.manifests.kinds import POD, Object
from pumice.manifests.meta import annotations_of, condition_of, is_deleting, labels_of, spec_of, status_of
from pumice.manifests.pods import GROUP_NAME, read_task, resized_request
from pumice.manifests.read_guard import ReadGuard
from pumice.manifests.store import Store
from pumice.model import pod_evictions
from pumice.model.changes import NEW_PRIORITY
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.node import Node
from pumice.model.reasons import DEPARTURE, FOREIGN_POD, PLACEMENT, grew
from pumice.model.task import BINDING, CLAIMED, FAILED, GATED, LEAVING, PENDING, RUNNING, SUCCEEDED, Task, TaskState
from pumice.model.timers import Timers
from pumice.model.values import parse_time
from pumice.options import Options

_FINISHED = {"Succeeded": SUCCEEDED, "Failed": FAILED}
_HUGE_REQUEST = 2**40
"""It would take millions of pods with smaller requests to overflow a node's totals."""
_SIZE_FIELDS = ("containers", "initContainers", "resources", "overhead", "nodeName")


class TaskIntake:
    """Makes, edits and removes tasks as their pods change, and wakes the jobs that a change could help."""

    def __init__(
        self,
        store: Store,
        cluster: Cluster,
        options: Options,
        jobs: JobIntake,
        declarations: DeclarationIntake,
        guard: ReadGuard,
    ) -> None:
        self.timers: Timers[str] = Timers()
        """When a pod may come to count as lost, by the pod's key."""
        self.workload_of: Callable[[Object, Task], Job | None] = lambda pod, task: None
        """Finds the job of a pod that belongs to a Kueue Workload."""
        self.emptied: dict[Job, None] = {}
        """Jobs that may have lost their last task."""
        self.regrouped: dict[str, None] = {}
        """The keys of groups that gained or lost a pod of another scheduler, or of a Workload."""
        self.naming_queues: dict[Job, None] = {}
        """The Workloads of which a pod was read that names a PodGroup or a Volcano Queue."""
        self._store = store
        self._cluster = cluster
        self._names = options.scheduler_names
        self._jobs = jobs
        self._declarations = declarations
        self._guard = guard
        self._by_key: dict[str, Task] = {}
        self._foreign_groups: dict[str, str] = {}
        self._lost_pods = LostPods()
        self._lost_by: dict[Task, Job] = {}
        """The job of each pod that counts as lost."""

    def read_node(self, name: str, obj: Object | None, now: float) -> None:
        """Have a node's pods read again if it has failed or recovered."""
        if self._lost_pods.read_node(name, obj, now) and (node := self._cluster.nodes.by_name.get(name)):
            for task in node.tasks_on_node:
                self.timers.set(task.key, now)

    def read(self, key: str, now: float, reread: bool = False) -> None:
        """Bring one pod's task up to date. With `reread`, its job is looked up again even if the pod is unchanged."""
        pod = self._store.get(POD, key)
        ours = pod is not None and spec_of(pod).get("schedulerName") in self._names
        self._read(key, pod, ours, now, reread)
        job = task.job if (task := self._by_key.get(key)) else None
        self._note_foreign_group(key, pod, ours and not (job and job.workload))

    def _read(self, key: str, pod: Object | None, ours: bool, now: float, reread: bool) -> None:
        task = self._by_key.get(key)
        if task and (pod is None or pod["metadata"]["uid"] != task.uid):
            self._remove(key, task, now)
            task = None
        if pod is None:
            return
        state, node_name = self._state(pod, task, ours)
        if state is None:
            if task:
                self._remove(key, task, now)
            return
        was_lost = task is not None and self._forget_lost(task)
        if state.present and self._is_lost(key, pod, node_name, ours, now):
            self._read_lost(key, pod, task, ours, node_name, now)
            return
        if task is None or reread or was_lost or not _asks_the_same(task.pod, pod) or _is_resized(task, pod):
            self._reread(key, pod, task, ours, state, node_name, now)
            return
        task.update_pod(pod)
        if task.device_needs:
            self._cluster.devices.note_change(task)
        if state is PENDING and task.state is GATED and task.job and task.job.workload:
            self._reread(key, pod, task, ours, state, node_name, now)
        elif state is not task.state or node_name != (task.node.name if task.node else ""):
            before, node = task.state, task.node
            self._cluster.move(task, state, self._cluster.nodes.node(node_name) if node_name else None)
            self._moved(task, before, node, now)

    def _state(self, pod: Object, task: Task | None, ours: bool) -> tuple[TaskState | None, str]:
        """The state and the node name that the pod's task is to have. The state is None if the pod needs no task."""
        cluster, spec, uid = self._cluster, spec_of(pod), pod["metadata"]["uid"]
        finished, deleting = _FINISHED.get(status_of(pod).get("phase", "")), is_deleting(pod)
        if (finished or deleting) and pod_evictions.end_eviction(cluster, uid):
            cluster.wake(DEPARTURE)
        if finished:
            return finished if ours else None, ""
        if node_name := spec.get("nodeName"):
            return LEAVING if deleting or uid in cluster.evictions else RUNNING, node_name
        if deleting or not ours:
            return None, ""
        if task and task.node and task.state in (CLAIMED, BINDING, LEAVING):
            return task.state, task.node.name
        return GATED if spec.get("schedulingGates") else PENDING, ""

    def _is_lost(self, key: str, pod: Object, node_name: str, ours: bool, now: float) -> bool:
        """Whether the pod counts as lost by now. If it will later, a timer is set."""
        may_run = ours and spec_of(pod).get("nodeName") and pod["metadata"]["uid"] not in self._cluster.evictions
        lost_at = self._lost_pods.lost_at(pod, node_name) if may_run or is_deleting(pod) else math.inf
        if now < lost_at < math.inf:
            self.timers.set(key, lost_at)
        return now >= lost_at

    def _read_lost(self, key: str, pod: Object, old: Task | None, ours: bool, node_name: str, now: float) -> None:
        """Take a pod out of its job and its queue. It keeps its room, which no eviction or wait would free."""
        self._reread(key, pod, old, False, RUNNING, node_name, now)
        if ours and (task := self._by_key.get(key)):
            job = self._lost_by[task] = self._job_of(pod, task, now)
            job.add_lost(task)
            self._left(job)

    def _forget_lost(self, task: Task) -> bool:
        """Returns whether the task counted as lost."""
        if job := self._lost_by.pop(task, None):
            job.remove_lost(task)
            self._cluster.touch(job)
        return job is not None

    def _job_of(self, pod: Object, task: Task, now: float) -> Job:
        return self.workload_of(pod, task) or self._jobs.job_for(f"{task.namespace}/{group_name(pod)}", pod, now)

    def _reread(
        self, key: str, pod: Object, old: Task | None, ours: bool, state: TaskState, node_name: str, now: float
    ) -> None:
        cluster = self._cluster
        task = self._parse(key, pod, bool(node_name))
        if (
            task
            and node_name
            and not (old and old.node and old.request == task.request)
            and self._overflows(task, node_name)
        ):
            self._guard.warn(pod, "Invalid", f"it is not counted: the pods on node {node_name} request far too much")
            task = None
        if task is None:
            if old:
                self._remove(key, old, now)
            return
        job = self._job_of(pod, task, now) if ours else None
        if job and job.workload and names_a_queue(task.annotations):
            self.naming_queues[job] = None
        if task.state is GATED and not state.present and state.wanted:
            state, node_name = GATED, ""
        before, node, old_job = (old.state, old.node, old.job) if old else (None, None, None)
        left_job = old_job if old_job is not job else None
        if left_job and state is CLAIMED:
            state, node_name = PENDING, ""
        task.assign(job, state, cluster.nodes.node(node_name) if node_name else None)
        self._declarations.link(task, old)
        is_checkpoint = old is not None and before is state and old_job is job and _has_only_checkpointed(old.pod, pod)
        if old:
            if old.state.stays and (old.request != task.request or old.labels != task.labels or old_job is not job):
                cluster.wake()
            cluster.update_task(old, task)
            task = old
        else:
            self._by_key[key] = task
            cluster.add_task(task)
        if cluster.pod_index.add(task):
            cluster.wake(NEW_PRIORITY)
        if left_job:
            self._left(left_job)
        if not is_checkpoint:
            self._moved(task, before, node, now)

    def _overflows(self, task: Task, node_name: str) -> bool:
        if max(task.request.values(), default=0) < _HUGE_REQUEST:
            return False
        nodes = self._cluster.nodes
        return node_name in nodes.by_name and not nodes.can_count(task.request, nodes.by_name[node_name])

    def _parse(self, key: str, pod: Object, on_a_node: bool) -> Task | None:
        try:
            return read_task(pod)
        except Exception as error:
            self._guard.failed(POD, key, error)
        if not on_a_node:
            return None
        # It takes up room all the same.
        sizes = {field: value for field, value in spec_of(pod).items() if field in _SIZE_FIELDS}
        try:
            task = read_task({**pod, "spec": sizes})
        except InputError:
            return None
        task.update_pod(pod)
        task.forbid_eviction()
        return task

    def _moved(self, task: Task, before: TaskState | None, node: Node | None, now: float) -> None:
        """Wake the jobs, and tell the feeds, that a task's change from this state and node concerns."""
        cluster, job, state = self._cluster, task.job, task.state
        expected = before is not None and before.stays and node is task.node
        if before and before.stays and not (state.stays and expected):
            cluster.note_freed(node)
            if node and before is RUNNING and not state.stays:
                cluster.note_stopped(task, node, now)
        elif before is LEAVING and state is not LEAVING:
            cluster.wake(DEPARTURE)
        if state.present and not (expected and before is not CLAIMED):
            scheduled = condition_of(task.pod, "PodScheduled") or {}
            since = scheduled.get("lastTransitionTime") if scheduled.get("status") == "True" else None
            task.set_started_at(parse_time(since or status_of(task.pod).get("startTime")) or task.created or now)
            cluster.wake(FOREIGN_POD)
            cluster.wake(PLACEMENT)
            if job:
                cluster.wake(grew(job.queue.name, job.priority))
        if node and node is not task.node:
            cluster.nodes.release(node)
        if job:
            if state is RUNNING and not (job.workload or job.admitted):
                cluster.admit(job)
            if not (before is BINDING and state is RUNNING):
                cluster.note_input(job)
            if job.min_resources and before is not state and (before is GATED or state in (GATED, SUCCEEDED, FAILED)):
                cluster.note_admission(job)
            cluster.touch(job)

    def _remove(self, key: str, task: Task, now: float) -> None:
        cluster = self._cluster
        del self._by_key[key]
        self.timers.cancel(key)
        pod_evictions.end_eviction(cluster, task.uid)
        cluster.remove_task(task)
        cluster.pod_index.remove(task)
        self._forget_lost(task)
        if task.node:
            cluster.nodes.release(task.node)
            cluster.wake(DEPARTURE)
            if task.state.stays:
                cluster.note_freed(task.node)
            if task.state is RUNNING:
                cluster.note_stopped(task, task.node, now)
        if task.job:
            if task.state is SUCCEEDED:
                task.job.note_success_deleted(task)
            self._left(task.job)

    def _left(self, job: Job) -> None:
        """The job has lost a task."""
        self._cluster.touch(job)
        self._cluster.note_input(job)
        if not job.tasks:
            self.emptied[job] = None

    def _note_foreign_group(self, key: str, pod: Object | None, ours: bool) -> None:
        """Count the pods that name a PodGroup and are not in its job, so that no room is kept for that job."""
        named = annotations_of(pod).get(GROUP_NAME) if pod else None
        if pod and ours and named and named == group_name(pod):
            named = None
        group, before = f"{key.partition('/')[0]}/{named}" if named else None, self._foreign_groups.get(key)
        if group == before:
            return
        members = self._jobs.foreign_members
        if before:
            del self._foreign_groups[key]
            members[before] -= 1
            if not members[before]:
                del members[before]
                self.regrouped[before] = None
        if group:
            self._foreign_groups[key] = group
            members[group] += 1
            self.regrouped[group] = None


def _is_resized(task: Task, pod: Object) -> bool:
    """Whether the pod's status now gives it another size than its task has."""
    if "nodeName" not in spec_of(pod):
        return False
    try:
        resized = resized_request(pod)
        return resized_request(task.pod) is not None if resized is None else resized != task.request
    except InputError:
        return True


def _has_only_checkpointed(old: Object, new: Object) -> bool:
    if not only_checkpointed(annotations_of(old), annotations_of(new)):
        return False
    return _asks_the_same(old, new | {"metadata": new["metadata"] | {"annotations": annotations_of(old)}})


def _asks_the_same(old: Object, new: Object) -> bool:
    """Whether two versions of a pod differ only in their status, their node or Pumice's claim annotation."""
    old_spec, new_spec = spec_of(old), spec_of(new)
    if "nodeName" in new_spec:
        old_spec = {**old_spec, "nodeName": new_spec["nodeName"]}
    old_annotations, new_annotations = annotations_of(old), annotations_of(new)
    return (
        old_spec == new_spec
        and labels_of(old) == labels_of(new)
        and old["metadata"].get("ownerReferences") == new["metadata"].get("ownerReferences")
        and (old_annotations == new_annotations or {**old_annotations, CLAIM: ""} == {**new_annotations, CLAIM: ""})
    )
