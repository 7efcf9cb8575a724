"""The turns of one action: the classes that are awake, and those that freed room can help, the best job first."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from pumice.hooks.dispatch import Hooks
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.queue import Queue
from pumice.model.resources import EMPTY
from pumice.reservations.reservation import GangReservation
from pumice.session.barriers import Barriers
from pumice.session.bidders import BidderGroup
from pumice.session.in_turn import InTurn
from pumice.session.lines import EquivalenceClass, Line, Member
from pumice.session.pending_jobs import PendingJobs
from pumice.session.reservations import Reservations, seniority
from pumice.session.turn_order import Seniority, TurnOrder


class _Sleeper(NamedTuple):
    """The first class of a line that sleeps and that freed room could help, unless earlier turns take the room."""

    alike: EquivalenceClass


class _Bidder(NamedTuple):
    """The first class of a group whose refusal by this action may be lifted, unless earlier turns change that."""

    alike: EquivalenceClass
    group: BidderGroup
    rest: Iterator[EquivalenceClass]


class TurnSequence:
    """Gives one action its jobs. A job that changes in its turn gets another.

    Of a class only the first job is tried. If reserved room was in its way, so is the first that would end in time.
    """

    def __init__(
        self,
        cluster: Cluster,
        hooks: Hooks,
        pending: PendingJobs,
        reservations: Reservations,
        in_turn: InTurn,
        wanted: Callable[[Job], bool],
        now: float,
    ) -> None:
        self._pending = pending
        self._reservations = reservations
        self._in_turn = in_turn
        self._wanted = wanted
        self._now = now
        self._seniority: dict[Queue, Seniority] = {}
        self._order = TurnOrder(
            hooks, cluster, self._seniority, in_turn.requests, pending.job_order, in_turn.is_within_share
        )
        self._table = cluster.nodes
        self._turns_left = 0
        self._offered: set[EquivalenceClass] = set()
        self._passed: dict[EquivalenceClass, int] = {}
        """How many jobs of each class have had a turn, or need none."""
        self._longest: dict[EquivalenceClass, float] = {}
        """For classes that reserved room keeps out, how long a job may run to be worth a turn all the same."""
        self._unchecked: dict[EquivalenceClass, None] = {}
        """The sleeping classes that this action has taken up but not compared with the freed room, in order."""
        self._bidding: set[EquivalenceClass] = set()
        """The classes that have turns in this action although they sleep; see `bidders.py`."""
        self._entered: set[GangReservation] = set()
        self._reservations_version = -1
        self._barriers = Barriers(hooks, pending, reservations, in_turn, now)

    def members(self, bidders: Iterable[BidderGroup], *, overtake: bool, admits: bool) -> Iterator[Member]:
        """With `overtake`, no reservation becomes active. An action that `admits` wants no admitted job."""
        pending, in_turn = self._pending, self._in_turn
        try:
            for alike in pending.awake:
                alike.refused = False
                self._offer(alike)
            for line in [line for line in pending.sleepers if not (admits and line.admitted)]:
                self._offer_sleeper(line)
            for group in bidders:
                if group.any_is_due(EMPTY):
                    self._offer_bidder(group, pending.among(group.line, group.waits))
            refused, state = False, None
            while self._turns_left:
                in_turn.update()
                if self._reservations_version != self._reservations.version and not overtake:
                    self._enter_reservations()
                before, state = state, (self._table.clock, in_turn.version, self._reservations.version)
                item = self._order.pop(unchanged=refused and state == before)
                refused = False
                if isinstance(item, Member):
                    self._turns_left -= 1
                    self._offered.remove(item.alike)
                    if pending.class_of(item.job) is item.alike:
                        yield item
                        refused = item.alike.refused and not pending.changed
                        if not refused:
                            self._after_turn(item)
                    for joined in pending.reclassify():
                        self._offer(joined)
                    if not refused:
                        self._offer(item.alike)
                elif isinstance(item, _Sleeper):
                    self._turns_left -= 1
                    self._check_sleeper(item.alike)
                elif isinstance(item, _Bidder):
                    self._turns_left -= 1
                    self._check_bidder(item)
                else:
                    self._activate(item)
        finally:
            for alike in reversed(self._unchecked):
                pending.sleepers.setdefault(alike.line, []).append(alike)

    def try_shorter(self, alike: EquivalenceClass, seconds: float) -> None:
        """The class was just refused, but those of its jobs that run no longer than this may fare better."""
        if seconds < self._longest.get(alike, math.inf):
            self._longest[alike], alike.refused = seconds, False

    def _after_turn(self, member: Member) -> None:
        alike = member.alike
        if member.job not in self._pending.changed and not alike.refused:
            self._passed[alike] = self._passed.get(alike, 0) + 1

    def _offer(self, alike: EquivalenceClass) -> None:
        if alike.refused or alike in self._offered or not (alike in self._pending.awake or alike in self._bidding):
            return
        index, members = self._passed.get(alike, 0), alike.members
        if (longest := self._longest.get(alike)) is not None:
            while index < len(members) and members[index].expected_duration(self._now) > longest:
                index = self._passed[alike] = index + 1
        if index < len(members) and self._wanted(members[index].job):
            self._offered.add(alike)
            self._turns_left += 1
            self._order.push(members[index].job, members[index])

    # Classes that sleep

    def _offer_sleeper(self, line: Line) -> None:
        pending = self._pending
        sleepers, barriers = pending.sleepers[line], self._barriers
        self._look_at_freed_room()
        least = line.least_needs().needs() if sleepers else []
        if least is None or pending.freed.left_by((), line.rows).meets(least):
            was_of_use = barriers.drop_kept_out(line, sleepers)
            while sleepers:
                alike = sleepers.pop()
                if alike.members and alike not in pending.awake and barriers.needs_are_met(alike):
                    if not self._wanted(alike.members[0].job):
                        self._unchecked[alike], was_of_use = None, True
                    elif not barriers.skip_if_kept_out(alike):
                        self._turns_left += 1
                        self._order.push(alike.members[0].job, _Sleeper(alike))
                        self._unchecked[alike] = None
                        return
            if not was_of_use:
                line.forget_needs()
        del pending.sleepers[line]

    def _check_sleeper(self, alike: EquivalenceClass) -> None:
        pending = self._pending
        del self._unchecked[alike]
        self._look_at_freed_room()
        is_asleep = alike.members and alike not in pending.awake
        if is_asleep and self._barriers.needs_are_met(alike) and not self._barriers.skip_if_kept_out(alike):
            pending.wake_class(alike)
            alike.refused = False
            self._offer(alike)
        self._offer_sleeper(alike.line)

    def _look_at_freed_room(self) -> None:
        freed = self._pending.freed
        if not freed.is_current:
            self._in_turn.lift()
            freed.look()

    # Classes for which this action could evict nobody

    def _offer_bidder(self, group: BidderGroup, rest: Iterator[EquivalenceClass]) -> None:
        held = self._in_turn.held_against_bids(group.queue, self._in_turn.active)
        if not group.any_is_due(held):
            return
        for alike in rest:
            if group.is_due(alike, held):
                self._turns_left += 1
                self._order.push(alike.members[0].job, _Bidder(alike, group, rest))
                return
        group.forget_needs()

    def _check_bidder(self, bidder: _Bidder) -> None:
        alike, group, rest = bidder
        held = self._in_turn.held_against_bids(group.queue, self._in_turn.active)
        if not group.is_shut and group.is_due(alike, held) and alike not in self._pending.awake:
            self._bidding.add(alike)
            alike.refused = False
            self._offer(alike)
        self._offer_bidder(group, rest)

    # Reservations

    def _enter_reservations(self) -> None:
        """Give each new reservation its gang's place in the order."""
        self._reservations_version = self._reservations.version
        for each in self._reservations.all():
            if each not in self._entered:
                self._entered.add(each)
                self._order.push(each.job, each, after_its_turn=True)
                if alike := self._pending.class_of(each.job):
                    self._offer(alike)
        self._note_active()

    def _activate(self, reservation: GangReservation) -> None:
        self._in_turn.activate(reservation)
        self._note_active()

    def _note_active(self) -> None:
        active = self._in_turn.active
        self._seniority.clear()
        self._seniority.update(seniority((each for each in self._reservations.all() if each not in active), self._now))
