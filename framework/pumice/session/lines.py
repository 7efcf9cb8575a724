"""Waiting jobs, grouped into equivalence classes, and those in the order of their turns."""

import math
from bisect import bisect_left, insort
from collections.abc import Callable, Hashable
from operator import attrgetter
from typing import Any

from msgspec import Struct

from pumice.model.expected_ends import expected_duration
from pumice.model.failures import Failures
from pumice.model.job import Job
from pumice.model.queue import Queue
from pumice.model.reasons import Verdict
from pumice.model.resources import Resources
from pumice.session.needs import LeastNeeds, Need, Rows

Position = tuple[Any, ...]
"""The sort key of a job among those of its queue."""

_INSERTED_SINGLY = 8
"""With more new classes than this, sorting the whole line is faster."""
_position = attrgetter("position")


class Member(Struct):
    """One waiting job."""

    age: tuple[float, str]
    """Its creation time and key when it joined, by which it is found again."""
    job: Job
    alike: "EquivalenceClass"
    failures: Failures
    duration: float = -1.0

    def expected_duration(self, now: float) -> float:
        """How long the job would run, as it declared when this was first asked."""
        if self.duration < 0:
            try:
                self.duration = max(expected_duration(self.job, now), 0.0)
            except Exception as error:  # This is also asked in other jobs' turns, and between turns.
                self.duration = math.inf
                self.failures.report("classes", self.job.key, error, self.job)
        return self.duration


class EquivalenceClass:
    """The waiting jobs that every plugin would treat alike. They share a verdict, and sleep and wake together."""

    __slots__ = (
        "announced",
        "asks",
        "given_up_for",
        "is_kept_out",
        "key",
        "line",
        "members",
        "needs",
        "never_fits",
        "patience",
        "position",
        "refused",
        "topics",
        "verdict",
    )

    def __init__(self, key: Hashable, line: "Line") -> None:
        self.key = key
        self.line = line
        self.position: Position = ()
        """That of its first member, when its line was last put in order."""
        self.members: list[Member] = []
        """The oldest first."""
        self.verdict = Verdict()
        self.topics: set[str] = set()
        """Any of these wakes it."""
        self.needs: list[Need] | None = []
        """What freed room has to meet in order to wake it, over all of its refusals; None if any room will do."""
        self.asks: Resources | None = None
        """What it asks for in its next turn, if sums alone tell when reservations keep it out. That is so if all of its
        `needs` are for starting in idle room, and only its queue's share or its end can let it pass a reservation."""
        self.is_kept_out = False
        """Reservations have been in its way since its last turn, so it is compared with all of its line's `rows`."""
        self.refused = False
        """It gets no more turns in the running action."""
        self.patience: float | None = None
        """After how many seconds of waiting its jobs may have a reservation; None unless it is room that they lack."""
        self.given_up_for: object = None
        """The state of the cluster in which a reservation was found to be of no use to it."""
        self.never_fits: tuple[object, bool] = (None, False)
        """Whether it would not fit even an empty cluster, after the cache key of that answer."""
        self.announced: tuple[Hashable, float] = (None, 0.0)
        """The cause that its jobs' status was last written for, and when."""

    def add_needs(self, needs: list[Need] | None, asks: Resources | None = None) -> None:
        """Freed room that meets one of these is to wake it too; with None, any room."""
        if needs == []:
            return
        self.asks = asks if asks and (self.asks or self.needs == []) else None
        self.needs = None if needs is None or self.needs is None else self.needs + needs
        self.line.note_needs(needs, self.asks)

    def shortest_duration(self, now: float) -> float:
        members = self.members
        return min([each.expected_duration(now) for each in members]) if members else math.inf


class Line:
    """The classes of one queue that wait for admission, or those that wait for nodes.

    They are put in order only when someone asks, and then only those that have come since the last time.
    """

    def __init__(self, queue: Queue, *, admitted: bool) -> None:
        self.queue = queue
        self.admitted = admitted
        self.holder: Job | None = None
        """The job that has the line's reservation."""
        self.kept_rows: set[int] | None = None
        """The nodes whose idle room reservations keep from its classes; None if they keep none of its classes out."""
        self.rows: Rows = frozenset()
        """The `kept_rows` that the running cycle began with, and the freed ones."""
        self._ordered: list[EquivalenceClass] = []
        self._least: LeastNeeds | None = None
        self._least_asked: LeastNeeds | None = None
        self._new: dict[EquivalenceClass, None] = {}

    def __bool__(self) -> bool:
        return bool(self._ordered or self._new)

    def add(self, alike: EquivalenceClass) -> None:
        self._new[alike] = None

    def remove(self, alike: EquivalenceClass) -> None:
        if alike in self._new:
            del self._new[alike]
        else:
            del self._ordered[bisect_left(self._ordered, alike.position, key=_position)]

    def forget_order(self) -> None:
        self._new.update(dict.fromkeys(self._ordered))
        self._ordered = []

    def least_needs(self) -> LeastNeeds:
        """What freed room must meet to help any of its classes. Classes that have left count until `forget_needs`."""
        if self._least is None:
            self._least = LeastNeeds()
            for alike in self.classes():
                self._least.add(alike.needs)
        return self._least

    def least_asked(self) -> LeastNeeds:
        """The same for those of its classes that have `asks`."""
        if self._least_asked is None:
            self._least_asked = LeastNeeds()
            for alike in self.classes():
                if alike.asks:
                    self._least_asked.add(alike.needs, alike.asks)
        return self._least_asked

    def note_needs(self, needs: list[Need] | None, asks: Resources | None) -> None:
        if self._least:
            self._least.add(needs)
        if self._least_asked and asks:
            self._least_asked.add(needs, asks)

    def forget_needs(self) -> None:
        self._least = self._least_asked = None

    def classes(self) -> list[EquivalenceClass]:
        """All of them, in no particular order."""
        return [*self._ordered, *self._new]

    def in_order(self, position_of: Callable[[Job], Position]) -> list[EquivalenceClass]:
        """Valid until the line changes."""
        for alike in self._new:
            alike.position = position_of(alike.members[0].job)
        if len(self._new) > _INSERTED_SINGLY:
            self._ordered = sorted(self.classes(), key=_position)
        else:
            for alike in self._new:
                insort(self._ordered, alike, key=_position)
        self._new.clear()
        return self._ordered
