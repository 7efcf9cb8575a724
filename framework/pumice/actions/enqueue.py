"""`enqueue`: admit PodGroups to their queues, and Workloads to quota."""

from pumice.actions.overbooking import Overbooking
from pumice.admission.admission import WorkloadAdmission
from pumice.eviction.capability import CapabilityConvergence
from pumice.eviction.look_ahead import LookAhead
from pumice.hooks.conf import BuiltIn
from pumice.hooks.dispatch import Hooks
from pumice.manifests.kueue.config import AdmissionArgs
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.records import Admitted
from pumice.model.task import LEAVING
from pumice.model.transaction import Transaction
from pumice.session.in_turn import InTurn
from pumice.session.outbox import Outbox
from pumice.session.pending_jobs import PendingJobs
from pumice.session.session import Session
from pumice.session.turns import Turns, queue_refusal


class AdmitAll(BuiltIn):
    """What runs first in a conf without `enqueue`: as in Volcano, every PodGroup is admitted unchecked.

    Workloads still wait for their quota.
    """

    def __init__(
        self,
        cluster: Cluster,
        hooks: Hooks,
        turns: Turns,
        outbox: Outbox,
        pending: PendingJobs,
        workloads: WorkloadAdmission,
    ) -> None:
        self._changed = pending.for_enqueue
        self._cluster = cluster
        self._hooks = hooks
        self._turns = turns
        self._outbox = outbox
        self._workloads = workloads

    def run(self, session: Session) -> None:
        self._workloads.run()
        self._changed.clear()
        for job in self._turns.unadmitted():
            self._admit(job, session.now)

    def _admit(self, job: Job, now: float) -> None:
        self._cluster.admit(job)
        self._outbox.records.append(Admitted(job.key, job.queue.name, job.age(now)))
        self._hooks.ask.job_enqueued(job)


class Enqueue(AdmitAll):
    """Admit each job whose `minResources` its queue can take, or that could start in idle room or by evicting."""

    Args = AdmissionArgs

    def __init__(
        self,
        args: AdmissionArgs,
        cluster: Cluster,
        hooks: Hooks,
        turns: Turns,
        outbox: Outbox,
        pending: PendingJobs,
        look_ahead: LookAhead,
        overbooking: Overbooking,
        in_turn: InTurn,
        capabilities: CapabilityConvergence,
        workloads: WorkloadAdmission,
    ) -> None:
        super().__init__(cluster, hooks, turns, outbox, pending, workloads)
        self._grace = args.convergence_grace_period
        self._look_ahead = look_ahead
        self._overbooking = overbooking
        self._in_turn = in_turn
        self._capabilities = capabilities

    def run(self, session: Session) -> None:
        self._capabilities.run(self._grace)
        self._workloads.run()
        self._admit_exempt(session.now)
        self._overbooking.begin_admission()
        for job in self._turns.unadmitted():
            reason = queue_refusal(job)
            if not reason and job.min_resources:
                reason = self._hooks.ask.job_enqueueable(job)
                if not reason:
                    self._in_turn.note_admission(job, self._hooks.ask.job_enqueueable)
            if reason and reason.queue and not reason.permanent:
                could_start = self._could_start_by_evicting(job, session.now)
                reason = None if could_start else self._overbooking.refusal_to_admit(job, reason)
            if reason:
                self._turns.refuse_room(job, reason)
            else:
                self._admit(job, session.now)

    def _admit_exempt(self, now: float) -> None:
        """No plugin is asked about a job without `minResources`, so a new one need not wait for a turn."""
        cluster, name = self._cluster, self._cluster.caller.name
        for job in [job for job in self._changed if not (job.admitted or job.min_resources or job.workload)]:
            try:
                is_exempt = not (job.problem or cluster.failures.refusal(name, job.key) or queue_refusal(job))
                if is_exempt and cluster.is_attached(job):
                    self._admit(job, now)
            except Exception as error:
                cluster.failures.report(name, job.key, error, job)
        self._changed.clear()

    def _could_start_by_evicting(self, job: Job, now: float) -> bool:
        """Nobody is evicted here: only the job's pods, which come after admission, can show that it would fit."""
        if late := self._in_turn.overrunning(job, now):
            with Transaction(self._cluster) as transaction:
                for task in late:
                    transaction.move(task, LEAVING, task.node)
                if self._hooks.ask.job_enqueueable(job) is None:
                    return True
        return self._look_ahead.could_start_by_evicting(job)
