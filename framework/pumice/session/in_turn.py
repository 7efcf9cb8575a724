"""The reservations that the job in turn has to respect."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack

from pumice.hooks.dispatch import Hooks
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.queue import Queue
from pumice.model.reasons import Reason
from pumice.model.resources import EMPTY, Resources, add, total_of
from pumice.model.task import Task
from pumice.model.transaction import Transaction
from pumice.placement.placer import Placer
from pumice.reservations.reservation import GangReservation, rows_outlasted
from pumice.session.needs import QuotaNeed
from pumice.session.passing import Shares, is_needed_by, is_owed_pods
from pumice.session.reservations import Reservations, reserved_quota_of


class InTurn:
    """Follows one action's turns: which reservations are active by now, and which of them are in the model."""

    def __init__(self, cluster: Cluster, hooks: Hooks, placer: Placer, reservations: Reservations) -> None:
        self.active: list[GangReservation] = []
        """Those whose gangs' turns have come."""
        self.requests: dict[Queue, dict[str, int]] = {}
        """For each queue, what the active ones in and below it ask for."""
        self.applied: dict[GangReservation, Transaction] = {}
        """Those that are in the model, each with what takes it out again."""
        self.version = 0
        """Moves with each change of `active` or `applied`."""
        self._cluster = cluster
        self._hooks = hooks
        self._placer = placer
        self._reservations = reservations
        self._shares = Shares(hooks)
        self.evicts = False
        """The running action evicts. All of a gang's room is then put into the model; see `begin`."""
        self._outrun: list[GangReservation] = []
        """Those that the job in turn passes only because it is expected to end in time."""
        self._avoiding: ExitStack | None = None
        """Keeps the placer off the reserved nodes that the job in turn would outlast."""

    def begin(self, *, evicts: bool) -> None:
        """For an action that `evicts`, all of a gang's room counts, or a job could evict its way into that room.

        It counts against short jobs too: backfill is for room that is idle, and worth no eviction.
        """
        self.end()
        self.evicts = evicts

    def end(self) -> None:
        if self.active or self._avoiding:  # Only active ones are ever in the model.
            self.lift()
            self.active = []
            self.requests.clear()

    def lift(self) -> None:
        """Take every reservation out of the model."""
        while self.applied:
            self.applied.popitem()[1].rollback()
            self.version += 1
        self._stop_avoiding()
        self._outrun = []

    def _stop_avoiding(self) -> None:
        if self._avoiding:
            self._avoiding.close()
            self._avoiding = None

    def update(self) -> None:
        """Have the plans made again that the last turn has outdated."""
        reservations = self._reservations
        if not reservations.is_current:
            self.lift()
            reservations.update(self.active)
            active, self.active = self.active, []
            self.version += bool(active)
            self.requests.clear()
            for each in active:
                self.activate(each)

    def activate(self, reservation: GangReservation) -> None:
        """The gang's turn has come. It does nothing for a reservation that has ended."""
        job, reservations = reservation.job, self._reservations
        if reservation in (reservations.of.get(job), reservations.of_workloads.get(job)):
            self.active.append(reservation)
            self.version += 1
            for queue in () if job.workload else job.queue.path:
                add(self.requests.setdefault(queue, {}), reservation.plan.request)

    def binding(self, job: Job, among: Iterable[GangReservation], *, to_start: bool = False) -> list[GangReservation]:
        """Those of these reservations that the job has no right to pass, however long it runs."""
        stages = (True, job.admitted) if to_start else (job.admitted,)
        binding = [each for each in among if each.job is not job and _waits_for_nodes(each.job) in stages]
        if _was_fitted(job):
            binding = [each for each in binding if each.job not in self._reservations.of_workloads]
        if not binding:
            return binding
        if is_owed_pods(job) or is_needed_by(job, [one for each in self.active for one in each.plan.awaited]):
            return [each for each in binding if each.job.is_broken]
        if any(each.job.queue is not job.queue for each in binding) and self.is_within_share(job):
            return _binding_within_share(job.queue, binding)
        return binding

    def binding_in(
        self, queue: Queue, among: Iterable[GangReservation], *, is_within_share: bool
    ) -> list[GangReservation]:
        """`binding`, for any job of this queue that `passes_only_by_share`."""
        binding = [each for each in among if _waits_for_nodes(each.job)]
        return _binding_within_share(queue, binding) if is_within_share else binding

    def held_in(self, queue: Queue) -> Resources:
        """What the queue's active reservations hold of its share against such a job."""
        own = [each.plan for each in self.active if each.job.queue is queue and each.job.admitted]
        return total_of(plan.held.get(queue, EMPTY) for plan in own) if own else EMPTY

    def apply_against(self, job: Job, duration: Callable[[], float], *, to_start: bool = False) -> None:
        """Put the reservations into the model that the job has to respect, and take the others out.

        The job keeps off the nodes of the others, as long as it fits elsewhere or would not end in time. With
        `to_start`, a job that waits for admission also has to respect those that would then bind its pods.
        """
        everyone, end = self._reservations.all(), self._reservations.end_of(duration)
        binding = self.binding(job, self.active, to_start=to_start)
        self._outrun = [each for each in binding if end <= each.plan.start and not self.evicts]
        respected = [each for each in binding if each not in self._outrun]
        for each in [each for each in self.applied if each not in respected]:
            self.applied.pop(each).rollback()
            self.version += 1
        for each in respected:
            if each not in self.applied:
                self.version += 1
                transaction = self.applied[each] = Transaction(self._cluster)
                try:
                    each.hold_nodes(transaction, whole=self.evicts)
                    if self.evicts:
                        each.hold_quota_against_evictions(transaction)
                    else:
                        each.hold_quota(transaction, whole=False)
                except Exception as error:  # It is not the fault of the job in turn.
                    self.applied.pop(each).rollback()
                    self._reservations.set_aside(each, error)
        self._stop_avoiding()
        if rows := rows_outlasted([each for each in everyone if each not in self.applied], job, end):
            self._avoiding = ExitStack()
            self._avoiding.enter_context(self._placer.avoiding(rows))

    def note_start(self, job: Job, tasks: list[Task]) -> None:
        """Remember a job that has got reserved room on the strength of its expected end."""
        for each in self._outrun:
            is_on_its_nodes = any(task.node and task.node.row in each.plan.withheld for task in tasks)
            if is_on_its_nodes or self._has_taken_quota(job, tasks, each):
                self._reservations.backfilled.note_pods(each.job, tasks)
        self._reservations.note_start(job, tasks)

    def note_admission(self, job: Job, ask: Callable[[Job], Reason | None]) -> None:
        """Remember a PodGroup that `enqueue` is about to admit, if only its expected end lets it pass this test."""
        for each in self._outrun:
            with Transaction(self._cluster) as transaction:
                each.hold_quota(transaction, whole=False)
                if ask(job):
                    self._reservations.backfilled.note_pod_group(each.job, job)

    def _has_taken_quota(self, job: Job, tasks: list[Task], reservation: GangReservation) -> bool:
        """Whether a share or a limit would have kept these tasks from starting, had they respected the reservation."""
        plan = reservation.plan
        if not (plan.is_limited or plan.holds_share):
            return False
        request = total_of(task.request for task in tasks)
        if plan.holds_share and reservation.job.queue is job.queue and self._shares.is_cut_into(reservation, request):
            return True
        if not plan.is_limited:
            return False
        with Transaction(self._cluster) as transaction:
            reservation.hold_quota(transaction, whole=False)
            for queue in (job.volcano_queue or self._cluster.root).path:  # The tasks count already.
                transaction.count_as_allocated(queue, {name: -amount for name, amount in request.items()})
            refusal = self._hooks.over_limit(job, request)
        return refusal is not None and refusal.queue is not None

    def overrunning(self, job: Job, now: float) -> list[Task]:
        """The pods that were let into the gang's reserved room, and have overrun their `pumice.dev/estimate`."""
        return self._reservations.backfilled.overrunning_pods(job, now) if job in self._reservations.of else []

    def has_overruns(self, now: float) -> bool:
        self.update()  # The last refusal may have earned a gang its reservation.
        gangs = self._reservations.of
        return bool(gangs) and any(self.overrunning(job, now) for job in gangs)

    def share_refusal(self, job: Job) -> Reason | None:
        """Why the job may not start although it fits: it would use up the share that a gang ahead of it needs."""
        for each in self.applied:
            if each.plan.holds_share and each.job.queue is job.queue:
                return self._shares.refusal(job, each)
        return None

    def in_the_way(self, job: Job, reason: Reason) -> list[GangReservation]:
        """The reservations in the model that may be why the job was refused."""
        if reason.queue is None:
            return [each for each in self.applied if each.plan.is_in_the_way_of(reason)]
        root = self._cluster.root
        limited = next((queue for queue in (job.volcano_queue or root).path if queue.name == reason.queue), root)
        return [each for each in self.applied if each.plan.holds_quota_of(limited)]

    def holding_quota_of(self, job: Job) -> list[GangReservation]:
        """The reservations in the model that hold some of the share of the job's own queue."""
        return [each for each in self.applied if each.job.queue is job.queue]

    def held_against_bids(self, queue: Queue, among: Iterable[GangReservation]) -> Resources:
        """What these reservations hold in their own queue against its later jobs, in an action that evicts."""
        own = [each.plan for each in among if each.job.queue is queue and each.job.admitted]
        return total_of(plan.request for plan in own if queue in plan.held) if own else EMPTY

    def is_within_share(self, job: Job) -> bool:
        """Whether the job's next pods fit its queue's share, beside what gangs ahead of it hold of that."""
        return self._shares.is_within(job, self._held(job))

    def needs_to_pass(self, job: Job) -> list[QuotaNeed]:
        """What would bring the job within its queue's share, and so past other queues' reservations."""
        return self._shares.needs(job, self._held(job))

    def topics_to_pass(self, job: Job) -> list[str]:
        """Those on which `needs_to_pass` gets easier, as a gang ahead in its queue holds less of the share."""
        own = (each for each in self.active if each.job.queue is job.queue and each.job is not job)
        return [reserved_quota_of(each.job) for each in own if each.plan.held.get(job.queue)]

    def _held(self, job: Job) -> Resources:
        own = [each for each in self.active if each.job.queue is job.queue and each.job is not job]
        own = [each for each in own if each.job.admitted or not job.admitted]
        return total_of(each.plan.held.get(job.queue, EMPTY) for each in own) if own else EMPTY


def _binding_within_share(queue: Queue, among: list[GangReservation]) -> list[GangReservation]:
    return [each for each in among if each.job.is_broken or each.job.queue is queue]


def _waits_for_nodes(holder: Job) -> bool:
    """A PodGroup that waits for admission holds quota only against others that do."""
    return holder.admitted or holder.workload is not None


def _was_fitted(job: Job) -> bool:
    """Whether the job is a Workload whose admission has shown that it fits beside other Workloads' reservations."""
    quota = job.workload.reservation if job.workload else None
    return quota is not None and quota.queue.checks_nodes
