"""A Volcano Job, with the defaults and checks of Volcano's webhook.

Defaults are filled in as the Job is read, so it makes no difference whether a webhook has written them to its spec.
"""

import graphlib
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from pumice.errors import did_you_mean
from pumice.manifests.kinds import Object
from pumice.manifests.meta import annotations_of, spec_of, status_of, typed
from pumice.manifests.pods import read_task
from pumice.manifests.problems import problems_of, raise_any, repeated, require
from pumice.model.values import parse_duration

MAX_PODS = 10_000
MAX_TASKS = 100
DEFAULT_RETRIES = 3
DEFAULT_MINIMUM = "pumice.dev/default-min-available"
"""The `minAvailable` that the webhook wrote. While the spec has this value, it is still a default and no choice."""
EVENTS = ("*", "PodFailed", "PodEvicted", "PodPending", "TaskCompleted", "TaskFailed", "Unknown", "JobUpdated")
JOB_ACTIONS = ("AbortJob", "RestartJob", "TerminateJob", "CompleteJob", "ResumeJob")
PART_ACTIONS = ("RestartTask", "RestartPartition", "RestartPod")

_LONGEST_NAME = 63
_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?")
_Count = Annotated[int, Meta(ge=0)]
_Positive = Annotated[int, Meta(ge=1)]


class Policy(Struct, rename="camel"):
    """An entry of `policies`: the action to take after some events, or after an exit code."""

    action: str = ""
    event: str = ""
    events: tuple[str, ...] = ()
    exit_code: int | None = None
    timeout: str = ""

    @property
    def all_events(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (*self.events, self.event))))


class _Network(Struct, rename="camel", omit_defaults=True):
    """A `networkTopology` field."""

    mode: Literal["hard", "soft"] | None = None
    highest_tier_allowed: _Count | None = None
    highest_tier_name: str = ""

    def __post_init__(self) -> None:
        self.mode = self.mode or "hard"
        if self.highest_tier_allowed is not None and self.highest_tier_name:
            raise ValueError("give highestTierAllowed or highestTierName, not both")


class _Partitions(Struct, rename="camel"):
    """A task's `partitionPolicy`."""

    total_partitions: _Positive
    partition_size: _Positive
    min_partitions: _Count = 0
    network_topology: _Network | None = None


class _DependsOn(Struct):
    name: tuple[str, ...] = ()
    iteration: Literal["", "any", "all"] = "all"


class _Volume(Struct, rename="camel"):
    mount_path: Annotated[str, Meta(min_length=1)]
    volume_claim_name: str = ""
    volume_claim: dict[str, Any] | None = None


class JobTask(Struct, rename="camel"):
    """One role of a Volcano Job: `replicas` pods of one template."""

    name: str = ""
    replicas: _Count = 0
    """How many pods it has."""
    min_available: _Count = -1
    """How many of those the gang needs."""
    max_retry: int = 0
    """How often a pod's containers may restart before the task counts as failed."""
    template: dict[str, Any] = {}
    """The pod template."""
    policies: tuple[Policy, ...] = ()
    """For the framework: what to do when something happens to its pods."""
    depends_on: _DependsOn | None = None
    """For the framework: the tasks that must be ready before its pods are made."""
    partition_policy: _Partitions | None = None
    """For the framework: how its pods are divided into subgroups."""
    topology_policy: str = ""
    """The NUMA policy that its pods are annotated with."""

    @property
    def awaited(self) -> tuple[str, ...]:
        """For the framework: the names of the tasks in its `dependsOn`."""
        return self.depends_on.name if self.depends_on else ()


class _Spec(Struct, rename="camel"):
    """A Volcano Job's spec."""

    tasks: tuple[JobTask, ...] = ()
    scheduler_name: str = ""
    queue: str = ""
    priority_class_name: str = ""
    min_available: _Count = 0
    min_success: _Positive | None = None
    policies: tuple[Policy, ...] = ()
    plugins: dict[str, tuple[str, ...] | None] = {}
    volumes: tuple[_Volume, ...] = ()
    network_topology: _Network | None = None


class VolcanoJob:
    """A Volcano Job that passed the checks, with its defaults filled in. Job plugins read it and never change it."""

    def __init__(self, obj: Object) -> None:
        meta = obj["metadata"]
        self.name: str = meta["name"]
        self.namespace: str = meta["namespace"]
        self.uid: str = meta["uid"]
        self.spec: _Spec = typed(spec_of(obj), _Spec, "spec")
        """For the framework: the Job's whole spec."""
        if annotations_of(obj).get(DEFAULT_MINIMUM) == str(self.spec.min_available):
            self.spec.min_available = 0
        self.tasks: tuple[JobTask, ...] = self.spec.tasks
        """Its roles, in the order of `spec.tasks`."""
        self.replicas: int = sum(task.replicas for task in self.tasks)
        """How many pods all its tasks have together."""
        for index, task in enumerate(self.tasks):
            task.name = task.name or f"default{index}"
            task.max_retry = task.max_retry or DEFAULT_RETRIES
            if task.min_available < 0:
                parts = task.partition_policy
                task.min_available = (parts.min_partitions * parts.partition_size if parts else 0) or task.replicas
        self.gang_tasks: list[JobTask] = [task for task in self.tasks if self.spec.min_available or not task.awaited]
        """For the framework: the tasks that make up the gang's minimum. By default those without `dependsOn`, since
        the others have no pods until the gang runs."""
        tasks_minimum = sum(task.min_available for task in self.gang_tasks)
        # The default is fixed when the Job is first seen, so that scaling up adds surplus and breaks no gang.
        first_default = status_of(obj).get("minAvailable") or MAX_PODS
        self.min_available: int = self.spec.min_available or min(tasks_minimum, first_default)
        """How many of its pods must start together."""
        self.keeps_task_minimums: bool = self.min_available >= tasks_minimum
        """For the framework: whether each task's `min_available` holds. A smaller one of the Job overrides them."""
        raise_any(_problems(self))

    def task(self, name: str) -> JobTask | None:
        """The task of this name, if there is one."""
        return next((task for task in self.tasks if task.name == name), None)

    def pod_name(self, task: JobTask, index: int) -> str:
        """The name of a task's pod with this index."""
        return f"{self.name}-{task.name}-{index}"

    def hosts(self, task: JobTask) -> list[str]:
        """The DNS name of each of the task's pods under the `svc` plugin; just one if the template fixes it."""
        spec = spec_of(task.template)
        names = [spec.get("hostname") or self.pod_name(task, index) for index in range(task.replicas)]
        return [f"{name}.{spec.get('subdomain') or self.name}" for name in dict.fromkeys(names)]


def _problems(job: VolcanoJob) -> Iterator[str]:
    yield from require(job.tasks, "spec.tasks", "a Job needs at least one task")
    if len(job.tasks) > MAX_TASKS:
        yield f"spec.tasks: {len(job.tasks)} tasks are over the limit of {MAX_TASKS}"
        return
    yield from require(
        job.replicas <= MAX_PODS, "spec.tasks", f"{job.replicas} replicas are over the limit of {MAX_PODS}"
    )
    yield from repeated((task.name for task in job.tasks), "spec.tasks", "the name")
    for index, task in enumerate(job.tasks):
        yield from _task_problems(job, task, f"spec.tasks[{index}]")
    too_many = f"{job.min_available} is more than the {job.replicas} replicas of all tasks"
    yield from require(job.min_available <= job.replicas, "spec.minAvailable", too_many)
    yield from _policy_problems(job.spec.policies, "spec.policies")
    yield from repeated((volume.mount_path for volume in job.spec.volumes), "spec.volumes", "mountPath")
    for index, volume in enumerate(job.spec.volumes):
        named, described = bool(volume.volume_claim_name), volume.volume_claim is not None
        named_by_volcano = volume.volume_claim_name.startswith(f"{job.name}-pvc-")
        problem = "give either volumeClaimName, for an existing claim, or volumeClaim, for a new one"
        yield from require(named != described or named_by_volcano, f"spec.volumes[{index}]", problem)
    try:
        graphlib.TopologicalSorter({task.name: task.awaited for task in job.tasks}).prepare()
    except graphlib.CycleError as error:
        yield f"spec.tasks: dependsOn forms a cycle: {' -> '.join(reversed(error.args[1]))}"


def _task_problems(job: VolcanoJob, task: JobTask, place: str) -> Iterator[str]:
    yield from require(_DNS_LABEL.fullmatch(task.name), f"{place}.name", "use only lower-case letters, digits and '-'")
    longest = job.pod_name(task, max(task.replicas - 1, 0))
    too_long = f"the pod name {longest!r} has over {_LONGEST_NAME} characters; shorten the Job's or the task's name"
    yield from require(len(longest) <= _LONGEST_NAME, place, too_long)
    if parts := task.partition_policy:
        total, least = parts.total_partitions * parts.partition_size, parts.min_partitions * parts.partition_size
        yield from require(
            task.replicas == total, f"{place}.replicas", f"must be totalPartitions × partitionSize, {total}"
        )
        problem = f"must be minPartitions × partitionSize, {least}"
        yield from require(least in (0, task.min_available), f"{place}.minAvailable", problem)
    too_many = f"{task.min_available} is more than the task's {task.replicas} replicas"
    yield from require(task.min_available <= task.replicas, f"{place}.minAvailable", too_many)
    yield from _policy_problems(task.policies, f"{place}.policies")
    for name in task.awaited:
        if not job.task(name):
            hint = did_you_mean(name, (other.name for other in job.tasks))
            yield f"{place}.dependsOn: there is no task {name!r}{hint}"
    meta = {"name": longest, "namespace": job.namespace, "uid": ""}
    yield from problems_of(_check_template, task.template, meta, f"{place}.template")


def _check_template(template: Object, meta: Object, place: str) -> None:
    spec = typed(template, _Template, place).spec
    raise_any(require(spec.get("containers"), f"{place}.spec.containers", "a pod needs a container"))
    read_task({"metadata": meta, "spec": spec}, f"{place}.spec")


class _TemplateMeta(Struct):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Template(Struct):
    metadata: _TemplateMeta | None = None
    spec: dict[str, Any] = {}


def _policy_problems(policies: tuple[Policy, ...], place: str) -> Iterator[str]:
    for index, policy in enumerate(policies):
        here = f"{place}[{index}]"
        yield from require(
            bool(policy.all_events) != (policy.exit_code is not None), here, "give either an event or an exitCode"
        )
        yield from require(policy.exit_code != 0, f"{here}.exitCode", "0 is no failure; use the event TaskCompleted")
        words = [("event", event, EVENTS) for event in policy.all_events]
        for what, word, known in (*words, ("action", policy.action, JOB_ACTIONS + PART_ACTIONS)):
            if word not in known:
                hint = did_you_mean(word, known) or f"; use one of {', '.join(known)}"
                yield f"{here}: unknown {what} {word!r}{hint}"
        yield from (f"{here}.timeout: {problem}" for problem in problems_of(parse_duration, policy.timeout or "0"))
    events = [event for policy in policies for event in policy.all_events]
    yield from repeated(events, place, "the event")
    yield from repeated((policy.exit_code for policy in policies if policy.exit_code), place, "exitCode")
    yield from require("*" not in events or len(events) == 1, place, "'*' covers every event; remove the others")
