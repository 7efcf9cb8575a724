"""Runs admission over the trees of ClusterQueues in which something has changed."""

from operator import attrgetter

from pumice.admission.context import AdmissionContext
from pumice.admission.convergence import QuotaConvergence
from pumice.admission.overruns import evict_overrunning_pods
from pumice.admission.rounds import Rounds
from pumice.model.changes import FREED
from pumice.model.quota import QuotaQueue
from pumice.model.reasons import PLACEMENT
from pumice.model.records import Evicted
from pumice.model.timers import earliest
from pumice.session.clock import Alarm

_STAGE = "admission"
_EXCESS = attrgetter("excess")


class WorkloadAdmission:
    """Admits Workloads. Its decisions enter the ledger at once, and the Workload controller writes them."""

    def __init__(self, context: AdmissionContext) -> None:
        self._context = context
        self._ledger = context.ledger

    def run(self) -> None:
        context, ledger = self._context, self._ledger
        ledger.take_over()
        if not (ledger.queues or ledger.jobs or ledger.dirty or context.reservations.of):
            return
        ledger.set_time(context.clock.now)
        for record in ledger.take_records():
            context.outbox.records.append(record)
            if isinstance(record, Evicted) and (job := ledger.jobs.get(record.job)):
                context.evictor.tell_of_workload(job)
        ledger.pass_deadlines(context.args.eviction_timeout)
        context.reservations.begin_cycle()
        self._mark_retries()
        while self._has_work() or evict_overrunning_pods(context):
            for root in {queue.root: None for queue in ledger.edited | ledger.freed | ledger.dirty}:
                try:
                    self._run_tree(root)
                except Exception as error:
                    self._set_aside(root, error)
        context.clock.reset(Alarm.ADMISSION, earliest(ledger.deadlines.next_time(), context.retries.next_time()))

    def _has_work(self) -> bool:
        """Whether a tree has to be looked at. A reservation that changes can give one work."""
        context, ledger = self._context, self._ledger
        if not (ledger.edited or ledger.freed or ledger.dirty):
            with context.stand_ins:
                context.reservations.update()
        return bool(ledger.edited or ledger.freed or ledger.dirty)

    def _mark_retries(self) -> None:
        """Mark the trees that time, or a change outside the ledger, gives something to do."""
        context, ledger = self._context, self._ledger
        due = context.retries.pop_due(context.clock.now)
        for topic in [topic for topic in context.listeners if topic in context.cluster.cycle_topics]:
            due += context.listeners.pop(topic)
        if PLACEMENT in context.cluster.cycle_topics and context.stand_ins.take_wrong_guesses():
            due += context.listeners.pop(FREED, ())
        if context.blocked and not ledger.unready:
            ledger.mark_dirty(context.blocked)
            context.blocked.clear()
        ledger.retry(due)

    def _set_aside(self, root: QuotaQueue, error: Exception) -> None:
        """After an exception, go on without the Workload whose turn it was. If it was nobody's, the tree waits."""
        context, ledger, failures = self._context, self._ledger, self._context.cluster.failures
        job, context.unfinished = context.unfinished, None
        retry_at = failures.report(_STAGE, job.key if job else f"{root.kind} {root.name}", error, job)
        if job and (workload := job.workload):
            if not workload.reservation:
                context.drop_claim(job, workload)
                ledger.pause(job, workload, retry_at)
                job.verdict.set_reason(failures.refusal(_STAGE, job.key))
            context.cluster.touch(job)
            context.reservations.outdate()
            ledger.retry([root])
        else:
            queues = root.tree
            ledger.take_edited(queues)
            ledger.take_freed(queues)
            ledger.mark_clean(queues)
            context.retries.set(root, retry_at)

    def _run_tree(self, root: QuotaQueue) -> None:
        context, ledger, queues = self._context, self._ledger, root.tree
        if (edited := ledger.take_edited(queues)) or any(map(_EXCESS, queues)):
            QuotaConvergence(context, queues).run()
        with context.stand_ins:
            Rounds(context, queues).run(wake=ledger.take_freed(queues), edited=edited)
        ledger.mark_clean(queues)
        context.retry_when_watched_objects_change(root)
        for queue in queues if context.rules.strategies else ():
            ledger.set_share(queue, context.hooks.ask.fair_share(queue) or 0.0)
