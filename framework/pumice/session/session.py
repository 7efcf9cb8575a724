"""What plugins and actions see of the cluster, and the cycle that runs the actions over it."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from pumice.errors import PluginError
from pumice.hooks.conf import Conf
from pumice.hooks.dispatch import Hooks
from pumice.manifests.kinds import Kind, Object
from pumice.manifests.store import Store
from pumice.manifests.writes import Event, Write
from pumice.model.arrays import Nodes
from pumice.model.cluster import EVERYTHING, Cluster
from pumice.model.job import Job
from pumice.model.node import Node
from pumice.model.queue import ROOT, Queue
from pumice.model.reasons import ADMISSION, DEPARTURE, Reason, admission_in
from pumice.model.records import Record
from pumice.model.resources import Resources
from pumice.model.task import Task
from pumice.model.timers import Timers
from pumice.placement.placer import Placer
from pumice.placement.ranking import Ranking
from pumice.session import partial, pod_claims, reservations
from pumice.session.decisions import Decisions
from pumice.session.history import History
from pumice.session.needs import needs_of
from pumice.session.pending_jobs import PendingJobs
from pumice.session.statement import Statement

_SOONEST_RETRY = 0.001
_REPEAT_REASONS_AFTER = 30.0
_NO_ACTION = Reason(
    "no action in the conf places it; that takes `allocate`, or `backfill` if it requests nothing", "NoAction"
)


class Session:
    """One session object serves all cycles until the conf changes. Read from it; decide through a statement."""

    def __init__(
        self, conf: Conf, cluster: Cluster, store: Store, history: History, stopwatch: Callable[[], float]
    ) -> None:
        self.now = 0.0
        """Seconds since 1970, fixed for the cycle. In the simulator it is virtual."""
        self._conf = conf
        self._cluster = cluster
        self._store = store
        self._watched: tuple[Kind, ...] = ()
        self._history = history
        self._records: list[Record] = history.records
        self._writes: list[Write] = []
        self._events: list[Event] = []
        self._alarms: Timers[tuple[str, float]] = Timers()
        self._open_statements: list[Statement] = []
        self._counting_faults = 0
        self._actions: list[object] = []
        self._action = ""
        self._hooks = Hooks(conf.plugins, self, stopwatch, self._records)
        self._ranking = Ranking(cluster.nodes, self._hooks, self._refresh_after)
        self._placer = Placer(self)
        self._lineup = PendingJobs(cluster, self._hooks, self._ranking.shape)
        self._decisions = Decisions(self)
        settings = conf.action_args("allocate")
        self._claims = pod_claims.Claims(self, getattr(settings, "claim_timeout", pod_claims.DEFAULT_TIMEOUT))
        self._gathering = reservations.Reservations(self, getattr(settings, "gather_after", reservations.DEFAULT_WAIT))
        self._partial = partial.PartialGangs(self, getattr(settings, "rollback_after", partial.DEFAULT_PATIENCE))

    @property
    def nodes(self) -> Nodes:
        """All rows of the node table."""
        return Nodes(self._cluster.nodes)

    @property
    def total(self) -> Resources:
        """What all nodes can allocate."""
        return self._cluster.nodes.total

    @property
    def root(self) -> Queue:
        return self._cluster.root

    @property
    def queues(self) -> Mapping[str, Queue]:
        """Volcano's queues, by name."""
        return self._cluster.queues

    @property
    def jobs(self) -> Mapping[str, Job]:
        """The jobs in Volcano's queues, by key."""
        return self._cluster.jobs

    @property
    def tasks(self) -> Mapping[str, Task]:
        """By UID. Other schedulers' pods are here once they have a node."""
        return self._cluster.tasks

    @property
    def queue_edits(self) -> int:
        """Moves when a Volcano queue comes, goes or is edited."""
        return self._cluster.queue_edits

    @property
    def demand_changed(self) -> Mapping[Queue, None]:
        """In `session_open`: the queues whose own `requested` may have changed since the last cycle began."""
        return self._cluster.demand_changed

    def objects(self, kind: Kind) -> Mapping[str, Object]:
        """The objects of a watched kind, by "namespace/name", or by name if it has no namespace. Never change them."""
        if kind not in self._watched:
            raise PluginError(f"{kind!r:.80} is not watched; name its kind in the plugin's `watches`")
        return self._store.all(kind)

    def promised(self, queue: Queue) -> Resources:
        """The `minResources` that admitted jobs in and below the queue have not used yet."""
        return self._cluster.promised(queue)

    def elastic(self, queue: Queue) -> Resources:
        """What the jobs in and below the queue hold beyond their `minResources`."""
        return self._cluster.elastic(queue)

    def is_fresh(self, task: Task) -> bool:
        """Whether the task got its node in this very cycle. Taking that back evicts nothing."""
        return task in self._decisions.fresh

    def wake(self, topic: str = EVERYTHING) -> None:
        """Try the jobs again whose `Reason.until` is this topic; without one, all waiting jobs."""
        self._cluster.wake(topic)

    def wake_at(self, time: float) -> None:
        """Run a cycle at this time. It tries no job again by itself."""
        self._alarms.set(("cycle", time), max(time, self.now + _SOONEST_RETRY))

    def refresh(self) -> None:
        """Drop all cached filter and score answers and try the waiting jobs again, after a plugin's state changed."""
        self._ranking.clear()
        self.wake()

    def write(self, write: Write) -> None:
        """Send a write when the cycle ends. It is not retried: check `objects`, and write again if need be."""
        if not isinstance(write, Write):
            raise TypeError(f"session.write takes a Write, not {write!r:.80}")
        self._writes.append(write)

    def warn(self, about: Object, reason: str, message: str) -> None:
        """Put a warning event on an object."""
        if not isinstance(about, dict):
            raise TypeError(f"session.warn takes an object of the API, such as task.pod, not {about!r:.80}")
        self._events.append(Event(about, reason, message, warning=True))

    def statement(self) -> Statement:
        return Statement(self)

    def waiting(
        self, wanted: Callable[[Job], bool] = lambda job: job.admitted, *, overtake: bool = False
    ) -> Iterator[Job]:
        """For actions: the waiting jobs that are worth a try, each time the best job of the best queue.

        A job that gains something in its turn gets another; `refuse` ends its turns in this action. With `overtake`,
        the room that is being gathered for starving gangs is open to them.
        """
        holds, lineup = self._gathering, self._lineup
        if not (lineup.awake or lineup.changed):
            return
        try:
            for job in lineup.turns(wanted, holds.__bool__):
                self._hooks.job_in_turn = job
                if holds:
                    holds.withhold_from(None if overtake else job)
                # A gang that is half bound must not lose the rest of its room by pausing.
                if job.paused_until > self.now and (job.was_whole or not job.seated or job.is_whole()):
                    self.refuse(
                        job,
                        Reason(f"{job.setback}; it will try again", "BackOff", retry_after=job.paused_until - self.now),
                    )
                else:
                    yield job
        finally:
            self._hooks.job_in_turn = None
            holds.withhold_from(None)

    def refuse(self, job: Job, reason: Reason) -> None:
        """For actions: say why a job, and every job that waits for the same thing, gets nothing more."""
        if self._gathering and reservations.is_about_room(reason) and (ahead := self._gathering.in_the_way()):
            message = f"{reason.message}; room is being gathered for {ahead[0].key}, which has waited longer"
            reason = replace(reason, message=message)
        job.verdict.reason = reason
        self._end_turns(job, reason)

    def _refuse_room(self, job: Job, reason: Reason) -> None:
        """Refuse a job that may deserve to gather room, or be unable ever to start."""
        self.refuse(job, reason)
        hopeless = not (job.seated and job.is_whole()) and self._gathering.consider(job, reason)
        lane = self._lineup.lane_of(job)
        if lane and hopeless != job.verdict.hopeless:
            job.verdict.hopeless = hopeless
            for _, member in lane.jobs:
                self._cluster.announce(member)
            self._cluster.note_admission(job)

    def _refuse_eviction(self, job: Job, reason: Reason | None, topics: tuple[str, ...] = ()) -> None:
        if reason:
            job.verdict.eviction[self._action] = reason
        else:
            job.verdict.eviction.pop(self._action, None)
        self._end_turns(job, reason, topics)

    def _refuse_claimant(self, job: Job, reason: Reason) -> None:
        if job.claim and job.claim.reason != reason:
            job.claim.reason = reason
            self._cluster.announce(job)
        if reason.retry_after is not None:
            self._alarms.set((DEPARTURE, 0), self.now + max(reason.retry_after, _SOONEST_RETRY))

    def _end_turns(self, job: Job, reason: Reason | None, topics: tuple[str, ...] = ()) -> None:
        lane = self._lineup.lane_of(job)
        if lane is None or (job in self._lineup.changed and len(lane.jobs) > 1):
            return
        lane.refused = True
        needs = needs_of(job, reason) if reason else None
        lane.needs = None if needs is None or lane.needs is None else lane.needs + needs
        for topic in (*topics, reason.until) if reason else topics:
            if topic:
                self._lineup.listen(lane, topic)
        if reason and reason.until == ADMISSION:
            self._lineup.listen(lane, admission_in(reason.queue or ROOT))
        if reason and reason.retry_after is not None:
            self._lineup.timers.set(lane, self.now + max(reason.retry_after, _SOONEST_RETRY))

    def _announce_reasons(self, complete: bool) -> None:
        """Have status rewritten for new causes at once, but for new numbers only now and then."""
        late = set(self._lineup.late)
        for lane in self._lineup.awake:
            if lane.verdict.reason is None and complete and lane not in late:
                lane.verdict.reason = _NO_ACTION
            reason = lane.verdict.reason
            cause = reason and (reason.code, reason.plugin, reason.queue, reason.resources)
            said, when = lane.announced
            if cause != said or self.now - when >= _REPEAT_REASONS_AFTER or len(lane.jobs) == 1:
                lane.announced = cause, self.now
                for _, job in lane.jobs:
                    self._cluster.announce(job)
                if cause != said and lane.jobs[0][1].min_resources and lane.jobs[0][1].admitted:
                    self._cluster.note_admission(lane.jobs[0][1])

    def _refresh_after(self, seconds: float) -> None:
        if math.isfinite(seconds):
            self._alarms.set(("refresh", 0), self.now + max(seconds, _SOONEST_RETRY))

    def _count(self, task: Task, node: Node, sign: int) -> None:
        hooks = self._hooks
        faults = hooks.faults
        for impl in hooks.of["task_counted"]:
            impl.call(task, node, sign)
        if hooks.faults != faults:
            self._counting_faults += 1
