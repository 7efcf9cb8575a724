"""The Workloads that wait for one ClusterQueue. Those that look alike form a lot, which is tried and parked as one."""

import heapq
import itertools
from bisect import bisect_left, insort
from collections.abc import Hashable
from typing import TYPE_CHECKING

from pumice.model.reasons import Verdict

if TYPE_CHECKING:
    from pumice.model.job import Job
    from pumice.model.workload import Workload

Place = tuple[bool, int, float, int]


def place_of(job: "Job", workload: "Workload") -> Place:
    return not workload.first_in_line, -job.priority, workload.queued_at, workload.serial


def look_of(job: "Job", workload: "Workload") -> Hashable:
    return workload.local_queue, job.priority, workload.pod_sets


class Lot:
    __slots__ = ("members", "parked", "ticket", "verdict")

    def __init__(self) -> None:
        self.members: list[tuple[Place, Job, Workload]] = []
        """In order."""
        self.parked = False
        self.verdict = Verdict()
        self.ticket = -1
        """Marks the one entry in the line's heap that is current."""


class Line:
    def __init__(self) -> None:
        self.lots: dict[Hashable, Lot] = {}
        self._heap: list[tuple[Place, int, Lot]] = []
        self._parked: dict[Lot, None] = {}
        self._newcomers: dict[Lot, None] = {}
        self._tickets = itertools.count()

    def add(self, job: "Job", workload: "Workload") -> None:
        look = look_of(job, workload)
        if (lot := self.lots.get(look)) is None:
            lot = self.lots[look] = Lot()
            self._newcomers[lot] = None
        insort(lot.members, (place_of(job, workload), job, workload))
        job.verdict = lot.verdict
        if lot.members[0][1] is job:
            self._enter(lot)

    def remove(self, job: "Job", workload: "Workload") -> None:
        lot = self.lots[look := look_of(job, workload)]
        index = bisect_left(lot.members, (place_of(job, workload),))
        del lot.members[index]
        job.verdict = Verdict()
        if not lot.members:
            del self.lots[look]
            self._newcomers.pop(lot, None)
            self._parked.pop(lot, None)
            lot.ticket = -1
        elif index == 0:
            self._enter(lot)

    def first(self) -> Lot | None:
        """The lot of the first Workload that is not parked."""
        heap = self._heap
        while heap and heap[0][1] != heap[0][2].ticket:
            heapq.heappop(heap)
        return heap[0][2] if heap else None

    def take_newcomers(self) -> dict[Lot, None]:
        """The lots that were formed since the last call."""
        lots, self._newcomers = self._newcomers, {}
        return lots

    def park(self, lot: Lot) -> None:
        lot.parked, lot.ticket = True, -1
        self._parked[lot] = None

    def wake(self) -> None:
        parked, self._parked = self._parked, {}
        for lot in parked:
            self._enter(lot)

    def _enter(self, lot: Lot) -> None:
        self._parked.pop(lot, None)
        lot.parked, lot.ticket = False, next(self._tickets)
        if len(self._heap) > 64 + 2 * len(self.lots):
            self._heap = sorted(entry for entry in self._heap if entry[1] == entry[2].ticket)
        heapq.heappush(self._heap, (lot.members[0][0], lot.ticket, lot))
