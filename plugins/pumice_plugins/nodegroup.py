"""The `nodegroup` plugin."""

import json
from collections import Counter
from dataclasses import dataclass, field

import msgspec

from pumice.api import (
    Arguments,
    FloatArray,
    InputError,
    Kind,
    Node,
    Nodes,
    Object,
    Queue,
    Reason,
    Resources,
    RuledOut,
    Session,
    Task,
    describe,
    hookimpl,
    kinds,
    parse_resources,
)
from pumice_plugins.matching.nodes import by_label

GROUP = "volcano.sh/nodegroup-name"
LIMITS = "volcano.sh/nodegroup-resource-limits"


class _Groups(msgspec.Struct, frozen=True):
    """The names of the node groups in one half of a queue's affinity."""

    required: tuple[str, ...] | None = msgspec.field(name="requiredDuringSchedulingIgnoredDuringExecution", default=())
    preferred: tuple[str, ...] | None = msgspec.field(
        name="preferredDuringSchedulingIgnoredDuringExecution", default=()
    )


class _Affinity(msgspec.Struct, frozen=True):
    """A Queue's `spec.affinity`."""

    towards: _Groups = msgspec.field(name="nodeGroupAffinity", default=_Groups())
    away: _Groups = msgspec.field(name="nodeGroupAntiAffinity", default=_Groups())

    def scores(self, in_order: bool) -> dict[str | None, float]:
        """The score of every group that the queue may use. With `in_order`, earlier preferred groups score higher."""
        scores: dict[str | None, float] = dict.fromkeys(self.towards.required or (), 100)
        preferred = list(dict.fromkeys(self.towards.preferred or ()))
        for index, group in enumerate(preferred):
            scores[group] = scores.get(group, 0) + 50 * (1 - in_order * index / len(preferred))
        for group in self.away.required or ():
            scores.pop(group, None)
        return scores | dict.fromkeys(self.away.preferred or (), -1)


@dataclass
class _Policy:
    """Where one queue's pods may run, as read from its affinity and its limits annotation."""

    scores: dict[str | None, float] = field(default_factory=dict)
    """The score of each group that the queue may use. The key None stands for the nodes without a group."""
    limits: dict[str, Resources] = field(default_factory=dict)
    """The most that the queue may use in each group."""
    problem: str = ""
    """Why the queue may use no node at all."""


class NodeGroup:
    """Keep each queue to the groups of nodes that its `spec.affinity` names."""

    class Args(Arguments):
        strict: bool = True
        preferred_order: bool = msgspec.field(name="enablePreferredOrder", default=False)
        hierarchy: bool = msgspec.field(name="enableHierarchy", default=False)

    watches = (kinds.QUEUE,)
    treats_alike = True
    _session: Session

    def __init__(self, args: Args) -> None:
        self._args = args
        self._policies: dict[str, _Policy | None] = {}
        self._used: dict[Queue, Counter[tuple[str | None, str]]] = {}
        """Each queue's usage by group and resource. Only queues whose limits this cycle has checked are here."""

    @hookimpl
    def session_open(self, session: Session) -> None:
        self._session = session

    @hookimpl
    def session_close(self) -> None:
        self._used.clear()

    @hookimpl
    def object_changed(self, session: Session, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind is kinds.QUEUE and _settings(old) != _settings(new):
            self._policies.clear()
            session.refresh()

    @hookimpl
    def task_counted(self, task: Task, node: Node, sign: int) -> None:
        if self._used and task.job and task.job.queue in self._used and task.state.stays:
            for resource, amount in task.request.items():
                self._used[task.job.queue][node.labels.get(GROUP), resource] += sign * amount

    @hookimpl
    def filter_task(self, task: Task) -> Reason | None:
        policy = self._policy(task.queue_name)
        return Reason(policy.problem, "NodeGroup", permanent=True) if policy and policy.problem else None

    @hookimpl(specname="filter_nodes")
    def filter_by_affinity(self, task: Task, nodes: Nodes) -> RuledOut | None:
        if not (policy := self._policy(task.queue_name)):
            return None
        outside = by_label(nodes, GROUP).judge(lambda group: group not in policy.scores)
        return RuledOut(nodes.pick(outside), f"not in a node group of queue {task.queue_name}")

    @hookimpl(specname="filter_nodes")
    def filter_by_limits(self, session: Session, task: Task, nodes: Nodes) -> list[RuledOut] | None:
        policy = self._policy(task.queue_name)
        if not (policy and policy.limits):
            return None
        used, groups = self._usage(session.queues[task.queue_name]), by_label(nodes, GROUP)
        return [
            RuledOut(
                groups.codes == groups.values[group],
                f"queue {task.queue_name} may use only {describe(limit)} of node group {group}",
                lasting=any(task.request.get(name, 0) > most for name, most in limit.items()),
            )
            for group, limit in policy.limits.items()
            if group in groups.values
            and any(used[group, name] + task.request.get(name, 0) > most for name, most in limit.items())
        ] or None

    @hookimpl
    def score_nodes(self, task: Task, nodes: Nodes) -> FloatArray | None:
        if not (policy := self._policy(task.queue_name)):
            return None
        return nodes.pick(by_label(nodes, GROUP).judge(lambda group: policy.scores.get(group, 0), float))

    def _usage(self, queue: Queue) -> Counter[tuple[str | None, str]]:
        if queue not in self._used:
            self._used[queue] = Counter()
            for job in queue.all_jobs():
                for task in job.tasks.values():
                    if task.node:
                        self.task_counted(task, task.node, 1)
        return self._used[queue]

    def _policy(self, name: str) -> _Policy | None:
        """The policy of the queue with this name. None for a ClusterQueue, whose flavors choose its nodes."""
        if name not in self._policies:
            queue = self._session.queues.get(name)
            self._policies[name] = self._read_policy(queue) if queue else None
        return self._policies[name]

    def _read_policy(self, queue: Queue) -> _Policy:
        objects = self._session.objects(kinds.QUEUE)
        written = (_affinity(objects.get(each.name)) for each in (queue.path if self._args.hierarchy else [queue]))
        try:
            affinity = msgspec.convert(next((each for each in written if each is not None), {}), _Affinity)
        except msgspec.ValidationError as error:
            return _Policy(problem=f"queue {queue.name}: spec.affinity: {error}")
        try:
            listed = msgspec.convert(json.loads(queue.annotations.get(LIMITS) or "{}"), dict[str, dict[str, object]])
            limits: dict[str, Resources] = {group: parse_resources(limit, group) for group, limit in listed.items()}
        except (ValueError, RecursionError, InputError, msgspec.ValidationError) as error:
            example = '{"GROUP": {"cpu": "8"}}'
            return _Policy(problem=f"queue {queue.name}: the annotation {LIMITS} must be like {example}: {error}")
        if affinity != _Affinity():
            return _Policy(affinity.scores(self._args.preferred_order), limits)
        if self._args.strict:
            return _Policy(problem=f"queue {queue.name} names no node group; set its spec.affinity, or `strict: false`")
        return _Policy({None: 0}, limits)


def _affinity(queue: Object | None) -> object:
    return (queue.get("spec") or {}).get("affinity") if queue else None


def _settings(queue: Object | None) -> tuple[object, ...]:
    """All that this plugin reads of a Queue, to tell whether an edit matters."""
    if queue is None:
        return (None,)
    spec = queue.get("spec") or {}
    return spec.get("affinity"), spec.get("parent"), (queue["metadata"].get("annotations") or {}).get(LIMITS)
