"""What a refused job is short of, in a form that is much cheaper to look at than trying the job again."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from pumice.model.job import Job
from pumice.model.node import IntArray, NodeTable
from pumice.model.queue import Queue
from pumice.model.reasons import Reason
from pumice.model.resources import EMPTY, PODS, Resources
from pumice.reservations.reservation import Plan

SHARE_USED = "ShareUsed"
Rows = frozenset[int]
"""Nodes, by their rows in the node table."""
Withholding = tuple[tuple[Plan, Rows], ...]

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
    counts_reserved: bool = False
    """What reservations hold in the queue counts too."""

    def beside(self, held: Resources) -> "QuotaNeed":
        """The same need as one on the queue's usage and its reservations together, which hold this much at present."""
        return QuotaNeed(self.queue, self.resource, self.most + held.get(self.resource, 0), True)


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
    if reason.code in ("QueueFull", SHARE_USED, "AboveShare"):
        for queue in job.queue.path:
            if queue.name == reason.queue and not job.queue.children and numbers.keys() >= _LIMIT_NUMBERS:
                excess = numbers["used"] + numbers["requested"] - numbers["limit"]
                return [QuotaNeed(queue, name, queue.allocated.get(name, 0) - excess) for name in reason.resources]
    return None


class LeastNeeds:
    """A few needs that stand for many: room that meets none of these meets none of those."""

    def __init__(self) -> None:
        self.asks: dict[str, int] = {}
        """The least that is asked for, of every resource that any asks for."""
        self._any_room = False
        self._request: dict[str, int] | None = None
        self._most: dict[tuple[Queue, str, bool], int] = {}

    def add(self, needs: list[Need] | None, asks: Resources = EMPTY) -> None:
        """None stands for a refusal that any room may lift."""
        self._any_room |= needs is None
        for need in needs or ():
            if isinstance(need, QuotaNeed):
                key = need.queue, need.resource, need.counts_reserved
                self._most[key] = max(need.most, self._most.get(key, need.most))
            elif self._request is None:
                self._request = dict(need.request)
            else:
                _lower(self._request, need.request)
        if not self.asks:
            self.asks = dict(asks)
        elif asks:
            _lower(self.asks, asks)

    def needs(self) -> list[Need] | None:
        needs: list[Need] = []
        if self._request is not None:
            needs.append(NodeNeed({name: amount for name, amount in self._request.items() if amount}))
        needs += [QuotaNeed(queue, name, most, reserved) for (queue, name, reserved), most in self._most.items()]
        return None if self._any_room else needs


def _lower(least: dict[str, int], amounts: Resources) -> None:
    """Make `least` no more than these amounts, in any resource that either names."""
    for name, amount in least.items():
        if (other := amounts.get(name, 0)) < amount:
            least[name] = other
    for name in amounts:
        least.setdefault(name, 0)


class Room:
    """What is free on some nodes, less what each of some plans withholds on some of those."""

    def __init__(self, free: Mapping[str, IntArray], rows: Rows, withholding: Withholding = ()) -> None:
        order = list(rows)
        left = {name: array[order].tolist() for name, array in free.items()}
        indexes = {row: index for index, row in enumerate(order)} if withholding else {}
        for plan, where in withholding:
            for row in where:
                for name, amount in plan.withheld[row].items():
                    left[name][indexes[row]] -= amount
        if len(order) > _ROWS_LOOKED_AT:
            nodes = [{name: max(amounts) for name, amounts in left.items()}]
        else:
            nodes = [{name: amounts[index] for name, amounts in left.items()} for index in range(len(order))]
        self._nodes = [node for node in nodes if node.get(PODS, 0) >= 1]
        """The room on each node; or if they are many, the most that any has of each resource."""

    def meets(self, needs: list[Need], reserved: Sequence[Plan] = ()) -> bool:
        """Whether any of the needs is met, with the quota of these plans held."""
        for need in needs:
            if isinstance(need, QuotaNeed):
                used = need.queue.allocated.get(need.resource, 0)
                for plan in reserved if need.counts_reserved else ():
                    used += plan.held.get(need.queue, EMPTY).get(need.resource, 0)
                if used <= need.most:
                    return True
                continue
            for node in self._nodes:
                for name, amount in need.request.items():
                    if node.get(name, 0) < amount:
                        break
                else:
                    return True
        return False


class FreedRoom:
    """The nodes on which room was freed since the last cycle, and what was free on every node at the last `look`."""

    def __init__(self, table: NodeTable, rows: Iterable[int]) -> None:
        self.rows: Rows = frozenset(rows)
        self.looks = 0
        self.is_current = False
        """No job has got room since `look` was called."""
        self._table = table
        self._free: dict[str, IntArray] = {}
        self._rooms: dict[tuple[Withholding, Rows], Room] = {}

    def look(self) -> None:
        """Read what is free on the nodes. No reservation may be in the model."""
        self._free = {name: array.copy() for name, array in self._table.free.arrays.items()}
        self._rooms, self.is_current = {}, True
        self.looks += 1

    def outdate(self) -> None:
        self.is_current = False

    def left_by(self, withholding: Withholding, rows: Rows) -> Room:
        if (room := self._rooms.get((withholding, rows))) is None:
            room = self._rooms[withholding, rows] = Room(self._free, rows, withholding)
        return room
