"""The labels, annotations and scheduling gates that tie a pod to its Workload."""

from pumice.manifests.kinds import Object
from pumice.manifests.kueue.names import POD_SET, PREFIX, SLICE_NAME, WORKLOAD_NAME
from pumice.manifests.meta import annotations_of, labels_of, spec_of

MANAGED = f"{PREFIX}managed"
"""The label and finalizer that Kueue's webhook gave a pod."""
ADMISSION_GATE = f"{PREFIX}admission"
TOPOLOGY_GATE = f"{PREFIX}topology"
PREBUILT = f"{PREFIX}prebuilt-workload-name"
NODE_SELECTOR = "pumice.dev/node-selector"
"""On a pod, whose own nodeSelector cannot change: "key=value,…" for the nodes of the flavors that it was given."""
OWN_WORKLOAD = "pumice.dev/own-workload"
"""On a pod of one of Kubernetes' PodGroups that is not needed for the group's minimum, and so waits by itself."""
MAIN = "main"


def annotation_or_label(obj: Object, key: str) -> str:
    """A value that Kueue takes from an annotation or, failing that, a label."""
    return annotations_of(obj).get(key) or labels_of(obj).get(key) or ""


def by_workload(pod: Object) -> tuple[str, ...]:
    """For an index: the key of the Workload that a pod names. For an elastic job, that is its first slice."""
    annotations = annotations_of(pod)
    name = annotations.get(SLICE_NAME) or annotations.get(WORKLOAD_NAME)
    return (f"{pod['metadata']['namespace']}/{name}",) if name else ()


def is_gated(pod: Object, name: str = ADMISSION_GATE) -> bool:
    return any(gate.get("name") == name for gate in spec_of(pod).get("schedulingGates") or ())


def gates_without(pod: Object, *names: str) -> list[Object] | None:
    """The pod's scheduling gates without these, for a patch."""
    return [gate for gate in spec_of(pod).get("schedulingGates") or () if gate.get("name") not in names] or None


def is_released(pod: Object) -> bool:
    """Whether the pod has been told of its Workload's admission, and so may be placed."""
    return not is_gated(pod) and (WORKLOAD_NAME in annotations_of(pod) or MANAGED in labels_of(pod))


def node_labels_of(pod: Object) -> dict[str, str]:
    """What the pod's annotation `NODE_SELECTOR` says."""
    pairs = (pair.partition("=") for pair in annotations_of(pod).get(NODE_SELECTOR, "").split(","))
    return {key: value for key, _, value in pairs if key}


def without_admission(pod: Object) -> Object:
    """A copy of an admitted pod, without the marks that say that it was admitted."""
    stale = {"labels": (POD_SET, MANAGED), "annotations": (WORKLOAD_NAME, SLICE_NAME, NODE_SELECTOR)}
    meta = pod["metadata"]
    kept = {
        field: {key: text for key, text in meta[field].items() if key not in keys}
        for field, keys in stale.items()
        if meta.get(field)
    }
    return pod | {"metadata": meta | kept}
