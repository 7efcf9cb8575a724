"""The `advance-reservations` plugin: nodes or an amount, set aside from a start to an end."""

import math
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import Annotated

from msgspec import Meta, field

from pumice.api import (
    Arguments,
    Duration,
    InputError,
    Job,
    Node,
    Nodes,
    Reason,
    Resources,
    RuledOut,
    Session,
    Task,
    hookimpl,
    parse_resources,
    quantity,
)

_Time = Annotated[datetime, Meta(tz=True)]


class Booking(Arguments):
    """One entry of `reservations`."""

    name: str
    start: _Time
    end: _Time
    queue: str = ""
    """Its owner, with the queues below it. Without one, it is for maintenance and nobody may use it."""
    node_selector: dict[str, str] | None = field(name="nodeSelector", default=None)
    resources: dict[str, str | float] = {}
    notice: Duration | None = None
    """How long before the start it begins to keep jobs out. By default it does so at once."""

    def __post_init__(self) -> None:
        if self.end <= self.start:
            raise ValueError(f"reservation {self.name!r} must end after it starts")
        if (self.node_selector is None) != bool(self.resources):
            raise ValueError(f"reservation {self.name!r} needs either nodeSelector or resources")
        try:
            parse_resources(self.resources, f"reservation {self.name!r}")
        except InputError as error:
            raise ValueError(str(error)) from None


class _Reservation:
    """A booking in the model's units, with what the pods hold that will be in its way."""

    def __init__(self, booking: Booking) -> None:
        self.booking = booking
        self.start, self.end = booking.start.timestamp(), booking.end.timestamp()
        self.holds_from = -math.inf if booking.notice is None else self.start - booking.notice
        self.amounts = parse_resources(booking.resources)
        owner = f"queue {booking.queue}" if booking.queue else "maintenance"
        self.text = (
            f"reserved for {owner} from {booking.start.isoformat()} to {booking.end.isoformat()} ({booking.name})"
        )
        self.in_the_way: set[Task] | None = None
        """The pods on nodes that it would keep out if they were new; None until a cycle needs them."""
        self.used: dict[str, int] = {}

    def keeps_out(self, session: Session, task: Task) -> bool:
        """Whether the pod is another queue's, and may still run at the start. One that overruns may run for ever."""
        queue = session.queues.get(name := task.queue_name)
        if self.booking.queue and self.booking.queue in ([each.name for each in queue.path] if queue else [name]):
            return False
        end = session.expected_end(task)
        return end is None or not session.now <= end <= self.start

    def count(self, session: Session, tasks: Iterable[Task], sign: int) -> None:
        assert self.in_the_way is not None
        for task in tasks:
            if sign < 0 and task in self.in_the_way:
                self.in_the_way.remove(task)
            elif sign > 0 and task.state.stays and not task.reserved and self.keeps_out(session, task):
                self.in_the_way.add(task)
            else:
                continue
            for name in self.amounts:
                self.used[name] = self.used.get(name, 0) + sign * task.request.get(name, 0)


class AdvanceReservations:
    """Keep nodes or an amount free for a queue or for maintenance. Jobs that will end in time run there until then."""

    class Args(Arguments):
        reservations: list[Booking] = []
        """Each has a name, a start, an end, and a nodeSelector or resources; and perhaps a queue and a notice."""

    def __init__(self, args: Args) -> None:
        self._all = [_Reservation(booking) for booking in args.reservations]
        self._holding: list[_Reservation] = []

    @hookimpl
    def session_open(self, session: Session) -> None:
        holding = [each for each in self._all if each.holds_from <= session.now < each.end]
        if holding != self._holding:
            self._holding = holding
            session.refresh()
        if ends := [each.end for each in self._all if each.end > session.now]:
            session.wake_at(min(ends))

    @hookimpl
    def session_close(self) -> None:
        for each in self._holding:
            each.in_the_way, each.used = None, {}

    @hookimpl
    def task_counted(self, session: Session, task: Task, sign: int) -> None:
        for each in self._holding:
            if each.in_the_way is not None:
                each.count(session, [task], sign)

    @hookimpl
    def filter_nodes(self, session: Session, task: Task, nodes: Nodes) -> list[RuledOut]:
        return [
            RuledOut(nodes.column(each, partial(_is_selected, each.booking), bool), each.text, lasting=True, local=True)
            for each in self._holding
            if not each.amounts and each.keeps_out(session, task)
        ]

    @hookimpl
    def allocatable(self, session: Session, job: Job, request: Resources) -> Reason | None:
        """The amounts of reservations that overlap in time add up."""
        for each in self._holding:
            names = [name for name in each.amounts if name in request]
            if not (names and any(each.keeps_out(session, task) for task in job.pending or job.tasks.values())):
                continue
            if each.in_the_way is None:
                each.in_the_way = set()
                each.count(session, session.tasks.values(), 1)
            for name in names:
                beside = [other for other in self._holding if _adds_to(each, other, session, job)]
                limit = max(session.total.get(name, 0) - sum(other.amounts.get(name, 0) for other in beside), 0)
                wanted, used = request[name], each.used.get(name, 0) + session.root.held.get(name, 0)
                if used + wanted > limit:
                    needs, left, kept = (quantity(name, n) for n in (wanted, max(limit - used, 0), each.amounts[name]))
                    return Reason(
                        f"it needs {needs} {name}, and {left} are left beside the {kept} {each.text}",
                        "Reserved",
                        numbers={"requested": wanted, "used": used, "limit": limit},
                        queue=session.root.name,
                        resources=(name,),
                        permanent=wanted > limit,
                    )
        return None

    @hookimpl
    def workload_allocatable(self, session: Session, job: Job, request: Resources) -> Reason | None:
        return self.allocatable(session, job, request)


def _is_selected(booking: Booking, node: Node) -> bool:
    return (booking.node_selector or {}).items() <= node.labels.items()


def _adds_to(one: _Reservation, other: _Reservation, session: Session, job: Job) -> bool:
    """Whether `other` is under way when `one` starts, and is not the job's own."""
    is_own = any(queue.name == other.booking.queue for queue in job.queue.path)
    return other is one or (other.start <= max(one.start, session.now) < other.end and not is_own)
