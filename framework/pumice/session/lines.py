"""Waiting jobs, grouped into equivalence classes, and those in the order of their turns."""

from bisect import bisect_left, insort
from collections.abc import Callable, Hashable
from operator import attrgetter
from typing import Any

from msgspec import Struct

from pumice.model.expected_ends import expected_duration
from pumice.model.job import Job
from pumice.model.reasons import Verdict
from pumice.session.needs import LeastNeeds, Need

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
    duration: float = -1.0

    def expected_duration(self, now: float) -> float:
        """How long the job would run, as it declared when this was first asked."""
        if self.duration < 0:
            self.duration = max(expected_duration(self.job, now), 0.0)
        return self.duration


class EquivalenceClass:
    """The waiting jobs that every plugin would treat alike. They share a verdict, and sleep and wake together."""

    __slots__ = (
        "announced",
        "given_up_for",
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
        "was_passed_over",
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
        self.was_passed_over = False
        """Since its last turn, `needs` also says when its queue's share would let it into reserved room."""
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

    def add_needs(self, needs: list[Need] | None) -> None:
        """Freed room that meets one of these is to wake it too; with None, any room."""
        self.needs = None if needs is None or self.needs is None else self.needs + needs
        self.line.note_needs(needs)


class Line:
    """The classes of one queue that wait for admission, or those that wait for nodes.

    They are put in order only when someone asks, and then only those that have come since the last time.
    """

    def __init__(self, *, admitted: bool) -> None:
        self.admitted = admitted
        self.holder: Job | None = None
        """The job that has the line's reservation."""
        self._ordered: list[EquivalenceClass] = []
        self._least: LeastNeeds | None = None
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
            self._least = LeastNeeds(alike.needs for alike in self.classes())
        return self._least

    def note_needs(self, needs: list[Need] | None) -> None:
        if self._least:
            self._least.add(needs)

    def forget_needs(self) -> None:
        self._least = None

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
