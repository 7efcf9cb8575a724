"""Who gets idle room first: jobs within their queue's share, and only then those that would borrow."""

from collections.abc import Callable, Iterator

from pumice.api import Job, Queue, Reason, Resources, Session, Task, total_of
from pumice_plugins.proportion.demand import by_needs, open_to

_LOANS = "loans"


class LoanOrder:
    """Makes a job that would exceed its queue's share wait for one cycle, if a job within its share may want the room.

    Whether that other job can really start shows only in its own turn. So the borrower is postponed, and its queue goes
    last in this cycle and the next. In the next it takes whatever is still idle. A wrong guess costs one cycle, and
    never leaves room idle.
    """

    def __init__(self, unused_share: Callable[[Queue], Resources]) -> None:
        self._unused_share = unused_share
        self._postponed: set[Queue] = set()
        self._may_borrow: set[Queue] = set()
        """The queues that were postponed in the last cycle."""
        self._without_taker: set[Queue] = set()
        """The queues in which no job can use the idle room within its share. Within a cycle, that room only shrinks."""
        self._idle: dict[str, int] = {}
        self._steps: dict[Job, list[list[Task]]] = {}

    def end_cycle(self, session: Session) -> None:
        if self._postponed:
            session.wake(_LOANS)
        self._may_borrow, self._postponed = self._postponed, set()
        self._without_taker.clear()
        self._steps.clear()

    def goes_last(self, queue: Queue) -> bool:
        return queue in self._postponed or queue in self._may_borrow

    def postpone(self, session: Session, job: Job) -> Reason | None:
        """Why the job has to wait for the next cycle; None if it may have its turn now."""
        if job.queue in self._may_borrow or not job.pending:
            return None
        if job.reason and job.reason.permanent:
            return None  # Its reason would change back and forth, and each change brings another cycle.
        self._idle.clear()
        unused = self._unused_share(job.queue)
        requests = (total_of([task.request for task in step]) for step in self._next_steps(job))
        if not any(not _covers(unused, request) and self._is_idle(session, request) for request in requests):
            return None
        # Once one borrower waits, the later ones must not pass it.
        if not (self._postponed or any(self._has_taker(session, queue) for queue in _others(session, job.queue))):
            return None
        self._postponed.add(job.queue)
        message = f"it would exceed the share of queue {job.queue.name}, and other queues have the idle room first"
        return Reason(message, "NoRoom", until=_LOANS)

    def _has_taker(self, session: Session, queue: Queue) -> bool:
        """Whether a job of the queue looks as if it could start within the queue's share."""
        if queue in self._without_taker:
            return False
        unused = self._unused_share(queue)
        for job in queue.all_jobs():
            if not job.pending or job.problem:
                continue
            if len(job.pending) == 1 and not _covers(unused, next(iter(job.pending)).request):
                continue
            for step in self._next_steps(job):
                request = total_of([task.request for task in step])
                if request and _covers(unused, request) and self._is_idle(session, request) and _fit(session, step):
                    return True
        self._without_taker.add(queue)
        return False

    def _next_steps(self, job: Job) -> list[list[Task]]:
        """What the job could start next: its minimum, or once it has that, one pod or one subgroup of each kind."""
        if not job.is_whole():
            return [job.completion(job.pending)]
        if job not in self._steps:  # A job gets a turn for each pod, so this must not be worked out each time.
            kinds = {(len(step), step[0].request, step[0].node_rules): step for step in job.steps(job.pending)}
            self._steps[job] = list(kinds.values())
        return self._steps[job]

    def _is_idle(self, session: Session, request: Resources) -> bool:
        """Whether all nodes together have this much free."""
        for name in request.keys() - self._idle.keys():
            nodes = session.nodes
            self._idle[name] = int(nodes.free(name).sum(dtype=float, where=nodes.usable & (nodes.free(name) > 0)))
        return _covers(self._idle, request)


def _others(session: Session, queue: Queue) -> Iterator[Queue]:
    return (other for other in session.queues.values() if other.jobs and other is not queue)


def _covers(amounts: Resources, request: Resources) -> bool:
    return all(amount <= amounts.get(name, 0) for name, amount in request.items())


def _fit(session: Session, tasks: list[Task]) -> bool:
    """A quick test, which fails only if the tasks do not fit the idle room."""
    nodes = session.nodes
    return all(
        nodes.slots(alike[0].request).sum(where=open_to(nodes, alike[0].node_rules)) >= len(alike)
        for alike in by_needs(tasks)
    )
