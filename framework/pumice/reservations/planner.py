"""Plans the reservation of a gang whose pods exist, or of a PodGroup that waits for admission."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from pumice.hooks.dispatch import Hooks
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.queue import Queue
from pumice.model.reasons import Reason
from pumice.model.resources import EMPTY, Resources, add, total_of
from pumice.model.task import PENDING, Task
from pumice.model.transaction import Transaction
from pumice.placement.empty_cluster import EmptyCluster
from pumice.placement.ranking import Ranking
from pumice.reservations.backfilled import Backfilled
from pumice.reservations.lapses import Lapses
from pumice.reservations.reservation import GangReservation, Plan
from pumice.reservations.soonest_room import ByRow, Room, Search, SoonestRoom
from pumice.reservations.timeline import Ending, Timeline

_MOST_SEARCHES = 3
"""How often a gang's nodes are chosen, if filters would close them before it could start there."""


class Planner:
    """Makes plans. No reservation may be in the model meanwhile, and nothing is changed."""

    def __init__(
        self,
        cluster: Cluster,
        hooks: Hooks,
        ranking: Ranking,
        empty: EmptyCluster,
        timeline: Timeline,
        rooms: SoonestRoom,
        *,
        reclaims: bool,
    ) -> None:
        """`reclaims` says whether the conf has the action `reclaim`."""
        self.timeline = timeline
        self.lapses = Lapses(cluster)
        self.backfilled = Backfilled(cluster, hooks)
        self.has_feeds = False
        """Filters may change their minds every few seconds, so a gang must not choose its nodes afresh each time."""
        self._cluster = cluster
        self._hooks = hooks
        self._ranking = ranking
        self._empty = empty
        self._rooms = rooms
        self._reclaims = reclaims

    def cache_key(self, job: Job) -> object:
        """What a plan rests on, besides the pods that run."""
        return job.admitted, job.members, tuple(job.pending), job.spec(), self.nodes_key()

    def outlook_key(self) -> object:
        """Changes whenever a gang that had nothing to wait for may have something, edits of queues aside."""
        return self.nodes_key(), self.timeline.services_clock, self.lapses.returns

    def nodes_key(self) -> object:
        """Changes whenever a pod may have become suitable for other nodes."""
        return self._cluster.nodes.spec_clock, self._ranking.generation, self._ranking.shape.version

    def plan(self, reservation: GangReservation, ahead: Sequence[GangReservation]) -> Plan | None:
        """None if waiting cannot help the gang: it needs what a service holds, or what is reserved `ahead` of it."""
        job, total = reservation.job, self._cluster.nodes.total
        minimums = self._empty.minimums(job) if job.admitted else []
        plan = Plan(total_of(task.request for task in minimums[0]) if minimums else job.min_resources)
        previous = reservation.plan.room if reservation.cache_key == self.cache_key(job) else None
        room, taken = self.find_room(job, minimums, ahead, previous, self.lapses.outlasting(job), reservation.plan.room)
        if room:
            plan.request = total_of(task.request for task in room.placements)
        everything = {name: total.get(name, 0) for name in plan.request}
        if job.workload and not self._limit(job, everything):  # It has its quota.
            plan.rests_on_room_alone = True
            return self._with_room(plan, room, taken)
        # No reservation holds more than everything, so where there is quota for that too, those ahead do not matter.
        plenty = {name: amount * (len(ahead) + 1) for name, amount in everything.items()}
        is_unlimited = job.admitted and not self._limit(job, plenty)
        if (for_limits := [] if is_unlimited else self._ends_for_limits(job, plan.request, ahead)) is None:
            return None
        for_share = self._ends_for_share(job, plan.request) if job.admitted and not job.workload else None
        can_reclaim_later = self._reclaims and bool(for_share)
        if job.admitted and not room and (not can_reclaim_later or self._empty.surely_never_fits(job)):
            return None
        if for_share is not None and not (room and for_share and for_share[-1].time > room.time):
            plan.holds_share = True
            plan.wait_for(for_share)
        plan.lacks_quota = bool(for_limits) or not job.admitted
        plan.wait_for(for_limits)
        # While it lacks quota, nodes are kept only if it waits for them too, and backfill can use them meanwhile.
        is_timed = room and room.endings and all(each.is_declared for each in (*for_limits, *room.endings))
        if is_timed or not plan.lacks_quota:
            self._with_room(plan, room, taken)
        plan.is_limited = not is_unlimited and bool(for_limits or self._limit(job, everything))
        plan.held = self._quota_to_hold(job, plan) if job.admitted else dict.fromkeys(job.queue.path, plan.request)
        plan.rests_on_room_alone = for_share is None and not (plan.is_limited or plan.lacks_quota)
        if is_unlimited and for_share is not None:
            plan.share_key = self._share_key(job)
        return plan

    def still_stands_in(self, reservation: GangReservation, ahead: Sequence[GangReservation]) -> bool:
        """`still_stands`, also for a plan that rests on a share: nothing has changed in the gang's queue either."""
        job, plan = reservation.job, reservation.plan
        if plan.share_key is None or plan.room is None:
            return self.still_stands(plan, ahead)
        is_same = plan.share_key == self._share_key(job) and reservation.cache_key == self.cache_key(job)
        return is_same and not self.lapses.outlasting(job) and self._rooms.is_still_soonest(plan.room, _needs_of(ahead))

    def _share_key(self, job: Job) -> object:
        queue = job.queue
        return dict(self._hooks.ask.queue_share(queue) or EMPTY), dict(queue.allocated), self.timeline.in_queue(queue)

    def still_stands(self, plan: Plan, ahead: Sequence[GangReservation]) -> bool:
        """A quick test, after pods or reservations have come or gone, that planning again would change nothing."""
        room = plan.room if plan.rests_on_room_alone else None
        return room is not None and self._rooms.is_still_soonest(room, _needs_of(ahead))

    def find_room(
        self,
        job: Job,
        minimums: list[list[Task]],
        ahead: Sequence[GangReservation],
        previous: Room | None,
        outlasting: Collection[Task | Job],
        held: Room | None = None,
    ) -> tuple[Room | None, ByRow]:
        """The soonest room for these tasks of `job`, and what the reservations `ahead` need of each node.

        `held` is the room that the gang has now, which is also `previous` unless something has changed.
        """
        taken = _needs_of(ahead)
        pods = {each for each in outlasting if isinstance(each, Task)}
        preferred = held if held and self.has_feeds else previous
        search = Search(job, minimums, taken, partial(self._beside, ahead), pods, previous, preferred)
        try:
            self._ranking.planned_start = 0.0
            room = self._rooms.find(search)
            return self._open_in_time(search, room) if self._ranking.looks_ahead else room, taken
        finally:
            self._ranking.planned_start = None

    def _open_in_time(self, search: Search, room: Room | None) -> Room | None:
        """This room, or other room if filters will have closed its nodes by the time that they are free."""
        for _ in range(_MOST_SEARCHES):
            if room is None or room.time <= (self._ranking.planned_start or 0.0):
                break
            self._ranking.planned_start = room.time
            if self._rooms.is_open(room):
                break
            other = self._rooms.find(search._replace(previous=None))
            if other is None and not all(each.is_declared for each in room.endings):
                break  # The time is only a guess, and the gang has no other chance.
            room = other
        return room

    def _with_room(self, plan: Plan, room: Room | None, taken: ByRow) -> Plan | None:
        if room is None:
            return None
        plan.wait_for(room.endings)
        plan.withhold(room, taken, self.timeline)
        return plan

    @contextmanager
    def _beside(self, others: Sequence[GangReservation]) -> Iterator[None]:
        """Have all pods of these reservations on their nodes, for a trial."""
        with Transaction(self._cluster) as transaction:
            for other in others:
                other.hold_nodes(transaction, whole=True)
            yield

    def _limit(self, job: Job, request: Resources) -> Reason | None:
        hooks = self._hooks
        reason: Reason | None = hooks.over_limit(job, request) if job.admitted else hooks.ask.job_enqueueable(job)
        return reason

    def _ends_for_limits(self, job: Job, request: Resources, ahead: Sequence[GangReservation]) -> list[Ending] | None:
        """The soonest pods whose ends leave the gang within its queues' limits; None if no ends would."""
        awaited: list[Ending] = []
        helpful: dict[object, Iterator[Ending]] = {}
        with Transaction(self._cluster) as transaction:
            for other in ahead:
                if other.job.admitted == job.admitted:
                    other.hold_quota(transaction, whole=True)
            while reason := self._limit(job, request):
                queue = self._cluster.queues.get(reason.queue or "")
                if queue is None or reason.permanent:
                    return None
                if (key := (queue, reason.resources)) not in helpful:
                    helpful[key] = self._holding(self.timeline.below(queue), reason.resources, job)
                if (ending := next(helpful[key], None)) is None:
                    return awaited if not job.admitted and self._only_admitted_jobs_remain(queue, reason) else None
                transaction.move(ending.task, PENDING, None)
                awaited.append(ending)
        return awaited

    def _only_admitted_jobs_remain(self, queue: Queue, reason: Reason) -> bool:
        """Whether a limit would be met once the jobs that are admitted, but do not run yet, have run too."""
        numbers, promised = reason.numbers, self._cluster.promises.promised(queue)
        excess = numbers.get("used", 0) + numbers.get("requested", 0) - numbers.get("limit", 0)
        return all(0 < excess <= promised.get(name, 0) for name in reason.resources)

    def _ends_for_share(self, job: Job, request: Resources) -> list[Ending] | None:
        """The soonest pods whose ends leave the gang within its queue's share; None if no ends would."""
        queue, share = job.queue, self._hooks.ask.queue_share(job.queue) or EMPTY
        named = [name for name in request if name in share]
        if not named or any(request[name] > share[name] for name in named):
            return None
        excess = {name: queue.allocated.get(name, 0) + request[name] - share[name] for name in named}
        awaited: list[Ending] = []
        endings = self._holding(iter(self.timeline.in_queue(queue)), named, job)
        while lacking := [name for name in named if excess[name] > 0]:
            if (ending := next(endings, None)) is None:
                return None
            if not ending.task.request.keys().isdisjoint(lacking):
                add(excess, ending.task.request, -1)
                awaited.append(ending)
        return awaited

    def _holding(self, endings: Iterator[Ending], resources: Collection[str], job: Job) -> Iterator[Ending]:
        """Those of these pods that the gang may wait for, and that hold any of these resources."""
        outlasting = self.lapses.outlasting(job)
        for each in endings:
            task = each.task
            holds = task.state.stays and not task.request.keys().isdisjoint(resources)
            if holds and task.job is not job and task not in outlasting:
                yield each

    def _quota_to_hold(self, job: Job, plan: Plan) -> dict[Queue, Resources]:
        """For the gang's queue and each ancestor, what the gang needs beyond the quota that comes back in time."""
        ending = {each: None for each in plan.awaited if isinstance(each, Task)}
        own = job.volcano_queue or self._cluster.root
        for each in self.timeline.in_queue(own):
            if each.time > plan.start:
                break
            if each.is_declared:
                ending[each.task] = None
        plan.quota_from = ending
        held = {queue: dict(plan.request) for queue in own.path}
        for task in ending:
            for queue in (task.job.volcano_queue or self._cluster.root).path if task.job else ():
                if queue in held:
                    add(held[queue], task.request, -1)
        return {queue: {name: n for name, n in amounts.items() if n > 0} for queue, amounts in held.items()}


def _needs_of(reservations: Sequence[GangReservation]) -> ByRow:
    """What these reservations need of each node."""
    needs: dict[int, Resources] = {}
    for each in reservations:
        for row, need in each.plan.room.needs.items() if each.plan.room else ():
            needs[row] = total_of((needs[row], need)) if row in needs else need
    return needs
