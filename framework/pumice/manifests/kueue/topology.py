"""A `topologyAssignment` as Kueue stores it."""

from collections.abc import Iterator, Mapping
from itertools import groupby, islice, repeat, takewhile

from pumice.manifests.kinds import Object
from pumice.manifests.kueue.names import is_v1beta1
from pumice.manifests.kueue.pod_marks import MAIN
from pumice.manifests.meta import status_of
from pumice.model.resources import EMPTY
from pumice.model.topology_assignment import DELAYED, Place, TopologyAssignment

MOST_PODS = 50_000
"""A pod set's count may be in the billions, and every other job waits while its pods are given places."""
_ASSIGNMENT, _DELAY = "topologyAssignment", "delayedTopologyRequest"


def read_assignments(workload: Object) -> dict[str, TopologyAssignment]:
    """The assignments in a Workload's admission, by pod set."""
    found = {}
    for given in (status_of(workload).get("admission") or EMPTY).get("podSetAssignments") or ():
        if stored := given.get(_ASSIGNMENT):
            places = tuple(islice(_places(stored), MOST_PODS))
            found[given.get("name", MAIN)] = TopologyAssignment(tuple(stored["levels"]), places)
        elif given.get(_DELAY) == "Pending":
            found[given.get("name", MAIN)] = DELAYED
    return found


def _places(stored: Object) -> Iterator[Place]:
    for domain in stored.get("domains") or ():
        yield from repeat(tuple(domain["values"]), domain["count"])
    for part in stored.get("slices") or ():
        counts = part["podCounts"]
        for index in range(min(part["domainCount"], MOST_PODS)):
            place = tuple(_level_value(level, index) for level in part["valuesPerLevel"])
            yield from repeat(place, counts["individual"][index] if counts.get("individual") else counts["universal"])


def _level_value(level: Object, index: int) -> str:
    if each := level.get("individual"):
        return f"{each.get('prefix', '')}{each['roots'][index]}{each.get('suffix', '')}"
    return str(level["universal"])


def is_delayed(admission: Object) -> bool:
    """Whether a pod set of a `status.admission` still waits for its assignment."""
    return any(each.get(_DELAY) == "Pending" for each in admission.get("podSetAssignments") or ())


def with_assignments(admission: Object, assignments: Mapping[str, TopologyAssignment], api_version: str) -> Object:
    """A `status.admission` with these assignments, in the form of this version of the API."""

    def fields(given: Object) -> Object:
        if (assignment := assignments.get(given.get("name", MAIN))) is None:
            return {}
        if assignment == DELAYED:
            return {_DELAY: "Pending"}
        return {_ASSIGNMENT: _stored(assignment, api_version)} | ({_DELAY: "Ready"} if _DELAY in given else {})

    return admission | {"podSetAssignments": [given | fields(given) for given in admission["podSetAssignments"]]}


def _stored(assignment: TopologyAssignment, api_version: str) -> Object:
    domains = [(place, len(list(pods))) for place, pods in groupby(assignment.places)]
    if is_v1beta1(api_version):
        listed = [{"values": list(place), "count": count} for place, count in domains]
        return {"levels": list(assignment.levels), "domains": listed}
    counts = [count for _, count in domains]
    part = {
        "domainCount": len(domains),
        "valuesPerLevel": [_compact(values) for values in zip(*(place for place, _ in domains), strict=True)],
        "podCounts": {"universal": counts[0]} if len(set(counts)) == 1 else {"individual": counts},
    }
    return {"levels": list(assignment.levels), "slices": [part] if domains else []}


def _compact(values: tuple[str, ...]) -> Object:
    if len(set(values)) == 1:
        return {"universal": values[0]}
    alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*values, strict=False))
    prefix = "".join(letters[0] for letters in alike)
    roots = [value.removeprefix(prefix) for value in values]
    return {"individual": {"prefix": prefix, "roots": roots} if prefix else {"roots": roots}}
