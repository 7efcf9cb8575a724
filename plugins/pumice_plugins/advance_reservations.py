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
    State,
    Task,
    TaskState,
    hookimpl,
    parse_resources,
    quantity,
)

_Time = Annotated[datetime, Meta(tz=True)]
_CHECK_EVERY = 60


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
        covers = sorted((booking.node_selector or self.amounts).items())
        self.key = f"{booking.name} {self.start:.0f} {owner} {covers}"
        """Names it in the stored state. After an edit it is a new one, which has not let in the pods that run."""
        self.next_check = self.start
        """When to look for pods that have overrun into it."""

    def is_for(self, session: Session, task: Task) -> bool:
        queue, owner = session.queues.get(name := task.queue_name), self.booking.queue
        return bool(owner) and owner in ([each.name for each in queue.path] if queue else [name])

    def keeps_out(self, session: Session, task: Task, delay: float = 0.0) -> bool:
        """Whether the pod is another queue's, and may still run at the start. One that overruns may run for ever.

        A waiting pod is taken to start after `delay` seconds.
        """
        if self.is_for(session, task):
            return False
        end = session.expected_end(task)
        return end is None or not session.now <= end <= self.start - delay

    def lacks_any_of(self, session: Session, request: Resources) -> bool:
        """Whether the pods in its way leave less than its amount of one of these resources."""
        used, amounts = self.in_use(session), self.amounts
        names = (name for name in amounts if name in request)
        return any(used.get(name, 0) > max(session.total.get(name, 0) - amounts[name], 0) for name in names)

    def in_use(self, session: Session) -> Resources:
        if self.in_the_way is None:
            self.in_the_way = set()
            self.count(session, session.tasks.values(), 1)
        return self.used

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

    treats_alike = True

    class Args(Arguments):
        reservations: list[Booking] = []
        """Each has a name, a start, an end, and a nodeSelector or resources; and perhaps a queue and a notice."""

    def __init__(self, args: Args) -> None:
        self._all = [_Reservation(booking) for booking in args.reservations]
        self._holding: list[_Reservation] = []
        self._held_since = State("held-since", dict[str, float], version=1)
        """By `key`, when each began to keep jobs out."""
        self._too_late_at = math.inf
        """When a gang whose own reservation counts on ending in time no longer can."""

    @hookimpl
    def session_open(self, session: Session) -> None:
        holding = [each for each in self._all if each.holds_from <= session.now < each.end]
        if holding != self._holding or session.now > self._too_late_at:
            self._holding, self._too_late_at = holding, math.inf
            session.refresh()
        since = {each.key: self._held_since.value.get(each.key, int(session.now)) for each in holding}
        if since != self._held_since.value:
            self._held_since.value = since
            self._held_since.save()
        for each in holding:
            if session.now >= each.next_check:
                each.next_check = _evict_overruns(session, each, since[each.key])

    @hookimpl
    def session_close(self, session: Session) -> None:
        for each in self._holding:
            each.in_the_way, each.used = None, {}
        times = [self._too_late_at + 1, *(each.end for each in self._all), *(each.next_check for each in self._holding)]
        if (time := min((time for time in times if time > session.now), default=math.inf)) < math.inf:
            session.wake_at(time)

    @hookimpl
    def job_traits(self, session: Session, job: Job) -> tuple[float, ...]:
        """How long its pods would run. Those that end in time for no reservation are all alike."""
        last = max((each.start for each in self._holding), default=-math.inf)
        ends = (session.expected_end(task) or math.inf for task in job.pending if self._holding)
        return tuple(round(end - session.now) if end <= last else math.inf for end in ends)

    @hookimpl
    def task_counted(self, session: Session, task: Task, sign: int) -> None:
        for each in self._holding:
            if each.in_the_way is not None:
                each.count(session, [task], sign)

    @hookimpl
    def filter_nodes(self, session: Session, task: Task, nodes: Nodes) -> list[RuledOut]:
        """A gang's own reservation is planned onto nodes only if it would end in time from when it can start there."""
        if not self._holding or (start := session.planned_start) == math.inf:
            return []
        delay = 0.0 if start is None else start - session.now
        closed = [each for each in self._holding if each.keeps_out(session, task, delay)]
        for each in self._holding if start is not None else ():
            if not (each in closed or each.is_for(session, task)) and (end := session.expected_end(task)):
                self._too_late_at = min(self._too_late_at, session.now + each.start - end)
        return [
            RuledOut(nodes.column(each, partial(_is_selected, each.booking), bool), each.text, lasting=True, local=True)
            for each in closed
            if not each.amounts
        ]

    @hookimpl
    def allocatable(self, session: Session, job: Job, request: Resources) -> Reason | None:
        """The amounts of reservations that overlap in time add up."""
        for each in self._holding:
            names = [name for name in each.amounts if name in request]
            if not (names and any(each.keeps_out(session, task) for task in job.pending or job.tasks.values())):
                continue
            for name in names:
                beside = [other for other in self._holding if _adds_to(each, other, session, job)]
                limit = max(session.total.get(name, 0) - sum(other.amounts.get(name, 0) for other in beside), 0)
                wanted, used = request[name], each.in_use(session).get(name, 0) + session.root.held.get(name, 0)
                if used + wanted > limit:
                    needs, left, kept = (quantity(name, n) for n in (wanted, max(limit - used, 0), each.amounts[name]))
                    return Reason(
                        f"it needs {needs} {name}, and {left} are left beside the {kept} {each.text}",
                        "Reserved",
                        numbers={"requested": wanted, "used": used, "limit": limit},
                        queue=session.root.name,
                        resources=(name,),
                        permanent=wanted > limit,
                        retry_after=each.end - session.now,
                    )
        return None

    @hookimpl
    def workload_allocatable(self, session: Session, job: Job, request: Resources) -> Reason | None:
        return self.allocatable(session, job, request)


def _evict_overruns(session: Session, reservation: _Reservation, since: float) -> float:
    """Evict the pods that only a false `pumice.dev/estimate` has let into the room. Returns when to look again."""
    booking, amounts = reservation.booking, reservation.amounts
    let_in = [
        task
        for task in session.tasks.values()
        if task.job and task.node and task.state.stays and since <= task.started_at < reservation.start
        if (not amounts.keys().isdisjoint(task.request) if amounts else _is_selected(booking, task.node))
        if not reservation.is_for(session, task) and session.overruns_at(task)
    ]
    late = [task for task in let_in if (session.overruns_at(task) or 0) <= session.now]
    waiting = (task for task in session.tasks.values() if task.state is TaskState.PENDING)
    if late and (not booking.queue or any(reservation.is_for(session, task) for task in waiting)):
        for task in sorted(late, key=lambda task: (task.priority, -task.started_at, task.key)):
            if task.state.stays and (not amounts or reservation.lacks_any_of(session, task.request)):
                _evict(session, task, f"it overran its estimate, in room that is {reservation.text}")
    return session.now + _CHECK_EVERY if let_in else math.inf


def _evict(session: Session, task: Task, message: str) -> None:
    with session.statement() as statement:
        if not statement.evict_until(lambda: not task.state.stays, [task]):
            statement.commit_evictions("advance-reservation", message, "advance-reservations")


def _is_selected(booking: Booking, node: Node) -> bool:
    return (booking.node_selector or {}).items() <= node.labels.items()


def _adds_to(one: _Reservation, other: _Reservation, session: Session, job: Job) -> bool:
    """Whether `other` is under way when `one` starts, and is not the job's own."""
    is_own = any(queue.name == other.booking.queue for queue in job.queue.path)
    return other is one or (other.start <= max(one.start, session.now) < other.end and not is_own)
