"""Reservations for Workloads that wait in a ClusterQueue with `pumice.dev/gather-after`.

Each such queue has at most one, for the first Workload that has waited that long and that waiting can help. It binds
the later Workloads of its queue, and those of other queues that would borrow and come after it in the policy's order.
"""

import heapq
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass

from pumice.admission.reservation_plans import Option, WorkloadPlan, WorkloadPlanner, place_in_line
from pumice.admission.stand_ins import StandIns
from pumice.hooks.dispatch import Hooks
from pumice.hooks.workload_answers import Proposal, Rules
from pumice.model.changes import EVERYTHING, FREED
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.pending_workloads import EquivalenceClass, Member
from pumice.model.quota import QuotaQueue
from pumice.model.reasons import FOREIGN_POD, Reason
from pumice.model.resources import EMPTY
from pumice.reservations.planner import Planner
from pumice.reservations.reservation import GangReservation, Plan
from pumice.reservations.timeline import GUESSES_LAST
from pumice.session.clock import Clock
from pumice.session.reservations import Reservations

_GIVEN_UP_PER_UPDATE = 32
"""So many Workloads can turn out at once to have nothing to wait for. The next cycle goes on from there."""


@dataclass(eq=False, kw_only=True)
class WorkloadReservation(GangReservation):
    """The reservation of one ClusterQueue."""

    member: Member
    alike: EquivalenceClass
    options: list[Option]
    nodes_key: object = None
    """The state of the nodes themselves that its plan was made for."""
    in_line: Proposal | None = None
    """See `place_in_line`; None until it is first put in order."""

    def holds_room(self) -> bool:
        """Whether it has a plan, and its Workload has not just been served."""
        workload = self.member.workload
        return isinstance(self.plan, WorkloadPlan) and not (workload.reservation or workload.claim)


class WorkloadReservations:
    """Chooses the Workloads that have reservations, and keeps their plans current. `passing.py` applies them."""

    def __init__(
        self,
        cluster: Cluster,
        hooks: Hooks,
        rules: Rules,
        planner: Planner,
        workload_planner: WorkloadPlanner,
        reservations: Reservations,
        stand_ins: StandIns,
        clock: Clock,
    ) -> None:
        self.of: dict[Job, WorkloadReservation] = {}
        """In order. Each is planned around those before it."""
        self._cluster = cluster
        self._hooks = hooks
        self._rules = rules
        self._planner = planner
        self._workload_planner = workload_planner
        self._reservations = reservations
        self._stand_ins = stand_ins
        self._clock = clock
        self._queues: list[QuotaQueue] = []
        """Those that have opted in."""
        self._tree_edits = -1
        self._may_have_changed = False
        """Other Workloads may be first in line by now."""
        self._was_passed = False
        self._needs_check = False
        """Workloads or pods have come or gone since the plans were last looked at."""
        self._is_first_update = True
        """After a start no Workload has been refused yet, so any that has waited long enough counts as refused."""
        self._heights: dict[Job, int] = {}
        """The holders in order, and how far each would borrow, when classes were last woken for them."""
        self._given_up: set[EquivalenceClass] = set()
        self._given_up_for: object = None
        self._kept_out: dict[EquivalenceClass, QuotaQueue] = {}

    def begin_cycle(self) -> None:
        """Take in what has happened since the last cycle. Call it before the ledger's marks are taken."""
        ledger, is_due = self._cluster.ledger, self._reservations.changes_at <= self._clock.now
        if self._tree_edits != ledger.tree_edits:
            self._tree_edits = ledger.tree_edits
            self._queues = [queue for queue in ledger.queues.values() if queue.policy.gather_after is not None]
        self._may_have_changed = bool(self._queues or self.of)
        topics = self._cluster.cycle_topics
        self._needs_check |= bool(ledger.freed) or FREED in topics or FOREIGN_POD in topics
        if is_due or ledger.edited or EVERYTHING in topics:
            self.outdate()
        if self._queues and EVERYTHING in topics:  # An estimate may have been edited.
            for queue in ledger.queues.values():
                queue.pending.forget_durations()
            self._wake_kept_out()
        if is_due:
            ledger.retry(each.in_line.queue for each in self.of.values() if each.in_line)

    def outdate(self) -> None:
        """Have every plan made again."""
        for each in self.of.values():
            each.is_stale = self._may_have_changed = True

    def note_passed(self) -> None:
        """A Workload is admitted without having to respect some reservation, so it may take that one's quota."""
        self._was_passed = True

    def note_turn(self, queue: QuotaQueue, job: Job) -> None:
        """A Workload was admitted or refused, which can change who is first in its queue."""
        wait = queue.policy.gather_after
        if wait is not None and job.waiting_since + wait <= self._clock.now:
            self._may_have_changed = True

    def note_admission(self, queue: QuotaQueue, job: Job) -> None:
        """A Workload has got its quota. Its nodes stay reserved for its pods, which do not exist yet."""
        if self._queues:
            self.note_turn(queue, job)
        if (own := self.of.get(job)) and own.plan.placements:
            self._reservations.hold_until_placed(job, own.plan.placements, own.since)

    def note_refusal(self, queue: QuotaQueue, alike: EquivalenceClass, reason: Reason, *, is_first_try: bool) -> None:
        """Have a class that a reservation keeps out tried again when one changes.

        Its turn can take several tries, on other flavors and with shorter Workloads. Any of them counts.
        """
        if self._queues:
            self.note_turn(queue, alike.head.job)
        if self.of and any(job.key in reason.jobs for job in self.of):
            alike.set_kept_out(True)
            self._kept_out[alike] = queue
        elif is_first_try:
            alike.set_kept_out(False)

    def update(self) -> list[EquivalenceClass]:
        """Choose and plan again, as far as anything has changed. No quota may be on trial.

        Returns the classes that it has woken, because a reservation that kept them out has changed.
        """
        given_up, before = 0, None
        if self._was_passed:
            self._was_passed = False
            if not self._workload_planner.still_have_quota(each for each in self.of.values() if each.holds_room()):
                self.outdate()
        while self._may_have_changed and given_up < _GIVEN_UP_PER_UPDATE:
            self._may_have_changed = False
            wanted = {each.job: each for queue in self._queues if (each := self._first_in(queue))}
            is_stale = self._needs_check or any(each.is_stale for each in wanted.values())
            if wanted.keys() == self.of.keys() and not (wanted and is_stale):
                break
            before = {job: each.plan for job, each in self.of.items()} if before is None else before
            self.of = {each.job: each for each in self._in_order(wanted.values())}
            given_up += self._plan_all()
        self._is_first_update = False
        if before is None:
            return []
        self._reservations.set_for_workloads(self.of, before)
        return self._wake_for_changes(before)

    def _wake_for_changes(self, before: dict[Job, Plan]) -> list[EquivalenceClass]:
        """Have the classes tried again that the plans `before` kept out, and the present ones may not."""
        heights = {job: each.in_line.height for job, each in self.of.items() if each.in_line}
        has_changed, rows = list(heights.items()) != list(self._heights.items()), set[int]()
        for job, old in before.items():
            new = self.of[job].plan if job in heights and heights[job] == self._heights.get(job) else Plan()
            has_changed |= _differ(old, new)
            rows.update(_released_rows(old, new))
        self._heights = heights
        return self._wake_kept_out(rows) if has_changed else []

    def _wake_kept_out(self, rows: Set[int] | None = None) -> list[EquivalenceClass]:
        """Given the `rows` that were released, a class that lacks only nodes sleeps on unless it has room on one."""
        woken = [
            each for each in self._kept_out if rows is None or not (each.lack and rows.isdisjoint(each.lack.slots))
        ]
        for alike in woken:
            queue = self._kept_out.pop(alike)
            queue.pending.wake_class(alike)
            self._cluster.ledger.mark_dirty([queue])
        return woken

    def _first_in(self, queue: QuotaQueue) -> WorkloadReservation | None:
        now, wait, lapses = self._clock.now, queue.policy.gather_after or 0.0, self._planner.lapses
        if self._given_up and self._given_up_for != self._cluster_key():
            self._given_up.clear()
        for alike in () if queue.inactive else queue.pending.ordered():
            job, verdict = alike.head.job, alike.verdict
            is_due = job.waiting_since + wait <= now and lapses.paused_until(job) <= now
            is_refused = verdict.reason or job in self.of or self._is_first_update
            if is_due and is_refused and not verdict.hopeless and alike not in self._given_up:
                try:
                    return self._reservation_of(alike, queue, job.waiting_since + wait)
                except Exception as error:
                    self._set_aside(job, error)
            if queue.policy.strict:
                break
        return None

    def _reservation_of(self, alike: EquivalenceClass, queue: QuotaQueue, since: float) -> WorkloadReservation:
        head = alike.head
        workload, has_nodes = head.workload, bool(self._cluster.nodes.by_name)
        key = queue, self._cluster.ledger.tree_edits, workload.pod_sets, workload.templates, has_nodes
        known = self.of.get(head.job)
        if known and known.cache_key == key:
            known.member, known.alike = head, alike
            return known
        options = self._workload_planner.options(head.job, workload, queue)
        return WorkloadReservation(head.job, since, cache_key=key, member=head, alike=alike, options=options)

    def _cluster_key(self) -> object:
        """Changes when a Workload that had nothing to wait for may have something, and every few minutes anyway."""
        ledger = self._cluster.ledger
        return self._planner.outlook_key(), ledger.tree_edits, ledger.services_clock, self._clock.now // GUESSES_LAST

    def _in_order(self, reservations: Iterable[WorkloadReservation]) -> Iterator[WorkloadReservation]:
        """Within a tree by the policy's order, and between trees by priority and age."""
        by_tree: dict[QuotaQueue, dict[Job, WorkloadReservation]] = {}
        for each in reservations:
            if each.options:
                chosen = each.plan.option if isinstance(each.plan, WorkloadPlan) else each.options[0]
                each.in_line = place_in_line(chosen.proposal)
                by_tree.setdefault(each.options[0].proposal.queue.root, {})[each.job] = each
            else:
                self._give_up(each)
        orders = []
        for tree in by_tree.values():
            proposals = [each.in_line for each in tree.values() if each.in_line]
            order = self._hooks.ask.order_proposals(proposals, self._rules) if len(proposals) > 1 else None
            orders.append([tree[proposal.job] for proposal in order or proposals])
        return heapq.merge(*orders, key=lambda each: each.member.position)

    def _plan_all(self) -> int:
        """Returns how many turned out to have nothing to wait for."""
        now, planned, given_up = self._clock.now, list[GangReservation](), 0
        rows, endings = set[int](), set[Job]()
        """What the reservations so far have newly taken, and newly count on."""
        planner = self._workload_planner
        planner.ends.update(now)
        if has_nodes := any(option.tasks for each in self.of.values() for option in each.options):
            self._planner.timeline.update(now)
        for each in self.of.values():
            old = each.plan
            overlaps = not (rows.isdisjoint(old.withheld) and endings.isdisjoint(_endings(old)))
            if each.is_stale or overlaps or len(each.options) > 1 or not planner.still_stands(old, planned):
                if has_nodes:  # The pods of Workloads that were just admitted must not look like free room.
                    self._stand_ins.arrange()
                    self._planner.timeline.update(now)
                try:
                    given_up += not self._plan(each, planned, now)
                except Exception as error:
                    self._set_aside(each.job, error)
                    each.set_plan(Plan(), each.cache_key)
                rows.update(each.plan.withheld.keys() - old.withheld.keys())
                endings.update(_endings(each.plan) ^ _endings(old))
            planned.append(each)
        self._needs_check = False
        return given_up

    def _plan(self, reservation: WorkloadReservation, ahead: list[GangReservation], now: float) -> bool:
        """Returns False if waiting cannot help the Workload."""
        job, options, lapses = reservation.job, reservation.options, self._planner.lapses
        if reservation.nodes_key != (nodes_key := self._planner.nodes_key()):
            reservation.nodes_key, reservation.plan.room = nodes_key, None
        plan = self._workload_planner.plan(job, options, reservation.plan, ahead)
        lapses.note_plan(job, plan or Plan(), now)
        is_hopeless = plan is None and not (ahead and self._workload_planner.plan(job, options, Plan(), ()))
        if is_hopeless:
            self._give_up(reservation)
        elif plan and lapses.lapses_at(job) <= now:
            lapses.lapse(job, plan, now)
            plan, self._may_have_changed = None, True
        reservation.set_plan(plan or Plan(), reservation.cache_key)
        self._planner.backfilled.recall(reservation, now)
        return not is_hopeless

    def _set_aside(self, job: Job, error: Exception) -> None:
        """Give a Workload no reservation for a while, after an exception in planning for it."""
        self._planner.lapses.pause(job, self._cluster.failures.report("reservations", job.key, error, job))
        self._may_have_changed = True

    def _give_up(self, reservation: WorkloadReservation) -> None:
        self._given_up.add(reservation.alike)
        self._given_up_for, self._may_have_changed = self._cluster_key(), True


def _endings(plan: Plan) -> Set[Job]:
    return plan.ending.keys() if isinstance(plan, WorkloadPlan) else frozenset()


def _released_rows(old: Plan, new: Plan) -> Iterator[int]:
    """The nodes of the old plan onto which the new one lets longer jobs, or of which it leaves more."""
    for row, amounts in old.withheld.items() if new is not old else ():
        kept = new.withheld.get(row, EMPTY)
        if new.start > old.start or any(kept.get(name, 0) < amount for name, amount in amounts.items()):
            yield row


def _differ(old: Plan, new: Plan) -> bool:
    if isinstance(old, WorkloadPlan) and isinstance(new, WorkloadPlan):
        return old is not new and old.effect() != new.effect()
    return isinstance(old, WorkloadPlan) or isinstance(new, WorkloadPlan)
