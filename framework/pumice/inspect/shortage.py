"""What a waiting job needs next, what is short, and who has it."""

from collections import Counter
from dataclasses import replace
from functools import cached_property

from msgspec import Struct

from pumice.inspect.inspection import Inspection
from pumice.inspect.queues import Amounts, amounts_of
from pumice.manifests.kinds import Object
from pumice.manifests.meta import spec_of
from pumice.model.job import Job
from pumice.model.node import Node
from pumice.model.queue import Queue, unpair
from pumice.model.quota import QuotaQueue
from pumice.model.resources import PODS, FrozenMap, Resources, describe, quantity, total_of
from pumice.model.task import Task
from pumice.model.values import parse_resources


class Quota(Struct):
    """One resource of one queue on a job's path, with the amount that the job wants."""

    queue: str
    kind: str
    amounts: Amounts
    wanted: int
    short: bool
    """This is the queue that the job does not fit."""


class Holder(Struct):
    """A job that holds some of the resource that is short."""

    job: str
    queue: str
    """Both are empty for the pods of other schedulers."""
    flavor: str
    resource: str
    amount: int


class Role(Struct):
    """The pods of one role and request that a job needs next, and the room that there is for them."""

    name: str
    request: dict[str, int]
    needed: int
    overhead: dict[str, int]
    """The part of `request` that its RuntimeClass adds."""
    room_if_empty: int
    """How many such pods its nodes would hold if they were empty."""
    room: int
    """For how many such pods the nodes have room now, by their requests and if no other role took any."""


class QueuePosition(Struct):
    """A job's place among the waiting jobs of its queue, counted from 1."""

    queue: str
    place: int
    length: int
    ahead: list[str]
    strict: bool
    """Nobody passes the first in line."""


class Shortage:
    """The facts behind one waiting job's reason: what the job needs next, what is short, and who holds that."""

    def __init__(self, inspection: Inspection, job: Job) -> None:
        self.inspection = inspection
        self.job = job
        self.view = inspection.view
        self.refusals = self.view.refusals(job)
        self.reason = self.refusals.reason
        self.for_quota = bool(job.workload and not job.admitted)
        """The job waits for Kueue's quota, so its amounts are by flavor and resource."""
        self.is_shielded = bool(self.reason and self.reason.code == "ShieldedAboveShare")
        """Its pods may not be evicted, and such pods have used up the share. Only those pods count then."""

    @cached_property
    def tasks(self) -> list[Task]:
        """The pods that have to start next, together."""
        pending = list(self.job.pending)
        return pending[:1] if self.job.is_whole() else self.job.completion(pending)

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The resources that are short; for a Workload that waits for quota, each as "flavor:resource"."""
        return tuple(dict.fromkeys(self.reason.resources)) if self.reason else ()

    @cached_property
    def wanted(self) -> Resources:
        if self.for_quota and self.reason:
            return {key: self.reason.numbers.get(f"{key} requested", 0) for key in self.keys}
        return total_of(task.request for task in self.tasks) or self.job.min_resources

    @cached_property
    def share_holder(self) -> Queue:
        """The queue whose share the job reclaims on: its own, or else its nearest ancestor that has one."""
        return next((queue for queue in self.job.queue.path[:-1] if self.view.share(queue)), self.job.queue)

    @property
    def blocker(self) -> Queue | None:
        return self.blocker_of(self.keys[0]) if self.keys else None

    def blocker_of(self, key: str) -> Queue | None:
        """The queue that is short of this resource, if one is."""
        if self.is_shielded:
            return self.share_holder
        if not (self.reason and self.reason.queue):
            return None
        path = self.job.queue.path
        if isinstance(leaf := path[0], QuotaQueue):
            return next((node for node in leaf.path if self._overdraws(node, key)), leaf.root)
        return next((queue for queue in path if queue.name == self.reason.queue), None)

    @cached_property
    def top_keys(self) -> dict[Job, str]:
        """The key of the top-level job that each of the engine's jobs is part of."""
        return {job: key for key, jobs in self.inspection.model_jobs.items() for job in jobs}

    @property
    def top(self) -> Object | None:
        """The job as the user wrote it."""
        return self.inspection.simulation.job_index.parts(self.top_keys.get(self.job, "")).top

    def quotas(self) -> list[Quota]:
        if self.job.workload and not self.for_quota:
            return []
        return [
            Quota(queue.name, queue.kind, amounts, self.wanted.get(key, 0), queue is self.blocker_of(key))
            for key in self.keys
            for queue in self.job.queue.path
            for amounts in amounts_of(
                self.inspection, queue, [key], queue.shielded if self.is_shielded else queue.allocated
            )
            if queue is self.blocker_of(key)
            or (queue is not self.view.root and (amounts.share, amounts.limit) != (None, None))
        ]

    def kept_back(self) -> list[tuple[QuotaQueue, str, int]]:
        """The idle quota that lending limits keep from the job: whose, of what, and how much."""
        if not isinstance(leaf := self.job.queue, QuotaQueue):
            return []
        others = [node for node in leaf.root.walk() if node not in leaf.path]
        idle = ((node, key, node.kept.get(key, 0) - node.planned.get(key, 0)) for node in others for key in self.keys)
        return [(node, key, amount) for node, key, amount in idle if amount > 0]

    @cached_property
    def suitable_nodes(self) -> set[Node]:
        """The nodes on which any of `tasks` could run, were there room."""
        return {node for task in self._one_of_each_role().values() for node in self.view.suitable_nodes(task)}

    @cached_property
    def rival_pods(self) -> list[Task]:
        """The pods of Pumice's other jobs on `suitable_nodes`."""
        return [task for task in self.view.tasks_on(self.suitable_nodes) if task.job and task.job is not self.job]

    @cached_property
    def holders(self) -> list[Holder]:
        """Who has the first resource that is short, in the short queue or on the job's nodes; the largest first."""
        held: Counter[tuple[str, str]] = Counter()
        key = self.keys[0] if self.keys else ""
        if self.blocker:
            for job in (job for queue in self.blocker.walk() for job in queue.all_jobs()):
                reservation = job.workload.reservation if job.workload else None
                amounts = reservation.usage if reservation else job.allocated
                if self.is_shielded and job.preemptable:
                    amounts = total_of(t.request for t in job.tasks.values() if t.state.stays and not t.preemptable)
                held[self.top_keys.get(job, job.key), job.queue.name] += amounts.get(key, 0)
        elif key and self.tasks:
            for task in self.view.tasks_on(self.suitable_nodes):
                name = self.top_keys.get(task.job, task.job.key) if task.job else ""
                held[name, task.queue_name] += 1 if key == PODS else task.request.get(key, 0)
        return [Holder(*names, *unpair(key), amount) for names, amount in held.most_common() if amount]

    def roles(self) -> list[Role]:
        counts = Counter((task.role, task.request) for task in self.tasks)
        return [
            Role(
                task.role,
                dict(task.request),
                counts[role],
                parse_resources(spec_of(task.pod).get("overhead")),
                self.view.room_for(task, if_empty=True),
                self.view.room_for(task),
            )
            for role, task in self._one_of_each_role().items()
        ]

    def in_plain_words(self) -> str:
        """Why a Workload gets no quota, naming the queue that is short, which Kueue's message does not; else ""."""
        if not (self.for_quota and self.blocker and (reason := self.reason)):
            return ""
        by_flavor: dict[str, list[str]] = {}
        for key in self.keys:
            flavor, resource = unpair(key)
            if (left := reason.numbers.get(f"{key} available")) is not None:
                there = f"has {quantity(resource, left)} left for it"
            else:
                there = f"allows it {quantity(resource, reason.numbers.get(f'{key} maximum', 0))} at most"
            wanted, short = describe({resource: self.wanted[key]}), self.blocker_of(key) or self.blocker
            there += _why_no_loan(short)
            by_flavor.setdefault(flavor, []).append(
                f"{wanted} of flavor {flavor}, and {short.kind} {short.name} {there}"
            )
        needs = "it needs " + "; or ".join("; also ".join(parts) for parts in by_flavor.values())
        return self.inspection.message_of(replace(reason, message="; ".join([needs, *reason.details])))

    @property
    def never_starts(self) -> bool:
        """Neither other jobs' ends nor time can help. A `permanent` refusal with a `retry_after` passes with time."""
        if self.reason and self.reason.permanent:
            return self.reason.retry_after is None
        return self.refusals.hopeless

    def line(self) -> QueuePosition | None:
        job, queue = self.job, self.job.queue
        order = self.view.waiting_order(queue)
        if job not in order:
            return None
        keys = list(dict.fromkeys(self.top_keys.get(other, other.key) for other in order))
        place = keys.index(self.top_keys.get(job, job.key))
        return QueuePosition(
            queue.name, place + 1, len(keys), keys[:place][:5], isinstance(queue, QuotaQueue) and queue.policy.strict
        )

    def _one_of_each_role(self) -> dict[tuple[str, FrozenMap[int]], Task]:
        return {(task.role, task.request): task for task in self.tasks}

    def _overdraws(self, node: QuotaQueue, key: str) -> bool:
        limit = node.borrowing_limit.get(key)
        return (
            limit is not None and node.planned.get(key, 0) + self.wanted.get(key, 0) > node.subtree.get(key, 0) + limit
        )


def _why_no_loan(short: Queue) -> str:
    if short.parent:
        return " under its borrowingLimit"
    return "" if short.kind == "Cohort" else ", and no cohort to borrow from"
