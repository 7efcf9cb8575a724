"""Kueue's part of the model, and the one place where its totals change.

As with tasks, a change is always: take the Workload out of the books, alter it, put it back.
"""

import itertools
from bisect import bisect_left, insort
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from pumice.model.job import Job
from pumice.model.quota import Decay, LocalQueue, QuotaQueue
from pumice.model.records import Record
from pumice.model.resources import add
from pumice.model.timers import Timers
from pumice.model.workload import Era, Ouster, Reservation, Workload

_Value = TypeVar("_Value")


class Ledger:
    def __init__(self) -> None:
        self.jobs: dict[str, Job] = {}
        """By the key of the Workload."""
        self.queues: dict[str, QuotaQueue] = {}
        """ClusterQueues by name, with placeholders for those that are only named."""
        self.cohorts: dict[str, QuotaQueue] = {}
        self.local_queues: dict[str, LocalQueue] = {}
        self.serials = itertools.count()
        self.decay: Decay | None = None
        self.now = 0.0
        self.in_charge = False
        """A session has run. Before that, what the API server shows is taken as it is."""

        self.stirred: dict[QuotaQueue, None] = {}
        """The queues that admission has to look at."""
        self.freed: dict[QuotaQueue, None] = {}
        """The queues in whose trees parked Workloads deserve another try."""
        self.edited: dict[QuotaQueue, None] = {}
        """The queues in whose trees usage may no longer be covered, or a claim no longer fit."""
        self.adopted: dict[QuotaQueue, None] = {}
        """The queues in which reservations that someone else made have just been found."""
        self.news: dict[QuotaQueue | LocalQueue, None] = {}
        """The queues whose status may have changed. Its reader clears it."""
        self.records: list[Record] = []
        """What happened outside sessions, for the next one to report."""
        self.leavers: dict[Job, Workload] = {}
        self.vanishing: dict[Job, Workload] = {}
        """The leavers that have nothing to stop."""
        self.deadlines: Timers[Job] = Timers()
        """When to look at a Workload again: its pause ends, or its eviction may be overdue."""
        self.unready: dict[Job, None] = {}
        """The Workloads that hold quota and whose pods are not ready."""
        self.unseated: dict[Job, None] = {}
        """The Workloads with quota or a claim in queues that check nodes, until their pods are on nodes."""

    def queue(self, name: str) -> QuotaQueue:
        if name not in self.queues:
            self.queues[name] = QuotaQueue(name, "ClusterQueue")
        return self.queues[name]

    def cohort(self, name: str) -> QuotaQueue:
        if name not in self.cohorts:
            self.cohorts[name] = QuotaQueue(name, "Cohort")
        return self.cohorts[name]

    def local_queue(self, key: str) -> LocalQueue:
        if key not in self.local_queues:
            self.local_queues[key] = LocalQueue(key)
        return self.local_queues[key]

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
                    node.path = (node, *(node.parent.path if node.parent else ()))
                for node in reversed(nodes):
                    node.pool()

    @contextmanager
    def editing(self, job: Job, workload: Workload) -> Iterator[None]:
        self.count(job, workload, -1)
        try:
            yield
        finally:
            self.count(job, workload, 1)

    def drop_claim(self, job: Job, workload: Workload) -> list[Job]:
        """Give up a claim. Returns the victims that are spared because nothing had been written for them."""
        if claim := workload.claim:
            self.freed[claim.queue] = None
            with self.editing(job, workload):
                workload.claim = None
        victims = workload.victims if claim and not claim.recorded else {}
        spared = {victim: its for victim, its in victims.items() if its.ouster and not its.ouster.recorded}
        for victim, its in spared.items():
            with self.editing(victim, its):
                its.ouster = None
            victim.admitted, victim.problem = its.passed_checks, None
            if its.reservation:
                its.reservation.queue.root.era.retract(its)
                self.edited[its.reservation.queue] = None
        return list(spared)

    def oust(self, job: Job, workload: Workload, ouster: Ouster) -> None:
        with self.editing(job, workload):
            workload.ouster = ouster
        job.admitted = False
        self.deadlines.set(job, ouster.since)

    def input_changed(self, queue: QuotaQueue, *, frees: bool) -> None:
        """Something happened in a tree that was no consequence of its own preemptions."""
        queue.root.era = Era()
        if frees:
            self.freed[queue] = None

    def count(self, job: Job, workload: Workload, sign: int) -> None:
        queue = job.queue
        if not workload.live or not isinstance(queue, QuotaQueue):
            return
        local = self.local_queue(workload.local_queue)
        self.stirred[queue] = self.news[queue] = self.news[local] = None
        if reservation := workload.reservation:
            self._count_reservation(job, workload, reservation, local, sign)
            return
        queue.tally.pending += sign
        local.tally.pending += sign
        if workload.claim:
            self._plan(job, workload.claim, sign)
            _keep(queue.claimants, job, workload, sign)
        elif workload.obstacle is None and not workload.paused_until:
            (queue.line.add if sign > 0 else queue.line.remove)(job, workload)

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
        if not workload.pods_ready:
            _keep(self.unready, job, None, sign)
        if workload.leaving:
            _keep(self.leavers, job, workload, sign)
            if sign < 0 or not workload.owner_kind:
                _keep(self.vanishing, job, workload, sign)
            if workload.ouster and workload.ouster.claimant and (claimant := workload.ouster.claimant.workload):
                _keep(claimant.victims, job, workload, sign)
            return
        self._plan(job, held, sign)
        if workload.ouster:
            _keep(queue.overdue, job, workload, sign)
        else:
            rank = job.priority, -held.since, -held.serial
            if sign > 0:
                insort(queue.holders, (rank, job, workload))
            else:
                del queue.holders[bisect_left(queue.holders, (rank,))]

    def _plan(self, job: Job, held: Reservation, sign: int) -> None:
        held.queue.charge(held.usage, sign)
        for node in held.queue.path:
            add(node.allocated, held.usage, sign)
        if sign < 0 or held.queue.checks_nodes:
            _keep(self.unseated, job, None, sign)


def _keep(members: dict[Job, _Value], job: Job, value: _Value, sign: int) -> None:
    if sign > 0:
        members[job] = value
    else:
        members.pop(job, None)
