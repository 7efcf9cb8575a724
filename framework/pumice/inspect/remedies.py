"""Changes that might let a job start. These are only guesses; `explain` keeps those that work in the simulator."""

import difflib
import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from pumice.hooks.conf import Conf
from pumice.inspect.changes import Change, Remedy, applying, delete_job, manifest, patching
from pumice.inspect.kueue_remedies import KueueCandidates
from pumice.inspect.shortage import Shortage
from pumice.loading import parse_conf
from pumice.manifests import kinds
from pumice.manifests.kinds import Object
from pumice.manifests.kueue.names import QUEUE_NAME
from pumice.manifests.meta import controller_of, controller_reference, key_of, spec_of
from pumice.manifests.pods import PREEMPTABLE
from pumice.manifests.pods import QUEUE_NAME as VOLCANO_QUEUE
from pumice.manifests.scheduling_groups import group_of_job
from pumice.manifests.time_limits import ESTIMATE
from pumice.model.node import Node
from pumice.model.pod_index import pod_priority
from pumice.model.queue import Queue
from pumice.model.quota import QuotaQueue
from pumice.model.resources import PODS, Resources, describe, quantity
from pumice.model.task import Task
from pumice.model.values import format_duration

_HOSTNAME = "kubernetes.io/hostname"
_MOST_NEW_NODES = 2000
_MOST_HOLDERS = 3


def remedies(shortage: Shortage) -> Iterator[list[Remedy]]:
    """The changes to try. Each list has stronger and stronger forms of one change."""
    candidates = _Candidates(shortage)
    queue, workload = shortage.job.queue, shortage.job.workload
    if not isinstance(queue, QuotaQueue):
        yield from ([remedy] for remedy in candidates.volcano_queue(queue))
        yield list(candidates.larger_share(queue))
    elif workload and queue.exists and shortage.for_quota:
        yield from KueueCandidates(shortage, queue, workload).remedies()
    for kind in (
        candidates.evicting_actions(),
        candidates.no_shield(),
        candidates.pod_rules(),
        candidates.smaller_gang(),
        candidates.other_queues(),
    ):
        yield from ([remedy] for remedy in kind)
    yield list(candidates.shorter_estimate())
    yield list(
        candidates.higher_pod_priority() if workload and not shortage.for_quota else candidates.higher_priority()
    )
    yield list(candidates.more_nodes())
    yield list(candidates.ending_holders())


class _Candidates:
    """Proposes changes to queues, pods and nodes for one waiting job, with a method for each sort of change."""

    def __init__(self, shortage: Shortage) -> None:
        self.shortage = shortage
        self.job = shortage.job
        self.simulation = shortage.inspection.simulation
        self.api = self.simulation.api
        self.view = shortage.view
        self.code = shortage.reason.code if shortage.reason else ""

    def volcano_queue(self, queue: Queue) -> Iterator[Remedy]:
        if not queue.exists:
            yield Remedy(
                f"Create the queue {queue.name}", [applying(manifest(kinds.QUEUE, queue.name, spec={"weight": 1}))]
            )
            return
        if closed := [each for each in reversed(queue.path) if not each.open]:
            orders = [
                manifest(kinds.COMMAND, f"open-{each.name}", action="OpenQueue", target=self._target(each))
                for each in closed
            ]
            yield Remedy(f"Open the queue {closed[0].name}", [applying(*orders)])
        yield from _raising("capability", {each: self._beyond(each, each.capability) for each in queue.path})
        conf = self.simulation.conf
        if any(entry.name == "proportion" for entry in conf.plugins):
            weight = {"spec": {"weight": math.ceil(queue.weight * 2)}}
            text = f"Raise the weight of queue {queue.name} to {weight['spec']['weight']}"
            yield Remedy(text, [patching(kinds.QUEUE, queue.name, weight)])

    def larger_share(self, queue: Queue) -> Iterator[Remedy]:
        """First only where and in what the share is judged; then for the whole path, and all that the job requests."""
        shortage = self.shortage
        if not queue.exists:
            return
        short = {*shortage.keys, *(name for why in shortage.refusals.evictions.values() for name in why.resources)}
        unnamed = dict.fromkeys(shortage.keys, 0)
        wide = {each: self._beyond(each, each.deserved or unnamed) for each in queue.path[:-1]}
        narrow = {
            each: {name: amount for name, amount in amounts.items() if name in short}
            for each, amounts in wide.items()
            if each in shortage.share_holder.path
        }
        yield from _raising("deserved", narrow)
        yield from _raising("deserved", wide) if wide != narrow else ()

    def _beyond(self, queue: Queue, stated: Resources) -> dict[str, int]:
        """What the queue would hold with the job, in the resources in which that is more than is stated."""
        used = queue.shielded if self.shortage.is_shielded else queue.allocated
        need = {name: used.get(name, 0) + amount for name, amount in self.shortage.wanted.items()}
        return {name: amount for name, amount in need.items() if amount > stated.get(name, math.inf)}

    def evicting_actions(self) -> Iterator[Remedy]:
        conf = self.simulation.conf
        useful = () if self.shortage.for_quota else ("preempt",) if self.job.workload else ("reclaim", "preempt")
        for action in useful:
            if not any(entry.name.endswith(action) for entry in conf.actions):
                added = replace(conf, actions=conf.actions + parse_conf(f"actions: {action}").actions)
                yield Remedy(f"Add the action {action} to the scheduler conf", [_reconfigure(added)])

    def no_shield(self) -> Iterator[Remedy]:
        if self.shortage.is_shielded:
            bare = {"metadata": {"annotations": {PREEMPTABLE: None}, "labels": {PREEMPTABLE: None}}}
            edits = [patching(kinds.POD, task.key, bare) for task in self.job.pending]
            edits.append(patching(kinds.POD_GROUP, self.job.key, bare))
            if top := self.shortage.top:
                edits.append(patching(self.api.kind_of(top), key_of(top), bare))
            yield Remedy(f'Remove `{PREEMPTABLE}: "false"`, so that it may borrow', edits)

    def pod_rules(self) -> Iterator[Remedy]:
        if self.code != "NoRoom" or not self.shortage.tasks:
            return
        tasks, nodes = self.shortage.tasks, self.view.nodes()
        rules = tasks[0].node_rules
        barriers = (taint for node in nodes for taint in node.taints if taint.effect != "PreferNoSchedule")
        taints = Counter(taint for taint in barriers if not taint.tolerated_by(rules.tolerations))
        for taint, _ in taints.most_common(2):
            if not taint.key.startswith("node.kubernetes.io/"):
                extra = {"key": taint.key, "operator": "Exists"}
                edit = self._edit_pods(lambda spec, extra=extra: {"tolerations": [*spec.get("tolerations", ()), extra]})  # type: ignore[misc]
                yield Remedy(f"Let its pods tolerate the taint {taint.key}", edit)
        selectors = (spec_of(task.pod).get("nodeSelector") or {} for task in tasks)
        if text := ", ".join(sorted({f"{key}={value}" for each in selectors for key, value in each.items()})):
            yield Remedy(
                f"Remove the nodeSelector of its pods ({text})", self._edit_pods(lambda spec: {"nodeSelector": None})
            )
        for field in ("affinity", "topologySpreadConstraints"):
            if any(spec_of(task.pod).get(field) for task in tasks):
                edits = [patching(kinds.POD, task.key, {"spec": {field: None}}) for task in self.job.pending]
                yield Remedy(f"Remove `{field}` from its pods", edits)
        if cordoned := [node.name for node in nodes if node.unschedulable]:
            edits = [
                patching(kinds.NODE, name, {"spec": {"unschedulable": None, "taints": self._uncordoned(name)}})
                for name in cordoned
            ]
            yield Remedy(
                f"Uncordon {cordoned[0] if len(cordoned) == 1 else f'the {len(cordoned)} cordoned nodes'}", edits
            )

    def smaller_gang(self) -> Iterator[Remedy]:
        job, reason = self.job, self.shortage.reason
        fit = job.members + (reason.numbers.get("fit") or reason.numbers.get("pods", 0) if reason else 0)
        if not job.workload and 0 < fit < job.min_member:
            changes = {"minMember": fit, "minTaskMember": None, "minResources": None}
            owner = {"minAvailable": fit}
            if not any(least > fit for least in job.min_roles.values()) and len(job.min_roles) < 2:
                yield Remedy(f"Lower its minimum from {job.min_member} to {fit} pods", self._edit_group(changes, owner))

    def shorter_estimate(self) -> Iterator[Remedy]:
        """The estimates with which the job would end before one of the reservations is due, the longest first."""
        now, top = self.simulation.now, self.shortage.top
        if not (top and self.view.reservation_in_the_way(self.job, now)):
            return
        times = [each.backfill_until for each in self.view.reservations(now) if each.owner is not self.job]
        minutes = {math.ceil((time - now) / 60) - 1 for time in times if time}
        for estimate in (format_duration(60 * each) for each in sorted(minutes, reverse=True) if each):
            edit = patching(self.api.kind_of(top), key_of(top), {"metadata": {"annotations": {ESTIMATE: estimate}}})
            yield Remedy(f"If it ends within {estimate}, annotate it with `{ESTIMATE}: {estimate}` or less", [edit])

    def higher_priority(self) -> Iterator[Remedy]:
        job, top_keys = self.job, self.shortage.top_keys
        priorities = {other.priority for other in job.queue.all_jobs() if top_keys.get(other) != top_keys.get(job)}
        if not (self.code and (above := {priority for priority in priorities if priority >= job.priority})):
            return
        for priority in sorted({min(above), max(above)}):
            text = f"Give it a priority above {priority}"
            if job.workload:
                yield Remedy(text, [patching(kinds.WORKLOAD, job.key, {"spec": {"priority": priority + 1}})])
            else:
                named = {"priorityClassName": "pumice-trial"}
                new_class = applying(manifest(kinds.PRIORITY_CLASS, "pumice-trial", value=priority + 1))
                yield Remedy(text, [new_class, *self._edit_group(named, named)])

    def higher_pod_priority(self) -> Iterator[Remedy]:
        """An admitted Workload preempts for nodes by its pods' priority, not by its own."""
        own = min(map(pod_priority, self.shortage.tasks), default=math.inf)
        above = {priority for priority in map(pod_priority, self.shortage.rival_pods) if priority >= own}
        for priority in sorted({min(above), max(above)}) if above else ():
            edits = [patching(kinds.POD, task.key, {"spec": {"priority": priority + 1}}) for task in self.job.pending]
            yield Remedy(f"Give its pods a PriorityClass above {priority}", edits)

    def other_queues(self) -> Iterator[Remedy]:
        job = self.job
        if job.seated or (job.workload and job.admitted):
            return
        if job.workload:
            prefix = f"{job.namespace}/"
            names = [
                key
                for key in self.api.all(kinds.LOCAL_QUEUE)
                if key.startswith(prefix) and key != job.workload.local_queue
            ]
            top = self.shortage.top
            for name in (key.removeprefix(prefix) for key in names[:2] if top):
                relabel = {"metadata": {"labels": {QUEUE_NAME: name}}}
                edits = [patching(self.api.kind_of(top), key_of(top), relabel)] if top else []
                edits.append(patching(kinds.WORKLOAD, job.key, {"spec": {"queueName": name}}))
                yield Remedy(f"Submit it to LocalQueue {name}", edits)
        elif self.code in ("QueueNotFound", "QueueInvalid") or job.queue.children:
            leaves = [each.name for each in self.view.queues.values() if each.exists and not each.children]
            for name in difflib.get_close_matches(job.queue.name, leaves, n=1, cutoff=0):
                yield Remedy(f"Submit it to queue {name}", self._edit_group({"queue": name}, {"queue": name}))

    def more_nodes(self) -> Iterator[Remedy]:
        shortage = self.shortage
        shares_grow = bool(shortage.reason and shortage.reason.plugin == "proportion")
        if shortage.for_quota or not shortage.tasks or not (shares_grow or self.code in ("NoRoom", "NoDomain")):
            return
        role = max(shortage.roles(), key=lambda role: role.needed - role.room)
        task = next(task for task in shortage.tasks if (task.role, task.request) == (role.name, role.request))
        candidates = [node for node in self.view.suitable_nodes(task) if _capacity(node, task)]
        if not (model := max(candidates, key=lambda node: _capacity(node, task), default=None)):
            return
        least = max(1, math.ceil((role.needed - role.room) / _capacity(model, task)))
        # Other jobs may get the first of them.
        waiting = sum(
            len(job.pending) for job in shortage.top_keys if not self.view.refusals(job).hopeless or job is self.job
        )
        for count in sorted({least, 2 * least, max(least, role.needed, math.ceil(waiting / _capacity(model, task)))}):
            if count <= _MOST_NEW_NODES:
                copies = (self._copy_of_node(model, f"pumice-trial-{index}") for index in range(count))
                yield Remedy(f"Add {count} node{'s' * (count > 1)} like {model.name}", [applying(*copies)])

    def ending_holders(self) -> Iterator[Remedy]:
        own, job_index = self.shortage.top_keys.get(self.job), self.simulation.job_index
        holders = [holder.job for holder in self.shortage.holders if holder.job != own and holder.job in job_index.uids]
        largest = [] if self.shortage.refusals.hopeless else holders[:_MOST_HOLDERS]
        for keys in [[key] for key in largest] + [largest[:count] for count in range(2, len(largest) + 1)]:
            text = f"Wait for {', '.join(keys)} to end, or delete {'it' if len(keys) == 1 else 'them'}"
            yield Remedy(text, [partial(delete_job, key=key) for key in keys])

    def _edit_pods(self, changes: Callable[[Object], Object]) -> list[Change]:
        return [patching(kinds.POD, task.key, {"spec": changes(spec_of(task.pod))}) for task in self.job.pending]

    def _edit_group(self, spec: Object, owners_spec: Object) -> list[Change]:
        """Edit the job's PodGroup, and also its Volcano Job, which would otherwise undo that edit."""
        if key := group_of_job(self.job.key):
            return [patching(kinds.SCHEDULING_GROUP, key, _for_scheduling_group(spec))]
        owner = controller_of(self.api.get(kinds.POD_GROUP, self.job.key) or {"metadata": {}})
        edits = [patching(kinds.POD_GROUP, self.job.key, {"spec": spec})]
        if owner and owner["apiVersion"] == kinds.VOLCANO_JOB.api_version():
            edits.append(patching(kinds.VOLCANO_JOB, f"{self.job.namespace}/{owner['name']}", {"spec": owners_spec}))
        return edits

    def _target(self, queue: Queue) -> Object:
        obj = self.api.get(kinds.QUEUE, queue.name)
        return controller_reference(obj) if obj else {}

    def _uncordoned(self, name: str) -> list[Object]:
        taints = spec_of(self.api.get(kinds.NODE, name) or {}).get("taints") or ()
        return [taint for taint in taints if taint["key"] != "node.kubernetes.io/unschedulable"]

    def _copy_of_node(self, model: Node, name: str) -> Object:
        obj = self.api.get(kinds.NODE, model.name) or {}
        copy = manifest(kinds.NODE, name, spec=spec_of(obj), status={"allocatable": obj["status"]["allocatable"]})
        copy["metadata"]["labels"] = {**model.labels, _HOSTNAME: name}
        return copy


def _raising(field: str, amounts: dict[Queue, dict[str, int]]) -> Iterator[Remedy]:
    """The change that raises a field of these queues to these amounts, unless there are none."""
    if raised := {queue: each for queue, each in amounts.items() if each}:
        text = " and ".join(f"of queue {queue.name} to {describe(each)}" for queue, each in raised.items())
        edits = [
            patching(kinds.QUEUE, queue.name, {"spec": {field: _as_quantities(each)}}) for queue, each in raised.items()
        ]
        yield Remedy(f"Raise `{field}` {text}", edits)


def _for_scheduling_group(spec: Object) -> Object:
    """An edit of the spec of Volcano's PodGroup, as one of Kubernetes' own."""
    if "queue" in spec:
        return {"metadata": {"annotations": {VOLCANO_QUEUE: spec["queue"]}}}
    return {"spec": {"schedulingPolicy": {"gang": {"minCount": spec["minMember"]}}} if "minMember" in spec else spec}


def _as_quantities(amounts: dict[str, int]) -> dict[str, str]:
    return {name: quantity(name, amount) for name, amount in amounts.items()}


def _capacity(node: Node, task: Task) -> int:
    return min(node.allocatable.get(name, 0) // amount for name, amount in (*task.request.items(), (PODS, 1)))


def _reconfigure(conf: Conf) -> Change:
    return lambda simulation: simulation.reconfigure(conf)
