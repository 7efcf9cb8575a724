"""Keeps a line's sleeping classes asleep for as long as reservations leave them nothing.

Behind a gang's reservation, room can be idle for hours, and every job of a long line would be refused it for the same
cause. So that is found by sums, for the whole line where possible, and no job has a turn. The line remembers the nodes,
and is compared with them again whenever room is freed, a reservation holds less, or its queue's share changes.
"""

from collections.abc import Iterable
from dataclasses import replace

from pumice.hooks.dispatch import Hooks
from pumice.model.job import Job
from pumice.model.queue import Queue
from pumice.model.reasons import Reason
from pumice.model.resources import EMPTY, Resources
from pumice.reservations.reservation import GangReservation
from pumice.session.in_turn import InTurn
from pumice.session.lines import EquivalenceClass, Line
from pumice.session.needs import FreedRoom, Need, Rows
from pumice.session.passing import next_request, share_used
from pumice.session.pending_jobs import PendingJobs
from pumice.session.reservations import Reservations


def behind(reason: Reason, reservation: GangReservation, now: float) -> Reason:
    """The reason of a job that this reservation keeps out."""
    message = f"{reason.message}; {reservation.describe(now)}"
    return replace(reason, message=message, jobs=(*reason.jobs, reservation.job.key))


class Barrier:
    """What some reservations leave to one queue's jobs, of the room on some nodes and of the queue's share.

    The `later` ones, whose turns have not come, withhold only room that was idle before this cycle. Or a gang would
    lose what it has gathered whenever a pod ends anywhere and another queue happens to be first.
    """

    def __init__(
        self,
        binding: list[GangReservation],
        later: list[GangReservation],
        queue: Queue,
        share: Resources,
        freed: FreedRoom,
        rows: Rows,
        now: float,
    ) -> None:
        self.binding, self.later = binding, later
        self.longest = max([each.plan.start for each in (*binding, *later)], default=now) - now
        """A job that runs no longer than this passes one of them."""
        self._plans = [each.plan for each in binding]
        self._on_nodes = {
            each: among.intersection(each.plan.withheld)
            for some, among in ((binding, rows), (later, rows - freed.rows))
            for each in some
            if not among.isdisjoint(each.plan.withheld)
        }
        self._room = freed.left_by(tuple([(each.plan, where) for each, where in self._on_nodes.items()]), rows)
        self._rows, self._share, self._now = rows, share, now
        self._holder = next((each for each in binding if each.job.queue is queue and each.plan.holds_share), None)
        self._left: Resources = EMPTY
        """What the holder leaves of the share, in the resources that it needs."""
        if self._holder:
            plan = self._holder.plan
            left = _left_of(share, queue, plan.held.get(queue, EMPTY))
            self._left = {name: amount for name, amount in left.items() if name in plan.request}

    def keeps_out(self, needs: list[Need] | None, asks: Resources | None) -> bool:
        """Whether a job with these `EquivalenceClass.needs` and `asks` cannot start beside the reservations."""
        if asks and _exceeded(asks, self._left):
            return True
        return needs is not None and not self._room.meets(needs, self._plans)

    def rows(self) -> Iterable[int]:
        """The nodes whose room it may keep idle."""
        return self._rows if self._holder else [row for each in self._on_nodes for row in each.plan.withheld]

    def revise(self, job: Job, reason: Reason) -> Reason:
        """What a job that it keeps out would be told if it had a turn. `reason` is from its last one."""
        asks = next_request(job)
        if self._holder and (name := _exceeded(asks, self._left)):
            share = self._share[name]
            refusal = share_used(job.queue, name, asks[name], share - self._left[name], share)
            return behind(refusal, self._holder, self._now)
        ahead = list(self._on_nodes) if reason.code == "NoRoom" else []
        if limited := next((queue for queue in job.queue.path if queue.name == reason.queue), None):
            ahead = [each for each in self.binding if each.plan.holds_quota_of(limited)]
        return behind(reason, ahead[0], self._now) if ahead and not reason.jobs else reason


class Barriers:
    """Says which sleeping classes are worth a turn at this point of an action. `PendingJobs.freed` must be current."""

    def __init__(
        self, hooks: Hooks, pending: PendingJobs, reservations: Reservations, in_turn: InTurn, now: float
    ) -> None:
        self._hooks = hooks
        self._pending = pending
        self._reservations = reservations
        self._in_turn = in_turn
        self._now = now
        self._as_of: object = None
        self._shares: dict[Queue, tuple[Resources, Resources]] = {}
        """Each queue's share, and what its pods and its active reservations leave of that."""
        self._known: dict[tuple[Queue, Rows, bool], Barrier] = {}
        """By the nodes looked at, and by whether a job is within its queue's share."""

    def drop_kept_out(self, line: Line, sleepers: list[EquivalenceClass]) -> bool:
        """Whether reservations leave too little for the least that any class of the line asks for.

        If so, the classes that have no right to pass them are taken out of `sleepers`.
        """
        now = self._now
        if not (self._any_counts(line.rows) and (least := line.least_asked()).asks):
            return False
        barrier = self._against(line.queue, least.asks, line.rows)
        if not barrier.keeps_out(least.needs(), least.asks):
            return False
        kept_out, rest, longest = list[EquivalenceClass](), list[EquivalenceClass](), barrier.longest
        for alike in sleepers:
            may_pass = alike.asks is None or (longest > 0 and alike.shortest_duration(now) <= longest)
            (rest if may_pass else kept_out).append(alike)
        if kept_out:
            sleepers[:] = rest
            self._pending.note_kept_out(line, kept_out, barrier.rows(), barrier.revise)
        return True

    def needs_are_met(self, alike: EquivalenceClass) -> bool:
        """Whether the class would be worth a turn if there were no reservations."""
        return alike.needs is None or self._pending.freed.left_by((), self._rows(alike)).meets(alike.needs)

    def skip_if_kept_out(self, alike: EquivalenceClass) -> bool:
        """Whether the active reservations keep out all jobs of a class whose needs are met. If so, that is noted."""
        in_turn, queue, rows = self._in_turn, alike.line.queue, self._rows(alike)
        if not self._any_counts(rows):
            return False
        if alike.asks is not None:
            barrier = self._against(queue, alike.asks, rows)
        else:
            barrier = self._made_of(in_turn.binding(alike.members[0].job, self._counting(queue, rows)), queue, rows)
        if barrier.longest > 0 and (seconds := alike.shortest_duration(self._now)) <= barrier.longest:
            outlasted = [each for each in (*barrier.binding, *barrier.later) if each.plan.start < self._now + seconds]
            barrier = self._made_of(outlasted, queue, rows)
        if is_kept_out := barrier.keeps_out(alike.needs, alike.asks):
            self._pending.note_kept_out(alike.line, [alike], barrier.rows(), barrier.revise)
        return is_kept_out

    def _rows(self, alike: EquivalenceClass) -> Rows:
        return alike.line.rows if alike.is_kept_out else self._pending.freed.rows

    def _against(self, queue: Queue, asks: Resources, rows: Rows) -> Barrier:
        """For jobs that ask for this much, and can pass a reservation only by their queue's share."""
        share, left = self._share(queue)
        is_within = not (share.keys().isdisjoint(asks) or _exceeded(asks, left))
        if (barrier := self._known.get(key := (queue, rows, is_within))) is None:
            binding = self._in_turn.binding_in(queue, self._counting(queue, rows), is_within_share=is_within)
            barrier = self._known[key] = self._made_of(binding, queue, rows)
        return barrier

    def _any_counts(self, rows: Rows) -> bool:
        return bool(self._in_turn.active) or self._has_older_room(rows)

    def _has_older_room(self, rows: Rows) -> bool:
        """Whether reservations have kept some of these nodes idle since an earlier cycle."""
        return rows is not self._pending.freed.rows  # `Line.rows` is that very set unless it has `kept_rows`.

    def _counting(self, queue: Queue, rows: Rows) -> list[GangReservation]:
        """The active reservations, and for nodes that were not just freed, the later ones of other queues."""
        active = self._in_turn.active
        if not self._has_older_room(rows):
            return active
        return [each for each in self._reservations.all() if each.job.queue is not queue or each in active]

    def _made_of(self, reservations: list[GangReservation], queue: Queue, rows: Rows) -> Barrier:
        active = set(self._in_turn.active)
        binding, later = (
            [each for each in reservations if each in active],
            [each for each in reservations if each not in active],
        )
        return Barrier(binding, later, queue, self._share(queue)[0], self._pending.freed, rows, self._now)

    def _share(self, queue: Queue) -> tuple[Resources, Resources]:
        if (as_of := (self._in_turn.version, self._reservations.version, self._pending.freed.looks)) != self._as_of:
            self._as_of, self._shares, self._known = as_of, {}, {}
        if queue not in self._shares:
            share = dict(self._hooks.ask.queue_share(queue) or EMPTY)
            self._shares[queue] = share, _left_of(share, queue, self._in_turn.held_in(queue))
        return self._shares[queue]


def _left_of(share: Resources, queue: Queue, held: Resources) -> Resources:
    return {name: amount - queue.allocated.get(name, 0) - held.get(name, 0) for name, amount in share.items()}


def _exceeded(asks: Resources, left: Resources) -> str | None:
    """A resource of which too much is asked for."""
    for name, amount in asks.items():
        if amount and amount > left.get(name, amount):
            return name
    return None
