"""The Workloads that wait for one ClusterQueue. Those that look alike form a lot, which is tried and parked as one."""

from array import array
from bisect import bisect_left, insort
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pumice.model.reasons import Verdict
from pumice.model.values import MAX_AMOUNT

if TYPE_CHECKING:
    from pumice.model.job import Job
    from pumice.model.workload import Workload

Place = tuple[bool, int, float, int]
Size = dict[Hashable, int]
"""One Workload asks as much as another if none of these numbers is lower."""


def place_of(job: "Job", workload: "Workload") -> Place:
    return not workload.first_in_line, -job.priority, workload.queued_at, workload.serial


def look_of(job: "Job", workload: "Workload") -> Hashable:
    return workload.local_queue, job.priority, workload.pod_sets


def size_of(workload: "Workload") -> Size:
    """Even at its smallest. Only Workloads that are bound to the same nodes compare."""
    nodes = hash(tuple((each.rules, each.topology) for each in workload.pod_sets)) // 2
    size: Size = {"nodes": nodes, "the same nodes": -nodes}
    for index, pod_set in enumerate(workload.pod_sets):
        size[index] = pod_set.min_count
        for resource, amount in pod_set.request.items():
            size[index, resource] = min(amount, MAX_AMOUNT)
    return size


class Lot:
    __slots__ = ("members", "verdict")

    def __init__(self) -> None:
        self.members: list[tuple[Place, Job, Workload]] = []
        """In order."""
        self.verdict = Verdict()


class Line:
    """A release of quota wakes all lots, and most are parked again at once. Neither step visits them one by one."""

    def __init__(self) -> None:
        self.lots: dict[Hashable, Lot] = {}
        self._newcomers: dict[Lot, None] = {}
        self._order: list[Lot] = []
        """By the place of their first members. The following have a row for each."""
        self._places: list[Place] = []
        self._awake = bytearray()
        self._refused = bytearray()
        """Whether it is known to have a reason."""
        self._sizes: _Sizes | None = None
        """Only a line that has been long needs them."""

    def add(self, job: "Job", workload: "Workload") -> None:
        look, place = look_of(job, workload), place_of(job, workload)
        if (lot := self.lots.get(look)) is None:
            lot = self.lots[look] = Lot()
            self._newcomers[lot] = None
        job.verdict = lot.verdict
        leads = not lot.members or place < lot.members[0][0]
        if leads and lot.members:
            self._leave(lot)
        insort(lot.members, (place, job, workload))
        if leads:
            self._enter(lot)

    def remove(self, job: "Job", workload: "Workload") -> None:
        lot = self.lots[look := look_of(job, workload)]
        index = bisect_left(lot.members, (place_of(job, workload),))
        if index == 0:
            self._leave(lot)
        del lot.members[index]
        job.verdict = Verdict()
        if not lot.members:
            del self.lots[look]
            self._newcomers.pop(lot, None)
            self._sizes = self._sizes if self.lots else None
        elif index == 0:
            self._enter(lot)

    def first(self) -> Lot | None:
        """The lot of the first Workload that is not parked."""
        row = self._awake.find(1)
        return self._order[row] if row >= 0 else None

    def awake(self) -> list[Lot]:
        return [lot for lot, awake in zip(self._order, self._awake, strict=True) if awake]

    def take_newcomers(self) -> dict[Lot, None]:
        """The lots that were formed since the last call."""
        lots, self._newcomers = self._newcomers, {}
        return lots

    def park(self, lot: Lot) -> None:
        self._awake[self._row(lot)] = False

    def park_while_as_large(self, failed: Sequence[Size]) -> None:
        """Park lots from the front for as long as they have a reason and ask as much as one of these."""
        if not ((lot := self.first()) and lot.verdict.reason):
            return
        self._sizes = self._sizes or _Sizes(size_of(each.members[0][2]) for each in self._order)
        large = self._sizes.at_least(failed)
        doubtful = np.frombuffer(self._awake, np.bool_) > (large & np.frombuffer(self._refused, np.bool_))
        end = len(self._order)
        for row in doubtful.nonzero()[0]:
            if not (large[row] and self._order[row].verdict.reason):
                end = int(row)
                break
            self._refused[row] = True
        self._awake[:end] = bytes(end)

    def wake(self) -> None:
        self._awake = bytearray(b"\1") * len(self._order)

    def _row(self, lot: Lot) -> int:
        return bisect_left(self._places, lot.members[0][0])

    def _enter(self, lot: Lot) -> None:
        row = self._row(lot)
        self._order.insert(row, lot)
        self._places.insert(row, lot.members[0][0])
        self._awake.insert(row, True)
        self._refused.insert(row, False)
        if self._sizes:
            self._sizes.insert(row, size_of(lot.members[0][2]))

    def _leave(self, lot: Lot) -> None:
        row = self._row(lot)
        del self._order[row], self._places[row], self._awake[row], self._refused[row]
        if self._sizes:
            self._sizes.delete(row)


class _Sizes:
    """A column for each number that any size has."""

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
        keys = list(dict.fromkeys((*self._columns, *(key for size in sizes for key in size))))
        absent = bytes(8 * self._rows)
        table = np.frombuffer(b"".join([self._columns.get(key, absent) for key in keys]), np.int64)
        least = np.array([[size.get(key, 0) for key in keys] for size in sizes], np.int64)
        return np.asarray((table.reshape(len(keys), -1) >= least[:, :, None]).all(axis=1).any(axis=0))
