"""A gang: a PodGroup, the pods of one owner, or a Kueue Workload."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct, structs

from pumice.model.breakage import Breakage
from pumice.model.declarations import UNDECLARED, Declaration
from pumice.model.node import Node
from pumice.model.queue import Queue
from pumice.model.reasons import Reason, Verdict
from pumice.model.resources import EMPTY, FrozenMap
from pumice.model.rules import NetworkLimit, SubGroupPolicy
from pumice.model.task import Task
from pumice.model.timers import backoff

if TYPE_CHECKING:
    from pumice.model.workload import Workload


@dataclass(eq=False)
class Claim:
    """Room on nodes that is held for a job while the pods that were evicted for it stop.

    The room is that of the job's CLAIMED tasks. It is held until they start or until `expires`.
    """

    action: str
    """The name of the action that made the claim."""
    expires: float
    victims: dict[str, str] = field(default_factory=dict)
    """The job key of each pod that is evicted for the claim, by pod UID."""
    recorded: bool = False
    """The API server has the claim. Nothing is evicted before that, so that a restart finds it."""
    reason: Reason | None = None
    """What the job still waits for."""
    is_brief: bool = False
    """It has only ever waited for writes that are on their way, so it is neither stored nor shown on its pods."""

    def extend(self, action: str, expires: float, victims: dict[str, str]) -> None:
        """Add pods that are evicted for the claim."""
        self.action, self.expires = action, max(self.expires, expires)
        self.victims.update(victims)
        self.is_brief &= not victims

    def expire_by(self, time: float) -> None:
        self.expires = min(self.expires, time)

    def set_recorded(self, recorded: bool) -> None:
        self.recorded = recorded

    def set_reason(self, reason: Reason) -> None:
        self.is_brief = reason.code == "Writing" and (self.is_brief or not (self.reason or self.victims))
        self.reason = reason


class LostPod(NamedTuple):
    """A gang's pod that has failed or was deleted while it ran."""

    task: Task
    node: Node
    time: float


class _Unassignable:
    """Makes an attribute of `Job` read-only, so that a plugin's slip cannot split a gang.

    The model writes the value to `vars(job)`, where reads find it at full speed.
    """

    def __set__(self, job: object, value: object) -> None:
        raise AttributeError("a job's minimums are read-only")


_UNASSIGNABLE: Any = _Unassignable()


class JobSpec(Struct, frozen=True):
    """What a job's PodGroup, or the pods that imply one, say about the job. The fields are those of `Job`."""

    queue: Queue
    created: float
    problem: Reason | None = None
    priority: int = 0
    may_preempt: bool = True
    preemptable: bool = True
    min_member: int = 1
    min_roles: FrozenMap[int] = EMPTY
    min_resources: FrozenMap[int] = EMPTY
    network: NetworkLimit | None = None
    subgroups: tuple[SubGroupPolicy, ...] = ()
    labels: FrozenMap[str] = EMPTY
    annotations: FrozenMap[str] = EMPTY
    goes_whole: bool = False


_spec_fields = attrgetter(*JobSpec.__struct_fields__)


class Job:
    """A gang of pods that is scheduled as one: a PodGroup, the pods of one owner, or a Kueue Workload.

    Plugins read jobs and never change them.
    """

    min_member: int = _UNASSIGNABLE
    """How many of its pods must have nodes before any of them starts."""
    min_roles: FrozenMap[int] = _UNASSIGNABLE
    """How many pods of each role must have nodes, by `Task.role`. Volcano's `minTaskMember`."""
    subgroups: tuple[SubGroupPolicy, ...] = _UNASSIGNABLE
    """The rules that divide its pods into smaller gangs. Volcano's `subGroupPolicy`."""

    def __init__(self, namespace: str, name: str, queue: Queue) -> None:
        self.namespace: str = namespace
        self.name: str = name
        """The name of its PodGroup or Workload."""
        self.key: str = f"{namespace}/{name}"
        """"namespace/name"."""
        self.uid: str = ""
        """The UID of its PodGroup or Workload; empty if it has neither."""
        self.queue: Queue = queue
        """Its Volcano Queue, or for a Workload its ClusterQueue."""
        self.named_queue: Queue | None = None
        """For the framework: see `volcano_queue`."""
        self.priority: int = 0
        """The value of its priority class. Higher is more urgent."""
        self.created: float = 0.0
        """When it was created."""
        self.labels: FrozenMap[str] = EMPTY
        """The labels of its PodGroup or Workload."""
        self.annotations: FrozenMap[str] = EMPTY
        """The annotations of its PodGroup or Workload."""
        vars(self).update(min_member=1, min_roles=EMPTY, subgroups=())
        self.min_resources: FrozenMap[int] = EMPTY
        """What its queue must have left before `enqueue` admits it: the PodGroup's `minResources`."""
        self.network: NetworkLimit | None = None
        """How far apart its pods may be in the network; None if anywhere will do."""
        self.may_preempt: bool = True
        """False if its priority class has `preemptionPolicy: Never`."""
        self.preemptable: bool = True
        """False if it is marked `volcano.sh/preemptable: "false"`."""
        self.goes_whole: bool = False
        """For the framework: it has no surplus to lose, as its PodGroup's `disruptionMode` is `all`."""
        self.workload: Workload | None = None
        """Its Kueue side; None for a job in a Volcano Queue."""
        self.declaration: Declaration = UNDECLARED
        """For the framework: what its PodGroup or Workload, and their owners, declare about its end."""
        self.problem: Reason | None = None
        """Why the job cannot be considered at all. Such a job starts nothing and loses nothing."""

        self.admitted: bool = False
        """Its pods may be placed: the PodGroup is past `Pending`, or the Workload has quota and passed its checks."""
        self.has_had_tasks: bool = False
        """For the framework: it has pods that Pumice places, or had some before."""
        self.was_whole: bool = False
        """Its minimum has been on nodes at some time."""
        self.started_whole: bool = False
        """For the framework: the pods that it has on nodes started as a whole gang. Unlike `was_whole`, this ends when
        the last of them goes."""
        self.breakage: Breakage | None = None
        """For the framework: since when the job has been broken; None if no cycle has found it so."""
        self.waiting_since: float = 0.0
        """When an eviction took its last pod or its quota. Before that it is 0, or a Workload's creation time."""
        self.claim: Claim | None = None
        """For the framework: the room that is held for the job while its victims stop."""
        self.verdict: Verdict = Verdict()
        """For the framework: why the job waits, as its last turn found."""
        self.setbacks: int = 0
        """For the framework: how many binds were refused and claims lost since all of its pods last ran."""
        self.setback: str = ""
        """For the framework: what the last setback was, for messages."""
        self.paused_until: float = 0.0
        """For the framework: the job is not tried before this time, because of its setbacks."""

        self.tasks: dict[str, Task] = {}
        """All of its tasks, by UID."""
        self.lost: dict[str, Task] = {}
        """For the framework: its pods that are on a failed node or stuck terminating, by UID. They are no longer among
        its `tasks`, and hold their room as other schedulers' pods do."""
        self.lost_on: dict[str, None] = {}
        """For the framework: the names of the nodes on which it has lost the pods that its minimum lacks."""
        self._deleted_successes: list[Task] = []
        """The succeeded pods that its minimum lacks because they were deleted. Their work is done, and not lost."""
        self.pending: dict[Task, None] = {}
        """The tasks that wait for a node, as an ordered set."""
        self.allocated: dict[str, int] = {}
        """The resources that its tasks hold or have claimed."""
        self.seated: int = 0
        """How many of its tasks hold or have claimed a node."""
        self.gated: int = 0
        """How many of its tasks are held back by scheduling gates."""
        self.members: int = 0
        """How many tasks count towards its minimum: those in `seated`, and those that have succeeded."""
        self.members_by: dict[str | tuple[str, ...], int] = {}
        """`members` by role, and by `Task.subgroup`."""
        self.most_members: int = 0
        """For the framework: the most `members` since its last eviction. Up to so many, a new pod is a replacement."""
        self.lost_pods: list[LostPod] = []
        """For the framework: the pods that it has lost since the last cycle; see `take_lost_pods`."""

    @property
    def reason(self) -> Reason | None:
        """Why the job, or some of its pods, wait; None if nothing waits or the job has not been tried yet."""
        reason, verdict = self.problem or (self.claim.reason if self.claim else None), self.verdict
        if reason is None and verdict.reason:
            return verdict.revise(self, verdict.reason) if verdict.revise else verdict.reason
        if reason is None and self.gated:
            return Reason(f"{self.gated} of its pods have scheduling gates", "Gated", numbers={"gated": self.gated})
        return reason

    @property
    def volcano_queue(self) -> Queue | None:
        """The Volcano Queue in which its pods count. A Workload has one only if its pods name that, or a PodGroup."""
        return self.named_queue if self.workload else self.queue

    @property
    def started_at(self) -> float | None:
        """When the first of its present pods got its node; None if it has no pod on a node."""
        return min((task.started_at for task in self.tasks.values() if task.state.present), default=None)

    @property
    def is_broken(self) -> bool:
        """Whether the job has pods on nodes that started as a whole gang, and now lacks part of its minimum.

        A job that is being deleted, or whose Workload is being evicted, is not broken. Nor is one that lacks only pods
        which have succeeded and were deleted.
        """
        if not (self.started_whole and self.seated and self.admitted) or self.problem:
            return False
        return not self.is_whole(adding=self._deleted_successes)

    def age(self, now: float) -> float:
        """Seconds since it was created. Never negative, although the API server's clock may be ahead."""
        return max(now - self.created, 0.0)

    def spec(self) -> JobSpec:
        """For the framework: what the job's objects said when they were last read."""
        return JobSpec(*_spec_fields(self))

    def set_spec(self, spec: JobSpec) -> None:
        """For the framework: describe a job that is not in the cluster. For one that is, use `Cluster.edit_job`."""
        if spec.min_member < self.min_member:  # Its controller now leaves them out of the minimum itself.
            self._deleted_successes.clear()
        vars(self).update(structs.asdict(spec))

    def set_uid(self, uid: str) -> None:
        """For the framework: record which PodGroup or Workload the job stands for."""
        self.uid = uid

    def set_problem(self, problem: Reason | None) -> None:
        """For the framework: say why the job cannot be considered at all, or that it can."""
        self.problem = problem

    def start_over(self) -> None:
        """For the framework: the PodGroup was deleted or replaced, so the job is admitted only if its pods run."""
        self.admitted = bool(self.seated)
        self.was_whole = self.was_whole and self.admitted

    def set_back(self, why: str, now: float) -> None:
        """For the framework: pause the job, for longer each time. Pods that fail together count once."""
        if now >= self.paused_until:
            self.setbacks += 1
            self.setback, self.paused_until = why, now + backoff(self.setbacks, 1.0, 300.0)

    def share_verdict(self, verdict: Verdict) -> None:
        """For the framework: take the verdict of the job's equivalence class, or a new one on leaving it."""
        self.verdict = verdict

    def note_has_run(self) -> None:
        """For the framework: its PodGroup's status says that its minimum has been on nodes."""
        self.was_whole = True

    def note_whole(self, *, settled: bool) -> None:
        """For the framework: its minimum is seen to run. If none of its pods waits either, it is `settled`."""
        self._forget_losses()
        self.was_whole = self.started_whole = True
        self.most_members = max(self.most_members, self.members)
        if settled:
            self.setbacks = 0

    def assume_started_whole(self) -> None:
        """For the framework: it is found with too few pods on nodes, and nothing shows that a bind failed."""
        self.was_whole = self.started_whole = True

    def note_no_pod_runs(self) -> None:
        """For the framework: it has no pod on a node, so its next pods start as a new gang."""
        self._forget_losses()
        self.started_whole, self.most_members = False, 0

    def note_broken(self, now: float, heal_within: float) -> Breakage:
        """For the framework: its `breakage`, which begins now unless it has begun."""
        self.breakage = self.breakage or Breakage(now)
        self.breakage.heal_by = self.breakage.since + heal_within
        return self.breakage

    def note_pod_lost(self, lost: LostPod) -> None:
        """For the framework: one of its running pods has failed or is going, by no decision of the scheduler."""
        if not self.is_whole():
            self.lost_on[lost.node.name] = None
        if self.min_member > 1:
            self.lost_pods.append(lost)
            del self.lost_pods[: -self.min_member]

    def note_success_deleted(self, task: Task) -> None:
        """For the framework: a pod that had succeeded is gone."""
        if self.seated and len(self._deleted_successes) < self.min_member and not self.is_whole():
            self._deleted_successes.append(task)

    def add_lost(self, task: Task) -> None:
        """For the framework: see `lost`."""
        task.subgroup = self.subgroup_of(task)
        self.lost[task.uid] = task
        if task.node and not self.is_whole():
            self.lost_on[task.node.name] = None

    def remove_lost(self, task: Task) -> None:
        """For the framework: a pod in `lost` is gone, or its node has recovered."""
        del self.lost[task.uid]

    @property
    def has_losses(self) -> bool:
        """For the framework: it has lacked part of its minimum since it was last seen whole."""
        return bool(self.breakage or self.lost_on or self._deleted_successes)

    def _forget_losses(self) -> None:
        self.breakage = None
        self.lost_on.clear()
        self._deleted_successes.clear()

    def take_lost_pods(self) -> list[LostPod]:
        """For the framework: empty `lost_pods`, and return what was in it."""
        lost, self.lost_pods = self.lost_pods, []
        return lost

    def try_alone(self) -> None:
        """For the framework: count a setback without a pause. A job with setbacks is equivalent to no other."""
        self.setbacks = max(self.setbacks, 1)

    def is_whole(self, *, adding: Sequence[Task] = (), without: Sequence[Task] = ()) -> bool:
        """Whether the job has its minimum, each role's and each subgroup policy's, or would with these changes."""
        if self.members + len(adding) - len(without) < self.min_member:
            return False
        if not (self.min_roles or self.subgroups):
            return True
        counts: Mapping[str | tuple[str, ...], int] = self.members_by
        if adding or without:
            counts = changed = dict(counts)
            for tasks, step in ((adding, 1), (without, -1)):
                for task in tasks:
                    changed[task.role] = changed.get(task.role, 0) + step
                    if task.subgroup:
                        changed[task.subgroup] = changed.get(task.subgroup, 0) + step
        return all(counts.get(role, 0) >= least for role, least in self.min_roles.items()) and all(
            self._whole_subgroups(policy, counts) >= policy.min_groups for policy in self.subgroups
        )

    def subgroup_size(self, subgroup: tuple[str, ...]) -> int:
        """How many pods a subgroup needs. `subgroup` is a value of `Task.subgroup`."""
        return next(policy.size for policy in self.subgroups if policy.name == _policy_name(subgroup))

    def subgroup_of(self, task: Task) -> tuple[str, ...] | None:
        """For the framework: the value of `Task.subgroup` for one of the job's tasks."""
        for policy in self.subgroups:
            keys = policy.label_keys
            if keys and all(key in task.labels for key in keys) and policy.selector.matches(task.labels):
                return policy.name, *(task.labels[key] for key in keys)
        return None

    def completion(self, tasks: Iterable[Task]) -> list[Task]:
        """The earliest of `tasks` that bring the job to its minimum, or as near as they can. Subgroups come whole."""
        missing = self.min_member - self.members
        if not (self.min_roles or self.subgroups):
            return list(tasks)[: max(missing, 0)]
        steps = self.steps(tasks)
        roles = Counter({role: least - self.members_by.get(role, 0) for role, least in self.min_roles.items()})
        groups = Counter({p.name: p.min_groups - self._whole_subgroups(p, self.members_by) for p in self.subgroups})
        chosen = set()
        for for_parts in (True, False):
            for index, step in enumerate(steps):
                subgroup = step[0].subgroup
                new_group = subgroup if subgroup and self._lacks(subgroup) else None
                for_a_part = roles[step[0].role] > 0 or (new_group is not None and groups[_policy_name(new_group)] > 0)
                if index not in chosen and (for_a_part if for_parts else missing > 0):
                    chosen.add(index)
                    missing -= len(step)
                    if for_parts:
                        roles.subtract(task.role for task in step)
                        groups.subtract([_policy_name(new_group)] if new_group else ())
        return [task for index in sorted(chosen) for task in steps[index]]

    def steps(self, tasks: Iterable[Task], beside: Iterable[Task] = ()) -> list[list[Task]]:
        """`tasks`, cut into the smallest groups that may start.

        Each task is a group by itself, but the minimum of a subgroup starts together or not at all. `beside` are tasks
        that are about to start as well.
        """
        if not self.subgroups:
            return [[task] for task in tasks]
        steps: list[list[Task]] = []
        coming = Counter(task.subgroup for task in beside)
        forming: dict[tuple[str, ...], list[Task]] = {}
        for task in tasks:
            if task.subgroup and task.subgroup not in forming:
                steps.append(forming.setdefault(task.subgroup, [task]))
            elif task.subgroup and len(forming[task.subgroup]) < self._lacks(task.subgroup) - coming[task.subgroup]:
                forming[task.subgroup].append(task)
            else:
                steps.append([task])
        short = {id(step) for subgroup, step in forming.items() if len(step) < self._lacks(subgroup) - coming[subgroup]}
        return [step for step in steps if id(step) not in short]

    def stragglers(self, seated: Iterable[Task]) -> list[Task]:
        """Those of these tasks whose subgroup has fewer members than it needs."""
        return [task for task in seated if task.subgroup and self._lacks(task.subgroup)]

    def _lacks(self, subgroup: tuple[str, ...]) -> int:
        """How many more members the subgroup needs."""
        return max(0, self.subgroup_size(subgroup) - self.members_by.get(subgroup, 0))

    @staticmethod
    def _whole_subgroups(policy: SubGroupPolicy, counts: Mapping[str | tuple[str, ...], int]) -> int:
        return sum(
            isinstance(part, tuple) and _policy_name(part) == policy.name and count >= policy.size
            for part, count in counts.items()
        )

    def __repr__(self) -> str:
        return f"<Job {self.key}>"


def _policy_name(subgroup: tuple[str, ...]) -> str:
    return subgroup[0]


def by_job(tasks: Iterable[Task]) -> dict[Job, list[Task]]:
    """Tasks grouped by their job, without those of other schedulers."""
    groups: dict[Job, list[Task]] = {}
    for task in tasks:
        if task.job:
            groups.setdefault(task.job, []).append(task)
    return groups


def no_claimant(queue: Queue) -> Job:
    """The job in a `Bid` for evictions that serve nobody. It has no name, and outranks every real job."""
    job = Job("", "", queue)
    job.priority = 2**63
    return job
