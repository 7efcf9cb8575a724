"""The part of `enqueue` that admits Kueue's Workloads, and that makes usage converge on quota.

It looks only at the trees in which something has changed. Its decisions enter the ledger at once, and the Workload
controller writes them.
"""

from typing import TYPE_CHECKING

from pumice.admission.capability import CapabilityConvergence
from pumice.admission.context import Desk
from pumice.admission.convergence import Convergence
from pumice.admission.rounds import Rounds
from pumice.manifests.kueue.config import AdmissionArgs
from pumice.model.quota import QuotaQueue

if TYPE_CHECKING:
    from pumice.session.session import Session

__all__ = ["Admission", "AdmissionArgs"]

_ALARM = "admission", 0.0


class Admission:
    def __init__(self, args: AdmissionArgs) -> None:
        self._args = args
        self._capability = CapabilityConvergence(args.convergence_grace_period)
        self._desk: Desk | None = None

    def run(self, session: "Session") -> None:
        self._capability.run(session)
        ledger = session._cluster.ledger
        if not ledger.has_taken_over:
            ledger.has_taken_over = True
            ledger.adopted = {queue: None for queue in ledger.adopted if not queue.known_covered}
        if not (ledger.queues or ledger.jobs or ledger.dirty):
            return
        desk = self._desk = self._desk or Desk(session, self._args)
        ledger.now = session.now
        session._records.extend(ledger.records)
        ledger.records.clear()
        self._collect(desk)
        while ledger.edited or ledger.freed or ledger.dirty:
            for root in dict.fromkeys(queue.root for queue in (*ledger.edited, *ledger.freed, *ledger.dirty)):
                self._attend(desk, root)
        session._alarms.cancel(_ALARM)
        if times := [time for time in (ledger.deadlines.next_time(), desk.retries.next_time()) if time is not None]:
            session._alarms.set(_ALARM, max(min(times), session.now + 0.001))

    def _collect(self, desk: Desk) -> None:
        """Mark the trees that time, or a change outside the ledger, gives something to do."""
        ledger, now = desk.ledger, desk.session.now
        due = desk.retries.pop_due(now)
        for topic in [topic for topic in desk.watchful if topic in desk.cluster.cycle_topics]:
            due += desk.watchful.pop(topic)
        if desk.blocked and not ledger.unready:
            ledger.dirty |= desk.blocked
            desk.blocked.clear()
        for queue in due:
            ledger.freed[queue] = ledger.edited[queue] = None
        for job in ledger.deadlines.pop_due(now):
            workload = job.workload
            if workload is None or not isinstance(job.queue, QuotaQueue):
                continue
            if (eviction := workload.eviction) and not eviction.overdue:
                if now < (deadline := eviction.since + self._args.eviction_timeout):
                    ledger.deadlines.set(job, deadline)
                    continue
                with ledger.editing(job, workload):
                    eviction.overdue = True
                ledger.edited[job.queue] = None
            elif workload.paused_until > now:
                ledger.deadlines.set(job, workload.paused_until)
            elif workload.paused_until:
                with ledger.editing(job, workload):
                    workload.paused_until = 0.0

    def _attend(self, desk: Desk, root: QuotaQueue) -> None:
        ledger, nodes = desk.ledger, list(root.walk())
        if (edited := _take(ledger.edited, nodes)) or any(node.excess for node in nodes):
            Convergence(desk, root).run()
        with desk.seating:
            Rounds(desk, nodes).run(wake=_take(ledger.freed, nodes), edited=edited)
        _take(ledger.dirty, nodes)
        for node in nodes if desk.rules.strategies else ():
            share = desk.hooks.first("fair_share", node) or 0.0
            if share != node.share:
                node.share, ledger.status_changed[node] = share, None


def _take(marks: dict[QuotaQueue, None], nodes: list[QuotaQueue]) -> bool:
    """Whether any of the nodes had the mark."""
    before = len(marks)
    for node in nodes if marks else ():
        marks.pop(node, None)
    return len(marks) < before
