"""The whole model, and the one place where its totals change.

Every total is the sum of what each task adds in its present state. So a change is always: take the task out of the
totals, alter it, put it back. Events and decisions both go through here, and undoing a decision is just another move.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Final

from msgspec import structs

from pumice.model.changes import NEW_PRIORITY, Changes
from pumice.model.declarations import Declarations, job_address
from pumice.model.device_users import Assigner, DeviceUsers
from pumice.model.devices import Device
from pumice.model.failures import Failures
from pumice.model.job import Job, JobSpec, LostPod
from pumice.model.ledger import Ledger
from pumice.model.move_holds import MoveHold
from pumice.model.node import Node, NodeSpec, NodeTable
from pumice.model.plugin_cache import Caller
from pumice.model.pod_index import PodIndex
from pumice.model.promises import Promises
from pumice.model.queue import ROOT, Queue
from pumice.model.reasons import FOREIGN_POD
from pumice.model.resources import FrozenMap, Resources, add, total_of
from pumice.model.run_times import RunTimes
from pumice.model.task import (
    BINDING,
    CLAIMED,
    FAILED,
    GATED,
    PENDING,
    RUNNING,
    SUCCEEDED,
    Placement,
    Task,
    TaskState,
)
from pumice.model.victim import Eviction

_TOTALS: Final = ("allocated", "claimed", "requested", "shielded")

_COPIED_ON_UPDATE = tuple(field for field in Task.__slots__ if field not in ("started_at", "devices"))


class Cluster(Changes):
    """Everything that the scheduler knows: nodes, tasks, jobs and queues, with their totals."""

    def __init__(self) -> None:
        super().__init__()
        self.caller = Caller()
        self.nodes = NodeTable(self.caller)
        self.tasks: dict[str, Task] = {}
        """Every task by UID. Other schedulers' pods are among them once they have a node."""
        self.jobs: dict[str, Job] = {}
        """The jobs of Volcano's queues, by key. Those of Workloads are in `ledger`."""
        self.seated_jobs: dict[tuple[Queue, int], set[Job]] = {}
        """The jobs that hold or have claimed a node, by queue and priority. Searches for victims start here, because
        clusters keep many jobs that are finished."""
        self.root = Queue(ROOT)
        self.queues: dict[str, Queue] = {ROOT: self.root}
        """Volcano's queues, by name. Kueue's are in `ledger`."""
        self.outside_queues: dict[str, int] = {}
        """What the pods hold or have claimed that count in no Volcano queue: Workloads' and other schedulers'."""
        self.promises = Promises(self.nodes.total)
        self.ledger = Ledger()
        self.declarations = Declarations()
        self.run_times = RunTimes()
        self.pod_index = PodIndex()
        self.devices = DeviceUsers()
        self.failures = Failures()
        self.evictions: dict[str, Eviction] = {}
        """The evictions that are under way, by pod UID; see `pod_evictions.py`."""
        self.move_holds: dict[MoveHold, None] = {}
        """The places that are held for moved pods, as an ordered set."""
        self.fresh: dict[Task, str] = {}
        """The tasks that got a node in the running cycle, each with that node's name. Their binds are sent when the
        cycle ends, and until then another task can take their place at no cost."""
        self.share_limits: Mapping[Queue, Resources] = {}
        """The queues that have a `share_limit`."""
        self.on_count: list[Callable[[Task, Node, int], None]] = []
        """Called with +1 whenever a task is counted on a node, and with -1 when it is taken off."""

    def forget_gone_jobs(self) -> None:
        """Keep the feeds from growing without limit in a standby scheduler, where nobody reads them."""
        self.input_changes.clear()
        self.promises.update()
        for feed in (*self._job_feeds, *self.demand_changed.values()):
            if len(feed) > 1000 + 2 * (len(self.jobs) + len(self.ledger.jobs)):
                for job in [job for job in feed if not self.is_attached(job)]:
                    del feed[job]

    def touch(self, job: Job) -> None:
        """Tell the feeds of a lasting change of a job or its tasks."""
        if not job.workload:
            self._review_promise(job)
        for feed in self._job_feeds:
            feed[job] = None

    def announce(self, job: Job) -> None:
        """Tell the feeds that want to know that only the job's reason for waiting changed."""
        if not job.workload:
            self._review_promise(job)
        for feed in self._reason_feeds:
            feed[job] = None

    def _review_promise(self, job: Job) -> None:
        """Have what is promised to the job counted again. If that is less now, other jobs may be admitted."""
        if self.promises.has_shrunk(job):
            self.promises.forget_job(job)  # Or it would seem to shrink again, until somebody reads the totals.
            self.note_admission(job)
        self.promises.dirty[job] = None

    def set_share_limits(self, limits: Mapping[Queue, Resources]) -> None:
        if limits != self.share_limits:
            for queue in (*self.share_limits, *limits):
                queue.share_limit = limits.get(queue, {})
            self.share_limits = limits
            self.queue_edits += 1

    def set_node(self, name: str, spec: NodeSpec | None) -> None:
        """Take a node's new state, or with None its removal. A heartbeat changes nothing and wakes nobody."""
        if spec is None and name not in self.nodes.by_name:
            return
        node = self.nodes.node(name)
        if spec and name in self.devices.offers:
            own, offers = spec.allocatable, total_of(self.devices.offers[name].values())
            offered = {resource: amount for resource, amount in offers.items() if not own.get(resource)}
            spec = structs.replace(spec, allocatable={**own, **offered}, offered=frozenset(offered))
        if (before := node.spec()) == spec:
            return
        self.nodes.update(node, spec)
        if not (before and spec and structs.replace(before, images=spec.images) == spec):
            self.input_changes.add(None)
            self.wake()

    def offer_devices(self, plugin: str, name: str, amounts: Resources) -> None:
        """Replace what a plugin adds to the `allocatable` of the node of this name, which need not exist yet."""
        offers = self.devices.offers.pop(name, {})
        before = offers.pop(plugin, {})
        if amounts:
            offers[plugin] = dict(amounts)
        if offers:
            self.devices.offers[name] = offers
        if before != amounts and (node := self.nodes.by_name.get(name)) and (spec := node.spec()):
            own = {resource: amount for resource, amount in spec.allocatable.items() if resource not in spec.offered}
            self.set_node(name, structs.replace(spec, allocatable=own, offered=frozenset()))

    def set_pools(self, sizes: Resources) -> None:
        """Take the sizes of all counted pools."""
        if sizes != self.nodes.pools:
            self.nodes.set_pools(sizes)
            self.input_changes.add(None)
            self.wake()

    def note_stopped(self, task: Task, node: Node, now: float) -> None:
        """Record that a running pod has ended or is being deleted, through no decision of the scheduler."""
        if job := task.job:
            if task.state in (SUCCEEDED, FAILED):
                self.run_times.record(job, now - task.started_at)
            if task.state is not SUCCEEDED:
                job.note_pod_lost(LostPod(task, node, now))

    def add_task(self, task: Task) -> None:
        self.tasks[task.uid] = task
        if task.job and not task.reserved:
            task.job.tasks[task.uid] = task
            task.job.has_had_tasks = True
        resources = self.devices.resources
        if task.resource_claims or task.device_needs or (resources and not resources.isdisjoint(task.request)):
            self._add_device_user(task)
        self._count(task, 1, demand=True)

    def _add_device_user(self, task: Task) -> None:
        if task.reserved:
            task.devices = self.devices.assign(task, task.node) if task.node and task.device_needs else ()
        elif task.pod and not task.device_needs:  # Otherwise it only stands for a pod.
            self.devices.track(task)

    def remove_task(self, task: Task) -> None:
        self._count(task, -1, demand=True)
        if task in self.devices.own_requests:
            self.devices.untrack(task)
        del self.tasks[task.uid]
        if task.job and not task.reserved:
            del task.job.tasks[task.uid]

    def add_move_hold(self, place: MoveHold) -> None:
        self.move_holds[place] = None
        self.add_task(place.stand_in)
        for queue in place.queues:
            add(queue.held, place.stand_in.request)

    def remove_move_hold(self, place: MoveHold) -> None:
        del self.move_holds[place]
        self.remove_task(place.stand_in)
        for queue in place.queues:
            add(queue.held, place.stand_in.request, -1)

    def add_nominee(self, task: Task) -> None:
        """Count a reserved task on the node that another scheduler has nominated for its pod."""
        self.nodes.nominees[task.key] = task
        self.add_task(task)
        self.wake(FOREIGN_POD)

    def remove_nominee(self, task: Task) -> None:
        del self.nodes.nominees[task.key]
        self.remove_task(task)
        self.note_freed(task.node)
        if task.node:
            self.nodes.release(task.node)

    def update_task(self, task: Task, new: Task) -> None:
        """Make a task like `new`, which is its pod read again. Plugins may hold on to a task, so the object stays."""
        self.remove_task(task)
        if new.node is not task.node:
            task.devices = ()
        for field in _COPIED_ON_UPDATE:
            setattr(task, field, getattr(new, field))
        self.add_task(task)

    def set_device_needs(
        self, task: Task, needs: tuple[Hashable, ...], request: FrozenMap[int], held: tuple[Device, ...]
    ) -> None:
        """Take what plugins have read of a pod that asks for devices. It has those that are `held` if it is bound."""
        node, is_bound = task.node, bool(task.node and task.pod["spec"].get("nodeName"))
        before = task.request, task.devices
        if (needs, request, held if is_bound else task.devices) == (task.device_needs, *before):
            return
        self._count(task, -1, demand=True)
        task.set_device_needs(needs, request)
        if is_bound:
            task.devices = held
        elif node and task.state is CLAIMED:
            self.devices.prefer(task, node, task.devices)
            task.devices = self.devices.assign(task, node)
        self._count(task, 1, demand=True)
        if node and before != (request, task.devices):
            self.note_freed(node)
            self.wake(FOREIGN_POD)  # Claims are checked against it.
        if task.job:
            self.touch(task.job)

    def move(self, task: Task, state: TaskState, node: Node | None, devices: tuple[Device, ...] | None = None) -> None:
        """Give a task another state, on this node or on none. Without `devices`, plugins assign those that it needs."""
        if task.state is BINDING and state is RUNNING and node and node is task.node:
            self._confirm(task, node)
            return
        demand = task.state.wanted != state.wanted
        if task.state is PENDING and task.job and not (demand or task.reserved):
            del task.job.pending[task]  # The commonest move by far, and a pending task counts nowhere else.
        else:
            self._count(task, -1, demand)
        if devices is not None:
            task.devices = devices
        elif task.device_needs or task.devices:
            task.devices = self.devices.after_move(task, state, node)
        task.state, task.node = state, node
        self._count(task, 1, demand)

    def restore(self, task: Task, placement: Placement) -> None:
        """Put a task back where `Task.placement` found it."""
        self.move(task, placement.state, placement.node, placement.devices)

    def change_plugins(self, task_counted: list[Callable[[Task, Node, int], None]]) -> None:
        """Start afresh for the plugins of a new conf. `task_counted` tells them of each task that a node counts."""
        self.on_count = task_counted
        self.demand_changed |= {queue: {} for queue in self.queues.values()}
        self.nodes.forget_plugin_values()
        self.wake()

    def change_device_plugins(
        self,
        assigner: Assigner,
        read_stand_in: Callable[[Task], None],
        resources_added: Callable[[str, Collection[str]], None],
    ) -> None:
        """Withdraw the last conf's offers, and have the new plugins read every pod that asks for devices."""
        devices = self.devices
        for name, plugin in [(name, plugin) for name, offers in devices.offers.items() for plugin in offers]:
            self.offer_devices(plugin, name, {})
        devices.resources, devices.assigner, devices.read_stand_in = frozenset(), assigner, read_stand_in
        devices.resources_added = resources_added
        devices.stale.update(dict.fromkeys(devices.own_requests))

    def add_device_resources(self, names: Iterable[str]) -> None:
        """Have the plugins read the pods that request one of these, from now on."""
        devices = self.devices
        resources = frozenset(names) - devices.resources
        devices.resources |= resources
        for task in self.tasks.values() if resources else ():
            if task in devices.own_requests:
                devices.note_change(task)
            elif task.pod and not (task.reserved or resources.isdisjoint(task.request)):
                devices.track(task)

    def admit(self, job: Job) -> None:
        """Let a PodGroup past `Pending`."""
        job.admitted = True
        self.touch(job)

    def start(self, tasks: list[Task], now: float) -> None:
        """Make the placement of these tasks final."""
        for task in tasks:
            task.started_at = now
            if (job := task.job) and job.members > job.most_members:
                job.most_members = job.members
            self.fresh[task] = task.node.name if task.node else ""

    def take_fresh(self) -> list[Task]:
        """The tasks to bind, at the end of a cycle."""
        tasks = list(self.fresh)
        self.fresh.clear()
        return tasks

    def withdraw(self, tasks: Iterable[Task]) -> dict[str, str]:
        """Take back the binds of those tasks that are `fresh`. Returns the nodes that they had, by pod key."""
        withdrawn = {task.key: self.fresh.pop(task) for task in tasks if task in self.fresh}
        for name in withdrawn.values():
            self.note_freed(self.nodes.by_name[name])
        return withdrawn

    def bind_refused(self, task: Task, why: str, now: float) -> None:
        """Make a task pending again whose bind was given up. Its job pauses, unless the node was simply gone."""
        node = task.node
        self.move(task, PENDING, None)
        if node:
            self.nodes.release(node)
        if job := task.job:
            job.set_back(f"a bind was refused ({why})", now)
            if node and not node.exists:
                job.paused_until = now
            self.touch(job)
        self.wake()

    def _confirm(self, task: Task, node: Node) -> None:
        """The API server shows that a task is bound. That changes no total."""
        for sign, state in ((-1, BINDING), (1, RUNNING)):
            task.state = state
            for listener in self.on_count:
                listener(task, node, sign)
        self.nodes.touch(node.row)

    def add_job(self, job: Job) -> None:
        (self.ledger.jobs if job.workload else self.jobs)[job.key] = job
        job.declaration = self.declarations.of(job_address(job.key, is_workload=job.workload is not None))
        self.attach(job)

    def remove_job(self, job: Job) -> None:
        """Forget a job that has no tasks left."""
        self.detach(job)
        del (self.ledger.jobs if job.workload else self.jobs)[job.key]

    def edit_job(self, job: Job, spec: JobSpec) -> None:
        """Change a job that is in the cluster, and move its tasks to the totals in which they now count."""
        with self.editing(job):
            job.set_spec(spec)
            for task in job.tasks.values():
                task.subgroup = job.subgroup_of(task)

    def set_named_queue(self, job: Job, queue: Queue | None) -> None:
        """Have a Workload's pods count in this Volcano queue, or in none."""
        if queue is not job.named_queue:
            if job.seated or job.named_queue:
                self.wake()
            with self.editing(job):
                job.named_queue = queue

    def attach(self, job: Job) -> None:
        """Enter a job in its queue."""
        if job.priority not in job.queue.jobs:
            self.wake(NEW_PRIORITY)
        job.queue.jobs.setdefault(job.priority, {})[job] = None
        self.touch(job)

    def detach(self, job: Job) -> None:
        """Take a job out of its queue."""
        by_priority = job.queue.jobs
        del by_priority[job.priority][job]
        if not by_priority[job.priority]:
            del by_priority[job.priority]
        self.touch(job)
        self.promises.forget_job(job)

    def is_attached(self, job: Job) -> bool:
        return job.queue.has(job)

    @contextmanager
    def editing(self, job: Job) -> Iterator[None]:
        """Take a job's tasks out of the totals while the block changes the job's queue, priority or minimums."""
        for task in job.tasks.values():
            self._count_in_job(task, job, -1, demand=True)
        self.detach(job)
        try:
            yield
        finally:
            self.attach(job)
            for task in job.tasks.values():
                self._count_in_job(task, job, 1, demand=True)

    def queue(self, name: str) -> Queue:
        """The Volcano queue of this name, or a placeholder for it."""
        if name not in self.queues:
            self.queues[name] = Queue(name)
        return self.queues[name]

    def relink(self, misplaced: Mapping[Queue, str]) -> None:
        """Rebuild Volcano's tree, and every total in it, from the parents that the queues name.

        `misplaced` says what is wrong with the ancestors of some queues, such as a cycle. Those go below the root.
        """
        own = {queue: [dict(queue.own(total)) for total in _TOTALS] for queue in self.queues.values()}
        for queue in own:
            queue.misplaced, queue.parent, queue.children = misplaced.get(queue, ""), None, []
            if queue.exists and queue is not self.root:
                queue.parent = self.root if queue.misplaced else self.queues[queue.parent_name or ROOT]
            queue.allocated, queue.claimed, queue.requested, queue.shielded = {}, {}, {}, {}
        for queue in sorted(own, key=lambda queue: queue.name):
            if queue.parent:
                queue.parent.children.append(queue)
        for top in (queue for queue in own if not queue.parent):
            for queue in top.walk():
                queue.path = (queue, *(queue.parent.path if queue.parent else ()))
                for ancestor in queue.path:
                    for total, amounts in zip(_TOTALS, own[queue], strict=True):
                        add(getattr(ancestor, total), amounts)
        self.promises.mark_all_dirty()

    def forget_queue(self, queue: Queue) -> None:
        self.promises.forget_queue(queue)
        del self.queues[queue.name]

    def _note_seated(self, job: Job) -> None:
        """The job has got its first node, or lost its last."""
        key = job.queue, job.priority
        if job.seated:
            self.seated_jobs.setdefault(key, set()).add(job)
        elif len(jobs := self.seated_jobs[key]) > 1:
            jobs.remove(job)
        else:
            del self.seated_jobs[key]

    def _count(self, task: Task, sign: int, demand: bool) -> None:
        """Add a task to every total, or with -1 take it out. `demand` includes its queues' `requested`."""
        if task.job and not task.reserved:
            self._count_in_job(task, task.job, sign, demand)
        elif not task.job and task.state.stays and task.state.present:
            add(self.outside_queues, task.request, sign)
        if node := task.node:
            self.nodes.count(task, node, sign)
            for listener in self.on_count:
                listener(task, node, sign)

    def _count_in_job(self, task: Task, job: Job, sign: int, demand: bool) -> None:
        state = task.state
        # A ClusterQueue is charged once, at admission, and not again for the pods.
        own = job.named_queue if job.workload else job.queue
        queues = own.path if own else ()
        if demand and state.wanted and own:
            self.demand_changed.setdefault(own, {})[job] = None
            for queue in queues:
                add(queue.requested, task.request, sign)
        if state is PENDING:
            if sign > 0:
                job.pending[task] = None
            else:
                del job.pending[task]
        elif state is GATED:
            job.gated += sign
        elif state.stays or state is SUCCEEDED:
            job.members += sign
            counts = job.members_by
            counts[task.role] = counts.get(task.role, 0) + sign
            if task.subgroup:
                counts[task.subgroup] = counts.get(task.subgroup, 0) + sign
            if state.stays:
                job.seated += sign
                if job.seated == (1 if sign > 0 else 0) and not job.workload:
                    self._note_seated(job)
                add(job.allocated, task.request, sign)
                if not own:
                    add(self.outside_queues, task.request, sign)
                for queue in queues:
                    add(queue.allocated, task.request, sign)
                    if not state.present:
                        add(queue.claimed, task.request, sign)
                if task.devices and own:
                    self.devices.charge(task, own, sign)
                if not (task.preemptable and job.preemptable):
                    for queue in queues:
                        add(queue.shielded, task.request, sign)
