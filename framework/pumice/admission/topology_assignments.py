"""Gives places to the pods of a topology flavor that another scheduler binds, and looks after those places.

Pumice chooses a domain for its own pods when it binds them. For all others it does as Kueue does: the places that
admission's trial finds become the Workload's `topologyAssignment`, and each pod is sent to one by a node selector.
"""

from collections import Counter
from collections.abc import Callable, Collection

import numpy as np

from pumice.admission.assigned_pod_sets import (
    AssignedPodSet,
    PodSetReader,
    apply_updates,
    count_of,
    kept_count,
    sample_pod,
)
from pumice.admission.assignment_holds import AssignmentHolds
from pumice.admission.assignment_repairs import AssignmentRepairs
from pumice.admission.stand_ins import Arrival, StandIns
from pumice.eviction.evictor import Evictor
from pumice.manifests.kinds import POD, WORKLOAD, Object
from pumice.manifests.kueue.names import ELASTIC
from pumice.manifests.kueue.pod_marks import by_workload
from pumice.manifests.kueue.slices import first_key, replaced_by
from pumice.manifests.kueue.status import checks_in
from pumice.manifests.kueue.topology import read_assignments
from pumice.manifests.meta import key_of, status_of
from pumice.manifests.store import Store
from pumice.model.changes import EVERYTHING, FREED
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.node import Node
from pumice.model.reasons import Reason
from pumice.model.topology_assignment import DELAYED, HOSTNAME, Place, TopologyAssignment, place_of
from pumice.model.workload import TopologyRequest
from pumice.reservations.reservation import GangReservation

NO_PLACES = Reason("no nodes that its pods could be bound to have room for them", "TopologyPlacementFailed")
Assignments = dict[str, TopologyAssignment]


class TopologyAssignments:
    """Makes assignments, and has their room held and their failed nodes replaced."""

    def __init__(self, cluster: Cluster, store: Store, stand_ins: StandIns, evictor: Evictor) -> None:
        self._cluster = cluster
        self._ledger = cluster.ledger
        self._store = store
        self._stand_ins = stand_ins
        self._held = AssignmentHolds(cluster)
        self._reader = PodSetReader(cluster, stand_ins, self._held)
        self._repairs = AssignmentRepairs(cluster, stand_ins, self._held, evictor)
        self._nodes_at = -1

    def for_admission(self, arrival: Arrival, beside: Collection[GangReservation]) -> Assignments | None:
        """The assignments of a Workload that is about to get quota; None if its pods have no places."""
        if not (names := _pod_sets_to_assign(arrival)):
            return {}
        if (kept := self._kept_places(arrival)) is not None:
            # The templates of a running job have the topology gate only where its first slice had an assignment.
            names = [name for name in names if name in kept]
        if arrival.quota.queue.provisions(arrival.quota.allotments):
            return dict.fromkeys(names, DELAYED)
        if not self._cluster.nodes.by_name and not any(each.topology for each in arrival.workload.pod_sets):
            return {}
        return self._find(arrival, names, beside, [])

    def adopt(self, arrival: Arrival, assignments: Assignments) -> None:
        """Give a Workload that has just got quota what `for_admission` found, and hold all of it."""
        self._assign(arrival, assignments)
        for name, assignment in assignments.items():
            added = assignment.places[kept_count(arrival, name) :]
            self._held.hold(
                arrival.job, sample_pod(self._cluster, arrival, name, []), assignment.levels, Counter(added)
            )

    def review(self) -> None:
        """At the start of a cycle, follow the pods, nodes and Workloads that have changed."""
        cluster, ledger = self._cluster, self._ledger
        if not (ledger.assigned or ledger.assignment_holds):
            return
        self._held.release(lambda job: ledger.assigned.get(job.key) is not job)
        jobs = ledger.take_places_to_review()
        if self._nodes_at != cluster.nodes.spec_clock:
            # A Workload whose pods are all on their nodes has no place that could fail.
            jobs |= dict.fromkeys(ledger.assignment_holds if self._nodes_at >= 0 else ledger.assigned.values())
            self._nodes_at = cluster.nodes.spec_clock
        if not cluster.topics.isdisjoint((FREED, EVERYTHING)):
            jobs |= {job: None for job in ledger.assigned.values() if job.workload and not job.workload.passed_checks}
        # All that have places hold them before any looks for new ones.
        searching = dict.fromkeys(job for job in jobs if self._safely(self._keep_places, job))
        crowded = self._held.crowded_out() if jobs else ()
        searching |= dict.fromkeys(job for job in crowded if self._safely(self._keep_places, job))
        for job in sorted(searching, key=lambda job: -job.priority):
            self._safely(self._seek_places, job)

    def _safely(self, step: Callable[[Arrival, Object], bool | None], job: Job) -> bool | None:
        workload, obj = job.workload, self._store.get(WORKLOAD, job.key)
        if not (obj and workload and workload.reservation and self._ledger.assigned.get(job.key) is job):
            return False
        try:
            return step(Arrival(job, workload, workload.reservation), obj)
        except Exception as error:
            self._cluster.failures.report("admission", job.key, error, job)
            return False

    def _keep_places(self, arrival: Arrival, obj: Object) -> bool:
        """Hold the Workload's vacant places. Returns whether it needs new ones."""
        if DELAYED in arrival.quota.topology.values():
            return _is_due(arrival, obj)
        pod_sets = self._read(arrival, obj)
        self._hold_vacant(arrival, obj, pod_sets)
        return any(each.failed for each in pod_sets)

    def _seek_places(self, arrival: Arrival, obj: Object) -> None:
        """Make the assignments that were delayed, or replace their failed places."""
        if DELAYED in arrival.quota.topology.values():
            with self._stand_ins:
                found = self._find(arrival, list(arrival.quota.topology), (), _updates(obj))
            if not found:
                return
            self._assign(arrival, found)
        pod_sets = self._read(arrival, obj)
        if any(each.failed for each in pod_sets) and (repaired := self._repairs.repair(arrival, pod_sets)):
            self._assign(arrival, repaired)
        self._hold_vacant(arrival, obj, pod_sets)

    def _read(self, arrival: Arrival, obj: Object) -> list[AssignedPodSet]:
        pods, updates = list(self._store.index(POD, by_workload)[first_key(obj)].values()), _updates(obj)
        names = (name for name in arrival.quota.topology if count_of(arrival, name))
        return [self._reader.read(arrival, obj, name, pods, updates) for name in names]

    def _hold_vacant(self, arrival: Arrival, obj: Object, pod_sets: list[AssignedPodSet]) -> None:
        job, workload, quota = arrival
        self._ledger.set_spare_ranks(quota, {each.pod.role: each.spare for each in pod_sets if each.spare})
        for each in pod_sets if not workload.eviction else ():
            self._held.hold(job, each.pod, each.levels, Counter(each.places[rank] for rank in each.vacant))
        for name in quota.topology.keys() - {each.pod.role for each in pod_sets} & workload.templates.keys():
            self._held.hold(job, sample_pod(self._cluster, arrival, name, _updates(obj)), (), Counter())

    def _find(
        self, arrival: Arrival, names: list[str], beside: Collection[GangReservation], updates: list[Object]
    ) -> Assignments | None:
        """Try all of a Workload's pods on the nodes, and keep the places of these pod sets."""
        tasks = self._stand_ins.all_pods(arrival)
        for task in tasks:
            apply_updates(updates, task)
        allowed = {name: self._held.allowed(task) for name, task in {task.role: task for task in tasks}.items()}
        within = np.logical_or.reduce(list(allowed.values())) if tasks else None
        if (nodes := self._stand_ins.nodes_for(arrival, tasks, beside, within)) is None:
            return None
        found, kept = {}, self._kept_places(arrival) or {}
        for name in names:
            own = [node for task, node in zip(tasks, nodes, strict=True) if task.role == name]
            if not all(allowed[name][node.row] for node in own):
                return None
            if request := arrival.quota.topology_of(arrival.workload.pod_sets, name):
                added = _assignment(request, own)
                found[name] = TopologyAssignment(added.levels, kept.get(name, ()) + added.places)
        return found

    def _kept_places(self, arrival: Arrival) -> dict[str, tuple[Place, ...]] | None:
        """By pod set, the places that an elastic job's new slice takes over from the old one; None if it is not new."""
        obj = self._store.get(WORKLOAD, arrival.job.key)
        if not (old := replaced_by(self._store, obj) if obj else None):
            return None
        kept, spare = {}, self._ledger.spare_ranks(key_of(old))
        for name, assignment in read_assignments(old).items():
            ranks = sorted(range(len(assignment.places)), key=spare.get(name, set()).__contains__)
            kept[name] = tuple(assignment.places[rank] for rank in sorted(ranks[: kept_count(arrival, name)]))
        return kept

    def _assign(self, arrival: Arrival, assignments: Assignments) -> None:
        self._ledger.assign(arrival.job, arrival.quota, {**arrival.quota.topology, **assignments}, recorded=False)
        self._cluster.touch(arrival.job)


def _is_due(arrival: Arrival, obj: Object) -> bool:
    """Whether the time has come for a delayed assignment."""
    return arrival.quota.recorded and not checks_in(status_of(obj), "Pending", "Retry", "Rejected")


def _updates(obj: Object) -> list[Object]:
    """The `podSetUpdates` of the admission checks that a Workload has passed."""
    return [update for check in checks_in(status_of(obj), "Ready") for update in check.get("podSetUpdates") or ()]


def _pod_sets_to_assign(arrival: Arrival) -> list[str]:
    """Those with a topology flavor that another scheduler binds, and those that are in a group with one.

    A pod set without pods needs none, unless its job is elastic: it may get some later.
    """
    job, workload, quota = arrival
    groups = {each.topology.group for each in workload.pod_sets if each.topology and not each.ours} - {""}
    is_elastic = job.annotations.get(ELASTIC) == "true"
    return [
        each.name
        for each in workload.pod_sets
        if (not each.ours or (each.topology and each.topology.group in groups))
        and quota.topology_of(workload.pod_sets, each.name)
        and (count_of(arrival, each.name) or (is_elastic and each.name in workload.templates))
    ]


def _assignment(request: TopologyRequest, nodes: list[Node]) -> TopologyAssignment:
    """Neighbouring ranks get neighbouring places. As in Kueue, a hostname makes the wider levels needless."""
    paths = [place_of(node, request.levels) for node in nodes]
    # The domain with the last slice, which may be incomplete, comes last.
    depths = [(request.levels.index(each.level) + 1, each.size) for each in request.slices]
    pods_in = Counter(path[:depth] for path in paths for depth, _ in depths)

    def order(path: Place) -> tuple[object, ...]:
        return *((pods_in[path[:depth]] % size > 0, path[:depth]) for depth, size in depths), path

    first = -1 if request.levels[-1] == HOSTNAME else 0
    return TopologyAssignment(request.levels[first:], tuple(path[first:] for path in sorted(paths, key=order)))
