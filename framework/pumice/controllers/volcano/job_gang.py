"""The gang that a Volcano Job asks for: the spec of its PodGroup.

The scheduler counts a succeeded pod towards a gang's minimum for as long as the pod exists. Once such a pod is deleted
it is not made again, so every minimum of the PodGroup falls by that pod.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from typing import NamedTuple

import msgspec

from pumice.controllers.volcano.job_pods import PARTITION, Slot
from pumice.manifests.intake.groups import quota_usage
from pumice.manifests.kinds import PRIORITY_CLASS, Object
from pumice.manifests.meta import spec_of
from pumice.manifests.pods import ROLE
from pumice.manifests.store import Store
from pumice.manifests.volcano_jobs import JobTask, VolcanoJob
from pumice.model.resources import add, quantities


class Minimum(NamedTuple):
    """How many pods a gang needs: in all, and of each task."""

    pods: int
    by_task: dict[str, int]


def minimum_besides(job: VolcanoJob, slots: Iterable[Slot]) -> Minimum:
    """What the Job's gang needs besides the pods of these slots."""
    have = Counter(slot.task for slot in slots)
    by_task = {task.name: max(task.min_available - have[task.name], 0) for task in job.gang_tasks}
    for_tasks = sum(by_task.values()) if job.keeps_task_minimums else 0
    return Minimum(max(job.min_available - have.total(), for_tasks), by_task)


class GroupSpec:
    """The spec of one Job's PodGroup. It is worked out again only when something that it follows from has changed."""

    def __init__(self, job: VolcanoJob) -> None:
        self._job = job
        self._source: object = None
        self._spec: Object = {}

    def without(self, gone: Set[Slot], store: Store) -> Object:
        """A copy of the spec. `gone` are the slots whose pods succeeded and were deleted."""
        priorities = {task.name: _priority(task, store) for task in self._job.gang_tasks}
        if self._source != (gone, priorities):
            self._spec = _group_spec(self._job, gone, priorities)
            self._source = set(gone), priorities
        return dict(self._spec)


def _priority(task: JobTask, store: Store) -> int:
    named = store.get(PRIORITY_CLASS, spec_of(task.template).get("priorityClassName") or "")
    return int(named.get("value", 0)) if named else 0


def _group_spec(job: VolcanoJob, gone: Collection[Slot], priorities: Mapping[str, int]) -> Object:
    minimum = minimum_besides(job, gone)
    spec = {
        "minMember": minimum.pods,
        "minTaskMember": minimum.by_task,
        "minResources": quantities(_min_resources(job, minimum, gone, priorities)),
        "queue": job.spec.queue or "default",
        "priorityClassName": job.spec.priority_class_name,
        "networkTopology": msgspec.to_builtins(job.spec.network_topology),
        "subGroupPolicy": [policy for task in job.tasks for policy in _subgroup_policies(task, gone)],
    }
    return {name: value for name, value in spec.items() if value}


def _min_resources(
    job: VolcanoJob, minimum: Minimum, gone: Collection[Slot], priorities: Mapping[str, int]
) -> dict[str, int]:
    """What the pods of the minimum ask for: each task's own if those count, then by priority."""
    own = Counter(minimum.by_task if job.keeps_task_minimums else ())
    done = Counter(slot.task for slot in gone)
    left = minimum.pods - own.total()
    total: dict[str, int] = {}
    for task in sorted(job.gang_tasks, key=lambda task: priorities[task.name], reverse=True):
        more = min(left, task.replicas - done[task.name] - own[task.name])
        left -= more
        if count := own[task.name] + more:
            add(total, quota_usage(spec_of(task.template)), count)
    return total


def _subgroup_policies(task: JobTask, gone: Collection[Slot]) -> Iterator[Object]:
    """The task's partitions as subgroups.

    A policy has one size, so partitions that are short of `gone` pods get a policy for each size that is left. Those
    come first, because a pod belongs to the first policy that selects it.
    """
    if not (parts := task.partition_policy):
        return
    network = {"networkTopology": msgspec.to_builtins(parts.network_topology)} if parts.network_topology else {}

    def policy(name: str, size: int, least: int, **selector: object) -> Object:
        return {
            "name": name,
            "subGroupSize": size,
            "minSubGroups": least,
            "labelSelector": {"matchLabels": {ROLE: task.name}, **selector},
            "matchLabelKeys": [PARTITION],
            **network,
        }

    done = Counter(slot.number // parts.partition_size for slot in gone if slot.task == task.name)
    by_size: dict[int, list[str]] = {}
    for partition, count in sorted(done.items()):
        by_size.setdefault(parts.partition_size - count, []).append(str(partition))
    needed = 0 if task.awaited else parts.min_partitions
    for size, partitions in sorted(by_size.items()):
        least = min(needed, len(partitions))
        needed -= least
        if size:
            among = [{"key": PARTITION, "operator": "In", "values": partitions}]
            yield policy(f"{task.name}.{size}", size, least, matchExpressions=among)
    yield policy(task.name, parts.partition_size, needed)
