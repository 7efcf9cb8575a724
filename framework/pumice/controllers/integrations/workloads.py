"""Building and comparing the parts of a Workload's spec, as Kueue does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pumice.controllers.integrations.templates import JOB_IDENTITY
from pumice.errors import InputError, did_you_mean
from pumice.manifests.job_kinds import PodSet, spell
from pumice.manifests.kinds import PRIORITY_CLASS, WORKLOAD_PRIORITY_CLASS, Object
from pumice.manifests.kueue.names import MOST_POD_SETS, POD_SET_ANNOTATION_PREFIX, PREFIX, priority_class_fields
from pumice.manifests.kueue.topology_requests import stored_request
from pumice.manifests.meta import labels_of, spec_of, status_of
from pumice.manifests.pods import node_rules, pod_request
from pumice.manifests.problems import label_path
from pumice.manifests.store import Store

PRIORITY_CLASS_LABEL = f"{PREFIX}priority-class"
MAX_SECONDS = f"{PREFIX}max-exec-time-seconds"


def pod_set(name: str, template: Object, count: int, min_count: int | None = None, place: str = "spec") -> Object:
    """An entry of `spec.podSets`. `place` is the path of the pod's spec in the job, for errors."""
    pod_request(template["spec"], place)
    if count < 0:
        raise InputError(f"{place}: it asks for {count} pods")
    meta = template.get("metadata") or {}
    annotations = meta.get("annotations") or {}
    labels = {key: value for key, value in (meta.get("labels") or {}).items() if key not in JOB_IDENTITY}
    kept = {field: value for field, value in (("labels", labels), ("annotations", annotations)) if value}
    entry: Object = {"name": name, "count": count, "template": {"metadata": kept, "spec": template["spec"]}}
    if min_count is not None:
        entry["minCount"] = min_count
    if annotations and (topology := stored_request(annotations)):
        entry["topologyRequest"] = topology
    return entry


def job_pod_sets(job: Object, parts: Sequence[PodSet], workload: Object | None) -> list[Object]:
    """The `spec.podSets` for a job.

    An added container that the job's present reservation does not cover is left out: Kueue charges fewer of them than
    Pumice does, and taking over from it must stop no job.
    """
    charged = spec_of(workload)["podSets"] if workload and status_of(workload).get("admission") else ()
    covered = {each["name"]: [one.get("name") for one in each["template"]["spec"]["containers"]] for each in charged}
    entries = []
    for part in parts:
        added = (each for each in part.added_containers if each["name"] in covered.get(part.name, (each["name"],)))
        template = replace(part, added_containers=tuple(added)).pod_in(job) if covered else part.pod_in(job)
        entry = pod_set(part.name, template, part.count, part.min_count, spell((*part.template, "spec")))
        if part.index_label:
            entry.setdefault("topologyRequest", {})["podIndexLabel"] = part.index_label
        entries.append(entry)
    return entries


def check_pod_sets(pod_sets: Sequence[Object]) -> None:
    names = [each["name"] for each in pod_sets]
    if not 0 < len(names) <= MOST_POD_SETS:
        raise InputError(f"it has {len(names)} kinds of pod, and a Workload takes from 1 to {MOST_POD_SETS}")
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two of its sets of pods are named {twice[0]!r}; rename one")


def shape_of(template: Object) -> object:
    """What a pod requests and asks of nodes. Pods that agree in this can stand in for each other."""
    return pod_request(template["spec"]), node_rules(template["spec"])


def same_pod_sets(ours: Sequence[Object], theirs: Sequence[Object]) -> bool:
    """Whether two lists of pod sets agree in all that decides their admission.

    The rest is not compared, as the API server may store it otherwise.
    """

    if ours == theirs:
        return True

    def comparable(entry: Object) -> object:
        template, spec = entry["template"], entry["template"]["spec"]
        annotations = (template.get("metadata") or {}).get("annotations") or {}
        topology = {key: text for key, text in annotations.items() if key.startswith(POD_SET_ANNOTATION_PREFIX)}
        needs = spec.get("schedulerName"), spec.get("runtimeClassName"), bool(spec.get("resourceClaims"))
        return entry["name"], entry["count"], entry.get("minCount"), shape_of(template), topology, needs

    return list(map(comparable, ours)) == list(map(comparable, theirs))


def reclaimed(workload: Object) -> dict[str, int]:
    """How many pods of each set the Workload's status lists as reclaimable."""
    return {each["name"]: each["count"] for each in status_of(workload).get("reclaimablePods") or ()}


def held_counts(workload: Object) -> dict[str, int]:
    """For how many pods of each set a Workload with a reservation holds quota."""
    given_back = reclaimed(workload)
    held = {each["name"]: each["count"] - given_back.get(each["name"], 0) for each in spec_of(workload)["podSets"]}
    for assignment in status_of(workload)["admission"]["podSetAssignments"]:
        if assignment["name"] in held and assignment.get("count") is not None:
            held[assignment["name"]] = min(held[assignment["name"]], assignment["count"])
    return held


def outgrown(workload: Object, pod_sets: Sequence[Object], needed: Mapping[str, int]) -> bool:
    """Whether a job needs more pods, or larger ones, than its reservation covers."""
    held = held_counts(workload)
    charged = {each["name"]: each["template"]["spec"] for each in spec_of(workload)["podSets"]}
    return any(
        (name := each["name"]) not in held
        or needed[name] > held[name]
        or is_larger(each["template"]["spec"], charged[name])
        for each in pod_sets
    )


def is_larger(pod_spec: Object, other: Object) -> bool:
    if pod_spec == other:
        return False
    other_request = pod_request(other)
    return any(amount > other_request.get(name, 0) for name, amount in pod_request(pod_spec).items())


def time_limit(labels: Mapping[str, str]) -> int | None:
    text = labels.get(MAX_SECONDS)
    if text is not None and not (text.isdecimal() and len(text) < 11 and 0 < int(text) < 2**31):
        raise InputError(f"{label_path(MAX_SECONDS)}: {text!r} is not a number of seconds above 0")
    return int(text) if text else None


def priority_fields(store: Store, api_version: str, job: Object, pod_class: str, pod_sets: Sequence[Object]) -> Object:
    """The priority of a job's Workload, and the class that it comes from."""
    name = labels_of(job).get(PRIORITY_CLASS_LABEL)
    if name or store.get(WORKLOAD_PRIORITY_CLASS, "default"):
        kind, name = WORKLOAD_PRIORITY_CLASS, name or "default"
    else:
        kind = PRIORITY_CLASS
        named = [pod_class, *(each["template"]["spec"].get("priorityClassName") for each in pod_sets)]
        defaults = [(each["value"], key) for key, each in store.all(kind).items() if each.get("globalDefault")]
        _, default = min(defaults, default=(0, None))
        if not (name := next(filter(None, named), default)):
            return {"priority": 0}
    if not (found := store.get(kind, name)):
        raise InputError(f"{kind.name} {name!r} does not exist{did_you_mean(name, store.all(kind))}")
    return {"priority": found["value"], **priority_class_fields(api_version, kind.name, name)}
