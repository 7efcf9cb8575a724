"""What is set aside for one gang, and how it is put into the model."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.node import Node, NodeTable
from pumice.model.queue import Queue
from pumice.model.reasons import Reason
from pumice.model.resources import EMPTY, PODS, FrozenMap, Resources, add
from pumice.model.task import Task
from pumice.model.transaction import Transaction
from pumice.model.values import format_time
from pumice.reservations.soonest_room import ByRow, Room
from pumice.reservations.timeline import Ending, Timeline

_FULL_HEAD_START_AFTER = 3600.0
_LARGEST_HEAD_START = 0.95
"""Less than all of the usage, so that queues whose gangs have all gathered for long still go by their shares."""


def still_runs(cluster: Cluster, each: Task | Job) -> bool:
    """Whether a pod that a plan has waited for still has its node, or such a Workload still has quota."""
    if isinstance(each, Task):
        return each.state.stays and cluster.tasks.get(each.uid) is each
    return bool(each.workload and each.workload.live and each.workload.reservation)


@dataclass(eq=False)
class Plan:
    """The room and quota that a gang is to get, as of the last change of the cluster.

    Only what the gang will lack is withheld. Suppose that a node has 12 CPUs, a pod holds 8 until noon, and the gang
    needs 10. It will get those 8, so 2 of the idle 4 are withheld, and any job may have the other 2.
    """

    request: Resources = EMPTY
    """What the gang's minimum asks for in all."""
    placements: dict[Task, Node] = field(default_factory=dict)
    withheld: ByRow = field(default_factory=dict)
    """For each of its nodes, the part of the gang's need that no pod will give back in time."""
    quota_from: Collection[Task] = ()
    """The pods whose quota comes back in time, and so is left out of `held`."""
    held: dict[Queue, Resources] = field(default_factory=dict)
    """The same for its Volcano queue and each ancestor."""
    awaited: list[Task | Job] = field(default_factory=list)
    """The pods, and the Workloads, that have to end before the gang can start."""
    start: float = 0.0
    """The last end that any of those has declared. A job that ends by then does not delay the gang."""
    is_declared: bool = True
    """All of those have declared their ends, so `start` is when the gang starts at the latest."""
    is_limited: bool = False
    """Its queues have a limit that is tighter than the nodes, so that `held` can keep other jobs out."""
    lacks_quota: bool = False
    """It waits for that limit."""
    holds_share: bool = False
    """The gang will be within its queue's share, so later jobs of that queue may not use the share up."""
    room: Room | None = None
    rests_on_room_alone: bool = False
    """Neither a limit nor a share is near, so the plan stands for as long as its `room` is the soonest."""
    share_key: object = None
    """If a share is near but no limit is, what the plan rests on besides its `room`; see `Planner.still_stands_in`."""

    def wait_for(self, endings: list[Ending]) -> None:
        known = set(self.awaited)
        for each in endings:
            if each.task not in known:
                self.await_end(each.task, each.time, is_declared=each.is_declared)

    def await_end(self, awaited: Task | Job, time: float, *, is_declared: bool) -> None:
        self.awaited.append(awaited)
        self.is_declared &= is_declared
        if is_declared:
            self.start = max(self.start, time)

    def withhold(self, room: Room, taken: ByRow, timeline: Timeline) -> None:
        """Set the room aside, once `start` is known. `taken` is what the reservations ahead need of the same nodes."""
        self.room, self.placements = room, room.placements
        awaited, withheld = set(self.awaited), {}
        nodes = {node.row: node for node in room.placements.values()}
        for row, need in room.needs.items():
            coming = {name: -amount for name, amount in taken.get(row, EMPTY).items()}
            guessed: dict[str, int] = {}
            for each in timeline.on(row):
                if each.is_declared and each.time <= self.start:
                    add(coming, each.task.request)
                elif each.task in awaited:
                    add(guessed, each.task.request)
            # Room is lent out on the strength of what is coming, so a guess counts only where it is needed.
            if guessed and any(
                n > nodes[row].free(name) + coming.get(name, 0) for name, n in need.items() if name != PODS
            ):
                add(coming, guessed)
            lacking = ((name, amount - max(coming.get(name, 0), 0)) for name, amount in need.items() if name != PODS)
            withheld[row] = {name: amount for name, amount in lacking if amount > 0}
        self.withheld = withheld

    @property
    def keeps_idle(self) -> bool:
        """Whether any job could be kept from starting."""
        holds_quota = (self.is_limited or self.holds_share) and any(self.held.values())
        is_hindered = self.room is not None and self.room.is_hindered
        return self.lacks_quota or holds_quota or is_hindered or any(self.withheld.values())

    def is_in_the_way_of(self, refusal: Reason) -> bool:
        """Whether the plan's pods on the nodes may be why a job found no node."""
        if refusal.plugin or not refusal.resources:
            return bool(self.placements)
        return any(not amounts.keys().isdisjoint(refusal.resources) for amounts in self.withheld.values())

    def holds_quota_of(self, queue: Queue) -> bool:
        """Whether the plan may be why a job met this queue's limit or share."""
        return queue in self.held and (self.holds_share or bool(self.held[queue]))

    def withholds_more(self, row: int, other: "Plan", table: NodeTable, now: float) -> bool:
        """Whether some job could use a node under the `other` plan that this one kept from it."""
        if row not in other.withheld:
            return True
        lasts_longer, kept = other.start > max(self.start, now), other.withheld[row]
        return any(
            table.free[name][row] > (0 if lasts_longer else kept.get(name, 0))
            for name, amount in self.withheld[row].items()
            if lasts_longer or amount > kept.get(name, 0)
        )

    def holds_more(self, other: "Plan", now: float) -> bool:
        """The same for quota."""
        if other.start > max(self.start, now) or self.holds_share > other.holds_share:
            return bool(self.held)
        less = ((amounts, other.held.get(queue, EMPTY)) for queue, amounts in self.held.items())
        return any(amount > kept.get(name, 0) for amounts, kept in less for name, amount in amounts.items())

    def stand_ins(self, *, whole: bool) -> Iterator[Task]:
        """A copy of each of the gang's pods on its node. Unless `whole`, they ask only for what is withheld."""
        left = {row: dict(amounts) for row, amounts in self.withheld.items()}
        for task, node in self.placements.items():
            request = task.request
            if not whole:
                there = left[node.row]
                request = FrozenMap({name: part for name, n in request.items() if (part := min(n, there.get(name, 0)))})
                add(there, request, -1)
            if node.exists:
                yield task.reserved_copy(node, request)


@dataclass(eq=False)
class GangReservation:
    """One gang's claim to the room that frees next. It evicts nothing, and is not stored."""

    job: Job
    since: float
    """When the gang had waited long enough."""
    made_at: float = math.inf
    """When it began to gather room; infinity for a Workload's, whose place in line is up to admission."""
    plan: Plan = field(default_factory=Plan)
    cache_key: object = None
    """The state of the gang and of the nodes themselves that `plan` was made for."""
    is_stale: bool = True
    """It has to be planned again. Otherwise it is only checked when pods come and go."""
    _stand_ins: dict[bool, list[Task]] = field(default_factory=dict)

    def set_plan(self, plan: Plan, cache_key: object) -> None:
        self.plan, self.cache_key, self.is_stale, self._stand_ins = plan, cache_key, False, {}

    def head_start(self, now: float) -> float:
        """The part of its queue's usage that is overlooked when its place in the order of queues is worked out.

        Under fair shares, the queue whose job has just ended is often first. It would take that room straight back,
        and the gang would gather room only to lose it. So the longer a gang has gathered, the further behind a queue
        must be to pass it.
        """
        return min(max(now - self.made_at, 0.0) / _FULL_HEAD_START_AFTER, _LARGEST_HEAD_START)

    def describe(self, now: float) -> str:
        """For the reason of a job that it keeps out."""
        if self.job.is_broken:
            return f"room is reserved for {self.job.key}, which has lost part of its minimum"
        is_timed = self.plan.is_declared and self.plan.start > now
        when = f"is expected to start by {format_time(self.plan.start)}" if is_timed else "is ahead of it in line"
        return f"room is reserved for {self.job.key}, which {when}"

    def hold_nodes(self, transaction: Transaction, *, whole: bool) -> None:
        """Count copies of the gang's pods on their nodes, so that every filter sees them."""
        if whole not in self._stand_ins:
            self._stand_ins[whole] = list(self.plan.stand_ins(whole=whole))
        for task in self._stand_ins[whole]:
            transaction.add_stand_in(task)

    def hold_quota_against_evictions(self, transaction: Transaction) -> None:
        """Hold what the gang lacks, and whatever it was to get from a pod that is evicted for another job."""
        self.hold_quota(transaction, whole=False)
        transaction.hold_quota_when_freed(self.plan.quota_from, self.plan.held)

    def hold_quota(self, transaction: Transaction, *, whole: bool) -> None:
        for queue, amounts in self.plan.held.items():
            transaction.hold_quota(queue, self.plan.request if whole else amounts)


def rows_outlasted(reservations: list[GangReservation], job: Job, end: float) -> list[int]:
    """The nodes that are reserved for other gangs, and that a job with this end is still on when those could start."""
    plans = [each.plan for each in reservations if each.job is not job]
    return [row for plan in plans if end > plan.start for row in plan.withheld]
