"""The nodes as they will be once admitted pods have arrived and evicted ones have gone."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from pumice.hooks.workload_answers import Proposal
from pumice.manifests.kueue.names import POD_SET, SLICE_NAME, WORKLOAD_NAME
from pumice.manifests.kueue.pods import flavored, stand_in
from pumice.manifests.kueue.topology import MOST_PODS
from pumice.model.arrays import slots_in
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.node import BoolArray, IntArray, Node
from pumice.model.reasons import Reason
from pumice.model.resources import EMPTY, PODS
from pumice.model.stand_in import stand_in_job
from pumice.model.task import LEAVING, PENDING, Task
from pumice.model.transaction import Transaction
from pumice.model.workload import Reservation, Workload
from pumice.placement.placer import Placer
from pumice.reservations.reservation import GangReservation
from pumice.reservations.soonest_room import ByRow
from pumice.session.clock import Clock
from pumice.session.reservations import Reservations

_TOO_MANY_PODS = Reason(f"nodes are checked for at most {MOST_PODS:,} pods of one Workload", "NoRoom")
_REUSE_REFUSALS_FOR = 1800.0
"""Seconds for which the numbers in a refusal may be out of date."""


class Arrival(NamedTuple):
    """A Workload whose pods are expected, with the quota that says on which flavors."""

    job: Job
    workload: Workload
    quota: Reservation


def _arrival_of(proposal: Proposal) -> Arrival:
    return Arrival(proposal.job, proposal.workload, Reservation(proposal.queue, proposal.allotments, 0, 0))


class StandIns:
    """Places stand-ins, made from their templates, for the pods of Workloads that do not exist yet.

    They stay on their nodes from one question to the next, so that a burst of admissions does not place every earlier
    Workload again for each new one. Leaving the `with` block restores the model.
    """

    def __init__(self, cluster: Cluster, placer: Placer, reservations: Reservations, clock: Clock) -> None:
        self._clock = clock
        self._cluster = cluster
        self._reservations = reservations
        self._placer = placer
        self._transaction = Transaction(cluster)
        self._gone: list[Job] | None = None
        """The Workloads whose pods are taken off their nodes; None while nothing is arranged."""
        self._arrived: list[Arrival] = []
        self._refusals: dict[object, Reason] = {}
        """Why no nodes had room for such pods, as a trial found in this `_period`."""
        self._period: object = None
        self._foreign: dict[str, list[Task]] | None = None
        """The pods of other schedulers, by the key of the Workload that they name."""
        self._guessed: dict[Job, set[tuple[int, ...]]] = {}
        """For the Workloads whose pods are still expected, each list of rows that their stand-ins have had."""

    def __enter__(self) -> None:
        self._foreign = None

    def __exit__(self, *_: object) -> None:
        self.clear()

    def are_needed_for(self, proposal: Proposal) -> bool:
        """Whether admission checks the nodes: where a ClusterQueue opts in and, as in Kueue, for topology flavors.

        Those are not checked if an autoscaler is to add the nodes first.
        """
        queue = proposal.queue
        if not queue.checks_nodes or queue.policy.fits_nodes:
            return queue.checks_nodes
        flavors = (queue.flavors[name] for allotment in proposal.allotments for name in allotment.flavors.values())
        if not any(flavor.topology for flavor in flavors) or queue.provisions(proposal.allotments):
            return False
        return bool(self._cluster.nodes.by_name) or any(
            each.topology and not each.ours for each in proposal.workload.pod_sets
        )

    def all_pods(self, arrival: Arrival) -> list[Task]:
        """Stand-ins for all the pods of a Workload that has none."""
        bare = Reservation(arrival.quota.queue, arrival.quota.allotments, 0, 0)
        return list(self._missing_pods(arrival._replace(quota=bare)))

    def nodes_for(
        self, arrival: Arrival, tasks: list[Task], beside: Iterable[GangReservation], within: BoolArray | None = None
    ) -> list[Node] | None:
        """The node that each of these stand-ins would get, `beside` this reserved room; None if they do not fit."""
        if len(tasks) > MOST_PODS:
            return None
        self._arrange(list(self._cluster.ledger.leaving), arrival.job)
        mark = self._transaction.mark()
        try:
            for each in beside:
                each.hold_nodes(self._transaction, whole=False)
            return None if self._place(arrival, tasks, within) else [task.node for task in tasks if task.node]
        finally:
            self._transaction.rollback(mark)

    def gang_for(self, proposal: Proposal) -> list[Task]:
        """Stand-ins for a proposal's pods, as the tasks of one job. They are not in the model."""
        tasks = list(self._missing_pods(arrival := _arrival_of(proposal)))
        stand_in_job(*arrival, tasks)
        return tasks

    def arrange(self) -> None:
        """Put the pods that are expected on their nodes, and take those off that are going."""
        self._arrange(list(self._cluster.ledger.leaving), None)

    def objection(
        self, proposal: Proposal, without: Collection[Job], beside: Collection[GangReservation] = ()
    ) -> Reason | None:
        """Why the proposal's pods would not fit too, `beside` this reserved room, even once `without` have gone."""
        self._arrange(list(dict.fromkeys((*without, *self._cluster.ledger.leaving))), proposal.job)
        if beside and not without and self._lacks_room_by_sums(proposal, [each.plan.withheld for each in beside]):
            return self._no_room(proposal, beside)
        return self._try(proposal, without, beside)

    def plain_lack(self, proposal: Proposal) -> Reason | None:
        """Why its pods would not fit even if nothing were reserved, as far as sums can tell."""
        self._arrange(list(self._cluster.ledger.leaving), proposal.job)
        return self._no_room(proposal, ()) if self._lacks_room_by_sums(proposal, []) else None

    def _no_room(self, proposal: Proposal, beside: Iterable[GangReservation]) -> Reason | None:
        """The words for a lack that sums have shown. A trial for each would be most of a full cluster's work."""
        if (period := (self._clock.now // _REUSE_REFUSALS_FOR, self._cluster.nodes.spec_clock)) != self._period:
            self._period, self._refusals = period, {}
        key = proposal.workload.pod_sets, proposal.allotments
        reason = self._refusals.get(key) or self._try(proposal, (), beside)
        if reason and reason.code == "NoRoom" and not reason.plugin:
            self._refusals[key] = reason
        return reason

    def _try(self, proposal: Proposal, without: Collection[Job], beside: Iterable[GangReservation]) -> Reason | None:
        if sum(each.count for each in proposal.allotments) > MOST_PODS:
            return _TOO_MANY_PODS
        mark = self._transaction.mark()
        try:
            for each in beside:
                each.hold_nodes(self._transaction, whole=bool(without))
            return self._place(arrival := _arrival_of(proposal), list(self._missing_pods(arrival)))
        finally:
            self._transaction.rollback(mark)
            if without:
                self.clear()  # The search that asked is about to give their pods back.

    def surely_lacks_room(
        self, proposal: Proposal, without: Collection[Job], beside: Iterable[GangReservation]
    ) -> bool:
        """A quick test for a search for victims, which asks after each one. It leaves out expected pods."""
        self.clear()
        going = (task for job in {*without, *self._cluster.ledger.leaving} for task in self.pods_of(job))
        reserved = [each.plan.room.needs for each in beside if each.plan.room]
        return self._lacks_room_by_sums(proposal, reserved, [task for task in going if task.state.stays])

    def _lacks_room_by_sums(self, proposal: Proposal, reserved: list[ByRow], going: Collection[Task] = ()) -> bool:
        table = self._cluster.nodes

        def free(resource: str) -> IntArray:
            left = table.free[resource].copy() if reserved or going else table.free[resource]
            for each in reserved:
                for row, amounts in each.items():
                    left[row] -= amounts.get(resource, 0)
            for task in going:
                if task.node:
                    left[task.node.row] += task.request.get(resource, resource == PODS)
            return left

        requests = proposal.workload.requests
        return any(
            slots_in(free, {name: n for name, n in requests.get(each.name, EMPTY).items() if n}).sum() < each.count
            for each in proposal.allotments
        )

    def take_wrong_guesses(self) -> bool:
        """Whether pods have arrived on other nodes than their stand-ins had. Room that seemed taken may be free."""
        were_wrong, self._foreign = False, None
        for job, guesses in list(self._guessed.items()):
            pods = job.tasks.values() or self.pods_of(job)
            rows = tuple(sorted(task.node.row for task in pods if task.node and task.state.stays))
            if len(rows) >= max(map(len, guesses)) or job not in self._cluster.ledger.unplaced:
                were_wrong |= self._guessed.pop(job) != {rows}
        return were_wrong

    def clear(self) -> None:
        if self._gone is not None:
            self._transaction.rollback()
            self._gone, self._arrived = None, []

    def _arrange(self, gone: list[Job], asker: Job | None) -> None:
        unplaced = self._cluster.ledger.unplaced
        expected = [
            Arrival(job, job.workload, quota)
            for job in unplaced
            if job.workload and (quota := job.workload.reservation or job.workload.claim)
            if job is not asker and job not in gone
        ]
        if gone != self._gone or expected[: len(self._arrived)] != self._arrived:
            self.clear()
            self._gone = gone
            for task in (task for job in gone for task in self.pods_of(job) if task.state.stays):
                self._transaction.move(task, *((LEAVING, task.node) if task.state.present else (PENDING, None)))
        for arrival in expected[len(self._arrived) :]:
            mark = self._transaction.mark()
            try:
                tasks = list(self._missing_pods(arrival))
                if self._place(arrival, tasks) is None and tasks:
                    rows = tuple(sorted(task.node.row for task in tasks if task.node))
                    self._guessed.setdefault(arrival.job, set()).add(rows)
            except Exception as error:  # It is not the asker's fault.
                self._transaction.rollback(mark)
                self._cluster.failures.report("admission", arrival.job.key, error, arrival.job)
            if arrival.job in unplaced:
                self._arrived.append(arrival)

    def _place(self, arrival: Arrival, tasks: list[Task], within: BoolArray | None = None) -> Reason | None:
        if not tasks:
            self._cluster.ledger.note_placed(arrival.job)
            return None
        job = stand_in_job(*arrival, tasks)
        for task in tasks:
            self._transaction.add_stand_in(task)
        with self._placer.avoiding(self._reservations.rows_outlasted_by(arrival.job)):
            return self._placer.place(self._transaction, job, tasks, within)

    def _missing_pods(self, arrival: Arrival) -> Iterator[Task]:
        job, workload, quota = arrival
        placed = [task for task in self.pods_of(job) if task.state.stays] if quota is workload.reservation else []
        for allotment in quota.allotments:
            if (name := allotment.name) not in workload.templates:
                continue  # It was admitted before its spec became unreadable.
            if name in quota.topology:
                continue  # Its places are held, or its nodes are still to come.
            there = sum((task.role if task.job else task.labels.get(POD_SET, name)) == name for task in placed)
            # More pods than the nodes have places for cannot fit, however many more there are.
            most = min(self._cluster.nodes.total.get("pods", 0), MOST_PODS) + 1
            for index in range(there, min(allotment.count, most)):
                task = stand_in(job, name, workload.templates[name], index, self._cluster.devices)
                task.join_pod_set(name, flavored(task.node_rules, quota, name))
                yield task

    def pods_of(self, job: Job) -> list[Task]:
        """A Workload's pods, whichever scheduler they name, and the tasks that hold places for those still to come."""
        held = self._cluster.ledger.assignment_holds.get(job, ())
        if job.workload and all(pod_set.ours for pod_set in job.workload.pod_sets):
            return [*job.tasks.values(), *held]
        if self._foreign is None:
            self._foreign = {}
            for task in self._cluster.tasks.values():
                if task.job is None and (
                    name := task.annotations.get(SLICE_NAME) or task.annotations.get(WORKLOAD_NAME)
                ):
                    self._foreign.setdefault(f"{task.namespace}/{name}", []).append(task)
        if job.workload and any(pod_set.kept for pod_set in job.workload.pod_sets):
            return []  # They are still the old slice's.
        key = f"{job.namespace}/{job.annotations.get(SLICE_NAME, job.name)}"
        foreign = (task for task in self._foreign.get(key, ()) if task.uid not in job.lost)
        return list(dict.fromkeys((*job.tasks.values(), *foreign, *held)))
