"""The state of a pod set that has a `topologyAssignment`: which of its places are vacant, and which have failed."""

from collections.abc import Iterable
from typing import NamedTuple

from pumice.admission.assignment_holds import AssignmentHolds, room_for
from pumice.admission.stand_ins import Arrival, StandIns
from pumice.manifests.kinds import Object
from pumice.manifests.kueue.pods import flavored, narrowed, stand_in
from pumice.manifests.kueue.ranks import PodSetPlaces
from pumice.manifests.meta import spec_of, typed
from pumice.manifests.pod_status import has_succeeded, is_live
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.selectors import Toleration
from pumice.model.task import Task
from pumice.model.topology_assignment import HOSTNAME, Place, TopologyAssignment
from pumice.model.workload import TopologyRequest


class AssignedPodSet(NamedTuple):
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


class PodSetReader:
    """Compares an assignment with its pods and its nodes."""

    def __init__(self, cluster: Cluster, stand_ins: StandIns, holds: AssignmentHolds) -> None:
        self._cluster, self._ledger = cluster, cluster.ledger
        self._stand_ins = stand_ins
        self._held = holds

    def read(
        self, arrival: Arrival, obj: Object, name: str, pods: list[Object], updates: list[Object]
    ) -> AssignedPodSet:
        assignment, pod = arrival.quota.topology[name], sample_pod(self._cluster, arrival, name, updates)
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
        if len(vacant) > (expected := max(0, count_of(arrival, name) - len(there))):
            vacant = self._by_claim(arrival.job, pod, places, members, vacant)
            vacant, spare = vacant[:expected], set(vacant[expected:])
        request = arrival.workload.topology(name) or TopologyRequest(levels=assignment.levels)
        failed, unwanted = self._failed(assignment, vacant, pod), set[int]()
        has_started = failed and any(spec_of(each).get("nodeName") for each in pods)
        if has_started and sum(map(is_live, members)) - len(there) <= len(vacant) - len(failed):
            wanted = places.wanted_ranks(members)
            failed = self._failed(assignment, sorted(vacant, key=lambda rank: rank not in wanted), pod)
            unwanted = failed - wanted
        return AssignedPodSet(pod, request, assignment.levels, list(assignment.places), vacant, failed, unwanted, spare)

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


def count_of(arrival: Arrival, name: str) -> int:
    """How many pods of a set may still run; 0 if its template cannot be read."""
    allotment = arrival.quota.allotment(name)
    return allotment.count + kept_count(arrival, name) if allotment and name in arrival.workload.templates else 0


def kept_count(arrival: Arrival, name: str) -> int:
    """For how many pods of a set an elastic job's old slice still holds the quota."""
    return sum(each.kept.count for each in arrival.workload.pod_sets if each.kept and each.name == name)


def sample_pod(cluster: Cluster, arrival: Arrival, name: str, updates: list[Object], index: int = 0) -> Task:
    task = stand_in(arrival.job, name, arrival.workload.templates[name], index, cluster.devices)
    task.join_pod_set(name, flavored(task.node_rules, arrival.quota, name))
    apply_updates(updates, task)
    return task


def apply_updates(updates: Iterable[Object], task: Task) -> None:
    """Give a stand-in what the `podSetUpdates` of admission checks add to its pod."""
    for update in updates:
        if update.get("name") == task.role:
            tolerations = typed(update.get("tolerations") or (), tuple[Toleration, ...], "podSetUpdates: tolerations")
            task.join_pod_set(task.role, narrowed(task.node_rules, update.get("nodeSelector") or {}, tolerations))
