"""What a refused job is short of, in a form that is much cheaper to look at than trying the job again."""

from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct

from pumice.model.job import Job
from pumice.model.node import IntArray, NodeTable
from pumice.model.queue import Queue
from pumice.model.reasons import Reason
from pumice.model.resources import EMPTY, PODS, Resources
from pumice.reservations.reservation import Plan

_ROWS_LOOKED_AT = 8
_SHORT = "ResourceShort"
_LIMIT_NUMBERS = frozenset({"used", "requested", "limit"})
# Reasons with these codes are lifted by no pod that ends.
_INDIFFERENT = ("NeverPreempts", "NotStarving", "NoShare", "QueueClosed", "QueueNotFound", "QueueInvalid")


class NodeNeed(Struct, frozen=True, gc=False):
    """A node with room for one pod of this request."""

    request: Resources


class QuotaNeed(Struct, frozen=True):
    """A queue that holds no more than this."""

    queue: Queue
    resource: str
    most: int

    def beside(self, held: Resources) -> "QuotaNeed":
        """The same need as one on the queue's usage and its reservations together, which hold this much at present."""
        return QuotaNeed(self.queue, self.resource, self.most + held.get(self.resource, 0))


Need = NodeNeed | QuotaNeed


def while_short_of(resource: str) -> Reason:
    """A refusal that holds for as long as no node has enough of this one resource for a pod of the job."""
    return Reason(f"{resource} is short", _SHORT, resources=(resource,))


def finds_nobody(reason: Reason) -> bool:
    """Whether an action has refused to evict because no running pod is in any queue and priority that it may take."""
    return reason.code == "NoVictims" and not reason.numbers.get("candidates")


def needs_of(job: Job, reason: Reason) -> list[Need] | None:
    """A pod that ends can lift this refusal only by meeting one of these needs. None if there is no telling."""
    numbers = reason.numbers
    if reason.code in _INDIFFERENT or finds_nobody(reason):
        return []
    # With pods or subgroups of several sizes, the reason speaks of one choice among them only.
    requests = [task.request for task in job.pending]
    if len(requests) > 1 and (job.subgroups or len(set(requests)) > 1):
        return None
    if reason.code == _SHORT and requests:
        return [NodeNeed({name: requests[0].get(name, 0)}) for name in reason.resources]
    if reason.code == "NoRoom" and not (reason.until or job.network or job.subgroups):
        return [NodeNeed(request) for request in requests[:1]]
    if reason.code in ("QueueFull", "ShareUsed", "AboveShare"):
        for queue in job.queue.path:
            if queue.name == reason.queue and not job.queue.children and numbers.keys() >= _LIMIT_NUMBERS:
                excess = numbers["used"] + numbers["requested"] - numbers["limit"]
                return [QuotaNeed(queue, name, queue.allocated.get(name, 0) - excess) for name in reason.resources]
    return None


class LeastNeeds:
    """A few needs that stand for many: room that meets none of these meets none of those."""

    def __init__(self, each: Iterable[list[Need] | None]) -> None:
        self._any_room = False
        self._request: dict[str, int] | None = None
        self._most: dict[tuple[Queue, str], int] = {}
        for needs in each:
            self.add(needs)

    def add(self, needs: list[Need] | None) -> None:
        """None stands for a refusal that any room may lift."""
        self._any_room |= needs is None
        for need in needs or ():
            if isinstance(need, QuotaNeed):
                key = need.queue, need.resource
                self._most[key] = max(need.most, self._most.get(key, need.most))
            else:
                least, request = need.request if self._request is None else self._request, need.request
                self._request = {name: min(amount, request[name]) for name, amount in least.items() if name in request}

    def are_met_by(self, freed: "FreedRoom", reserved: Sequence[Plan] = ()) -> bool:
        needs: list[Need] = [] if self._request is None else [NodeNeed(self._request)]
        needs += [QuotaNeed(queue, resource, most) for (queue, resource), most in self._most.items()]
        return self._any_room or freed.meets(needs, reserved)


class FreedRoom:
    """The nodes on which room was freed since the last cycle."""

    def __init__(self, table: NodeTable, rows: Collection[int]) -> None:
        self.rows = set(rows)
        self.is_current = False
        """No job has got room since `look` was called."""
        self._table = table
        self._rows = list(self.rows)
        self._free: dict[str, IntArray] = {}
        self._rooms: dict[tuple[Plan, ...], list[dict[str, int]]] = {}

    def look(self) -> None:
        """Read what is free on the nodes. No reservation may be in the model."""
        self._free = {name: array[self._rows] for name, array in self._table.free.arrays.items()}
        self._rooms, self.is_current = {}, True

    def outdate(self) -> None:
        self.is_current = False

    def meets(self, needs: list[Need], reserved: Sequence[Plan] = ()) -> bool:
        """Whether any of the needs is met by what these plans leave of the room."""
        if (rooms := self._rooms.get(key := tuple(reserved))) is None:
            rooms = self._rooms[key] = self._left_by(reserved)
        for need in needs:
            if isinstance(need, QuotaNeed):
                if need.queue.allocated.get(need.resource, 0) <= need.most:
                    return True
                continue
            for room in rooms:
                for name, amount in need.request.items():
                    if room.get(name, 0) < amount:
                        break
                else:
                    return True
        return False

    def _left_by(self, reserved: Sequence[Plan]) -> list[dict[str, int]]:
        """The room on each node; or if they are many, the most that any has of each resource."""
        free = {name: array.tolist() for name, array in self._free.items()}
        for plan in reserved:
            for index, row in enumerate(self._rows):
                for name, amount in plan.withheld.get(row, EMPTY).items():
                    free[name][index] -= amount
        if len(self._rows) > _ROWS_LOOKED_AT:
            rooms = [{name: max(amounts) for name, amounts in free.items()}]
        else:
            rooms = [{name: amounts[index] for name, amounts in free.items()} for index in range(len(self._rows))]
        return [room for room in rooms if room.get(PODS, 0) >= 1]
