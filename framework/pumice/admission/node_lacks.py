"""Spares a class of Workloads its turn if it lacked room on the nodes, and no node has gained room for its pods.

Any release of quota wakes every parked class. In a full cluster, trying them all would be most of admission's work.
"""

from typing import NamedTuple

import numpy as np

from pumice.admission.context import AdmissionContext
from pumice.admission.node_fit import NO_ROOM
from pumice.admission.reservation_plans import borrowing_height
from pumice.hooks.workload_answers import Proposal
from pumice.model.arrays import slots_in
from pumice.model.pending_workloads import EquivalenceClass
from pumice.model.quota import QuotaQueue
from pumice.model.reasons import Reason
from pumice.model.resources import EMPTY

_MOST_ROWS = 64
"""With room on more nodes than this, the cluster is not full, and nothing is remembered."""


class _Lack(NamedTuple):
    """What the nodes had free for a class when it was parked."""

    proposal: Proposal
    height: int
    """How far up the tree it would have borrowed, which decides whose reservations bind it."""
    slots: dict[int, int]
    """By row, how many of its pods fitted, reserved room included."""
    tree_edits: int


class NodeLacks:
    """Follows the turns of one run of rounds. What outlasts the run is kept in each class's `lack`."""

    def __init__(self, context: AdmissionContext) -> None:
        self._context = context
        self._only_room: dict[EquivalenceClass, bool] = {}
        """Whether nothing but room on the nodes has failed in each try of the class's turn."""
        self._slots: dict[object, dict[int, int] | None] = {}
        self._listening: set[QuotaQueue] = set()

    def note_admission(self) -> None:
        """Only an admission or a claim changes the room on the nodes during a run."""
        self._slots.clear()

    def note_try(self, alike: EquivalenceClass, reason: Reason, *, is_first: bool) -> None:
        lacks_room = reason.code == "WaitingForNodes" and not reason.plugin
        self._only_room[alike] = lacks_room and (is_first or self._only_room.get(alike, False))

    def note_parked(self, alike: EquivalenceClass, proposal: Proposal) -> None:
        """Whatever it was refused for, it is remembered if the nodes have too few places for its pods."""
        slots = self._slots_for(proposal) if self._only_room_can_help(alike, proposal) else None
        if slots is None or not (
            self._only_room[alike] or sum(slots.values()) < proposal.workload.pod_sets[0].min_count
        ):
            alike.set_lack(None)
        else:
            alike.set_lack(_Lack(proposal, borrowing_height(proposal), slots, self._context.ledger.tree_edits))
            self._retry_when_room_is_freed(proposal.queue)

    def still_lacks_room(self, queue: QuotaQueue, alike: EquivalenceClass) -> bool:
        context, lack = self._context, alike.lack
        if not (isinstance(lack, _Lack) and lack.tree_edits == context.ledger.tree_edits):
            return False
        job = alike.head.job
        may_evict = job in context.reservations.of and context.backfilled.overrunning_workloads(job, context.clock.now)
        slots = None if may_evict else self._slots_for(lack.proposal)
        if slots is None or any(count > lack.slots.get(row, 0) for row, count in slots.items()):
            alike.set_lack(None)
            return False
        if alike.is_kept_out and borrowing_height(lack.proposal) < lack.height:
            alike.set_lack(None)
            return False
        self._retry_when_room_is_freed(queue)
        return True

    def _retry_when_room_is_freed(self, queue: QuotaQueue) -> None:
        if queue not in self._listening:
            self._listening.add(queue)
            self._context.retry_when_lifted(queue, NO_ROOM)

    def _only_room_can_help(self, alike: EquivalenceClass, proposal: Proposal) -> bool:
        """Whether neither preempting, another flavor nor a new order of fair sharing could admit the class."""
        policy, context = proposal.queue.policy, self._context
        if not policy.fits_nodes:
            return False
        may_preempt = policy.within_queue != "Never" or policy.within_cohort != "Never"
        has_choices = len(proposal.workload.pod_sets) != 1 or any(len(group.flavors) > 1 for group in policy.groups)
        order_moves = alike.is_kept_out and context.rules.strategies
        return not (may_preempt or has_choices or order_moves) and context.has_one_policy

    def _slots_for(self, proposal: Proposal) -> dict[int, int] | None:
        request = proposal.workload.requests.get(proposal.workload.pod_sets[0].name, EMPTY)
        if (key := tuple(request.items())) not in self._slots:
            self._context.stand_ins.arrange()
            slots = slots_in(
                self._context.cluster.nodes.free.__getitem__, {name: amount for name, amount in key if amount}
            )
            rows = np.flatnonzero(slots)
            by_row = dict(zip(rows.tolist(), slots[rows].tolist(), strict=True)) if len(rows) <= _MOST_ROWS else None
            self._slots[key] = by_row
        return self._slots[key]
