"""A minimum run time before eviction."""

from pumice.api import (
    Arguments,
    Bid,
    Duration,
    InputError,
    Queue,
    Reason,
    Session,
    Victim,
    format_duration,
    hookimpl,
    parse_duration,
)

ANNOTATION = "pumice.dev/min-runtime"


class MinRuntime:
    """Let work run for its queue's `pumice.dev/min-runtime`, or its nearest ancestor's, before it may be evicted."""

    treats_alike = True

    class Args(Arguments):
        default: Duration = Duration(0)
        """For queues that have no such annotation."""

    def __init__(self, args: Args) -> None:
        self._default = args.default
        self._minimums: dict[Queue, float | Reason] = {}

    @hookimpl
    def session_open(self) -> None:
        self._minimums.clear()

    @hookimpl
    def protect_victim(self, session: Session, bid: Bid, victim: Victim) -> Reason | None:
        queue = victim.job.queue
        if queue not in self._minimums:
            self._minimums[queue] = self._minimum(queue)
        minimum = self._minimums[queue]
        if not minimum or (victim.tasks and all(map(session.is_fresh, victim.tasks))):
            return None
        if isinstance(minimum, Reason):
            return minimum
        left = victim.started_at + minimum - session.now
        if left <= 0:
            return None
        message = f"it has not yet run for {format_duration(minimum)}"
        return Reason(message, "MinRuntime", numbers={"seconds": round(left)}, retry_after=left)

    def _minimum(self, queue: Queue) -> float | Reason:
        """The queue's minimum run time in seconds, or a veto if the annotation that gives it cannot be read."""
        for ancestor in queue.path:
            if ANNOTATION in ancestor.annotations:
                try:
                    return parse_duration(ancestor.annotations[ANNOTATION])
                except InputError as error:
                    return Reason(f"queue {ancestor.name}: {ANNOTATION}: {error}", "Invalid")
        return self._default
