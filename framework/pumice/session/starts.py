"""The placements that a cycle has made final."""

from collections.abc import Callable, Iterable

from pumice.hooks.dispatch import Hooks
from pumice.model.cluster import Cluster
from pumice.model.job import Job, by_job
from pumice.model.reasons import PLACEMENT, grew
from pumice.model.records import Placed
from pumice.model.task import Task
from pumice.session.clock import Clock
from pumice.session.follower_places import FollowerPlaces
from pumice.session.in_turn import InTurn
from pumice.session.outbox import Outbox
from pumice.session.pending_jobs import PendingJobs


def node_names(tasks: Iterable[Task]) -> dict[str, str]:
    """By pod key."""
    return {task.key: task.node.name for task in tasks if task.node}


class Starts:
    """Starts tasks. Their binds leave only when the cycle ends, so until then a later decision can take their place."""

    def __init__(
        self,
        cluster: Cluster,
        hooks: Hooks,
        clock: Clock,
        outbox: Outbox,
        pending: PendingJobs,
        in_turn: InTurn,
        followers: FollowerPlaces,
        on_start: Callable[[Job], None],
    ) -> None:
        self.count = 0
        """Moves whenever a job gets room, at once or by a claim."""
        self._cluster = cluster
        self._hooks = hooks
        self._clock = clock
        self._outbox = outbox
        self._pending = pending
        self._in_turn = in_turn
        self._followers = followers
        self._on_start = on_start

    def start(self, job: Job, tasks: list[Task]) -> None:
        self._on_start(job)
        self._cluster.start(tasks, self._clock.now)
        self.announce(job, tasks)

    def announce(self, job: Job, tasks: list[Task]) -> None:
        """Tell the controllers, and the jobs that wait for such a thing, that this job has got room."""
        self.count += 1
        self._pending.freed.outdate()
        self._in_turn.note_start(job, tasks)
        self._followers.outdate(job)
        self._cluster.touch(job)
        self._cluster.wake(PLACEMENT)
        self._cluster.wake(grew(job.queue.name, job.priority))
        if job.min_resources:
            self._cluster.note_admission(job)

    def finish_cycle(self) -> list[Task]:
        """Record the cycle's placements and tell the plugins. Returns the tasks to bind."""
        for job, tasks in by_job(self._cluster.fresh).items():
            self._outbox.records.append(Placed(job.key, job.queue.name, job.age(self._clock.now), node_names(tasks)))
            self._hooks.ask.tasks_placed(job, tasks)
        return self._cluster.take_fresh()
