"""What a refused job is short of, in a form that is much cheaper to look at than trying the job again."""

from collections.abc import Collection
from typing import NamedTuple

from pumice.model.job import Job
from pumice.model.node import NodeTable
from pumice.model.queue import Queue
from pumice.model.reasons import Reason
from pumice.model.resources import PODS

_ROWS_LOOKED_AT = 8
# Reasons with these codes are lifted by no pod that ends.
_INDIFFERENT = ("NeverPreempts", "NotStarving", "NoShare", "QueueClosed", "QueueNotFound", "QueueInvalid")


class NodeNeed(NamedTuple):
    """A node with at least this much free."""

    least: tuple[tuple[str, int], ...]


class QuotaNeed(NamedTuple):
    """A queue that holds no more than this."""

    queue: Queue
    resource: str
    most: int


Need = NodeNeed | QuotaNeed


def needs_of(job: Job, reason: Reason) -> list[Need] | None:
    """A pod that ends can lift this refusal only by meeting one of these needs. None if there is no telling."""
    numbers = reason.numbers
    if reason.code in _INDIFFERENT or (reason.code == "NoVictims" and not numbers.get("candidates")):
        return []
    # With pods of several sizes, the reason speaks of one choice among them only.
    requests = {task.request for task in job.pending}
    if len(requests) > 1:
        return None
    if reason.code == "NoRoom" and not (reason.until or job.network or job.subgroups):
        return [NodeNeed((*request.items(), (PODS, 1))) for request in requests]
    if reason.code in ("QueueFull", "ShareUsed", "AboveShare"):
        queue = next((queue for queue in job.queue.path if queue.name == reason.queue), None)
        if queue and not job.queue.children and numbers.keys() >= {"used", "requested", "limit"}:
            excess = numbers["used"] + numbers["requested"] - numbers["limit"]
            return [QuotaNeed(queue, name, queue.allocated.get(name, 0) - excess) for name in reason.resources]
    return None


class FreedRoom:
    """The nodes on which room was freed since the last cycle."""

    def __init__(self, table: NodeTable, rows: Collection[int]) -> None:
        self._table = table
        self._rows = list(rows)
        self._clock = -1
        self._rooms: list[dict[str, int]] = []

    def meets(self, needs: list[Need]) -> bool:
        if self._clock != self._table.clock:
            self._look()
        for need in needs:
            if isinstance(need, QuotaNeed):
                if need.queue.allocated.get(need.resource, 0) <= need.most:
                    return True
                continue
            for room in self._rooms:
                for name, amount in need.least:
                    if room.get(name, 0) < amount:
                        break
                else:
                    return True
        return False

    def _look(self) -> None:
        table, rows = self._table, self._rows
        self._clock = table.clock
        if len(rows) <= _ROWS_LOOKED_AT:
            self._rooms = [{name: cells[row] for name, cells in table.free.cells.items()} for row in rows]
        else:
            self._rooms = [{name: int(array[rows].max()) for name, array in table.free.arrays.items()}]
