"""Which place of a `topologyAssignment` each pod has or gets: that of its rank."""

from collections.abc import Collection, Iterable, Iterator

from pumice.manifests.kinds import Object
from pumice.manifests.kueue.names import POD_SET, PREFIX
from pumice.manifests.kueue.pod_marks import MAIN, node_labels_of
from pumice.manifests.kueue.topology import read_assignments
from pumice.manifests.meta import annotations_of, controller_of, labels_of, spec_of
from pumice.manifests.pod_status import has_succeeded, is_live
from pumice.model.resources import EMPTY
from pumice.model.topology_assignment import Place, TopologyAssignment

INDEX_OFFSET = f"{PREFIX}pod-index-offset"
"""On a pod: the index of the first pod of its set, if that is not 0."""
_LWS_INDEX = "leaderworkerset.sigs.k8s.io/worker-index"
_INDEX_LABELS = (
    f"{PREFIX}pod-group-pod-index",
    _LWS_INDEX,
    "batch.kubernetes.io/job-completion-index",
    "training.kubeflow.org/replica-index",
    "apps.kubernetes.io/pod-index",
)
"""Where a pod's index is looked for if its pod set has no `podIndexLabel`."""
_JOB_INDEX, _JOBS = "jobset.sigs.k8s.io/job-index", "jobset.sigs.k8s.io/replicatedjob-replicas"


class PodSetPlaces:
    """Matches the pods of one pod set with the places of its assignment."""

    def __init__(self, workload: Object, name: str, assignment: TopologyAssignment) -> None:
        self.assignment = assignment
        self._name = name
        pod_sets = {each.get("name", MAIN): each for each in spec_of(workload)["podSets"]}
        self._request: Object = pod_sets.get(name, EMPTY).get("topologyRequest") or EMPTY
        self._follows_leader = name != next(iter(pod_sets), name)

    def members(self, pods: Iterable[Object]) -> list[Object]:
        """Those of a Workload's pods that are of this pod set."""
        return [pod for pod in pods if labels_of(pod).get(POD_SET, MAIN) == self._name]

    def place_of(self, pod: Object) -> Place:
        """Where a pod was sent."""
        return self.assignment.place_in(node_labels_of(pod) | (spec_of(pod).get("nodeSelector") or {}))

    def is_at_its_rank(self, pod: Object) -> bool:
        rank, places = self._rank(pod), self.assignment.places
        return rank is not None and 0 <= rank < len(places) and places[rank] == self.place_of(pod)

    def vacant_ranks(self, sent: Iterable[Object]) -> list[int]:
        """The ranks whose places none of these pods was sent to."""
        return self.assignment.vacant_ranks((self._rank(pod), self.place_of(pod)) for pod in sent)

    def wanted_ranks(self, members: list[Object]) -> set[int]:
        """The ranks whose pod is live, or is lost and has no controller. One that has makes it anew if it needs it."""
        live, done = list(filter(is_live, members)), list(filter(has_succeeded, members))
        bare = [pod for pod in members if not (controller_of(pod) or is_live(pod) or has_succeeded(pod))]
        lost = set(self.vacant_ranks([*live, *done])).difference(self.vacant_ranks([*live, *done, *bare]))
        sent = set(range(len(self.assignment.places))).difference(self.vacant_ranks(live))
        waiting = (self._rank(pod) for pod in live if not all(self.place_of(pod)))
        return lost | sent | {rank for rank in waiting if rank is not None}

    def selectors(
        self, waiting: Iterable[Object], sent: Iterable[Object], spare: Collection[int] = ()
    ) -> Iterator[tuple[Object, dict[str, str]]]:
        """Each waiting pod for which a place is left, with its node selector: that of its rank, or else any.

        The places of the `spare` ranks may be another job's by now, so they are the last resort.
        """
        levels, places = self.assignment.levels, self.assignment.places
        vacant: dict[int, Object | None] = dict.fromkeys(sorted(self.vacant_ranks(sent), key=spare.__contains__))
        others = []
        for pod in waiting:
            rank = self._rank(pod)
            if rank is not None and rank in vacant and rank not in spare and vacant[rank] is None:
                vacant[rank] = pod
            else:
                others.append(pod)
        rest = iter(others)
        for rank, own in vacant.items():
            if taker := own or next(rest, None):
                yield taker, dict(zip(levels, places[rank], strict=True))

    def _rank(self, pod: Object) -> int | None:
        """A pod's number in its pod set, from the labels that its operator gave it; None if it has none."""
        labels, annotations, request = labels_of(pod), annotations_of(pod), self._request
        named = request.get("podIndexLabel") or annotations.get(f"{PREFIX}pod-group-pod-index-label")
        label = named or next((label for label in _INDEX_LABELS if label in labels), "")
        offset = annotations.get(INDEX_OFFSET, int(label == _LWS_INDEX and self._follows_leader))
        try:
            jobs = int(request.get("subGroupCount") or labels.get(_JOBS, 1))
            job = int(labels.get(request.get("subGroupIndexLabel") or _JOB_INDEX, 0))
            return job * (len(self.assignment.places) // jobs) + int(labels[label]) - int(offset)
        except (KeyError, ValueError, ZeroDivisionError):
            return None


def pod_set_places(workload: Object) -> dict[str, PodSetPlaces]:
    """By name, for each pod set of a Workload that has an assignment."""
    return {name: PodSetPlaces(workload, name, each) for name, each in read_assignments(workload).items()}
