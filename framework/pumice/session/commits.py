"""The last check of a statement, and what follows from it: binds, claims and evictions."""

from pumice.errors import PluginError
from pumice.hooks.dispatch import Hooks
from pumice.model import pod_evictions
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.reasons import Reason
from pumice.model.task import BINDING, CLAIMED, Task
from pumice.model.transaction import Transaction
from pumice.model.victim import Victim
from pumice.session.eviction_terms import Cause, EvictionRules, Winner
from pumice.session.pod_claims import PodClaims
from pumice.session.starts import Starts
from pumice.session.turns import Turns


class Commits:
    """Makes statements final. Every placement and eviction of pods that an action decides passes here."""

    def __init__(
        self, cluster: Cluster, hooks: Hooks, starts: Starts, claims: PodClaims, turns: Turns, evictor: EvictionRules
    ) -> None:
        self._cluster = cluster
        self._hooks = hooks
        self._starts = starts
        self._claims = claims
        self._turns = turns
        self._evictor = evictor

    def commit(
        self, transaction: Transaction, faults_before: int, job: Job | None, cause: Cause, search: object
    ) -> Reason | None:
        """Make the transaction final; or undo it, and say why. `faults_before` is the statement's."""
        moved = transaction.moved()
        placed = [task for task, before in moved.items() if not before.state.present and task.state.stays]
        if any(task.job is not job for task in placed):
            misuse = f"a statement for {job.key} placed tasks of another job" if job else None
            raise PluginError(misuse or "a statement that placed tasks needs `commit`")
        reason = self._objection(transaction, faults_before, job, placed) if job else None
        if transaction.victims and not reason:
            reason = self._evictor.objection(transaction, job, placed, search)
            if reason and job:
                self._turns.note_no_eviction(job, reason, ())
        if reason:
            transaction.rollback()
            return reason
        victims = transaction.victims_in_order() if transaction.victims else []
        if victims and not cause.message:
            message = f"evicted by the action {self._cluster.caller.name}{f' for {job.key}' if job else ''}"
            cause = cause._replace(message=message)
        records = self._hooks.faults.records
        recorded = len(records)
        try:
            if job and placed:
                self._start_or_claim(transaction, job, placed, victims, cause)
            else:
                transaction.keep()
                self._evictor.evict(victims, cause)
        except Exception:
            transaction.keep()
            pod_evictions.call_off(self._cluster, job, moved)
            del records[recorded:]
            raise
        return None

    def _objection(self, transaction: Transaction, faults_before: int, job: Job, placed: list[Task]) -> Reason | None:
        hooks = self._hooks
        if not placed:
            return Reason("nothing was placed", "NothingPlaced") if transaction.victims else None
        if job.workload and not job.admitted:
            return Reason("its Workload is not admitted", "NotAdmitted")
        if not hooks.ready(job):
            return hooks.why_not_ready(job)
        if self._cluster.devices.own_requests and (reason := self._device_objection(job, placed)):
            return reason
        if hooks.faults.count_in_totals != faults_before:
            if not job.setbacks:  # The fault may be about this very job, so the equivalent ones get their own try.
                job.try_alone()
                self._cluster.touch(job)
            return hooks.faults.last
        if hooks.of["job_pipelined"] and any(task.state is CLAIMED for task in placed):
            return hooks.ask.job_pipelined(job)  # type: ignore[no-any-return]
        return None

    def _device_objection(self, job: Job, placed: list[Task]) -> Reason | None:
        """A task has not got its devices, or their charges, which show only now, take its queue past a limit."""
        devices, queue = self._cluster.devices, job.volcano_queue
        charges = devices.charged_only_for(placed, queue) if queue else {}
        if (reason := devices.refusal(placed)) or not (queue and charges):
            return reason
        with Transaction(self._cluster) as transaction:
            for each in queue.path:
                transaction.count_as_allocated(each, {name: -amount for name, amount in charges.items()})
            return self._hooks.over_limit(job, charges)

    def _start_or_claim(
        self, transaction: Transaction, job: Job, placed: list[Task], victims: list[Victim], cause: Cause
    ) -> None:
        room_is_free = not (victims or job.claim) and all(task.state is BINDING for task in placed)
        if room_is_free and not self._claims.hindrance(job, placed):
            transaction.keep()
            self._starts.start(job, placed)
            return
        for task in placed:
            transaction.move(task, CLAIMED, task.node)
        transaction.keep()
        claim = self._claims.extend(job, cause.action, victims)
        self._evictor.evict(victims, cause, Winner(job, placed, claim))
        self._claims.record(job, placed, cause.action)
        self._starts.announce(job, placed)
        self._claims.try_to_start(job)
