"""Starts the replacements of moved pods in the places that were held for them."""

from pumice.hooks.dispatch import Hooks
from pumice.hooks.state import State
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.move_holds import MoveHold, StoredHold
from pumice.model.records import Admitted
from pumice.model.task import Task
from pumice.session.clock import Alarm, Clock
from pumice.session.outbox import Outbox
from pumice.session.statement import Statements
from pumice.session.turns import Turns, queue_refusal

_WITHOUT_A_JOB = 60.0
"""Seconds for which a place is held while its job does not exist."""


class Returns:
    """Starts each moved job's new pods in their held places, and gives up the places that nobody comes for.

    It runs before the actions of a cycle, so that a moved job needs no turn.
    """

    def __init__(
        self, cluster: Cluster, hooks: Hooks, statements: Statements, turns: Turns, clock: Clock, outbox: Outbox
    ) -> None:
        self.stored = State("places", list[StoredHold], version=1)
        self._last_stored = self.stored.value
        """If `stored` has another list than this, an earlier scheduler or conf has left it."""
        self._cluster = cluster
        self._hooks = hooks
        self._statements = statements
        self._turns = turns
        self._clock = clock
        self._outbox = outbox
        self._missing: set[str] = set()
        """The keys of the moved jobs that did not exist at the last review."""

    def review(self) -> None:
        if self.stored.value is not self._last_stored:
            self._restore()
        try:
            self._review()
        finally:
            if (places := [place.stored() for place in self._cluster.move_holds]) != self.stored.value:
                self.stored.value = places
                self.stored.save()
            self._last_stored = self.stored.value

    def _restore(self) -> None:
        cluster = self._cluster
        held = {place.moved.uid for place in cluster.move_holds}
        for each in self.stored.value:
            node, queue = cluster.nodes.by_name.get(each.node), cluster.queues.get(each.queue)
            if node and queue and each.uid not in held:
                held.add(each.uid)
                moved = cluster.tasks.get(each.uid) or each.task()
                cluster.add_move_hold(MoveHold(each.job, moved, node, queue.path, each.expires, self._clock.now))

    def _review(self) -> None:
        cluster, now = self._cluster, self._clock.now
        by_job: dict[Job, list[MoveHold]] = {}
        for place in list(cluster.move_holds):
            if place.job not in self._missing or place.job in cluster.jobs:
                place.note_job_seen(now)
            is_called_off = place.moved.state.stays and cluster.tasks.get(place.moved.uid) is place.moved
            if is_called_off or not place.node.exists or now >= self._deadline(place):
                self._give_up([place])
            elif job := cluster.jobs.get(place.job):
                by_job.setdefault(job, []).append(place)
        self._missing = {place.job for place in cluster.move_holds} - cluster.jobs.keys()
        for job, places in by_job.items():
            try:
                if not job.problem:
                    self._admit(job)
                    self._start(job, places)
            except Exception as error:  # It then waits as any other job does.
                cluster.failures.report("returns", job.key, error, job)
                self._give_up([place for place in places if place in cluster.move_holds])
        self._clock.reset(Alarm.MOVE_HOLDS, min(map(self._deadline, cluster.move_holds), default=None))

    def _deadline(self, place: MoveHold) -> float:
        return min(place.expires, place.job_seen_at + _WITHOUT_A_JOB) if place.job in self._missing else place.expires

    def _admit(self, job: Job) -> None:
        """A PodGroup that was made again has its room and its quota already."""
        if not (job.admitted or queue_refusal(job)):
            self._cluster.admit(job)
            self._outbox.records.append(Admitted(job.key, job.queue.name, job.age(self._clock.now)))
            self._hooks.ask.job_enqueued(job)

    def _start(self, job: Job, places: list[MoveHold]) -> None:
        """Once enough replacements exist, start them: in their places, else in any, else as any job that waits."""
        matched = _match(job, places)
        tasks = [task for step in job.steps(matched) for task in step]
        if not (job.admitted and tasks and job.is_whole(adding=tasks)):
            return
        is_invalid = self._turns.invalidity(job)  # while it still counts as moving
        self._give_up([matched[task] for task in tasks])
        placer = self._statements.placer
        if is_invalid or placer.refusal(job, tasks):
            return
        with self._statements.open() as statement:
            transaction = statement.transaction
            if not placer.place_again(transaction, {task: matched[task].node for task in tasks}):
                transaction.rollback()
                placer.find_nodes(transaction, job, tasks)
            statement.commit(job)

    def _give_up(self, places: list[MoveHold]) -> None:
        for place in places:
            self._cluster.remove_move_hold(place)
            self._cluster.note_freed(place.node)
            self._cluster.nodes.release(place.node)
        self._cluster.wake()  # The quota may have kept out jobs that wait for other nodes.


def _match(job: Job, places: list[MoveHold]) -> dict[Task, MoveHold]:
    """A place for as many of the job's waiting pods as possible. A pod with a moved pod's name gets that one's."""
    free, matched = {place.moved.name: place for place in places}, {}
    for task in sorted(job.pending, key=lambda task: task.name not in free):
        namesake = [free[task.name]] if task.name in free else []
        if place := next((each for each in namesake or free.values() if each.suits(task)), None):
            matched[task] = free.pop(place.moved.name)
    return matched
