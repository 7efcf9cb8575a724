"""Admission in one tree. Each round is one of Kueue's cycles: the first Workload of every ClusterQueue gets a
proposal on the same books, and the proposals are served in the policy's order, after the claims.
"""

from collections.abc import Iterator

from pumice.admission.context import POLICY, Desk
from pumice.admission.nodes import NodeFit
from pumice.admission.proposals import find_victims, propose
from pumice.admission.quota_claims import Claimant, Claims
from pumice.hooks.workload_specs import Cursor, Proposal
from pumice.model.job import Job
from pumice.model.pending_workloads import EquivalenceClass, Size, position_of, size_of
from pumice.model.quota import QuotaQueue
from pumice.model.reasons import Reason
from pumice.model.resources import Resources
from pumice.model.workload import Workload

_LONG_LINE = 16
_UNREADY = Reason("waiting for all admitted workloads to be in PodsReady condition", "WaitingForPodsReady")


class Rounds:
    def __init__(self, desk: Desk, nodes: list[QuotaQueue]) -> None:
        self._desk = desk
        self._root = nodes[0]
        self._queues = [node for node in nodes if node.pending.classes or node.claimants]
        self._claims = Claims(desk, self._queues)
        self._cursors = desk.cursors.pop(self._root, {})
        self._recent = set(self._cursors)
        """The Workloads of the last round. Only their cursors outlast a release of quota."""
        self._failures: set[tuple[Job, Cursor]] = set()
        """The attempts that have failed since the books last changed."""
        self._passed_over: set[Job] = set()
        self._smallest: dict[QuotaQueue, list[Size]] = {}
        """Of those that were parked."""
        self._held: list[tuple[QuotaQueue, Resources]] = []
        self._changed = False
        """In this round."""
        self._blocked_lines: dict[QuotaQueue, None] = {}

    def run(self, *, wake: bool, edited: bool) -> None:
        if edited:
            self._claims.drop_void()
        for queue in self._queues if wake else ():
            queue.pending.wake()
        ripe = self._claims.ripe()
        while not (paused := self._paused()) and self._round(ripe):
            ripe = []
        if paused:
            self._desk.cursors[self._root] = {job: self._cursors[job] for job in self._cursors if job in self._recent}
        for queue in () if paused else self._blocked_lines:
            waits = f"it waits behind the first Workload of ClusterQueue {queue.name}, which none may pass"
            self._tell_line(queue, Reason(waits, "WaitingForQuota", POLICY, queue=queue.name))

    def _tell_line(self, queue: QuotaQueue, reason: Reason) -> None:
        """Give a reason to those that have had no turn."""
        for lot in queue.pending.take_new():
            if lot.verdict.reason is None:
                self._desk.refuse(lot, reason)

    def _paused(self) -> bool:
        """A victim with nothing to stop is back in line after one write, and should not find the rest taken."""
        return any(
            workload.eviction and not workload.eviction.stalled and job.queue.path[-1] is self._root
            for job, workload in self._desk.ledger.leaving_at_once.items()
        )

    def _blocked(self) -> bool:
        waits = self._desk.args.wait_for_pods_ready
        if not (waits and waits.block_admission and self._desk.ledger.unready):
            return False
        self._desk.blocked[self._root] = None
        return True

    def _heads(self) -> Iterator[tuple[QuotaQueue, EquivalenceClass]]:
        ledger = self._desk.ledger
        self._blocked_lines.clear()
        for queue in self._queues:
            lot = None if queue.inactive else queue.pending.first()
            if lot and queue.policy.by_usage and ledger.decay:
                awake = queue.pending.awake()
                locals_ = {each: ledger.local_queue(each.members[0][2].local_queue) for each in awake}
                for local in locals_.values():
                    ledger.decay.advance(local, ledger.now)
                lot = min(awake, key=lambda each: (locals_[each].usage, each.members[0][0]))
            if lot is None:
                continue
            claimants = queue.claimants.items() if queue.policy.strict else ()
            if claimants and any(position_of(job, its) < lot.members[0][0] for job, its in claimants):
                self._blocked_lines[queue] = None
            else:
                yield queue, lot

    def _round(self, ripe: list[Claimant]) -> bool:
        """Returns whether another round could go differently."""
        desk = self._desk
        lots = dict(self._heads())
        if (lots or ripe) and self._blocked():
            for queue, lot in lots.items():
                desk.refuse(lot, _UNREADY)
                self._tell_line(queue, _UNREADY)
            return False
        # As in Kueue, a preemptor is its queue's head and the other heads see its quota as free. But it goes first.
        for _, _, claim in ripe:
            claim.queue.charge(claim.usage, -1)
            lots.pop(claim.queue, None)
        try:
            proposals = [self._propose(queue, lot) for queue, lot in lots.items()]
        finally:
            for _, _, claim in ripe:
                claim.queue.charge(claim.usage, 1)
        self._recent = {proposal.job for proposal in proposals}
        self._held, self._changed, moved = [], False, bool(ripe)
        for job, workload, claim in ripe:
            if workload.claim is claim and desk.fits(claim.queue, claim.usage, "present") and not self._blocked():
                self._claims.redeem(job, workload, claim)
                self._changed = True
        order = desk.hooks.first("order_proposals", proposals, desk.rules) if len(proposals) > 1 else None
        for proposal in order or proposals:
            moved |= self._serve(proposal, lots[proposal.queue])
        if self._changed:
            self._failures.clear()
        return moved

    def _propose(self, queue: QuotaQueue, lot: EquivalenceClass) -> Proposal:
        _, job, workload = lot.members[0]
        return propose(self._desk, job, workload, queue, self._cursors.get(job, ()))

    def _serve(self, proposal: Proposal, lot: EquivalenceClass) -> bool:
        desk, job, queue = self._desk, proposal.job, proposal.queue
        if proposal.reason and not proposal.victims:
            if proposal.allotments and (held := desk.hooks.first("quota_to_hold", proposal)):
                self._held.append((queue, held))
            return self._fail(proposal, lot, proposal.reason, may_park=True)
        if self._changed and self._blocked():
            return True
        if (self._changed or self._held) and not self._confirm(proposal):
            waits = "Workload no longer fits after processing another workload"
            return self._fail(proposal, lot, Reason(waits, "WaitingForQuota", POLICY, queue=queue.name), may_park=False)
        leaving = bool(desk.ledger.leaving)
        if proposal.victims or (leaving and not desk.fits(queue, proposal.usage, "present")):
            desk.claim(proposal)
            self._smallest.clear()
        else:
            desk.reserve(job, proposal.workload, queue, proposal.allotments)
        self._cursors.pop(job, None)
        self._changed = True
        return True

    def _confirm(self, proposal: Proposal) -> bool:
        """Whether a proposal survives those served before it. Its victims are chosen again, so that none is spare."""
        desk, queue = self._desk, proposal.queue
        shared = any(victim.workload.eviction for victim in proposal.victims)
        if not (shared or self._fits_beside_held(proposal)):
            return False
        if not proposal.victims:
            nodes = NodeFit.needed_for(desk, proposal) if self._changed else None
            return nodes is None or nodes.objection(()) is None
        short = tuple(key for key, amount in proposal.usage.items() if not desk.fits(queue, {key: amount}))
        proposal.contested, proposal.victims, proposal.cursor = short, (), ()
        find_victims(desk, proposal)
        return (bool(proposal.victims) or not proposal.contested) and self._fits_beside_held(proposal)

    def _fits_beside_held(self, proposal: Proposal) -> bool:
        changes = [(queue, held, 1) for queue, held in self._held]
        changes += [(victim.queue, victim.usage, -1) for victim in proposal.victims]
        for queue, usage, sign in changes:
            queue.charge(usage, sign)
        fits = self._desk.fits(proposal.queue, proposal.usage)
        for queue, usage, sign in changes:
            queue.charge(usage, -sign)
        return fits

    def _fail(self, proposal: Proposal, lot: EquivalenceClass, reason: Reason, *, may_park: bool) -> bool:
        job, queue = proposal.job, proposal.queue
        attempt = job, self._cursors.get(job, ())
        repeated = attempt in self._failures
        self._failures.add(attempt)
        self._cursors[job] = proposal.cursor
        if not attempt[1] or lot.verdict.reason is None:
            self._desk.refuse(lot, reason)
        if not may_park:
            self._passed_over.add(job)
        elif job in self._passed_over and attempt[1] and not (proposal.cursor or repeated):
            return True  # The flavor in which it was passed over may be free after all, so it starts from the first.
        if may_park and proposal.workload.first_in_line:
            with self._desk.ledger.editing(job, proposal.workload):
                proposal.workload.first_in_line = False
            self._failures.clear()
            return True
        if may_park and (repeated or not proposal.cursor) and not self._holds_the_line(job, queue, reason):
            queue.pending.park(lot)
            if not reason.permanent:
                self._park_larger(queue, proposal.workload)
            return True
        self._blocked_lines[queue] = None
        return not repeated and (job, proposal.cursor) not in self._failures

    def _park_larger(self, queue: QuotaQueue, failed: Workload) -> None:
        """In a long line, spare those a turn that have failed before and ask for no less than one that just did."""
        line = queue.pending
        if len(line.classes) < _LONG_LINE or queue.policy.by_usage or queue.policy.gather_after is not None:
            return
        size = size_of(failed)
        others = [each for each in self._smallest.get(queue, ()) if any(each.get(key, 0) < size[key] for key in size)]
        self._smallest[queue] = [*others, size][-_LONG_LINE:]
        line.park_while_as_large(self._smallest[queue])

    def _holds_the_line(self, job: Job, queue: QuotaQueue, reason: Reason) -> bool:
        if queue.policy.strict or queue.policy.gather_after is None or reason.permanent:
            return queue.policy.strict
        if self._desk.session.now < (starves_at := job.waiting_since + queue.policy.gather_after):
            self._desk.retries.set(queue, starves_at)
            return False
        return True
