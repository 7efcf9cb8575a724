"""Whether the pods of a proposal would fit on the nodes, in the queues that ask this."""

from collections.abc import Collection
from dataclasses import replace

from pumice.admission.context import AdmissionContext
from pumice.admission.node_obstacles import NodeObstacles
from pumice.admission.reservations import WorkloadReservation
from pumice.hooks.workload_answers import Proposal
from pumice.model.job import Job
from pumice.model.reasons import Reason
from pumice.model.timers import earliest

NO_ROOM = Reason("the nodes lack room for its pods", "NoRoom")


class NodeFitCheck:
    """Tries one proposal's pods on the nodes, beside earlier Workloads' pods and the room that is reserved."""

    def __init__(self, context: AdmissionContext, proposal: Proposal, lasts: float | None = None) -> None:
        """`lasts` is for how many seconds the check is needed, if that ends by itself."""
        self._lasts = lasts
        self._context = context
        self._proposal = proposal
        self.obstacles = NodeObstacles(context, proposal)

    @classmethod
    def needed_for(cls, context: AdmissionContext, proposal: Proposal) -> "NodeFitCheck | None":
        """Where a ClusterQueue opts in; as in Kueue, for flavors that have a topology; and after a gang has let go.

        Quota knows nothing of a lost node. Without the check, a Workload that let go would take its quota straight
        back, or preempt for it, and still not run. The check ends after a while, since only the pending pods of an
        admitted Workload make an autoscaler add nodes. A ProvisioningRequest does so only with quota.
        """
        queue, let_go = proposal.queue, context.ledger.let_go
        if context.stand_ins.are_needed_for(proposal):
            return cls(context, proposal)
        if not let_go or queue.provisions(proposal.allotments):
            return None
        if proposal.contested and proposal.job in let_go:
            return cls(context, proposal)
        times = [time for job, time in let_go.items() if job.queue.path[-1] is queue.root]
        lasts = max(times) + context.args.eviction_timeout - context.clock.now if times else 0.0
        return cls(context, proposal, lasts) if lasts > 0 else None

    def fits_without(self, victims: Collection[Job]) -> bool:
        binding = self._context.passing.ahead_of(self._proposal).binding
        return self.could_fit_without(victims, binding) and self.objection(victims, binding) is None

    def could_fit_without(self, victims: Collection[Job], binding: list[WorkloadReservation] | None = None) -> bool:
        """`fits_without`, as far as sums of free room can tell. `binding` is as for `objection`."""
        proposal, context = self._proposal, self._context
        binding = context.passing.ahead_of(proposal).binding if binding is None else binding
        if lacks_room := context.stand_ins.surely_lacks_room(proposal, victims, binding):
            self._retry_when_lifted(NO_ROOM)
        return not lacks_room

    def objection(self, without: Collection[Job], binding: list[WorkloadReservation] | None = None) -> Reason | None:
        """Why it would not fit once these have gone, and those that were admitted before it have arrived.

        `binding` are the reservations that it has to respect, if the caller has just asked for them.
        """
        proposal, stand_ins = self._proposal, self._context.stand_ins
        reason = (None if without else stand_ins.plain_lack(proposal)) or self._beside_reservations(without, binding)
        if reason is None:
            return None
        self._retry_when_lifted(reason)
        for_topology = proposal.queue.checks_nodes and not proposal.queue.policy.fits_nodes
        code = "TopologyPlacementFailed" if for_topology else "WaitingForNodes"
        return replace(reason, message=f"its pods would not fit on the nodes: {reason}", code=code, permanent=False)

    def _retry_when_lifted(self, reason: Reason) -> None:
        if self._lasts is not None:
            reason = replace(reason, retry_after=earliest(reason.retry_after, self._lasts))
        self._context.retry_when_lifted(self._proposal.queue, reason)

    def _beside_reservations(
        self, without: Collection[Job], binding: list[WorkloadReservation] | None
    ) -> Reason | None:
        passing = self._context.passing
        binding = passing.ahead_of(self._proposal).binding if binding is None else binding
        if (reason := self._context.stand_ins.objection(self._proposal, without, binding)) is None:
            return None
        in_the_way = next((each for each in binding if each.plan.is_in_the_way_of(reason)), None)
        return passing.naming(in_the_way, reason) if in_the_way else reason
