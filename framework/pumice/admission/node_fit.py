"""Whether the pods of a proposal would fit on the nodes, in the queues that ask this."""

from collections.abc import Collection
from dataclasses import replace

from pumice.admission.context import AdmissionContext
from pumice.hooks.workload_answers import Proposal
from pumice.model.job import Job
from pumice.model.reasons import Reason
from pumice.model.workload import Reservation


class NodeFitCheck:
    """Tries one proposal's pods on the nodes, beside those of the Workloads that were admitted before it."""

    def __init__(self, context: AdmissionContext, proposal: Proposal) -> None:
        self._context = context
        self._proposal = proposal
        self._wanted = Reservation(proposal.queue, proposal.allotments, 0, 0)

    @classmethod
    def needed_for(cls, context: AdmissionContext, proposal: Proposal) -> "NodeFitCheck | None":
        """Where a ClusterQueue opts in; and, as in Kueue, for flavors that have a topology."""
        queue = proposal.queue
        if not queue.checks_nodes:
            return None
        flavors = (queue.flavors[name] for allotment in proposal.allotments for name in allotment.flavors.values())
        has_nodes = bool(context.cluster.nodes.by_name)
        needed = queue.policy.fits_nodes or (has_nodes and any(flavor.topology for flavor in flavors))
        return cls(context, proposal) if needed else None

    def fits_without(self, victims: Collection[Job]) -> bool:
        return self.objection(victims) is None

    def objection(self, without: Collection[Job]) -> Reason | None:
        """Why it would not fit once these have gone, and those that were admitted before it have arrived."""
        proposal = self._proposal
        reason = self._context.stand_ins.objection(proposal.job, proposal.workload, self._wanted, without)
        if reason is None:
            return None
        self._context.retry_when_lifted(proposal.queue, reason)
        code = "WaitingForNodes" if proposal.queue.policy.fits_nodes else "TopologyPlacementFailed"
        return replace(reason, message=f"its pods would not fit on the nodes: {reason}", code=code, permanent=False)
