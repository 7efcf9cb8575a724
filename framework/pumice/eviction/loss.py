"""The work that an eviction destroys, which is the one cost of a victim.

A pod's loss is its size times its time. Its size is its dominant share of the cluster. Its time runs from its start or
its last checkpoint, plus the few minutes that any restart takes. Losses are integers, so that equal plans tie exactly.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence

from pumice.manifests.checkpoints import stint_of, unsaved_since
from pumice.manifests.kinds import WORKLOAD
from pumice.manifests.kueue.stints import stints_by_quota
from pumice.manifests.restarts import Restart, RestartScope, restart_after
from pumice.manifests.store import Store
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.lost_work import LostWork
from pumice.model.resources import Resources
from pumice.model.task import CLAIMED, Task

RESTART_SECONDS = 300

_WHOLE_CLUSTER = 2**80
"""The size of a pod that asks for all of some resource."""
_SMALLEST = 2**50
"""Large enough to show in a plan's loss, which is a float."""
_PARTITION = "volcano.sh/partition-id"

Preempted = Callable[[Job, Sequence[Task]], Iterable[Task]]
"""The pods that these pods of a job would preempt on their return."""


class Losses:
    """Prices pods at one instant."""

    def __init__(self, cluster: Cluster, store: Store, now: float) -> None:
        self.preempted_on_return: Preempted | None = None
        self._cluster = cluster
        self._store = store
        self._now = now
        self._sizes: dict[Resources, int] = {}
        self._losses: dict[Task, int] = {}
        self._restarts: dict[tuple[Job, str], Restart] = {}
        self._priorities: dict[Job, int] = {}

    def size(self, request: Resources) -> int:
        """A request's dominant share of the cluster. A pod that requests nothing has the smallest size there is."""
        if (size := self._sizes.get(request)) is None:
            total = self._cluster.nodes.total
            shares = [amount * (_WHOLE_CLUSTER // total[name]) for name, amount in request.items() if total.get(name)]
            size = self._sizes[request] = max([_SMALLEST, *shares])
        return size

    def of(self, tasks: Iterable[Task]) -> int:
        """The loss of these pods together."""
        return sum(self.of_each(tasks))

    def of_each(self, tasks: Iterable[Task]) -> list[int]:
        """A pod whose bind has not been sent has nothing to restart."""
        known, fresh, now = self._losses, self._cluster.fresh, self._now
        losses, request, size = [], None, 0
        for task in tasks:
            if (loss := known.get(task)) is None:
                if task.request is not request:  # A gang's pods mostly share one.
                    request, size = task.request, self.size(task.request)
                since = unsaved_since(task.started_at, task.annotations, task.job, now)
                loss = known[task] = size if task in fresh else size * (int(now - since) + RESTART_SECONDS)
            losses.append(loss)
        return losses

    def work_of(self, tasks: Iterable[Task], quota_of: Job | None = None) -> LostWork:
        """What these pods have worked, and with `quota_of` also the pods of that Workload that are not Pumice's."""
        now, fresh = self._now, self._cluster.fresh
        stints = [stint_of(task, now) for task in tasks if task.state is not CLAIMED and task not in fresh]
        if quota_of and quota_of.workload:
            stints += stints_by_quota(quota_of, self._store.get(WORKLOAD, quota_of.key), now)
        return LostWork.of(stints)

    def restart_of(self, job: Job, task: Task, *, surely: bool) -> Hashable:
        """None unless evicting the pod stops others of its job. Pods that stop together have equal values."""
        scope, is_certain = self._restart_after(job, task)
        if scope is RestartScope.POD or (surely and not is_certain):
            return None
        return job, job.seated, task.role, task.labels.get(_PARTITION) if scope is RestartScope.PARTITION else None

    def falling_with(self, job: Job, tasks: Sequence[Task], whole: bool) -> Collection[Task]:
        """These pods, those that the job's controller stops with them, and the pods that any of them owns."""
        unlike = tasks if whole or len(tasks) == 1 else {(t.role, t.labels.get(_PARTITION)): t for t in tasks}.values()
        fallen = tasks if whole else [*tasks, *(mate for task in unlike for mate in self._restarted_with(job, task))]
        if owned := self._cluster.pod_index.owned:
            fallen, seen = list(fallen), set(fallen)
            for task in fallen:  # The list grows, so that what an owned pod owns falls too.
                more = [each for each in owned.get(task.uid, ()) if each.state.stays and each not in seen]
                fallen += more
                seen.update(more)
        return fallen if len(fallen) == len(tasks) else dict.fromkeys(fallen)

    def priced_with(self, job: Job, tasks: Sequence[Task], whole: bool) -> Collection[Task]:
        """The pods whose loss is the price of evicting these: all that falls, and what they would preempt on return.

        A surplus pod is also priced with its job's pods of lower priority that could go in its place, so that they do.
        """
        fallen = self.falling_with(job, tasks, whole)
        more = [*self.preempted_on_return(job, tasks)] if self.preempted_on_return else []
        if not whole and tasks[0].priority > self._lowest_priority(job):
            more += self._lower_beside(job, tasks[0])
        return dict.fromkeys((*fallen, *more)) if more else fallen

    def _lower_beside(self, job: Job, task: Task) -> list[Task]:
        """The job's pods of lower priority that are on the same node, and hold each resource that this one does."""
        beside = (
            mate for mate in (task.node.tasks_on_node if task.node else ()) if mate.job is job and mate.state.stays
        )
        return [mate for mate in beside if mate.priority < task.priority and mate.request.keys() >= task.request.keys()]

    def _lowest_priority(self, job: Job) -> int:
        if job not in self._priorities:
            self._priorities[job] = min(task.priority for task in job.tasks.values())
        return self._priorities[job]

    def _restart_after(self, job: Job, task: Task) -> Restart:
        if (job, task.role) not in self._restarts:
            self._restarts[job, task.role] = restart_after(task.pod, task.role, self._store)
        return self._restarts[job, task.role]

    def _restarted_with(self, job: Job, task: Task) -> Iterable[Task]:
        if job.seated < 2 and task.state.stays:
            return ()
        if (scope := self._restart_after(job, task).scope) is RestartScope.POD:
            return ()
        mates = (mate for mate in job.tasks.values() if mate.state.stays)
        if scope is not RestartScope.JOB:
            mates = (mate for mate in mates if mate.role == task.role)
        if scope is RestartScope.PARTITION:
            partition = task.labels.get(_PARTITION)
            mates = (mate for mate in mates if partition and mate.labels.get(_PARTITION) == partition)
        return mates
