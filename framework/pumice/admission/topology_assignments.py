"""Gives places to the pods of a topology flavor that another scheduler binds, and looks after those places.

Pumice chooses a domain for its own pods when it binds them. For all others it does as Kueue does: the places that
admission's trial finds become the Workload's `topologyAssignment`, and each pod is sent to one by a node selector.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pumice.admission.held_places import HeldPlaces, room_for
from pumice.admission.stand_ins import Arrival, StandIns
from pumice.eviction.evictor import Evictor
from pumice.manifests.kinds import POD, WORKLOAD, Object
from pumice.manifests.kueue.names import ELASTIC
from pumice.manifests.kueue.pod_marks import by_workload
from pumice.manifests.kueue.pods import flavored, narrowed, stand_in
from pumice.manifests.kueue.slices import first_key, replaced_by
from pumice.manifests.kueue.status import checks_in
from pumice.manifests.kueue.topology import PodSetPlaces, read_assignments
from pumice.manifests.meta import key_of, spec_of, status_of, typed
from pumice.manifests.pod_status import has_succeeded, is_live
from pumice.manifests.store import Store
from pumice.model.arrays import Nodes
from pumice.model.cluster import EVERYTHING, FREED, Cluster
from pumice.model.job import Job
from pumice.model.node import BoolArray, Node
from pumice.model.reasons import Reason
from pumice.model.records import LET_GO, NODE_FAILURES
from pumice.model.selectors import Toleration
from pumice.model.task import Task
from pumice.model.topology_assignment import DELAYED, HOSTNAME, Place, TopologyAssignment, place_of
from pumice.model.workload import TopologyRequest
from pumice.reservations.reservation import GangReservation
from pumice.session.statement import Cause

NO_PLACES = Reason("no nodes that its pods could be bound to have room for them", "TopologyPlacementFailed")
Assignments = dict[str, TopologyAssignment]


class _PodSet(NamedTuple):
    """A pod set that has an assignment, as it is at one review."""

    pod: Task
    """A sample of its pods."""
    request: TopologyRequest
    levels: tuple[str, ...]
    places: list[Place]
    """By rank. A repair changes them."""
    vacant: list[int]
    """The ranks whose pods are expected, and are not on their nodes."""
    failed: set[int]
    """Those of `vacant` whose places can take no pod."""
    unwanted: set[int]
    """Those of `failed` that no pod waits for. Theirs may have succeeded, so they are no reason to evict."""
    spare: set[int]
    """The ranks that have no pod, and whose places are not held."""


class TopologyAssignments:
    """Makes assignments, holds their room, replaces their failed nodes, and evicts a Workload for which it cannot."""

    def __init__(self, cluster: Cluster, store: Store, stand_ins: StandIns, evictor: Evictor) -> None:
        self._cluster = cluster
        self._ledger = cluster.ledger
        self._store = store
        self._stand_ins = stand_ins
        self._evictor = evictor
        self._held = HeldPlaces(cluster)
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
            added = assignment.places[_kept_count(arrival, name) :]
            self._held.hold(arrival.job, _sample(self._cluster, arrival, name, []), assignment.levels, Counter(added))

    def review(self) -> None:
        """At the start of a cycle, follow the pods, nodes and Workloads that have changed."""
        cluster, ledger = self._cluster, self._ledger
        if not (ledger.assigned or ledger.held_places):
            return
        self._held.release(lambda job: ledger.assigned.get(job.key) is not job)
        jobs = ledger.take_places_to_review()
        if self._nodes_at != cluster.nodes.spec_clock:
            # A Workload whose pods are all on their nodes has no place that could fail.
            jobs |= dict.fromkeys(ledger.held_places if self._nodes_at >= 0 else ledger.assigned.values())
            self._nodes_at = cluster.nodes.spec_clock
        if not cluster.topics.isdisjoint((FREED, EVERYTHING)):
            jobs |= {job: None for job in ledger.assigned.values() if job.workload and not job.workload.passed_checks}
        # All that have places hold them before any looks for new ones.
        searching = dict.fromkeys(job for job in jobs if self._safely(job, may_search=False))
        crowded = self._held.crowded_out() if jobs else ()
        searching |= dict.fromkeys(job for job in crowded if self._safely(job, may_search=False))
        for job in sorted(searching, key=lambda job: -job.priority):
            self._safely(job, may_search=True)

    def _safely(self, job: Job, *, may_search: bool) -> bool:
        workload, obj = job.workload, self._store.get(WORKLOAD, job.key)
        if not (obj and workload and workload.reservation and self._ledger.assigned.get(job.key) is job):
            return False
        try:
            return self._review(Arrival(job, workload, workload.reservation), obj, may_search=may_search)
        except Exception as error:
            self._cluster.failures.report("admission", job.key, error, job)
            return False

    def _review(self, arrival: Arrival, obj: Object, *, may_search: bool) -> bool:
        """Hold the Workload's vacant places. Returns whether it needs new ones, which it gets if it `may_search`."""
        job, _, quota = arrival
        status = status_of(obj)
        updates = [update for check in checks_in(status, "Ready") for update in check.get("podSetUpdates") or ()]
        if DELAYED in quota.topology.values():
            is_due = quota.recorded and not checks_in(status, "Pending", "Retry", "Rejected")
            if not (is_due and may_search):
                return is_due
            with self._stand_ins:
                found = self._find(arrival, list(quota.topology), (), updates)
            if not found:
                return True
            self._assign(arrival, found)
        pods = list(self._store.index(POD, by_workload)[first_key(obj)].values())
        pod_sets = [self._read(arrival, obj, name, pods, updates) for name in quota.topology if _count(arrival, name)]
        if may_search and any(each.failed for each in pod_sets):
            self._repair(arrival, pod_sets)
        quota.spare_ranks = {each.pod.role: each.spare for each in pod_sets if each.spare}
        for each in pod_sets if not arrival.workload.eviction else ():
            self._held.hold(job, each.pod, each.levels, Counter(each.places[rank] for rank in each.vacant))
        for name in quota.topology.keys() - {each.pod.role for each in pod_sets} & arrival.workload.templates.keys():
            self._held.hold(job, _sample(self._cluster, arrival, name, updates), (), Counter())
        return any(each.failed for each in pod_sets)

    def _read(self, arrival: Arrival, obj: Object, name: str, pods: list[Object], updates: list[Object]) -> _PodSet:
        assignment, pod = arrival.quota.topology[name], _sample(self._cluster, arrival, name, updates)
        places = PodSetPlaces(obj, name, assignment)
        members = places.members(pods)
        # Once a pod of Pumice's own has its place, a hold would only keep it out.
        is_ours = any(each.ours for each in arrival.workload.pod_sets if each.name == name)
        there = [
            each
            for each in filter(is_live, members)
            if spec_of(each).get("nodeName") or (is_ours and self._is_placeable(each, places, pod))
        ]
        vacant, spare = places.vacant_ranks(there), set[int]()
        if len(vacant) > (expected := max(0, _count(arrival, name) - len(there))):
            vacant = self._by_claim(arrival.job, pod, places, members, vacant)
            vacant, spare = vacant[:expected], set(vacant[expected:])
        request = arrival.workload.topology(name) or TopologyRequest(levels=assignment.levels)
        failed, unwanted = self._failed(assignment, vacant, pod), set[int]()
        has_started = failed and any(spec_of(each).get("nodeName") for each in pods)
        if has_started and sum(map(is_live, members)) - len(there) <= len(vacant) - len(failed):
            wanted = places.wanted_ranks(members)
            failed = self._failed(assignment, sorted(vacant, key=lambda rank: rank not in wanted), pod)
            unwanted = failed - wanted
        return _PodSet(pod, request, assignment.levels, list(assignment.places), vacant, failed, unwanted, spare)

    def _by_claim(
        self, job: Job, pod: Task, places: PodSetPlaces, members: list[Object], vacant: list[int]
    ) -> list[int]:
        """Where fewer pods are expected than ranks are vacant: these ranks, those to keep first.

        A place that was given back earlier may be another job's by now.
        """
        assignment, wanted = places.assignment, places.wanted_ranks(members)
        unsent = set(places.vacant_ranks(filter(is_live, members)))
        undone = set(places.vacant_ranks(each for each in members if is_live(each) or has_succeeded(each)))
        room = self._held.room(job, pod, assignment.levels, {assignment.places[rank] for rank in vacant})
        lacking = set[int]()
        ranks = sorted(vacant, key=lambda rank: (rank in unsent, rank not in wanted, rank not in undone))
        for rank in ranks:
            room[place := assignment.places[rank]] -= 1
            if room[place] < 0 and rank in unsent:
                lacking.add(rank)
        return sorted(ranks, key=lacking.__contains__)

    def _failed(self, assignment: TopologyAssignment, vacant: list[int], pod: Task) -> set[int]:
        """The vacant ranks whose node can take no pod. A wider place shows a lost node only by its lack of room."""
        ranks_in: dict[Place, list[int]] = {}
        for rank in vacant:
            ranks_in.setdefault(assignment.places[rank], []).append(rank)
        going = set[Task]()
        if is_wide := bool(vacant) and HOSTNAME not in assignment.levels:
            with self._stand_ins:
                going.update(task for job in self._ledger.leaving for task in self._stand_ins.pods_of(job))

        def is_spared(task: Task) -> bool:
            return task.reserved or task in going

        failed = set[int]()
        for place, ranks in ranks_in.items():
            nodes = self._held.usable(assignment.levels, place, pod)
            if is_wide or not nodes:
                failed.update(ranks[sum(room_for(pod, node, is_spared) for node in nodes) :])
        return failed

    def _is_placeable(self, obj: Object, places: PodSetPlaces, pod: Task) -> bool:
        gated = spec_of(obj).get("schedulingGates")
        return not gated and bool(self._held.usable(places.assignment.levels, places.place_of(obj), pod))

    def _find(
        self, arrival: Arrival, names: list[str], beside: Collection[GangReservation], updates: list[Object]
    ) -> Assignments | None:
        """Try all of a Workload's pods on the nodes, and keep the places of these pod sets."""
        tasks = self._stand_ins.all_pods(arrival)
        for task in tasks:
            _apply(updates, task)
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
            kept[name] = tuple(assignment.places[rank] for rank in sorted(ranks[: _kept_count(arrival, name)]))
        return kept

    def _assign(self, arrival: Arrival, assignments: Assignments) -> None:
        self._ledger.assign(arrival.job, arrival.quota, {**arrival.quota.topology, **assignments}, recorded=False)
        self._cluster.touch(arrival.job)

    def _repair(self, arrival: Arrival, pod_sets: list[_PodSet]) -> None:
        """Move the ranks of failed places to other nodes, slice by slice; failing that, evict the Workload."""
        job = arrival.job
        for each in pod_sets:
            size = each.request.slices[-1].size if each.request.slices else len(each.places)
            while each.failed:
                number = min(each.failed) // size
                ranks = sorted(rank for rank in each.failed if rank // size == number)
                nodes = self._replacements(arrival, each, ranks, pod_sets)
                if not nodes and (unwanted := each.unwanted.intersection(ranks)):
                    each.failed.difference_update(unwanted)
                    each.spare.update(unwanted)
                    each.vacant[:] = (rank for rank in each.vacant if rank not in unwanted)
                    continue
                if not nodes:
                    message = (
                        f"{'/'.join(each.places[ranks[0]])} has failed, and its topology has no other room for its pods"
                    )
                    self._evictor.evict_workload(job, NODE_FAILURES, Cause(LET_GO, message))
                    self._held.release(lambda other: other is job)
                    return
                for rank, node in zip(ranks, nodes, strict=True):
                    each.places[rank] = place_of(node, each.levels)
                each.failed.difference_update(ranks)
                self._held.hold(job, each.pod, each.levels, Counter(each.places[rank] for rank in each.vacant))
        repaired = {each.pod.role: TopologyAssignment(each.levels, tuple(each.places)) for each in pod_sets}
        if any(each != arrival.quota.topology[name] for name, each in repaired.items()):
            self._assign(arrival, repaired)

    def _replacements(
        self, arrival: Arrival, pod_set: _PodSet, ranks: list[int], pod_sets: list[_PodSet]
    ) -> list[Node] | None:
        """Nodes for these ranks of one slice, as near as possible to the pods that they belong with."""
        levels = pod_set.request.levels
        anchor, depth = self._anchor(pod_set, ranks[0], pod_sets)
        with self._stand_ins:
            for deepest in range(len(levels) if anchor else 0, depth - 1, -1):
                tasks = [_sample(self._cluster, arrival, pod_set.pod.role, [], rank) for rank in ranks]
                for task in tasks:
                    task.join_pod_set(task.role, pod_set.pod.node_rules)
                within = self._around(anchor, levels[:deepest]) & self._held.allowed(pod_set.pod)
                if nodes := self._stand_ins.nodes_for(arrival, tasks, (), within):
                    return nodes
        return None

    def _anchor(self, pod_set: _PodSet, rank: int, pod_sets: list[_PodSet]) -> tuple[Node | None, int]:
        """A node of the tightest slice, set or group that a rank is in, and how many levels it must share with it."""
        request = pod_set.request
        group = [each for each in pod_sets if request.group and each.request.group == request.group]
        scopes = [(pod_set, rank - rank % each.size, each.size, each.level) for each in reversed(request.slices)]
        scopes += [(each, 0, len(each.places), request.required) for each in (pod_set, *group)]
        for scope, first, size, level in scopes:
            for other in range(first, min(first + size, len(scope.places))):
                if other not in scope.failed and (nodes := self._held.nodes_of(scope.levels, scope.places[other])):
                    return nodes[0], request.levels.index(level) + 1 if level in request.levels else 0
        return None, 0

    def _around(self, anchor: Node | None, labels: Sequence[str]) -> BoolArray:
        """The nodes that agree with `anchor` in these labels."""
        table = self._cluster.nodes
        within = table.usable.copy()
        for label in labels if anchor else ():
            domains = np.arange(len(table)) if label == HOSTNAME else Nodes(table).domains(label)
            within &= domains == domains[anchor.row if anchor else 0]
        return within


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
        and (_count(arrival, each.name) or (is_elastic and each.name in workload.templates))
    ]


def _count(arrival: Arrival, name: str) -> int:
    """How many pods of a set may still run; 0 if its template cannot be read."""
    allotment = arrival.quota.allotment(name)
    return allotment.count + _kept_count(arrival, name) if allotment and name in arrival.workload.templates else 0


def _kept_count(arrival: Arrival, name: str) -> int:
    """For how many pods of a set an elastic job's old slice still holds the quota."""
    return sum(each.kept.count for each in arrival.workload.pod_sets if each.kept and each.name == name)


def _sample(cluster: Cluster, arrival: Arrival, name: str, updates: list[Object], index: int = 0) -> Task:
    task = stand_in(arrival.job, name, arrival.workload.templates[name], index, cluster.devices)
    task.join_pod_set(name, flavored(task.node_rules, arrival.quota, name))
    _apply(updates, task)
    return task


def _apply(updates: Iterable[Object], task: Task) -> None:
    """Give a stand-in what the `podSetUpdates` of admission checks add to its pod."""
    for update in updates:
        if update.get("name") == task.role:
            tolerations = typed(update.get("tolerations") or (), tuple[Toleration, ...], "podSetUpdates: tolerations")
            task.join_pod_set(task.role, narrowed(task.node_rules, update.get("nodeSelector") or {}, tolerations))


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
