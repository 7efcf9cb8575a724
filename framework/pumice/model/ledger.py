"""Kueue's part of the model, and the one place where its totals change.

As with tasks, a change is always: take the Workload out of the totals, alter it, put it back.
"""

import itertools
from bisect import bisect_left, insort
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from msgspec import Struct

from pumice.model.excess import Excess
from pumice.model.job import Job
from pumice.model.local_queue import Decay, LocalQueue
from pumice.model.preemption_history import PreemptionHistory
from pumice.model.quota import Holder, QuotaQueue
from pumice.model.records import NODE_FAILURES, Record
from pumice.model.resources import add
from pumice.model.task import Task
from pumice.model.timers import Timers
from pumice.model.topology_assignment import TopologyAssignment
from pumice.model.workload import Allotment, Reservation, Workload, WorkloadEviction

_Value = TypeVar("_Value")


class Ledger:
    """Kueue's part of the model: Workloads, ClusterQueues, Cohorts and LocalQueues, with the quota that is in use.

    It also marks the queues in which something has changed, so that admission looks only at their trees.
    """

    def __init__(self) -> None:
        self.jobs: dict[str, Job] = {}
        """The job of each Workload, by the Workload's key."""
        self.queues: dict[str, QuotaQueue] = {}
        """ClusterQueues by name, with placeholders for those that are only named."""
        self.cohorts: dict[str, QuotaQueue] = {}
        self.local_queues: dict[str, LocalQueue] = {}
        self.no_queue = QuotaQueue("", "ClusterQueue")
        """Stands in as the queue of the jobs whose Workload leads to no ClusterQueue."""
        self.serials = itertools.count()
        """Gives the numbers that order the Workloads and reservations of one instant."""
        self.decay: Decay | None = None
        """The settings of admission fair sharing; None if it is off."""
        self.now = 0.0
        self.has_taken_over = False
        """A cycle has run. Before that, what the API server shows is taken as it is."""

        self.dirty: dict[QuotaQueue, None] = {}
        """The queues that admission has to look at."""
        self.freed: dict[QuotaQueue, None] = {}
        """The queues in whose trees parked Workloads deserve another try."""
        self.edited: dict[QuotaQueue, None] = {}
        """The queues in whose trees usage may no longer be covered, or a claim no longer fit."""
        self.tree_edits = 0
        """Moves whenever a queue, or something that it refers to, is edited."""
        self.services_clock = 0
        """Moves whenever a Workload that never ends by itself may have given quota back."""
        self.adopted: dict[QuotaQueue, None] = {}
        """The queues in which reservations that someone else made have just been found."""
        self.status_changed: dict[QuotaQueue | LocalQueue, None] = {}
        """The queues whose status may have changed; see `take_status_changes`."""
        self.records: list[Record] = []
        """What happened outside cycles, for the next one to report."""
        self.leaving: dict[Job, Workload] = {}
        """The Workloads that are being evicted and still hold quota."""
        self.leaving_at_once: dict[Job, Workload] = {}
        """Those of `leaving` that have no owner to stop, and so give up their quota with the next write."""
        self.let_go: dict[Job, float] = {}
        """When each Workload that was a broken gang let go, until it has quota again."""
        self.deadlines: Timers[Job] = Timers()
        """When to look at a Workload again: its pause ends, or its eviction may be overdue."""
        self.unready: dict[Job, None] = {}
        """The Workloads that hold quota and whose pods are not ready."""
        self.unplaced: dict[Job, None] = {}
        """The Workloads with quota or a claim in queues that check nodes, until their pods are on nodes."""
        self.assigned: dict[str, Job] = {}
        """By key, the Workloads that have or await a `topologyAssignment`, and are not being evicted."""
        self.places_to_review: dict[Job, None] = {}
        """Those of `assigned` that have changed, or whose pods have."""
        self._holds: dict[Job, Sequence[Task]] = {}
        self.assignment_holds: Mapping[Job, Sequence[Task]] = self._holds
        """The reserved tasks that hold the places of assignments until their pods arrive."""

    def queue(self, name: str) -> QuotaQueue:
        """The ClusterQueue of this name, or a placeholder for it."""
        if name not in self.queues:
            self.queues[name] = QuotaQueue(name, "ClusterQueue")
        return self.queues[name]

    def cohort(self, name: str) -> QuotaQueue:
        """The Cohort of this name. A Cohort needs no object."""
        if name not in self.cohorts:
            self.cohorts[name] = QuotaQueue(name, "Cohort")
        return self.cohorts[name]

    def local_queue(self, key: str) -> LocalQueue:
        """The LocalQueue of this key, or a placeholder for it."""
        if key not in self.local_queues:
            self.local_queues[key] = LocalQueue(key)
        return self.local_queues[key]

    def remove_local_queue(self, local: LocalQueue) -> None:
        """The LocalQueue's object is gone. A placeholder stays for as long as Workloads name it."""
        local.exists, local.problem, local.cluster_queue, local.stop = False, "", "", "None"
        if not local.jobs:
            del self.local_queues[local.key]

    def forget_unused_queues(self) -> None:
        """Drop the placeholders for ClusterQueues and Cohorts that nothing names any more."""
        named = {local.cluster_queue for local in self.local_queues.values()}
        for nodes, needed in (self.queues, named), (self.cohorts, set()):
            for name, node in list(nodes.items()):
                if not (node.exists or node.jobs or node.children or name in needed):
                    del nodes[name]

    def set_decay(self, decay: Decay | None) -> None:
        """Turn admission fair sharing on with these settings, or with None off."""
        self.decay = decay

    def note_tree_edit(self, root: QuotaQueue) -> None:
        """Have admission look at a tree afresh after its queues, or what they refer to, were edited."""
        self.tree_edits += 1
        self.input_changed(root, frees=True)
        self.edited[root] = None
        self.status_changed |= dict.fromkeys(root.walk())

    def note_adopted(self, queue: QuotaQueue) -> None:
        """Record that the queue has reservations which someone else made."""
        self.adopted[queue] = None

    def note_status_change(self, queue: QuotaQueue | LocalQueue) -> None:
        self.status_changed[queue] = None

    def take_status_changes(self) -> list[QuotaQueue | LocalQueue]:
        """The queues whose status may have changed since the last call."""
        changed, self.status_changed = self.status_changed, {}
        return list(changed)

    def add_record(self, record: Record) -> None:
        """Keep something that happened outside a cycle, for the next cycle to report."""
        self.records.append(record)

    def take_records(self) -> list[Record]:
        records, self.records = self.records, []
        return records

    def mark_dirty(self, queues: Iterable[QuotaQueue]) -> None:
        """Have admission try the Workloads of these queues that are not parked."""
        self.dirty.update(dict.fromkeys(queues))

    def retry(self, queues: Iterable[QuotaQueue]) -> None:
        """Have admission look at these queues' trees afresh: at their usage, their claims and every Workload."""
        for queue in queues:
            self.freed[queue] = self.edited[queue] = None

    def take_edited(self, queues: Iterable[QuotaQueue]) -> bool:
        """Take these queues out of `edited`. Returns whether any was in it."""
        return _unmark(self.edited, queues)

    def take_freed(self, queues: Iterable[QuotaQueue]) -> bool:
        """Take these queues out of `freed`. Returns whether any was in it."""
        return _unmark(self.freed, queues)

    def mark_clean(self, queues: Iterable[QuotaQueue]) -> None:
        """Admission has nothing left to do for these queues."""
        _unmark(self.dirty, queues)

    def finish_adoption(self, queue: QuotaQueue) -> None:
        """The excess that the queue's adopted reservations cause has been measured."""
        self.adopted.pop(queue, None)

    def note_placed(self, job: Job) -> None:
        """All pods of a Workload are on nodes, so the check of nodes needs no stand-ins for them."""
        self.unplaced.pop(job, None)

    def assign(
        self, job: Job, held: Reservation, assignments: Mapping[str, TopologyAssignment], *, recorded: bool
    ) -> None:
        """Give a reservation the `topologyAssignment`s that were decided or, if `recorded`, read."""
        held.topology, held.topology_recorded = assignments, recorded
        if assignments and job.workload and job.workload.reservation is held and not job.workload.eviction:
            self._count_assignment(job, True)

    def set_assignment_holds(self, job: Job, tasks: Sequence[Task]) -> None:
        if tasks:
            self._holds[job] = tasks
        else:
            self._holds.pop(job, None)

    def has_outdated_places(self, key: str) -> bool:
        """Whether a Workload's object shows places to which no pod may be sent any more."""
        workload = job.workload if (job := self.jobs.get(key)) else None
        if not (workload and (held := workload.reservation) and held.topology):
            return False
        return workload.eviction is not None or not held.topology_recorded

    def set_spare_ranks(self, held: Reservation, ranks: Mapping[str, set[int]]) -> None:
        held.spare_ranks = ranks

    def spare_ranks(self, key: str) -> Mapping[str, set[int]]:
        """By pod set, the ranks of a Workload whose places are not held for it any more."""
        workload = job.workload if (job := self.assigned.get(key)) else None
        return workload.reservation.spare_ranks if workload and workload.reservation else {}

    def note_pods_changed(self, keys: Iterable[str]) -> None:
        """Have the assignments of the Workloads with these keys looked at again."""
        self.places_to_review.update((self.assigned[key], None) for key in keys if key in self.assigned)

    def take_places_to_review(self) -> dict[Job, None]:
        jobs, self.places_to_review = self.places_to_review, {}
        return jobs

    def pass_deadlines(self, eviction_timeout: float) -> None:
        """End the pauses that are over, and stop counting on the quota of evicted Workloads that take too long."""
        for job in self.deadlines.pop_due(self.now):
            workload = job.workload
            if workload is None or not isinstance(job.queue, QuotaQueue):
                continue
            if (eviction := workload.eviction) and not eviction.overdue:
                if self.now < (deadline := eviction.since + eviction_timeout):
                    self.deadlines.set(job, deadline)
                    continue
                with self.editing(job, workload):
                    eviction.overdue = True
                self.edited[job.queue] = None
            elif workload.paused_until > self.now:
                self.deadlines.set(job, workload.paused_until)
            elif workload.paused_until:
                with self.editing(job, workload):
                    workload.paused_until = 0.0

    def relink(self, parents: dict[QuotaQueue, QuotaQueue | None]) -> None:
        """Rebuild the trees and every total in them. `parents` names every node, and has no cycle."""
        for node, parent in parents.items():
            node.parent, node.children = parent, []
        for node in sorted(parents, key=lambda node: node.name):
            if node.parent:
                node.parent.children.append(node)
        for top in parents:
            if not top.parent:
                nodes = list(top.walk())
                for node in nodes:
                    node.path, node.tree = (node, *(node.parent.path if node.parent else ())), nodes
                for node in reversed(nodes):
                    node.pool()

    def editing(self, job: Job, workload: Workload) -> "_Editing":
        """Take a Workload out of the totals while a `with` block changes it."""
        return _Editing(self, job, workload)

    def take_over(self) -> None:
        """Begin to decide. An excess in a queue that Pumice has not run before counts as inherited."""
        if not self.has_taken_over:
            self.has_taken_over = True
            self.adopted = {queue: None for queue in self.adopted if not queue.known_covered}

    def set_time(self, now: float) -> None:
        self.now = now

    def reserve(
        self,
        job: Job,
        workload: Workload,
        queue: QuotaQueue,
        allotments: tuple[Allotment, ...],
        claim: Reservation | None = None,
    ) -> None:
        """Give a waiting Workload quota.

        Among victims it ranks as of its `claim`. Otherwise those that borrowed while it waited would make it the first
        to go, and its own victims would have gone in vain.
        """
        reservation = Reservation(queue, allotments, self.now, next(self.serials))
        if claim:
            reservation.decided = claim.decided
        self.count(job, workload, -1)
        workload.reservation, workload.claim = reservation, None
        workload.first_in_line = workload.pods_ready = workload.replaceable = False
        self.count(job, workload, 1)
        job.verdict.reason = None
        if self.decay and queue.policy.by_usage:
            self.decay.surcharge(self.local_queue(workload.local_queue), reservation.usage)

    def stored_reservation(
        self, workload: Workload, queue: QuotaQueue, allotments: tuple[Allotment, ...], since: float
    ) -> Reservation:
        """The reservation for an admission that the API server shows: the Workload's own if they agree, or a new one.

        It does not count until it is part of the Workload's state; see `workload_jobs.update`.
        """
        held = workload.reservation
        if held is None or held.queue is not queue:
            held = Reservation(queue, allotments, since, next(self.serials))
            self.adopted[queue] = self.edited[queue] = None
        elif held.allotments != allotments:
            old, held = held, Reservation(queue, allotments, held.since, held.serial)
            held.decided = old.decided
            self.edited[queue] = None
        held.recorded, workload.setbacks = True, 0
        return held

    def claim(self, job: Job, workload: Workload, queue: QuotaQueue, allotments: tuple[Allotment, ...]) -> None:
        """Hold quota for a waiting Workload until those that are leaving have given it up."""
        with self.editing(job, workload):
            workload.claim = Reservation(queue, allotments, self.now, next(self.serials))

    def restore_claim(self, job: Job, workload: Workload, queue: QuotaQueue, allotments: tuple[Allotment, ...]) -> None:
        """Take up a claim that an earlier process stored. Admission then checks that it still fits."""
        self.claim(job, workload, queue, allotments)
        self.edited[queue] = None

    def pause(self, job: Job, workload: Workload, until: float) -> None:
        """Take a waiting Workload out of its queue's line for a while."""
        with self.editing(job, workload):
            workload.paused_until = until
        self.deadlines.set(job, until)

    def set_first_in_line(self, job: Job, workload: Workload, first: bool) -> None:
        with self.editing(job, workload):
            workload.first_in_line = first

    def set_share(self, queue: QuotaQueue, share: float) -> None:
        if share != queue.share:
            queue.share, self.status_changed[queue] = share, None

    def set_excess(self, queue: QuotaQueue, excess: dict[str, Excess]) -> None:
        if queue.excess or excess:
            self.status_changed |= dict.fromkeys(queue.walk())
        queue.excess = excess

    def drop_claim(self, job: Job, workload: Workload) -> list[Job]:
        """Give up a claim. Returns the victims that are spared because nothing had been written for them."""
        if claim := workload.claim:
            self.freed[claim.queue] = None
            with self.editing(job, workload):
                workload.claim = None
        victims = {} if claim and claim.recorded else workload.victims
        spared = {victim: its for victim, its in victims.items() if its.eviction and not its.eviction.recorded}
        for victim, its in spared.items():
            with self.editing(victim, its):
                its.eviction = None
            victim.admitted, victim.problem = its.passed_checks, None
            if its.reservation:
                its.reservation.queue.root.history.retract(its)
                self.edited[its.reservation.queue] = None
        return list(spared)

    def evict(self, job: Job, workload: Workload, eviction: WorkloadEviction) -> None:
        """Begin to evict a Workload. Its quota is free for planning at once, and for admission once it has stopped."""
        with self.editing(job, workload):
            workload.eviction = eviction
        job.admitted = False
        self.deadlines.set(job, eviction.since)
        self.note_let_go(job, eviction.since if eviction.reason == NODE_FAILURES else None)

    def note_let_go(self, job: Job, time: float | None) -> None:
        """Record when a Workload let go; None if it did not, or has had quota since."""
        if time is not None:
            self.let_go[job] = time
        elif self.let_go.pop(job, None) is not None and isinstance(job.queue, QuotaQueue):
            self.freed[job.queue] = None  # Others may have been refused only because nodes were checked.

    def input_changed(self, queue: QuotaQueue, *, frees: bool) -> None:
        """Reset the tree's loop guard, because something happened that was no consequence of its own preemptions.

        If the change `frees` quota, the parked Workloads get another try.
        """
        queue.root.history = PreemptionHistory()
        if frees:
            self.freed[queue] = None

    def count(self, job: Job, workload: Workload, sign: int) -> None:
        """Add a Workload in its present state to every total, or with -1 take it out."""
        queue = job.queue
        if not workload.live or not isinstance(queue, QuotaQueue):
            return
        local = self.local_queue(workload.local_queue)
        self.dirty[queue] = self.status_changed[queue] = self.status_changed[local] = None
        if reservation := workload.reservation:
            self._count_reservation(job, workload, reservation, local, sign)
            return
        if workload.counts_as_pending:
            queue.tally.pending += sign
            local.tally.pending += sign
        if workload.claim:
            self._count_planned(job, workload.claim, sign)
            _add_or_remove(queue.claimants, job, workload, sign)
        elif workload.obstacle is None and not workload.paused_until:
            (queue.pending.add if sign > 0 else queue.pending.remove)(job, workload)

    def _count_reservation(self, job: Job, workload: Workload, held: Reservation, local: LocalQueue, sign: int) -> None:
        queue = held.queue
        if self.decay:
            self.decay.advance(local, self.now)
        queue.charge(held.usage, sign, "present")
        for tally in (queue.tally, local.tally):
            tally.reserving += sign
            add(tally.reserved, held.usage, sign)
            if workload.passed_checks:
                tally.admitted += sign
                add(tally.used, held.usage, sign)
        if held.topology:
            self._count_assignment(job, sign > 0 and not workload.eviction)
        if not workload.pods_ready:
            _add_or_remove(self.unready, job, None, sign)
        if workload.leaving:
            _add_or_remove(self.leaving, job, workload, sign)
            if sign < 0 or not workload.owner_kind:
                _add_or_remove(self.leaving_at_once, job, workload, sign)
            if workload.eviction and workload.eviction.claimant and (claimant := workload.eviction.claimant.workload):
                _add_or_remove(claimant.victims, job, workload, sign)
            return
        self._count_planned(job, held, sign)
        if workload.eviction:
            _add_or_remove(queue.overdue, job, workload, sign)
        else:
            rank = job.priority, -held.decided[0], -held.decided[1]
            if sign > 0:
                insort(queue.holders, Holder(rank, job, workload))
            else:
                del queue.holders[bisect_left(queue.holders, (rank,))]

    def _count_assignment(self, job: Job, holds: bool) -> None:
        if holds:
            self.assigned[job.key] = job
            self.places_to_review[job] = None
        else:
            self.assigned.pop(job.key, None)
            self.places_to_review.pop(job, None)

    def _count_planned(self, job: Job, held: Reservation, sign: int) -> None:
        held.queue.charge(held.usage, sign)
        for node in held.queue.path:
            add(node.allocated, held.usage, sign)
        if sign < 0 and job.declaration.limits.is_service:
            self.services_clock += 1
        if sign < 0 or held.queue.checks_nodes:
            _add_or_remove(self.unplaced, job, None, sign)


class _Editing(Struct):
    """See `Ledger.editing`. A class, since `contextmanager` would cost as much as the counting."""

    ledger: Ledger
    job: Job
    workload: Workload

    def __enter__(self) -> None:
        self.ledger.count(self.job, self.workload, -1)

    def __exit__(self, *_: object) -> None:
        self.ledger.count(self.job, self.workload, 1)


def _add_or_remove(members: dict[Job, _Value], job: Job, value: _Value, sign: int) -> None:
    if sign > 0:
        members[job] = value
    else:
        members.pop(job, None)


def _unmark(marks: dict[QuotaQueue, None], queues: Iterable[QuotaQueue]) -> bool:
    """Returns whether any of the queues had the mark."""
    before = len(marks)
    for queue in queues if marks else ():
        marks.pop(queue, None)
    return len(marks) < before
