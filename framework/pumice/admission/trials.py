"""Which Workloads could be admitted, and would fit the nodes, if some broken gangs let go. Nothing is decided here."""

from collections.abc import Iterator, Sequence

from pumice.admission.context import AdmissionContext
from pumice.admission.proposals import propose
from pumice.hooks.workload_answers import Proposal
from pumice.model.job import Job
from pumice.model.pending_workloads import position_of
from pumice.model.quota import QuotaQueue
from pumice.model.transaction import Transaction
from pumice.model.victim import whole_workload


class AdmissionTrials:
    """Tries Workloads against the quota that is free. Only a gang that lets go may count on preempting."""

    def __init__(self, context: AdmissionContext) -> None:
        self._context = context

    def waiting(self, gangs: Sequence[Job]) -> Iterator[Job]:
        """One of each class of Workloads that could be waiting for these gangs' quota or nodes."""
        roots = {job.queue.path[-1] for job in gangs if job.workload}
        for queue in self._context.ledger.queues.values():
            if not queue.inactive and (queue.checks_nodes or queue.root in roots):
                heads = sorted((alike.head for alike in queue.pending.classes.values()), key=lambda head: head.position)
                yield from (head.job for head in (heads[:1] if queue.policy.strict else heads))

    def could_admit(self, job: Job, without: Sequence[Job]) -> bool:
        """Whether a waiting Workload could start. The caller has freed the quota of `without` on trial."""
        workload, queue = job.workload, job.queue
        assert workload and isinstance(queue, QuotaQueue)
        requeued = (position_of(gang, gang.workload) for gang in without if gang.workload and gang.queue is queue)
        if queue.policy.strict and any(position < position_of(job, workload) for position in requeued):
            return False
        return any(
            self._fits_nodes(proposal, without) for proposal in self._context.free_quota.proposals(job, workload, queue)
        )

    def fits_other_flavors(self, job: Job) -> bool:
        """Whether an admitted Workload could start on other flavors if it gave up its quota and its pods."""
        workload = job.workload
        assert workload
        if not (held := workload.reservation) or held.queue.inactive:
            return False
        flavors = [allotment.flavors for allotment in held.allotments]
        with Transaction(self._context.cluster) as transaction:
            transaction.free_quota(held.queue, held.usage)
            return any(
                [allotment.flavors for allotment in proposal.allotments] != flavors
                and self._fits_nodes(proposal, [job])
                for proposal in self._context.free_quota.proposals(job, workload, held.queue)
            )

    def could_preempt_afresh(self, job: Job) -> bool:
        """Whether an admitted Workload could start by preempting if it gave up its quota and its pods."""
        workload = job.workload
        assert workload
        if not (held := workload.reservation) or held.queue.inactive or not held.queue.checks_nodes:
            return False
        with Transaction(self._context.cluster) as transaction, self._context.stand_ins:
            transaction.take(whole_workload(job, held))
            return bool(propose(self._context, job, workload, held.queue).victims)

    def _fits_nodes(self, proposal: Proposal, without: Sequence[Job]) -> bool:
        stand_ins, passing = self._context.stand_ins, self._context.passing
        with stand_ins:
            binding = passing.ahead_of(proposal).binding
            return not (passing.objection(proposal) or stand_ins.objection(proposal, without, binding))
