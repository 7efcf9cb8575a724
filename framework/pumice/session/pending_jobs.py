"""The waiting jobs, and the order in which they get their turns.

Jobs that wait for the very same thing stand in one *lane*, and only its head is tried. A lane that got nowhere
sleeps until something happens that could change the answer, so waiting jobs cost nothing.
"""

import bisect
import heapq
import itertools
from collections.abc import Callable, Hashable, Iterator
from operator import itemgetter
from typing import Any

from pumice.hooks.dispatch import Hooks
from pumice.model.cluster import EVERYTHING, FREED, Cluster
from pumice.model.job import Job
from pumice.model.queue import Queue
from pumice.model.reasons import Verdict
from pumice.model.timers import Timers
from pumice.placement.shapes import Shape
from pumice.session.needs import Freed, Need

_Age = tuple[float, str]
_age = itemgetter(0)


class Lane:
    __slots__ = ("announced", "doubtful", "jobs", "needs", "refused", "signature", "topics", "verdict")

    def __init__(self, signature: Hashable) -> None:
        self.signature = signature
        self.jobs: list[tuple[_Age, Job]] = []
        """The oldest first."""
        self.verdict = Verdict()
        self.topics: set[str] = set()
        self.needs: list[Need] | None = []
        """See `needs_of`; for all of its refusals together."""
        self.doubtful = False
        """It was woken only because its needs were met, which the jobs before it may undo."""
        self.refused = False
        self.announced: tuple[Hashable, float] = (None, 0.0)


class PendingJobs:
    def __init__(self, cluster: Cluster, hooks: Hooks, shape: Shape) -> None:
        self.changed = cluster.job_feed()
        self.changed.update(dict.fromkeys((*cluster.jobs.values(), *cluster.ledger.jobs.values())))
        self.awake: dict[Lane, None] = {}
        self.timers: Timers[Lane] = Timers()
        self.late: list[Lane] = []
        """Lanes that were formed since this list was last emptied."""
        self._cluster = cluster
        self._hooks = hooks
        self._freed = Freed(cluster.nodes, ())
        self._shape = shape
        self._basis = shape.version, hooks.treat_alike()
        self._lanes: dict[Hashable, Lane] = {}
        self._places: dict[Job, tuple[Lane, _Age]] = {}
        self._listeners: dict[str, dict[Lane, None]] = {}

    def lane_of(self, job: Job) -> Lane | None:
        place = self._places.get(job)
        return place[0] if place else None

    def in_order(self) -> Iterator[Job]:
        """All waiting jobs, asleep or not, in the order of their turns if none of them started."""
        order = _Order(self._hooks)
        for job, (lane, _) in self._places.items():
            order.push(job, lane)
        while turn := order.pop():
            yield turn[0]

    def wake(self, topics: set[str], now: float) -> None:
        if self._basis[1] != self._hooks.treat_alike():
            self._basis = -1, not self._basis[1]
        # Lanes that are still awake may have been promised room by an earlier event than the latest.
        woken = [*self.awake, *self.timers.pop_due(now)]
        if EVERYTHING in topics:
            woken = list(self._lanes.values())
        else:
            woken += [lane for topic in sorted(topics) for lane in self._listeners.get(topic, ())]
        for lane in woken:
            self.wake_lane(lane)
        self._freed = Freed(self._cluster.nodes, self._cluster.freed_rows)
        self._cluster.freed_rows.clear()
        for lane in self._lanes.values() if FREED in topics else ():
            if lane not in self.awake and (lane.needs is None or not self._basis[1]):
                self.wake_lane(lane)
            elif lane not in self.awake and lane.needs and self._freed.meets(lane.needs):
                lane.doubtful, self.awake[lane] = True, None

    def wake_lane(self, lane: Lane) -> None:
        if lane.jobs:
            self._unlisten(lane)
            lane.needs, lane.doubtful, self.awake[lane] = [], False, None

    def listen(self, lane: Lane, topic: str) -> None:
        lane.topics.add(topic)
        self._listeners.setdefault(topic, {})[lane] = None

    def refile(self) -> list[Lane]:
        """Put the jobs that changed where they now belong. Returns the lanes that they joined."""
        if not self.changed and self._basis[0] == self._shape.version:
            return []
        if self._basis[0] != self._shape.version:
            self._basis = self._shape.version, self._basis[1]
            self.changed.update(dict.fromkeys(self._places))
        joined = []
        for job in self.changed:
            waits = bool(job.pending) if job.admitted else not job.workload
            signature = self._signature(job) if waits and not job.problem and self._cluster.is_attached(job) else None
            if job in self._places:
                self._leave(job)
            if signature is not None:
                joined.append(self._join(job, signature))
        self.changed.clear()
        return joined

    def turns(self, wanted: Callable[[Job], bool], room_is_held: Callable[[], bool]) -> Iterator[Job]:
        """The best job of the best queue, again and again. A job that changes in its turn lines up anew."""
        self.refile()
        order = _Order(self._hooks)
        offered: set[Lane] = set()
        passed: dict[Lane, int] = {}

        def offer(lane: Lane) -> None:
            place = passed.get(lane, 0)
            if place < len(lane.jobs) and lane in self.awake and lane not in offered and not lane.refused:
                job = lane.jobs[place][1]
                if wanted(job):
                    offered.add(lane)
                    order.push(job, lane)

        for lane in self.awake:
            lane.refused = False
            offer(lane)
        while turn := order.pop():
            job, lane = turn
            offered.remove(lane)
            # Held room does not show as free, although this lane may be one that can have it.
            if lane.doubtful and not room_is_held() and not self._freed.meets(lane.needs or []):
                lane.doubtful = False
                self.awake.pop(lane, None)
                continue
            if lane.doubtful:
                self.wake_lane(lane)
            if self.lane_of(job) is lane:
                yield job
                if job not in self.changed and not lane.refused:
                    passed[lane] = passed.get(lane, 0) + 1
            for joined in self.refile():
                offer(joined)
            offer(lane)

    def _signature(self, job: Job) -> Hashable:
        if job.seated or job.members or job.setbacks or job.workload or not self._basis[1]:
            return job
        shape = self._shape.key
        tasks: dict[Hashable, int] = {}
        for task in job.pending:
            kind = shape(task), task.role, task.subgroup, task.priority, task.may_preempt
            tasks[kind] = tasks.get(kind, 0) + 1
        notes = tuple([item for item in job.annotations.items() if "volcano.sh/" in item[0] or "sla-" in item[0]])
        limits = job.min_member, job.min_roles, job.min_resources, job.network, job.subgroups, job.may_preempt
        return job.queue, job.namespace, job.priority, job.admitted, limits, notes, len(job.tasks), *tasks.items()

    def _join(self, job: Job, signature: Hashable) -> Lane:
        lane = self._lanes.get(signature)
        if lane is None:
            lane = self._lanes[signature] = Lane(signature)
            self.awake[lane] = None
            self.late.append(lane)
        age = job.created, job.key
        bisect.insort(lane.jobs, (age, job), key=_age)
        self._places[job] = lane, age
        job.verdict = lane.verdict
        if lane.verdict.reason and job.admitted and job.min_resources:
            # It is stuck without having had a turn, so the quota that was promised to it may be free.
            self._cluster.announce(job)
            self._cluster.note_admission(job)
        return lane

    def _leave(self, job: Job) -> None:
        lane, age = self._places.pop(job)
        index = bisect.bisect_left(lane.jobs, age, key=_age)
        while lane.jobs[index][1] is not job:
            index += 1
        del lane.jobs[index]
        job.verdict = Verdict()
        if not lane.jobs:
            self._unlisten(lane)
            self.awake.pop(lane, None)
            del self._lanes[lane.signature]

    def _unlisten(self, lane: Lane) -> None:
        self.timers.cancel(lane)
        for topic in lane.topics:
            del self._listeners[topic][lane]
            if not self._listeners[topic]:
                del self._listeners[topic]
        lane.topics.clear()


class _Branch:
    """A group of queues, or at the bottom one queue's jobs."""

    __slots__ = ("below", "depth", "heap", "is_group", "parent", "queue", "serial")

    def __init__(self, parent: "_Branch | None", queue: Queue | None = None) -> None:
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.is_group = queue is None
        self.queue = queue
        """The queue whose turn it is here."""
        self.heap: list[Any] = []
        self.below: dict[Hashable, _Branch] = {}
        self.serial = -1
        """That of its one valid entry in its parent's heap."""


class _Order:
    """A tournament over the queues' lineages: a turn changes only the keys on one path."""

    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._top = _Branch(None)
        self._leaves: dict[Queue, _Branch] = {}
        self._stale: dict[_Branch, None] = {}
        self._serials = itertools.count()

    def push(self, job: Job, lane: Lane) -> None:
        leaf = self._leaves.get(job.queue) or self._leaf(job.queue)
        key = self._hooks.keys("job_order", job)
        heapq.heappush(leaf.heap, (key, job.created, job.key, next(self._serials), job, lane))
        self._stale[leaf] = None

    def pop(self) -> tuple[Job, Lane] | None:
        self._rekey()
        queue = self._best(self._top)
        if queue is None:
            return None
        leaf = self._leaves[queue]
        self._stale[leaf] = None
        return heapq.heappop(leaf.heap)[-2:]  # type: ignore[no-any-return]

    def _leaf(self, queue: Queue) -> _Branch:
        branch = self._top
        for group in self._hooks.first("queue_lineage", queue) or ():
            branch = branch.below.get(group) or branch.below.setdefault(group, _Branch(branch))
        leaf = self._leaves[queue] = _Branch(branch, queue)
        return leaf

    def _rekey(self) -> None:
        """Deepest first, since a group is judged by its best queue."""
        stale = self._stale
        while stale:
            if len(stale) == 1:
                self._enter(stale.popitem()[0])
                continue
            depth = max(branch.depth for branch in stale)
            for branch in [branch for branch in stale if branch.depth == depth]:
                del stale[branch]
                self._enter(branch)

    def _enter(self, branch: _Branch) -> None:
        parent = branch.parent
        if parent is None:
            return
        if branch.is_group:
            branch.queue = self._best(branch)
        branch.serial = next(self._serials)
        if (queue := branch.queue) and branch.heap:
            key = self._hooks.keys("queue_order", queue, parent.depth)
            heapq.heappush(parent.heap, (key, queue.created, queue.name, branch.serial, branch))
        if parent.parent:
            self._stale[parent] = None

    @staticmethod
    def _best(group: _Branch) -> Queue | None:
        heap = group.heap
        while heap and heap[0][-1].serial != heap[0][-2]:
            heapq.heappop(heap)
        return heap[0][-1].queue if heap else None
