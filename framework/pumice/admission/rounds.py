"""Admission in one tree. Each round is one of Kueue's cycles: the first Workload of every ClusterQueue gets a
proposal against the same usage, and the proposals are served in the policy's order, after the claims.
"""

from collections.abc import Iterator
from functools import partial

from pumice.admission.context import POLICY, AdmissionContext
from pumice.admission.node_fit import NodeFitCheck
from pumice.admission.node_lacks import NodeLacks
from pumice.admission.proposals import find_victims, propose
from pumice.admission.quota_claims import Claimant, QuotaClaims
from pumice.admission.topology_assignments import NO_PLACES
from pumice.hooks.workload_answers import Cursor, Proposal
from pumice.model.expected_ends import expected_duration
from pumice.model.job import Job
from pumice.model.pending_workloads import EquivalenceClass, Member, Size, position_of, size_of, sizes_beyond
from pumice.model.quota import QuotaQueue
from pumice.model.reasons import Reason
from pumice.model.records import ESTIMATE_OVERRUN
from pumice.model.resources import Resources
from pumice.model.transaction import Transaction

_MANY_CLASSES = 16
_UNREADY = Reason("waiting for all admitted workloads to be in PodsReady condition", "WaitingForPodsReady")


class Rounds:
    """Runs rounds in one tree, whose `queues` are given parents first, until another could change nothing."""

    def __init__(self, context: AdmissionContext, queues: list[QuotaQueue]) -> None:
        self._context = context
        self._root = queues[0]
        self._queues = [queue for queue in queues if queue.pending.classes or queue.claimants]
        self._claims = QuotaClaims(context, self._queues)
        self._lacks = NodeLacks(context)
        self._trial = Transaction(context.cluster)
        self._cursors = context.cursors.pop(self._root, {})
        self._recent = set(self._cursors)
        """The Workloads of the last round. Only their cursors outlast a release of quota."""
        self._failures: set[tuple[Job, Cursor]] = set()
        """The attempts that have failed since usage last changed."""
        self._passed_over: set[Job] = set()
        """The Workloads whose proposal fitted until another was served first."""
        self._short: dict[EquivalenceClass, Member] = {}
        """For classes that a reservation keeps out, the Workload that is tried next because it would end in time."""
        self._smallest: dict[QuotaQueue, list[Size]] = {}
        """For each queue, the smallest sizes among the Workloads that were parked."""
        self._kept_back: list[tuple[QuotaQueue, Resources]] = []
        """The quota that this round's failed proposals keep from those after them; see `quota_to_hold`."""
        self._taken: set[str] = set()
        """The pairs that Workloads have got since `_wake_preemptors` last looked."""
        self._changed = False
        """Usage has changed in this round."""
        self._blocked_queues: dict[QuotaQueue, None] = {}
        """The queues whose first Workload does not fit and may not be passed."""

    def run(self, *, wake: bool, edited: bool) -> None:
        if not self._queues:
            return
        if edited:
            self._claims.drop_void()
        for queue in self._queues if wake else ():
            queue.pending.wake()
        ready = self._claims.ready()
        while not (paused := self._paused()) and (self._round(ready) or self._wake_preemptors()):
            ready = []
        if paused:
            self._context.cursors[self._root] = {
                job: self._cursors[job] for job in self._cursors if job in self._recent
            }
        for queue in () if paused else self._blocked_queues:
            waits = f"it waits behind the first Workload of ClusterQueue {queue.name}, which none may pass"
            self._tell_the_rest(queue, Reason(waits, "WaitingForQuota", POLICY, queue=queue.name))

    def _wake_preemptors(self) -> bool:
        """Wake the Workloads to which admissions may have given victims. Returns whether there are any.

        A queue that borrows more gives more victims, and so does one whose loan has become scarce.
        """
        taken, self._taken = self._taken, set()
        woken = [queue for queue in self._queues if taken and self._may_reclaim(queue, taken)]
        for queue in woken:
            queue.pending.wake()
        if woken:
            self._failures.clear()
            self._smallest.clear()
        return bool(woken)

    def _may_reclaim(self, queue: QuotaQueue, pairs: set[str]) -> bool:
        """Whether a Workload that waits in the queue could have a right to any of these that others borrow."""
        policy = queue.policy
        if policy.within_cohort == "Never" or not queue.pending.classes:
            return False
        if not (self._context.rules.strategies or policy.preempts_to_borrow):
            pairs = {key for node in queue.path[:-1] for key in pairs if _unused(node, key) > 0}
        return any(_unused(other, key) < 0 for key in pairs for other in self._root.tree if other is not queue)

    def _tell_the_rest(self, queue: QuotaQueue, reason: Reason) -> None:
        """Give a reason to those that have had no turn."""
        for alike in queue.pending.take_new():
            if alike.verdict.reason is None:
                self._context.refuse(alike, reason)

    def _paused(self) -> bool:
        """Whether to wait for an evicted Workload that has no owner, and so no pods to stop.

        One write makes it pending again, and later Workloads should not take the free quota before it can compete.
        """
        leaving = self._context.ledger.leaving_at_once
        return bool(leaving) and any(
            workload.eviction and not workload.eviction.stalled and job.queue.path[-1] is self._root
            for job, workload in leaving.items()
        )

    def _blocked(self) -> bool:
        """Whether `waitForPodsReady` holds all admission back. If so, the tree is looked at again when that ends."""
        waits = self._context.args.wait_for_pods_ready
        if not (waits and waits.block_admission and self._context.ledger.unready):
            return False
        self._context.blocked[self._root] = None
        return True

    def _heads(self) -> Iterator[tuple[QuotaQueue, EquivalenceClass]]:
        """The class whose turn it is in each ClusterQueue."""
        ledger = self._context.ledger
        self._blocked_queues.clear()
        for queue in self._queues:
            alike = None if queue.inactive else queue.pending.first()
            while alike and alike.lack and self._lacks.still_lacks_room(queue, alike):
                queue.pending.park(alike)
                alike = queue.pending.first()
            if alike and queue.policy.by_usage and ledger.decay:
                awake = queue.pending.awake()
                locals_ = {each: ledger.local_queue(each.head.workload.local_queue) for each in awake}
                for local in locals_.values():
                    ledger.decay.advance(local, ledger.now)
                alike = min(awake, key=lambda each: (locals_[each].usage, each.head.position))
            if alike is None:
                continue
            claimants = queue.claimants.items() if queue.policy.strict else ()
            if claimants and any(position_of(job, its) < alike.head.position for job, its in claimants):
                self._blocked_queues[queue] = None
            else:
                yield queue, alike

    def _round(self, ready: list[Claimant]) -> bool:
        """Returns whether another round could go differently."""
        context = self._context
        for alike in context.reservations.update():  # It may have moved on from a flavor that it could now have.
            for member in alike.members if self._cursors else ():
                self._cursors.pop(member.job, None)
        heads = dict(self._heads())
        if not (heads or ready):
            return False
        if self._blocked():
            for queue, alike in heads.items():
                context.refuse(alike, _UNREADY)
                self._tell_the_rest(queue, _UNREADY)
            return False
        # As in Kueue, a preemptor is its queue's head and the other heads see its quota as free. But it goes first.
        with self._trial as trial:
            for claimant in ready:
                trial.free_quota(claimant.claim.queue, claimant.claim.usage)
                heads.pop(claimant.claim.queue, None)
            proposals = [self._propose(queue, alike) for queue, alike in heads.items()]
        context.unfinished = None
        self._recent = {proposal.job for proposal in proposals}
        self._kept_back, self._changed, moved = [], False, bool(ready)
        for claimant in ready:
            claim = claimant.claim
            if (
                claimant.workload.claim is claim
                and context.fits(claim.queue, claim.usage, "present")
                and not self._blocked()
            ):
                context.unfinished = claimant.job
                self._claims.admit(claimant)
                context.unfinished = None
                self._lacks.note_admission()
                context.reservations.outdate()
                self._taken.update(claim.usage)
                self._changed = True
        order = context.hooks.ask.order_proposals(proposals, context.rules) if len(proposals) > 1 else None
        for proposal in order or proposals:
            context.unfinished = proposal.job
            moved |= self._serve(proposal, heads[proposal.queue])
        context.unfinished = None
        if self._changed:
            self._failures.clear()
        return moved

    def _propose(self, queue: QuotaQueue, alike: EquivalenceClass) -> Proposal:
        head = self._short.get(alike) or alike.head
        self._context.unfinished = head.job
        return propose(self._context, head.job, head.workload, queue, self._cursors.get(head.job, ()))

    def _serve(self, proposal: Proposal, alike: EquivalenceClass) -> bool:
        """Admit, claim or refuse. Returns whether the queue's next round could go differently."""
        context, job, queue = self._context, proposal.job, proposal.queue
        if proposal.reason and not proposal.victims:
            can_go_on = self._fail(proposal, alike, proposal.reason, may_park=True)
            # One that waits for a reserved Workload must not keep that one waiting in turn.
            if proposal.allotments and not alike.is_kept_out and (held := context.hooks.ask.quota_to_hold(proposal)):
                self._kept_back.append((queue, held))
            return can_go_on
        if self._changed and self._blocked():
            return True
        if not (self._changed or self._kept_back):
            if self._ask_quota(proposal) is False:
                return self._fail(proposal, alike, self._quota_refusal(proposal), may_park=True)
        elif not self._confirm(proposal):
            waits = "Workload no longer fits after processing another workload"
            return self._fail(
                proposal, alike, Reason(waits, "WaitingForQuota", POLICY, queue=queue.name), may_park=False
            )
        leaving = bool(context.ledger.leaving)
        outrun = context.passing.outrun_by(proposal) if context.reservations.of else {}
        if proposal.victims or (leaving and not context.fits(queue, proposal.usage, "present")):
            context.claim(proposal)
            self._smallest.clear()
        elif not context.reserve(job, proposal.workload, queue, proposal.allotments, proposal):
            context.retry_when_lifted(queue, NO_PLACES)
            return self._fail(proposal, alike, NO_PLACES, may_park=True)
        if outrun:
            context.passing.note_backfill(proposal, outrun)
        self._lacks.note_admission()
        self._short.pop(alike, None)
        self._cursors.pop(job, None)
        self._taken.update(proposal.usage)
        self._changed = True
        return True

    def _confirm(self, proposal: Proposal) -> bool:
        """Whether a proposal survives those served before it. Its victims are chosen again, so that none is spare."""
        context, queue = self._context, proposal.queue
        shared = proposal.victims and any(victim.workload.eviction for victim in proposal.victims)
        if not (shared or self._ask_quota(proposal)) or context.passing.objection(proposal):
            return False
        if not proposal.victims:
            nodes = NodeFitCheck.needed_for(context, proposal) if self._changed else None
            return nodes is None or nodes.objection(()) is None
        if any(victim.reason == ESTIMATE_OVERRUN for victim in proposal.victims):
            return not self._changed
        short = tuple(key for key, amount in proposal.usage.items() if not context.fits(queue, {key: amount}))
        proposal.contested, proposal.victims, proposal.cursor = short, (), ()
        find_victims(context, proposal)
        return (bool(proposal.victims) or not proposal.contested) and bool(self._ask_quota(proposal))

    def _ask_quota(self, proposal: Proposal) -> bool | None:
        """What `quota_fits` says of a proposal."""
        ask = self._context.hooks.ask.quota_fits
        if not (proposal.victims or self._kept_back):
            answer = ask(proposal.queue, proposal.usage, "planned")
        else:
            with self._when_served(proposal):
                answer = ask(proposal.queue, proposal.usage, "planned")
        return None if answer is None else bool(answer)

    def _quota_refusal(self, proposal: Proposal) -> Reason:
        with self._when_served(proposal):
            return self._context.quota_refusal(proposal.queue, proposal.usage)

    def _when_served(self, proposal: Proposal) -> Transaction:
        """A trial of usage without the proposal's victims, and with what is kept back for others."""
        for queue, usage in self._kept_back:
            self._trial.use_quota(queue, usage)
        for victim in proposal.victims:
            self._trial.free_quota(victim.queue, victim.usage)
        return self._trial

    def _fail(self, proposal: Proposal, alike: EquivalenceClass, reason: Reason, *, may_park: bool) -> bool:
        """Refuse a Workload, and park its class once it has tried every flavor. Returns as `_serve` does."""
        job, queue = proposal.job, proposal.queue
        cursor = self._cursors.get(job, ())
        attempt = job, cursor
        repeated = attempt in self._failures
        self._failures.add(attempt)
        if reason.plugin not in ("", POLICY):  # Another plugin's answer may rest on more than the ledger.
            self._context.retry_when_lifted(queue, reason)
        self._cursors[job] = proposal.cursor
        is_first_try = not cursor and alike not in self._short
        if is_first_try or alike.verdict.reason is None:
            self._context.refuse(alike, reason)
        self._context.reservations.note_refusal(queue, alike, reason, is_first_try=is_first_try)
        if queue.policy.fits_nodes:
            self._lacks.note_try(alike, reason, is_first=is_first_try)
        if not may_park:
            self._passed_over.add(job)
        elif job in self._passed_over and cursor and not (proposal.cursor or repeated):
            return True  # The flavor in which it was passed over may be free after all, so it starts from the first.
        if may_park and proposal.workload.first_in_line:
            self._context.ledger.set_first_in_line(job, proposal.workload, False)
            self._failures.clear()
            return True
        can_go_on = not repeated and (job, proposal.cursor) not in self._failures
        if may_park and not (can_go_on and proposal.cursor) and not queue.policy.strict:
            if not (alike.is_kept_out and self._try_shorter(proposal, alike)):
                queue.pending.park(alike)
                if queue.policy.fits_nodes or alike.lack:
                    self._lacks.note_parked(alike, proposal)
                self._park_larger(proposal, alike, reason)
            return True
        self._blocked_queues[queue] = None
        return can_go_on

    def _try_shorter(self, failed: Proposal, alike: EquivalenceClass) -> bool:
        """Give the class's next turn to its first Workload that would end before a reservation in its way starts."""
        now = self._context.clock.now
        longest = max((each.plan.start - now for each in self._context.passing.ahead_of(failed).binding), default=0.0)
        tried, duration_of = self._short.pop(alike, alike.head), partial(expected_duration, now=now)
        for member in alike.members if longest > 0 else ():
            if member.position > tried.position and member.duration(duration_of) <= longest:
                self._short[alike] = member
                return True
        return False

    def _park_larger(self, failed: Proposal, alike: EquivalenceClass, reason: Reason) -> None:
        """Where many classes wait, park untried those that were refused before and cannot do better than this one.

        They ask as much as it does, or more than the queue could get.
        """
        queue, pending = failed.queue, failed.queue.pending
        if len(pending.classes) < _MANY_CLASSES or alike.is_kept_out:
            return
        following = pending.first()
        worth_asking = following and following.verdict.reason  # A class that is new has to be tried anyway.
        beyond = sizes_beyond(self._context.quota_within_reach(failed)) if worth_asking else []
        sizes = [] if reason.permanent else [size_of(failed.workload)]
        if queue.policy.by_usage:  # Classes ahead of it may still be awake, and may preempt more than it can.
            pending.park_behind(alike, [*beyond, *sizes])
            return
        smallest = self._smallest.get(queue, [])
        for size in sizes:
            others = [each for each in smallest if any(each.get(key, 0) < size[key] for key in size)]
            smallest = self._smallest[queue] = [*others, size][-_MANY_CLASSES:]
        pending.park_while_as_large([*beyond, *smallest])


def _unused(node: QuotaQueue, key: str) -> int:
    """What is left of its own quota of a pair; negative if it borrows."""
    return node.subtree.get(key, 0) - node.planned.get(key, 0)
