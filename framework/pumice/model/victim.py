"""The units in which work is evicted, and the record of each pod's eviction."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter

from pumice.errors import PluginError
from pumice.model.device_users import charges_of
from pumice.model.job import Claim, Job
from pumice.model.queue import by_resource
from pumice.model.resources import Resources, total_of
from pumice.model.task import BINDING, CLAIMED, RUNNING, Task, requested_by
from pumice.model.workload import Reservation

_DEVICES = attrgetter("devices")
_STARTED_AT = attrgetter("started_at")


class Victim:
    """Pods of one job that are evicted together or not at all: a surplus pod, or all that is left of a gang."""

    __slots__ = ("job", "quota", "request", "started_at", "tasks", "whole")

    def __init__(self, job: Job, tasks: Iterable[Task], *, whole: bool = False) -> None:
        self.job: Job = job
        self.whole: bool = whole
        """True if the job cannot go on without these pods."""
        self.tasks: tuple[Task, ...] = _checked(tasks)
        """For a Workload, only the pods that Pumice placed, so there may be none."""
        pods = self.tasks
        self.request: Resources = requested_by(pods) if pods else {}
        """What evicting it frees. A device that other pods share is among it, though it is freed only with the last."""
        if pods and any(map(_DEVICES, pods)):
            charges = dict.fromkeys(charge for task in pods for charge in charges_of(task))
            self.request = total_of((self.request, *({charge.resource: 1} for charge in charges)))
        self.started_at: float = min(map(_STARTED_AT, pods)) if pods else 0.0
        """When the first of these pods got its node."""
        self.quota: Reservation | None = None
        """For the framework: the Kueue quota that evicting it frees."""

    def __repr__(self) -> str:
        return f"<Victim {self.job.key} {[task.name for task in self.tasks]}>"


@dataclass(eq=False)
class Eviction:
    """A pod that was chosen to go, until the API server shows it as being deleted."""

    task: Task
    action: str
    """The name of the action that chose the pod."""
    message: str
    claimant: Job | None = None
    """The job that the pod makes room for, if any."""
    claim: Claim | None = None
    """The claim that must be recorded before the pod is deleted, if any."""
    sent: bool = False
    """The eviction controller has begun to mark and delete the pod."""

    def may_begin(self) -> bool:
        """Not before its claim is recorded, nor while the owner of its Workload is stopping the pods.

        A Job counts a pod that someone else deletes as failed, but not one that it stops itself on being suspended.
        """
        workload = self.task.job.workload if self.task.job else None
        return (self.claim is None or self.claim.recorded) and not (workload and workload.leaving)


def _checked(tasks: Iterable[Task]) -> tuple[Task, ...]:
    """Actions make victims too, and `job.tasks` is easily mistaken for a list of tasks."""
    pods = tuple(tasks) if hasattr(tasks, "__iter__") else None
    for task in (None,) if pods is None else pods:
        if not isinstance(task, Task):
            raise PluginError(f"a Victim takes Tasks, such as [task] or job.tasks.values(), not {tasks!r:.80}")
    return pods or ()


def running_tasks(job: Job) -> list[Task]:
    """The job's pods that can be evicted: those that are bound, or about to be."""
    return [task for task in job.tasks.values() if task.state in (BINDING, RUNNING)]


def claimed_tasks(job: Job) -> list[Task]:
    """The job's pods that wait for room which it has claimed."""
    return [task for task in job.tasks.values() if task.state is CLAIMED]


def may_be_victim(job: Job) -> bool:
    """False if the job's minimum may be unknown, or waits for claimed room and would start without what it lost."""
    return not job.problem and (job.claim is None or job.is_whole(without=claimed_tasks(job)))


def whole_workload(job: Job, quota: Reservation) -> Victim:
    """A Workload as a victim. It frees its quota, whether or not it has pods, and whoever placed them."""
    victim = Victim(job, running_tasks(job), whole=True)
    victim.quota, victim.request = quota, by_resource(quota.usage)
    if not victim.tasks:
        victim.started_at = quota.since
    return victim
