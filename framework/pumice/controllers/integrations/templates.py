"""What an admission adds to a pod template, and taking it out again."""

import re
from dataclasses import dataclass, field

from pumice.errors import InputError
from pumice.manifests.kinds import RESOURCE_FLAVOR, Object
from pumice.manifests.kueue.names import ELASTIC, POD_SET, PREFIX, SLICE_NAME, WORKLOAD_NAME
from pumice.manifests.kueue.pod_marks import TOPOLOGY_GATE
from pumice.manifests.kueue.slices import first_name, is_elastic
from pumice.manifests.meta import spec_of, status_of
from pumice.manifests.store import Store

_LOCAL_QUEUE, _CLUSTER_QUEUE = f"{PREFIX}local-queue-name", f"{PREFIX}cluster-queue-name"
_OURS = (POD_SET, WORKLOAD_NAME, SLICE_NAME, _LOCAL_QUEUE, _CLUSTER_QUEUE)
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?")
_MAPS = (("metadata", "labels"), ("metadata", "annotations"), ("spec", "nodeSelector"))
ELASTIC_GATE = {"name": ELASTIC}
JOB_IDENTITY = ("controller-uid", "batch.kubernetes.io/controller-uid", "job-name")
"""Labels that the API server gives a Job's template. They stay there, and stay out of the Workload."""


class ConflictError(InputError):
    """A job cannot start, because its admission contradicts its template."""


@dataclass
class PodSetInfo:
    """What one pod set was admitted with: a count, and what its flavors and checks add to its pods."""

    count: int
    additions: list[Object] = field(default_factory=list)
    """Each may have `labels`, `annotations`, `nodeSelector`, `tolerations` and `schedulingGates`."""

    def applied_to(self, template: Object) -> Object:
        result = _editable(template)
        for addition in self.additions:
            for part, name in _MAPS:
                for key, value in (addition.get(name) or {}).items():
                    held = result[part].get(name) or {}
                    if held.get(key, value) != value and key not in _OURS:
                        raise ConflictError(f"{name}: {key} is {held[key]!r}, but the admission needs {value!r}")
                    result[part][name] = {**held, key: value}
            for name in ("tolerations", "schedulingGates"):
                for item in addition.get(name) or ():
                    if item not in (held := result["spec"].get(name) or []):
                        result["spec"][name] = [*held, item]
        return result


def pod_set_infos(store: Store, workload: Object) -> dict[str, PodSetInfo]:
    """What each pod set of an admitted Workload was admitted with, by the set's name."""
    status, spec = status_of(workload), spec_of(workload)
    queues = {_LOCAL_QUEUE: spec.get("queueName", ""), _CLUSTER_QUEUE: status["admission"]["clusterQueue"]}
    labels = {key: name for key, name in queues.items() if _LABEL_VALUE.fullmatch(name)}
    annotations = {WORKLOAD_NAME: workload["metadata"]["name"]}
    counts = {pod_set["name"]: pod_set["count"] for pod_set in spec["podSets"]}
    infos = {}
    for assignment in status["admission"]["podSetAssignments"]:
        name = assignment["name"]
        infos[name] = info = PodSetInfo(assignment.get("count", counts[name]))
        info.additions.append({"labels": {**labels, POD_SET: name}, "annotations": annotations})
        if is_elastic(workload):
            info.additions.append(
                {"annotations": {SLICE_NAME: first_name(workload)}, "schedulingGates": [ELASTIC_GATE]}
            )
        if assignment.get("topologyAssignment"):
            info.additions.append({"schedulingGates": [{"name": TOPOLOGY_GATE}]})
        for flavor_name in sorted(set((assignment.get("flavors") or {}).values())):
            if not (flavor := store.get(RESOURCE_FLAVOR, flavor_name)):
                raise InputError(f"it was admitted with ResourceFlavor {flavor_name!r}, which does not exist")
            flavor_spec = spec_of(flavor)
            info.additions.append(
                {"nodeSelector": flavor_spec.get("nodeLabels"), "tolerations": flavor_spec.get("tolerations")}
            )
        for check in status.get("admissionChecks") or ():
            info.additions += [update for update in check.get("podSetUpdates") or () if update["name"] == name]
    return infos


def carries_admission(template: Object) -> bool:
    """Whether a template has what an admission adds."""
    return POD_SET in ((template.get("metadata") or {}).get("labels") or ())


def restored(template: Object, original: Object | None) -> Object:
    """The template as its Workload remembers it. Without a Workload, only Pumice's own marks can be removed."""
    result = _editable(template)
    source = _editable(original or template)
    for part, name in (*_MAPS, ("spec", "tolerations"), ("spec", "schedulingGates")):
        value = source[part].get(name)
        if part == "metadata":
            identity = {key: text for key, text in (result[part].get(name) or {}).items() if key in JOB_IDENTITY}
            value = {key: text for key, text in (value or {}).items() if key not in _OURS} | identity
        elif name == "schedulingGates" and not original:
            value = [gate for gate in value or () if gate.get("name") not in (TOPOLOGY_GATE, ELASTIC)]
        if value:
            result[part][name] = value
        else:
            result[part].pop(name, None)
    return result


def _editable(template: Object) -> Object:
    return {**template, "metadata": dict(template.get("metadata") or {}), "spec": dict(template.get("spec") or {})}
