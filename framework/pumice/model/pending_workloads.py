"""The Workloads that wait for one ClusterQueue, in order.

Workloads that ask for the very same thing form an equivalence class, and only the first of a class is tried. A class
that does not fit is parked, as Kueue sets inadmissible Workloads aside, until quota is released or an admission may
have given it victims.
"""

from array import array
from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import reduce
from operator import and_, attrgetter
from typing import TYPE_CHECKING, Protocol

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from pumice.model.reasons import Verdict
from pumice.model.resources import Resources
from pumice.model.values import MAX_AMOUNT

if TYPE_CHECKING:
    from pumice.model.job import Job
    from pumice.model.workload import Workload

Position = tuple[bool, int, float, int]
"""A Workload's sort key in its ClusterQueue; see `position_of`."""
Size = dict[Hashable, int]
"""What a Workload asks for, as numbers. A Workload asks as much as another if none of its numbers is lower."""


def position_of(job: "Job", workload: "Workload") -> Position:
    """A Workload's sort key: first one that has lost its claim, then the highest priority, then the oldest."""
    return not workload.first_in_line, -job.priority, workload.queued_at, workload.serial


def equivalence_key(job: "Job", workload: "Workload") -> Hashable:
    """Workloads with equal keys are admitted or refused alike."""
    return workload.local_queue, job.priority, workload.pod_sets


def size_of(workload: "Workload") -> Size:
    """The least that a Workload could be admitted with. Only Workloads that need the same nodes compare."""
    nodes = hash(tuple((each.rules, each.topology) for each in workload.pod_sets)) % MAX_AMOUNT
    # Neither a number nor its complement is lower than another's only if the two are equal.
    size: Size = {"nodes": nodes, "the same nodes": MAX_AMOUNT - nodes}
    for index, pod_set in enumerate(workload.pod_sets):
        size[index] = pod_set.min_count
        for resource, amount in pod_set.request.items():
            size[index, resource] = min(amount, MAX_AMOUNT)
            largest = "largest pod set", resource
            size[largest] = max(size.get(largest, 0), min(amount * pod_set.min_count, MAX_AMOUNT))
    return size


def sizes_beyond(reach: Resources) -> list[Size]:
    """A Workload asks as much as one of these sizes if one of its pod sets needs more than `reach` of a resource."""
    return [{("largest pod set", resource): most + 1} for resource, most in reach.items() if most < MAX_AMOUNT]


_position = attrgetter("position")


class Member(Struct):
    """One waiting Workload."""

    position: Position
    job: "Job"
    workload: "Workload"
    known_duration: float | None = None

    def duration(self, duration_of: Callable[["Job"], float]) -> float:
        """How long it would run, as `duration_of` said when this was first asked."""
        if self.known_duration is None:
            self.known_duration = duration_of(self.job)
        return self.known_duration


class Lack(Protocol):
    """What the nodes had free for a class when it was parked; see `admission/node_lacks.py`."""

    @property
    def slots(self) -> dict[int, int]: ...


class EquivalenceClass:
    """The waiting Workloads that have one `equivalence_key`. They share a verdict."""

    __slots__ = ("is_kept_out", "lack", "members", "verdict")

    def __init__(self) -> None:
        self.members: list[Member] = []
        """In order."""
        self.verdict = Verdict()
        self.lack: Lack | None = None
        """What admission remembers of the room that it lacked, until something else may have come to help it."""
        self.is_kept_out = False
        """A reservation was in its way when it was last tried. A new member may end in time, so it wakes the class."""

    def set_lack(self, lack: Lack | None) -> None:
        self.lack = lack

    def set_kept_out(self, is_kept_out: bool) -> None:
        self.is_kept_out = is_kept_out

    @property
    def head(self) -> Member:
        return self.members[0]


class PendingWorkloads:
    """One ClusterQueue's equivalence classes, each either awake or parked.

    A release of quota wakes all classes, and most are parked again at once. The flags are kept in arrays so that
    neither step visits the classes one by one.
    """

    def __init__(self) -> None:
        self.classes: dict[Hashable, EquivalenceClass] = {}
        self._new: dict[EquivalenceClass, None] = {}
        self._order: list[EquivalenceClass] = []
        """By the position of their heads. The following have a row for each."""
        self._positions: list[Position] = []
        self._awake = bytearray()
        self._refused = bytearray()
        """Whether the class is known to have a reason."""
        self._sizes: _SizeTable | None = None
        """Made only once many classes wait."""

    def add(self, job: "Job", workload: "Workload") -> None:
        key, member = equivalence_key(job, workload), Member(position_of(job, workload), job, workload)
        if (alike := self.classes.get(key)) is None:
            alike = self.classes[key] = EquivalenceClass()
            self._new[alike] = None
        job.verdict = alike.verdict
        is_head = not alike.members or member.position < alike.head.position
        if is_head and alike.members:
            self._remove_row(alike)
        insort(alike.members, member, key=_position)
        if is_head:
            self._insert_row(alike)
        elif alike.is_kept_out:
            self.wake_class(alike)

    def remove(self, job: "Job", workload: "Workload") -> None:
        alike = self.classes[key := equivalence_key(job, workload)]
        job.verdict = Verdict()
        if alike.members[0].job is not job:
            del alike.members[bisect_left(alike.members, position_of(job, workload), key=_position)]
            return
        self._remove_row(alike)
        del alike.members[0]
        if alike.members:
            self._insert_row(alike)
        else:
            del self.classes[key]
            self._new.pop(alike, None)
            self._sizes = self._sizes if self.classes else None

    def forget_durations(self) -> None:
        for alike in self.classes.values():
            for member in alike.members:
                member.known_duration = None

    def in_order(self) -> list[Member]:
        """Every waiting Workload, parked or not."""
        return sorted((member for alike in self.classes.values() for member in alike.members), key=_position)

    def ordered(self) -> Sequence[EquivalenceClass]:
        """Every class, parked or not, by the position of its first Workload."""
        return self._order

    def first(self) -> EquivalenceClass | None:
        """The class of the first Workload that is not parked."""
        row = self._awake.find(1)
        return self._order[row] if row >= 0 else None

    def awake(self) -> list[EquivalenceClass]:
        return [alike for alike, awake in zip(self._order, self._awake, strict=True) if awake]

    def take_new(self) -> dict[EquivalenceClass, None]:
        """The classes that were formed since the last call."""
        new, self._new = self._new, {}
        return new

    def park(self, alike: EquivalenceClass) -> None:
        """Set a class aside until `wake` is called."""
        self._awake[self._row(alike)] = False

    def park_while_as_large(self, failed: Sequence[Size]) -> None:
        """Park classes from the front for as long as they have a reason and ask as much as one of these sizes."""
        if not ((first := self.first()) and first.verdict.reason):
            return
        large = self._as_large(failed)
        unknown = np.frombuffer(self._awake, np.bool_) > (large & np.frombuffer(self._refused, np.bool_))
        end = len(self._order)
        for row in unknown.nonzero()[0]:
            if not (large[row] and self._order[row].verdict.reason):
                end = int(row)
                break
            self._refused[row] = True
        self._awake[:end] = bytes(end)

    def park_behind(self, alike: EquivalenceClass, failed: Sequence[Size]) -> None:
        """Park every class behind this one that has a reason and asks as much as one of these sizes."""
        start = self._row(alike)
        rows = (self._as_large(failed) & np.frombuffer(self._awake, np.bool_))[start:].nonzero()[0] + start
        for row in rows.tolist():
            self._awake[row] = self._order[row].verdict.reason is None

    def wake(self) -> None:
        """Have every class tried again."""
        self._awake = bytearray(b"\1") * len(self._order)

    def wake_class(self, alike: EquivalenceClass) -> None:
        if alike.members:
            self._awake[self._row(alike)], alike.lack = True, None

    def _as_large(self, sizes: Sequence[Size]) -> NDArray[np.bool_]:
        self._sizes = self._sizes or _SizeTable(size_of(alike.head.workload) for alike in self._order)
        return self._sizes.at_least(sizes)

    def _row(self, alike: EquivalenceClass) -> int:
        return bisect_left(self._positions, alike.members[0].position)

    def _insert_row(self, alike: EquivalenceClass) -> None:
        row, head = self._row(alike), alike.members[0]
        alike.lack = None
        self._order.insert(row, alike)
        self._positions.insert(row, head.position)
        self._awake.insert(row, True)
        self._refused.insert(row, False)
        if self._sizes:
            self._sizes.insert(row, size_of(head.workload))

    def _remove_row(self, alike: EquivalenceClass) -> None:
        row = self._row(alike)
        del self._order[row], self._positions[row], self._awake[row], self._refused[row]
        if self._sizes:
            self._sizes.delete(row)


class _SizeTable:
    """Many sizes, with a row for each and a column for each number that any of them has."""

    def __init__(self, sizes: Iterable[Size]) -> None:
        self._columns: dict[Hashable, array[int]] = {}
        self._rows = 0
        for row, size in enumerate(sizes):
            self.insert(row, size)

    def insert(self, row: int, size: Size) -> None:
        for key in size.keys() - self._columns.keys():
            self._columns[key] = array("q", [0]) * self._rows
        for key, column in self._columns.items():
            column.insert(row, size.get(key, 0))
        self._rows += 1

    def delete(self, row: int) -> None:
        for column in self._columns.values():
            del column[row]
        self._rows -= 1

    def at_least(self, sizes: Sequence[Size]) -> NDArray[np.bool_]:
        """The rows that ask as much as any of these."""
        columns = {key: np.frombuffer(column, np.int64) for key, column in self._columns.items()}
        large = np.zeros(self._rows, np.bool_)
        for size in sizes:
            tests = [columns[key] >= least if key in columns else False for key, least in size.items() if least]
            large |= reduce(and_, tests)
        return large
